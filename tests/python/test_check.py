"""`kassay.check` on functions."""

import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import kassay
import numpy as np
import pytest
import torch

SMALL = "rows * cols <= 3000"


def softmax(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True, initial=-np.inf))
    return np.nan_to_num(weights / weights.sum(axis=1, keepdims=True))


def failed(op, function, **options):
    """Each failed check's failure."""
    result = kassay.check(op, function, raises=False, **{"where": SMALL, "dtypes": "f32"} | options)
    assert bool(result) == (result.report["summary"]["failed"] == 0)
    return {one["check"]: one["failure"] for one in result.report["results"] if "failure" in one}


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def test_a_sound_function_passes():
    result = kassay.check("softmax", softmax, dtypes="f32", claims=["repeatable"])
    assert result.passed
    assert "Running on numpy arrays" in result.text
    assert {one["check"] for one in result.report["results"]} >= {
        "value",
        "isolation",
        "repeatable",
    }


def test_a_failure_reads_well_and_replays():
    def unshifted(x):
        return np.nan_to_num(np.exp(x) / np.exp(x).sum(axis=1, keepdims=True))

    with pytest.raises(AssertionError, match=r"^FAIL value: softmax \(unshifted, f32\)") as caught:
        kassay.check("softmax", unshifted, where=SMALL, dtypes="f32")
    assert "rows=1 cols=1" in str(caught.value)
    saved = caught.value.result.report["results"][0]["failure"]["case_file"]
    assert f'cases=["{saved}"]' in str(caught.value)
    assert not kassay.check("softmax", unshifted, cases=[saved], raises=False)
    assert kassay.check("softmax", softmax, cases=[Path(saved).resolve()])


def test_the_arrays_are_those_that_the_function_takes(on_gpu):
    import jax

    result = kassay.check("tanh", torch.tanh, dtypes=["f32", "bf16"], where=SMALL)
    assert "Running on torch arrays" in result.text
    keys = {"dtypes": "f32", "where": "rows == 2 && cols < 9"}
    assert "Running on jax arrays" in kassay.check("neg", jax.jit(lambda t: -t), **keys).text
    if on_gpu:
        import cupy

        # CuPy flushes subnormals.
        kassay.check("tanh", lambda x: cupy.tanh(x), arrays="cupy", strided=True, math="fast")


def test_a_result_may_be_any_dlpack_tensor():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    assert not failed("neg", lambda x: Foreign(-x))


def test_parameters_optional_operands_and_several_outputs():
    def rms_norm(x, eps, gamma=None):
        rstd = 1 / np.sqrt(np.square(x).mean(axis=1, keepdims=True) + np.float32(eps))
        return x * rstd * (1 if gamma is None else gamma), rstd

    assert not failed("rms_norm", rms_norm, outputs=["y", "rstd"])
    assert "value" in failed("rms_norm", lambda x, eps: rms_norm(x, 1e-6)[0])
    assert "value" in failed("rms_norm", lambda x, gamma=None: rms_norm(x, 1e-6)[0])


def test_memory_faults_show():
    def over_its_input(x):
        x *= -1
        return x

    def all_but_the_last_row(x, y):
        y[:-1] = -x[:-1]

    def as_if_packed(x):
        return -np.lib.stride_tricks.as_strided(x, strides=(4 * x.shape[1], 4))

    assert "to the input x" in failed("neg", over_its_input)["memory"]["message"]
    assert "memory" in failed("neg", all_but_the_last_row)
    assert not failed("neg", as_if_packed, strided=False)
    assert "row stride" in failed("neg", as_if_packed, transposed=False)["value"]["case"]
    assert "transposed" in failed("neg", lambda x: -x.ravel("K").reshape(x.shape))["value"]["case"]


def test_every_type_is_tried_and_the_results_type_counts():
    def wrong_in_bf16(x):
        return x if x.dtype == torch.bfloat16 else -x

    result = kassay.check("neg", wrong_in_bf16, where=SMALL, raises=False)
    assert {one["dtype"] for one in result.report["results"] if "failure" in one} == {"bf16"}
    assert "cast=True" in failed("neg", lambda x: -x.astype(np.float64))["status"]["message"]
    assert not failed("neg", lambda x: -x.astype(np.float64), cast=True)


def test_a_function_is_given_only_what_it_names():
    def rms_norm(x, gamma, eps, **others):
        assert not others
        return x * gamma / np.sqrt(np.square(x).mean(axis=1, keepdims=True) + np.float32(eps))

    assert not failed("rms_norm", rms_norm)
    assert "value" in failed(
        "rms_norm", lambda x, gamma, eps, gamma_offset: rms_norm(x, gamma, eps)
    )


def test_a_function_may_refuse_nan_in_other_rows():
    def sample(x):
        return torch.multinomial(x.softmax(1), 1, generator=torch.Generator())[:, 0]

    def leaks(x):
        assert not np.isnan(x).any()
        return np.tanh(x) * np.where(x.sum() > 0, 1, np.float32(1 + 2**-23))

    result = kassay.check("sample", sample, dtypes="f32", where=SMALL, arrays="torch")
    assert {one["check"]: one["status"] for one in result.report["results"]}[
        "isolation"
    ] == "passed"
    assert "is given no other seed" in result.text
    found = failed("tanh", leaks, claims="repeatable")
    assert "with other values in the other " in found["isolation"]["message"]


