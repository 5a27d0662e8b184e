"""Times forms by the method of `kassay bench`.

Compiling takes seconds for each row, and timing milliseconds. So several processes compile side by
side, and once all are done they take turns on the idle GPU.
"""

import concurrent.futures
import contextlib
import multiprocessing
import os
import statistics
import sys
import types
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from calls import Row, bind
from forms import Function
from torch.nn.attention import SDPBackend, sdpa_kernel

REPETITIONS = 31
SWEEP_REPETITIONS = 9
FLUSH_BYTES = 256 << 20
# For a process's context and its largest operands.
PROCESS_BYTES = 5 << 30
# Fewer do not repay a process's start.
LEAST_SHARE = 4
ATTENTION_BACKENDS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}


@dataclass
class Task:
    row: int
    peer: str
    microseconds: float = 0
    spread: float = 0
    note: str = ""  # why it has no time


def compiled(function: Function) -> Function:
    """With code of its own, since PyTorch keeps what it compiled, and a limit, for each code."""

    def call(**arguments: Any) -> Any:
        return function(**arguments)

    own = types.FunctionType(call.__code__.replace(), globals(), closure=call.__closure__)
    result: Function = torch.compile(own, dynamic=False, fullgraph=True)
    return result


def microseconds(function: Function, arguments: dict[str, Any], repetitions: int) -> list[float]:
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    function(**arguments)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(repetitions)]
    # The host gets ahead of the device, so that Python's overhead is not timed.
    for _ in range(4 * repetitions):
        flush.zero_()
    for start, stop in events:
        flush.zero_()
        start.record()
        function(**arguments)
        stop.record()
    torch.cuda.synchronize()
    return [1e3 * start.elapsed_time(stop) for start, stop in events]


def backend_of(task: Task) -> contextlib.AbstractContextManager[Any]:
    backend = ATTENTION_BACKENDS.get(task.peer)
    return contextlib.nullcontext() if backend is None else sdpa_kernel(backend)


def warmed_up(task: Task, row: Row) -> Function:
    call = bind(row, "cuda")
    function = compiled(call.function) if task.peer == "compiled" else call.function
    function(**call.arguments)
    return function


def time_share(queue: Any, rows: list[Row], all_warm: Any, lock: Any) -> list[Task]:
    """Leaves out the tasks on which their form has no say."""
    warnings.simplefilter("ignore")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    ready, failed = [], []
    for task in iter(queue.get, None):
        try:
            with backend_of(task):
                ready.append((task, warmed_up(task, rows[task.row])))
        except NotImplementedError:
            pass
        except Exception as error:
            task.note = f"it raised {error!r:.200}"
            failed.append(task)
        torch.cuda.empty_cache()
    all_warm.wait()
    with lock:
        for task, function in ready:
            row = rows[task.row]
            repetitions = SWEEP_REPETITIONS if "sweep" in row else REPETITIONS
            with backend_of(task):
                times = microseconds(function, bind(row, "cuda").arguments, repetitions)
            task.microseconds = statistics.median(times)
            task.spread = statistics.stdev(times) / statistics.mean(times)
        torch.cuda.empty_cache()
    return failed + [task for task, _ in ready]


def time_all(tasks: list[Task], rows: list[Row]) -> list[Task]:
    room = torch.cuda.get_device_properties().total_memory // PROCESS_BYTES
    count = max(min(len(os.sched_getaffinity(0)), room, len(tasks) // LEAST_SHARE), 1)
    print(f"Timing {len(tasks)} calls of Python peers in {count} processes.", file=sys.stderr)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with (
        context.Manager() as manager,
        concurrent.futures.ProcessPoolExecutor(count, context) as pool,
    ):
        queue, all_warm, lock = manager.Queue(), manager.Barrier(count), manager.Lock()
        # flash-linear-attention tunes itself for a minute or more, so it goes first.
        for task in [*sorted(tasks, key=lambda task: task.peer != "fla"), *[None] * count]:
            queue.put(task)
        shares = [pool.submit(time_share, queue, rows, all_warm, lock) for _ in range(count)]
        try:
            done = [
                task for one in concurrent.futures.as_completed(shares) for task in one.result()
            ]
        finally:
            # Where one process has failed, the others would wait for it.
            all_warm.abort()
    return sorted(done, key=lambda task: task.row)
