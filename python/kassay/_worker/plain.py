"""A plain function as an op: how it is called, and its answers to the harness."""

import copy
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kassay import _core
from kassay._arrays import TYPE_NAMES, Array, doubles
from kassay._job import Code
from kassay._own_ops import Case, Declaration, Operand, as_exact, complaint_of, is_whole
from kassay._signatures import Function, Signature, parameters_of

# The bound of an element that only a test judges, as in contracts/contract/budget.hpp.
ANY_NUMBER = 1e100
# Past this many elements, a reference is taken to be defined without being asked.
_MOST_ASKED = 1 << 19


@dataclass(frozen=True)
class Plain:
    """What inference found. The harness's names are the user's, unless one was taken."""

    declaration: Declaration
    library: str  # whose arrays the function takes
    names: dict[str, str]  # the user's, of the inputs and of the declared parameters
    results: dict[str, str] = field(default_factory=dict)  # each returned output's key
    changed: dict[str, str] = field(default_factory=dict)  # the key at which an input comes back
    sometimes_none: tuple[str, ...] = ()
    is_traced: bool = False
    reorders: bool = False
    may_only_shift: bool = False  # its maxima cancel out on some inputs, as a softmax's does
    distinct: tuple[str, ...] = ()  # the indices that were found to need that, by the user's names
    untried: tuple[str, ...] = ()  # the defaults that `tried` leaves out, as "eps=1e-06"


