"""Hand a cvxpy problem to Clarabel or OSQP, quietly and at tight tolerances."""

import signal
import threading
from contextlib import nullcontext
from typing import Literal

import cvxpy as cp
import numpy as np

from ...analysis.blocks import Block
from ...analysis.hessian import at_zero, quadratic
from ...analysis.losses.box import Box
from ...analysis.structure import analyse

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


def run(problem: cp.Problem, solver: Backend, effort: Effort = "full") -> str:
    """Solve and return cvxpy's status. The certificate, not the status, judges the accuracy.

    These are the steps of `problem.solve`, without its warnings.
    """
    for variable in problem.variables():
        variable.save_value(None)
    if not problem.variables():
        return cp.OPTIMAL
    settings = SETTINGS[solver] | ({} if problem.is_qp() else CONES)
    try:
        data, chain, inverse = problem.get_problem_data(
            solver.upper(), ignore_dpp=True, solver_opts=dict(settings)
        )
        for change in _tries(problem, solver, effort):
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


def _tries(problem: cp.Problem, solver: Backend, effort: Effort) -> list[dict[str, float]]:
    """The changes to the solver's settings, one for each time that it may run."""
    if solver == "clarabel":
        return [CLARABEL_EFFORT[effort]]
    if effort != "brief":
        # On a singular problem the adaptive step can oscillate without end. A fixed one converges.
        return [{}, {"adaptive_rho": False}]
    size = sum(variable.size for variable in problem.variables())
    return [{"max_iter": min(SETTINGS[solver]["max_iter"], max(BRIEF, 2 * size))}]


def is_solved(problem: cp.Problem) -> bool:
    return all(x.value is not None and np.isfinite(x.value).all() for x in problem.variables())


def condensed(problem: cp.Problem) -> cp.Problem:
    """The same dual with its squares multiplied out into one matrix, where that is smaller.

    cvxpy gives each row under a square a variable and an equation of its own, which for kernel
    features costs the solver several times more than the matrix of the multipliers does.
    """
    if not problem.variables() or not problem.objective.expr.is_qpwa():
        return problem
    dual = analyse(cp.Problem(problem.objective), eliminate_slacks=False)
    losses = [block for block in dual.blocks if not isinstance(block.source, cp.Constraint)]
    mixing = sum(s.argument.size for s in dual.squares if not s.argument.is_plain)
    size = sum(unknown.size for unknown in dual.unknowns)
    plain = not (dual.unsupported or dual.added or dual.is_indefinite)
    if not plain or not all(map(_is_absolute, losses)) or 4 * mixing < size or not size:
        return problem
    terms = quadratic(dual.unknowns, dual, at_zero(dual)[1])
    vectors = {unknown: cp.vec(unknown.variable, order="F") for unknown in dual.unknowns}
    a = cp.hstack(list(vectors.values()))
    objective = cp.quad_form(a, terms.matrix() / 2, assume_PSD=True) + terms.gradient @ a
    for block in losses:
        term = sum(part.coefficient() @ vectors[part.unknown] for part in block.argument.parts)
        objective += block.loss.bounds(block.argument.size)[1] @ cp.abs(term)
    return cp.Problem(cp.Minimize(objective), problem.constraints)


def _is_absolute(block: Block) -> bool:
    loss, offset = block.loss, block.argument.offset.value
    centred = isinstance(loss, Box) and not loss.table[3].any() and not np.any(offset)
    return centred and loss.kind == "absolute"
