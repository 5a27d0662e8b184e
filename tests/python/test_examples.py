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


def test_the_workflow_from_its_installed_command_on():
    workflow = yaml.safe_load((ROOT / "examples/github/kassay.yml").read_text())
    shutil.copytree(ROOT / "examples/gelu", ".", dirs_exist_ok=True)
    Path(".kassay").mkdir()
    Path(".kassay/tools").symlink_to(ROOT / "tools")
    Path(".kassay/.toolchain").symlink_to(ROOT / ".toolchain")
    Path("path").write_text(f"{Path(kassay.__file__).parent / 'bin'}\n")
    files = {"GITHUB_STEP_SUMMARY": "summary.md", "GITHUB_PATH": "path"}
    scripts = [step["run"] for step in workflow["jobs"]["check"]["steps"] if "run" in step]
    for script in scripts[2:]:
        path = os.pathsep.join([*Path("path").read_text().splitlines(), os.environ["PATH"]])
        environment = os.environ | workflow["env"] | files | {"PATH": path}
        subprocess.run(["bash", "-e", "-c", script], env=environment, check=True)
    summary = Path("summary.md").read_text()
    assert ("0 failed" in summary, "1 launch of 1 kernel" in summary) == (True, True)
    assert {one.name for one in Path().glob("*.html")} == {"kassay-check.html", "kassay-run.html"}


def test_a_binding_runs_as_the_named_gpu():
    binding = ROOT / "examples/ptx/scale.toml"
    result = kassay.check("scale", binding, emulate="l40s", fuzz=5)
    assert result.report["environment"]["device_name"] == "kassay PTX emulator (l40s)"
    with pytest.raises(ValueError, match="choose from a100"):
        kassay.check("scale", binding, emulate=["h100", "b200"])
