"""Train a model by the dual that its paper prints, with Clarabel or OSQP.

This is `solver="cvxpy"`. `verify` and the tables of experiments/ use it too. The numbers are those
of Xie and Sun. For one plane of their MvLapTSVM, with a view k = 1, 2:

    S_k  = A_k'A_k + ridge I + manifold J_k'L_k J_k
    xi_1 = A_1'delta - B_1'alpha_1,    xi_2 = -A_2'delta - B_2'alpha_2

    maximise    sum_k  1'alpha_k - xi_k' S_k^-1 xi_k / 2                    minus (33)
    subject to  0 <= alpha_k <= C_k,   -consensus <= delta <= consensus

    v_k  = S_k^-1 xi_k                                                      (30), (31)

With the two classes swapped, the same lines are (34), (35) and (36), and give the other plane. On
kernel features they are (45), (46) and (48) to (51).

The formulas themselves are in `MvLapTSVM.dual`, or in the `dual` of any other formulation. This
file runs them, in three steps:

1. `choose_solver` picks Clarabel or OSQP.
2. `solve_written_dual` solves the dual.
3. `recover_planes`, which step 2 calls when it has a solution, turns that into the planes.

The dual's value is not trusted: `solve.py` certifies the planes against the primal. If a model has
no written dual, or a wrong one, the dual derived from its primal takes its place.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
from scipy.linalg import lapack

from ..analysis.affine import Role, Values
from ..analysis.evaluation import Evaluation, atom_value
from ..analysis.reduction import Multipliers
from ..errors import SolveError
from ..geometry.kernels import Matrix, dense, max_norm
from ..geometry.spaces import KernelSpace
from ..language.dual import Dual
from ..language.subproblems import Subproblem
from .backends import (
    Backend,
    Effort,
    condensed,
    derived_dual_attempts,
    is_solved,
    is_well_scaled,
    pose_primal,
    primal_attempts,
    require_room,
    run,
)
from .bound import Bound
from .certificate import WRITTEN, BestBounds
from .problem import (
    Attempt,
    ConvexProblem,
    NamedMultipliers,
    Route,
    Solution,
    WrittenSolution,
    beyond_quadratic,
    require_convex,
)

# Measured in benchmarks/routes.py; see docs/performance.md.
OSQP_UP_TO = 1.5  # multipliers per primal variable
NOT_CONVEX = "not convex"  # a status, beside those of cvxpy


# Step 1. Choose Clarabel or OSQP.


def choose_solver(problem: ConvexProblem) -> Backend:
    """OSQP is quicker on a well-conditioned QP, as with a kernel. Clarabel takes the rest.

    A dual with many more multipliers than the primal has variables is singular. On it, OSQP's
    first-order method needs thousands of steps, and Clarabel's interior-point method a few dozen.
    """
    few_multipliers = 0 < problem.structure.n_multipliers <= OSQP_UP_TO * problem.n_variables
    return "osqp" if few_multipliers and not problem.suits_primal else "clarabel"


# Step 2. Solve the written dual.


def solve_written_dual(
    problem: ConvexProblem, solver: Backend | None, effort: Effort = "full"
) -> WrittenSolution:
    """Solve the formulation's `dual`, such as (33). With no solver, take its closed form."""
    assert problem.formulation is not None
    subproblem = _on_explicit_features(problem)
    dual = problem.formulation.dual(subproblem)  # type: ignore[attr-defined]
    if not isinstance(dual, Dual):
        name = type(problem.formulation).__name__
        raise ValueError(f"{name}.dual must return Dual(problem, recovery).")

    if solver is None:
        status = cp.OPTIMAL
        for multiplier, value in dual.closed_form.items():
            multiplier.save_value(np.asarray(value))
    else:
        posed = condensed(dual.problem)
        status = run(posed, solver, effort) if posed.is_dcp() else NOT_CONVEX

    if not is_solved(dual.problem):
        return WrittenSolution(dual, status, np.nan, None)
    planes = recover_planes(problem, dual, subproblem)
    return WrittenSolution(dual, status, float(dual.problem.objective.value), planes)


# Step 3. Recover the planes.


def recover_planes(problem: ConvexProblem, dual: Dual, subproblem: Subproblem) -> Values | None:
    """v_k = S_k^-1 xi_k: (30) and (31) for the first plane, and (35) and (36) for the second.

    The dual's `recovery` holds these formulas, and `Stationary` evaluates them, also where S_k is
    singular. A variable of the planes that it leaves out is zero.
    """
    for v in subproblem.variables:
        v.save_value(np.zeros(v.shape))
    dual.recover()

    # v = (w; b) is two unknowns of the primal.
    recovered = {v.name(): np.ravel(v.value) for v in subproblem.variables}
    planes = {}
    for unknown in problem.explicit.structure.unknowns:
        if unknown.role is not Role.OTHER and unknown.variable is not None:
            v = recovered.get(unknown.variable.name(), np.zeros(unknown.size))
            planes[unknown] = v[-1:] if unknown.role is Role.BIAS else v[: unknown.size]
    return _with_other_variables(problem, planes)


