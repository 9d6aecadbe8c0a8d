"""The estimators' scaling of columns, for any model. A missing value stays NaN."""

from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from ...estimators.fitting.scaling import Scaling
from .examples import View, dense_floats

_NUMERIC = ["number", "bool"]


def scale_views(scale: str, source: list[View], views: list[View]) -> list[View]:
    """The views, scaled by the statistics of those in `source`."""
    return [ScaleColumns(scale).fit(rows).transform(view) for rows, view in zip(source, views)]


standardize = partial(scale_views, "standard")


class ScaleColumns(TransformerMixin, BaseEstimator):
    """The same scaling as a step of a pipeline, which is given the views joined side by side."""

    def __init__(self, scale: str) -> None:
        self.scale = scale

    def fit(self, X: View | list[View], y: object = None) -> Self:
        """With a list, each view is scaled as it would be alone: only a dense one is shifted."""
        views = X if isinstance(X, list) else [X]
        scalings = [Scaling.of(_numbers(view), self.scale) for view in views]
        self.scaling_ = Scaling(*map(np.concatenate, zip(*scalings)))
        return self

    def transform(self, X: View) -> View:
        values = self.scaling_.apply(_numbers(X))
        if not isinstance(X, pd.DataFrame):
            return values
        scaled = X.copy()
        scaled[X.select_dtypes(_NUMERIC).columns] = values
        return scaled


def _numbers(view: View) -> View:
    if sparse.issparse(view):
        return view
    return dense_floats(view.select_dtypes(_NUMERIC) if isinstance(view, pd.DataFrame) else view)
