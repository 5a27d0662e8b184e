"""Each op as PyTorch's users would write it.

A form's arguments are named after the op's operands and settings. An absent operand is None, and
indices are int64.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

aten = torch.ops.aten
Form = Callable[..., Any]
FORMS: dict[str, Form] = {}


def form(function: Form) -> Form:
    FORMS[function.__name__] = function
    return function


def binary(operation: Form) -> Form:
    def run(a: Any, b: Any, a_shape: int, b_shape: int) -> Any:
        column = 2
        return operation(
            a[:, None] if a_shape == column else a, b[:, None] if b_shape == column else b
        )

    return run


def product_sum(a: Any, b: Any, axis: int | None) -> Any:
    return (a if b is None else a * b).sum(axis, dtype=torch.float32)


def mask_of(mask: Any, shape: tuple[int, ...]) -> Any:
    values = torch.zeros_like(mask).masked_fill_(mask == 0, torch.finfo(mask.dtype).min)
    return values.expand(shape).contiguous()


def as_image(rows: Any, seg: int) -> Any:
    """[rows, channels] as a channels-last batch of segments, which takes no copy."""
    return rows.view(-1, 1, seg, rows.shape[1]).permute(0, 3, 1, 2)


def as_filters(w: Any) -> Any:
    """The same memory, so that no transposing is timed."""
    return w.view(w.shape[1], 1, 1, w.shape[0])


def fused_adam(step: Form) -> Form:
    """PyTorch keeps its state in the parameters' type, so only f32 compares."""

    def run(g: Any, p: Any, m: Any, v: Any) -> Any:
        if p.dtype != m.dtype:
            raise NotImplementedError
        settings = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}
        return step([p], [g], [m], [v], [], [v[0]], **settings, amsgrad=False, maximize=False)

    return run


