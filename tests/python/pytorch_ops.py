"""Each op that PyTorch has, as its own function or its own autograd.

A `where` is a precondition that PyTorch checks itself, or bounds the time of a slow form. An
`expect` is a place where it is wrong, and docs/python.md lists those.
"""

import functools
import inspect

import torch
from torch.nn import functional as F

aten = torch.ops.aten
torch.backends.cudnn.allow_tf32 = False
OPS = {}
# In f16 and bf16, these round a parameter or a partial result to that type.
IN_HALVES = {
    "add_scalar",
    "attention_backward",
    "avg_pool2d_backward",
    "axpby",
    "batch_norm_backward",
    "col2im2d",
    "max_pool2d_backward",
    "pow_scalar",
    "scatter_add_rows",
    "sigmoid_backward_from_output",
    "softmax_backward",
    "tanh_backward_from_output",
}


def has(op, function, **keys):
    OPS[op] = (function, keys)


def form(**keys):
    return lambda function: has(function.__name__, function, **keys)


def wide(x):
    """PyTorch's results have their inputs' type, and ours are f32 for sums and statistics."""
    return None if x is None else x.to(torch.promote_types(x.dtype, torch.float32))


def gradients(forward, inputs, upstream):
    leaves = [one.detach().requires_grad_() for one in inputs]
    found = torch.autograd.grad(forward(*leaves), leaves, upstream)
    return found if len(found) > 1 else found[0]


def with_backward(op, forward, backward_keys=None, **keys):
    """For x -> y, with any parameters."""
    has(op, forward, **keys)

    @functools.wraps(forward)
    def backward(x, dy, **settings):
        return gradients(functools.partial(forward, **settings), [x], dy)

    x, *settings = inspect.signature(forward).parameters.values()
    backward.__signature__ = inspect.Signature([x, x.replace(name="dy"), *settings])
    has(f"{op}_backward", backward, **(keys if backward_keys is None else backward_keys))


def binary(function):
    def run(a, b, a_shape, b_shape, rows, cols):
        a, b = (x[:, None] if shape == "col" else x for x, shape in ((a, a_shape), (b, b_shape)))
        return function(a, b).expand(rows, cols)

    return run


# Elementwise.
with_backward("gelu", lambda x: F.gelu(x, approximate="tanh"))
with_backward("silu", lambda x: F.silu(x))
with_backward("relu", lambda x: x.relu())
with_backward("leaky_relu", lambda x, slope: F.leaky_relu(x, slope))
with_backward("softplus", lambda x: F.softplus(x, threshold=40))
with_backward("log", lambda x: x.log())
# Autograd works from the rounded output of these, which is another op in half types.
with_backward("tanh", lambda x: x.tanh(), {"dtypes": ["f32"]})
with_backward("sigmoid", lambda x: x.sigmoid(), {"dtypes": ["f32"]})
with_backward("exp", lambda x: x.exp(), {"dtypes": ["f32"]})
with_backward("sqrt", lambda x: x.sqrt(), {"dtypes": ["f32"]})
has("tanh_backward_from_output", lambda y, dy: aten.tanh_backward(dy, y))
has("sigmoid_backward_from_output", lambda y, dy: aten.sigmoid_backward(dy, y))
for name in ("add", "sub", "mul", "div", "pow"):
    has(name, binary(getattr(torch, name)))
has("neg", lambda x: -x)
has("scale", lambda x, value: x * value)
has("add_scalar", lambda x, value: x + value)
ROOTS = {
    "check": "value",
    "where": "value == 0.5 || value == -0.5",
    "reason": "roots of -0 and -inf",
}
has("pow_scalar", lambda x, value: x**value, expect=[ROOTS])
has("fill", lambda y, value: y.fill_(value), where="value <= 65504 && value >= -65504")
has("cast", lambda x, y: y.copy_(x), as_={"y": "bf16"})
has("axpby", lambda x, y, alpha: y.add_(x, alpha=alpha))

