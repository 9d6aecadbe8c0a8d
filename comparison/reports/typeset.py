"""Tables as plain text, Markdown, HTML and CSV. Whatever a cell holds stays text."""

import html
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill, indent
from typing import TextIO

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Table:
    """A caption over cells that are already formatted. The first `keys` columns name the rows.

    `bold` holds the row and column of each cell that stands out. `name` gives the LaTeX label,
    which otherwise comes from the caption.
    """

    caption: str
    cells: pd.DataFrame
    keys: int = 1
    bold: frozenset[tuple[int, int]] = frozenset()
    name: str = ""

    def rows(self, escape: Callable[[str], str] = str, bold: str = "{}") -> list[list[str]]:
        """The header and the rows, with bold cells put into the template `bold`."""
        rows = [list(self.cells.columns), *self.cells.to_numpy().tolist()]
        rows = [[escape(one_line(cell)) for cell in row] for row in rows]
        for row, column in self.bold:
            rows[row + 1][column] = bold.format(rows[row + 1][column])
        return rows


def one_line(value: object) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value)).split())


def padded(rows: list[list[str]], keys: int) -> list[list[str]]:
    """Pad the cells so that the columns line up: the keys on the left, the rest on the right."""
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    return [
        [
            cell.ljust(width) if number < keys else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(row, widths))
        ]
        for row in rows
    ]


def as_text(tables: Sequence[Table], notes: Sequence[str] = (), code: str = "") -> str:
    """The tables, the notes, and then `code`, which is never wrapped so that it can be copied."""
    blocks = []
    for table in tables:
        header, *rows = padded(table.rows(), table.keys)
        lines = [header, ["-" * len(cell) for cell in header], *rows]
        body = "\n".join("  ".join(line).rstrip() for line in lines)
        blocks.append(f"{fill(one_line(table.caption), 100)}\n\n{body}")
    blocks.append("\n".join(fill(one_line(note), 100) for note in notes))
    return "\n\n".join([*blocks, indent(code, "    ")]).rstrip()


def as_markdown(tables: Sequence[Table], notes: Sequence[str] = (), code: str = "") -> str:
    blocks = []
    for table in tables:
        header, *rows = padded(table.rows(_markdown, "**{}**"), table.keys)
        rule = [
            "-" * len(cell) if number < table.keys else "-" * (len(cell) - 1) + ":"
            for number, cell in enumerate(header)
        ]
        body = "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *rows])
        blocks.append(f"{_markdown(one_line(table.caption))}\n\n{body}")
    blocks += [_markdown(one_line(note)) for note in notes]
    return "\n\n".join([*blocks, indent(code, "    ")]).rstrip() + "\n"


def as_html(tables: Sequence[Table], notes: Sequence[str] = (), code: str = "") -> str:
    # The two classes stop MathJax, in versions 2 and 3, from reading dollar signs.
    lines = ['<div class="tex2jax_ignore mathjax_ignore">']
    for table in tables:
        header, *rows = table.rows(html.escape, "<b>{}</b>")
        lines += [f"<p>{html.escape(one_line(table.caption))}</p>", "<table>"]
        lines += ["<thead>", _html_row(header, "th", table.keys), "</thead>", "<tbody>"]
        lines += [_html_row(row, "td", table.keys) for row in rows]
        lines += ["</tbody>", "</table>"]
    lines += [f"<p>{html.escape(one_line(note))}</p>" for note in notes]
    if code:
        lines.append(f"<pre>{html.escape(code)}</pre>")
    return "\n".join([*lines, "</div>"])


def class_columns(
    name: str, values: np.ndarray, classes: Iterable[object]
) -> dict[str, np.ndarray]:
    """The columns of a table of predictions: one for a vector, or else one for each class."""
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{label}": column for label, column in zip(classes, values.T)}


def write_csv(frame: pd.DataFrame, path: Path | TextIO) -> None:
    frame.map(_spreadsheet_text).to_csv(path, index=False, encoding="utf-8")


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", text)


def _html_row(cells: list[str], tag: str, keys: int) -> str:
    sides = ["left"] * keys + ["right"] * (len(cells) - keys)
    parts = (
        f'<{tag} style="text-align: {side}">{cell}</{tag}>' for side, cell in zip(sides, cells)
    )
    return f"<tr>{''.join(parts)}</tr>"


def _spreadsheet_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    risky = value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky and not re.fullmatch(r"[+-][\d.]*", value) else value
