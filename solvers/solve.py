"""Solve one convex problem: try routes until one is certified."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy.linalg import LinAlgError

from ..analysis.centre import centred
from ..analysis.evaluation import Evaluation
from ..analysis.reduction import Multipliers
from ..analysis.unknowns import Role
from ..errors import SolveError
from .certificate import Certificate
from .choice import routes
from .duality.bound import inactive_bound, lower_bound, trivial_bound
from .duality.refusals import require_convex
from .record import BestBounds
from .routes.base import Attempt, Claim, ConvexProblem, Route
from .routes.general import is_well_scaled, require_feasible
from .routes.written import users_multipliers

# Differences above these mark a written dual as wrong. A solver's own error is far smaller.
STALE_GAP, STALE_PLANE = 1e-5, 1e-2
# The next route starts after PATIENCE attempts in a row that keep LITTLE_PROGRESS of the error.
PATIENCE, LITTLE_PROGRESS = 12, 0.9
DECLARE = (
    " If it is convex, restate it, for example a root of squares as cp.norm. If not, declare "
    "nonconvex = True in the formulation."
)


@dataclass(frozen=True)
class Solution:
    """`evaluation` holds the structure and its optimal point. `notes` are warnings for the user."""

    evaluation: Evaluation
    certificate: Certificate
    multipliers: Multipliers
    extras: Mapping[str, np.ndarray]
    history: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()


def solve(instance: ConvexProblem, name: str, advice: str = DECLARE) -> Solution:
    """`name` is the formulation's. `advice` ends the error if the problem is not convex."""
    structure, record = instance.structure, BestBounds(instance.structure, instance.settings.tol)
    last, tied, notes = None, [], []
    with np.errstate(all="ignore"):  # overflow shows as a failed certificate
        kept_ridge = require_convex(structure, advice)
        for last in _attempts(routes(instance, name), instance, record):
            if last.multipliers is not None:
                reference = last.reference or last.point
                bound = lower_bound(structure, last.multipliers, reference, kept_ridge)
                record.add_bound(bound, last.solver, last.route)
            if last.tied:
                tied.append(last)
                continue
            record.offer(centred(structure, last.point), last.solver, last.route)
            if not record.certificate().ok:
                record.add_bound(trivial_bound(structure), last.solver, last.route)
            if record.certificate().ok:
                break
        else:
            if last is not None and record.evaluation is not None:
                record.add_bound(inactive_bound(structure, kept_ridge), last.solver, last.route)
            for attempt in tied:
                record.offer(centred(structure, attempt.point), attempt.solver, attempt.route)
            if record.certificate().ok and tied:
                notes.append(
                    f"The optimum of {name} is not unique, and the one of least norm could not be "
                    "certified, so this is another. Add a small ridge."
                )
        certificate = record.certificate()
        if record.infeasibility > certificate.tol and structure.constraints:
            require_feasible(instance)
        named = {}
        with suppress(LinAlgError):
            named = users_multipliers(instance) if certificate.ok else {}
    if record.evaluation is None or last is None:
        raise SolveError(
            f"solver={instance.settings.solver!r} found no solution of {name}. The scaling of the "
            "features or weights may be extreme (scale='standard' helps), or its constraints "
            "infeasible (a hard margin needs separable classes)."
        )
    if (
        certificate.ok
        and instance.claims
        and all(_is_stale(c, record) for c in instance.claims)
        and is_well_scaled(instance)
    ):
        notes.append(
            f"The hand-written dual of {name} leaves a duality gap with its primal on this data, "
            f"so this fit uses the dual derived from the primal. print(verify({name}())) looks for "
            "the mistake."
        )
    multipliers = record.bound.multipliers
    return Solution(
        record.evaluation,
        certificate,
        multipliers,
        {**last.extras, **named},
        last.history,
        tuple(notes),
    )


def _attempts(
    listed: Iterable[Route], instance: ConvexProblem, record: BestBounds
) -> Iterator[Attempt]:
    """A route that makes little progress is put aside, and goes on after all the others.

    A lack of memory is an error only if no route has found anything.
    """
    found, too_large, waiting = False, [], list[Iterator[Attempt]]()
    for stream in chain((_named(route, instance) for route in listed), waiting):
        best, idle = np.inf, 0
        try:
            for attempt in stream:
                found = True
                yield attempt
                left = record.certificate().error
                best, idle = (left, 0) if left < LITTLE_PROGRESS * best else (best, idle + 1)
                if idle == PATIENCE and stream not in waiting:
                    waiting.append(stream)
                    break
        except LinAlgError:  # a factorisation broke down, and the next route may need none
            continue
        except MemoryError as error:
            too_large.append(error.with_traceback(None))
    if too_large and not found:
        raise too_large[0]


def _named(route: Route, instance: ConvexProblem) -> Iterator[Attempt]:
    name = re.sub(r"\B(?=[A-Z])", " ", type(route).__name__).lower()
    for attempt in route.attempts(instance):
        yield replace(attempt, route=attempt.route or name)


def _is_stale(claim: Claim, record: BestBounds) -> bool:
    """Whether a written dual missed the certified optimum, in its value or in its planes."""
    assert record.evaluation is not None
    if claim.point is None or not abs(claim.value - record.value) <= max(
        STALE_GAP * abs(record.value), 1e-8
    ):
        return True
    best, structure = record.evaluation.point, record.structure
    if (
        best is claim.point
        or record.gap(Evaluation(structure, claim.point).objective(), record.value) < STALE_GAP
    ):
        return False
    # A large C magnifies a solver's error in the objective, so the planes must differ as well.
    planes = [x for x in structure.unknowns if x.role is not Role.OTHER]
    ours, theirs = (
        np.concatenate([point.outputs(x) if x.space else point.values[x] for x in planes])
        for point in (best, claim.point)
    )
    return bool(np.abs(ours - theirs).max() > STALE_PLANE * max(np.abs(ours).max(), 0.1))
