"""A CUDA tensor as the CPU sees it: the emulator's own bytes, and which of them are written."""

import ctypes
import enum
from typing import TypeGuard

import torch

from kassay_run import device


def current_stream() -> int:
    return int(torch._C._cuda_getCurrentRawStream(0))


def is_on_device(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and value.is_cuda


def is_dense(tensor: torch.Tensor) -> bool:
    expected = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def note_kernel(name: str, stored: list[torch.Tensor]) -> None:
    """A dependent launch may overlap the op that has just stored these."""
    ends = [
        (one.data_ptr(), one.data_ptr() + one.nbytes)
        for one in stored
        if one.is_cuda and is_dense(one)
    ]
    device.note_kernel(f"torch.{name}", ends, current_stream())


def _at(address: int, size: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=dtype)


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """A view with one more dimension, for the bytes of each element."""
    width = tensor.element_size()
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(
        tensor.untyped_storage(),
        tensor.storage_offset() * width,
        (*tensor.shape, width),
        (*(stride * width for stride in tensor.stride()), 1),
    )


class Sample(enum.Enum):
    """What stands in for unwritten data. The lowest and highest bracket every rank, and noise
    keeps two unwritten elements from cancelling."""

    POISON = enum.auto()
    ZERO = enum.auto()
    LOWEST = enum.auto()
    HIGHEST = enum.auto()
    NOISE = enum.auto()


def _bytes(sample: Sample, dtype: torch.dtype, size: int, seed: int) -> torch.Tensor:
    if sample is Sample.NOISE:
        limit = 2 if dtype == torch.bool else 256
        source = torch.Generator().manual_seed(seed ^ seed >> 32)  # it keeps only 32 bits
        return torch.randint(limit, (size,), generator=source, dtype=torch.uint8, device="cpu")
    if sample is Sample.ZERO:
        element = [0]
    elif dtype == torch.bool:
        element = [int(sample is not Sample.LOWEST)]
    elif dtype.is_floating_point or dtype.is_complex:
        # In every floating type, these are NaN and huge numbers of either sign.
        element = [{Sample.POISON: 0xFF, Sample.LOWEST: 0xFB, Sample.HIGHEST: 0x7B}[sample]]
    elif sample is Sample.POISON:
        element = [1]  # a count that is small enough to be acted on
    else:
        limits = torch.iinfo(dtype)
        # The CPU traps when it divides the very lowest by -1.
        value = limits.max if sample is Sample.HIGHEST else limits.min + (dtype.itemsize > 1)
        element = list(value.to_bytes(dtype.itemsize, "little", signed=limits.min < 0))
    return torch.tensor(element, dtype=torch.uint8, device="cpu").repeat(size // len(element))


class Opened:
    """`host` shares the tensor's memory. `unwritten` is None, or marks its unwritten bytes."""

    def __init__(self, tensor: torch.Tensor, writes: bool) -> None:
        self.tensor = tensor
        self.unwritten: torch.Tensor | None = None
        self._states: int | None = None
        if tensor.numel() == 0:
            self.host = torch.empty_like(tensor, device="cpu")
            return
        last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        self._address = tensor.data_ptr()
        self._size = (last + 1) * tensor.element_size()
        self._is_dense = is_dense(tensor)
        view = device.open_bytes(
            self._address, self._size, current_stream(), self._is_dense, writes
        )
        self._data: int = view.data
        self._states = view.states
        self.host = self._like_tensor(_at(view.data, self._size, tensor.dtype))
        if view.states is not None:
            unwritten = self._by_byte(view.states) != device.WRITTEN
            self.unwritten = unwritten if unwritten.any() else None

    def _like_tensor(self, span: torch.Tensor) -> torch.Tensor:
        host = span.as_strided(self.tensor.shape, self.tensor.stride())
        host = host.conj() if self.tensor.is_conj() else host
        return torch._neg_view(host) if self.tensor.is_neg() else host

    def _by_byte(self, address: int) -> torch.Tensor:
        width = self.tensor.element_size()
        strides = (*(stride * width for stride in self.tensor.stride()), 1)
        return _at(address, self._size, torch.uint8).as_strided(
            (*self.tensor.shape, width), strides
        )

    def filled_with(self, sample: Sample) -> torch.Tensor:
        """A copy of `host`, with the sample's bytes in place of those that are unwritten."""
        if self._states is None:
            return self.host.clone()
        data = _at(self._data, self._size, torch.uint8)
        states = _at(self._states, self._size, torch.uint8)
        span = torch.where(
            states == device.WRITTEN,
            data,
            _bytes(sample, self.tensor.dtype, self._size, self._address),
        )
        return self._like_tensor(span.view(self.tensor.dtype))

    def first_unwritten(self) -> int:
        """Its device address."""
        assert self.unwritten is not None
        *index, byte = torch.unravel_index(self.unwritten.byte().argmax(), self.unwritten.shape)
        element = sum(int(i) * step for i, step in zip(index, self.tensor.stride(), strict=True))
        return int(self._address + element * self.tensor.element_size() + int(byte))

    def mark_written(self) -> None:
        if self._states is None:
            return
        if self._is_dense:
            device.mark_written(self._address, self._size)
        else:
            self._by_byte(self._states).fill_(device.WRITTEN)

    def mark_unwritten(self, elements: torch.Tensor, origin: "Opened") -> None:
        if elements.any():
            states = self._by_byte(device.open_states(self._address, origin.tensor.data_ptr()))
            states.masked_fill_(elements[..., None], device.UNWRITTEN)
