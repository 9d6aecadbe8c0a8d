"""Paired tests between methods whose training sets overlap from one repeat to the next."""

from collections.abc import Sequence

import numpy as np
from scipy import stats


def corrected_t(differences: np.ndarray, n_train: float, n_test: float) -> tuple[float, float]:
    """The corrected resampled t of Nadeau and Bengio (2003), and its two-sided p-value.

    `differences` holds one difference of scores a repeat, in per cent. Repeats share rows, so
    their mean is less certain than the usual 1/repeats of the variance says.
    """
    repeats = len(differences)
    if repeats < 2:
        return np.nan, np.nan
    variance = np.var(differences, ddof=1)
    if variance < 1e-18:
        # Scores move in steps of one row, so equal differences do not show certainty.
        # Take the variance that one more mistake in one repeat would have given.
        variance = (100 / n_test) ** 2 / repeats
    t = np.mean(differences) / np.sqrt((1 / repeats + n_test / n_train) * variance)
    return float(t), float(2 * stats.t.sf(abs(t), repeats - 1))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjustment, which bounds the chance of any false finding in the family."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)
