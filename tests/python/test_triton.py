"""Triton functions against their PyTorch references, on a GPU or else on the emulator."""

import functools
import os
import signal
import time

import kassay
import pytest
import torch
import triton
import triton.language as tl
import triton_kernels as kernels
from torch.nn import functional

NORM = {"inputs": {"x": "rows, cols", "weight": "cols"}, "jobs": 1}
SHORT = {"inputs": {"x": "n"}, "dtypes": "f32", "where": "n <= 300", "jobs": 1}
FACTOR = 3.0
needs_emulator = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU cannot show it")


def rms_norm(x, weight, eps=1e-6):
    return functional.rms_norm(x, weight.shape, weight, eps)


def tripled(x):
    return 3 * x


def failures(reference, kernel, **keys):
    """The message of each check and dtype that failed."""
    result = kassay.check(reference, kernel, raises=False, **keys)
    failed = [one for one in result.report["results"] if one["status"] == "failed"]
    assert failed, result.text
    return {(one["check"], one["dtype"]): one["failure"]["message"] for one in failed}


def checks(found):
    return {check for check, _ in found}


def test_a_sound_norm_passes_in_every_type_and_both_ways():
    result = kassay.check(
        rms_norm, kernels.RmsNorm.apply, fixed={"rows": 3, "cols": [7, 300]}, **NORM
    )
    judged = {(one["check"], one["dtype"]) for one in result.report["results"] if one["cases"]}
    wanted = ["value", "memory", "stream", "isolation", "gradient"]
    assert judged >= {(check, dtype) for check in wanted for dtype in ("f32", "f16", "bf16")}
    assert "no kernel" not in result.text


@pytest.mark.parametrize(
    ("fault", "check", "dtype"),
    [
        ("tail", "value", "f32"),
        ("strides", "value", "f32"),
        ("narrow squares", "value", "f16"),
        pytest.param("mask", "memory", "f32", marks=needs_emulator),
        pytest.param("race", "race", "f32", marks=needs_emulator),
    ],
)
def test_a_wrong_norm_fails(fault, check, dtype):
    kernel = functools.partial(kernels.rms_norm, fault=fault)
    keys = {"dtypes": dtype, "fixed": {"rows": 3, "cols": 257}}
    assert (check, dtype) in failures(rms_norm, kernel, **NORM, **keys)


def test_a_wrong_eps_fails():
    keys = {"dtypes": "bf16", "fixed": {"rows": 3, "cols": 100}}
    assert "value" in checks(
        failures(rms_norm, lambda x, w: kernels.rms_norm(x, w, 1e-5), **NORM, **keys)
    )


@pytest.mark.parametrize("fault", ["gradient", "upstream strides"])
def test_a_wrong_backward_fails(fault):
    keys = {"dtypes": "f32", "fixed": {"rows": 3, "cols": 100}}
    found = failures(
        rms_norm, lambda x, w: kernels.RmsNorm.apply(x, w, 1e-6, fault), **NORM, **keys
    )
    assert found["gradient", "f32"].startswith("dx[")


def test_attention():
    def reference(q, k, v, causal=False):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    keys = {"inputs": dict.fromkeys("qkv", "batch, heads, tokens, size"), "dtypes": "bf16"}
    keys |= {"fixed": {"size": 32, "batch": 2, "heads": 1, "tokens": 70}, "strided": False}
    kassay.check(reference, kernels.attention, tried={"causal": [False, True]}, **keys)
    assert "value" in checks(
        failures(reference, functools.partial(kernels.attention, fault="rescaling"), **keys)
    )


def test_a_product_lists_what_it_refuses_and_may_not_lower_its_precision():
    keys = {"inputs": {"a": "m, k", "b": "k, n"}, "fixed": {"m": 5, "n": 40, "k": 260}}
    result = kassay.check(torch.matmul, kernels.matmul, dtypes=["f32", "bf16"], **keys)
    assert "does not take a padded, a transposed, b padded, b transposed" in result.text
    in_tf32 = functools.partial(kernels.matmul, precision="tf32")
    with pytest.raises(kassay.CheckFailed, match='compute = "tf32"'):
        kassay.check(torch.matmul, in_tf32, dtypes="f32", **keys)
    kassay.check(torch.matmul, in_tf32, dtypes="f32", compute="tf32", **keys)
    narrow = functools.partial(kernels.matmul, narrow=True)
    assert "value" in checks(failures(torch.matmul, narrow, dtypes="bf16", **keys))


