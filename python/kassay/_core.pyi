from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

version: str

class View:
    address: int
    dtype: str
    shape: list[int]
    strides: list[int]
    transposed: int
    def __init__(
        self, address: int, dtype: str, shape: Sequence[int], strides: Sequence[int], /
    ) -> None: ...

class OperandInfo:
    name: str
    is_input: bool
    is_output: bool
    optional: bool
    holds_integers: bool
    axes: int

class OpInfo:
    meaning: str
    operands: list[OperandInfo]
    settings: list[str]
    dtypes: list[str]

class Operand:
    def __init__(
        self,
        name: str,
        shape: str,
        within: tuple[float, float] | None,
        dtype: str,
        indices_below: str,
        lengths_up_to: str,
        offsets_into: str,
        optional: bool,
        over: str,
        logits: bool,
        several_right: bool,
        or_parameter: str,
        distinct: bool,
        /,
    ) -> None: ...

class Parameter:
    def __init__(
        self, name: str, value: float, tried: Sequence[float], is_integer: bool, /
    ) -> None: ...

class Op:
    dtypes: list[str]
    def __init__(
        self,
        name: str,
        inputs: Sequence[Operand],
        outputs: Sequence[Operand],
        parameters: Sequence[Parameter],
        independent: str,
        needs: Sequence[str],
        /,
    ) -> None: ...

class SizeRule:
    def __init__(
        self,
        dimension: str,
        least: int,
        multiple_of: int,
        tried_up_to: int,
        outer: bool,
        is_sequence: bool,
        groups: str,
        /,
    ) -> None: ...

class Inferred:
    differentiable: list[str]
    has_sums: bool
    def __init__(self, sizes: Sequence[SizeRule], flops: str, /) -> None: ...

class TypeInfo:
    in_arrays: str
    in_safetensors: str
    bytes: int

class FunctionCall:
    operands: dict[str, View]
    settings: dict[str, Any]
    dtype: str
    turn: int
    stream: int

class ComplaintKind(Enum):
    status = 0
    stream = 1
    unwritten = 2
    unsupported = 3

class Complaint:
    def __init__(self, kind: ComplaintKind, message: str, source: str, /) -> None: ...

class FunctionTraits:
    def __init__(
        self,
        is_on_device: bool,
        is_emulated: bool,
        transposed: Mapping[str, Sequence[int]],
        scope: Sequence[str],
        padded: Mapping[str, Sequence[int]],
        /,
    ) -> None: ...

class Sample:
    call: FunctionCall
    values: dict[str, Any]

class BoundFunction:
    def survey_sample(self, dtype: str, index: int, /) -> Sample | None: ...
    def workload_sample(self, dtype: str, workload: str, /) -> Sample | None: ...

class Kind(Enum):
    check = 0
    fuzz = 1
    replay = 2
    mutate = 3

class Plan:
    kind: Kind
    ops: list[str]
    bindings: list[str]
    emulate: list[str]
    seed: int
    workloads: list[str]
    fuzz_cases: int
    cases: list[str]
    findings: str
    replay_call: tuple[str, str]
    sample: int
    device: str
    jobs: int
    timeout: float
    def add(self, function: BoundFunction, /) -> None: ...

class Judgement:
    passed: bool
    interrupted: bool
    notes: str
    tables: str
    findings: str
    summary: str
    json: str

def narrow_bits(array: Any, /) -> tuple[str, Any] | None: ...
def op_names() -> list[str]: ...
def op_info(op: str, /) -> OpInfo: ...
def declare(
    op: Op, inferred: Inferred, ask: Callable[..., Any], questions: Sequence[str], /
) -> None: ...
def plan(
    op: str, given: Mapping[str, View], settings: Mapping[str, str], outputs: Sequence[str], /
) -> dict[str, View]: ...
def launch(
    op: str,
    operands: Mapping[str, View],
    settings: Mapping[str, str],
    workspace: View | None,
    stream: int,
    /,
) -> int: ...
def reference(
    op: str, inputs: Mapping[str, Any], settings: Mapping[str, str], /
) -> dict[str, Any]: ...
def types() -> dict[str, TypeInfo]: ...
def evaluate(expressions: str, settings: Mapping[str, int], /) -> list[int]: ...
def names_in(expressions: str, /) -> list[str]: ...
def bind(
    keys: dict[str, Any],
    traits: FunctionTraits,
    function: Callable[[FunctionCall], Complaint | dict[str, Any]],
    /,
) -> BoundFunction: ...
def pause_clock(begins: bool, /) -> None: ...
def emulator_variables(gpu: str, scratch: str, /) -> dict[str, str]: ...
def die_with_parent() -> None: ...
def judge(plan: Plan, /) -> Judgement: ...
def not_judged(what: str, why: str, remedy: str, /) -> Judgement: ...
def merged(files: Sequence[str], /) -> Judgement: ...
