"""The derived dual, and the primal itself, through Clarabel or OSQP."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from ...analysis.explicit import is_mostly_zero
from ...analysis.reduction import UNBOUNDED
from ...errors import SolveError
from ..duality.derived import pose_dual, pose_primal
from ..duality.refusals import beyond_quadratic
from . import backends
from .base import Attempt, ConvexProblem

SLOW_ABOVE = 3e6  # entries of the features
INFEASIBLE = (
    "No plane satisfies the primal's constraints. A hard margin (C=inf) needs classes that the "
    "kernel separates: give C a finite value, or add slack to the constraints."
)


@dataclass(frozen=True)
class General:
    """With `brief`, the solver spends less work, and leaves a hard problem to the next route.

    With `precise`, Clarabel goes on to the limit of floating point.
    """

    solver: str
    brief: bool = False
    precise: bool = False

    def refusal(self, instance: ConvexProblem) -> str | None:
        if self.solver == "osqp" and (term := beyond_quadratic(instance.structure)):
            return (
                f"takes quadratic terms, piecewise-linear losses and linear constraints, not {term}"
            )
        return None


class DerivedDual(General):
    def attempts(self, instance: ConvexProblem) -> Iterator[Attempt]:
        posed = pose_dual(instance.reduction)
        backends.run(backends.condensed(posed.problem), self.solver, self.brief, self.precise)
        if backends.is_solved(posed.problem):
            yield from instance.attempts(self.solver, posed.values(), posed.multipliers())


def _announce_if_slow(instance: ConvexProblem) -> None:
    """Before a long solve, name the term that the fast routes cannot take."""
    structure, unknowns = instance.structure, instance.sparse_explicit.structure.unknowns
    width = sum(x.size for x in unknowns if x.space and not is_mostly_zero(x.space))
    rows = sum(argument.size for argument in structure.arguments() if not argument.is_plain)
    large = rows * width > SLOW_ABOVE and instance.settings.solver == "auto"
    if large and (term := beyond_quadratic(structure)):
        warnings.warn(
            f"No fast route solved this primal, because of {term}. Clarabel may need minutes and "
            f"gigabytes for its dense {rows:,} x {width:,} matrix. n_components=300 makes that "
            "smaller, and solver='clarabel' silences this.",
            RuntimeWarning,
            stacklevel=1,
        )


class Primal(General):
    """The primal, with its matrices as sparse as they are in the user's problem."""

    def attempts(self, instance: ConvexProblem) -> Iterator[Attempt]:
        explicit = instance.sparse_explicit
        _announce_if_slow(instance)
        posed = pose_primal(explicit.structure)
        status = backends.run(posed.problem, self.solver, self.brief, self.precise)
        if status in backends.UNBOUNDED and instance.structure.linear and is_well_scaled(instance):
            raise SolveError(UNBOUNDED)
        if backends.is_solved(posed.problem):
            yield from instance.attempts(
                self.solver, posed.values(), posed.multipliers(), posed=explicit
            )


def require_feasible(instance: ConvexProblem) -> None:
    """Tell constraints that cannot be met from a solver that failed to meet them."""
    problem = pose_primal(instance.sparse_explicit.structure, costs=False).problem
    if backends.run(problem, "clarabel") in backends.INFEASIBLE:
        raise SolveError(INFEASIBLE)


def is_well_scaled(instance: ConvexProblem) -> bool:
    """Whether the features are of a size at which a solver's verdict can be believed."""
    coordinates = instance.sparse_explicit.coordinates
    for w, space in instance.structure.spaces.items():
        Phi = coordinates[w].Phi if w in coordinates else space.plain.matrix
        if not 1e-3 < abs(Phi).max() < 1e3:
            return False
    return True
