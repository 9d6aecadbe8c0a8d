"""Hand a cvxpy problem to Clarabel or OSQP, quietly and at tight tolerances."""

import contextlib
import io
import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from ..analysis.affine import Affine
from ..analysis.blocks import box
from ..analysis.known import ZERO
from ..analysis.structure import Structure, is_quadratic

# A hinge of weight C multiplies a solver's residual by C, so 1e-6 in the gap needs far less here.
SETTINGS: dict[str, dict[str, Any]] = {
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
        "polishing": True,
        "polish_refine_iter": 20,
    },
}
# On a singular problem OSQP's adaptive step can oscillate for good, where a fixed one converges.
RETRIES: dict[str, list[dict[str, Any]]] = {"clarabel": [], "osqp": [{"adaptive_rho": False}]}
# With its usual steps of 0.99, Clarabel stalls near 1e-4 on some second-order cone programs.
CONES = {"max_step_fraction": 0.8}
INFEASIBLE = (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE)
UNBOUNDED = (cp.UNBOUNDED, cp.UNBOUNDED_INACCURATE)


def run(problem: cp.Problem, solver: str) -> str:
    """Solve and return cvxpy's status. The certificate, not the status, judges the accuracy."""
    for variable in problem.variables():
        variable.save_value(None)
    # OSQP's polishing prints even when it is not verbose.
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        for change in [{}, *RETRIES[solver]]:
            try:
                settings = SETTINGS[solver] | change | ({} if problem.is_qp() else CONES)
                problem.solve(solver.upper(), warm_start=False, ignore_dpp=True, **settings)
            except cp.SolverError:
                return cp.SOLVER_ERROR
            if problem.status not in (cp.USER_LIMIT, cp.OPTIMAL_INACCURATE):
                break
    return problem.status


def is_solved(problem: cp.Problem) -> bool:
    return all(x.value is not None and np.isfinite(x.value).all() for x in problem.variables())


def condensed(dual: Structure) -> cp.Problem:
    """The same dual with its squares multiplied out into one matrix, where that is smaller.

    cvxpy gives each row under a square a variable and an equation of its own, which for kernel
    features costs the solver several times more than the matrix of the multipliers does.
    """
    problem, variables = dual.problem, dual.variables
    size = sum(variable.size for variable in variables)
    squares = [(2 * s.weight.value, s.argument) for s in dual.squares if s.matrix is None]
    squares += [(1 / b.curvature.value, b.argument) for b in dual.blocks if is_quadratic(b)]
    losses = [b for b in dual.blocks if not is_quadratic(b) and "equality" not in b.kind]
    plain = all(b.kind == "absolute" and b.epsilon is ZERO for b in losses)
    mixing = sum(argument.size for _, argument in squares if not _is_diagonal(argument))
    forms = any(square.matrix is not None for square in dual.squares)
    if dual.unsupported or forms or not plain or 4 * mixing < size or not size:
        return problem
    edges = np.cumsum([0] + [variable.size for variable in variables])
    index = {x.id: np.arange(start, stop) for x, start, stop in zip(variables, edges, edges[1:])}
    P, q = np.zeros((size, size)), np.zeros(size)
    for cost, variable in dual.linear:
        q[index[variable.id]] += cost.value
    for weight, argument in squares:
        if argument.parts:
            where = np.concatenate([index[variable.id] for variable in argument.variables])
            root = np.sqrt(weight) * np.ones(argument.size)
            F = argument.columns(argument.variables) * root[:, None]
            P[np.ix_(where, where)] += F.T @ F
            q[where] += (root * argument.offset.value) @ F
    a = cp.hstack([cp.vec(variable, order="F") for variable in variables])
    objective = cp.quad_form(a, P / 2, assume_PSD=True) + q @ a
    for block in losses:
        term = sum(p.coefficient() @ cp.vec(p.variable, order="F") for p in block.argument.parts)
        objective += box(block)[1] @ cp.abs(term + block.argument.offset.value)
    return cp.Problem(cp.Minimize(objective), problem.constraints)


def _is_diagonal(argument: Affine) -> bool:
    return all(part.matrix is None for part in argument.parts)
