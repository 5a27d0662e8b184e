"""What Triton and torch.compile choose for a kernel must neither hide a fault nor invent one."""

import torch
import triton
import triton.language as tl


@triton.jit
def total(x, y, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(y, tl.sum(tl.load(x + i, i < n, 0)))


@triton.jit
def add_one(x, y, stored):
    i = tl.arange(0, 128)
    tl.store(y + i, tl.load(x + i) + 1, i < stored)


@triton.jit
def count(y):
    tl.atomic_add(y, 1.0)


def test_planted_configuration():
    x, y = torch.ones(100, device="cuda"), torch.empty(1, device="cuda")
    sums = []
    for _ in range(6):
        configurations = [triton.Config({"BLOCK": block}) for block in (64, 128, 256)]
        triton.autotune(configurations, key=[])(total)[(1,)](x, y, 100)
        sums.append(y.item())
    assert sums != [64] * 6


@triton.jit
def scale(tensors, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(tensors[1] + i, 2 * tl.load(tensors[0] + i, i < 128), i < 128)


def scaled(x, y, blocks):
    configurations = [triton.Config({"BLOCK": block}) for block in blocks]
    triton.autotune(configurations, key=[])(scale)[(2,)]((x, y))
    return y.sum().item()


def test_planted_half_of_an_output_of_zeros():
    x = torch.ones(128, device="cuda")
    assert {scaled(x, torch.zeros_like(x), [32, 64, 128]) for _ in range(6)} != {128}


def test_planted_tuning_in_place():
    x = torch.ones(128, device="cuda")
    assert scaled(x, x, [64, 128]) == 256


def test_planted_reuse():
    def step(x, stored):
        y = torch.empty_like(x)
        add_one[(1,)](x, y, stored)
        return y

    compiled = torch.compile(lambda x: step(step(x * 2, 128), 127) * 2, fullgraph=True)
    compiled(torch.ones(128, device="cuda")).cpu()


def test_an_atomic_on_half_a_word():
    y = torch.zeros(1, device="cuda", dtype=torch.bfloat16)
    count[(3,)](y)
    assert y.item() == 3