# Layout.
has("broadcast", lambda x, rows, cols: x.expand(rows, cols).contiguous())
has("diagonal", lambda x: x.diagonal())
has("transpose", lambda x: x.T.contiguous())
has("gather_rows", lambda x, index: x.index_select(0, index))
has("scatter_rows", lambda x, index, y: y.index_copy_(0, index, x))
has("split_complex", lambda x, cols: x.split([cols, cols], 1))
has("join_complex", lambda re, im: torch.cat([re, im], 1))
has("merge_heads", lambda x: x.transpose(1, 2).flatten(2))
has("split_heads", lambda x, heads, head_size: x.unflatten(2, (heads, head_size)).transpose(1, 2))
has(
    "scatter_add_rows",
    lambda x, index, table_rows, cols: x.new_zeros(table_rows, cols).index_add_(0, index, x),
)


@form()
def copy_cols(x, y, x_start, y_start):
    y[:, y_start:].copy_(x[:, x_start:])


@form(where="stride5 >= 0 && stride6 >= 0 && stride7 >= 0", fixed={f"size{i}": 1 for i in range(5)})
def strided_copy(x, size5, size6, size7, stride5, stride6, stride7, start):
    view = x.as_strided(
        [size5, size6, size7], [stride5, stride6, stride7], x.storage_offset() + start
    )
    return view.flatten()


# Reductions.
has("sum_axis", lambda x: x.sum(1, dtype=wide(x).dtype))
has("row_dot", lambda a, b: torch.linalg.vecdot(wide(a), wide(b)))
has("col_dot", lambda a, b: torch.linalg.vecdot(wide(a), wide(b), dim=0))
has("dot", lambda a, b: wide(a).flatten() @ wide(b).flatten())
has("sum_squares", lambda x: wide(x).square().sum())
has("normalize_rows", lambda x, eps: F.normalize(wide(x), eps=eps))
has("normalize_frobenius", lambda x, eps: F.normalize(wide(x), dim=(0, 1), eps=eps))

# Norms.
has(
    "layer_norm",
    lambda x, eps, gamma=None, beta=None: F.layer_norm(x, x.shape[1:], gamma, beta, eps),
)
has("rms_norm", lambda x, eps, gamma=None: F.rms_norm(x, x.shape[1:], gamma, eps))
has("batch_norm_stats", lambda x: torch.var_mean(wide(x), (0, 2), correction=0)[::-1])


@form()
def layer_norm_backward(x, gamma, dy, eps):
    inputs = [wide(x), wide(gamma), torch.zeros_like(wide(gamma))]
    return gradients(lambda x, g, b: F.layer_norm(x, x.shape[1:], g, b, eps), inputs, wide(dy))


@form()
def rms_norm_backward(x, gamma, dy, eps):
    return gradients(
        lambda x, g: F.rms_norm(x, x.shape[1:], g, eps), [wide(x), wide(gamma)], wide(dy)
    )


@form(expect=[{"check": "status", "where": "channels == 0", "reason": "it raises"}])
def batch_norm(x, mean, variance, eps, gamma=None, beta=None):
    return F.batch_norm(x, mean, variance, wide(gamma), wide(beta), eps=eps)


@form(where="batch * channels * pixels > 0")
def batch_norm_backward(x, mean, variance, gamma, dy, eps, frozen):
    saved = (mean, (variance + eps).rsqrt())
    return aten.native_batch_norm_backward(
        dy, x, wide(gamma), mean, variance, *saved, not frozen, eps, [True] * 3
    )


# Softmax and losses.
has("softmax", lambda x: x.softmax(1), assume=["live_rows"])
has("softmax_backward", lambda y, dy: aten._softmax_backward_data(dy, y, 1, y.dtype))
has(
    "cross_entropy",
    lambda logits, target: F.cross_entropy(wide(logits), target, reduction="none"),
    assume=["live_rows"],
)


@form(outputs=["loss", "dx"])
def bce_with_logits(x, target):
    loss = functools.partial(F.binary_cross_entropy_with_logits, target=wide(target))
    return loss(wide(x)), gradients(loss, [wide(x)], None)


