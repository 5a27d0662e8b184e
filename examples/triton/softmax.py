"""A Triton softmax, judged with or without a GPU.

python softmax.py          # compiles it to PTX, which the emulator runs
python softmax.py --gpu    # calls it on PyTorch's tensors
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import kassay
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

WIDTH = 1024
WARPS = 4


@triton.jit
def softmax_kernel(x: tl.tensor, y: tl.tensor, cols: tl.tensor, width: tl.constexpr) -> None:
    column = tl.arange(0, width)
    offset = tl.program_id(0) * cols + column
    logits = tl.load(x + offset, mask=column < cols, other=-float("inf"))
    weights = tl.exp(logits - tl.max(logits, axis=0))
    tl.store(y + offset, weights / tl.sum(weights, axis=0), mask=column < cols)


def softmax(x: Any, y: Any, rows: int, cols: int) -> None:
    softmax_kernel[(rows,)](x, y, cols, width=WIDTH, num_warps=WARPS)


def check_on_gpu() -> kassay.Result:
    return kassay.check(
        "softmax",
        softmax,
        arrays="torch:cuda",
        where=f"cols <= {WIDTH}",
        assume=["live_rows"],
        math="fast",
        claims=["repeatable", "batch_invariant"],
    )


def check_as_ptx(folder: Path) -> kassay.Result:
    signature = {"x": "*fp32", "y": "*fp32", "cols": "i32", "width": "constexpr"}
    source = ASTSource(softmax_kernel, signature, constexprs={"width": WIDTH})
    kernel = triton.compile(source, target=GPUTarget("cuda", 80, 32), options={"num_warps": WARPS})
    (folder / "softmax.ptx").write_text(kernel.asm["ptx"])
    # Triton adds two pointers to scratch memory, which this kernel does not use.
    (folder / "softmax.toml").write_text(f"""
        [[kernel]]
        op     = "softmax"
        ptx    = "softmax.ptx"
        symbol = "softmax_kernel"
        args   = ["x", "y", "i32:cols", "null", "null"]
        grid   = "rows"
        block  = {32 * WARPS}
        shared = {kernel.metadata.shared}
        where  = "cols <= {WIDTH}"
        assume = ["live_rows"]
        math   = "fast"
        claims = ["repeatable", "batch_invariant"]
    """)
    return kassay.check("softmax", folder / "softmax.toml")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(check_on_gpu() if "--gpu" in sys.argv else check_as_ptx(Path(scratch)))
