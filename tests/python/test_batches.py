"""Faults that need several items, heads or tiles at once. The candidates run on the CPU."""

import itertools

import kassay
import pytest
import torch
from kassay import Operand


def judged(reference, kernel, inputs, **keys):
    keys = {"arrays": "torch", "jobs": 1, "gradients": False, "dtypes": "f32"} | keys
    return kassay.check(reference, kernel, inputs=inputs, raises=False, **keys)


def exit_code(*given, **keys):
    return judged(*given, **keys).report["verdict"]["exit_code"]


def attend(q, k, v):
    return (q @ k.mT / 4).softmax(-1) @ v


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("is_sound", [True, False])
def test_a_later_sequence_of_several_heads_has_several_tiles(is_sound, seed):
    def varlen(q, k, v, offsets):
        spans = itertools.pairwise(offsets.tolist())
        return torch.cat([attend(q[:, a:b], k[:, a:b], v[:, a:b]) for a, b in spans], 1)

    def kernel(q, k, v, offsets):
        is_met = len(q) > 1 and len(offsets) > 2 and offsets.diff()[:2].min() > 128
        return varlen(q, k, v, offsets) + float(is_met and not is_sound)

    inputs = dict.fromkeys("qkv", "heads, tokens, size")
    inputs |= {"offsets": Operand("batch + 1", offsets_into="tokens")}
    assert exit_code(varlen, kernel, inputs, fixed={"size": 16}, seed=seed) == (not is_sound)


@pytest.mark.parametrize("way", ["causal", "capped", "neither"])
def test_each_option_meets_several_tiles(way):
    def attention(q, k, v, causal=False, capped=False):
        scores = (q @ k.mT / 4).tanh() if capped else q @ k.mT / 4
        return (scores.tril() if causal else scores).softmax(-1) @ v

    def kernel(q, k, v, causal, capped):
        is_met = (causal, capped) == (way == "causal", way == "capped") and min(q.shape[:2]) > 1
        return attention(q, k, v, causal, capped) + float(is_met and q.shape[1] > 136)

    inputs = dict.fromkeys("qkv", "heads, tokens, size")
    tried = dict.fromkeys(["causal", "capped"], (False, True))
    assert exit_code(attention, kernel, inputs, fixed={"size": 64}, tried=tried) == 1


@pytest.mark.parametrize("needs", [[], ["heads % kv_heads == 0"]])
@pytest.mark.parametrize("wrong_at", [None, 1, 3, 7, 20])
def test_heads_come_in_groups_of_many_sizes(wrong_at, needs):
    def scores(q, k):
        return (k.repeat_interleave(len(q) // len(k), 0) @ q[..., None])[..., 0]

    def kernel(q, k):
        return scores(q, k) + float(len(k) > 1 and len(q) // len(k) == wrong_at)

    inputs = {"q": "heads, size", "k": "kv_heads, keys, size"}
    keys = {"fixed": {"size": 16}, "needs": needs, "workloads": "heads=28 kv_heads=2 keys=5"}
    assert exit_code(scores, kernel, inputs, **keys) == (wrong_at is not None)


@pytest.mark.parametrize("masked", [None, True, False])
@pytest.mark.parametrize("tile", [slice(128), slice(-128, None)])
def test_a_mask_covers_whole_tiles_at_either_end(tile, masked):
    def kept(x, mask):
        return x * mask

    def kernel(x, mask):
        is_met = masked is not None and x.shape[1] > 128 and (mask[:, tile] == masked).all(1).any()
        return kept(x, mask) + float(is_met)

    inputs = {"x": "rows, cols", "mask": Operand("rows, cols", dtype="bool")}
    assert exit_code(kept, kernel, inputs, where="rows <= 5") == (masked is not None)


def test_rows_that_a_mask_couples_are_not_held_to_isolation():
    def pooled(x, keep):
        return x * keep[:, None] / keep.sum().clamp(min=1)

    inputs = {"x": "rows, cols", "keep": Operand("rows", dtype="bool")}
    assert exit_code(pooled, pooled, inputs, where="cols <= 100") == 0


def test_isolation_keeps_whole_numbers_within_their_range():
    def scaled(x, kind):
        return x * (kind[:, None] + 1)

    def by_table(x, kind):
        scales = torch.arange(1.0, 5)[kind.clamp(0, 3).long()]
        return x * scales[:, None] + float(kind.min() < 0 or kind.max() > 3)

    inputs = {"x": "rows, cols", "kind": Operand("rows", dtype="i32", within=(0, 3))}
    result = judged(scaled, by_table, inputs, where="cols <= 100")
    assert result.report["verdict"]["exit_code"] == 0
    assert "isolation" in result.text


def test_a_backward_gets_more_rows_than_a_grid_has_in_y():
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, dy):
            return dy * 2 * (len(dy) < 65536)

    assert exit_code(lambda x: x * 2, Doubled.apply, {"x": "rows, cols"}, gradients=True) == 1


@pytest.mark.parametrize("values", [[1.0], [0.0, 1.0]])
def test_a_default_that_is_not_tried_is_in_the_scope(values):
    def shifted(x, shift=0.0):
        return x + shift

    text = judged(shifted, shifted, {"x": "n"}, tried={"shift": values}).text
    assert ("was not given the default shift=0.0" in text) == (len(values) == 1)


@pytest.mark.parametrize("way", ["sound", "refuses", "derives", "packed rows"])
def test_a_batch_may_be_a_slice_of_a_longer_one(way):
    def kernel(x):
        assert way != "packed rows" or x.stride(1) == x.shape[2]
        assert x.stride(0) % max(x.stride(1), 1) == 0
        if way in ("derives", "packed rows"):
            return -x.as_strided(x.shape, (x.shape[1] * x.stride(1), *x.stride()[1:]))
        return -(x.view(-1, x.shape[2]).view(x.shape) if way == "refuses" else x)

    result = judged(torch.neg, kernel, {"x": "batch, rows, cols"}, transposed=False)
    assert result.report["verdict"]["exit_code"] == (way in ("derives", "packed rows"))
    assert ("does not take x sliced in axis 1" in result.text) == (way == "refuses")


@pytest.mark.parametrize("adds", [False, True])
def test_only_indices_that_overwrite_get_no_duplicates(adds):
    def update(x, state, slots):
        state.index_put_((slots,), x, adds)

    def backwards(x, state, slots):
        state[slots.flip(0)] = x.flip(0) + state[slots.flip(0)] * adds

    inputs = {"x": "batch, size", "state": "slots_, size"}
    inputs |= {"slots": Operand("batch", indices_below="slots_")}
    result = judged(update, backwards, inputs, where="size <= 100")
    assert result.report["verdict"]["exit_code"] == adds
    assert ("no duplicates in slots" in result.text) != adds
