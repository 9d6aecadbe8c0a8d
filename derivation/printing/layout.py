"""Pages of sections, their lines broken to a width, and their plain text."""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

from .notation import Notation, Renaming
from .statements import IsMultiplier, Line, Relation, Sections, listed, pieces_of

TEXT_WIDTH, INDENT = 84, 4  # characters
# The second plane of a twin model is derived as the first is, so it leaves these out.
STEPS = (
    "Primal with slacks",
    "Lagrangian",
    "Stationarity",
    "Complementary slackness",
    "Multipliers",
)


class Page(NamedTuple):
    """The sections of one problem, and the names that its symbols are printed under.

    The `heading` says which plane the page is about, and may end in a `symbol`.
    """

    sections: Sections
    rename: Renaming
    heading: str = ""
    symbol: str = ""


def abridged(pages: list[Page]) -> list[Page]:
    """Without the second plane's steps, and with each definition and note only once."""
    found: list[Page] = []
    earlier: set[str] = set()
    for page in pages:
        sections: Sections = {}
        for title, lines in page.sections.items():
            for line in [] if found and title in STEPS else _with_signs_joined(lines):
                text = "".join(pieces_of(line.content, Notation(rename=page.rename)))
                if text not in earlier:
                    sections.setdefault(title, []).append(line)
                if title == "Notes" or line.label == "where":
                    earlier.add(text)
        found.append(page._replace(sections=sections))
    return found


def _with_signs_joined(lines: list[Line]) -> list[Line]:
    """The multipliers of one range that are only non-negative share a line."""
    groups: dict[object, list[Line]] = {}
    for k, line in enumerate(lines):
        first = line.content[0]
        is_sign = isinstance(first, Relation) and first.sign == ">=" and not first.sides[1]
        groups.setdefault(line.over if is_sign and line.label == "with" else k, []).append(line)
    joined = []
    for *others, last in groups.values():
        names = [x.sides[0] for line in others for x in line.content if isinstance(x, Relation)]
        joined.append(last._replace(content=(*listed([*names, ""])[:-1], *last.content)))
    return joined


def _cut(term: str, limit: float, width: Callable[[str], float]) -> list[str]:
    """A term that is too long for a line, cut at its outermost signs, commas or products."""
    places: dict[tuple[int, bool], list[int]] = {}
    separators = re.finditer(r"(?= (?:[-+]|\\circ) )|(?<=[^:][,;] )(?=[^:])", term)
    for found in separators if width(term) > limit else ():
        before = re.sub(r"\\[{}]", "", term[: found.start()])
        # A group or a matrix of LaTeX stays whole.
        if before and not _depth(before, r"\{|\\begin", r"\}|\\end"):
            depth = _depth(before, r"\(|\\l[vV]ert", r"\)|\\r[vV]ert")
            is_product = term.startswith(r" \circ", found.start())
            places.setdefault((depth, is_product), []).append(found.start())
    if not places:
        return [term]
    parts = (term[start:stop] for start, stop in pairwise([0, *places[min(places)], len(term)]))
    return [each for part in parts for each in _cut(part, limit, width)]


def _depth(text: str, opening: str, closing: str) -> int:
    return len(re.findall(opening, text)) - len(re.findall(closing, text))


def wrapped(
    pieces: Iterable[str], limit: float, indent: float, width: Callable[[str], float] = len
) -> list[str]:
    """Rows within the limit, of which all but the first leave room for an indent."""
    rows = [""]
    room = limit
    for piece in pieces:
        for part in _cut(piece, limit - indent, width):
            if rows[-1] and width(rows[-1] + part) > room:
                rows.append("")
                room = limit - indent
            rows[-1] += part
    return [row.strip() for row in rows]


def is_prose(line: Line) -> bool:
    return not line.label and any(isinstance(part, str | IsMultiplier) for part in line.content)


def quantifier(line: Line, notation: Notation) -> list[str]:
    """A sentence needs none."""
    if not line.over or is_prose(line):
        return []
    return [notation("for all", notation.ranges(line.over))]


def as_text(pages: list[Page]) -> str:
    out = []
    for page in abridged(pages):
        notation = Notation(rename=page.rename)
        if page.heading:
            out.append(page.heading + Notation().symbol(page.symbol))
        for title, lines in page.sections.items():
            out.append(title)
            for k, line in enumerate(lines):
                label = "" if k and lines[k - 1].label == line.label else line.label
                pieces = pieces_of(line.content, notation) + quantifier(line, notation)
                first, *rest = wrapped(pieces, TEXT_WIDTH, INDENT)
                out += [f"  {label:<12}{first}", *(" " * 16 + row for row in rest)]
    return "\n".join(out)
