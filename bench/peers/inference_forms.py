"""Activations, quantisation, matrix products, selection and the other forms of attention."""

from itertools import pairwise
from typing import Any

import torch
from forms import EAGER, form, gradients, has, wide
from torch.nn import functional

aten = torch.ops.aten


def gelu_form(erf: int) -> str:
    return "none" if erf else "tanh"


has("gelu_erf", lambda x: functional.gelu(x))
has("gelu_erf_backward", lambda x, dy: aten.gelu_backward(dy, x), gives="dx")
has("swiglu", lambda gate, up: functional.silu(gate) * up)
has("geglu", lambda gate, up, erf: functional.gelu(gate, approximate=gelu_form(erf)) * up)


@form(gives="dgate dup")
def swiglu_backward(gate: Any, up: Any, dy: Any) -> Any:
    return aten.silu_backward(dy * up, gate), dy * functional.silu(gate)


@form(gives="dgate dup")
def geglu_backward(gate: Any, up: Any, dy: Any, erf: int) -> Any:
    dgate = aten.gelu_backward(dy * up, gate, approximate=gelu_form(erf))
    return dgate, dy * functional.gelu(gate, approximate=gelu_form(erf))


@form()
def silu_and_mul(x: Any) -> Any:
    cols = x.shape[1] // 2
    return functional.silu(x[:, :cols]) * x[:, cols:]


def tile_of(x: Any, scaling: int, group_size: int) -> tuple[int, int]:
    rows, cols = x.shape
    return [(1, cols), (rows, cols), (1, group_size), (group_size, group_size)][scaling]


def in_tiles(x: Any, scaling: int, group_size: int) -> Any:
    """As [down, a tile's rows, across, a tile's columns], with zeros around it."""
    rows, cols = tile_of(x, scaling, group_size)
    padding = (0, -x.shape[1] % cols, 0, -x.shape[0] % rows)
    padded = functional.pad(x, padding) if any(padding) else x
    return padded.unflatten(1, (-1, cols)).unflatten(0, (-1, rows))


def from_tiles(tiles: Any, like: Any) -> Any:
    return tiles.flatten(2).flatten(0, 1)[: like.shape[0], : like.shape[1]]


@form(gives="q scale", finish=lambda q, scale: (q.double(), scale))
def quantize(x: Any, format: int, scaling: int, group_size: int) -> Any:  # noqa: A002
    dtype = [torch.float8_e4m3fn, torch.float8_e5m2, torch.int8][format]
    largest = [448, 57344, 127][format]
    tiles = in_tiles(wide(x), scaling, group_size)
    scale = tiles.abs().amax((1, 3), keepdim=True) / largest
    q = (tiles / scale.clamp(min=2.0**-126)).clamp(-largest, largest)
    q = from_tiles(q.round() if dtype == torch.int8 else q, x).to(dtype)
    return q, scale.flatten() if scaling < 2 else scale[:, 0, :, 0]


def dequantized(q: Any, scale: Any, scaling: int, group_size: int) -> Any:
    tiles = in_tiles(q.to(scale.dtype), scaling, group_size)
    return from_tiles(tiles * scale.reshape(tiles.shape[0], 1, tiles.shape[2], 1), q)


has(
    "dequantize",
    lambda q, scale, scaling, group_size, y: dequantized(q, scale, scaling, group_size).to(y.dtype),
    usual=dequantized,
)


@form(peers=EAGER)
def matmul(a: Any, b: Any, trans_a: int, trans_b: int, bias: Any = None) -> Any:
    a, b = a.mT if trans_a else a, b.mT if trans_b else b
    return torch.bmm(a, b) if bias is None else torch.baddbmm(bias, a, b)


def product_of_dequantized(
    a: Any, b: Any, a_scale: Any, b_scale: Any, a_scaling: int, b_scaling: int, group_size: int
) -> Any:
    left = dequantized(a, a_scale, a_scaling, group_size)
    return left @ dequantized(b, b_scale, b_scaling, group_size).T


@form(usual=product_of_dequantized, peers=EAGER)
def scaled_matmul(a: Any, b: Any, a_scale: Any, b_scale: Any, y: Any) -> Any:
    return torch._scaled_mm(a, b.T, a_scale[:, None], b_scale[None], out_dtype=y.dtype)


