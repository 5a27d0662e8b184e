"""Leads one check: declares the op, finds what the function takes, and runs the plan."""

import dataclasses
import functools
import os
from typing import Any

from kassay import _core
from kassay._job import Job, Outcome, Timing
from kassay._worker.calling import Interface, Usage
from kassay._worker.helper import Helper, Lost
from kassay._worker.plain import Plain
from kassay._worker.survey import Survey, Taken, TakesNothing
from kassay._worker.user_code import AUTOGRAD, CUDA, Setup, Trial, UserCode

# The keys that shape a case, which is all that a survey needs.
_OF_CASES = ("dtypes", "as", "fixed", "inplace", "where", "assume", "align", "compute")


class _Check:
    def __init__(self, job: Job, device: str) -> None:
        self.job, self.device = job, device
        self.helper = Helper(job, device)
        self.leader = os.getpid()
        # Each of the harness's workers is a fork, and loads its own copy.
        self.user = UserCode(job, device, _core.pause_clock)
        self.plain: Plain | None = None
        self.functions: list[_core.BoundFunction] = []
        self.head = ""

    def ask(self, plain: Plain | None, question: str, *arguments: Any) -> Any:
        if os.getpid() != self.leader:
            return self.user.answer(plain, question, *arguments)
        return self.helper.call("answer", plain, question, *arguments)

    def declare(self) -> None:
        declaration = self.job.declaration if self.plain is None else self.plain.declaration
        if declaration is not None:
            declaration.declare(functools.partial(self.ask, self.plain))

    def keys_for(self, interface: Interface, is_backward: bool) -> dict[str, Any]:
        """The user's, in the harness's names."""
        keys = dict(self.job.keys)
        declared = self.job.declaration if self.plain is None else self.plain.declaration
        own = {
            name
            for name in interface.operands
            if declared and (one := declared.operand(name)) and one.dtype
        }
        integers = {
            name: "i64"
            for name, one in interface.operands.items()
            if one.holds_integers and name not in own
        }
        if self.plain is None:
            return keys | {"as": integers | dict(keys.get("as", {}))}
        op = self.plain.declaration
        ours = {theirs: name for name, theirs in self.plain.names.items()}
        if stray := [name for name in keys.get("as", {}) if ours.get(name) not in op.outputs]:
            raise ValueError(
                f"as_ names {stray[0]!r}, and the outputs are {', '.join(op.outputs)}; "
                "an input's type goes in its kassay.Operand"
            )
        keys["as"] = integers
        keys["clobbers"] = [ours.get(name, name) for name in keys.get("clobbers", [])]
        keys.pop("inplace", None)
        known = [dict(one) for one in keys.get("expect", [])]
        if not is_backward:
            has_backward = "backward" in op.questions
            return keys | {
                "expect": [
                    one for one in known if one.get("check") != "gradient" or not has_backward
                ]
            }
        # A backward may use the memory of what it is given for its results, as many do.
        keys["clobbers"] = [name for name, one in interface.operands.items() if one.is_input]
        keys.pop("zeroed", None)
        keys["claims"] = [one for one in keys.get("claims", []) if one != "index_safe"]
        alike = ("value", "gradient")
        keys["expect"] = [
            {key: value for key, value in one.items() if key != "case"} | {"check": check}
            for one in known
            for check in (alike if one.get("check") in alike else [one.get("check")])
            if check != "index_safe"
        ]
        return keys

    def bind(
        self, setup: Setup, usage: Usage, taken: Taken, is_backward: bool, is_survey: bool = False
    ) -> _core.BoundFunction:
        interface = Interface.of(f"{self.job.op}_backward") if is_backward else setup.interface
        names = [*usage.takes, *usage.returned]
        if is_backward:
            names = [
                *interface.operands,
                *(name for name in usage.takes if name in interface.settings),
                AUTOGRAD,
            ]
        arguments = []
        for name in dict.fromkeys(names):
            operand = interface.operands.get(name)
            if operand is None and name in interface.settings:
                arguments.append(f"f64:{name}")
                continue
            may_be_none = (
                operand is not None and operand.optional and (is_backward or name in usage.nullable)
            )
            arguments.append(name + "?" * may_be_none)
        on_device = setup.library == CUDA
        arguments += ["stream"] * (on_device and not self.job.default_stream)
        keys = self.keys_for(interface, is_backward)
        if is_survey:
            keys = {key: one for key, one in keys.items() if key in _OF_CASES}
        table = {"op": interface.op, "symbol": usage.name, "library": "", "args": arguments}
        table |= (
            {"inplace": {} if is_backward else usage.in_place} | keys | {"dtypes": taken.dtypes}
        )
        is_emulated = on_device and self.device == "emulator"
        traits = _core.FunctionTraits(
            on_device, is_emulated, taken.transposed, taken.scope, taken.padded
        )
        return _core.bind(table, traits, functools.partial(self.user.call, setup, is_backward))

    def add_backward(self, survey: Survey, taken: Taken) -> Taken | None:
        """Declares it, if the function has gradients."""
        assert self.plain is not None
        op, names, wanted = self.plain.declaration, self.plain.names, self.job.gradients
        could = [name for name in op.inputs if name in op.differentiable]
        inputs = [name for name in could if name in survey.differentiable]
        outputs = [
            name
            for name in op.outputs
            if name in op.differentiable and name in survey.differentiable
        ]
        if wanted is False:
            return None
        if trained := self.helper.call("trained_parameters"):
            taken.scope.append(
                f"the gradients of the module's {', '.join(trained)}; to check them, make them "
                "inputs with torch.func.functional_call"
            )
        if isinstance(wanted, list):
            if strays := set(wanted) - {names[name] for name in could}:
                raise ValueError(f"the reference has no gradient for {min(strays)!r}")
            inputs = [name for name in could if names[name] in wanted]
        elif wanted:
            inputs = could
        if not (inputs and outputs):
            if wanted and not survey.complaint:
                raise TakesNothing("its gradients are asked for, and it or its reference has none")
            if survey.complaint:
                taken.scope.append("its gradients, since its results are unusable")
            elif could or survey.differentiable:
                taken.scope.append(
                    "has no gradients to check"
                    if could
                    else "has gradients, and the reference has none to check them by"
                )
            return None
        if wanted is None and (left := [names[name] for name in could if name not in inputs]):
            taken.scope.append(f"gives no gradient for {', '.join(left)}")
        op = dataclasses.replace(
            op, differentiable=(*inputs, *outputs), questions=(*op.questions, "backward")
        )
        self.plain = dataclasses.replace(self.plain, declaration=op)
        self.declare()
        survey.setup = dataclasses.replace(survey.setup, plain=self.plain)
        backward = Taken(
            taken.dtypes,
            {name: axes for name, axes in taken.padded.items() if name in op.inputs},
            dict(taken.transposed),
        )
        operands = Interface.of(f"{op.name}_backward").operands
        upstream = {f"d{name}": operands[f"d{name}"] for name in outputs}
        plain_cases = self.bind(survey.setup, survey.usage, backward, True, True)
        survey.find_layouts(plain_cases, backward, upstream, True)
        survey.find_ways_of_autograd(plain_cases, backward, inputs, outputs)
        survey.find_habits(plain_cases, backward, True)
        return backward

    def bind_function(self) -> None:
        setup = Setup(Interface.of(self.job.op), self.plain)
        usage: Usage = self.helper.call("usage", setup)
        every = Taken(list(self.job.keys.get("dtypes", setup.interface.dtypes)))
        # A mistake in the keys is told before any time is spent.
        self.bind(dataclasses.replace(setup, library=CUDA), usage, every, False)
        plain_cases = self.bind(setup, usage, every, False, True)
        survey = Survey(self.job, self.helper, setup, usage)
        taken = survey.find_types(plain_cases)
        given = {name: one for name, one in setup.interface.operands.items() if name in usage.takes}
        survey.find_layouts(plain_cases, taken, given, False)
        if self.plain is not None and self.job.strided is not False:
            survey.find_habits(plain_cases, taken, False)
        library = survey.setup.library
        # On the emulator, the run itself tells.
        if library != CUDA or (self.device == "gpu" and not survey.launches):
            taken.scope += ["launched no kernel of its own"] * library.startswith(
                ("torch", "numpy")
            )
        if self.plain is not None and self.plain.distinct:
            names = ", ".join(self.plain.distinct)
            taken.scope.append(f"was given no duplicates in {names}, by which its reference stores")
        if self.plain is not None and self.plain.untried:
            defaults = ", ".join(self.plain.untried)
            taken.scope.append(f"was not given the default {defaults}, which `tried` leaves out")
        if self.plain is not None and self.plain.reorders:
            taken.scope.append(
                "may work in tiles, so each element has at least a typical one's bound"
            )
        backward = None if self.plain is None else self.add_backward(survey, taken)
        self.setup = survey.setup
        self.dtypes = taken.dtypes
        self.functions = [self.bind(self.setup, usage, taken, False)]
        if backward is not None:
            self.functions.append(self.bind(self.setup, usage, backward, True))
        place = {"gpu": ", on the GPU", "emulator": ", on the emulator"}[self.device]
        self.head = "\n".join(
            [f"Running on {library} arrays{place if library == CUDA else ''}.", *usage.notes, ""]
        )

    def plan(self) -> _core.Plan:
        job, plan = self.job, _core.Plan()
        for function in self.functions:
            plan.add(function)
        if job.binding is not None:
            plan.bindings, plan.emulate = [job.binding], job.emulate
            plan.ops = [] if job.cases else [job.op]
        elif self.setup.library == CUDA:
            plan.device, plan.emulate = self.device, job.emulate
        elif job.insists_on_emulating or job.mutate:
            raise ValueError(
                "emulate and mutate are for kernels, and this function takes no CUDA tensors"
            )
        plan.kind = _core.Kind.check
        if job.cases:
            plan.kind, plan.cases = _core.Kind.replay, job.cases
        elif job.mutate is not None:
            plan.kind, plan.sample = _core.Kind.mutate, job.mutate
        elif job.fuzz is not None:
            plan.kind, plan.fuzz_cases = _core.Kind.fuzz, job.fuzz
        plan.seed, plan.workloads, plan.findings = job.seed, job.workloads, job.save
        plan.timeout, plan.jobs, plan.replay_call = job.timeout, job.jobs, job.replay_call
        return plan

    def timed(self, outcome: Outcome) -> Outcome:
        if self.device != "gpu" or self.setup.library != CUDA:
            why = "a function is timed only on a GPU, on CUDA tensors"
            return _with_gap(outcome, "the timings", why, "Without one, use `kassay.check`.")
        timings = []
        for workload in self.job.workloads:
            for dtype in self.dtypes:
                for is_backward, function in enumerate(self.functions):
                    if (sample := function.workload_sample(dtype, workload)) is not None:
                        times = self.helper.call(
                            "time", self.setup, Trial.of(sample), bool(is_backward)
                        )
                        timings.append(Timing(workload, dtype, bool(is_backward), *times))
        return dataclasses.replace(
            outcome, tables=f"{outcome.tables}\n{_table(timings)}", timings=tuple(timings)
        )

    def run(self) -> Outcome:
        if self.job.inputs is not None:
            self.plain = self.helper.call("infer")
        self.declare()
        if self.job.binding is None:
            try:
                self.bind_function()
            except TakesNothing as nothing:
                why, _, traceback = str(nothing).partition("\n")
                remedy = "If it needs certain sizes, give them with `fixed` or `where`." * bool(
                    traceback
                )
                gap = Outcome.of(_core.not_judged(f"any case of {self.job.op}", why, remedy))
                return dataclasses.replace(gap, summary=f"{gap.summary}{traceback}\n")
        outcome = Outcome.of(_core.judge(self.plan()), self.head)
        return self.timed(outcome) if self.job.is_timed and outcome.passed else outcome


def _with_gap(outcome: Outcome, what: str, why: str, remedy: str) -> Outcome:
    from kassay._checking import merge_reports

    merged = merge_reports([outcome.json, _core.not_judged(what, why, remedy).json])
    return dataclasses.replace(merged, head=outcome.head)


def _table(timings: list[Timing]) -> str:
    width = max(len(one.workload) for one in [*timings, Timing("workload", "", False, 0, 0)])
    lines = [f"{'workload':{width}}  dtype  pass     kernel µs  reference µs  speedup"]
    for one in timings:
        peer = "" if one.reference is None else f"{one.reference:14.1f}{one.speedup:9.2f}"
        passes = "both" if one.backward else "forward"
        lines.append(f"{one.workload:{width}}  {one.dtype:5}  {passes:7}{one.kernel:11.1f}{peer}")
    return "\n".join(lines) + "\n"


def run_job(job: Job, device: str) -> Outcome:
    try:
        return _Check(job, device).run()
    except Lost:
        raise RuntimeError(
            "the process that holds the reference and the function has crashed"
        ) from None