def test_a_persistent_product_gets_more_tiles_than_multiprocessors():
    keys = {"inputs": {"a": "m, k", "b": "k, n"}, "fixed": {"k": 16}, "dtypes": "f16"}
    keys |= {"where": "m % 8 == 0 && n % 8 == 0", "strided": False}
    kassay.check(torch.matmul, kernels.persistent_matmul, **keys)
    stale = functools.partial(kernels.persistent_matmul, clears=False)
    assert "value" in checks(failures(torch.matmul, stale, **keys))


def test_a_product_of_few_rows_gets_a_sum_long_enough_to_split():
    def kernel(a, b):
        return kernels.matmul(a, b) + (len(a) <= 16 and len(b) >= 8192)

    keys = {"inputs": {"a": "m, k", "b": "k, n"}, "fixed": {"n": 8}, "dtypes": "f16"}
    assert "value" in checks(failures(torch.matmul, kernel, **keys))


def test_wide_rows_come_in_more_than_one_to_a_multiprocessor():
    def few_blocks(x):
        blocks = torch.cuda.get_device_properties(0).multi_processor_count
        y = kernels.scale(x.contiguous())
        y[blocks if x.shape[1] > 2048 else len(x) :] = 0
        return y

    keys = {"inputs": {"x": "rows, cols"}, "dtypes": "f32", "gradients": False}
    assert "value" in checks(failures(tripled, few_blocks, **keys))


def test_wide_rows_that_pass_the_limit_are_in_the_scope():
    def scale(x):
        return kernels.scale(x.contiguous().view(-1, x.shape[-1])).view(x.shape)

    keys = {"inputs": {"x": "pairs, rows, cols"}, "fixed": {"pairs": 8}, "dtypes": "f32"}
    result = kassay.check(tripled, scale, gradients=False, strided=False, **keys)
    assert "left no room for cols=4096 rows=139" in result.text


def test_an_index_passes_16_bits():
    def narrow(table, index):
        return kernels.scale(table[index.short().long()].contiguous())

    inputs = {"table": "rows, cols", "index": kassay.Operand("n", indices_below="rows")}
    keys = {"inputs": inputs, "dtypes": "f32", "gradients": False, "where": "cols < 9 && n < 9"}
    assert "value" in checks(failures(lambda table, index: 3 * table[index], narrow, **keys))


def test_groups_pass_64_and_the_later_ones_get_rows():
    def weighted(x, weight, offsets, wraps=1 << 20):
        groups = torch.arange(len(weight), device=x.device).repeat_interleave(offsets.diff())
        return x * weight[groups % wraps]

    def kernel(x, weight, offsets):
        return kernels.scale(weighted(x, weight, offsets, 64).contiguous(), 1.0)

    inputs = {"x": "rows, cols", "weight": "groups, cols"}
    inputs |= {"offsets": kassay.Operand("groups + 1", offsets_into="rows")}
    keys = {"inputs": inputs, "dtypes": "f32", "gradients": False, "where": "rows < 30 && cols < 9"}
    assert "value" in checks(
        failures(lambda x, weight, offsets: weighted(x, weight, offsets), kernel, **keys)
    )


def test_decoding_gets_a_context_of_many_splits():
    def attend(q, k, v):
        return torch.einsum("bs,bsd->bd", torch.einsum("bd,bsd->bs", q, k).softmax(1), v)

    def first_splits(q, k, v):
        return kernels.scale(attend(q, k[:, :8192], v[:, :8192]).contiguous(), 1.0)

    inputs = {"q": "b, size"} | dict.fromkeys("kv", "b, tokens, size")
    keys = {"inputs": inputs, "dtypes": "f32", "gradients": False, "fixed": {"size": 16}}
    assert "value" in checks(failures(attend, first_splits, **keys))


def test_a_cached_result_fails():
    for key_of in (lambda x: x.shape, torch.Tensor.data_ptr):
        cache = {}

        def cached(x, cache=cache, key_of=key_of):
            key = x.shape, key_of(x)
            return cache[key] if key in cache else cache.setdefault(key, kernels.scale(x))

        assert "value" in checks(failures(tripled, cached, **SHORT))


