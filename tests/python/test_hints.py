"""A hint explains the failure, and following it leaves the op judged."""

import kassay
import pytest
import torch

SMALL = "rows * cols <= 70000"


def check(op, function, **keys):
    plain = {"arrays": "torch", "dtypes": "f32", "strided": False, "cast": True}
    return kassay.check(op, function, **plain | keys)


def hints(op, function, **keys):
    result = check(op, function, raises=False, **keys)
    failed = [one for one in result.report["results"] if one["status"] == "failed"]
    assert failed
    failures = [each for one in failed for each in [one["failure"], *one.get("other_failures", [])]]
    return " ".join(hint for failure in failures for hint in failure.get("hints", []))


def cut_short(x):
    return (x.float().view(torch.int32) & -65536).view(torch.float32)


@pytest.mark.parametrize(
    ("op", "formula"),
    [
        ("tanh", torch.tanh),
        ("rms_norm", lambda x: x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-6)),
    ],
)
def test_a_truncating_kernel_is_told_to_round(op, formula):
    told = hints(op, lambda x: cut_short(formula(x.float())), dtypes=["bf16"], where=SMALL)
    assert "round them to nearest" in told
    assert "set " not in told


def test_the_other_gelu_is_named():
    told = hints("gelu", lambda x: torch.nn.functional.gelu(x.double()), where=SMALL)
    assert "erf form" in told
    assert "fast" not in told


def test_a_dropped_element_is_not_fast_math():
    def softmax(x):
        terms = torch.exp(x.double() - x.amax(1, keepdim=True))
        counted = terms[:, :-1] if x.shape[1] > 8192 else terms
        return terms / counted.sum(1, keepdim=True)

    assert not hints("softmax", softmax, where="cols > 0", assume=["live_rows"])


def test_a_wrong_index_is_not_tf32():
    def gemm(a, b):
        b = b.clone()
        if b.shape[0] > 2000:
            b[-1] = b[-2]
        return a.double() @ b.double()

    assert "tf32" not in hints("gemm", gemm, where="m * n <= 64")


def test_following_the_hint_of_half_arithmetic_leaves_no_gap():
    def norm(x):
        scale = torch.rsqrt(x.float().square().mean(1, keepdim=True) + 1e-6).bfloat16()
        return x * scale

    told = hints("rms_norm", norm, dtypes=["bf16"])
    assert 'compute = "bf16"' in told
    assert "cut short" not in told
    check("rms_norm", norm, dtypes=["bf16"], compute="bf16")


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_wrong_value_is_not_put_down_to_alignment(seed):
    def neg(x):
        return -x + 1 if x.numel() == 33 else -x

    assert "align" not in hints("neg", neg, fixed={"rows": 1}, where="cols <= 40", seed=seed)


def test_a_factorisation_that_raises_is_told_of_positive_definite():
    def cholesky(a):
        return torch.linalg.cholesky(a.tril() + a.tril(-1).T)

    assert "positive_definite" in hints("cholesky", cholesky, where="n <= 40")


def test_sizes_without_evidence_are_no_pass():
    @kassay.op(
        inputs={"x": "rows, cols"},
        outputs={"y": "rows, cols"},
        budget=lambda y, cols: abs(y) * cols / 256,
    )
    def doubled(x):
        return 2 * x

    result = check(doubled, lambda x: 2 * x * (x.shape[1] <= 512), where=SMALL, raises=False)
    assert not result.passed
    assert "y at cols" in result.text
    assert result.report["verdict"]["exit_code"] == 3


def test_zeros_in_wide_rows_fail_under_half_arithmetic():
    def norm(x):
        scaled = x * torch.rsqrt(x.float().square().mean(1, keepdim=True) + 1e-6)
        return scaled * (x.shape[1] <= 512)

    result = check("rms_norm", norm, dtypes=["bf16"], compute="bf16", raises=False)
    assert result.report["verdict"]["exit_code"] == 1


@pytest.mark.parametrize("seed", range(2))
def test_a_factor_beside_a_power_of_two_is_no_bias(seed):
    """In one long row of normal values, rstd is so near 1 that x·rstd often rounds back to x."""

    def llama(x, gamma):
        return (x * torch.rsqrt(x.float().square().mean(1, keepdim=True) + 1e-6)).bfloat16() * gamma

    long_rows = [f"rows=1 cols={100000 + more} gamma" for more in range(40)]
    keys = {"dtypes": ["bf16"], "fixed": {"rows": 1}, "workloads": long_rows, "seed": seed}
    check("rms_norm", llama, **keys)


def test_a_variance_over_one_less_in_long_rows_is_not_half_arithmetic():
    def norm(x):
        spread = x.double().var(1, keepdim=True, correction=int(x.shape[1] >= 512))
        return (x.double() - x.double().mean(1, keepdim=True)) * torch.rsqrt(spread + 1e-5)

    assert "compute" not in hints("layer_norm", norm, dtypes=["f16"], where="rows * cols > 0")


@pytest.mark.parametrize("seed", range(3))
def test_a_softmax_may_store_its_exponentials_but_not_floor_its_maximum(seed):
    def softmax_from(floor):
        def softmax(x):
            terms = torch.exp(x.float() - x.amax(1, keepdim=True).clamp(min=floor)).bfloat16()
            return terms / terms.float().sum(1, keepdim=True)

        return softmax

    keys = {"dtypes": ["bf16"], "where": "cols >= 32", "assume": ["live_rows"], "seed": seed}
    check("softmax", softmax_from(-torch.inf), **keys)
    assert not hints("softmax", softmax_from(-5000), **keys)
