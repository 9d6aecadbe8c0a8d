"""Solve a rotation-invariant primal from its Gram matrices."""

from collections.abc import Iterator

import numpy as np

from ...analysis.losses.norms import NormBound
from ...analysis.positive_squares import with_positive_squares
from ...analysis.structure import Structure
from ...geometry.features import any_root
from ...geometry.spaces import KernelSpace
from ..algorithms.cone import cone
from ..algorithms.dense import dense_answers
from ..algorithms.newton import newton
from ..algorithms.outputs import row_ascent
from ..algorithms.qp import QP, Answer, FactoredHessian
from ..algorithms.working_sets import working_sets
from .base import Attempt, ConvexProblem, Settings
from .gram_dual import GramDual, has_gram_dual
from .losses import is_smooth

SMALL = 1200  # multipliers, up to which a dual is quick to solve however few the features are
WHOLE_UP_TO = 500  # multipliers, above which working sets are quicker where they can be used
SHARED = 2  # multipliers per row, from which it is quicker to sweep the rows
SWEPT_UP_TO = 2**25  # entries of the Gram matrices, which that sweep holds whole
TALL = 3  # multipliers per feature, above which the features are the smaller description


class GramRoute:
    name = "gram"

    def refusal(self, problem: ConvexProblem) -> str | None:
        structure = problem.structure
        losses = structure.is_quadratic or is_smooth(structure) or _is_one_cone(structure)
        if losses and _is_wide(structure) and has_gram_dual(with_positive_squares(structure)):
            return None
        return "takes a primal with a ridge on each kernel's or wide view's w"

    def attempts(self, problem: ConvexProblem) -> Iterator[Attempt]:
        dual = GramDual(with_positive_squares(problem.structure))
        for answer in _answers(dual, problem):
            if answer.is_finite:
                multipliers = dual.losses.by_block(answer.a)[: len(dual.structure.blocks)]
                yield Attempt("fast", dual.point(answer.a, answer.nu), multipliers)


def _is_one_cone(structure: Structure) -> bool:
    """Whether the only block bounds one Euclidean norm of outputs, and all have a ridge."""
    if len(structure.blocks) != 1 or structure.linear:
        return False
    loss, arguments = structure.blocks[0].loss, structure.blocks[0].arguments
    if not isinstance(loss, NormBound) or loss.p != 2 or arguments[1].size != 1:
        return False
    has_ridges = all(np.all(ridge > 0) for ridge in structure.ridges.values())
    return has_ridges and loss.groups is None and not any(map(structure.is_radial, arguments))


def _is_wide(structure: Structure) -> bool:
    """Whether the Gram matrices are no larger than the features, nor the dual much larger."""
    spaces = structure.spaces.values()
    if not any(isinstance(space, KernelSpace) or space.size >= space.n_rows for space in spaces):
        return False
    return structure.n_multipliers <= max(TALL * sum(s.n_rows for s in spaces), SMALL)


def _answers(dual: GramDual, problem: ConvexProblem) -> Iterator[Answer]:
    structure, tol, report = dual.structure, problem.settings.tol, problem.settings.report
    qp = QP(dual, dual.f, dual.E, np.zeros(dual.E.shape[1]), dual.constant)
    if not dual.size:
        yield Answer(np.zeros(0), qp.e)
    elif _is_one_cone(structure):
        yield from cone(QP(dual.block(), *qp[1:]))
    elif not structure.is_quadratic:
        # A root of Q serves as the features. It has no more columns than there are multipliers.
        root = FactoredHessian.of(any_root(dual.block()))
        yield from newton(QP(root, *qp[1:]), dual.losses.smooth_losses(), tol, report)
    else:
        box = dual.losses.box()
        start = problem.warm_start.start(qp, box)
        is_large = dual.size > (WHOLE_UP_TO if len(qp.e) == 1 else SMALL)
        if dual.Q is None and is_large and len(qp.e) < 10:
            answers = _large_answers(qp, box, problem.settings, start)
        else:
            answers = dense_answers(QP(dual.block(), *qp[1:]), box, tol, start)
        yield from problem.warm_start.recorded(box, answers)


def _large_answers(
    qp: QP[GramDual], box: np.ndarray, settings: Settings, start: Answer | None
) -> Iterator[Answer]:
    """By working sets, after sweeps of the training rows if each row has several multipliers."""
    spaces, movable = set(qp.Q.structure.spaces.values()), box[0] < box[1]
    n_rows = max(space.n_rows for space in spaces)
    suits = movable.sum() >= SHARED * n_rows and len(spaces) * n_rows**2 <= SWEPT_UP_TO
    outputs = qp.Q.by_rows(movable) if suits and not len(qp.e) else None
    if outputs is not None:
        start = yield from row_ascent(qp, outputs, box, settings.tol, settings.report, start)
    yield from working_sets(qp, box, settings.tol, settings.report, start)
