"""`kassay.check` and `kassay.bench`."""

import dataclasses
import functools
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kassay import _core, _server
from kassay._job import Code, Job, Outcome, Timing
from kassay._own_ops import DECLARED, Op, Shape, operand_of, type_name
from kassay._shipping import pack
from kassay._signatures import Function, parameters_of

Kernel = Function | str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    """What the command would print, and its JSON report."""

    passed: bool
    text: str = field(repr=False)
    report: dict[str, Any] = field(repr=False)
    timings: tuple[Timing, ...] = field(default=(), repr=False)  # from `bench`

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text


class CheckFailed(AssertionError):
    """A finding, or a gap."""

    def __init__(self, result: Result, message: str | None = None) -> None:
        super().__init__(message or result.text)
        self.result = result


@dataclass
class Session:
    """What the pytest plugin sets: values for calls that give none, and who hears of results."""

    seed: int = 0
    fuzz: int | None = None
    emulate: Sequence[str] = ()
    hear: Callable[[Result], None] | None = None


SESSION = Session()


def merge_reports(reports: Sequence[str]) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"report {index}") for index in range(len(reports))]
        for file, report in zip(files, reports, strict=True):
            file.write_text(report, encoding="utf-8")
        return Outcome.of(_core.merged(list(map(str, files))))


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | range) else [given]


def _name_of(function: Any, otherwise: str) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", "")
    return name if re.fullmatch("[A-Za-z_][A-Za-z0-9_]{0,50}", name) else otherwise


def _replay_call(op: Any, kernel: Kernel, keywords: Mapping[str, Any]) -> tuple[str, str]:
    """The call that runs a saved case again, before and after the case's file."""

    def spelt(value: Any, otherwise: str) -> str:
        return _name_of(value, otherwise) if callable(value) else repr(value)

    words = [spelt(op, "reference"), spelt(kernel if callable(kernel) else str(kernel), "kernel")]
    words += [f"{key}={spelt(value, key)}" for key, value in keywords.items()]
    return f"kassay.check({', '.join(words)}, cases=[", "])"


def _binding_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    table = {key.rstrip("_"): one for key, one in keys.items()}
    if "dtypes" in table:
        table["dtypes"] = [type_name(one) for one in _listed(table["dtypes"])]
    if isinstance(table.get("as"), Mapping):
        table["as"] = {name: type_name(one) for name, one in table["as"].items()}
    if isinstance(table.get("where"), list | tuple):
        table["where"] = " && ".join(f"({one})" for one in table["where"]) or "1"
    for key in ("claims", "clobbers", "assume", "zeroed"):
        if isinstance(table.get(key), str):
            table[key] = [table[key]]
    return table


def _take_choices(
    table: dict[str, Any], reference: Function | None, sizes: set[str]
) -> dict[str, list[Any]]:
    """Moves lists of sizes from `fixed` to `where`, and takes out a plain function's parameters."""
    if not isinstance(table.get("fixed"), Mapping):
        return {}
    own = {one.name for one in parameters_of(reference)} - sizes if reference else set()
    fixed = dict(table["fixed"])
    parameters = {name: [fixed.pop(name)] for name in list(fixed) if name in own}
    conditions = [f"({table['where']})"] if "where" in table else []
    for name in [name for name, one in fixed.items() if isinstance(one, list | tuple)]:
        conditions.append(f"({' || '.join(f'{name} == {one}' for one in fixed.pop(name))})")
        table["where"] = " && ".join(conditions)
    table["fixed"] = fixed
    return parameters


