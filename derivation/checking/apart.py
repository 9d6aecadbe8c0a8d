"""One subproblem's primal and dual, each solved without the other."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...analysis.affine import Point, Role, Unknown
from ...analysis.losses import Box
from ...analysis.primal import Tree
from ...analysis.reduction import UNBOUNDED
from ...errors import SolveError
from ...language.formulation import Formulation, build_primal, task_of
from ...language.subproblems import Subproblem
from ...solvers.backends import (
    INFEASIBLE,
    NO_MINIMUM,
    NO_POINT,
    Backend,
    derived_dual_attempts,
    is_solved,
    primal_attempts,
    require_room,
    run,
)
from ...solvers.bound import Bound, lower_bound
from ...solvers.certificate import BestBounds
from ...solvers.nonconvex import first_majoriser
from ...solvers.problem import ConvexProblem, Settings, require_convex
from ...solvers.wrapper import is_too_large_for_clarabel, solve_written_dual, written_bound
from ..preparation import vectorised
from ..printing.translation import plain_text
from ..symbols import all_roots, with_known_signs, with_symbols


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


def problem_to_check(
    formulation: Formulation, subproblem: Subproblem, tol: float = Settings.tol
) -> ConvexProblem:
    """The convex problem to check: for a non-convex model, its majoriser after the first round."""
    tree = Tree(subproblem, build_primal(formulation, subproblem))
    settings = Settings(tol=tol)
    if formulation.nonconvex:
        return ConvexProblem(first_majoriser(tree, type(formulation).__name__), settings)
    return ConvexProblem(tree.analysed(), settings, formulation=formulation, subproblem=subproblem)


def symbolic_primal(formulation: Formulation, subproblem: Subproblem) -> cp.Problem:
    """With the names of the hyper-parameters in place of their numbers."""
    symbolic, _ = with_symbols(
        formulation, lambda x: all_roots(build_primal(x, subproblem)), general=False
    )
    return build_primal(symbolic, subproblem)


def solves(problem: cp.Problem) -> bool:
    """Run Clarabel if cvxpy accepts the problem, and say whether it found a point."""
    posed = with_known_signs(problem)
    return posed.is_dcp() and run(posed, "clarabel") not in NO_POINT and is_solved(posed)


def conflict(groups: list[list[cp.Constraint]], given: list[cp.Constraint]) -> list[int]:
    """The places of groups that no point meets along with `given`, none of which can be spared.

    This is the deletion filter for an irreducible infeasible subset.
    """

    def is_infeasible(chosen: list[int]) -> bool:
        problem = cp.Problem(cp.Minimize(0), given + [c for k in chosen for c in groups[k]])
        return bool(chosen) and problem.is_dcp() and run(problem, "clarabel") in NO_POINT

    needed = list(range(len(groups)))
    if not is_infeasible(needed):
        return []
    for k in range(len(groups)):
        fewer = [each for each in needed if each != k]
        if is_infeasible(fewer):
            needed = fewer
    return needed


def _why_infeasible(problem: ConvexProblem) -> str:
    formulation = problem.formulation
    subproblem = problem.subproblem
    if formulation is None or subproblem is None or task_of(formulation) == "classification":
        return INFEASIBLE
    constraints = vectorised(symbolic_primal(formulation, subproblem)).constraints
    needed = [constraints[k] for k in conflict([[each] for each in constraints], [])]
    text = " together with ".join(map(plain_text, needed or constraints))
    return f"The primal is infeasible on this data: no point satisfies {text}."


def _primal_point(problem: ConvexProblem, solver: Backend) -> Point | None:
    """Solve the primal as it was typed if cvxpy accepts it, so as not to rely on the analysis."""
    structure = problem.structure
    as_typed = cp.Problem(structure.problem.objective, structure.problem.constraints)
    if not as_typed.is_dcp():
        attempt = next(primal_attempts(problem, solver), None)
        return None if attempt is None else attempt.point
    solver = "clarabel" if structure.radii else solver  # OSQP has no cones
    status = run(as_typed, solver)
    if status == cp.SOLVER_ERROR:  # on cones, Clarabel can stall short of the tight tolerances
        status = run(as_typed, solver, "brief")
    if status in NO_POINT and structure.constraints:
        raise SolveError(_why_infeasible(problem))
    if status in NO_MINIMUM and structure.linear:
        raise SolveError(UNBOUNDED)
    if not is_solved(as_typed):
        return None

    def value_of(x: Unknown) -> np.ndarray:
        if x.variable is None or x.variable.value is None:  # the analysis made it
            return np.zeros(x.size)
        return np.ravel(x.variable.value, "F")[x.start :][: x.size]

    return structure.point_from(value_of, {w: space.plain for w, space in structure.spaces.items()})


def _by_written(problem: ConvexProblem, solver: Backend | None) -> tuple[Point | None, Bound]:
    """The recovered point, and the written dual's own value. With no solver, its closed form."""
    written = solve_written_dual(problem, solver)
    if written.status == cp.SOLVER_ERROR:
        written = solve_written_dual(problem, solver, "brief")
    point = None if written.values is None else problem.explicit.restore(written.values)
    return point, written_bound(written)


