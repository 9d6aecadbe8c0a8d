"""Distances between training rows in a feature space, from small tiles of its Gram matrix."""

import numpy as np
from sklearn.utils.extmath import row_norms

from .maps import Centred
from .ordering import TIE
from .spaces import Columns, Space

TILE = 384  # rows and columns, so that a tile stays in the cache


def _tiles(count: int) -> list[slice]:
    return [slice(start, start + TILE) for start in range(0, count, TILE)]


def squared_lengths(space: Space, rows: np.ndarray) -> np.ndarray:
    """The diagonal of `space.gram`. With landmarks, it is that of the projected rows."""
    if isinstance(space, Columns):
        return row_norms(space.matrix, squared=True)[rows]
    return space.diagonal()[rows]


def _centred(space: Space) -> Space:
    """Far from the origin, inner products would lose the digits that tell near rows apart."""
    return Centred(space) if isinstance(space, Columns) else space


def distances_to_mean(space: Space, rows: np.ndarray) -> np.ndarray:
    """From each of these rows to their mean."""
    space = _centred(space)
    mean = space.pull(np.bincount(rows, minlength=space.n_rows) / len(rows))
    products = space.outputs(mean)[rows]
    return np.sqrt(np.maximum(squared_lengths(space, rows) - 2 * products + products.mean(), 0))


def count_near(space: Space, rows: np.ndarray, others: np.ndarray, radius: float) -> np.ndarray:
    """For each of `rows`, the number of `others` at a distance of at most `radius`."""
    space, radius = _centred(space), radius * (1 + TIE)
    mine, theirs = squared_lengths(space, rows), squared_lengths(space, others)
    counts = np.zeros(len(rows), dtype=int)
    my_order, their_order = np.argsort(mine), np.argsort(theirs)
    lengths = np.sqrt(np.abs(theirs[their_order]))
    for down in (my_order[tile] for tile in _tiles(len(rows))):
        # Two rows whose lengths differ by more than the radius cannot be near each other.
        shortest, longest = np.sqrt(np.abs(mine[down[[0, -1]]]))
        reach = radius + 1e-6 * longest  # with room for rounding
        start = np.searchsorted(lengths, shortest - reach)
        candidates = their_order[start : np.searchsorted(lengths, longest + reach, "right")]
        # |x - y|^2 <= r^2 is x'y - |y|^2 / 2 >= (|x|^2 - r^2) / 2.
        least = (mine[down, None] - radius**2) / 2
        for across in (candidates[tile] for tile in _tiles(len(candidates))):
            near = space.gram(rows[down], others[across]) - theirs[across] / 2 >= least
            if near.any():
                counts[down] += near.sum(axis=1, dtype=np.int16)
    return counts
