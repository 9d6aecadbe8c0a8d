"""How symbols, numbers and operations are spelt in plain text and LaTeX, and under what names."""

import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial, reduce
from math import inf
from typing import NamedTuple

GREEK = dict(
    zip(
        "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma "  # noqa: SIM905
        "tau upsilon phi chi psi omega "
        "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega".split(),
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
        strict=True,
    )
)
# Every word that is the name of a letter in LaTeX. A letter with two is read as the later one.
LETTERS = {"varepsilon": "ε", "varphi": "φ", "vartheta": "ϑ", "varrho": "ϱ", "ell": "ℓ"} | GREEK
# The forms that plain text and LaTeX share.
SHARED_FORMS = {
    "itself": "{}",
    "group": "({})",
    "array": "[{}]",
    "over": "{}/{}",
    "index": "{}[{}]",
    "for each i": "({})_i",
    "<": "<",
    ">": ">",
    "==": "=",
    ",": ",",
    "zeros": "0",
    "identity": "I",
    "k(x, x)": "k(x, x)",
    "at x": "{}(x)",
}
# Each other form as plain text, then as LaTeX.
FORMS = {
    "matrix": ("[{}]", r"\begin{{bmatrix}} {} \end{{bmatrix}}"),
    "transpose": ("{}'", r"{}^{{\top}}"),
    "power": ("{}^{}", "{{{}}}^{{{}}}"),
    "inverse": ("{}⁻¹", "{}^{{-1}}"),
    "pseudo-inverse": ("{}⁺", "{}^{{+}}"),
    "fraction": ("{}/{}", r"\tfrac{{{}}}{{{}}}"),
    "times": ("{} {}", r"{}\,{}"),
    "each": ("{}∘{}", r"{} \circ {}"),
    "kron": ("({} ⊗ {})", r"({} \otimes {})"),
    "norm": ("‖{}‖", r"\lVert {} \rVert"),
    "norm p": ("‖{}‖_{}", r"\lVert {} \rVert_{{{}}}"),
    "normNuc": ("‖{}‖_*", r"\lVert {} \rVert_{{*}}"),
    "sigma_max": ("‖{}‖₂", r"\lVert {} \rVert_{{2}}"),
    "square": ("{}²", "{}^2"),
    "root": ("√{}", r"\sqrt{{{}}}"),
    "abs": ("|{}|", r"\lvert {} \rvert"),
    "pos": ("({})₊", r"({})_+"),
    "call": ("{}({})", r"\operatorname{{{}}}({})"),
    "partial": ("∂{}/∂{}", r"\partial {}/\partial {}"),
    "lagrangian": ("ℒ", r"\mathcal{{L}}"),
    "dual cone": ("{}*", "{}^{{*}}"),
    "<=": ("≤", r"\le"),
    ">=": ("≥", r"\ge"),
    ">>": ("⪰", r"\succeq"),
    "in": ("∈", r"\in"),
    "!=": ("≠", r"\ne"),
    "sum": ("Σ {}", r"\sum {}"),
    "for all": ("   for all {}", r"\quad \forall\,{}"),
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
    **{letter: rf"\ensuremath{{\{word}}}" for word, letter in LETTERS.items()},
}
TILDE = "\N{COMBINING TILDE}"
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
ASCII = {letter: word for word, letter in LETTERS.items()} | {
    **{"‖": "||", "½": "0.5", "²": "^2", "³": "^3", "⁻": "^-", "¹": "1", "⁺": "^+", "₊": "_+"},
    **{"∘": ".*", "⊗": "kron", "√": "sqrt ", "≤": "<=", "≥": ">=", "⪰": ">>", "∈": "in"},
    **{"∞": "inf", "∂": "d", "≠": "!=", "ℒ": "Lagrangian", TILDE: "~"},
}
# A stem, perhaps a tilde and a star, and a subscript: alpha_1, v~_2, eta_star, C_own, w_1,2.
NAME = re.compile(
    r"([A-Za-z]+)(~)?(_star|\*)?(?:_?(\d+(?:,\d+)*)|_(\w+(?:,\w+)*?))??(_star|\*)?", re.ASCII
)
IDENTIFIER = re.compile(r"[A-Za-z]+(?:_[A-Za-z0-9]+(?:,[A-Za-z0-9]+)*)?")
# In a name, a running index is held as a number that no view has. So it is renamed like any other.
INDICES = {"9001": "k", "9002": "j", "9003": "i", "9004": "c", "9005": "h", "9006": "g"}


class IndexRange(NamedTuple):
    """One index, or two with a sign between them: k, k < j or j != k.

    It binds those that no range around it has bound.
    """

    indices: tuple[str, ...]
    sign: str = ","


Over = tuple[IndexRange, ...]  # all the ranges that a sum or a line runs over


