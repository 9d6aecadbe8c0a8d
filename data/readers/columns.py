"""Which columns of a table are its ids, its labels and its views."""

import re
from collections import Counter
from difflib import get_close_matches
from fnmatch import fnmatchcase
from statistics import median

from ...errors import warn
from .arff import label_cells
from .dataset import Group, Key, ReadOptions, listing, members
from .hints import Hint, ReadError
from .labels import LABEL_NAMES
from .layout import Column, FileTable
from .numerals import MISSING, is_number

ID_NAMES = {"id"}

# A data frame's index, saved with no name or read and saved again.
_INDEX = re.compile(r"|index|Unnamed: \d+(\.\d+)?")
_ID_WORD = re.compile(r"(?i:(^|[\W_])id($|[\W_]))|[a-z]I[Dd]$")
# In fewer rows than this, a real feature can easily look like ids.
_FEWEST_IDS = 10


def find(table: FileTable, key: Key) -> Column | None:
    """By position, by exact name, or else by name in any letter case."""
    if not isinstance(key, str):
        position = key if key >= 0 else table.columns[-1].position + 1 + key
        return next((column for column in table.columns if column.position == position), None)
    found = table.by_name.get(key)
    found = found or _named(table, {key.strip().casefold()})
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {key!r}. Rename them.")
    return found[0] if found else None


def require(table: FileTable, key: Key) -> Column:
    column = find(table, key)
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


def is_index(column: Column) -> bool:
    return column.name is not None and bool(_INDEX.fullmatch(column.name))


def id_column(table: FileTable, options: ReadOptions) -> Column | None:
    if options.id is not None:
        return require(table, options.id)
    candidates = _named(table, ID_NAMES) + [c for c in table.columns[:1] if is_index(c)]
    candidates = [column for column in candidates if column.name not in table.inputs]
    return next(iter(_unclaimed(table, candidates, options)), None)


def label_column(table: FileTable, options: ReadOptions) -> Column | None:
    """None if this file has no labels; another file may."""
    if options.label is not None:
        return None if options.label is False else find(table, options.label)
    names = LABEL_NAMES - {"y"} if y_is_coordinate(table, options, beside="x") else LABEL_NAMES
    found = _unclaimed(table, _named(table, names), options)
    if table.declared:
        found = _declared_labels(table, found, options)
    if len(found) > 1:
        raise ReadError(
            f"the labels could be in {listing(c.key for c in found)}. Choose one with label=.",
            *(Hint(f"if they are in {c.key!r}", label=c.key) for c in found[:3]),
        )
    return found[0] if found else None


def y_is_coordinate(table: FileTable, options: ReadOptions, beside: str) -> bool:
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
    if may_be_target and not _in_a_view(table, last[0], options) and _holds_numbers(last[0]):
        return last
    if options.views is None:
        role = "target" if options.task == "regression" else "class"
        raise ReadError(
            f"the last attribute, {last[0].key!r}, is not nominal and is not declared as the "
            f"output, so it may not be the {role}.",
            Hint(f"if it is the {role}", label=last[0].key),
            Hint("if there are no labels", label=False),
        )
    return []


def _holds_numbers(column: Column) -> bool:
    cells = set(label_cells(column)) - {"", *MISSING}
    return not column.is_date and all(map(is_number, cells))


def _in_a_view(table: FileTable, column: Column, options: ReadOptions) -> bool:
    return any(column in _matches(table, key, [column]) for key in options.view_keys)


def _matches(table: FileTable, key: Key, free: list[Column]) -> list[Column]:
    """The column with this key, or else those of `free` whose names fit it as a pattern."""
    column = find(table, key)
    if column:
        return [column]
    if not isinstance(key, str) or "*" not in key:
        return []
    return [c for c in free if c.name and fnmatchcase(c.name.casefold(), key.casefold())]


def _unclaimed(table: FileTable, candidates: list[Column], options: ReadOptions) -> list[Column]:
    """The candidates to which no keyword has given a role."""
    keys = [*options.view_keys, options.id, options.label]
    names = [key for key in keys if isinstance(key, str)]
    claimed = {find(table, key) for key in (*names, *options.ignore, *options.row_data.values())}
    return [column for column in candidates if column not in claimed]


def view_columns(table: FileTable, options: ReadOptions, taken: list[Column]) -> list[list[Column]]:
    """The columns of each view. `taken` hold the ids, the labels and the row data."""
    left_out = {*taken, *(find(table, key) for key in options.ignore)}
    free = [column for column in table.columns if column not in left_out]
    if all(c is table.columns[0] and is_index(c) for c in free):
        return []
    if options.views is not None:
        return [_group(table, group, free) for group in options.views]
    free = [c for c in free if not (c is table.columns[0] and is_index(c))]
    free = [c for c in free if c.name not in table.outputs]
    if table.inputs:
        free = [c for c in free if c.name in table.inputs]
    else:
        _check_features(table, free, options)
    _check_unique(free)
    return [free] if free else []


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
    """Look for row ids among the features. In a file sorted by class, they reveal the labels."""
    for column in columns:
        ignore = [*options.ignore, column.key]
        if column.name == "":
            raise ReadError(
                f"column {column.position} (counting from 0) has values but no name. Name it.",
                Hint("to leave it out", ignore=ignore),
            )
        name = column.name or ""
        numbers = _whole_numbers(column) if column is table.columns[0] else []
        counts_rows = numbers and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        if counts_rows or _ID_WORD.search(name) or name.startswith("Unnamed: "):
            raise ReadError(
                f"column {column.key!r} looks like row ids. If it is a feature, list the features "
                "with views=.",
                Hint("if it holds ids", id=column.key),
                Hint("to leave it out", ignore=ignore),
            )
        if not name and not options.training and _are_long_and_distinct(numbers):
            warn(
                f"Column {column.key} is read as a feature, but its long, distinct whole numbers "
                f"look like ids. Pass ignore={ignore} (on the command line, --ignore) to leave it "
                "out. If it is a feature, list the features with views=."
            )


def _whole_numbers(column: Column) -> list[int]:
    """The sorted values of a column that could hold ids, or an empty list."""
    possible = len(column.cells) >= _FEWEST_IDS and all(map(str.isdecimal, column.cells))
    return sorted(map(int, column.cells)) if possible else []


def _are_long_and_distinct(numbers: list[int]) -> bool:
    # A few ids may repeat, as when a patient was examined twice.
    return len(set(numbers)) > 0.9 * len(numbers) and median(numbers) >= 10_000


def _check_unique(columns: list[Column]) -> None:
    counts = Counter(column.name for column in columns if column.name)
    repeated = [name for name, count in counts.items() if count > 1]
    if repeated:
        raise ValueError(f"a view has several columns named {listing(repeated)}. Rename them.")
