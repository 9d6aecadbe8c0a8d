"""The two notations that formulas are printed in, and the names of their constants."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import partial, reduce
from itertools import combinations
from math import prod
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
    "root": ("√{}", r"\sqrt{{{}}}"),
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
        self._sizes = sizes or {}
        # A number is looked for as a small fraction times one or two of the counts.
        single = [(name, power) for power in (1, -1, 2, -2, 0.5, -0.5) for name in self._sizes]
        pairs = [(a, b) for a, b in combinations(single, 2) if a[0] != b[0]]
        self._counts: list[Any] = [*((each,) for each in single), *pairs, ()]
        self._unnamed: dict[str, list[Any]] = {}
        self._anonymous: list[str] = []

    def __call__(self, form: str, *parts: str) -> str:
        if form == "power" and not self.latex and len(parts[1]) > 1 and not parts[1].isalnum():
            parts = (parts[0], f"({parts[1]})")
        if form == "times" and not self.latex and re.search(r"/[^ ()]+$", parts[0]):
            parts = (self("group", parts[0]), parts[1])  # 1/l C could be read as 1/(l C)
        return FORMS[form][self.latex].format(*parts)

    def escape(self, text: str) -> str:
        return "".join(ESCAPES.get(c, c) for c in text) if self.latex else text

    def words(self, text: str) -> str:
        return self("words", self.escape(text))

    def symbol(self, name: str) -> str:
        """`alpha_1`, or a product such as `J' L J`. Anything else is printed as text."""
        if re.fullmatch(r"var\d+", name):  # cvxpy's name for a variable without one
            self._anonymous += [name] * (name not in self._anonymous)
            name = f"var_{self._anonymous.index(name) + 1}"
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

    def number(self, value: float) -> str:
        sign, size = "-" * int(value < 0), abs(float(value))
        if np.isinf(size):
            return sign + self("infinity")
        # Plain whole numbers come last, since 2l is one too.
        for counts in self._counts if size else [()]:
            rest = size / prod(self._sizes[name] ** power for name, power in counts)
            exact = Fraction(rest).limit_denominator(16 if counts else 8)
            if abs(exact - rest) <= 1e-12 * rest and exact.numerator <= (16 if counts else 10**6):
                top, bottom = (
                    self._product(whole, [(n, abs(p)) for n, p in counts if p * side > 0])
                    for whole, side in ((exact.numerator, 1), (exact.denominator, -1))
                )
                if not self.latex and (top, bottom) == ("1", "2"):
                    return sign + "½"
                bottom = self("group", bottom) if " " in bottom and not self.latex else bottom
                return sign + (top if bottom == "1" else self("fraction", top, bottom))
        text = f"{size:.4g}"
        return sign + (
            re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot 10^{\1\2}", text) if self.latex else text
        )

    def _product(self, whole: int, counts: list[tuple[str, float]]) -> str:
        parts = [str(whole)] * (whole != 1 or not counts)
        for name, power in counts:
            symbol = self.symbol(name)
            parts.append(symbol if power == 1 else self("square" if power == 2 else "root", symbol))
        return reduce(partial(self, "times"), parts)

    def unnamed(self, value: Any, letter: str = "") -> str:
        """A name for an array that has none; equal arrays get the same one."""
        letter = letter or ("M" if value.ndim > 1 else "c")
        seen = self._unnamed.setdefault(letter, [])
        for k, other in enumerate([*seen, value]):
            if other is value or np.array_equal(dense(other), dense(value)):
                seen += [value] * (k == len(seen))
                break
        return self.symbol(f"{letter}_{k + 1}")


def signed_sum(terms: list[str]) -> str:
    """Join terms, each of which may start with a minus sign."""
    rest = (f" - {term[1:]}" if term.startswith("-") else f" + {term}" for term in terms[1:])
    return terms[0] + "".join(rest) if terms else "0"


def negated(term: str) -> str:
    return term[1:] if term.startswith("-") else "-" + term
