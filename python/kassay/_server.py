"""The process that runs checks for this one.

The emulator must be in place before PyTorch loads, and a CUDA context does not survive a fork. So a
server starts afresh, imports PyTorch and Triton, and never touches CUDA or the user's code. It
forks for each check, and that process forks the workers.
"""

import atexit
import contextlib
import ctypes
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from multiprocessing import reduction
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from kassay import _core
from kassay._job import Job, Outcome

# Each takes a second or so. If this process has imported one, so would each worker.
_SLOW_IMPORTS = ("torch", "triton", "torch._dynamo", "torch.distributed.tensor")
# With no buffer, since what a function prints must outlive its crash.
_START = (
    sys.executable,
    "-uc",
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); import kassay._server as s; s.main()",
)
# A binding's workers load the runtime of their choice. A function gets a GPU, or else the emulator.
FOR_BINDINGS, ANY_DEVICE, EMULATOR = "for bindings", "any device", "emulator"

_servers: dict[tuple[int, str, str], "_Server"] = {}
_lock = threading.Lock()
is_worker = False


def _environment() -> dict[str, str]:
    variables = {name: one for name, one in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    variables |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    # Each case frees many arrays, whose pages the next would have to fault in again.
    return {
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    } | variables


def _receive(connection: Connection) -> Any:
    try:
        reply = connection.recv()
    except (EOFError, ConnectionError):
        raise RuntimeError("the process that runs the check has ended; see its output") from None
    if isinstance(reply, BaseException):
        raise reply
    return reply


class _Server:
    def __init__(self, kind: str, gpu: str) -> None:
        self.environment = _environment()
        self.scratch = tempfile.TemporaryDirectory(prefix="kassay-")
        self.control, theirs = Pipe()
        words = [json.dumps(list(map(str, sys.path))), str(theirs.fileno()), kind, gpu]
        with theirs:
            self.process = subprocess.Popen(
                [*_START, *words, self.scratch.name],
                env=self.environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        try:
            _receive(self.control)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.control.close()
        self.scratch.cleanup()


@atexit.register
def _close_all() -> None:
    for key in [key for key in _servers if key[0] == os.getpid()]:
        _servers.pop(key).close()


def _connect(kind: str, gpu: str) -> Connection:
    key = os.getpid(), kind, gpu
    with _lock:
        old = _servers.get(key)
        if old and (old.process.poll() is not None or old.environment != _environment()):
            _servers.pop(key).close()
        if key not in _servers:
            _servers[key] = _Server(kind, gpu)
        control = _servers[key].control
        ours, theirs = Pipe()
        with theirs:
            control.send([name for name in _SLOW_IMPORTS if name in sys.modules])
            for descriptor in (theirs.fileno(), 2):
                reduction.send_handle(control, descriptor, 0)
    return ours


def run(job: Job, kind: str, gpu: str = "") -> Outcome:
    with _connect(kind, gpu) as connection:
        process = _receive(connection)
        try:
            connection.send((job, os.getcwd(), sys.path))
            outcome: Outcome = _receive(connection)
        except KeyboardInterrupt:
            # It finishes the case in hand and reports, unless that case hangs.
            os.kill(process, signal.SIGINT)
            if not connection.poll(2):
                raise
            outcome = _receive(connection)
            if not outcome.interrupted:
                raise
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process, signal.SIGKILL)
    return outcome


def _has_gpu() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _start_again_on_device(kind: str, gpu: str, scratch: str) -> NoReturn:
    # Under `kassay run`, the GPU that answers is the emulator.
    is_under_run = os.environ.pop("KASSAY_RUN_FOLDER", None) is not None
    if kind == EMULATOR or is_under_run or not _has_gpu():
        device, variables = "emulator", _core.emulator_variables(gpu, scratch)
        variables["JAX_PLATFORMS"] = "cpu"  # its own kernels have no PTX
    else:
        device, variables = "gpu", dict(os.environ)
    os.execve(sys.executable, [*_START, *sys.argv[1:], device], variables)


def _serve(connection: Connection, output: int, device: str) -> NoReturn:
    from kassay._worker.running import run_job

    try:
        os.setpgid(0, 0)
        _core.die_with_parent()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for stream in (1, 2):
            os.dup2(output, stream)
        connection.send(os.getpid())
        job, folder, sys.path[:] = connection.recv()
        os.chdir(folder)
        try:
            connection.send(run_job(job, device))
        except (ValueError, KeyboardInterrupt) as error:
            connection.send(error)
        except Exception:
            connection.send(RuntimeError(traceback.format_exc()))
        # Its group is killed once the answer is read, so until then it must keep its number.
        connection.poll(None)
    finally:
        os._exit(0)


def main() -> None:
    global is_worker
    is_worker = True
    descriptor, kind, gpu, scratch, *chosen = sys.argv[2:]
    control = Connection(int(descriptor))
    if kind != FOR_BINDINGS and not chosen:
        try:
            _start_again_on_device(kind, gpu, scratch)
        except ValueError as error:
            control.send(error)
            return
    device = chosen[0] if chosen else "auto"
    control.send(device)
    importlib.import_module("kassay._worker.running")
    leaders: list[int] = []
    with contextlib.suppress(EOFError):
        while True:
            imports = control.recv()
            job, output = reduction.recv_handle(control), reduction.recv_handle(control)
            if kind != FOR_BINDINGS:
                importlib.import_module("kassay._worker.warming").import_all(imports)
            gc.freeze()  # or each child's collector would copy every page of objects
            leaders = [one for one in leaders if os.waitpid(one, os.WNOHANG)[0] == 0]
            leaders.append(os.fork())
            if leaders[-1] == 0:
                control.close()
                _serve(Connection(job), output, device)
            os.close(job)
            os.close(output)
