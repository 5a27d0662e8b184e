"""Finds the expression that an axis follows, from its lengths at some settings."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from kassay import _core


def _terms(names: Sequence[str], axes: Sequence[str]) -> Iterator[str]:
    """The simplest first."""
    yield from names
    yield from (f"({axis})" for axis in axes)
    pairs = list(itertools.permutations(names, 2))
    for form in (
        "{} * {}",
        "({} + {})",
        "({} - {})",
        "({} / {})",
        "ceil_div({}, {})",
        "min({}, {})",
        "max({}, {})",
    ):
        yield from (form.format(*pair) for pair in pairs)
    for count in (3, 4):
        yield from map(" * ".join, itertools.combinations(names, count))
    for divisor in (2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128, 256):
        for name in names:
            yield from (
                f"({name} / {divisor})",
                f"ceil_div({name}, {divisor})",
                f"min({name}, {divisor})",
            )
    for first, second, third in itertools.permutations(names, 3):
        yield from (f"({first} * {second} / {third})", f"(({first} - {second}) / {third})")
        yield f"{first} * ({second} + {third})"


def fit_axis(
    points: Sequence[Mapping[str, int]], lengths: Sequence[int], axes: Sequence[str]
) -> str | None:
    """A constant, or a whole multiple of a term plus one. `axes` are those of the inputs."""
    if len(set(lengths)) == 1:
        return str(lengths[0])
    names = [name for name in points[0] if len({point[name] for point in points}) > 1]
    for term in _terms(names, axes):
        try:
            values = [_core.evaluate(term, point)[0] for point in points]
        except ValueError:
            continue
        other = next((index for index, one in enumerate(values) if one != values[0]), None)
        if other is None:
            continue
        factor = (lengths[other] - lengths[0]) // (values[other] - values[0])
        rest = lengths[0] - factor * values[0]
        if all(factor * value + rest == one for value, one in zip(values, lengths, strict=True)):
            if (factor, rest) == (1, 0):
                return term[1:-1] if term[0] + term[-1] == "()" else term
            scaled = term if factor == 1 else f"{factor} * {term}"
            return f"{scaled} {'+-'[rest < 0]} {abs(rest)}" if rest else scaled
    return None
