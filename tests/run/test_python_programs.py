"""Stock PyTorch, Triton and pytest under `kassay run`."""

import sys
import xml.etree.ElementTree as ET

import pytest


@pytest.fixture(scope="module")
def run_pytest(run, programs, tmp_path_factory):
    def call(*words, **named):
        results = tmp_path_factory.mktemp("pytest") / "results.xml"
        own = ["-q", "--noconftest", "-p", "no:cacheprovider", f"--junitxml={results}"]
        done = run(sys.executable, "-m", "pytest", *own, *words, cwd=programs, **named)
        cases = list(ET.parse(results).iter("testcase"))
        assert not [case for case in cases if case.find("skipped") is not None]
        return done, {case.get("name") for case in cases if len(case)}

    return call


def test_pytorch_and_triton(run_pytest, line_of, tmp_path):
    home = tmp_path / "home"
    done, failed = run_pytest("torch_suite.py", "triton_suite.py", HOME=home)
    planted = ["overrun", "race", "unwritten", "configuration"]
    hiding = ["sort", "topk", "count", "histogram", "min", "max", "difference"]
    planted += [f"hidden[{op}]" for op in hiding]
    assert failed == {f"test_planted_{fault}" for fault in planted}
    assert (done.code, done.gaps) == (1, [])
    for finding, mark in zip(done.findings, ["overrun", "race", "unwritten"], strict=True):
        assert finding["source"] == line_of("triton_suite.py", mark)
        assert finding["tests"][0].endswith(f"::test_planted_{mark}")
    assert sum("hidden" in test for test in done.findings[2]["tests"]) == len(hiding)
    assert done.findings[0]["call_site"] == line_of("triton_suite.py", "launch")
    # Twelve from the other tests, and two tunings: three configurations, and the winner again.
    assert done.launches == {"twice": 20, "last_wins": 1}
    assert not (home / ".triton").exists()


def test_freeing_a_tensor_waits_for_nothing(run_pytest):
    done, failed = run_pytest("overlap_suite.py", options=["--emulate", "h100"])
    planted = ["streams", "dependent_launch"]
    planted += [f"after[{op}]" for op in ["sum", "conversion", "first result"]]
    assert failed == {f"test_planted_{fault}" for fault in planted}
    assert (done.code, done.gaps) == (1, [])
    [finding] = done.findings
    assert (finding["fault"], len(finding["tests"])) == ("race", 5)


def test_the_host_must_wait_for_a_copy_that_does_not_block(run_pytest, line_of):
    done, failed = run_pytest("transfers_suite.py")
    assert failed == {f"test_planted[{name}]" for name in ["download", "upload", "download_each"]}
    assert done.findings[1]["source"] == line_of("transfers_suite.py", "upload")
    assert {finding["fault"] for finding in done.findings} == {"wrong_stream"}


def test_the_choices_of_compilers_hide_nothing(run_pytest):
    done, failed = run_pytest("choices_suite.py", TORCHINDUCTOR_COMPILE_THREADS="1")
    planted = ["configuration", "half_of_an_output_of_zeros", "tuning_in_place", "reuse"]
    assert failed == {f"test_planted_{fault}" for fault in planted}
    assert [finding["fault"] for finding in done.findings] == ["unwritten_value"]
    assert "total gave other values in some configurations" in done.scope


def test_what_pytorch_cannot_do_is_a_gap(run_pytest):
    done, failed = run_pytest("gaps_suite.py")
    assert failed == {"test_graph", "test_second_gpu", "test_op_with_no_cpu_kernel"}
    for gap, words in zip(done.gaps, ["CUDAGraph", "a second GPU", "gru_cell"], strict=True):
        assert words in gap


def test_two_workers_and_a_limit_on_autotuning(run_pytest):
    selection = ["triton_suite.py", "-k", "autotuning or race"]
    done, failed = run_pytest("-n2", *selection, options=["--autotune", "1"])
    assert failed == {"test_planted_race"}
    assert done.launches == {"twice": 2, "last_wins": 1}
    assert "configurations were left out" in done.err


def test_the_hooks_survive_another_path_and_keep_its_sitecustomize(run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('own')")
    script = "import sys; print('kassay_run.imports' in sys.modules)"
    assert run("env", f"PYTHONPATH={tmp_path}", sys.executable, "-c", script).out == "own\nTrue\n"


def test_a_program_that_uses_nvrtc(run, programs):
    done = run(sys.executable, programs / "nvrtc_program.py")
    assert (done.code, done.out, done.launches) == (0, "[0 1 2 3]\n", {"count": 1})


def test_an_extension(run_pytest, line_of, slow):
    done, failed = run_pytest("extension_suite.py")
    marks = ["overrun", "race", "unwritten"]
    assert failed == {f"test_planted[{mark}]" for mark in marks}
    assert [f["source"] for f in done.findings] == [line_of("kernels.cuh", m) for m in marks]


def test_a_sample_of_liger(run_pytest):
    done, failed = run_pytest("packages_suite.py", "-k", "liger_swiglu")
    assert (done.code, failed, len(done.launches)) == (0, set(), 2)


@pytest.mark.parametrize("name", ["liger", "fla", "causal_conv1d", "torch_compile"])
def test_other_packages(run_pytest, slow, name):
    done, failed = run_pytest("packages_suite.py", "-k", f"test_{name}")
    assert (done.code, failed) == (0, set())
