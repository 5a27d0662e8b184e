"""Triton's matrix product and fused attention on Hopper. Prints a digest of each exact result."""

import hashlib
import sys

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def product(a, b, c, m, n, k, how: tl.constexpr):
    top, left = tl.program_id(0) * 128, tl.program_id(1) * 128
    rows, columns, terms = top + tl.arange(0, 128), left + tl.arange(0, 128), tl.arange(0, 64)
    if how == "device":
        a = tl.make_tensor_descriptor(a, [m, k], [k, 1], [128, 64])
        b = tl.make_tensor_descriptor(b, [n, k], [k, 1], [128, 64])
        c = tl.make_tensor_descriptor(c, [m, n], [n, 1], [128, 128])
    sums = tl.zeros((128, 128), tl.float32)
    for start in range(0, k, 64):
        if how == "pointers":
            inside = (start + terms < k)[None, :]
            x = tl.load(a + rows[:, None] * k + start + terms, inside & (rows < m)[:, None], 0.0)
            y = tl.load(
                b + columns[:, None] * k + start + terms, inside & (columns < n)[:, None], 0.0
            )
        else:
            x, y = a.load([top, start]), b.load([left, start])
        sums = tl.dot(x, y.T, sums)
    if how == "pointers":
        inside = (rows < m)[:, None] & (columns < n)[None, :]
        tl.store(c + rows[:, None] * n + columns, sums.to(tl.bfloat16), inside)
    else:
        c.store([top, left], sums.to(tl.bfloat16))


@triton.jit
def attention(q, k, v, y, n, how: tl.constexpr):
    top = tl.program_id(0) * 64
    span = tl.arange(0, 64)
    tile = span[:, None] * 64 + span
    if how == "device":
        q = tl.make_tensor_descriptor(q, [n, 64], [64, 1], [64, 64])
        k = tl.make_tensor_descriptor(k, [n, 64], [64, 1], [64, 64])
        v = tl.make_tensor_descriptor(v, [n, 64], [64, 1], [64, 64])
    queries = tl.load(q + top * 64 + tile) if how == "pointers" else q.load([top, 0])
    largest = tl.full((64,), -1e30, tl.float32)
    total = tl.zeros((64,), tl.float32)
    sums = tl.zeros((64, 64), tl.float32)
    for start in range(0, top + 64, 64):
        keys = tl.load(k + start * 64 + tile) if how == "pointers" else k.load([start, 0])
        scores = tl.dot(queries, keys.T) * 0.18
        scores = tl.where(top + span[:, None] >= start + span, scores, -1e30)
        larger = tl.maximum(largest, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - larger[:, None]), tl.exp2(largest - larger)
        values = tl.load(v + start * 64 + tile) if how == "pointers" else v.load([start, 0])
        sums = tl.dot(weights.to(values.dtype), values, sums * decay[:, None])
        largest, total = larger, total * decay + tl.sum(weights, 1)
    tl.store(y + top * 64 + tile, sums / total[:, None])


def drawn(rows, columns, dtype):
    return ((torch.randint(-4096, 4096, (rows, columns)) / 2048).to(dtype)).cuda()


def described(tensors, how, boxes):
    if how != "host":
        return tensors
    return [TensorDescriptor.from_tensor(*pair) for pair in zip(tensors, boxes, strict=True)]


def try_product(dtype, how, warps=4, blocks=1):
    m, n, k = 200, 272, 400
    a, b = drawn(m, k, dtype), drawn(n, k, dtype)
    c = torch.empty(m, n, dtype=torch.bfloat16, device="cuda")
    operands = described([a, b, c], how, [[128, 64], [128, 64], [128, 128]])
    options = {"num_warps": warps, "num_stages": 3, "num_ctas": blocks}
    product[2, 3](*operands, m, n, k, how, **options)
    torch.testing.assert_close(
        c.cpu().float(), a.cpu().float() @ b.cpu().float().T, atol=0.5, rtol=0.01
    )
    return hashlib.sha256(c.cpu().view(torch.int16).numpy().tobytes()).hexdigest()[:16]


def try_attention(dtype, how):
    n = 256
    tensors = [drawn(n, 64, dtype) for _ in range(3)]
    y = torch.empty(n, 64, device="cuda")
    attention[(n // 64,)](*described(tensors, how, [[64, 64]] * 3), y, n, how, num_stages=2)
    q, k, v = (tensor.cpu().float() for tensor in tensors)
    scores = (q @ k.T * 0.18 * 0.693147).masked_fill(torch.ones(n, n).triu(1) > 0, -1e30)
    torch.testing.assert_close(y.cpu(), scores.softmax(1) @ v, atol=0.1, rtol=0.05)
    return "close"


TRIALS = [
    (trial, dtype, how)
    for trial in (try_product, try_attention)
    for dtype in (torch.bfloat16, torch.float8_e4m3fn)
    for how in ("pointers", "host", "device")
] + [
    (try_product, torch.float8_e5m2, "pointers", 8),
    (try_product, torch.float32, "pointers", 8),
    (try_product, torch.float16, "pointers", 4, 2),
]

if __name__ == "__main__":
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    for index in map(int, sys.argv[1:]) if sys.argv[1:] else range(len(TRIALS)):
        trial, *arguments = TRIALS[index]
        torch.manual_seed(index)
        print(trial.__name__, *arguments, trial(*arguments), flush=True)
