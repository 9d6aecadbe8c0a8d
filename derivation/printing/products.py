"""One product of a formula: its text and its value."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from .atoms import Atom, Call, Ones, Selector, Shape, Symbol, SymbolValues, Value
from .notation import Notation, as_fraction

POWER_FORMS: dict[Fraction | float, str] = {-1: "inverse", 2: "square", 0.5: "root"}


class ChainFactor(NamedTuple):
    """A data vector y is diag(y) times ones, so that every product is a chain of matrices."""

    atom: Atom
    transposed: bool = False
    diagonal: bool = False
    power: Fraction = Fraction(1)

    @property
    def shape(self) -> Shape:
        rows, columns = self.atom.shape
        if self.diagonal:
            return rows, rows
        return (columns, rows) if self.transposed else (rows, columns)

    @property
    def is_ones(self) -> bool:
        return isinstance(self.atom, Ones)

    def flipped(self) -> "ChainFactor":
        same = self.diagonal or self.atom.symmetric or self.atom.shape == (1, 1)
        return self if same else self._replace(transposed=not self.transposed)


Chain = tuple[ChainFactor, ...]


def leading_diagonals(chain: Sequence[ChainFactor]) -> int:
    return next((k for k, each in enumerate(chain) if not each.diagonal), len(chain))


class Product(NamedTuple):
    number: float
    scalars: tuple[tuple[Atom, Fraction], ...] = ()
    chain: Chain = ()

    @property
    def shape(self) -> Shape:
        return self.chain[0].shape[0], self.chain[-1].shape[1]

    @property
    def is_matrix_product(self) -> bool:
        return self.number == 1 and not self.scalars and not any(f.diagonal for f in self.chain)

    @property
    def is_uniform(self) -> bool:
        """Whether it is a column of ones times a scalar."""
        first = self.chain[0] if self.chain else None
        return bool(first and first.is_ones and not first.transposed and self.shape[1] == 1)


def product_value(product: Product, scope: SymbolValues) -> Value:
    found: Value | None = None
    for atom, transposed, diagonal, power in reversed(product.chain):
        value = atom.value(scope)
        if diagonal:
            value = value if power == 1 else value ** float(power)
            found = _entrywise(value, np.eye(value.shape[0]) if found is None else found)
        else:
            value = value.T if transposed else value
            found = value if found is None else value @ found
    found = np.ones((1, 1)) if found is None else found
    for atom, power in product.scalars:
        value = atom.value(scope)
        found = _entrywise(value if power == 1 else value ** float(power), found)
    return product.number * found


def _entrywise(a: Value, b: Value) -> Value:
    return a * b if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) else cp.multiply(a, b)


def show_product(product: Product, notation: Notation, broadcast: bool) -> str:
    """The text of the product, without its sign."""
    number, scalars, chain = product
    last = next((atom for atom, power in scalars[::-1] if power > 0), None)
    above = [_power(a, p, notation, bare=a is last) for a, p in scalars if p > 0]
    below = [_power(a, -p, notation, bare=notation.latex) for a, p in scalars if p < 0]
    size = abs(number)
    exact = as_fraction(size)
    if below and exact:
        size = exact.numerator
        below = [str(exact.denominator)] * (exact.denominator > 1) + below
    above = [notation.number(size)] * (abs(size - 1) > 1e-14) + above
    if below:
        bottom = notation.product(below)
        bottom = notation("group", bottom) if len(below) > 1 and not notation.latex else bottom
        above = [notation("fraction", notation.product(above), bottom)]
    if product.is_uniform and broadcast and (len(chain) == 2 or (above and len(chain) == 1)):
        chain = chain[1:]
    return notation.product(above + ([_chain(chain, notation)] if chain else []))


def _power(atom: Atom, power: Fraction, notation: Notation, bare: bool = False) -> str:
    """With `bare`, an atom of power 1 needs no brackets."""
    text = atom.show(notation)
    if power == 0.5 and notation.latex:
        grouped = isinstance(atom, Call) and atom.name == "group"
        return notation("root", atom.args[0].show(notation) if grouped else text)  # type: ignore[attr-defined]
    if not atom.tight and not (bare and power == 1):
        text = notation("group", text)
    if power == 1:
        return text
    if power in POWER_FORMS:
        return notation(POWER_FORMS[power], text)
    return notation("power", text, str(power))


def _picked(chain: Chain, notation: Notation) -> tuple[str, int] | None:
    """The text of x[key] or M[:, key] at the front of the chain, and the factors that it takes."""
    if len(chain) < 2:
        return None
    first, second = chain[:2]
    picker = first.atom
    if isinstance(picker, Selector) and first.transposed and picker.key:
        if type(second.atom) is Symbol and second.transposed and not picker.of_matrix:
            columns = picker.applied(second.atom.show(notation), notation, ":, {}")
            return (notation("transpose", columns), 2) if second.shape[1] > 1 else None
        vector = second.diagonal and len(chain) == 3 and chain[2].is_ones and second.power == 1
        whole = second.shape[1] == 1 or not (picker.of_matrix or second.diagonal)
        if type(second.atom) is Symbol and not second.transposed and (vector or whole):
            return picker.applied(second.atom.show(notation), notation), 2 + vector
    picker = second.atom
    if isinstance(picker, Selector) and not second.transposed and picker.key:
        if type(first.atom) is not Symbol or first.diagonal or picker.of_matrix:
            return None
        text = first.atom.show(notation)
        if first.transposed:
            return notation("transpose", picker.applied(text, notation)), 2
        return picker.applied(text, notation, ":, {}"), 2
    return None


def _single(factor: ChainFactor, notation: Notation) -> str:
    atom, text = factor.atom, factor.atom.show(notation)
    if factor.transposed == (isinstance(atom, Selector) and atom.picks):
        return text
    return notation("transpose", text if atom.tight else notation("group", text))


def _chain(chain: Chain, notation: Notation) -> str:
    parts: list[str] = []
    while chain:
        head, rest = chain[0], chain[1:]
        run = leading_diagonals(rest)
        picked = _picked(chain, notation)
        if picked:
            text, rest = picked[0], chain[picked[1] :]
        elif (
            head.is_ones and head.transposed and run and not any(f.is_ones for f in rest[run:][:1])
        ):
            text, plain = _chain((*rest[:run], head.flipped()), notation), rest[0].power == 1
            text = notation("transpose", text if run == 1 and plain else notation("group", text))
            rest = rest[run:]
        elif head.diagonal:
            text, rest = _entrywise_text(chain, notation, after=bool(parts))
        else:
            text = _single(head, notation)
        parts.append(text)
        chain = rest
    return notation.product(parts)


def _entrywise_text(chain: Chain, notation: Notation, after: bool) -> tuple[str, Chain]:
    """For a chain that starts with diagonals: the text, and what is left of the chain."""
    run = leading_diagonals(chain)
    parts = [_power(each.atom, each.power, notation) for each in chain[:run]]
    rest, is_matrix = chain[run:], chain[-1].shape[1] > 1
    if rest and rest[0].is_ones:
        rest, is_matrix = rest[1:], False
    elif not is_matrix:
        inner = _chain(rest, notation)
        alone = len(rest) == 1 and rest[0].atom.tight
        parts, rest = [*parts, inner if alone else notation("group", inner)], ()
    text = parts[0]
    for part in parts[1:]:
        text = notation("each", text, part)
    if is_matrix:
        return notation("call", "diag", text), rest
    return notation("group", text) if len(parts) > 1 and (after or rest) else text, rest
