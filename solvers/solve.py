"""Solve one convex problem: try routes until the best point and the best bound meet.

A route only proposes a point and multipliers. Here the point is valued in the user's own primal,
and the multipliers are turned into a lower bound by `bound.py`. So a wrong route costs time, but
cannot give a wrong certificate.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError

from ..analysis.evaluation import centred
from ..errors import SolveError
from .backends import is_well_scaled, primal_attempts, require_feasible
from .bound import inactive_bound, lower_bound, trivial_bound
from .certificate import BestBounds
from .problem import (
    DECLARE,
    Attempt,
    ConvexProblem,
    Route,
    Solution,
    beyond_quadratic,
    require_convex,
)
from .routes.features import features_attempts
from .routes.gram import gram_attempts
from .routes.kernel_weights import invariant_form, kernel_weights_attempts
from .routes.pcg import kernel_sum, pcg_attempts
from .routes.penalised import proximal_attempts, sparse_attempts
from .routes.pieces import pieces_attempts
from .routes.stack import is_smooth
from .wrapper import (
    cvxpy_routes,
    is_stale,
    last_resorts,
    routes_through,
    solve_by_written_dual_alone,
    users_multipliers,
)

# The next route starts after PATIENCE attempts in a row that keep LITTLE_PROGRESS of the error.
PATIENCE, LITTLE_PROGRESS = 12, 0.9


def solve(problem: ConvexProblem, name: str, advice: str = DECLARE) -> Solution:
    """`name` is the formulation's. `advice` ends the error if the problem is not convex."""
    structure, solver = problem.structure, problem.settings.solver
    if structure.unsupported and problem.has_written_dual:
        return solve_by_written_dual_alone(problem, name)

    best = BestBounds(structure, problem.settings.tol)
    notes, named = [], {}
    with np.errstate(all="ignore"):  # overflow shows as a failed certificate
        kept_ridge = require_convex(structure, advice)
        last, tied = None, []
        for last in _attempts(problem, best):
            reference = last.reference or last.point
            bound = lower_bound(structure, last.multipliers, reference, kept_ridge)
            best.add_bound(bound, last.source)
            if last.tied:  # the optimum of least norm is preferred, so this point waits
                tied.append(last)
                continue
            best.offer(centred(structure, last.point), last.source)
            if not best.is_certified:
                best.add_bound(trivial_bound(structure), last.source)
            if best.is_certified:
                break
        else:  # every route has ended
            if last is not None and best.evaluation is not None:
                best.add_bound(inactive_bound(structure, kept_ridge), last.source)
            for attempt in tied:
                best.offer(centred(structure, attempt.point), attempt.source)
            if tied and best.is_certified:
                notes.append(
                    f"The optimum of {name} is not unique, and the one of least norm could not be "
                    "certified, so this is another. Add a small ridge."
                )
        reason = _refusal(problem) if last is None else None
        if reason:
            raise SolveError(
                f"{name} cannot be solved so: solver={solver!r} {reason}. Use solver='auto'."
            )
        if best.is_certified:
            with suppress(LinAlgError):
                named = users_multipliers(problem)
        elif best.infeasibility > best.tol and structure.constraints:
            require_feasible(problem)
    if best.evaluation is None or last is None:
        raise SolveError(
            f"solver={solver!r} found no solution of {name}. The scaling of the features or "
            "weights may be extreme (scale='standard' helps), or its constraints infeasible."
            + problem.margin_advice
        )

    if problem.written_solutions and best.is_certified:
        all_stale = all(is_stale(each, problem, best) for each in problem.written_solutions)
        if all_stale and is_well_scaled(problem):
            notes.append(
                f"The hand-written dual of {name} leaves a duality gap with its primal on this "
                "data, so this fit uses the dual derived from the primal. "
                f"print(verify({name}())), on your own class, looks for the mistake."
            )
    solution = Solution(
        best.evaluation,
        best.certificate(),
        best.bound.multipliers,
        {**last.extras, **named},
        last.history,
        tuple(notes),
    )
    return solution.as_written(best.evaluation)