def _run(job: Job) -> Outcome:
    if job.binding is not None:
        return _server.run(job, _server.FOR_BINDINGS)
    if not job.emulate:
        return _server.run(job, _server.EMULATOR if job.mutate else _server.ANY_DEVICE)
    if job.mutate and len(job.emulate) > 1:
        raise ValueError("mutate keeps one GPU's results: name one in `emulate`")
    outcomes: list[Outcome] = []
    for gpu in job.emulate:
        outcomes.append(_server.run(dataclasses.replace(job, emulate=[gpu]), _server.EMULATOR, gpu))
        if (
            outcomes[-1].interrupted
            or json.loads(outcomes[-1].json)["environment"]["device"] == "cpu"
        ):
            return outcomes[-1]
    if len(outcomes) == 1:
        return outcomes[0]
    reports = [json.loads(one.json) for one in outcomes]
    # Every GPU is given the same random cases, which is no overlap between campaigns.
    for report in reports[1:]:
        for coverage in report.get("coverage", []):
            coverage.pop("fuzzed", None)
    merged = merge_reports(list(map(json.dumps, reports)))
    return dataclasses.replace(merged, head="".join(one.head for one in outcomes))


def _result_of(job: Job, raises: bool) -> Result:
    __tracebackhide__ = True
    try:
        outcome = _run(job)
    except ValueError as error:
        raise ValueError(str(error)) from None
    tables = f"{outcome.head}\n{outcome.tables}"
    text = tables + outcome.findings + outcome.summary
    result = Result(outcome.passed, text, json.loads(outcome.json), outcome.timings)
    if SESSION.hear is not None:
        SESSION.hear(result)
    if outcome.interrupted:
        raise KeyboardInterrupt(result.text)
    if raises and not result.passed:
        # Test runners show the first line, so the findings come before the tables.
        raise CheckFailed(result, f"{outcome.findings}{outcome.summary}\n{tables}".strip())
    return result


