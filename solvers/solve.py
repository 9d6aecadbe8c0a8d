"""Solve one subproblem: try routes until one is certified."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from ..errors import SolveError
from ..formulations.probes import build_primal
from ..formulations.subproblems import Subproblem
from . import routes
from .analysis.centre import centre
from .analysis.structure import Structure, analyse
from .attempt import Attempt, Record
from .certificate import Certificate
from .duality.refusals import describe, require_convex
from .fast.route import fast_attempts
from .pcg import pcg_attempts, supports_pcg

SOLVERS = ("auto", "clarabel", "osqp", "fast", "pcg")
# Measured in benchmarks/routes.py; see docs/performance.md.
OSQP_UP_TO = 1.5  # multipliers a primal variable
FAST_ABOVE = 1000  # multipliers
PCG_ABOVE = 600  # primal variables; at 1200 the conic program takes seconds (benchmarks/pcg.py)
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


@dataclass(frozen=True)
class Solution:
    w: list[np.ndarray]
    b: np.ndarray
    multipliers: Mapping[str, np.ndarray]
    certificate: Certificate
    history: tuple[float, ...]


def solve(
    bound: Any, subproblem: Subproblem, settings: Settings, memory: dict[str, Any] | None = None
) -> Solution:
    """Solve the primal of a formulation that is bound to this subproblem.

    `memory` is kept between related calls, and lets one warm-start the next.
    """
    return solve_structure(
        bound, subproblem, analyse(build_primal(bound, subproblem)), settings, memory
    )


def solve_structure(
    bound: Any,
    subproblem: Subproblem,
    primal: Structure,
    settings: Settings,
    memory: dict[str, Any] | None = None,
) -> Solution:
    record = Record(primal.problem, settings.tol)
    for variable in subproblem.variables:
        variable.save_value(None)
    for attempt in _attempts(bound, subproblem, primal, settings, {} if memory is None else memory):
        centre(primal, subproblem.variables)
        record.add_point(attempt.solver)
        record.add_bound(attempt)
        if not (certificate := record.certificate()).ok:
            polish(primal, record, attempt.solver)
            certificate = record.certificate()
        if certificate.ok:
            break
    if record.infeasibility > settings.tol and primal.problem.constraints:
        routes.require_feasible(primal)
    if record.point is None:
        raise SolveError(
            f"solver={settings.solver!r} found no solution of {type(bound).__name__}. Its "
            "constraints may be infeasible (a hard margin needs separable classes), or the scaling "
            "of the features or weights may be extreme."
        )
    record.restore()
    dual = record.dual or Attempt("")
    return Solution(*subproblem.plane(), dual.multipliers, certificate, dual.history)


def polish(primal: Structure, record: Record, solver: str) -> None:
    """Try the current point stretched a little, and keep the best in the record.

    Margins that are a rounding error short of 1 cost C times that, or break a hard margin.
    """
    point = [np.array(variable.value) for variable in primal.variables]
    for factor in (1e-12, 1e-10, 1e-8, 1e-7):
        for variable, value in zip(primal.variables, point):
            variable.save_value(value * (1 + factor))
        primal.complete()
        record.add_point(solver)


def _attempts(
    bound: Any,
    subproblem: Subproblem,
    primal: Structure,
    settings: Settings,
    memory: dict[str, Any],
) -> Iterator[Attempt]:
    solver, name = settings.solver, type(bound).__name__
    free = solver in ("auto", "search")
    quadratic = not primal.unsupported
    written = settings.written_dual and bound.follows_primal("dual")
    dual = cache(partial(bound.dual, subproblem)) if written else None
    if solver in ("fast", "osqp") and not quadratic:
        raise SolveError(
            f"solver={solver!r} takes quadratic terms, piecewise-linear losses and linear "
            f"constraints, but {name} has {describe(primal.unsupported[0])}. Use solver='auto'."
        )
    fast = fast_attempts(primal, settings.tol, memory) if quadratic else iter(())
    if solver == "pcg":
        yield from pcg_attempts(bound, subproblem, primal, settings.tol, settings.early_stopping)
        return
    if solver == "fast" or solver == "search" or (free and primal.n_multipliers > FAST_ABOVE):
        yield from fast
        if solver == "fast" or (quadratic and primal.n_multipliers > LARGEST_FALLBACK):
            return
    special = free and not quadratic and written and supports_pcg(bound)
    pcg = pcg_attempts(bound, subproblem, primal, settings.tol, False) if special else iter(())
    if solver == "search" or sum(x.size for x in primal.variables) > PCG_ABOVE:
        yield from pcg
    convex = quadratic or primal.problem.is_dcp()
    if dual is None and not quadratic:
        require_convex(primal.problem)
    if dual and dual().closed_form and free:
        yield from routes.closed_form(dual(), primal)
        return
    order_of_matrix = max(x.size for x in primal.variables) - 1
    if dual and dual().closed_form and order_of_matrix > LARGEST_SEMIDEFINITE:
        raise SolveError(
            f"The dual of {name} is too large for {solver} above {LARGEST_SEMIDEFINITE} features "
            "(or rows, with a kernel). solver='auto' uses its closed form."
        )
    order = _order(primal) if free else [solver]
    for each in order:
        if dual is None:
            yield from routes.derived_dual(primal, each)
        else:
            yield from routes.written_dual(dual(), primal, each)
    if convex:
        yield from routes.primal_itself(primal, order[0])
        yield from routes.derived_dual(primal, order[0]) if dual else ()
    yield from fast if free else ()
    yield from pcg


def _order(primal: Structure) -> list[str]:
    """OSQP is quicker on a well-conditioned dual, and slow when multipliers outnumber features."""
    if primal.unsupported:
        return ["clarabel"]
    square = 0 < primal.n_multipliers <= OSQP_UP_TO * sum(x.size for x in primal.variables)
    return ["osqp", "clarabel"] if square else ["clarabel", "osqp"]
