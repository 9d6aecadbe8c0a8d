"""Solve one convex problem: try routes until the best point and the best bound meet.

A route only proposes a point and multipliers. Here the point is valued in the user's own primal,
and the multipliers are turned into a lower bound by `bound.py`. So a wrong route costs time, but
cannot give a wrong certificate.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError

from ..analysis.centre import centred
from ..errors import SolveError
from .choice import routes
from .duality.bound import inactive_bound, lower_bound, trivial_bound
from .duality.refusals import DECLARE, require_convex
from .record import BestBounds
from .routes.base import Attempt, ConvexProblem, Route, Solution
from .routes.general import is_well_scaled, require_feasible
from .wrapper import is_stale, solve_by_written_dual_alone, users_multipliers

# The next route starts after PATIENCE attempts in a row that keep LITTLE_PROGRESS of the error.
PATIENCE, LITTLE_PROGRESS = 12, 0.9


def solve(problem: ConvexProblem, name: str, advice: str = DECLARE) -> Solution:
    """`name` is the formulation's. `advice` ends the error if the problem is not convex."""
    structure = problem.structure
    if structure.unsupported and problem.has_written_dual:
        return solve_by_written_dual_alone(problem, name)

    best = BestBounds(structure, problem.settings.tol)
    notes, named = [], {}
    with np.errstate(all="ignore"):  # overflow shows as a failed certificate
        kept_ridge = require_convex(structure, advice)
        last, tied = None, []
        for last in _attempts(routes(problem, name), problem, best):
            if last.multipliers is not None:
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
        if best.is_certified:
            with suppress(LinAlgError):
                named = users_multipliers(problem)
        elif best.infeasibility > best.tol and structure.constraints:
            require_feasible(problem)
    if best.evaluation is None or last is None:
        raise SolveError(
            f"solver={problem.settings.solver!r} found no solution of {name}. The scaling of the "
            "features or weights may be extreme (scale='standard' helps), or its constraints "
            "infeasible (a hard margin needs separable classes)."
        )

    if problem.written_solutions and best.is_certified:
        all_stale = all(is_stale(each, problem, best) for each in problem.written_solutions)
        if all_stale and is_well_scaled(problem):
            notes.append(
                f"The hand-written dual of {name} leaves a duality gap with its primal on this "
                "data, so this fit uses the dual derived from the primal. "
                f"print(verify({name}())) looks for the mistake."
            )
    return Solution(
        best.evaluation,
        best.certificate(),
        best.bound.multipliers,
        {**last.extras, **named},
        last.history,
        tuple(notes),
    )


def _attempts(
    listed: Iterable[Route], problem: ConvexProblem, best: BestBounds
) -> Iterator[Attempt]:
    """The attempts of one route after another.

    A route that makes little progress is put aside, and goes on after all the others. A lack of
    memory is an error only if no route has found anything.
    """
    out_of_memory: list[MemoryError] = []

    def attempts_of(route: Route) -> Iterator[Attempt]:
        try:
            for attempt in route.attempts(problem):
                yield replace(attempt, route=route.name)
        except LinAlgError:  # a factorisation broke down, and the next route may need none
            pass
        except MemoryError as error:
            out_of_memory.append(error.with_traceback(None))

    put_aside, found = [], False
    for attempts in map(attempts_of, listed):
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
