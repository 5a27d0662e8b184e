"""Attention as PyTorch has it, and the delta rule as flash-linear-attention has it."""

import importlib
from typing import Any

import torch
from forms import Function, form, has
from torch.nn import functional

# PyTorch's own choice of a backend, and two of those by name.
ATTENTION_PEERS = ("eager", "cudnn", "flash")


# It computes lse too, and keeps that to itself.
@form(gives="y lse", peers=ATTENTION_PEERS)
def attention(q: Any, k: Any, v: Any, scale: float, causal: int) -> Any:
    grouped = q.shape[1] != k.shape[1]
    y = functional.scaled_dot_product_attention(
        q, k, v, is_causal=bool(causal), scale=scale, enable_gqa=grouped
    )
    return y, None


def recorded(q: Any, k: Any, v: Any, scale: float, causal: int) -> dict[str, Any]:
    inputs = [x.detach().requires_grad_() for x in (q, k, v)]
    return {"inputs": inputs, "y": attention(*inputs, scale, causal)[0], "lse": None}


@form(gives="dq dk dv", prepare=recorded, peers=ATTENTION_PEERS)
def attention_backward(inputs: list[Any], y: Any, dy: Any) -> Any:
    return torch.autograd.grad(y, inputs, dy, retain_graph=True)


def as_tokens(q: Any, k: Any, v: Any, g: Any, beta: Any) -> dict[str, Any]:
    """With the gates in their ranges, and an axis of steps."""
    tokens = {"q": q, "k": k, "v": v, "g": g.abs_().div_(-16), "beta": beta.sigmoid_()}
    return {"tokens": {name: x[:, None] if q.dim() == 3 else x for name, x in tokens.items()}}


def from_fla(function: str) -> Function:
    def run(tokens: dict[str, Any], initial_state: Any, l2norm: int) -> Any:
        return getattr(importlib.import_module("fla.ops.gated_delta_rule"), function)(
            **tokens,
            initial_state=initial_state,
            output_final_state=True,
            use_qk_l2norm_in_kernel=bool(l2norm),
        )

    return run


for op, function in (
    ("delta_rule", "fused_recurrent_gated_delta_rule"),
    ("delta_rule_decode", "fused_recurrent_gated_delta_rule"),
    ("delta_rule_chunked", "chunk_gated_delta_rule"),
):
    has(op, from_fla(function), gives="y final_state", prepare=as_tokens, peers=("fla",))


def recorded_chunks(q: Any, k: Any, v: Any, g: Any, beta: Any, l2norm: int) -> dict[str, Any]:
    tokens = as_tokens(q, k, v, g, beta)["tokens"]
    tokens = {name: x.detach().requires_grad_() for name, x in tokens.items()}
    y, _ = from_fla("chunk_gated_delta_rule")(tokens, None, l2norm)
    return {"inputs": list(tokens.values()), "y": y}


has(
    "delta_rule_chunked_backward",
    attention_backward,
    gives="dq dk dv dg dbeta",
    prepare=recorded_chunks,
    peers=("fla",),
)
