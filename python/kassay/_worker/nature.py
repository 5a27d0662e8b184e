"""What kind of op a plain function is, which decides its cases, checks and budget."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from kassay import _core
from kassay._arrays import Array, doubles
from kassay._own_ops import Operand, is_whole
from kassay._worker.probe import Probe, Settings

# Dimensions that only count planes, where an op has three or more.
_OUTER = re.compile(
    r"b|bs|bsz|z|.*batch.*|.*heads|h|hq|hk|hv|hkv|h_\w+|nh|g|groups?|.*experts", re.I
)
# The longest that the suite tries: any axis; one that a loop or a product goes along; a head.
_LONGEST, _LONGEST_STEPPED, _LONGEST_MULTIPLIED, _LONGEST_HEAD = 14336, 130, 1025, 128


def can_be_traced(probe: Probe) -> bool:
    """Whether a record of one call gives the results of another."""
    if "torch" not in probe.job.imported:
        return False
    reference = probe.reference
    first, second = (reference.plain_inputs(probe.base, seed) for seed in (0, 1))
    try:
        reference.traced.tape(first, probe.base, "f32", False)
        replayed = reference.traced.truth(second, probe.base, "f32", False)
    except ValueError:
        if probe.plain.library == "torch":
            raise
        return False
    except Exception:
        return False
    for name, wanted in probe.values_at(probe.base, second).items():
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        # A replay does not round its results.
        share = 2**-3 if probe.op.outputs[name].dtype in ("e4m3", "e5m2") else 1e-2
        is_close = np.isclose(doubles(replayed[name]), wanted, share, 1e-2 * scale, equal_nan=True)
        if is_close.mean() < 0.9:
            return False
    return True


def _are_logits(probe: Probe, name: str) -> bool:
    """Whether only the differences along a row matter to it, and −∞ is one more of those."""
    inputs = probe.reference.plain_inputs(probe.base)
    values = inputs[name]
    if values.ndim == 0 or values.shape[-1] < 2:
        return False
    masked = values.copy()
    masked[..., 0] = -np.inf
    with contextlib.suppress(Exception):
        plain, shifted, hidden = (
            probe.values_at(probe.base, inputs | {name: one})
            for one in (values, values + 1, masked)
        )
        return all(
            any(np.allclose(shifted[output], one + step, 1e-4, 1e-4) for step in (0, 1))
            and not np.isnan(hidden[output]).any()
            for output, one in plain.items()
        )
    return False


def _poison(operand: Operand, values: Array, settings: Settings, is_high: bool) -> float:
    """NaN, or for whole numbers an end of their range."""
    if not is_whole(operand):
        return np.nan
    if not is_high and operand.or_parameter in settings:
        return float(settings[operand.or_parameter])
    if operand.dtype == "bool":
        return float(is_high)
    return float(values.max() if is_high else values.min())


def _independent(probe: Probe) -> str:
    """The first input's first dimension, if a change to one of its items stays there."""
    operands = probe.op.inputs | probe.op.outputs
    axes = {name: [axis.strip() for axis in one.shape.split(",")] for name, one in operands.items()}
    size = next(iter(axes.values()))[0]
    uses = {name: _core.names_in(one.shape or "1").count(size) for name, one in operands.items()}
    if (
        size not in probe.dimensions
        or probe.base[size] < 2
        or any(uses[name] != axes[name].count(size) or uses[name] > 1 for name in operands)
    ):
        return ""
    # A kernel's index for a row of NaN may be anything, and it may go on to use that.
    if any(is_whole(one) for one in probe.op.outputs.values()) or any(
        one.offsets_into for one in operands.values()
    ):
        return ""
    for settings, parity, is_high in itertools.product(probe.variants(), (0, 1), (False, True)):
        inputs = probe.reference.plain_inputs(settings)
        poisoned = {name: one.copy() for name, one in inputs.items()}
        for name, one in poisoned.items():
            if uses[name]:
                poison = _poison(operands[name], one, settings, is_high)
                np.moveaxis(one, axes[name].index(size), 0)[parity::2] = poison
        try:
            clean, dirty = (probe.values_at(settings, one) for one in (inputs, poisoned))
        except Exception:
            return ""
        for name in filter(uses.get, clean):
            before, after = [
                np.moveaxis(one[name], axes[name].index(size), 0)[1 - parity :: 2]
                for one in (clean, dirty)
            ]
            if not np.allclose(before, after, equal_nan=True):
                return ""
    return size if any(uses[name] for name in probe.op.outputs) else ""


