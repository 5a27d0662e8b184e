"""A Triton softmax, compiled ahead of time as a fixture for the emulator. No GPU is needed.

pip install triton==3.9.0
python tests/emulator/triton/softmax.py > tests/emulator/triton/softmax.ptx
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(x, y, cols, width: tl.constexpr):
    column = tl.arange(0, width)
    offset = tl.program_id(0) * cols + column
    inside = column < cols
    logits = tl.load(x + offset, mask=inside, other=-float("inf"))
    weights = tl.exp(logits - tl.max(logits, axis=0))
    tl.store(y + offset, weights / tl.sum(weights, axis=0), mask=inside)


source = ASTSource(
    softmax,
    signature={"x": "*fp32", "y": "*fp32", "cols": "i32", "width": "constexpr"},
    constexprs={"width": 512},
)
kernel = triton.compile(source, target=GPUTarget("cuda", 80, 32), options={"num_warps": 4})

# Line information names files by where they were compiled. Debug sections repeat that as bytes.
text = kernel.asm["ptx"].split("\t.section\t.debug_abbrev")[0]
for folder in (Path(__file__).resolve().parent, Path(triton.__file__).parent.parent):
    text = text.replace(f"{folder}/", "")
sys.stdout.write(text)
