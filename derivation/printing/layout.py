"""Lay out the sections of a derivation, as plain text or as the method section of an article.

Both print each definition once, and break long lines to a width.
"""

import re
from collections.abc import Callable, Iterable
from itertools import groupby, pairwise
from typing import Any, NamedTuple
from zlib import crc32

from .notation import Notation, Renaming, slug
from .statements import Line, Sections, as_lines, pieces_of, symbols_in

TEXT_WIDTH, TEXT_INDENT = 84, 4  # characters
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


def _abridged(pages: list[Page]) -> list[Page]:
    """Without the second plane's steps or empty parts, and with each definition and note once."""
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
        if sections:
            found.append(page._replace(sections=sections))
    return found


def _with_signs_joined(lines: list[Line]) -> list[Line]:
    """The multipliers of one range that are only non-negative share a line."""
    joined: dict[object, Line] = {}
    for k, line in enumerate(lines):
        first: Any = line.content[0]
        is_sign = line.label == "with" and first.sign == ">=" and not first.sides[1]
        key = line.over if is_sign else k
        if key in joined:
            *names, last = joined[key].content
            line = line._replace(content=(*names, last.sides[0], ", ", first))  # type: ignore[union-attr]
        joined[key] = line
    return list(joined.values())


# Before a sign or an entrywise product, after a comma, or between the brackets of (a)'(b).
SEPARATORS = re.compile(r"(?= (?:[-+]|\\circ) )|(?<=[^:][,;] )(?=[^:])|(?<=\)\^\{\\top\}\\,)(?=\()")


def _cut(term: str, limit: float, width: Callable[[str], float]) -> list[str]:
    """A term that is too long for a line, cut at its outermost signs, commas or products."""
    places: dict[tuple[int, bool], list[int]] = {}
    for found in SEPARATORS.finditer(term) if width(term) > limit else ():
        before = re.sub(r"\\[{}]", "", term[: found.start()])
        # A group or a matrix of LaTeX stays whole.
        if before and not _depth(before, r"\{|\\begin", r"\}|\\end"):
            depth = _depth(before, r"[(\[]|\\l[vV]ert", r"[)\]]|\\r[vV]ert")
            is_product = term.startswith(r" \circ", found.start())
            places.setdefault((depth, is_product), []).append(found.start())
    if not places:
        return [term]
    parts = (term[start:stop] for start, stop in pairwise([0, *places[min(places)], len(term)]))
    return [each for part in parts for each in _cut(part, limit, width)]


def _depth(text: str, opening: str, closing: str) -> int:
    return len(re.findall(opening, text)) - len(re.findall(closing, text))


