"""What the server loads once, for all its workers. None of it touches CUDA."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence


def import_all(names: Sequence[str]) -> None:
    for name in names:
        importlib.import_module(name)
    if importlib.util.find_spec("ml_dtypes") is not None:
        importlib.import_module("ml_dtypes")
    if "torch" in sys.modules:
        # Autograd imports the first on its first call.
        for name in ("torch.fx.experimental.symbolic_shapes", "kassay._tracing.reference"):
            importlib.import_module(name)
    if "triton" in sys.modules:
        # It is a hash of the whole compiler.
        getattr(sys.modules["triton"].runtime.cache, "triton_key", str)()
