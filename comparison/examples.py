"""Rows of data, with everything that has one entry per row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import _safe_indexing

from ..estimators.fitting.inputs import (
    RowArrays,
    RowData,
    is_list_of_views,
    read_row_data,
    take_rows,
)
from ..estimators.fitting.tasks import TASKS, Labels, encode
from ..geometry.kernels import dense
from ..language.formulation import TaskName

UNLABELED = -1
# For a pipeline it may also be any other sequence of rows, such as a list of texts.
View: TypeAlias = np.ndarray | sparse.csr_matrix | pd.DataFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples(Labels):
    """Views with their labels, held as positions in `classes` or as UNLABELED.

    The views numbered in `kernels` are precomputed kernels. `columns` says which of their
    columns belongs to each row. A regression has `targets` and no classes, and its labelled rows
    all have the code 0.
    """

    views: list[View]
    columns: np.ndarray
    groups: np.ndarray | None
    row_data: RowArrays
    kind: TaskName
    kernels: Sequence[int] = ()

    @classmethod
    def of(
        cls,
        X: Any,
        y: ArrayLike | None,
        groups: ArrayLike | None = None,
        row_data: RowData | None = None,
        kind: TaskName = "classification",
    ) -> "Examples":
        """Read one matrix or a list of views, with NaN or None for a missing label."""
        labels = _encode(y) if kind == "classification" else TASKS[kind].truth(y)
        codes = labels.codes
        views = [_rows(view) for view in (X if is_list_of_views(X, len(codes)) else [X])]
        for number, view in enumerate(views, 1):
            shape = (len(view),) if isinstance(view, list) else np.shape(view)
            if shape[:1] != codes.shape:
                raise ValueError(f"View {number} has shape {shape}, but y has {len(codes)} labels.")
        group_codes = None
        if groups is not None:
            group_codes = pd.factorize(np.asarray(groups, dtype=object))[0]
            if len(group_codes) != len(codes) or (group_codes < 0).any():
                raise ValueError(f"groups must name a group for each of the {len(codes)} rows.")
        return cls(
            **vars(labels),
            views=views,
            columns=np.arange(len(codes)),
            groups=group_codes,
            row_data=read_row_data(row_data, len(codes)),
            kind=kind,
        )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def y(self) -> np.ndarray:
        """The labels as they were given, with NaN or None where there is none."""
        if self.targets is not None:
            return np.where(self.known, self.targets, np.nan)
        labels = self.classes[self.codes]
        if self.known.all():
            return labels
        missing: Any = np.nan if self.classes.dtype.kind in "iuf" else None
        return np.where(self.known, labels, missing)

    def take(self, rows: np.ndarray) -> "Examples":
        return replace(
            self,
            views=[_safe_indexing(view, rows) for view in self.views],
            codes=self.codes[rows],
            targets=None if self.targets is None else self.targets[rows],
            columns=self.columns[rows],
            groups=None if self.groups is None else self.groups[rows],
            row_data=take_rows(self.row_data, rows),
        )

    def against(self, train: "Examples") -> list[View]:
        """The views, with each kernel cut to the columns of the rows in `train`."""
        return [
            view[:, train.columns] if number in self.kernels else view
            for number, view in enumerate(self.views)
        ]

    def with_kernels(self, numbers: Sequence[int]) -> "Examples":
        views = list(self.views)
        for number in numbers:
            if np.shape(views[number]) != (len(self), len(self)):
                raise ValueError(
                    f"A precomputed kernel is {len(self)} x {len(self)}, over all rows, but view "
                    f"{number + 1} has shape {np.shape(views[number])}."
                )
            views[number] = dense_floats(views[number])
        return replace(self, views=views, kernels=numbers)


def join(views: Sequence[View]) -> View:
    """The views side by side, as one matrix."""
    if len(views) == 1:
        return views[0]
    if any(sparse.issparse(view) for view in views):
        return sparse.hstack([sparse.csr_matrix(view) for view in views], format="csr")
    return np.hstack(views)


def dense_floats(view: View) -> np.ndarray:
    return np.asarray(dense(view), dtype=float)


def _rows(view: Any) -> View:
    """Lists of numbers become an array. Anything else keeps its type, for a pipeline."""
    if not isinstance(view, list | tuple):
        return view.tocsr() if sparse.issparse(view) else view
    with suppress(ValueError):  # rows of different lengths
        if np.ndim(view[:1]) == 2 and np.asarray(view).dtype.kind in "biuf":
            return np.asarray(view)
    return list(view)


def _encode(y: ArrayLike | None) -> Labels:
    labels = encode(y, marker=None)
    if len(labels.classes) > 2 and -1 in labels.classes.tolist():
        raise ValueError(
            "y holds -1 beside other classes. If it marks unlabelled rows, write NaN "
            "instead; if it is a class, give it another name."
        )
    return labels
