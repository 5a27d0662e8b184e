"""The outputs of a plain function: their names, shapes and types."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kassay import _core
from kassay._arrays import doubles
from kassay._own_ops import Operand, type_name
from kassay._worker.probe import Probe, Settings, free_name
from kassay._worker.shapes import fit_axis

_USUAL_TYPES = ("f32", "f16", "bf16")


def _shape_of(
    probe: Probe, key: str, name: str, points: Sequence[tuple[Settings, dict[str, Any]]]
) -> str:
    whole = [*probe.dimensions, *(one.name for one in probe.op.parameters if one.is_integer)]
    seen = [(one, results[key].shape) for one, results in points if results.get(key) is not None]
    # An axis of length 1 may have been squeezed out.
    rank = max(len(shape) for _, shape in seen)
    seen = [(one, shape) for one, shape in seen if len(shape) == rank]
    settings = [{size: int(one[size]) for size in whole} for one, _ in seen]
    known = [
        axis.strip()
        for one in probe.op.inputs.values()
        for axis in one.shape.split(",")
        if axis.strip() and axis.count("(") == axis.count(")")
    ]
    axes = [fit_axis(settings, [shape[axis] for _, shape in seen], known) for axis in range(rank)]
    kept = [point for point in points if probe.fixed.items() <= point[0].items()]
    if None in axes and len(kept) < len(points):
        return _shape_of(probe, key, name, kept)
    if None in axes:
        raise ValueError(
            f"the shape of {name} follows no simple rule: "
            f'give it, as in outputs={{"{name}": "rows, cols"}}'
        )
    return ", ".join(map(str, axes))


def _require_one_rank(probe: Probe, key: str, operand: Operand, name: str) -> None:
    """But for axes of length 1, which may have been squeezed out."""
    for parameter in probe.op.parameters:
        ranks, fits = set(), True
        for value in parameter.values:
            settings = probe.base | {parameter.name: value}
            if (found := (probe.run(settings) or {}).get(key)) is not None:
                ranks.add(len(found.shape))
                wanted = probe.reference.shape(operand, settings)
                fits &= math.prod(found.shape) == math.prod(wanted)
        if len(ranks) > 1 and not fits:
            raise ValueError(
                f"{probe.plain.names[parameter.name]} changes how many axes {name} has: "
                "give each such value a check of its own"
            )


def _type_of(probe: Probe, key: str, results: Mapping[str, Mapping[str, Any]]) -> str:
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


def find_outputs(probe: Probe, points: Sequence[tuple[Settings, dict[str, Any]]]) -> None:
    job, reference = probe.job, probe.reference
    inputs = reference.plain_inputs(probe.base)
    results, after = reference.run(inputs, probe.base)
    before = reference.native(inputs, "f32")
    written = [
        name for name in inputs if not np.array_equal(doubles(after[name]), doubles(before[name]))
    ]
    changed = {name: key for name in written for key, one in results.items() if one is after[name]}
    keys = list(
        dict.fromkeys(key for _, found in points for key, one in found.items() if one is not None)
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
    outputs, places, names = {}, {}, dict(probe.plain.names)
    for key, own in zip(keys, order, strict=True):
        name = free_name(own, probe.taken)
        given = job.shapes.get(own, Operand())
        at = next(one for one, found in points if found.get(key) is not None)
        typed = {dtype: probe.run(at, dtype) or {} for dtype in _USUAL_TYPES}
        dtype = given.dtype or job.keys.get("as", {}).get(own) or _type_of(probe, key, typed)
        over = given.over or job.keys.get("inplace", {}).get(own, "")
        over = next((ours for ours, theirs in probe.plain.names.items() if theirs == over), over)
        shape = given.shape or _shape_of(probe, key, own, points)
        outputs[name] = dataclasses.replace(given, shape=shape, dtype=dtype, over=over)
        _require_one_rank(probe, key, outputs[name], own)
        places[name], names[name] = key, own
    for name in written:
        one = probe.op.inputs[name]
        dtype = one.dtype or ("i64" if one.holds_positions else "")
        outputs[free_name(f"{name}_after", probe.taken)] = Operand(
            one.shape, dtype=dtype, over=name
        )
    sometimes = tuple(
        name for name, key in places.items() if any(found.get(key) is None for _, found in points)
    )
    probe.update(
        outputs=outputs, results=places, changed=changed, sometimes_none=sometimes, names=names
    )
