"""Set sections of formulas as aligned plain text or as a LaTeX align* environment."""

from .derivation import Section
from .notation import signed_sum

TEXT_WIDTH, LATEX_WIDTH = 84, 64


def _broken(terms: list[str], widths: list[int], limit: int) -> list[str]:
    rows, used = [[terms[0]]], widths[0]
    for term, width in zip(terms[1:], widths[1:]):
        if used + width + 3 > limit:
            rows.append([""])
            used = 0
        rows[-1].append(term)
        used += width + 3
    return [signed_sum(row).strip() for row in rows]


def as_text(sections: list[Section]) -> str:
    out = []
    for title, lines in sections:
        out.append(title)
        for label, terms in lines:
            first, *rest = _broken(terms, [len(term) for term in terms], TEXT_WIDTH)
            out += [f"  {label:<12}{first}", *(" " * 16 + row for row in rest)]
    return "\n".join(out)


def as_latex(sections: list[Section], plain: list[Section]) -> str:
    """`plain` is the same in text, whose lengths tell where a line must break."""
    out = []
    for (title, lines), (_, plain_lines) in zip(sections, plain):
        out.append(rf"&\textbf{{{title}}}")
        for (label, terms), (_, texts) in zip(lines, plain_lines):
            first, *rest = _broken(terms, [len(text) for text in texts], LATEX_WIDTH)
            out.append((rf"\text{{{label}}}\quad " if label else "") + "&" + first)
            out += [r"&\qquad " + row for row in rest]
    return "\\begin{align*}\n" + " \\\\\n".join(out) + "\n\\end{align*}"
