"""The sums that a recurrence feeds back into its own state, as the delta rule does.

A kernel that works in chunks first reads the state without the chunk's feedback, and stores that.
It then solves for the feedback, which may cancel nearly all that it read but none of the rounding.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch

from kassay._tracing.steps import EXTREMES, Kind
from kassay._tracing.tape import Facts, Step, Tape

_CHUNK = 64
# A norm or a projection beside the loop makes no chain of so many sums.
_LONG_CHAIN = 4


def _is_linear(step: Step, carried: int) -> bool:
    """In the state, which reaches so many of its arguments. Other recurrences have no solve."""
    if step.kind in (Kind.MOVE, Kind.CAST):
        return step.name not in EXTREMES
    return step.name in ("add", "sub") or (
        carried < 2 and (step.name == "mul" or step.kind is Kind.SUM)
    )


def _feedback(tape: Tape, is_forward: bool) -> tuple[dict[Step, int], set[Step]]:
    """Of one pass: the sums that read such a state, with their rounds, and those that return."""
    # The longest chains of sums, through linear steps, that lead to a value and that start from it.
    before: dict[Facts, int] = defaultdict(int)
    after: dict[Facts, int] = defaultdict(int)
    linear, readers, returning = [], {}, set()
    for step in tape.steps:
        lengths = [before[tape.facts[slot]] for slot in step.reads]
        if step.is_forward != is_forward or not _is_linear(step, sum(map(bool, lengths))):
            continue
        linear.append(step)
        length = max(lengths, default=0)
        if step.kind is Kind.SUM and length >= _LONG_CHAIN:
            readers[step] = length
        before.update(dict.fromkeys(step.facts, length + (step.kind is Kind.SUM)))
    for step in reversed(linear):
        length = max(after[one] for one in step.facts)
        if step in readers and length >= _LONG_CHAIN:
            returning.add(step)
        for source in (tape.facts[slot] for slot in step.reads):
            after[source] = max(after[source], length + (step.kind is Kind.SUM))
    return readers, returning


def _weight(rounds: int, is_forward: bool) -> float:
    """Of a sum over so many rounds: how many roundings of it a chunk may lose."""
    # A kernel rounds the sum, both factors of its terms, and the coefficients of the solve. Those
    # errors, and terms of either sign, add up as the root of their number.
    weight = math.sqrt(4 * min(1, _CHUNK / rounds))
    # A forward solves first, so it rounds the terms one by one.
    return weight / math.sqrt(min(rounds, _CHUNK)) if is_forward else weight


def cancelled_sums(tape: Tape, inputs: Mapping[str, torch.Tensor]) -> dict[Step, torch.Tensor]:
    """For each sum that reads such a state, what a chunk may lose in units of its roundoff."""
    weights: dict[Step, float] = {}
    fed_back: set[Step] = set()
    for is_forward in (True, False):
        readers, returning = _feedback(tape, is_forward)
        if returning:
            weights |= dict.fromkeys(readers, _weight(max(readers.values()), is_forward))
            fed_back |= returning
    sums: dict[Step, torch.Tensor] = {}

    def cut(step: Step, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        result = step.op(*arguments, **keywords)
        if step in weights and isinstance(result, torch.Tensor) and result.is_floating_point():
            sums[step] = result.nan_to_num(0, 0, 0) * weights[step]
            if step in fed_back:
                result.zero_()
        return result

    if fed_back:
        tape.replay(tape.start(inputs), cut)
    return sums
