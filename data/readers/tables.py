"""CSV, TSV, xlsx, ARFF and KEEL: from a table's columns to views, labels, ids and row data."""

import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import chain
from math import isfinite, isnan
from statistics import median
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...errors import warn
from .dataset import (
    Dataset,
    Group,
    Hint,
    Key,
    Origin,
    ReadError,
    ReadOptions,
    View,
    listing,
    members,
)
from .layout import UNLABELED, Column, FileTable, Rows, lay_out
from .values import (
    ERRORS,
    LABEL_NAMES,
    MISSING,
    MISSING_MARKS,
    check_spelling,
    decimal_mark,
    is_ambiguous,
    is_number,
    is_padded,
    label_array,
    labels_from_numbers,
    labels_from_text,
    to_feature,
    to_number,
)

Categories = list[str] | None

# Text that hardly repeats in this many rows is ids, dates or numbers with units.
_DISTINCT_ROWS, _DISTINCT_SHARE = 10, 0.9

_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}

ID_NAMES = {"id"}

_FAILED_FORMULA = "which is a spreadsheet's error. Correct the formula, or empty the cell."

# A data frame's index, saved with no name or read and saved again.
_INDEX = re.compile(r"|index|Unnamed: \d+(\.\d+)?")
_ID_WORD = re.compile(r"(?i:(^|[\W_])id($|[\W_]))|[a-z]I[Dd]$")
# In fewer rows than this, a real feature can easily look like ids.
_FEWEST_IDS = 10


def parse_table(rows: Rows, options: ReadOptions) -> FileTable:
    """Lay out the rows. The names that the keywords mention help to recognise a header."""
    keys = [options.label, options.id, *options.ignore, *options.row_data.values()]
    keys += options.view_keys
    named = {key.casefold() for key in keys if isinstance(key, str)}
    # In a short table of text, only the training categories tell a sample from a header.
    categories = {
        c for o in options.training for each in o.get("categories", ()) for c in each or ()
    }
    top = set(next(iter(rows.values()), ()))
    names = (options.origin.get("outline") or {}).get("names", {}).values()
    if options.header == "auto" and top & categories and top.isdisjoint(names):
        return lay_out(rows, None, ())
    return lay_out(rows, options.header, LABEL_NAMES | ID_NAMES | named)


def read_table(table: FileTable, options: ReadOptions) -> Dataset:
    """Give each column its role, and then turn its cells into numbers, labels or ids."""
    table, options = _aligned(table, options)
    ids, label = _id_column(table, options), _label_column(table, options)
    found = {name: _find(table, key) for name, key in options.row_data.items()}
    aside = {name: column for name, column in found.items() if column}
    taken = [column for column in (ids, label, *aside.values()) if column]
    groups = _view_columns(table, options, taken)
    if not groups and not label and not aside:
        raise ValueError("it has neither features nor labels.")
    _check_last_row(table, [c for c in table.columns if c in taken or options.categorical])
    mark = _decimal_mark(table, [*chain(*groups), *filter(None, [label]), *aside.values()], options)
    categories = _categories(table, groups, options)
    # A test file may leave blank what it does not know.
    known = [c for c in taken if any(c.cells) or not options.training]
    row_data = {
        name: _row_values(column, mark, text=name in options.origin.get("text", ()))
        for name, column in aside.items()
        if column in known
    }
    origin: Origin = {
        "kind": "table",
        "label": label.name if label else None,
        "row_data": {name: column.key for name, column in aside.items()},
        "text": [name for name, array in row_data.items() if array.dtype == object],
        "outline": _outline(table, options, label, list(aside.values())),
    }
    return Dataset(
        _views(table, groups, categories, mark, options),
        _labels(table, label, options, mark) if label and (label in known or not groups) else None,
        _ids(ids, options),
        [_names(group) for group in groups],
        [origin | {"categories": each} for each in categories],
        row_data,
        features=[_feature_names(*each, options) for each in zip(groups, categories)],
    )


def read_label_table(table: FileTable, options: ReadOptions) -> Dataset:
    """A file that was given as `label=`: its labels need no particular name."""
    ids = _id_column(table, options)
    others = [column for column in table.columns if column is not ids]
    label = others[0] if len(others) == 1 else _label_column(table, options)
    if label is None:
        raise ValueError(
            f"the labels could be in {listing(column.key for column in others)}. Name the id "
            "column with id=, or add this file to the list of paths and name its label column."
        )
    _check_last_row(table, table.columns)
    y = _labels(table, label, options, _decimal_mark(table, [label], options))
    return Dataset([], y, _ids(ids, options))


