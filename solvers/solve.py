"""Solve one subproblem: try routes until one is certified."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import SolveError
from ..language.probes import build_primal
from ..language.subproblems import Subproblem
from .analysis.centre import centre
from .analysis.structure import Structure, analyse
from .attempt import Attempt, Record
from .certificate import Certificate
from .routes import general as routes
from .routes.choice import Settings, attempts


@dataclass(frozen=True)
class Solution:
    w: list[np.ndarray]
    b: np.ndarray
    multipliers: Mapping[str, np.ndarray]
    certificate: Certificate
    history: tuple[float, ...]


def solve(bound: Any, subproblem: Subproblem, settings: Settings) -> Solution:
    """Solve the primal of a formulation that is bound to this subproblem."""
    primal = analyse(build_primal(bound, subproblem))
    return solve_structure(bound, subproblem, primal, settings, {})


def solve_structure(
    bound: Any,
    subproblem: Subproblem,
    primal: Structure,
    settings: Settings,
    memory: dict[str, Any],
) -> Solution:
    """`memory` is kept between related calls, and lets one warm-start the next."""
    record = Record(primal.problem, settings.tol)
    for variable in subproblem.variables:
        variable.save_value(None)
    for attempt in attempts(bound, subproblem, primal, settings, memory):
        centre(primal, subproblem.variables)
        record.add_point(attempt.solver)
        record.add_bound(attempt)
        if not (certificate := record.certificate()).ok:
            polish(primal, record, attempt.solver)
            certificate = record.certificate()
        if certificate.ok:
            break
    if record.infeasibility > settings.tol and primal.problem.constraints:
        routes.require_feasible(primal)
    if record.point is None:
        raise SolveError(
            f"solver={settings.solver!r} found no solution of {type(bound).__name__}. Its "
            "constraints may be infeasible (a hard margin needs separable classes), or the scaling "
            "of the features or weights may be extreme."
        )
    record.restore()
    dual = record.dual or Attempt("")
    return Solution(*subproblem.plane(), dual.multipliers, certificate, dual.history)


def polish(primal: Structure, record: Record, solver: str) -> None:
    """Try the current point stretched a little, and zero, and keep the best in the record.

    Margins that are a rounding error short of 1 cost C times that, or break a hard margin. Where
    the zero plane is optimal, any noise around it is an infinite relative error.
    """
    point = [np.array(variable.value) for variable in primal.variables]
    for factor in (1e-12, 1e-10, 1e-8, 1e-7, -1):
        for variable, value in zip(primal.variables, point):
            variable.save_value(value * (1 + factor))
        primal.complete()
        record.add_point(solver)
