"""Solve a primal with L1, elastic-net or group penalties on w, so that its zeros are exact."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from ...analysis.blocks import Block
from ...analysis.hessian import at_zero
from ...analysis.least_norm import may_tie, norm_weights
from ...analysis.losses.box import Box
from ...analysis.structure import Structure
from ...analysis.unknowns import Point, Role, unstacked
from ...geometry.kernels import dense
from ...geometry.spaces import Columns, Space
from ..algorithms.coordinate_ascent import coordinate_ascent
from ..algorithms.newton import newton
from ..algorithms.penalty import Penalty
from ..algorithms.proximal_newton import DENSE_ABOVE, Pair, Penalised, proximal_newton
from ..algorithms.qp import QP, FactoredHessian
from .base import Attempt, ConvexProblem, Settings
from .losses import Stack, as_loss, is_smooth
from .penalties import penalty_multipliers, penalty_of, ridge_penalty
from .ties import least_norm_point

DENSE_UP_TO = 2000**2  # entries of the features or of their Gram matrix, whichever is smaller
DENSITY = 0.1  # the share of non-zeros below which a large view counts as sparse
MOST_FREE = 20  # entries without a ridge, such as biases
SWEEPS = 6000  # of coordinate ascent
SWEEPS_BEFORE_NEWTON = 1500  # where the proximal Newton method can take over


class SparseRoute:
    """Large sparse views with a ridge, without a dense copy of them or of their Gram matrix."""

    name = "sparse"

    def refusal(self, problem: ConvexProblem) -> str | None:
        structure = problem.structure
        if any(map(_is_large_and_sparse, structure.spaces.values())) and _has_columns(structure):
            few = np.count_nonzero(ridge_penalty(structure).ridge <= 0) <= MOST_FREE
            if few and (structure.is_quadratic or is_smooth(structure)):
                return None
        return "takes large sparse views with a ridge on each w"

    def attempts(self, problem: ConvexProblem) -> Iterator[Attempt]:
        structure = problem.structure
        stack = _with_squares(structure, structure.blocks)
        if not stack.size:
            return
        penalised = _penalised(structure, stack, ridge_penalty(structure))
        for a, x in _by_rows(penalised, stack, SWEEPS, problem.settings):
            yield Attempt("fast", _point(structure, x), stack.by_block(a)[: len(structure.blocks)])


class ProximalRoute:
    """L1, elastic-net and group penalties on w, so that its zeros are exact."""

    name = "proximal"

    def refusal(self, problem: ConvexProblem) -> str | None:
        structure = problem.structure
        if structure.unknowns and _has_columns(structure):
            penalty, placed = penalty_of(structure)
            losses = [block.loss for k, block in enumerate(structure.blocks) if k not in placed]
            known = all(isinstance(g, Box) or g.is_smooth for g in losses)
            bare = _roles(structure, Role.OTHER) & (penalty.ridge <= 0) & (penalty.thresholds == 0)
            if known and bare.sum() <= MOST_FREE and _selects(structure, penalty):
                return None
        return "takes L1 and group penalties on w, with separable losses and few slack variables"

    def attempts(self, problem: ConvexProblem) -> Iterator[Attempt]:
        structure = problem.structure
        penalty, placed = penalty_of(structure)
        others = [k for k in range(len(structure.blocks)) if k not in placed]
        stack = _with_squares(structure, [structure.blocks[k] for k in others])
        if not stack.size:
            return
        penalised = _penalised(structure, stack, penalty)
        T, penalty = penalised.T, penalised.penalty
        T = T.toarray() if T.nnz > DENSE_ABOVE * T.shape[0] * T.shape[1] else T.tocsc()
        penalised = penalised._replace(T=T)
        weights = norm_weights(structure.unknowns)
        for a, x in _solutions(penalised, stack, problem.settings):
            if not (np.isfinite(a).all() and np.isfinite(x).all()):
                continue
            subgradient = -(a @ T + penalty.slope + penalty.ridge * x)
            by_block = dict(zip(others, stack.by_block(a)))
            by_block |= penalty_multipliers(structure, placed, subgradient)
            multipliers = [by_block[k] for k in sorted(by_block)]
            best = least_norm_point(penalised, x, a, weights) if may_tie(structure) else x
            if best is not None:
                yield Attempt("fast", _point(structure, best), multipliers)
            if best is not x:
                yield Attempt("fast", _point(structure, x), multipliers, tied=True)


def _has_columns(structure: Structure) -> bool:
    """Whether no view has a kernel, and no square is subtracted."""
    spaces = structure.spaces.values()
    return all(isinstance(space, Columns) for space in spaces) and not structure.is_indefinite


def _is_large_and_sparse(space: Space) -> bool:
    if not isinstance(space, Columns) or not space.is_sparse:
        return False
    n, d = space.n_rows, space.size
    return n * min(n, d) > DENSE_UP_TO and space.matrix.nnz < DENSITY * n * d


def _roles(structure: Structure, *roles: Role) -> np.ndarray:
    """Marks the entries of the unknowns that have one of these roles."""
    return np.concatenate([np.full(x.size, x.role in roles) for x in structure.unknowns])


def _selects(structure: Structure, penalty: Penalty) -> bool:
    """Whether the penalty can set some entries of the planes to zero and keep others."""
    in_w = _roles(structure, Role.NORMAL, Role.NORMAL_AND_BIAS)
    absolute = (penalty.low < penalty.high) & (np.isfinite(penalty.high) | np.isfinite(penalty.low))
    several = np.count_nonzero(penalty.radii[in_w]) > 1
    return bool(several or (absolute & (penalty.thresholds > 0))[in_w].any())


def _with_squares(structure: Structure, blocks: list[Block]) -> Stack:
    """Each square but the ridges counts as one more loss, so T stays as sparse as the data."""
    return Stack(blocks + [as_loss(square) for square in structure.squares if not square.is_ridge])


def _penalised(structure: Structure, stack: Stack, penalty: Penalty) -> Penalised:
    """With T in CSR format, and the linear terms as the penalty's slope."""
    constant, gradient = at_zero(replace(structure, squares=[]))
    slopes = [gradient.total(x, structure.spaces.get(x)) for x in structure.unknowns]
    return Penalised(
        stack.sparse_columns(structure.unknowns),
        stack.offsets(),
        stack.box(),
        [(span, loss) for span, loss in stack.smooth_losses() if not isinstance(loss, Box)],
        penalty._replace(slope=np.concatenate(slopes)),
        constant,
    )