def _categories(
    table: FileTable, groups: list[list[Column]], options: ReadOptions
) -> list[list[Categories]]:
    """For each column of each view; those of the training file, if there was one."""
    trained = [origin["categories"] for origin in options.training[: len(groups)]]
    widths, trained_widths = list(map(len, groups)), list(map(len, trained))
    if widths == trained_widths:
        return trained
    if any(map(any, trained)):
        raise ValueError(
            f"its views have {widths} columns, but those of the training file had {trained_widths}."
        )
    return [[_categories_of(table, c, options) for c in group] for group in groups]


def _views(
    table: FileTable,
    groups: list[list[Column]],
    categories: list[list[Categories]],
    mark: str,
    options: ReadOptions,
) -> list[View]:
    pairs = zip(chain(*groups), chain(*categories))
    features = {column: _encoded(column, each, mark, options) for column, each in pairs}
    if not options.missing:
        _check_complete(features)
    views = [np.hstack([features[column] for column in group]) for group in groups]
    return list(map(csr_array, views)) if table.sparse and options.sparse else views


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
    """The classes or real targets, with NaN or None for an unlabelled row."""
    column.refuse(ERRORS - {options.unlabeled}, _FAILED_FORMULA)
    if table.declared:
        column = replace(column, cells=["" if cell == UNLABELED else cell for cell in column.cells])
    if options.task == "regression":
        return _targets(column, options, mark)
    if column.is_date:
        return label_array([cell or None for cell in column.cells])
    y = labels_from_text(column.cells, options.unlabeled, mark, declared=bool(column.categories))
    fractions = any(isinstance(x, float) and not x.is_integer() for x in y)
    guessed = options.label is None and not table.declared and (column.name or "").lower() == "y"
    if guessed and fractions and _y_is_coordinate(table, options, beside="z"):
        raise ReadError(
            f"column {column.key!r} could hold the targets, or be a coordinate like 'z'.",
            Hint("if it holds the targets", label=column.key),
            Hint("if there are none", label=False),
        )
    return label_array(y)


def _targets(column: Column, options: ReadOptions, mark: str) -> np.ndarray:
    """The labels of a regression, which are never codes or text."""
    values = [to_number(cell, mark, grouped=bool(options.decimal)) for cell in column.cells]
    faulty = {c for c, value in zip(column.cells, values) if column.is_date or not isfinite(value)}
    column.refuse(
        faulty - {"", str(options.unlabeled), *MISSING},
        "but the target of a regression must be a finite number. Correct it, or choose another "
        "column with label=.",
    )
    return label_array(labels_from_numbers(values, options.unlabeled))


def _row_values(column: Column, mark: str, text: bool) -> np.ndarray:
    """Numbers if every value is one, and otherwise strings; NaN or None where there is none."""
    column.refuse(ERRORS, _FAILED_FORMULA)
    numbers = {cell: to_number(cell, mark) for cell in column.values - MISSING}
    if text or column.is_date or any(map(isnan, numbers.values())) or any(map(is_padded, numbers)):
        return np.array([cell or None for cell in column.cells], dtype=object)
    return label_array([numbers.get(cell) for cell in column.cells])


def _ids(column: Column | None, options: ReadOptions) -> list[str] | None:
    """One distinct id per row, if the table has a column of them."""
    if column is None:
        return None
    # The index of stacked data frames repeats, and does no harm unless rows are matched by it.
    if options.id is None and _is_index(column):
        return list(column.cells)
    column.refuse({""}, "but every row needs an id.")
    first: dict[str, int] = {}
    for index, cell in enumerate(column.cells):
        if first.setdefault(cell, index) != index:
            raise ValueError(
                f"{column.describe(index)}, which repeats the id of row "
                f"{column.rows[first[cell]]}. Give every row its own id, or ignore= the column."
            )
    return list(column.cells)


def _check_last_row(table: FileTable, columns: list[Column]) -> None:
    """Spreadsheets often end in a row of totals."""
    for column in columns:
        last = column.cells[-1]
        if (
            not table.declared
            and last.casefold().rstrip(":") in _SUMMARIES
            and column.cells.count(last) == 1
        ):
            raise ValueError(
                f"{column.describe(-1)}, so the row seems to be a summary and "
                "not a sample. Delete it."
            )


# Which columns of a table are its ids, its labels and its views.


def _find(table: FileTable, key: Key) -> Column | None:
    """By position, by exact name, or else by name in any letter case."""
    if not isinstance(key, str):
        position = key if key >= 0 else table.columns[-1].position + 1 + key
        return next((column for column in table.columns if column.position == position), None)
    found = table.by_name.get(key) or _named(table, {key.strip().casefold()})
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {key!r}. Rename them.")
    return found[0] if found else None


