"""Loops that numba compiles: an exponential, and the search for neighbours among all pairs.

Importing numba takes about half a second, so import this module only where it is used.
"""

from collections.abc import Callable
from contextlib import suppress
from math import factorial
from pickle import UnpicklingError
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

LOG2_E, LN2_HIGH, LN2_LOW = 1.4426950408889634, 0.6931471803691238, 1.9082149292705877e-10
ROUNDING = 1.5 * 2.0**52  # adding it leaves the nearest integer in the last bits
SERIES = tuple(1 / factorial(k) for k in range(13, -1, -1))
UNDERFLOW = -708.0

TILE = 256  # rows, so that their distances to as many others stay in the processor's cache


class _OptionalCache(FunctionCache):
    """numba's disk cache, for which a damaged file or a full disk only means compiling again."""

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise any error
            with suppress(OSError):
                self.flush()  # empties the index, so that the next save can replace the file
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(sig, data)


def compiled(*fastmath: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that compiles a function, and keeps the machine code on disk if it can."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        dispatcher: Any = numba.njit(
            function, nogil=True, fastmath=set(fastmath), error_model="numpy"
        )
        with suppress(RuntimeError):  # no folder can be written
            dispatcher._cache = _OptionalCache(function)  # as cache=True does with its own class
        return dispatcher

    return decorate


# NumPy vectorises its exponential in double precision only with AVX-512.


@compiled("contract")
def decay(x: np.ndarray) -> None:
    """Replace a vector x by exp(min(x, 0)), as 2^k exp(r) with |r| <= ln(2) / 2."""
    for i in range(len(x)):
        t = 0.0 if x[i] > 0 else x[i]
        shifted = t * LOG2_E + ROUNDING
        k = shifted - ROUNDING
        r = t - k * LN2_HIGH - k * LN2_LOW
        total = 0.0
        for coefficient in SERIES:
            total = total * r + coefficient
        power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
        x[i] = 0.0 if t < UNDERFLOW else total * power


# The exact nearest neighbours of many dense rows, comparing each pair only once.


def nearest_pairs(X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances to each row's k nearest other rows, in ascending order, and their indices."""
    n, squares, ones = len(X), row_norms(X, squared=True), np.ones(len(X))
    left, right = np.column_stack([X, squares, ones]), np.column_stack([-2 * X, ones, squares])
    best, index = np.full((n, k), np.inf), np.zeros((n, k), dtype=np.int64)
    farthest, tiles = np.full(n, np.inf), list(gen_batches(n, TILE))
    for count, rows in enumerate(tiles, start=1):
        for columns in tiles[:count]:
            _scan(left[rows] @ right[columns].T, rows.start, columns.start, best, index, farthest)
    return np.sqrt(np.maximum(best, 0)), index


@compiled()
def _scan(
    tile: np.ndarray, top: int, left: int, best: np.ndarray, index: np.ndarray, farthest: np.ndarray
) -> None:
    """Offer each squared distance below the diagonal to both of its rows."""
    limits = farthest[left : left + tile.shape[1]]
    for r in range(len(tile)):
        i, row, nearer = top + r, tile[r], 0
        own, width = farthest[i], min(len(row), i - left)
        for c in range(width):  # without a branch, so that it is vectorised
            nearer += (row[c] < own) | (row[c] < limits[c])
        for c in range(width if nearer else 0):
            if row[c] < farthest[i]:
                farthest[i] = _insert(best[i], index[i], row[c], left + c)
            if row[c] < limits[c]:
                limits[c] = _insert(best[left + c], index[left + c], row[c], i)


@compiled()
def _insert(best: np.ndarray, index: np.ndarray, distance: float, row: int) -> float:
    """Put a neighbour into a sorted list in place of the last, and return the new last distance."""
    place = len(best) - 1
    while place and best[place - 1] > distance:
        best[place], index[place] = best[place - 1], index[place - 1]
        place -= 1
    best[place], index[place] = distance, row
    return best[-1]
