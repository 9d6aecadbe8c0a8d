"""Sections as aligned plain text or as LaTeX, in lines that fit a page."""

import re
from itertools import pairwise
from typing import NamedTuple

from .notation import Notation, Renaming
from .statements import Line, Sections, pieces_of

# In characters. The second fits the text width of a default LaTeX article.
TEXT_WIDTH, LATEX_WIDTH = 84, 52
INDENT = 4
# LaTeX does not break a page inside an align* environment.
ROWS_PER_ENVIRONMENT = 30


class Page(NamedTuple):
    """The sections of one problem, and the names that its symbols are printed under.

    The `heading` says which plane the page is about, and may end in a `symbol`.
    """

    sections: Sections
    rename: Renaming
    heading: str = ""
    symbol: str = ""

    def titled(self, latex: bool) -> Sections:
        if not self.heading:
            return self.sections
        title = self.heading
        if self.symbol:
            name = Notation(latex).symbol(self.symbol)
            title += f"${name}$" if latex else name
        return {title: [], **self.sections}


def _width(text: str, latex: bool) -> int:
    """In characters that are seen."""
    if latex:
        text = re.sub(r"\\(operatorname|math[a-z]+|text|tilde|tfrac)\{|\\,", "{", text)
        text = re.sub(r"[{}^_]", "", re.sub(r"\\[a-zA-Z]+|\\.", "x", text))
    return len(text)


def _cut(term: str, limit: int, latex: bool) -> list[str]:
    """A term that is too long for a line, cut at its outermost signs and commas."""
    places: dict[int, list[int]] = {}
    separators = re.finditer(r"(?= [-+] )|(?<=[^:][,;] )(?=[^:])", term)
    for found in separators if _width(term, latex) > limit else ():
        before = re.sub(r"\\[{}]", "", term[: found.start()])
        if before and before.count("{") == before.count("}"):  # a group of LaTeX stays whole
            places.setdefault(before.count("(") - before.count(")"), []).append(found.start())
    if not places:
        return [term]
    parts = (term[start:stop] for start, stop in pairwise([0, *places[min(places)], len(term)]))
    return [each for part in parts for each in _cut(part, limit, latex)]


def _rows(line: Line, page: Page, latex: bool) -> list[str]:
    rows, used, limit = [""], 0, LATEX_WIDTH if latex else TEXT_WIDTH
    notation = Notation(latex, page.rename)
    quantifier = [notation("for all", notation.ranges(line.over))] if line.over else []
    for piece in pieces_of(line.content, notation) + quantifier:
        for part in _cut(piece, limit - INDENT, latex):
            if used and used + _width(part, latex) > limit:
                rows, used = [*rows, ""], INDENT
            rows[-1], used = rows[-1] + part, used + _width(part, latex)
    return [row.strip() for row in rows]


def as_text(pages: list[Page]) -> str:
    out = []
    for page in pages:
        for title, lines in page.titled(latex=False).items():
            out.append(title)
            for k, line in enumerate(lines):
                label = "" if k and lines[k - 1].label == line.label else line.label
                first, *rest = _rows(line, page, latex=False)
                out += [f"  {label:<12}{first}", *(" " * 16 + row for row in rest)]
    return "\n".join(out)


def as_latex(pages: list[Page]) -> str:
    """One align* environment, or several if one would not fit on a page."""
    environments: list[list[str]] = [[]]
    for page in pages:
        for title, lines in page.titled(latex=True).items():
            rows = [rf"&\textbf{{{title}}}"]
            for k, line in enumerate(lines):
                label = "" if k and lines[k - 1].label == line.label else line.label
                first, *rest = _rows(line, page, latex=True)
                rows.append((rf"\text{{{label}}}\quad " if label else "") + "&" + first)
                rows += [r"&\qquad {}" + row for row in rest]
            for start in range(0, len(rows), ROWS_PER_ENVIRONMENT):
                chunk = rows[start : start + ROWS_PER_ENVIRONMENT]
                if len(environments[-1]) + len(chunk) > ROWS_PER_ENVIRONMENT:
                    environments.append([])
                environments[-1] += map(_with_words_joined, chunk)
    bodies = (" \\\\\n".join(rows) for rows in environments)
    return "\n".join(f"\\begin{{align*}}\n{body}\n\\end{{align*}}" for body in bodies)


def _with_words_joined(row: str) -> str:
    """One \\text for a run of words."""
    run = r"(?:\\text\{[^{}\\]*\}){2,}"
    return re.sub(run, lambda found: found[0].replace("}\\text{", ""), row)
