"""Approximate nearest neighbours, from a Faiss index of cells with quantised rows.

Each row is compared with the rows of a fixed number of cells of a fixed size, so the time grows
about linearly.
"""

from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ..errors import warn
from .kernels import euclidean

CELL_ROWS, CELLS_SEARCHED = 500, 48
SHORTLIST = 3  # candidates per neighbour, whose distances are then computed in full
MOST_CODES = 64  # columns that each get a code of their own; beyond this, pairs share one
BATCH = 2**13  # rows at a time, so that Ctrl-C gets through
SAMPLE = 200  # rows on which the recall is measured
RECALL_LOST, LOW_RECALL = 0.02, 0.9


def approximate_neighbours(X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The exact distances to k near rows of each centred row, and their indices.

    If fewer than k are found, the row's own index fills the remaining places.
    """
    try:
        import faiss
    except ImportError:
        message = "neighbor_search='approximate' needs Faiss: pip install faiss-cpu"
        raise ValueError(message) from None
    n, width = len(X), X.shape[1] + X.shape[1] % 2
    rows = np.zeros((n, width), dtype=np.float32)
    # An outlier moves the mean, and single precision would then lose the other rows' digits.
    rows[:, : X.shape[1]] = (X - np.median(X[:: 1 + n // BATCH], axis=0)) / (np.abs(X).max() or 1)
    sample = np.random.default_rng(0).permutation(n)[:SAMPLE]
    batches = gen_batches(len(sample), 1 + 2**22 // n)
    radii = np.vstack([np.partition(euclidean(X[sample[b]], X), k)[:, [k]] for b in batches])

    def built(encoding: str) -> Any:
        index = faiss.index_factory(width, f"IVF{n // CELL_ROWS},{encoding}")
        cells = faiss.extract_index_ivf(index)
        cells.nprobe, cells.cp.max_points_per_centroid, cells.cp.niter = CELLS_SEARCHED, 64, 8
        index.train(rows)
        index.add(rows)
        return index

    def recall(index: Any) -> float:
        return float(np.mean(_search(index, X, rows, sample, k)[0] <= radii * (1 + 1e-6)))

    # The quick codes share one 8-bit scale, which outliers and heavy tails make too coarse.
    index = built(f"PQ{width if width <= MOST_CODES else width // 2}x4fs,RFlat")
    index.k_factor = SHORTLIST
    found = recall(index)
    if found < 1 - RECALL_LOST:
        uncoded = built("Flat")
        if recall(uncoded) > found + RECALL_LOST:
            index, found = uncoded, recall(uncoded)
    if found < LOW_RECALL:
        warn(
            f"neighbor_search='approximate' found only {found:.0%} of the true neighbours of "
            f"{len(sample)} sampled rows. Use neighbor_search='exact', or reduce the columns first."
        )
    cells = faiss.extract_index_ivf(index).quantizer
    order = np.argsort(cells.assign(rows, 1)[:, 0])  # near rows read the same cells
    lengths, near = np.empty((n, k)), np.empty((n, k), dtype=int)
    for batch in gen_batches(n, BATCH):
        lengths[order[batch]], near[order[batch]] = _search(index, X, rows, order[batch], k)
    return lengths, near


def _search(
    index: Any, X: np.ndarray, rows: np.ndarray, own: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    found = index.search(rows[own], k + 1)[1]
    found = np.where(found < 0, own[:, None], found)
    others_first = np.argsort(found == own[:, None], axis=1, kind="stable")[:, :k]
    near = np.take_along_axis(found, others_first, axis=1)
    return np.column_stack([np.linalg.norm(X[j] - X[own], axis=1) for j in near.T]), near
