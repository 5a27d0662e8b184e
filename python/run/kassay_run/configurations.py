"""A test sees the values of one autotuned configuration, so the most suspect one is made to win:
that which leaves most unwritten, and then that whose values the fewest others share."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from kassay_run.tensors import Opened, Sample, is_on_device


class Outcome(NamedTuple):
    values: list[torch.Tensor]
    ranks: list[list[float]]  # of the configurations that left such values


def _are_alike(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Up to rounding, generously: a difference only chooses which values the test sees."""
    if not one.is_floating_point() or one.numel() == 0:
        return bool(torch.equal(one, other))
    share = min(max(8 * torch.finfo(one.dtype).eps, 2**-9), 2**-2)
    one, other = one.float(), other.float()
    bound = share * float(one.nan_to_num(0, 0, 0).abs().max())
    return bool(torch.allclose(one, other, rtol=0, atol=bound, equal_nan=True))


def rank(
    arguments: Sequence[object], trial: Callable[[], list[float]], outcomes: list[Outcome]
) -> list[float]:
    """Runs one configuration. The result stands for its times, and changes as others join it."""
    given = [Opened(tensor, False) for tensor in arguments if is_on_device(tensor)]
    times = trial()
    if math.isinf(times[0]):
        return times
    after = [Opened(before.tensor, False) for before in given]
    values = [opened.filled_with(Sample.ZERO) for opened in after]
    unwritten = sum(int(one.unwritten.sum()) for one in after if one.unwritten is not None)
    # Outputs count as unwritten again, or one configuration would cover for another.
    for before in given:
        if before.unwritten is not None:
            before.mark_unwritten(before.unwritten.any(-1), before)

    outcome = next((one for one in outcomes if all(map(_are_alike, one.values, values))), None)
    if outcome is None:
        outcomes.append(outcome := Outcome(values, []))
    outcome.ranks.append([-unwritten, 0, times[0]])
    for each in outcome.ranks:
        each[1] = len(outcome.ranks)
    return outcome.ranks[-1]
