"""Times PyTorch on the workloads of a `kassay bench --json` report, by the same method."""

import argparse
import json
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
REPETITIONS = 31
FLUSH_BYTES = 256 << 20

# A function, and the tensors to call it with.
Peer = tuple[Callable[..., Any], list[Any]]


class Case:
    """The recipe of one measurement."""

    def __init__(self, recipe: dict[str, Any]) -> None:
        self.settings: dict[str, Any] = recipe["settings"]
        self.operands: dict[str, Any] = recipe["operands"]

    def tensor(self, name: str, *axes: str) -> Any:
        """Random values for an operand, at its offset; None when it is absent."""
        if name not in self.operands:
            return None
        operand = self.operands[name]
        shape = torch.Size(self.settings[axis] for axis in axes)
        size = shape.numel() + operand["offset"]
        flat = torch.randn(size, device="cuda", dtype=DTYPES[operand["dtype"]])
        return flat[operand["offset"] :].view(shape)

    def matrices(self, *names: str) -> list[Any]:
        return [self.tensor(name, "rows", "cols") for name in names]

    def wants(self, *names: str) -> list[bool]:
        return [name in self.operands for name in names]


def add(case: Case) -> Peer:
    def operand(name: str) -> Any:
        shape = case.settings[f"{name}_shape"]
        tensor = case.tensor(name, *[("rows", "cols"), ("cols",), ("rows",), ()][shape])
        return tensor[:, None] if shape == 2 else tensor

    return lambda a, b: a + b, [operand("a"), operand("b")]


def layer_norm(case: Case) -> Peer:
    def run(x: Any, gamma: Any, beta: Any) -> Any:
        return torch.native_layer_norm(x, x.shape[1:], gamma, beta, case.settings["eps"])

    return run, [*case.matrices("x"), case.tensor("gamma", "cols"), case.tensor("beta", "cols")]


def layer_norm_backward(case: Case) -> Peer:
    x, dy = case.matrices("x", "dy")
    gamma = case.tensor("gamma", "cols")
    _, mean, rstd = torch.native_layer_norm(x, x.shape[1:], gamma, gamma, case.settings["eps"])
    wanted = case.wants("dx", "dgamma", "dbeta")

    def run(dy: Any, x: Any, mean: Any, rstd: Any, gamma: Any) -> Any:
        backward = torch.ops.aten.native_layer_norm_backward
        return backward(dy, x, x.shape[1:], mean, rstd, gamma, gamma, wanted)

    return run, [dy, x, mean, rstd, gamma]


def as_image(case: Case, name: str) -> Any:
    """[rows, channels] as a channels-last batch of segments, which takes no copy."""
    rows = case.tensor(name, "rows", "channels")
    return rows.view(-1, 1, case.settings["seg"], rows.shape[1]).permute(0, 3, 1, 2)


def as_filters(case: Case) -> Any:
    return case.tensor("w", "taps", "channels").T[:, None, None, :].contiguous()


def depthwise_conv1d(case: Case) -> Peer:
    def run(x: Any, w: Any) -> Any:
        return functional.conv2d(x, w, padding=(0, (w.shape[3] - 1) // 2), groups=w.shape[0])

    return run, [as_image(case, "x"), as_filters(case)]


def depthwise_conv1d_backward(case: Case) -> Peer:
    wanted = [*case.wants("dx", "dw"), False]

    def run(dy: Any, x: Any, w: Any) -> Any:
        padding = [0, (w.shape[3] - 1) // 2]
        backward = torch.ops.aten.convolution_backward
        return backward(dy, x, w, None, [1, 1], padding, [1, 1], False, [0, 0], w.shape[0], wanted)

    return run, [as_image(case, "dy"), as_image(case, "x"), as_filters(case)]


PEERS: dict[str, Callable[[Case], Peer]] = {
    "add": add,
    "col_dot": lambda case: (
        lambda a, b: (a if b is None else a * b).sum(0, dtype=torch.float32),
        case.matrices("a", "b"),
    ),
    "depthwise_conv1d": depthwise_conv1d,
    "depthwise_conv1d_backward": depthwise_conv1d_backward,
    "gelu": lambda case: (lambda x: functional.gelu(x, approximate="tanh"), case.matrices("x")),
    "gelu_backward": lambda case: (
        lambda dy, x: torch.ops.aten.gelu_backward(dy, x, approximate="tanh"),
        case.matrices("dy", "x"),
    ),
    "layer_norm": layer_norm,
    "layer_norm_backward": layer_norm_backward,
    "softmax": lambda case: (lambda x: x.softmax(1), case.matrices("x")),
    "softmax_backward": lambda case: (
        lambda dy, y: torch.ops.aten._softmax_backward_data(dy, y, 1, y.dtype),
        case.matrices("dy", "y"),
    ),
    # The root of one number is free, and this is PyTorch's only one-pass form.
    "sum_squares": lambda case: (
        lambda x: torch.linalg.vector_norm(x, dtype=torch.float32),
        [case.tensor("x", "n")],
    ),
}


def microseconds(function: Callable[..., Any], tensors: list[Any]) -> float:
    """The median between device events, with L2 flushed before each call."""
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    function(*tensors)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(REPETITIONS)]
    # The host gets ahead of the device, so that Python's overhead is not timed.
    for _ in range(4 * REPETITIONS):
        flush.zero_()
    for start, stop in events:
        flush.zero_()
        start.record()
        function(*tensors)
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
        if "kernel_us" not in row or row["op"] not in PEERS:
            continue
        label = f"{row['op']} {row['dtype']} {row['workload']}"
        function, tensors = PEERS[row["op"]](Case(row["case"]))
        eager = microseconds(function, tensors)
        compiled = ""
        if arguments.compile and re.search(arguments.compile, label):
            torch.compiler.reset()
            compiled = f"{microseconds(torch.compile(function, dynamic=False), tensors):.1f}"
        ours, ratio = row["kernel_us"], row["kernel_us"] / row["floor_us"]
        print(f"| {label} | {ours:.1f} | {ratio:.2f} | {eager:.1f} | {compiled} |", flush=True)


if __name__ == "__main__":
    main()
