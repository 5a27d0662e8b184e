"""Reductions, norms, softmax and RoPE."""

from typing import Any

import torch
from forms import form, gradients, has, sum_type, wide
from torch.nn import functional

aten = torch.ops.aten


def product_sum(a: Any, b: Any, axis: int) -> Any:
    return (a if b is None else a * b).sum(axis, dtype=sum_type(a))


has("sum_axis", lambda x: product_sum(x, None, 1))
has("row_dot", lambda a, b=None: product_sum(a, b, 1))
has("col_dot", lambda a, b=None: product_sum(a, b, 0))
has("dot", lambda a, b: a.flatten() @ b.flatten())
# The norm is PyTorch's only eager form that takes one pass.
has(
    "sum_squares",
    lambda x: torch.linalg.vector_norm(x, dtype=torch.float32),
    finish=torch.square,
    usual=lambda x: x.square().sum(),
)
has("normalize_rows", lambda x, eps: functional.normalize(x, eps=eps))
has(
    "normalize_frobenius",
    lambda x: x / torch.linalg.vector_norm(x),
    usual=lambda x, eps: functional.normalize(x, dim=(0, 1), eps=eps),
)


def statistics(x: Any, axes: int | tuple[int, ...], eps: float) -> dict[str, Any]:
    variance, mean = torch.var_mean(wide(x), axes, correction=0)
    return {"mean": mean, "variance": variance, "rstd": (variance + eps).rsqrt()}


@form(gives="y mean rstd")
def layer_norm(x: Any, eps: float, gamma: Any = None, beta: Any = None) -> Any:
    return torch.native_layer_norm(x, x.shape[1:], gamma, beta, eps)


@form(gives="dx dgamma dbeta", prepare=lambda x, eps: statistics(x, 1, eps))
def layer_norm_backward(x: Any, gamma: Any, mean: Any, rstd: Any, dy: Any) -> Any:
    return aten.native_layer_norm_backward(
        dy, x, x.shape[1:], mean[:, None], rstd[:, None], gamma, gamma, [True] * 3
    )


# With statistics that leave y as it is, PyTorch's own kernel gives all but the factor.
@form(gives="dx", prepare=lambda rstd: {"zeros": 0 * rstd[:, None], "ones": 0 * rstd[:, None] + 1})
def layer_norm_backward_from_output(
    y: Any, rstd: Any, dy: Any, zeros: Any, ones: Any, dx: Any, accumulate: int
) -> Any:
    wanted = [True, False, False]
    slope = aten.native_layer_norm_backward(dy, y, y.shape[1:], zeros, ones, None, None, wanted)[0]
    factor = rstd[:, None].to(y.dtype)
    return dx.addcmul_(slope, factor) if accumulate else slope * factor


def gain(gamma: Any, offset: float, x: Any) -> Any:
    if offset == 0:
        return gamma
    return (x.new_ones(x.shape[1]) if gamma is None else gamma) + offset


@form(gives="y rstd")
def rms_norm(x: Any, eps: float, gamma_offset: float, gamma: Any = None) -> Any:
    return aten._fused_rms_norm(x, x.shape[1:], gain(gamma, gamma_offset, x), eps)


@form(
    gives="dx dgamma",
    arrange=lambda x, eps: {"rstd": (x.float().square().mean(1) + eps).rsqrt()},
    usual=lambda x, gamma, dy, eps, gamma_offset: gradients(
        lambda x, gamma: functional.rms_norm(x, x.shape[1:], gamma + gamma_offset, eps),
        [x, gamma],
        dy,
    ),
)
def rms_norm_backward(x: Any, gamma: Any, rstd: Any, dy: Any, gamma_offset: float) -> Any:
    weight = gain(gamma, gamma_offset, x)
    return aten._fused_rms_norm_backward(dy, x, x.shape[1:], rstd[:, None], weight, [True] * 2)


@form(gives="residual y rstd")
def add_rms_norm(x: Any, update: Any, gamma: Any, eps: float, gamma_offset: float) -> Any:
    residual = x + update
    return residual, *rms_norm(residual, eps, gamma_offset, gamma)


def of_channels(x: Any, eps: float) -> dict[str, Any]:
    return statistics(x, (0, 2), eps)


has(
    "batch_norm_stats",
    lambda x: torch.var_mean(x, (0, 2), correction=0),
    gives="variance mean",
)


@form(
    arrange=of_channels,
    prepare=lambda gamma=None, beta=None: {"weight": wide(gamma), "bias": wide(beta)},
)
def batch_norm(x: Any, mean: Any, variance: Any, weight: Any, bias: Any, eps: float) -> Any:
    return functional.batch_norm(x, mean, variance, weight, bias, eps=eps)


