"""Tries a function on a few plain cases, to find which arrays, types and layouts it takes."""

import dataclasses
import importlib.util
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from kassay import _core
from kassay._arrays import library_named
from kassay._job import Job
from kassay._worker.calling import Usage
from kassay._worker.helper import Helper, Lost
from kassay._worker.user_code import AUTOGRAD, CUDA, Attempt, Setup, Trial

_SECONDS = 60


@dataclass
class Taken:
    """By one op: the forward, or its backward."""

    dtypes: list[str] = field(default_factory=list)
    # The axes whose strides may grow, with -1 for that of the rows.
    padded: dict[str, list[int]] = field(default_factory=dict)
    transposed: dict[str, list[int]] = field(default_factory=dict)
    scope: list[str] = field(default_factory=list)


class TakesNothing(Exception):
    pass


def _first_line(raised: str) -> str:
    return raised.partition("\n")[0].rstrip(": ")


class Survey:
    def __init__(self, job: Job, helper: Helper, setup: Setup, usage: Usage) -> None:
        self.job, self.helper, self.setup, self.usage = job, helper, setup, usage
        self.launches = False
        self.differentiable: list[str] = []
        self.has_hung = False
        self.complaint = ""  # about its results

    def _attempt(self, trial: Trial, is_backward: bool = False, explores: bool = False) -> Attempt:
        # The run will find a crash or a hang again, and say so.
        if self.has_hung:
            return Attempt(launched=True)
        try:
            attempt: Attempt = self.helper.call(
                "attempt",
                self.setup,
                trial,
                is_backward,
                explores,
                timeout=self.job.timeout or _SECONDS,
            )
        except Lost:
            self.has_hung = not explores
            return Attempt(launched=True)
        if attempt.spoilt:
            self.helper.stop()
        return attempt

    def _trials(self, function: _core.BoundFunction, dtype: str) -> Iterator[Trial]:
        samples = (function.survey_sample(dtype, index) for index in itertools.count())
        return map(Trial.of, itertools.takewhile(bool, samples))  # type: ignore[arg-type]

    def _refusal(self, trials: Iterator[Trial], is_backward: bool = False) -> str:
        """What the function raised, if it raised on all of them."""
        raised = ""
        for trial in trials:
            attempt = self._attempt(trial, is_backward)
            if not attempt.raised:
                return ""
            raised = raised or attempt.raised
        return raised

    def _libraries(self) -> Iterator[str]:
        if self.job.arrays is not None:
            yield library_named(self.job.arrays).name
            return
        for library in self.usage.libraries:
            # A function may fall back on PyTorch's own ops for tensors that are not on the GPU.
            if library == "torch" and self.helper.call("has_cuda"):
                yield CUDA
            yield library

    def _refusals(self, function: _core.BoundFunction, dtypes: list[str]) -> dict[str, str]:
        refusals = {}
        for dtype in dtypes:
            lacks = not self.setup.library.startswith("torch") and dtype not in ("f32", "f16")
            if lacks and importlib.util.find_spec("ml_dtypes") is None:
                refusals[dtype] = f"needs ml_dtypes on {self.setup.library} arrays"
            else:
                refusals[dtype] = self._refusal(self._trials(function, dtype))
        return refusals

    def _explore(self, function: _core.BoundFunction, dtype: str) -> None:
        explored = 0
        for trial in self._trials(function, dtype):
            attempt = self._attempt(trial, explores=True)
            self.launches |= attempt.launched
            self.differentiable = self.differentiable or attempt.differentiable
            self.complaint = self.complaint or attempt.complaint
            explored += not attempt.raised
            if explored == 3 or (
                self.launches and (self.differentiable or self.setup.plain is None)
            ):
                return

    def find_types(self, function: _core.BoundFunction) -> Taken:
        """Also settles the library. Types that the user named are taken, whatever it raises."""
        named = self.job.keys.get("dtypes")
        dtypes = list(named or self.setup.interface.dtypes)
        tried = {}
        for library in self._libraries():
            self.setup = dataclasses.replace(self.setup, library=library)
            refusals = tried[library] = self._refusals(function, dtypes)
            taken = [dtype for dtype in dtypes if not refusals[dtype]]
            if not taken:
                continue
            if library.startswith("torch"):
                self._explore(function, taken[0])
            # PyTorch's own ops run on the CPU in any case, and there they get the longer suite.
            if (
                library == CUDA
                and not self.launches
                and self.setup.plain is None
                and not self.job.arrays
            ):
                on_device, self.setup = self.setup, dataclasses.replace(self.setup, library="torch")
                if self._refusal(self._trials(function, taken[0])):
                    self.setup = on_device
            break
        else:
            library = next(iter(tried))
            if not named:
                raise TakesNothing(f"on {library} arrays it {tried[library][dtypes[0]]}")
            self.setup = dataclasses.replace(self.setup, library=library)
        if named:
            return Taken(dtypes)
        scope = [
            f"does not take {dtype} (it {_first_line(why)})"
            for dtype, why in refusals.items()
            if why
        ]
        return Taken(taken, scope=scope)

    def _refuse_way(self, ending: str) -> None:
        refused = (*self.setup.refused_ways, ending)
        self.setup = dataclasses.replace(self.setup, refused_ways=refused)

    def find_habits(self, function: _core.BoundFunction, taken: Taken, is_backward: bool) -> None:
        trial = next(self._trials(function, taken.dtypes[0]), None)
        if trial is None or self.has_hung or not self.setup.library.startswith("torch"):
            return
        try:
            attempt: Attempt = self.helper.call(
                "habits", self.setup, trial, is_backward, timeout=self.job.timeout or _SECONDS
            )
        except Lost:
            return
        if attempt.spoilt:
            self.helper.stop()
        taken.scope += attempt.habits.scope
        # By default, only the gradients that a function gives are judged.
        if (lost := attempt.habits.lost_when_frozen) and self.job.gradients is None:
            names = ", ".join(lost.values())
            taken.scope.append(f"gives no gradient for {names} while the other inputs are frozen")
            self.setup = dataclasses.replace(self.setup, lost_when_frozen=tuple(lost))

    def find_ways_of_autograd(
        self, function: _core.BoundFunction, taken: Taken, inputs: list[str], outputs: list[str]
    ) -> None:
        """Settles which the backward refuses."""
        if self._refusal(self._trials(function, taken.dtypes[0]), True):
            return

        def offer(way: str, words: str, values: dict[str, int]) -> None:
            trials = (
                dataclasses.replace(
                    trial, settings=trial.settings | {AUTOGRAD: way}, values=trial.values | values
                )
                for trial in self._trials(function, taken.dtypes[0])
            )
            if raised := self._refusal(trials, True):
                taken.scope.append(f"does not take {words} (it {_first_line(raised)})")
                self._refuse_way("_apart" if way.endswith("_apart") else way)

        if self.job.strided is None:
            offer("summed", "the gradient of a sum", {f"d{name}": 1 for name in outputs})
        elif not self.job.strided:
            self._refuse_way("summed")
        if len(inputs) > 1:
            offer(f"{inputs[0]}_apart", "frozen inputs", {})
        for name in outputs if len(outputs) > 1 else ():
            offer(f"{name}_unused", f"{name} unused", {f"d{name}": 0})

    def find_layouts(
        self,
        function: _core.BoundFunction,
        taken: Taken,
        operands: Mapping[str, Any],
        is_backward: bool,
    ) -> None:
        """Adds those of the operands, which are the ones that the function is given."""
        job, dtype = self.job, taken.dtypes[0]
        if not library_named(self.setup.library).has_views:
            return
        if is_backward and self._refusal(self._trials(function, dtype), True):
            return  # no layout is to blame, and the run will show what it raises
        refused: dict[str, list[str]] = {}

        def takes(name: str, words: str, is_named: bool | None, **layout: Any) -> bool:
            if is_named is not None:
                return is_named
            # Two axes of which one has length 1 lie as they did.
            axis = layout.get("transposed", ("", 0))[1]
            trials = (
                dataclasses.replace(trial, **layout)
                for trial in self._trials(function, dtype)
                if name in trial.views
                and not (axis and 1 in trial.views[name][1][axis - 1 : axis + 1])
            )
            if raised := self._refusal(trials, is_backward):
                refused.setdefault(_first_line(raised), []).append(f"{name} {words}")
            return not raised

        for name, operand in operands.items():
            if operand.axes < 2:
                continue
            if takes(name, "padded", job.strided, padded=(name, -1)):
                taken.padded[name] = [-1]
            for axis in range(operand.axes - 2) if job.strided is not False else ():
                if takes(name, f"sliced in axis {axis + 1}", None, padded=(name, axis)):
                    taken.padded.setdefault(name, []).append(axis)
            # The last two axes, and in [batch, heads, tokens, size] the two in the middle.
            for axis in (
                sorted({operand.axes - 1, max(operand.axes - 2, 1)}) if operand.is_input else ()
            ):
                words = (
                    "transposed"
                    if operand.axes == 2
                    else f"transposed in axes {axis - 1} and {axis}"
                )
                is_named = (
                    False if job.transposed is None and job.strided is False else job.transposed
                )
                if takes(name, words, is_named, transposed=(name, axis)):
                    taken.transposed.setdefault(name, []).append(axis)
        taken.scope += [
            f"does not take {', '.join(layouts)} (it {why})" for why, layouts in refused.items()
        ]