def flattened(results: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each array or None, with its name or its position."""
    fields = getattr(results, "_fields", None) or getattr(results, "__match_args__", None)
    if dataclasses.is_dataclass(results) or (isinstance(results, tuple) and fields):
        results = {name: getattr(results, name) for name in fields or vars(results)}
    if isinstance(results, Mapping | tuple | list):
        items = results.items() if isinstance(results, Mapping) else enumerate(results)
        for name, one in items:
            yield from flattened(one, f"{key}{name}")
    else:
        yield key, results if hasattr(results, "shape") else None


def parameter_values(code: Code) -> dict[str, list[Any]]:
    """Those in `tried`, or else the reference's default."""
    own = parameters_of(code.op)
    return {one.name: [one.default] for one in own if one.default is not one.empty} | code.tried


def arguments_for(plain: Plain, code: Code, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dimensions and parameters, by the user's names."""
    values = parameter_values(code)
    arguments = {name: int(settings[name]) for name, *_ in plain.declaration.sizes}
    arguments |= {name: one[0] for name, one in values.items() if name not in arguments}
    for parameter in plain.declaration.parameters:
        name, number = plain.names[parameter.name], settings[parameter.name]
        if not parameter.is_integer:
            arguments[name] = min(values[name], key=lambda one: abs(one - number))  # noqa: B023
        else:
            arguments[name] = values[name][parameter.values.index(int(number))]
    return arguments


def in_types_of(function: Function, like: Array, copies: dict[Any, Function]) -> Function:
    """A PyTorch module's parameters follow its input to its device and type."""
    if not hasattr(function, "named_parameters") or not hasattr(like, "is_floating_point"):
        return function
    key = like.device, like.dtype if like.is_floating_point() else None
    if key not in copies:
        copies[key] = copy.deepcopy(function).to(*key).requires_grad_(False)  # type: ignore[attr-defined]
    return copies[key]


def _held_by(operand: Operand, values: Array) -> Array:
    if is_whole(operand):
        return np.floor(np.abs(values) if (operand.dtype or "").startswith("u") else values)
    if operand.dtype not in ("e4m3", "e5m2"):
        return values
    # Both have every multiple of 2^-9 that has three significant bits.
    fractions, exponents = np.frexp(np.round(values * 2**9) / 2**9)
    return np.ldexp(np.round(fractions * 8) / 8, exponents)


class Reference:
    """The user's function, and the harness's questions about it."""

    def __init__(self, code: Code, plain: Plain) -> None:
        self.code, self.plain, self.op = code, plain, plain.declaration
        inputs = [plain.names[name] for name in self.op.inputs]
        sizes = [name for name, *_ in self.op.sizes]
        self.function = code.op
        self.signature = Signature(code.op, [*inputs, *code.tried], inputs, sizes)
        if unused := [name for name in [*inputs, *code.tried] if name not in self.signature.takes]:
            own = [one.name for one in parameters_of(code.op)]
            raise ValueError(
                f"the reference has no parameter for {unused[0]!r}; it has {', '.join(own)}"
            )
        self.copies: dict[Any, Function] = {}
        self.factors: dict[str, float] = {}  # of parameters, in the call at hand
        self.defined: dict[tuple[Any, ...], bool] = {}

    @functools.cached_property
    def traced(self) -> Any:
        from kassay._tracing.reference import TracedReference

        return TracedReference(self)

    def shape(self, operand: Operand, settings: Mapping[str, Any]) -> list[int]:
        whole = {name: int(one) for name, one in settings.items()}
        return _core.evaluate(operand.shape, whole) if operand.shape else []

    def plain_inputs(self, settings: Mapping[str, Any], seed: int = 0) -> dict[str, Array]:
        """Ordinary values of each input's type, in f64."""
        random, inputs = np.random.default_rng(seed), {}
        for name, one in self.op.inputs.items():
            if not settings.get(f"has_{name}", True):
                continue
            shape = self.shape(one, settings)
            if one.holds_positions:
                limit = one.indices_below or f"{one.lengths_up_to or one.offsets_into} + 1"
                [count] = self.shape(Operand(limit), settings)
                values = random.integers(0, max(count, 1), shape).astype(float)
                if one.distinct:
                    values = np.resize(random.permutation(max(count, 1)), shape).astype(float)
                if one.offsets_into:
                    values.sort()
                    values[..., 0], values[..., -1] = 0, count - 1
            elif one.within or one.dtype == "bool":
                low, high = one.within or (0, 2)
                values = random.uniform(low, high, shape)
            else:
                values = random.normal(size=shape)
            inputs[name] = np.asarray(_held_by(one, values))
        return inputs

    def inexact_parameters(self, settings: Mapping[str, Any]) -> list[str]:
        """Those that f32 rounds."""
        given = arguments_for(self.plain, self.code, settings).items()
        with np.errstate(over="ignore"):
            return [
                name for name, one in given if type(one) is float and float(np.float32(one)) != one
            ]

    def call(self, arrays: Mapping[str, Array], settings: Mapping[str, Any]) -> dict[str, Any]:
        """By each result's key. It may change the arrays."""
        given = arguments_for(self.plain, self.code, settings)
        given |= {name: given[name] * factor for name, factor in self.factors.items()}
        given |= {self.plain.names[name]: arrays.get(name) for name in self.op.inputs}
        function = in_types_of(self.function, next(iter(arrays.values())), self.copies)
        defaults = {name: given[name] for name in self.factors if name in self.signature.defaults}
        self.signature.function = functools.partial(function, **defaults)
        with np.errstate(all="ignore"):
            return dict(flattened(self.signature(given)))

    def outputs_of(self, results: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
        found = {
            name: arrays[one.over] if one.over else results.get(self.plain.results[name])
            for name, one in self.op.outputs.items()
        }
        return {name: one for name, one in found.items() if one is not None}

    def native(self, inputs: Mapping[str, Array], dtype: str) -> dict[str, Array]:
        """Copies, as the function takes them. NumPy's are in f64."""
        arrays = {
            name: np.array(as_exact(self.op.operand(name), one)) for name, one in inputs.items()
        }
        if self.plain.library == "numpy":
            return arrays
        import torch

        def type_of(operand: Operand | None) -> Any:
            assert operand is not None
            name = operand.dtype or ("i64" if operand.holds_positions else dtype)
            return getattr(torch, TYPE_NAMES.get(name, name))

        return {
            name: torch.from_numpy(one).to(type_of(self.op.operand(name)))
            for name, one in arrays.items()
        }

    def run(
        self, inputs: Mapping[str, Array], settings: Mapping[str, Any], dtype: str = "f32"
    ) -> tuple[dict[str, Any], dict[str, Array]]:
        """With no record: the results, and the inputs afterwards."""
        arrays = self.native(inputs, dtype)
        if self.plain.library == "numpy":
            return self.call(arrays, settings), arrays
        from kassay._tracing.tape import OnHost

        with OnHost():
            return self.call(arrays, settings), arrays

    def defined_at(self, settings: Mapping[str, float]) -> bool:
        key = tuple(sorted(settings.items()))
        if key not in self.defined:
            self.defined[key] = self._is_defined_at(settings)
        return self.defined[key]

    def _is_defined_at(self, settings: Mapping[str, float]) -> bool:
        if any(
            not min(one.values) <= settings[one.name] <= max(one.values)
            or (one.is_integer and settings[one.name] not in one.values)
            for one in self.op.parameters
        ):
            return False
        [work] = self.shape(Operand(self.op.flops), settings)
        shapes = {name: self.shape(one, settings) for name, one in self.op.outputs.items()}
        sizes = [math.prod(self.shape(one, settings)) for one in self.op.inputs.values()]
        if min(min(one, default=1) for one in shapes.values()) < 1:
            return False
        if max(work // 32, *sizes) > _MOST_ASKED:
            return True
        try:
            outputs = self.outputs_of(*self.run(self.plain_inputs(settings), settings))
        except Exception:
            return False
        if any(0 in one.shape for one in outputs.values()):
            return False
        for name, result in outputs.items():
            if [one for one in result.shape if one != 1] != [
                one for one in shapes[name] if one != 1
            ]:
                where = " ".join(f"{key}={one:g}" for key, one in settings.items())
                raise ValueError(
                    f"at {where}, the reference's {name} has the shape {list(result.shape)} "
                    f"and not [{self.op.outputs[name].shape}]: give its shape in `outputs`, "
                    "or rule that out with `where`"
                )
        return True

    def inputs_of(self, case: Case, is_backward: bool) -> dict[str, Array]:
        upstream = [f"d{name}" for name in self.op.outputs if name in self.op.differentiable]
        names = [*self.op.inputs, *(upstream if is_backward else ())]
        return {name: case[0][name] for name in names if name in case[0]}

    def _truth(self, case: Case, outputs: list[str], is_backward: bool) -> dict[str, Array]:
        """NaN leaves an element open: the reference has no number for it, or refuses the case."""
        operands, settings, dtype = case
        inputs = self.inputs_of(case, is_backward)
        try:
            if self.plain.is_traced:
                results = self.traced.truth(inputs, settings, dtype, is_backward)
            else:
                results = self.outputs_of(*self.run(inputs, settings, "f64"))
        except (ArithmeticError, AssertionError, LookupError, RuntimeError, ValueError):
            results = {}
        has_infinity = any(np.isinf(one).any() for one in inputs.values())
        truth = {}
        for name in outputs:
            if name in operands:
                shape = operands[name].shape
                values = (
                    doubles(results[name]).reshape(shape)
                    if name in results
                    else np.full(shape, np.nan)
                )
                truth[name] = values if has_infinity else np.where(np.isinf(values), np.nan, values)
        return truth

    def _gradients(self) -> list[str]:
        return [f"d{name}" for name in self.op.inputs if name in self.op.differentiable]

    def forward(self, case: Case) -> dict[str, Array]:
        return self._truth(case, list(self.op.outputs), False)

    def backward(self, case: Case) -> dict[str, Array]:
        return self._truth(case, self._gradients(), True)

    def _budget(
        self, case: Case, how: Any, outputs: list[str], is_backward: bool
    ) -> tuple[Any, Any]:
        operands, settings, dtype = case
        unknown = {name: np.isnan(operands[name]) for name in outputs if name in operands}
        bounds, test = {}, None
        if not all(one.all() for one in unknown.values()):
            inputs = self.inputs_of(case, is_backward)
            bounds, test = self.traced.budget(inputs, settings, dtype, is_backward, how)
            if self.code.valid is not None or not (test.outputs or test.shared):
                test = None
            bounds |= {
                name: np.full(operands[name].shape, ANY_NUMBER)
                for name in (test.outputs if test else ())
            }
        return {
            name: np.where(
                is_open, np.inf, np.reshape(bounds[name], is_open.shape) if name in bounds else 0
            )
            for name, is_open in unknown.items()
        }, test

    def traced_budget(self, case: Case, how: Any) -> tuple[Any, Any]:
        return self._budget(case, how, list(self.op.outputs), False)

    def traced_backward_budget(self, case: Case, how: Any) -> tuple[Any, Any]:
        return self._budget(case, how, self._gradients(), True)

    def valid(self, case: Case, got: dict[str, Array]) -> str:
        assert self.code.valid is not None
        arrays = {
            self.plain.names.get(name, name): np.array(as_exact(self.op.operand(name), one))
            for name, one in (case[0] | got).items()
        }
        if self.plain.library != "numpy":
            import torch

            arrays = {name: torch.from_numpy(one) for name, one in arrays.items()}
        order = [self.plain.names.get(name, name) for name in self.op.inputs | self.op.outputs]
        arguments = arguments_for(self.plain, self.code, case[1])
        test = Signature(self.code.valid, [*order, *self.code.tried], order, list(arguments))
        return complaint_of(lambda: test(arguments | arrays))
