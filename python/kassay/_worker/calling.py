"""A Python function as a candidate: what it is given, and what its results must be."""

import functools
import inspect
import traceback
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kassay import _core
from kassay._arrays import TYPE_NAMES, Array
from kassay._job import Code, Job
from kassay._own_ops import Declaration
from kassay._signatures import ResultError, Signature, name_results, parameters_of, require_shape
from kassay._worker.plain import Plain, arguments_for, flattened, in_types_of, parameter_values

_PACKAGES = {
    "torch": "torch",
    "triton": "torch",
    "jax": "jax",
    "jaxlib": "jax",
    "cupy": "cupy",
    "numpy": "numpy",
    "scipy": "numpy",
}
_OURS = str(Path(__file__).parents[1])


def described(error: BaseException) -> str:
    """What was raised, on one line, and then the traceback."""
    report = traceback.TracebackException.from_exception(error)
    frames = [one for one in report.stack if not one.filename.startswith(_OURS)]
    report.stack = traceback.StackSummary.from_list(frames[-20:])
    lines = "".join(report.format()).splitlines()
    if not lines[0].startswith("Traceback"):
        lines.insert(0, "Traceback (most recent call last):")
    first = str(error).strip().partition("\n")[0][:300]
    shown = lines if len(lines) <= 80 else [*lines[:20], "...", *lines[-60:]]
    text = "\n".join([f"raised {type(error).__name__}: {first}", *shown])
    return text.encode(errors="replace").decode()


def _mentions(value: Any, found: set[str], seen: set[int], depth: int) -> None:
    if id(value) in seen:
        return
    seen.add(id(value))
    home = (
        value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", "")
    )
    for name in (home, type(value).__module__):
        if (package := str(name).partition(".")[0]) in _PACKAGES:
            found.add(_PACKAGES[package])
            return
    reached = [
        getattr(value, name, None)
        for name in ("func", "__func__", "__self__", "__wrapped__", "forward")
    ]
    if isinstance(value, types.FunctionType):
        cells = inspect.getclosurevars(value)
        reached += [*cells.nonlocals.values(), *cells.globals.values()]
    for one in reached if depth > 0 else ():
        if callable(one) or isinstance(one, types.ModuleType):
            _mentions(one, found, seen, depth - 1)


def likely_libraries(function: Any, imported: Sequence[str]) -> list[str]:
    """Those that are imported. First come those that the function's code names, and NumPy last."""
    found: set[str] = set()
    try:
        _mentions(function, found, set(), 4)
    except ValueError:  # a closure with an empty cell
        found.clear()
    order = [one for one in ("torch", "cupy", "jax", "numpy") if one in imported or one in found]
    if not found & {"cupy", "jax"}:
        order.sort(key=lambda one: one in ("cupy", "jax"))
    return sorted(order, key=lambda one: one not in found)


@dataclass(frozen=True)
class OperandFacts:
    name: str
    is_input: bool
    is_output: bool
    optional: bool
    holds_integers: bool
    axes: int


@dataclass(frozen=True)
class Interface:
    """An op's names, which a process that has not declared the op can be sent."""

    op: str
    operands: dict[str, OperandFacts]
    settings: tuple[str, ...]
    dtypes: tuple[str, ...]

    @staticmethod
    def of(op: str) -> "Interface":
        info = _core.op_info(op)
        operands = {
            one.name: OperandFacts(
                one.name, one.is_input, one.is_output, one.optional, one.holds_integers, one.axes
            )
            for one in info.operands
        }
        return Interface(op, operands, tuple(info.settings), tuple(info.dtypes))


@dataclass(frozen=True)
class Usage:
    """How a function takes an op, in the harness's names."""

    name: str
    takes: tuple[str, ...]  # operands and settings
    nullable: frozenset[str]
    returned: tuple[str, ...]
    in_place: dict[str, str]  # outputs, and the inputs that they are written over
    libraries: tuple[str, ...]
    notes: tuple[str, ...] = ()


