"""Weka's ARFF, and KEEL's dialect of it, as a table whose columns are declared.

The ARFF readers of SciPy and liac-arff refuse KEEL's header, and rows that Weka accepts.
"""

import re
from dataclasses import replace

from .cells import tidy
from .dataset import excerpt, listing
from .layout import Column, FileTable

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
_NULL, _UNLABELED = "<null>", "unlabeled"


def is_arff(lines: list[str]) -> bool:
    """KEEL files end in .dat, as many others do, so the first declaration must tell."""
    first = next((line.strip() for line in lines if line.strip()[:1] not in ("", "%")), "")
    return bool(re.match(r"@(relation|attribute)\s", first, re.I))


def parse_arff(file_lines: list[str]) -> FileTable:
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
    columns = [replace(column, cells=cells) for column, cells in zip(columns, zip(*rows))]
    table = FileTable(
        columns, list(body), len(columns), declared=True, inputs=inputs, outputs=outputs
    )
    _check_declared(table)
    return replace(table, sparse=all(line.startswith("{") for line in body.values()))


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
    name, kind = (tidy(parts[1].strip("'\"")), parts[2]) if parts else ("", "")
    nominal = _IN_BRACES.fullmatch(kind)
    categories = _items(nominal[1]) if nominal else ()
    if categories:
        return Column(position, name, (), categories)
    if not _OTHER_TYPES.match(kind):
        raise ValueError(
            f"row {number} gives {name!r} the type {kind!r}. The types that are read are numeric, "
            "real, integer, string, date and a list in braces."
        )
    return Column(position, name, (), is_date=kind.lower().startswith("date"))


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
            values.append(tidy(re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), quoted)))
        elif word in ("?", _NULL) or word == previous == ",":
            values.append("")
        elif word != "," and word[0] != "%":
            values.append(tidy(word))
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


def _check_declared(table: FileTable) -> None:
    for column in table.columns:
        allowed = {"", _UNLABELED, *(column.categories or column.cells)}
        for index, cell in enumerate(column.cells):
            if cell not in allowed:
                raise ValueError(
                    f"{table.describe_cell(index, column)}, but the header declares "
                    f"{listing(column.categories or ())}. Correct the one or the other."
                )


def label_cells(column: Column) -> list[str]:
    """The cells of a declared label column, with KEEL's unlabelled rows made empty."""
    return ["" if cell == _UNLABELED else cell for cell in column.cells]
