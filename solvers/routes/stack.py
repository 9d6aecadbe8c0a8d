"""A structure's losses, stacked one under another, which is how the algorithms take them:

    losses(t),   t = f + Tx,   with one multiplier for each entry of t

A square or the linear terms join the stack as further losses. The columns of T are dense or sparse
for unknowns with coordinates. A w that is known by its outputs has an `OutputMap` in their place.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...analysis.affine import INFINITY, ONE, Affine, Coefficient, Unknown, spans_of, total_size
from ...analysis.blocks import Block, Square, box_block
from ...analysis.losses import Box, Loss, Maximum
from ...analysis.reduction import Multipliers
from ...analysis.structure import Structure
from ...geometry.kernels import Matrix

FULL = 0.05  # the share of entries above which a dense product is quicker than a sparse one


class Stack:
    """The arguments of some blocks as one vector t = f + Tx, with a multiplier for each entry."""

    def __init__(self, blocks: Iterable[Block], squares: Iterable[Square] = ()) -> None:
        """Each of the `squares` counts as one more loss, after the blocks."""
        self.blocks = [*blocks, *map(_as_loss, squares)]
        self.arguments = [argument for block in self.blocks for argument in block.arguments]
        self.spans = spans_of(argument.size for argument in self.arguments)
        self.size = total_size(self.arguments)
        spans = spans_of(total_size(block.arguments) for block in self.blocks)
        self.losses = [(span, block.loss) for span, block in zip(spans, self.blocks)]

    def offsets(self) -> np.ndarray:
        """f."""
        return np.concatenate([[], *(argument.offsets for argument in self.arguments)])

    def columns(self, unknowns: Sequence[Unknown]) -> np.ndarray:
        """The columns of T for these unknowns, which must have no view."""
        T = np.zeros((self.size, total_size(unknowns)))
        for span, argument in zip(self.spans, self.arguments):
            if any(map(argument.has, unknowns)):
                T[span] = argument.columns(unknowns)
        return T

    def sparse_columns(self, unknowns: Sequence[Unknown]) -> sparse.csr_array:
        """The columns of T for any unknowns, in the features that the primal sees."""
        return sparse.vstack([x.sparse_columns(unknowns) for x in self.arguments], format="csr")

    def box(self) -> np.ndarray:
        """The piecewise losses, as `algorithms/qp.py` holds them. It is zero for any other."""
        box = np.zeros((4, self.size))
        for span, loss in self.losses:
            if isinstance(loss, Box):
                box[:, span] = loss.table
            elif isinstance(loss, Maximum):
                box[1, span].reshape(-1, loss.size)[:, loss.w > 0] = np.inf
        return box

    def smooth_losses(self) -> list[tuple[slice, Loss]]:
        """Each loss that Newton's method can take, with its span."""
        return [(span, g) for span, g in self.losses if g.is_smooth]

    def by_block(self, a: np.ndarray) -> Multipliers:
        """The multipliers of each argument of each block."""
        spans = iter(self.spans)
        return [[a[next(spans)] for _ in block.arguments] for block in self.blocks]


def is_smooth(structure: Structure) -> bool:
    """Whether there are losses, and Newton's method can take them all."""
    return bool(structure.blocks) and all(block.loss.is_smooth for block in structure.blocks)


def _as_loss(square: Square) -> Block:
    """The same term as the loss |t|^2 / 2. Its weight and the root of its matrix go into t."""
    argument, twice = square.rooted().argument, 2 * square.weight.value
    if not square.weight.is_scalar or twice != 1:
        argument = argument.times(Coefficient(twice**0.5))
    return box_block("squared", argument, -INFINITY, INFINITY, ONE)


def linear_loss(structure: Structure) -> list[Block]:
    """The linear terms, if there are any, as one loss whose multiplier is fixed at 1."""
    total = Affine(1)
    for each in structure.linear:
        total = total.plus(each.argument.mapped(Coefficient(each.multipliers[None, :])))
    return [box_block("linear", total, ONE, ONE)] if structure.linear else []


class OutputMap(NamedTuple):
    """The map from the outputs f to the stack: its entries `places` are `weights @ f[rows]`.

    If `weights` is a vector, it stands for a diagonal matrix.
    """

    places: np.ndarray
    rows: np.ndarray
    weights: Matrix

    def times(self, f: np.ndarray) -> np.ndarray:
        """The entries `places`, for a vector f or for each column of a matrix."""
        return self._weighted(f[self.rows])

    def transposed_times(self, a: np.ndarray, n_rows: int) -> np.ndarray:
        """The g with g'f = a'(the stack) for all outputs f."""
        chosen = a[self.places]
        by_row = self.weights * chosen if self.weights.ndim == 1 else chosen @ self.weights
        return np.bincount(self.rows, by_row, n_rows)

    def inner_products(
        self, other: "OutputMap", gram: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """W K V', for the weights W and V of both maps and the kernel whose blocks `gram` gives."""
        return other._weighted(self._weighted(gram(self.rows, other.rows)).T).T

    def _weighted(self, chosen: np.ndarray) -> np.ndarray:
        """The weights times the outputs of `rows`, which it may overwrite."""
        if self.weights.ndim == 1:
            return np.multiply(chosen.T, self.weights, out=chosen.T).T
        is_full = chosen.ndim == 2 and self.weights.nnz > FULL * np.prod(self.weights.shape)
        return (self.weights.toarray() if is_full else self.weights) @ chosen

    def among(self, chosen: np.ndarray) -> "OutputMap":
        """The map to the `chosen` entries alone, which are in ascending order."""
        kept = np.flatnonzero(np.isin(self.places, chosen))
        places, weights = np.searchsorted(chosen, self.places[kept]), self.weights[kept]
        if weights.ndim == 1:
            return OutputMap(places, self.rows[kept], weights)
        weights.eliminate_zeros()
        counts = np.diff(weights.indptr)
        if np.all(counts <= 1):  # no entry has more than one output
            return OutputMap(places[counts > 0], self.rows[weights.indices], weights.data)
        used = np.unique(weights.indices)
        return OutputMap(places, self.rows[used], weights[:, used])


def output_map(stack: Stack, w: Unknown) -> OutputMap:
    """Every part with w must have rows."""
    found = [
        (span.start, argument.size, part)
        for argument, span in zip(stack.arguments, stack.spans)
        for part in argument.parts_in(w)
    ]
    none = [np.zeros(0, dtype=int)]
    places = np.concatenate(none + [np.arange(start, start + size) for start, size, _ in found])
    rows = np.concatenate(none + [part.rows.index for *_, part in found if part.rows is not None])
    scale = np.concatenate(none + [np.full(size, p.scale.value, float) for _, size, p in found])
    alone = len({start for start, *_ in found}) == len(found)
    if alone and all(part.matrix is None for *_, part in found):
        return OutputMap(places, rows, scale)
    blocks = [sparse.eye_array(n) if p.matrix is None else p.matrix.value for _, n, p in found]
    places, merged = np.unique(places, return_inverse=True)
    rows, shared = np.unique(rows, return_inverse=True)
    each = sparse.block_diag([sparse.coo_array(block) for block in blocks], format="coo")
    entries = (each.data * scale[each.row], (merged[each.row], shared[each.col]))
    return OutputMap(places, rows, sparse.csr_array(entries, shape=(len(places), len(rows))))
