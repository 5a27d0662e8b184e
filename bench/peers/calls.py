"""An op's form, bound to the case of one measurement of a report."""

import functools
from dataclasses import dataclass
from typing import Any

import audio_forms  # noqa: F401
import inference_forms  # noqa: F401
import linalg_forms  # noqa: F401
import pointwise_forms  # noqa: F401
import row_forms  # noqa: F401
import sequence_forms  # noqa: F401
import torch
import window_forms  # noqa: F401
from forms import FORMS, Form, Function, arguments_for, listed, made_by, named_by

Row = dict[str, Any]
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def random_operand(row: Row, name: str, device: str) -> Any:
    slot, shape = row["case"]["operands"][name], torch.Size(row["shapes"][name])
    if slot["dtype"] in DTYPES:
        flat = torch.randn(
            shape.numel() + slot["offset"], device=device, dtype=DTYPES[slot["dtype"]]
        )
        return flat[slot["offset"] :].view(shape)
    if slot["dtype"] == "e4m3":
        return torch.randn(shape, device=device).to(torch.float8_e4m3fn)
    if slot["dtype"] == "u4":
        return torch.randint(-(2**31), 2**31, shape, device=device, dtype=torch.int32)
    # Indices, spread evenly, and distinct where there are enough.
    settings = row["case"]["settings"]
    count = (
        settings.get("position_count") or settings.get("table_rows") or settings.get("cols") or 1
    )
    spread = torch.randperm(max(shape.numel(), count), device=device) % count
    return spread[: shape.numel()].view(shape)


@dataclass
class Call:
    """`function(**arguments)` is what is timed. The other two are for judging it."""

    function: Function
    arguments: dict[str, Any]
    form: Form
    known: dict[str, Any]  # every operand and setting, as they were before the call


def wanted_results(form: Form, present: list[str], adds: bool) -> Function:
    """So that compiling drops the results that the case lacks."""

    def run(old: dict[str, Any], **arguments: Any) -> Any:
        named = zip(form.gives.split(), listed(form.run(**arguments)), strict=False)
        kept = {name: result for name, result in named if name in present}
        if adds:
            return {name: old[name].view(one.shape).add_(one) for name, one in kept.items()}
        return kept

    return run


def bind(row: Row, device: str) -> Call:
    """Raises NotImplementedError where the form has no say on the case."""
    form = FORMS[row["op"]]
    present = list(row["shapes"])
    operands = {name: random_operand(row, name, device) for name in present}
    known = row["case"]["settings"] | operands
    made = made_by(form.arrange, known)
    made |= made_by(form.prepare, known | made | {"like": next(iter(operands.values()))})
    named = {*named_by(form.run, form.arrange, form.prepare), *made, *form.gives.split()}
    if not named | {"accumulate"} >= {*present, *row.get("not_default", [])}:
        raise NotImplementedError
    known |= made
    adds = bool(known.get("accumulate")) and "accumulate" not in named
    arguments = arguments_for(form.run, known)
    settings = {name: one for name, one in arguments.items() if name in row["case"]["settings"]}
    others = {name: one for name, one in arguments.items() if name not in settings}
    others["old"] = {name: known.get(name) for name in form.gives.split() if adds}
    return Call(
        functools.partial(wanted_results(form, present, adds), **settings), others, form, known
    )
