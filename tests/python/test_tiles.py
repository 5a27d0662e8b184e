"""References whose kernels work in tiles get long cases and a pooled budget, and no others do."""

import functools
import math
from pathlib import Path

import kassay
import numpy as np
import pytest
import torch
from torch.nn import functional

TILE = 128
POOLED = "may work in tiles"


def judged(reference, kernel, inputs, **keys):
    keys = {"arrays": "torch", "jobs": 1, "gradients": False, "dtypes": "bf16"} | keys
    result = kassay.check(reference, kernel, inputs=inputs, raises=False, **keys)
    return result.report["verdict"]["exit_code"], POOLED in result.text


def attention(q, k, v, window=512):
    behind = torch.arange(q.shape[1])[:, None] - torch.arange(k.shape[1])
    return functional.scaled_dot_product_attention(q, k, v, (behind >= 0) & (behind < window))


def attention_in_tiles(q, k, v, window=512, *, fault):
    top, total, sums = torch.full([*q.shape[:2], 1], -1e30), 0, 0
    for first in range(0, k.shape[1], TILE):
        keys, values = (one[:, first : first + TILE].float() for one in (k, v))
        behind = torch.arange(q.shape[1])[:, None] - first - torch.arange(keys.shape[1])
        hidden = (behind < 0) | (behind >= window) & (fault != "no window")
        scores = (q.float() @ keys.mT / q.shape[2] ** 0.5).masked_fill(hidden, -torch.inf)
        higher = torch.maximum(top, scores.amax(2, True))
        weights, shrunk = (scores - higher).exp(), (top - higher).exp()
        total = total * shrunk + weights.sum(2, True)
        sums = sums * (1 if fault == "no rescaling" and first > TILE else shrunk)
        sums, top = sums + weights.to(v.dtype).float() @ values, higher
    return (sums / total).to(q.dtype)


@pytest.mark.parametrize("fault", [None, "no rescaling", "no window"])
def test_attention_reaches_a_third_tile_and_passes_its_window(fault):
    inputs = dict.fromkeys("qkv", "heads, tokens, size")
    kernel = functools.partial(attention_in_tiles, fault=fault)
    assert judged(attention, kernel, inputs, fixed={"size": 64}) == (bool(fault), True)


@pytest.mark.parametrize("early", [0, 1])
def test_a_decoding_window_begins_on_the_last_key_of_a_tile(early):
    def attend(q, k, v, window, first):
        behind = torch.arange(-q.shape[1], 0)[:, None] - torch.arange(-k.shape[1], 0)
        seen = (behind >= 0) & (behind < window)
        return functional.scaled_dot_product_attention(
            q, k[:, first:], v[:, first:], seen[:, first:]
        )

    def reference(q, k, v, window=96):
        return attend(q, k, v, window, 0)

    def from_first_tile(q, k, v, window=96):
        first = max(k.shape[1] - q.shape[1] - window + 1 + early, 0) // TILE * TILE
        return attend(q.float(), k.float(), v.float(), window, first).to(q.dtype)

    inputs = {"q": "heads, queries, size"} | dict.fromkeys("kv", "heads, keys, size")
    keys = {"fixed": {"size": 32}, "needs": "keys >= queries"}
    assert judged(reference, from_first_tile, inputs, **keys) == (early, True)


@pytest.mark.parametrize("saved_as", [torch.float32, torch.bfloat16])
def test_a_backward_may_recompute_its_weights_from_a_log_sum_exp_in_f32(saved_as):
    class Recomputing(torch.autograd.Function):
        @staticmethod
        def forward(ctx, q, k, v):
            scores = q.float() @ k.float().mT / 32**0.5
            y = (scores.softmax(2) @ v.float()).to(q.dtype)
            ctx.save_for_backward(q, k, v, y, scores.logsumexp(2, True).to(saved_as))
            return y

        @staticmethod
        def backward(ctx, dy):
            q, k, v, y, lse, dy = (one.float() for one in (*ctx.saved_tensors, dy))
            weights = (q @ k.mT * (math.log2(math.e) / 32**0.5) - lse * math.log2(math.e)).exp2()
            dscores = weights * (dy @ v.mT - (dy * y).sum(2, True)) / 32**0.5
            return dscores @ k, dscores.mT @ q, weights.mT @ dy

    def reference(q, k, v):
        return functional.scaled_dot_product_attention(q, k, v)

    inputs = dict.fromkeys("qkv", "heads, tokens, size")
    keys = {"fixed": {"heads": 2, "size": 32}, "where": "tokens <= 40", "gradients": True}
    assert judged(reference, Recomputing.apply, inputs, **keys) == (saved_as != torch.float32, True)


@pytest.mark.parametrize("keeps_state", [True, False])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_state_lasts_for_three_tiles(keeps_state, sign):
    def recurrence(x, g):
        states = [torch.zeros_like(x[:, 0])]
        for t in range(x.shape[1]):
            states.append(states[-1] * (sign * g[:, t, None]).exp() + x[:, t])
        return torch.stack(states[1:], 1)

    def in_chunks(x, g):
        state, results = 0, []
        for part, logs in zip(x.split(TILE, 1), g.split(TILE, 1), strict=True):
            decay = (sign * logs.double()).cumsum(1).exp()[..., None]
            own = (part / decay).cumsum(1) * decay
            results.append(own + state * decay)
            state = (results[-1] if keeps_state else own)[:, -1:]
        return torch.cat(results, 1).to(x.dtype)

    decays = kassay.Operand("batch, tokens", within=(-1, 0) if sign == 1 else (0, 1))
    inputs, keys = {"x": "batch, tokens, size", "g": decays}, {"fixed": {"batch": 1, "size": 4}}
    assert judged(recurrence, in_chunks, inputs, dtypes="f32", **keys) == (not keeps_state, True)