def _wrapped(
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


def _kind(line: Line) -> str:
    """Running text, or else the word before the line's display in an article."""
    if not line.label and any(isinstance(part, str) for part in line.content):
        return "prose"
    return line.label if line.label in ("where", "with") else ""


def _quantifier(line: Line, notation: Notation) -> list[str]:
    """A sentence needs none."""
    if not line.over or _kind(line) == "prose":
        return []
    return [notation("for all", notation.ranges(line.over))]


def as_text(pages: list[Page]) -> str:
    out = []
    for page in _abridged(pages):
        notation = Notation(rename=page.rename)
        if page.heading:
            out.append(page.heading + Notation().symbol(page.symbol))
        for title, lines in page.sections.items():
            out.append(title)
            for k, line in enumerate(lines):
                label = "" if k and lines[k - 1].label == line.label else line.label
                pieces = pieces_of(line.content, notation) + _quantifier(line, notation)
                first, *rest = _wrapped(pieces, TEXT_WIDTH, TEXT_INDENT)
                out += [f"  {label:<12}{first}", *(" " * 16 + row for row in rest)]
    return "\n".join(out)


# The article: numbered equations, joined by short sentences, as in section 3.1 of Xie and Sun.
# Lengths are in points, for Computer Modern at 10 points.

LINE_WIDTHS = {1: 345, 2: 229}  # of LaTeX's article class, by its number of columns
INDENT = 10
SHORT = 140  # definitions that are shorter stand in the running text
OPENINGS = {"Multipliers": "In the Lagrangian, ", "Decision function": "A new example "}
OPERATORS = {"minimise": r"\min\;\;", "maximise": r"\max\;\;", "subject to": r"\text{s.t.}\;\;"}
# A sum and its summand's brackets, which may hold three more levels of brackets.
SUMMAND = re.compile(
    r"(\\sum_\{[^{}]*\} ?)\(((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*)\)"
)
# The words before a section that has some. <Dual> refers to the equation of the section with that
# title, and <Primal> to the last form of the primal.
LEADS = {
    "Primal": "The primal problem is",
    "Primal in terms of K": "The primal problem in kernel form is",
    "Majoriser": "Each round replaces <Primal> by its convex majoriser",
    "Majoriser in terms of K": "Each round solves a convex majoriser, whose kernel form is",
    "One round": "Each round replaces <Primal> by the convex problem",
    "One round in terms of K": "Each round solves a convex problem, whose kernel form is",
    "Primal with slacks": "With auxiliary variables, problem <Primal> becomes",
    "Lagrangian": "The Lagrangian of <Primal> is",
    "Stationarity": "Setting the derivatives of <Lagrangian> to zero gives",
    "Complementary slackness": "Complementary slackness requires",
    "Solution": "It follows that",
    "Dual problem": "Eliminating the primal variables from <Lagrangian> gives the dual problem",
    "Dual for fixed kernel weights": "For fixed kernel weights, the dual of <Primal> is",
    "Dual": "The dual of <Primal> is",
    "Dual (with a conic part)": "The dual of <Primal>, which has a conic part, is",
    "Dual (hand-written: the primal is not convex)": "The primal is not convex. Its stated dual is",
    "Stacked form": "With the multipliers stacked, the dual is the quadratic program",
    "Linear system": "The optimum solves the linear system",
    "Recovery": "The solution of <Primal> is recovered as",
    "Outputs": "The outputs for a new example $x$ are",
}


def as_latex(pages: list[Page], name: str, columns: int) -> str:
    """The settings are in a group, so that they do not reach the rest of the article."""
    if columns not in (1, 2):
        raise ValueError(f"columns is 1 or 2, got {columns!r}.")
    body = Article(pages, name, LINE_WIDTHS[columns]).text
    return f"\\begingroup\\allowdisplaybreaks\\sloppy\n{body}\n\\par\\endgroup"


def as_markdown(pages: list[Page]) -> str:
    """With fixed numbers, since a notebook refuses a label that it has already seen."""
    text = Article(pages, "", LINE_WIDTHS[1]).text.replace(r"\\*", r"\\")
    for number, label in enumerate(re.findall(r"\\label(\{.*?\})", text), 1):
        text = text.replace(rf"\label{label}", rf"\tag{{{number}}}")
        text = text.replace(rf"~\eqref{label}", f" ({number})")
    return re.sub(r"(?s)\\begin\{align\}.*?\\end\{align\}", r"\n$$\n\g<0>\n$$\n", text)


class Article:
    """Each page is a paragraph of the `text`. Labels hold the name and a checksum."""

    def __init__(self, pages: list[Page], name: str, width: float) -> None:
        self.width = width
        self.prefix = f"eq:{slug(name)}-{crc32(as_text(pages).encode()) % 16**5:05x}:"
        self.labels: dict[str, str] = {}
        self.text = "\n\n".join(map(self._paragraph, _abridged(pages)))

    def _paragraph(self, page: Page) -> str:
        self.notation = Notation(True, page.rename)
        self.suffix = "second" * page.rename.second
        heading = page.heading + (f"${Notation(True).symbol(page.symbol)}$" if page.symbol else "")
        out = []
        for title, lines in _as_argued(page.sections).items():
            lead = LEADS.get(title, "")
            lead = re.sub(r" <(\w+)>", lambda x: rf"~\eqref{{{self.labels[x[1]]}}}", lead)
            if lead and heading:
                lead = f"For t{heading[1:]}, {lead[0].lower()}{lead[1:]}"
                heading = ""
            out += self._section(title, lines, lead)
        return "\n".join(filter(None, out))

    def _section(self, title: str, lines: list[Line], lead: str) -> list[str]:
        runs = [(kind, list(run)) for kind, run in groupby(lines, _kind)]
        out = [] if runs[0][0] == "prose" else [lead]
        for k, (kind, run) in enumerate(runs):
            goes_on = any(later in ("where", "with") for later, _ in runs[k + 1 : k + 2])
            texts = [self._inline(line) for line in run]
            if kind == "prose":
                out += _sentences(texts, OPENINGS.get(title, "Here "))
            elif kind == "with" or (kind and all(map(_is_short, texts))):
                for place, line in enumerate(run):
                    if line.over and all(x.over != line.over for x in run[place + 1 : place + 2]):
                        texts[place] += f" for all ${self.notation.ranges(line.over)}$"
                out.append(f"{kind} {_series(texts)}.")
            else:
                label = self.prefix + slug(f"{title} {k or ''} {self.suffix}")
                is_primal = title.startswith(("Primal", "Majoriser", "One round"))
                if not kind:
                    self.labels["Primal" if is_primal else title] = label
                out += [kind, self._display(run, "," if goes_on else ".", rf"\label{{{label}}}")]
        return out

    def _inline(self, line: Line) -> str:
        text = "".join(
            self.notation.escape(part) if isinstance(part, str) else f"${part.show(self.notation)}$"
            for part in line.content
        )
        return text.replace("  ", " ")

    def _display(self, lines: list[Line], stop: str, number: str) -> str:
        """One number for all the lines. Short lines of one range stand side by side."""
        notation = self.notation
        room = self.width - width(OPERATORS.get(lines[0].label, ""))
        groups: dict[tuple, list[Line]] = {}
        for line in lines:
            groups.setdefault((line.label, line.over), []).append(line)
        *_, (*_, last) = groups.values()
        rows: list[str] = []
        operators = dict(OPERATORS)  # each is written once
        for (label, _), group in groups.items():
            packed: list[str] = []
            for line in group:
                pieces = [
                    SUMMAND.sub(r"\1\\Bigl(\2\\Bigr)", x) for x in pieces_of(line.content, notation)
                ]
                whole = pieces + _quantifier(line, notation)
                whole[-1] += stop if line is last else "," * (label not in ("minimise", "maximise"))
                if line is last:  # the number takes the last term with it, if both fit a row
                    fits = width(whole[-1] + number) <= room - INDENT
                    whole[-1:] = [whole[-1] + number] if fits else [whole[-1], number]
                if packed and width("".join(packed + whole)) <= room:
                    rows.pop()
                else:
                    packed = []
                    start = operators.pop(label, "") + "&"
                first, *rest = _wrapped(packed + whole, room, INDENT, width)
                rows += [start + first, *(r"&\quad {}" + row for row in rest)]
                packed += [*pieces, r",\quad "]
        # No page ends after the first row or before the last.
        breaks = ["*" * (k in (0, len(rows) - 2)) for k in range(len(rows) - 1)]
        body = "".join(f"{row} \\notag\\\\{star}\n" for row, star in zip(rows, breaks))
        return f"\\begin{{align}}\n{body}{rows[-1]}\n\\end{{align}}"


def _sentences(texts: list[str], opening: str) -> list[str]:
    """No sentence starts with a symbol, so such texts become the clauses of one sentence."""
    found: list[str] = []
    for are_clauses, run in groupby(texts, lambda text: text.startswith("$")):
        parts = list(run)
        found += [opening + _series([x.removesuffix(".") for x in parts])] if are_clauses else parts
    return [text.strip() if text[-1] in ".: " else text + "." for text in found]


def _is_short(text: str) -> bool:
    return width(text) < SHORT and "bmatrix" not in text


def _as_argued(sections: Sections) -> Sections:
    """The solution follows the conditions that give it, and a note its symbol's first use."""
    found: Sections = {}
    recovery = sections.get("Recovery", [])
    solved = [line for line in recovery if not _kind(line)]
    has_steps = "Lagrangian" in sections and "Dual for fixed kernel weights" not in sections
    is_argued = has_steps and solved
    for title, lines in sections.items():
        if title == "Dual" and is_argued:
            found["Solution"] = solved + [line for line in lines if line.label == "where"]
            found["Dual problem"] = [line for line in lines if line.label != "where"]
        elif title == "Recovery":
            found[title] = solved * (not is_argued) + [line for line in lines if _kind(line)]
        elif title == "Decision function":
            found[title] = [each for line in lines for each in _with_rule_displayed(line)]
        elif title != "Multipliers" or not has_steps:  # the Lagrangian shows what each multiplies
            found[title] = list(lines)
    for note in found.pop("Notes", []):
        subject = symbols_in(as_lines(note.content[:1]))
        uses = (title for title, lines in found.items() if subject & symbols_in(lines))
        found.setdefault(next(uses, "Notes"), []).append(note)
    return {title: lines for title, lines in found.items() if lines}


def _with_rule_displayed(line: Line) -> list[Line]:
    *words, last = line.content
    if not words or isinstance(last, str):
        return [line]
    return [Line("", tuple(words)), line._replace(content=(last,))]


def _series(clauses: list[str]) -> str:
    return ", ".join(clauses[:-1]) + ", and " * (len(clauses) > 1) + clauses[-1]


# The width of a formula

# The first pattern that matches a symbol gives its width, with the space around it.
WIDTHS = {
    r"\\(?:math..|text|tilde|operatorname)(?=\{)|[ $]": 0,
    r"\\label\{.*?\}": 28,  # the equation's number
    r"\\(?:max|min|sum(?:_\{.*?\})?)": 20,
    r"[-+=<>]|\\[%&#]|\\(?:le|ge|ne|in|succeq|otimes)\b": 13,
    r"\\(?:circ|quad|infty|cdot|sqrt)|[KMNWXm]": 10,
    r"[A-Zw]|\\(?!Big)[A-Z][a-z]+": 8,
    r"\\,|\\Big[lr]": 2,
    r"[][.ijl]|\\;|\\[lr]vert": 3,
    r"[(),;t]": 4,
    r"\\[a-z]+\b|[bdhknuxy]": 6,
    r"\\[lr]Vert|\\.|[^{}^_&]": 5,
}
SYMBOL = re.compile(r"\\(?:tfrac|\\|\w+\{bmatrix\})|" + "|".join(f"({x})" for x in WIDTHS))
# Two scripts, or the parts of a fraction, are small and stand above each other.
SMALL = re.compile(r"(?:[_^]|\\tfrac\{(#*)\})\{(#*)\}(?:[_^]\{(#*)\})?")


def width(formula: str) -> float:
    """An estimate. Each symbol becomes one mark for each point, and groups merge from inside."""
    points = dict(enumerate(WIDTHS.values(), 1))
    text = re.sub(r"([_^])(\w|\+)", r"\1{\2}", formula)
    text = SYMBOL.sub(lambda x: "#" * points[x.lastindex] if x.lastindex else x[0], text)
    for _ in range(8):  # levels of nesting
        text = SMALL.sub(lambda x: "#" * round(0.8 * max(map(len, x.groups(""))) + 1), text)
        text = re.sub(r"(?<![_^c}])\{(#*)\}", r"\1", text)
    return re.sub(r"\\begin\{bmatrix\}(.*?)\\end", _matrix, text).count("#")


def _matrix(found: re.Match[str]) -> str:
    columns = zip(*(row.split("&") for row in found[1].split("\\\\")))
    return "####" + "".join(max(column, key=len) + "#" * 10 for column in columns)
