"""Solve a primal with L1, elastic-net or group penalties on w, so that its zeros are exact."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from scipy import sparse

from ...analysis.least_norm import OTHER_WEIGHT, may_tie
from ...analysis.losses.base import Smooth
from ...analysis.losses.box import Box
from ...analysis.losses.coefficients import INFINITY, ONE
from ...analysis.structure import Structure
from ...analysis.unknowns import Point, Role
from ...geometry.kernels import dense
from ...geometry.spaces import Columns
from ..algorithms.coordinate_ascent import coordinate_ascent
from ..algorithms.penalty import Penalty
from ..algorithms.proximal_newton import DENSE_ABOVE, Penalised, proximal_newton
from ..algorithms.qp import QP, Answer, Factor
from .base import Attempt, ConvexProblem, Settings
from .losses import linear_slope, spans_of, unweighted
from .penalties import coefficients, penalty_multipliers, penalty_of
from .sparse import MOST_FREE
from .ties import shortest

SWEEPS = 1500  # of coordinate ascent, before Newton's method takes over


class Proximal:
    name = "proximal"

    def refusal(self, instance: ConvexProblem) -> str | None:
        structure = instance.structure
        columns = all(isinstance(space, Columns) for space in structure.spaces.values())
        if columns and structure.unknowns and not structure.is_indefinite:
            penalty, placed = penalty_of(structure)
            losses = [block.loss for k, block in enumerate(structure.blocks) if k not in placed]
            known = all(isinstance(g, Box) or isinstance(g, Smooth) and g.is_smooth for g in losses)
            bare = _roles(structure, Role.OTHER) & (penalty.ridge <= 0) & (penalty.thresholds == 0)
            if known and bare.sum() <= MOST_FREE and _selects(structure, penalty):
                return None
        return "takes L1 and group penalties on w, with separable losses and few slack variables"

    def attempts(self, instance: ConvexProblem) -> Iterator[Attempt]:
        structure, settings = instance.structure, instance.settings
        penalty, placed = penalty_of(structure)
        penalty = penalty._replace(slope=linear_slope(structure))
        others = [k for k in range(len(structure.blocks)) if k not in placed]
        if (found := _problem(structure, others, penalty)) is None:
            return
        problem, spans = found
        weights = np.where(_roles(structure, Role.OTHER), OTHER_WEIGHT, 1)
        for a, _, x in _answers(problem, settings):
            assert x is not None
            if not (np.isfinite(a).all() and np.isfinite(x).all()):
                continue
            subgradient = -(a @ problem.T + penalty.slope + penalty.ridge * x)
            by_block = {k: [a[spans[k]]] for k in others}
            by_block |= penalty_multipliers(structure, placed, subgradient)
            multipliers = [by_block[k] for k in sorted(by_block)]
            best = shortest(problem, x, a, weights) if may_tie(structure) else x
            if best is not None:
                yield Attempt("fast", _point(structure, best), multipliers)
            if best is not x:
                yield Attempt("fast", _point(structure, x), multipliers, tied=True)


def _answers(problem: Penalised, settings: Settings) -> Iterator[Answer]:
    """An elastic net on wide views keeps many columns, so its dual is the smaller problem."""
    T, penalty = problem.T, problem.penalty
    free = np.flatnonzero(penalty.ridge <= 0)
    ridged = len(free) <= MOST_FREE and np.array_equal(penalty.low[free], penalty.high[free])
    if ridged and T.shape[0] < T.shape[1] and not problem.smooth and not penalty.radii.any():
        scale = 1 / np.sqrt(np.where(penalty.ridge > 0, penalty.ridge, np.inf))
        Z, E = T @ sparse.diags_array(scale), dense(T[:, free])
        rows = Z.tocsr() if sparse.issparse(Z) else np.ascontiguousarray(Z)
        factor = Factor.of(rows, scale * penalty.slope)
        qp = QP(factor, problem.f, E, -penalty.slope[free], problem.constant)
        kinks = scale * np.array([penalty.low, penalty.high])
        for a, nu, z in coordinate_ascent(
            qp, problem.box, settings.tol, SWEEPS, settings.report, kinks
        ):
            assert z is not None
            x = scale * z
            x[free] = nu
            yield Answer(a, np.zeros(0), x)
    yield from proximal_newton(problem, settings.tol, settings.report)


def _roles(structure: Structure, *roles: Role) -> np.ndarray:
    """Marks the entries of the unknowns that have one of these roles."""
    return np.concatenate([np.full(x.size, x.role in roles) for x in structure.unknowns])


def _selects(structure: Structure, penalty: Penalty) -> bool:
    """Whether the penalty can set some entries of the planes to zero and keep others."""
    in_w = _roles(structure, Role.NORMAL, Role.NORMAL_AND_BIAS)
    absolute = (penalty.low < penalty.high) & (np.isfinite(penalty.high) | np.isfinite(penalty.low))
    several = np.count_nonzero(penalty.radii[in_w]) > 1
    return bool(several or (absolute & (penalty.thresholds > 0))[in_w].any())


def _problem(
    structure: Structure, others: list[int], penalty: Penalty
) -> tuple[Penalised, dict[int, slice]] | None:
    """The blocks `others` and the squares as losses, with the rows of each of those blocks."""
    squared = [unweighted(square) for square in structure.squares if not square.is_ridge]
    others = sorted(others, key=lambda k: not isinstance(structure.blocks[k].loss, Box))
    arguments = squared + [structure.blocks[k].argument for k in others]
    if not arguments:
        return None
    losses: list[Smooth] = [Box("squared", each.size, -INFINITY, INFINITY, ONE) for each in squared]
    losses += [cast(Smooth, structure.blocks[k].loss) for k in others]
    spans = spans_of(each.size for each in arguments)
    T = sparse.vstack([coefficients(structure, each) for each in arguments], format="csr")
    problem = Penalised(
        T.toarray() if T.nnz > DENSE_ABOVE * T.shape[0] * T.shape[1] else T.tocsc(),
        np.concatenate([np.zeros(each.size) + each.offset.value for each in arguments]),
        np.hstack([np.zeros((4, 0)), *(loss.table for loss in losses if isinstance(loss, Box))]),
        [(span, loss) for span, loss in zip(spans, losses) if not isinstance(loss, Box)],
        penalty,
        float(np.sum(structure.constant.value)),
    )
    return problem, dict(zip(others, spans[len(squared) :]))


def _point(structure: Structure, x: np.ndarray) -> Point:
    spans = spans_of(unknown.size for unknown in structure.unknowns)
    return structure.point({unknown: x[span] for unknown, span in zip(structure.unknowns, spans)})
