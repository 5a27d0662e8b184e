"""An f32 state beside half-precision data, such as master weights, moments or a recurrence's.

It is in f32 so that small updates survive, so a kernel may not round it to the half type.
"""

from collections.abc import Collection, Mapping

import torch

from kassay._tracing.steps import Kind
from kassay._tracing.tape import Facts, Tape


def states_of(tape: Tape, inputs: Mapping[str, torch.Tensor], in_f32: frozenset[str]) -> list[str]:
    """The f32 outputs that follow, element by element, from an f32 input of their own shape."""
    with torch.no_grad():
        results = tape.replay(tape.start(inputs)) if in_f32 & set(tape.outputs) else {}
    return [
        name
        for name, result in results.items()
        if name in in_f32
        and any(
            inputs[source].shape == result.shape
            for source in tape.facts[tape.outputs[name]].direct & in_f32
        )
    ]


def steps_of_update(tape: Tape, states: Collection[str]) -> frozenset[Facts]:
    """What goes into them, but for sums and what is summed, which may be in a half type."""
    reached = {tape.facts[tape.outputs[name]] for name in states}
    summed: set[Facts] = set()
    for step in reversed(tape.steps):
        sources = [tape.facts[slot] for slot in step.reads]
        if reached.isdisjoint(step.facts):
            continue
        reached.update(sources)
        if step.kind is Kind.SUM or not summed.isdisjoint(step.facts):
            summed.update(sources, step.facts)
    return frozenset(reached - summed)