class Notation:
    """`rename` gives the name to print for a symbol. `seen` collects the symbols' own names."""

    def __init__(self, latex: bool = False, rename: Callable[[str], str] = str) -> None:
        self.latex = latex
        self.rename = rename
        self.seen: set[str] = set()

    def __call__(self, form: str, *parts: str) -> str:
        if not self.latex:
            if form == "norm p" and parts[1].isdigit():
                return self("norm", parts[0]) + parts[1].translate(SUBSCRIPTS)
            if form == "power" and parts[1] == "3":
                return parts[0] + "³"
            if form in ("power", "norm p") and len(parts[1]) > 1 and not parts[1].isalnum():
                parts = (parts[0], f"({parts[1]})")
            if form == "times" and re.search(r"/[^ ()]+$", parts[0]):
                parts = (self("group", parts[0]), parts[1])  # 1/l C could be read as 1/(l C)
        elif form == "square" and re.search(r"\^\{[^{}]*\}$|\^2$", parts[0]):
            parts = (f"{{{parts[0]}}}",)  # LaTeX takes no second superscript
        template = SHARED_FORMS.get(form) or FORMS[form][self.latex]
        return template.format(*parts)

    def product(self, parts: list[str]) -> str:
        return reduce(partial(self, "times"), parts or ["1"])

    def escape(self, text: str) -> str:
        return "".join(ESCAPES.get(c, c) for c in text) if self.latex else text

    def words(self, text: str) -> str:
        return self("words", self.escape(text))

    def template(self, text: str) -> str:
        """Symbols between punctuation, as in `K_1(A, Z)`."""
        return IDENTIFIER.sub(lambda found: self.symbol(found[0]), text)

    def ranges(self, over: Over) -> str:
        texts = []
        for indices, sign in over:
            between = f" {self(sign)} " if self.latex else self(sign)
            texts.append(between.join(INDICES[index] for index in indices))
        return ",".join(texts)

    def indexed(self, text: str, over: Over) -> str:
        """With a subscript after the name of its function, as in max_k, or else at its end."""
        index = self.ranges(over)
        index = f"{{{index}}}" if self.latex else self("group", index) if index[1:] else index
        name = re.match(r"Σ|\\sum|\\operatorname\{\w+\}|[a-z]+|.*", text)
        assert name is not None
        return f"{name[0]}_{index}{text[name.end() :]}"

    def symbol(self, name: str) -> str:
        self.seen.add(name)
        text = self._symbol(self.rename(name))
        return re.sub(r"\d+", lambda number: INDICES.get(number[0], number[0]), text)

    def _symbol(self, name: str) -> str:
        """A name that is no symbol is printed as text."""
        found = NAME.fullmatch(spelled(name))
        if not found:
            text = name if name.isdigit() else self.words(name)
            return self("group", text) if re.search(r"[-+ /]", name) else text
        stem, tilde, star, digits, letters, late_star = found.groups()
        index = digits or letters
        star = star or late_star
        if not self.latex:
            token = unicodedata.normalize("NFC", LETTERS.get(stem, stem) + TILDE * bool(tilde))
            return token + (f"_{index}" if index else "") + "*" * bool(star)
        token = self._letters(stem)
        token = rf"\tilde{{{token}}}" if tilde else token
        if index:
            token += "_{" + ",".join(map(self._letters, index.split(","))) + "}"
        return f"{{{token}^{{*}}}}" if star else token

    def _letters(self, word: str) -> str:
        if word in LETTERS:
            return f"{{\\{word}}}"
        return word if len(word) == 1 or word.isdigit() else rf"\mathrm{{{self.escape(word)}}}"

    def number(self, size: float) -> str:
        """One that is not negative. A sign is printed by the sum that holds it."""
        if size == inf:
            return self("infinity")
        exact = as_fraction(size)
        if exact is None:
            text = f"{size:.9g}"
            latex = re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot 10^{\1\2}", text)
            return latex if self.latex else text
        if exact.denominator == 1:
            return str(exact)
        if exact == 0.5 and not self.latex:
            return "½"
        return self("fraction", str(exact.numerator), str(exact.denominator))


def as_fraction(size: float) -> Fraction | None:
    """The number as a person would write it, unless that is with a decimal point."""
    if not size < 1e9:
        return None
    exact = Fraction(size).limit_denominator(1024)
    if abs(exact - size) > 1e-12 * size:
        return None
    short = abs(float(f"{size:.3g}") - size) <= 1e-12 * size
    return None if short and exact.denominator not in (1, 2, 4, 8) else exact


def spelled(name: str) -> str:
    """With Greek letters as words, and subscript digits after an underscore: c₃ is c_3."""
    name = re.sub("[₀-₉]+", lambda digits: "_" + unicodedata.normalize("NFKC", digits[0]), name)
    return ASCII[name[0]] + name[1:] if name[:1] in LETTERS.values() else name


