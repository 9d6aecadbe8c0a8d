"""Tables as CSV, and tables and figures as floats of LaTeX. Whatever a cell holds stays text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import groupby, product
from pathlib import Path
from textwrap import wrap
from typing import TextIO

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..derivation.printing.notation import ESCAPES, slug
from ..documents import Table, one_line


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
# Lengths are in points, for a 10-point article. With two columns, a column and the page have 229
# and 469 in the article class, and 252 and 516 in IEEEtran. What is a little too wide is shrunk.

_COLUMN, _PAGE = 252, 540
_NARROW_PAGE = 340  # with one column, the article class has 345
_HEIGHT = 430  # of its 550, which leaves room for the caption and the header
_SHRUNK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_NO_GRAPHICX = r"\providecommand{\resizebox}[3]{#3}"  # then nothing is shrunk
# A digit's width and a line's height in each size of font.
_FONTS = {r"\small": (4.63, 11), r"\footnotesize": (4.25, 9.5), r"\scriptsize": (3.99, 8)}
# Computer Modern's widths in digits, rounded up. Any other character counts as 1.6.
_WIDTHS = {
    **dict.fromkeys("0123456789aceogsz", 1.0),
    **dict.fromkeys("bdhknpquvxy", 1.12),
    **dict.fromkeys(".,:;'il·", 0.6),
    **dict.fromkeys(" -_()jfrtI⁰¹²³⁴⁵⁶⁷⁸⁹", 0.82),
    **dict.fromkeys("mMW", 2.0),
}
_BOLD, _GAP = 1.16, 1.6
_MEANS = "Mean &", "Geometric mean &"  # a rule sets these rows apart
_LONGEST_LINE = 40  # characters of a cell
_FIGURE_SCALE = 0.8  # so that Matplotlib's 10-point text gets 8

_MINUS = "\N{MINUS SIGN}"
# A hyphen that begins a number or its exponent. One within a name, or in "3-1-2", stays.
_SIGN = re.compile(r"(?:(?<![^\s(=])|(?<=\de))-(?=\.?\d)")
_SCRIPTS = {"^": "[⁰¹²³⁴-⁾ᵀ](?:·?[⁰¹²³⁴-⁾])*", "_": "[₀-₎ₐ-ₓₕ-ₜᵢ-ᵥⱼ]+"}
_COMMANDS = dict(
    zip(
        "≤≥≠≈≡∼≪≫±∓∞∈∉⊂⊆∪∩∑∏∫∂∇√∘∗⋆⋅⊗⊕⊤⊥‖∥′∀∃∅∝∧∨⇒↔↦…ς∆",
        "le ge ne approx equiv sim ll gg pm mp infty in notin subset subseteq cup cap sum prod "  # noqa: SIM905
        "int partial nabla surd circ ast star cdot otimes oplus top perp Vert Vert prime forall "
        "exists emptyset propto wedge vee Rightarrow leftrightarrow mapsto ldots varsigma "
        "Delta".split(),
        strict=True,
    )
)
_ESCAPES = str.maketrans(
    {
        **ESCAPES,
        **{sign: f"$\\{command}$" for sign, command in _COMMANDS.items()},
        # After a line break, LaTeX would read a bracket or a star as an option of that break.
        **{character: "{" + character + "}" for character in "[]*"},
        "ε": r"$\varepsilon$",
        _MINUS: "$-$",
    }
)


def as_latex(tables: Sequence[Table], prefix: str = "") -> str:
    """All the tables, within the page of a one-column article. They need only booktabs."""
    return "\n".join(table_floats(tables, prefix, _NARROW_PAGE).values())


def table_floats(tables: Sequence[Table], prefix: str, page: int = _PAGE) -> dict[str, str]:
    """The LaTeX of each table, by its name. Its label is `tab:prefix:name`."""
    found: dict[str, str] = {}
    for table in tables:
        name = slug(table.name) or "unnamed"
        while name in found:
            name += "-2"
        found[name] = _table_float(table, _label("tab", prefix, name), page)
    return found


def figure_float(name: str, figure: Figure, prefix: str) -> str:
    """LaTeX that includes the name.pdf beside it. The figure's own label is the caption."""
    width, height = 72 * figure.get_size_inches()
    scale = min(_FIGURE_SCALE, _HEIGHT / height)
    folder = r"\ifx\CurrentFilePath\empty\else\CurrentFilePath/\fi"
    lines = [
        _SHRUNK,
        rf"\includegraphics[scale={scale:.2f}]{{{folder} {name}.pdf}}}}",
        *_caption(str(figure.get_label()), _label("fig", prefix, name)),
    ]
    return _float("figure", scale * width, lines)


def _label(*parts: str) -> str:
    return ":".join(filter(None, map(slug, parts)))


def _caption(text: str, label: str) -> list[str]:
    return [rf"\caption{{{_escape(one_line(text))}}}", rf"\label{{{label}}}"]


def _float(kind: str, width: float, lines: list[str]) -> str:
    """In one column if it fits, and otherwise across the page."""
    kind += "*" if width > _COLUMN else ""
    return "\n".join([rf"\begin{{{kind}}}", r"\centering", *lines, rf"\end{{{kind}}}", ""])


