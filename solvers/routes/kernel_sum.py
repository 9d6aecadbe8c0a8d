"""Recognise LpMKL's objective, of which LapSVM's is the case of one kernel, in a structure."""

from dataclasses import dataclass
from math import inf

import numpy as np
from scipy import sparse

from ...analysis.affine import Affine
from ...analysis.losses.box import Box
from ...analysis.losses.norms import Norm
from ...analysis.structure import Structure
from ...analysis.unknowns import Role, Unknown
from ...geometry.kernels import Matrix


@dataclass(frozen=True)
class KernelSum:
    """`scale` times  min over |mu|_p <= 1 of  sum_j |w_j|^2 / 2 mu_j + loss + f'Mf / 2.

    f = sum_j Phi_j w_j + b, and the loss is sum(cost * pos(1 - y f)), or the same with squares.
    `y` and `cost` have an entry for every row of the spaces, which is 0 outside `rows`.
    """

    vectors: list[Unknown]
    bias: Unknown | None
    p: float
    rows: np.ndarray
    y: np.ndarray
    cost: np.ndarray
    squared: bool
    M: Matrix
    scale: float


def kernel_sum(structure: Structure) -> KernelSum | None:
    vectors = [x for x in structure.unknowns if x.role is Role.NORMAL]
    biases = [x for x in structure.unknowns if x.role is not Role.NORMAL]
    hinges = [block for block in structure.blocks if not isinstance(block.loss, Norm)]
    if structure.unsupported or structure.linear or structure.invariant != set(vectors):
        return None
    if len(hinges) != 1 or len(biases) > 1:
        return None
    loss, argument = hinges[0].loss, hinges[0].argument
    penalty, summed = _penalty(structure, vectors), _summed(argument, vectors, biases)
    if not isinstance(loss, Box) or not penalty or not summed:
        return None
    p, scale = penalty
    rows, signs = summed
    low, high, curvature, epsilon = loss.table
    squared = bool(curvature.any())
    if low.any() or epsilon.any() or np.any(np.isinf(high) != squared) or np.any(abs(signs) != 1):
        return None
    n_rows = structure.spaces[vectors[0]].n_rows
    M = _manifold(structure, vectors, n_rows)
    if np.any(argument.offset.value != 1) or M is None:
        return None
    y, cost = np.zeros((2, n_rows))
    y[rows], cost[rows] = -signs, (0.5 / curvature if squared else high) / scale
    return KernelSum(vectors, next(iter(biases), None), p, rows, y, cost, squared, M / scale, scale)


def _penalty(structure: Structure, vectors: list[Unknown]) -> tuple[float, float] | None:
    """p and the scale."""
    norms = [block for block in structure.blocks if isinstance(block.loss, Norm)]
    ridges = {float(np.max(structure.ridges[w])) for w in vectors}
    if any(np.any(ridge) for x, ridge in structure.ridges.items() if x not in vectors):
        return None
    if not norms:
        return (inf, min(ridges)) if len(ridges) == 1 and min(ridges) > 0 else None
    loss, arguments = norms[0].loss, norms[0].arguments
    assert isinstance(loss, Norm)
    plain = all(structure.is_radial(a) and a.parts[0].scale.value == 1 for a in arguments)
    if len(norms) > 1 or any(ridges) or loss.power != 2 or loss.q >= 2 or not plain:
        return None
    if sorted(a.parts[0].unknown.order for a in arguments) != sorted(w.order for w in vectors):
        return None
    return float(loss.q / (2 - loss.q)), 2 * loss.weight.value


def _summed(
    argument: Affine, vectors: list[Unknown], biases: list[Unknown]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows and the s of an argument s * (sum_j Phi_j w_j + b) + offset."""
    parts = [part for part in argument.parts if part.unknown in vectors]
    if len(parts) != len(vectors) or len(argument.unknowns) != len(vectors) + len(biases):
        return None
    first = parts[0].rows if parts else None
    if first is None:
        return None
    signs = np.zeros(argument.size) + parts[0].scale.value
    for scale, matrix, rows, _ in parts:
        if rows is None or matrix is not None or np.any(scale.value != signs):
            return None
        if not np.array_equal(rows.index, first.index):
            return None
    if biases and np.any(argument.columns(biases)[:, 0] != signs):
        return None
    return first.index, signs


def _manifold(structure: Structure, vectors: list[Unknown], n_rows: int) -> Matrix | None:
    M = sparse.csr_array((n_rows, n_rows))
    for square in structure.squares:
        if square.is_ridge:
            continue
        summed = _summed(square.argument, vectors, [])
        if square.graph is None or summed is None or square.weight.lowest < 0:
            return None
        if np.any(summed[1] != 1) or np.any(square.argument.offset.value):
            return None
        M = M + 2 * square.weight.value * square.graph.L
    return M
