"""Solve a primal from its explicit features, without cvxpy's compiler."""

from collections.abc import Iterator

import numpy as np

from ...analysis.losses.maximum import Maximum
from ...analysis.piecewise import box_of
from ...analysis.reduction import Reduction
from ...analysis.structure import Structure
from ..algorithms.coordinate_ascent import coordinate_ascent
from ..algorithms.dense import dense_answers
from ..algorithms.interior_point import interior_point
from ..algorithms.newton import newton
from ..algorithms.qp import QP, Answer, Factor, Rows, Simplices, multiplied_out
from .base import Attempt, ConvexProblem
from .losses import smooth_losses, spans_of, stacked_box

TALL = 2  # multipliers per feature, above which the normal equations are the smaller system
SMALL, SWEPT_ABOVE, LARGEST_DENSE = 350, 3000, 6000  # multipliers


class Features:
    name = "features"

    def refusal(self, instance: ConvexProblem) -> str | None:
        structure = instance.structure
        piecewise = structure.is_piecewise_quadratic and not structure.unsupported
        if piecewise or smooth_losses(structure):
            return None
        return "takes quadratic terms with either piecewise-linear or smooth losses"

    def attempts(self, instance: ConvexProblem) -> Iterator[Attempt]:
        reduction = instance.reduction
        groups = spans_of(len(group.h) for group in reduction.groups)
        for a, nu, z in _answers(reduction, groups, instance):
            values, reference = reduction.recover([-each for each in reduction.pull(a)], nu), None
            if z is not None:
                values, reference = reduction.recover([z[group] for group in groups], nu), values
            yield from instance.attempts("fast", values, reduction.by_block(a), reference)


def _answers(
    reduction: Reduction, groups: list[slice], instance: ConvexProblem
) -> Iterator[Answer]:
    if not reduction.bands:
        yield Answer(np.zeros(0), np.zeros(0))
        return
    qp, structure, settings = _qp(reduction, groups), reduction.structure, instance.settings
    if structure.is_quadratic:
        box = stacked_box(structure)
        has_features = all(len(rows.columns) for rows in qp.Q.rows)
        if len(qp.f) > SWEPT_ABOVE and has_features and len(qp.e) < 10:
            # An outer loop takes the first answer, so unfinished sweeps leave it to what follows.
            budget = _budget(qp.Q)
            yield from coordinate_ascent(
                qp, box, settings.tol, budget, settings.report, rough=False
            )
        yield from _by_factorisations(qp, box, instance)
    elif structure.is_piecewise_quadratic:
        box, simplices = _box_and_simplices(structure)
        yield from interior_point(qp, box, settings.tol, settings.report, simplices)
    if losses := smooth_losses(structure):
        spans = [band.span for band in reduction.bands]
        yield from newton(qp, list(zip(spans, losses)), settings.tol, settings.report)


def _qp(reduction: Reduction, groups: list[slice]) -> QP[Factor]:
    """`groups` holds the columns of Z that belong to each group of unknowns."""
    h, rows = np.concatenate([group.h for group in reduction.groups]), []
    for span, Z in reduction.bands:
        used, touched = np.zeros(len(h), dtype=bool), sorted(Z)
        for k in touched:
            used[groups[k]] = True
        matrices = [Z[k] for k in touched] or [np.zeros((span.stop - span.start, 0))]
        matrix = np.hstack(matrices) if len(matrices) > 1 else matrices[0]
        columns = np.flatnonzero(used)
        if not reduction.structure.is_quadratic and not (live := matrix.any(axis=0)).all():
            columns, matrix = columns[live], matrix[:, live]  # as in one column of X @ W
        rows.append(Rows(span, columns, matrix))
    return QP(Factor(rows, h), reduction.f, reduction.E, reduction.e, reduction.constant)


def _box_and_simplices(structure: Structure) -> tuple[np.ndarray, list[Simplices]]:
    tables, simplices = [], []
    sizes = (sum(each.size for each in block.arguments) for block in structure.blocks)
    for block, span in zip(structure.blocks, spans_of(sizes)):
        if isinstance(block.loss, Maximum):
            simplices.append(Simplices(span, block.loss.w))
            tables.append(np.zeros((4, span.stop - span.start)))
            tables[-1][1] = np.tile(np.where(block.loss.w > 0, np.inf, 0), len(block.arguments))
        else:
            tables.append(box_of(block).table)
    return np.hstack(tables), simplices


def _budget(factor: Factor) -> float:
    """The number of sweeps that costs about half as much as the interior-point method."""
    matrices = [rows.matrix for rows in factor.rows]
    products = sum(Z.size * Z.shape[1] for Z in matrices) + len(factor.h) ** 3 / 3
    return 30 + products / sum(Z.size for Z in matrices) / 8


def _by_factorisations(
    qp: QP[Factor], box: np.ndarray, instance: ConvexProblem
) -> Iterator[Answer]:
    """The method that is likely to be quicker comes first."""
    tol, report = instance.settings.tol, instance.settings.report
    size = len(qp.f) + np.count_nonzero(box[3])  # an epsilon splits a multiplier in two
    tall = size > max(TALL * (len(qp.Q.h) + len(qp.e)), SMALL)
    if tall:
        yield from interior_point(qp, box, tol, report)
    if not tall or size <= LARGEST_DENSE:
        start = instance.warm_start(box, len(qp.e))
        yield from instance.remembered(box, dense_answers(multiplied_out(qp), box, tol, start))
    if not tall:
        yield from interior_point(qp, box, tol, report)
