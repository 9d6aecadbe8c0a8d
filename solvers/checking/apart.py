"""One subproblem's primal and dual, each solved without the other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...language.probes import build_primal
from ...language.subproblems import Subproblem
from ..analysis.centre import centre
from ..analysis.structure import analyse
from ..attempt import Attempt, Record
from ..certificate import evaluate, relative_gap
from ..duality.refusals import require_convex
from ..routes import general as routes
from ..routes.choice import too_large_a_matrix
from ..solve import polish


@dataclass(frozen=True)
class Check:
    """`recovered` is the primal objective at the planes that the dual gives.

    `distance` is between those planes and the primal's, relative to their length. It is only
    reported: where the optimum is not unique, as without a ridge, two right answers can be apart.
    """

    name: str
    primal: float
    dual: float
    recovered: float
    gap: float
    recovery_gap: float
    infeasibility: float
    distance: float
    tol: float

    @property
    def ok(self) -> bool:
        return all(each <= self.tol for each in (self.gap, self.recovery_gap, self.infeasibility))


def stacked(subproblem: Subproblem) -> np.ndarray:
    w, b = subproblem.plane()
    return np.concatenate([*w, b])


def solve_apart(bound: Any, subproblem: Subproblem, name: str, solver: str, tol: float) -> Check:
    primal = analyse(build_primal(bound, subproblem))
    problem = primal.problem
    written = bound.dual(subproblem) if bound.follows_primal("dual") else None
    solver = "clarabel" if primal.unsupported else solver
    if written and written.closed_form and not problem.is_dcp():
        # No solver takes this primal, so its closed form stands against the solved dual.
        first = routes.closed_form(written, primal)
    else:
        require_convex(problem)
        first = routes.primal_itself(primal, solver)
    if written is None:
        second = routes.derived_dual(primal, solver)
    elif written.closed_form and too_large_a_matrix(primal):
        second = routes.closed_form(written, primal)
    else:
        second = routes.written_dual(written, primal, solver)
    sides = []
    for route in (first, second):
        record, attempt = Record(problem, tol), next(route, None)
        if attempt is not None:
            centre(primal, subproblem.variables)
            record.add_point(solver)
            polish(primal, record, solver)
            record.restore()
        value, infeasibility = evaluate(problem) if attempt else (np.nan, 0.0)
        sides.append(
            (value, infeasibility, stacked(subproblem), attempt or Attempt(solver, np.nan))
        )
    (value, broken, plane, _), (recovered, broken_too, other, dual) = sides
    return Check(
        name=name,
        primal=value,
        dual=dual.bound,
        recovered=recovered,
        gap=relative_gap(value, dual.bound, problem),
        recovery_gap=relative_gap(value, recovered, problem),
        infeasibility=max(broken, broken_too, dual.infeasibility),
        distance=float(np.linalg.norm(plane - other) / (np.linalg.norm(plane) or 1)),
        tol=tol,
    )
