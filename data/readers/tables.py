"""CSV, TSV, xlsx, ARFF and KEEL: from cells to views, labels, ids and row data."""

from dataclasses import replace
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from .arff import label_cells
from .cells import Rows
from .columns import (
    ID_NAMES,
    find,
    id_column,
    is_index,
    label_column,
    view_columns,
    y_is_coordinate,
)
from .dataset import Dataset, Origin, ReadOptions, View, listing
from .features import Categories, categories_of, check_complete, encoded, find_decimal_mark
from .hints import Hint, ReadError
from .labels import LABEL_NAMES, is_padded, label_array, labels_from_numbers, labels_from_text
from .layout import Column, FileTable, lay_out
from .matrices import as_view
from .numerals import ERRORS, MISSING, to_number
from .outlines import aligned, outline

_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


def parse_table(rows: Rows, options: ReadOptions) -> FileTable:
    keys = [options.label, options.id, *options.ignore, *options.row_data.values()]
    keys += options.view_keys
    named = {key.casefold() for key in keys if isinstance(key, str)}
    # In a short table of text, only the training categories tell a sample from a header.
    categories = {
        c for o in options.training for each in o.get("categories", ()) for c in each or ()
    }
    top = set(next(iter(rows.values()), ()))
    if options.header == "auto" and top & categories and not top & _training_names(options):
        return lay_out(rows, None, ())
    return lay_out(rows, options.header, LABEL_NAMES | ID_NAMES | named)


def _training_names(options: ReadOptions) -> set[str]:
    return set((options.origin.get("outline") or {}).get("names", {}).values())


def read_table(table: FileTable, options: ReadOptions) -> Dataset:
    table, options = aligned(table, options)
    ids, label = id_column(table, options), label_column(table, options)
    found = {name: find(table, key) for name, key in options.row_data.items()}
    aside = {name: column for name, column in found.items() if column}
    taken = [column for column in (ids, label, *aside.values()) if column]
    groups = view_columns(table, options, taken)
    if not groups and not label and not aside:
        raise ValueError("it has neither features nor labels.")
    _check_last_row(table, [c for c in table.columns if c in taken or options.categorical])
    if label and options.views is None:
        _check_second_label(table, groups, options)
    values = [*chain.from_iterable(groups), *filter(None, [label]), *aside.values()]
    mark = options.decimal or find_decimal_mark(table, values)
    categories = _categories(table, groups, options, labelled=bool(label))
    # A test file may leave blank what it does not know.
    known = [c for c in taken if any(c.cells) or not options.training]
    row_data = {
        name: _row_values(
            table, column, mark, column.is_date or name in options.origin.get("text", ())
        )
        for name, column in aside.items()
        if column in known
    }
    origin: Origin = {
        "kind": "table",
        "label": label.name if label else None,
        "row_data": {name: column.key for name, column in aside.items()},
        "text": [name for name, array in row_data.items() if array.dtype == object],
        "outline": outline(table, options, label, list(aside.values())),
    }
    return Dataset(
        _views(table, groups, categories, mark, options),
        _labels(table, label, options, mark) if label and (label in known or not groups) else None,
        _ids(table, ids, options) if ids else None,
        [_names(group) for group in groups],
        [origin | {"categories": each} for each in categories],
        row_data,
        features=[_feature_names(*each, options) for each in zip(groups, categories)],
    )


def read_label_table(table: FileTable, options: ReadOptions) -> Dataset:
    """A file that was given as `label=`: its labels need no particular name."""
    ids = id_column(table, options)
    others = [column for column in table.columns if column is not ids]
    label = others[0] if len(others) == 1 else label_column(table, options)
    if label is None:
        raise ValueError(
            f"the labels could be in {listing(column.key for column in others)}. Name the id "
            "column with id=, or add this file to the list of paths and name its label column."
        )
    _check_last_row(table, table.columns)
    y = _labels(table, label, options, options.decimal or find_decimal_mark(table, [label]))
    return Dataset([], y, _ids(table, ids, options) if ids else None)


def _categories(
    table: FileTable, groups: list[list[Column]], options: ReadOptions, labelled: bool
) -> list[list[Categories]]:
    """For each column of each view; those of the training file, if there was one."""
    trained = [origin["categories"] for origin in options.training][: len(groups)]
    if list(map(len, trained)) == list(map(len, groups)):
        return trained
    if any(map(any, trained)):
        raise ValueError(
            f"its views have {list(map(len, groups))} columns, but those of the training file "
            f"had {list(map(len, trained))}."
        )
    return [[categories_of(table, c, options, labelled) for c in group] for group in groups]


