"""What a build from source says when the machine lacks something."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_missing_packages_are_named_in_one_message():
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "pugixml")]
    done = subprocess.run(["cmake", ROOT, *hidden], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("CMake Error")) == (1, 1)
    assert "apt-get install libfmt-dev libpugixml-dev\n" in done.stderr


def test_pip_and_the_scripts_fetch_the_same_nvcc():
    script = f'source "{ROOT}/tools/setup.sh" && echo "${{nvcc_wheels[@]}}"'
    wheels = subprocess.check_output(["bash", "-c", script], text=True).split()
    assert wheels
    assert [one for one in wheels if f'"{one}"' not in (ROOT / "pyproject.toml").read_text()] == []