def _table_float(table: Table, label: str, page: int) -> str:
    """In the fewest parts: in a column if it can be, and then unturned if it can be."""
    turns = [table, table.turned()] if table.across else [table]
    layouts = [_layout(turn, room) for room in (_COLUMN, page) for turn in turns]
    _, width, font, parts = min(layouts, key=lambda layout: (layout[0], len(layout[-1])))
    first_sentence = one_line(table.caption).split(". ")[0].rstrip(".")
    floats, heading = [], _caption(table.caption, label)
    size = rf"\medskip{font}\setlength{{\tabcolsep}}{{0.4em}}"
    for number, tabular in enumerate(parts):
        floats.append(_float("table", width, [*heading, size, _NO_GRAPHICX, _SHRUNK, *tabular]))
        heading = [  # a later part keeps the first one's number
            r"\addtocounter{table}{-1}",
            rf"\def\theHtable{{{label}.{number}}}",  # hyperref needs a new anchor
            rf"\caption{{{_escape(first_sentence)} (continued).}}",
        ]
    return "\n".join(floats)


def _layout(table: Table, room: int) -> tuple[float, float, str, list[list[str]]]:
    """By how much the table is too wide, its width, its font, and the lines of each part.

    It is split as the smallest font requires, and gets the largest in which those parts fit.
    Of several key columns, the first is set as headings between the rows.
    """
    texts, widths, heights = _cells(table)
    keys = list(range(table.keys > 1, table.keys))
    headings = texts[1:, 0] if table.keys > 1 else [""] * len(heights)
    starts = np.unique(headings, return_index=True)[1]
    heights[starts] += 1.5

    digit, line = min(_FONTS.values())
    blocks = _blocks(widths[table.keys :], room / digit - widths[keys].sum())
    across = [[*keys, *(block + table.keys)] for block in blocks]
    down = _blocks(heights, _HEIGHT / line, len(starts))
    size = max(widths[each].sum() for each in across), max(heights[each].sum() for each in down)
    for font in _FONTS:
        width, height = np.multiply(size, _FONTS[font])
        if width <= room and height <= _HEIGHT:
            break

    parts = []
    for columns, rows in product(across, down):
        header, *body = (" & ".join(row) + r" \\" for row in texts[:, columns])
        formats = ("l" * len(keys)).ljust(len(columns), "r")
        lines = [rf"\begin{{tabular}}{{{formats}}}", r"\toprule", header]
        for heading, section in groupby(rows, headings.__getitem__):
            lines.append(r"\midrule")
            if heading:
                lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{\em {heading}}} \\")
            lines += [r"\midrule " * body[row].startswith(_MEANS) + body[row] for row in section]
        parts.append([*lines, r"\bottomrule", r"\end{tabular}}"])
    return max(width - room, 0), width, font, parts


def _cells(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The LaTeX of each cell, each column's width in digits, and each row's number of lines.

    The header is wrapped to the width of the cells below it.
    """
    rows = table.rows(lambda text: text.replace(" ± ", "±"))
    texts, sizes = np.array(rows, dtype=object), np.zeros((*np.shape(rows), 2))
    formulas = {_escape(word): formula for word, formula in table.formulas.items()}
    for (row, column), text in np.ndenumerate(texts):
        length = _LONGEST_LINE if row else max(6, *(len(below[column]) for below in rows[1:]))
        lines = wrap(text, length, break_long_words=False, break_on_hyphens=False)
        sizes[row, column] = max(map(_width, lines), default=0), len(lines)
        text = r" \\ ".join(map(_escape, lines))
        text = re.sub("[^ :]+", lambda word: formulas.get(word[0]) or word[0], text)
        side = "l" if column < table.keys else "r"
        stacked = rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
        texts[row, column] = stacked if len(lines) > 1 else text
    for row, column in np.argwhere(table.bold):
        place = row + 1, table.keys + column
        sizes[place][0] *= _BOLD
        texts[place] = rf"\textbf{{{texts[place]}}}"
    return texts, sizes[..., 0].max(axis=0) + _GAP, sizes[1:, :, 1].max(axis=1)


def _blocks(sizes: np.ndarray, room: float, n_sections: int = 1) -> list[np.ndarray]:
    """The fewest stretches of nearly equal length that each fit the room.

    If the entries form equally long sections, a stretch is whole sections or a part of one.
    """
    numbers = np.arange(len(sizes))
    for count in range(1, len(sizes)):
        blocks = np.array_split(numbers, count)
        is_aligned = count % n_sections == 0 or n_sections % count == 0
        if is_aligned and all(sizes[block].sum() <= room for block in blocks):
            return blocks
    return np.array_split(numbers, max(len(sizes), 1))


def _width(text: str) -> float:
    return sum(_WIDTHS.get(letter, 1.6) for letter in _SIGN.sub(_MINUS, text))


def _escape(text: str) -> str:
    """Text for pdflatex, which knows few mathematical characters."""
    text = unicodedata.normalize("NFC", _SIGN.sub(_MINUS, text))
    # A leading parenthesis would be read as an option of \midrule in some versions of booktabs.
    return re.sub(r"^\(", "{(}", re.sub("|".join([*_SCRIPTS.values(), "."]), _escape_piece, text))


def _escape_piece(piece: re.Match[str]) -> str:
    """A run of superscripts or subscripts, or one character. Another form of x, such as 𝑥, is x."""
    plain = unicodedata.normalize("NFKC", piece[0])
    for mark, script in _SCRIPTS.items():
        if re.fullmatch(script, piece[0]):
            return f"${mark}{{{plain.replace(_MINUS, '-').replace('·', '.')}}}$"
    return _ESCAPES.get(ord(piece[0])) or plain.translate(_ESCAPES)
