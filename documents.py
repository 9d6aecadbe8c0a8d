"""Tables and notes as plain text, Markdown and HTML. Whatever a cell holds stays text."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from textwrap import fill, indent

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tabulate import tabulate


@dataclass(frozen=True, eq=False)
class Table:
    """A caption over cells that are already formatted. The first `keys` columns name the rows.

    `bold` marks the other columns' cells that stand out. A table that may be turned says
    what its columns are, in `across`. The rest is for LaTeX: `name` gives the file and the label,
    and `formulas` has the words that are symbols.
    """

    caption: str
    cells: pd.DataFrame
    keys: int = 1
    bold: ArrayLike = ()
    across: str = ""
    name: str = ""
    formulas: Mapping[str, str] = field(default_factory=dict)

    def turned(self) -> "Table":
        """With rows and columns exchanged."""
        (down, *header), *rows = zip(*self.rows())
        cells = pd.DataFrame(rows, columns=[self.across, *header])
        return replace(self, cells=cells, bold=np.transpose(self.bold), across=down)

    def rows(self, escape: Callable[[str], str] = str, bold: str = "{}") -> list[list[str]]:
        """The header and the rows, with bold cells put into the template `bold`."""
        rows = [list(self.cells.columns), *self.cells.to_numpy().tolist()]
        rows = [[escape(one_line(cell)) for cell in row] for row in rows]
        for row, column in np.argwhere(self.bold):
            rows[row + 1][self.keys + column] = bold.format(rows[row + 1][self.keys + column])
        return rows


def one_line(value: object) -> str:
    """The text without control characters or line breaks."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value)).split())


def _aligned(rows: list[list[str]], keys: int, style: str) -> str:
    """In a style of tabulate's, with the keys on the left and the rest on the right."""
    sides = ["left" if number < keys else "right" for number in range(len(rows[0]))]
    return tabulate(rows, "firstrow", style, disable_numparse=True, colalign=sides)


@dataclass(frozen=True)
class Document:
    """Tables, then notes, and then `code`, which is never wrapped so that it can be copied."""

    tables: Sequence[Table]
    notes: Sequence[str] = ()
    code: str = ""

    def text(self) -> str:
        blocks = []
        for table in self.tables:
            blocks.append(fill(one_line(table.caption), 100))
            blocks.append(_aligned(table.rows(), table.keys, "simple"))
        blocks.append("\n".join(fill(one_line(note), 100) for note in self.notes))
        return "\n\n".join([*blocks, indent(self.code, "    ")]).rstrip()

    def markdown(self) -> str:
        blocks = []
        for table in self.tables:
            blocks.append(_markdown(table.caption))
            blocks.append(_aligned(table.rows(_markdown, "**{}**"), table.keys, "pipe"))
        blocks += map(_markdown, self.notes)
        return "\n\n".join([*blocks, indent(self.code, "    ")]).rstrip() + "\n"

    def html(self) -> str:
        # The two classes stop MathJax, in versions 2 and 3, from reading dollar signs.
        lines = ['<div class="tex2jax_ignore mathjax_ignore">']
        for table in self.tables:
            header, *rows = table.rows(html.escape, "<b>{}</b>")
            lines.append(f"<p>{html.escape(one_line(table.caption))}</p>")
            lines.append(pd.DataFrame(rows, columns=header).to_html(index=False, escape=False))
        lines += [f"<p>{html.escape(one_line(note))}</p>" for note in self.notes]
        if self.code:
            lines.append(f"<pre>{html.escape(self.code)}</pre>")
        return "\n".join([*lines, "</div>"])


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", one_line(text))
