"""Times PyTorch and flash-linear-attention on the cases of a `kassay bench --json` report.

`kassay bench --peers` runs it.
"""

import argparse
import dataclasses
import importlib.util
import json
import re
from pathlib import Path
from typing import Any

NEEDS = {
    "eager": ["torch"],
    "compiled": ["torch", "triton"],
    "cudnn": ["torch"],
    "flash": ["torch"],
    "fla": ["torch", "fla"],
}

# Compiling takes seconds for each shape, so a sweep compiles one in so many. It is a prime, so that
# powers of two and each of their neighbours take turns.
COMPILED_SHARE = 11
COMPILING = ("compiled", "fla")


def why_missing(peer: str) -> str:
    """Nothing when it can run."""
    for package in NEEDS[peer]:
        if importlib.util.find_spec(package) is None:
            return f"python3 has no package {package}"
    import torch

    return "" if torch.cuda.is_available() else "PyTorch finds no GPU"


def label(row: dict[str, Any]) -> str:
    return f"{row['op']} {row['dtype']} {row['workload']}"


def time_rows(rows: list[dict[str, Any]], peers: list[str], pattern: str | None) -> list[Any]:
    from forms import FORMS
    from timing import Task, time_all

    tasks = [
        Task(index, peer)
        for index, row in enumerate(rows)
        if "kernel_us" in row and "peer_of" not in row and row["op"] in FORMS
        for peer in FORMS[row["op"]].peers
        if (
            peer in peers
            and (peer not in COMPILING or "sweep" not in row or index % COMPILED_SHARE == 0)
        )
        or (peer == "compiled" and pattern and re.search(pattern, label(row)))
    ]
    return [dataclasses.asdict(task) for task in time_all(tasks, rows)] if tasks else []


def print_table(rows: list[dict[str, Any]], times: list[Any]) -> None:
    print("| Workload | Ours | x floor | Eager | Compiled |\n|---|---:|---:|---:|---:|")
    for index, row in enumerate(rows):
        cells = {
            one["peer"] == "compiled": one["note"] or f"{one['microseconds']:.1f}"
            for one in times
            if one["row"] == index
        }
        if cells:
            ours = f"{row['kernel_us']:.1f} | {row['kernel_us'] / row['floor_us']:.2f}"
            print(f"| {label(row)} | {ours} | {cells.get(False, '')} | {cells.get(True, '')} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("report", type=Path, nargs="?")
    subject.add_argument("--missing", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--peers", help=argparse.SUPPRESS)
    parser.add_argument("--json", type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "--compile",
        metavar="REGEX",
        help="also time torch.compile on the rows whose 'op dtype workload' matches",
    )
    arguments = parser.parse_args()
    if arguments.missing:
        reasons = {peer: why_missing(peer) for peer in arguments.peers.split(",")}
        arguments.json.write_text(json.dumps(reasons))
        return
    usual = "eager" if why_missing("fla") else "eager,fla"
    rows = json.loads(arguments.report.read_bytes())["benchmarks"]["measurements"]
    times = time_rows(rows, (arguments.peers or usual).split(","), arguments.compile)
    if arguments.json:
        arguments.json.write_text(json.dumps(times))
    else:
        print_table(rows, times)


if __name__ == "__main__":
    main()
