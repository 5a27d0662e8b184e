"""The pytest plugin."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import kassay

def test_sound():
    kassay.check(lambda x: -x, lambda x: 0 - x, inputs={"x": "n"}, dtypes="f32")

def test_wrong():
    kassay.check(lambda x: -x, lambda x: x, inputs={"x": "n"}, dtypes="f32")
"""


@pytest.mark.parametrize("options", [[], ["-n2", "--import-mode=importlib"]])
def test_options_reach_each_check_and_one_report_has_them_all(options, command):
    Path("test_mine.py").write_text(TESTS)
    own = [
        "--kassay-seed=7",
        "--kassay-fuzz=9",
        "--kassay-emulate=l40s",
        "--kassay-report=all.json",
    ]
    words = [sys.executable, "-m", "pytest", *own, *options]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (done.returncode, "1 failed, 1 passed" in done.stdout) == (1, True), done.stdout
    assert "lambda in test_mine.py::test_sound" in done.stdout.partition("= kassay =")[2]
    report = json.loads(Path("all.json").read_text())
    assert report["environment"]["seed"] == 7
    values = {
        one["candidate"].rpartition("::")[2]: (one["status"], one["cases"])
        for one in report["results"]
        if one["check"] == "value"
    }
    assert values == {"test_sound": ("passed", 9), "test_wrong": ("failed", 9)}
    assert command("report", "all.json").returncode == 0
