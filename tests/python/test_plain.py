"""Plain functions as ops. The candidates run on the CPU, so this tests inference and the budget."""

import functools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import kassay
import numpy as np
import pytest
import torch
from torch.nn import functional

ROWS = {"x": "rows, cols"}
CLASSES = ROWS | {"target": kassay.Operand("rows", indices_below="cols")}


def check(reference, kernel, inputs=ROWS, **keys):
    few = {"where": "rows <= 5 && cols <= 260"} if inputs.get("x") == ROWS["x"] else {}
    return kassay.check(
        reference, kernel, inputs=inputs, **{"arrays": "torch", "jobs": 1} | few | keys
    )


def fails(reference, kernel, inputs=ROWS, **keys):
    """What was found."""
    result = check(reference, kernel, inputs, raises=False, **keys)
    assert result.report["verdict"]["exit_code"] == 1, result.text
    return result.text


def test_fixed_sizes_leave_the_widest_case():
    def kernel(x):
        return -x * (x.shape[1] < 14336)

    found = fails(torch.neg, kernel, {"x": "32, cols"}, dtypes="f32", gradients=False)
    assert "cols=14336" in found


def test_a_loss_gets_a_vocabulary_that_kernels_split():
    def loss(x, target):
        return x.logsumexp(1) - x.gather(1, target[:, None])[:, 0]

    def first_chunk_only(x, target):
        return x[:, :65536].logsumexp(1) - x.gather(1, target[:, None])[:, 0]

    keys = {"where": "rows <= 3", "gradients": False}
    assert "FAIL value" in fails(loss, first_chunk_only, CLASSES, dtypes="f32", **keys)


@pytest.mark.parametrize("keys", [{"fixed": {"rows": 4096}}, {"where": "rows == 4096"}])
def test_a_case_past_the_limit_is_in_the_scope(keys):
    where = f"{keys.get('where', 1)} && (cols < 3 || cols > 5000)"
    keys = keys | {"where": where, "dtypes": "f32", "gradients": False}
    assert "room only for cols up to 2" in check(torch.neg, torch.neg, **keys).text


def widened(function):
    return lambda x: function(x.float()).to(x.dtype)


def standardised(x, correction=0):
    return (x - x.mean(1, True)) * torch.rsqrt(x.var(1, correction=correction, keepdim=True) + 1e-5)


def in_one_pass(x):
    mean = x.mean(1, True)
    return (x - mean) * torch.rsqrt(((x * x).mean(1, True) - mean * mean).clamp(min=0) + 1e-5)


def test_another_sound_form_passes_and_an_unstable_one_fails():
    def layer_norm(x):
        return functional.layer_norm(x, x.shape[1:])

    check(layer_norm, widened(standardised), dtypes=["f32", "bf16"])
    fails(layer_norm, in_one_pass, dtypes="f32", gradients=False)


@pytest.mark.parametrize("seed", [2, 11])
def test_a_forward_may_round_its_log_sum_exp(seed):
    def divergence(x, t):
        x, t = x.log_softmax(-1), t.log_softmax(-1)
        return (t.exp() * (t - x)).sum(-1)

    def by_log_sum_exp(x, t):
        x, t = x - x.logsumexp(-1, True), t - t.logsumexp(-1, True)
        return (t.exp() * (t - x)).sum(-1)

    inputs = {"x": kassay.Operand("r, v", logits=False), "t": "r, v"}
    check(divergence, by_log_sum_exp, inputs, dtypes="f32", gradients=False, seed=seed)


