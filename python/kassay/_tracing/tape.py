"""A record of a function's steps, taken in the case's own types and replayed in f64.

So `x.float()` and `.to(x.dtype)` cost the truth nothing, and the record still knows which steps the
function would round, and what types its results have. Only a cast to fp8 is replayed, if the
function goes on to compute with it, since that quantising is what the function means.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from kassay._tracing.steps import (
    EXTREMES,
    PRODUCTS,
    READS_VALUES,
    RUNNING_SUMS,
    SELECTIONS,
    Kind,
    SinceProduct,
    kind_of,
    name_of,
    parts_of,
    since_product,
)


class Slot(int):
    """A tensor's place among the values of a replay."""


class Slots(list[Any]):
    """A list that holds some."""


@dataclass(eq=False)
class Facts:
    """Of one storage, which its views share."""

    is_exact: bool = True  # no arithmetic has gone into it
    from_storage: bool = False  # an input of the case's storage type has
    is_statistic: bool = False  # it follows only from sums or extremes along an axis
    is_rounded: bool = False  # its rounding to a narrow type is accounted for
    direct: frozenset[str] = frozenset()  # the inputs that reach it through no sum
    depth: int = 0  # the longest chain of arithmetic that leads to it
    since_product: SinceProduct = SinceProduct.NONE


