"""CSV, TSV, xlsx, ARFF and KEEL: from a table's columns to views, labels, ids and row data."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import chain, zip_longest
from math import isfinite, isnan
from statistics import median

import numpy as np
from scipy.sparse import csr_array

from ...errors import warn
from .dataset import Dataset, Group, Hint, Key, Origin, ReadError, ReadOptions, listing, members
from .layout import UNLABELED, Column, FileTable, fold
from .values import (
    LABEL_NAMES,
    LABEL_WORDS,
    MISSING,
    MISSING_MARKS,
    MOST_CODES,
    check_spelling,
    decimal_marks,
    has_fractions,
    has_padding,
    is_number,
    label_array,
    labels_from_numbers,
    labels_from_text,
    to_feature,
    to_number,
)

# What a spreadsheet shows, in any language, in place of a formula that failed: #REF! or #WERT!.
_FAILED_FORMULA = re.compile(r"#[^\sa-z]+[!?]")
# A data frame's index, saved with no name or read and saved again.
_INDEX = re.compile(r"|index|Unnamed: \d+(\.\d+)?")
_ID_WORD = re.compile(r"(?i:(^|[\W_])id($|[\W_]))|[a-z]I[Dd]$|^Unnamed: |^(index|level_0)$")
# In fewer rows than this, a real feature can easily look like ids.
_FEWEST_IDS = 10


def read_table(table: FileTable, options: ReadOptions) -> Dataset:
    """Give each column its role, and then turn its cells into numbers, labels or ids."""
    table, options = _aligned(table, options)
    ids, label = _id_column(table, options), _label_column(table, options)
    found = {name: _find(table, key) for name, key in options.row_data.items()}
    aside = {name: column for name, column in found.items() if column}
    roles = {
        "label": [label] if label else [],
        "row_data": list(aside.values()),
        "ignore": _find_all(table, options.ignore),
    }
    groups = _view_columns(table, options, label, {ids, *chain(*roles.values())})
    columns = list(map(_names, groups))
    used = list(chain(*groups, roles["label"], roles["row_data"]))
    if not used:
        raise ValueError("it has neither features nor labels.")
    for column in used:
        column.refuse(
            set(filter(_FAILED_FORMULA.fullmatch, column.values)) - {options.unlabeled},
            "which is a spreadsheet's error. Correct the formula, or empty the cell.",
        )
    # The index of stacked data frames repeats, and does no harm unless rows are matched by it.
    if ids and (ids is not _index(table) or options.id is not None):
        _check_ids(ids)
    mark = _decimal_mark(table, [column.bare for column in used], options)
    encodings = _encodings(table, groups, options)
    features = _features(groups, encodings, mark, options)
    views = [np.hstack([features[column] for column in group]) for group in groups]
    # A test file may leave blank what it does not know.
    known = {c for c in used if any(c.cells) or not (options.training and groups)}
    row_data = {
        name: _row_values(column, mark, text=name in options.origin.get("text", ()))
        for name, column in aside.items()
        if column in known
    }
    origin = {
        "kind": "table",
        "decimal": mark,
        "row_data": {name: column.name or column.position for name, column in aside.items()},
        "text": [name for name, array in row_data.items() if array.dtype == object],
        # The columns, and the positions of those that a test table may lack.
        "outline": {
            "width": table.width,
            "names": {column.position: column.name for column in table.columns},
            **{role: [column.position for column in each] for role, each in roles.items()},
        },
    }
    return Dataset(
        list(map(csr_array, views)) if table.sparse and options.sparse else views,
        _labels(table, label, options, mark) if label and label in known else None,
        columns,
        [encoding | origin for encoding in encodings],
        row_data,
        label.name if label else None,
        list(ids.cells) if ids else (),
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
    ignore = [column.position for column in others]
    return read_table(
        table, replace(options, label=label.position, ignore=ignore, row_data={}, training=())
    )


def _labels(table: FileTable, column: Column, options: ReadOptions, mark: str) -> np.ndarray:
    """The classes or real targets, with NaN or None for an unlabelled row."""
    if table.declared:
        column = _blanked(column, UNLABELED)
    if options.task == "regression":
        advice = "The target of a regression must be one; label= chooses another column."
        targets = _numbers(_blanked(column, str(options.unlabeled)).bare, mark, advice)
        return labels_from_numbers(targets, options.unlabeled)
    if column.is_date:
        return label_array([cell or None for cell in column.cells])
    if len(column.values) > MOST_CODES and all(map(is_number, column.bare.values)):
        column = column.bare
    y = labels_from_text(column.cells, options.unlabeled, mark, declared=bool(column.categories))
    guessed = options.label is None and not table.declared and column.word == "y"
    if guessed and "z" in table.by_word and y.dtype == float and has_fractions(y):
        raise ReadError(
            f"column {column.key!r} could hold the targets, or be a coordinate like 'z'.",
            Hint("if it holds the targets", label=column.key),
            Hint("if there are none", label=False),
        )
    return y


def _blanked(column: Column, marker: str) -> Column:
    return replace(column, cells=["" if cell == marker else cell for cell in column.cells])


def _row_values(column: Column, mark: str, text: bool) -> np.ndarray:
    """Numbers if every value is one, and otherwise strings; NaN or None where there is none."""
    numbers = {cell: to_number(cell, mark) for cell in column.values - MISSING}
    if text or column.is_date or any(map(isnan, numbers.values())) or has_padding(numbers):
        return np.array([cell or None for cell in column.cells], dtype=object)
    return label_array(list(map(numbers.get, column.cells)))


def _check_ids(column: Column) -> None:
    column.refuse({""}, "but every row needs an id.")
    first: dict[str, int] = {}
    for index, cell in enumerate(column.cells):
        if first.setdefault(cell, index) != index:
            raise ValueError(
                f"{column.describe(index)}, which repeats the id of row "
                f"{column.rows[first[cell]]}. Give every row its own id, or name the column with "
                "ignore= and not as the id."
            )


# Which columns of a table are its ids, its labels and its views.


def _find(table: FileTable, key: Key) -> Column | None:
    """By position, by exact name, or else by name in any letter case."""
    if not isinstance(key, str):
        position = key if key >= 0 else table.columns[-1].position + 1 + key
        return next((column for column in table.columns if column.position == position), None)
    alike = table.by_word.get(fold(key), [])
    found = [column for column in alike if column.name == key] or alike
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {key!r}. Rename them.")
    return found[0] if found else None


def _find_all(table: FileTable, keys: Iterable[Key]) -> list[Column]:
    return list(filter(None, (_find(table, key) for key in keys)))


def require(table: FileTable, key: Key) -> Column:
    column = _find(table, key)
    if column:
        return column
    names = [column.name for column in table.columns if column.name]
    close = get_close_matches(str(key), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(
        f"there is no column {key!r}; {'its' if names else 'it has no header, and its'} columns "
        f"are {listing(c.name or c.position for c in table.columns)}.{hint}"
    )


def _index(table: FileTable) -> Column | None:
    first = table.columns[0]
    return first if first.name is not None and _INDEX.fullmatch(first.name) else None


def _unclaimed(table: FileTable, options: ReadOptions) -> list[Column]:
    """The columns to which neither a keyword nor a list of inputs gives a role."""
    claimed = set(_find_all(table, options.keys))
    return [c for c in table.columns if c not in claimed and c.name not in table.inputs]


def _id_column(table: FileTable, options: ReadOptions) -> Column | None:
    if options.id is not None:
        return require(table, options.id)
    free = _unclaimed(table, options)
    return next((c for c in (*table.by_word.get("id", ()), _index(table)) if c in free), None)


def _label_column(table: FileTable, options: ReadOptions) -> Column | None:
    """None if this file has no labels; another file may."""
    if options.label is not None:
        return None if options.label is False else _find(table, options.label)
    # Beside x, y is a coordinate. A regression takes it for its target even so.
    names = LABEL_WORDS if "x" in table.by_word and options.task != "regression" else LABEL_NAMES
    free = _unclaimed(table, options)
    found = [column for column in free if column.word in names]
    if table.outputs:
        found = [column for column in free if column.name in table.outputs]
    elif table.declared:
        # The last attribute is the output, as Weka assumes.
        last = [c for c in table.columns[-1:] if c in free]
        found = [c for c in found if c.categories] or [c for c in last if c.categories] or found
        if not found and last and options.task != "novelty detection":
            return _numeric_output(table, options)
    if len(found) > 1:
        raise ReadError(
            f"the labels could be in {listing(c.key for c in found)}. Choose one with label=.",
            *(Hint(f"if they are in {c.key!r}", label=c.key) for c in found[:3]),
        )
    return found[0] if found else None


def _numeric_output(table: FileTable, options: ReadOptions) -> Column | None:
    """The last attribute, which is not nominal, if it can only be a target."""
    last = table.columns[-1]
    in_a_view = any(last in _matches(table, key, [last]) for key in options.view_keys)
    holds_numbers = not last.is_date and all(map(is_number, last.values - {UNLABELED}))
    if options.alone and options.task != "classification" and holds_numbers and not in_a_view:
        return last
    if options.views is None:
        role = "target" if options.task == "regression" else "class"
        raise ReadError(
            f"the last attribute, {last.key!r}, is not nominal and is not declared as the "
            f"output, so it may not be the {role}.",
            Hint(f"if it is the {role}", label=last.key),
            Hint("if there are no labels", label=False),
        )
    return None


def _matches(table: FileTable, key: Key, free: list[Column]) -> list[Column]:
    """The column with this key, or else those of `free` whose names fit it as a pattern."""
    column = _find(table, key)
    if column:
        return [column]
    pattern = fold(str(key))
    return [c for c in free if "*" in pattern and c.name != "" and fnmatchcase(c.word, pattern)]


def _view_columns(
    table: FileTable, options: ReadOptions, label: Column | None, taken: Collection[Column | None]
) -> list[list[Column]]:
    """The columns of each view. `taken` hold ids, labels or row data, or are ignored."""
    free = [column for column in table.columns if column not in taken]
    features = [column for column in free if column is not _index(table)]
    if features and options.views is not None:
        return [_group(table, group, free) for group in options.views]
    features = [c for c in features if c.name not in table.outputs]
    if table.inputs:
        features = [c for c in features if c.name in table.inputs]
    else:
        _check_features(table, features, label, options)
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
    return chosen


def _names(group: list[Column]) -> list[str] | None:
    """The names by which a test file's columns are found, if every column has one."""
    names = [column.name for column in group if column.name]
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"a view has several columns named {name!r}. Rename them.")
    return names if len(names) == len(group) else None