# The three steps as routes. `solve` takes one after another, until the planes are certified.

PATIENT_UP_TO = 100  # multipliers, for which OSQP gets all its iterations when all else failed
PRECISE_UP_TO = 500  # multipliers, for which Clarabel runs again when all else failed


def cvxpy_routes(problem: ConvexProblem) -> Iterator[Route]:
    """The routes of solver="cvxpy". If OSQP is chosen and is slow, Clarabel soon takes over."""
    if choose_solver(problem) == "osqp":
        yield routes_through("osqp", problem, "brief")[0]
    yield from routes_through("clarabel", problem)
    yield from last_resorts(problem)


def routes_through(
    solver: Backend, problem: ConvexProblem, effort: Effort = "full"
) -> list[partial[Iterator[Attempt]]]:
    """The written dual if there is one, then the derived dual and the primal."""
    if solver == "osqp" and not problem.structure.is_piecewise_quadratic:
        return []
    forms: list[Callable[..., Iterator[Attempt]]] = [derived_dual_attempts, primal_attempts]
    if problem.is_too_large_to_densify:
        forms = [primal_attempts]
    elif problem.suits_primal:
        forms.reverse()
    if problem.has_written_dual:
        forms.insert(0, _written_dual_attempts)
    return [partial(form, solver=solver, effort=effort) for form in forms]


def last_resorts(problem: ConvexProblem) -> Iterator[Route]:
    """For a problem that Clarabel could not certify at its usual tolerances."""
    size = problem.structure.n_multipliers
    yield from routes_through("osqp", problem, "brief" if size > PATIENT_UP_TO else "full")
    if size <= PRECISE_UP_TO:
        yield partial(primal_attempts, effort="precise")
        yield partial(derived_dual_attempts, effort="precise")


def _written_dual_attempts(
    problem: ConvexProblem, solver: Backend, effort: Effort
) -> Iterator[Attempt]:
    require_room(problem, as_dual=True)
    written = solve_written_dual(problem, solver, effort)
    if written.status in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED, NOT_CONVEX):  # a sure verdict
        problem.written_solutions.append(written)
    if written.values is not None:
        named = written.multipliers
        multipliers = _by_block(problem, written.values, named)
        for attempt in problem.attempts((solver, WRITTEN), written.values, multipliers):
            yield replace(attempt, extras=named)


# The details of steps 2 and 3. The solvers' settings and retries are in `backends.py`.


def _on_explicit_features(problem: ConvexProblem) -> Subproblem:
    """The subproblem again, with each view in the coordinates of `problem.explicit`.

    For a kernel these are features Phi with Phi Phi' = K, so that the linear model's dual serves.
    """
    assert problem.formulation is not None and problem.subproblem is not None
    partition = problem.subproblem.partition
    coordinates = {w.space: each for w, each in problem.explicit.coordinates.items()}
    subproblem = problem.formulation.subproblem(partition.in_coordinates(coordinates))
    subproblem.state_values = problem.subproblem.state_values
    return subproblem


def _with_other_variables(problem: ConvexProblem, planes: Values) -> Values | None:
    """The planes, and the best values for them of the primal's other variables, such as a rho."""
    structure = problem.explicit.structure
    if len(planes) == len(structure.unknowns) or structure.unsupported:
        return structure.point(planes).values
    posed = pose_primal(structure, given={x: cp.Constant(v) for x, v in planes.items()})
    run(posed.problem, "clarabel")
    return posed.values() if is_solved(posed.problem) else None


def _by_block(problem: ConvexProblem, values: Values, named: NamedMultipliers) -> Multipliers:
    """The multipliers for the bound: the dual's own, where they have a block's name and size.

    The others are guessed, as the gradients of the losses at the planes.
    """
    structure = problem.explicit.structure
    point = structure.point(values)
    found = []
    for block in structure.blocks:
        guesses = block.loss.gradient([argument.at(point) for argument in block.arguments])
        given = [np.ravel(named.get(name, [])) for name in block.names]
        found.append([a if len(a) == len(guess) else guess for a, guess in zip(given, guesses)])
    return found


# A written dual that no longer fits its primal.

CHECKED_UP_TO = 400  # multipliers or variables, for which Clarabel takes a fraction of a second
# Differences above these mark a written dual as wrong. A solver's own error is far smaller.
STALE_GAP, STALE_PLANE = 1e-5, 1e-2


def users_multipliers(problem: ConvexProblem) -> NamedMultipliers:
    """Solve a small dual that the user wrote, even if a quicker route has made that unnecessary.

    This gives its multipliers by the user's names, and a solution for `is_stale` to judge. The
    duals of the built-in models are checked by the tests.
    """
    settings = problem.settings
    if settings.solver != "auto" or settings.trial or problem.written_solutions:
        return {}
    if not problem.has_written_dual:
        return {}
    owner = next(cls for cls in type(problem.formulation).__mro__ if "dual" in vars(cls))
    if owner.__module__.startswith("twinview."):
        return {}
    if max(problem.structure.n_multipliers, problem.n_variables) > CHECKED_UP_TO:
        return {}
    attempt = next(_written_dual_attempts(problem, "clarabel", "full"), None)
    return attempt.extras if attempt else {}


