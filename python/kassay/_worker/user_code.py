"""All that touches the user's functions. The process that leads a check never runs this."""

import contextlib
import functools
import importlib
import importlib.util
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kassay import _core
from kassay._arrays import Array, Library, library_named
from kassay._job import Code, Job
from kassay._own_ops import OwnAnswers
from kassay._shipping import unpack
from kassay._signatures import ResultError, fitted
from kassay._worker import host, triton_hooks
from kassay._worker.calling import Candidate, Interface, PlainCandidate, Usage, described
from kassay._worker.inference import infer
from kassay._worker.plain import Plain, Reference

CUDA = "torch:cuda"
AUTOGRAD = "autograd"  # the parameter that tools/runner/own_ops.cpp gives a traced backward
_LARGEST_REPEATED = 1024
_DEVICE_FAULT = re.compile(r"Triton Error \[CUDA\]|CUDA error")
_NO_BACKWARD = re.compile(
    r"not implemented|must implement|no autograd formula|does not support backward|not supported",
    re.I,
)


@dataclass(frozen=True)
class Setup:
    """What has been found out about a check so far."""

    interface: Interface
    plain: Plain | None
    library: str = ""
    refused_ways: tuple[str, ...] = ()  # how the values of AUTOGRAD end that it does not take
    lost_when_frozen: tuple[str, ...] = ()  # inputs that then get no gradient


@dataclass(frozen=True)
class Trial:
    """A case outside the run, with one operand in another layout."""

    views: dict[str, tuple[str, list[int]]]  # each operand's type and shape
    values: dict[str, Array]
    settings: dict[str, Any]
    padded: tuple[str, int] = ("", 0)
    transposed: tuple[str, int] = ("", 0)

    @staticmethod
    def of(sample: _core.Sample) -> "Trial":
        views = {name: (one.dtype, one.shape) for name, one in sample.call.operands.items()}
        return Trial(views, sample.values, sample.call.settings)


@dataclass
class Habits:
    scope: list[str] = field(default_factory=list)
    lost_when_frozen: dict[str, str] = field(default_factory=dict)  # inputs, and the user's names


@dataclass
class Attempt:
    raised: str = ""
    complaint: str = ""  # about its results
    spoilt: bool = False  # the process cannot go on
    launched: bool = False  # a kernel of its own, or work on another stream
    differentiable: list[str] = field(default_factory=list)
    habits: Habits = field(default_factory=Habits)