def test_a_second_call_may_not_overwrite_the_results_of_the_first():
    buffers = {}

    def reusing(x):
        return kernels.scale(x.contiguous(), out=buffers.setdefault(x.shape, torch.empty_like(x)))

    class Reusing(torch.autograd.Function):
        forward = staticmethod(lambda context, x: kernels.scale(x))
        backward = staticmethod(lambda context, dy: reusing(dy))

    assert "a second call overwrites" in failures(tripled, reusing, **SHORT)["status", "f32"]
    found = failures(tripled, Reusing.apply, **SHORT)
    assert "a second backward overwrites" in found["status", "f32"]


def test_a_copy_that_is_kept_on_an_input_must_follow_its_changes():
    def keeping(x, version_of):
        if getattr(x, "version", None) != version_of(x):
            x.version, x.kept = version_of(x), x.clone()
        return kernels.scale(x.kept)

    kassay.check(tripled, lambda x: keeping(x, lambda x: x._version), **SHORT)
    found = failures(tripled, lambda x: keeping(x, lambda x: 0), **SHORT)
    assert "still uses old values" in found["status", "f32"]


def test_a_changed_input_fails_unless_the_reference_changes_it_too():
    def in_place(x):
        return kernels.scale(x, out=x)

    with pytest.raises(kassay.CheckFailed, match="(?s)^FAIL memory.*clobbers"):
        kassay.check(tripled, in_place, **SHORT)
    kassay.check(lambda x: x.mul_(3), in_place, **SHORT)
    assert failures(lambda x: x.mul_(3), kernels.scale, **SHORT)


def test_a_scalar_that_every_lane_loads_may_then_be_overwritten():
    def reference(x):
        last = x[-1].clone()
        x.sub_(x.max())
        return last

    kassay.check(reference, kernels.lower_and_take_last, **SHORT | {"fixed": {"n": 7}})


def test_work_on_a_side_stream_must_be_joined():
    def aside(x, joins):
        given, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(given)
        with torch.cuda.stream(side):
            # Freeing the product must not pass for waiting.
            y = kernels.scale(x * 1)
        if joins:
            given.wait_stream(side)
        return y

    kassay.check(tripled, lambda x: aside(x, True), **SHORT)
    assert "stream" in checks(failures(tripled, lambda x: aside(x, False), **SHORT))


def test_a_launch_on_the_default_stream_must_be_declared():
    def on_default(x):
        with torch.cuda.stream(torch.cuda.default_stream()):
            return kernels.scale(x)

    with pytest.raises(kassay.CheckFailed, match="FAIL stream") as caught:
        kassay.check(tripled, on_default, fuzz=3, **SHORT)
    assert torch.cuda.is_available() or "default_stream=True" in str(caught.value)
    kassay.check(tripled, on_default, fuzz=3, default_stream=True, **SHORT)


def test_lower_precision_and_another_dtype_fail():
    assert "value" in checks(failures(tripled, lambda x: kernels.scale(x.half()).float(), **SHORT))
    found = failures(tripled, lambda x: kernels.scale(x.float()), **SHORT | {"dtypes": "bf16"})
    assert "dtype float32, and must have bfloat16" in found["status", "bf16"]


def test_it_says_when_no_kernel_was_launched():
    assert "launched no kernel of its own" in kassay.check(tripled, tripled, **SHORT).text


def test_configurations_take_turns():
    kassay.check(tripled, kernels.tuned_scale(128, 128), **SHORT)
    assert failures(tripled, kernels.tuned_scale(128, 128, 64, 128), **SHORT)
    # Tuning would run it more than once on the same memory.
    twice = kernels.tuned_scale(128, 128)
    assert "value" in checks(failures(lambda x: x.mul_(3), lambda x: twice(x, x), **SHORT))


def test_each_block_meets_a_size_that_leaves_half_of_it_over():
    blocks = [32, 64, 128, 256, 512]
    kassay.check(tripled, kernels.scale_if_even(512, blocks), **SHORT)
    for seed in range(len(blocks)):
        wrong = kernels.scale_if_even(256, blocks)
        assert "value" in checks(failures(tripled, wrong, seed=seed, **SHORT))


def _is_even(*sizes):
    return all(size > 0 and size % 128 == 0 for size in sizes)


