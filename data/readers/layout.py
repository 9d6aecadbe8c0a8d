"""From delimited text, a worksheet or an ARFF file to a `FileTable`: named columns of strings.

No column is given a meaning here. That is done in tables.py.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, filterfalse, islice, zip_longest
from pathlib import Path
from statistics import median_high, multimode
from unicodedata import normalize
from zipfile import BadZipFile

from .dataset import Hint, Key, ReadError, ReadOptions, excerpt, listing
from .values import LABEL_WORDS, MISSING, decimal_marks, is_number, split_unit, to_number

# Rows under their numbers as an editor or a spreadsheet shows them.
Rows = dict[int, list[str]]
# For each column, a cell and some of the cells below it.
Top = list[tuple[str, list[str]]]

# Ties go to the earlier one: a file with decimal commas also splits evenly at its commas.
_DELIMITERS = "\t;|,"
# White space other than the space itself, and than a no-break space between thousands.
_SPACES = re.compile(r"[^\S ](?:(?<!\d[\xa0\u202f])|(?!\d{3}))")
_SPACED_NUMBERS = re.compile(r"(?<!\S)[-+.,\deE]*\d +[-+.,\deE]+(?!\S)")
# A line with one of these marks may be a comment, or start with a cell such as #12 or #N/A. It is
# a comment for certain if a space follows the mark, or if it is prose.
_MARKED = re.compile(r"\s*([#%]|```)")
_COMMENT = re.compile(r"\s*(```|[#%]+( |$)|[#%][^\d,;|\t ]* [^\d,;|\t]*$|\(\d+ rows?\)$)")
_PROSE = re.compile(r"(?i) (the|of|in|is|are|and|with|for|from|by|then|first|last|columns?)(:| |$)")
_SUMMARY = re.compile(
    r"(?i)((grand )?tota(l|ls|le|al)|sum(me|a)?|somme|gesamt(summe|ergebnis)?|合[计計]|总计|mean"
    r"|average|avg|median|mittelwert|moyenne|promedio|st(d|andard)?\.? ?dev(iation)?|std)[.:]?"
)

# The word of a declaration, which is empty in any other line, and the rest of the line.
_DECLARATION = re.compile(
    r"(?i)(?:@(relation|attribute|input|output|data(?=\s*(?:%|$)))s?\b)?\s*(.*)"
)
_IN_BRACES = re.compile(r"\{(.*?)\}\s*(%.*)?")
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_IN_QUOTES = re.compile(_QUOTED)
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]*)\s*(.*)")
# A token is a quoted value, a comment, a plain value, or the nothing beside a further comma. Only
# a list of names or categories that has commas may have spaces inside a plain value.
_TOKEN = re.compile(_QUOTED + r"|%.*|[^\s,]+|(?<![^,])(?=\s*(?:[,%]|$))")
_TOKEN_WITH_SPACES = re.compile(_QUOTED + r"|[^\s,](?:[^,]*[^\s,])?")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# KEEL's mark for a row without a label.
UNLABELED = "unlabeled"
# Weka's name for the class of a set of texts, whose other attributes are words.
_WEKA_CLASS = "@@class@@"


def fold(name: str) -> str:
    """A name as it is compared: in any letter case, and without the mark of a comment."""
    return name.lstrip("#% ").rstrip().casefold() or name


@dataclass(frozen=True, eq=False)
class Column:
    """The cells of one column, which know their place in the file and so can be reported."""

    position: int
    name: str | None  # None in a table without a header
    cells: Sequence[str] = ()
    rows: Sequence[int] = ()  # the number of each cell's row
    categories: Sequence[str] = ()  # if a header declares them
    is_date: bool = False  # likewise; a date such as 03.04 is not a number
    unit: str = ""  # what `bare` took off the cells

    @property
    def key(self) -> Key:
        """What the user would pass to choose this column. To the command, digits are a position."""
        return self.name if self.name and not self.name.isdecimal() else self.position

    @property
    def word(self) -> str:
        return fold(self.name or "")

    @cached_property
    def values(self) -> set[str]:
        """The distinct cells, without those for a missing value. No declared category is one."""
        return set(self.cells) - {"", *MISSING}.difference(self.categories)

    @cached_property
    def bare(self) -> "Column":
        """The column without the unit of its numbers, and with their signs in front.

        Cells with a second unit are left as they are, so they will be refused.
        """
        # One search shows that most columns hold nothing but plain numbers.
        if self.categories or not re.search(r"(?m)[^-+.,0-9eE\n]|-$", "\n".join(self.values)):
            return self
        split = zip(self.values, map(split_unit, self.values))
        quantities = {cell: parts for cell, parts in split if parts}
        if 2 * len(quantities) <= len(self.values):
            return self
        unit = min(unit for _, unit in quantities.values())
        numbers = {cell: number for cell, (number, own) in quantities.items() if own == unit}
        return replace(self, cells=[numbers.get(cell, cell) for cell in self.cells], unit=unit)

    def describe(self, index: int) -> str:
        """The start of an error message about one cell."""
        place = f"row {self.rows[index]}, column {excerpt(self.name or self.position)}"
        return f"{place} holds {excerpt(self.cells[index])}"

    def refuse(self, faulty: Collection[str], reason: str, *hints: Hint) -> None:
        """Raise an error about the first cell that is among the `faulty` ones, if there is one."""
        for index, cell in enumerate(self.cells if faulty else ()):
            if cell in faulty:
                raise ReadError(f"{self.describe(index)}, {reason}", *hints)


@dataclass(frozen=True)
class FileTable:
    """`declared` tables are ARFF or KEEL, and may name their `inputs` and `outputs`."""

    columns: list[Column]
    width: int  # counting empty columns
    delimiter: str | None = None
    declared: bool = False
    inputs: Collection[str | None] = ()
    outputs: Collection[str | None] = ()
    sparse: bool = False

    @cached_property
    def by_word(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(column.word, []).append(column)
        return found


# Delimited text and worksheets as rows of strings.


def parse_text(lines: list[str], options: ReadOptions) -> FileTable:
    """The table of a delimited file. Its comments are set aside, and one may be the header."""
    delimiter, width = _find_delimiter(lines, options)
    rows, comments = {}, {}
    numbered = enumerate(lines, 1)
    following = (line for _, line in numbered)  # a quoted cell may run over several lines
    try:
        for number, line in numbered:
            if _COMMENT.match(line) or (
                _MARKED.match(line) and len(_split([line], delimiter)) != width
            ):
                comments[number] = _commented_names(line, delimiter)
            else:
                rows[number] = _split(chain([line], following), delimiter, strict=True)
    except csv.Error as error:
        raise ValueError(f"row {number} is malformed ({error}). Check its quotes.") from error
    # In aligned columns, a header that starts to the right of the first cell does not name it.
    top = min(rows, default=0)
    indent = re.match(r"( +)[^\W\d].*\n( *\S+)", "\n".join(lines[top - 1 : top + 1]))
    if not delimiter and indent and len(indent[1]) > len(indent[2]):
        rows[top].insert(0, "")
    return replace(_lay_out(rows, comments, options), delimiter=delimiter)


def _find_delimiter(lines: list[str], options: ReadOptions) -> tuple[str | None, int]:
    """The delimiter that gives the most rows one width, and that width. None is white space."""
    filled = list(filter(str.strip, lines))
    plain = list(filterfalse(_MARKED.match, filled)) or filled
    text = "\n".join(plain[:1000])
    if options.decimal == ",":
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    sample = re.sub(r'"[^"]*"', "0", text).split("\n")
    widths = {d: [len(line.split(d)) for line in sample] for d in (*_DELIMITERS, None)}
    width = {d: max(multimode(each)) for d, each in widths.items()}
    votes = {d: each.count(width[d]) * (width[d] > 1) for d, each in widths.items()}
    best = max(_DELIMITERS, key=votes.__getitem__)
    # Spaces also stand inside labels and titles, so only the lines with numbers and one header
    # vote for them. They win a tie if they stand between numbers.
    numeric = sum(any(map(is_number, line.split())) for line in sample)
    spaced = min(votes[None], numeric + 1) + bool(_SPACED_NUMBERS.search(sample[-1]))
    if numeric and spaced > votes[best]:
        return None, width[None]
    one_column = best == "," and 1 in widths[best] and all(map(is_number, sample[1:]))
    if one_column and not options.decimal and options.header is not None:
        raise ReadError(
            "its commas could be decimal marks or delimiters.",
            Hint("if it has one column", decimal=","),
            Hint("if it has two", decimal="."),
        )
    return best, width[best]


def _split(lines: Iterable[str], delimiter: str | None, strict: bool = False) -> list[str]:
    """The cells of the first row."""
    if not delimiter:
        lines = (_SPACES.sub(" ", line) for line in lines)
    # Spaces around a line are padding; tabs there are empty cells.
    lines = (line.strip(" ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter or " ", skipinitialspace=True, strict=strict)
    return list(map(str.strip, next(reader)))


def _commented_names(line: str, delimiter: str | None) -> list[str]:
    """`numpy.savetxt` writes a header as a comment, whose delimiter need not be the table's."""
    own = next((each for each in _DELIMITERS if each in line), delimiter)
    if own:
        return _split([line], own)
    return [] if _PROSE.search(line) else _split([line.lstrip("#% ")], None)


