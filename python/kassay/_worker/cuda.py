"""A function on PyTorch's CUDA tensors, which lie in the harness's own memory on the device."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kassay import _core
from kassay._arrays import TYPE_NAMES, element_bytes
from kassay._tracing.tape import Keeping
from kassay._worker.host import extent_of

_DEVICE_TO_DEVICE = 3
# Some 5 ms of a GPU's clock: longer than a function takes to return.
_DELAY_CYCLES = 10**7


def tensor_at(view: _core.View) -> torch.Tensor:
    device = torch.device("cuda", torch.cuda.current_device())
    size = extent_of(view) * element_bytes(view.dtype)
    storage = torch._C._construct_storage_from_data_pointer(view.address, device, size)
    tensor = torch.empty(0, dtype=getattr(torch, TYPE_NAMES[view.dtype]), device=device)
    return tensor.set_(storage, 0, view.shape, view.strides)


@functools.cache
def _runtime() -> Any:
    return ctypes.CDLL("libcudart.so.13")


def store(result: Any, view: _core.View) -> None:
    """On the current stream. A plain copy takes along which bytes the kernel left unwritten."""
    target = tensor_at(view)
    source = result.detach() if torch.is_tensor(result) else torch.as_tensor(result)
    source = source.to(target.device, target.dtype).reshape(view.shape)
    if (
        target.numel() == 0
        or source.data_ptr() == view.address
        and source.stride() == target.stride()
    ):
        return
    if not target.is_contiguous():
        target.copy_(source)
        return
    source = source.contiguous()
    addresses = map(ctypes.c_void_p, (view.address, source.data_ptr()))
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    _runtime().cudaMemcpyAsync(
        *addresses, ctypes.c_size_t(source.nbytes), _DEVICE_TO_DEVICE, stream
    )


class Device:
    """Watches each call for what the harness cannot see."""

    def __init__(self, is_emulated: bool) -> None:
        self.is_emulated = is_emulated
        self.given: Any = None
        self.side_streams: list[Any] = []
        self.captured: list[Any] = []  # a graph uses these at each replay
        self.entries: list[Any] = []  # of the emulator's journal, by the last call
        torch.cuda.init()
        if is_emulated:
            ctypes.CDLL("libcuda.so.1").kassay_run_yield_to_harness()
        set_stream = torch.cuda.set_stream

        def set_and_note(stream: Any) -> None:
            set_stream(stream)
            if self.given is not None and stream is not None and stream != self.given:
                self.side_streams.append(stream)
                # What is left there is then sure to be unfinished when the call ends.
                if not is_emulated:
                    torch.cuda._sleep(_DELAY_CYCLES)

        torch.cuda.set_stream = set_and_note

    @contextlib.contextmanager
    def calling(self, stream: int, turn: int = 1) -> Iterator[None]:
        """On that stream, or on the default one if it is 0."""
        if self.is_emulated:
            from kassay_run import device

            start = device.JOURNAL.stat().st_size
        elif stream and turn % 8 == 0:
            # Work that goes to the default stream is then late, and its results wrong.
            torch.cuda._sleep(_DELAY_CYCLES // 4)
        given = torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()
        with torch.cuda.stream(given):
            self.given, self.side_streams = given, []
            self.is_captured = torch.cuda.is_current_stream_capturing()
            try:
                with Keeping(self.captured) if self.is_captured else contextlib.nullcontext():
                    yield
            finally:
                self.given = None
                if self.is_emulated:
                    own = str(os.getpid())
                    self.entries = [one for one in device.entries_from(start) if one.process == own]
        self.last = given

    def complaint(self) -> _core.Complaint | None:
        """After a call."""
        for entry in self.entries:
            if entry.kind == "gap":
                message = f"the emulator cannot run {entry.kernel}: {entry.message}"
                return _core.Complaint(_core.ComplaintKind.unsupported, message, "")
            if entry.kind == "finding":
                return _core.Complaint(_core.ComplaintKind.unwritten, entry.message, entry.source)
        return None

    def left_work(self) -> _core.Complaint | None:
        """After a call that ended well. The emulator sees this for itself."""
        if self.is_emulated or not self.side_streams or self.is_captured:
            return None
        self.last.synchronize()
        if all(stream.query() for stream in self.side_streams):
            return None
        message = "work went to another stream, and the given stream never waits for it"
        return _core.Complaint(_core.ComplaintKind.stream, message, "")

    def launches_in(self, call: Callable[[], object]) -> bool:
        """Whether the call launches a kernel that is not PyTorch's own."""
        if self.is_emulated:
            with self.calling(0):
                call()
            return any(entry.kind == "started" for entry in self.entries)
        activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
        with torch.profiler.profile(activities=activities) as profile, self.calling(0):
            call()
            torch.cuda.synchronize()
        events = profile.events()
        of_pytorch = {
            kernel.name for one in events if one.name.startswith("aten::") for kernel in one.kernels
        }
        on_device = {
            one.name for one in events if one.device_type == torch.autograd.DeviceType.CUDA
        }
        return any(
            not name.startswith(("Memcpy", "Memset")) and "at::" not in name
            for name in on_device - of_pytorch
        )

    def recover(self) -> bool:
        """After a fault: whether the process can go on."""
        if self.is_emulated:
            ctypes.CDLL("libcuda.so.1").kassay_run_recover()
        return self.is_emulated
