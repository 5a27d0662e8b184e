"""A kernel is given real parameters in f32, and may derive its coefficients from those.

So Adam's 1 − 0.999 is off by a hundred thousandth of itself, where Python's is exact.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from kassay._tracing.tape import Step, Tape

# Its own rounding, and that of a power or an exponential of it.
NUDGE = 1 + 2.0**-23


def _coefficients(step: Step) -> Iterator[tuple[Any, float]]:
    for place, value in [*enumerate(step.arguments), *step.keywords.items()]:
        if type(value) is float:
            yield place, value


def note_errors(tape: Tape, nudged: Iterable[Tape]) -> None:
    """From the same function's tapes, each with one parameter times NUDGE."""
    for other in nudged:
        if [step.op for step in other.steps] != [step.op for step in tape.steps]:
            continue
        for step, moved in zip(tape.steps, other.steps, strict=True):
            values = dict(_coefficients(moved))
            for place, value in _coefficients(step):
                if (error := abs(values.get(place, value) - value)) > 0:
                    step.errors[place] = step.errors.get(place, 0) + error


def disturbed(
    step: Step, arguments: list[Any], keywords: dict[str, Any], salt: int
) -> tuple[list[Any], dict[str, Any]]:
    """Equal coefficients move the same way, as in each turn of a loop."""
    arguments, keywords = list(arguments), dict(keywords)
    for place, error in step.errors.items():
        holder: Any = keywords if isinstance(place, str) else arguments
        holder[place] += error if hash((holder[place], salt)) >> 20 & 1 else -error
    return arguments, keywords
