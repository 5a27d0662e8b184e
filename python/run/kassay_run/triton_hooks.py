"""Triton compiles as ever but stops at PTX, and its autotuner runs each configuration once."""

import functools
import random
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from kassay_run import device

_draws = random.Random(device.SEED)


def install_in_compiler(compiler: ModuleType) -> None:
    backend = compiler.CUDABackend
    own_hash = backend.hash
    backend.make_cubin = lambda self, ptx, *rest, **named: ptx.encode()
    # Part of every key of the cache, so even a folder that the program chooses stays fit for a GPU.
    backend.hash = lambda self: f"{own_hash(self)}-kassay"


def _run_once(
    function: Callable[[], object],
    warmup: object = None,
    rep: object = None,
    grad_to_none: object = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    **others: object,
) -> float | list[float]:
    """The emulator has no time to measure, so the seed picks the winner."""
    function()
    time = _draws.uniform(1, 2)
    if quantiles is not None and len(quantiles) > 1:
        return [time] * len(quantiles)
    return [time] if return_mode == "all" else time


def _install_in_autotuner(autotuner: Any) -> None:
    prune, bench, run = autotuner.prune_configs, autotuner._bench, autotuner.run

    def prune_and_shuffle(self: Any, *args: Any, **kwargs: Any) -> list[Any]:
        configurations = list(prune(self, *args, **kwargs))
        _draws.shuffle(configurations)
        self.kassay_tried = 0
        return configurations

    # One that does not fit the GPU is not counted.
    def bench_some(self: Any, *args: Any, **kwargs: Any) -> Any:
        never = [float("inf")] * 3
        if getattr(self, "kassay_tried", 0) >= device.MOST_CONFIGURATIONS:
            name = self.base_fn.__name__
            device.note_scope(name, "some autotuning configurations were left out, as asked")
            return never
        self.do_bench = _run_once
        trial = functools.partial(bench, self, *args, **kwargs)
        if "torch" in sys.modules:
            from kassay_run.configurations import Tuning

            if "kassay_tuning" not in vars(self):
                self.kassay_tuning = Tuning([*args, *kwargs.values()])
            times = self.kassay_tuning.rank(trial)
        else:
            times = trial()
        self.kassay_tried = getattr(self, "kassay_tried", 0) + (times != never)
        return times

    def ignore_disk_cache(self: Any, key: Any, configurations: Any, tune: Any) -> bool:
        tune()
        return False

    def run_and_forget(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = run(self, *args, **kwargs)
        finally:
            tuning = vars(self).pop("kassay_tuning", None)
        if tuning is not None and tuning.has_disagreement():
            name = self.base_fn.__name__
            message = "gave other values in some configurations, and the tests saw the rarest"
            device.note_scope(name, f"{name} {message}")
        return result

    autotuner.run = run_and_forget
    autotuner.prune_configs = prune_and_shuffle
    autotuner._bench = bench_some
    autotuner.check_disk_cache = ignore_disk_cache


def install(triton: ModuleType) -> None:
    triton.testing.do_bench = _run_once
    triton.testing.do_bench_cudagraph = lambda function, rep=None, *rest, **named: _run_once(
        function, None, rep, *rest, **named
    )
    _install_in_autotuner(triton.runtime.Autotuner)
