"""Several files as one data set, matched row by row or by id."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..dataset import Dataset, listing
from . import labels

Part = tuple[Path, Dataset]


def join(parts: list[Part], by_id: bool) -> Dataset:
    """Rows come in the order of the first file that holds a view."""
    lead = next((part for part in parts if part[1].views), None)
    if lead is None:
        raise ValueError(f"{parts[0][0]}: it has labels but no features.")
    if by_id:
        parts = [(path, _matched((path, data), lead)) for path, data in parts]
    _check_aligned(parts)
    return Dataset(
        [view for _, data in parts for view in data.views],
        _merged_labels(parts),
        next((data.ids for _, data in parts if data.ids), None),
        [names for _, data in parts for names in data.columns],
    )


def _listed(y: np.ndarray) -> list[Any]:
    return y.tolist() if y.dtype == object else labels.from_numbers(y, None)


def _matched(part: Part, lead: Part) -> Dataset:
    path, data = part
    order, rows = lead[1].ids, {id_: row for row, id_ in enumerate(data.ids or ())}
    if not order or not rows:
        raise ValueError(f"{path if order else lead[0]}: only tables can be matched by id=.")
    _check_contains(lead, part)
    # A file of labels alone may list just the labelled rows.
    if data.views:
        _check_contains(part, lead)
    y = data.y
    if y is not None:
        known = dict(zip(rows, _listed(y)))
        y = labels.to_array([known.get(id_) for id_ in order])
    views = [view[[rows[id_] for id_ in order]] for view in data.views]
    return replace(data, views=views, y=y, ids=order)


def _check_contains(part: Part, other: Part) -> None:
    present = set(part[1].ids or ())
    if absent := [id_ for id_ in other[1].ids or () if id_ not in present]:
        raise ValueError(
            f"{part[0]} lacks {len(absent)} of the ids in {other[0]}: {listing(absent, 5)}. Ids "
            "are compared as text. Add those rows to the one file or delete them from the other."
        )


def _check_aligned(parts: list[Part]) -> None:
    if len({len(data) for _, data in parts}) > 1:
        counts = ", ".join(f"{path} has {len(data)}" for path, data in parts)
        raise ValueError(
            f"The files differ in their number of rows: {counts}. Give each one row a sample, or "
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
    return labels.to_array(merged) if columns else None
