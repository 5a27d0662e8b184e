"""PyTorch's copies to, from and within the device, with the waits that they have on a GPU."""

from typing import Any

import torch

from kassay_run import device
from kassay_run.tensors import Opened, current_stream, is_dense, is_on_device, note_kernel


def _copy_now(target: torch.Tensor, source: Any) -> None:
    read = Opened(source, False) if is_on_device(source) else None
    values = read.host if read is not None else source
    if not target.is_cuda:
        target.copy_(values)
        if read is not None and read.unwritten is not None:
            device.report_unwritten(read.first_unwritten(), "reaches the host")
        return
    written = Opened(target, True)
    written.host.copy_(values)
    written.mark_written()
    if read is not None and read.unwritten is not None:
        written.mark_unwritten(read.unwritten.any(-1).expand(target.shape), read)


def _queue_transfer(target: torch.Tensor, source: torch.Tensor) -> None:
    """Between tensors of one type and layout, PyTorch's own copy needs no kernel. It also keeps the
    pinned memory from being reused too early."""
    past_our_kernel = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
    torch.ops.aten.copy_.default.redispatch(past_our_kernel, target, source, True)


def _can_be_queued(host: Any) -> bool:
    is_plain = isinstance(host, torch.Tensor) and not (host.is_conj() or host.is_neg())
    return bool(is_plain and is_dense(host) and host.is_pinned())


def copy(target: torch.Tensor, source: Any, non_blocking: bool = False) -> torch.Tensor:
    host = source if target.is_cuda else target
    if is_on_device(host):
        _copy_now(target, source)
        if (target.dtype, target.stride()) != (source.dtype, source.stride()):
            note_kernel("copy_", [target])
    elif not non_blocking:
        device.synchronise(current_stream())  # for an earlier transfer of the same host memory
        _copy_now(target, source)
        device.synchronise(current_stream())
    elif not _can_be_queued(host):
        _copy_now(target, source)
    elif target.is_cuda:
        staged = torch.empty_like(source, device="cuda")
        _queue_transfer(staged, source)
        _copy_now(target, staged)
    else:
        staged = torch.empty_like(target, device="cuda")
        _copy_now(staged, source)
        opened = Opened(staged, False)
        if opened.unwritten is not None:
            device.report_unwritten(opened.first_unwritten(), "reaches the host")
            opened.mark_written()
        _queue_transfer(target, staged)
    return target


def copy_each(
    targets: list[torch.Tensor], sources: list[torch.Tensor], non_blocking: bool = False
) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source, non_blocking)


def item(tensor: torch.Tensor) -> Any:
    return copy(torch.empty_like(tensor, device="cpu"), tensor).item()
