"""A seeded shuffle that follows what the rows hold, and not where they stand in the table."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms

from .kernels import Matrix, centred

# Distances that differ by less than this share are equal but for rounding.
TIE = 1e-9


def shuffled_rows(
    views: Sequence[Matrix],
    random_state: int | np.random.RandomState | None = 0,
    are_distances: bool = False,
    ties: np.ndarray | None = None,
) -> np.ndarray:
    """The positions of all rows, in a random order that is the same however they were listed.

    Before the shuffle, the rows are sorted by their mean squared distance from all rows, which
    ignores the origin, the unit and the order of the columns. A second mean, weighted by the first,
    tells most equally remote rows apart, and `ties`, or else a fixed projection, sorts the rest.
    """
    n = views[0].shape[0]
    views = views if are_distances else [centred(X, X) for X in views]
    remoteness = np.ones(n)
    for _ in range(2):
        weights = np.sqrt(remoteness) / np.sqrt(remoteness).sum()
        squares = (X**2 @ weights if are_distances else _mean_squares(X, weights) for X in views)
        remoteness = np.ones(n) + sum(each / (each.mean() or 1) for each in squares)
    order = np.argsort(remoteness)
    ranks = np.cumsum(np.diff(remoteness[order], prepend=0) > TIE * remoteness[order])
    if ties is None:
        ties = np.sum([X @ np.cos(np.arange(X.shape[1])) for X in views], axis=0)
    order = order[np.lexsort((order, ties[order], ranks))]
    return check_random_state(random_state).permutation(order)


def _mean_squares(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of each row's squared distances to all rows."""
    squares = row_norms(X, squared=True)
    return squares - 2 * (X @ (weights @ X)) + weights @ squares
