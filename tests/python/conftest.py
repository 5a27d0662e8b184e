import subprocess
import sys

import pytest


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="give PyTorch and CuPy arrays on the GPU")


@pytest.fixture
def on_gpu(request):
    return request.config.getoption("--gpu")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command():
    """The command, as the package installs it."""

    def run(*arguments):
        words = [sys.executable, "-m", "kassay", *map(str, arguments)]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    return run
