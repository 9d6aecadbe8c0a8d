"""Tables as CSV and LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from ..derivation.printing.notation import ESCAPES, slug
from ..documents import Table, one_line, padded


def class_columns(
    name: str, values: np.ndarray, classes: Iterable[object]
) -> dict[str, np.ndarray]:
    """The columns of a table of predictions: one for a vector, or else one for each class."""
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{label}": column for label, column in zip(classes, values.T)}


def write_csv(frame: pd.DataFrame, path: Path | TextIO) -> None:
    frame.map(_spreadsheet_text).to_csv(path, index=False, encoding="utf-8")


def _spreadsheet_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    risky = value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky and not re.fullmatch(r"[+-][\d.]*", value) else value


# ---- LaTeX ----
#
# The tables need the booktabs package, and are sized to the page of a plain 10-point article.


class _Font(NamedTuple):
    """A size command and, in points, a digit's width, a line's height and the column gap."""

    command: str
    digit: float
    line: float
    gap: int


_PAGE_WIDTH = 340  # points; the article class has 345
_PAGE_HEIGHT = 470  # of its 550, which leaves room for the caption
_FONTS = [
    _Font("", 5.0, 12, 12),
    _Font(r"\small", 4.63, 11, 8),
    _Font(r"\footnotesize", 4.25, 9.5, 6),
    _Font(r"\scriptsize", 3.99, 8, 6),
]
# Computer Modern's widths in digits, rounded up. Any other character counts as 1.6.
_WIDTHS = {
    **dict.fromkeys("0123456789aceogsz", 1.0),
    **dict.fromkeys("bdhknpquvxy", 1.12),
    **dict.fromkeys(".,:;'il", 0.6),
    **dict.fromkeys(" -()jfrtI", 0.78),
    **dict.fromkeys("mMW", 2.0),
}
_BOLD = 1.16
_MINUS = "\N{MINUS SIGN}"
# A hyphen that begins a number or its exponent. One within a name, or in "3-1-2", stays.
_SIGN = re.compile(r"(?:(?<![^\s(=])|(?<=\de))-(?=\.?\d)")
_WORD_BREAK = re.compile(r"(?<= )")
_HEADER_BREAK = re.compile(r"(?<=[ _-])(?=[A-Za-z(])")
_ESCAPES = str.maketrans(
    {
        **ESCAPES,
        # After a line break, LaTeX would read a bracket or a star as an option of that break.
        **{character: "{" + character + "}" for character in "[]*"},
        "ε": r"$\varepsilon$",
        "²": r"$^2$",
        "±": r"$\pm$",
        _MINUS: "$-$",
    }
)


def as_latex(tables: Sequence[Table], prefix: str = "") -> str:
    """A table that is too large gets a smaller font, then wraps, and then continues in more floats.

    Its label is `tab:prefix:name`.
    """
    blocks: list[str] = []
    used: set[str] = set()
    for table in tables:
        name = slug(table.name or _first_sentence(table))
        label = ":".join(filter(None, ["tab", slug(prefix), name]))
        while label in used:
            label += "-2"
        used.add(label)
        for number, tabular in enumerate(_tabulars(table)):
            heading = _heading(table, label, number)
            lines = [r"\begin{table}", r"\centering", *heading, r"\medskip", *tabular]
            blocks.append("\n".join([*lines, r"\end{table}"]))
    return "\n\n".join(blocks) + "\n"


def _first_sentence(table: Table) -> str:
    return one_line(table.caption).split(". ")[0].rstrip(".")


def _heading(table: Table, label: str, part: int) -> list[str]:
    """The caption and label of a float. A later part keeps the first one's number."""
    if part == 0:
        return [rf"\caption{{{_escape(one_line(table.caption))}}}", rf"\label{{{label}}}"]
    return [
        r"\addtocounter{table}{-1}",
        rf"\def\theHtable{{{label}.{part}}}",  # hyperref, if it is loaded, needs a new anchor
        rf"\caption{{{_escape(_first_sentence(table))} (continued).}}",
    ]