def _by_derived(problem: ConvexProblem, solver: Backend) -> tuple[Point | None, Bound]:
    kept_ridge = require_convex(problem.structure)
    attempt = next(derived_dual_attempts(problem, solver), None)
    if attempt is None or attempt.multipliers is None:
        return None, Bound(np.nan)
    bound = lower_bound(problem.structure, attempt.multipliers, attempt.point, kept_ridge)
    return attempt.point, bound


def _valued(problem: ConvexProblem, point: Point | None) -> BestBounds:
    """Unlike a fit, this leaves the biases as they are: centring would mend a wrong recovery."""
    best = BestBounds(problem.structure, problem.settings.tol)
    if point is not None:
        best.offer(point)
    return best


def solve_primal(problem: ConvexProblem, solver: Backend = "clarabel") -> BestBounds:
    """Where no solver takes the primal, the closed form of its written dual stands in."""
    if problem.structure.unsupported and problem.has_written_dual:
        point, _ = _by_written(problem, None)
        if point is not None:
            return _valued(problem, point)
    require_convex(problem.structure)
    return _valued(problem, _primal_point(problem, solver))


def unreached_ends(problem: ConvexProblem) -> set[str]:
    """The ends of the true multipliers' ranges that no row reaches, so that no gap depends on them.

    An infinite end counts as reached if the multipliers are not all zero.
    """
    if problem.structure.unsupported:
        return set()
    attempt = next(derived_dual_attempts(problem, "clarabel"), None)
    if attempt is None or attempt.multipliers is None:
        return set()
    inactive = set()
    for block, found in zip(problem.structure.blocks, attempt.multipliers):
        if not isinstance(block.loss, Box) and len(found) == 1:  # a ball has no ends
            continue
        for name, a in zip(block.names, found):
            low, high = block.loss.bounds(a.size)
            for side, end in (("lower", low), ("upper", high)):
                reached = np.where(np.isinf(end), np.abs(a) > 1e-5, np.abs(a - end) < 1e-5)
                if not np.any(reached & (low < high)):
                    inactive.add(f"the {side} end of {name}")
    return inactive


def solve_apart(problem: ConvexProblem, name: str, solver: Backend = "clarabel") -> Check:
    """Solve the primal and the dual, and set their values and their planes side by side."""
    structure = problem.structure
    if structure.unsupported or not structure.is_quadratic:
        solver = "clarabel"
    require_room(problem, as_dual=False)
    with np.errstate(all="ignore"):
        primal = solve_primal(problem, solver)
        if not problem.has_written_dual:
            answers = [_by_derived(problem, solver)]
        elif structure.unsupported:  # a fit may take the closed form or solve, so check both
            ways = [None] if is_too_large_for_clarabel(problem) else [solver, None]
            answers = [_by_written(problem, way) for way in ways]
        else:
            answers = [_by_written(problem, solver)]
        point, dual = max(answers, key=lambda each: primal.gap(primal.value, each[1].value))
        from_dual = _valued(problem, point)
    value, recovered = (each.value if each.evaluation else np.nan for each in (primal, from_dual))
    broken = [each.infeasibility for each in (primal, from_dual) if each.evaluation]
    planes = stacked(primal)
    return Check(
        name=name,
        primal=value,
        dual=dual.value,
        recovered=recovered,
        gap=primal.gap(value, dual.value),
        recovery_gap=primal.gap(value, recovered),
        infeasibility=max([*broken, dual.infeasibility]),
        distance=float(np.linalg.norm(planes - stacked(from_dual)) / (np.linalg.norm(planes) or 1)),
        tol=primal.tol,
    )


def stacked(best: BestBounds, without: tuple[Role, ...] = (Role.OTHER,)) -> np.ndarray:
    """The unknowns of the best point in one vector, but for those of some roles."""
    point = best.evaluation.point if best.evaluation else best.structure.point({})
    kept = [x for x in best.structure.unknowns if x.role not in without]
    return np.concatenate([point.plain(x) for x in kept])