def check(
    op: str | Op | Function,
    kernel: Kernel,
    *,
    inputs: Mapping[str, Shape] | None = None,
    outputs: Sequence[str] | Mapping[str, Shape] | None = None,
    tried: Mapping[str, Any] | None = None,
    needs: str | Sequence[str] = (),
    valid: Function | None = None,
    gradients: bool | Sequence[str] | None = None,
    arrays: str | None = None,
    strided: bool | None = None,
    transposed: bool | None = None,
    cast: bool = False,
    default_stream: bool = False,
    emulate: str | Sequence[str] = (),
    seed: int | None = None,
    workloads: str | Sequence[str] = (),
    fuzz: int | None = None,
    mutate: int | None = None,
    cases: Sequence[str | os.PathLike[str]] = (),
    timeout: float | None = None,
    jobs: int | None = None,
    save: str | os.PathLike[str] = "kassay-findings",
    raises: bool = True,
    **keys: Any,
) -> Result:
    """Judges a function, or the kernels of a binding file, in worker processes.

    `op` is a plain PyTorch or NumPy function, with the shapes of its `inputs`, as in
    {"x": "rows, cols"}; or it is an Op, or the name of one of the catalogue. `tried` gives values
    to a plain function's other parameters. `workloads` adds shapes of your own, such as "rows=4096
    cols=768". In place of the suite, `fuzz` runs that many random cases, `cases` replays saved
    ones, and `mutate` plants that many faults. Keywords that are not listed here are a binding's
    keys, such as `dtypes`, `where`, `fixed`, `compute` and `claims`; `as` is spelt `as_`.
    docs/python.md has the rest. It raises CheckFailed on a finding or a gap unless `raises` is
    false, and ValueError for bad usage.
    """
    __tracebackhide__ = True
    is_timed = keys.pop("_is_timed", False)
    if _server.is_worker:
        raise ValueError(
            "a worker imports this module, and so ran `check`: move it into a function"
        )
    if fuzz is None and not (cases or workloads or mutate is not None):
        fuzz = SESSION.fuzz
    seed = SESSION.seed if seed is None else seed
    if not 0 <= seed < 2**64 or any(one is not None and one < 1 for one in (fuzz, mutate, jobs)):
        raise ValueError("seed must be at least 0, and fuzz, mutate and jobs at least 1")
    if timeout is not None and not timeout > 0:
        raise ValueError("timeout must be above 0")
    if sum([bool(workloads), bool(cases), fuzz is not None, mutate is not None]) > 1:
        raise ValueError("workloads add to the suite, which fuzz, cases and mutate each replace")

    reference = op if callable(op) and not isinstance(op, Op) else None
    of_reference = {"inputs": inputs, "tried": tried, "needs": needs or None, "valid": valid}
    of_reference |= {"gradients": gradients}  # type: ignore[dict-item]
    if reference is None and any(one is not None for one in of_reference.values()):
        raise ValueError(f"{', '.join(of_reference)} go with an op that is a plain function")
    if reference is not None and not inputs:
        raise ValueError('give the shapes of the inputs, as in inputs={"x": "rows, cols"}')
    calling = {"arrays": arrays, "strided": strided, "transposed": transposed}
    calling |= {"cast": cast or None, "default_stream": default_stream or None}
    if not callable(kernel) and (keys or any(one is not None for one in calling.values())):
        raise ValueError("with a binding file, the kernels' keys belong in that file")

    if isinstance(op, str):
        name, own = op, DECLARED.get(op) or DECLARED.get(op.removesuffix("_backward"))
    elif isinstance(op, Op):
        name, own = op.name, op
    else:
        name, own = _name_of(op, "reference"), None
    operands = {key: operand_of(one) for key, one in (inputs or {}).items()}
    sizes = {size for one in operands.values() for size in _core.names_in(one.shape or "1")}
    shapes = outputs if isinstance(outputs, Mapping) else {}
    table = _binding_keys(keys)
    values = {key: _listed(one) for key, one in (tried or {}).items()}
    values |= _take_choices(table, reference, sizes)

    said = of_reference | {"outputs": outputs} | calling | {"timeout": timeout}
    said |= {"emulate": emulate or SESSION.emulate or None}
    keywords = {key: one for key, one in said.items() if one is not None} | keys
    needs_python = callable(kernel) or reference is not None or own is not None
    job = Job(
        pack(Code(kernel if callable(kernel) else None, reference or own, valid, values)),
        name,
        None if own is None else own.declaration,
        operands if reference else None,
        {key: operand_of(one) for key, one in shapes.items()},
        _listed(needs),
        None if callable(kernel) else os.fspath(kernel),
        table,
        [library for library in ("numpy", "torch", "cupy", "jax") if library in sys.modules],
        arrays=arrays,
        outputs=None if outputs is None else _listed(list(shapes) or outputs),
        strided=strided,
        transposed=transposed,
        cast=cast,
        default_stream=default_stream,
        gradients=gradients
        if gradients is None or isinstance(gradients, bool)
        else _listed(gradients),
        emulate=_listed(emulate or (() if is_timed else SESSION.emulate)),
        insists_on_emulating=bool(emulate),
        seed=seed,
        workloads=_listed(workloads),
        fuzz=fuzz,
        mutate=200 if mutate is True else mutate,
        cases=[os.fspath(case) for case in _listed(cases)],
        save=os.fspath(save),
        timeout=timeout or 0,
        jobs=jobs or 0,
        replay_call=_replay_call(reference or name, kernel, keywords) if needs_python else ("", ""),
        is_timed=is_timed,
    )
    return _result_of(job, raises)


def bench(
    op: str | Op | Function, kernel: Function, *, workloads: str | Sequence[str], **keywords: Any
) -> Result:
    """Checks the function, at these workloads too, and then times it beside its reference.

    It takes the keywords of `check`. The result's `timings` are empty unless it passed. With no GPU
    nothing is timed, which is a gap.
    """
    __tracebackhide__ = True
    if not callable(kernel) or not workloads or keywords.get("emulate"):
        raise ValueError("bench times a function on a GPU, at one workload or more")
    return check(op, kernel, workloads=workloads, _is_timed=True, **keywords)