def test_casts_in_the_reference_cost_the_truth_nothing():
    def reference(x):
        return torch.sigmoid(x.half()).float()

    check(
        lambda x: x.float().exp().to(x.dtype), lambda x: x.double().exp().to(x.dtype), dtypes="f16"
    )
    fails(torch.sigmoid, reference, dtypes="f32", gradients=False)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_the_budget_is_sharp_in_the_widest_rows(dtype):
    def energy(x, dropped=0):
        return x[:, : x.shape[1] - dropped * (x.shape[1] > 10000)].float().square().sum(1)

    keys = {"dtypes": dtype, "fixed": {"rows": 2}, "where": "1", "gradients": False}
    check(energy, lambda x: x.float().square().cumsum(1)[:, -1], **keys)
    assert "cols=1" in fails(energy, lambda x: energy(x, 1), **keys)


def test_a_half_type_may_round_its_steps_but_not_be_a_little_wrong():
    inputs, keys = {"x": "n", "up": "n"}, {"dtypes": "bf16", "where": "n <= 1025"}

    def gated(x, up):
        return (functional.silu(x.float()) * up).to(x.dtype)

    check(gated, lambda x, up: x * torch.sigmoid(x) * up, inputs, **keys)
    fails(gated, lambda x, up: gated(x, up) * 1.03, inputs, gradients=False, **keys)
    unfused = {"compute": "f32", "gradients": False}
    fails(gated, lambda x, up: x * torch.sigmoid(x) * up, inputs, **unfused, **keys)


def test_logits_are_masked_unless_told_otherwise():
    def in_blocks(x, target):
        top, total = torch.full([len(x)], -torch.inf), 0
        for block in x.split(512, 1):
            higher = torch.maximum(top, block.amax(1))
            total = total * (top - higher).exp() + (block - higher[:, None]).exp().sum(1)
            top = higher
        return ((top - x.gather(1, target[:, None])[:, 0]) + total.log()).mean()

    keys = {"dtypes": "f32", "gradients": False, "where": "rows <= 16"}
    assert "masked values" in fails(functional.cross_entropy, in_blocks, CLASSES, **keys)
    finite = CLASSES | {"x": kassay.Operand("rows, cols", logits=False)}
    check(functional.cross_entropy, in_blocks, finite, **keys)


def test_any_order_of_ties_passes_and_no_other_index():
    def top(x, k=3):
        return x.topk(k)

    def from_the_end(x, k):
        values, indices = x.flip(1).topk(k)
        return values, (x.shape[1] - 1 - indices).int()

    def first_of_equals(x, k):
        values = x.topk(k).values
        return values, (x[:, None] == values[..., None]).int().argmax(2)

    def one_off(x, k):
        values, indices = x.topk(k)
        return values, indices - (indices > 200).long()

    keys = {"dtypes": "bf16", "tried": {"k": [3, 1, 5]}}
    assert "gradient" in check(top, from_the_end, **keys).text
    assert "chosen already" in fails(top, first_of_equals, gradients=False, **keys)
    assert "any position that holds" in fails(top, one_off, gradients=False, **keys)


def test_a_reference_may_index_by_a_count_that_rounding_could_empty():
    def sparsemax(x, total=1):
        ordered = x.float().sort(-1, descending=True).values
        sums = ordered.cumsum(-1)
        size = (total + torch.arange(1, x.shape[-1] + 1) * ordered > sums).sum(-1, keepdim=True)
        return (x - (sums.gather(-1, size - 1) - total) / size).clamp(min=0).to(x.dtype)

    check(sparsemax, widened(sparsemax), dtypes="bf16")
    assert "FAIL value" in fails(sparsemax, lambda x: sparsemax(x, 1.25), dtypes="bf16")


def test_a_reference_that_raises_under_any_noise_is_a_gap():
    def brittle(x):
        return x.gather(1, (2 * x != x + x).long() << 20).exp()

    def kernel(x):
        return x[:, :1].exp().expand_as(x).clone()

    result = check(brittle, kernel, dtypes="f32", gradients=False, raises=False)
    assert result.report["verdict"]["exit_code"] == 3, result.text


