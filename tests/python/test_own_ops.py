"""Ops of one's own: the estimated budget accepts sound algorithms, and rejects unsound ones."""

import dataclasses
import subprocess
from pathlib import Path

import kassay
import numpy as np
import pytest
import torch

MATRIX = {"inputs": {"x": "rows, cols"}, "independent": "rows", "needs": ["cols > 0"]}
SMALL = "rows * cols <= 20000"


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def check(op, function, **keys):
    return kassay.check(op, function, **{"dtypes": "f32", "cast": True} | keys)


def serial_sum(x):
    return np.cumsum(x, axis=1, dtype=x.dtype)[:, -1:]


def standardise(x, eps=1e-5):
    centred = x - serial_sum(x) / x.shape[1]
    return centred / np.sqrt(serial_sum(centred * centred) / x.shape[1] + eps)


def in_one_pass(x, eps=1e-5):
    mean = x.mean(axis=1, keepdims=True)
    return (x - mean) / np.sqrt(np.maximum((x * x).mean(axis=1, keepdims=True) - mean**2, 0) + eps)


def gelu(x, cubic=0.044715):
    return x / 2 * (1 + np.tanh(0.7978845608028654 * (x + cubic * x * x * x)))


def log_sum_exp(x):
    top = x.max(axis=1, keepdims=True)
    return top + np.log(serial_sum(np.exp(x - top)))


def mirrored_difference(x):
    return 0.3 * x - 0.3 * x[:, ::-1]


# Each formula is its own sound f32 kernel.
@pytest.mark.parametrize(
    ("formula", "shape", "unsound"),
    [
        (serial_sum, "rows", lambda x: serial_sum(x.astype(np.float16).astype(np.float32))),
        (standardise, "rows, cols", in_one_pass),
        (gelu, "rows, cols", lambda x: gelu(x, 0.0447)),
        (log_sum_exp, "rows", lambda x: np.log(serial_sum(np.exp(x)))),
        (mirrored_difference, "rows, cols", lambda x: 0.3001 * (x - x[:, ::-1])),
    ],
)
def test_the_estimated_budget(formula, shape, unsound):
    op = kassay.op(name="formula", outputs={"y": shape}, **MATRIX)(formula)
    check(op, formula, where=SMALL)
    check(op, formula, fuzz=400, seed=1)
    assert not check(op, unsound, where=SMALL, raises=False)


@pytest.mark.parametrize("axis", [0, 1])
def test_the_rounding_of_a_mean_of_two_is_allowed(axis):
    """The results are ±1 for any inputs, so only the formula's own roundings show its error."""

    @kassay.op(inputs={"x": ["2, n", "n, 2"][axis]}, outputs={"y": ["2, n", "n, 2"][axis]})
    def signs(x):
        centred = x - x.mean(axis, keepdims=True)
        return centred / np.sqrt(np.square(centred).mean(axis, keepdims=True) + 1e-9)

    check(signs, signs.forward, fuzz=150)


def test_a_product_of_matrices_gets_a_budget_for_its_sums():
    @kassay.op(inputs={"a": "m, k", "b": "k, n"}, outputs={"c": "m, n"})
    def product(a, b):
        return a @ b

    check(product, torch.matmul, arrays="torch")
    assert not check(product, lambda a, b: a.bfloat16().float() @ b, raises=False)


def test_indices_domains_and_a_budget_of_ones_own():
    @kassay.op(
        inputs={
            "x": kassay.Operand("rows, cols", within=(0.5, 4)),
            "column": kassay.Operand("rows", indices_below="cols"),
        },
        outputs={"y": "rows"},
        tried={"power": [-1.5]},
        budget=lambda y, u: 16 * u * y,
    )
    def picked_power(x, column, rows, power=0.5):
        return x[np.arange(rows), column] ** power

    check(picked_power, picked_power.forward, where=SMALL)
    wrong = check(
        picked_power, lambda x, column, rows, power: picked_power(x, column, rows), raises=False
    )
    assert "power=-1.5" in wrong.text


