"""A checked training set."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...geometry.kernels import Matrix
from .inputs import Layout, filled, present_rows, read_views, require_same_order
from .labels import Labels
from .tasks import Task

Categories = Mapping[str, list[str]]
RowData: TypeAlias = Mapping[str, ArrayLike] | pd.DataFrame


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A view holds zeros in the rows that are not `present`. Text in `row_data` is coded."""

    views: list[Matrix]
    present: list[np.ndarray]
    layout: Layout
    labels: Labels
    sample_weight: ArrayLike | None
    row_data: Mapping[str, np.ndarray]
    categories: Categories

    @property
    def n_rows(self) -> int:
        return len(self.labels.codes)


def training_set(
    task: Task,
    X: Any,
    y: ArrayLike | None,
    groups: Any,
    sample_weight: ArrayLike | None,
    row_data: RowData | None,
) -> TrainingSet:
    """`groups` holds the columns of each view, if X is one matrix."""
    views, layout = read_views(X, groups)
    require_same_order(X, y)
    labels = task.encode(y, views[0].shape[0])
    if len(labels.codes) != views[0].shape[0]:
        raise ValueError(f"y has {len(labels.codes)} labels, but X has {views[0].shape[0]} rows.")
    columns = _columns(row_data, len(labels.codes))
    categories = {
        name: sorted({str(each) for each in values[~pd.isna(values)]})
        for name, values in columns.items()
        if values.dtype.kind not in "biuf"
    }
    present = [present_rows(view) for view in views]
    for k, rows in enumerate(present):
        if not rows.any():
            raise ValueError(f"View {k + 1} is NaN in every row.")
    empty = np.flatnonzero(~np.any(present, axis=0))
    if len(empty):
        others = ", and in every other view" if len(views) > 1 else ""
        raise ValueError(
            f"NaN in view 1, row {empty[0]} (counted from 0){others}, so that row has no "
            "features. Impute or drop such rows first."
        )
    coded = coded_row_data(columns, len(labels.codes), categories)
    task.weights(labels, sample_weight, labels.known)  # to refuse bad ones before any work
    return TrainingSet(
        [*map(filled, views)], present, layout, labels, sample_weight, coded, categories
    )


def _columns(row_data: RowData | None, n_rows: int) -> dict[str, np.ndarray]:
    if row_data is None:
        return {}
    if not isinstance(row_data, Mapping) and not hasattr(row_data, "columns"):
        raise ValueError("row_data is a dict from names to arrays, or a data frame.")
    columns = {}
    for name in getattr(row_data, "columns", row_data):
        values = np.asarray(row_data[name])
        if values.dtype == object and not any(isinstance(each, str) for each in values.ravel()):
            values = np.where(pd.isna(values), np.nan, values).astype(float)
        if values.shape[:1] != (n_rows,):
            raise ValueError(f"The row data {name!r} has shape {values.shape}, for {n_rows} rows.")
        columns[name] = values
    return columns


def coded_row_data(
    row_data: RowData | None, n_rows: int, categories: Categories
) -> dict[str, np.ndarray]:
    """As floats, with each text replaced by its position among those that `fit` saw."""
    coded = {}
    for name, values in _columns(row_data, n_rows).items():
        if name in categories:
            known = ~pd.isna(values)
            codes = pd.Index(categories[name]).get_indexer(values.astype(str))
            new = known & (codes < 0)
            if new.any():
                raise ValueError(
                    f"The row data {name!r} holds {str(values[new][0])!r}, which fit did not."
                )
            values = np.where(known, codes, np.nan)
        if values.dtype.kind in "biuf":
            coded[name] = values.astype(float)
    return coded