def _views(
    table: FileTable,
    groups: list[list[Column]],
    categories: list[list[Categories]],
    mark: str,
    options: ReadOptions,
) -> list[View]:
    pairs = zip(chain(*groups), chain(*categories))
    features = {column: encoded(table, column, each, mark, options) for column, each in pairs}
    if not options.missing:
        check_complete(table, features)
    views = [np.hstack([features[column] for column in group]) for group in groups]
    sparse = table.sparse and options.sparse
    return [as_view(csr_array(view) if sparse else view, sparse) for view in views]


def _check_second_label(table: FileTable, groups: list[list[Column]], options: ReadOptions) -> None:
    for column in chain.from_iterable(groups):
        if (column.name or "").casefold() in LABEL_NAMES - {"y"} and not table.inputs:
            raise ReadError(
                f"column {column.key!r} is named like labels but would be read as a feature. If "
                "it is one, list it in views=.",
                Hint("to leave it out", ignore=[*options.ignore, column.key]),
            )


def _names(columns: list[Column]) -> list[str] | None:
    names = [column.name for column in columns if column.name]
    return names if len(names) == len(columns) else None


def _feature_names(
    columns: list[Column], categories: list[Categories], options: ReadOptions
) -> list[str] | None:
    """An indicator is named after its column and its category, as by `pandas.get_dummies`."""
    names = _names(columns)
    if names is None or options.categorical == "ordinal":
        return names
    features = []
    for name, each in zip(names, categories):
        features += [name] if each is None else [f"{name}_{category}" for category in each]
    return features


def _labels(table: FileTable, column: Column, options: ReadOptions, mark: str) -> np.ndarray:
    _check_no_errors(table, column, allowed=options.unlabeled)
    cells = label_cells(column) if table.declared else column.cells
    if options.task == "regression":
        return _targets(table, replace(column, cells=tuple(cells)), options, mark)
    if column.is_date:
        return label_array([cell or None for cell in cells])
    y = labels_from_text(cells, options.unlabeled, mark, declared=bool(column.categories))
    fractions = any(isinstance(x, float) and not x.is_integer() for x in y)
    guessed = options.label is None and not table.declared and (column.name or "").lower() == "y"
    if guessed and fractions and y_is_coordinate(table, options, beside="z"):
        raise ReadError(
            f"column {column.key!r} could hold the targets, or be a coordinate like 'z'.",
            Hint("if it holds the targets", label=column.key),
            Hint("if there are none", label=False),
        )
    return label_array(y)


def _targets(table: FileTable, column: Column, options: ReadOptions, mark: str) -> np.ndarray:
    """The labels of a regression, which are never codes or text."""
    values = [to_number(cell, mark, grouped=bool(options.decimal)) for cell in column.cells]
    absent = {"", str(options.unlabeled), *MISSING}
    for index, (cell, value) in enumerate(zip(column.cells, values)):
        if (column.is_date or not np.isfinite(value)) and cell not in absent:
            raise ValueError(
                f"{table.describe_cell(index, column)}, but the target of a regression "
                "must be a finite number. Correct it, or choose another column with label=."
            )
    return label_array(labels_from_numbers(values, options.unlabeled))


def _row_values(table: FileTable, column: Column, mark: str, text: bool) -> np.ndarray:
    """Numbers if every value is one, and otherwise strings; NaN or None where there is none."""
    _check_no_errors(table, column)
    numbers = {cell: to_number(cell, mark) for cell in set(column.cells) - {"", *MISSING}}
    if text or any(np.isnan(value) or is_padded(cell) for cell, value in numbers.items()):
        return np.array([cell or None for cell in column.cells], dtype=object)
    return label_array([numbers.get(cell) for cell in column.cells])


def _check_no_errors(table: FileTable, column: Column, allowed: object = None) -> None:
    for index, cell in enumerate(column.cells):
        if cell in ERRORS and cell != allowed:
            raise ValueError(
                f"{table.describe_cell(index, column)}, which is a spreadsheet's error. "
                "Correct the formula, or empty the cell."
            )


def _ids(table: FileTable, column: Column, options: ReadOptions) -> list[str]:
    # The index of stacked data frames repeats, and does no harm unless rows are matched by it.
    if options.id is None and is_index(column):
        return list(column.cells)
    first: dict[str, int] = {}
    for index, cell in enumerate(column.cells):
        if not cell:
            raise ValueError(f"{table.describe_cell(index, column)}. Give every row an id.")
        if first.setdefault(cell, index) != index:
            raise ValueError(
                f"{table.describe_cell(index, column)}, which repeats the id of row "
                f"{table.rows[first[cell]]}. Give every row its own id, or ignore= the column."
            )
    return list(column.cells)


def _check_last_row(table: FileTable, columns: list[Column]) -> None:
    for column in columns:
        last = column.cells[-1]
        if (
            not table.declared
            and last.casefold().rstrip(":") in _SUMMARIES
            and column.cells.count(last) == 1
        ):
            raise ValueError(
                f"{table.describe_cell(-1, column)}, so the row seems to be a summary and "
                "not a sample. Delete it."
            )
