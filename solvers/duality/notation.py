"""The two notations that formulas are printed in, and the names of their constants."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from ...geometry.kernels import dense

GREEK = dict(
    zip(
        "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau "  # noqa: SIM905
        "phi chi psi omega Gamma Delta Theta Lambda Sigma Phi Psi Omega".split(),
        "αβγδεζηθκλμνξπρστφχψωΓΔΘΛΣΦΨΩ",
        strict=True,
    )
)
# Each form as plain text, then as LaTeX.
FORMS = {
    "group": ("({})", r"\left({}\right)"),
    "transpose": ("{}'", r"{}^{{\top}}"),
    "power": ("{}^{}", "{{{}}}^{{{}}}"),
    "inverse": ("{}⁻¹", "{}^{{-1}}"),
    "pseudo-inverse": ("{}⁺", "{}^{{+}}"),
    "fraction": ("{}/{}", r"\tfrac{{{}}}{{{}}}"),
    "times": ("{} {}", r"{}\,{}"),
    "each": ("{}∘{}", r"{} \circ {}"),
    "norm": ("‖{}‖", r"\lVert {} \rVert"),
    "norm1": ("‖{}‖₁", r"\lVert {} \rVert_1"),
    "norm p": ("‖{}‖_{}", r"\lVert {} \rVert_{{{}}}"),
    "square": ("{}²", "{{{}}}^2"),
    "abs": ("|{}|", r"\lvert {} \rvert"),
    "pos": ("({})₊", r"\left({}\right)_+"),
    "call": ("{}({})", r"\operatorname{{{}}}\left({}\right)"),
    "<=": ("{} ≤ {}", r"{} \le {}"),
    ">=": ("{} ≥ {}", r"{} \ge {}"),
    "==": ("{} = {}", "{} = {}"),
    "psd": ("{} ⪰ 0", r"{} \succeq 0"),
    "in": ("{} ∈ {}", r"{} \in {}"),
    "ones": ("1", r"\mathbf{{1}}"),
    "infinity": ("∞", r"\infty"),
    "words": ("{}", r"\text{{{}}}"),
}
ESCAPES = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


class Notation:
    """Plain text or LaTeX. `sizes` names the counts of rows that would otherwise be numbers."""

    def __init__(self, latex: bool, sizes: Mapping[str, int] | None = None) -> None:
        self.latex = latex
        self._sizes = {count: name for name, count in (sizes or {}).items()}
        self._unnamed: list[tuple[Any, str]] = []

    def __call__(self, form: str, *parts: str) -> str:
        if form == "power" and not self.latex and len(parts[1]) > 1 and not parts[1].isalnum():
            parts = (parts[0], f"({parts[1]})")
        return FORMS[form][self.latex].format(*parts)

    def escape(self, text: str) -> str:
        return "".join(ESCAPES.get(c, c) for c in text) if self.latex else text

    def words(self, text: str) -> str:
        return self("words", self.escape(text))

    def symbol(self, name: str) -> str:
        """`alpha_1`, or a product such as `J' L J`. Anything else is printed as text."""
        found = [re.fullmatch(r"([A-Za-z]+)(?:_?(\d+)|_([A-Za-z]))?(')?", t) for t in name.split()]
        if not found or not all(found):
            greek = {letter: word for word, letter in GREEK.items()}
            return self.symbol(greek[name]) if name in greek else self.words(name)
        tokens = []
        for stem, digits, letter, prime in (match.groups() for match in found if match):
            if not self.latex:
                token = GREEK.get(stem, stem)
            elif stem in GREEK:
                token = "\\" + stem + "{}" * (not (digits or letter))
            else:
                token = stem if len(stem) == 1 else rf"\mathrm{{{stem}}}"
            if index := digits or letter:
                token += f"_{{{index}}}" if self.latex else f"_{index}"
            tokens.append(self("transpose", token) if prime else token)
        return " ".join(tokens)

    def size(self, value: float) -> str | None:
        return self.symbol(self._sizes[int(value)]) if value in self._sizes else None

    def number(self, value: float) -> str:
        if np.isinf(value):
            return "-" * (value < 0) + self("infinity")
        exact = Fraction(value).limit_denominator(64)
        sides = (abs(exact.numerator), exact.denominator)
        simple = exact.denominator <= 8 or any(map(self.size, sides))
        if not simple or abs(exact - value) > 1e-12 * abs(value) or sides[0] > 10**6:
            text = f"{value:.4g}"
            return re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot 10^{\1\2}", text) if self.latex else text
        top, bottom = (self.size(side) or str(side) for side in sides)
        if bottom == "1":
            return "-" * (value < 0) + top
        half = not self.latex and sides == (1, 2)
        return "-" * (value < 0) + ("½" if half else self("fraction", top, bottom))

    def unnamed(self, value: Any) -> str:
        """A letter for an array that has no name; equal arrays get the same one."""
        for other, name in self._unnamed:
            if other is value or (
                other.shape == value.shape and np.array_equal(dense(other), dense(value))
            ):
                return name
        letter = "M" if value.ndim > 1 else "c"
        count = 1 + sum((other.ndim > 1) == (value.ndim > 1) for other, _ in self._unnamed)
        self._unnamed.append((value, self.symbol(f"{letter}_{count}")))
        return self._unnamed[-1][1]


def signed_sum(terms: list[str]) -> str:
    """Join terms, each of which may start with a minus sign."""
    rest = (f" - {term[1:]}" if term.startswith("-") else f" + {term}" for term in terms[1:])
    return terms[0] + "".join(rest) if terms else "0"


def negated(term: str) -> str:
    return term[1:] if term.startswith("-") else "-" + term