@pytest.mark.parametrize("scales_back", [False, True])
def test_quantising_to_fp8_may_go_either_way_only_at_a_tie(scales_back):
    def quantising(divided):
        def function(x):
            scale = x.float().abs().amax(1, True).clamp(min=1e-10) / 448
            q = divided(x.float(), scale).clamp(-448, 448).to(torch.float8_e4m3fn)
            return (q.float() * scale).to(x.dtype) if scales_back else (q, scale)

        return function

    keys = {"dtypes": "bf16", "gradients": False, "where": "cols <= 260"}
    reference = quantising(torch.div)
    check(reference, quantising(lambda x, scale: x * (1 / scale)), **keys)
    assert "FAIL value" in fails(reference, quantising(lambda x, scale: x / scale * 0.97), **keys)


@pytest.mark.parametrize("centres", [True, False])
def test_a_backward_may_read_a_stored_sum_beside_the_statistics_of_the_exact_one(centres):
    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, residual):
            total = x.float() + residual
            variance, mean = torch.var_mean(total, 1, correction=0, keepdim=True)
            ctx.save_for_backward(total.to(x.dtype), mean, (variance + 1e-5).rsqrt())
            return standardised(total).to(x.dtype)

        @staticmethod
        def backward(ctx, dy):
            total, mean, rstd = ctx.saved_tensors
            y, dy = (total - mean) * rstd, dy.float()
            dx = (dy - y * (y * dy).mean(1, True) - centres * dy.mean(1, True)) * rstd
            return dx, dx

    def reference(x, residual):
        return functional.layer_norm(x + residual, x.shape[1:])

    inputs, keys = ROWS | {"residual": "rows, cols"}, {"dtypes": "bf16", "raises": False}
    result = check(reference, Fused.apply, inputs, where="cols <= 260", fuzz=150, **keys)
    assert result.passed == centres, result.text


@pytest.mark.parametrize("renormalises", [True, False])
def test_experts_that_tie_once_they_are_rounded_may_swap_their_gradients(renormalises):
    def route(x, keeps=True):
        weights, experts = x.float().softmax(1).topk(4, 1)
        total = weights.sum(1, True)
        return weights / (total if keeps else total.detach()), experts

    kernel = functools.partial(route, keeps=renormalises)
    result = check(lambda x: route(x), kernel, {"x": "rows, 16"}, dtypes="bf16", raises=False)
    assert result.passed == renormalises, result.text


@pytest.mark.parametrize("packed", ["u8", "i8", "e4m3"])
def test_a_reference_on_quantised_weights_is_traced_in_their_type(packed):
    def unpacked(w):
        return w.float() if packed == "e4m3" else ((w << 4) >> 4).float() - (w >> 4).float()

    def linear(x, w, scale):
        return x @ (unpacked(w).to(x.dtype) * scale[:, None]).T

    inputs = {"x": "rows, cols", "w": kassay.Operand("n, cols", dtype=packed), "scale": "n"}
    result = check(linear, linear, inputs, dtypes="bf16")
    assert any(one["check"] == "gradient" for one in result.report["results"])
    fails(linear, lambda x, w, scale: linear(x, w, scale.flip(0)), inputs, dtypes="bf16")


def test_several_inputs_are_zero_at_once():
    def step(m, g, v):
        return m / ((v + g * g).sqrt() + 1e-8)

    inputs = dict.fromkeys("mg", "n") | {"v": kassay.Operand("n", within=(0, 10))}
    keys = {"dtypes": "bf16", "gradients": False}
    for seed in range(3):
        fails(step, lambda m, g, v: m * (v + g * g + 1e-12).rsqrt(), inputs, seed=seed, **keys)


def test_a_validity_test_takes_the_place_of_a_comparison():
    def valid(x, y):
        return x.gather(1, y[:, None])[:, 0] >= x.median(1).values

    keys = {"dtypes": "f32", "valid": valid}
    check(lambda x: x.median(1).indices, lambda x: x.argmax(1), **keys)
    assert "validity" in fails(lambda x: x.median(1).indices, lambda x: x.argmin(1), **keys)


