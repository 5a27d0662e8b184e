"""Ties a function's parameters to an op's names, and its results to the op's outputs."""

import difflib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kassay._arrays import Array, doubles

Function = Callable[..., Any]


def parameters_of(function: Function) -> list[inspect.Parameter]:
    owner = getattr(function, "__self__", None)
    if getattr(function, "__name__", "") == "apply" and hasattr(owner, "setup_context"):
        # An autograd.Function takes by position what its forward does, less the context.
        parameters = parameters_of(owner.forward)  # type: ignore[union-attr]
        has_context = owner.setup_context.__module__ == "torch.autograd.function"  # type: ignore[union-attr]
        return [
            one.replace(kind=one.POSITIONAL_ONLY) if one.kind is one.POSITIONAL_OR_KEYWORD else one
            for one in parameters[has_context:]
        ]
    try:
        is_module = hasattr(function, "named_parameters") and hasattr(function, "forward")
        called = function.forward if is_module else function  # type: ignore[attr-defined]
        return list(inspect.signature(called).parameters.values())
    except (ValueError, TypeError):
        # A built-in function, such as most of PyTorch's and an extension's.
        return [inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)]


class Signature:
    """A parameter with one of `names` gets that, and so does one with no default and one of the
    `spare` names. The others take the `required` inputs that are left, in order, and then, if they
    have no default, what is left of `last`."""

    def __init__(
        self,
        function: Function,
        names: Sequence[str],
        required: Sequence[str],
        spare: Sequence[str] = (),
        last: Sequence[str] = (),
    ) -> None:
        self.function = function
        self.positional: list[str] = []
        self.keywords: dict[str, str] = {}
        self.nullable: set[str] = set()
        self.defaults: dict[str, Any] = {}  # of the parameters that are left at theirs
        bound = function.keywords if isinstance(function, functools.partial) else {}
        parameters = [one for one in parameters_of(function) if one.name not in bound]
        own = {one.name for one in parameters}
        left = [name for name in required if name not in own]
        later = [name for name in last if name not in own]
        has_rest = any(one.kind is one.VAR_POSITIONAL for one in parameters)
        skipped: list[str] = []
        for one in parameters:
            is_needed = one.default is one.empty
            if one.kind is one.VAR_POSITIONAL:
                self.positional += left
                left = []
                continue
            if one.kind is one.VAR_KEYWORD:
                continue
            by_position = one.kind is one.POSITIONAL_ONLY or (
                has_rest and one.kind is not one.KEYWORD_ONLY
            )
            if one.name in names or (is_needed and one.name in spare):
                name = one.name
            elif left and (is_needed or one.default is None):
                name = left.pop(0)
            elif not is_needed:
                self.defaults[one.name] = one.default
                skipped += [one.name] * by_position
                continue
            elif later:
                name = later.pop(0)
            else:
                known = [*names, *spare]
                near = difflib.get_close_matches(one.name, known, 1)
                advice = f"did you mean {near[0]!r}?" if near else f"it has {', '.join(known)}"
                raise ValueError(f"the op has nothing for the parameter {one.name!r}; {advice}")
            if one.default is None:
                self.nullable.add(name)
            if by_position:
                self.positional += [*skipped, name]
                skipped = []
            else:
                self.keywords[one.name] = name
        given = [name for name in self.positional if name not in self.defaults]
        self.takes = [*given, *self.keywords.values()]

    def __call__(self, values: Mapping[str, Any]) -> Any:
        keywords = {parameter: values.get(name) for parameter, name in self.keywords.items()}
        return self.function(*map({**values, **self.defaults}.get, self.positional), **keywords)


def name_results(results: Any, outputs: Sequence[str], needed: Sequence[str]) -> dict[str, Any]:
    """From one array, a sequence in the order of `outputs`, or a mapping. Those that are not
    `needed` may be None, or left out."""
    if not isinstance(results, Mapping):
        arrays = results if isinstance(results, tuple | list) else [results]
        if len(arrays) not in (len(outputs), len(needed)):
            arrays = [one for one in arrays if one is not None]
        if len(arrays) not in (len(outputs), len(needed)):
            raise ValueError(
                f"the function returned {len(arrays)} results, and `outputs` is {list(outputs)}"
            )
        results = dict(zip(outputs if len(arrays) == len(outputs) else needed, arrays, strict=True))
    for name in needed:
        if results.get(name) is None:
            raise ValueError(f"the function did not return {name}; `outputs` is {list(outputs)}")
    return {name: results[name] for name in outputs if results.get(name) is not None}


class ResultError(ValueError):
    """A result has another shape or type than its output."""


def require_shape(name: str, got: Sequence[int], shape: Sequence[int]) -> None:
    """Axes of length 1 may differ."""
    if [size for size in got if size != 1] != [size for size in shape if size != 1]:
        raise ResultError(f"{name} has the shape {list(got)}, and must have {list(shape)}")


def fitted(name: str, result: Array, shape: Sequence[int]) -> Array:
    """As packed f64 values."""
    values = doubles(result)
    require_shape(name, values.shape, shape)
    return values.reshape(shape)
