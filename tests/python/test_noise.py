"""Sound kernels in a half type whose errors show only on some values, so at only some seeds."""

import kassay
import pytest
import torch
from torch.nn import functional

KEYS = {"arrays": "torch", "jobs": 1, "raises": False, "where": "rows <= 5 && cols <= 100"}
TARGET = {"target": kassay.Operand("rows", indices_below="cols")}


def exit_codes(reference, kernel, **keys):
    results = (kassay.check(reference, kernel, seed=seed, **KEYS | keys) for seed in range(3))
    return {result.report["verdict"]["exit_code"] for result in results}


@pytest.mark.parametrize("compute", [{}, {"compute": "f32"}])
def test_a_loss_may_store_its_gradient_before_it_is_scaled(compute):
    class Early(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, target):
            hot = functional.one_hot(target, x.shape[1])
            ctx.save_for_backward(((x.double().softmax(1) - hot) / len(x)).to(x.dtype))
            return functional.cross_entropy(x.double(), target).to(x.dtype)

        @staticmethod
        def backward(ctx, dy):
            return ctx.saved_tensors[0] * dy, None

    inputs = {"x": "rows, cols"} | TARGET
    codes = exit_codes(
        functional.cross_entropy, Early.apply, inputs=inputs, dtypes="f16", **compute
    )
    assert max(codes) == bool(compute)


def test_logits_may_tie_once_they_are_stored():
    def loss(x, weight, target):
        return functional.cross_entropy((x @ weight.T).float(), target)

    def kernel(x, weight, target):
        logits = (x.float() @ weight.float().T).to(x.dtype).double()
        return functional.cross_entropy(logits, target).float()

    inputs = {"x": "rows, hidden", "weight": "cols, hidden"} | TARGET
    assert exit_codes(loss, kernel, inputs=inputs, dtypes="bf16", fixed={"hidden": 40}) == {0}


@pytest.mark.parametrize("squares_in", [torch.float32, torch.float16])
def test_a_backward_must_keep_the_forwards_squares_in_range(squares_in):
    def normalised(x, weight):
        return functional.rms_norm(x, weight.shape, weight, 1e-6)

    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x)
            return normalised(x.float(), weight.float()).to(x.dtype)

        @staticmethod
        def backward(ctx, dy):
            [x] = ctx.saved_tensors
            large = torch.where(x.abs() > 1, x.to(squares_in).square(), x.float().square())
            unit = (x * (large.mean(1, True) + 1e-6).rsqrt()).to(x.dtype)
            return None, (dy * unit).float().sum(0).to(x.dtype)

    inputs = {"x": "rows, cols", "weight": "cols"}
    codes = exit_codes(normalised, Scaled.apply, inputs=inputs, dtypes="f16", gradients="weight")
    assert codes == {squares_in == torch.float16}


@pytest.mark.parametrize("narrowed", [None, "state", "decay"])
def test_an_f32_state_is_held_to_f32(narrowed):
    def step(x, state, rate):
        state.copy_(state * rate.float().sigmoid() + x.float())
        return (state * x).sum(1).to(x.dtype)

    def kernel(x, state, rate):
        def kept(name, value):
            return value.to(x.dtype).float() if name == narrowed else value

        state.copy_(kept("state", state) * kept("decay", rate.float().sigmoid()) + x)
        return (state.to(x.dtype).float() * x).sum(1).to(x.dtype)

    inputs = {"x": "rows, cols", "state": kassay.Operand("rows, cols", dtype="f32"), "rate": "cols"}
    codes = exit_codes(step, kernel, inputs=inputs, dtypes="bf16", gradients=False)
    assert codes == {narrowed is not None}


@pytest.mark.parametrize("off_by", [0, 1e-6])
def test_a_kernel_may_derive_its_coefficients_in_f32(off_by):
    def average(x, old, beta=0.999):
        return (beta * old + (1 - beta) * x) / (1 - beta**3)

    def kernel(x, old, beta=0.999):
        beta = torch.tensor(beta + off_by)
        return (beta * old + (1 - beta) * x) / (1 - beta * beta * beta)

    inputs = dict.fromkeys(["x", "old"], "rows, cols")
    assert exit_codes(average, kernel, inputs=inputs, dtypes="f32", gradients=False) == {off_by > 0}
