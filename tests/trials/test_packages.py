"""Functions of Liger and flash-linear-attention as they ship, forward and backward."""

import functools

import kassay
import pytest
import torch
from fla.modules.norm.l2norm import l2norm
from fla.ops.gated_delta_rule import chunk_gated_delta_rule
from fla.ops.gated_delta_rule.naive import naive_recurrent_gated_delta_rule
from fla.ops.simple_gla import chunk_simple_gla
from fla.ops.simple_gla.naive import naive_recurrent_simple_gla
from liger_kernel.transformers import functional as liger
from torch.nn import functional

ROWS = {"x": "rows, cols"}
GATED = {"a": "rows, cols", "b": "rows, cols"}
HEADS = dict.fromkeys("qkv", "batch, tokens, heads, size")
CLASSES = {"logits": "rows, cols", "target": kassay.Operand("rows", indices_below="cols")}


@pytest.fixture(autouse=True)
def with_gradients(monkeypatch):
    """Each check must have judged a backward, and kernels."""
    check = kassay.check

    def checked(*given, **keys):
        result = check(*given, **keys)
        assert any(one["check"] == "gradient" for one in result.report["results"])
        assert "no kernel of its own" not in result.text
        return result

    monkeypatch.setattr(kassay, "check", checked)


def test_liger_rms_norm():
    def rms_norm(x, weight, eps=1e-6):
        return functional.rms_norm(x, weight.shape, weight, eps)

    kassay.check(rms_norm, liger.liger_rms_norm, inputs=ROWS | {"weight": "cols"})


def test_liger_layer_norm():
    def layer_norm(x, weight, bias, eps=1e-5):
        return functional.layer_norm(x, weight.shape, weight, bias, eps)

    inputs = ROWS | {"weight": "cols", "bias": "cols"}
    kassay.check(layer_norm, liger.liger_layer_norm, inputs=inputs)


def test_liger_swiglu():
    kassay.check(lambda a, b: functional.silu(a) * b, liger.liger_swiglu, inputs=GATED)


def test_liger_geglu():
    def geglu(a, b):
        return functional.gelu(a, approximate="tanh") * b

    kassay.check(geglu, liger.liger_geglu, inputs=GATED)


def test_liger_softmax():
    kassay.check(lambda x: x.softmax(-1), liger.liger_softmax, inputs=ROWS)


def test_liger_relu_squared():
    kassay.check(lambda x: x.relu().square(), liger.liger_relu_squared, inputs=ROWS)


def test_liger_dyt():
    def dyt(x, alpha, gamma, beta):
        return gamma * torch.tanh(alpha * x) + beta

    inputs = ROWS | {"alpha": "1", "gamma": "cols", "beta": "cols"}
    kassay.check(dyt, liger.liger_dyt, inputs=inputs)


def test_liger_fused_add_rms_norm():
    def add_and_norm(a, b, weight, eps=1e-6):
        return functional.rms_norm(a + b, weight.shape, weight, eps), a + b

    kassay.check(add_and_norm, liger.liger_fused_add_rms_norm, inputs=GATED | {"weight": "cols"})


def test_liger_rope():
    def rope(q, k, cos, sin):
        halves = cos[..., : q.shape[-1] // 2], sin[..., : q.shape[-1] // 2]
        return [rotated(*x.chunk(2, -1), *halves) for x in (q, k)]

    def rotated(a, b, cos, sin):
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    inputs = dict.fromkeys("qk", "batch, heads, tokens, 2 * half")
    inputs |= dict.fromkeys(["cos", "sin"], kassay.Operand("1, tokens, 2 * half", within=(-1, 1)))
    kassay.check(rope, liger.liger_rope, inputs=inputs, clobbers=["q", "k"])


def test_liger_cross_entropy_on_finite_logits():
    inputs = CLASSES | {"logits": kassay.Operand("rows, cols", logits=False)}
    keys = {"clobbers": "logits", "transposed": False}
    kassay.check(functional.cross_entropy, liger.liger_cross_entropy, inputs=inputs, **keys)


def test_liger_cross_entropy_has_two_faults():
    """It gives NaN after a block of masked logits, and no true gradient for transposed ones."""
    keys = {"inputs": CLASSES, "clobbers": "logits", "dtypes": "f32"}
    with pytest.raises(kassay.CheckFailed, match=r"masked values\n.*got -?nan") as caught:
        kassay.check(functional.cross_entropy, liger.liger_cross_entropy, **keys)
    assert "logits transposed" in str(caught.value)


def test_liger_fused_linear_cross_entropy_needs_its_sum_in_f32():
    def loss(x, weight, target):
        return functional.cross_entropy(functional.linear(x, weight).float(), target)

    fused = liger.liger_fused_linear_cross_entropy
    inputs = {"x": "rows, hidden", "weight": "cols, hidden", "target": CLASSES["target"]}
    keys = {"inputs": inputs, "dtypes": "bf16"}
    result = kassay.check(loss, functools.partial(fused, accum_dtype=torch.float32), **keys)
    assert "no gradient for weight while the other inputs are frozen" in result.text
    with pytest.raises(kassay.CheckFailed, match=r"found +dweight"):
        kassay.check(loss, fused, **keys)


def test_fla_l2norm():
    def normalised(x, eps=1e-6):
        return x * torch.rsqrt(x.square().sum(-1, keepdim=True) + eps)

    kassay.check(normalised, l2norm, inputs=ROWS)


def test_fla_chunked_simple_gla():
    def gla(q, k, v, g):
        return naive_recurrent_simple_gla(q, k, v, g)[0]

    inputs = HEADS | {"g": kassay.Operand("batch, tokens, heads", within=(-1, 0), dtype="f32")}
    kassay.check(
        gla, chunk_simple_gla, inputs=inputs, fixed={"heads": 2, "size": 32}, dtypes="bf16"
    )


def test_fla_chunked_gated_delta_rule():
    def delta_rule(q, k, v, g, beta):
        q, k = (x * torch.rsqrt(x.float().square().sum(-1, True) + 1e-6) for x in (q, k))
        return naive_recurrent_gated_delta_rule(q, k, v, beta=beta, g=g)[0].to(v.dtype)

    def kernel(q, k, v, g, beta):
        return chunk_gated_delta_rule(q, k, v, g, beta, use_qk_l2norm_in_kernel=True)

    inputs = HEADS | {"g": kassay.Operand("batch, tokens, heads", within=(-1, 0), dtype="f32")}
    inputs |= {"beta": kassay.Operand("batch, tokens, heads", within=(0, 1))}
    kassay.check(delta_rule, kernel, inputs=inputs, fixed={"heads": 2, "size": 32}, dtypes="bf16")
