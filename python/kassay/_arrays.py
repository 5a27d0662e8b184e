"""Each array library, as far as kassay needs it: typed views of bytes, and the way back."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from kassay import _core

Array = Any

TYPES = _core.types()
TYPE_NAMES = {name: one.in_arrays for name, one in TYPES.items()}


def element_bytes(dtype: str) -> int:
    return TYPES[dtype].bytes


def dtype_of(array: Array) -> str:
    name = str(array.dtype).removeprefix("torch.")
    for short, long in TYPE_NAMES.items():
        if long == name:
            return short
    raise ValueError(f"kassay has no type for {name}")


class Library:
    """NumPy, and the base of the others."""

    name = "numpy"
    on_gpu = False
    has_views = True

    def __init__(self) -> None:
        self.module = importlib.import_module(self.name.partition(":")[0])

    def dtype(self, dtype: str) -> Any:
        name = TYPE_NAMES[dtype]
        home = np if hasattr(np, name) else importlib.import_module("ml_dtypes")
        return np.dtype(getattr(home, name))

    def upload(self, memory: Array) -> Array:
        """From NumPy's bytes to the library's."""
        return memory

    def download(self, memory: Array) -> Array:
        return memory

    def view(
        self, memory: Array, start: int, dtype: str, shape: Sequence[int], strides: Sequence[int]
    ) -> Array:
        """`start` counts bytes, and `strides` elements."""
        steps = [stride * element_bytes(dtype) for stride in strides]
        return np.ndarray(shape, self.dtype(dtype), memory, start, steps)

    def doubles(self, array: Array) -> Array:
        """As a packed f64 array of NumPy's."""
        return np.asarray(array, np.float64, order="C")

    def packed_bytes(self, array: Array) -> bytes:
        return np.asarray(array).tobytes()


