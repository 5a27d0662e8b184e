"""Copies, gathers, convolution and pooling."""

from typing import Any

import torch
from forms import form, gradients, has
from torch.nn import functional

aten = torch.ops.aten
Pair = tuple[int, int]

has("broadcast", lambda x, y: y.copy_(x))
has("diagonal", lambda x: x.diagonal().contiguous())
has("transpose", lambda x: x.T.contiguous())
has(
    "split_heads",
    lambda x, heads, head_size: x.unflatten(2, (heads, head_size)).transpose(1, 2).contiguous(),
)
has("merge_heads", lambda x: x.transpose(1, 2).flatten(2))
has(
    "split_complex",
    lambda x, cols: [half.contiguous() for half in x.split([cols, cols], 1)],
    gives="re im",
)
has("join_complex", lambda re, im: torch.cat([re, im], 1))
has("gather_rows", lambda x, index: x.index_select(0, index))
has("scatter_rows", lambda x, index, y: y.index_copy_(0, index, x))


@form()
def scatter_add_rows(x: Any, index: Any, y: Any, accumulate: int) -> Any:
    return (y if accumulate else y.zero_()).index_add_(0, index, x)


@form()
def copy_cols(x: Any, y: Any, x_start: int, y_start: int) -> Any:
    y[:, y_start:].copy_(x[:, x_start:])
    return y


@form(prepare=lambda x, start: {"source": x[start:]})
def strided_copy(
    source: Any,
    size5: int,
    size6: int,
    size7: int,
    stride5: int,
    stride6: int,
    stride7: int,
    y: Any,
) -> Any:
    if size5 * size6 * size7 != y.numel():
        raise NotImplementedError
    return source.as_strided([size5, size6, size7], [stride5, stride6, stride7]).contiguous()


def as_image(rows: Any, seg: int) -> Any:
    """[rows, channels] as a channels-last batch of segments, which takes no copy."""
    return rows.view(-1, 1, seg, rows.shape[1]).permute(0, 3, 1, 2)


def as_rows(image: Any) -> Any:
    return image.permute(0, 2, 3, 1)


def as_filters(w: Any, taps: int) -> dict[str, Any]:
    if taps % 2 == 0:
        raise NotImplementedError
    return {"filters": w.T.contiguous()[:, None, None]}


def depthwise(x: Any, w: Any, causal: int, bias: Any = None) -> Any:
    taps, channels = w.shape
    padded = functional.pad(x.T[None], (taps - 1, 0) if causal else ((taps - 1) // 2, taps // 2))
    return functional.conv1d(padded, w.T[:, None], bias, groups=channels)[0].T


@form(prepare=as_filters, usual=depthwise)
def depthwise_conv1d(
    x: Any, filters: Any, seg: int, taps: int, causal: int, bias: Any = None
) -> Any:
    padding = (0, taps - 1 if causal else taps // 2)
    image = functional.conv2d(as_image(x, seg), filters, bias, padding=padding, groups=len(filters))
    return as_rows(image[..., :seg])


def depthwise_gradients(x: Any, w: Any, dy: Any, causal: int) -> Any:
    inputs = [x, w, torch.zeros_like(w[0])]
    return gradients(lambda x, w, bias: depthwise(x, w, causal, bias), inputs, dy)


@form(gives="dx dw dbias", prepare=as_filters, usual=depthwise_gradients)
def depthwise_conv1d_backward(
    x: Any, filters: Any, dy: Any, dx: Any, dw: Any, dbias: Any, seg: int, taps: int, channels: int
) -> Any:
    wanted = [one is not None for one in (dx, dw, dbias)]
    images = as_image(dy, seg), as_image(x, seg), filters
    of_x, of_w, of_bias = aten.convolution_backward(
        *images, [channels], [1, 1], [0, taps // 2], [1, 1], False, [0, 0], channels, wanted
    )
    return None if dx is None else as_rows(of_x), None if dw is None else of_w[:, 0, 0].T, of_bias


@form()
def im2col1d(x: Any, y: Any, seg: int, taps: int, padding: int, channels: int) -> Any:
    padded = functional.pad(x.view(-1, seg, channels), (0, 0, padding, taps - 1 - padding))
    return y.view(-1, seg, taps, channels).copy_(padded.unfold(1, taps, 1).transpose(2, 3))


@form()
def col2im1d(x: Any, seg: int, taps: int, padding: int, channels: int) -> Any:
    windows = x.view(-1, seg, taps, channels).transpose(2, 3)
    padded = aten.unfold_backward(windows, [len(windows), seg + taps - 1, channels], 1, taps, 1)
    return padded[:, padding : padding + seg]


@form()
def im2col2d(x: Any, kernel: Pair, dilation: Pair, padding: Pair, stride: Pair) -> Any:
    return functional.unfold(x, kernel, dilation, padding, stride)


@form()
def col2im2d(
    x: Any, height: int, width: int, kernel: Pair, dilation: Pair, padding: Pair, stride: Pair
) -> Any:
    return functional.fold(x, (height, width), kernel, dilation, padding, stride)


def max_window(
    kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, ceil_mode: int
) -> dict[str, Any]:
    return {"window": (kernel, stride, padding, dilation, bool(ceil_mode))}


def average_window(
    kernel: Pair, stride: Pair, padding: Pair, ceil_mode: int, count_include_pad: int
) -> dict[str, Any]:
    return {"window": (kernel, stride, padding, bool(ceil_mode), bool(count_include_pad), None)}


def winners(
    dx: Any, kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, ceil_mode: int
) -> dict[str, Any]:
    return {
        "indices": max_pool2d(dx, **max_window(kernel, stride, padding, dilation, ceil_mode))[1]
    }


@form(gives="y indices", prepare=max_window)
def max_pool2d(x: Any, window: Any) -> Any:
    return aten.max_pool2d_with_indices(x, *window)


@form(gives="dx", arrange=winners, prepare=max_window)
def max_pool2d_backward(indices: Any, dy: Any, dx: Any, window: Any) -> Any:
    return aten.max_pool2d_with_indices_backward(dy, dx, *window, indices)


@form(prepare=average_window)
def avg_pool2d(x: Any, window: Any) -> Any:
    return functional.avg_pool2d(x, *window)


@form(gives="dx", prepare=average_window)
def avg_pool2d_backward(dy: Any, dx: Any, window: Any) -> Any:
    return aten.avg_pool2d_backward(dy, dx, *window)
