"""Solve a quadratic structure's box-constrained dual directly, without cvxpy's compiler."""

from collections.abc import Iterator

import numpy as np

from ..duality.refusals import beyond_quadratic
from .base import Attempt, Instance
from .dense import dense_answers
from .interior import interior_point
from .qp import Answer, BoxQP, box_qp

# Measured in benchmarks/routes.py; see docs/performance.md.
TALL = 2  # multipliers per feature, above which the normal equations are the smaller system
SMALL, LARGEST_DENSE = 350, 6000  # multipliers


class BoxDual:
    def refusal(self, instance: Instance) -> str | None:
        if term := beyond_quadratic(instance.structure):
            return (
                "takes quadratic terms with either piecewise-linear losses and linear constraints, "
                f"or smooth losses, not {term}"
            )
        return None

    def attempts(self, instance: Instance) -> Iterator[Attempt]:
        dual = instance.reduction
        edges = np.cumsum([len(group.h) for group in dual.groups])[:-1]
        if dual.bands:
            qp = box_qp(dual)
            answers = _answers(qp, instance)
        else:
            answers = iter([Answer(np.zeros(0), None, np.zeros(0))])
        for a, z, nu in answers:
            if dual.bands:
                a = np.bincount(qp.origin, np.clip(a, qp.low, qp.high), len(dual.f))
            values, reference = dual.recover([-pull for pull in dual.pull(a)], nu), None
            if z is not None:
                values, reference = dual.recover(np.split(z, edges), nu), values
            yield from instance.attempts("fast", values, dual.by_block(a), reference)


def _answers(qp: BoxQP, instance: Instance) -> Iterator[Answer]:
    """The likeliest method comes first."""
    m, tol = len(qp.f), instance.settings.tol
    tall = m > max(TALL * (qp.n_features + len(qp.e)), SMALL)
    if tall:
        yield from interior_point(qp, tol)
    if not tall or m <= LARGEST_DENSE:
        for answer in dense_answers(qp.dense, tol, instance.warm_start(qp.table, len(qp.e))):
            instance.remember(qp.table, answer.a)
            yield answer
    if not tall:
        yield from interior_point(qp, tol)
