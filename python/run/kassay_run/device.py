"""The preloaded emulator and the journal, as emulator/program and journal.hpp define them."""

import atexit
import ctypes
import os
import sys
import sysconfig
import threading
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_library = ctypes.CDLL("libcuda.so.1")
_library.cudaGetErrorString.restype = ctypes.c_char_p
_address = ctypes.c_uint64

SEED = int(os.environ["KASSAY_RUN_SEED"])
MOST_CONFIGURATIONS = int(os.environ["KASSAY_RUN_CONFIGURATIONS"]) or sys.maxsize
JOURNAL = Path(os.environ["KASSAY_RUN_FOLDER"], "journal")

UNWRITTEN = 0
WRITTEN = 1


class Entry(NamedTuple):
    kind: str
    kernel: str
    message: str
    note: str
    fault: str
    source: str
    call_site: str
    test: str
    process: str


def entries_from(start: int) -> list[Entry]:
    with JOURNAL.open("rb") as file:
        file.seek(start)
        fields = file.read().decode(errors="replace").split("\0")[:-1]
    count = len(Entry._fields)
    return [Entry(*fields[at : at + count]) for at in range(0, len(fields) - count + 1, count)]


class View(ctypes.Structure):
    """Host addresses of device bytes, and of their states unless all are written."""

    _fields_ = [("data", ctypes.c_void_p), ("states", ctypes.c_void_p)]


def _check(status: int) -> None:
    if status != 0:
        _library.cudaGetLastError()
        raise RuntimeError(f"CUDA error: {_library.cudaGetErrorString(status).decode()}")


def open_bytes(address: int, size: int, stream: int, is_dense: bool, writes: bool) -> View:
    view = View()
    place = _address(address), _address(size), _address(stream)
    _check(_library.kassay_run_open(ctypes.byref(view), *place, is_dense, writes))
    return view


def note_kernel(name: str, stored: list[tuple[int, int]], stream: int) -> None:
    ends = (_address * (2 * len(stored)))(*(end for pair in stored for end in pair))
    _check(
        _library.kassay_run_note_kernel(
            name.encode(), ends, _address(len(stored)), _address(stream)
        )
    )


def mark_written(address: int, size: int) -> None:
    _check(_library.kassay_run_mark_written(_address(address), _address(size)))


def open_states(address: int, origin: int) -> int:
    states = _address()
    _check(
        _library.kassay_run_open_states(ctypes.byref(states), _address(address), _address(origin))
    )
    return states.value


def report_unwritten(address: int, use: str) -> None:
    _check(_library.kassay_run_report_unwritten(_address(address), use.encode()))


def synchronise(stream: int) -> None:
    _check(_library.cudaStreamSynchronize(_address(stream)))


def recover() -> None:
    _library.kassay_run_recover()


def note_gap(what: str, why: str, remedy: str) -> None:
    _library.kassay_run_note(b"gap", what.encode(), why.encode(), remedy.encode())


def note_scope(kernel: str, message: str) -> None:
    _library.kassay_run_note(b"scope", kernel.encode(), message.encode(), b"")


_FRAMEWORKS = {"kassay_run", "torch", "triton", "pytest", "_pytest", "pluggy"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def _site_in(frame: FrameType | None) -> str:
    while frame is not None:
        file = frame.f_code.co_filename
        is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _FRAMEWORKS and not is_standard:
            return f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)  # type: ignore[misc]
def _write_call_site(text: int, size: int) -> None:
    # Autograd's thread may have no frames of its own, while the main one waits in backward().
    waiting = sys._current_frames().get(threading.main_thread().ident or 0)
    site = os.fsencode(_site_in(sys._getframe()) or _site_in(waiting))[: size - 1]
    ctypes.memmove(text, site, len(site))


_library.kassay_run_set_site_function(_write_call_site)
atexit.register(_library.kassay_run_set_site_function, None)