def _differentiable(probe: Probe) -> tuple[str, ...]:
    import torch

    tensors = probe.reference.traced.exact(probe.reference.plain_inputs(probe.base))
    if probe.plain.library == "torch":
        tensors = probe.reference.native(probe.reference.plain_inputs(probe.base), "f32")
    leaves = {
        name: one.requires_grad_()
        for name, one in tensors.items()
        if one.is_floating_point() and one.itemsize > 1
    }
    try:
        from kassay._tracing.tape import OnHost

        with OnHost():
            outputs = probe.reference.traced.outputs(
                {name: one.clone() for name, one in tensors.items()}, probe.base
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


def _may_only_shift(probe: Probe) -> bool:
    """Whether it takes maxima of its own, and its gradients need none through them here."""
    draws, traced = np.random.default_rng(1), probe.reference.traced
    upstream = {
        f"d{name}": draws.normal(size=probe.reference.shape(one, probe.base))
        for name, one in probe.op.outputs.items()
        if name in probe.op.differentiable
    }
    inputs = probe.reference.plain_inputs(probe.base) | upstream
    with contextlib.suppress(Exception):
        whole, cut = (traced.tape(inputs, probe.base, "f32", True, one) for one in (False, True))
        return len(whole.steps) != len(cut.steps) and bool(traced.agree(whole, cut, inputs))
    return False


def find_nature(probe: Probe, lattices: Mapping[str, tuple[int, int]]) -> None:
    """What the reference costs along each dimension, and what kind of kernel it will have."""
    factors, stepped, carries, tape = list(probe.dimensions), [], False, None
    if probe.plain.is_traced:
        from kassay._tracing.steps import Kind

        def tape_at(settings: Settings) -> Any:
            return probe.reference.traced.tape(
                probe.reference.plain_inputs(settings), settings, "f32", False
            )

        tape = tape_at(probe.base)
        for name in probe.dimensions:
            # Past the chunks that a reference may work in.
            for factor in (2, 17) if name not in probe.fixed and probe.base[name] <= 16 else (2,):
                with contextlib.suppress(Exception):
                    grown = tape_at(probe.base | {name: factor * probe.base[name]})
                    if len(grown.steps) > len(tape.steps) + 2:
                        stepped.append(name)
                        carries |= grown.depth > tape.depth + 2
                        break
                    if factor == 17 and grown.elements > 40 * tape.elements:
                        factors.append(name)
        kinds = {step.kind for step in tape.steps}
        decays = bool(tape.exponents) and any(step.name == "cumsum" for step in tape.steps)
        reorders = carries or tape.chains_products or Kind.OPAQUE in kinds or decays
        probe.update(
            reorders=reorders, has_sums=Kind.SUM in kinds, differentiable=_differentiable(probe)
        )
        probe.update(may_only_shift=tape.has_extremes and _may_only_shift(probe))
    first, operand = next(iter(probe.op.inputs.items()))
    is_open = operand.logits is None and not operand.within and not is_whole(operand)
    if is_open and tape is not None and first in tape.exponents and _are_logits(probe, first):
        probe.update(inputs=probe.op.inputs | {first: dataclasses.replace(operand, logits=True)})
    lasts = [one.shape.split(",") for one in probe.op.inputs.values()]
    multiplies = tape is not None and tape.products > 0
    heads = {
        size
        for axes in lasts
        if len(axes) >= (3 if probe.plain.reorders else 4)
        for size in re.findall(r"\w+", axes[-1])
    }
    sizes, is_fine_grained = [], False
    for name in probe.dimensions:
        is_last = name in re.findall(r"\w+", lasts[0][-1])
        is_outer = len(probe.dimensions) > 2 and not is_last and bool(_OUTER.fullmatch(name))
        longest = _LONGEST_MULTIPLIED if multiplies else _LONGEST
        if name in stepped and len(probe.dimensions) > 2:
            longest = _LONGEST_STEPPED
        elif name in stepped or factors.count(name) > 1:
            longest = 2 * _LONGEST_STEPPED
        elif name in heads:
            longest = _LONGEST_HEAD
        is_sequence = not is_outer and (
            name in stepped
            or factors.count(name) > 1
            or (probe.plain.reorders and multiplies and name not in heads and bool(heads))
        )
        is_fine_grained |= name in stepped and not is_outer
        groups = probe.groups_of(name)
        lattice = (1, 1) if groups else lattices[name]
        sizes.append((name, *lattice, 7 if is_outer else longest, is_outer, is_sequence, groups))
    # Offsets split the work, and add none.
    spanned = {
        size
        for one in [*probe.op.inputs.values(), *probe.op.outputs.values()]
        for size in _core.names_in(one.offsets_into or one.shape or "1")
    }
    factors = [name for name in factors if name in spanned]
    # A step of a loop costs what some thirty operations of a product do, unless it is a whole item.
    flops = " * ".join(["16"] * is_fine_grained + factors)
    probe.update(sizes=tuple(sizes), flops=flops, independent=_independent(probe))
