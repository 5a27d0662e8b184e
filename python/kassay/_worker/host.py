"""One call of a function on arrays whose memory is copied from the host's, and back."""

import ctypes
from collections.abc import Mapping

import numpy as np

from kassay import _core
from kassay._arrays import Array, Library, element_bytes

# A copy of an operand keeps its alignment, and this much of its guard bands.
GUARD_BYTES = 256


class Region:
    """An operand and its surroundings, copied into a library's memory."""

    def __init__(self, view: _core.View, library: Library) -> None:
        self.library = library
        self.address = (view.address - GUARD_BYTES) // GUARD_BYTES * GUARD_BYTES
        start = view.address - self.address
        self.size = (start + extent_of(view) * element_bytes(view.dtype) + GUARD_BYTES) // 8 * 8
        spare = np.empty(self.size + GUARD_BYTES, np.uint8)
        host = spare[-spare.ctypes.data % GUARD_BYTES :][: self.size]
        ctypes.memmove(host.ctypes.data, self.address, self.size)
        self.memory = library.upload(host)
        self.array = library.view(self.memory, start, view.dtype, view.shape, view.strides)

    def write_back(self) -> None:
        host = self.library.download(self.memory)
        ctypes.memmove(self.address, host.ctypes.data, self.size)


def extent_of(view: _core.View) -> int:
    """In elements, from the first to the last."""
    steps = zip(view.shape, view.strides, strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps) if all(view.shape) else 0


def transposed(array: Array, axis: int) -> Array:
    """The same values, with this axis and the one before it changing places in memory."""
    swapped = array.swapaxes(axis - 1, axis)
    if hasattr(swapped, "contiguous"):
        return swapped.clone(memory_format=__import__("torch").contiguous_format).swapaxes(
            axis - 1, axis
        )
    return swapped.copy(order="C").swapaxes(axis - 1, axis)


def array_of(library: Library, values: Array, view: _core.View, extra: list[int]) -> Array:
    """Outside a case: these values, as a corner of an array whose axes are longer by `extra`."""
    corner = tuple(slice(size) for size in view.shape)
    wide = np.zeros(np.add(view.shape, extra))
    wide[corner] = values
    if library.name.startswith("torch"):
        array = library.module.from_numpy(wide).to(library.dtype(view.dtype)).to(library.device)  # type: ignore[attr-defined]
    else:
        array = wide.astype(library.dtype(view.dtype))
        array = getattr(library.module, "numpy", library.module).asarray(array)
    return array[corner] if any(extra) else array


def regions_of(views: Mapping[str, _core.View], library: Library) -> dict[int, Region]:
    return {view.address: Region(view, library) for view in views.values()}