def _attempts(problem: ConvexProblem, best: BestBounds) -> Iterator[Attempt]:
    """The attempts of one route after another.

    A route that makes little progress is put aside, and goes on after all the others. A lack of
    memory is an error only if no route has found anything.
    """
    out_of_memory: list[MemoryError] = []

    def attempts_of(route: Route) -> Iterator[Attempt]:
        try:
            yield from route(problem)
        except LinAlgError:  # a factorisation broke down, and the next route may need none
            pass
        except MemoryError as error:
            out_of_memory.append(error.with_traceback(None))

    put_aside, found = [], False
    for attempts in map(attempts_of, routes(problem)):
        least_error, idle = np.inf, 0
        for attempt in attempts:
            found = True
            yield attempt
            idle += 1
            if best.error < LITTLE_PROGRESS * least_error:
                least_error, idle = best.error, 0
            if idle == PATIENCE:
                put_aside.append(attempts)
                break
    for attempts in put_aside:
        yield from attempts
    if out_of_memory and not found:
        raise out_of_memory[0]


# Which routes to try for a primal, and in what order.

# Measured in benchmarks/routes.py and pcg.py; see docs/performance.md.
LARGEST_FALLBACK = 20_000  # multipliers of a dense QP that Clarabel is still given
BRIEF_ABOVE = 1000  # multipliers of a problem with cones, which Clarabel first solves briefly


def routes(problem: ConvexProblem) -> Iterable[Route]:
    """What each value of the `solver` parameter stands for, with the best route first."""
    match problem.settings.solver:
        case "cvxpy":
            return cvxpy_routes(problem)
        case "clarabel" | "osqp" as solver:
            return routes_through(solver, problem)
        case "fast":
            return _fast_routes()
        case "pcg":
            return [pcg_attempts]
    return _automatic_routes(problem)


def _refusal(problem: ConvexProblem) -> str | None:
    """Why the chosen solver has no route for this primal, if that is why it found nothing."""
    structure, solver = problem.structure, problem.settings.solver
    if solver == "pcg" and kernel_sum(structure) is None:
        return "is written for the objective of LapSVM and LpMKL, and this is of another form"
    if structure.is_piecewise_quadratic:
        return None
    if solver == "osqp":
        takes = "quadratic terms, piecewise-linear losses and linear constraints"
    elif solver == "fast" and not is_smooth(structure) and not invariant_form(structure):
        takes = (
            "quadratic terms with either piecewise-linear losses and linear constraints, "
            "or smooth losses"
        )
    else:
        return None
    return f"takes {takes}, not {beyond_quadratic(structure)}"


def _fast_routes() -> list[Route]:
    """Those that need no cvxpy compiler. A new route is listed here."""
    return [
        proximal_attempts,
        sparse_attempts,
        gram_attempts,
        partial(pieces_attempts, inner=sparse_attempts),
        partial(pieces_attempts, inner=gram_attempts),
        features_attempts,
        partial(kernel_weights_attempts, routes=_automatic_routes),
    ]


def _automatic_routes(problem: ConvexProblem) -> Iterator[Route]:
    """The fast routes, and then Clarabel and OSQP. For a sparse problem, dense routes wait."""
    structure = problem.structure
    dense = [gram_attempts, features_attempts] if problem.is_sparse else []
    yield from (route for route in _fast_routes() if route not in dense)
    if not structure.is_quadratic:
        yield pcg_attempts
        if structure.n_multipliers > BRIEF_ABOVE:
            yield partial(primal_attempts, effort="brief")
    elif structure.n_multipliers > LARGEST_FALLBACK and not problem.is_sparse:
        return
    early = [primal_attempts] if problem.suits_primal else []
    yield from early
    if not problem.is_too_large_to_densify:
        yield from dense
    yield from (route for route in routes_through("clarabel", problem) if route.func not in early)
    yield from last_resorts(problem)
