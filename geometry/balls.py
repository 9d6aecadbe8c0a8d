"""Granular balls: split the rows by 2-means until each part is nearly of one class."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length

from .kernels import dense
from .memory import require_memory

MOST_STEPS = 20  # of 2-means, for one split


def granular_balls(
    X: Any, y: ArrayLike, purity: float = 1.0, min_size: int = 1, *, members: bool = False
) -> tuple[Any, ...]:
    """Cover the labelled rows with balls, and return their `(centres, labels, radii)`.

    A ball's label is its commonest class, and its radius the mean distance of its rows from their
    mean. Nothing is random: 2-means starts from the commonest class against the rest.

    Parameters
    ----------
    X, y : array-like
        A row whose label is NaN or None is left out.
    purity : float
        A ball is split while its commonest class has a smaller share, unless its rows are equal.
    min_size : int
        Balls of fewer rows are dropped, so a class may be left without any.
    members : bool
        Also return a list with the positions of each ball's rows.

    Examples
    --------
    >>> from twinview import granular_balls
    >>> granular_balls([[0], [2], [7], [8]], ["a", "a", "b", "b"])[2].tolist()
    [1.0, 0.5]
    """
    if not 0 < purity <= 1:
        raise ValueError(f"purity must be above 0 and at most 1, got {purity!r}.")
    X, y = check_array(X, accept_sparse=True, dtype=float), np.asarray(y)
    check_consistent_length(X, y)
    require_memory(3 * X.shape[0] * X.shape[1], X.shape[0], "fewer columns: centres are dense")
    X, (codes, classes) = dense(X), pd.factorize(y, sort=True)
    waiting, balls, labels = [np.flatnonzero(codes >= 0)], [], []
    while waiting:
        rows = waiting.pop()
        label = np.bincount(codes[rows]).argmax()
        agrees = codes[rows] == label
        side = _two_means(X[rows], agrees) if agrees.mean() < purity else None
        if side is not None:
            waiting += [rows[~side], rows[side]]
        elif len(rows) >= min_size:
            balls.append(rows)
            labels.append(label)
    centres = np.reshape([X[rows].mean(axis=0) for rows in balls], (-1, X.shape[1]))
    radii = [np.linalg.norm(X[rows] - c, axis=1).mean() for rows, c in zip(balls, centres)]
    found = centres, classes[labels], np.array(radii)
    return (*found, balls) if members else found


def _two_means(X: np.ndarray, start: np.ndarray) -> np.ndarray | None:
    """A mask of one part, by Lloyd's method. None if all the rows are equal."""
    side = start
    for _ in range(MOST_STEPS):
        first, second = X[side].mean(axis=0), X[~side].mean(axis=0)
        nearer = (X - (first + second) / 2) @ (first - second) > 0
        if np.all(nearer == nearer[0]):  # the two means coincide, so part off an outermost row
            outermost = np.linalg.norm(X - first, axis=1).argmax()
            nearer = np.all(X[outermost] == X, axis=1)
        if nearer.all():
            return None
        if np.array_equal(nearer, side):
            break
        side = nearer
    return side
