"""Runs NumPy code on PyTorch's tensors, so that its steps can be recorded and differentiated.

PyTorch has its own implementation of NumPy's functions, and NumPy hands a call on an array of
another kind over to that array.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import torch


def _refuse(*given: object, **named: object) -> NoReturn:
    raise NotImplementedError("what is done to a NumPy array cannot be recorded")


@functools.cache
def _library() -> Any:
    from torch import _numpy as library

    def on_ufunc(self: Any, ufunc: Any, method: str, *given: Any, **named: Any) -> Any:
        function = getattr(library, ufunc.__name__) if method == "__call__" else _refuse
        return function(*given, **named)

    def on_function(self: Any, function: Any, types: Any, given: Any, named: Any) -> Any:
        home = {"numpy.linalg": library.linalg, "numpy.fft": library.fft}
        return getattr(home.get(function.__module__, library), function.__name__)(*given, **named)

    library.ndarray.__array_ufunc__ = on_ufunc
    library.ndarray.__array_function__ = on_function
    library.ndarray.__array__ = _refuse
    return library


def call_on_tensors(
    function: Callable[[Mapping[str, Any]], dict[str, Any]], values: Mapping[str, Any]
) -> dict[str, Any]:
    array = _library().ndarray
    given = {name: array(one) if torch.is_tensor(one) else one for name, one in values.items()}
    return {name: getattr(one, "tensor", one) for name, one in function(given).items()}
