"""A test sees the values of one autotuned configuration, so the most suspect one is made to win:
that which leaves most unwritten, and then that whose values the fewest others share."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from kassay_run.tensors import Opened, Sample, bytes_of, is_on_device


class _Outcome(NamedTuple):
    values: list[torch.Tensor]
    ranks: list[list[float]]  # of the configurations that left such values


def _tensors_in(argument: object) -> Iterator[torch.Tensor]:
    if isinstance(argument, list | tuple):
        for item in argument:
            yield from _tensors_in(item)
    elif is_on_device(argument):
        yield argument
    elif is_on_device(base := getattr(argument, "base", None)):  # of a tensor descriptor
        yield base


def _values_of(tensor: torch.Tensor) -> torch.Tensor:
    return Opened(tensor, False).filled_with(Sample.ZERO)


def _are_alike(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Up to rounding, generously: a difference only chooses which values the test sees."""
    if not one.is_floating_point() or one.numel() == 0:
        return bool(torch.equal(one, other))
    share = min(max(8 * torch.finfo(one.dtype).eps, 2**-9), 2**-2)
    one, other = one.float(), other.float()
    bound = share * float(one.nan_to_num(0, 0, 0).abs().max())
    return bool(torch.allclose(one, other, rtol=0, atol=bound, equal_nan=True))


class Tuning:
    """Each configuration starts from the same memory, or one would cover for another."""

    def __init__(self, arguments: list[object]) -> None:
        self._given = [Opened(tensor, False) for tensor in _tensors_in(arguments)]
        self._first_values = [opened.filled_with(Sample.ZERO) for opened in self._given]
        self._outcomes: list[_Outcome] = []

    def has_disagreement(self) -> bool:
        return len(self._outcomes) > 1

    def _start_from(self, contents: list[torch.Tensor]) -> None:
        for before, values in zip(self._given, contents, strict=True):
            if not torch.equal(bytes_of(_values_of(before.tensor)), bytes_of(values)):
                Opened(before.tensor, True).host.copy_(values)
            if before.unwritten is not None:
                before.mark_unwritten(before.unwritten.any(-1), before)

    def _left_by_tuning(self) -> list[torch.Tensor]:
        """As on a GPU, a change stays, unless the configurations differ in it."""
        contents = list(self._first_values)
        for index, (one, *others) in enumerate(
            zip(*(each.values for each in self._outcomes), strict=True)
        ):
            if all(_are_alike(one, other) for other in others):
                contents[index] = one
        return contents

    def _join_outcome(self, time: float) -> list[float]:
        after = [Opened(before.tensor, False) for before in self._given]
        values = [opened.filled_with(Sample.ZERO) for opened in after]
        unwritten = sum(int(one.unwritten.sum()) for one in after if one.unwritten is not None)
        alike = (one for one in self._outcomes if all(map(_are_alike, one.values, values)))
        outcome = next(alike, None)
        if outcome is None:
            self._outcomes.append(outcome := _Outcome(values, []))
        outcome.ranks.append([-unwritten, 0, time])
        for each in outcome.ranks:
            each[1] = len(outcome.ranks)
        return outcome.ranks[-1]

    def rank(self, trial: Callable[[], list[float]]) -> list[float]:
        """Runs one configuration. The result stands for its times, and changes as others join."""
        self._start_from(self._first_values)
        times = trial()
        if not math.isinf(times[0]):
            times = self._join_outcome(times[0])
        self._start_from(self._left_by_tuning())
        return times
