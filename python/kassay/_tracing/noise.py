"""Replays of a tape in which each step errs as a sound kernel's might.

Every step's result moves up or down at random by what it may lose. docs/functions.md has the rules.
"""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from kassay._arrays import Array
from kassay._tracing.coefficients import disturbed
from kassay._tracing.feedback import cancelled_sums
from kassay._tracing.shifts import shifted_sums
from kassay._tracing.steps import NEAR_ONE, PRODUCTS, RUNNING_SUMS, SELECTIONS, Kind
from kassay._tracing.tape import Facts, Step, Tape, is_real, tensors_in, unit_of

_U, _TF32 = 2.0**-24, 2.0**-10
_F32 = torch.finfo(torch.float32)
# In units of u. A GPU's quotients, roots and exponentials may each be two last places off.
_ARITHMETIC_UNITS, _FUNCTION_UNITS = 2, 4
_FAST_UNIT = 2.0**-12
_FP8_UNIT, _FP8_RUN = 2.0**-14, 128
_LONGEST_RANDOM_WALK = 16384
_TABLE = 1 << 16
# Values that agree in so many bits of their fraction get the same noise when they are stored.
_SHARED_BITS = 12
# The unfused op's own, and those of steps that are scaled before they are stored.
_GRIDS = (1, 2**0.25, 2**0.5, 2**0.75)


class Arithmetic(NamedTuple):
    """As in tools/runner/inferred.hpp."""

    u: float
    fast: bool
    stores_steps: bool
    on_tensor_cores: bool
    light_tailed: bool
    thorough: bool
    chain: int | None


@dataclass(frozen=True)
class Liberties:
    """What a kernel of this op may do."""

    storage: torch.dtype
    is_backward: bool
    # It may take another way than the reference, as by tiles of keys or chunks of a recurrence.
    reorders: bool
    incoming: tuple[str, ...]  # a backward's gradients of the outputs
    in_fp8: frozenset[str]  # inputs
    in_f32: frozenset[str]  # operands, whatever the storage type
    kept_wide: frozenset[Facts] = frozenset()  # what it may not store, unless the reference does


@functools.cache
def _signs() -> Array:
    return np.random.default_rng(0).choice([-1.0, 1.0], 2 * _TABLE)


@functools.cache
def _factors(unit: float) -> Array:
    return 1 + unit * _signs()


def _reals(tensor: torch.Tensor) -> Array:
    """A view, with at least one axis."""
    values = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).numpy()
    return values if values.ndim else values.reshape(1)


@dataclass
class _Loss:
    """What one result of a step may lose."""

    fine: float = 0  # relative, in f32
    coarse: float = 0  # relative, where it is stored
    absolute: Array = None
    together: Array = None  # with one sign for all elements, as when their coefficient is rounded
    of_logarithm: Array = None
    least: float = 0  # what a narrow type's underflow loses, if it comes to that
    flushes: bool = False
    largest: float = 0  # where it overflows, if it comes to that


