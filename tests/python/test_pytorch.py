"""PyTorch, which nobody here wrote, against the contracts and the references."""

import functools

import numpy as np
import pytest
import torch
from pytorch_ops import OPS

import kassay
from kassay import _core


@pytest.mark.parametrize("op", OPS)
def test_it_passes_the_contract(op, on_gpu):
    function, keys = OPS[op]
    keys = {"dtypes": _core.op_info(op).dtypes} | keys
    if "expect" in keys:
        keys["expect"] = keys["expect"](on_gpu)
    kassay.check(op, function, arrays="torch:cuda" if on_gpu else "torch", **keys)


def in_f64(value):
    is_real = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.to(torch.float64, copy=True) if is_real else value


@pytest.mark.parametrize("op", OPS)
def test_it_agrees_with_the_reference_in_f64(op):
    function, keys = OPS[op]
    keys = {key: value for key, value in keys.items() if key not in ("expect", "dtypes", "as_")}
    calls = []

    @functools.wraps(function)
    def recording(**given):
        calls.append({name: in_f64(value) for name, value in given.items()})
        return function(**given)

    kassay.check(op, recording, arrays="torch", fuzz=60, raises=False, **keys)
    written = [one for one in _core.op_info(op).operands if one.is_output]
    outputs = keys.get("outputs") or [one.name for one in written if not one.optional]
    outputs = outputs or [one.name for one in written]
    compared = 0
    for given in calls:
        # Values near 1, where neither side loses digits to conditioning. The suite has the others.
        reals = [one for one in given.values() if torch.is_tensor(one) and one.is_floating_point()]
        if not all(one.numel() > 0 and 1e-2 < one.abs().max() < 20 for one in reals):
            continue
        given = keys.get("fixed", {}) | given
        wanted = getattr(kassay.reference, op)(**given, outputs=outputs)
        got = function(**{name: one for name, one in given.items() if name in calls[0]})
        got = [given[name] for name in outputs] if got is None else got
        for name, theirs, ours in zip(outputs, listed(got), listed(wanted), strict=True):
            # An eigenvector has no one sign, and those of a repeated eigenvalue no one direction.
            if name == "vectors" or ours.size == 0:
                continue
            scale = np.abs(ours[np.isfinite(ours)]).max(initial=1)
            theirs = theirs.numpy().reshape(ours.shape)
            np.testing.assert_allclose(theirs, ours, rtol=0, atol=tolerance(given) * scale)
            compared += 1
    assert compared > 0


def listed(results):
    return results if isinstance(results, tuple | list) else [results]


def tolerance(given):
    """Two sound solvers differ by the matrix's condition times the rounding."""
    if "l" in given:
        return 1e-12 * float(torch.linalg.cond(given["l"].tril())) ** 2
    return 1e-12 * (float(torch.linalg.cond(given["a"].tril())) if list(given) == ["a"] else 1)
