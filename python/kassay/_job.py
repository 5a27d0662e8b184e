"""What `kassay.check` sends to the process that runs it, and what comes back."""

from dataclasses import dataclass, field
from typing import Any

from kassay import _core
from kassay._own_ops import Declaration, Operand
from kassay._shipping import Parcel
from kassay._signatures import Function


@dataclass(frozen=True)
class Code:
    """All that is the user's, which only workers unpack."""

    kernel: Function | None
    op: Any  # an Op, a plain function, or None for an op of the catalogue
    valid: Function | None
    tried: dict[str, list[Any]]


@dataclass(frozen=True)
class Job:
    """`check` explains most of these."""

    code: Parcel
    op: str
    declaration: Declaration | None  # of an Op
    inputs: dict[str, Operand] | None  # of a plain function
    shapes: dict[str, Operand]  # of its outputs, where they are not left to inference
    needs: list[str]
    binding: str | None
    keys: dict[str, Any]
    imported: list[str]  # array libraries
    arrays: str | None = None
    outputs: list[str] | None = None
    strided: bool | None = None
    transposed: bool | None = None
    cast: bool = False
    default_stream: bool = False
    gradients: bool | list[str] | None = None
    emulate: list[str] = field(default_factory=list)
    insists_on_emulating: bool = False
    seed: int = 0
    workloads: list[str] = field(default_factory=list)
    fuzz: int | None = None
    mutate: int | None = None
    cases: list[str] = field(default_factory=list)
    save: str = ""
    timeout: float = 0
    jobs: int = 0
    replay_call: tuple[str, str] = ("", "")
    is_timed: bool = False


@dataclass(frozen=True)
class Timing:
    """Medians in microseconds. With `backward`, they are of both passes together."""

    workload: str
    dtype: str
    backward: bool
    kernel: float
    reference: float | None  # None if it cannot run on the GPU

    @property
    def speedup(self) -> float | None:
        return None if self.reference is None else self.reference / self.kernel


@dataclass(frozen=True)
class Outcome:
    passed: bool
    interrupted: bool
    head: str
    tables: str
    findings: str
    summary: str
    json: str
    timings: tuple[Timing, ...] = ()

    @staticmethod
    def of(judged: _core.Judgement, head: str = "") -> "Outcome":
        parts = judged.tables, judged.findings, judged.summary, judged.json
        return Outcome(judged.passed, judged.interrupted, head + judged.notes, *parts)