@form(outputs=["loss", "dx"])
def masked_loss(x, target, norm):
    loss = functools.partial(
        F.l1_loss if norm == "l1" else F.mse_loss, target=wide(target), reduction="sum"
    )
    return loss(wide(x)), gradients(loss, [wide(x)], None)


# Windows.
IMAGES = "channels > 0 && out_height > 0 && out_width > 0"


def pairs(settings, *names):
    return [(settings[f"{name}_h"], settings[f"{name}_w"]) for name in names]


def windowed(op, operands, names, function, **keys):
    """`function` gets the operands, and then a pair for each of `names`."""
    settings = [f"{name}_{axis}" for name in names for axis in "hw"]

    def run(**given):
        return function(*(given[name] for name in operands), *pairs(given, *names))

    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    run.__signature__ = inspect.Signature([keyword(name) for name in [*operands, *settings]])
    has(op, run, where=IMAGES, **keys)


def average(x, ceil_mode, count_include_pad, *window):
    return F.avg_pool2d(x, *window, ceil_mode, count_include_pad)


WINDOW = ["kernel", "stride", "padding"]
UNFOLDING = ["kernel", "dilation", "padding", "stride"]
IMAGE = ["batch", "channels", "height", "width"]
windowed("im2col2d", ["x"], UNFOLDING, F.unfold)
windowed(
    "col2im2d", ["x", "height", "width"], UNFOLDING, lambda x, h, w, *rest: F.fold(x, (h, w), *rest)
)
windowed("avg_pool2d", ["x", "ceil_mode", "count_include_pad"], WINDOW, average)
windowed(
    "avg_pool2d_backward",
    ["dy", *IMAGE, "ceil_mode", "count_include_pad"],
    WINDOW,
    lambda dy, b, c, h, w, *rest: gradients(
        lambda x: average(x, *rest), [dy.new_zeros(b, c, h, w)], dy
    ),
)
windowed(
    "max_pool2d",
    ["x", "ceil_mode"],
    [*WINDOW, "dilation"],
    lambda x, ceil_mode, *window: F.max_pool2d(x, *window, ceil_mode, return_indices=True),
    outputs=["y", "indices"],
)
windowed(
    "max_pool2d_backward",
    ["indices", "dy", *IMAGE, "ceil_mode"],
    [*WINDOW, "dilation"],
    lambda indices, dy, b, c, h, w, ceil_mode, *window: aten.max_pool2d_with_indices_backward(
        dy, dy.new_zeros(b, c, h, w), *window, ceil_mode, indices
    ),
    fixed={"dilation_h": 1, "dilation_w": 1},
)


