"""Among several optimal planes, the one of least norm, which a vanishing ridge would choose:

    minimise |x + d|   subject to   low <= F d <= high.

x is any optimum. By complementary slackness, its multipliers say which arguments F x must stay as
they are and which may move. This is a least-distance problem, which Lawson and Hanson's method
solves by non-negative least squares.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import nnls

from ..geometry.factorisations import Elimination, is_small, split_directions
from ..geometry.kernels import Matrix, max_norm
from .affine import Affine, Role, Unknown, Values, total_size, unstacked
from .blocks import Square
from .losses import Box, Maximum, Norm, Perspective
from .reduction import Multipliers
from .structure import Structure

# A multiplier within this share of its box's size from a bound counts as being at it.
NEARNESS = (1e-6, 1e-9)
OTHER_WEIGHT = 1e-3  # in the norm, of the variables that are no part of a plane


def may_tie(structure: Structure) -> bool:
    """Whether some w has entries on which the objective is not strictly convex."""
    strict = {
        argument.part.unknown
        for block in structure.blocks_of(Norm | Perspective)
        for argument in block.arguments
        if argument.is_plain
    }
    return any(np.min(structure.ridges[w]) <= 0 for w in structure.spaces if w not in strict)


def least_norm(structure: Structure, values: Values, multipliers: Multipliers) -> Iterator[Values]:
    """For an explicit structure and a solution of it. The certificate judges each candidate.

    All optima share the values under strictly convex terms. A piecewise-linear loss keeps an
    argument at its kink where the multiplier is inside its box, and otherwise on one side of it.
    """
    point, unknowns = structure.point(values), structure.unknowns
    x = np.concatenate([values[unknown] for unknown in unknowns])
    height = total_size(structure.arguments())
    small = is_small((height, len(x))) or not _has_sparse_columns(structure)

    def columns(argument: Affine) -> Matrix:
        return argument.columns(unknowns) if small else argument.sparse_columns(unknowns)

    def stacked(blocks: list[Matrix]) -> Matrix:
        return np.vstack(blocks) if small else sparse.vstack(blocks, format="csr")

    squared = [columns(Affine(0))]
    for square in map(Square.rooted, structure.squares):
        live = np.zeros(square.argument.size) + square.weight.value != 0
        squared.append(columns(square.argument)[live])
    fixed = stacked(squared)
    if fixed.shape[0] >= len(x) and not _null_space(fixed).size:
        yield values
        return
    for nearness in NEARNESS:
        # Each row of F, with the least and the most by which a step may change it.
        rows, changes = [fixed], [np.zeros((2, fixed.shape[0]))]
        for block, given in zip(structure.blocks, multipliers):
            loss, t = block.loss, [argument.at(point) for argument in block.arguments]
            if isinstance(loss, Maximum):
                # The pieces with multipliers stay equal, and the others stay below them.
                F = np.array([piece.columns(unknowns) for piece in block.arguments])
                top = np.argmax(given, axis=0), np.arange(loss.size)
                active, room = np.array(given) > nearness * loss.w, np.array(t)[top] - t
                low = np.where(active & (loss.w > 0), 0, -np.inf)
                high = np.where(loss.w > 0, ~active * room, np.inf)
                rows += list(F - F[top])
                changes += map(np.array, zip(low, high))
                continue
            rows += map(columns, block.arguments)
            if isinstance(loss, Box):
                changes.append(interval(loss.table, given[0], nearness) - t[0])
            else:
                changes.append(np.zeros((2, sum(map(len, t)))))
        F, (low, high) = stacked(rows), np.hstack(changes)
        null = _null_space(_normalised(F[low == high]))
        yield unstacked(shortest(x, norm_weights(unknowns), null, F, low, high), unknowns)


def norm_weights(unknowns: list[Unknown]) -> np.ndarray:
    """The weight of each entry of the stacked unknowns in the norm that breaks ties."""
    weights = [OTHER_WEIGHT if x.role is Role.OTHER else 1 for x in unknowns]
    return np.repeat(weights, [x.size for x in unknowns])


def _has_sparse_columns(structure: Structure) -> bool:
    """Whether a vector of unknowns has a sparse coefficient outside the squares, as a slack has."""
    return any(
        part.unknown.size > 1 and (part.matrix is None or sparse.issparse(part.matrix.value))
        for argument in structure.block_arguments
        for part in argument.parts
    )


def _null_space(rows: Matrix) -> np.ndarray:
    return Elimination(rows).null_space() if sparse.issparse(rows) else split_directions(rows)[1]


def _normalised(rows: Matrix) -> Matrix:
    """The rows that are not zero, each scaled to length 1."""
    lengths = np.sqrt((rows * rows).sum(axis=1))
    return sparse.diags_array(1 / lengths[lengths > 0]) @ rows[lengths > 0]


def interval(box: np.ndarray, a: np.ndarray, nearness: float) -> np.ndarray:
    """The values of t for which `a` is a subgradient of the loss with this `Box.table`."""
    low, high, curvature, epsilon = box
    finite = np.isfinite(high - low)
    # An open box has no size of its own, and at an optimum of zero its multipliers are all noise.
    near = nearness * np.where(finite, high - low, max(max_norm(a), 1.0))
    a = np.where(a <= low + near, low, np.where(a >= high - near, high, a))
    zero = np.abs(a) <= near
    lowest = np.where(a == low, -np.inf, curvature * a + np.where(zero, -1, np.sign(a)) * epsilon)
    highest = np.where(a == high, np.inf, curvature * a + np.where(zero, 1, np.sign(a)) * epsilon)
    return np.array([lowest, highest])


def shortest(
    x: np.ndarray,
    weights: np.ndarray,
    null: np.ndarray,
    F: Matrix,
    low: np.ndarray,
    high: np.ndarray,
) -> np.ndarray:
    """The x + d of least weighted norm, with d in the span of `null` and low <= F d <= high.

    `null` must keep the rows with low == high. Limits that would forbid d = 0 count as 0.
    """
    if not null.size:
        return x
    Q = linalg.qr(null * weights[:, None], mode="economic")[0]
    basis, start = Q / weights[:, None], Q.T @ (weights * x)
    limits = np.r_[high, -low]
    sides = np.flatnonzero(np.tile(low < high, 2) & np.isfinite(limits))
    G, room = F[sides % len(low)], np.maximum(limits[sides], 0)
    # With d = basis (u - start), this is the least |u| subject to M u <= h.
    M = G @ basis
    M[sides >= len(low)] *= -1
    lengths = np.linalg.norm(M, axis=1)
    live = lengths > 1e-12 * np.sqrt((G * G) @ weights**-2.0)
    M, h = M[live] / lengths[live, None], (room + M @ start)[live] / lengths[live]
    u, scale = np.zeros(len(start)), -h.min(initial=0)
    for _ in range(2 if scale > 0 else 0):  # Lawson and Hanson's method is most exact at |u| = 1
        system, target = -np.vstack([M.T, h / scale]), np.eye(1, len(u) + 1, len(u))[0]
        residual = system @ nnls(system, target, maxiter=30 * len(h))[0] - target
        if residual[-1] == 0:
            return x
        u = -scale * residual[:-1] / residual[-1]
        scale = float(np.linalg.norm(u))
    return x + basis @ (u - start)
