"""Scale each column by statistics of the training rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from ...geometry.kernels import Matrix, dense
from .training import TrainingSet

ROUNDING = 10 * np.finfo(float).eps


class Scaling(NamedTuple):
    """The map from x to (x - offset) / divisor, with one entry for each column."""

    offset: np.ndarray
    divisor: np.ndarray

    @classmethod
    def of(cls, X: Matrix, scale: str) -> "Scaling":
        """A sparse matrix gets no offset, which would fill it.

        scikit-learn's MinMaxScaler and MaxAbsScaler take any column below 2e-15 for a constant.
        Here a column is constant only if its range is rounding beside its own values.
        """
        is_sparse, zeros = sparse.issparse(X), np.zeros(X.shape[1])
        if scale == "standard":
            scaler = StandardScaler(with_mean=not is_sparse).fit(X)
            return cls(zeros if is_sparse else scaler.mean_, scaler.scale_)
        size = dense(abs(X).max(axis=0)).ravel()
        low, span = (zeros, size) if is_sparse else (X.min(axis=0), np.ptp(X, axis=0))
        return cls(low, np.where(span > ROUNDING * size, span, 1.0))

    def apply(self, X: Matrix) -> Matrix:
        """A scaled copy. NaN stays NaN, and a sparse matrix stays sparse if there is no offset."""
        if not sparse.issparse(X) or self.offset.any():
            return (dense(X) - self.offset) / self.divisor
        scaled = X.tocsr().astype(float)
        scaled.data /= self.divisor[scaled.indices]
        return scaled


def fit_scalings(
    data: TrainingSet, scale: str, sources: list[int], rows: np.ndarray
) -> dict[int, Scaling]:
    """The scaling of each view in `sources`, from those of the marked rows that have the view."""
    scalings = {}
    for k in sources:
        present = np.flatnonzero(rows & data.present[k])
        if not present.size:
            continue
        with np.errstate(all="ignore"):
            scalings[k] = Scaling.of(data.views[k][present], scale)
        if not np.isfinite(scalings[k]).all():
            raise ValueError(f"View {k + 1} has values that are too large for scale={scale!r}.")
    return scalings


def scaled_set(data: TrainingSet, scalings: Mapping[int, Scaling]) -> TrainingSet:
    views = list(data.views)
    for k, scaling in scalings.items():
        views[k] = scaling.apply(views[k])
        if not data.present[k].all():
            views[k][~data.present[k]] = 0
    return replace(data, views=views)
