"""Calls a plain function on small inputs, and finds the sizes that it takes."""

import dataclasses
import itertools
import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kassay import _core
from kassay._arrays import doubles
from kassay._job import Code, Job
from kassay._own_ops import Declaration, Operand, Parameter
from kassay._signatures import parameters_of
from kassay._worker.calling import described, likely_libraries
from kassay._worker.plain import Plain, Reference, parameter_values

Settings = dict[str, Any]

_IGNORED = "ignore_index"
_RESERVED = {"accumulate", "autograd", "dtype", "null", "offset", "stream", "workspace"}
_RESERVED |= {"bf16", "f16", "f32", "false", "true"}


def free_name(name: str, taken: set[str]) -> str:
    """One whose gradient's name is free too."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    while {name, f"d{name}"} & taken:
        name += "_"
    taken |= {name, f"d{name}"}
    return name


def _parameter(name: str, values: Sequence[Any]) -> Parameter | None:
    """None for a constant, which the harness need not know."""
    if all(type(one) is int and abs(one) < 2**53 for one in values):
        return Parameter(name, tuple(values), True)
    if len(values) == 1:
        return None
    if all(type(one) in (int, float) and math.isfinite(one) for one in values):
        return Parameter(name, tuple(values), False)
    is_flag = all(type(one) is bool for one in values)
    return Parameter(name, tuple(map(int, values) if is_flag else range(len(values))), True)


def _with_ignored(
    inputs: Mapping[str, Operand], parameters: Sequence[str], code: Code
) -> dict[str, Operand]:
    """Labels also take `ignore_index`, where both functions know it."""
    inputs = dict(inputs)
    labels = [name for name, one in inputs.items() if one.indices_below]
    assert code.kernel is not None
    known = {*code.tried, *(one.name for one in parameters_of(code.kernel))}
    if len(labels) == 1 and _IGNORED in known and _IGNORED in parameters:
        one = inputs[labels[0]]
        inputs[labels[0]] = dataclasses.replace(one, or_parameter=one.or_parameter or _IGNORED)
    return inputs


def _untried_defaults(code: Code) -> tuple[str, ...]:
    return tuple(
        f"{one.name}={one.default!r}"
        for one in parameters_of(code.op)
        if one.name in code.tried
        and isinstance(one.default, int | float | str | None)
        and not any(
            isinstance(value, int | float | str | None) and value == one.default
            for value in code.tried[one.name]
        )
    )


class Probe:
    """Holds the op as far as it is known."""

    def __init__(self, job: Job, code: Code) -> None:
        assert job.inputs is not None
        self.job, self.code = job, code
        self.fixed = {
            name: one for name, one in job.keys.get("fixed", {}).items() if type(one) is int
        }
        used = [size for one in job.inputs.values() for size in _core.names_in(one.shape or "1")]
        counts = [one.indices_below or one.lengths_up_to for one in job.inputs.values()]
        # How many segments or bins there are may show only in an output, and in a parameter.
        passed = {one.name for one in parameters_of(code.op) if one.default is one.empty}
        counted = [size for count in filter(None, counts) for size in _core.names_in(count)]
        used += [size for size in counted if size in passed - set(job.inputs)]
        self.dimensions = list(dict.fromkeys(size for size in used if size not in code.tried))
        self.taken = _RESERVED | set(self.dimensions)
        if not self.dimensions:
            raise ValueError(
                '`inputs` names no dimension: write shapes as "rows, cols", '
                "and pin sizes with `fixed`"
            )
        if strays := set(counted) - {*self.dimensions, *parameter_values(code)}:
            raise ValueError(f"no shape has the dimension {min(strays)!r}")
        names = {free_name(name, self.taken): name for name in job.inputs}
        inputs = {name: job.inputs[own] for name, own in names.items()}
        parameters = []
        for own, values in parameter_values(code).items():
            if not values:
                raise ValueError(f"`tried` gives {own} no value")
            is_free = own not in job.inputs and own not in self.dimensions
            if is_free and (parameter := _parameter(own, values)):
                name = free_name(own, self.taken)
                names[name] = own
                parameters.append(dataclasses.replace(parameter, name=name))
        inputs = _with_ignored(inputs, [one.name for one in parameters], code)
        sizes = tuple((name, 1, 1, 1, False, False, "") for name in self.dimensions)
        self.op = Declaration(
            job.op, inputs, {}, tuple(parameters), (), needs=tuple(job.needs), sizes=sizes
        )
        self.plain = Plain(self.op, "", names, untried=_untried_defaults(code))
        self.failure: Exception | None = None

    def update(self, **changes: Any) -> None:
        own = {name: changes.pop(name) for name in list(changes) if name in vars(self.plain)}
        self.op = dataclasses.replace(self.op, **changes)
        self.plain = dataclasses.replace(self.plain, declaration=self.op, **own)
        self.reference = Reference(self.code, self.plain)

    def run(self, settings: Settings, dtype: str = "f32") -> dict[str, Any] | None:
        whole = {name: int(one) for name, one in settings.items()}
        if not all(_core.evaluate(f"({need}) != 0", whole)[0] for need in self.job.needs):
            return None
        try:
            return self.reference.run(self.reference.plain_inputs(settings), settings, dtype)[0]
        except Exception as error:
            self.failure = self.failure or error
            return None

    def starts(self) -> Iterator[Settings]:
        conditions = " ".join([*self.job.needs, str(self.job.keys.get("where", ""))])
        named = [int(one) for one in re.findall(r"\b[1-9]\d{0,2}\b", conditions)]
        rest = {one.name: one.values[0] for one in self.op.parameters} | self.fixed
        for size in (8, 16, 12, 64, 2):
            yield dict.fromkeys(self.dimensions, size) | rest
        draws = random.Random(0)
        for _ in range(200):
            sizes = {
                name: draws.choice([1, 2, 3, 4, 4, 8, 8, 32, 64, 128, 256, 1024, *named])
                for name in self.dimensions
            }
            if math.prod((sizes | self.fixed).values()) <= 1 << 20:
                yield sizes | rest

    def find_start(self) -> None:
        libraries = [
            one
            for one in likely_libraries(self.code.op, self.job.imported)
            if one in ("torch", "numpy")
        ]
        for attempts in (5, None):
            for library in libraries:
                self.update(library=library)
                for start in itertools.islice(self.starts(), attempts):
                    if self.run(start) is not None:
                        self.base = start
                        return
        if self.failure is None:
            raise ValueError("no small sizes meet `needs`")
        raise ValueError(
            "the reference takes none of the inputs that were tried. Check `inputs`: an index is "
            'written kassay.Operand("rows", indices_below="cols"). It ' + described(self.failure)
        )

    def lattice(self, name: str) -> tuple[int, int]:
        """The least size that the reference takes, and what all its sizes are multiples of."""
        base = self.base[name]
        if name in self.fixed or all(
            self.run(self.base | {name: one}) is not None for one in (1, 2, 3)
        ):
            return 1, 1
        tried = {*range(1, min(base, 128) + 4), base, base + 1, 2 * base}
        taken = sorted(one for one in tried if self.run(self.base | {name: one}) is not None)
        # Sizes that must divide another's are left to the reference, which is asked for each case.
        return taken[0], math.gcd(*taken)

    def groups_of(self, name: str) -> str:
        """The dimension of whose size it must be a multiple, if it may be any."""

        def takes(other: str, groups: int, size: int) -> bool:
            results = self.run(self.base | {other: groups, name: size}) or {}
            # Fewer heads than groups may broadcast to none.
            return any(one is not None and 0 not in one.shape for one in results.values())

        for other in self.dimensions if name not in self.fixed else ():
            is_free = other != name and other not in self.fixed
            sizes = itertools.product((2, 3, 1), range(1, 7))
            if is_free and all(takes(other, few, size) == (size % few == 0) for few, size in sizes):
                return other
        return ""

    def points(
        self, lattices: Mapping[str, tuple[int, int]]
    ) -> list[tuple[Settings, dict[str, Any]]]:
        """Settings at which it works, with its results. The first is the start."""
        draws = random.Random(0)
        tried = self.variants()
        tried += [
            self.base | {f"has_{name}": 0} for name, one in self.op.inputs.items() if one.optional
        ]
        # Fixed sizes move too, or an axis that follows one would pass for a constant.
        tried += [
            self.base | {name: self.base[name] + step} for name in self.fixed for step in (1, 2)
        ]
        free = [name for name in self.dimensions if name not in self.fixed]
        for name in free:
            small = {one: max(2, lattices[one][0]) for one in free}
            tried += [
                self.base | {name: 2 * self.base[name]},
                self.base | small | {name: 3 * self.base[name]},
            ]
            tried += [self.base | small | {name: one * lattices[name][1]} for one in (37, 67)]
        for _ in range(8):
            tried.append(
                self.base
                | {
                    name: lattices[name][0] + lattices[name][1] * draws.randint(1, 7)
                    for name in free
                }
                | {one.name: draws.choice(one.values) for one in self.op.parameters}
            )
        return [(one, results) for one in tried if (results := self.run(one)) is not None]

    def values_at(self, settings: Settings, inputs: Mapping[str, Any]) -> dict[str, Any]:
        outputs = self.reference.outputs_of(*self.reference.run(inputs, settings))
        return {name: doubles(one) for name, one in outputs.items()}

    def variants(self) -> list[Settings]:
        """The start, and the same with each other value of a parameter."""
        parameters = self.op.parameters
        others = [self.base | {one.name: value} for one in parameters for value in one.values[1:]]
        return [self.base, *others]
