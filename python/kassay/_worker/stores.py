"""Finds the indices by which a reference overwrites. With duplicates it has no one result."""

import contextlib
import dataclasses
from typing import Any

import numpy as np
import torch

from kassay._arrays import Array
from kassay._own_ops import Operand
from kassay._tracing.steps import name_of
from kassay._tracing.tape import OnHost
from kassay._worker.probe import Probe


class _Collisions(OnHost):
    """Counts the stores in which values that may differ go to one place."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, hits = name_of(op), None
        if "index_put" in name and not any(args[3:4]) and args[2].numel() > 1:
            hits = torch.ops.aten.index_put(
                torch.zeros(args[0].shape), args[1], torch.ones(()), True
            )
        elif name in ("index_copy", "scatter") and torch.is_tensor(args[3]) and not kwargs:
            add = torch.index_add if name == "index_copy" else torch.scatter_add
            hits = add(torch.zeros(args[0].shape), *args[1:3], torch.ones(args[3].shape))
        self.count += hits is not None and bool((hits > 1).any())
        return super().__torch_dispatch__(op, types, args, kwargs)


def _collisions(probe: Probe, inputs: dict[str, Array]) -> int:
    arrays = probe.reference.native(inputs, "f32")
    seen = _Collisions()
    # It may refuse these indices.
    with seen, contextlib.suppress(Exception):
        probe.reference.call(arrays, probe.base)
    return seen.count


def find_distinct_indices(probe: Probe) -> None:
    for name, operand in probe.op.inputs.items():
        if not operand.indices_below or operand.distinct:
            continue
        inputs = probe.reference.plain_inputs(probe.base)
        [limit] = probe.reference.shape(Operand(operand.indices_below), probe.base)
        spread = np.resize(np.arange(float(limit)), inputs[name].shape)
        if _collisions(probe, inputs | {name: 0 * spread}) > _collisions(
            probe, inputs | {name: spread}
        ):
            probe.update(
                inputs=probe.op.inputs | {name: dataclasses.replace(operand, distinct=True)},
                distinct=(*probe.plain.distinct, probe.plain.names[name]),
            )