def test_optional_inputs_parameters_and_results_of_every_kind():
    def reference(x, bias, keep, scale=1.0, mode="sum"):
        y = torch.where(keep, x * scale + (0 if bias is None else bias), 0)
        return y, None, {"total": getattr(y.float(), mode)(), "evens": y[:, ::2]}

    def kernel(x, b, keep, *, scale, mode, ignored=None):
        y, _, rest = reference(x, None if ignored == "bias" else b, keep, scale, mode)
        return y, *rest.values()

    inputs = ROWS | {"bias": kassay.Operand("cols", optional=True)}
    inputs |= {"keep": kassay.Operand("rows, cols", dtype=torch.bool)}
    keys = {"dtypes": torch.float32, "tried": {"scale": [1.0, -0.3], "mode": ["sum", "mean"]}}
    check(reference, kernel, inputs, **keys)

    def without_bias(x, b, keep, scale, mode):
        return kernel(x, b, keep, scale=scale, mode=mode, ignored="bias")

    assert "bias present" in fails(reference, without_bias, inputs, gradients=False, **keys)


def test_a_numpy_reference_has_gradients_too():
    def softmax(x):
        weights = np.exp(x - x.max(-1, keepdims=True))
        return weights / np.sum(weights, axis=-1, keepdims=True)

    def detached(x):
        weights = (x - x.amax(1, True)).exp()
        return weights / weights.sum(1, True).detach()

    assert "gradient" in check(softmax, lambda x: x.softmax(1), dtypes="f32").text
    assert "dx[" in fails(softmax, detached, dtypes="f32")


