"""How the outputs of one w on its rows enter a stack of affine arguments."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...analysis.unknowns import Unknown
from ...geometry.kernels import Matrix
from .losses import Stack

FULL = 0.05  # the share of entries above which a dense product is quicker than a sparse one


class OutputMap(NamedTuple):
    """The map from the outputs f to the stack: its entries `places` are `weights @ f[rows]`.

    If `weights` is a vector, it stands for a diagonal matrix.
    """

    places: np.ndarray
    rows: np.ndarray
    weights: Matrix

    def times(self, f: np.ndarray) -> np.ndarray:
        """The entries `places`, for a vector f or for each column of a matrix."""
        chosen = f[self.rows]
        return (self.weights * chosen.T).T if self.weights.ndim == 1 else self.weights @ chosen

    def transposed_times(self, a: np.ndarray, n_rows: int) -> np.ndarray:
        """The g with g'f = a'(the stack) for all outputs f."""
        chosen = a[self.places]
        by_row = self.weights * chosen if self.weights.ndim == 1 else chosen @ self.weights
        return np.bincount(self.rows, by_row, n_rows)

    def inner_products(self, gram: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        block = gram(self.rows, self.rows)
        if self.weights.ndim == 2:
            is_full = self.weights.nnz > FULL * np.prod(self.weights.shape)
            weights = self.weights.toarray() if is_full else self.weights
            return weights @ (weights @ block).T
        block *= self.weights
        block *= self.weights[:, None]
        return block

    def single_outputs(self, wanted: np.ndarray) -> "OutputMap | None":
        """The map to the entries that `wanted` marks, if none of them has more than one output."""
        kept = np.flatnonzero(wanted[self.places])
        weights = sparse.diags_array(self.weights) if self.weights.ndim == 1 else self.weights
        entries = sparse.coo_array(sparse.csr_array(weights)[kept])
        entries.eliminate_zeros()
        if np.any(np.diff(entries.row) == 0):
            return None
        return OutputMap(self.places[kept[entries.row]], self.rows[entries.col], entries.data)

    def among(self, chosen: np.ndarray) -> "OutputMap":
        """The map to the `chosen` entries alone, which are in ascending order."""
        kept = np.flatnonzero(np.isin(self.places, chosen))
        places, weights = np.searchsorted(chosen, self.places[kept]), self.weights[kept]
        if weights.ndim == 1:
            return OutputMap(places, self.rows[kept], weights)
        if np.all(np.diff(weights.indptr) == 1):  # one output for each entry
            live = weights.data != 0
            live |= live.mean() > 0.5 if len(live) else False  # scattered places are slow to fill
            return OutputMap(places[live], self.rows[weights.indices[live]], weights.data[live])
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
