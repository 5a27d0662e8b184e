"""Times a function and its reference on a GPU."""

import dataclasses
import statistics
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch

from kassay._arrays import library_named

if TYPE_CHECKING:
    from kassay._worker.user_code import Setup, Trial, UserCode

_WARM_CALLS, _TIMED_CALLS = 5, 30
_MORE_THAN_THE_CACHE = 256 << 20  # bytes


def _median(call: Callable[[], object]) -> float:
    """In microseconds, from a cold cache. The GPU is kept busy while the host prepares the call."""
    for _ in range(_WARM_CALLS):
        call()
    flush = torch.empty(_MORE_THAN_THE_CACHE, dtype=torch.uint8, device="cuda")
    times = []
    for _ in range(_TIMED_CALLS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(2 * 10**6)
        flush.zero_()
        start.record()
        call()
        end.record()
        torch.cuda.synchronize()
        times.append(1000 * start.elapsed_time(end))
    return float(statistics.median(times))


def time_both(
    user: "UserCode", setup: "Setup", trial: "Trial", is_backward: bool
) -> tuple[float, float | None]:
    def median_of(caller: "UserCode") -> float:
        arrays = caller.arrays_for(setup, library_named(setup.library), trial, is_backward)
        return _median(
            lambda: caller.results(setup, arrays, trial.settings, trial.views, is_backward)
        )

    kernel = median_of(user)
    if setup.plain is None or setup.plain.library != "torch":
        return kernel, None
    peer = type(user)(dataclasses.replace(user.job, cast=True), "gpu", user.pause)
    peer.code = dataclasses.replace(user.code, kernel=user.code.op)
    try:
        return kernel, median_of(peer)
    except (RuntimeError, TypeError):
        return kernel, None
