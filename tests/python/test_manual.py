"""The manual's commands run, and print what its pages show."""

import doctest
import os
import re
import shutil
import subprocess
from pathlib import Path

import kassay
import pytest

ROOT = Path(__file__).parents[2]
BIN = Path(kassay.__file__).parent / "bin"
README, GUIDE = ROOT / "README.md", ROOT / "docs/guide.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
END = "end of a command, with "


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def pages_with(language):
    return [pytest.param(page, id=page.stem) for page in PAGES if blocks(page, language)]


def steps_of(page):
    """Each command, with the output that the page shows. A diff is the reader's own edit."""
    for language, text in blocks(page, "console", "diff"):
        if language == "diff":
            yield f"git apply --unidiff-zero - <<'DIFF'\n{text}DIFF", ""
        else:
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                yield step.split("\n", 1)


def is_shown_by(shown, printed):
    # A table's columns are as wide as its times are long, and these figures differ with nvcc.
    shown, printed = (re.sub(" +", " ", text) for text in (shown, printed))
    shown = re.sub(r"(?<=PTX line )\d+|[\d.]+%", "…", shown)
    lines = [
        r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n"
        for line in shown.splitlines()
    ]
    return re.fullmatch("".join(lines), printed) is not None


@pytest.mark.parametrize("page", pages_with("console"))
def test_commands(page):
    shutil.copytree(ROOT / "examples", "examples")
    Path("tools").symlink_to(ROOT / "tools")
    Path(".toolchain").symlink_to(ROOT / ".toolchain")
    Path("build").mkdir()
    Path("build/bin").symlink_to(BIN)
    steps = list(steps_of(page))

    # One shell, so that `cd`, `export` and `$?` carry over. The guide sets its own PATH.
    script = [] if page == GUIDE else [f'PATH="{BIN}:$PATH"']
    script += [f'{one}\ncode=$?; echo "{END}$code"; (exit $code)' for one, _ in steps]
    done = subprocess.run(
        ["bash", "-c", "\n".join(["exec 2>&1", *script])],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    results = re.findall(rf"(.*?){END}(\d+)\n", done.stdout, re.DOTALL)
    following = [one for one, _ in steps[1:]] + [""]
    for (one, shown), (printed, code), after in zip(steps, results, following, strict=True):
        assert is_shown_by(shown, printed), f"$ {one}\n{printed}"
        assert code == "0" or after == "echo $?", f"$ {one}\n{printed}"


def test_the_guide_quotes_its_files():
    files = "".join(file.read_text() for file in ROOT.glob("examples/guide/rms_norm.*"))
    assert [text in files for _, text in blocks(GUIDE, "cpp", "toml")] == [True, True]


def test_the_readmes_python(monkeypatch):
    results, check = [], kassay.check

    def briefly(*given, **keys):
        results.append(check(*given, fuzz=2, dtypes="f32", **keys))

    monkeypatch.setattr(kassay, "check", briefly)
    [(_, code)] = blocks(README, "python")
    exec(code, {})
    assert [result.passed for result in results] == [True]


@pytest.mark.parametrize("page", pages_with("pycon"))
def test_python_sessions(page):
    text = "\n".join(text for _, text in blocks(page, "pycon")).replace("…", "...")
    session = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session)
    assert (failed, tried > 0) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{file}#{anchor}"
