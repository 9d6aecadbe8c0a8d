"""Hand any convex problem to Clarabel or OSQP: the machinery under `wrapper.py`.

`run` calls a solver quietly and at tight tolerances, and `condensed` makes a dual smaller for it.
`pose_dual` and `pose_primal` write a structure as a cvxpy problem, for a model whose own dual is
absent or wrong.
"""

import itertools
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Literal, NamedTuple

import cvxpy as cp
import numpy as np

from ..analysis.affine import Affine, Unknown, Values, total_size
from ..analysis.blocks import Block, excluding
from ..analysis.evaluation import column_sizes
from ..analysis.losses import Algebra
from ..analysis.reduction import (
    UNBOUNDED,
    Multipliers,
    Reduction,
    at_zero,
    grouped,
    is_mostly_zero,
    quadratic,
)
from ..analysis.structure import Structure, analyse
from ..errors import SolveError
from ..geometry.factorisations import any_features, signed_roots
from ..geometry.kernels import all_finite
from ..geometry.memory import LANDMARKS, require_memory
from ..geometry.spaces import KernelSpace, Space
from .problem import Attempt, ConvexProblem, beyond_quadratic

Backend = Literal["clarabel", "osqp"]
# A brief solve leaves a hard problem to the next route: OSQP stops after about as long as Clarabel
# would take, and Clarabel runs near its default settings. A precise one is Clarabel's utmost.
Effort = Literal["brief", "full", "precise"]

# A hinge of weight C multiplies a solver's residual by C, so 1e-6 in the gap needs far less here.
SETTINGS: dict[str, dict[str, float]] = {
    "clarabel": {
        "tol_gap_abs": 1e-13,
        "tol_gap_rel": 1e-11,
        "tol_feas": 1e-11,
        "tol_ktratio": 1e-9,
        "max_threads": 1,
        "accept_unknown": True,
    },
    "osqp": {
        "eps_abs": 1e-10,
        "eps_rel": 1e-10,
        "eps_prim_inf": 1e-9,
        "eps_dual_inf": 1e-9,
        "max_iter": 20_000,
        "adaptive_rho_interval": 200,  # the default depends on the clock
        "polishing": False,  # it prints to the standard output, even when it is not verbose
    },
}
BRIEF = 1000  # iterations of OSQP. For a larger problem, two for each variable.
# With its usual steps of 0.99, Clarabel stalls near 1e-4 on some second-order cone programs.
CONES = {"max_step_fraction": 0.8}
CLARABEL_EFFORT: dict[Effort, dict[str, float]] = {
    # The settings above can triple the iterations on cones, and these are usually exact enough.
    "brief": {"tol_gap_rel": 1e-9, "tol_feas": 1e-9, "max_step_fraction": 0.99, "max_iter": 80},
    "full": {},
    # It then goes on until it makes no progress, which an optimum at or near zero may need.
    "precise": {"tol_gap_abs": 1e-17, "tol_gap_rel": 1e-16, "tol_feas": 1e-16},
}
NO_POINT = (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE)
NO_MINIMUM = (cp.UNBOUNDED, cp.UNBOUNDED_INACCURATE)
# OSQP swaps the handler of Ctrl-C while it runs, so two at once could leave its own in place.
_ONE_OSQP = threading.Lock()

# Peaks of memory in floats, measured as address space and as resident memory, which differ little.
TO_COMPILE, PER_VARIABLE = 15, 240  # per entry of the constants, and of the variables
TO_SOLVE = {"P": 10, "A": 17, "F": 17}  # per non-zero of the compiled squares and constraints
PER_ROW = 65  # of those matrices
PER_FEATURE, PER_PRODUCT = 28, 20  # both steps: per entry of the features, or of a condensed dual
TO_WHITEN = 10  # per entry of the matrix of the squares, which a dual inverts
PER_FILL = 2  # per entry of the dense block that factorising a sparse view leaves
RANK_SAMPLE = 1000  # rows
SMALLER = "solver='auto', n_components=300 with a kernel, or fewer rows"