def _leaving_out(column: Column, options: ReadOptions) -> list[Hint]:
    """The ways in which a column ceases to be a feature."""
    ignore = Hint("to leave it out", ignore=[*options.ignore, column.key])
    if options.id is None and len(column.values) == len(column.cells):
        return [Hint("if it holds ids", id=column.key), ignore]
    return [ignore]


def _stem(column: Column) -> str:
    return column.word.rstrip("0123456789_-. ")


def _check_features(
    table: FileTable, columns: list[Column], label: Column | None, options: ReadOptions
) -> None:
    """Look for labels among the features, and for ids, which reveal those of a sorted file."""
    keep = Hint("to take every other column as a feature", views=["*"])
    if label:
        keep.keywords["label"] = label.key  # or "*" would take in a last attribute
        # Files with several targets number them: Target, Target_2 or Y1, Y2.
        stems = LABEL_NAMES & {_stem(label)}
        further = [c.key for c in columns if c.word in LABEL_WORDS or _stem(c) in stems]
        if further:
            raise ReadError(
                f"the labels are in {label.key!r}, but column {listing(further)} is named like "
                "labels too and would be read as a feature.",
                Hint("to leave out the further labels", ignore=[*options.ignore, *further]),
                keep,
            )
    for column in columns:
        # R names an index X when it reads it, and saves it again behind a new one.
        is_first = column is table.columns[bool(_index(table))]
        may_be_ids = is_first and len(column.cells) >= _FEWEST_IDS
        is_whole = may_be_ids and all(map(str.isdecimal, column.cells))
        numbers = sorted(map(int, column.cells)) if is_whole else []
        counts_rows = set(np.diff(numbers)) == {1}
        subject = f"column {column.name or column.position!r}"
        hints = _leaving_out(column, options)
        if column.name == "":
            raise ReadError(f"{subject} (counting from 0) has values but no name. Name it.", *hints)
        if not column.values and not options.training and options.missing != "keep":
            raise ReadError(f"{subject} has no values.", *hints)
        if counts_rows or _ID_WORD.search(column.name or ""):
            raise ReadError(f"{subject} looks like row ids.", *hints, keep)
        # A few ids may repeat, as when a patient was examined twice.
        are_long_ids = numbers and not _repeats(column) and median(numbers) >= 10_000
        if are_long_ids and not column.name and not options.training:
            warn(
                f"Column {column.key} is read as a feature, but its long, distinct whole numbers "
                f"look like ids. Pass ignore={[*options.ignore, column.key]} (on the command line, "
                "--ignore) to leave it out. If it is a feature, pass views=['*']."
            )


