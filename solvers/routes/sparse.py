"""Solve a primal on sparse columns without a dense copy of them, or of their Gram matrix."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ...analysis.affine import Affine
from ...analysis.losses.box import Box
from ...analysis.losses.coefficients import INFINITY, ONE
from ...analysis.structure import Structure
from ...geometry.spaces import Columns, Space
from ..algorithms.coordinate_ascent import coordinate_ascent
from ..algorithms.newton import newton
from ..algorithms.qp import QP, Factor
from .base import Attempt, ConvexProblem
from .losses import linear_slope, smooth_losses, spans_of, stacked_box, unweighted
from .penalties import coefficients

DENSE_UP_TO = 2000**2  # entries of the features or of their Gram matrix, whichever is smaller
DENSITY = 0.1
MOST_FREE = 20  # entries without a ridge, such as biases
SWEEPS = 6000


class Sparse:
    name = "sparse"

    def refusal(self, instance: ConvexProblem) -> str | None:
        structure = instance.structure
        if any(map(_is_large_and_sparse, structure.spaces.values())):
            columns = all(isinstance(space, Columns) for space in structure.spaces.values())
            losses = structure.is_quadratic or smooth_losses(structure)
            few = np.count_nonzero(_ridges(structure) <= 0) <= MOST_FREE
            if columns and losses and few and not structure.is_indefinite:
                return None
        return "takes large sparse views with a ridge on each w"

    def attempts(self, instance: ConvexProblem) -> Iterator[Attempt]:
        """Each square but the ridges counts as one more loss, so Z stays as sparse as the data."""
        structure, tol, report = instance.structure, instance.settings.tol, instance.settings.report
        squared = [unweighted(square) for square in structure.squares if not square.is_ridge]
        arguments = [block.argument for block in structure.blocks] + squared
        if not arguments:
            return
        squares = [Box("squared", each.size, -INFINITY, INFINITY, ONE) for each in squared]
        ridges, spans = _ridges(structure), spans_of(each.size for each in arguments)
        scale, free = 1 / np.sqrt(np.where(ridges > 0, ridges, np.inf)), np.flatnonzero(ridges <= 0)
        qp = _qp(structure, arguments, scale, free)
        if structure.is_quadratic:
            answers = coordinate_ascent(qp, stacked_box(structure, squares), tol, SWEEPS, report)
        else:
            answers = newton(qp, list(zip(spans, smooth_losses(structure) + squares)), tol, report)
        entries = dict(zip(structure.unknowns, spans_of(x.size for x in structure.unknowns)))
        for a, nu, z in answers:
            assert z is not None
            stacked = scale * z
            stacked[free] = nu
            point = structure.point({x: stacked[own] for x, own in entries.items()})
            yield Attempt("fast", point, [[a[span]] for span in spans[: len(structure.blocks)]])


def _is_large_and_sparse(space: Space) -> bool:
    if not isinstance(space, Columns) or not space.is_sparse:
        return False
    n, d = space.n_rows, space.size
    return n * min(n, d) > DENSE_UP_TO and space.matrix.nnz < DENSITY * n * d


def _ridges(structure: Structure) -> np.ndarray:
    return np.concatenate([np.zeros(x.size) + structure.ridges[x] for x in structure.unknowns])


def _qp(
    structure: Structure, arguments: list[Affine], scale: np.ndarray, free: np.ndarray
) -> QP[Factor]:
    """The unknowns are scale * z, so that the ridges are |z|^2 / 2. The `free` entries are nu."""
    T = sparse.vstack([coefficients(structure, each) for each in arguments], format="csr")
    Z = sparse.csr_array((T.data * scale[T.indices], T.indices, T.indptr), T.shape)
    f = np.concatenate([np.zeros(each.size) + each.offset.value for each in arguments])
    slope = linear_slope(structure)
    constant = float(np.sum(structure.constant.value))
    return QP(Factor.of(Z, scale * slope), f, T[:, free].toarray(), -slope[free], constant)
