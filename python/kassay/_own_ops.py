"""Ops of one's own: how one is described, and declared to the harness."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kassay import _core
from kassay._arrays import Array
from kassay._signatures import Function, Signature, fitted, name_results

# One case, as the harness gives it: operands in f64, settings, and the storage type.
Case = tuple[dict[str, Array], dict[str, float], str]


@dataclass(frozen=True, repr=False)
class Operand:
    """A shape, as in "rows, 2 * cols", and what else there is to say about an operand."""

    shape: str = ""
    within: tuple[float, float] | None = None
    dtype: str = ""
    indices_below: str = ""
    lengths_up_to: str = ""
    offsets_into: str = ""
    optional: bool = False
    over: str = ""
    logits: bool | None = None
    several_right: bool = False
    or_parameter: str = ""
    distinct: bool = False

    def __repr__(self) -> str:
        shape, *others = dataclasses.fields(self)
        given = {one.name: vars(self)[one.name] for one in others}
        words = [
            f"{one.name}={given[one.name]!r}" for one in others if given[one.name] != one.default
        ]
        return f"kassay.Operand({', '.join([repr(self.shape), *words])})"

    @property
    def holds_positions(self) -> bool:
        return bool(self.indices_below or self.lengths_up_to or self.offsets_into)


Shape = str | int | Sequence[str | int] | Operand


def operand_of(given: Shape) -> Operand:
    one = given if isinstance(given, Operand) else Operand(given)  # type: ignore[arg-type]
    axes = [one.shape] if isinstance(one.shape, str | int) else one.shape
    counts = {name: str(vars(one)[name]) for name in ("indices_below", "lengths_up_to")}
    shape = ", ".join(map(str, axes)).strip()
    return dataclasses.replace(one, shape=shape, dtype=type_name(one.dtype), **counts)  # type: ignore[arg-type]


def type_name(dtype: object) -> str:
    """kassay's name for a type, which may also be given as PyTorch or NumPy has it."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return next((ours for ours, one in _core.types().items() if one.in_arrays == name), name)


@dataclass(frozen=True)
class Parameter:
    name: str
    values: tuple[float, ...]  # the first is its default
    is_integer: bool


@dataclass(frozen=True)
class Declaration:
    """An op without its functions. `questions` names the methods of its answers that it has."""

    name: str
    inputs: dict[str, Operand]
    outputs: dict[str, Operand]
    parameters: tuple[Parameter, ...]
    questions: tuple[str, ...]
    independent: str = ""
    needs: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    # The rest is as in tools/runner/inferred.hpp.
    sizes: tuple[tuple[str, int, int, int, bool, bool, str], ...] = ()
    flops: str = ""
    differentiable: tuple[str, ...] = ()
    has_sums: bool = False

    def declare(self, ask: Callable[..., Any]) -> None:
        """`ask(question, *arguments)` calls that method of the op's answers."""
        parameters = [
            _core.Parameter(one.name, one.values[0], one.values[1:], one.is_integer)
            for one in self.parameters
        ]
        operands = _described(self.inputs), _described(self.outputs)
        op = _core.Op(self.name, *operands, parameters, self.independent, self.needs)
        op.dtypes = list(self.dtypes)
        inferred = _core.Inferred([_core.SizeRule(*rule) for rule in self.sizes], self.flops)
        inferred.differentiable, inferred.has_sums = list(self.differentiable), self.has_sums
        _core.declare(op, inferred, ask, self.questions)

    def operand(self, name: str) -> Operand | None:
        """Also for the gradient of one."""
        operands = self.inputs | self.outputs
        return operands.get(name) or operands.get(name[1:])


def _described(operands: Mapping[str, Operand]) -> list[_core.Operand]:
    described = []
    for name, one in operands.items():
        dtype, within = ("u8", (0, 1)) if one.dtype == "bool" else (one.dtype, one.within)
        positions = one.indices_below, one.lengths_up_to, one.offsets_into
        marks = one.optional, one.over, bool(one.logits), one.several_right, one.or_parameter
        fields = name, one.shape or "1", within, dtype, *positions, *marks, one.distinct
        described.append(_core.Operand(*fields))
    return described


def is_whole(operand: Operand) -> bool:
    name = _core.types()[operand.dtype].in_arrays if operand.dtype in _core.types() else ""
    return operand.holds_positions or operand.dtype == "bool" or "int" in name


def as_exact(operand: Operand | None, values: Array) -> Array:
    """From f64, as a reference gets it."""
    if operand is None:
        return values
    kind = bool if operand.dtype == "bool" else np.int64 if is_whole(operand) else np.float64
    return values.astype(kind, copy=False).reshape(values.shape if operand.shape else ())


def complaint_of(test: Callable[[], Any]) -> str:
    """A validity test says yes with True or None, and no with False, a reason or an exception."""
    try:
        answer = test()
        if answer is None or isinstance(answer, str):
            return answer or ""
        return "" if np.all(np.asarray(answer)) else "the results fail the op's validity test"
    except (AssertionError, IndexError, RuntimeError) as error:
        return f"the op's validity test raised {type(error).__name__}: {error}"