# From a table's columns to numbers: decimal marks, missing values and categories.


def _decimal_mark(table: FileTable, columns: list[Column], options: ReadOptions) -> str:
    """The mark that was given, or else that of the first cell with only one reading."""
    if options.decimal or table.declared:
        return options.decimal or "."
    marked = (cell for column in columns for cell in column.cells if "." in cell or "," in cell)
    shown = next((marks for marks in map(decimal_marks, marked) if len(marks) == 1), "")
    # Semicolons are how spreadsheets save CSV in the countries where 1.234 means 1234.
    # They write tabs in every country, so there only a training file can settle it.
    usual = options.origin.get("decimal", "," if table.delimiter == "\t" else ".")
    continental = table.delimiter == ";" or "," in (shown, usual)
    separators = set(".," if continental else ",").difference(shown)
    for column in columns:
        # If a mark is shown, the other one groups the thousands in a column of whole numbers.
        # Among fractions it may be a slip.
        if shown in "".join(column.values):
            grouped = (cell for cell in column.values for each in separators if each in cell)
            column.refuse(
                {cell for cell in grouped if decimal_marks(cell) == ".,"},
                "which could be a fraction or thousands.",
                *(Hint("if that is the decimal mark", decimal=mark) for mark in shown or ".,"),
            )
    return shown or "."


