"""CUDA programs under `kassay run`, built by it from ordinary commands."""

import html
import json
import signal
import subprocess
import xml.etree.ElementTree as ET

import pytest


@pytest.fixture(scope="module")
def program(run, nvcc, programs, tmp_path_factory):
    file = tmp_path_factory.mktemp("program") / "program"
    flags = ["-gencode", "arch=compute_80,code=sm_80", "-cudart", "static"]
    assert run(nvcc, *flags, programs / "program.cu", "-o", file, options=["--build"]).code == 0
    return file


@pytest.mark.parametrize("what", ["twice", "structs", "list"])
def test_a_sound_program_passes(run, program, what):
    done = run(program, what)
    assert (done.code, list(done.launches.values()), done.findings) == (0, [1], [])


@pytest.mark.parametrize(
    ("kernel", "fault"),
    [("overrun", "out_of_bounds"), ("race", "race"), ("unwritten", "unwritten_value")],
)
def test_a_planted_fault_is_found_at_its_line(run, program, line_of, kernel, fault):
    done = run(program, kernel)
    [finding] = done.findings
    assert (done.code, finding["fault"], finding["tests"]) == (1, fault, [])
    assert finding["source"] == line_of("kernels.cuh", kernel)
    assert f"FAIL {fault} at {finding['source']}, 1 time" in done.err


@pytest.mark.parametrize(("columns", "written"), [(4, 3), (8, 7), (8, 5), (16, 13), (64, 63)])
def test_missing_columns_are_not_padding(run, program, line_of, columns, written):
    done = run(program, "columns", str(columns), str(written))
    [finding] = done.findings
    assert (done.code, finding["source"]) == (1, line_of("program.cu", "columns"))
    assert finding["message"].startswith(f"byte {4 * written} ")


def test_what_may_be_padding_is_huge_and_in_the_scope(run, program):
    done = run(program, "moved_structs")
    assert (done.code, done.out) == (0, "5 1.30577e+36\n")
    assert "padding of structs" in done.scope


@pytest.mark.parametrize(
    ("steps", "gap", "scope"),
    [
        ("(k)ig", None, None),
        ("k(k)i", None, "a graph that never ran"),
        ("(ks)k", None, "which ran later"),
        ("(sk)k", None, "which ran later"),
        ("k(ks)", "its capture into a graph failed", None),
        ("k(sk)", "its capture into a graph failed", None),
        ("k(k", "its capture into a graph failed", None),
        ("(ks)igk", "a launch of a graph", "which ran later"),
    ],
)
def test_a_launch_that_a_capture_loses_is_a_gap(run, program, steps, gap, scope):
    done = run(program, "capture", steps)
    assert (done.code, [gap in one for one in done.gaps]) == ((3, [True]) if gap else (0, []))
    assert scope in done.scope if scope else not done.scope


def test_a_finding_has_its_call_site(run, program, line_of):
    assert run(program, "two_races").findings[0]["call_site"] == line_of("program.cu", "launch")
    assert run(program, "unwritten").findings[0]["call_site"] == line_of("program.cu", "copy back")


def test_a_copy_past_the_end_is_a_finding(run, program, line_of):
    [finding] = run(program, "long_copy").findings
    assert finding["fault"] == "out_of_bounds"
    assert finding["source"] == line_of("program.cu", "long copy")


def test_child_processes_add_up_to_one_finding(run, program):
    done = run("sh", "-c", f"{program} race & {program} race & {program} race; wait")
    assert [finding["count"] for finding in done.findings] == [3]
    assert done.err.count("FAIL") == 1


def test_threads_share_the_device(run, program):
    done = run(program, "threads")
    assert (done.code, done.launches) == (0, {"twice": 200})


def test_exit_codes(run, program):
    assert run(program, "race_then_crash").code == 1
    assert run("sh", "-c", f"{program} twice; exit 42").code == 42
    assert run("sh", "-c", "kill -KILL $$").code == 128 + signal.SIGKILL
    assert run("true").code == 3
    assert run("true", options=["--build"]).code == 0
    assert run("false", options=["--build"]).code == 1


def test_an_interrupted_run_does_not_pass(run, program):
    script = f"trap 'exit 0' TERM; {program} twice; kill $PPID; while :; do sleep 0.1; done"
    done = run("sh", "-c", script)
    assert done.code == 3
    assert "interrupted" in done.gaps[0]


def test_the_command_gets_its_words_as_typed(run):
    words = ["[a,b]", "--json", "--", "", "a b"]
    assert run("printf", "%s|", *words).out == "|".join(words) + "|"