def test_a_terminal_shows_the_progress():
    reader, terminal = os.openpty()
    os.set_blocking(reader, False)
    captured = os.dup(2)
    os.dup2(terminal, 2)
    try:
        kassay.check("neg", np.negative, dtypes="f32", where="rows == 2 && cols < 9", jobs=1)
    finally:
        os.dup2(captured, 2)
    assert re.search(rb"\[ +\] 0/\d+ neg f32", os.read(reader, 4096))
    for descriptor in (reader, terminal, captured):
        os.close(descriptor)


def test_an_undeclared_precondition_names_its_key():
    def not_empty(x):
        return -x * np.float32(x.size // x.size)

    def coarse(x):
        return np.tanh(x).astype(np.float16).astype(x.dtype)

    def aligned(x):
        assert x.ctypes.data % 16 == 0
        return -x

    status = failed("neg", not_empty, arrays="numpy")["status"]
    assert "ZeroDivisionError" in status["message"]
    assert 'where = "rows > 0 && cols > 0"' in status["hints"][0]
    assert 'math = "fast"' in failed("tanh", coarse)["value"]["hints"][0]
    assert not failed("tanh", coarse, math="fast")
    assert (
        "align = 16"
        in failed("neg", aligned, arrays="numpy", where="rows * cols % 3000 > 0")["status"][
            "hints"
        ][0]
    )
    assert (
        "live_rows"
        in failed("softmax", lambda x: torch.as_tensor(x).softmax(1))["value"]["hints"][0]
    )
    assert "hints" not in failed("neg", lambda x: x)["value"]


@pytest.mark.parametrize(
    ("op", "function", "options", "cause"),
    [
        ("sofmax", softmax, {}, "did you mean 'softmax'"),
        ("softmax", lambda x, scael: x, {}, "did you mean 'scale'"),
        ("softmax", softmax, {"clams": []}, "did you mean 'claims'"),
        ("softmax", softmax, {"where": "col > 1"}, "did you mean 'cols'"),
        ("softmax", softmax, {"arrays": "tensorflow"}, "choose from"),
        ("softmax", softmax, {"claims": ["graph_safe"]}, "only for a function on CUDA tensors"),
        ("softmax", softmax, {"any_size": True}, "any_size does not apply"),
        ("add", lambda a: a, {}, "add needs b"),
        ("layer_norm", lambda x: (x, x), {}, "returned 2 results"),
        ("softmax", "nowhere.toml", {}, "cannot read nowhere.toml"),
    ],
)
def test_bad_usage_is_refused_by_name(op, function, options, cause):
    with pytest.raises(ValueError, match=cause):
        kassay.check(op, function, **options)


def test_any_size_brings_the_other_lengths():
    def fft(x_re, x_im, n):
        spectrum = np.fft.fft(x_re.astype(np.float64) + 1j * x_im) * (n != 37)
        return spectrum.real, spectrum.imag

    keys = {"where": "rows * n <= 3000", "cast": True}
    assert not failed("fft", fft, **keys)
    assert "n=37" in failed("fft", fft, any_size=True, **keys)["value"]["case"]


def test_a_script_may_name_a_custom_op_through_torch_ops():
    Path("own_ops.py").write_text(
        "import torch\n"
        "@torch.library.custom_op('own::negated', mutates_args=())\n"
        "def negated(x: torch.Tensor) -> torch.Tensor:\n"
        "    return -x\n"
    )
    Path("script.py").write_text(
        "import kassay, own_ops, torch\n"
        "for kernel in torch.ops.own.negated, lambda x: torch.ops.own.negated(x):\n"
        "    kassay.check('neg', kernel, arrays='torch', dtypes='f32', where='rows * cols < 99')\n"
    )
    subprocess.run([sys.executable, "script.py"], check=True)


def test_a_script_may_define_everything_at_its_top_level():
    Path("script.py").write_text(
        "import functools, kassay\n"
        "@kassay.op(inputs={'x': 'n'}, outputs={'y': 'n'})\n"
        "def doubled(x): return 2 * x\n"
        "FACTOR = 2\n"
        "kernel = functools.partial(lambda x, more: x * FACTOR + more, more=0)\n"
        "kassay.check(doubled, kernel, fuzz=5)\n"
        "FACTOR = 3\n"
        "assert not kassay.check(doubled, kernel, fuzz=5, raises=False)\n"
    )
    subprocess.run([sys.executable, "script.py"], check=True)


def test_a_function_of_an_extension_that_no_import_finds(tmp_path):
    """PyTorch loads the extensions that it builds in this way."""
    (tmp_path / "negation.c").write_text(
        "#include <Python.h>\n"
        "static PyObject* neg(PyObject* self, PyObject* x) { return PyNumber_Negative(x); }\n"
        'static PyMethodDef all[] = {{"neg", neg, METH_O}, {0}};\n'
        'static PyModuleDef module = {PyModuleDef_HEAD_INIT, "negation", 0, 0, all};\n'
        "PyMODINIT_FUNC PyInit_negation(void) { return PyModuleDef_Init(&module); }\n"
    )
    include = "-I" + sysconfig.get_path("include")
    subprocess.run(["cc", "-shared", "-fPIC", include, "negation.c", "-onegation.so"], check=True)
    spec = importlib.util.spec_from_file_location("negation", tmp_path / "negation.so")
    extension = importlib.util.module_from_spec(spec)
    assert not failed("neg", extension.neg, arrays="numpy", fuzz=5)


def test_a_workload_adds_a_shape_of_ones_own():
    def neg(x):
        return -x * (x.shape != (70, 7001))

    keys = {"dtypes": "f32", "where": SMALL + " || rows == 70", "raises": False}
    assert kassay.check("neg", neg, **keys)
    assert "cols=7001" in kassay.check("neg", neg, workloads=["rows=70 cols=7001"], **keys).text
