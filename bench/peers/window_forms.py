"""Copies, gathers, convolution and pooling."""

from typing import Any

import torch
from forms import form, has
from torch.nn import functional

aten = torch.ops.aten
Pair = tuple[int, int]

has("broadcast", lambda x, y: y.copy_(x))
has("diagonal", lambda x: x.diagonal().contiguous())
has("transpose", lambda x: x.T.contiguous())
has("split_heads", lambda x, heads: x.unflatten(2, (heads, -1)).transpose(1, 2).contiguous())
has("merge_heads", lambda x: x.transpose(1, 2).flatten(2))
has("split_complex", lambda x: [half.contiguous() for half in x.chunk(2, 1)], gives="re im")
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


@form()
def strided_copy(
    x: Any, size5: int, size6: int, size7: int, stride5: int, stride6: int, stride7: int, y: Any
) -> Any:
    if size5 * size6 * size7 != y.numel():
        raise NotImplementedError
    return x.as_strided([size5, size6, size7], [stride5, stride6, stride7]).contiguous()


def as_image(rows: Any, seg: int) -> Any:
    """[rows, channels] as a channels-last batch of segments, which takes no copy."""
    return rows.view(-1, 1, seg, rows.shape[1]).permute(0, 3, 1, 2)


def as_rows(image: Any) -> Any:
    return image.permute(0, 2, 3, 1)


def as_filters(w: Any, taps: int) -> dict[str, Any]:
    if taps % 2 == 0:
        raise NotImplementedError
    return {"filters": w.T.contiguous()[:, None, None]}


@form(prepare=as_filters)
def depthwise_conv1d(x: Any, filters: Any, seg: int, taps: int, channels: int) -> Any:
    image = functional.conv2d(as_image(x, seg), filters, padding=(0, taps // 2), groups=channels)
    return as_rows(image)


@form(gives="dx dw", prepare=as_filters)
def depthwise_conv1d_backward(
    x: Any, filters: Any, dy: Any, dx: Any, dw: Any, seg: int, taps: int, channels: int
) -> Any:
    wanted = [dx is not None, dw is not None, False]
    images = as_image(dy, seg), as_image(x, seg), filters
    of_x, of_w, _ = aten.convolution_backward(
        *images, None, [1, 1], [0, taps // 2], [1, 1], False, [0, 0], channels, wanted
    )
    return None if dx is None else as_rows(of_x), None if dw is None else of_w[:, 0, 0].T


@form()
def im2col1d(x: Any, y: Any, seg: int, taps: int, padding: int, channels: int) -> Any:
    padded = functional.pad(x.view(-1, seg, channels), (0, 0, padding, taps - 1 - padding))
    return y.view(-1, seg, taps, channels).copy_(padded.unfold(1, taps, 1).transpose(2, 3))


@form()
def col2im1d(x: Any, seg: int, taps: int, padding: int, channels: int) -> Any:
    windows = x.view(-1, seg, taps, channels).transpose(2, 3)
    padded = aten.unfold_backward(windows, [len(windows), seg + taps - 1, channels], 1, taps, 1)
    return padded[:, padding : padding + seg]


def window(
    kernel_h: int, kernel_w: int, stride_h: int, stride_w: int, padding_h: int, padding_w: int
) -> dict[str, Any]:
    return {"shape": [(kernel_h, kernel_w), (stride_h, stride_w), (padding_h, padding_w)]}


@form(prepare=window)
def im2col2d(x: Any, shape: list[Pair]) -> Any:
    return functional.unfold(x, shape[0], stride=shape[1], padding=shape[2])


@form(prepare=window)
def col2im2d(x: Any, height: int, width: int, shape: list[Pair]) -> Any:
    return functional.fold(x, (height, width), shape[0], stride=shape[1], padding=shape[2])


@form(gives="y indices", prepare=window)
def max_pool2d(x: Any, shape: list[Pair]) -> Any:
    return aten.max_pool2d_with_indices(x, *shape)


def window_and_winners(
    dx: Any,
    kernel_h: int,
    kernel_w: int,
    stride_h: int,
    stride_w: int,
    padding_h: int,
    padding_w: int,
) -> dict[str, Any]:
    made = window(kernel_h, kernel_w, stride_h, stride_w, padding_h, padding_w)
    return made | {"indices": max_pool2d(dx, **made)[1]}


@form(gives="dx", prepare=window_and_winners)
def max_pool2d_backward(indices: Any, dy: Any, dx: Any, shape: list[Pair]) -> Any:
    return aten.max_pool2d_with_indices_backward(dy, dx, *shape, 1, False, indices)


has("avg_pool2d", lambda x, shape: functional.avg_pool2d(x, *shape), prepare=window)
has(
    "avg_pool2d_backward",
    lambda dy, dx, shape: aten.avg_pool2d_backward(dy, dx, *shape, False, True, None),
    gives="dx",
    prepare=window,
)
