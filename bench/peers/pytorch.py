"""Times PyTorch on the workloads of a `kassay bench --json` report, by the same method."""

import argparse
import functools
import inspect
import json
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import audio_forms  # noqa: F401
import sequence_forms  # noqa: F401
import torch
from forms import FORMS

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
REPETITIONS = 31
FLUSH_BYTES = 256 << 20


def operand(row: dict[str, Any], name: str) -> Any:
    """Random values for an operand, at its offset; None when it is absent."""
    if name not in row["shapes"]:
        return None
    slot, shape = row["case"]["operands"][name], torch.Size(row["shapes"][name])
    if slot["dtype"] == "u32":
        settings = row["case"]["settings"]
        count = settings.get("table_rows") or settings.get("cols") or settings["width"]
        return (torch.randperm(max(shape.numel(), count), device="cuda") % count)[
            : shape.numel()
        ].view(shape)
    flat = torch.randn(shape.numel() + slot["offset"], device="cuda", dtype=DTYPES[slot["dtype"]])
    return flat[slot["offset"] :].view(shape)


def bind(row: dict[str, Any]) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The op's form with its settings filled in, and the tensors to call it with."""
    form = FORMS[row["op"]]
    known = {**row["case"]["settings"], "settings": row["case"]["settings"]}
    names = inspect.signature(form).parameters
    settings = {name: known[name] for name in names if name in known}
    tensors = {name: operand(row, name) for name in names if name not in known}
    return functools.partial(form, **settings), tensors


def microseconds(function: Callable[..., Any], tensors: dict[str, Any]) -> float:
    """The median between device events, with L2 flushed before each call."""
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    function(**tensors)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(REPETITIONS)]
    # The host gets ahead of the device, so that Python's overhead is not timed.
    for _ in range(4 * REPETITIONS):
        flush.zero_()
    for start, stop in events:
        flush.zero_()
        start.record()
        function(**tensors)
        stop.record()
    torch.cuda.synchronize()
    return 1e3 * float(statistics.median(start.elapsed_time(stop) for start, stop in events))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument(
        "--compile",
        metavar="REGEX",
        help="also time torch.compile on the rows whose 'op dtype workload' matches",
    )
    arguments = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True

    print("| Workload | Ours | x floor | Eager | Compiled |\n|---|---:|---:|---:|---:|")
    for row in json.loads(arguments.report.read_text())["benchmarks"]["measurements"]:
        if "kernel_us" not in row or row["op"] not in FORMS:
            continue
        label = f"{row['op']} {row['dtype']} {row['workload']}"
        function, tensors = bind(row)
        try:
            eager = microseconds(function, tensors)
        except NotImplementedError:
            continue
        compiled = ""
        if arguments.compile and re.search(arguments.compile, label):
            torch.compiler.reset()
            compiled = f"{microseconds(torch.compile(function, dynamic=False), tensors):.1f}"
        ours, ratio = row["kernel_us"], row["kernel_us"] / row["floor_us"]
        print(f"| {label} | {ours:.1f} | {ratio:.2f} | {eager:.1f} | {compiled} |", flush=True)


if __name__ == "__main__":
    main()
