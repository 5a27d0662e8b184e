"""Triton under a check: configurations take turns, and compiling is not the call's time."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Untimed = Callable[[], contextlib.AbstractContextManager[None]]

# Of the case in hand; None leaves the choice to Triton's own tuning.
turn: int | None = None
_TURNS = 64  # as fuzz/generate/compact_suite.hpp has them


@contextlib.contextmanager
def taking_turn(number: int | None) -> Iterator[None]:
    global turn
    turn = number
    try:
        yield
    finally:
        turn = None


def _launch(tuner: Any, configuration: Any, tunes: bool, args: Any, kwargs: dict[str, Any]) -> Any:
    settings = kwargs | configuration.all_kwargs()
    named = tuner.nargs | settings

    def run() -> Any:
        if configuration.pre_hook is not None:
            configuration.pre_hook(named)
        return tuner.fn.run(*args, **settings)

    if tunes:
        # Tuning runs a kernel on the real operands, which only the tuner's hooks then restore.
        tuner.pre_hook(named)
        run()
        tuner.post_hook(named, exception=None)
        tuner.pre_hook(named, reset_only=True)
    tuner.best_config = configuration
    return run()


def _leaves_half_a_block(configuration: Any, arguments: Iterable[Any]) -> bool:
    """Such a size passes for even if the kernel's caller asks about a smaller block."""
    sizes = [one for one in arguments if type(one) is int]
    blocks = [one for one in configuration.kwargs.values() if type(one) is int and one >= 32]
    return any(2 * (size % block) == block for size in sizes for block in blocks)


def _install_turns(triton: Any) -> None:
    tune = triton.runtime.Autotuner.run
    unfit = triton.runtime.errors.OutOfResources, triton.compiler.errors.CompileTimeAssertionFailure

    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        if turn is None or len(self.configs) < 2:
            return tune(self, *args, **kwargs)
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        configurations = sorted(self.prune_configs(kwargs), key=str)
        seeks_half_blocks, own = divmod(turn, _TURNS)
        first = own % len(configurations)
        in_order = configurations[first:] + configurations[:first]
        if seeks_half_blocks:
            in_order.sort(key=lambda one: not _leaves_half_a_block(one, [*args, *kwargs.values()]))
        *earlier, last = in_order
        # Tuning passes over those that do not fit the GPU.
        for configuration in earlier:
            with contextlib.suppress(*unfit):
                return _launch(self, configuration, own % 5 == 2, args, kwargs)
        return _launch(self, last, own % 5 == 2, args, kwargs)

    triton.runtime.Autotuner.run = run


def _with_own_name(kernel: Any) -> None:
    """Coverage and mutants go by a kernel's name, which all its specialisations share."""
    name = f"{kernel.name}_{kernel.hash[:6]}"
    entry = rb"(\.entry\s+)" + re.escape(kernel.name.encode()) + rb"\b"
    kernel.kernel, count = re.subn(entry, rb"\g<1>" + name.encode(), kernel.kernel)
    if count:
        kernel.name = name


def install(triton: Any, untimed: Untimed, is_emulated: bool) -> None:
    def without_clock(function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with untimed():
                return function(*args, **kwargs)

        return call

    compiled = triton.compiler.CompiledKernel
    load = compiled._init_handles

    def load_once(self: Any) -> None:
        if self.module is None:
            if is_emulated:
                _with_own_name(self)
            without_clock(load)(self)

    compiled._init_handles = load_once
    triton.compiler.compile = without_clock(triton.compiler.compile)
    # Its driver builds a module of C.
    without_clock(lambda: triton.runtime.driver.active)()
    _install_turns(triton)
