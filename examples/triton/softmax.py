"""A Triton softmax with its backward, as a project would ship it."""

from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit
def _forward(x: tl.tensor, y: tl.tensor, cols: tl.tensor, width: tl.constexpr) -> None:
    column = tl.arange(0, width)
    at, inside = tl.program_id(0) * cols + column, column < cols
    logits = tl.load(x + at, inside, other=-float("inf")).to(tl.float32)
    weights = tl.exp(logits - tl.max(logits))
    tl.store(y + at, weights / tl.sum(weights), inside)


@triton.jit
def _backward(
    y: tl.tensor, dy: tl.tensor, dx: tl.tensor, cols: tl.tensor, width: tl.constexpr
) -> None:
    column = tl.arange(0, width)
    at, inside = tl.program_id(0) * cols + column, column < cols
    weights = tl.load(y + at, inside, other=0.0).to(tl.float32)
    given = tl.load(dy + at, inside, other=0.0).to(tl.float32)
    tl.store(dx + at, weights * (given - tl.sum(weights * given)), inside)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        x, (rows, cols) = x.contiguous(), x.shape
        y = torch.empty_like(x)
        _forward[(rows,)](x, y, cols, width=max(triton.next_power_of_2(cols), 512))
        context.save_for_backward(y)
        return y

    @staticmethod
    def backward(context: Any, dy: torch.Tensor) -> torch.Tensor:
        [y], (rows, cols) = context.saved_tensors, dy.shape
        dx = torch.empty_like(y)
        width = max(triton.next_power_of_2(cols), 512)
        _backward[(rows,)](y, dy.contiguous(), dx, cols, width=width)
        return dx


def softmax(x: torch.Tensor) -> torch.Tensor:
    return _Softmax.apply(x)