def run(problem: cp.Problem, solver: Backend, effort: Effort = "full") -> str:
    """Solve and return cvxpy's status. The certificate, not the status, judges the accuracy.

    These are the steps of `problem.solve`, without its warnings.
    """
    for variable in problem.variables():
        variable.save_value(None)
    if not problem.variables():
        return cp.OPTIMAL
    settings = SETTINGS[solver] | ({} if problem.is_qp() else CONES)
    # cvxpy's compiler and both solvers end the interpreter if an allocation fails.
    entries = sum(np.size(constant.value) for constant in problem.constants())
    size = total_size(problem.variables())
    require_memory(TO_COMPILE * entries + PER_VARIABLE * size, None, SMALLER)
    try:
        data, chain, inverse = problem.get_problem_data(
            solver.upper(), ignore_dpp=True, solver_opts=dict(settings)
        )
        matrices = [(cost, data[name]) for name, cost in TO_SOLVE.items() if name in data]
        require_memory(sum(c * M.nnz + PER_ROW * M.shape[0] for c, M in matrices), None, SMALLER)
        for change in _tries(size, solver, effort):
            with _ONE_OSQP if solver == "osqp" else nullcontext():
                answer = chain.solve_via_data(problem, data, False, False, settings | change)
            if solver == "osqp" and answer.info.status == "interrupted":
                signal.raise_signal(signal.SIGINT)
            solution = chain.invert(answer, inverse)
            if solution.status not in (cp.USER_LIMIT, cp.OPTIMAL_INACCURATE):
                break
    except (cp.SolverError, ValueError):  # cvxpy refuses data that has overflowed
        return cp.SOLVER_ERROR
    if solution.status not in cp.settings.ERROR:
        problem.unpack(solution)
    return solution.status


def _tries(size: int, solver: Backend, effort: Effort) -> list[dict[str, float]]:
    """The changes to the solver's settings, one for each time that it may run."""
    if solver == "clarabel":
        return [CLARABEL_EFFORT[effort]]
    if effort != "brief":
        # On a singular problem the adaptive step can oscillate without end. A fixed one converges.
        return [{}, {"adaptive_rho": False}]
    return [{"max_iter": min(SETTINGS[solver]["max_iter"], max(BRIEF, 2 * size))}]


def is_solved(problem: cp.Problem) -> bool:
    """Whether every variable has a finite value."""
    return all(x.value is not None and all_finite(x.value) for x in problem.variables())


def condensed(problem: cp.Problem) -> cp.Problem:
    """The same dual with its squares multiplied out into one matrix, where that is smaller.

    cvxpy gives each row under a square a variable and an equation of its own, which for kernel
    features costs the solver several times more than the matrix of the multipliers does.
    """
    if not problem.variables() or not problem.objective.expr.is_qpwa():
        return problem
    dual = analyse(cp.Problem(problem.objective))
    mixing = sum(s.argument.size for s in dual.squares if not s.argument.is_plain)
    size = total_size(dual.unknowns)
    if dual.unsupported or dual.added or dual.is_indefinite or 4 * mixing < size or not size:
        return problem
    terms = quadratic(dual.unknowns, dual, at_zero(dual)[1])
    vectors = {unknown: cp.vec(unknown.variable, order="F") for unknown in dual.unknowns}
    a = cp.hstack(list(vectors.values()))
    objective = cp.quad_form(a, terms.matrix() / 2, assume_PSD=True) + terms.gradient @ a
    constraints = problem.constraints
    for block in dual.blocks:
        if not isinstance(block.source, cp.Constraint):
            t = [_expression(argument, vectors) for argument in block.arguments]
            term, needs = block.loss.as_primal(t, Algebra())
            objective, constraints = objective + term, constraints + needs
    return cp.Problem(cp.Minimize(objective), constraints)


def _expression(argument: Affine, x: dict[Unknown, cp.Expression]) -> cp.Expression:
    """An argument without rows, where `x` stands for its unknowns."""
    start = cp.Constant(argument.offsets)
    return sum((part.coefficient() @ x[part.unknown] for part in argument.parts), start)


# The derived dual, and the primal itself, through Clarabel or OSQP.

SLOW_ABOVE = 3e6  # entries of the features
INFEASIBLE = "No plane satisfies the primal's constraints. Loosen them, or add slack to them."


