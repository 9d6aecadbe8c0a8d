"""The features route: the dual of a primal on explicit features, without cvxpy's compiler.

    maximise  f'a - |h + Z'a|^2 / 2 - (the losses' conjugates)   subject to  E'a = e

`analysis/reduction.py` gives these numbers. This file chooses an algorithm by their shape.
"""

from collections.abc import Iterator

import numpy as np

from ...analysis.affine import spans_of, total_size
from ...analysis.losses import Maximum
from ...analysis.reduction import Reduction
from ..algorithms.dense import dense_answers
from ..algorithms.factored import coordinate_ascent, interior_point
from ..algorithms.newton import newton
from ..algorithms.qp import (
    QP,
    Answer,
    FactoredHessian,
    FactoredQP,
    FactorRows,
    Simplices,
    multiplied_out,
)
from ..problem import Attempt, ConvexProblem
from .stack import Stack, is_smooth

TALL = 2  # multipliers per feature, above which the normal equations are the smaller system
SMALL, SWEPT_ABOVE, LARGEST_DENSE = 350, 3000, 6000  # multipliers


def features_attempts(problem: ConvexProblem) -> Iterator[Attempt]:
    """Takes any views, with either piecewise-quadratic or smooth losses."""
    if not (problem.structure.is_piecewise_quadratic or is_smooth(problem.structure)):
        return
    reduction = problem.reduction
    stack = Stack(reduction.structure.blocks)
    groups = spans_of(len(group.h) for group in reduction.groups)
    qp = _qp(reduction, groups, stack.box())
    for a, nu, z in _answers(qp, stack, problem):
        implied = -(qp.Q.h + qp.Q.transposed_times(a))
        values, reference = reduction.recover([implied[group] for group in groups], nu), None
        if z is not None:
            values, reference = reduction.recover([z[group] for group in groups], nu), values
        yield from problem.attempts(("fast", "features"), values, stack.by_block(a), reference)


def _answers(qp: FactoredQP, stack: Stack, problem: ConvexProblem) -> Iterator[Answer]:
    """Choose the algorithms by the kind of the losses. A squared hinge is of both kinds."""
    if not stack.blocks:
        yield Answer(np.zeros(0))
        return
    structure, tol, report = problem.structure, problem.settings.tol, problem.settings.report
    if structure.is_quadratic:
        has_features = all(len(rows.columns) for rows in qp.Q.rows)
        if len(qp.f) > SWEPT_ABOVE and has_features and len(qp.e) < 10:
            # An outer loop takes the first answer, so unfinished sweeps leave it to what follows.
            yield from coordinate_ascent(qp, tol, _budget(qp.Q), report, rough=False)
        yield from by_factorisations(qp, problem)
    elif structure.is_piecewise_quadratic:
        simplices = [Simplices(span, g.w) for span, g in stack.losses if isinstance(g, Maximum)]
        yield from interior_point(qp, tol, report, simplices)
    if is_smooth(structure):
        yield from newton(qp, stack.smooth_losses(), tol, report)


def _qp(reduction: Reduction, groups: list[slice], box: np.ndarray) -> FactoredQP:
    """`groups` holds the columns of Z that belong to each group of unknowns."""
    h, rows = np.concatenate([[], *(group.h for group in reduction.groups)]), []
    for span, Z in reduction.bands:
        touched = sorted(Z)
        matrices = [Z[k] for k in touched] or [np.zeros((span.stop - span.start, 0))]
        matrix = np.hstack(matrices) if len(matrices) > 1 else matrices[0]
        columns = np.r_[(slice(0), *(groups[k] for k in touched))]
        if not reduction.structure.is_quadratic:
            live = matrix.any(axis=0)
            if not live.all():  # as in one column of X @ W
                columns, matrix = columns[live], matrix[:, live]
        rows.append(FactorRows(span, columns, matrix))
    Q = FactoredHessian(rows, h)
    return QP(Q, reduction.f, reduction.E, reduction.e, box, reduction.constant)


def _budget(factor: FactoredHessian) -> float:
    """The number of sweeps that costs about half as much as the interior-point method."""
    matrices = [rows.matrix for rows in factor.rows]
    products = sum(Z.size * Z.shape[1] for Z in matrices) + len(factor.h) ** 3 / 3
    return 30 + products / total_size(matrices) / 8


def by_factorisations(qp: FactoredQP, problem: ConvexProblem) -> Iterator[Answer]:
    """The method that is likely to be quicker comes first."""
    tol, warm_start = problem.settings.tol, problem.warm_start
    size = len(qp.f) + np.count_nonzero(qp.box[3])  # an epsilon splits a multiplier in two
    tall = size > max(TALL * (len(qp.Q.h) + len(qp.e)), SMALL)
    interior = interior_point(qp, tol, problem.settings.report)
    if tall:
        yield from interior
    if not tall or size <= LARGEST_DENSE:
        answers = dense_answers(multiplied_out(qp), tol, warm_start.start(qp))
        yield from warm_start.recorded(qp.box, answers)
    if not tall:
        yield from interior
