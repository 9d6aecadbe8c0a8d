"""The fast path: from a primal's structure to candidate solutions, the likeliest method first."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ..analysis.feasible import project
from ..analysis.reduction import Reduction, reduce
from ..analysis.structure import Structure, is_quadratic
from ..attempt import Attempt
from .dense import dense_interior, pivoting
from .interior import interior_point
from .qp import Answer, BoxQP, box_qp

# Measured in benchmarks/routes.py; see docs/performance.md.
TALL = 2  # multipliers a feature, above which the normal equations are the smaller system
SMALL, LARGEST_DENSE = 350, 6000  # multipliers


def fast_attempts(structure: Structure, tol: float, memory: dict[str, Any]) -> Iterator[Attempt]:
    """Each attempt leaves its point in the primal variables. `memory` carries a warm start."""
    dual = reduce(structure, fold=True)
    edges = np.cumsum([len(group.h) for group in dual.groups])[:-1]
    if not dual.rows:
        yield _attempt(dual, np.zeros(0), None, np.zeros(0))
        return
    qp = box_qp(dual)
    for a, z, nu in _answers(qp, tol, memory):
        a = np.bincount(qp.origin, a, len(dual.f))
        yield _attempt(dual, a, None if z is None else np.split(z, edges), nu)


def _answers(qp: BoxQP, tol: float, memory: dict[str, Any]) -> Iterator[Answer]:
    m = len(qp.f)
    tall = m > max(TALL * (qp.n_features + len(qp.e)), SMALL)
    start = memory.get("guess", ())
    dense = [pivoting(qp, start if len(start) == m else None), dense_interior(qp)]
    if not tall:
        methods = [*dense, interior_point(qp, tol)]
    else:
        methods = [interior_point(qp, tol), *(dense if m <= LARGEST_DENSE else [])]
    for answer in chain(*methods):
        near = 1e-9 * np.abs(answer.a).max()
        memory["guess"] = 1.0 * (answer.a >= qp.high - near) - (answer.a <= qp.low + near)
        yield answer


def _attempt(dual: Reduction, a: np.ndarray, z: list[np.ndarray] | None, nu: np.ndarray) -> Attempt:
    dual.recover([-pull for pull in dual.pull(a)] if z is None else z, nu)
    a = project(a, dual.low, dual.high, dual.E, dual.e)
    residual = np.abs(a @ dual.E - dual.e).max(initial=0) / max(np.abs(a).max(initial=0), 1)
    multipliers = {block.name: a[span] for block, span, _ in dual.rows}
    for block in filter(is_quadratic, dual.structure.blocks):
        multipliers[block.name] = block.argument.current() / block.curvature.value
    return Attempt("fast", dual.value(a), float(residual), multipliers)