def subscripted(name: str, index: int | str) -> str:
    """mu_2 for mu, and xi_1,2 for xi_1. An empty index adds nothing."""
    return f"{name}{',' if re.search(r'_|[0-9]$', name) else '_'}{index}" if index else name


def _from_latex(name: str) -> str:
    r"""\alpha_{1} is alpha_1. A name that is still no symbol then is left as it is."""
    plain = re.sub(r"_\{([^{}_]+)\}$", lambda found: "_" + re.sub(", +", ",", found[1]), name)
    command = rf"(?<![^_,])\\({'|'.join(LETTERS)})(?![A-Za-z])"
    plain = spelled(re.sub(command, r"\1", plain))
    return plain if NAME.fullmatch(plain) else spelled(name)


def slug(text: str) -> str:
    """For a label in LaTeX."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))


def in_ascii(text: str) -> str:
    text = spelled(unicodedata.normalize("NFD", text))
    text = unicodedata.normalize("NFC", "".join(ASCII.get(c, c) for c in text))
    return text.encode("ascii", "backslashreplace").decode()


def printable(text: str) -> str:
    """The text, in ASCII if the standard output could not take it."""
    try:
        text.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
    except UnicodeEncodeError:
        return in_ascii(text)
    return text


# Renaming: the second plane's symbols, and the user's own names

# One name, or one for each plane of a twin model.
Symbols = Mapping[str, str | tuple[str, str]]
CheckedSymbols = dict[str, tuple[str, ...]]  # the same in one spelling, with a tuple for each
OTHER_CLASS = {"A": "B", "B": "A", "e": "e_A", "e_A": "e"}
# A matrix of rows as the subscript of another symbol, as in E_X and e_A.
ROWS_AS_SUBSCRIPT = re.compile(r"(?<=_)[ABXUJ](?=$|,\d)")
# A symbol that may stand for a class: a whole name such as H or e_A, or the A of A_1 and E_A.
CLASS_LETTER = re.compile(r"^(?:e_A|[A-Za-z]+)$|^(?!e_)[A-Za-z]+(?=_\d)|(?<=_)[AB](?=$|,\d)")


def checked(symbols: Symbols | None) -> CheckedSymbols:
    """The user's `symbols`, in one spelling and with a tuple for each."""
    found = {}
    for name, given in (symbols or {}).items():
        names = tuple(given) if isinstance(given, tuple | list) else (given,)
        if len(names) not in (1, 2) or not all(isinstance(n, str) and n for n in (name, *names)):
            raise ValueError(
                f"symbols maps a name to a name, or to one name per plane; got {name!r}: {given!r}."
            )
        found[_from_latex(name)] = tuple(map(_from_latex, names))
    return found


@dataclass(frozen=True)
class Renaming:
    """In the `second` plane the symbols in `own` get a tilde.

    If there is one plane for each class, the letters in `counterparts` also change places there,
    as A and B do.
    """

    symbols: CheckedSymbols
    second: bool = False
    own: Collection[str] = ()
    counterparts: dict[str, str] = field(default_factory=dict)

    def __call__(self, name: str) -> str:
        tilde = "~" in name or (self.second and name in self.own)
        second = self.second or "~" in name
        name = self.of_class(name).replace("~", "")
        key = self.key(name)
        if key:
            given = self.symbols[key]
            index = spelled(name).removeprefix(key)
            name = subscripted(given[-1 if second else 0], index[1:])
            tilde = tilde and len(given) == 1
        else:
            name = ROWS_AS_SUBSCRIPT.sub(lambda rows: self.given(rows[0]).replace("_", ","), name)
        return re.sub(r"^[^\W\d_]+", r"\g<0>~", name) if tilde else name

    def given(self, name: str) -> str:
        """The user's name for exactly this one, in this plane."""
        return self.symbols.get(name, (name,))[-1 if self.second else 0]

    def of_class(self, name: str) -> str:
        if name in self.own:
            return name
        return CLASS_LETTER.sub(lambda found: self.counterparts.get(found[0], found[0]), name)

    def key(self, name: str) -> str | None:
        """The entry of `symbols` for this name: its own, or that of its letter without a number."""
        name = spelled(name.replace("~", ""))
        letters = re.sub(r",\d+$", "", name), re.sub(r"_\d[\d,]*$", "", name)
        return next((each for each in (name, *letters) if each in self.symbols), None)

    def require_distinct(self, names: Collection[str]) -> None:
        printed: dict[str, str] = {}
        for name in sorted(names):
            text = Notation(rename=self).symbol(name)
            if printed.setdefault(text, name) != name and (
                self.key(name) or self.key(printed[text])
            ):
                raise ValueError(f"With these symbols, {printed[text]} and {name} are both {text}.")