def test_a_backward_is_held_against_the_forward():
    def cube_with(backward):
        kassay.op(name="cube", outputs={"y": "rows, cols"}, backward=backward, **MATRIX)(
            lambda x: x**3
        )
        result = check("cube_backward", backward, where=SMALL, raises=False)
        return [one["check"] for one in result.report["results"] if one["status"] != "passed"]

    assert cube_with(lambda x, dy: 3 * x * x * dy) == []
    assert cube_with(lambda x, dy: 2 * x * x * dy) == ["gradient"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"inputs": {"x": "rows +"}}, "rows"),
        ({"outputs": {"x": "rows"}}, "'x' is taken"),
        ({"independent": "row"}, "did you mean 'rows'"),
        ({"tried": {"eps": [1.0]}}, "no number as its default"),
        ({"name": "a b"}, "is not a name"),
    ],
)
def test_a_bad_declaration_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        kassay.op(**MATRIX | {"outputs": {"y": "rows"}} | options)(serial_sum)


@pytest.mark.parametrize("compute", [{}, {"compute": "bf16"}])
def test_every_term_of_a_long_sum_is_seen_in_a_half_type(compute):
    @kassay.op(outputs={"y": "rows"}, **MATRIX)
    def energy(x):
        return np.square(x).sum(axis=1) / 1024

    def kernel(x, dropped=0):
        kept = x.shape[1] - dropped * (x.shape[1] > 20000)
        return x[:, :kept].float().square().sum(1) / 1024

    keys = {"arrays": "torch", "dtypes": ["bf16"], "fixed": {"rows": 2}, **compute}
    check(energy, lambda x: kernel(x), **keys)
    wrong = check(energy, lambda x: kernel(x, 1), raises=False, **keys)
    assert wrong.report["verdict"]["exit_code"] == 1


def test_a_stored_step_is_allowed_unless_f32_is_declared():
    @kassay.op(inputs={"x": "n", "up": "n"}, outputs={"y": "n"})
    def gated(x, up):
        return x / (1 + np.exp(-x)) * up

    def unfused(x, up):
        return torch.nn.functional.silu(x) * up

    keys = {"arrays": "torch", "dtypes": ["bf16"], "where": "n <= 20000"}
    check(gated, unfused, **keys)
    assert not check(gated, unfused, compute="f32", raises=False, **keys)


def test_the_printed_replay_runs():
    @kassay.op(outputs={"y": "rows, cols"}, **MATRIX)
    def tripled(x):
        return 3 * x

    def wrong(x):
        return 3 * x + (x.shape[1] > 2)

    text = check(tripled, wrong, where=SMALL, raises=False).text
    [call] = [line.split(maxsplit=1)[1] for line in text.splitlines() if "  replay  " in line]
    with pytest.raises(kassay.CheckFailed, match="cols=3"):
        eval(call, {"kassay": kassay, "wrong": wrong})
    assert eval(call, {"kassay": kassay, "wrong": tripled.forward}).passed


def test_optional_and_in_place_operands_and_an_integer_parameter():
    @kassay.op(
        inputs={"x": "rows, cols", "bias": kassay.Operand("cols", optional=True)},
        outputs={"y": kassay.Operand("rows, cols", over="x"), "head": "rows, count"},
        needs=["cols >= count"],
        tried={"count": [1, 3]},
    )
    def shifted(x, bias, count=2):
        return x + (0 if bias is None else bias), x[:, :count]

    def kernel(x, count, bias=None):
        head = x[:, :count].copy()
        x += 0 if bias is None else bias
        return x, head

    check(shifted, kernel, where=SMALL)
    for wrong, case in [
        (lambda x, count, bias=None: kernel(x, count), "bias present"),
        (lambda x, count, bias=None: kernel(x, count, bias + 0), "AttributeError|TypeError"),
        (lambda x, count, bias=None: kernel(x, 2, bias), "count=[13]"),
    ]:
        with pytest.raises(kassay.CheckFailed, match=case):
            check(shifted, wrong, where=SMALL)


