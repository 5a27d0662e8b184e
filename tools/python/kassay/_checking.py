"""`kassay.check`."""

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kassay import _core
from kassay._candidate import Candidate
from kassay._own_ops import Op
from kassay._signatures import Function

BAD_INPUT = 2


@dataclass(frozen=True)
class Result:
    """What the command would print, and its JSON report."""

    passed: bool
    text: str = field(repr=False)
    report: dict[str, Any] = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text


class CheckFailed(AssertionError):
    """A finding, or a run in which no value was judged."""

    def __init__(self, result: Result) -> None:
        # Test runners show the first line, so the findings come before the tables.
        tables, found, findings = result.text.partition("\nFAIL ")
        super().__init__(f"{found.lstrip()}{findings}\n{tables}".strip())
        self.result = result


def check(
    op: str | Op,
    kernel: Function | str | os.PathLike[str],
    *,
    arrays: str | None = None,
    outputs: Sequence[str] | None = None,
    strided: bool = False,
    seed: int = 0,
    fuzz: int | None = None,
    cases: Sequence[str | os.PathLike[str]] = (),
    save: str | os.PathLike[str] = "kassay-findings",
    raises: bool = True,
    **keys: Any,
) -> Result:
    """Judges a function, or the kernels of a binding file, on the op's fixed suite.

    `fuzz` runs that many random cases instead, and `cases` replays saved ones. Other keywords are a
    binding's keys, such as `dtypes`, `where`, `math` and `claims`; `as` is spelt `as_`. It raises
    CheckFailed on a finding unless `raises` is false, and ValueError for bad usage.
    """
    __tracebackhide__ = True
    name = op if isinstance(op, str) else op.name
    if cases:
        arguments = ["replay", *(os.path.join(".", case) for case in cases)]
    else:
        arguments = ["check", name] if fuzz is None else ["fuzz", name, f"--cases={fuzz}"]
    arguments += [f"--seed={seed}", f"--save={os.fspath(save)}"]
    candidate, binding = None, ""
    if callable(kernel):
        candidate = Candidate(name, kernel, arrays, outputs)
        binding = candidate.binding({key.rstrip("_"): one for key, one in keys.items()}, strided)
    elif keys or arrays or outputs or strided:
        raise ValueError("with a binding file, the kernels' keys belong in that file")
    else:
        arguments.append(f"--bind={os.fspath(kernel)}")

    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        exit_code, printed = _core.run([*arguments, f"--json={report}"], binding, candidate)
        text = printed.decode(errors="replace")
        if exit_code == BAD_INPUT:
            raise ValueError(text.splitlines()[-1].removeprefix("kassay: "))
        if candidate is not None and candidate.chosen:
            libraries = sorted({library.name for library in candidate.chosen.values()})
            text = text.replace("this process", " and ".join(libraries) + " arrays", 1)
        result = Result(exit_code == 0, text, json.loads(report.read_bytes()))
    if result.report.get("interrupted"):
        raise KeyboardInterrupt(text)
    if raises and not result.passed:
        raise CheckFailed(result)
    return result
