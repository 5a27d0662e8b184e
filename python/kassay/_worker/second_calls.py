"""What a function keeps from one call to the next, on the tensors that it is given or returns."""

import contextlib

import torch

from kassay._own_ops import Declaration
from kassay._signatures import ResultError
from kassay._worker.gradients import Tracked, reversed_copies
from kassay._worker.habits import Call, Tensors, copies, differ


def _is_overwritten(call: Call, inputs: Tensors) -> bool:
    first = call(copies(inputs))
    before = copies(first)
    call(reversed_copies(inputs))
    return differ(before, first)


def _is_stale(call: Call, inputs: Tensors) -> bool:
    """Twice over, so that a function whose results vary is not blamed."""

    def after_an_update() -> Tensors:
        own = copies(inputs)
        for name, one in reversed_copies(inputs).items():
            own[name].copy_(one)
        call(own)
        for name, one in own.items():
            one.copy_(inputs[name])
        return copies(call(own))

    updated, fresh = after_an_update(), copies(call(copies(inputs)))
    return (
        differ(fresh, updated)
        and not differ(fresh, call(copies(inputs)))
        and not differ(updated, after_an_update())
    )


def _fault_of_backward(call: Call, op: Declaration, arrays: Tensors) -> str:
    def gradients(own: Tensors) -> Tensors:
        inputs = {name: own[name] for name in op.inputs if name in own}
        upstream = {name: own[f"d{name}"] for name in op.outputs if f"d{name}" in own}
        tracked = Tracked(inputs, op.differentiable)
        return tracked.gradients(call(tracked.arrays), upstream)

    is_wrong = _is_overwritten(gradients, arrays)
    return "a second backward overwrites the gradients of the first" * is_wrong


def _fault_of_forward(call: Call, op: Declaration, inputs: Tensors) -> str:
    if _is_overwritten(call, inputs):
        return "a second call overwrites the results of the first"
    is_wrong = "valid" not in op.questions and _is_stale(call, inputs)
    return (
        "it still uses old values after an input is changed in place, as by an optimiser" * is_wrong
    )


def require_fresh(call: Call, op: Declaration, arrays: Tensors, is_backward: bool) -> None:
    # A capture cannot wait to read results.
    if any(one.is_cuda for one in arrays.values()) and torch.cuda.is_current_stream_capturing():
        return
    fault = ""
    # The function may refuse the other inputs that this gives it.
    with contextlib.suppress(Exception):
        fault = (_fault_of_backward if is_backward else _fault_of_forward)(call, op, arrays)
    if fault:
        raise ResultError(fault)
