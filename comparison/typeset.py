"""Tables as plain text, Markdown, booktabs LaTeX and CSV. Whatever a cell holds stays text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill
from typing import Any, TextIO

import pandas as pd

_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        # After a line break, LaTeX would read a bracket or a star as an option of that break.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


@dataclass(frozen=True, eq=False)
class Table:
    """A caption over cells that are already formatted. The first `keys` columns name the rows."""

    caption: str
    cells: pd.DataFrame
    keys: int = 1

    def lines(self, escape: Callable[[str], str]) -> list[list[str]]:
        """The header and the rows, padded so that the columns line up."""
        rows = [list(self.cells.columns), *self.cells.to_numpy().tolist()]
        rows = [[escape(one_line(cell)) for cell in row] for row in rows]
        widths = [max(3, *map(len, column)) for column in zip(*rows)]
        return [
            [
                cell.ljust(width) if number < self.keys else cell.rjust(width)
                for number, (cell, width) in enumerate(zip(row, widths))
            ]
            for row in rows
        ]


def one_line(value: Any) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value)).split())


def as_text(tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    blocks = []
    for table in tables:
        header, *rows = table.lines(str)
        lines = [header, ["-" * len(cell) for cell in header], *rows]
        body = "\n".join("  ".join(line).rstrip() for line in lines)
        blocks.append(f"{fill(one_line(table.caption), 100)}\n\n{body}")
    blocks.append("\n".join(fill(one_line(note), 100) for note in notes))
    return "\n\n".join(blocks).rstrip()


def as_markdown(tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    blocks = []
    for table in tables:
        header, *rows = table.lines(_markdown)
        rule = [
            "-" * len(cell) if number < table.keys else "-" * (len(cell) - 1) + ":"
            for number, cell in enumerate(header)
        ]
        body = "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *rows])
        blocks.append(f"{_markdown(one_line(table.caption))}\n\n{body}")
    return "\n\n".join([*blocks, *(_markdown(one_line(note)) for note in notes)]) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    blocks = []
    for table in tables:
        header, *rows = (" & ".join(line) + r" \\" for line in table.lines(_latex))
        columns = "l" * table.keys + "r" * (table.cells.shape[1] - table.keys)
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(one_line(table.caption))}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def write_csv(frame: pd.DataFrame, path: Path | TextIO) -> None:
    frame.map(_spreadsheet_text).to_csv(path, index=False, encoding="utf-8")


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", text)


def _latex(text: str) -> str:
    # A leading parenthesis would be read as an option of \midrule in some versions of booktabs.
    return re.sub(r"^\(", "{(}", text.translate(_LATEX))


def _spreadsheet_text(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky and not re.fullmatch(r"[+-][\d.]*", value) else value
