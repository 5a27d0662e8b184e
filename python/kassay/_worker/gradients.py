"""A candidate's own backward, through autograd, on inputs that stay in the memory they came in."""

from collections.abc import Callable, Mapping, Sequence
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
        self,
        outputs: Mapping[str, torch.Tensor],
        upstream: Mapping[str, torch.Tensor],
        expands: bool = False,
        retains: bool = False,
    ) -> dict[str, torch.Tensor]:
        """By input, for those that get one. `upstream` is by output."""
        reached = {
            name: one for name, one in outputs.items() if name in upstream and one.requires_grad
        }
        given = [upstream[name].reshape(one.shape).to(one.dtype) for name, one in reached.items()]
        if expands:
            given = [_expanded(one) for one in given]
        with torch.autograd.set_multithreading_enabled(False):
            torch.autograd.backward(list(reached.values()), given, retain_graph=retains)
        found = {name: box.pop() for name, box in self.boxes.items() if box}
        return {name: one for name, one in found.items() if one is not None}


def _is_all(gradient: torch.Tensor, value: int) -> bool:
    """Shrinking and `isolation` change a case's values, and a capture cannot wait to read them."""
    is_captured = gradient.is_cuda and torch.cuda.is_current_stream_capturing()
    return not is_captured and bool((gradient == value).all())


def _expanded(gradient: torch.Tensor) -> torch.Tensor:
    """As it comes from y.sum(): one element, with strides of 0."""
    return gradient.new_ones(()).expand(gradient.shape) if _is_all(gradient, 1) else gradient


def gradients_of(
    call: Callable[[Mapping[str, torch.Tensor]], Mapping[str, torch.Tensor]],
    inputs: Mapping[str, torch.Tensor],
    leaves: Sequence[str],
    upstream: Mapping[str, torch.Tensor],
    way: str,
    has_next_layer: bool,
    lost_when_frozen: Sequence[str] = (),
) -> dict[str, torch.Tensor]:
    """For each leaf that is there. `way` is a value of the backward's parameter `autograd`. Those
    that are `lost_when_frozen` get their gradients from a call that freezes nothing."""
    upstream = {
        name: one
        for name, one in upstream.items()
        if not (way == f"{name}_unused" and _is_all(one, 0))
    }
    found, unfrozen = {}, {}
    if apart := [name for name in leaves if way == f"{name}_apart" and name in inputs]:

        def on_copies(names: Sequence[str]) -> dict[str, torch.Tensor]:
            own = [{name: one.clone() for name, one in each.items()} for each in (inputs, upstream)]
            return gradients_of(call, own[0], names, own[1], "plain", False)

        # First the others are frozen, and then it is.
        found = on_copies(apart)
        if lost_when_frozen:
            unfrozen = {n: one for n, one in on_copies(leaves).items() if n in lost_when_frozen}
    tracked = Tracked(inputs, [name for name in leaves if name not in apart])
    # What a layer saves for its backward must outlast the forward of the next.
    next_layer = Tracked(reversed_copies(inputs), leaves) if has_next_layer else None
    outputs = call(tracked.arrays)
    if next_layer is not None:
        call(next_layer.arrays)
    found |= tracked.gradients(outputs, upstream, expands=way == "summed") | unfrozen
    # No gradient is one of zeros.
    return {
        name: found[name] if name in found else inputs[name].new_zeros(inputs[name].shape)
        for name in leaves
        if name in inputs
    }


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
