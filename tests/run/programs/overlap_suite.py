"""Work that may overlap, with a tensor freed in between. Those named `planted` do not wait."""

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def add_one(x, y, WAITS: tl.constexpr):
    i = tl.arange(0, 128)
    if WAITS:
        tl.extra.cuda.gdc_wait()
    tl.store(y + i, tl.load(x + i) + 1)


def chain(between=lambda y, side: None, waits=False, dependent=False):
    x = torch.ones(128, device="cuda")
    y, z = torch.empty_like(x), torch.empty_like(x)
    side = torch.cuda.current_stream() if dependent else torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        add_one[(1,)](x, y, False)
    between(y, side)
    del x
    add_one[(1,)](y, z, waits, launch_pdl=dependent)
    assert z.tolist() == [3] * 128


def on_side(op):
    def between(y, side):
        with torch.cuda.stream(side):
            op(y)

    return between


WAITS = {
    "event": lambda y, side: torch.cuda.current_stream().wait_stream(side),
    "item": on_side(lambda y: y.sum().item()),
    "equal": on_side(lambda y: torch.equal(y, y + 0)),
    "nonzero": on_side(torch.nonzero),
    "mask": on_side(lambda y: y[y > 0]),
}


@pytest.mark.parametrize("name", WAITS)
def test_streams(name):
    chain(WAITS[name])


def test_planted_streams():
    chain(on_side(lambda y: y[torch.arange(3, device="cuda")]))


def test_dependent_launch():
    chain(waits=True, dependent=True)


def test_planted_dependent_launch():
    chain(dependent=True)


OPS = {
    "sum": lambda x: x + 1,
    "conversion": lambda x: (x.half() + 1).float(),
    "first result": lambda x: (x + 1).sort()[0],
}


def after_an_op(name, waits):
    y = OPS[name](torch.ones(128, device="cuda"))
    z = torch.empty_like(y)
    add_one[(1,)](y, z, waits, launch_pdl=True)
    assert z.tolist() == [3] * 128


@pytest.mark.parametrize("name", OPS)
def test_after(name):
    after_an_op(name, waits=True)


@pytest.mark.parametrize("name", OPS)
def test_planted_after(name):
    after_an_op(name, waits=False)