class UserCode:
    def __init__(self, job: Job, device: str, pause: Callable[[bool], None]) -> None:
        self.job, self.is_emulated, self.pause = job, device == "emulator", pause
        self.pauses = 0
        self.references: tuple[Plain | None, Any] | None = None
        self.candidates: tuple[Plain | None, Candidate] | None = None

    @contextlib.contextmanager
    def untimed(self) -> Iterator[None]:
        self.pauses += 1
        if self.pauses == 1:
            self.pause(True)
        try:
            yield
        finally:
            self.pauses -= 1
            if self.pauses == 0:
                self.pause(False)

    @functools.cached_property
    def code(self) -> Code:
        with self.untimed():
            try:
                return unpack(self.job.code)  # type: ignore[no-any-return]
            except Exception as error:
                raise ValueError(
                    f"a worker cannot load the function: it {described(error)}"
                ) from None

    @functools.cached_property
    def device(self) -> Any:
        with self.untimed():
            from kassay._worker.cuda import Device

            device = Device(self.is_emulated)
            if importlib.util.find_spec("triton") is not None:
                triton_hooks.install(
                    importlib.import_module("triton"), self.untimed, self.is_emulated
                )
            return device

    def infer(self) -> Plain:
        return infer(self.job, self.code)

    def answer(self, plain: Plain | None, question: str, *arguments: Any) -> Any:
        if self.references is None or self.references[0] != plain:
            self.references = (
                plain,
                OwnAnswers(self.code.op) if plain is None else Reference(self.code, plain),
            )
        return getattr(self.references[1], question)(*arguments)

    def candidate(self, setup: Setup) -> Candidate:
        if self.candidates is None or self.candidates[0] != setup.plain:
            given = self.job, self.code, setup.interface
            made = (
                Candidate(*given, self.job.declaration)
                if setup.plain is None
                else PlainCandidate(*given, setup.plain)
            )
            self.candidates = setup.plain, made
        return self.candidates[1]

    def usage(self, setup: Setup) -> Usage:
        return self.candidate(setup).usage

    def trained_parameters(self) -> list[str]:
        """Those of a module."""
        named: Any = getattr(self.code.kernel, "named_parameters", tuple)()
        return [name for name, one in named if one.requires_grad]

    def has_cuda(self) -> bool:
        return bool(importlib.import_module("torch").cuda.is_available())

    def results(
        self,
        setup: Setup,
        arrays: Mapping[str, Array],
        settings: Mapping[str, Any],
        views: Mapping[str, tuple[str, list[int]]],
        is_backward: bool,
        trains: bool = False,
    ) -> dict[str, Array]:
        """Calls the function, and gives what it returned for the case's outputs."""
        candidate = self.candidate(setup)
        arrays = {name: candidate.as_declared(name, one) for name, one in arrays.items()}
        given = {name: one for name, one in arrays.items() if name in candidate.usage.takes}
        if setup.plain is None or not (is_backward or trains):
            results = self._named(candidate, candidate(given, settings), given, list(views))
        else:
            from kassay._worker.gradients import Tracked, gradients_of

            op = setup.plain.declaration
            leaves = [name for name in op.differentiable if name in op.inputs]
            if is_backward:
                way = settings[AUTOGRAD]
                found = gradients_of(
                    functools.partial(self._outputs, candidate, settings, list(views)),
                    given,
                    leaves,
                    {name: arrays[f"d{name}"] for name in op.outputs if f"d{name}" in arrays},
                    "plain" if way.endswith(setup.refused_ways) else way,
                    trains and _is_small(given),
                    setup.lost_when_frozen,
                )
                results = {f"d{name}": one for name, one in found.items()}
            else:
                tracked = Tracked(given, leaves).arrays
                results = self._named(candidate, candidate(tracked, settings), tracked, list(views))
        for name, result in results.items():
            candidate.require_fit(name, result, *views[name])
        return results

    def _outputs(
        self,
        candidate: Candidate,
        settings: Mapping[str, Any],
        present: Sequence[str],
        arrays: Mapping[str, Array],
    ) -> dict[str, Array]:
        """Calls the function. Those that it writes over its inputs are among them."""
        results = self._named(candidate, candidate(arrays, settings), arrays, present)
        return results | {name: arrays[over] for name, over in candidate.in_place.items()}

    def _named(
        self,
        candidate: Candidate,
        returned: Any,
        arrays: Mapping[str, Array],
        present: Sequence[str],
    ) -> dict[str, Array]:
        try:
            return candidate.named(returned, arrays, present)
        except ResultError:
            raise
        except ValueError as error:
            raise MisreadError(str(error)) from None

    def operands_of(self, setup: Setup, is_backward: bool, views: Sequence[str]) -> list[str]:
        """Those that the call is given as arrays."""
        takes = self.usage(setup).takes
        upstream = (
            [f"d{name}" for name in setup.plain.declaration.outputs]
            if is_backward and setup.plain
            else []
        )
        return [name for name in views if name in takes or name in upstream]

    def call(self, setup: Setup, is_backward: bool, call: _core.FunctionCall) -> Any:
        """One call of a case: a complaint, or what the harness is to store."""
        views, library = call.operands, library_named(setup.library)
        given = {name: views[name] for name in self.operands_of(setup, is_backward, list(views))}
        types = {name: (view.dtype, view.shape) for name, view in views.items()}
        # A forward may take another path when its gradients will be wanted.
        trains = (
            setup.plain is not None
            and "backward" in setup.plain.declaration.questions
            and (call.turn + call.turn // 2) % 2 == 1
        )

        def run(placed: Mapping[str, Array]) -> dict[str, Array]:
            moved = {
                name: host.transposed(placed[name], view.transposed)
                for name, view in given.items()
                if view.transposed
            }
            with triton_hooks.taking_turn(call.turn):
                if call.turn % 8 == 1:
                    self._call_twice(setup, {**placed, **moved}, call.settings, types, is_backward)
                results = self.results(
                    setup, {**placed, **moved}, call.settings, types, is_backward, trains
                )
            for name, array in moved.items():
                placed[name][...] = array.detach() if hasattr(array, "detach") else array
            return results

        if setup.library == CUDA:
            return self._call_on_device(run, given, call)
        regions = host.regions_of(given, library)
        try:
            results = run({name: regions[view.address].array for name, view in given.items()})
            stored = {name: fitted(name, one, views[name].shape) for name, one in results.items()}
        except BaseException as error:
            return _complaint_about(error)
        for region in regions.values():
            region.write_back()
        return stored

    def _call_twice(
        self,
        setup: Setup,
        arrays: Mapping[str, Array],
        settings: Mapping[str, Any],
        views: Mapping[str, tuple[str, list[int]]],
        is_backward: bool,
    ) -> None:
        """On copies of a small case."""
        if setup.plain is None or not setup.library.startswith("torch") or not _is_small(arrays):
            return
        from kassay._worker.second_calls import require_fresh

        candidate = self.candidate(setup)
        call = functools.partial(self._outputs, candidate, settings, list(views))
        arrays = {name: candidate.as_declared(name, one) for name, one in arrays.items()}
        require_fresh(call, setup.plain.declaration, arrays, is_backward)

    def _call_on_device(
        self,
        run: Callable[[Mapping[str, Array]], dict[str, Array]],
        given: Mapping[str, _core.View],
        call: _core.FunctionCall,
    ) -> Any:
        from kassay._worker import cuda

        device, views = self.device, call.operands
        try:
            with device.calling(0 if self.job.default_stream else call.stream, call.turn):
                results = run({name: cuda.tensor_at(view) for name, view in given.items()})
                for name, result in results.items():
                    cuda.store(result, views[name])
            if self.job.default_stream:
                device.last.synchronize()
        except BaseException as error:
            return device.complaint() or _complaint_about(error)
        return device.complaint() or device.left_work() or {}

    def arrays_for(
        self, setup: Setup, library: Library, trial: Trial, is_backward: bool
    ) -> dict[str, Array]:
        arrays = {}
        for name in self.operands_of(setup, is_backward, list(trial.views)):
            view = _core.View(0, *trial.views[name], [])
            extra, axis = [0] * len(view.shape), trial.padded[1]
            if name == trial.padded[0]:
                extra[-1 if axis < 0 else axis + 1] = 16 if axis < 0 else 2
            array = host.array_of(library, trial.values.get(name, 0), view, extra)
            arrays[name] = (
                host.transposed(array, trial.transposed[1])
                if name == trial.transposed[0]
                else array
            )
        return arrays

    def attempt(
        self, setup: Setup, trial: Trial, is_backward: bool, explores: bool = False
    ) -> Attempt:
        """Only an exception of the function's own counts as raised: the run will judge the rest."""
        attempt, on_device = Attempt(), setup.library == CUDA
        self.candidate(setup)
        device = self.device if on_device else None

        def run() -> None:
            with self.untimed():
                arrays = self.arrays_for(setup, library_named(setup.library), trial, is_backward)
            self.results(setup, arrays, trial.settings, trial.views, is_backward)

        try:
            with triton_hooks.taking_turn(0):
                if device is not None and explores:
                    attempt.launched = device.launches_in(run) or bool(device.side_streams)
                else:
                    with device.calling(0) if device is not None else contextlib.nullcontext():
                        run()
                if explores and setup.plain is not None and setup.library.startswith("torch"):
                    attempt.differentiable = self._differentiable(setup, trial, attempt.launched)
            if device is not None:
                importlib.import_module("torch").cuda.synchronize()
        except MisreadError as error:
            raise ValueError(str(error)) from None
        except ResultError as error:
            attempt.launched, attempt.complaint = on_device, str(error)
        except BaseException as error:
            if device is not None and _is_fault(device, error):
                attempt.launched, attempt.spoilt = True, not device.recover()
            else:
                attempt.raised = described(error)
        return attempt

    def _differentiable(self, setup: Setup, trial: Trial, has_kernels: bool) -> list[str]:
        """The inputs that get a gradient from the function, and the outputs that take one."""
        import torch

        from kassay._worker.gradients import Tracked, has_own_backward

        assert setup.plain is not None
        op, candidate = setup.plain.declaration, self.candidate(setup)
        arrays = self.arrays_for(setup, library_named(setup.library), trial, False)
        arrays = {name: candidate.as_declared(name, one) for name, one in arrays.items()}
        reals = [
            name
            for name in op.inputs
            if name in arrays and arrays[name].is_floating_point() and arrays[name].itemsize > 1
        ]
        if isinstance(self.job.gradients, list):
            reals = [name for name in reals if setup.plain.names[name] in self.job.gradients]
        tracked = Tracked(arrays, reals)
        try:
            outputs = self._outputs(candidate, trial.settings, list(trial.views), tracked.arrays)
        except Exception:
            return []  # it refuses inputs that need gradients
        reached = {
            name: one for name, one in outputs.items() if getattr(one, "requires_grad", False)
        }
        if not reached or (has_kernels and not has_own_backward(list(reached.values()))):
            return []
        try:
            found = tracked.gradients(
                reached, {name: torch.ones_like(one) for name, one in reached.items()}
            )
        except Exception as error:
            if isinstance(error, NotImplementedError) or _NO_BACKWARD.search(str(error)):
                return []
            return [*reals, *reached]  # the run will show what it raises
        return [*found, *reached] if found else []

    def habits(self, setup: Setup, trial: Trial, is_backward: bool) -> Attempt:
        """Those found before it raised, if it did: an exception misleads nobody."""
        from kassay._worker.habits import find_habits

        assert setup.plain is not None
        attempt, candidate = Attempt(), self.candidate(setup)
        device = self.device if setup.library == CUDA else None
        call = functools.partial(self._outputs, candidate, trial.settings, list(trial.views))
        arrays = self.arrays_for(setup, library_named(setup.library), trial, is_backward)
        arrays = {name: candidate.as_declared(name, one) for name, one in arrays.items()}
        calling = device.calling(0) if device is not None else contextlib.nullcontext()
        try:
            with triton_hooks.taking_turn(0), calling:
                freezes = "_apart" not in setup.refused_ways
                find_habits(attempt.habits, call, setup.plain, arrays, freezes)
        except Exception as error:
            if device is not None and _is_fault(device, error):
                attempt.spoilt = not device.recover()
        return attempt

    def time(self, setup: Setup, trial: Trial, is_backward: bool) -> tuple[float, float | None]:
        from kassay._worker.timing import time_both

        return time_both(self, setup, trial, is_backward)


class MisreadError(ResultError):
    """The results are not what the op and `outputs` say, which is bad usage."""


def _is_small(arrays: Mapping[str, Array]) -> bool:
    return all(one.numel() <= _LARGEST_REPEATED for one in arrays.values())


def _is_fault(device: Any, error: BaseException) -> bool:
    """Of the device, and not an exception of the function's own."""
    return bool(_DEVICE_FAULT.search(str(error)) or device.complaint())


def _complaint_about(error: BaseException) -> _core.Complaint:
    message = str(error) if isinstance(error, ResultError) else described(error)
    return _core.Complaint(_core.ComplaintKind.status, message, "")
