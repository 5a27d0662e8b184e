"""An op of one's own from a NumPy function, and PyTorch held against it. Run it with pytest."""

import kassay
import numpy as np
from torch.nn import functional


@kassay.op(inputs={"x": "rows, 2 * cols"}, outputs={"y": "rows, cols"}, independent="rows")
def geglu(x):
    gate, up = np.split(x, 2, axis=1)
    return up * gate / (1 + np.exp(-np.sqrt(8 / np.pi) * (gate + 0.044715 * gate**3)))


def test_pytorch_computes_geglu():
    def fused(x, cols):
        return functional.gelu(x[:, :cols], approximate="tanh") * x[:, cols:]

    kassay.check(geglu, fused, where="rows * cols <= 20000")