def parse_sheet(path: Path, options: ReadOptions) -> FileTable:
    """The table of the worksheet that was named, or else of the only one that holds data."""
    # Imported here because it is slow to load and most users never need it.
    from openpyxl import load_workbook

    try:
        book = load_workbook(path, data_only=True)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"it is not a readable xlsx workbook ({error}).") from error
    if options.sheet is None:
        # A sheet without a single number holds notes, unless no sheet has one.
        used = [sheet for sheet in book if any(chain(*sheet.values))]
        numeric = [s for s in used if any(is_number(str(x)) for x in chain(*s.values))]
        sheets = numeric or used or [book.active]
    else:
        sheets = [sheet for sheet in book if fold(sheet.title) == fold(str(options.sheet))]
    if len(sheets) != 1:
        raise ValueError(f"its sheets are {listing(book.sheetnames)}. Choose one with sheet=.")
    (sheet,) = sheets
    # Stored numbers take the decimal mark of the numbers that were typed as text.
    typed = (decimal_marks(cell) for cell in chain(*sheet.values) if isinstance(cell, str))
    mark = options.decimal or ("," if "," in typed else ".")
    rows = {
        number: [_as_text(value, mark) for value in values]
        for number, values in enumerate(sheet.values, 1)
    }
    # A label merged over several rows is stored in the first only; the rest are not unlabelled.
    for area in sheet.merged_cells.ranges:
        for number, column in area.left:
            rows[number][column - 1] = rows[area.min_row][column - 1]
    return _lay_out(rows, {}, options)


