"""Formulas that are printed and evaluated as they stand, so that text and value cannot differ.

    Formula  =  a sum of products
    Product  =  a number  x  powers of scalar atoms  x  a chain of matrix factors
    Atom     =  a symbol, a column of ones, or a call of a function on formulas

Arithmetic keeps this normal form: it expands, collects equal products, and cancels.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial, reduce
from itertools import permutations
from operator import add
from typing import Any, NamedTuple, TypeAlias

import cvxpy as cp
import numpy as np

from ...geometry.kernels import dense
from .notation import Notation, Over, as_fraction

Shape = tuple[int, int]
SCALAR = 1, 1  # the shape of one number
Compute = Callable[..., Any]  # what gives a function's value
# Always with two axes: an array, or a cvxpy expression if it holds a variable without a value.
Value: TypeAlias = np.ndarray | cp.Expression


@dataclass(frozen=True)
class Formula:
    """`*` is the matrix product. A product without a chain is a scalar, or that multiple of I."""

    products: tuple[Product, ...] = ()

    @classmethod
    def number(cls, value: float) -> Formula:
        return cls((Product(float(value)),) if value else ())

    @classmethod
    def of(cls, atom: Atom) -> Formula:
        return cls.chained(ChainFactor(atom))

    @classmethod
    def scalar(cls, atom: Atom) -> Formula:
        return cls((Product(1, ((atom, Fraction(1)),)),))

    @classmethod
    def chained(cls, *chain: ChainFactor) -> Formula:
        return cls((Product(1, (), chain),))

    @classmethod
    def named(cls, name: str) -> Formula:
        """A symbol that is only mentioned."""
        return cls.of(Symbol(SCALAR, name))

    def __bool__(self) -> bool:
        return bool(self.products)

    def __add__(self, other: Formula) -> Formula:
        totals: dict[tuple, float] = {}
        for number, scalars, chain in self.products + other.products:
            before = totals.get((scalars, chain), 0)
            cancels = abs(before + number) < 1e-14 * abs(number)
            totals[scalars, chain] = 0 if cancels else before + number
        return Formula(tuple(Product(number, *rest) for rest, number in totals.items() if number))

    def __mul__(self, other: Formula | float) -> Formula:
        other = other if isinstance(other, Formula) else Formula.number(other)
        products = [_multiplied(a, b) for a in self.products for b in other.products]
        return Formula(tuple(products)) + ZERO

    def __matmul__(self, other: Formula) -> Formula:
        """The inner product of two columns."""
        return self.T * other

    def __neg__(self) -> Formula:
        return self * -1

    def __sub__(self, other: Formula) -> Formula:
        return self + -other

    def __truediv__(self, other: Formula) -> Formula:
        """By a formula of one entry."""
        return self * other.factor().collapsed() ** -1

    def __pow__(self, power: Fraction | int) -> Formula:
        """Of a scalar, or of each entry of a diagonal matrix."""
        base = self
        if len(self.products) != 1 or (self.products[0].number < 0 and power % 1):
            base = Formula.of(self.bracketed()).diagonal()
        ((number, scalars, chain),) = base.products
        scalars = tuple((atom, own * power) for atom, own in scalars)
        chain = tuple(each._replace(power=each.power * power) for each in chain)
        return Formula((Product(number ** float(power), scalars, chain),))

    @property
    def T(self) -> Formula:
        flipped = (
            p._replace(chain=tuple(f.flipped() for f in p.chain[::-1])) for p in self.products
        )
        return Formula(tuple(flipped))

    @property
    def shape(self) -> Shape:
        return next((each.shape for each in self.products if each.chain), SCALAR)

    @property
    def height(self) -> int:
        return self.shape[0]

    @property
    def is_scalar(self) -> bool:
        return not any(each.chain for each in self.products)

    @property
    def atom(self) -> Atom | None:
        """The atom, if the formula is nothing more."""
        match self.products:
            case [Product(1, [(atom, 1)], [])] | [Product(1, [], [(atom, False, False, 1)])]:
                return atom
            case [Product(1, [], [(atom, False, True, 1), ChainFactor(Ones())])]:  # a data vector
                return atom
        return None

    @property
    def name(self) -> str:
        """Of a formula that is one symbol."""
        assert isinstance(self.atom, Symbol)
        return self.atom.name

    def bracketed(self) -> Atom:
        """The formula as one atom, in brackets if it needs them."""
        return self.atom or Call(self.shape, "group", (self,))

    def tight(self) -> Formula:
        """In brackets, unless it can stand under a power as it is."""
        if self.atom and self.atom.tight:
            return self
        return Formula.of(Call(self.shape, "group", (self,)))

    def factor(self) -> Formula:
        """In brackets if it is a sum."""
        return self if len(self.products) < 2 else Formula.of(self.bracketed())

    def collapsed(self) -> Formula:
        """For a formula of one entry: each chain becomes a scalar."""
        total = ZERO
        for each in self.products:
            front, rest = each.split(0)
            atom = rest.atom or Call(SCALAR, "itself", (rest,), tight=False)
            total += front * Formula.scalar(atom) if each.chain else front
        return total

    def diagonal(self) -> Formula:
        """For a column, the matrix that multiplies by it entry by entry."""
        if self.shape == SCALAR:
            return self.collapsed()
        total = ZERO
        for each in self.products:
            front, rest = each.split(_leading_diagonals(each.chain))
            matrix = Formula.chained(ChainFactor(rest.bracketed(), diagonal=True))
            total += front if isinstance(rest.atom, Ones) else front * matrix
        return total

    def as_matrix(self, size: int) -> Formula:
        """With I written out."""
        chain = (ChainFactor(identity((size, size))),) if size > 1 else ()
        return Formula(tuple(p if p.chain else p._replace(chain=chain) for p in self.products))

    def positive_first(self) -> Formula:
        return Formula(tuple(sorted(self.products, key=lambda each: each.number < 0)))

    def factored(self) -> Formula:
        """With a first factor that several products share taken out: y∘(X w + b)."""
        if len(self.products) > 1 and all(
            p.is_uniform and len(p.chain) == 1 for p in self.products
        ):
            ones = Formula.chained(*self.products[0].chain)
            return self.diagonal().factor().collapsed() * ones
        groups: dict[object, list[Product]] = {}
        for each in self.products:
            shares = len(each.chain) > 1 and not each.chain[0].is_ones
            groups.setdefault(each.chain[0] if shares else each, []).append(each)
        products = []
        for first, *others in groups.values():
            if others:
                sign = -1 if all(each.number < 0 for each in (first, *others)) else 1
                inner = Formula(tuple(p._replace(chain=p.chain[1:]) for p in (first, *others)))
                inner = (inner * sign).positive_first().factored()
                (first,) = (Formula.chained(first.chain[0]) * sign * inner.factor()).products
            products.append(first)
        return Formula(tuple(products))

    def pieces(self, notation: Notation, broadcast: bool = False) -> list[str]:
        """The text, cut where a line may break.

        With `broadcast`, or beside a true vector, a multiple of ones is printed as a scalar.
        """
        broadcast = broadcast or not all(each.is_uniform for each in self.products)
        found: list[str] = []
        for each in self.products:
            plus, minus = (" + ", " - ") if found else ("", "-")
            sign = minus if each.number < 0 else plus
            found.append(sign + _product_text(each, notation, broadcast))
        return found or ["0"]

    def show(self, notation: Notation) -> str:
        return "".join(self.pieces(notation))

    def value(self, scope: SymbolValues) -> Value:
        values = [_product_value(each, scope) for each in self.products]
        return reduce(add, values or [np.zeros(SCALAR)])


def _multiplied(a: Product, b: Product) -> Product:
    """Equal diagonals add their powers, and 1'1 becomes the number of entries."""
    number = a.number * b.number
    scalars = a.scalars + b.scalars
    chain = list(a.chain)
    for each in b.chain:
        run = _leading_diagonals(chain[::-1]) if each.diagonal else 0
        same = next((k for k in range(-run, 0) if chain[k].atom == each.atom), None)
        if same:
            chain[same] = each._replace(power=chain[same].power + each.power)
            chain = [factor for factor in chain if factor.power]
        elif isinstance(each.atom, Ones) and not each.transposed and chain[-1:] == [each.flipped()]:
            (count,) = each.atom.count.products
            number *= count.number
            scalars += count.scalars
            chain.pop()
        else:
            chain.append(each)
    powers = defaultdict[Atom, Fraction](Fraction)
    for atom, power in scalars:
        powers[atom] += power
    kept = [(atom, power) for atom, power in powers.items() if power]
    kept.sort(key=lambda item: (isinstance(item[0], Call), item[0].text))
    return Product(number, tuple(kept), tuple(chain))