def require(table: FileTable, key: Key) -> Column:
    column = _find(table, key)
    if column:
        return column
    names = [column.name for column in table.columns if column.name]
    close = get_close_matches(str(key), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(
        f"there is no column {key!r}; {'its' if names else 'it has no header, and its'} columns "
        f"are {listing(column.key for column in table.columns)}.{hint}"
    )


def _named(table: FileTable, names: set[str]) -> list[Column]:
    return [column for column in table.columns if (column.name or "").casefold() in names]


def _is_index(column: Column) -> bool:
    return column.name is not None and bool(_INDEX.fullmatch(column.name))


def _id_column(table: FileTable, options: ReadOptions) -> Column | None:
    if options.id is not None:
        return require(table, options.id)
    candidates = _named(table, ID_NAMES) + [c for c in table.columns[:1] if _is_index(c)]
    free = _unclaimed(table, candidates, options)
    return next((column for column in free if column.name not in table.inputs), None)


def _label_column(table: FileTable, options: ReadOptions) -> Column | None:
    """None if this file has no labels; another file may."""
    if options.label is not None:
        return None if options.label is False else _find(table, options.label)
    names = LABEL_NAMES - {"y"} if _y_is_coordinate(table, options, beside="x") else LABEL_NAMES
    found = _unclaimed(table, _named(table, names), options)
    if table.declared:
        found = _declared_labels(table, found, options)
    if len(found) > 1:
        raise ReadError(
            f"the labels could be in {listing(c.key for c in found)}. Choose one with label=.",
            *(Hint(f"if they are in {c.key!r}", label=c.key) for c in found[:3]),
        )
    return found[0] if found else None


def _y_is_coordinate(table: FileTable, options: ReadOptions, beside: str) -> bool:
    """Whether the table has this other axis. A regression takes y for its target even so."""
    return options.task != "regression" and bool(_named(table, {beside}))


def _declared_labels(table: FileTable, named: list[Column], options: ReadOptions) -> list[Column]:
    """KEEL names its outputs. Otherwise the last attribute is the output, as Weka assumes."""
    if table.outputs:
        return _unclaimed(table, [c for c in table.columns if c.name in table.outputs], options)
    last = _unclaimed(table, [c for c in table.columns[-1:] if c.name not in table.inputs], options)
    found = [c for c in named if c.categories] or [c for c in last if c.categories] or named
    if found or not last or options.task == "novelty detection":
        return found
    may_be_target = options.alone and options.task != "classification"
    (column,) = last
    in_a_view = any(column in _matches(table, key, last) for key in options.view_keys)
    holds_numbers = not column.is_date and all(map(is_number, column.values - {UNLABELED}))
    if may_be_target and holds_numbers and not in_a_view:
        return last
    if options.views is None:
        role = "target" if options.task == "regression" else "class"
        raise ReadError(
            f"the last attribute, {column.key!r}, is not nominal and is not declared as the "
            f"output, so it may not be the {role}.",
            Hint(f"if it is the {role}", label=column.key),
            Hint("if there are no labels", label=False),
        )
    return []


def _matches(table: FileTable, key: Key, free: list[Column]) -> list[Column]:
    """The column with this key, or else those of `free` whose names fit it as a pattern."""
    column = _find(table, key)
    if column:
        return [column]
    if not isinstance(key, str) or "*" not in key:
        return []
    return [c for c in free if c.name and fnmatchcase(c.name.casefold(), key.casefold())]


def _unclaimed(table: FileTable, candidates: list[Column], options: ReadOptions) -> list[Column]:
    """The candidates to which no keyword has given a role."""
    keys = [*options.view_keys, options.id, options.label]
    names = [key for key in keys if isinstance(key, str)]
    claimed = {_find(table, key) for key in (*names, *options.ignore, *options.row_data.values())}
    return [column for column in candidates if column not in claimed]


def _view_columns(
    table: FileTable, options: ReadOptions, taken: list[Column]
) -> list[list[Column]]:
    """The columns of each view. `taken` hold the ids, the labels and the row data."""
    left_out = {*taken, *(_find(table, key) for key in options.ignore)}
    free = [column for column in table.columns if column not in left_out]
    features = [c for c in free if not (c is table.columns[0] and _is_index(c))]
    if features and options.views is not None:
        return [_group(table, group, free) for group in options.views]
    features = [c for c in features if c.name not in table.outputs]
    if table.inputs:
        features = [c for c in features if c.name in table.inputs]
    else:
        _check_features(table, features, options)
    _check_unique(features)
    return [features] if features else []


def _group(table: FileTable, group: Group, free: list[Column]) -> list[Column]:
    chosen = []
    for key in members(group):
        chosen += _matches(table, key, free) or [require(table, key)]
    if not chosen:
        raise ValueError("a group in views= is empty.")
    clash = set(chosen) - set(free)
    if clash:
        raise ValueError(
            f"views= includes column {listing(c.key for c in clash)}, which holds ids, labels or "
            "row data, or is ignored. Positions count all the file's columns, from 0."
        )
    _check_unique(chosen)
    return chosen


def _check_features(table: FileTable, columns: list[Column], options: ReadOptions) -> None:
    """Look for labels among the features, and for ids, which reveal those of a sorted file."""
    for column in columns:
        ignore = [*options.ignore, column.key]
        leave_out = Hint("to leave it out", ignore=ignore)
        if column.name == "":
            raise ReadError(
                f"column {column.position} (counting from 0) has values but no name. Name it.",
                leave_out,
            )
        name = column.name or ""
        if name.casefold() in LABEL_NAMES - {"y"} and _label_column(table, options):
            raise ReadError(
                f"column {name!r} is named like labels but would be read as a feature. If it is "
                "one, list it in views=.",
                leave_out,
            )
        may_be_ids = column is table.columns[0] and len(column.cells) >= _FEWEST_IDS
        is_whole = may_be_ids and all(map(str.isdecimal, column.cells))
        numbers = sorted(map(int, column.cells)) if is_whole else []
        counts_rows = numbers and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        if counts_rows or _ID_WORD.search(name) or name.startswith("Unnamed: "):
            raise ReadError(
                f"column {column.key!r} looks like row ids. If it is a feature, list the features "
                "with views=.",
                Hint("if it holds ids", id=column.key),
                leave_out,
            )
        # A few ids may repeat, as when a patient was examined twice.
        are_distinct = len(set(numbers)) > 0.9 * len(numbers)
        if not name and not options.training and are_distinct and median(numbers) >= 10_000:
            warn(
                f"Column {column.key} is read as a feature, but its long, distinct whole numbers "
                f"look like ids. Pass ignore={ignore} (on the command line, --ignore) to leave it "
                "out. If it is a feature, list the features with views=."
            )


def _check_unique(columns: list[Column]) -> None:
    counts = Counter(column.name for column in columns if column.name)
    repeated = [name for name, count in counts.items() if count > 1]
    if repeated:
        raise ValueError(f"a view has several columns named {listing(repeated)}. Rename them.")


# From a table's columns to numbers: decimal marks, missing values and categories.


def _decimal_mark(table: FileTable, columns: list[Column], options: ReadOptions) -> str:
    """The mark that was given, or else the one that these columns show."""
    if options.decimal or table.declared:
        return options.decimal or "."
    marked = (cell for column in columns for cell in column.cells if "." in cell or "," in cell)
    mark = decimal_mark(marked)
    if mark:
        return mark
    # Semicolons are how spreadsheets save CSV in the countries where 1.234 means 1234.
    doubtful = ",." if table.delimiter == ";" else ","
    for column in columns:
        column.refuse(
            {cell for cell in column.values for mark in doubtful if is_ambiguous(cell, mark)},
            "which could be a fraction or thousands.",
            Hint("if the decimal mark is a point", decimal="."),
            Hint("if it is a comma", decimal=","),
        )
    return "."


def _is_numeric(cell: str) -> bool:
    return is_number(cell) or cell.lower() in ("true", "false")


def _is_categorical(column: Column) -> bool:
    if column.categories:
        # Two numbers, such as {0, 1}, are already an indicator.
        return len(column.categories) > 2 or not all(map(_is_numeric, column.categories))
    numeric = any(map(is_number, column.values)) or all(map(_is_numeric, column.values))
    return column.is_date or not numeric


def _repeats(column: Column) -> bool:
    count = len(column.cells)
    if column.categories or count < _DISTINCT_ROWS:
        return True
    return len(set(column.cells)) < _DISTINCT_SHARE * count


def _categories_of(table: FileTable, column: Column, options: ReadOptions) -> Categories:
    """The categories to encode, in the order of their columns or codes; None for numbers."""
    if column not in {_find(table, key) for key in options.categorical_columns}:
        if not _is_categorical(column):
            return None
        if not options.categorical or not _repeats(column):
            raise _not_numbers(table, column, options)
    if column.categories:
        return list(column.categories)
    values = set(column.cells) - {""} - MISSING_MARKS - ERRORS
    check_spelling(values, f"in column {column.key!r}, the categories")
    return sorted(values)


def _not_numbers(table: FileTable, column: Column, options: ReadOptions) -> ReadError:
    """The error for text among the features, with the likeliest remedy first."""
    key = column.key
    hints = [Hint("to leave it out", ignore=[*options.ignore, key])]
    if options.id is None and len(set(column.cells)) == len(column.cells):
        hints.insert(0, Hint("if it holds ids", id=key))
    if column.categories:
        cause = f"column {key!r} is categorical ({listing(column.categories)})."
    else:
        index = next((i for i, cell in enumerate(column.cells) if cell in column.values), 0)
        cause = f"{column.describe(index)}, which is not a number."
    if not _repeats(column):
        cause += " Its values hardly repeat, so only categorical_columns= makes them categories."
        return ReadError(cause, *hints)
    hints.insert(0, Hint("to encode the categorical columns", categorical="onehot"))
    if not _label_column(table, options):
        hints.insert(0 if column is table.columns[-1] else 1, Hint("if it holds labels", label=key))
    return ReadError(cause, *hints)


def _encoded(column: Column, categories: Categories, mark: str, options: ReadOptions) -> np.ndarray:
    """One column of numbers, or one indicator per category. A missing value is NaN in each."""
    column.refuse(column.values & ERRORS, _FAILED_FORMULA)
    if categories is None:
        numbers = _numbers(column, mark, grouped=bool(options.decimal))
    else:
        column.refuse(
            column.values.difference(categories),
            f"which is not among the training categories, {listing(categories)}.",
        )
        numbers = {category: to_feature(category, ".") for category in categories}
        # In an ordinal encoding, numbers stand for themselves.
        is_ordinal = options.categorical == "ordinal" and not column.is_date
        if not (is_ordinal and all(map(isfinite, numbers.values()))):
            numbers = {category: float(position) for position, category in enumerate(categories)}
    values = np.array([numbers.get(cell, np.nan) for cell in column.cells])
    if categories is None or options.categorical == "ordinal":
        return values[:, None]
    return np.where(np.isnan(values)[:, None], np.nan, values[:, None] == range(len(categories)))


def _numbers(column: Column, mark: str, grouped: bool) -> dict[str, float]:
    """The value of each cell that is not missing."""
    numbers = {cell: to_feature(cell, mark, grouped) for cell in column.values}
    faulty = {cell for cell, value in numbers.items() if not isfinite(value)}
    column.refuse(
        {cell for cell in faulty if is_number(cell) and isnan(numbers[cell])},
        f"which does not fit the decimal mark {mark!r}. Use one mark throughout.",
        Hint("if the file separates thousands", decimal=mark),
    )
    column.refuse(
        faulty,
        "which is not a finite number. Correct it, pass header= if the header is further down, "
        f"or list column {column.key!r} in categorical_columns= if it holds categories.",
    )
    return numbers


def _check_complete(features: dict[Column, np.ndarray]) -> None:
    """Refuse missing values among the encoded columns, and count the rows that have one."""
    gaps = np.array([np.isnan(values).any(axis=1) for values in features.values()])
    if gaps.any():
        index, position = np.argwhere(gaps.T)[0]
        count = f"{gaps.any(axis=0).sum()} of {gaps.shape[1]} rows"
        raise ReadError(
            f"{list(features)[position].describe(index)}, which is a missing value.",
            Hint(f"to leave out the {count} that have one", missing="drop"),
            Hint("to keep them, with NaN", missing="keep"),
        )


# Match a test table to its training table by position, where one of them has no header.


def _outline(
    table: FileTable, options: ReadOptions, label: Column | None, row_data: list[Column]
) -> dict[str, Any]:
    """The columns of a training table, and the positions of those that a test table may lack."""
    ignored = [_find(table, key) for key in options.ignore]
    return {
        "width": table.width,
        "names": {column.position: column.name for column in table.columns},
        "label": [label.position] if label else [],
        "ignore": [column.position for column in ignored if column],
        "row_data": [column.position for column in row_data],
    }


def _aligned(table: FileTable, options: ReadOptions) -> tuple[FileTable, ReadOptions]:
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
        if options.views is None and (_label_column(table, plain) or _id_column(table, plain)):
            return table, plain
    places = _places(table, training)
    cells = {places[column.position]: column.cells for column in table.columns}
    rows = table.columns[0].rows
    blank = [""] * len(rows)
    columns = [Column(place, name, cells.get(place, blank), rows) for place, name in names.items()]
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