def test_a_log_sigmoids_gradient_may_cancel():
    class Usual(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return functional.logsigmoid(x)

        @staticmethod
        def backward(context, dy):
            return dy * (1 - context.saved_tensors[0].sigmoid())

    assert "gradient" in check(functional.logsigmoid, Usual.apply, dtypes="f32").text


def with_backward(forward, backward):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(context, dy):
            return backward(dy, *context.saved_tensors)

    return Function.apply


def test_tied_maxima_share_one_gradient():
    def top(x):
        return x.amax(1)

    def backward(dy, x, only_first=True):
        ties = x == x.amax(1, True)
        return dy[:, None] * (ties & (ties.cumsum(1) == 1) if only_first else ties)

    check(top, with_backward(top, backward), dtypes="bf16")
    to_each = with_backward(top, lambda dy, x: backward(dy, x, False))
    assert "it and its ties got" in fails(top, to_each, dtypes="bf16")


def test_a_maximum_that_matters_only_for_large_values_has_its_gradient():
    def scale(x):
        return (x.abs().amax(1, True) / 100).clamp(min=1)

    def clipped(x):
        return x / scale(x)

    check(clipped, clipped, dtypes="f32")
    assert "dx[" in fails(clipped, lambda x: x / scale(x).detach(), dtypes="f32")


def test_a_backward_may_not_rely_on_its_forward_being_the_last():
    last = {}

    def forward(x):
        last["x"] = x
        return x * x

    check(torch.square, with_backward(forward, lambda dy, x: 2 * dy * x), dtypes="f32")
    forgetful = with_backward(forward, lambda dy, x: 2 * dy * last["x"])
    assert "dx[" in fails(torch.square, forgetful, dtypes="f32")


def test_a_count_of_segments_may_be_a_parameter_and_in_no_input():
    def sums(x, segment, count):
        return x.new_zeros(count, x.shape[1]).index_add(0, segment, x)

    def last(x, segment, count):
        return x.new_zeros(count, x.shape[1]).index_copy(0, segment, x)

    inputs = ROWS | {"segment": kassay.Operand("rows", indices_below="count")}
    check(sums, sums, inputs, dtypes="f32")
    assert "count=" in fails(sums, last, inputs, dtypes="f32", gradients=False)


def test_labels_are_ignored_where_both_functions_know_of_that():
    def loss(x, target, ignore_index=-100, by_all=False):
        total = functional.cross_entropy(x, target, ignore_index=ignore_index, reduction="sum")
        return total / (len(x) if by_all else (target != ignore_index).sum())

    def by_all(x, target, ignore_index=-100):
        return loss(x, target, ignore_index, True)

    keys = {"dtypes": "f32", "gradients": False}
    check(functional.cross_entropy, loss, CLASSES, **keys)
    assert "-100" in fails(functional.cross_entropy, by_all, CLASSES, **keys)


def test_a_reference_that_cannot_be_traced_is_estimated_from_outside():
    def running(x):
        return np.add.accumulate(np.asarray(x), 1)

    assert "none to check them by" in check(running, lambda x: x.cumsum(1), dtypes="f32").text
    fails(running, lambda x: x.half().float().cumsum(1), dtypes="f32")


def test_a_type_that_is_refused_is_listed_unless_it_was_named():
    def no_halves(x):
        assert x.dtype == torch.float32, "only f32"
        return -x

    assert (
        "does not take bf16 (it raised AssertionError: only f32" in check(torch.neg, no_halves).text
    )
    assert "FAIL status" in fails(torch.neg, no_halves, dtypes="bf16", gradients=False)
    nothing = check(torch.neg, lambda x: 1 / 0, raises=False)
    assert (nothing.report["verdict"]["exit_code"], "Traceback" in nothing.text) == (3, True)


def test_the_printed_replay_runs():
    def wrong(x, target):
        return functional.cross_entropy(x, target) + (x.shape[1] > 2)

    text = fails(functional.cross_entropy, wrong, CLASSES, dtypes="f32", gradients=False)
    call = next(line.split(maxsplit=1)[1] for line in text.splitlines() if "  replay  " in line)
    names = {"kassay": kassay, "cross_entropy": functional.cross_entropy}
    with pytest.raises(kassay.CheckFailed, match="cols=3"):
        eval(call, names | {"wrong": wrong})
    assert eval(call, names | {"wrong": functional.cross_entropy}).passed


@pytest.mark.parametrize(
    ("reference", "keys", "cause"),
    [
        (torch.neg, {"inputs": {}}, "give the shapes"),
        (torch.neg, {"inputs": {"x": "rows +"}}, "rows"),
        (functional.cross_entropy, {"inputs": ROWS | {"target": "rows"}}, "indices_below"),
        (lambda x: x + torch.rand_like(x), {}, "random numbers"),
        (lambda x: x[x > 0], {}, "give it, as in outputs="),
        (lambda x: x, {"tried": {"eps": 1}}, "no parameter for 'eps'"),
        (lambda x, whole: x.sum() if whole else x, {"tried": {"whole": [True, False]}}, "whole ch"),
        (lambda x: x, {"clams": []}, "did you mean 'claims'"),
    ],
)
def test_bad_usage_is_refused_by_name(reference, keys, cause):
    with pytest.raises(ValueError, match=cause):
        check(reference, lambda x: x, **keys)


def test_ctrl_c_ends_a_check_that_hangs():
    Path("script.py").write_text(
        "import kassay, os, pathlib, time\n"
        "def hangs(x):\n"
        "    pathlib.Path('new').write_text(str(os.getpid()))\n"
        "    os.rename('new', 'worker')\n"
        "    time.sleep(600)\n"
        "kassay.check(lambda x: -x, hangs, inputs={'x': 'n'}, timeout=600)\n"
    )
    with subprocess.Popen([sys.executable, "script.py"], stderr=subprocess.PIPE, text=True) as run:
        while not Path("worker").exists() and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        # Each process of the check holds this pipe, so all have ended when it closes.
        assert "KeyboardInterrupt" in run.stderr.read()
    assert int(Path("worker").read_text()) != os.getpid()
