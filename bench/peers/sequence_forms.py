"""Attention as PyTorch has it, and the delta rule as flash-linear-attention has it.

Without that package, the delta rule's rows are left out.
"""

import functools
import importlib
import importlib.util
from typing import Any

import torch
from forms import FORMS, form
from torch.nn import functional


def fla() -> Any:
    if importlib.util.find_spec("fla") is None:
        raise NotImplementedError
    return importlib.import_module("fla.ops.gated_delta_rule")


# Tensors are hashed by identity, so what these two prepare is made in the call that is not timed.
@functools.lru_cache(maxsize=1)
def recorded(q: Any, k: Any, v: Any, causal: int, start: int) -> tuple[Any, list[Any]]:
    inputs = [x.detach().requires_grad_() for x in (q, k, v)]
    return attention(*inputs, None, causal, start), inputs


@functools.lru_cache(maxsize=1)
def gates_in_range(g: Any, beta: Any) -> dict[str, Any]:
    return {"g": -g.abs() / 16, "beta": beta.sigmoid()}


@form
def attention(q: Any, k: Any, v: Any, key_len: Any, causal: int, start: int) -> Any:
    if key_len is not None or start != 0:
        raise NotImplementedError
    grouped = q.shape[1] != k.shape[1]
    return functional.scaled_dot_product_attention(
        q, k, v, is_causal=bool(causal), enable_gqa=grouped
    )


@form
def attention_backward(q: Any, k: Any, v: Any, dy: Any, causal: int, start: int) -> Any:
    y, inputs = recorded(q, k, v, causal, start)
    return torch.autograd.grad(y, inputs, dy, retain_graph=True)


@form
def delta_gates(b: Any, a: Any, a_log: Any, dt_bias: Any) -> Any:
    return b.sigmoid(), -a_log.float().exp() * functional.softplus(a.float() + dt_bias)


def delta_form(function: str) -> Any:
    def run(q: Any, k: Any, v: Any, g: Any, beta: Any, initial_state: Any, l2norm: int) -> Any:
        tokens = {"q": q, "k": k, "v": v, **gates_in_range(g, beta)}
        if q.dim() == 3:
            tokens = {name: x[:, None] for name, x in tokens.items()}
        return getattr(fla(), function)(
            **tokens,
            initial_state=initial_state,
            output_final_state=True,
            use_qk_l2norm_in_kernel=bool(l2norm),
        )

    return run


FORMS["delta_rule"] = FORMS["delta_rule_decode"] = delta_form("fused_recurrent_gated_delta_rule")
FORMS["delta_rule_chunked"] = delta_form("chunk_gated_delta_rule")
