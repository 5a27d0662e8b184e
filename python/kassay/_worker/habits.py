"""What sound functions often do on purpose, though it is wrong for some callers. So it fails
nothing, and the scope names it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import torch

from kassay._worker.gradients import Tracked
from kassay._worker.plain import Plain

if TYPE_CHECKING:
    from kassay._worker.user_code import Habits

Tensors = Mapping[str, torch.Tensor]
Call = Callable[[Tensors], Tensors]


def copies(arrays: Tensors) -> dict[str, torch.Tensor]:
    return {name: one.detach().clone() for name, one in arrays.items()}


def differ(ones: Tensors, others: Tensors) -> bool:
    """By far more than another order of summation explains."""
    for name, one in ones.items():
        wanted, got = one.cpu().double().nan_to_num(), others[name].cpu().double().nan_to_num()
        if wanted.numel() and (got - wanted).abs().max() > wanted.abs().max() / 8:
            return True
    return False


def _vectors_read_as_packed(call: Call, inputs: Tensors) -> list[str]:
    """The inputs with one axis whose stride it ignores."""
    vectors = [name for name, one in inputs.items() if one.dim() == 1 and len(one) > 1]
    if not vectors:
        return []
    wanted = copies(call(copies(inputs)))

    def misreads(names: Sequence[str]) -> bool:
        # What lies between the elements is in their domain too.
        spaced = {name: torch.stack([inputs[name], inputs[name].flip(0)], 1) for name in names}
        return differ(wanted, call(copies(inputs) | {n: one[:, 0] for n, one in spaced.items()}))

    if not misreads(vectors):
        return []
    return [name for name in vectors if len(vectors) == 1 or misreads([name])]


def _lost_when_frozen(
    call: Call, inputs: Tensors, leaves: Sequence[str], upstream: Tensors
) -> list[str]:
    """The leaves that get no gradient at all when they alone need one."""

    def graded(names: Sequence[str]) -> list[str]:
        tracked = Tracked(copies(inputs), names)
        return list(tracked.gradients(call(tracked.arrays), copies(upstream)))

    return [name for name in graded(leaves) if not graded([name])] if len(leaves) > 1 else []


def _habits_of_backward(
    call: Call, inputs: Tensors, leaves: Sequence[str], upstream: Tensors
) -> Iterator[str]:
    """`upstream` is by output."""
    tracked = Tracked(copies(inputs), leaves)
    outputs, given = call(tracked.arrays), copies(upstream)
    first = copies(tracked.gradients(outputs, given, retains=True))
    if not all(torch.equal(one, upstream[name]) for name, one in given.items()):
        yield "overwrites the gradient that it is given, which autograd shares, as in f(x) + x"
    if differ(first, tracked.gradients(outputs, copies(upstream))):
        yield "gives other gradients when its backward runs again, as with retain_graph=True"


def find_habits(found: "Habits", call: Call, plain: Plain, arrays: Tensors, freezes: bool) -> None:
    """Those of the backward, if `arrays` has the outputs' gradients."""
    op = plain.declaration
    inputs = {name: arrays[name] for name in op.inputs if name in arrays}
    upstream = {name: arrays[f"d{name}"] for name in op.outputs if f"d{name}" in arrays}
    if not upstream:
        if names := ", ".join(plain.names[one] for one in _vectors_read_as_packed(call, inputs)):
            found.scope.append(
                f"ignores the stride of {names}, so it misreads a slice such as t[:, 0]"
            )
        return
    leaves = [name for name in op.differentiable if name in inputs]
    if freezes:
        lost = _lost_when_frozen(call, inputs, leaves, upstream)
        found.lost_when_frozen = {name: plain.names[name] for name in lost}
    found.scope.extend(_habits_of_backward(call, inputs, leaves, upstream))