# Atoms, and the values that they take


def as_value(anything: Any) -> Value:
    """A vector becomes a column."""
    if isinstance(anything, cp.Expression):
        if not anything.variables():
            return as_value(anything.value)
        return anything if anything.ndim == 2 else cp.reshape(anything, (anything.size, 1), "F")
    array = np.asarray(dense(anything), dtype=float)
    return array if array.ndim == 2 else array.reshape(-1, 1, order="F")


@dataclass
class SymbolValues:
    """The values of symbols. `sizes` maps the lengths that a formula was derived at to new ones.

    A variable without a value becomes a cvxpy variable. `constraints` holds those posed so far.
    """

    values: dict[str, Any]
    sizes: Mapping[int, int] = field(default_factory=dict)
    definitions: dict[str, Formula] = field(default_factory=dict)
    constraints: dict[Any, Any] = field(default_factory=dict)

    def size(self, length: int) -> int:
        return self.sizes.get(length, length)


@dataclass(frozen=True)
class Atom:
    """A `tight` atom needs no brackets under a prime or a power."""

    shape: Shape
    symmetric: bool = field(default=False, kw_only=True)
    tight: bool = field(default=True, kw_only=True)

    def show(self, notation: Notation) -> str:
        raise NotImplementedError

    def value(self, scope: SymbolValues) -> Value:
        raise NotImplementedError

    @cached_property
    def text(self) -> str:
        return self.show(Notation())