def _solutions(penalised: Penalised, stack: Stack, settings: Settings) -> Iterator[Pair]:
    """An elastic net on wide views keeps many columns, so its dual is the smaller problem."""
    penalty, (height, width) = penalised.penalty, penalised.T.shape
    free = penalty.ridge <= 0
    ridged = free.sum() <= MOST_FREE and np.array_equal(penalty.low[free], penalty.high[free])
    if ridged and height < width and not penalised.smooth and not penalty.radii.any():
        yield from _by_rows(penalised, stack, SWEEPS_BEFORE_NEWTON, settings)
    yield from proximal_newton(penalised, settings.tol, settings.report)


def _by_rows(penalised: Penalised, stack: Stack, sweeps: int, settings: Settings) -> Iterator[Pair]:
    """By methods that only multiply by the rows of T, for a ridge on nearly every entry.

    With x = scale * z the ridges are |z|^2 / 2. The entries without one are the QP's nu.
    """
    T, penalty, tol, report = penalised.T, penalised.penalty, settings.tol, settings.report
    free = np.flatnonzero(penalty.ridge <= 0)
    scale = 1 / np.sqrt(np.where(penalty.ridge > 0, penalty.ridge, np.inf))
    if sparse.issparse(T):
        Z = T.tocsr(copy=True)
        Z.data *= scale[Z.indices]
    else:
        Z = T * scale
    factor = FactoredHessian.of(Z, scale * penalty.slope)
    qp = QP(factor, penalised.f, dense(T[:, free]), -penalty.slope[free], penalised.constant)
    if penalised.smooth:
        answers = newton(qp, stack.smooth_losses(), tol, report)
    else:
        kinks = scale * np.array([penalty.low, penalty.high])
        thresholded = kinks if kinks.any() else None
        answers = coordinate_ascent(qp, penalised.box, tol, sweeps, report, thresholded)
    for a, nu, z in answers:
        assert z is not None
        x = scale * z
        x[free] = nu
        yield a, x


def _point(structure: Structure, x: np.ndarray) -> Point:
    return structure.point(unstacked(x, structure.unknowns))