@pytest.mark.parametrize("dtype", ["i8", "i64", "f64", "e4m3"])
def test_an_operand_of_each_type(dtype):
    operand = kassay.Operand("n", dtype=dtype)

    @kassay.op(inputs={"x": dataclasses.replace(operand, within=(0, 100))}, outputs={"y": operand})
    def mirrored(x):
        return x[::-1]

    keys = {"where": "n <= 300", "cast": False, "fuzz": 20}
    check(mirrored, lambda x: x[::-1], **keys)
    assert not check(mirrored, lambda x: x.copy(), raises=False, **keys)


def test_an_index_is_exact_unless_a_validity_test_judges_it():
    def peak_with(**keys):
        index = kassay.Operand("rows", indices_below="cols")
        declare = kassay.op(name="peak", outputs={"index": index}, **MATRIX, **keys)
        return declare(lambda x: x.argmax(1))

    def last(x):
        return x.shape[1] - 1 - x[:, ::-1].argmax(1)

    def valid(x, index):
        return np.take_along_axis(x, index[:, None], 1)[:, 0] == x.max(1)

    def one_off(x):
        return x.argmax(1) - (x.argmax(1) > 5000)

    check(peak_with(), lambda x: x.argmax(1), where=SMALL)
    assert not check(peak_with(), last, where=SMALL, raises=False)
    assert not check(peak_with(budget=lambda index: index + 9.0), one_off, raises=False)
    check(peak_with(valid=valid), last, where=SMALL)
    assert "validity" in check(peak_with(valid=valid), one_off, raises=False).text


PLUGIN = """
#include <kassay/op.hpp>
using kassay::oracle::Call;
double score(const Call& call, long at) {
  return call["x"].data[at] * (call.has("sign") ? call["sign"].data[at] : 1);
}
const kassay::oracle::Op peak{
    .name = "peak",
    .inputs = {{"x", "n"},
               {.name = "sign", .shape = "n", .within = {{-1, 1}}, .dtype = "i8",
                .optional = true}},
    .outputs = {{.name = "index", .shape = "1", .indices_below = "n"}},
    .parameters = {{.name = "first", .value = 0, .tried = {2}, .is_integer = true}},
    .needs = {"n > first"},
    .forward = [](const Call& call) {
      long best = call.size("first");
      for (long at = best; at < call.size("n"); ++at)
        best = score(call, at) > score(call, best) ? at : best;
      call["index"].data[0] = best;
    },
    .workloads = {"n=64, first=n/2 sign"},
    .valid = [](const Call& truth, const Call& got) -> std::string {
      const long index = got["index"].data[0];
      const bool is_inside = index >= truth.size("first") && index < truth.size("n");
      const double best = score(truth, truth["index"].data[0]);
      return is_inside && score(truth, index) == best ? "" : "no peak";
    }};
KASSAY_PLUGIN(peak)
"""
LAST_PEAK = """
extern "C" __global__ void peak(const float* x, const signed char* sign, unsigned* index,
                                int n, int first) {
  auto score = [&](int at) { return x[at] * (sign ? sign[at] : 1); };
  int best = first;
  for (int at = first; at < n; ++at) best = score(at) >= score(best) ? at : best;
  *index = best;
}
"""


def test_the_same_in_a_plugin(command):
    build = (Path(kassay.__file__).parent / "bin").resolve().parent
    includes = [f"-I{build}/tools/include", f"-I{Path(__file__).parents[2]}/tools/include"]
    Path("op.cpp").write_text(PLUGIN)
    Path("peak.cu").write_text(LAST_PEAK)
    subprocess.run(
        ["c++", "-std=c++20", "-shared", "-fPIC", *includes, "op.cpp", "-oop.so"], check=True
    )
    subprocess.run(["nvcc", "-ptx", "-arch=compute_80", "peak.cu"], check=True)
    for first, exit_code in [("first", 0), ("first - first", 1)]:
        Path("peak.toml").write_text(
            "[[kernel]]\nop = 'peak'\nptx = 'peak.ptx'\nsymbol = 'peak'\ngrid = 1\nblock = 1\n"
            f"args = ['x', 'sign?', 'index', 'i32:n', 'i32:{first}']\nwhere = 'n <= 300'\n"
        )
        done = command("check", "--plugin", "./op.so", "--bind", "peak.toml")
        assert (done.returncode, "no peak" in done.stdout) == (exit_code, exit_code), done