def _encodings(
    table: FileTable, groups: list[list[Column]], options: ReadOptions
) -> Sequence[Origin]:
    """For each view, the categories and units of its columns; those of training, if any."""
    trained = options.training[: len(groups)]
    categories = [origin["categories"] for origin in trained]
    widths, trained_widths = list(map(len, groups)), list(map(len, categories))
    if widths == trained_widths:
        return trained
    if any(chain(*categories)):
        raise ValueError(
            f"its views have {widths} columns, but those of the training file had {trained_widths}."
        )
    return [
        {
            "categories": [_categories(table, column, options) for column in group],
            "units": [column.bare.unit for column in group],
        }
        for group in groups
    ]


def _is_categorical(column: Column) -> bool:
    """A number among text shows a faulty cell. Two declared numbers are already an indicator."""
    if column.is_date or len(column.categories) > 2:
        return True
    if not column.categories and any(map(is_number, column.values)):
        return False
    return any(isnan(to_feature(cell, ".")) for cell in column.categories or column.values)


def _repeats(column: Column) -> bool:
    """Text that hardly repeats is ids, dates or prose."""
    count = len(column.cells)
    return count < _FEWEST_IDS or len(set(column.cells)) < 0.9 * count


def _categories(table: FileTable, column: Column, options: ReadOptions) -> Sequence[str] | None:
    """The categories to encode, in the order of their columns or codes; None for numbers."""
    if column not in _find_all(table, options.categorical_columns):
        if not _is_categorical(column.bare):
            return None
        hints = _leaving_out(column, options)
        if not column.categories and not _repeats(column):
            reason = "which is not a number, and the column's values hardly repeat."
            column.refuse(column.values, reason, *hints, _as_categories(column, options))
        if not options.categorical:
            hints.insert(0, Hint("to encode the categorical columns", categorical="onehot"))
            if options.label is None and not _label_column(table, options):
                place = 0 if column is table.columns[-1] else 1
                hints.insert(place, Hint("if it holds labels", label=column.key))
            if column.categories:
                cause = f"column {column.name!r} is categorical ({listing(column.categories)})."
                raise ReadError(cause, *hints)
            column.refuse(column.values, "which is not a number.", *hints)
    if column.categories:
        return column.categories
    values = set(column.cells) - {"", *MISSING_MARKS}
    check_spelling(values, f"in column {column.key!r}, the categories")
    return sorted(values)


def _as_categories(column: Column, options: ReadOptions) -> Hint:
    return Hint(
        "if the column holds categories",
        categorical_columns=[*options.categorical_columns, column.key],
        categorical=options.categorical or "onehot",
    )


