"""What a user passes to `fit` and `predict`, checked: views, row data, and the scaling of columns.

X is one matrix, a list of views, or one matrix with groups of columns. Whichever it is, the fit
path gets a `TrainingSet` of float matrices, and its `Layout` checks the rows to predict.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing, check_array

from ...geometry.kernels import Matrix, all_finite, dense
from .tasks import Labels, Task

Categories = Mapping[str, list[str]]
RowData: TypeAlias = Mapping[str, ArrayLike] | pd.DataFrame
RowArrays = Mapping[str, np.ndarray]  # row data that has been read and checked

FOR_TEXT = (
    ". Features must be numbers, also for a callable kernel. Encode the text, or pass its Gram "
    "matrix with kernel='precomputed'."
)
FOR_KERNELS = (
    " A precomputed kernel must be that of the new rows against the training rows, with a column "
    "for each training row."
)

ROUNDING = 10 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A row that lacks a view is NaN there. Text in `row_data` is coded."""

    views: list[Matrix]
    layout: Layout
    labels: Labels
    sample_weight: ArrayLike | None
    row_data: RowArrays
    categories: Categories

    @property
    def n_rows(self) -> int:
        return len(self.labels.codes)

    @cached_property
    def present(self) -> list[np.ndarray]:
        """For each view, the rows that have it."""
        return [present_rows(view) for view in self.views]


def take_rows(arrays: Mapping[Any, Matrix], rows: np.ndarray | slice) -> dict[Any, Matrix]:
    """These rows of each array, under the same names."""
    return {name: values[rows] for name, values in arrays.items()}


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
    n_rows = views[0].shape[0]
    labels = task.encode(y, n_rows)
    if len(labels.codes) != n_rows:
        raise ValueError(f"y has {len(labels.codes)} labels, but X has {n_rows} rows.")
    columns = read_row_data(row_data, n_rows)
    categories = {
        name: sorted({str(each) for each in values[~pd.isna(values)]})
        for name, values in columns.items()
        if values.dtype.kind not in "biuf"
    }
    coded = coded_row_data(columns, n_rows, categories)
    data = TrainingSet(views, layout, labels, sample_weight, coded, categories)
    for k, rows in enumerate(data.present):
        if not rows.any():
            raise ValueError(f"View {k + 1} is NaN in every row.")
    empty = np.flatnonzero(~np.any(data.present, axis=0))
    if len(empty):
        others = ", and in every other view" if len(views) > 1 else ""
        raise ValueError(
            f"NaN in view 1, row {empty[0]} (counted from 0){others}, so that row has no "
            "features. Impute or drop such rows first."
        )
    task.weights(labels, sample_weight, labels.known)  # to refuse bad ones before any work
    return data


def read_row_data(row_data: RowData | None, n_rows: int) -> RowArrays:
    """The arrays by name, each checked to have one entry per row."""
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


def coded_row_data(row_data: RowData | None, n_rows: int, categories: Categories) -> RowArrays:
    """As floats, with each text replaced by its position among those that `fit` saw."""
    coded = {}
    for name, values in read_row_data(row_data, n_rows).items():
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


# From X to views.


def is_list_of_views(X: Any, n_rows: int = 0) -> bool:
    """Whether X is a list of matrices, and not of rows. For a pipeline a row may be an image."""
    if not isinstance(X, list | tuple) or len(X) in (0, n_rows):
        return False
    return any(np.ndim(each) == 2 for each in X[:16])  # the first may be None, or a mistake


