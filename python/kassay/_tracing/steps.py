"""What each of PyTorch's ops does to an error, and which are taken apart into simpler ones."""

import enum
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table


class Kind(enum.Enum):
    MOVE = enum.auto()  # it copies, chooses or makes exact values
    CAST = enum.auto()
    ARITHMETIC = enum.auto()
    FUNCTION = enum.auto()  # as an exponential is, which a GPU approximates
    SUM = enum.auto()
    OPAQUE = enum.auto()  # as a factorisation is


class SinceProduct(enum.IntEnum):
    """What has been done to a product's result. Where paths join, the last of these counts."""

    NONE = 0
    LINEAR = 1  # as in linear attention, whose kernel multiplies in another order
    BENT = 2  # as in an MLP, whose kernel has no other way to go
    NORMALISED = 3  # as in a softmax, whose kernel divides last

    @property
    def regroups(self) -> bool:
        return self in (SinceProduct.LINEAR, SinceProduct.NORMALISED)


def _names(words: str) -> set[str]:
    return set(words.split())


SELECTIONS = {"topk", "sort", "argmax", "argmin", "max", "min", "kthvalue", "median"}
EXTREMES = SELECTIONS | {"amax", "amin", "aminmax", "cummax", "cummin", "max_pool2d_with_indices"}
_MOVES = EXTREMES | _names(
    """abs cat ceil clamp clamp_max clamp_min clone constant_pad_nd copy copysign diag_embed
    diagonal_backward diagonal_scatter embedding empty empty_like empty_permuted empty_strided
    eye fill flip floor full full_like gather hardtanh hardtanh_backward index index_copy
    index_fill index_select lift_fresh lift_fresh_copy masked_fill masked_scatter masked_select
    maximum max_pool2d_with_indices_backward minimum nan_to_num neg new_empty new_empty_strided
    new_full new_ones new_zeros ones ones_like relu repeat roll round scalar_tensor scatter
    select_backward select_scatter sgn sign slice_backward slice_scatter stack threshold
    threshold_backward tril triu trunc where zero zeros zeros_like arange complex im2col
    unsafe_split _unsafe_view _unsafe_index _local_scalar_dense reflection_pad1d
    reflection_pad2d replication_pad1d replication_pad2d resize"""
)
PRODUCTS = _names("""mm bmm addmm baddbmm mv addmv dot vdot convolution convolution_backward""")
RUNNING_SUMS = {"cumsum"}
_SUMS = (
    PRODUCTS
    | RUNNING_SUMS
    | _names(
        """sum nansum mean index_add index_put _index_put_impl scatter_add embedding_dense_backward
    col2im unfold_backward"""
    )
)
_ARITHMETIC = _names("add sub rsub mul div reciprocal sqrt rsqrt square")
# Pointwise, but made of steps that may cancel, or that a kernel may store.
_FORMULAS = _names(
    """gelu silu mish softplus elu celu lerp addcmul addcdiv hardswish hardsigmoid xlogy logit
    logaddexp leaky_relu"""
)
# Kernels get these from an exponential or a logarithm near 1, so their error near 0 is absolute.
NEAR_ONE = _names("tanh erf expm1 log log2 log10 log1p sin cos")
# What follows from these depends on the values, and not only on the shapes.
READS_VALUES = _names(
    """_local_scalar_dense nonzero masked_select is_nonzero equal allclose bincount _unique2
    unique_dim unique_consecutive repeat_interleave"""
)


@functools.cache
def name_of(op: Any) -> str:
    """The same for an op's in-place form."""
    return str(op._schema.name.partition("::")[2].removesuffix("_"))


@functools.cache
def kind_of(op: Any) -> Kind:
    name = name_of(op)
    if name == "_to_copy":
        return Kind.CAST
    if op.is_view or torch.Tag.inplace_view in op.tags or name in _MOVES:
        return Kind.MOVE
    if name in _SUMS:
        return Kind.SUM
    if name in _ARITHMETIC:
        return Kind.ARITHMETIC
    return Kind.FUNCTION if torch.Tag.pointwise in op.tags else Kind.OPAQUE


def since_product(before: SinceProduct, name: str, kind: Kind) -> SinceProduct:
    if before is SinceProduct.NONE:
        return before
    if name in ("exp", "exp2") or kind is Kind.SUM:
        return SinceProduct.NORMALISED
    bends = kind is Kind.FUNCTION or name in ("relu", "clamp", "clamp_min", "threshold")
    return max(before, SinceProduct.BENT) if bends else before


def _var_mean(
    x: torch.Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.mean(dim or None, keepdim=True)
    centred = wide - mean
    count = x.numel() // max(mean.numel(), 1) - (1 if correction is None else correction)
    variance = (centred * centred).sum(dim or None, keepdim=keepdim) / max(count, 0)
    return variance.to(x.dtype), mean.reshape(variance.shape).to(x.dtype)


_OWN_PARTS: dict[Any, Callable[..., Any]] = {
    # Kernels take it in this form, which cancels where PyTorch's own does not.
    torch.ops.aten.log_sigmoid_backward.default: lambda dy, x, buffer: dy * (1 - x.sigmoid()),
    torch.ops.aten.var_mean.correction: _var_mean,
    torch.ops.aten.var.correction: lambda *given, **named: _var_mean(*given, **named)[0],
}


@functools.cache
def parts_of(op: Any) -> Callable[..., Any] | None:
    """A function that computes the op from simpler ones, if it is to be taken apart."""
    if op in _OWN_PARTS:
        return _OWN_PARTS[op]
    if op.namespace == "prims":
        return getattr(op, "impl_aten", None)
    if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd"):
        return op.decompose  # type: ignore[no-any-return]
    name, kind = name_of(op), kind_of(op)
    is_formula = kind is Kind.FUNCTION and (name in _FORMULAS or name.endswith("_backward"))
    if is_formula or (kind is Kind.OPAQUE and name not in READS_VALUES and "fft" not in name):
        return decomposition_table.get(op)  # type: ignore[no-any-return]
    return None
