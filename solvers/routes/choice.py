"""Which routes to try for a primal, and in what order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...errors import SolveError
from ...language.subproblems import Subproblem
from ..analysis.structure import Structure
from ..attempt import Attempt
from ..duality.refusals import describe, require_convex
from . import general as routes
from .fast import fast_attempts
from .pcg import pcg_attempts

SOLVERS = ("auto", "clarabel", "osqp", "fast", "pcg")
# Measured in benchmarks/routes.py and pcg.py; see docs/performance.md.
OSQP_UP_TO = 1.5  # multipliers a primal variable
FAST_ABOVE = 1000  # multipliers
PCG_ABOVE = 600  # primal variables
# Clarabel's memory grows with the fourth power of a semidefinite constraint's order.
LARGEST_SEMIDEFINITE = 60
LARGEST_FALLBACK = 20_000  # multipliers


@dataclass(frozen=True)
class Settings:
    """`solver` is one of SOLVERS, or "search" for the quickest route that the primal allows."""

    solver: str = "auto"
    tol: float = 1e-6
    written_dual: bool = True
    early_stopping: bool = False


def attempts(
    bound: Any,
    subproblem: Subproblem,
    primal: Structure,
    settings: Settings,
    memory: dict[str, Any],
) -> Iterator[Attempt]:
    """Each is computed only when it is asked for, so the later ones are fallbacks."""
    solver, quadratic = settings.solver, not primal.unsupported
    if solver in ("fast", "osqp") and not quadratic:
        raise SolveError(
            f"solver={solver!r} takes quadratic terms, piecewise-linear losses and linear "
            f"constraints, but {type(bound).__name__} has {describe(primal.unsupported[0])}. "
            "Use solver='auto'."
        )
    written = settings.written_dual and bound.follows_primal("dual")
    fast = fast_attempts(primal, settings.tol, memory)
    pcg = pcg_attempts(
        bound, subproblem, primal, settings.tol, settings.early_stopping, solver == "pcg"
    )
    conic = _through_cvxpy(bound, subproblem, primal, solver, written)
    n_variables = sum(variable.size for variable in primal.variables)
    if solver not in ("auto", "search"):
        order = [{"fast": fast, "pcg": pcg}.get(solver, conic)]
    elif quadratic and primal.n_multipliers > LARGEST_FALLBACK:
        order = [fast]
    elif quadratic:
        large = solver == "search" or primal.n_multipliers > FAST_ABOVE
        order = [fast, conic] if large else [conic, fast]
    elif written:
        order = [pcg, conic] if solver == "search" or n_variables > PCG_ABOVE else [conic, pcg]
    else:
        order = [conic]
    for route in order:
        yield from route


def _through_cvxpy(
    bound: Any, subproblem: Subproblem, primal: Structure, solver: str, written: bool
) -> Iterator[Attempt]:
    named = solver in ("clarabel", "osqp")
    solvers = [solver] if named else _by_speed(primal)
    if not written:
        if primal.unsupported:
            require_convex(primal.problem)
        for each in solvers:
            yield from routes.derived_dual(primal, each)
        yield from routes.primal_itself(primal, solvers[0])
        return
    dual = bound.dual(subproblem)
    if dual.closed_form and not named:
        yield from routes.closed_form(dual, primal)
        return
    if dual.closed_form and too_large_a_matrix(primal):
        raise SolveError(
            f"The dual of {type(bound).__name__} is too large for {solver} above "
            f"{LARGEST_SEMIDEFINITE} features (or rows, with a kernel). solver='auto' uses its "
            "closed form."
        )
    for each in solvers:
        yield from routes.written_dual(dual, primal, each)
    if primal.problem.is_dcp():
        yield from routes.primal_itself(primal, solvers[0])
        yield from routes.derived_dual(primal, solvers[0])


def too_large_a_matrix(primal: Structure) -> bool:
    return max(variable.size for variable in primal.variables) > LARGEST_SEMIDEFINITE + 1


def _by_speed(primal: Structure) -> list[str]:
    """OSQP is quicker on a well-conditioned dual, and slow when multipliers outnumber features."""
    if primal.unsupported:
        return ["clarabel"]
    square = 0 < primal.n_multipliers <= OSQP_UP_TO * sum(x.size for x in primal.variables)
    return ["osqp", "clarabel"] if square else ["clarabel", "osqp"]
