"""The register of forms: each op as PyTorch's users would write it.

A form's arguments are named after the op's operands and settings. An absent operand is None, and
indices are int64. It has no say on a case that has an operand, or a parameter off its default,
that it does not name. Where a choice of layout or result is open, it is the one that suits PyTorch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Form:
    run: Function
    # The outputs that it returns, in order. One that it names as an argument, it writes in place.
    gives: str = "y"
    # Neither is timed. The first makes further arguments, such as an input in PyTorch's own
    # layout, and the second turns the results into the op's.
    prepare: Function | None = None
    finish: Function | None = None
    peers: tuple[str, ...] = ("eager", "compiled")


FORMS: dict[str, Form] = {}
# For a call of one fused kernel or library, which compiling cannot change.
EAGER = ("eager",)


def has(op: str, run: Function, **keys: Any) -> None:
    FORMS[op] = Form(run, **keys)


def form(**keys: Any) -> Callable[[Function], Function]:
    def add(run: Function) -> Function:
        has(run.__name__, run, **keys)
        return run

    return add