class Noise:
    def __init__(self, tape: Tape, how: Arithmetic, liberties: Liberties) -> None:
        has_products = tape.products or any(step.name in RUNNING_SUMS for step in tape.steps)
        if how.u == _TF32 and not (has_products or liberties.reorders):
            how = how._replace(u=_U)
        self.tape, self.how, self.liberties = tape, how, liberties
        declared = how.u if how.u > _U else 0
        self.storage_unit = unit_of(liberties.storage) if how.stores_steps or declared else 0
        self.coarse = max(self.storage_unit, declared)
        self.fine = _U * (4 if liberties.reorders else 1)
        # TF32 rounds what goes into a product, and sums in f32.
        self.in_sums = how.u if how.u not in (_U, _TF32) else _U
        self.losses: dict[Step, list[_Loss]] = {}
        self.chosen_from: dict[Step, tuple[Array, Array]] = {}  # the source, and the positions
        self.chosen_error: dict[Step, Array] = {}
        self.shifts = shifted_sums(tape)
        self.subtracted: dict[Step, Array] = dict.fromkeys(self.shifts.values())
        self.statistics: dict[Step, torch.Tensor] = {}
        self.keeps_statistics = False  # in the sample at hand
        self.salt = 0
        self.overflows = False  # not in all, since a zero that follows from it hides other noise
        self.grid = (
            0.0  # if it really rounds what it stores, the factor by which it scales that first
        )
        self.random = np.random.default_rng(0)
        self.draws: list[int] = []

    def _draw(self) -> int:
        if not self.draws:
            self.draws = self.random.integers(1 << 62, 1 << 63, 1024).tolist()
        return self.draws.pop()

    def _from(self, table: Array, like: Array) -> Array:
        start = self._draw() % _TABLE
        part = table[start : start + like.size]
        return (part if like.size <= _TABLE else np.resize(part[: _TABLE - 15], like.size)).reshape(
            like.shape
        )

    def _disturb(self, values: Array, loss: _Loss) -> None:
        if loss.coarse and not self.grid:
            # Equal values round alike, so that their errors add up, or cancel, as real ones do.
            hashed = values.view(np.int64) >> (52 - _SHARED_BITS)
            hashed *= self._draw() | 1
            shares = np.copysign(loss.coarse, hashed.view(np.float64), out=hashed.view(np.float64))
            if loss.least:
                values += np.copysign(np.minimum(np.abs(values), loss.least), shares)
            shares += 1
            values *= shares
        elif loss.fine:
            values *= self._from(_factors(loss.fine), values)
        if loss.absolute is not None:
            values += loss.absolute * self._from(_signs(), values)
        if loss.together is not None:
            values += loss.together * _signs()[self._draw() % _TABLE]
        if loss.of_logarithm is not None:
            values *= np.exp(loss.of_logarithm * self._from(_signs(), values))
        if loss.coarse and self.grid:
            fractions, exponents = np.frexp(values * self.grid)
            rounded = np.round(fractions / loss.coarse) * loss.coarse
            values[...] = np.ldexp(rounded, exponents) / self.grid
        if loss.flushes:
            values[np.abs(values) < _F32.tiny] = 0
        if loss.largest and self.overflows:
            values[np.abs(values) > loss.largest] *= np.inf

    def _coarse_unit(self, step: Step) -> float:
        liberties = self.liberties
        if step.is_final and not liberties.reorders:
            return 0  # that is the rounding of the output
        own = step.native_unit if step.native_unit != unit_of(liberties.storage) else 0
        # A forward keeps its statistics in f32, but may save them for its backward as it likes.
        is_stored = step.native_unit > 0 or (
            step.from_storage
            and step.facts[0] not in liberties.kept_wide
            and (not step.is_statistic or liberties.is_backward or liberties.reorders)
        )
        return max(own, self.coarse if is_stored or self.how.u > _U else 0)

    def _sum_errors(
        self, step: Step, arguments: list[Any], keywords: dict[str, Any]
    ) -> list[Array]:
        """c·u·Σ|terms|, as in the catalogue, where c counts only the terms that are there."""

        def with_each(change: Any) -> list[Array]:
            given = [
                change(one) if isinstance(one, torch.Tensor) and is_real(one.dtype) else one
                for one in arguments
            ]
            named = {key: change(one) if key == "out" else one for key, one in keywords.items()}
            return [np.abs(_reals(one)) for one in tensors_in(step.op(*given, **named))]

        magnitudes = with_each(lambda one: one.abs().to(one.dtype))
        counts = with_each(lambda one: (one.abs() > _F32.tiny).to(one.dtype))
        errors = []
        for magnitude, count in zip(magnitudes, counts, strict=True):
            divisor = arguments[0].numel() / max(count.size, 1) if step.name == "mean" else 1
            count = count * divisor
            chain = count if self.how.chain is None else np.minimum(count, self.how.chain)
            if self.how.light_tailed and self.in_sums == _U:
                walk = np.minimum(chain, 3 * np.sqrt(chain))
                chain = np.where(chain <= _LONGEST_RANDOM_WALK, walk, chain)
            # A tensor core cuts its sums short, which loses twice what rounding does.
            cut = 2 if step.name in PRODUCTS and self.coarse else 1
            # The bound is at least three of these.
            error = (8 + cut * chain) * (self.in_sums / 3) * magnitude
            if step.name in ("sum", "mean") and self.liberties.is_backward and self.storage_unit:
                # A backward may store its statistics, and a sum by pairs stores each level. A
                # level's partial sums have the terms' norm, and its error is under half a unit.
                [squares] = with_each(torch.square)
                levels = np.log2(np.maximum(count, 1))
                error = error + self._coarse_unit(step) / 2 * np.sqrt(levels * squares / divisor)
            if self._multiplies_fp8(step):
                # Its tensor cores cut each term 13 bits below the sum so far, which is moved to f32
                # after 128 terms at the most. Terms of one sign all lose, and others at random.
                [total], [squares] = with_each(lambda one: one), with_each(torch.square)
                run = np.minimum(count, self.how.chain or _FP8_RUN)
                error = error + (run / 2 * total + 32 * np.sqrt(squares)) * _FP8_UNIT / 2
            errors.append(error)
        return errors

    def _multiplies_fp8(self, step: Step) -> bool:
        factors = [self.tape.facts[slot].direct for slot in step.reads[-2:]]
        return (
            self.how.on_tensor_cores
            and step.name in PRODUCTS
            and all(one & self.liberties.in_fp8 for one in factors)
        )

    def _log_sum_error(self, step: Step, sums: Array) -> Array:
        """A kernel may keep only the maximum plus the logarithm of a softmax's sum, in f32. Its
        probabilities are then all off by one factor, which no normalising takes back."""
        sizes = self.subtracted[self.shifts[step]]
        sizes = sizes.reshape(sums.shape) if sizes.size == sums.size else sizes.max(initial=0)
        return self.fine * _ARITHMETIC_UNITS * sizes

    def _may_be_saved(self, step: Step) -> bool:
        """A forward takes its statistics before it stores a step. Its backward reads both, so the
        two need not agree."""
        return (
            self.liberties.is_backward
            and self.storage_unit > 0
            and not self.liberties.reorders
            and step.is_forward
            and step.name in ("sum", "mean")
            and step.is_statistic
            and "out" not in step.keywords
        )

    def _is_computed(self, step: Step, source: torch.Tensor) -> bool:
        facts = self.tape.facts[step.reads[0]]
        return is_real(source.dtype) and facts.is_rounded and not facts.is_exact

    def measure(self, step: Step, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Runs a step exactly, and finds what it may lose."""
        errors = self._sum_errors(step, arguments, keywords) if step.kind is Kind.SUM else None
        if step in self.subtracted:
            self.subtracted[step] = np.nan_to_num(np.abs(_reals(arguments[1])), posinf=0)
        result = step.op(*arguments, **keywords)
        if step.name in SELECTIONS:
            if any(slot in self.tape.choices for slot in step.results):
                positions = tensors_in(result)[-1].numpy().copy()
                self.chosen_from[step] = arguments[0].numpy().copy(), positions
            return result
        if self._may_be_saved(step):
            self.statistics[step] = result.clone()
        is_function = step.kind in (Kind.FUNCTION, Kind.OPAQUE)
        fine = self.fine * (_FUNCTION_UNITS if is_function else _ARITHMETIC_UNITS)
        if self.how.fast and is_function:
            fine = _FAST_UNIT
        coarse = self._coarse_unit(step)
        narrow = torch.finfo(self.liberties.storage)
        losses = self.losses[step] = []
        for index, tensor in enumerate(tensors_in(result)):
            loss = _Loss()
            losses.append(loss)
            if not is_real(tensor.dtype) or tensor.numel() == 0:
                continue
            loss.fine, loss.coarse = fine if step.kind is not Kind.CAST else 0, coarse
            if errors is not None:
                loss.absolute = np.nan_to_num(errors[index], copy=False, posinf=0)
            elif step.name in NEAR_ONE or (self.how.fast and step.name == "sigmoid"):
                loss.absolute = fine if step.name in ("tanh", "sigmoid") else self.fine * 2
            if step in self.shifts:
                loss.of_logarithm = self._log_sum_error(step, _reals(tensor))
            sizes = np.abs(_reals(tensor))
            lowest, highest = sizes.min(), sizes.max()
            if not lowest > 0:
                lowest = sizes.min(where=sizes > 0, initial=np.inf)
            loss.flushes = lowest < _F32.tiny
            is_stored = coarse > 0 and self.storage_unit > 0
            if is_stored and _F32.tiny < narrow.tiny and lowest < narrow.tiny:
                loss.least = narrow.tiny * self.storage_unit
            # A forward formula must keep its squares and products in range, as f32 does, also where
            # a backward repeats it. What goes from one matrix product to the next has to fit the
            # storage type.
            may_overflow = is_stored and (
                self.liberties.reorders or not step.is_forward or self.tape.products > 1
            )
            largest = narrow.max if may_overflow else _F32.max
            loss.largest = 0 if highest <= largest else largest
        return result

    def allow_chunked_feedback(self, inputs: Mapping[str, torch.Tensor]) -> None:
        for step, sums in cancelled_sums(self.tape, inputs).items():
            self.losses[step][0].together = (self.coarse or self.fine) * _reals(sums)

    def disturb(self, step: Step, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if self.coarse and step.name in SELECTIONS and self._is_computed(step, arguments[0]):
            # Values that are stored alike tie, and either may be chosen.
            arguments = [arguments[0].clone(), *arguments[1:]]
            self._disturb(_reals(arguments[0]), _Loss(2.0**-_SHARED_BITS))
        if step.errors and self.how.thorough:
            arguments, keywords = disturbed(step, arguments, keywords, self.salt)
        is_kept = self.keeps_statistics and step in self.statistics
        result = self.statistics[step].clone() if is_kept else step.op(*arguments, **keywords)
        if step in self.chosen_from:
            error = np.abs(arguments[0].numpy() - self.chosen_from[step][0])
            self.chosen_error[step] = np.fmax(self.chosen_error.get(step, 0), error)
        for tensor, loss in zip(tensors_in(result), self.losses.get(step, ()), strict=False):
            if loss.fine or loss.coarse:
                self._disturb(_reals(tensor), loss)
        return result

    def sample(self, inputs: Mapping[str, torch.Tensor]) -> dict[str, Array]:
        tape, liberties = self.tape, self.liberties
        values = tape.start(inputs)
        self.salt += 1
        # Another way to the result may scale an input first, and store that.
        scales = liberties.reorders or self.how.u > _U or tape.has_complex
        for name, slot in tape.inputs.items():
            if not is_real(values[slot].dtype) or values[slot].numel() == 0:
                continue
            reals = _reals(values[slot])
            is_settled = tape.facts[slot].is_rounded or tape.facts[slot] in liberties.kept_wide
            if self.coarse and (scales or not is_settled):
                self._disturb(reals, _Loss(coarse=self.coarse))
            # This also breaks ties, and moves a zero to either side of a kink.
            nudge = 4 * _F32.tiny if f"d{name}" in tape.outputs and liberties.is_backward else None
            self._disturb(reals, _Loss(self.fine * _ARITHMETIC_UNITS, absolute=nudge))
        return {name: one.numpy() for name, one in tape.replay(values, self.disturb).items()}

    def samples(self, inputs: Mapping[str, torch.Tensor], count: int) -> Iterator[dict[str, Array]]:
        """Noise may put an index out of range, or make a matrix singular: that is no sample."""
        for turn in range(count):
            self.keeps_statistics = turn % 2 == 1
            self.overflows = turn % 4 < 2 and not self.grid
            with contextlib.suppress(RuntimeError, IndexError):
                yield self.sample(inputs)

    def roundings(self, inputs: Mapping[str, torch.Tensor]) -> Iterator[dict[str, Array]]:
        """Rounding makes many close values tie, which noise never does. That shows in a softmax
        whose logits are so large that a last place saturates it. A carried value would stall
        instead, which is no liberty of a sound kernel."""
        rounds = self.how.thorough and self.coarse and not self.liberties.reorders
        for grid in _GRIDS if rounds else ():
            self.grid = grid
            yield from self.samples(inputs, 1)
        self.grid = 0
