"""Several files as one data set, matched row by row or by id."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .dataset import Dataset, ReadOptions, listing
from .hints import Hint, ReadError
from .labels import label_array, labels_from_numbers
from .matrices import rows_with_nan

Part = tuple[Path, Dataset]


def join(parts: list[Part], options: ReadOptions) -> Dataset:
    """Rows come in the order of the first file that holds a view."""
    if not any(data.views for _, data in parts):
        raise ValueError(f"{parts[0][0]}: it has labels but no features.")
    if options.id is not None:
        order = _order(parts, incomplete=bool(options.missing))
        parts = [(path, _in_order(data, order)) for path, data in parts]
    _check_aligned(parts)
    joined = Dataset(
        [view for _, data in parts for view in data.views],
        _merged_labels(parts),
        next((data.ids for _, data in parts if data.ids), None),
        [names for _, data in parts for names in data.columns],
        [origin for _, data in parts for origin in data.origins],
        _merged_row_data(parts),
        features=[names for _, data in parts for names in data.features or data.columns],
    )
    return _complete_rows(joined, parts[0][0]) if options.missing == "drop" else joined


def _listed(y: np.ndarray) -> list[Any]:
    return y.tolist() if y.dtype == object else labels_from_numbers(y, None)


def _order(parts: list[Part], incomplete: bool) -> list[str]:
    """The ids of the joined rows. If views may be `incomplete`, a file may lack some."""
    for path, data in parts:
        if not data.ids:
            raise ValueError(f"{path}: only tables can be matched by id=.")
    featured = [part for part in parts if part[1].views]
    order = list(dict.fromkeys(id_ for _, data in featured for id_ in data.ids or ()))
    for part in parts:
        # A file of labels alone may list just the labelled rows.
        if not part[1].views:
            _check_contains(featured[0][0], order, part)
        elif not incomplete:
            hints = [
                Hint("to keep them, with NaN for the missing view", missing="keep"),
                Hint("to leave them out", missing="drop"),
            ]
            for path, data in featured:
                _check_contains(path, data.ids or [], part, *hints)
    return order


def _check_contains(path: Path, ids: list[str], other: Part, *hints: Hint) -> None:
    present = set(ids)
    absent = [id_ for id_ in other[1].ids or () if id_ not in present]
    if absent:
        raise ReadError(
            f"{path} lacks {len(absent)} of the ids in {other[0]}: {listing(absent, 5)}. Ids are "
            "compared as text. Add those rows to the one file or delete them from the other.",
            *hints,
        )


def _in_order(data: Dataset, order: list[str]) -> Dataset:
    """The rows with these ids. Those that the file lacks are NaN or None."""
    place = {id_: row for row, id_ in enumerate(data.ids or ())}
    rows = np.array([place.get(id_, -1) for id_ in order])

    def arranged(values: np.ndarray) -> np.ndarray:
        known = _listed(values)
        return label_array([known[row] if row >= 0 else None for row in rows])

    views = [view[rows] for view in data.views]
    if (rows < 0).any():
        views = [view if isinstance(view, np.ndarray) else view.toarray() for view in views]
        views = [np.where(rows[:, None] < 0, np.nan, view) for view in views]
    return replace(
        data,
        views=views,
        y=None if data.y is None else arranged(data.y),
        ids=order,
        row_data={name: arranged(values) for name, values in data.row_data.items()},
    )


def _complete_rows(data: Dataset, path: Path) -> Dataset:
    kept = ~np.any([rows_with_nan(view) for view in data.views], axis=0)
    if kept.all():
        return data
    if not kept.any():
        raise ValueError(f"{path}: every row has a missing value, so none would be left.")
    return replace(
        data,
        views=[view[kept] for view in data.views],
        y=None if data.y is None else label_array(_listed(data.y[kept])),
        row_data={name: values[kept] for name, values in data.row_data.items()},
        kept=kept,
    )


def _merged_row_data(parts: list[Part]) -> dict[str, np.ndarray]:
    merged: dict[str, np.ndarray] = {}
    for path, data in parts:
        for name, values in data.row_data.items():
            earlier = merged.get(name, values)
            known = ~pd.isna(earlier)
            if (
                earlier.shape != values.shape
                or (known & ~pd.isna(values) & (earlier != values)).any()
            ):
                raise ValueError(f"{path}: its {name!r} differs from that of an earlier file.")
            merged[name] = np.where(known, earlier, values)
    return merged


def _check_aligned(parts: list[Part]) -> None:
    if len({len(data) for _, data in parts}) > 1:
        counts = ", ".join(f"{path} has {len(data)}" for path, data in parts)
        raise ValueError(
            f"The files differ in their number of rows: {counts}. Give each one row per sample, or "
            "match rows by a column with id=."
        )
    keyed = [(path, data.ids) for path, data in parts if data.ids]
    for path, ids in keyed[1:]:
        if ids != keyed[0][1]:
            raise ValueError(
                f"{keyed[0][0]} and {path} list different ids, or list them in a different order. "
                "To match rows by id, pass id= with that column's name or position."
            )


def _merged_labels(parts: list[Part]) -> np.ndarray | None:
    columns = [(path, _listed(data.y)) for path, data in parts if data.y is not None]
    merged = []
    for row, values in enumerate(zip(*(column for _, column in columns))):
        given = {value: path for value, (path, _) in zip(values, columns) if value is not None}
        if len(given) > 1:
            claims = " but ".join(f"{value!r} in {path}" for value, path in given.items())
            raise ValueError(
                f"Sample {row + 1} is labelled {claims}. Keep the labels in one file, or match "
                "rows with id= if their order differs."
            )
        merged.append(next(iter(given), None))
    return label_array(merged) if columns else None
