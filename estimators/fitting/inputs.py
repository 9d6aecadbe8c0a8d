"""Turn what a user passes as X into checked views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from ...geometry.kernels import Matrix


def is_list_of_views(X: Any) -> bool:
    if not isinstance(X, list | tuple) or not len(X):
        return False
    first = X[0]
    if hasattr(first, "shape"):
        return any(len(getattr(each, "shape", ())) == 2 for each in X[:16]) and (
            len(first.shape) == 2 or len(X) <= 16
        )
    return np.ndim(first) == 2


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


def read_views(
    X: Any, groups: Sequence[Any] | None, fitted: Layout | None = None
) -> tuple[list[Matrix], Layout]:
    """The views of X as float matrices. With `fitted`, X must be laid out as it was in `fit`."""
    require_same_order(X)
    listed = is_list_of_views(X)
    given = list(X) if listed else [X]
    if groups is not None and len(given) > 1:
        raise ValueError("views= splits the columns of one matrix, but X is a list of matrices.")
    if groups is None:
        titles = [f"view {k + 1}" if listed else "X" for k in range(len(given))]
        views = [_checked(each, title) for each, title in zip(given, titles)]
        layout = Layout(tuple(view.shape[1] for view in views), tuple(map(_names, given)))
        _compare(layout, fitted, listed)
    else:
        table = given[0]
        if not hasattr(table, "columns"):
            table = check_array(table, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        layout = Layout((table.shape[1],), (_names(table),))
        _compare(layout, fitted, listed)
        views = [
            _checked(
                _safe_indexing(table, _columns(group, k, fitted or layout), axis=1), f"view {k + 1}"
            )
            for k, group in enumerate(groups)
        ]
    lengths = [view.shape[0] for view in views]
    for k, length in enumerate(lengths):
        if length != lengths[0]:
            raise ValueError(f"View {k + 1} has {length} rows, but view 1 has {lengths[0]}.")
    return views, layout


def _names(table: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(table, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def _columns(group: Any, k: int, layout: Layout) -> list[int]:
    (width,), (names,) = layout.widths, layout.names
    if isinstance(group, slice):
        group = range(width)[group]
    if isinstance(group, str) or not np.iterable(group):
        raise ValueError(f"Each entry of views is a list or range of columns, got {group!r}.")
    group = list(group)
    if len(group) == width and all(isinstance(flag, bool | np.bool_) for flag in group):
        group = np.flatnonzero(group).tolist()
    for column in group:
        if isinstance(column, str):
            if column not in (names or ()):
                raise ValueError(
                    f"View {k + 1} names the column {column!r}, which X does not have."
                )
        elif not isinstance(column, int | np.integer) or not -width <= column < width:
            raise ValueError(f"View {k + 1} asks for column {column}, but X has {width} columns.")
    if not group:
        raise ValueError(f"View {k + 1} has no columns.")
    return [(names or ()).index(c) if isinstance(c, str) else int(c) % width for c in group]


def _checked(table: Any, title: str) -> Matrix:
    try:
        matrix = check_array(table, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
    except ValueError as error:
        kinds = getattr(table, "dtypes", {}) if hasattr(table, "columns") else {}
        text = [name for name in getattr(kinds, "index", []) if kinds[name].kind not in "biuf"]
        where = f"column {text[0]!r} of {title}" if text else title
        raise ValueError(f"In {where}: {error}") from None
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        entries = sparse.coo_array(matrix)
        first = np.argmin(np.isfinite(entries.data))
        column = entries.col[first]
        name = repr(table.columns[column]) if _names(table) else column
        raise ValueError(
            f"{'NaN' if np.isnan(entries.data[first]) else 'Infinity (inf)'} in {title}, column "
            f"{name}, row {entries.row[first]} (counted from 0). Impute or drop such values first."
        )
    return matrix


def _compare(layout: Layout, fitted: Layout | None, listed: bool) -> None:
    if fitted is None:
        return
    if len(layout.widths) != len(fitted.widths):
        raise ValueError(
            f"The model was fitted on {len(fitted.widths)} view(s), but X has {len(layout.widths)}."
        )
    for k, (width, expected) in enumerate(zip(layout.widths, fitted.widths)):
        title, names, before = f"View {k + 1}" if listed else "X", layout.names[k], fitted.names[k]
        if width != expected:
            raise ValueError(
                f"{title} has {width} features, but Classifier is expecting {expected} features "
                "as input."
            )
        if names and before and names != before:
            found, wanted = next(pair for pair in zip(names, before) if pair[0] != pair[1])
            raise ValueError(f"{title} has the column {found!r} where fit had {wanted!r}.")
