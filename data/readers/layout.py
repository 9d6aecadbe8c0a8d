"""Where a table starts in its file, and whether its first row holds names or data."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from statistics import median_high

from .cells import Rows
from .dataset import Key, excerpt, listing
from .hints import Hint, ReadError
from .numerals import MISSING, is_number


@dataclass(frozen=True, eq=False)
class Column:
    position: int
    name: str | None  # None in a table without a header
    cells: tuple[str, ...]
    categories: tuple[str, ...] | None = None  # if a header declares them
    is_date: bool = False  # likewise; a date such as 03.04 is not a number

    @property
    def key(self) -> Key:
        """What the user would pass to choose this column."""
        return self.name or self.position


@dataclass(frozen=True)
class FileTable:
    """`declared` tables are ARFF or KEEL, and the second may name its `inputs` and `outputs`."""

    columns: list[Column]
    rows: list[int]
    width: int  # counting empty columns
    delimiter: str | None = None
    declared: bool = False
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    sparse: bool = False

    @cached_property
    def by_name(self) -> dict[str | None, list[Column]]:
        found: dict[str | None, list[Column]] = {}
        for column in self.columns:
            found.setdefault(column.name, []).append(column)
        return found

    def describe_cell(self, index: int, column: Column) -> str:
        """The start of an error message about one cell."""
        place = f"row {self.rows[index]}, column {excerpt(column.key)}"
        return f"{place} holds {excerpt(column.cells[index])}"


def lay_out(rows: Rows, header: int | str | None, known: Collection[str]) -> FileTable:
    """Drop titles and empty columns. `known` are case-folded names that mark a header."""
    if not rows:
        raise ValueError("it is empty.")
    start, named = _start(rows, header, known)
    names = rows[start] if named else []
    body = {number: row for number, row in rows.items() if number >= start + named}
    if not body:
        raise ValueError(f"it has no data below the header in row {start}.")
    _check_widths(body, start, rows[start])
    columns = [
        Column(position, (name or "") if named else None, cells or ("",) * len(body))
        for position, (name, cells) in enumerate(
            zip_longest(names, zip_longest(*body.values(), fillvalue=""), fillvalue=())
        )
        if name or any(cells)
    ]
    return FileTable(columns, list(body), max(map(len, [names, *body.values()])))


def _start(rows: Rows, header: int | str | None, known: Collection[str]) -> tuple[int, bool]:
    """The number of the table's first row, and whether that row is a header."""
    if isinstance(header, int) and not isinstance(header, bool):
        if header + 1 not in rows:
            raise ValueError(f"header={header} points at row {header + 1}, which is empty.")
        return header + 1, True
    width = median_high(map(_count, rows.values()))
    margin = min(_indent(row) for row in rows.values())
    start = next((n for n, row in rows.items() if not _is_title(row, width, margin)), min(rows))
    # Above data, a row of full length with several values is a sample that lacks the others.
    full = (n for n, row in rows.items() if len(row) == len(rows[start]) and _count(row) > 1)
    first_sample = min(start, next(full, start))
    if header != "auto":
        return (start, True) if header else (first_sample, False)
    named = _is_header(rows[start], [row for n, row in rows.items() if n > start][:100], known)
    # Text above nothing but numbers may be a title, or the header of a wrongly split table.
    if named is None or (not named and first_sample > min(rows)):
        hints = [Hint("if the table has no header", header=None)]
        if named is None and not any(is_number(c) and not c.isdecimal() for c in rows[start]):
            hints.insert(0, Hint("if it is the header", header=start - 1))
        raise ReadError(
            f"row {start} ({listing(rows[start])}) could be column names or data.", *hints
        )
    return (start, True) if named else (first_sample, False)


def _count(row: list[str]) -> int:
    return sum(map(bool, row))


def _indent(row: list[str]) -> int:
    return next(position for position, cell in enumerate(row) if cell)


def _is_title(row: list[str], width: int, margin: int) -> bool:
    filled = [cell for cell in row if cell]
    if is_number(filled[0]) or filled[0] in MISSING:
        return False
    # A header may lack one name, that of an index in its first column.
    return len(filled) < width - 1 or (len(filled) == 1 < width and _indent(row) == margin)


def _is_header(top: list[str], below: list[list[str]], known: Collection[str]) -> bool | None:
    """None if the row could be either."""
    pairs = [(cell, [row[i] for row in below if i < len(row)]) for i, cell in enumerate(top)]
    if any(cell.casefold() in known and len(cell) > 1 and cell not in rest for cell, rest in pairs):
        return True
    numeric = [(cell, rest) for cell, rest in pairs if cell and any(map(is_number, rest))]
    if not numeric:
        # Labels recur in their column and names do not.
        if any(cell and cell in rest for cell, rest in pairs) or any(map(is_number, top)):
            return False
        # A file of ids and labels may omit samples, so a row taken for a header would be lost
        # without notice.
        return None if len(list(filter(None, top))) == 2 and not set(top) & {"y", "Y"} else True
    words = [cell for cell, _ in numeric if not is_number(cell) and cell not in MISSING]
    if len(words) == len(numeric) or any(word.casefold() in known for word in words):
        return True
    if not top[0] and top[1:] == [str(i) for i in range(len(top) - 1)]:
        return True  # pandas' default names beside its index
    return None if words or _looks_numbered(numeric) else False


def _looks_numbered(pairs: list[tuple[str, list[str]]]) -> bool:
    """Whether numbers may be names: 0, 1, 2, or rising whole numbers above fractions."""
    top = [cell for cell, _ in pairs]
    if top[:3] == ["0", "1", "2"]:
        return True
    if len(top) < 2 or not all(map(str.isdecimal, top)):
        return False
    rising = all(int(a) < int(b) for a, b in zip(top, top[1:]))
    return rising and not any(cell.lstrip("-").isdecimal() for _, rest in pairs for cell in rest)


def _check_widths(body: Rows, start: int, first: list[str]) -> None:
    """A missing or extra delimiter would shift values into their neighbours' columns."""
    least = max(position for position, cell in enumerate(first) if cell) + 1
    for number, row in body.items():
        if len(row) < least or any(row[len(first) :]):
            raise ValueError(
                f"row {number} ({listing(row, 4)}) has {len(row)} cells, but row {start} has "
                f"{len(first)}. Give every row one cell per column, and delete notes. If row "
                f"{start} is a title, pass header= with the number of rows above the header."
            )