@dataclass(frozen=True)
class Op:
    """An op that `kassay.check` takes. Calling it calls the function that it was made from."""

    name: str
    forward: Function
    declaration: Declaration = field(repr=False)
    others: Mapping[str, Function] = field(repr=False)  # backward, budget and valid

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.forward(*arguments, **keywords)


class OwnAnswers:
    """Calls the functions of an Op on one case, and gives their results by name."""

    def __init__(self, own: Op) -> None:
        self.functions = {"forward": own.forward, **own.others}
        self.op = own.declaration
        self.calls: dict[str, Signature] = {}

    def _call(self, question: str, case: Case, order: Sequence[str], **more: float) -> Any:
        operands, settings, _ = case
        reals = {one.name for one in self.op.parameters if not one.is_integer}
        values = {name: as_exact(self.op.operand(name), one) for name, one in operands.items()}
        values |= {name: one if name in reals else int(one) for name, one in settings.items()}
        if question not in self.calls:
            absent = [
                name for name, one in (self.op.inputs | self.op.outputs).items() if one.optional
            ]
            names = [*values, *more, *absent, *order]
            self.calls[question] = Signature(self.functions[question], names, order)
        with np.errstate(all="ignore"):
            return self.calls[question](values | more)

    def _results(
        self, question: str, case: Case, order: Sequence[str], outputs: Sequence[str], **more: float
    ) -> dict[str, Array]:
        operands = case[0]
        present = [name for name in outputs if name in operands]
        # NumPy refuses some reductions of nothing, which an empty output does not need.
        if not any(operands[name].size for name in present):
            return {}
        results = self._call(question, case, order, **more)
        over = {name: self.op.outputs[name].over for name in outputs if name in self.op.outputs}
        if results is None and over and all(over.values()):
            results = {name: operands[input] for name, input in over.items()}
        named = name_results(results, outputs, present)
        return {name: fitted(name, named[name], operands[name].shape) for name in present}

    def _gradients(self, operands: Mapping[str, Operand]) -> list[str]:
        return [f"d{name}" for name, one in operands.items() if not is_whole(one)]

    def forward(self, case: Case) -> dict[str, Array]:
        return self._results("forward", case, [*self.op.inputs], [*self.op.outputs])

    def backward(self, case: Case) -> dict[str, Array]:
        order = [*self.op.inputs, *self._gradients(self.op.outputs)]
        return self._results("backward", case, order, self._gradients(self.op.inputs))

    def budget(self, case: Case, u: float) -> dict[str, Array]:
        return self._results("budget", case, [*self.op.inputs], [*self.op.outputs], u=u)

    def valid(self, case: Case, got: dict[str, Array]) -> str:
        given = ({name: one.copy() for name, one in (case[0] | got).items()}, *case[1:])
        order = [*self.op.inputs, *self.op.outputs]
        return complaint_of(lambda: self._call("valid", given, order))


# The command knows none of these, so their cases are replayed from Python.
DECLARED: dict[str, Op] = {}


def op(
    *,
    inputs: Mapping[str, Shape],
    outputs: Mapping[str, Shape],
    name: str | None = None,
    independent: str = "",
    needs: Sequence[str] = (),
    tried: Mapping[str, Sequence[float]] | None = None,
    backward: Function | None = None,
    budget: Function | None = None,
    valid: Function | None = None,
    dtypes: Sequence[object] = (),
) -> Callable[[Function], Op]:
    """Makes an op of a function on f64 arrays. Its parameters with a number as their default are
    the op's, unless an input's shape names them."""

    def declare(forward: Function) -> Op:
        given = [{key: operand_of(one) for key, one in side.items()} for side in (inputs, outputs)]
        sizes = {size for one in given[0].values() for size in _core.names_in(one.shape or "1")}
        defaults = {
            one.name: one.default
            for one in inspect.signature(forward).parameters.values()
            if isinstance(one.default, int | float) and one.name not in sizes
        }
        if strays := set(tried or {}) - set(defaults):
            raise ValueError(f"`tried` names {min(strays)}, which has no number as its default")
        parameters = tuple(
            Parameter(key, (value, *(tried or {}).get(key, [])), isinstance(value, int))
            for key, value in defaults.items()
        )
        others = {"backward": backward, "budget": budget, "valid": valid}
        functions = {key: one for key, one in others.items() if one is not None}
        declaration = Declaration(
            name or forward.__name__,
            given[0],
            given[1],
            parameters,
            tuple(functions),
            independent,
            (needs,) if isinstance(needs, str) else tuple(needs),
            tuple(map(type_name, dtypes)),
        )
        own = Op(declaration.name, forward, declaration, functions)
        answers = OwnAnswers(own)
        declaration.declare(lambda question, *arguments: getattr(answers, question)(*arguments))
        DECLARED[own.name] = own
        return own

    return declare