@dataclass(eq=False)
class Step:
    op: Any
    name: str
    kind: Kind
    arguments: list[Any]
    keywords: dict[str, Any]
    reads: list[Slot]
    results: list[Slot]
    facts: list[Facts]  # of the results
    native_unit: float = 0  # the unit roundoff of its type, if that is narrower than f32
    from_storage: bool = False
    is_statistic: bool = False
    is_forward: bool = True  # autograd did not take it
    is_final: bool = False  # no arithmetic follows it
    frees: list[Slot] = field(default_factory=list)
    errors: dict[int | str, float] = field(default_factory=dict)  # of its coefficients, by place

    def resolve(self, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        arguments = [
            values[one]
            if type(one) is Slot
            else _filled(one, values)
            if type(one) is Slots
            else one
            for one in self.arguments
        ]
        if not self.keywords:
            return arguments, self.keywords
        return arguments, {name: _filled(one, values) for name, one in self.keywords.items()}


def _filled(value: Any, values: Sequence[Any]) -> Any:
    if type(value) is Slots:
        return [_filled(one, values) for one in value]
    return values[value] if type(value) is Slot else value


def tensors_in(result: Any) -> list[torch.Tensor]:
    if isinstance(result, torch.Tensor):
        return [result]
    if isinstance(result, tuple | list):
        return [one for one in result if isinstance(one, torch.Tensor)]
    return []


def is_real(dtype: torch.dtype) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.complex128 if dtype.is_complex else torch.float64 if is_real(dtype) else dtype


def unit_of(dtype: torch.dtype) -> float:
    """0 unless it is narrower than f32."""
    return torch.finfo(dtype).eps / 2 if dtype.is_floating_point and dtype.itemsize < 4 else 0


@contextlib.contextmanager
def in_f64() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.set_default_dtype(before)


# Runs one step in place of its op: from the step, its arguments and its keywords, to its result.
Runner = Callable[[Step, list[Any], dict[str, Any]], Any]


@dataclass
class Tape:
    steps: list[Step] = field(default_factory=list)
    facts: list[Facts] = field(default_factory=list)  # by slot
    inputs: dict[str, Slot] = field(default_factory=dict)
    constants: dict[Slot, torch.Tensor] = field(default_factory=dict)
    outputs: dict[str, Slot] = field(default_factory=dict)
    # For a tensor that is only moved from the positions which a step chose: it, and the moves.
    choices: dict[Slot, tuple[Step, ...]] = field(default_factory=dict)
    exponents: set[str] = field(default_factory=set)  # inputs that reach an exp through no sum
    elements: int = 0  # that its steps compute
    products: int = 0  # sums of products, as of matrices
    chains_products: bool = False  # in a way that a kernel may regroup
    has_extremes: bool = False
    has_complex: bool = False
    has_errors: bool = False  # those of its steps' coefficients have been looked for
    is_repeatable: bool = True  # other values would give the same steps

    @property
    def depth(self) -> int:
        return max(one.depth for one in self.facts)

    def start(self, inputs: Mapping[str, torch.Tensor]) -> list[Any]:
        """The values with which a replay begins."""
        values: list[Any] = [None] * len(self.facts)
        for slot, constant in self.constants.items():
            values[slot] = constant.clone()
        for name, slot in self.inputs.items():
            values[slot] = inputs[name].clone()
        return values

    def advance(self, values: list[Any], first: int = 0, runner: Runner | None = None) -> None:
        for step in self.steps[first:]:
            arguments, keywords = step.resolve(values)
            if runner is None or step.kind is Kind.MOVE and step.name not in SELECTIONS:
                result = step.op(*arguments, **keywords)
            else:
                result = runner(step, arguments, keywords)
            for slot, tensor in zip(step.results, tensors_in(result), strict=True):
                values[slot] = tensor
            for slot in step.frees:
                values[slot] = None

    def replay(self, values: list[Any], runner: Runner | None = None) -> dict[str, torch.Tensor]:
        with in_f64():
            self.advance(values, 0, runner)
        return {name: values[slot] for name, slot in self.outputs.items()}


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it


def _on_host(keywords: dict[str, Any] | None) -> dict[str, Any]:
    if keywords and keywords.get("device") is not None:
        return keywords | {"device": torch.device("cpu")}
    return keywords or {}


class OnHost(_Mode):
    """A reference may name the GPU for the tensors that it makes."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return op(*args, **_on_host(kwargs))


class Keeping(_Mode):
    """Holds every tensor that is made, so that its memory outlives the call."""

    def __init__(self, kept: list[Any]) -> None:
        super().__init__()
        self.kept = kept

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.kept.append(op(*args, **(kwargs or {})))
        return self.kept[-1]


def _quantised(narrow: torch.dtype, tensor: torch.Tensor, **keywords: Any) -> torch.Tensor:
    return tensor.to(narrow).double()


def _place_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    storage = tensor.untyped_storage()._cdata
    return storage, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


class _Recorder(_Mode):
    def __init__(self, exact: Mapping[str, torch.Tensor], storage_unit: float) -> None:
        super().__init__()
        self.tape = Tape()
        self.exact, self.storage_unit = exact, storage_unit
        self.largest = max(one.numel() for one in exact.values())
        self.kept: list[torch.Tensor] = []  # by slot; so no id or storage is used twice
        self.slots: dict[int, Slot] = {}
        self.storages: dict[int, Facts] = {}
        self.taken_apart: list[Any] = []
        self.replayed: list[Any] = []
        self.replayed_steps = 0

    def add(self, tensor: torch.Tensor, facts: Facts) -> Slot:
        slot = self.slots[id(tensor)] = Slot(len(self.kept))
        self.kept.append(tensor)
        self.tape.facts.append(self.storages.setdefault(tensor.untyped_storage()._cdata, facts))
        return slot

    def slot_of(self, tensor: torch.Tensor) -> Slot:
        if (slot := self.slots.get(id(tensor))) is not None:
            return slot
        # Autograd hands back a saved tensor as another object.
        if tensor.untyped_storage()._cdata in self.storages:
            place = _place_of(tensor)
            for index in reversed(range(len(self.kept))):
                if _place_of(self.kept[index]) == place:
                    return Slot(index)
        slot = self.add(tensor, Facts())
        self.tape.constants[slot] = tensor.detach().to("cpu", _wide(tensor.dtype), copy=True)
        return slot

    def template(self, value: Any, reads: list[Slot]) -> Any:
        if isinstance(value, torch.Tensor):
            reads.append(self.slot_of(value))
            return reads[-1]
        if isinstance(value, list | tuple) and tensors_in(value):
            return Slots(self.template(one, reads) for one in value)
        return _wide(value) if isinstance(value, torch.dtype) else value

    def number_in(self, tensor: torch.Tensor) -> Any:
        """Its true value, and not what the narrow types have made of it."""
        slot, tape = self.slot_of(tensor), self.tape
        fresh = tape.start(self.exact)
        self.replayed += fresh[len(self.replayed) :]
        with in_f64():
            tape.advance(self.replayed, self.replayed_steps)
        self.replayed_steps = len(tape.steps)
        return self.replayed[slot].item()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = _on_host(kwargs)
        if op not in self.taken_apart and (parts := parts_of(op)) is not None:
            self.taken_apart.append(op)
            try:
                with self:
                    result = parts(*args, **kwargs)
            finally:
                self.taken_apart.pop()
            if result is not NotImplemented:
                return result
        name = name_of(op)
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise ValueError(f"the reference draws random numbers, in {name}: make them an input")
        if op is torch.ops.aten.view.dtype:
            raise NotImplementedError("a reference cannot read a number's bits")
        by_mask = name.startswith("index") and any(
            one.dtype is torch.bool for value in args for one in tensors_in(value)
        )
        if name in READS_VALUES or by_mask:
            self.tape.is_repeatable = False
        if name == "_local_scalar_dense" and not self.tape.facts[self.slot_of(args[0])].is_exact:
            return self.number_in(args[0])
        reads: list[Slot] = []
        arguments = [self.template(one, reads) for one in args]
        keywords = {key: self.template(one, reads) for key, one in kwargs.items()}
        result = op(*args, **kwargs)
        if results := tensors_in(result):
            step = Step(op, name, kind_of(op), arguments, keywords, reads, [], [])
            self.note(step, results)
        return result

    def note(self, step: Step, results: list[torch.Tensor]) -> None:
        tape, first = self.tape, results[0]
        if "index_put" in step.name and not (step.arguments[3:4] or [False])[0]:
            step.kind = Kind.MOVE
        sources = [tape.facts[slot] for slot in step.reads]
        if "_like" in step.name or step.name.startswith("new_"):
            sources = []
        fed = [one for one in sources if one.from_storage]
        largest = max((self.kept[slot].numel() for slot in step.reads), default=0)
        step.native_unit = unit_of(first.dtype)
        if step.kind is Kind.CAST:
            is_kept = sources[0].is_rounded and step.native_unit <= self.storage_unit
            step.kind = Kind.MOVE if is_kept or step.native_unit == 0 else Kind.CAST
        elif not is_real(first.dtype):
            step.kind = Kind.MOVE
        reduces = step.name in ("sum", "mean", "nansum") or step.name in EXTREMES
        is_product = step.name in PRODUCTS or (step.kind is Kind.SUM and largest > self.largest)
        step.from_storage = bool(fed)
        step.is_forward = torch._C._current_graph_task_id() == -1
        step.is_statistic = (reduces and not is_product) or (
            bool(fed) and all(one.is_statistic for one in fed)
        )
        moves = step.kind is Kind.MOVE
        is_copy = step.op.is_view or step.name in ("clone", "_to_copy", "_unsafe_view", "flip")
        only_moves = moves and is_copy and len(step.reads) == len(results) == 1
        ends_paths = step.kind is Kind.SUM and step.name not in RUNNING_SUMS
        direct = frozenset() if ends_paths else frozenset().union(*(one.direct for one in sources))
        depth = max((one.depth for one in sources), default=0) + (not moves)
        before = max((one.since_product for one in sources), default=SinceProduct.NONE)
        since = SinceProduct.LINEAR if is_product else since_product(before, step.name, step.kind)
        tape.chains_products |= is_product and any(one.since_product.regroups for one in sources)
        for tensor in results:
            is_position = step.name in SELECTIONS and not is_real(tensor.dtype)
            made = Facts(
                moves and not is_position and all(one.is_exact for one in sources),
                step.from_storage,
                step.is_statistic,
                all(one.is_rounded for one in sources)
                if moves
                else step.native_unit > 0 or (step.from_storage and not step.is_statistic),
                direct,
                depth,
                since,
            )
            slot = self.add(tensor, made)
            facts = tape.facts[slot]
            if facts is not made and step.op._schema.is_mutable:
                facts.is_exact &= made.is_exact
                facts.is_statistic = made.is_statistic and (
                    facts.is_statistic or not facts.from_storage
                )
                facts.from_storage |= made.from_storage
                facts.is_rounded = made.is_rounded
                facts.direct |= direct
                facts.depth, facts.since_product = depth, since
            step.results.append(slot)
            step.facts.append(facts)
            if is_position and step.keywords.get("stable"):
                facts.is_exact = sources[0].is_exact
            elif is_position:
                tape.choices[slot] = (step,)
            elif only_moves and step.reads[0] in tape.choices:
                tape.choices[slot] = (*tape.choices[step.reads[0]], step)
        if step.name in ("exp", "exp2"):
            tape.exponents |= direct
        tape.elements += 0 if step.op.is_view else first.numel()
        tape.products += is_product
        tape.has_extremes |= step.name in EXTREMES
        tape.has_complex |= first.is_complex()
        tape.steps.append(step)

    def finish(self, outputs: Mapping[str, torch.Tensor]) -> Tape:
        tape = self.tape
        tape.outputs = {name: self.slot_of(one) for name, one in outputs.items()}
        needed = set(tape.outputs.values())
        computed_with: set[Facts] = set()
        for step in reversed(tape.steps):
            step.frees = [slot for slot in {*step.reads, *step.results} if slot not in needed]
            needed.update(step.reads)
            step.is_final = computed_with.isdisjoint(step.facts)
            if not step.is_final or step.kind not in (Kind.MOVE, Kind.CAST):
                computed_with.update(tape.facts[slot] for slot in step.reads)
            dtype = self.kept[step.results[0]].dtype
            # A kernel rounds a softmax's weights before it has divided them, and so otherwise.
            is_weight = step.facts[0].since_product is SinceProduct.NORMALISED
            if step.kind is Kind.CAST and dtype.itemsize == 1 and not (step.is_final or is_weight):
                step.op, step.kind = functools.partial(_quantised, dtype), Kind.MOVE
        return tape


def record(
    function: Callable[[dict[str, torch.Tensor]], Mapping[str, torch.Tensor]],
    native: Mapping[str, torch.Tensor],
    exact: Mapping[str, torch.Tensor],
    in_storage_type: Sequence[str],
) -> Tape:
    """`native` are the inputs in their own types, and `exact` the same values in f64."""
    units = [unit_of(native[name].dtype) for name in in_storage_type]
    recorder = _Recorder(exact, max(units, default=0))
    for name, tensor in native.items():
        is_stored = name in in_storage_type
        facts = Facts(True, is_stored, False, is_stored, frozenset([name]))
        recorder.tape.inputs[name] = recorder.add(tensor, facts)
        # A list of an integer tensor's values is made behind the recorder's back.
        recorder.tape.is_repeatable &= is_real(tensor.dtype)
    with sdpa_kernel(SDPBackend.MATH), recorder:
        outputs = function(dict(native))
    return recorder.finish(outputs)