def require_room(problem: ConvexProblem, as_dual: bool) -> None:
    """Refuse what clearly cannot fit, before a kernel is factorised. `run` checks more exactly."""
    structure, count = problem.structure, problem.structure.n_multipliers
    spaces = {w: w.space for w in structure.unknowns if w.space}
    widths = {w: _width(space) for w, space in spaces.items()}
    squares = [each for each in structure.squares if each.graph is None and not as_dual]
    arguments = [a for a in replace(structure, squares=squares).arguments() if not a.is_plain]
    needed = 0.0
    for w, space in spaces.items():
        height = sum(argument.size for argument in arguments if argument.has(w))
        if is_mostly_zero(space) and not as_dual:
            needed += PER_FILL * min(height, widths[w], space.plain.matrix.nnz / 20) ** 2
        else:
            needed += PER_FEATURE * height * widths[w]
    if as_dual:
        if structure.is_quadratic and 4 * sum(widths.values()) >= count:  # see `condensed`
            needed = PER_PRODUCT * count**2
        for group in grouped(structure.unknowns, structure.squares):
            needed = max(needed, TO_WHITEN * sum(widths.get(x, 0) for x in group) ** 2)
    is_exact = any(isinstance(space, KernelSpace) for space in spaces.values())
    advice = LANDMARKS if is_exact else "fewer rows"
    if problem.settings.solver != "auto":
        advice = f"solver='auto', or {advice}"
    require_memory(needed, max((space.n_rows for space in spaces.values()), default=0), advice)


def _width(space: Space) -> int:
    """The columns of its explicit features. A kernel of low rank shows that on a sample of rows."""
    if isinstance(space, KernelSpace) and space.n_rows > RANK_SAMPLE:
        rows = np.arange(RANK_SAMPLE) * space.n_rows // RANK_SAMPLE
        rank = any_features(space.gram(rows, rows)).Phi.shape[1]
        if 2 * rank < RANK_SAMPLE:
            return rank
    return min(space.size, space.n_rows)


def derived_dual_attempts(
    problem: ConvexProblem, solver: Backend = "clarabel", effort: Effort = "full"
) -> Iterator[Attempt]:
    """The dual that is derived from the primal."""
    require_room(problem, as_dual=True)
    posed = pose_dual(problem.reduction)
    run(condensed(posed.problem), solver, effort)
    if is_solved(posed.problem):
        yield from problem.attempts((solver, "derived dual"), posed.values(), posed.multipliers())


def primal_attempts(
    problem: ConvexProblem, solver: Backend = "clarabel", effort: Effort = "full"
) -> Iterator[Attempt]:
    """The primal, with its matrices as sparse as they are in the user's problem."""
    require_room(problem, as_dual=False)
    explicit = problem.sparse_explicit
    _announce_if_slow(problem)
    posed = pose_primal(explicit.structure)
    status = run(posed.problem, solver, effort)
    if status in NO_MINIMUM and problem.structure.linear and is_well_scaled(problem):
        raise SolveError(UNBOUNDED)
    if is_solved(posed.problem):
        source = solver, "primal"
        yield from problem.attempts(source, posed.values(), posed.multipliers(), posed=explicit)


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
        raise SolveError(INFEASIBLE + problem.margin_advice)


def is_well_scaled(problem: ConvexProblem) -> bool:
    """Whether the features are of a size at which a solver's verdict can be believed."""
    coordinates = problem.sparse_explicit.coordinates
    for w, space in problem.structure.spaces.items():
        if not 1e-3 < abs(coordinates.get(w, space).plain.matrix).max() < 1e3:
            return False
    return True


# A structure's dual, and its primal, as cvxpy problems in plain numbers.

WIDE = 300  # entries of the unknowns that share squares, above which those are not multiplied out


class Posed(NamedTuple):
    """A problem, and the way from its solution to the unknowns and the blocks' multipliers."""

    problem: cp.Problem
    values: Callable[[], Values]
    multipliers: Callable[[], Multipliers]


