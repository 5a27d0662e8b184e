"""Small Triton functions as users write them. `fault` plants one in an otherwise sound kernel."""

import torch
import triton
import triton.language as tl


@triton.jit
def _norm(x, w, y, rstd, stride, cols, eps, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    row = tl.program_id(0)
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, cols - (cols > BLOCK) * (FAULT == "tail"), BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + row * stride + at, at < cols, other=0.0)
        if FAULT != "narrow squares":
            values = values.to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / cols + eps)
    tl.store(rstd + row * (FAULT != "race"), scale)
    for start in range(0, cols, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + row * stride + at, at < cols)
        weights = tl.load(w + at, (at < cols) | (FAULT == "mask"))
        tl.store(y + row * cols + at, (values * scale).to(values.dtype) * weights, at < cols)


@triton.jit
def _norm_backward(x, w, dy, rstd, dx, cols, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    row = tl.program_id(0)
    at = tl.arange(0, BLOCK)
    scale = tl.load(rstd + row)
    unit = tl.load(x + row * cols + at, at < cols, other=0.0) * scale
    given = tl.load(dy + row * cols + at, at < cols, other=0.0).to(tl.float32)
    given *= tl.load(w + at, at < cols, other=0.0)
    mean = tl.sum(given * unit) / (cols + (FAULT == "gradient"))
    tl.store(dx + row * cols + at, (given - unit * mean) * scale, at < cols)


def _forward(x, w, eps, fault):
    if x.stride(1) != 1 and fault != "strides":
        x = x.contiguous()
    rows, cols = x.shape
    y, rstd = x.new_empty(rows, cols), x.new_empty(rows, dtype=torch.float32)
    _norm[(rows,)](x, w, y, rstd, x.stride(0), cols, eps, BLOCK=256, FAULT=fault)
    return y, rstd


def rms_norm(x, w, eps=1e-6, fault=""):
    return _forward(x, w, eps, fault)[0]


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context, x, w, eps=1e-6, fault=""):
        y, rstd = _forward(x, w, eps, "")
        context.save_for_backward(x, w, rstd)
        context.fault = fault
        return y

    @staticmethod
    def backward(context, dy):
        x, w, rstd = context.saved_tensors
        x, (rows, cols), fault = x.contiguous(), x.shape, context.fault
        dx, block = torch.empty_like(x), max(triton.next_power_of_2(cols), 128)
        dw = (dy.float() * x * rstd[:, None]).sum(0).to(w.dtype)
        dy = dy if fault == "upstream strides" else dy.contiguous()
        _norm_backward[(rows,)](x, w, dy, rstd, dx, cols, BLOCK=block, FAULT=fault)
        return dx, dw, None, None


@triton.jit
def _scale(x, y, count, factor, BLOCK: tl.constexpr, COVERED: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, COVERED)
    tl.store(y + at, tl.load(x + at, at < count) * factor, at < count)


def scale(x, factor=3.0, out=None):
    out = torch.empty_like(x) if out is None else out
    _scale[(triton.cdiv(x.numel(), 128),)](x, out, x.numel(), factor, BLOCK=128, COVERED=128)
    return out


@triton.jit
def _lower(x, y, count):
    at = tl.arange(0, 16)
    last = tl.load(x + count - 1)
    values = tl.load(x + at, at < count, other=-float("inf"))
    tl.store(x + at, values - tl.max(values), at < count)
    tl.store(y, last)


def lower_and_take_last(x):
    y = x.new_empty(())
    _lower[(1,)](x, y, len(x))
    return y


def tuned_scale(*covered):
    """Each configuration has blocks of 128 elements, and covers so many of them."""
    configurations = [triton.Config({"BLOCK": 128, "COVERED": one}) for one in covered]
    kernel = triton.autotune(configurations, key=["count"])(_scale)

    def function(x, out=None):
        out = torch.empty_like(x) if out is None else out
        kernel[(triton.cdiv(x.numel(), 128),)](x, out, x.numel(), 3.0)
        return out

    return function