def by_tokens(x, g, beta):
    states = [torch.zeros(())]
    for value, gate, share in zip(x.float(), g.exp(), beta.float(), strict=True):
        states.append(states[-1] * gate * (1 - share) + share * value)
    return torch.stack(states[1:]).to(x.dtype)


def in_chunks(x, g, beta, *, chunk, skipped):
    """What is carried through a chunk misses the gate of its token `skipped`."""
    with open("tokens", "a") as calls:
        print(len(x), file=calls)
    values, gates, shares = (one.double().numpy() for one in (x, g.double().exp(), beta))
    carried, results = 0, []
    for first in range(0, len(x), chunk):
        own, kept, steps = 0, 1, range(first, min(first + chunk, len(x)))
        for t in steps:
            factor = gates[t] * (1 - shares[t])
            own, kept = own * factor + shares[t] * values[t], kept * factor
            results.append(own + kept * carried)
        carried = own + kept * carried / (1 if skipped is None else gates[steps[skipped]])
    return torch.from_numpy(np.stack(results)).to(x.dtype)


@pytest.mark.parametrize(("chunk", "skipped"), [(64, None), (16, 0), (128, -1)])
def test_a_state_fades_over_a_chunk(chunk, skipped):
    inputs = {"x": "tokens, size", "g": kassay.Operand("tokens", within=(-1, 0), dtype="f32")}
    inputs["beta"] = kassay.Operand("tokens", within=(0, 1))
    kernel = functools.partial(in_chunks, chunk=chunk, skipped=skipped)
    assert judged(by_tokens, kernel, inputs, fixed={"size": 16}) == (skipped is not None, True)
    # Shrinking a failure tries only a few more long cases.
    assert sum(int(line) > 256 for line in Path("tokens").read_text().split()) <= 30


def test_a_gradient_fades_over_a_chunk_whose_gates_are_scaled():
    def scan(x, dt, rate):
        states = [torch.zeros(())]
        for value, gate in zip(x.float(), (dt * rate).exp(), strict=True):
            states.append(states[-1] * gate + value)
        return torch.stack(states[1:]).to(x.dtype)

    def kernel(x, dt, rate):
        state, results = torch.zeros(1, 1), []
        for part, logs in zip(x.double().split(32), (dt * rate).double().split(32), strict=True):
            decay = logs.cumsum(0).exp()[:, None]
            own = (part / decay).cumsum(0) * decay
            results.append(own + state * decay)
            # Only the gradient misses the chunk's first gate.
            state = own[-1] + (state.detach() + (state - state.detach()) / decay[0]) * decay[-1]
        return torch.cat(results).to(x.dtype)

    inputs = {"x": "tokens, size", "dt": kassay.Operand("tokens", within=(0, 0.1), dtype="f32")}
    inputs["rate"] = kassay.Operand("1", within=(-16, -1), dtype="f32")
    keys = {"fixed": {"size": 16}, "where": "tokens <= 33 || tokens > 256", "gradients": ["x"]}
    assert judged(scan, kernel, inputs, **keys) == (1, True)


def test_a_chunked_solve_may_cancel_what_it_has_rounded():
    def by_tokens(q, k, v):
        state, results = 0, []
        keys = functional.normalize(k.float(), dim=1)
        for query, key, value in zip(q.float(), keys[..., None], v.float(), strict=True):
            state = state + key * (value - (state * key).sum(0))
            results.append(query @ state)
        return torch.stack(results).to(v.dtype)

    def in_one_chunk(q, k, v):
        keys = functional.normalize(k.float(), dim=1).to(k.dtype)
        system = (keys.float() @ keys.float().T).tril(-1) + torch.eye(len(k))
        return (q @ keys.T).tril() @ (torch.linalg.inv(system).to(v.dtype) @ v)

    inputs = dict.fromkeys("qkv", "tokens, size")
    keys = {"fixed": {"tokens": 64, "size": 32}, "gradients": True}
    assert judged(by_tokens, in_one_chunk, inputs, **keys) == (0, True)


@pytest.mark.parametrize("floor", [-torch.inf, -10])
def test_a_loop_over_rows_keeps_its_sharp_budget(floor):
    def by_rows(x):
        return torch.stack([row.softmax(0) for row in x])

    def kernel(x):
        return x.float().log_softmax(1).clamp(min=floor).exp().to(x.dtype)

    inputs = {"x": kassay.Operand("rows, cols", logits=False)}
    keys = {"where": "rows <= 5 && cols <= 260"}
    assert judged(by_rows, kernel, inputs, **keys) == (floor == -10, False)


@pytest.mark.parametrize("narrow_sums", [False, True])
def test_an_mlp_keeps_its_sharp_budget(narrow_sums):
    def product(a, b):
        total = 0
        for part, rows in zip(a.split(16, 1), b.split(16), strict=True):
            total = total + part.float() @ rows.float()
            total = total.to(a.dtype) if narrow_sums else total
        return total.to(a.dtype)

    def kernel(x, up, down):
        return product(product(x, up).relu(), down)

    inputs = {"x": "m, k", "up": "k, hidden", "down": "hidden, n"}
    keys = {"fixed": {"m": 4}, "dtypes": ["bf16", "f16"]}
    found = judged(lambda x, up, down: (x @ up).relu() @ down, kernel, inputs, **keys)
    assert found == (narrow_sums, False)
