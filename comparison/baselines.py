"""scikit-learn's SVC and LabelSpreading on the joined views: what a new method has to beat."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC
from sklearn.utils.sparsefuncs import mean_variance_axis

from .methods import Method
from .tasks import Rows

NOTE = "The baselines see the views joined, each scaled to the same variance on the training rows."


def svc(kernel: str = "rbf", name: str = "SVC") -> Method:
    """The ranges assume a total variance of 1, at which gamma = 1 is scikit-learn's default."""
    if kernel == "linear":
        grid = {"model__C": _powers(-7, 7)}
    else:
        grid = {"model__C": _powers(-2, 10), "model__gamma": _powers(-5, 2)}
    return _on_balanced_views(name, SVC(kernel=kernel), grid)


def label_spreading() -> Method:
    grid = {"model__gamma": _powers(1, 6), "model__alpha": [0.05, 0.2, 0.5, 0.8, 0.9, 0.95]}
    return _on_balanced_views("LabelSpreading", LabelSpreading(max_iter=300), grid)


class BalanceViews(TransformerMixin, BaseEstimator):
    """Give each block of columns an equal share of a total variance of 1.

    Otherwise the view with the largest unit drowns the others, and the baseline is a straw man.
    """

    def __init__(self, widths: tuple[int, ...] = ()) -> None:
        self.widths = widths

    def fit(self, X: Any, y: Any = None) -> "BalanceViews":
        X = _floats(X)
        variances = mean_variance_axis(X, axis=0)[1] if sparse.issparse(X) else X.var(axis=0)
        totals = np.add.reduceat(variances, np.cumsum([0, *self.widths[:-1]]))
        totals[totals == 0] = 1
        self.scale_ = np.repeat(1 / np.sqrt(totals * len(totals)), self.widths)
        return self

    def transform(self, X: Any) -> Any:
        X = _floats(X)
        return X @ sparse.diags(self.scale_) if sparse.issparse(X) else X * self.scale_


def _on_balanced_views(name: str, model: Any, grid: dict[str, list[float]]) -> Method:
    pipeline = Pipeline([("balance", BalanceViews()), ("model", model)])
    return Method(name, pipeline, grid, adapt=_with_widths)


def _with_widths(pipeline: Pipeline, train: Rows) -> Pipeline:
    return pipeline.set_params(balance__widths=tuple(view.shape[1] for view in train.views))


def _floats(X: Any) -> Any:
    return X.astype(float) if sparse.issparse(X) else np.asarray(X, dtype=float)


def _powers(low: int, high: int) -> list[float]:
    return [2 ** (step / 2) for step in range(2 * low, 2 * high + 1)]