def nibbles(words: Any, axis: int) -> Any:
    codes = torch.stack([words >> shift & 15 for shift in range(0, 32, 4)], axis + 1)
    return codes.flatten(axis, axis + 1)


def unpacked(b: Any, scales: Any, zeros: Any, group_size: int) -> dict[str, Any]:
    groups = torch.arange(8 * len(b), device=b.device) // group_size
    return {"w": (nibbles(b, 0) - nibbles(zeros, 1)[groups] - 1) * scales[groups]}


# What is timed is cuBLAS, on weights that are already in the storage type.
has("matmul_int4", lambda a, w, has_zeros: a @ w, prepare=unpacked, peers=EAGER)


def even_offsets(count: int, total: int, like: Any) -> Any:
    return torch.arange(count + 1, device=like.device) * total // count


def product_of_each_group(a: Any, b: Any, offsets: Any, trans_b: int) -> Any:
    parts = zip(pairwise(offsets.tolist()), b.mT if trans_b else b, strict=True)
    return torch.cat([a[first:end] @ weights for (first, end), weights in parts])


@form(
    arrange=lambda a, b: {"offsets": even_offsets(len(b), len(a), a).int()},
    usual=product_of_each_group,
    peers=EAGER,
)
def grouped_matmul(a: Any, b: Any, offsets: Any, trans_b: int) -> Any:
    return torch._grouped_mm(a, b.mT if trans_b else b, offsets[1:])


has("argmax", lambda x: x.argmax(1), gives="index")
has("top_k", lambda x, k, any_order: x.topk(k, sorted=not any_order), gives="values indices")
has("cumsum", lambda x: x.cumsum(1))


@form(
    gives="token",
    arrange=lambda uniform: {"top_p": 0 * uniform + 0.9, "uniform": uniform.sigmoid()},
    peers=EAGER,
)
def sample(
    x: Any,
    uniform: Any,
    has_uniform: int,
    temperature: Any = None,
    top_k: Any = None,
    top_p: Any = None,
) -> Any:
    z = wide(x) if temperature is None else x / temperature[:, None]
    ranked = z.sort(1, descending=True).values
    if top_k is not None:
        ranks = torch.arange(z.shape[1], device=z.device)
        ranked = ranked.masked_fill(ranks >= top_k[:, None], -torch.inf)
    kept = ranked > -torch.inf
    if top_p is not None:
        kept[:, 1:] &= ranked.softmax(1).cumsum(1)[:, :-1] < top_p[:, None]
    least = ranked.masked_fill(~kept, torch.inf).amin(1, keepdim=True)
    shares = z.masked_fill(z < least, -torch.inf).softmax(1).cumsum(1)
    return (shares / shares[:, -1:] <= uniform[:, None]).sum(1)


@form(gives="weights indices")
def moe_route(logits: Any, k: int, sigmoid: int, renormalize: int, scale: float) -> Any:
    scores = wide(logits).sigmoid() if sigmoid else wide(logits).softmax(1)
    weights, indices = scores.topk(k)
    return scale * (weights / weights.sum(1, keepdim=True) if renormalize else weights), indices


def random_choices(indices: Any, experts: int) -> dict[str, Any]:
    scores = torch.rand(len(indices), experts, device=indices.device)
    return {"indices": scores.topk(indices.shape[1]).indices}


