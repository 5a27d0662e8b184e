"""The forms of bench/peers as functions for `kassay.check`, and the keys that each needs.

A `where` is a precondition that PyTorch checks itself, or bounds the time of a slow form. An
`expect` is a place where it is wrong, and docs/python.md lists those.
"""

import inspect

import torch
from calls import FORMS
from forms import Form, arguments_for, arguments_of, listed, made_by, named_by, wide
from kassay import _core

torch.backends.cudnn.allow_tf32 = False

# PyTorch has no function for these, or none for the CPU. Only test_peers.py judges their forms.
ONLY_TIMED = {
    "add_rms_norm",
    "add_row_position",
    "alignment_scores",
    "clip_scale",
    "col2im1d",
    "cross_entropy_backward",
    "delta_gates",
    "delta_rule",
    "delta_rule_chunked",
    "delta_rule_chunked_backward",
    "delta_rule_decode",
    "equilibrate",
    "frame",
    "gru_cell_backward",
    "half_spectrum",
    "hermitian",
    "im2col1d",
    "increment",
    "inverse_factor",
    "istft",
    "istft_backward",
    "layer_norm_backward_from_output",
    "lstm_cell_backward",
    "magnitude_backward",
    "mask_causal",
    "matmul_int4",
    "mask_padding",
    "ode_step_bf16",
    "overlap_add",
    "qkv_norm_rope",
    "randn",
    "rope",
    "rope_backward",
    "scale_rows_cols",
    "solve_2x2",
    "source_filter",
    "spd_solve",
    "write_kv_cache",
}
# In f16 and bf16, these round a parameter to that type, or add or multiply in it.
IN_HALVES = {
    "add_scalar",
    "attention_backward",
    "avg_pool2d_backward",
    "axpby",
    "col2im2d",
    "max_pool2d_backward",
    "pow_scalar",
    "sigmoid_backward_from_output",
}
# PyTorch's results have their inputs' type, and ours are f32 for sums and statistics. So these get
# their inputs in f32.
WIDENED = {
    "batch_norm_stats",
    "bce_with_logits",
    "col_dot",
    "cross_entropy",
    "depthwise_conv1d_backward",
    "dot",
    "layer_norm_backward",
    "masked_loss",
    "normalize_frobenius",
    "normalize_rows",
    "rms_norm_backward",
    "row_dot",
    "sum_squares",
}
# Named though the form does not use them, since a call of the reference needs them.
ALSO_NAMED = {
    "attention_backward": {"lse"},
    "stft": {"frames"},
    "varlen_attention_backward": {"y", "lse"},
}
# Left out, since the form computes them.
NOT_NAMED = {"layer_norm_backward": {"mean", "rstd"}}
CHOICES = {"full": 0, "row": 1, "col": 2, "scalar": 3, "l1": 0, "l2": 1}
CHOICES |= {
    "per_row": 0,
    "per_tensor": 1,
    "per_group": 2,
    "per_block": 3,
    "e4m3": 0,
    "e5m2": 1,
    "i8": 2,
}


def fails(check, reason, **keys):
    return {"expect": [{"check": check, "reason": reason, **keys}]}