FORMS |= {name: binary(getattr(torch, name)) for name in ("add", "sub", "mul", "div", "pow")}
FORMS |= {
    "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "gelu_backward": lambda x, dy: aten.gelu_backward(dy, x, approximate="tanh"),
    "silu": lambda x: functional.silu(x),
    "silu_backward": lambda x, dy: aten.silu_backward(dy, x),
    "relu": lambda x: x.relu(),
    "relu_backward": lambda x, dy: aten.threshold_backward(dy, x, 0),
    "leaky_relu": lambda x, slope: functional.leaky_relu(x, slope),
    "leaky_relu_backward": lambda x, dy, slope: aten.leaky_relu_backward(dy, x, slope, False),
    "tanh": lambda x: x.tanh(),
    "tanh_backward": lambda x, dy: aten.tanh_backward(dy, x.tanh()),
    "tanh_backward_from_output": lambda y, dy: aten.tanh_backward(dy, y),
    "sigmoid": lambda x: x.sigmoid(),
    "sigmoid_backward": lambda x, dy: aten.sigmoid_backward(dy, x.sigmoid()),
    "sigmoid_backward_from_output": lambda y, dy: aten.sigmoid_backward(dy, y),
    "softplus": lambda x: functional.softplus(x),
    "softplus_backward": lambda x, dy: aten.softplus_backward(dy, x, 1, 20),
    "exp": lambda x: x.exp(),
    "exp_backward": lambda x, dy: dy * x.exp(),
    "log": lambda x: x.log(),
    "log_backward": lambda x, dy: dy / x,
    "sqrt": lambda x: x.sqrt(),
    "sqrt_backward": lambda x, dy: dy / (2 * x.sqrt()),
    "neg": lambda x: -x,
    "scale": lambda x, value: x * value,
    "add_scalar": lambda x, value: x + value,
    "pow_scalar": lambda x, value: x**value,
    "fill": lambda y, value: y.fill_(value),
    "cast": lambda x, y: y.copy_(x),
    "axpby": lambda x, y, alpha: y.add_(x, alpha=alpha),
    "scale_rows_cols": lambda x, row_scale, col_scale: x * row_scale[:, None] * col_scale,
    "add_row_position": lambda x, row, position: x + row + position,
    "randn": lambda y: y.normal_(),
    "adam": fused_adam(torch._fused_adam_),
    "adamw": fused_adam(torch._fused_adamw_),
    "ema": lambda p, average, decay: average.lerp_(p.to(average.dtype), 1 - decay),
    "lstm_cell": lambda input_gates, hidden_gates, cx, input_bias, hidden_bias: (
        aten._thnn_fused_lstm_cell(input_gates, hidden_gates, cx, input_bias, hidden_bias)
    ),
    "lstm_cell_backward": lambda gates, cx, cy, dhy, dcy: aten._thnn_fused_lstm_cell_backward_impl(
        dhy, dcy, cx, cy, gates, False
    ),
    "gru_cell": lambda input_gates, hidden_gates, hx, input_bias, hidden_bias: (
        aten._thnn_fused_gru_cell(input_gates, hidden_gates, hx, input_bias, hidden_bias)
    ),
    "gru_cell_backward": lambda gates, dhy: aten._thnn_fused_gru_cell_backward(dhy, gates, False),
    "broadcast": lambda x, y: y.copy_(x),
    "copy_cols": lambda x, y, x_start, y_start: y[:, y_start:].copy_(x[:, x_start:]),
    "transpose": lambda x: x.T.contiguous(),
    "split_heads": lambda x, heads: x.unflatten(2, (heads, -1)).transpose(1, 2).contiguous(),
    "merge_heads": lambda x: x.transpose(1, 2).flatten(2),
    "split_complex": lambda x: [half.contiguous() for half in x.chunk(2, 1)],
    "join_complex": lambda re, im: torch.cat([re, im], 1),
    "gather_rows": lambda x, index: x.index_select(0, index),
    "scatter_rows": lambda x, index, y: y.index_copy_(0, index, x),
    "scatter_add_rows": lambda x, index, y: y.index_add_(0, index, x),
    "sum_axis": lambda x: product_sum(x, None, 1),
    "row_dot": lambda a, b: product_sum(a, b, 1),
    "col_dot": lambda a, b: product_sum(a, b, 0),
    "dot": lambda a, b: a.flatten() @ b.flatten(),
    # The root of one number is free, and this is PyTorch's only one-pass form.
    "sum_squares": lambda x: torch.linalg.vector_norm(x, dtype=torch.float32),
    "normalize_rows": lambda x: functional.normalize(x),
    "normalize_frobenius": lambda x: x / torch.linalg.vector_norm(x),
    "layer_norm": lambda x, gamma, beta, eps: torch.native_layer_norm(
        x, x.shape[1:], gamma, beta, eps
    ),
    "layer_norm_backward": lambda x, gamma, mean, rstd, dy: aten.native_layer_norm_backward(
        dy, x, x.shape[1:], mean[:, None], rstd[:, None], gamma, gamma, [True] * 3
    ),
    "rms_norm": lambda x, gamma, eps: functional.rms_norm(x, x.shape[1:], gamma, eps),
    "rms_norm_backward": lambda x, gamma, rstd, dy: aten._fused_rms_norm_backward(
        dy, x, x.shape[1:], rstd[:, None], gamma, [True] * 2
    ),
    "batch_norm_stats": lambda x: torch.batch_norm_stats(x, 1e-5),
    "batch_norm": lambda x, mean, variance, gamma, beta, eps: torch.batch_norm_elemt(
        x, gamma, beta, mean, variance, eps
    ),
    "batch_norm_backward": lambda x, mean, variance, gamma, dy, eps: (
        aten.native_batch_norm_backward(
            dy, x, gamma, None, None, mean, variance, True, eps, [True] * 3
        )
    ),
    "softmax": lambda x: x.softmax(1),
    "softmax_backward": lambda y, dy: aten._softmax_backward_data(dy, y, 1, y.dtype),
    # Its log-probabilities are the same traffic as `probs`.
    "cross_entropy": lambda logits, target: functional.cross_entropy(
        logits, target, reduction="none"
    ),
    "mask_causal": lambda mask, y: mask_of(mask, y.shape),
    "mask_padding": lambda mask, y: mask_of(mask[:, None, None], y.shape),
    "depthwise_conv1d": lambda x, w, seg, taps, channels: functional.conv2d(
        as_image(x, seg), as_filters(w), padding=(0, (taps - 1) // 2), groups=channels
    ),
    "im2col2d": lambda x, kernel_h, stride_h, padding_h: functional.unfold(
        x, kernel_h, padding=padding_h, stride=stride_h
    ),
    "col2im2d": lambda x, y, kernel_h, stride_h, padding_h: functional.fold(
        x, y.shape[2:], kernel_h, padding=padding_h, stride=stride_h
    ),
    "max_pool2d": lambda x, kernel_h, stride_h, padding_h: functional.max_pool2d(
        x, kernel_h, stride_h, padding_h
    ),
    "max_pool2d_backward": lambda indices, dy, dx, kernel_h, stride_h, padding_h: (
        aten.max_pool2d_with_indices_backward(dy, dx, kernel_h, stride_h, padding_h, 1, 0, indices)
    ),
    "avg_pool2d": lambda x, kernel_h, stride_h, padding_h: functional.avg_pool2d(
        x, kernel_h, stride_h, padding_h
    ),
    "avg_pool2d_backward": lambda dy, dx, kernel_h, stride_h, padding_h: aten.avg_pool2d_backward(
        dy, dx, [kernel_h] * 2, [stride_h] * 2, [padding_h] * 2, False, True, None
    ),
}


@form
def strided_copy(x: Any, settings: dict[str, int]) -> Any:
    sizes, strides = ([settings[f"{key}{axis}"] for axis in range(8)] for key in ("size", "stride"))
    return x.as_strided(sizes, strides).contiguous()


@form
def add_rms_norm(x: Any, update: Any, gamma: Any, eps: float) -> Any:
    residual = x + update
    return residual, functional.rms_norm(residual, x.shape[1:], gamma, eps)


@form
def depthwise_conv1d_backward(x: Any, w: Any, dy: Any, dx: Any, dw: Any, seg: int) -> Any:
    taps, channels = w.shape
    wanted = [dx is not None, dw is not None, False]
    images = as_image(dy, seg), as_image(x, seg), as_filters(w)
    padding = [0, (taps - 1) // 2]
    return aten.convolution_backward(
        *images, None, [1, 1], padding, [1, 1], False, [0, 0], channels, wanted
    )


@form
def masked_loss(x: Any, target: Any, weight: Any, norm: int) -> Any:
    error = x - target
    slope = weight[:, None] * (error if norm == 1 else error.sign())
    return (slope * error).sum(dtype=torch.float32), slope * (1 + norm)


@form
def bce_with_logits(x: Any, target: Any, n: int) -> Any:
    return functional.binary_cross_entropy_with_logits(x, target), (x.sigmoid() - target) / n


@form
def rope(x: Any, cos: Any, sin: Any, heads: int, seg: int) -> Any:
    if cos is None:
        raise NotImplementedError
    a, b = x.view(-1, seg, heads, x.shape[1] // heads).chunk(2, 3)
    cos, sin = cos[:seg, None].to(x.dtype), sin[:seg, None].to(x.dtype)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], 3)