@form(
    gives="dx dgamma dbeta",
    arrange=of_channels,
    prepare=lambda gamma, variance, eps: {"weight": wide(gamma), "rstd": (variance + eps).rsqrt()},
)
def batch_norm_backward(
    x: Any, mean: Any, variance: Any, rstd: Any, weight: Any, dy: Any, eps: float, frozen: int
) -> Any:
    running = (mean, variance) if frozen else (None, None)
    return aten.native_batch_norm_backward(
        dy, x, weight, *running, mean, rstd, not frozen, eps, [True] * 3
    )


def mask_of(mask: Any, shape: tuple[int, ...], fill: float) -> Any:
    values = torch.zeros_like(mask).masked_fill_(mask == 0, max(fill, torch.finfo(mask.dtype).min))
    return values.expand(shape).contiguous()


has("softmax", lambda x: x.softmax(1))
has("softmax_backward", lambda y, dy: aten._softmax_backward_data(dy, y, 1, y.dtype), gives="dx")
has("mask_causal", lambda mask, y, fill: mask_of(mask, y.shape, fill))
has("mask_padding", lambda mask, y, fill: mask_of(mask[:, None, None], y.shape, fill))


# PyTorch saves the logarithms of `probs`, which are the same traffic.
@form(gives="loss probs", finish=lambda loss, logs: (loss, logs.exp()))
def cross_entropy(logits: Any, target: Any, ignore_index: int, label_smoothing: float) -> Any:
    logs = logits.log_softmax(1)
    keys: dict[str, Any] = {"ignore_index": ignore_index, "reduction": "none"}
    if label_smoothing:
        return functional.cross_entropy(
            logits, target, label_smoothing=label_smoothing, **keys
        ), logs
    return functional.nll_loss(logs, target, **keys), logs


@form(gives="dlogits")
def cross_entropy_backward(
    probs: Any, target: Any, dloss: Any, ignore_index: int, label_smoothing: float
) -> Any:
    slope = (dloss * (target != ignore_index))[:, None].to(probs.dtype)
    shares = probs - label_smoothing / probs.shape[1] if label_smoothing else probs
    return (shares * slope).scatter_add_(
        1, target[:, None].clamp(min=0), (label_smoothing - 1) * slope
    )


def turned(heads: Any, cos: Any, sin: Any) -> Any:
    a, b = heads.chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def rope_tables(
    cos: Any,
    sin: Any,
    tables: int,
    seg: int,
    by_positions: int,
    position_count: int,
    rotary_size: int,
    base: float,
    like: Any,
) -> dict[str, Any]:
    """A model makes its tables once."""
    count = position_count if by_positions else seg
    if not tables:
        pairs, positions = (torch.arange(n, device=like.device) for n in (rotary_size // 2, count))
        angles = positions[:, None] * base ** (-2 * pairs.double() / rotary_size)
        cos, sin = angles.cos(), angles.sin()
    return {"c": cos[:count, None].to(like.dtype), "s": sin[:count, None].to(like.dtype)}


@form(prepare=rope_tables)
def rope(x: Any, c: Any, s: Any, heads: int, interleaved: int, positions: Any = None) -> Any:
    if positions is not None:
        c, s = c[positions], s[positions]
    rows = x.view(-1, len(c), heads, x.shape[1] // heads)
    front, back = rows.tensor_split([2 * c.shape[-1]], -1)
    if interleaved:
        front = turned(front.unflatten(-1, (-1, 2)), c[..., None], s[..., None]).flatten(-2)
    else:
        front = turned(front, c, s)
    return (torch.cat([front, back], -1) if back.numel() else front).view(x.shape)


@form(gives="dx", prepare=rope_tables)
def rope_backward(
    dy: Any, c: Any, s: Any, heads: int, interleaved: int, positions: Any = None
) -> Any:
    return rope(dy, c, -s, heads, interleaved, positions)


def normed_and_turned(heads: Any, gamma: Any, cos: Any, sin: Any, eps: float) -> Any:
    normed = functional.rms_norm(heads, heads.shape[-1:], gamma, eps)
    return turned(normed, cos[:, None].to(heads.dtype), sin[:, None].to(heads.dtype))


@form(gives="q k_cache v_cache")
def qkv_norm_rope(
    qkv: Any,
    q_gamma: Any,
    k_gamma: Any,
    cos: Any,
    sin: Any,
    q: Any,
    heads: int,
    kv_heads: int,
    eps: float,
) -> Any:
    rows = len(qkv)
    split = qkv.view(rows, heads + 2 * kv_heads, -1).split([heads, kv_heads, kv_heads], 1)
    queries, keys = (
        normed_and_turned(one, gamma, cos[:rows], sin[:rows], eps).to(q.dtype)
        for one, gamma in zip(split, (q_gamma, k_gamma), strict=False)
    )
    return queries, keys, split[2].to(q.dtype).contiguous()
