"""Simplify the constants of the analysis into sums of products, and print them."""

from functools import partial, reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ..analysis.known import Known, known
from . import expressions
from .notation import Notation, signed_sum


class Factor(NamedTuple):
    """A matrix or vector. A data vector y is diag(y) times ones, so all products are chains."""

    text: str
    kind: str = "matrix"  # or "diagonal", or "ones"
    transposed: bool = False
    power: int = 1


class Product(NamedTuple):
    number: float
    scalars: tuple[tuple[str, int], ...] = ()
    chain: tuple[Factor, ...] = ()


Polynomial = list[Product]
ONES = Factor("", "ones")


def matrix(text: str) -> Polynomial:
    return [Product(1, (), (Factor(text),))]


def add(*polynomials: Polynomial) -> Polynomial:
    totals: dict[tuple[Any, ...], float] = {}
    for number, *rest in (product for each in polynomials for product in each):
        totals[*rest] = totals.get((*rest,), 0) + number
    return [Product(number, *rest) for rest, number in totals.items() if abs(number) > 1e-15]


def times(first: Polynomial, *others: Polynomial) -> Polynomial:
    for other in others:
        first = add([_product(a, b) for a in first for b in other])
    return first


def _product(a: Product, b: Product) -> Product:
    powers = dict(a.scalars)
    for name, power in b.scalars:
        powers[name] = powers.get(name, 0) + power
    chain = list(a.chain)
    for each in b.chain:
        if chain and each.kind == chain[-1].kind == "diagonal" and each.text == chain[-1].text:
            power = chain.pop().power + each.power
            chain += [each._replace(power=power)] if power else []
        else:
            chain.append(each)
    scalars = tuple(sorted((name, power) for name, power in powers.items() if power))
    return Product(a.number * b.number, scalars, tuple(chain))


def transposed(polynomial: Polynomial) -> Polynomial:
    def flip(each: Factor) -> Factor:
        return each if each.kind == "diagonal" else each._replace(transposed=not each.transposed)

    return [each._replace(chain=tuple(map(flip, each.chain[::-1]))) for each in polynomial]


