"""From delimited text, a worksheet or an ARFF file to a `FileTable`: named columns of strings.

No column is given a meaning here. That is done in tables.py.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path
from statistics import median_high
from unicodedata import normalize
from zipfile import BadZipFile

from .dataset import Hint, Key, ReadError, excerpt, listing
from .values import MISSING, is_number

# Rows that are not empty, under their numbers as an editor or a spreadsheet shows them.
Rows = dict[int, list[str]]

# Ties go to the earlier one: a file with decimal commas also splits evenly at its commas.
_DELIMITERS = "\t;|,"
_SAMPLE = 100

Names = tuple[str, ...]

_DECLARATION = re.compile(r"@(relation|attribute|inputs?|outputs?)\b\s*(.*)", re.I)
_ATTRIBUTE = re.compile(r"""('(?:\\.|[^'])*'|"(?:\\.|[^"])*"|[^\s{]+)\s*(.*)""")
_IN_BRACES = re.compile(r"\{(.*?)\}\s*(%.*)?")
_QUOTED = r"""'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|"""
# A token is a quoted value, a comment, a comma or a plain value. Only a list of names or
# categories that has commas may have spaces inside a plain value.
_TOKEN = re.compile(_QUOTED + r"%.*|,|[^\s,]+")
_TOKEN_WITH_SPACES = re.compile(_QUOTED + r",|[^\s,][^,]*")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_OTHER_TYPES = re.compile(r"(numeric|real|integer|string|date)\b", re.I)
# KEEL's marks for a missing value and for a row without a label.
_NULL, UNLABELED = "<null>", "unlabeled"


@dataclass(frozen=True, eq=False)
class Column:
    """The cells of one column, which know their place in the file and so can be reported."""

    position: int
    name: str | None  # None in a table without a header
    cells: Sequence[str] = ()
    rows: Sequence[int] = ()  # the number of each cell's row
    categories: Names = ()  # if a header declares them
    is_date: bool = False  # likewise; a date such as 03.04 is not a number

    @property
    def key(self) -> Key:
        """What the user would pass to choose this column."""
        return self.name or self.position

    @cached_property
    def values(self) -> set[str]:
        """The distinct cells, without those for a missing value. No declared category is one."""
        return set(self.cells) - {"", *MISSING}.difference(self.categories)

    def describe(self, index: int) -> str:
        """The start of an error message about one cell."""
        place = f"row {self.rows[index]}, column {excerpt(self.key)}"
        return f"{place} holds {excerpt(self.cells[index])}"

    def refuse(self, faulty: Collection[str], reason: str, *hints: Hint) -> None:
        """Raise an error about the first cell that is among the `faulty` ones, if there is one."""
        for index, cell in enumerate(self.cells if faulty else ()):
            if cell in faulty:
                raise ReadError(f"{self.describe(index)}, {reason}", *hints)


@dataclass(frozen=True)
class FileTable:
    """`declared` tables are ARFF or KEEL, and the second may name its `inputs` and `outputs`."""

    columns: list[Column]
    width: int  # counting empty columns
    delimiter: str | None = None
    declared: bool = False
    inputs: Names = ()
    outputs: Names = ()
    sparse: bool = False

    @cached_property
    def by_name(self) -> dict[str | None, list[Column]]:
        found: dict[str | None, list[Column]] = {}
        for column in self.columns:
            found.setdefault(column.name, []).append(column)
        return found


# Delimited text and worksheets as rows of strings.


def find_delimiter(text: str) -> str:
    """The delimiter that gives the most rows one width."""
    lines = list(islice(filter(str.strip, io.StringIO(text)), _SAMPLE))
    best = max(_DELIMITERS, key=lambda delimiter: _agreement(lines, delimiter))
    if _agreement(lines, best):
        return best
    # Spaces come last because they also stand inside labels and titles.
    words = [line.split() for line in lines]
    spaced = len(set(map(len, words))) == 1 and any(map(is_number, words[-1]))
    return " " if spaced else "\t"


def _agreement(lines: list[str], delimiter: str) -> int:
    widths = Counter(len(row) for _, row in _split("".join(lines), delimiter, strict=False))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return widths[width] if width > 1 else 0


