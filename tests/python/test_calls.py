"""`kassay.reference` and `kassay.kernels`."""

import kassay
import numpy as np
import pytest
import torch
from torch.nn import functional


def test_a_reference_takes_arrays_as_they_come():
    x = np.random.default_rng(0).normal(size=(2, 3, 5))
    y, rstd = kassay.reference.layer_norm(np.asfortranarray(x), eps=0.1, outputs=["y", "rstd"])
    np.testing.assert_allclose(rstd, 1 / np.sqrt(x.var(axis=2).flatten() + 0.1), rtol=1e-14)
    assert y.shape == x.shape
    np.testing.assert_allclose(kassay.reference.softmax([0, np.log(3)]), [0.25, 0.75])
    assert kassay.reference.add([[1, 2], [3, 4], [5, 6]], [10, 20, 30]).tolist()[2] == [35, 36]
    assert kassay.reference.split_heads(np.zeros((1, 4, 6)), heads=2).shape == (1, 2, 4, 3)
    assert kassay.reference.fill(rows=1, cols=2, value=0.1).tolist() == [[0.1, 0.1]]


def test_kernels_run_where_the_arrays_are(on_gpu):
    device = "cuda" if on_gpu else "cpu"
    x = torch.randn(2, 3, 70, device=device).bfloat16()
    y = kassay.kernels.softmax(x)
    assert (y.dtype, y.device) == (x.dtype, x.device)
    torch.testing.assert_close(y, x.softmax(2))

    logits = torch.randn(5, 40, device=device)[:, :33]
    target = torch.tensor([0, 32, 7, 7, 1], device=device)
    wanted = functional.cross_entropy(logits, target, reduction="none")
    torch.testing.assert_close(kassay.kernels.cross_entropy(logits, target), wanted)

    total = torch.ones(1, device=device)
    kassay.kernels.sum_squares(torch.ones(20000, device=device), y=total, accumulate=True)
    assert total.item() == 20001
    assert kassay.kernels.neg(np.ones(3, np.float16)).tolist() == [-1, -1, -1]


def test_kernels_take_pytorchs_quantised_types(on_gpu):
    device = "cuda" if on_gpu else "cpu"
    x = torch.randn(3, 32, device=device).half()
    q, scale = kassay.kernels.quantize(
        x, format="e5m2", fixed_scale=True, scale=x.new_ones(3).float()
    )
    assert (q.dtype, scale.tolist()) == (torch.float8_e5m2, [1, 1, 1])
    assert torch.equal(q.float(), x.to(torch.float8_e5m2).float())

    # Each word holds the codes 8 to 15, and the zero is 8.
    words = torch.full((4, 8), 0xFEDCBA98 - 2**32, dtype=torch.int32, device=device)
    y = kassay.kernels.matmul_int4(torch.ones_like(x), words, x.new_ones(1, 8))
    assert y.unique().tolist() == [4 * sum(range(8))]

    places = torch.tensor([[2, -1, 0]], device=device)
    torch.testing.assert_close(kassay.kernels.moe_combine(x, places=places)[0], x[2] + x[0])


@pytest.mark.parametrize("functions", [kassay.reference, kassay.kernels])
def test_bad_calls_are_refused_by_name(functions):
    x = np.ones((2, 6), np.float32)
    with pytest.raises(AttributeError, match="did you mean 'softmax'"):
        functions.sofmax(x)
    with pytest.raises(
        ValueError, match=r"gamma has the shape \[2\], and must have \[cols\] = \[6\]"
    ):
        functions.layer_norm(x, x[0, :2])
    with pytest.raises(ValueError, match="did you mean 'eps'"):
        functions.layer_norm(x, epss=1)
    with pytest.raises(ValueError, match="do not tell heads"):
        functions.rope(x)
    with pytest.raises(ValueError, match="needs b"):
        functions.add(x)