@triton.jit
def _scale_in_blocks(x, y, count, EVEN: tl.constexpr, BLOCK: tl.constexpr):
    for start in range(0, count // BLOCK * BLOCK if EVEN else count, BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(y + at, tl.load(x + at, at < count) * 3, at < count)


def scale_if_even(asked, blocks):
    """It takes any multiple of `asked` for whole blocks."""
    configurations = [triton.Config({"BLOCK": one}) for one in blocks]
    kernel = triton.autotune(configurations, key=["count"])(_scale_in_blocks)

    def function(x):
        y = torch.zeros_like(x)
        kernel[(1,)](x, y, len(x), len(x) % asked == 0)
        return y

    return function


@triton.jit
def _attend(q, k, v, y, tokens, SIZE: tl.constexpr, CAUSAL: tl.constexpr, FAULT: tl.constexpr):
    plane = tl.program_id(1) * tokens * SIZE
    rows, lanes = tl.program_id(0) * 32 + tl.arange(0, 32), tl.arange(0, SIZE)
    own = plane + rows[:, None] * SIZE + lanes
    queries = tl.load(q + own, rows[:, None] < tokens, other=0.0)
    top, total = tl.full([32], -float("inf"), tl.float32), tl.zeros([32], tl.float32)
    sums = tl.zeros([32, SIZE], tl.float32)
    for start in range(0, tokens, 32):
        cols = start + tl.arange(0, 32)
        at, inside = plane + cols[:, None] * SIZE + lanes, cols[:, None] < tokens
        keys, values = tl.load(k + at, inside, other=0.0), tl.load(v + at, inside, other=0.0)
        scores = tl.dot(queries, tl.trans(keys), input_precision="ieee") * SIZE**-0.5
        seen = (cols[None, :] < tokens) | (FAULT == "mask")
        if CAUSAL:
            seen &= cols[None, :] <= rows[:, None]
        scores = tl.where(seen, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        total, top = total * fade + tl.sum(weights, 1), higher
        if FAULT != "rescaling":
            sums *= fade[:, None]
        sums += tl.dot(weights.to(values.dtype), values, input_precision="ieee")
    tl.store(y + own, sums / total[:, None], rows[:, None] < tokens)


def attention(q, k, v, causal=False, fault=""):
    q, k, v = (one.contiguous() for one in (q, k, v))
    y, (batch, heads, tokens, size) = torch.empty_like(q), q.shape
    _attend[(triton.cdiv(tokens, 32), batch * heads)](q, k, v, y, tokens, size, causal, fault)
    return y


@triton.jit(do_not_specialize=["m", "n", "k"])
def _multiply(a, b, c, m, n, k, PRECISION: tl.constexpr, NARROW: tl.constexpr):
    rows = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None]
    cols = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    sums = tl.zeros([32, 32], tl.float32)
    for start in range(0, k, 16):
        at = start + tl.arange(0, 16)
        left = tl.load(a + rows * k + at[None, :], (rows < m) & (at[None, :] < k), other=0.0)
        right = tl.load(b + at[:, None] * n + cols, (cols < n) & (at[:, None] < k), other=0.0)
        sums = tl.dot(left, right, sums, input_precision=PRECISION)
        if NARROW:
            sums = sums.to(left.dtype).to(tl.float32)
    tl.store(c + rows * n + cols, sums, (rows < m) & (cols < n))


def matmul(a, b, precision="ieee", narrow=False):
    assert a.is_contiguous() and b.is_contiguous(), "pack them first"
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    _multiply[(triton.cdiv(m, 32), triton.cdiv(n, 32))](a, b, c, m, n, k, precision, narrow)
    return c


@triton.jit(do_not_specialize=["m", "n"])
def _multiply_in_turn(a, b, c, m, n, CLEARS: tl.constexpr):
    across, at = tl.cdiv(n, 128), tl.arange(0, 16)
    sums = tl.zeros([128, 128], tl.float32)
    for tile in range(tl.program_id(0), tl.cdiv(m, 128) * across, tl.num_programs(0)):
        rows = tile // across * 128 + tl.arange(0, 128)[:, None]
        cols = tile % across * 128 + tl.arange(0, 128)[None, :]
        left = tl.load(a + rows * 16 + at[None, :], rows < m, other=0.0)
        right = tl.load(b + at[:, None] * n + cols, cols < n, other=0.0)
        sums = tl.dot(left, right) if CLEARS else tl.dot(left, right, sums)
        tl.store(c + rows * n + cols, sums, (rows < m) & (cols < n))


def persistent_matmul(a, b, clears=True):
    """For 16 terms."""
    c = a.new_empty(len(a), b.shape[1])
    blocks = torch.cuda.get_device_properties(0).multi_processor_count
    _multiply_in_turn[(blocks,)](a, b, c, *c.shape, clears)
    return c


@triton.jit
def _log_in_place(x, n, BLOCK: tl.constexpr):
    for first in range(0, n, BLOCK):
        at = first + tl.arange(0, BLOCK)
        tl.store(x + at, tl.log(tl.load(x + at, at < n, 1.0)), at < n)


def log_in_place(x):
    """Three of its four warps load copies, branch on them, and store nothing."""
    _log_in_place[(1,)](x, len(x), 32)
    return x