@pytest.mark.parametrize(
    "is_wrong",
    [
        lambda x: _is_even(*x.shape) and x.shape[0] > x.shape[1],
        lambda x: _is_even(*x.shape) and x.shape[0] < x.shape[1],
        lambda x: _is_even(x.shape[0]) and x.shape[1] % 16 != 0 and x.shape[1] > 64,
        lambda x: _is_even(*x.shape) and x.stride(0) > x.shape[1],
        lambda x: x.numel() > 0 and x.shape[1] == 4096 and x.abs().min() > 50,
    ],
    ids=["tall", "wide", "one ragged", "padded", "offset values"],
)
def test_whole_tiles_get_unequal_sizes_layouts_and_hard_values(is_wrong):
    def kernel(x):
        return kernels.scale(x.contiguous(), 4.0 if is_wrong(x) else 3.0)

    keys = {"inputs": {"x": "rows, cols"}, "dtypes": "f32", "gradients": False}
    where = "rows <= 256 && rows * cols <= 40000"
    assert "value" in checks(failures(tripled, kernel, where=where, **keys))


def test_a_kernel_and_a_class_of_the_test_itself_reach_the_worker(monkeypatch):
    @triton.jit
    def local(x, y, count, factor):
        at = tl.program_id(0) * 128 + tl.arange(0, 128)
        tl.store(y + at, tl.load(x + at, at < count) * factor, at < count)

    def launch(x):
        assert x.is_cuda
        y = torch.empty_like(x)
        local[(triton.cdiv(len(x), 128),)](x, y, len(x), FACTOR)
        return y

    class Local(torch.autograd.Function):
        forward = backward = staticmethod(lambda context, x: launch(x.contiguous()))

    assert "gradient" in kassay.check(tripled, Local.apply, **SHORT).text
    monkeypatch.setitem(globals(), "FACTOR", 4.0)
    assert "value" in checks(failures(tripled, launch, **SHORT))


def test_an_exception_a_crash_and_a_hang_each_cost_their_cases():
    def fragile(x):
        if len(x) == 33:
            raise KeyError("thirty-three")
        if len(x) == 64:
            os.kill(os.getpid(), signal.SIGSEGV)
        if len(x) == 129:
            time.sleep(600)
        return kernels.scale(x)

    result = kassay.check(tripled, fragile, timeout=3, raises=False, **SHORT)
    for words in ("Traceback", "in fragile", "thirty-three", "Segmentation", "within 3 s"):
        assert words in result.text
    [status] = [one for one in result.report["results"] if one["check"] == "status"]
    assert status["failed_cases"] == 3 < status["cases"] - 20


def test_claims_fuzzing_and_mutants():
    claims = ["repeatable", "batch_invariant", "layout_invariant", "graph_safe", "reentrant"]
    result = kassay.check(tripled, kernels.scale, claims=claims, **SHORT)
    assert {one["check"] for one in result.report["results"] if one["status"] == "passed"} >= {
        *claims
    }
    assert (
        kassay.check(tripled, kernels.scale, fuzz=20, **SHORT).report["coverage"][0]["cases"] == 20
    )
    mutation = kassay.check(tripled, kernels.scale, mutate=6, **SHORT).report["mutation"]
    assert len(mutation["mutants"]) == 6
    assert any(one["fate"] == "caught" for one in mutation["mutants"])


def test_an_op_of_the_catalogue_on_a_named_gpu():
    def kernel(x, gamma, eps):
        return kernels.rms_norm(x, gamma, eps)

    keys = {"dtypes": "bf16", "where": "cols > 0 && cols <= 129", "fixed": {"rows": 3}}
    result = kassay.check("rms_norm", kernel, emulate="l40s", math="fast", **keys)
    assert result.report["environment"]["device_name"].endswith("(l40s)")


def test_bench_times_only_what_passed():
    keys = {"workloads": "n=1000000", "inputs": {"x": "n"}, "dtypes": "f32", "raises": False}
    result = kassay.bench(tripled, kernels.scale, **keys)
    if torch.cuda.is_available():
        [timing] = result.timings
        assert min(timing.kernel, timing.reference) > 0
    else:
        assert (result.report["verdict"]["exit_code"], result.timings) == (3, ())
    wrong = kassay.bench(tripled, lambda x: kernels.scale(x, 2.0), **keys | {"workloads": "n=9"})
    assert (wrong.report["verdict"]["exit_code"], wrong.timings) == (1, ())


def test_a_dropped_value_may_steer_a_branch_that_joins_earlier_in_the_text():
    positive = {"inputs": {"x": kassay.Operand("n", within=(0.1, 2))}}
    kassay.check(lambda x: x.log_(), kernels.log_in_place, **SHORT | positive)