class Candidate:
    """A function that takes an op of the catalogue, or an Op."""

    def __init__(self, job: Job, code: Code, interface: Interface, op: Declaration | None) -> None:
        assert code.kernel is not None
        self.job, self.code, self.function, self.op = job, code, code.kernel, op
        self.operands = interface.operands
        self.copies: dict[Any, Any] = {}
        over = {
            name: one.over
            for name, one in (op.outputs if op else {}).items()
            if one.over and name in self.operands
        }
        self.in_place: dict[str, str] = (
            over if isinstance(self, PlainCandidate) else dict(job.keys.get("inplace", over))
        )
        self.usage = self.tie(interface)

    def usage_of(
        self,
        takes: Sequence[str],
        nullable: set[str],
        returned: Sequence[str],
        notes: Sequence[str] = (),
    ) -> Usage:
        named = self.function
        while isinstance(named, functools.partial):
            named = named.func
        if getattr(named, "__name__", "") == "apply":
            named = getattr(named, "__self__", named)
        name = getattr(named, "__name__", type(named).__name__).strip("<>")
        libraries = tuple(likely_libraries(self.function, self.job.imported))
        return Usage(
            name,
            tuple(takes),
            frozenset(nullable),
            tuple(returned),
            self.in_place,
            libraries,
            tuple(notes),
        )

    def tie(self, interface: Interface) -> Usage:
        operands = self.operands.values()
        required = [one.name for one in operands if one.is_input and not one.optional]
        self.signature = Signature(self.function, [*self.operands, *interface.settings], required)
        written = [one for one in operands if one.is_output]
        fresh = [one for one in written if one.name not in self.signature.takes]
        self.updated = [one.name for one in written if one.is_input and one not in fresh]
        returned = [
            one.name
            for one in fresh
            if not one.optional or (self.op and one.name in self.op.outputs)
        ]
        if not returned and fresh == written:
            returned = [one.name for one in fresh]
        if self.job.outputs is not None:
            returned = self.job.outputs
        optional = {name for name in returned if self.op and name in self.op.outputs}
        return self.usage_of(self.signature.takes, self.signature.nullable | optional, returned)

    def as_declared(self, name: str, array: Array) -> Array:
        """The harness has neither bool nor a tensor with no axis."""
        operand = self.op.operand(name) if self.op else None
        if operand is not None and not operand.shape:
            array = array.reshape(())
        if operand is not None and operand.dtype == "bool":
            array = array.view(__import__("torch").bool if hasattr(array, "is_cuda") else bool)
        return array

    def call(self, values: Mapping[str, Any]) -> Any:
        first = next(one for one in values.values() if hasattr(one, "shape"))
        self.signature.function = in_types_of(self.function, first, self.copies)
        return self.signature(values)

    def __call__(self, arrays: Mapping[str, Array], settings: Mapping[str, Any]) -> Any:
        return self.call({**arrays, **settings})

    def named(
        self, results: Any, arrays: Mapping[str, Array], present: Sequence[str]
    ) -> dict[str, Array]:
        """The results that are to be stored. It raises ValueError if they are not the op's."""
        # An operand that is read and written may come back as a new array.
        names = self.usage.returned or ([] if results is None else self.updated)
        if not names or (results is None and all(name in self.in_place for name in names)):
            return {}
        found = name_results(results, names, [name for name in names if name in present])
        return {name: one for name, one in found.items() if name in present}

    def require_fit(self, name: str, result: Array, dtype: str, shape: Sequence[int]) -> None:
        if not hasattr(result, "shape") or not hasattr(result, "dtype"):
            return  # a number, or an array that tells its type only through DLPack
        require_shape(name, result.shape, shape)
        got, wanted = str(result.dtype).removeprefix("torch."), TYPE_NAMES[dtype]
        is_whole = [one == "bool" or "int" in one for one in (got, wanted)]
        if got != wanted and not all(is_whole) and not self.job.cast:
            raise ResultError(
                f"{name} has the dtype {got}, and must have {wanted}; if that is meant, give its "
                "type in `as_`, or pass cast=True"
            )


