"""PyTorch's own CUDA ops run on the CPU. Its wheels have no PTX, and they are not under test.

An op that is given unwritten data runs on several samples in its place. The elements that
come out differently are unwritten in turn, so masking and slicing raise no alarm.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NoReturn

import torch

from kassay_run import device
from kassay_run.copies import copy, copy_each, item
from kassay_run.mixed_types import call_with_gpu_types
from kassay_run.tensors import Opened, Sample, bytes_of, current_stream, note_kernel

# These launch no kernel, or only through other ops.
_LEFT_ALONE = {
    "empty", "empty_strided", "resize_", "set_", "is_set_to", "record_stream", "is_pinned",
    "_pin_memory", "_efficientzerotensor", "_use_cudnn_ctc_loss",
}  # fmt: skip
# These have no kernel under the CUDA key. A convolution would choose a vendor's library for itself,
# and attention's softmax would compare rows that the program may go on to drop.
_ALSO_TAKEN = {"convolution", "_convolution", "convolution_backward", "_safe_softmax"}
# These do not read the tensor that they change.
_OVERWRITING = {"fill_", "zero_", "normal_", "uniform_", "random_", "bernoulli_"}
# These count the values in a range, which every sample may miss.
_BINNING = {"histc"}
# For these a GPU takes no CPU tensor but a scalar. So it is for every pointwise op.
_ON_ONE_DEVICE = {"mm", "bmm", "addmm", "baddbmm", "mv", "dot", "cat", "convolution", "gather"}

_libraries: list[Any] = []  # a registration ends with its library


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_map(function, item) for item in value]
    return function(value)


def _tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


@contextlib.contextmanager
def _seeded_by(generator: torch.Generator | None) -> Iterator[None]:
    """The numbers are the CPU's, but they follow the CUDA generator's seed and state."""
    generator = generator or torch.cuda.default_generators[0]
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    kept = torch.default_generator.get_state()
    torch.default_generator.manual_seed(hash((generator.initial_seed(), offset)))
    try:
        yield
    finally:
        torch.default_generator.set_state(kept)


def _differing(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return (bytes_of(one) != bytes_of(other)).any(-1)


class _Call:
    """One call of one op."""

    def __init__(self, op: Any, arguments: dict[str, Any]) -> None:
        self.op = op
        self.name: str = op._schema.name.removeprefix("aten::")
        self.arguments = arguments
        self.inputs: dict[int, Opened] = {}
        self.changed: list[torch.Tensor] = []
        self.outs: list[torch.Tensor] = []
        for formal in op._schema.arguments:
            is_changed = formal.alias_info is not None and formal.alias_info.is_write
            for tensor in _tensors_in(arguments.get(formal.name)):
                if not tensor.is_cuda:
                    self._allow_on_host(tensor)
                elif formal.is_out:
                    self.outs.append(tensor)
                    self.changed.append(tensor)
                else:
                    self.changed += [tensor] * is_changed
                    if id(tensor) not in self.inputs:
                        self.inputs[id(tensor)] = Opened(tensor, is_changed)
        ignored = self.changed if self.name in _OVERWRITING else []
        self.spoiled = [
            opened
            for opened in self.inputs.values()
            if opened.unwritten is not None and not any(opened.tensor is one for one in ignored)
        ]

    def _allow_on_host(self, tensor: torch.Tensor) -> None:
        if tensor.dim() > 0 and (
            torch.Tag.pointwise in self.op.tags or self.name in _ON_ONE_DEVICE
        ):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {self.name} got cuda:0 and cpu"
            )

    def waits_for_stream(self) -> bool:
        """On a GPU, the host needs data to give the result or its shape."""
        if self.name in ("index", "_index_put_impl_"):
            indices = _tensors_in(self.arguments["indices"])
            # A number goes under a mask with no need to count its places.
            is_number = "values" in self.arguments and not self.arguments["values"].is_cuda
            has_mask = not is_number and any(one.dtype == torch.bool for one in indices)
            return has_mask or any(not one.is_cuda and one.dim() > 0 for one in indices)
        if self.arguments.get("output_size") is not None:
            return False
        return bool(
            {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*self.op.tags}
        )

    def _run(self, sample: Sample | None = None) -> tuple[Any, dict[int, torch.Tensor]]:
        """With a `sample` for unwritten bytes, it works on copies."""
        hosts = {key: opened.host for key, opened in self.inputs.items()}
        if sample is not None:
            hosts = {key: opened.filled_with(sample) for key, opened in self.inputs.items()}
        for out in self.outs:
            hosts.setdefault(id(out), torch.empty_like(out, device="cpu"))

        def on_host(value: Any) -> Any:
            if isinstance(value, torch.device):
                return torch.device("cpu")
            return None if isinstance(value, torch.Generator) else hosts.get(id(value), value)

        arguments = {name: _map(on_host, value) for name, value in self.arguments.items()}
        return call_with_gpu_types(self.op, self.name, arguments), hosts

    def _run_on_samples(
        self,
    ) -> tuple[Any, dict[int, torch.Tensor], dict[int, torch.Tensor]] | None:
        """The first run, and the elements that differ among the runs, by the id of its tensors.

        None if the op decides something by unwritten data, which samples cannot follow.
        """
        state = torch.default_generator.get_state()

        def run(sample: Sample) -> tuple[Any, dict[int, torch.Tensor], list[torch.Tensor]]:
            torch.default_generator.set_state(state)
            result, hosts = self._run(sample)
            return result, hosts, _tensors_in(result) + [hosts[id(one)] for one in self.changed]

        first, *rest = Sample
        differing: dict[int, torch.Tensor] = {}
        try:
            result, hosts, outputs = run(first)
            compares = any(one.dtype == torch.bool for one in _tensors_in(result)) and any(
                opened.tensor.dtype != torch.bool for opened in self.spoiled
            )
            if compares or not outputs or self.name in _BINNING:
                return None
            for sample in rest:
                for one, other in zip(outputs, run(sample)[2], strict=True):
                    if one.shape != other.shape:
                        return None
                    differing[id(one)] = _differing(one, other) | differing.get(id(one), False)
        except (IndexError, RuntimeError):
            return None
        return result, hosts, differing

    def _store(self, target: Opened, value: torch.Tensor, unwritten: torch.Tensor | None) -> None:
        if value is not target.host:
            target.host.copy_(value)
        target.mark_written()
        if unwritten is not None:
            target.mark_unwritten(unwritten, self.spoiled[-1])

    def result(self) -> Any:
        sampled = self._run_on_samples() if self.spoiled else None
        if sampled is None:
            sampled = (*self._run(), {})
            for opened in self.spoiled:
                device.report_unwritten(opened.first_unwritten(), f"is used by torch's {self.name}")
        result, hosts, unwritten = sampled
        returned = {}
        for tensor in self.changed:
            host = hosts[id(tensor)]
            returned[id(host)] = tensor
            target = self.inputs.get(id(tensor))
            if target is None or host.shape != tensor.shape:
                target = Opened(tensor.resize_(host.shape), True)
            self._store(target, host, unwritten.get(id(host)))

        def on_device(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            if id(value) in returned:
                return returned[id(value)]
            tensor = torch.empty_like(value, device="cuda")
            self._store(Opened(tensor, True), value, unwritten.get(id(value)))
            return tensor

        moved = _map(on_device, result)
        note_kernel(self.name, self.changed + _tensors_in(moved))
        return tuple(moved) if isinstance(result, tuple) else moved


def _with_numbers_as_tensors(op: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """PyTorch hands over a number that it had wrapped in a tensor, and few ops take it back."""
    for formal in op._schema.arguments:
        value = arguments.get(formal.name)
        if isinstance(value, int | float | complex) and formal.type.kind() == "TensorType":
            if torch._C._should_allow_numbers_as_tensors(op._schema.name.removeprefix("aten::")):
                continue
            beside = [t for t in _tensors_in(list(arguments.values())) if t.dtype != torch.bool]
            dtype = torch.result_type(beside[0], value) if beside else None
            arguments[formal.name] = torch.tensor(value, dtype=dtype, device="cpu")
    return arguments


def _run_on_cpu(name: str, overload: str, /, *args: Any, **kwargs: Any) -> Any:
    op = getattr(getattr(torch.ops.aten, name), overload or "default")
    named = {formal.name: value for formal, value in zip(op._schema.arguments, args, strict=False)}
    call = _Call(op, _with_numbers_as_tensors(op, named | kwargs))
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    try:
        with _seeded_by(call.arguments.get("generator")) if is_random else contextlib.nullcontext():
            result = call.result()
    except NotImplementedError:
        from torch._decomp import decomposition_table

        if op in decomposition_table:
            return decomposition_table[op](*args, **kwargs)
        device.note_gap(
            f"PyTorch's {name}", "it has no CPU kernel for these types", "Run that part on a GPU."
        )
        raise
    if call.waits_for_stream():
        device.synchronise(current_stream())
    return result


def _refuse_graph(*args: object, **kwargs: object) -> NoReturn:
    """Before any capture begins, since one that fails would spoil the tests after it."""
    why = "PyTorch cannot capture while each tensor is an allocation of its own"
    device.note_gap("work in a torch.cuda.CUDAGraph", why, "Run that part on a GPU.")
    raise NotImplementedError(f"kassay: {why}")


def _is_taken(schema: Any, name: str) -> bool:
    is_view = any(r.alias_info is not None and not r.alias_info.is_write for r in schema.returns)
    return not is_view and name not in _LEFT_ALONE


def install(_: ModuleType) -> None:
    if torch.version.cuda is None:
        return
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)
    kernels: dict[str, Callable[..., Any]] = {}
    with_kernel = torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
    for full_name in [*with_kernel, *(f"aten::{name}" for name in _ALSO_TAKEN)]:
        space, _separator, key = full_name.partition("::")
        name, _separator, overload = key.partition(".")
        if space == "aten" and _is_taken(torch._C._get_schema(f"aten::{name}", overload), name):
            kernels[key] = functools.partial(_run_on_cpu, name, overload)
    kernels.update(copy_=copy, _foreach_copy_=copy_each, _local_scalar_dense=item)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for key, kernel in kernels.items():
            library.impl(key, kernel, "CUDA", allow_override=True)
    torch.cuda.CUDAGraph.__new__ = staticmethod(_refuse_graph)
    torch._C._cuda_sleep = lambda cycles: None
    torch.backends.cudnn.enabled = False
    # Attention is then made of other ops, whichever kernel the program asks for.
    for backend in ("math", "flash", "mem_efficient", "cudnn"):
        getattr(torch._C, f"_set_sdp_use_{backend}")(backend == "math")
        setattr(torch._C, f"_set_sdp_use_{backend}", lambda enabled: None)


def install_in_inductor(compile_fx: ModuleType) -> None:
    """torch.compile does without CUDA graphs, and without reusing a buffer, which would then count
    as written. Both only save time or memory."""
    compile_fx.config.allow_buffer_reuse = False
    vars(compile_fx)["cudagraphify"] = lambda model, *rest, **named: model
