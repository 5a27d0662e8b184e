"""A candidate's own backward, through autograd, on inputs that stay in the memory they came in."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch


class _Input(torch.autograd.Function):  # type: ignore[misc]
    """Makes a tensor the result of an earlier layer, so that it may be changed in place."""

    @staticmethod
    def forward(context: Any, anchor: torch.Tensor, box: list[Any]) -> torch.Tensor:
        context.set_materialize_grads(False)
        context.box = box
        return box.pop()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor | None) -> tuple[None, None]:
        context.box.append(gradient)
        return None, None


class Tracked:
    def __init__(self, arrays: Mapping[str, torch.Tensor], names: Sequence[str]) -> None:
        anchor = torch.zeros((), device="cpu", requires_grad=True)
        self.boxes = {name: [arrays[name].detach()] for name in names if name in arrays}
        self.arrays = dict(arrays) | {
            name: _Input.apply(anchor, box) for name, box in self.boxes.items()
        }

    def gradients(
        self, outputs: Sequence[torch.Tensor], upstream: Sequence[torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        """By input, for those that get one."""
        pairs = [
            (one, given.reshape(one.shape).to(one.dtype))
            for one, given in zip(outputs, upstream, strict=True)
            if one.requires_grad
        ]
        with torch.autograd.set_multithreading_enabled(False):
            torch.autograd.backward([one for one, _ in pairs], [given for _, given in pairs])
        return {name: box[0] for name, box in self.boxes.items() if box and box[0] is not None}


def reversed_copies(arrays: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Other inputs within the same domains."""
    return {
        name: (
            one.flip(-1) if one.is_floating_point() and one.itemsize > 1 else one.clone()
        ).contiguous()
        for name, one in arrays.items()
    }


def has_own_backward(outputs: Sequence[torch.Tensor]) -> bool:
    """Otherwise autograd knows only PyTorch's ops around a kernel, and nothing of the kernel."""
    nodes, seen = [one.grad_fn for one in outputs], set()
    while nodes:
        node = nodes.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        is_written_by_hand = (
            isinstance(node, torch.autograd.function.BackwardCFunction) or "CppNode" in node.name()
        )
        if is_written_by_hand and not isinstance(node, _Input._backward_cls):
            return True
        nodes += [following for following, _ in node.next_functions]
    return False