def text_rows(text: str, delimiter: str) -> Rows:
    return {number: row for number, row in _split(text, delimiter, strict=True) if any(row)}


def _split(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    # Spaces around a line are padding; tabs there are empty cells.
    lines = (line.strip(" \n") + "\n" for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for row in reader:
            yield number, [_tidy(cell) for cell in row]
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ValueError(f"row {number} is malformed ({error}). Check its quotes.") from error


def sheet_rows(path: Path, name: str | None, decimal: str | None) -> Rows:
    """The rows of the worksheet with this name, or else of the only one that holds data."""
    # Imported here because it is slow to load and most users never need it.
    from openpyxl import load_workbook

    try:
        book = load_workbook(path, data_only=True)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"it is not a readable xlsx workbook ({error}).") from error
    if name is None:
        # A sheet without a single number holds notes, unless no sheet has one.
        used = [sheet for sheet in book if any(map(any, sheet.values))]
        numeric = [s for s in used if any(is_number(_tidy(str(x))) for x in chain(*s.values))]
        sheets = numeric or used or [book.active]
    else:
        sheets = [sheet for sheet in book if sheet.title.casefold() == str(name).casefold()]
    if len(sheets) != 1:
        raise ValueError(f"its sheets are {listing(book.sheetnames)}. Choose one with sheet=.")
    (sheet,) = sheets
    rows = {
        number: [_as_text(value, decimal or ".") for value in values]
        for number, values in enumerate(sheet.values, 1)
    }
    # A label merged over several rows is stored in the first only; the rest are not unlabelled.
    for area in sheet.merged_cells.ranges:
        for number, column in area.left:
            rows[number][column - 1] = rows[area.min_row][column - 1]
    return {number: row for number, row in rows.items() if any(row)}


def _tidy(cell: str) -> str:
    """Cells that look alike must be equal, or one class would become two."""
    return normalize("NFC", cell).replace("\N{MINUS SIGN}", "-").replace("\0", "").strip()


def _as_text(value: object, decimal: str) -> str:
    """Stored numbers take the decimal mark of the numbers that were typed as text."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return "" if value is None else _tidy(str(value))


# Where a table starts in its file, and whether its first row holds names or data.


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
    numbers = list(body)
    transposed = list(zip_longest(names, *body.values(), fillvalue=""))
    columns = [
        Column(position, name if named else None, cells, numbers)
        for position, (name, *cells) in enumerate(transposed)
        if name or any(cells)
    ]
    return FileTable(columns, width=len(transposed))


def _start(rows: Rows, header: int | str | None, known: Collection[str]) -> tuple[int, bool]:
    """The number of the table's first row, and whether that row is a header."""
    if isinstance(header, int) and not isinstance(header, bool):
        if header + 1 not in rows:
            raise ValueError(f"header={header} points at row {header + 1}, which is empty.")
        return header + 1, True
    width = median_high(map(_count, rows.values()))
    margin = min(map(_indent, rows.values()))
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
        return None if _count(top) == 2 and not set(top) & {"y", "Y"} else True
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


# Weka's ARFF, and KEEL's dialect of it, whose columns are declared. The readers of SciPy and
# liac-arff refuse KEEL's header, and rows that Weka accepts.


def is_arff(lines: list[str]) -> bool:
    """KEEL files end in .dat, as many others do, so the first declaration must tell."""
    first = next((line for line in map(str.strip, lines) if line[:1] not in ("", "%")), "")
    return bool(re.match(r"@(relation|attribute)\s", first, re.I))


def parse_arff(file_lines: list[str]) -> FileTable:
    """The table whose columns the header declares, from dense or sparse rows."""
    stripped = enumerate(map(str.strip, file_lines), 1)
    lines = {number: line for number, line in stripped if line[:1] not in ("", "%")}
    start = next((n for n, line in lines.items() if re.fullmatch(r"(?i)@data\s*(%.*)?", line)), 0)
    if not start:
        raise ValueError("it has no line '@data', which ends the header of an ARFF or KEEL file.")
    # Published files have prose above the first declaration, and declarations hidden by "#".
    first = next(number for number, line in lines.items() if line[0] == "@")
    columns, inputs, outputs = _header(
        {n: line for n, line in lines.items() if first <= n < start and line[0] != "#"}
    )
    body = {number: line for number, line in lines.items() if number > start}
    if not body:
        raise ValueError(f"it has no data below '@data' in row {start}.")
    # A sparse row leaves out zeros, and the first category of a nominal attribute.
    defaults = [column.categories[0] if column.categories else "0" for column in columns]
    rows = [_row(line, number, defaults) for number, line in body.items()]
    numbers = list(body)
    columns = [replace(c, cells=cells, rows=numbers) for c, cells in zip(columns, zip(*rows))]
    for column in columns:
        if column.categories:
            column.refuse(
                set(column.cells) - {"", UNLABELED, *column.categories},
                f"but the header declares {listing(column.categories)}. Correct the one or the "
                "other.",
            )
    sparse = all(line.startswith("{") for line in body.values())
    return FileTable(
        columns, len(columns), declared=True, inputs=inputs, outputs=outputs, sparse=sparse
    )


def _header(lines: dict[int, str]) -> tuple[list[Column], Names, Names]:
    """The columns, as yet without cells, and the names of KEEL's inputs and outputs."""
    columns: list[Column] = []
    inputs: Names = ()
    outputs: Names = ()
    for number, line in lines.items():
        declaration = _DECLARATION.fullmatch(line)
        if not declaration:
            raise ValueError(
                f"row {number} ({excerpt(line)}) is not a declaration of ARFF or KEEL."
            )
        word, rest = declaration[1].lower(), declaration[2]
        if word == "attribute":
            columns.append(_attribute(rest, number, len(columns)))
        elif word.startswith("input"):
            inputs += _items(rest)
        elif word.startswith("output"):
            outputs += _items(rest)
    names = {column.name for column in columns}
    if not names:
        raise ValueError("it declares no attribute.")
    unknown = [name for name in inputs + outputs if name not in names]
    if unknown:
        raise ValueError(f"@inputs or @outputs lists {listing(unknown)}, which is no attribute.")
    return columns, inputs, outputs


def _attribute(text: str, number: int, position: int) -> Column:
    parts = _ATTRIBUTE.fullmatch(text)
    name, kind = (_tidy(parts[1].strip("'\"")), parts[2]) if parts else ("", "")
    nominal = _IN_BRACES.fullmatch(kind)
    categories = _items(nominal[1]) if nominal else ()
    if not categories and not _OTHER_TYPES.match(kind):
        raise ValueError(
            f"row {number} gives {name!r} the type {kind!r}. The types that are read are numeric, "
            "real, integer, string, date and a list in braces."
        )
    return Column(position, name, categories=categories, is_date=kind.lower().startswith("date"))


def _items(text: str) -> Names:
    values = _values(text, _TOKEN_WITH_SPACES if "," in text else _TOKEN)
    return tuple(dict.fromkeys(filter(None, values)))


def _values(text: str, token: re.Pattern[str] = _TOKEN) -> list[str]:
    """The values of a line, which commas or white space separate. A missing value is empty."""
    values, previous = [], ","
    for match in token.finditer(text):
        word = match[0]
        if match.lastindex:
            quoted = match[match.lastindex]
            values.append(_tidy(re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), quoted)))
        elif word in ("?", _NULL) or word == previous == ",":
            values.append("")
        elif word != "," and word[0] != "%":
            values.append(_tidy(word))
        previous = word
    return [*values, ""] if values and previous == "," else values


def _row(line: str, number: int, defaults: list[str]) -> list[str]:
    width = len(defaults)
    sparse = _IN_BRACES.fullmatch(line)
    values = _values(sparse[1] if sparse else line)
    if sparse:
        given = {int(k): value for k, value in zip(values[::2], values[1::2]) if k.isdecimal()}
        if 2 * len(given) == len(values) and max(given, default=0) < width:
            return [given.get(position, default) for position, default in enumerate(defaults)]
    elif len(values) == width and line[0] != "{":
        return values
    raise ValueError(
        f"row {number} ({excerpt(line)}) does not hold one value for each of the {width} "
        "attributes. Separate values with commas, and quote those that contain spaces."
    )