def is_stale(written: WrittenSolution, problem: ConvexProblem, best: BestBounds) -> bool:
    """Whether a written dual missed the certified optimum, in its value or in its planes."""
    assert best.evaluation is not None
    allowed = max(STALE_GAP * abs(best.value), 1e-8)
    if written.values is None or not abs(written.value - best.value) <= allowed:
        return True
    recovered = problem.explicit.restore(written.values)
    if best.gap(Evaluation(problem.structure, recovered).objective(), best.value) < STALE_GAP:
        return False
    # A large C magnifies a solver's error in the objective, so the planes must differ as well.
    planes = [x for x in problem.structure.unknowns if x.role is not Role.OTHER]
    ours, theirs = (
        np.concatenate([point.outputs(x) if x.space else point.values[x] for x in planes])
        for point in (best.evaluation.point, recovered)
    )
    return bool(max_norm(ours - theirs) > STALE_PLANE * max(max_norm(ours), 0.1))


# A primal that is not convex but has an exact written dual, as GEPSVM does.

# Clarabel's memory grows with the fourth power of a semidefinite constraint's order.
LARGEST_SEMIDEFINITE = 60
# The written dual sees no direction of the kernel that is smaller than this.
UNSEEN_DIRECTION = 1e-8
SEMIDEFINITE_ROUNDING = 1e-12  # of such a constraint, relative to its largest entry


def solve_by_written_dual_alone(problem: ConvexProblem, name: str) -> Solution:
    """No dual can be derived, so the certificate says that it rests on the written one."""
    require_room(problem, as_dual=True)
    structure, explicit, solver = problem.structure, problem.explicit, problem.settings.solver
    by_clarabel = solver in ("cvxpy", "clarabel") and not is_too_large_for_clarabel(problem)
    written = solve_written_dual(problem, "clarabel" if by_clarabel else None)
    if not written.dual.closed_form:
        require_convex(structure)
    if solver not in ("auto", "cvxpy", "clarabel"):
        raise SolveError(
            f"{name} cannot be solved so: solver={solver!r} takes quadratic terms and other convex "
            f"ones, not {beyond_quadratic(structure)}. Use solver='auto'."
        )
    if solver == "clarabel" and not by_clarabel:
        raise SolveError(
            f"The dual of {name} is too large for clarabel above {LARGEST_SEMIDEFINITE} features "
            "(or rows, with a kernel). solver='auto' uses its closed form."
        )

    best = BestBounds(structure, problem.settings.tol)
    source = "clarabel" if by_clarabel else "closed form", WRITTEN
    if written.values is not None:
        best.add_point(explicit.restore(written.values), source)
        kernels = [c for w, c in explicit.coordinates.items() if isinstance(w.space, KernelSpace)]
        if all(each.factor.dropped < UNSEEN_DIRECTION for each in kernels):
            best.add_bound(written_bound(written), source)
    if best.evaluation is None:
        raise SolveError(f"The dual of {name} gave no plane. Check the scaling of the features.")
    certificate = replace(best.certificate(), rests_on=WRITTEN)
    if certificate.gap > STALE_GAP and abs(best.value) > 1e-8 and is_well_scaled(problem):
        require_convex(structure, " Its hand-written dual leaves a duality gap on this data.")
    return Solution(best.evaluation, certificate, [], written.multipliers)


def is_too_large_for_clarabel(problem: ConvexProblem) -> bool:
    return max(x.size for x in problem.explicit.structure.unknowns) > LARGEST_SEMIDEFINITE


def written_bound(written: WrittenSolution) -> Bound:
    """The written dual's value, and how far its multipliers are from being feasible."""
    if np.isnan(written.value):
        return Bound(np.nan)
    violations = map(relative_violation, written.dual.problem.constraints)
    return Bound(written.value, max(violations, default=0.0))


def relative_violation(constraint: cp.Constraint) -> float:
    """The violation at the variables' values, over max(1, the largest entry of its sides)."""
    sides = [dense(_value(side, {})) for side in constraint.args]
    size = float(max(1.0, *map(max_norm, sides)))
    if not isinstance(constraint, cp.constraints.PSD):
        return float(np.max(constraint.violation())) / size
    matrix = (sides[0] + sides[0].T) / (2 * size)
    # A Cholesky factor shows that no eigenvalue is below the rounding, in a fraction of the time.
    _, failed = lapack.dpotrf(matrix + SEMIDEFINITE_ROUNDING * np.eye(len(matrix)), overwrite_a=1)
    if not failed:
        return SEMIDEFINITE_ROUNDING
    return max(-float(np.linalg.eigvalsh(matrix)[0]), 0.0)


def _value(node: cp.Expression, known: dict[cp.Expression, Matrix]) -> Matrix:
    """As `node.value`, which computes a product such as AW in (AW)'AW each time that it occurs."""
    if node.args and node not in known:
        known[node] = atom_value(node, [_value(each, known) for each in node.args])
    return known[node] if node.args else node.value
