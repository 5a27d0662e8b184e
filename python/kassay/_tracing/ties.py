"""Results with several right answers: positions among equal values, and their gradients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from kassay._arrays import Array
from kassay._tracing.tape import Step


@dataclass
class Choice:
    """Positions that an op such as top-k chose. Any other with the same value is as right."""

    lines: Array  # the values that were chosen among, with one row for each choice
    slack: Array  # how far a kernel's own may lie from those
    line: Array  # for each element of the output
    wanted: Array  # likewise, the position that the reference chose

    @staticmethod
    def of(moves: Sequence[Step], source: Array, positions: Array, slack: Array) -> "Choice":
        """The first of `moves` chose the positions, and the others lead from them to the output."""
        step = moves[0]
        formals = step.op._schema.arguments
        given = {one.name: one.default_value for one in formals}
        given |= dict(zip(given, step.arguments, strict=False)) | step.keywords
        slack = np.broadcast_to(slack, source.shape)
        if given["dim"] is None or source.ndim == 0:
            lines, slack, line = (
                source.reshape(1, -1),
                slack.reshape(1, -1),
                np.zeros_like(positions),
            )
        else:
            axis = given["dim"] % source.ndim
            lines, slack = (
                np.moveaxis(one, axis, -1).reshape(-1, source.shape[axis])
                for one in (source, slack)
            )
            line = np.arange(len(lines)).reshape(source.shape[:axis] + source.shape[axis + 1 :])
            if positions.ndim == source.ndim:
                line = np.broadcast_to(np.expand_dims(line, axis), positions.shape)

        def moved(values: Array) -> Array:
            tensor = torch.tensor(values)
            for move in moves[1:]:
                if move.name in ("view", "_unsafe_view"):
                    tensor = tensor.reshape(*move.arguments[1:])
                elif move.name != "_to_copy":
                    tensor = move.op(tensor, *move.arguments[1:], **move.keywords)
            return tensor.numpy().ravel()

        return Choice(lines, slack, moved(line), moved(positions))

    def complaint(self, got: Array) -> tuple[int, str] | None:
        length = self.lines.shape[1]
        inside = (got >= 0) & (got < length)
        at = np.where(inside, got, 0).astype(np.int64)
        theirs, ours = (self.lines[self.line, one] for one in (at, self.wanted))
        slack = self.slack[self.line, at] + self.slack[self.line, self.wanted]
        with np.errstate(invalid="ignore"):
            is_tie = (theirs == ours) | (np.abs(theirs - ours) <= slack)
        is_open = np.isnan(self.lines).any(1)[self.line]
        for index in np.flatnonzero(~(inside & is_tie | is_open))[:1]:
            held = f", which holds {theirs[index]:.9g}" if inside[index] else ""
            wanted = f"{self.wanted[index]}, or any position that holds {ours[index]:.9g}"
            return int(index), f"got {got[index]:.0f}{held}; wanted {wanted}"
        repeats = []
        for positions in (at, self.wanted):
            first = np.unique(self.line * length + positions, return_index=True)[1]
            repeats.append(~np.isin(np.arange(at.size), first))
        for index in np.flatnonzero(repeats[0] & ~repeats[1] & ~is_open)[:1]:
            return int(index), f"got {got[index]:.0f}, which was chosen already"
        return None


class SharedGradient:
    """A gradient may be shared among tied elements in any way, but they must get all of it once.

    The sum is over all elements of one magnitude, with their signs. It is their slope as they
    move together, which keeps the ties. The samples show where that is not so."""

    def __init__(self, values: Array, truth: Array, unit: float) -> None:
        self.signs = np.where(values < 0, -1.0, 1.0).ravel()
        self.groups = np.unique(np.abs(values).ravel(), return_inverse=True)[1]
        self.truth, self.unit = truth, unit
        self.most_moved = np.zeros_like(self.sums(truth))
        self.allowed = np.full_like(self.most_moved, np.inf)

    def sums(self, gradient: Array, signed: bool = True) -> Array:
        return np.bincount(self.groups, gradient.ravel() * (self.signs if signed else 1))

    def add(self, sample: Array) -> None:
        self.most_moved = np.maximum(self.most_moved, np.abs(self.sums(sample - self.truth)))

    def settle(self, bounds: Array, most_moved: Array) -> None:
        """`bounds` are infinite for the tied elements."""
        self.is_open = np.isinf(bounds).ravel()
        jumps = np.zeros_like(self.allowed)
        np.maximum.at(jumps, self.groups, np.where(self.is_open, most_moved.ravel(), 0))
        others = self.sums(np.where(self.is_open, 0, bounds.ravel()), False)
        self.allowed = np.where(self.most_moved < jumps / 16, 4 * self.most_moved + others, np.inf)

    def complaint(self, got: Array) -> tuple[int, str] | None:
        with np.errstate(invalid="ignore"):
            sizes = self.sums(np.abs(got.ravel()) + np.abs(self.truth.ravel()), False)
            theirs, ours = self.sums(got), self.sums(self.truth)
            allowed = self.allowed + 4 * self.unit * np.nan_to_num(sizes, posinf=0)
            is_wrong = np.isfinite(allowed + ours) & ~(np.abs(theirs - ours) <= allowed)
        for index in np.flatnonzero(is_wrong[self.groups] & self.is_open)[:1]:
            got_sum, wanted = (
                one[self.groups[index]] * self.signs[index] for one in (theirs, ours)
            )
            return int(index), f"it and its ties got {got_sum:.9g} in all, wanted {wanted:.9g}"
        return None


@dataclass
class TieTest:
    choices: dict[str, Choice] = field(default_factory=dict)
    # For other whole numbers: the true ones, and then those that roundings on the way gave.
    answers: dict[str, list[Array]] = field(default_factory=dict)
    shared: dict[str, SharedGradient] = field(default_factory=dict)

    @property
    def outputs(self) -> list[str]:
        return [*self.choices, *self.answers]

    def __call__(self, got: Mapping[str, Array]) -> str:
        for name in (*self.outputs, *(one for one in self.shared if one in got)):
            values, found = got[name].ravel(), None
            if name in self.shared:
                found = self.shared[name].complaint(values)
            elif name in self.choices:
                found = self.choices[name].complaint(values)
            else:
                answers = np.stack([one.ravel() for one in self.answers[name]])
                for index in np.flatnonzero(~(answers == values).any(0))[:1]:
                    found = index, f"got {values[index]:.0f}, wanted {answers[0, index]:.0f}"
            if found is not None:
                position = list(map(int, np.unravel_index(found[0], got[name].shape)))
                return f"{name}{position}: {found[1]}"
        return ""


def open_tied(bounds: Array, values: Array, gradient: Array, most_moved: Array) -> None:
    """A gradient may go to any of a row's equal values, and the samples have shown only some."""
    if values.ndim == 0 or values.size == 0:
        return
    largest = np.abs(gradient).max(-1, keepdims=True)
    jumps = (most_moved > np.abs(gradient) / 2) & (most_moved > largest / 1024)
    if jumps.any():
        rows = np.arange(values.size).reshape(values.shape) // values.shape[-1]
        keys = rows + 1j * np.nan_to_num(values)
        tied = np.unique(keys, return_counts=True)
        bounds[np.isin(keys, np.intersect1d(keys[jumps], tied[0][tied[1] > 1]))] = np.inf
        # Values that tie only once they are rounded may each take the place of any other.
        leaps = jumps & (most_moved > largest / 8)
        widest = np.where(leaps, most_moved + np.abs(gradient), 0).max(-1, keepdims=True)
        np.maximum(bounds, 2 * widest, out=bounds, where=leaps)
