"""A classification task, and the part of it that one repeat shows to the methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .splits import UNLABELED, Split

# Takes the training views and the test views, learns from the first, and returns both.
Preprocess = Callable[[list[Any], list[Any]], tuple[list[Any], list[Any]]]


@dataclass(frozen=True, eq=False)
class Rows:
    """Views with their labels, held as positions in `classes` or as UNLABELED."""

    views: list[Any]
    codes: np.ndarray
    classes: np.ndarray
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, X: Any, y: Any, groups: Any = None) -> "Rows":
        """Read one matrix or a list of views, with NaN or None for a missing label."""
        several = isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) == 2
        views = [_matrix(view) for view in (X if several else [X])]
        labels = np.asarray(y, dtype=object)
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = labels[:, 0]
        if labels.ndim != 1:
            raise ValueError(f"y must hold one label a row, but has shape {labels.shape}.")
        for number, view in enumerate(views, 1):
            if view.ndim != 2 or view.shape[0] != len(labels):
                raise ValueError(
                    f"View {number} has shape {view.shape}, but y has {len(labels)} labels."
                )
        codes, found = pd.factorize(labels, sort=True)
        classes = np.array(list(found))
        if len(classes) < 2:
            raise ValueError(f"y must hold at least two classes, but holds {len(classes)}.")
        if len(classes) > 2 and -1 in classes.tolist():
            raise ValueError(
                "y holds -1 beside other classes. If it marks unlabelled rows, write NaN "
                "instead; if it is a class, give it another name."
            )
        if groups is not None:
            groups = pd.factorize(np.asarray(groups, dtype=object))[0]
            if len(groups) != len(labels) or (groups < 0).any():
                raise ValueError(f"groups must name a group for each of the {len(labels)} rows.")
        return cls(views, codes, classes, groups)

    @property
    def labeled(self) -> np.ndarray:
        return self.codes != UNLABELED

    @property
    def y(self) -> np.ndarray:
        """The labels as they were given, with NaN or None where there is none."""
        labels = self.classes[self.codes]
        if self.labeled.all():
            return labels
        if self.classes.dtype.kind in "iuf":
            return np.where(self.labeled, labels, np.nan)
        labels = labels.astype(object)
        labels[~self.labeled] = None
        return labels

    def take(self, rows: np.ndarray) -> "Rows":
        views = [v.iloc[rows] if isinstance(v, pd.DataFrame) else v[rows] for v in self.views]
        groups = None if self.groups is None else self.groups[rows]
        return Rows(views, self.codes[rows], self.classes, groups)


@dataclass(frozen=True, eq=False)
class Task:
    """Data and its splits. The points of a learning curve share a name and differ in `setting`."""

    name: str
    rows: Rows
    splits: tuple[Split, ...]
    preprocess: Preprocess | None = None
    setting: str = ""

    def divide(self, split: Split) -> tuple[Rows, Rows]:
        """The training rows, without their hidden labels, and the test rows."""
        train, test = self.rows.take(split.train), self.rows.take(split.test)
        seen, unseen = train.views, test.views
        if self.preprocess is not None:
            seen, unseen = self.preprocess(seen, unseen)
        codes = np.where(split.hidden, UNLABELED, train.codes)
        return Rows(seen, codes, train.classes, train.groups), Rows(
            unseen, test.codes, test.classes
        )


def join(views: Sequence[Any]) -> Any:
    """The views side by side, as one matrix."""
    if len(views) == 1:
        return views[0]
    if any(sparse.issparse(view) for view in views):
        return sparse.hstack([sparse.csr_matrix(view) for view in views], format="csr")
    return np.hstack(views)


def _matrix(view: Any) -> Any:
    if sparse.issparse(view):
        return sparse.csr_matrix(view)
    return view if isinstance(view, pd.DataFrame) else np.asarray(view)
