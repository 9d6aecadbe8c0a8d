"""Catch a hand-written dual that no longer belongs to its primal.

The certificate alone cannot: after an edit to a term that is zero at the old optimum, the old
dual and the new primal still meet there, at a point that is no longer optimal.
"""

from typing import Any

from ..language.probes import build_primal, once_per_model, random_task
from .analysis.structure import analyse
from .certificate import evaluate, relative_gap
from .routes import backends
from .routes.general import closed_form, written_dual

# Far above what a solver leaves on so small a problem, and far below what a mistake does.
STALE_GAP = 1e-5


@once_per_model
def dual_is_stale(formulation: Any, n_views: int) -> bool:
    """Whether the dual misses the primal on a small problem where every term is at work."""
    solved = False
    for separation in (0.3, 3.0):  # the second is for models that need a wide margin
        subproblem = formulation.subproblems(random_task(0, n_views, "linear", separation))[0]
        bound = formulation.bind(0, n_views)
        try:
            primal = analyse(build_primal(bound, subproblem))
        except Exception:  # a primal made for one shape of data
            return False
        dual = bound.dual(subproblem)
        route = (
            closed_form(dual, primal)
            if dual.closed_form
            else written_dual(dual, primal, "clarabel")
        )
        for attempt in route:
            problem, solved = primal.problem, True
            value, infeasibility = evaluate(problem)
            if max(abs(value), abs(attempt.bound)) < 1e-8:  # the zero plane, which shows nothing
                continue
            error = max(relative_gap(value, attempt.bound, problem), infeasibility)
            # Planes from a cone's multipliers have half the digits, so ask the primal itself.
            if STALE_GAP < error < 1e-3 and problem.is_dcp():
                backends.run(problem, "clarabel")
                error = relative_gap(problem.value or 0.0, attempt.bound, problem)
            return error > STALE_GAP
    return not solved
