"""From a table's columns to numbers: decimal marks, missing values and categories."""

from collections.abc import Sequence

import numpy as np

from .columns import find
from .dataset import ReadOptions, listing
from .hints import Hint, ReadError
from .labels import check_spelling
from .layout import Column, FileTable
from .numerals import (
    ERRORS,
    MISSING,
    MISSING_MARKS,
    decimal_mark,
    is_ambiguous,
    is_number,
    to_feature,
)

Categories = list[str] | None

# Text that hardly repeats in this many rows is ids, dates or numbers with units.
_DISTINCT_ROWS, _DISTINCT_SHARE = 10, 0.9


def find_decimal_mark(table: FileTable, columns: list[Column]) -> str:
    if table.declared:
        return "."
    marked = (cell for column in columns for cell in column.cells if "." in cell or "," in cell)
    mark = decimal_mark(marked)
    if mark:
        return mark
    # Semicolons are how spreadsheets save CSV in the countries where 1.234 means 1234.
    continental = table.delimiter == ";"
    for column in columns:
        for index, cell in enumerate(column.cells):
            if is_ambiguous(cell, ",") or (continental and is_ambiguous(cell, ".")):
                raise ReadError(
                    f"{table.describe_cell(index, column)}, which could be a fraction or "
                    "thousands.",
                    Hint("if the decimal mark is a point", decimal="."),
                    Hint("if it is a comma", decimal=","),
                )
    return "."


def _absent(column: Column) -> set[str]:
    """The cells that stand for a missing value. A declared category is never one."""
    return {"", *MISSING} - set(column.categories or ())


def _is_numeric(cell: str) -> bool:
    return is_number(cell) or cell.lower() in ("true", "false")


def _is_categorical(column: Column) -> bool:
    if column.categories:
        # Two numbers, such as {0, 1}, are already an indicator.
        return len(column.categories) > 2 or not all(map(_is_numeric, column.categories))
    values = set(column.cells) - _absent(column)
    return column.is_date or not (any(map(is_number, values)) or all(map(_is_numeric, values)))


def _repeats(column: Column) -> bool:
    count = len(column.cells)
    if column.categories or count < _DISTINCT_ROWS:
        return True
    return len(set(column.cells)) < _DISTINCT_SHARE * count


def categories_of(
    table: FileTable, column: Column, options: ReadOptions, labelled: bool
) -> Categories:
    """The categories to encode, in the order of their columns or codes; None for numbers."""
    if column not in {find(table, key) for key in options.categorical_columns}:
        if not _is_categorical(column):
            return None
        if not options.categorical or not _repeats(column):
            raise _not_numbers(table, column, options, labelled)
    if column.categories:
        return list(column.categories)
    values = set(column.cells) - {""} - MISSING_MARKS - ERRORS
    check_spelling(values, f"in column {column.key!r}, the categories")
    return sorted(values)


def _not_numbers(
    table: FileTable, column: Column, options: ReadOptions, labelled: bool
) -> ReadError:
    key = column.key
    hints = [Hint("to leave it out", ignore=[*options.ignore, key])]
    if options.id is None and len(set(column.cells)) == len(table.rows):
        hints.insert(0, Hint("if it holds ids", id=key))
    if column.categories:
        cause = f"column {key!r} is categorical ({listing(column.categories)})."
    else:
        index = next((i for i, cell in enumerate(column.cells) if cell not in _absent(column)), 0)
        cause = f"{table.describe_cell(index, column)}, which is not a number."
    if not _repeats(column):
        cause += " Its values hardly repeat, so only categorical_columns= makes them categories."
        return ReadError(cause, *hints)
    hints.insert(0, Hint("to encode the categorical columns", categorical="onehot"))
    if not labelled:
        hints.insert(0 if column is table.columns[-1] else 1, Hint("if it holds labels", label=key))
    return ReadError(cause, *hints)


def encoded(
    table: FileTable, column: Column, categories: Categories, mark: str, options: ReadOptions
) -> np.ndarray:
    """One column of numbers, or one indicator per category. A missing value is NaN in each."""
    absent = _absent(column) - set(categories or ())
    if categories is None:
        grouped = bool(options.decimal)
        numbers = {cell: to_feature(cell, mark, grouped) for cell in set(column.cells)}
    else:
        numbers = _codes(categories, options.categorical == "ordinal" and not column.is_date)
    values = np.array([numbers.get(cell, np.nan) for cell in column.cells])
    for index in np.flatnonzero(~np.isfinite(values)).tolist():
        cell = column.cells[index]
        if cell not in absent:
            place = f"{table.describe_cell(index, column)}, which"
            raise _unreadable(place, column, cell, categories, mark)
    if categories is None or options.categorical == "ordinal":
        return values[:, None]
    return np.where(np.isnan(values)[:, None], np.nan, values[:, None] == range(len(categories)))


def check_complete(table: FileTable, features: dict[Column, np.ndarray]) -> None:
    """Refuse missing values among the encoded columns, and count the rows that have one."""
    gaps = np.array([np.isnan(values).any(axis=1) for values in features.values()])
    if gaps.any():
        index, position = np.argwhere(gaps.T)[0]
        count = f"{gaps.any(axis=0).sum()} of {len(table.rows)} rows"
        raise ReadError(
            f"{table.describe_cell(index, list(features)[position])}, which is a missing value.",
            Hint(f"to leave out the {count} that have one", missing="drop"),
            Hint("to keep them, with NaN", missing="keep"),
        )


def _codes(categories: Sequence[str], ordinal: bool) -> dict[str, float]:
    """Each category's position. In an ordinal encoding, numbers stand for themselves."""
    own = {category: to_feature(category, ".", False) for category in categories}
    if ordinal and np.isfinite(list(own.values())).all():
        return own
    return {category: float(position) for position, category in enumerate(categories)}


def _unreadable(
    place: str, column: Column, cell: str, categories: Categories, mark: str
) -> ReadError:
    if cell in ERRORS:
        return ReadError(f"{place} is a spreadsheet's error. Correct the formula.")
    if categories is not None:
        return ReadError(f"{place} is not among the training categories, {listing(categories)}.")
    if is_number(cell) and np.isnan(to_feature(cell, mark, False)):
        return ReadError(
            f"{place} does not fit the decimal mark {mark!r}. Use one mark throughout.",
            Hint("if the file separates thousands", decimal=mark),
        )
    return ReadError(
        f"{place} is not a finite number. Correct it, pass header= if the header is further down, "
        f"or list column {column.key!r} in categorical_columns= if it holds categories."
    )
