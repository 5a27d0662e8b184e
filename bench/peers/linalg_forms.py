"""Linear algebra, where PyTorch does more than the one call that cublas/ binds."""

from typing import Any

import torch
from forms import EAGER, form, has


def identity(like: Any) -> Any:
    return torch.eye(len(like), device=like.device)


def regular(l: Any) -> dict[str, Any]:  # noqa: E741
    return {"l": l.tril() / len(l) + identity(l), "one": identity(l)}


def positive_definite(a: Any) -> dict[str, Any]:
    return {"a": a @ a.T / len(a) + identity(a)}


has(
    "triangular_inverse",
    lambda l, one: torch.linalg.solve_triangular(l, one, upper=False),  # noqa: E741
    gives="x",
    prepare=regular,
    peers=EAGER,
)
has("equilibrate", lambda a, d: a / torch.outer(d, d), gives="f")
has("inverse_factor", lambda x, d: (x.flip(0, 1) / d).triu_(), gives="u")


@form(gives="x ridge status", prepare=positive_definite, peers=EAGER)
def spd_solve(a: Any, b: Any, relative_ridge: float) -> Any:
    """Its first attempt alone."""
    ridge = relative_ridge * a.diagonal().mean()
    factor, status = torch.linalg.cholesky_ex(a.diagonal_scatter(a.diagonal() + ridge))
    return torch.cholesky_solve(b[:, None], factor), ridge, status


@form(gives="x0 x1")
def solve_2x2(a00: Any, a01: Any, a11: Any, b0: Any, b1: Any, coupled: int) -> Any:
    if not coupled:
        raise NotImplementedError
    a00, a11 = (a + 1e-10 * a.mean().clamp(min=1e-30) for a in (a00, a11))
    determinant = a00 * a11 - a01 * a01
    return (a11 * b0 - a01 * b1) / determinant, (a00 * b1 - a01 * b0) / determinant