def require_same_order(X: Any, y: Any = None) -> None:
    """Rows pair by position, so the same index in another order is almost surely a mistake."""
    tables = [*(X if is_list_of_views(X) else [X]), y]
    indexes = [each.index for each in tables if isinstance(each, pd.DataFrame | pd.Series)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and set(index) == set(indexes[0]):
            raise ValueError(
                "The views and y share one index, in different orders, but rows are paired by "
                "position. Align them with .loc, or use .to_numpy() if the positions are right."
            )


@dataclass(frozen=True)
class Layout:
    """The width and column names of each matrix that `fit` was given."""

    widths: tuple[int, ...]
    names: tuple[tuple[str, ...] | None, ...]


def read_views(X: Any, groups: Sequence[Any] | None) -> tuple[list[Matrix], Layout]:
    """The views of X as float matrices. A row of NaN stands for a missing view."""
    given, titles = _matrices(X, groups)
    if groups is None:
        views = [_checked(each, title) for each, title in zip(given, titles)]
        layout = Layout(tuple(view.shape[1] for view in views), tuple(map(_names, given)))
    else:
        layout = Layout((given[0].shape[1],), (_names(given[0]),))
        views = [
            _group(given[0], group_columns(group, k, layout), k) for k, group in enumerate(groups)
        ]
    _require_same_length(dict(enumerate(views)))
    return views, layout


def read_new_views(
    X: Any,
    groups: Sequence[Any] | None,
    fitted: Layout,
    needed: Collection[int],
    name: str,
    kernels: Collection[int],
) -> dict[int, Matrix]:
    """Rows to predict, laid out as in `fit`. A view that is not `needed` may be left out.

    For errors, `name` is the estimator's, and `kernels` has the views that are precomputed.
    """
    given, titles = _matrices(X, groups)
    widths, names = fitted.widths, fitted.names

    def compare(table: Any, width: int, k: int, title: str) -> None:
        """Refuse a matrix that lacks the width or the column names of matrix k in `fit`."""
        if width != widths[k]:
            raise ValueError(
                f"{title} has {width} features, but {name} is expecting {widths[k]} features as "
                f"input.{FOR_KERNELS if k in kernels else ''}"
            )
        for found, wanted in zip(_names(table) or (), names[k] or ()):
            if found != wanted:
                raise ValueError(f"{title} has the column {found!r} where fit had {wanted!r}.")

    if groups is not None:  # one matrix, with all the columns of `fit` or those of the needed views
        table = given[0]
        columns = {k: group_columns(group, k, fitted) for k, group in enumerate(groups)}
        kept = sorted({column for k in needed for column in columns[k]})
        if len(needed) < len(groups) and table.shape[1] == len(kept):
            widths, names = (len(kept),), (names[0] and tuple(names[0][c] for c in kept),)
            columns = {k: np.searchsorted(kept, columns[k]).tolist() for k in sorted(needed)}
        compare(table, table.shape[1], 0, "X")
        return {k: _group(table, each, k) for k, each in columns.items()}
    if len(given) not in (len(widths), len(needed)):
        raise ValueError(f"The model was fitted on {len(widths)} view(s), but X has {len(given)}.")
    places = sorted(needed) if len(given) == len(needed) else range(len(given))
    views = {}
    for k, table, title in zip(places, given, titles):
        if table is not None:
            views[k] = _checked(table, title)
            compare(table, views[k].shape[1], k, title.capitalize())
        elif k in needed:
            raise ValueError(
                f"View {k + 1} of X is None, but this model needs it to predict. Pass its matrix."
            )
    _require_same_length(views)
    return views


def _matrices(X: Any, groups: Sequence[Any] | None) -> tuple[list[Any], list[str]]:
    """The matrices that X holds, and what an error calls each."""
    require_same_order(X)
    listed = is_list_of_views(X)
    given = list(X) if listed else [X]
    if groups is not None:
        if isinstance(groups, str) or not np.iterable(groups):
            raise ValueError(f"views is a list with the columns of each view, got {groups!r}.")
        if len(given) > 1:
            raise ValueError(
                "views= splits the columns of one matrix, but X is a list of matrices."
            )
        if not hasattr(given[0], "columns"):
            given = [
                check_array(given[0], accept_sparse="csr", dtype=None, ensure_all_finite=False)
            ]
    return given, [f"view {k + 1}" if listed else "X" for k in range(len(given))]


def _group(table: Any, columns: list[int], k: int) -> Matrix:
    return _checked(_safe_indexing(table, columns, axis=1), f"view {k + 1}")


def _require_same_length(views: dict[int, Matrix]) -> None:
    (first, length), *others = ((k, view.shape[0]) for k, view in views.items())
    for k, other in others:
        if other != length:
            raise ValueError(f"View {k + 1} has {other} rows, but view {first + 1} has {length}.")


def present_rows(view: Matrix) -> np.ndarray:
    """False for a row that is NaN, in a view that has been read."""
    if sparse.issparse(view):
        return np.ones(view.shape[0], dtype=bool)
    return ~np.isnan(view[:, 0])


def filled(view: Matrix) -> Matrix:
    """With zeros in its missing rows."""
    present = present_rows(view)
    return view if present.all() else np.where(present[:, None], view, 0.0)


def _names(table: object) -> tuple[str, ...] | None:
    names = tuple(getattr(table, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def group_columns(group: Any, k: int, layout: Layout) -> list[int]:
    """The positions of the columns of view k, from positions, names, a slice or a mask."""
    width, names = layout.widths[0], layout.names[0] or ()
    if isinstance(group, slice):
        group = range(width)[group]
    if isinstance(group, str) or not np.iterable(group):
        raise ValueError(f"Each entry of views is a list or range of columns, got {group!r}.")
    group = list(group)
    if len(group) == width and all(isinstance(flag, bool | np.bool_) for flag in group):
        group = np.flatnonzero(group).tolist()
    for column in group:
        if isinstance(column, str):
            if column not in names:
                raise ValueError(
                    f"View {k + 1} names the column {column!r}, which X does not have."
                )
        elif not isinstance(column, int | np.integer) or not -width <= column < width:
            raise ValueError(f"View {k + 1} asks for column {column}, but X has {width} columns.")
    if not group:
        raise ValueError(f"View {k + 1} has no columns.")
    return [names.index(c) if isinstance(c, str) else int(c) % width for c in group]


def _checked(table: Any, title: str) -> Matrix:
    """As floats, which are finite but for rows that are all NaN."""
    if table is None:
        raise ValueError(
            f"{title.capitalize()} is None. Pass a matrix with one row for each example."
        )
    try:
        matrix = check_array(table, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
    except ValueError as error:
        names = getattr(table, "columns", ())
        text = [name for name in names if np.asarray(table[name]).dtype.kind not in "biuf"]
        where = f"column {text[0]!r} of {title}" if text else title
        remedy = FOR_TEXT if "could not convert string" in str(error) else ""
        raise ValueError(f"In {where}: {error}{remedy}") from None
    if all_finite(matrix.data if sparse.issparse(matrix) else matrix):
        return matrix
    rows = matrix
    if not sparse.issparse(matrix):  # a row that is all NaN is a missing view
        rows = np.where(np.isnan(matrix).all(axis=1, keepdims=True), 0, matrix)
    entries = sparse.coo_array(rows)
    faults = np.flatnonzero(~np.isfinite(entries.data))
    if not faults.size:
        return matrix
    first = faults[0]
    column = entries.col[first]
    name = repr(table.columns[int(column)]) if _names(table) else column
    raise ValueError(
        f"{'NaN' if np.isnan(entries.data[first]) else 'Infinity (inf)'} in {title}, column "
        f"{name}, row {entries.row[first]} (counted from 0). Impute or drop such values first."
    )


# Scale each column by statistics of the training rows.


class Scaling(NamedTuple):
    """The map from x to (x - offset) / divisor, with one entry for each column."""

    offset: np.ndarray
    divisor: np.ndarray

    @classmethod
    def of(cls, X: Matrix, scale: str) -> Scaling:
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