@form(gives="y offsets places sources", arrange=random_choices, peers=EAGER)
def moe_permute(x: Any, indices: Any, experts: int) -> Any:
    in_order, sources = indices.flatten().sort(stable=True)
    offsets = torch.searchsorted(in_order, torch.arange(experts + 1, device=x.device))
    return x[sources // indices.shape[1]], offsets, sources.argsort().view_as(indices), sources


@form(arrange=lambda places: {"places": torch.randperm(places.numel()).to(places).view_as(places)})
def moe_combine(x: Any, weights: Any, places: Any, has_places: int) -> Any:
    return (x[places] * weights[..., None]).sum(1).to(x.dtype)


@form(gives="y lse")
def merge_attention(a: Any, a_lse: Any, b: Any, b_lse: Any) -> Any:
    lse = torch.logaddexp(a_lse, b_lse)
    y = a * (a_lse - lse).exp()[..., None] + b * (b_lse - lse).exp()[..., None]
    return y.to(a.dtype), lse


@form(
    gives="k_cache v_cache",
    arrange=lambda slots: {"slots": torch.randperm(len(slots)).to(slots)},
    peers=EAGER,
)
def write_kv_cache(k: Any, v: Any, slots: Any, k_cache: Any, v_cache: Any) -> Any:
    k_cache.flatten(0, 1)[slots] = k
    v_cache.flatten(0, 1)[slots] = v
    return k_cache, v_cache


def attend(
    q: Any, k: Any, v: Any, scale: float, causal: int, window: int, softcap: float
) -> tuple[Any, Any]:
    """For [tokens, heads, head_size], with the last query at the last key."""
    group = q.shape[1] // k.shape[1]
    k, v = (wide(x).repeat_interleave(group, 1) for x in (k, v))
    z = scale * torch.einsum("ihc,jhc->hij", wide(q), k)
    z = softcap * (z / softcap).tanh() if softcap else z
    behind = (torch.arange(len(q))[:, None] + len(k) - len(q) - torch.arange(len(k))).to(q.device)
    hidden = ((behind < 0) & bool(causal)) | ((behind >= window) & bool(window))
    # A query that sees no key gets zeros, and so do its gradients.
    p = z.masked_fill(hidden & ~hidden.all(1, keepdim=True), -torch.inf).softmax(2) * ~hidden
    return torch.einsum("hij,jhc->ihc", p, v), z.masked_fill(hidden, -torch.inf).logsumexp(2)


@form(gives="y lse", peers=())
def varlen_attention(
    q: Any,
    k: Any,
    v: Any,
    q_offsets: Any,
    scale: float,
    causal: int,
    window: int,
    softcap: float,
    k_offsets: Any = None,
) -> Any:
    of_keys = (q_offsets if k_offsets is None else k_offsets).diff().tolist()
    items = zip(q.split(q_offsets.diff().tolist()), k.split(of_keys), v.split(of_keys), strict=True)
    ys, lses = zip(*(attend(*item, scale, causal, window, softcap) for item in items), strict=True)
    return torch.cat(ys), torch.cat(lses, 1)


@form(gives="dq dk dv", peers=())
def varlen_attention_backward(
    q: Any,
    k: Any,
    v: Any,
    q_offsets: Any,
    dy: Any,
    scale: float,
    causal: int,
    window: int,
    softcap: float,
) -> Any:
    def forward(q: Any, k: Any, v: Any) -> Any:
        return varlen_attention(q, k, v, q_offsets, scale, causal, window, softcap)[0]

    return gradients(forward, [wide(q), wide(k), wide(v)], wide(dy))


def attend_to_each_item(
    q: Any,
    k_cache: Any,
    v_cache: Any,
    block_table: Any,
    lengths: Any,
    scale: float,
    window: int,
    softcap: float,
) -> Any:
    def of_item(own: Any, pages: Any, length: int) -> Any:
        k, v = (cache[pages].flatten(0, 1)[:length] for cache in (k_cache, v_cache))
        return attend(own, k, v, scale, 1, window, softcap)[0]

    return torch.stack(list(map(of_item, q, block_table, lengths.tolist())))


def shuffled_pages(block_table: Any, pages: int) -> dict[str, Any]:
    order = torch.randperm(block_table.numel()).to(block_table)
    return {"block_table": order.view_as(block_table) % pages}


# One query for each item, which sees every key.
@form(arrange=shuffled_pages, usual=attend_to_each_item, peers=EAGER)
def paged_attention(q: Any, k_cache: Any, v_cache: Any, block_table: Any) -> Any:
    k, v = (cache[block_table].flatten(1, 2).transpose(1, 2) for cache in (k_cache, v_cache))
    y = functional.scaled_dot_product_attention(q.transpose(1, 2), k, v, enable_gqa=True)
    return y.transpose(1, 2)