@dataclass(frozen=True)
class Symbol(Atom):
    """A `template` is a name with punctuation, such as K(A, Z). What follows a # is not printed."""

    name: str
    variable: bool = False
    template: bool = False

    def show(self, notation: Notation) -> str:
        if self.template:
            return notation.template(self.name.partition("#")[0])
        return notation.symbol(self.name)

    def value(self, scope: SymbolValues) -> Value:
        if self.name in scope.definitions:
            return scope.definitions[self.name].value(scope)
        if self.variable and self.name not in scope.values:
            scope.values[self.name] = cp.Variable(tuple(map(scope.size, self.shape)), self.name)
        return as_value(scope.values[self.name])


@dataclass(frozen=True)
class Entry(Symbol):
    """The entry of the vector `whole` that the last number of its name gives, counted from 1."""

    whole: Formula = Formula()

    def show(self, notation: Notation) -> str:
        self.whole.show(notation)  # which counts as printed
        return super().show(notation)

    def value(self, scope: SymbolValues) -> Value:
        return as_value(self.whole.value(scope)[int(re.split("[_,]", self.name)[-1]) - 1])


@dataclass(frozen=True)
class Selector(Symbol):
    """The matrix P of zeros and ones with P'x = x[key].

    With `picks`, its name stands for P' and not for P.
    """

    key: str = ""
    picks: bool = False


@dataclass(frozen=True)
class Ones(Atom):
    """A column of ones. `count` is its length, in symbols."""

    count: Formula = field(compare=False)

    def show(self, notation: Notation) -> str:
        return notation("ones")

    def value(self, scope: SymbolValues) -> Value:
        return np.ones((scope.size(self.shape[0]), 1))


@dataclass(frozen=True)
class Call(Atom):
    """A function of formulas, under a `name` that tells it from others.

    `compute` gets the arguments' values as cvxpy expressions, and then the `sizes` in the scope.
    `write` gets the notation and their texts. Without it, `name` is a form of the notation.
    A call with a formula in `shown` is printed as that formula. One with `over` takes its
    arguments once for each value of those indices, and has a value only after it is expanded.
    """

    name: str
    args: tuple[Formula, ...]
    compute: Compute = field(default=lambda x: x, compare=False)
    write: Callable[..., str] | None = field(default=None, compare=False)
    sizes: tuple[int, ...] = ()
    shown: Formula | None = None
    over: Over = ()

    def show(self, notation: Notation) -> str:
        if self.shown is not None:
            return self.shown.show(notation)
        texts = [arg.show(notation) for arg in self.args]
        text = self.write(notation, *texts) if self.write else notation(self.name, *texts)
        return notation.indexed(text, self.over) if self.over else text

    def value(self, scope: SymbolValues) -> Value:
        values = [cp.Expression.cast_to_const(arg.value(scope)) for arg in self.args]
        return as_value(self.compute(*values, *map(scope.size, self.sizes)))


def identity(shape: Shape) -> Call:
    return Call(shape, "identity", (), np.eye, sizes=shape, symmetric=True)


# Products: their text and their value

POWER_FORMS: dict[Fraction | float, str] = {1: "itself", -1: "inverse", 2: "square", 0.5: "root"}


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

    def flipped(self) -> ChainFactor:
        same = self.diagonal or self.atom.symmetric or self.atom.shape == SCALAR
        return self if same else self._replace(transposed=not self.transposed)


Chain = tuple[ChainFactor, ...]


