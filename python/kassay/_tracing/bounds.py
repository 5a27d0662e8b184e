"""A budget from noisy replays: a few times the root mean square of how far each element moves."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np
import torch

from kassay._arrays import Array
from kassay._tracing.noise import Arithmetic, Liberties, Noise
from kassay._tracing.states import states_of, steps_of_update
from kassay._tracing.tape import Tape, unit_of
from kassay._tracing.ties import Choice, SharedGradient, TieTest, open_tied

_F32 = torch.finfo(torch.float32)
# A step that is flushed to zero may then be scaled by two inputs of 10^4.
_FLOOR = _F32.tiny * 2.0**30
# Where no replay ends. An infinite bound would say that the op leaves the element open, and not
# that it could not be judged.
_UNKNOWN = 1e100


def _early_underflow(noise: Noise, inputs: Mapping[str, torch.Tensor], gradient: Array) -> float:
    """A gradient is linear in the incoming one. So a loss may store it in its forward, as if that
    were 1, and scale it in its backward, along with what underflowed."""
    if not noise.liberties.is_backward or not noise.how.stores_steps:
        return 0
    incoming = [inputs[name].numpy() for name in noise.liberties.incoming if name in inputs]
    if not incoming or any(one.ndim >= gradient.ndim or one.ndim > 1 for one in incoming):
        return 0
    least = torch.finfo(noise.liberties.storage).tiny * noise.storage_unit
    return float(least * max(np.abs(one).max(initial=0) for one in incoming))


def _root_mean_square(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return math.sqrt(np.mean(np.square(finite))) if finite.size else 0


def _pool(tape: Tape, spreads: dict[str, Array], inputs: Mapping[str, torch.Tensor]) -> None:
    """A kernel that goes another way has errors of the same size, but in other elements."""
    typical = {name: _root_mean_square(spread) for name, spread in spreads.items()}
    gradients = {name: name[1:] for name in spreads if name[0] == "d" and name[1:] in inputs}
    # The gradient of a log-decay is a running sum of x·dx over other inputs, whose terms cancel.
    terms = [
        math.sqrt(spreads[name].size) * _root_mean_square(spreads[name] * inputs[of].numpy())
        for name, of in gradients.items()
        if of not in tape.exponents
    ]
    for name, spread in spreads.items():
        floor = typical[name]
        if gradients.get(name) in tape.exponents and terms and spread.size:
            floor = max(
                floor, max(terms) * math.sqrt(max(spread.shape, default=1) / spread.size) / 2
            )
        spreads[name] = np.maximum(spread, floor)


def budget(
    tape: Tape, inputs: Mapping[str, torch.Tensor], how: Arithmetic, liberties: Liberties
) -> tuple[dict[str, Array], TieTest]:
    """Each output's bounds, and the test of those that hold whole numbers."""
    bounds, test = _by_replays(tape, inputs, how, liberties)
    may_store = how.stores_steps and not liberties.reorders and not liberties.is_backward
    if may_store and (states := states_of(tape, inputs, liberties.in_f32)):
        strict = dataclasses.replace(liberties, kept_wide=steps_of_update(tape, states))
        own, _ = _by_replays(tape, inputs, how, strict)
        bounds |= {name: own[name] for name in states}
    return bounds, test


def _by_replays(
    tape: Tape, inputs: Mapping[str, torch.Tensor], how: Arithmetic, liberties: Liberties
) -> tuple[dict[str, Array], TieTest]:
    noise = Noise(tape, how, liberties)
    # Few samples may show too little, so they count for more. A result that fails gets many.
    if liberties.reorders:
        count, factor = (16, 4.0) if how.thorough else (3, 3.5)
    else:
        count, factor = (48, 3.0) if how.thorough else (6, 4.0)
    with np.errstate(all="ignore"):
        results = tape.replay(tape.start(inputs), noise.measure)
        if liberties.reorders:
            noise.allow_chunked_feedback(inputs)
        truth = {name: one.numpy() for name, one in results.items()}
        moving = [
            name
            for name, slot in tape.outputs.items()
            if liberties.is_backward or not tape.facts[slot].is_exact
        ]
        reals = [name for name in moving if truth[name].dtype.kind == "f"]
        squares = {name: np.zeros(truth[name].shape) for name in reals}
        most = {name: np.zeros(truth[name].shape) for name in reals}
        seen: dict[str, list[Array]] = {name: [truth[name]] for name in moving if name not in reals}
        unit = max(unit_of(liberties.storage), noise.coarse, _F32.eps / 2)
        shared = {
            name: SharedGradient(inputs[name[1:]].numpy(), truth[name], unit)
            for name in (reals if liberties.is_backward and tape.has_extremes else ())
            if truth[name].size
        }
        taken = 0
        for sample in noise.samples(inputs, count if moving else 0):
            taken += 1
            for name, gradient in shared.items():
                gradient.add(sample[name])
            for name in reals:
                error = np.where(sample[name] == truth[name], 0, np.abs(sample[name] - truth[name]))
                squares[name] += error * error
                most[name] = np.maximum(most[name], error)
            for name, answers in seen.items():
                answers.append(sample[name])
        for sample in noise.roundings(inputs) if reals else ():
            for name in reals:
                error = np.nan_to_num(np.abs(sample[name] - truth[name]), posinf=0)
                most[name] = np.maximum(most[name], error)
        spreads = {
            name: np.sqrt(one / taken) if taken else np.full(one.shape, _UNKNOWN)
            for name, one in squares.items()
        }
        if liberties.reorders:
            _pool(tape, spreads, inputs)
        bounds = {name: np.full(one.shape, _FLOOR) for name, one in truth.items()}
        for name in reals:
            # A step that jumps, as a floor does, shows in few samples.
            bound = np.maximum(factor * spreads[name], 1.25 * most[name]) + _FLOOR
            bound += _early_underflow(noise, inputs, truth[name])
            # The last step may be stored, and then scaled or summed up.
            facts = tape.facts[tape.outputs[name]]
            if facts.from_storage and facts not in liberties.kept_wide:
                bound = bound + noise.coarse * np.abs(truth[name])
            bounds[name] = np.where(np.isnan(bound), np.inf, bound)
            if name in shared:
                open_tied(bounds[name], inputs[name[1:]].numpy(), truth[name], most[name])
                shared[name].settle(bounds[name], most[name])
    test = TieTest(
        shared={name: one for name, one in shared.items() if np.isfinite(one.allowed).any()}
    )
    for name, answers in seen.items():
        moves = tape.choices.get(tape.outputs[name])
        if moves is None:
            test.answers[name] = answers
            continue
        source, positions = noise.chosen_from[moves[0]]
        is_exact = tape.facts[moves[0].reads[0]].is_exact
        slack = 0 if is_exact else 2 * noise.chosen_error[moves[0]]
        test.choices[name] = Choice.of(moves, source, positions, slack)
    return bounds, test
