"""The derived dual, and the primal itself, through Clarabel or OSQP."""

import warnings
from collections.abc import Iterator

from ...analysis.explicit import is_mostly_zero
from ...analysis.reduction import UNBOUNDED
from ...errors import SolveError
from ..duality.derived import pose_dual, pose_primal
from ..duality.refusals import beyond_quadratic
from .backends import NO_MINIMUM, NO_POINT, Backend, Effort, condensed, is_solved, run
from .base import Attempt, ConvexProblem

SLOW_ABOVE = 3e6  # entries of the features
INFEASIBLE = (
    "No plane satisfies the primal's constraints. A hard margin (C=inf) needs classes that the "
    "kernel separates: give C a finite value, or add slack to the constraints."
)


def derived_dual_attempts(
    problem: ConvexProblem, solver: Backend, effort: Effort = "full"
) -> Iterator[Attempt]:
    posed = pose_dual(problem.reduction)
    run(condensed(posed.problem), solver, effort)
    if is_solved(posed.problem):
        yield from problem.attempts(solver, posed.values(), posed.multipliers())


def primal_attempts(
    problem: ConvexProblem, solver: Backend, effort: Effort = "full"
) -> Iterator[Attempt]:
    """The primal, with its matrices as sparse as they are in the user's problem."""
    explicit = problem.sparse_explicit
    _announce_if_slow(problem)
    posed = pose_primal(explicit.structure)
    status = run(posed.problem, solver, effort)
    if status in NO_MINIMUM and problem.structure.linear and is_well_scaled(problem):
        raise SolveError(UNBOUNDED)
    if is_solved(posed.problem):
        yield from problem.attempts(solver, posed.values(), posed.multipliers(), posed=explicit)


def _announce_if_slow(problem: ConvexProblem) -> None:
    """Before a long solve, name the term that the fast routes cannot take."""
    structure, unknowns = problem.structure, problem.sparse_explicit.structure.unknowns
    width = sum(x.size for x in unknowns if x.space and not is_mostly_zero(x.space))
    rows = sum(argument.size for argument in structure.arguments() if not argument.is_plain)
    large = rows * width > SLOW_ABOVE and problem.settings.solver == "auto"
    term = beyond_quadratic(structure) if large else None
    if term:
        warnings.warn(
            f"No fast route solved this primal, because of {term}. Clarabel may need minutes and "
            f"gigabytes for its dense {rows:,} x {width:,} matrix. n_components=300 makes that "
            "smaller, and solver='clarabel' silences this.",
            RuntimeWarning,
            stacklevel=1,
        )


def require_feasible(problem: ConvexProblem) -> None:
    """Tell constraints that cannot be met from a solver that failed to meet them."""
    posed = pose_primal(problem.sparse_explicit.structure, costs=False)
    if run(posed.problem, "clarabel") in NO_POINT:
        raise SolveError(INFEASIBLE)


def is_well_scaled(problem: ConvexProblem) -> bool:
    """Whether the features are of a size at which a solver's verdict can be believed."""
    coordinates = problem.sparse_explicit.coordinates
    for w, space in problem.structure.spaces.items():
        Phi = coordinates[w].Phi if w in coordinates else space.plain.matrix
        if not 1e-3 < abs(Phi).max() < 1e3:
            return False
    return True
