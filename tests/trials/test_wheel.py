"""The wheel that tools/wheel builds, installed as a user would."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# What manylinux lets a wheel take from the machine.
ON_EVERY_LINUX = {"libc", "libm", "libgcc_s", "libstdc++", "libz"}


@pytest.fixture(scope="module")
def wheel():
    return Path(subprocess.check_output([ROOT / "tools/wheel"], text=True).strip())


@pytest.fixture(scope="module")
def prefix(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", wheel], check=True)
    return folder


def run(prefix, program, *words):
    command = [prefix / "bin" / program, *words]
    return subprocess.run(command, cwd=prefix, env={}, capture_output=True, text=True, check=False)


def test_it_is_small_and_portable(wheel):
    assert "manylinux" in wheel.name
    assert wheel.stat().st_size <= 60e6


def test_it_takes_no_library_from_the_machine(prefix):
    [package] = prefix.glob("lib/*/site-packages/kassay")
    files = [package / "bin/kassay", *package.rglob("*.so"), *package.rglob("*.so.*")]
    listing = subprocess.check_output(["ldd", *files], text=True, env={})
    found = re.findall(r"(\S+?)\.so\S* => (.*)", listing)
    assert {name for name, path in found if not path.startswith(str(prefix))} <= ON_EVERY_LINUX


def test_it_carries_licences(prefix):
    [metadata] = prefix.glob("lib/*/site-packages/kassay-*.dist-info")
    assert "FFTW, which is GPL" in (metadata / "METADATA").read_text()
    for name in ["libfftw3-double3", "libeigen3-dev", "nanobind", "common-licenses/GPL-2"]:
        assert "copyright" in (metadata / "licenses" / name).read_text().lower()


def test_it_judges_kernels(prefix):
    assert run(prefix, "kassay", "check", "rms_norm", "fft", "--dtype", "f32").returncode == 0
    done = run(prefix, "kassay", "check", "--bind", ROOT / "examples/ptx/short_grid.toml")
    assert (done.returncode, "FAIL" in done.stdout) == (1, True)
    script = "import kassay; print(kassay.check('relu', lambda x: x, raises=False).passed)"
    assert run(prefix, "python", "-c", script).stdout == "False\n"