class Algebra:
    def __init__(self, say: Notation) -> None:
        self.say = say

    def of(self, value: Known) -> Polynomial:
        op, args = value.op, value.args
        if op == "number":
            return add([Product(value.value)])
        if op == "ones":
            return [Product(1, (), (ONES,))]
        if op == "expression":
            return self._expression(args[0], value.is_scalar)
        if op == "unnamed":
            return self._named(self.say.unnamed(value.value), value.value.ndim)
        if op == "map":
            return matrix(self._map_name(value))
        if op == "transpose":
            return transposed(self.of(args[0]))
        if op == "diagonal":
            return self.diagonal(args[0])
        if op == "inverse":
            return self._inverse(self.of(args[0]), value.is_scalar)
        left, right = args
        if op == "add":
            return add(*(self.of(each) if value.is_scalar else self.vector(each) for each in args))
        if op == "multiply" and not left.is_scalar and not right.is_scalar:
            found = times(self.diagonal(left), self.of(right))
        else:
            found = times(self.of(left), self.of(right))
        return self._collapsed(found) if value.is_scalar else found

    def vector(self, value: Known) -> Polynomial:
        return times(self.of(value), [Product(1, (), (ONES,) * value.is_scalar)])

    def diagonal(self, value: Known) -> Polynomial:
        """Elementwise multiplication by a scalar or vector, as a matrix."""
        found = self.of(value)
        if value.is_scalar:
            return found
        if all(_is_elementwise(each) for each in found):
            return [each._replace(chain=each.chain[:-1]) for each in found]
        return [Product(1, (), (Factor(self.say("group", self.show(found)), "diagonal"),))]

    def _named(self, text: str, ndim: int) -> Polynomial:
        if ndim == 0:
            return [Product(1, ((text, 1),))]
        return matrix(text) if ndim > 1 else [Product(1, (), (Factor(text, "diagonal"), ONES))]

    def _map_name(self, value: Known) -> str:
        atom = value.args[0]
        if type(atom).__name__ in ("index", "special_index"):
            return "I" + expressions.subscript(atom, self.say)
        return self.say.unnamed(value.value)

    def _expression(self, expression: Any, scalar: bool) -> Polynomial:
        kind, args = type(expression).__name__, expression.args
        ndim = 0 if scalar else expression.ndim
        if kind == "psd_wrap" or (scalar and kind == "Promote"):
            return self._expression(args[0], scalar)
        if kind == "transpose" and ndim == 2:
            return transposed(self._expression(args[0], scalar))
        if kind == "NegExpression":
            return times([Product(-1)], self._expression(args[0], scalar))
        if kind in ("AddExpression", "multiply", "DivExpression") and ndim < 2:
            parts = [known(arg) for arg in args]
            if kind == "AddExpression":
                return self.of(sum(parts[1:], parts[0]))
            return self.of(parts[0] * (parts[1] if kind == "multiply" else parts[1].inverse()))
        if isinstance(expression, cp.Constant) and not expression._name and ndim < 2:
            values = np.ravel(expression.value)
            if np.all(values == values[0]):
                return add([Product(float(values[0]), (), (ONES,) * ndim)])
        if not args:
            return self._named(expressions.leaf(expression, self.say), ndim)
        return self._named(expressions.factor(expression, self.say, tight=True), ndim)

    def _inverse(self, found: Polynomial, scalar: bool) -> Polynomial:
        if len(found) != 1 or not (scalar or _is_elementwise(found[0])):
            found = self._named(self.say("group", self.show(found)), 0 if scalar else 1)
        number, scalars, chain = found[0]
        flipped = tuple(f._replace(power=-f.power) if f.kind == "diagonal" else f for f in chain)
        return [Product(1 / number, tuple((name, -power) for name, power in scalars), flipped)]

    def _collapsed(self, found: Polynomial) -> Polynomial:
        """Inner products become scalars."""
        return add(
            [
                each._replace(chain=())
                if each.chain in ((), (ONES,))
                else _product(each._replace(chain=()), Product(1, ((self._chain(each.chain), 1),)))
                for each in found
            ]
        )

    def terms(self, polynomial: Polynomial) -> list[str]:
        return [self._show(product) for product in polynomial]

    def show(self, polynomial: Polynomial) -> str:
        return signed_sum(self.terms(polynomial))

    def _show(self, product: Product) -> str:
        say, (number, scalars, chain) = self.say, product
        above = [self._power(name, power) for name, power in scalars if power > 0]
        below = [self._power(name, -power) for name, power in scalars if power < 0]
        size = abs(number)
        above = [say.number(size)] * (size != 1) + above
        if below:
            whole = size < 1 and abs(1 / size - round(1 / size)) < 1e-12 / size
            if whole:
                above, below = above[1:], [say.number(round(1 / size)), *below]
            bottom = self._joined(below)
            bottom = say("group", bottom) if " " in bottom and not say.latex else bottom
            above = [say("fraction", self._joined(above), bottom)]
        body = [self._chain(chain)] if chain and not (chain == (ONES,) and above) else []
        return "-" * (number < 0) + self._joined(above + body)

    def _joined(self, parts: list[str]) -> str:
        return reduce(partial(self.say, "times"), parts) if parts else "1"

    def _power(self, text: str, power: int) -> str:
        if power in (-1, 2):
            return self.say("inverse" if power < 0 else "square", text)
        return text if power == 1 else self.say("power", text, str(power))

    def _chain(self, chain: tuple[Factor, ...]) -> str:
        say, parts = self.say, []
        while chain:
            head, *rest = chain
            run = next((k for k, each in enumerate(rest) if each.kind != "diagonal"), len(rest))
            if head.kind == "ones" and head.transposed and run:
                vector = self._chain((*rest[:run], ONES))
                parts.append(say("transpose", say("group", vector) if run > 1 else vector))
                rest = rest[run:]
            elif head.kind == "diagonal":
                text = self._power(head.text, head.power)
                if not rest:
                    text = say("call", "diag", text)
                elif rest[0] == ONES:
                    rest = rest[1:]
                else:
                    inner = self._chain(tuple(rest))
                    grouped = len(rest) > 1 and rest[0].kind != "diagonal"
                    text, rest = say("each", text, say("group", inner) if grouped else inner), []
                    text = say("group", text) if parts else text
                parts.append(text)
            else:
                text = say("ones") if head.kind == "ones" else head.text
                if head.transposed:
                    text = say("transpose", say("group", text) if "\\top" in text else text)
                parts.append(text)
            chain = tuple(rest)
        return self._joined(parts)


def _is_elementwise(product: Product) -> bool:
    *front, last = product.chain
    return last == ONES and all(each.kind == "diagonal" for each in front)
