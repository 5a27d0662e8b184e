"""A plain function's tapes, forward and backward, for the cases that the harness asks about."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from kassay._arrays import TYPE_NAMES, Array
from kassay._own_ops import as_exact
from kassay._tracing import bounds, coefficients, noise
from kassay._tracing.numpy_code import call_on_tensors
from kassay._tracing.tape import Tape, record
from kassay._tracing.ties import TieTest

if TYPE_CHECKING:
    from kassay._worker.plain import Reference

_MOST_TAPES = 16


class _ConstantExtremes(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """No gradient goes through a maximum. One that is zero in truth would take back the errors of
    the other terms, which a kernel that leaves it out cannot do."""

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(op, "__name__", "") in ("amax", "amin", "max", "min"):
            args = [one.detach() if torch.is_tensor(one) else one for one in args]
        return op(*args, **(kwargs or {}))


def _largest(tensor: torch.Tensor) -> float:
    return float(tensor.abs().nan_to_num(0, 0).max()) if tensor.numel() else 0


class TracedReference:
    def __init__(self, reference: "Reference") -> None:
        self.reference, self.op = reference, reference.op
        self.tapes: dict[tuple[Any, ...], Tape] = {}

    def exact(self, inputs: Mapping[str, Array]) -> dict[str, torch.Tensor]:
        """Reals in f64. Integers keep their own types, in which shifts and sums wrap round."""
        tensors = {
            name: torch.from_numpy(np.array(as_exact(self.op.operand(name), one)))
            for name, one in inputs.items()
        }
        whole = {name: inputs[name] for name, one in tensors.items() if not one.is_floating_point()}
        is_numpy = self.reference.plain.library == "numpy"
        return tensors if is_numpy else tensors | self.reference.native(whole, "f32")

    def outputs(
        self, tensors: Mapping[str, torch.Tensor], settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        call = functools.partial(self.reference.call, settings=settings)
        is_numpy = self.reference.plain.library == "numpy"
        results = call_on_tensors(call, tensors) if is_numpy else call(tensors)
        return self.reference.outputs_of(results, tensors)

    def gradients(
        self, tensors: dict[str, torch.Tensor], settings: Mapping[str, Any], cuts_extremes: bool
    ) -> dict[str, Any]:
        names = [name for name in self.op.inputs if name in tensors]
        leaves = {
            name: tensors[name].requires_grad_() for name in names if name in self.op.differentiable
        }
        # Copies, which the function may change.
        with _ConstantExtremes() if cuts_extremes else contextlib.nullcontext():
            outputs = self.outputs({name: tensors[name].clone() for name in names}, settings)
        reached = [
            name for name, one in outputs.items() if f"d{name}" in tensors and one.requires_grad
        ]
        upstream = [
            tensors[f"d{name}"].reshape(outputs[name].shape).to(outputs[name].dtype)
            for name in reached
        ]
        found = torch.autograd.grad(
            [outputs[name] for name in reached],
            list(leaves.values()),
            upstream,
            materialize_grads=True,
        )
        return {f"d{name}": one for name, one in zip(leaves, found, strict=True)}

    def record(
        self,
        inputs: Mapping[str, Array],
        settings: Mapping[str, Any],
        dtype: str,
        is_backward: bool,
        cuts_extremes: bool,
    ) -> Tape:
        function = (
            functools.partial(self.gradients, settings=settings, cuts_extremes=cuts_extremes)
            if is_backward
            else functools.partial(self.outputs, settings=settings)
        )
        exact = self.exact(inputs)
        operands = {name: self.op.operand(name) for name in inputs}
        stored = [
            name for name, one in operands.items() if one and not (one.dtype or one.holds_positions)
        ]
        with torch.set_grad_enabled(is_backward), torch.autograd.set_multithreading_enabled(False):
            if self.reference.plain.library == "numpy":
                return record(function, self.exact(inputs), exact, stored)
            try:
                return record(function, self.reference.native(inputs, dtype), exact, stored)
            except (RuntimeError, AssertionError, TypeError):
                # The CPU lacks some ops in half types, and a reference may mix in f32 constants.
                return record(function, self.reference.native(inputs, "f32"), exact, stored)

    def tape(
        self,
        inputs: Mapping[str, Array],
        settings: Mapping[str, Any],
        dtype: str,
        is_backward: bool,
        cuts_extremes: bool = False,
    ) -> Tape:
        key = tuple(sorted(settings.items())), dtype, is_backward, cuts_extremes
        with_values = (
            (*key, *(hash(one.tobytes()) for one in inputs.values()))
            if key not in self.tapes
            else key
        )
        if with_values in self.tapes:
            return self.tapes[with_values]
        tape = self.record(inputs, settings, dtype, is_backward, cuts_extremes)
        self.tapes[key if tape.is_repeatable else with_values] = tape
        if len(self.tapes) > _MOST_TAPES:
            del self.tapes[next(iter(self.tapes))]
        return tape

    def agree(self, first: Tape, second: Tape, inputs: Mapping[str, Array]) -> bool:
        """To far less than any budget. Gradients may cancel from the size of those upstream."""
        exact = self.exact(inputs)
        ones, others = (one.replay(one.start(exact)) for one in (first, second))
        upstream = [one for name, one in exact.items() if name not in self.op.inputs]
        floor = 1e-13 * max(map(_largest, upstream), default=0)
        return all(
            torch.allclose(one, others[name], 1e-9, floor + 1e-11 * _largest(one), equal_nan=True)
            for name, one in ones.items()
        )

    def tape_of_case(
        self,
        inputs: Mapping[str, Array],
        settings: Mapping[str, Any],
        dtype: str,
        is_backward: bool,
    ) -> Tape:
        """With no gradient through its maxima, if that gives these inputs the same results."""
        whole = self.tape(inputs, settings, dtype, is_backward)
        if not (is_backward and self.reference.plain.may_only_shift):
            return whole
        cut = self.tape(inputs, settings, dtype, True, True)
        return cut if self.agree(whole, cut, inputs) else whole

    def truth(
        self,
        inputs: Mapping[str, Array],
        settings: Mapping[str, Any],
        dtype: str,
        is_backward: bool,
    ) -> dict[str, torch.Tensor]:
        tape = self.tape_of_case(inputs, settings, dtype, is_backward)
        return tape.replay(tape.start(self.exact(inputs)))

    def budget(
        self,
        inputs: Mapping[str, Array],
        settings: Mapping[str, Any],
        dtype: str,
        is_backward: bool,
        how: Any,
    ) -> tuple[dict[str, Array], TieTest]:
        storage = getattr(torch, TYPE_NAMES[dtype])
        incoming = tuple(name for name in inputs if name not in self.op.inputs)

        def typed(*dtypes: str) -> frozenset[str]:
            operands = self.op.inputs | self.op.outputs
            return frozenset(name for name, one in operands.items() if one.dtype in dtypes)

        reorders = self.reference.plain.reorders
        liberties = noise.Liberties(
            storage, is_backward, reorders, incoming, typed("e4m3", "e5m2"), typed("f32")
        )
        tape = self.tape_of_case(inputs, settings, dtype, is_backward)
        how = noise.Arithmetic(*how)
        if how.thorough and not tape.has_errors:
            tape.has_errors = True
            coefficients.note_errors(tape, self.nudged_tapes(inputs, settings, dtype, is_backward))
        return bounds.budget(tape, self.exact(inputs), how, liberties)

    def nudged_tapes(
        self,
        inputs: Mapping[str, Array],
        settings: Mapping[str, Any],
        dtype: str,
        is_backward: bool,
    ) -> Iterator[Tape]:
        for name in self.reference.inexact_parameters(settings):
            self.reference.factors = {name: coefficients.NUDGE}
            try:
                tape = self.record(inputs, settings, dtype, is_backward, False)
            except Exception:
                continue  # the parameter is at an end of its domain
            finally:
                self.reference.factors = {}
            yield tape
