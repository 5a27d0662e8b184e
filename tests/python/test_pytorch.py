"""PyTorch, which nobody here wrote, against the contracts and the references."""

import functools
from pathlib import Path

import kassay
import numpy as np
import pytest
import torch
from forms import listed
from kassay import _core
from pytorch_ops import IN_HALVES, OPS, is_real


@pytest.mark.parametrize("op", OPS)
def test_it_passes_the_contract(op, on_gpu):
    function, keys = OPS[op]
    for dtype in keys.get("dtypes", _core.op_info(op).dtypes):
        own = keys | {"dtypes": [dtype]} | ({"compute": dtype} if op in IN_HALVES else {})
        arrays = "torch:cuda" if on_gpu else "torch"
        result = kassay.check(op, function, arrays=arrays, raises=False, **own)
        # A known fault need not show in every type and on every device.
        results = result.report["results"]
        assert not any("case" in one.get("failure", {}) for one in results), result.text
        assert results[0]["cases"] > 0, result.text
        # Arithmetic in a half type has no useful bound on some sums over thousands of keys.
        if op != "attention_backward" or dtype == "f32":
            assert not result.report["verdict"]["gaps"], result.text


def test_where_it_is_wrong():
    minus_zero = torch.tensor([-0.0])
    assert (minus_zero**-0.5).item() == -np.inf
    assert kassay.reference.pow_scalar(minus_zero, value=-0.5).item() == np.inf

    ones = torch.ones(1, 1, 2, 1)
    unseen = torch.tensor([1, np.nan]).view(1, 1, 2, 1)
    results = OPS["attention"][0](q=ones[:, :, :1], k=ones, v=unseen, scale=1.0, causal=True)
    assert results["y"].isnan().all()
    assert kassay.reference.attention(ones[:, :, :1], ones, unseen, causal=True).item() == 1

    with pytest.raises(IndexError):
        none = torch.ones(0)
        OPS["batch_norm"][0](x=torch.ones(1, 0, 1), mean=none, variance=none, eps=1e-5, beta=none)


TIED = {("top_k", "indices"), ("moe_route", "indices")}


def in_f64(value):
    return value.to(torch.float64, copy=True) if is_real(value) else value


@pytest.mark.parametrize("op", OPS)
def test_it_agrees_with_the_reference_in_f64(op):
    function, keys = OPS[op]
    (folder := Path("calls").resolve()).mkdir()
    keys = {key: value for key, value in keys.items() if key not in ("expect", "dtypes", "as_")}

    @functools.wraps(function)
    def recording(**given):
        # It runs in a worker.
        call = {name: in_f64(value) for name, value in given.items()}
        torch.save(call, folder / f"{len(list(folder.iterdir())):05}")
        return function(**given)

    kassay.check(op, recording, arrays="torch", fuzz=60, jobs=1, raises=False, **keys)
    calls = [torch.load(file) for file in sorted(folder.iterdir())]
    written = [one for one in _core.op_info(op).operands if one.is_output]
    outputs = keys.get("outputs") or [one.name for one in written if not one.optional]
    outputs = outputs or [one.name for one in written]
    inputs = [one.name for one in _core.op_info(op).operands if one.is_input]
    compared = 0
    for given in calls:
        # Values near 1, where neither side loses digits to conditioning. The suite has the others.
        reals = [one for one in map(given.get, inputs) if is_real(one)]
        if not all(one.numel() > 0 and 1e-2 < one.abs().max() < 20 for one in reals):
            continue
        largest = max([1, *(one.abs().max().item() for one in reals)])
        if "eps" in given and "dy" in given and given["x"].std(-1, correction=0).min() < 0.05:
            continue
        if op.endswith("attention_backward"):
            # PyTorch computes these again, and they were rounded to f32.
            forward = {name: one for name, one in given.items() if name not in ("y", "lse", "dy")}
            attend = getattr(kassay.reference, op.removesuffix("_backward"))
            given["y"], given["lse"] = attend(**forward, outputs=["y", "lse"])
        given = keys.get("fixed", {}) | given
        wanted = getattr(kassay.reference, op)(**given, outputs=outputs)
        got = function(**{name: one for name, one in given.items() if name in calls[0]})
        for name, ours in zip(outputs, listed(wanted), strict=True):
            # An eigenvector has no one sign, and those of a repeated eigenvalue no one direction.
            # Equals may come in any order.
            if name == "vectors" or (op, name) in TIED or ours.size == 0:
                continue
            scale = np.abs(ours[np.isfinite(ours)]).max(initial=largest)
            theirs = got[name].numpy().reshape(ours.shape)
            np.testing.assert_allclose(theirs, ours, rtol=0, atol=tolerance(given) * scale)
            compared += 1
    assert compared > 0


def tolerance(given):
    """Two sound solvers differ by the matrix's condition times the rounding."""
    if "l" in given:
        return 1e-12 * float(torch.linalg.cond(given["l"].tril())) ** 2
    return 1e-12 * (float(torch.linalg.cond(given["a"].tril())) if list(given) == ["a"] else 1)