def _tabulars(table: Table) -> Iterator[list[str]]:
    """The lines of each part of the table."""
    if not _fits(_cell_widths(table), _FONTS[1]):
        table = replace(table, cells=table.cells.map(lambda cell: str(cell).replace(" ± ", "±")))
    units, texts = _cell_widths(table), table.rows()
    cells = table.rows(_escape, r"\textbf{{{}}}")
    font, digit, line, gap = next((each for each in _FONTS if _fits(units, each)), _FONTS[-1])
    if not _fits(units, _FONTS[-1]):
        for column in range(table.keys, units.shape[1]):
            pieces = _broken(texts[0][column], units[1:, column].max(initial=0), _HEADER_BREAK)
            cells[0][column], units[0, column] = _stacked(pieces), max(map(_width, pieces))
    natural = units.max(axis=0) * digit
    widths = _wrapped(natural + gap, table.keys) - gap
    # Wrap the names of the rows, to about three lines at most, if that avoids a second part.
    left = _PAGE_WIDTH - gap - (widths[1:] + gap).sum()
    longest_word = max(_width(word) for row in texts for word in row[0].split(" ")) * digit
    if max(longest_word, natural[0] / 3) <= left < widths[0]:
        widths[0] = left
    lines = np.ones(units.shape)
    for row, column in np.argwhere(units * digit > widths + 0.1):
        lines[row, column] = len(_broken(texts[row][column], widths[column] / digit, _WORD_BREAK))
        cells[row][column] = r"\raggedright " + cells[row][column]
    formats = [
        f"p{{{width:.0f}pt}}" if width < whole - 0.1 else "l" if number < table.keys else "r"
        for number, (width, whole) in enumerate(zip(widths, natural))
    ]
    size = [font, rf"\setlength{{\tabcolsep}}{{{gap // 2}pt}}"] if font else []
    header, *rows = padded(cells, table.keys)
    keys = list(range(table.keys))
    room = _PAGE_WIDTH - (widths[keys] + gap).sum() + 1e-6  # an exact fit survives rounding
    for block in _blocks(widths[table.keys :] + gap, room):
        columns = [*keys, *(block + table.keys)]
        # \raggedright redefines \\ in its own cell.
        end = r" \tabularnewline" if formats[columns[-1]].startswith("p") else r" \\"
        for part in _blocks(line * lines[1:, columns].max(axis=1), _PAGE_HEIGHT):
            body = [header, *(rows[number] for number in part)]
            top, *rest = (" & ".join(row[column] for column in columns) + end for row in body)
            yield [
                *size,
                rf"\begin{{tabular}}{{{''.join(formats[column] for column in columns)}}}",
                *(r"\toprule", top, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}"),
            ]


def _broken(text: str, width: float, breaks: re.Pattern[str]) -> list[str]:
    """The text in lines of at most this many digits, as far as the allowed breaks permit."""
    first, *pieces = breaks.split(text)
    lines = [first]
    for piece in pieces:
        if _width((lines[-1] + piece).rstrip()) <= width:
            lines[-1] += piece
        else:
            lines.append(piece)
    return [line.rstrip() for line in lines]


def _stacked(lines: list[str]) -> str:
    """A header cell of several lines."""
    text = r"\\".join(map(_escape, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{text}\end{{tabular}}" if lines[1:] else text


def _wrapped(widths: np.ndarray, keys: int) -> np.ndarray:
    """Narrow the widest columns until the keys fit the page beside any one other column."""
    limit = widths.max()
    while True:
        narrowed = np.minimum(widths, limit)
        if narrowed[:keys].sum() + narrowed[keys:].max(initial=0) <= _PAGE_WIDTH:
            return narrowed
        limit -= 1


def _blocks(sizes: np.ndarray, room: float) -> list[np.ndarray]:
    """The fewest stretches of nearly equal length that each fit the room."""
    numbers = np.arange(len(sizes))
    for count in range(1, len(sizes)):
        blocks = np.array_split(numbers, count)
        if all(sizes[block].sum() <= room for block in blocks):
            return blocks
    return np.array_split(numbers, max(len(sizes), 1))


def _cell_widths(table: Table) -> np.ndarray:
    """The width of each cell, the header included, in digits."""
    units = np.array([list(map(_width, row)) for row in table.rows()], dtype=float)
    for row, column in table.bold:
        units[row + 1, column] *= _BOLD
    return units


def _width(text: str) -> float:
    return sum(_WIDTHS.get(letter, 1.6) for letter in _SIGN.sub(_MINUS, text))


def _fits(units: np.ndarray, font: _Font) -> bool:
    return bool((units.max(axis=0) * font.digit + font.gap).sum() <= _PAGE_WIDTH)


def _escape(text: str) -> str:
    # A leading parenthesis would be read as an option of \midrule in some versions of booktabs.
    return re.sub(r"^\(", "{(}", _SIGN.sub(_MINUS, text).translate(_ESCAPES))