def _features(
    groups: list[list[Column]], encodings: Sequence[Origin], mark: str, options: ReadOptions
) -> dict[Column, np.ndarray]:
    """For each column, its numbers or one indicator per category. A missing value is NaN."""
    features = {}
    for group, encoding in zip(groups, encodings):
        described = zip_longest(group, encoding["categories"], encoding.get("units", ()))
        for column, categories, unit in described:
            if categories is not None:
                features[column] = _encoded(column, categories, options)
                continue
            if column.bare.unit != (unit or ""):
                column.refuse(column.values, f"but the training file had {unit or 'no unit'}.")
            advice = "Correct it, or delete the row unless it is a sample or the header (header=)."
            hints = [] if options.training else [_as_categories(column, options)]
            features[column] = np.c_[_numbers(column.bare, mark, advice, *hints)]
    gaps = np.array([np.isnan(values).any(axis=1) for values in features.values()])
    if gaps.any() and not options.missing:
        index, position = np.argwhere(gaps.T)[0]
        count = f"{gaps.any(axis=0).sum()} of {gaps.shape[1]} rows"
        raise ReadError(
            f"{list(features)[position].describe(index)}, which is a missing value.",
            Hint(f"to leave out the {count} that have one", missing="drop"),
            Hint("to keep them, with NaN", missing="keep"),
        )
    return features


def _encoded(column: Column, categories: list[str], options: ReadOptions) -> np.ndarray:
    column.refuse(
        column.values.difference(categories),
        f"which is not among the training categories, {listing(categories)}.",
    )
    codes = {category: to_feature(category, ".") for category in categories}
    positions = np.arange(len(categories), dtype=float)
    is_ordinal = options.categorical == "ordinal"
    # In an ordinal encoding, numbers stand for themselves.
    if not is_ordinal or column.is_date or not all(map(isfinite, codes.values())):
        codes = dict(zip(categories, positions))
    values = np.c_[[codes.get(cell, np.nan) for cell in column.cells]]
    if is_ordinal:
        return values
    return np.where(np.isnan(values), np.nan, values == positions)


def _numbers(column: Column, mark: str, advice: str, *hints: Hint) -> list[float]:
    numbers = {cell: to_feature(cell, mark) for cell in column.values}
    unit = f" and the unit {column.unit}" if column.unit else ""
    column.refuse(
        {cell for cell, value in numbers.items() if column.is_date or not isfinite(value)},
        f"which is not a finite number with the decimal mark {mark!r}{unit}. {advice}",
        *hints,
    )
    return [numbers.get(cell, np.nan) for cell in column.cells]


# Match a test table to its training table by position, where one of them has no header.


def _aligned(table: FileTable, options: ReadOptions) -> tuple[FileTable, ReadOptions]:
    """The table with the training table's columns, blank where it lacks one.

    The keywords that read the training table then choose the same columns here.
    """
    training = options.origin.get("outline")
    if not training:
        return table, options
    names = training["names"]
    label, ignore, row_data = training["label"], training["ignore"], training["row_data"]
    had_header, has_header = any(names.values()), any(column.name for column in table.columns)
    if (had_header and has_header) or not (had_header or label or ignore or row_data):
        return table, options
    if has_header:
        plain = replace(options, label=None, ignore=(), row_data={})
        if options.views is None and (_label_column(table, plain) or _id_column(table, plain)):
            return table, plain
    # The positions that the table's columns may have had in the training table.
    absences: list[list[int]] = [
        [],
        label,
        label + ignore,
        label + row_data,
        label + ignore + row_data,
    ]
    layouts = {
        tuple(place for place in range(training["width"]) if place not in absent)
        for absent in absences
    }
    fitting = [places for places in layouts if len(places) == table.width]
    cells = {places[c.position]: c.cells for places in fitting for c in table.columns}
    if len(fitting) != 1 or cells.keys() - names.keys():
        raise ValueError(
            f"its {table.width} columns cannot be matched by position to the {training['width']} "
            "of the training file. Give it the same columns, with or without the labels."
        )
    rows = table.columns[0].rows
    blank = [""] * len(rows)
    columns = [Column(place, name, cells.get(place, blank), rows) for place, name in names.items()]
    return replace(table, columns=columns, width=training["width"], inputs=(), outputs=()), options
