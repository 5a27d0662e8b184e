"""The examples that the tests in C++ do not run."""

import os
import shutil
import subprocess
from pathlib import Path

import kassay
import pytest
import yaml

ROOT = Path(__file__).parents[2]


def test_the_ptx_file(command):
    done = command("check", "--bind", ROOT / "examples/ptx/scale.toml")
    assert (done.returncode, "0 failed" in done.stdout) == (0, True), done.stdout + done.stderr


def test_the_workflow_from_its_built_command_on():
    workflow = yaml.safe_load((ROOT / "examples/github/kassay.yml").read_text())
    shutil.copytree(ROOT / "examples/gelu", ".", dirs_exist_ok=True)
    Path(".kassay").mkdir()
    Path(".kassay/tools").symlink_to(ROOT / "tools")
    Path(".kassay/.toolchain").symlink_to(ROOT / ".toolchain")
    Path(".kassay/build").symlink_to(Path(kassay.__file__).parent)
    environment = os.environ | workflow["env"] | {"GITHUB_STEP_SUMMARY": "summary.md"}
    for step in workflow["jobs"]["check"]["steps"]:
        if "run" in step and "quickstart" not in step["run"]:
            subprocess.run(["bash", "-e", "-c", step["run"]], env=environment, check=True)
    assert "0 failed" in Path("summary.md").read_text()
    assert Path("kassay.html").exists()


def test_a_binding_runs_as_the_named_gpu():
    binding = ROOT / "examples/ptx/scale.toml"
    result = kassay.check("scale", binding, emulate="l40s", fuzz=5)
    assert result.report["environment"]["device_name"] == "kassay PTX emulator (l40s)"
    with pytest.raises(ValueError, match="choose from a100"):
        kassay.check("scale", binding, emulate=["h100", "b200"])
