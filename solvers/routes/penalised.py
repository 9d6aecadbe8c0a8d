"""The sparse and the proximal route, which work on a view's own columns and keep them sparse.

    minimise  penalty(x) + losses(f + Tx)

Here x is all of a structure's unknowns, stacked. The penalty has the terms that hold entries of x,
and not outputs: ridges, L1 and group norms, and signs. With ridges, the dual is solved by
coordinate ascent, or a smooth primal by Newton's method. Otherwise proximal Newton steps solve it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse
from scipy.linalg.lapack import dpstrf
from sklearn.utils.extmath import safe_sparse_dot

from ...analysis.affine import Point, Role, unstacked
from ...analysis.blocks import Block
from ...analysis.least_norm import interval, may_tie, norm_weights, shortest
from ...analysis.losses import BlockMultipliers, Box, Norm, group_of_each
from ...analysis.reduction import at_zero
from ...analysis.structure import Structure
from ...geometry.kernels import Matrix, dense, max_norm
from ...geometry.spaces import Columns, Space
from ..algorithms.factored import coordinate_ascent
from ..algorithms.newton import newton
from ..algorithms.proximal_newton import DENSE_ABOVE, Pair, Penalised, Penalty, proximal_newton
from ..algorithms.qp import QP, Answer, FactoredHessian
from ..problem import Attempt, ConvexProblem, Settings
from .stack import Stack, is_smooth

DENSE_UP_TO = 2000**2  # entries of the features or of their Gram matrix, whichever is smaller
DENSITY = 0.1  # the share of non-zeros below which a large view counts as sparse
MOST_FREE = 20  # entries without a ridge, such as biases
SWEEPS = 6000  # of coordinate ascent
SWEEPS_BEFORE_NEWTON = 1500  # where the proximal Newton method can take over

# The entries and the scales of a block whose stacked arguments are scales * x[entries].
Placement = tuple[np.ndarray, np.ndarray]

NEARNESS = 1e-7  # for ties, of a multiplier to its bound, as a share of its range
MOST_ENTRIES = 4000  # among which a tie is broken


def sparse_attempts(problem: ConvexProblem) -> Iterator[Attempt]:
    """Takes large sparse views with a ridge, without a dense copy or a Gram matrix."""
    structure = problem.structure
    if not any(map(_is_large_and_sparse, structure.spaces.values())) or not _has_columns(structure):
        return
    penalty = _ridge_penalty(structure)
    known = structure.is_quadratic or is_smooth(structure)
    if not known or np.sum(penalty.ridge <= 0) > MOST_FREE:
        return
    # Each square but the ridges counts as one more loss, so T stays as sparse as the data.
    stack = Stack(structure.blocks, structure.other_squares)
    if not stack.size:
        return
    for a, x in _by_rows(_penalised(structure, stack, penalty), stack, SWEEPS, problem.settings):
        multipliers = stack.by_block(a)[: len(structure.blocks)]
        yield Attempt(("fast", "sparse"), _point(structure, x), multipliers)


def proximal_attempts(problem: ConvexProblem) -> Iterator[Attempt]:
    """Takes L1, elastic-net and group penalties on w, with separable losses and few slacks.

    The zeros of w are exact.
    """
    structure, source = problem.structure, ("fast", "proximal")
    if not structure.unknowns or not _has_columns(structure):
        return
    penalty, placed = _penalty_of(structure)
    others = {k: block for k, block in enumerate(structure.blocks) if k not in placed}
    known = all(isinstance(each.loss, Box) or each.loss.is_smooth for each in others.values())
    bare = _roles(structure, Role.OTHER) & (penalty.ridge <= 0) & (penalty.thresholds == 0)
    if not known or bare.sum() > MOST_FREE or not _selects(structure, penalty):
        return
    stack = Stack(others.values(), structure.other_squares)
    if not stack.size:
        return
    penalised = _penalised(structure, stack, penalty)
    T, penalty = penalised.T, penalised.penalty
    T = T.toarray() if T.nnz > DENSE_ABOVE * T.shape[0] * T.shape[1] else T.tocsc()
    penalised = penalised._replace(T=T)
    weights = norm_weights(structure.unknowns)
    for a, x in _solutions(penalised, stack, problem.settings):
        if not Answer(a, x).is_finite:
            continue
        subgradient = -(a @ T + penalty.slope + penalty.ridge * x)
        by_block = dict(zip(others, stack.by_block(a)))
        by_block |= _penalty_multipliers(structure, placed, subgradient)
        multipliers = [by_block[k] for k in sorted(by_block)]
        best = _least_norm_point(penalised, x, a, weights) if may_tie(structure) else x
        if best is not None:
            yield Attempt(source, _point(structure, best), multipliers)
        if best is not x:
            yield Attempt(source, _point(structure, x), multipliers, tied=True)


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
    E, e = dense(T[:, free]), -penalty.slope[free]
    qp = QP(factor, penalised.f, E, e, penalised.box, penalised.constant)
    if penalised.smooth:
        answers = newton(qp, stack.smooth_losses(), tol, report)
    else:
        kinks = scale * np.array([penalty.low, penalty.high])
        thresholded = kinks if kinks.any() else None
        answers = coordinate_ascent(qp, tol, sweeps, report, thresholded)
    for a, nu, z in answers:
        assert z is not None
        x = scale * z
        x[free] = nu
        yield a, x


def _point(structure: Structure, x: np.ndarray) -> Point:
    return structure.point(unstacked(x, structure.unknowns))


# Reading the penalty from the blocks, and giving them their multipliers.


def _ridge_penalty(structure: Structure) -> Penalty:
    """The ridges alone."""
    ridge = structure.stacked_ridges(structure.unknowns)
    slope, low, high, radii = np.zeros((4, len(ridge)))
    return Penalty(slope, ridge, low, high, np.arange(len(ridge)), radii)


def _penalty_of(structure: Structure) -> tuple[Penalty, dict[int, Placement]]:
    """The ridges and each block that fits a `Penalty`; and those blocks, by their index."""
    penalty, placed = _ridge_penalty(structure), {}
    low, high, groups, radii = penalty[2:]  # filled in place
    for k, block in enumerate(structure.blocks):
        placement = _placement(structure, block)
        if placement is None:
            continue
        entries, scales = placement
        if isinstance(block.loss, Box):
            ends = np.sort(block.loss.table[:2] * scales, axis=0)
            low[entries] += ends[0]
            high[entries] += ends[1]
        else:
            assert isinstance(block.loss, Norm)
            if block.loss.groups is None:  # each argument is a group
                sizes = [argument.size for argument in block.arguments]
                numbers = np.repeat(np.arange(len(sizes)), sizes)
            else:
                numbers = group_of_each(block.loss.groups)
            first = np.unique(numbers, return_index=True)[1]
            even = np.array_equal(np.abs(scales), np.abs(scales)[first][numbers])
            if not even or radii[groups[entries]].any():  # overlapping groups have no simple prox
                continue
            groups[entries] = entries[first][numbers]  # a group takes its first entry's number
            radii[entries[first]] = block.loss.weight.value * np.abs(scales[first])
        placed[k] = placement
    return penalty, placed


def _penalty_multipliers(
    structure: Structure, placed: dict[int, Placement], total: np.ndarray
) -> dict[int, BlockMultipliers]:
    """Share a subgradient of the penalty among its blocks. The groups get what the boxes leave."""
    found, left = {}, total.copy()
    for k in sorted(placed, key=lambda k: isinstance(structure.blocks[k].loss, Norm)):
        block, (entries, scales) = structure.blocks[k], placed[k]
        found[k] = block.loss.project(*Stack([block]).by_block(left[entries] / scales))
        left[entries] -= scales * np.concatenate(found[k])
    return found


def _placement(structure: Structure, block: Block) -> Placement | None:
    """Only for a box without curvature or epsilon, or a sum of 2-norms, of distinct entries."""
    loss = block.loss
    for argument in block.arguments:
        if any(part.rows is not None for part in argument.parts) or argument.has_offset:
            return None
    boxed = isinstance(loss, Box) and not loss.table[2:].any()
    if not boxed and not (isinstance(loss, Norm) and (loss.p, loss.q, loss.power) == (2, 1, 1)):
        return None
    S = Stack([block]).sparse_columns(structure.unknowns)
    S.eliminate_zeros()
    if (np.diff(S.indptr) != 1).any() or len(np.unique(S.indices)) < S.nnz:
        return None
    return S.indices, S.data


# Ties: the optimum of least norm, among the entries that can be non-zero.


def _least_norm_point(
    penalised: Penalised, x: np.ndarray, a: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """The point of least weighted norm that has the multipliers `a`. It is x itself if unique.

    Returns None if there are too many entries to search.
    """
    T, penalty = penalised.T, penalised.penalty
    wanted = -(a @ T + penalty.slope)
    near = NEARNESS * np.where(np.isfinite(penalty.thresholds), penalty.thresholds, 0)
    rises = (x > 0) | (wanted >= penalty.high - near) | (penalty.low == penalty.high)
    falls = (x < 0) | (wanted <= penalty.low + near) | (penalty.low == penalty.high)
    strict = (penalty.ridge > 0) | (penalty.radii[penalty.groups] > 0)
    entries = np.flatnonzero((rises | falls) & ~strict)
    if not len(entries):
        return x
    if len(entries) > MOST_ENTRIES:
        return None
    t, columns = penalised.f + T @ x, T[:, entries]
    lowest, highest = interval(penalised.box, a, NEARNESS)
    for span, _ in penalised.smooth:  # a smooth loss keeps its argument
        lowest[span] = highest[span] = t[span]
    null = _null_space(columns[np.flatnonzero(lowest == highest)])
    if not null.size:
        return x
    moving = null.any(axis=1)
    entries, columns, null = entries[moving], columns[:, np.flatnonzero(moving)], null[moving]
    G = np.vstack([dense(columns), np.eye(len(null))])
    low = np.r_[lowest - t, np.where(falls, -np.inf, -x)[entries]]
    high = np.r_[highest - t, np.where(rises, np.inf, -x)[entries]]
    best = shortest(x[entries], weights[entries], null, G, low, high)
    moved = x.copy()
    moved[entries] = np.where(np.abs(best) > 1e-12 * max_norm(x[entries]), best, 0)
    return moved


def _null_space(M: Matrix) -> np.ndarray:
    """A basis with one column for each dependent column of M. It is sparse if they are repeats."""
    gram = safe_sparse_dot(M.T, M, dense_output=True)
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    R, pivots, rank, _ = dpstrf(gram / np.outer(lengths, lengths), tol=1e-12)
    null = np.zeros((len(gram), len(gram) - rank))
    null[pivots[rank:] - 1] = np.eye(len(gram) - rank)
    null[pivots[:rank] - 1] = -linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:])
    return np.where(np.abs(null) > 1e-9, null, 0) / lengths[:, None]
