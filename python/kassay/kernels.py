"""Each op's CUDA kernel, as in `kassay.kernels.softmax(x)`.

PyTorch's and CuPy's GPU arrays are used where they lie: on their GPU, and its current stream.
Arrays on the host go to a process of their own, which has a GPU or the emulator.
"""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from kassay import _core
from kassay._arrays import TYPES, Array, CuPy, Library, TorchOnGpu, adopted, dtype_of, library_of
from kassay._calling import function_for
from kassay._command import command
from kassay._signatures import Function

__all__: list[str] = []


def _common_gpu(library: TorchOnGpu | CuPy, operands: Mapping[str, Array]) -> int:
    first = next(iter(operands))
    gpu = library.gpu_of(operands[first])
    for name, array in operands.items():
        if library_of(array).name != library.name:
            raise ValueError(f"{first} and {name} are GPU arrays of different libraries")
        if library.gpu_of(array) != gpu:
            raise ValueError(
                f"{first} is on GPU {gpu} and {name} on GPU {library.gpu_of(array)}: "
                "move all operands to one"
            )
    return gpu


def _on_gpu(
    op: str,
    library: TorchOnGpu | CuPy,
    operands: dict[str, Array],
    settings: dict[str, str],
    plan: dict[str, _core.View],
) -> Mapping[str, Array]:
    arrays, views = {}, {}
    written = {one.name for one in _core.op_info(op).operands if one.is_output}
    for name, wanted in plan.items():
        given = operands[name] if name in operands else library.empty(wanted.shape, wanted.dtype)
        array, dtype = given.reshape(wanted.shape), dtype_of(given)
        if wanted.dtype in ("u32", "i32"):
            # An i32 that is not negative has the bits of the u32.
            array, dtype = library.as_int32(array), wanted.dtype
        address, strides = library.place(array)
        if name in written and address != library.place(given)[0]:
            raise ValueError(f"{name} cannot be written where it lies: pass it packed, as {dtype}")
        arrays[name], views[name] = array, _core.View(address, dtype, wanted.shape, strides)
    size = _core.launch(op, views, settings, None, 0)
    workspace = library.empty([size], "u8")
    room = _core.View(library.place(workspace)[0], "u8", [size], [1])
    _core.launch(op, views, settings, room, library.stream())
    return arrays


def _safetensors(operands: Mapping[str, Array]) -> bytes:
    header, body = {}, bytearray()
    for name, array in operands.items():
        start = len(body)
        body += library_of(array).packed_bytes(array)
        places = {"shape": list(array.shape), "data_offsets": [start, len(body)]}
        header[name] = {"dtype": TYPES[dtype_of(array)].in_safetensors, **places}
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


def _on_host(
    op: str,
    library: Library,
    operands: dict[str, Array],
    settings: dict[str, str],
    plan: dict[str, _core.View],
) -> Mapping[str, Array]:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs.safetensors")
        inputs.write_bytes(_safetensors(operands))
        options = [f"--set={name}={value}" for name, value in settings.items()]
        done = command("run-op", inputs, "--op", op, "--save", folder, *options)
        if done.returncode != 0:
            raise ValueError(done.stderr.strip().removeprefix("kassay: ") or f"{op} crashed")
        for name, view in plan.items():
            if not Path(folder, name).exists():
                continue
            # Eight bytes more, so that even an empty output has memory of whole elements.
            memory = np.frombuffer(bytearray(Path(folder, name).read_bytes() + bytes(8)), np.uint8)
            results[name] = library.view(
                library.upload(memory), 0, view.dtype, view.shape, view.strides
            )
            if name in operands and library.has_views:
                operands[name][...] = results[name].reshape(operands[name].shape)
    return results


def _compute(
    op: str, operands: dict[str, Array], settings: dict[str, str], outputs: Sequence[str]
) -> Mapping[str, Array]:
    libraries = [library_of(array) for array in operands.values()] or [Library()]
    if len({library.on_gpu for library in libraries}) > 1:
        raise ValueError("some operands are on the GPU, and some on the host")
    given = {name: _core.View(0, dtype_of(one), one.shape, []) for name, one in operands.items()}
    for name, view in given.items():
        if view.dtype == "f64":
            raise ValueError(f"{name} is f64, and kernels take f32, f16 and bf16")
    plan = _core.plan(op, given, settings, outputs)
    if isinstance(libraries[0], TorchOnGpu | CuPy):
        with libraries[0].using(_common_gpu(libraries[0], operands)):
            return _on_gpu(op, libraries[0], operands, settings, plan)
    return _on_host(op, libraries[0], operands, settings, plan)


def __getattr__(op: str) -> Function:
    return function_for(op, adopted, _compute)


def __dir__() -> list[str]:
    return _core.op_names()
