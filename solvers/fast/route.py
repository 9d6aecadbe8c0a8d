"""The fast path: from a primal's structure to candidate solutions, the likeliest method first."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ..analysis.feasible import project
from ..analysis.reduction import Reduction, reduce
from ..analysis.structure import Structure, is_quadratic
from ..attempt import Attempt
from .dense import active_set, dense_interior
from .interior import interior_point
from .qp import Answer, BoxQP, box_qp

# Measured in benchmarks/solvers.py; see docs/performance.md.
ACTIVE_SET_MULTIPLIERS = 500
DENSE_MULTIPLIERS = 6000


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
    m, tall = len(qp.f), len(qp.f) > 1.5 * (qp.n_features + len(qp.e))
    if m <= (150 if tall else ACTIVE_SET_MULTIPLIERS):
        start = memory.get("pattern")
        for answer in active_set(qp, start if start is not None and len(start) == m else None):
            near = 1e-9 * np.abs(answer.a).max()
            memory["pattern"] = 1.0 * (answer.a >= qp.high - near) - (answer.a <= qp.low + near)
            yield answer
    methods = [interior_point(qp, tol)]
    if m <= DENSE_MULTIPLIERS or not tall:
        methods.insert(int(tall and m > 150), dense_interior(qp))
    yield from chain(*methods)


def _attempt(dual: Reduction, a: np.ndarray, z: list[np.ndarray] | None, nu: np.ndarray) -> Attempt:
    dual.recover([-pull for pull in dual.pull(a)] if z is None else z, nu)
    a = project(a, dual.low, dual.high, dual.E, dual.e)
    residual = np.abs(a @ dual.E - dual.e).max(initial=0) / max(np.abs(a).max(initial=0), 1)
    multipliers = {block.name: a[span] for block, span, _ in dual.rows}
    for block in filter(is_quadratic, dual.structure.blocks):
        multipliers[block.name] = block.argument.current() / block.curvature.value
    return Attempt("fast", dual.value(a), float(residual), multipliers)
