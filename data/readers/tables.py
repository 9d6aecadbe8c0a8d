"""CSV, TSV and xlsx: from cells to views, labels and ids."""

from itertools import chain

import numpy as np

from ..dataset import Dataset, Options, listing, members
from . import labels
from .cells import Rows
from .columns import ID_NAMES, id_column, is_index, label_column, view_columns
from .layout import Column, Table, lay_out
from .numerals import MISSING, decimal_mark, is_ambiguous, is_number, to_feature

_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


def parse_table(rows: Rows, options: Options) -> Table:
    keys = [options.label, options.id, *options.ignore]
    keys += chain.from_iterable(map(members, options.views or ()))
    named = {key.casefold() for key in keys if isinstance(key, str)}
    return lay_out(rows, options.header, labels.LABEL_NAMES | ID_NAMES | named)


def read_table(table: Table, options: Options) -> Dataset:
    ids, label = id_column(table, options), label_column(table, options)
    taken = [column for column in (ids, label) if column]
    groups = view_columns(table, options, taken)
    if not groups and not label:
        raise ValueError("it has neither features nor labels.")
    _check_last_row(table, taken)
    if label and options.views is None:
        _check_second_label(groups)
    values = [*chain.from_iterable(groups), *filter(None, [label])]
    mark = options.decimal or _decimal(table, values)
    views = [
        np.column_stack([_feature(table, c, mark, bool(options.decimal)) for c in group])
        for group in groups
    ]
    return Dataset(
        views,
        _labels(label, options, mark) if label else None,
        _ids(table, ids, options) if ids else None,
        [_names(group) for group in groups],
    )


def read_label_table(table: Table, options: Options) -> Dataset:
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
    y = _labels(label, options, options.decimal or _decimal(table, [label]))
    return Dataset([], y, _ids(table, ids, options) if ids else None, [])


def _check_second_label(groups: list[list[Column]]) -> None:
    for column in chain.from_iterable(groups):
        if (column.name or "").casefold() in labels.LABEL_NAMES - {"y"}:
            raise ValueError(
                f"column {column.key!r} is named like labels but would be read as a feature. Pass "
                f"ignore=[{column.key!r}], or list it in views= if it is a feature."
            )


def _names(columns: list[Column]) -> list[str] | None:
    names = [column.name for column in columns if column.name]
    return names if len(names) == len(columns) else None


def _decimal(table: Table, columns: list[Column]) -> str:
    marked = (cell for column in columns for cell in column.cells if "." in cell or "," in cell)
    if mark := decimal_mark(marked):
        return mark
    # Semicolons are how spreadsheets save CSV in the countries where 1.234 means 1234.
    continental = table.delimiter == ";"
    for column in columns:
        for index, cell in enumerate(column.cells):
            if is_ambiguous(cell, ",") or (continental and is_ambiguous(cell, ".")):
                raise ValueError(
                    f"{table.place(index, column)} holds {cell!r}, which could be a fraction or "
                    "thousands. Give the file's decimal mark: decimal='.' or decimal=','."
                )
    return "."


def _feature(table: Table, column: Column, mark: str, grouped: bool) -> np.ndarray:
    values = np.array([to_feature(cell, mark, grouped) for cell in column.cells])
    if np.isfinite(values).all():
        return values
    index = int(np.argmin(np.isfinite(values)))
    cell, key = column.cells[index], repr(column.key)
    if not any(map(is_number, column.cells)):
        fault = f"is not a number. Pass label={key}, id={key} or ignore=[{key}] for this column"
    elif not cell or cell in MISSING:
        fault = f"is a missing value. Fill it in, delete the row or pass ignore=[{key}]"
    elif is_number(cell) and np.isnan(values[index]):
        fault = (
            f"does not fit the decimal mark {mark!r}. Use one mark throughout, and pass "
            f"decimal={mark!r} to allow thousands separators"
        )
    else:
        fault = "is not a finite number. Correct it, or pass header= if the header is further down"
    raise ValueError(f"{table.place(index, column)} holds {cell!r}, which {fault}.")


def _labels(column: Column, options: Options, mark: str) -> np.ndarray:
    y = labels.from_text(column.cells, options.unlabeled, mark)
    if options.label is None and any(isinstance(x, float) and not x.is_integer() for x in y):
        raise ValueError(
            f"column {column.key!r} is named like labels but holds fractions. Choose the labels "
            "with label=, or pass label=False if there are none."
        )
    return labels.to_array(y)


def _ids(table: Table, column: Column, options: Options) -> list[str]:
    # The index of stacked data frames repeats, and does no harm unless rows are matched by it.
    if options.id is None and is_index(column):
        return list(column.cells)
    first: dict[str, int] = {}
    for index, cell in enumerate(column.cells):
        if not cell:
            raise ValueError(f"{table.place(index, column)} is empty. Give every row an id.")
        if first.setdefault(cell, index) != index:
            raise ValueError(
                f"{table.place(index, column)} repeats the id {cell!r} of row "
                f"{table.rows[first[cell]]}. Give every row its own id, or ignore= the column."
            )
    return list(column.cells)


def _check_last_row(table: Table, columns: list[Column]) -> None:
    for column in columns:
        last = column.cells[-1]
        if last.casefold().rstrip(":") in _SUMMARIES and column.cells.count(last) == 1:
            raise ValueError(
                f"{table.place(-1, column)} holds {last!r}, so the row seems to be a summary and "
                "not a sample. Delete it."
            )
