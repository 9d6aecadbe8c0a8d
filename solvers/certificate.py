"""The proof that a fit is optimal: a primal value and a dual bound that meet."""

from collections.abc import Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from .analysis.feasible import violation

# A relative gap means nothing at an optimum of zero. Values under this share of the zero plane's
# objective are therefore compared with that share, which at tol = 1e-6 is rounding error.
ZERO_OPTIMUM = 1e-9


@dataclass(frozen=True)
class Certificate:
    """The primal objective at the returned model, against the dual's at a feasible point.

    For a model of several subproblems, `primal` and `dual` are sums, `gap` and `infeasibility`
    are the worst, and `parts` holds each subproblem's own certificate.
    """

    primal: float
    dual: float
    gap: float
    infeasibility: float
    solver: str
    tol: float
    parts: tuple["Certificate", ...] = ()

    @property
    def error(self) -> float:
        return max(self.gap, self.infeasibility)

    @property
    def ok(self) -> bool:
        return self.error <= self.tol

    def __repr__(self) -> str:
        broken = f", infeasibility={self.infeasibility:.1e}" * (self.infeasibility > self.tol)
        return (
            f"Certificate(primal={self.primal:.9g}, dual={self.dual:.9g}, gap={self.gap:.1e}"
            f"{broken}, solver={self.solver!r}, ok={self.ok})"
        )


def combine(parts: Sequence[Certificate]) -> Certificate:
    return Certificate(
        primal=sum(part.primal for part in parts),
        dual=sum(part.dual for part in parts),
        gap=max(part.gap for part in parts),
        infeasibility=max(part.infeasibility for part in parts),
        solver="+".join(sorted({name for part in parts for name in part.solver.split("+")})),
        tol=parts[0].tol,
        parts=tuple(parts),
    )


def evaluate(problem: cp.Problem) -> tuple[float, float]:
    """The objective and the worst violation at the variables' values, from cvxpy's own tree."""
    with np.errstate(all="ignore"):
        return float(np.asarray(problem.objective.value).item()), violation(problem.constraints)


def relative_gap(primal: float, dual: float, problem: cp.Problem) -> float:
    """|primal - dual| over the larger of the two. A dual above its primal is a gap too."""
    if not np.isfinite(primal - dual):
        return np.inf
    size = max(abs(primal), abs(dual))
    if size < 1e-3 and abs(primal - dual) > 1e-9 * size:
        size = max(size, ZERO_OPTIMUM * _at_zero(problem))
    return abs(primal - dual) / size if size else 0.0


def _at_zero(problem: cp.Problem) -> float:
    kept = [(variable, variable.value) for variable in problem.variables()]
    for variable, _ in kept:
        variable.save_value(np.zeros(variable.shape))
    with np.errstate(all="ignore"):
        value = abs(float(np.asarray(problem.objective.value).item()))
    for variable, before in kept:
        variable.save_value(before)
    return value if 0 < value < np.inf else 1.0