class Torch(Library):
    name = "torch"
    device = "cpu"

    def dtype(self, dtype: str) -> Any:
        return getattr(self.module, TYPE_NAMES[dtype])

    def upload(self, memory: Array) -> Array:
        return self.module.from_numpy(memory).to(self.device)

    def download(self, memory: Array) -> Array:
        return memory.cpu().numpy()

    def view(
        self, memory: Array, start: int, dtype: str, shape: Sequence[int], strides: Sequence[int]
    ) -> Array:
        elements = memory.view(self.dtype(dtype))
        return elements.as_strided(shape, strides, start // element_bytes(dtype))

    def doubles(self, array: Array) -> Array:
        return super().doubles(array.detach().cpu().double().numpy())

    def packed_bytes(self, array: Array) -> bytes:
        flat = array.detach().flatten().clone(memory_format=self.module.contiguous_format)
        return bytes(flat.view(self.module.uint8).numpy())


class TorchOnGpu(Torch):
    name = "torch:cuda"
    device = "cuda"
    on_gpu = True

    def gpu_of(self, array: Array) -> int:
        return int(array.device.index)

    def using(self, gpu: int) -> Any:
        """A context in which it is the current GPU, for new arrays, the stream and launches."""
        return self.module.cuda.device(gpu)

    def empty(self, shape: Sequence[int], dtype: str) -> Array:
        return self.module.empty(shape, dtype=self.dtype(dtype), device=self.device)

    def place(self, array: Array) -> tuple[int, Sequence[int]]:
        """The address, and the strides in elements."""
        return array.data_ptr(), array.stride()

    def as_int32(self, array: Array) -> Array:
        return array if array.element_size() == 4 else array.clamp(-1, 2**31 - 1).int()

    def stream(self) -> int:
        return int(self.module.cuda.current_stream().cuda_stream)


class CuPy(Library):
    name = "cupy"
    on_gpu = True

    def upload(self, memory: Array) -> Array:
        return self.module.asarray(memory)

    def download(self, memory: Array) -> Array:
        return memory.get()

    def view(
        self, memory: Array, start: int, dtype: str, shape: Sequence[int], strides: Sequence[int]
    ) -> Array:
        steps = tuple(stride * element_bytes(dtype) for stride in strides)
        return self.module.ndarray(tuple(shape), self.dtype(dtype), memory.data + start, steps)

    def doubles(self, array: Array) -> Array:
        return super().doubles(array.get())

    def gpu_of(self, array: Array) -> int:
        return int(array.device.id)

    def using(self, gpu: int) -> Any:
        return self.module.cuda.Device(gpu)

    def empty(self, shape: Sequence[int], dtype: str) -> Array:
        return self.module.empty(shape, self.dtype(dtype))

    def place(self, array: Array) -> tuple[int, Sequence[int]]:
        return array.data.ptr, [stride // array.itemsize for stride in array.strides]

    def as_int32(self, array: Array) -> Array:
        return array if array.itemsize == 4 else array.clip(-1, 2**31 - 1).astype("int32")

    def stream(self) -> int:
        return int(self.module.cuda.get_current_stream().ptr)


class Jax(Library):
    """Its arrays have no layout and cannot be written, so each is a copy."""

    name = "jax"
    has_views = False

    def view(
        self, memory: Array, start: int, dtype: str, shape: Sequence[int], strides: Sequence[int]
    ) -> Array:
        return self.module.numpy.array(super().view(memory, start, dtype, shape, strides))


LIBRARIES = {kind.name: kind for kind in (Library, Torch, TorchOnGpu, CuPy, Jax)}


def library_named(name: str) -> Library:
    if name not in LIBRARIES:
        raise ValueError(f"arrays is {name!r}; choose from {', '.join(LIBRARIES)}")
    return LIBRARIES[name]()


def imported_libraries() -> list[Library]:
    """Those that the program has imported, and has a device for."""
    found = [kind() for name, kind in LIBRARIES.items() if name.partition(":")[0] in sys.modules]
    return [one for one in found if one.name != "torch:cuda" or one.module.cuda.is_available()]


def library_of(array: Array) -> Library:
    package = type(array).__module__.partition(".")[0].removesuffix("lib")
    if package == "torch" and array.is_cuda:
        return TorchOnGpu()
    return LIBRARIES.get(package, Library)()


class _OnHost:
    """A DLPack array that asks its library for a copy on the host, unless the host can read it."""

    HOST = (1, 0)
    # The host's own memory, and CUDA's pinned and managed memory.
    READABLE = (1, 3, 13)

    def __init__(self, array: Array) -> None:
        self.array = array

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.HOST

    def __dlpack__(self, **options: Any) -> Any:
        if self.array.__dlpack_device__()[0] not in self.READABLE:
            options["dl_device"] = self.HOST
        return self.array.__dlpack__(**options)


def _comes_by_dlpack(array: Array) -> bool:
    is_known = library_of(array).name != "numpy" or isinstance(array, np.ndarray)
    return not is_known and hasattr(array, "__dlpack__")


def adopted(array: Array) -> Array:
    """An array of any other library comes in through DLPack, and a number or a list as NumPy's."""
    if not _comes_by_dlpack(array):
        return np.asarray(array) if library_of(array).name == "numpy" else array
    if (narrow := _core.narrow_bits(array)) is None:
        return np.from_dlpack(array)
    dtype, bits = narrow
    # They are a copy, so what a kernel wrote there would be lost.
    bits.flags.writeable = False
    return bits.view(Library().dtype(dtype))


def doubles(array: Array) -> Array:
    if _comes_by_dlpack(array):
        array = _OnHost(array)
        if (narrow := _core.narrow_bits(array)) is not None and narrow[0] == "bf16":
            # A bf16 is the upper half of an f32.
            array = (narrow[1].astype(np.uint32) << np.uint32(16)).view(np.float32)
    array = adopted(array)
    return library_of(array).doubles(array)