def pose_dual(dual: Reduction) -> Posed:
    """The dual that a person would derive."""
    blocks = dual.structure.blocks
    by_block = [
        [cp.Variable(argument.size, name=name) for argument, name in zip(b.arguments, b.names)]
        for b in blocks
    ]
    constraints: list[cp.Constraint] = []
    objective, sides = cp.Constant(dual.constant), []
    pulls = [cp.Constant(group.h) for group in dual.groups]  # h + Z'a
    for a, (span, Z) in zip(itertools.chain(*by_block), dual.bands):
        objective += dual.f[span] @ a
        for k in Z:
            pulls[k] += Z[k].T @ a
        if len(dual.e):
            sides.append(dual.E[span].T @ a)
    for block, each in zip(blocks, by_block):
        conjugate, domain = block.loss.as_conjugate(each, Algebra())
        objective, constraints = objective - conjugate, constraints + domain
    for pull in pulls:
        if pull.size:
            objective -= cp.sum_squares(pull) / 2
    equalities = [sum(sides[1:], sides[0]) == dual.e] if sides else []

    def values() -> Values:
        nu = -np.ravel(equalities[0].dual_value) if equalities else np.zeros(0)
        return dual.recover([-pull.value for pull in pulls], nu)

    goal = cp.Maximize(objective) if dual.structure.sign > 0 else cp.Minimize(-objective)
    problem = cp.Problem(goal, constraints + equalities)
    return Posed(problem, values, lambda: [[np.array(a.value) for a in each] for each in by_block])


def _row_factors(block: Block, divisors: Values) -> np.ndarray | float:
    """Undo the divisors in a constraint such as w >= 0, which a solver would otherwise overlook."""
    if block.loss.kind not in ("inequality", "equality"):
        return 1.0
    parts = [(abs(p.coefficient()), divisors[p.unknown]) for p in block.argument.parts]
    before = sum(sizes @ np.ones(len(each)) for sizes, each in parts)
    after = sum(sizes @ (1 / each) for sizes, each in parts)
    return np.clip(before, 1e-300, np.maximum(after, 1)) / np.maximum(after, 1e-300)


def pose_primal(
    structure: Structure, costs: bool = True, given: dict[Unknown, cp.Expression] | None = None
) -> Posed:
    """The primal of an explicit structure. Without `costs`, only its constraints.

    `given` holds the caller's own variables or constants for some of the unknowns.
    """
    # A solver's own equilibration stops at a factor of 1e4, which a large column can exceed.
    divisors = {u: np.maximum(column_sizes(u, structure) / 100, 1) for u in structure.unknowns}
    x = {u: cp.Variable(u.size) / divisors[u] for u in structure.unknowns} | (given or {})

    groups = grouped(structure.unknowns, structure.squares)
    wide = [] if structure.is_indefinite else [g for g in groups if total_size(g) > WIDE]
    apart = [unknown for group in wide for unknown in group]
    separate = [s for s in structure.squares if any(map(s.argument.has, apart))]
    constant, gradient = at_zero(replace(structure, squares=excluding(structure.squares, separate)))
    constraints: list[cp.Constraint] = []
    objective, links = cp.Constant(constant), []
    for square in separate:
        inner = _expression(square.argument, x)
        if square.matrix is None:
            objective += cp.sum_squares(cp.multiply(np.sqrt(square.weight.value), inner))
        else:
            own = cp.Variable(square.argument.size)
            middle = square.graph.L if square.graph else square.matrix.value
            objective += square.weight.value * cp.quad_form(own, middle, assume_PSD=True)
            constraints.append(own == inner)
    objective += sum(gradient.total(u) @ x[u] for u in apart)
    for unknowns in (group for group in groups if group not in wide):
        terms = quadratic(unknowns, structure, gradient)
        stacked = cp.hstack([x[unknown] for unknown in unknowns])
        objective += terms.gradient @ stacked
        roots = [signed_roots(terms.matrix())[0]] if terms.full else terms.factors
        objective += sum(cp.sum_squares(U @ stacked) for U in roots if len(U)) / 2
        if terms.diagonal.any() and not terms.full:
            objective += cp.sum_squares(cp.multiply(np.sqrt(terms.diagonal), stacked)) / 2
    factors = [_row_factors(block, divisors) for block in structure.blocks]
    for block, factor in zip(structure.blocks, factors):
        t = [cp.Variable(argument.size) for argument in block.arguments]
        term, needs = block.loss.as_primal(t, Algebra())
        sides = [cp.multiply(factor, _expression(argument, x)) for argument in block.arguments]
        links.append([side == each for side, each in zip(sides, t)])
        objective, constraints = objective + term, constraints + needs + links[-1]
    return Posed(
        cp.Problem(cp.Minimize(objective if costs else 0), constraints),
        lambda: {unknown: np.ravel(each.value) for unknown, each in x.items()},
        lambda: [
            [s * np.ravel(link.dual_value) for link in each] for s, each in zip(factors, links)
        ],
    )
