"""Makes an op of a plain function, by calling it: its sizes, outputs, types and nature."""

import contextlib
import dataclasses
import itertools
import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kassay import _core
from kassay._arrays import doubles
from kassay._job import Code, Job
from kassay._own_ops import Declaration, Operand, Parameter, is_whole, type_name
from kassay._worker.calling import described, likely_libraries
from kassay._worker.plain import Plain, Reference, parameter_values
from kassay._worker.shapes import fit_axis

Settings = dict[str, Any]

_RESERVED = {"accumulate", "dtype", "null", "offset", "stream", "workspace"}
_RESERVED |= {"bf16", "f16", "f32", "false", "true"}
# Dimensions that only count planes, where an op has three or more.
_OUTER = re.compile(
    r"b|bs|bsz|z|.*batch.*|.*heads|h|hq|hk|hv|hkv|h_\w+|nh|g|groups?|.*experts", re.I
)
# The longest that the suite tries: any axis; one that a loop or a product goes along; a head.
_LONGEST, _LONGEST_STEPPED, _LONGEST_MULTIPLIED, _LONGEST_HEAD = 14336, 130, 1025, 128
_USUAL_TYPES = ("f32", "f16", "bf16")


def _free_name(name: str, taken: set[str]) -> str:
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


class _Inference:
    def __init__(self, job: Job, code: Code) -> None:
        assert job.inputs is not None
        self.job, self.code = job, code
        self.fixed = {
            name: one for name, one in job.keys.get("fixed", {}).items() if type(one) is int
        }
        used = [size for one in job.inputs.values() for size in _core.names_in(one.shape or "1")]
        counts = [one.indices_below or one.lengths_up_to for one in job.inputs.values()]
        self.dimensions = list(dict.fromkeys(size for size in used if size not in code.tried))
        self.taken = _RESERVED | set(self.dimensions)
        if not self.dimensions:
            raise ValueError(
                '`inputs` names no dimension: write shapes as "rows, cols", '
                "and pin sizes with `fixed`"
            )
        for count in filter(None, counts):
            if strays := set(_core.names_in(count)) - {*self.dimensions, *parameter_values(code)}:
                raise ValueError(f"no shape has the dimension {min(strays)!r}")
        names = {_free_name(name, self.taken): name for name in job.inputs}
        inputs = {name: job.inputs[own] for name, own in names.items()}
        parameters = []
        for own, values in parameter_values(code).items():
            if not values:
                raise ValueError(f"`tried` gives {own} no value")
            is_free = own not in job.inputs and own not in self.dimensions
            if is_free and (parameter := _parameter(own, values)):
                name = _free_name(own, self.taken)
                names[name] = own
                parameters.append(dataclasses.replace(parameter, name=name))
        sizes = tuple((name, 1, 1, 1, False) for name in self.dimensions)
        self.op = Declaration(
            job.op, inputs, {}, tuple(parameters), (), needs=tuple(job.needs), sizes=sizes
        )
        self.plain = Plain(self.op, "", names)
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

    def shape_of(
        self, key: str, name: str, points: Sequence[tuple[Settings, dict[str, Any]]]
    ) -> str:
        whole = [*self.dimensions, *(one.name for one in self.op.parameters if one.is_integer)]
        seen = [
            (one, results[key].shape) for one, results in points if results.get(key) is not None
        ]
        # An axis of length 1 may have been squeezed out.
        rank = max(len(shape) for _, shape in seen)
        seen = [(one, shape) for one, shape in seen if len(shape) == rank]
        settings = [{size: int(one[size]) for size in whole} for one, _ in seen]
        known = [
            axis.strip()
            for one in self.op.inputs.values()
            for axis in one.shape.split(",")
            if axis.strip() and axis.count("(") == axis.count(")")
        ]
        axes = [
            fit_axis(settings, [shape[axis] for _, shape in seen], known) for axis in range(rank)
        ]
        kept = [point for point in points if self.fixed.items() <= point[0].items()]
        if None in axes and len(kept) < len(points):
            return self.shape_of(key, name, kept)
        if None in axes:
            raise ValueError(
                f"the shape of {name} follows no simple rule: "
                f'give it, as in outputs={{"{name}": "rows, cols"}}'
            )
        return ", ".join(map(str, axes))

    def type_of(self, key: str, results: Mapping[str, Mapping[str, Any]]) -> str:
        """Empty for the storage type."""
        types = {
            dtype: type_name(one[key].dtype)
            for dtype, one in results.items()
            if one.get(key) is not None
        }
        own = [one for dtype, one in types.items() if one not in (dtype, "f64")]
        if own and own[-1] != "bool" and own[-1] not in _core.types():
            raise ValueError(f"the reference returns {own[-1]}, for which kassay has no type")
        return own[-1] if own else ""

    def find_outputs(self, points: Sequence[tuple[Settings, dict[str, Any]]]) -> None:
        job, reference = self.job, self.reference
        inputs = reference.plain_inputs(self.base)
        results, after = reference.run(inputs, self.base)
        before = reference.native(inputs, "f32")
        written = [
            name
            for name in inputs
            if not np.array_equal(doubles(after[name]), doubles(before[name]))
        ]
        changed = {
            name: key for name in written for key, one in results.items() if one is after[name]
        }
        keys = list(
            dict.fromkeys(
                key for _, found in points for key, one in found.items() if one is not None
            )
        )
        keys = [key for key in keys if key not in changed.values()]
        if not keys and not written:
            raise ValueError("the reference returns no array, and changes none of its inputs")
        usual = [
            "y"
            if len(keys) == 1 and not key.isidentifier()
            else key
            if key.isidentifier()
            else f"y{key}"
            for key in keys
        ]
        named = job.outputs is not None and len(job.outputs) == len(keys)
        if job.outputs is not None and not named and not set(job.outputs) <= set(usual):
            raise ValueError(
                f"the reference returns {', '.join(usual) or 'nothing'}, "
                f"and `outputs` names {', '.join(job.outputs)}"
            )
        order = job.outputs if named and job.outputs and set(job.outputs) != set(usual) else usual
        outputs, places, names = {}, {}, dict(self.plain.names)
        for key, own in zip(keys, order, strict=True):
            name = _free_name(own, self.taken)
            given = job.shapes.get(own, Operand())
            at = next(one for one, found in points if found.get(key) is not None)
            typed = {dtype: self.run(at, dtype) or {} for dtype in _USUAL_TYPES}
            dtype = given.dtype or job.keys.get("as", {}).get(own) or self.type_of(key, typed)
            over = given.over or job.keys.get("inplace", {}).get(own, "")
            over = next((ours for ours, theirs in self.plain.names.items() if theirs == over), over)
            shape = given.shape or self.shape_of(key, own, points)
            outputs[name] = dataclasses.replace(given, shape=shape, dtype=dtype, over=over)
            places[name], names[name] = key, own
        for name in written:
            one = self.op.inputs[name]
            dtype = one.dtype or ("i64" if one.holds_positions else "")
            outputs[_free_name(f"{name}_after", self.taken)] = Operand(
                one.shape, dtype=dtype, over=name
            )
        sometimes = tuple(
            name
            for name, key in places.items()
            if any(found.get(key) is None for _, found in points)
        )
        self.update(
            outputs=outputs, results=places, changed=changed, sometimes_none=sometimes, names=names
        )

    def values_at(self, settings: Settings, inputs: Mapping[str, Any]) -> dict[str, Any]:
        outputs = self.reference.outputs_of(*self.reference.run(inputs, settings))
        return {name: doubles(one) for name, one in outputs.items()}

    def can_be_traced(self) -> bool:
        """Whether a record of one call gives the results of another."""
        if "torch" not in self.job.imported:
            return False
        reference = self.reference
        first, second = (reference.plain_inputs(self.base, seed) for seed in (0, 1))
        try:
            reference.traced.tape(first, self.base, "f32", False)
            replayed = reference.traced.truth(second, self.base, "f32", False)
        except ValueError:
            if self.plain.library == "torch":
                raise
            return False
        except Exception:
            return False
        for name, wanted in self.values_at(self.base, second).items():
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            is_close = np.isclose(
                doubles(replayed[name]), wanted, 1e-2, 1e-2 * scale, equal_nan=True
            )
            if is_close.mean() < 0.9:
                return False
        return True

    def are_logits(self, name: str) -> bool:
        """Whether only the differences along a row matter to it, and −∞ is one more of those."""
        inputs = self.reference.plain_inputs(self.base)
        values = inputs[name]
        if values.ndim == 0 or values.shape[-1] < 2:
            return False
        masked = values.copy()
        masked[..., 0] = -np.inf
        with contextlib.suppress(Exception):
            plain, shifted, hidden = (
                self.values_at(self.base, inputs | {name: one})
                for one in (values, values + 1, masked)
            )
            return all(
                any(np.allclose(shifted[output], one + step, 1e-4, 1e-4) for step in (0, 1))
                and not np.isnan(hidden[output]).any()
                for output, one in plain.items()
            )
        return False

    def independent(self) -> str:
        """The first input's first dimension, if NaN in one of its items stays there."""
        operands = self.op.inputs | self.op.outputs
        axes = {
            name: [axis.strip() for axis in one.shape.split(",")] for name, one in operands.items()
        }
        size = next(iter(axes.values()))[0]
        uses = {
            name: _core.names_in(one.shape or "1").count(size) for name, one in operands.items()
        }
        if (
            size not in self.dimensions
            or self.base[size] < 2
            or any(uses[name] != axes[name].count(size) or uses[name] > 1 for name in operands)
        ):
            return ""
        # A kernel's index for a row of NaN may be anything, and it may go on to use that.
        if any(is_whole(one) for one in self.op.outputs.values()) or any(
            one.offsets_into for one in operands.values()
        ):
            return ""
        for settings, parity in itertools.product(self.variants(), (0, 1)):
            inputs = self.reference.plain_inputs(settings)
            poisoned = {name: one.copy() for name, one in inputs.items()}
            for name, one in poisoned.items():
                if uses[name] and not is_whole(operands[name]):
                    np.moveaxis(one, axes[name].index(size), 0)[parity::2] = np.nan
            try:
                clean, dirty = (self.values_at(settings, one) for one in (inputs, poisoned))
            except Exception:
                return ""
            for name in filter(uses.get, clean):
                before, after = [
                    np.moveaxis(one[name], axes[name].index(size), 0)[1 - parity :: 2]
                    for one in (clean, dirty)
                ]
                if not np.allclose(before, after, equal_nan=True):
                    return ""
        return size if any(uses[name] for name in self.op.outputs) else ""

    def differentiable(self) -> tuple[str, ...]:
        import torch

        tensors = self.reference.traced.exact(self.reference.plain_inputs(self.base))
        if self.plain.library == "torch":
            tensors = self.reference.native(self.reference.plain_inputs(self.base), "f32")
        leaves = {
            name: one.requires_grad_()
            for name, one in tensors.items()
            if one.is_floating_point() and one.itemsize > 1
        }
        try:
            from kassay._tracing.tape import OnHost

            with OnHost():
                outputs = self.reference.traced.outputs(
                    {name: one.clone() for name, one in tensors.items()}, self.base
                )
            reached = {name: one for name, one in outputs.items() if one.requires_grad}
            total = sum(one.double().sum() for one in reached.values())
            found = torch.autograd.grad(total, list(leaves.values()), allow_unused=True)
        except (RuntimeError, TypeError, ValueError):
            return ()
        return (
            *(name for name, one in zip(leaves, found, strict=True) if one is not None),
            *reached,
        )

    def only_shifts(self) -> bool:
        """Whether the gradients are the same with none through its maxima."""
        draws, found = np.random.default_rng(1), []
        upstream = {
            f"d{name}": draws.normal(size=self.reference.shape(one, self.base))
            for name, one in self.op.outputs.items()
            if name in self.op.differentiable
        }
        with contextlib.suppress(Exception):
            for settings in self.variants():
                inputs = self.reference.plain_inputs(settings) | upstream
                for only_shifts in (False, True):
                    plain = dataclasses.replace(self.plain, only_shifts=only_shifts)
                    truth = Reference(self.code, plain).traced.truth(inputs, settings, "f32", True)
                    found.append(np.concatenate([doubles(one).ravel() for one in truth.values()]))
            return bool(np.allclose(found[::2], found[1::2], 1e-10, 1e-12))
        return False

    def variants(self) -> list[Settings]:
        """The start, and the same with each other value of a parameter."""
        parameters = self.op.parameters
        others = [self.base | {one.name: value} for one in parameters for value in one.values[1:]]
        return [self.base, *others]

    def find_nature(self, lattices: Mapping[str, tuple[int, int]]) -> None:
        """What the reference costs along each dimension, and what kind of kernel it will have."""
        factors, stepped, tape = list(self.dimensions), [], None
        if self.plain.is_traced:
            from kassay._tracing.steps import Kind

            def tape_at(settings: Settings) -> Any:
                return self.reference.traced.tape(
                    self.reference.plain_inputs(settings), settings, "f32", False
                )

            tape = tape_at(self.base)
            for name in self.dimensions:
                # Past the chunks that a reference may work in.
                for factor in (2, 17) if name not in self.fixed and self.base[name] <= 16 else (2,):
                    with contextlib.suppress(Exception):
                        grown = tape_at(self.base | {name: factor * self.base[name]})
                        if len(grown.steps) > len(tape.steps) + 2:
                            stepped.append(name)
                            break
                        if factor == 17 and grown.elements > 40 * tape.elements:
                            factors.append(name)
            kinds = {step.kind for step in tape.steps}
            decays = bool(tape.exponents) and any(step.name == "cumsum" for step in tape.steps)
            reorders = bool(stepped) or tape.products > 1 or Kind.OPAQUE in kinds or decays
            self.update(
                reorders=reorders, has_sums=Kind.SUM in kinds, differentiable=self.differentiable()
            )
            self.update(only_shifts=tape.has_extremes and self.only_shifts())
        first, operand = next(iter(self.op.inputs.items()))
        is_open = operand.logits is None and not operand.within and not is_whole(operand)
        if is_open and tape is not None and first in tape.exponents and self.are_logits(first):
            self.update(inputs=self.op.inputs | {first: dataclasses.replace(operand, logits=True)})
        lasts = [one.shape.split(",") for one in self.op.inputs.values()]
        multiplies = tape is not None and tape.products > 0
        heads = {
            size
            for axes in lasts
            if len(axes) >= (3 if self.plain.reorders else 4)
            for size in re.findall(r"\w+", axes[-1])
        }
        sizes = []
        for name in self.dimensions:
            is_last = name in re.findall(r"\w+", lasts[0][-1])
            is_outer = len(self.dimensions) > 2 and not is_last and bool(_OUTER.fullmatch(name))
            longest = _LONGEST_MULTIPLIED if multiplies else _LONGEST
            if name in stepped and len(self.dimensions) > 2:
                longest = _LONGEST_STEPPED
            elif name in stepped or factors.count(name) > 1:
                longest = 2 * _LONGEST_STEPPED
            elif name in heads:
                longest = _LONGEST_HEAD
            sizes.append((name, *lattices[name], 7 if is_outer else longest, is_outer))
        # A step of a loop costs what some thirty operations of a product do.
        flops = " * ".join(["16"] * bool(stepped) + factors)
        self.update(sizes=tuple(sizes), flops=flops, independent=self.independent())


def infer(job: Job, code: Code) -> Plain:
    """The op has no backward yet, and `differentiable` is what the reference could give."""
    inference = _Inference(job, code)
    inference.find_start()
    lattices = {name: inference.lattice(name) for name in inference.dimensions}
    inference.find_outputs(inference.points(lattices))
    inference.update(is_traced=inference.can_be_traced())
    inference.find_nature(lattices)
    questions = ["defined_at", *["valid"] * (code.valid is not None)]
    inference.update(questions=(*questions, *["traced_budget"] * inference.plain.is_traced))
    return inference.plain