class PlainCandidate(Candidate):
    """One that takes what a plain function does, and returns what that returns."""

    def __init__(self, job: Job, code: Code, interface: Interface, plain: Plain) -> None:
        self.plain = plain
        super().__init__(job, code, interface, plain.declaration)

    def tie(self, interface: Interface) -> Usage:
        plain, op, tried = self.plain, self.plain.declaration, self.code.tried
        inputs = [plain.names[name] for name in op.inputs]
        buffers = [
            plain.names[name]
            for name in plain.results
            if plain.names[name] in (self.job.outputs or ())
        ]
        values = {
            name: one for name, one in parameter_values(self.code).items() if name not in inputs
        }
        sizes = [name for name, *_ in op.sizes]
        last = [name for name in values if name in tried or values[name][0] is not None]
        self.signature = Signature(
            self.function, [*inputs, *buffers, *tried], inputs, [*values, *sizes], last
        )
        own = parameters_of(self.function)
        left = [name for name in tried if name not in self.signature.takes]
        if any(one.kind is one.VAR_POSITIONAL for one in own) and (
            len(own) == 1 or own[-1].kind is not own[-1].VAR_KEYWORD
        ):
            self.signature.positional += left
        elif any(one.kind is one.VAR_KEYWORD for one in own):
            self.signature.keywords |= {name: name for name in left}
        elif varied := [name for name in left if len(tried[name]) > 1]:
            raise ValueError(f"`tried` varies {varied[0]}, and the function has no such parameter")
        if unused := [name for name in inputs if name not in self.signature.takes]:
            raise ValueError(f"the function has no parameter for the input {unused[0]!r}")
        notes = [
            f"The function's default {name} is {default!r}, and the reference's "
            f"{values[name][0]!r}; `tried` gives both the same."
            for name, default in self.signature.defaults.items()
            if name in values
            and type(default) in (bool, int, float, str)
            and repr(default) != repr(values[name][0])
        ]
        written = [
            name
            for name in plain.results
            if plain.names[name] in buffers and plain.names[name] in self.signature.takes
        ]
        returned = [name for name in op.outputs if name not in written]
        takes = [*op.inputs, *written, *(one.name for one in op.parameters)]
        return self.usage_of(takes, set(op.inputs), returned, notes)

    def __call__(self, arrays: Mapping[str, Array], settings: Mapping[str, Any]) -> Any:
        given = {self.plain.names[name]: one for name, one in arrays.items()}
        absent = dict.fromkeys(
            self.plain.names[name] for name in self.plain.declaration.inputs if name not in arrays
        )
        others = arguments_for(self.plain, self.code, settings)
        return self.call(
            given
            | absent
            | {name: one for name, one in others.items() if name not in given | absent}
        )

    def named(
        self, results: Any, arrays: Mapping[str, Array], present: Sequence[str]
    ) -> dict[str, Array]:
        plain = self.plain
        got = dict(flattened(results))
        keys = {key: name for name, key in plain.results.items()}
        if not all(got.get(key) is not None for key in keys):
            # It names or spaces its results otherwise, so their order tells.
            values = [one for one in got.values() if one is not None]
            order = sorted(
                [*keys, *plain.changed.values()], key=lambda key: int(key) if key.isdigit() else 0
            )
            wanted = [
                key
                for key in order
                if key in keys
                and keys[key] in self.usage.returned
                and keys[key] not in self.in_place
            ]
            if not (plain.sometimes_none and set(keys) <= set(got)):
                got = dict(
                    zip(order if len(values) >= len(order) else wanted, values, strict=False)
                )
        found = {}
        for key, name in keys.items():
            if name in self.in_place or name not in self.usage.returned:
                continue
            if got.get(key) is not None:
                found[name] = got[key]
            elif name not in plain.sometimes_none:
                raise ResultError(f"the function returned nothing for the reference's {name}")
        back = [(key, name) for name, key in plain.changed.items()]
        back += [(key, self.in_place[name]) for key, name in keys.items() if name in self.in_place]
        for key, name in back:
            result, array = got.get(key), arrays[name]
            if result is not None and result is not array:
                require_shape(name, result.shape, array.shape)
                result = result.reshape(array.shape)
                if not bool(((result == array) | (array != array)).all()):
                    raise ResultError(
                        f"the function must write {name} in place, and returned other values "
                        "than it left there"
                    )
        return found