def tidy(text: str) -> str:
    """Cells that look alike must be equal, or one class would become two.

    Fixed-width exports pad their text with NUL.
    """
    return normalize("NFC", text).replace("\N{MINUS SIGN}", "-").replace("\0", "")


def _as_text(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return "" if value is None else tidy(str(value)).strip()


# Where a table starts and ends in its file, and whether its first row holds names or data.


def _lay_out(rows: Rows, comments: Rows, options: ReadOptions) -> FileTable:
    """Drop titles, units, notes and empty columns."""
    rows = {number: row for number, row in rows.items() if any(row)}
    if not rows:
        raise ValueError("it is empty.")
    width = median_high(map(_count, rows.values()))
    start, named = _start(rows, comments, width, options)
    names = (rows | comments)[start] if named else []
    end = next((n for n in reversed(rows) if not _is_note(rows[n], width)), 0)
    if end + 1 in rows:  # notes are set apart by an empty row
        end = max(rows)
    body = {number: row for number, row in rows.items() if start + named <= number <= end}
    if not body:
        raise ValueError(f"it has no data below the header in row {start}.")
    # A header of several rows has units below the names, or groups above them.
    while names and _continues_header(_top(body.values())):
        further = body.pop(min(body))
        if options.header == "auto":
            names = max(
                names, further, key=lambda row: (_has_known_name(row, options), len(set(row)))
            )
    # R and pandas name or number the rows in a column for which they write no name.
    if 0 < len(names) == width - 1:
        row_names = {row[0] for row in body.values() if row[0].isdecimal() or not is_number(row[0])}
        if len(row_names) == len(body) > 2:
            names = ["", *names]
    first = names or rows[start]
    for number, row in body.items():
        # A missing or extra delimiter would shift values into their neighbours' columns.
        if any(first[len(row) :]) or any(row[len(first) :]):
            raise ValueError(
                f"row {number} ({listing(row, 4)}) has {len(row)} cells, but row {start} has "
                f"{len(first)}. Give every row one cell per column, quote a name or a cell that "
                f"holds a delimiter or a space, and start a note with '# '. If row {start} is a "
                "title, delete it."
            )
    numbers = list(body)
    transposed = list(zip_longest(names, *body.values(), fillvalue=""))
    columns = [
        Column(position, name if names else None, cells, numbers)
        for position, (name, *cells) in enumerate(transposed)
        if name or any(cells)
    ]
    for column in columns:
        last = column.cells[-1]
        if _SUMMARY.fullmatch(last) and column.cells.count(last) == 1:
            column.refuse({last}, "so the row seems to be a summary and not a sample. Delete it.")
    numeric = [column.cells for column in columns if is_number(column.cells[-1])]
    if len(numeric) > 1 and len(numbers) > 4 and all(map(_ends_in_its_sum, numeric)):
        raise ValueError(f"row {numbers[-1]} holds the sums of the rows above it. Delete it.")
    return FileTable(columns, len(transposed))


def _ends_in_its_sum(cells: Sequence[str]) -> bool:
    readings = ([to_number(cell, mark) for cell in cells] for mark in ".,")
    return any(abs(sum(above) - last) < 1e-3 * abs(last) for *above, last in readings)


def _start(rows: Rows, comments: Rows, width: int, options: ReadOptions) -> tuple[int, bool]:
    """The number of the table's first row, and whether that row is a header."""
    if isinstance(options.header, int):
        if options.header + 1 not in rows | comments:
            raise ValueError(f"header={options.header} points at an empty row.")
        return options.header + 1, True
    start = next((n for n, row in rows.items() if not _is_title(row, width)), min(rows))
    # Above data, a row of full length with several values is a sample that lacks the others.
    full = (n for n, row in rows.items() if len(row) == len(rows[start]) and _count(row) > 1)
    first_sample = min(start, next(full, start))
    if options.header is None:
        return first_sample, False
    named = _is_header(_top(row for n, row in rows.items() if n >= start), options)
    if named:
        return start, True
    above = max((number for number in comments if number < min(rows)), default=0)
    names = comments.get(above, [])
    fits = len(set(names)) in (width, len(rows[start]))
    if fits and _is_header(_top([names, *rows.values()]), options):
        return above, True
    cause = f"row {start} ({listing(rows[start])}) could be column names or data."
    headless = Hint("if the table has no header", header=None)
    if named is None:
        raise ReadError(cause, Hint("if it is the header", header=start - 1), headless)
    # Text above nothing but numbers may be a title, or the header of a wrongly split table.
    if first_sample > min(rows):
        advice = " If the header is above it, quote each name and cell that holds a space."
        raise ReadError(cause + advice, headless)
    return first_sample, False


def _count(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_title(row: list[str], width: int) -> bool:
    first, *others = filter(None, row)
    if is_number(first) or first in MISSING:
        return False
    # A header may lack one name, that of an index in its first column.
    return len(others) < width - 2 or (width == 2 and not others and first == row[0])


def _is_note(row: list[str], width: int) -> bool:
    """Below a table: one cell of text, or a row that starts like "Source: "."""
    return (_count(row) == 1 and _is_title(row, width)) or bool(re.match(r"\w+:( |$)", row[0]))


def _top(rows: Iterable[list[str]]) -> Top:
    return [(cell, rest) for cell, *rest in zip_longest(*islice(rows, 100), fillvalue="")]


def _has_known_name(cells: list[str], options: ReadOptions) -> bool:
    """Whether a cell is a usual name, or one that the keywords mention."""
    known = {fold(key) for key in options.keys if isinstance(key, str)}
    return not {"id", *LABEL_WORDS, *known}.isdisjoint(map(fold, cells))


def _is_header(top: Top, options: ReadOptions) -> bool | None:
    """None if the row could be either."""
    cells = [cell for cell, _ in top]
    # Labels recur in their column and names do not.
    unique = [cell for cell, rest in top if cell and cell not in rest]
    if _has_known_name(unique, options):
        return True
    # In a short table of text, only the training categories tell a sample from a header.
    trained = (each for origin in options.training for each in origin.get("categories", ()))
    if not set(cells).isdisjoint(chain(*filter(None, trained))):
        return False
    numeric = [(cell, rest) for cell, rest in top if cell and any(map(is_number, rest))]
    if not numeric:
        if len(unique) < _count(cells) or any(map(split_unit, cells)):
            return False
        # A file of ids and labels may omit samples, so a row taken for a header would be lost
        # without notice.
        return None if len(unique) == 2 and "y" not in map(fold, cells) else True
    words = [fold(cell) for cell, _ in numeric if not is_number(cell) and cell not in MISSING]
    # The last are pandas' default names beside its index.
    if len(words) == len(numeric) or "y" in words or cells == ["", *map(str, range(len(top) - 1))]:
        return True
    return None if words or _looks_numbered(numeric) else False


def _looks_numbered(top: Top) -> bool:
    """Whether numbers may be names: 0, 1, 2, or rising whole numbers above fractions."""
    whole = [int(cell) for cell, _ in top if cell.isdecimal()]
    rising = len(whole) == len(top) > 1 and whole == sorted(set(whole))
    fractions = not any(cell.lstrip("-").isdecimal() for _, rest in top for cell in rest)
    return [cell for cell, _ in top[:3]] == ["0", "1", "2"] or (rising and fractions)


def _continues_header(top: Top) -> bool:
    """Whether the row has text above several columns of numbers, and no value of a sample."""
    above_numbers = [cell for cell, rest in top if any(map(is_number, rest))]
    has_value = any(
        cell in MISSING or cell in rest or re.match(r"\W*\d(?!/[a-z]|0\^|\])|#\w", cell)
        for cell, rest in top
        if cell
    )
    return len(above_numbers) > 1 and any(above_numbers) and not has_value


# Weka's ARFF, and KEEL's dialect of it, whose columns are declared. The readers of SciPy and
# liac-arff refuse KEEL's header, and rows that Weka accepts.


def is_arff(text: str) -> bool:
    """KEEL files end in .dat, as many others do, so the first declaration must tell."""
    return bool(re.match(r"(?i)(\s|%.*\n)*+@(relation|attribute)\s", text))


def parse_arff(file_lines: list[str]) -> FileTable:
    """The table whose columns the header declares, from dense or sparse rows."""
    stripped = enumerate(map(str.strip, file_lines), 1)
    lines = ((number, line) for number, line in stripped if line[:1] not in ("", "%"))
    table = _declarations(lines)
    body = dict(lines)
    if not body or not table.columns:
        raise ValueError("it needs lines '@attribute', then a line '@data', and then data.")
    # A sparse row leaves out zeros, and the first category of a nominal attribute.
    defaults = [column.categories[0] if column.categories else "0" for column in table.columns]
    rows = [_row(line, number, defaults) for number, line in body.items()]
    numbers = list(body)
    columns = [replace(c, cells=cells, rows=numbers) for c, cells in zip(table.columns, zip(*rows))]
    for column in columns:
        if column.categories:
            column.refuse(
                set(column.cells) - {"", UNLABELED, *column.categories},
                f"but the header declares {listing(column.categories)}. Correct the one or the "
                "other.",
            )
    return replace(table, columns=columns, sparse=all(line[0] == "{" for line in body.values()))


def _declarations(lines: Iterator[tuple[int, str]]) -> FileTable:
    """The table as yet without cells, from the lines up to @data."""
    columns: list[Column] = []
    inputs: set[str | None] = set()
    outputs: set[str | None] = set()
    for number, line in lines:
        word, rest = _DECLARATION.findall(line)[0]
        match word.lower():
            case "data":
                break
            case "attribute":
                columns.append(_attribute(rest, number, len(columns)))
            case "input":
                inputs.update(_items(rest))
            case "output":
                outputs.update(_items(rest))
            # Published files have prose above the attributes, and declarations hidden by "#".
            case "" if columns and line[0] != "#":
                raise ValueError(
                    f"row {number} ({excerpt(line)}) is not a declaration of ARFF or KEEL, and "
                    "there is no line '@data' above it."
                )
    names = {column.name for column in columns}
    unknown = (inputs | outputs) - names
    if unknown:
        raise ValueError(f"@inputs or @outputs lists {listing(unknown)}, which is no attribute.")
    if _WEKA_CLASS in names:
        inputs, outputs = names - {_WEKA_CLASS}, {_WEKA_CLASS}
    return FileTable(columns, len(columns), declared=True, inputs=inputs, outputs=outputs)


def _attribute(text: str, number: int, position: int) -> Column:
    name, kind = _ATTRIBUTE.findall(text)[0]
    nominal = _IN_BRACES.fullmatch(kind)
    categories = _items(nominal[1]) if nominal else []
    if not categories and not re.match(r"(?i)(numeric|real|integer|string|date)\b", kind):
        raise ValueError(
            f"row {number} gives {_value(name)!r} the type {kind!r}. The types that are read are "
            "numeric, real, integer, string, date and a list in braces."
        )
    is_date = kind.lower().startswith("date")
    return Column(position, _value(name), categories=categories, is_date=is_date)


def _items(text: str) -> list[str]:
    tokens = (_TOKEN_WITH_SPACES if "," in text else _TOKEN).findall(text)
    return list(dict.fromkeys(filter(None, map(_value, tokens))))


def _value(token: str) -> str:
    """A missing value is empty, so an empty text keeps its quotes."""
    if _IN_QUOTES.fullmatch(token):
        return re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), token[1:-1]).strip() or "''"
    return "" if token in ("?", "<null>") or token[:1] == "%" else token


def _row(line: str, number: int, defaults: list[str]) -> list[str]:
    width = len(defaults)
    sparse = _IN_BRACES.fullmatch(line)
    tokens = [each for each in _TOKEN.findall(sparse[1] if sparse else line) if each[:1] != "%"]
    # To Weka, a further comma is white space.
    values = list(map(_value, filter(None, tokens) if sparse or len(tokens) > width else tokens))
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
