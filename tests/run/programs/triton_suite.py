"""A user's tests of Triton kernels. Those named `planted` have a fault that they do not assert."""

import pytest
import torch
import triton
import triton.language as tl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@triton.jit
def twice(x, y, loaded, stored, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, i < loaded)  # overrun
    tl.store(y + i, 2 * values, i < stored)  # unwritten


@triton.jit
def last_wins(y):
    tl.store(y, tl.program_id(0).to(tl.float32))  # race


def doubled(x, loaded=100, stored=100):
    y = torch.empty_like(x)
    twice[(1,)](x, y, loaded, stored, BLOCK=128)  # launch
    return y


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return doubled(x)

    @staticmethod
    def backward(context, gradient):
        return doubled(gradient.contiguous())


@pytest.fixture
def x():
    return torch.randn(100, device="cuda")


def test_planted_overrun(x):
    doubled(x, loaded=101)


def test_planted_race(x):
    last_wins[(4,)](x)


def test_planted_unwritten(x):
    (doubled(x, stored=99).half() + 1).sum().item()


HIDING = {
    "sort": (torch.float32, lambda y: y.sort()[0][:5]),
    "topk": (torch.float16, lambda y: y.topk(3, largest=False)[0]),
    "count": (torch.float32, torch.count_nonzero),
    "histogram": (torch.float32, lambda y: y.histc(4, 1, 2)),
    "min": (torch.int32, torch.min),
    "max": (torch.int32, lambda y: torch.cat([y[99:], y.new_tensor([2**31 - 2])]).max()),
    "difference": (torch.int64, lambda y: y[98] - y[99]),
}


@pytest.mark.parametrize("name", HIDING)
def test_planted_hidden(x, name):
    dtype, op = HIDING[name]
    op(doubled(10 * x, stored=98).to(dtype)).cpu()


def test_forward_and_backward(x):
    Twice.apply(x.requires_grad_()).square().sum().backward()
    torch.testing.assert_close(x.grad.cpu(), 8 * x.detach().cpu())


def test_unwritten_elements_may_be_dropped(x):
    y = doubled(x, stored=50)
    kept = torch.arange(100, device="cuda") < 50
    expected = torch.where(kept, 2 * x, 0)
    assert torch.equal(y.double()[:50].cpu(), expected[:50].double().cpu())
    assert torch.equal(torch.where(kept, y.relu() - (-y).relu(), 0), expected)
    assert torch.equal(y[kept], expected[:50])
    assert torch.equal(y.clone().masked_fill_(~kept, 0), expected)
    assert torch.equal(y.index_select(0, kept.nonzero()[:, 0]), expected[:50])
    assert torch.equal(y.view(2, 50).sort()[0][0], expected[:50].sort()[0])
    assert torch.equal(y.int().view(2, 50).amin(1)[0], expected[:50].int().min())
    assert torch.equal(y.int() * kept, expected.int())
    keys = x.view(1, 10, 10)
    attention = torch.nn.functional.scaled_dot_product_attention
    assert attention(y.view(1, 10, 10), keys, keys)[0, :5].isfinite().all()
    y[50:] = 0
    assert torch.equal(y, expected)


def test_autotuning(x):
    configurations = [triton.Config({"BLOCK": block}) for block in (32, 64, 128)]
    tuned = triton.autotune(configurations, key=[], cache_results=True)(twice)
    y = torch.empty_like(x)
    tuned[lambda meta: (triton.cdiv(100, meta["BLOCK"]),)](x, y, 100, 100)
    assert torch.equal(y, 2 * x)


def test_planted_configuration(x):
    configurations = [triton.Config({"BLOCK": block}) for block in (128, 64, 256)]
    y = torch.empty_like(x)
    triton.autotune(configurations, key=[])(twice)[(1,)](x, y, 100, 100)
    assert torch.equal(y, 2 * x)