def depthwise(x, w):
    taps, channels = w.shape
    padded = F.pad(x.T[None], ((taps - 1) // 2, taps // 2))
    return F.conv1d(padded, w.T[:, None], groups=channels)[0].T


# It loops over the channels, which takes long.
FILTERS = "rows > 0 && channels > 0 && channels <= 1025"
has("depthwise_conv1d", depthwise, where=FILTERS)
has(
    "depthwise_conv1d_backward",
    lambda x, w, dy: gradients(depthwise, [wide(x), wide(w)], wide(dy)),
    where=FILTERS,
)


# Cells. PyTorch has the step alone only on a GPU; on the CPU its products are made trivial.
def identity(like):
    return torch.eye(like.shape[1], dtype=like.dtype, device=like.device)


@form(where="batch > 0 && hidden > 0 && hidden <= 128")
def lstm_cell(input_gates, cx):
    if cx.is_cuda:
        return aten._thnn_fused_lstm_cell(input_gates, torch.zeros_like(input_gates), cx)[:2]
    gates, cx = wide(input_gates), wide(cx)
    return torch.lstm_cell(
        gates, (cx, cx), identity(gates), gates.new_zeros(gates.shape[1], cx.shape[1])
    )


@form(where="batch > 0 && hidden > 0 && hidden <= 128 && batch <= 65")
def gru_cell(input_gates, hidden_gates, hx):
    if hx.is_cuda:
        return aten._thnn_fused_gru_cell(input_gates, hidden_gates, hx)[0]
    nothing = wide(hx).new_zeros(input_gates.shape[1], hx.shape[1])
    rows = zip(wide(input_gates), wide(hidden_gates), wide(hx), strict=True)
    return torch.cat([torch.gru_cell(h[None], h[None], nothing, nothing, x, g) for x, g, h in rows])


# Optimisers.
def adam_with(step):
    def run(g, p, m, v, lr, beta1, beta2, eps, weight_decay):
        # After so many steps both corrections are 1.
        steps = [torch.full((), 1e9, device=p.device)]
        settings = {"lr": lr, "beta1": beta1, "beta2": beta2, "eps": eps}
        step(
            [p],
            [g.clone()],
            [m],
            [v],
            [],
            steps,
            **settings,
            weight_decay=weight_decay,
            amsgrad=False,
            maximize=False,
        )

    return run


# Its state has the parameters' type.
has("adam", adam_with(torch._fused_adam_), dtypes=["f32"], where="beta1 < 1 && beta2 < 1")
has("adamw", adam_with(torch._fused_adamw_), dtypes=["f32"], where="beta1 < 1 && beta2 < 1")
has("ema", lambda p, average, decay: average.lerp_(wide(p), 1 - decay))


# Audio.
@form(where="rows > 0")
def fft(x_re, x_im, inverse):
    x = torch.complex(x_re, x_im)
    y = torch.fft.ifft(x, norm="forward") if inverse else torch.fft.fft(x)
    return y.real, y.imag


def spectrum(x, window, hop):
    y = torch.stft(x, len(window), hop, window=window, pad_mode="constant", return_complex=True).mT
    return y.real, y.imag


STFT = "batch > 0 && length > 0 && frames == 1 + length / hop"
has("stft", lambda x, window, hop, frames: spectrum(x, window, hop), where=STFT)
has(
    "stft_backward",
    lambda dre, dim, window, hop, batch, length: gradients(
        lambda x: spectrum(x, window, hop), [dre.new_zeros(batch, length)], (dre, dim)
    ),
    expect=[{"check": "isolation", "reason": "on a GPU, NaN in an edge bin of dim spreads"}],
    where=STFT,
)
has("magnitude", lambda re, im, eps: torch.complex(re, im).abs(), fixed={"eps": 0.0})


# Attention.
def attend(q, k, v, scale, causal):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale, enable_gqa=True)


# On a GPU it fails past 65535 items. Off alignment it gives wrong values, or ends the CUDA context,
# which no `expect` can survive.
HEADS = {"where": "batch * kv_heads * queries * keys > 0 && batch <= 65535", "align": 16}
UNSEEN = {"check": "isolation", "where": "causal", "reason": "NaN in a masked key spreads"}
has("attention", attend, **HEADS, expect=[UNSEEN])
has(
    "attention_backward",
    lambda q, k, v, y, lse, dy, scale, causal: gradients(
        lambda *qkv: attend(*qkv, scale, causal), [q, k, v], dy
    ),
    **HEADS,
    expect=[UNSEEN],
)


# Linear algebra.
@form()
def gemm(a, b, c, alpha, beta, trans_a, trans_b):
    c.addmm_(a.T if trans_a else a, b.T if trans_b else b, beta=beta, alpha=alpha)


@form(outputs=["values", "vectors"])
def eigh_top(a, n, top):
    values, vectors = torch.linalg.eigh(a)
    return values[n - top :].flip(0), vectors[:, n - top :].flip(1)


@form(assume=["regular"])
def triangular_inverse(l):  # noqa: E741
    return torch.linalg.solve_triangular(l, identity(l), upper=False)


has("cholesky", lambda a: torch.linalg.cholesky_ex(a)[0], assume=["positive_definite"])
has("cholesky_solve", lambda l, b: torch.cholesky_solve(b[:, None], l)[:, 0], assume=["regular"])  # noqa: E741