# Autograd works from the rounded output of these, which is another op in half types.
FROM_OUTPUT = {"dtypes": ["f32"]}
IMAGES = {"where": "channels > 0 && out_height > 0 && out_width > 0"}
# It loops over the channels, which takes long.
FILTERS = {"where": "rows > 0 && channels > 0 && channels <= 1025"}
# Its state has the parameters' type.
ADAM = {"dtypes": ["f32"], "where": "beta1 < 1 && beta2 < 1"}
STFT = {"where": "batch > 0 && length > 0 && frames == 1 + length / hop"}
# On a GPU it fails past 65535 items. Off alignment it gives wrong values, or ends the CUDA context,
# which no `expect` can survive.
ATTENTION = {
    "where": "batch * kv_heads * queries * keys > 0 && batch <= 65535",
    "align": 16,
    **fails("isolation", "NaN in a masked key spreads", where="causal"),
}
# To PyTorch, an index of -1 is the last.
ROUTED = {"assume": ["all_routed"]}
NOT_EMPTY = {"where": "rows > 0 && cols > 0"}
# These loop over the items, and keep every score.
RAGGED = {
    "dtypes": ["f32"],
    "where": "batch <= 40 && kv_heads > 0 && queries <= 420 && keys <= 420",
}
# On CPUs where they go through oneDNN.
FLUSHES = fails("value", "it flushes subnormals", values=["subnormal"])
KEYS = {
    "gelu_erf": fails(
        "value", "NaN at +inf; it flushes subnormals", values=["special", "subnormal"]
    ),
    "gelu_erf_backward": FLUSHES,
    "geglu": FLUSHES,
    "geglu_backward": FLUSHES,
    "quantize": NOT_EMPTY,
    "dequantize": NOT_EMPTY,
    "matmul": {"where": "m <= 1025 && n <= 1025 && k <= 1025"},
    "scaled_matmul": {"dtypes": ["bf16"], "where": "m * n * k > 0"},
    "grouped_matmul": {"dtypes": ["bf16"], "where": "m <= 1025 && n <= 1025 && k <= 1025"},
    "top_k": {"outputs": ["values", "indices"]},
    "sample": {"dtypes": ["f32"]},
    "merge_attention": {"outputs": ["y", "lse"], "assume": ["live_rows"]},
    "moe_permute": ROUTED | {"outputs": ["y", "offsets", "places", "sources"], "dtypes": ["bf16"]},
    "moe_combine": ROUTED,
    "varlen_attention": RAGGED | {"outputs": ["y", "lse"]},
    "varlen_attention_backward": RAGGED,
    "paged_attention": {"dtypes": ["f32"], "where": "batch > 0 && batch <= 40 && kv_heads > 0"},
    "tanh_backward": FROM_OUTPUT,
    "sigmoid_backward": FROM_OUTPUT,
    "exp_backward": FROM_OUTPUT,
    "sqrt_backward": FROM_OUTPUT,
    "pow_scalar": fails("value", "roots of -0 and -inf", where="value == 0.5 || value == -0.5"),
    "fill": {"where": "value <= 65504 && value >= -65504"},
    "cast": {"as_": {"y": "bf16"}},
    "strided_copy": {
        "where": "stride5 >= 0 && stride6 >= 0 && stride7 >= 0",
        "fixed": {f"size{i}": 1 for i in range(5)},
    },
    "batch_norm": fails("status", "it raises", where="channels == 0"),
    # With padded rows it takes another path, which computes in the half type.
    "batch_norm_backward": {"where": "batch * channels * pixels > 0", "strided": False},
    "softmax": {"assume": ["live_rows"]},
    "cross_entropy": {"assume": ["live_rows"]},
    "bce_with_logits": {"outputs": ["loss", "dx"]},
    "masked_loss": {"outputs": ["loss", "dx"]},
    "im2col2d": IMAGES,
    "col2im2d": IMAGES,
    "avg_pool2d": IMAGES,
    "avg_pool2d_backward": IMAGES,
    "max_pool2d": IMAGES | {"outputs": ["y", "indices"]},
    "max_pool2d_backward": IMAGES | {"fixed": {"dilation_h": 1, "dilation_w": 1}},
    "depthwise_conv1d": FILTERS,
    "depthwise_conv1d_backward": FILTERS,
    "lstm_cell": {"where": "batch > 0 && hidden > 0 && hidden <= 128"},
    "gru_cell": {"where": "batch > 0 && hidden > 0 && hidden <= 128 && batch <= 65"},
    "adam": ADAM,
    "adamw": ADAM,
    "fft": {"where": "rows > 0"},
    "stft": STFT,
    "stft_backward": STFT | fails("isolation", "on a GPU, NaN in an edge bin of dim spreads"),
    "magnitude": {"fixed": {"eps": 0.0}},
    "attention": ATTENTION,
    "attention_backward": ATTENTION,
    "eigh_top": {"outputs": ["values", "vectors"]},
    "triangular_inverse": {"assume": ["regular"]},
    "cholesky": {"assume": ["positive_definite"]},
    "cholesky_solve": {"assume": ["regular"]},
}


def signature_of(op, form):
    info = _core.op_info(op)
    named = (named_by(form.run, form.prepare) | ALSO_NAMED.get(op, set())) - NOT_NAMED.get(
        op, set()
    )
    own = arguments_of(form.run) | arguments_of(form.prepare)
    plain = inspect.Parameter("plain", inspect.Parameter.KEYWORD_ONLY)
    names = [
        name for name in [*(one.name for one in info.operands), *info.settings] if name in named
    ]
    return inspect.Signature(
        [own.get(name, plain).replace(name=name, kind=plain.kind) for name in names]
    )


def function_of(op, form):
    """It returns its outputs by name, and also writes those that it is given."""
    if form.usual:
        form = Form(form.usual, form.gives)

    def function(**given):
        known = {name: CHOICES[one] if isinstance(one, str) else one for name, one in given.items()}
        if op in WIDENED:
            known |= {name: wide(one) for name, one in given.items() if is_real(one)}
        known |= made_by(form.prepare, known)
        results = listed(form.run(**arguments_for(form.run, known)))
        results = listed(form.finish(*results)) if form.finish else results
        outputs = dict(zip(form.gives.split(), results, strict=False))
        for name in outputs.keys() & given.keys():
            if outputs[name] is not given[name]:
                given[name].copy_(outputs[name].reshape(given[name].shape))
        return outputs

    function.__name__, function.__signature__ = op, signature_of(op, form)
    return function


def is_real(value):
    return torch.is_tensor(value) and value.is_floating_point()


OPS = {
    op: (function_of(op, form), KEYS.get(op, {}) | {"cast": True})
    for op, form in FORMS.items()
    if op not in ONLY_TIMED
}
