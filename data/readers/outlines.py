"""Match a test table to its training table by position, where one of them has no header."""

from dataclasses import replace
from typing import Any

from .columns import find, id_column, label_column
from .dataset import ReadOptions
from .layout import Column, FileTable


def outline(
    table: FileTable, options: ReadOptions, label: Column | None, row_data: list[Column]
) -> dict[str, Any]:
    """The columns of a training table, and the positions of those that a test table may lack."""
    ignored = [find(table, key) for key in options.ignore]
    return {
        "width": table.width,
        "names": {column.position: column.name for column in table.columns},
        "label": [label.position] if label else [],
        "ignore": [column.position for column in ignored if column],
        "row_data": [column.position for column in row_data],
    }


def aligned(table: FileTable, options: ReadOptions) -> tuple[FileTable, ReadOptions]:
    """The table with the training table's columns, blank where it lacks one.

    The keywords that read the training table then choose the same columns here.
    """
    training = options.origin.get("outline")
    if not training:
        return table, options
    names: dict[int, str | None] = training["names"]
    if not any(names.values()) and not any(training[k] for k in ("label", "ignore", "row_data")):
        return table, options
    if any(column.name for column in table.columns):
        if any(names.values()):
            return table, options
        plain = replace(options, label=None, ignore=(), row_data={})
        if options.views is None and (label_column(table, plain) or id_column(table, plain)):
            return table, plain
    places = _places(table, training)
    cells = {places[column.position]: column.cells for column in table.columns}
    blank = ("",) * len(table.rows)
    columns = [Column(place, name, cells.get(place, blank)) for place, name in names.items()]
    return replace(table, columns=columns, width=training["width"], inputs=(), outputs=()), options


def _places(table: FileTable, training: dict[str, Any]) -> list[int]:
    """The position that each of the table's columns had in the training table."""
    label, ignore, row_data = training["label"], training["ignore"], training["row_data"]
    fitting = set()
    absent: list[int]
    for absent in [], label, label + ignore, label + row_data, label + ignore + row_data:
        places = tuple(place for place in range(training["width"]) if place not in absent)
        if len(places) == table.width:
            fitting.add(places)
    if len(fitting) == 1:
        (places,) = fitting
        if all(places[column.position] in training["names"] for column in table.columns):
            return list(places)
    raise ValueError(
        f"its {table.width} columns cannot be matched by position to the {training['width']} of "
        "the training file. Give it the same columns, with or without the labels."
    )
