"""Approximate nearest neighbours, from a Faiss index of cells with quantised rows.

Each row is compared with the rows of a fixed number of cells of a fixed size, so the time grows
about linearly.
"""

from typing import Any

import numpy as np
from sklearn.utils import gen_batches

CELL_ROWS, CELLS_SEARCHED = 500, 48
SHORTLIST = 3  # candidates per neighbour, whose distances are then computed in full
MOST_CODES = 64  # columns that each get a code of their own; beyond this, pairs share one
BATCH = 2**13  # rows at a time, so that Ctrl-C gets through


def approximate_neighbours(X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The exact distances to k near rows of each centred row, and their places.

    Where fewer are found, the row itself stands for the rest.
    """
    try:
        import faiss
    except ImportError:
        message = "neighbor_search='approximate' needs Faiss: pip install faiss-cpu"
        raise ValueError(message) from None
    n, width = len(X), X.shape[1] + X.shape[1] % 2
    rows = np.zeros((n, width), dtype=np.float32)
    rows[:, : X.shape[1]] = X / (np.abs(X).max() or 1.0)
    codes = width if width <= MOST_CODES else width // 2
    index: Any = faiss.index_factory(width, f"IVF{n // CELL_ROWS},PQ{codes}x4fs,RFlat")
    cells = faiss.extract_index_ivf(index)
    cells.nprobe, index.k_factor = CELLS_SEARCHED, SHORTLIST
    cells.cp.max_points_per_centroid, cells.cp.niter = 64, 8
    index.train(rows)
    index.add(rows)
    order = np.argsort(cells.quantizer.assign(rows, 1)[:, 0])  # near rows read the same cells
    lengths, near = np.empty((n, k)), np.empty((n, k), dtype=int)
    for batch in gen_batches(n, BATCH):
        own = order[batch]
        found = index.search(rows[own], k + 1)[1]
        found = np.where(found < 0, own[:, None], found)
        others_first = np.argsort(found == own[:, None], axis=1, kind="stable")[:, :k]
        near[own] = np.take_along_axis(found, others_first, axis=1)
        for j in range(k):
            lengths[own, j] = np.linalg.norm(X[near[own, j]] - X[own], axis=1)
    return lengths, near
