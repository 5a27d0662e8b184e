"""Finds each softmax on a tape: a sum of exponentials, of values less a statistic of theirs."""

from kassay._tracing.steps import Kind
from kassay._tracing.tape import Slot, Step, Tape


def shifted_sums(tape: Tape) -> dict[Step, Step]:
    """From each such sum to its subtraction."""
    makers = {slot: step for step in tape.steps for slot in step.results}

    def maker_of(slot: Slot, *names: str) -> Step | None:
        step = makers.get(slot)
        while step is not None and step.kind in (Kind.MOVE, Kind.CAST) and step.reads:
            step = makers.get(step.reads[0])
        return step if step is not None and step.name in names else None

    found = {}
    for step in tape.steps:
        exponential = maker_of(step.reads[0], "exp", "exp2") if step.name == "sum" else None
        shift = exponential and maker_of(exponential.reads[0], "sub")
        if shift and len(shift.reads) == 2 and tape.facts[shift.reads[1]].is_statistic:
            found[step] = shift
    return found