def _leading_diagonals(chain: Sequence[ChainFactor]) -> int:
    return next((k for k, each in enumerate(chain) if not each.diagonal), len(chain))


class Product(NamedTuple):
    """`scalars` holds atoms of one entry, each with its power."""

    number: float
    scalars: tuple[tuple[Atom, Fraction], ...] = ()
    chain: Chain = ()

    @property
    def shape(self) -> Shape:
        return self.chain[0].shape[0], self.chain[-1].shape[1]

    @property
    def is_uniform(self) -> bool:
        """Whether it is a column of ones times a scalar."""
        match self.chain:
            case [ChainFactor(Ones(), transposed=False), *_]:
                return self.shape[1] == 1
        return False

    def split(self, at: int) -> tuple[Formula, Formula]:
        """Its scalars with the factors before this place in the chain, and the other factors."""
        return Formula((self._replace(chain=self.chain[:at]),)), Formula.chained(*self.chain[at:])


def _product_value(product: Product, scope: SymbolValues) -> Value:
    found: Value | None = None
    for atom, transposed, diagonal, power in reversed(product.chain):
        value = atom.value(scope)
        if diagonal:
            found = _scaled(np.eye(value.shape[0]) if found is None else found, value, power)
        else:
            value = value.T if transposed else value
            found = value if found is None else value @ found
    found = np.ones(SCALAR) if found is None else found
    for atom, power in product.scalars:
        found = _scaled(found, atom.value(scope), power)
    return product.number * found


def _scaled(x: Value, base: Value, power: Fraction) -> Value:
    """x times a power, entry by entry."""
    factor = base if power == 1 else base ** float(power)
    return factor * x if type(factor) is type(x) is np.ndarray else cp.multiply(factor, x)


def _product_text(product: Product, notation: Notation, broadcast: bool) -> str:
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
    return notation(POWER_FORMS.get(power, "power"), text, str(power))


def _picked(chain: Chain, notation: Notation) -> tuple[str, int] | None:
    """The text of x[key] or M[:, key] at the front of the chain, and the factors that it takes."""
    for picker, other in permutations(chain[:2], 2):
        selector = picker.atom
        is_left = picker is chain[0]
        if not isinstance(selector, Selector) or type(other.atom) is not Symbol:
            continue
        is_data = other.diagonal and Formula.chained(*chain[1:]).atom == other.atom
        if picker.transposed == is_left and (is_data or not other.diagonal):
            key = ":, " * (other.transposed == is_left) + selector.key
            text = notation("index", other.atom.show(notation), notation.template(key))
            return notation("transpose", text) if other.transposed else text, 2 + is_data
    return None


def _chain(chain: Chain, notation: Notation) -> str:
    """As a person would write it: x[key] for P'x, y∘x for diag(y) x, and y' for 1' diag(y)."""
    parts: list[str] = []
    while chain:
        head = chain[0]
        rest = chain[1:]
        run = _leading_diagonals(rest)
        picked = _picked(chain, notation)
        if picked:
            text = picked[0]
            rest = chain[picked[1] :]
        elif (
            head.is_ones and head.transposed and run and not any(f.is_ones for f in rest[run:][:1])
        ):
            text = _chain((*rest[:run], head.flipped()), notation)
            plain = rest[0].power == 1
            text = notation("transpose", text if run == 1 and plain else notation("group", text))
            rest = rest[run:]
        elif head.diagonal:
            text, rest = _entrywise_text(chain, notation, after=bool(parts))
        elif head.transposed == (isinstance(head.atom, Selector) and head.atom.picks):
            text = head.atom.show(notation)
        else:
            text = notation("transpose", _power(head.atom, head.power, notation))
        parts.append(text)
        chain = rest
    return notation.product(parts)


def _entrywise_text(chain: Chain, notation: Notation, after: bool) -> tuple[str, Chain]:
    """For a chain that starts with diagonals: the text, and what is left of the chain."""
    run = _leading_diagonals(chain)
    parts = [_power(each.atom, each.power, notation) for each in chain[:run]]
    rest = chain[run:]
    is_matrix = chain[-1].shape[1] > 1
    if rest and rest[0].is_ones:
        rest = rest[1:]
        is_matrix = False
    elif not is_matrix:
        inner = _chain(rest, notation)
        alone = len(rest) == 1 and rest[0].atom.tight
        parts = [*parts, inner if alone else notation("group", inner)]
        rest = ()
    text = reduce(partial(notation, "each"), parts)
    if is_matrix:
        return notation("call", "diag", text), rest
    return notation("group", text) if len(parts) > 1 and (after or rest) else text, rest


ZERO = Formula()
ONE = Formula.number(1)
