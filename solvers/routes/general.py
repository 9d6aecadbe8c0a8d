"""The ways to a solution through cvxpy: a hand-written dual, the derived dual, the primal."""

from collections.abc import Callable, Iterator

import cvxpy as cp
import numpy as np

from ...errors import SolveError
from ...language.dual import Dual
from ..analysis.feasible import make_feasible
from ..analysis.reduction import UNBOUNDED, reduce
from ..analysis.structure import Structure, analyse
from ..attempt import Attempt
from ..certificate import evaluate
from ..duality.conic import derive_conic
from ..duality.derived import derive
from . import backends

INFEASIBLE = (
    "No plane satisfies the primal's constraints. A hard margin (C=inf) needs classes that the "
    "kernel separates: give C a finite value, or add slack to the constraints."
)


def solve_dual(problem: cp.Problem, solver: str) -> Structure | None:
    """Solve a dual problem, and return its structure unless the solver found nothing."""
    structure = analyse(problem, eliminate_slacks=False)
    if problem.variables():
        backends.run(backends.condensed(structure), solver)
    return structure if backends.is_solved(problem) else None


def bound_at(dual: Structure, solver: str) -> Attempt:
    """The dual objective at the feasible point nearest to the dual's current values."""
    make_feasible(dual)
    value, infeasibility = evaluate(dual.problem)
    multipliers = {x.name(): np.array(x.value) for x in dual.problem.variables()}
    return Attempt(solver, value, infeasibility, multipliers)


def _through(problem: cp.Problem, recover: Callable[[], None], solver: str) -> Iterator[Attempt]:
    if solved := solve_dual(problem, solver):
        recover()
        yield bound_at(solved, solver)


def written_dual(dual: Dual, primal: Structure, solver: str) -> Iterator[Attempt]:
    return _through(dual.problem, lambda: recover_all(dual, primal), solver)


def closed_form(dual: Dual, primal: Structure) -> Iterator[Attempt]:
    for variable, value in dual.closed_form.items():
        variable.save_value(np.asarray(value))
    recover_all(dual, primal)
    yield bound_at(analyse(dual.problem, eliminate_slacks=False), "closed form")


def recover_all(dual: Dual, primal: Structure) -> None:
    """Recover the planes, and give the primal's other variables their best values for them."""
    dual.recover()
    missing = {x.id for x in primal.variables} - {x.id for x in dual.recovery}
    if missing:
        kept = [(x, np.array(x.value)) for x in dual.recovery]
        pinned = [*primal.problem.constraints, *(x == value for x, value in kept)]
        backends.run(cp.Problem(primal.problem.objective, pinned), "clarabel")
        for x in primal.variables:
            x.save_value(np.zeros(x.shape) if x.value is None else x.value)
        for x, value in kept:
            x.save_value(value)
    primal.complete()


def derived_dual(primal: Structure, solver: str) -> Iterator[Attempt]:
    if primal.unsupported:
        problem, recover, _ = derive_conic(primal.problem)
    else:
        problem, recover = derive(reduce(primal, fold=False))
    yield from _through(problem, recover, solver)


def require_feasible(primal: Structure) -> None:
    """Tell constraints that cannot be met from a solver that failed to meet them."""
    constraints = primal.problem.constraints
    if backends.run(cp.Problem(cp.Minimize(0), constraints), "clarabel") in backends.INFEASIBLE:
        raise SolveError(INFEASIBLE)


def primal_itself(primal: Structure, solver: str) -> Iterator[Attempt]:
    """A primal point alone, for when the one recovered from a dual has lost too many digits."""
    status = backends.run(primal.problem, solver)
    if status in backends.INFEASIBLE and primal.problem.constraints:
        raise SolveError(INFEASIBLE)
    if status in backends.UNBOUNDED and primal.linear:
        raise SolveError(UNBOUNDED)
    if backends.is_solved(primal.problem):
        primal.complete()
        yield Attempt(solver)
