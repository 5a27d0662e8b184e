"""A test oracle for CUDA kernels: `kassay.check(reference, kernel, inputs={"x": "rows, cols"})`."""

from kassay import _core, kernels, reference
from kassay._checking import CheckFailed, Result, bench, check
from kassay._job import Timing
from kassay._own_ops import Op, Operand, op

__all__ = [
    "CheckFailed",
    "Op",
    "Operand",
    "Result",
    "Timing",
    "bench",
    "check",
    "kernels",
    "op",
    "ops",
    "reference",
]
__version__ = _core.version


def ops() -> list[str]:
    """The names of the catalogue's ops, and of any of your own."""
    return _core.op_names()