@pytest.mark.parametrize(
    ("what", "words"), [("huge_block", "a launch of twice"), ("second_gpu", "a second GPU")]
)
def test_refused_work_is_a_gap(run, program, what, words):
    done = run(program, what)
    [gap] = done.gaps
    assert done.code == 3
    assert words in gap


def test_the_emulated_gpu(run, program):
    assert run(program, "properties").out == "8.0 108 166912 32\n"
    assert run(program, "properties", options=["--emulate", "h100"]).out.startswith("9.0 132 ")
    done = run(program, "properties", options=["--emulate", "t4"])
    assert done.code == 3
    assert "built for sm_80, and the t4 is sm_75" in done.gaps[0]


def test_a_branch_for_hopper_is_in_the_scope_unless_a_gpu_is_named(run, program):
    assert "branch for Hopper" in run(program, "properties").scope
    assert not run(program, "properties", options=["--emulate", "a100"]).scope
    assert not run(program, "twice").scope


def test_the_seed_picks_the_schedule(run, program):
    def message(seed):
        return run(program, "race", options=["--seed", str(seed)]).findings[0]["message"]

    assert message(1) == message(1)
    assert len({message(seed) for seed in range(6)}) > 1


def suppress(folder, *rules):
    file = folder / "known.toml"
    file.write_text("".join(f'[[suppress]]\nreason = "known"\n{rule}\n' for rule in rules))
    return ["--suppress", file]


def test_a_suppression_hides_only_its_own_line(run, program, line_of, tmp_path):
    first, second = (line_of("program.cu", f"{which} race") for which in ["first", "second"])
    rule = f'fault = "race"\nsource = "{first.rpartition("/")[2]}"'
    done = run(program, "two_races", options=suppress(tmp_path, rule))
    assert done.code == 1
    assert {f["source"]: f["suppression"] for f in done.findings} == {first: "known", second: ""}
    done = run(program, "two_races", options=suppress(tmp_path, 'fault="race"\nkernel="*two_r*"'))
    assert done.code == 0
    assert f"suppressed race at {second}, 1 time: known" in done.err


def test_a_suppressed_fault_that_stops_a_kernel_is_a_gap(run, program, tmp_path):
    rule = 'fault = "out_of_bounds"\nsource = "kernels.cuh"'
    done = run(program, "overrun", options=suppress(tmp_path, rule))
    assert done.code == 3
    assert "a suppressed finding stopped it" in done.gaps[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[[suppress]]\nfault = "race"\nsource = "a.cu"', "reason"),
        ('[[suppress]]\nfault = "race"\nreason = "r"', "needs a `source`"),
        ('[[suppress]]\nfault = "rcae"\nkernel = "k"\nreason = "r"', "rcae"),
        ("[[supress]]", "supress"),
    ],
)
def test_bad_suppressions_are_refused_before_the_command_runs(run, tmp_path, text, words):
    (tmp_path / "known.toml").write_text(text)
    done = run("echo", "ran", options=["--suppress", tmp_path / "known.toml"])
    assert (done.code, done.out) == (2, "")
    assert words in done.err


def test_bad_usage(run, kassay):
    for done, words in [
        (run(), "give the command after --"),
        (run("no-such-command"), "cannot run no-such-command"),
        (run("true", options=["--emulate", "a10O"]), "a100"),
        (run(kassay, "run", "--", "true"), "already under"),
    ]:
        assert done.code == 2
        assert words in done.err


def test_the_views_and_other_commands_read_the_report(run, kassay, program, line_of, tmp_path):
    sound, racy = run(program, "twice").file, run(program, "race").file

    def command(*words):
        return subprocess.run([kassay, *words], capture_output=True, text=True)

    for view in ["--html", "--markdown", "--junit"]:
        assert line_of("kernels.cuh", "race") in command("report", racy, view, "-").stdout
    page = command("report", sound, "--html", "-").stdout
    [(kernel, count)] = json.loads(sound.read_text())["program"]["launches"].items()
    assert f"<th>{html.escape(kernel)}</th><td>{count}</td>" in page
    assert "<nav>" not in page
    assert ET.fromstring(command("report", racy, "--junit", "-").stdout).get("failures") == "1"
    worse = command("diff", sound, racy)
    assert worse.returncode == 1
    assert "New failures" in worse.stdout
    assert "Not comparable" not in worse.stdout
    assert command("diff", racy, racy).returncode == 0
    merged = command("merge", sound, racy, racy, "-o", tmp_path / "all.json")
    assert merged.returncode == 1
    assert "2 times" in merged.stdout
    assert "3 launches of 2 kernels" in merged.stdout
