"""Sums of products of matrices, in a normal form that is printed and evaluated as it stands."""

from dataclasses import dataclass
from fractions import Fraction

import cvxpy as cp
import numpy as np

from .atoms import Atom, Call, Ones, Shape, Symbol, SymbolValues, Value, identity
from .notation import Notation
from .products import ChainFactor, Product, leading_diagonals, product_value, show_product


@dataclass(frozen=True)
class Formula:
    """`*` is the matrix product. A product without a chain is a scalar, or that multiple of I."""

    products: tuple[Product, ...] = ()

    @classmethod
    def number(cls, value: float) -> "Formula":
        return cls((Product(float(value)),) if value else ())

    @classmethod
    def of(cls, atom: Atom) -> "Formula":
        return cls.chained(ChainFactor(atom))

    @classmethod
    def scalar(cls, atom: Atom) -> "Formula":
        return cls((Product(1, ((atom, Fraction(1)),)),))

    @classmethod
    def chained(cls, *chain: ChainFactor) -> "Formula":
        return cls((Product(1, (), chain),))

    @classmethod
    def named(cls, name: str) -> "Formula":
        """A symbol that is only mentioned."""
        return cls.of(Symbol((1, 1), name))

    def __bool__(self) -> bool:
        return bool(self.products)

    def __add__(self, other: "Formula") -> "Formula":
        totals: dict[tuple, float] = {}
        for number, scalars, chain in self.products + other.products:
            before = totals.get((scalars, chain), 0)
            cancels = abs(before + number) < 1e-14 * abs(number)
            totals[scalars, chain] = 0 if cancels else before + number
        return Formula(tuple(Product(number, *rest) for rest, number in totals.items() if number))

    def __mul__(self, other: "Formula | float") -> "Formula":
        other = other if isinstance(other, Formula) else Formula.number(other)
        products = [_multiplied(a, b) for a in self.products for b in other.products]
        return Formula(tuple(products)) + ZERO

    def __matmul__(self, other: "Formula") -> "Formula":
        """The inner product of two columns."""
        return self.T * other

    def __neg__(self) -> "Formula":
        return self * -1

    def __sub__(self, other: "Formula") -> "Formula":
        return self + -other

    def __pow__(self, power: Fraction | int) -> "Formula":
        """Of a scalar, or of each entry of a diagonal matrix."""
        base = self
        if len(self.products) != 1 or (self.products[0].number < 0 and power % 1):
            atom = self.bracketed()
            base = Formula.scalar(atom) if self.shape == (1, 1) else _diagonal_of(atom)
        ((number, scalars, chain),) = base.products
        scalars = tuple((atom, own * power) for atom, own in scalars)
        chain = tuple(each._replace(power=each.power * power) for each in chain)
        return Formula((Product(number ** float(power), scalars, chain),))

    @property
    def T(self) -> "Formula":
        flipped = (
            p._replace(chain=tuple(f.flipped() for f in p.chain[::-1])) for p in self.products
        )
        return Formula(tuple(flipped))

    @property
    def shape(self) -> Shape:
        return next((each.shape for each in self.products if each.chain), (1, 1))

    @property
    def is_scalar(self) -> bool:
        return not any(each.chain for each in self.products)

    @property
    def atom(self) -> Atom | None:
        """The atom, if the formula is nothing more."""
        if len(self.products) != 1 or self.products[0].number != 1:
            return None
        ((_, scalars, chain),) = self.products
        if len(scalars) == 1 and not chain and scalars[0][1] == 1:
            return scalars[0][0]
        if scalars or not chain or chain[0].transposed or chain[0].power != 1:
            return None
        alone = len(chain) == 2 and chain[1].is_ones if chain[0].diagonal else len(chain) == 1
        return chain[0].atom if alone else None

    def bracketed(self) -> Atom:
        """The formula as one atom, in brackets if it needs them."""
        return self.atom or Call(self.shape, "group", (self,))

    def tight(self) -> "Formula":
        """In brackets, unless it can stand under a power as it is."""
        if self.atom and self.atom.tight:
            return self
        return Formula.of(Call(self.shape, "group", (self,)))

    def factor(self) -> "Formula":
        """In brackets if it is a sum."""
        return self if len(self.products) < 2 else Formula.of(self.bracketed())

    def collapsed(self) -> "Formula":
        """For a formula of one entry: each chain becomes a scalar."""
        total = ZERO
        for number, scalars, chain in self.products:
            inner = Formula.chained(*chain)
            atom = inner.atom or Call((1, 1), "itself", (inner,), tight=False)
            total += Formula((Product(number, scalars),)) * (Formula.scalar(atom) if chain else 1)
        return total

    def diagonal(self) -> "Formula":
        """For a column, the matrix that multiplies by it entry by entry."""
        if self.shape == (1, 1):
            return self.collapsed()
        total = ZERO
        for number, scalars, chain in self.products:
            front = chain[: leading_diagonals(chain)]
            rest = Formula.chained(*chain[len(front) :])
            inner = ONE if isinstance(rest.atom, Ones) else _diagonal_of(rest.bracketed())
            total += Formula((Product(number, scalars, front),)) * inner
        return total

    def as_matrix(self, size: int) -> "Formula":
        """With I written out."""
        chain = (ChainFactor(identity((size, size))),) if size > 1 else ()
        return Formula(tuple(p if p.chain else p._replace(chain=chain) for p in self.products))

    def positive_first(self) -> "Formula":
        return Formula(tuple(sorted(self.products, key=lambda each: each.number < 0)))

    def factored(self) -> "Formula":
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
            found.append(sign + show_product(each, notation, broadcast))
        return found or ["0"]

    def show(self, notation: Notation) -> str:
        return "".join(self.pieces(notation))

    def value(self, scope: SymbolValues) -> Value:
        first, *rest = [product_value(each, scope) for each in self.products] or [np.zeros((1, 1))]
        for each in rest:
            first = each + first if isinstance(each, cp.Expression) else first + each
        return first


ZERO, ONE = Formula(), Formula.number(1)


def _diagonal_of(atom: Atom) -> Formula:
    return Formula.chained(ChainFactor(atom, diagonal=True))


def _multiplied(a: Product, b: Product) -> Product:
    number, powers, chain = a.number * b.number, dict(a.scalars), list(a.chain)
    scalars = list(b.scalars)
    for each in b.chain:
        run = chain[len(chain) - leading_diagonals(chain[::-1]) :] if each.diagonal else []
        same = next((other for other in run if other.atom == each.atom), None)
        if same:
            at = len(chain) - len(run) + run.index(same)
            power = same.power + each.power
            chain[at : at + 1] = [same._replace(power=power)] if power else []
        elif chain and each.is_ones and not each.transposed and chain[-1] == each.flipped():
            assert isinstance(each.atom, Ones) and isinstance(each.atom.count, Formula)
            (count,) = each.atom.count.products
            number, scalars = number * count.number, [*scalars, *count.scalars]
            chain.pop()
        else:
            chain.append(each)
    for atom, power in scalars:
        powers[atom] = powers.get(atom, Fraction(0)) + power
    kept = [(atom, power) for atom, power in powers.items() if power]
    kept.sort(key=lambda item: (isinstance(item[0], Call), item[0].text))
    return Product(number, tuple(kept), tuple(chain))
