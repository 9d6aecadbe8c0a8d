"""A non-convex elementwise loss as a function of one affine argument t, with its kinks.

Its value, slope and curvature come from forward-mode automatic differentiation: each atom maps the
`Jet`s of its arguments to its own by the chain rule. Its kinks lie where two straight pieces of a
maximum, a minimum or an absolute value cross.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import chain, combinations, product
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import special

from ..geometry.kernels import dense
from .affine import Unsupported, ratio
from .reader import Reader, constant_factor
from .trees import kind_of

Numbers: TypeAlias = np.ndarray | float
Derivatives: TypeAlias = tuple[Numbers, Numbers, Numbers]

ARITHMETIC = ("AddExpression", "NegExpression", "multiply", "DivExpression")
BESIDE = 1e-9  # the relative distance from a kink at which its two slopes are read
MOST_LINES = 64  # straight pieces that are searched for crossings


class Jet(NamedTuple):
    """A value with its first two derivatives in t."""

    value: Numbers
    slope: Numbers = 0.0
    curvature: Numbers = 0.0

    def times(self, factor: Numbers) -> Jet:
        return Jet(factor * self.value, factor * self.slope, factor * self.curvature)


class Kink(NamedTuple):
    """In each entry, the slope rises by `jump` at t = `place`."""

    place: np.ndarray
    jump: np.ndarray


# A node as a function of t. If it is piecewise linear, the list holds its lines: jets at t = 0,
# among which are all of its pieces.
_Function: TypeAlias = tuple[Callable[[np.ndarray], Jet], list[Jet]]


class Curve:
    """Entries are in the order of columns. It raises `Unsupported` for any other kind of term."""

    def __init__(self, term: cp.Expression, reader: Reader) -> None:
        self.term, self._reader = term, reader
        leaf, _ = max(_leaves(term, False), key=itemgetter(1))  # if possible, inside a function
        self.argument = _without_factors(leaf, term.shape)
        if self.argument.shape != term.shape:
            raise Unsupported
        self.affine = reader.affine(self.argument)
        self._crossings: list[np.ndarray] = []
        with np.errstate(all="ignore"):
            self._function, _ = self._read(term)

    def at(self, t: np.ndarray) -> Jet:
        with np.errstate(all="ignore"):
            return self._function(t)

    @cached_property
    def kinks(self) -> list[Kink]:
        """The crossings at which the slope does change."""
        found: list[Kink] = []
        for crossing in self._crossings:
            is_new = np.isfinite(crossing)
            place = np.where(is_new, crossing, 0.0)
            step = beside(place)
            for earlier in found:
                is_new &= (earlier.jump == 0) | (np.abs(place - earlier.place) > step)
            left, right = self.at(place - step), self.at(place + step)
            jump = right.slope - left.slope - step * (left.curvature + right.curvature)
            size = sum(np.abs(x.slope) + np.abs(x.curvature) * step for x in (left, right))
            is_new &= np.abs(jump) > 1e-5 * size
            if is_new.any():
                found.append(Kink(place, np.where(is_new, jump, 0.0)))
        return found

    def _read(self, node: cp.Expression) -> _Function:
        """The node as a function of t. The crossings of its pieces are noted on the way."""
        if node.is_constant():
            value = np.asarray(dense(node.value), dtype=float)
            spread = np.broadcast_to(value, self.term.shape).ravel(order="F")
            constant = Jet(spread[0] if value.size == 1 else spread)
            return lambda _: constant, [constant]
        if node.shape != self.term.shape:
            raise Unsupported
        if node.is_affine():
            leaf = self._reader.affine(node)
            factor = ratio(leaf, self.affine)
            if factor is not None:
                slope = factor.value
                level = leaf.offset.value - slope * self.affine.offset.value
                return lambda t: Jet(level + slope * t, slope), [Jet(level, slope)]
        rule = rule_of(node)
        if rule is None:
            raise Unsupported
        kind, parts, lines = kind_of(node), node.args, []
        if kind == "AddExpression" and not node.is_affine():  # cvxpy flattens g(t) + (X @ w + b)
            affine = [part for part in parts if part.is_affine() and not part.is_constant()]
            if len(affine) > 1:
                parts = [x for x in parts if all(x is not y for y in affine)]
                parts.append(sum(affine[1:], affine[0]))
        functions, inner_lines = zip(*map(self._read, parts))
        if kind in ("maximum", "minimum", "abs"):
            lines = list(chain(*inner_lines))
            lines += [line.times(-1) for line in lines] if kind == "abs" else []
            for a, b in combinations(lines[:MOST_LINES], 2):
                gap = np.zeros(node.size) + b.value - a.value
                self._crossings.append(gap / (a.slope - b.slope))
        elif kind == "AddExpression" or constant_factor(node):
            lines = [rule(*each) for each in product(*inner_lines)]
        return lambda t: rule(*[f(t) for f in functions]), lines[:MOST_LINES]


def beside(place: Numbers) -> Numbers:
    """A step from a kink that is short, but longer than rounding error."""
    return BESIDE * (1 + np.abs(place))


def _without_factors(node: cp.Expression, shape: tuple[int, ...]) -> cp.Expression:
    """t for c * t, as long as t has this shape."""
    scaled = constant_factor(node)
    return _without_factors(scaled[1], shape) if scaled and scaled[1].shape == shape else node


def _leaves(node: cp.Expression, inside: bool) -> Iterator[tuple[cp.Expression, bool]]:
    """The affine parts, and whether each lies inside a function other than arithmetic."""
    if node.is_constant():
        return
    if node.is_affine():
        yield node, inside
        return
    if rule_of(node) is None:
        raise Unsupported
    for arg in node.args:
        yield from _leaves(arg, inside or kind_of(node) not in ARITHMETIC)


# --- The derivatives of each atom ---


def _normal(x: Numbers) -> Derivatives:
    density = np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    return special.ndtr(x), density, -x * density


def _logistic(x: Numbers) -> Derivatives:
    slope = special.expit(x)
    return np.logaddexp(0, x), slope, slope * (1 - slope)


def _tangent(value: Numbers, sign: int) -> Derivatives:
    """For tan, whose slope is 1 + tan^2, and with the sign -1 for tanh."""
    slope = 1 + sign * value * value
    return value, slope, 2 * sign * value * slope


# The value and two derivatives of each atom of one argument, by the name of its class.
SMOOTH: dict[str, Callable[[Numbers], Derivatives]] = {
    "exp": lambda x: (np.exp(x),) * 3,
    "xexp": lambda x: (x * np.exp(x), (x + 1) * np.exp(x), (x + 2) * np.exp(x)),
    "log": lambda x: (np.log(x), 1 / x, -1 / x**2),
    "log1p": lambda x: (np.log1p(x), 1 / (1 + x), -1 / (1 + x) ** 2),
    "entr": lambda x: (special.entr(x), -np.log(x) - 1, -1 / x),
    "logistic": _logistic,
    "sin": lambda x: (np.sin(x), np.cos(x), -np.sin(x)),
    "cos": lambda x: (np.cos(x), -np.sin(x), -np.cos(x)),
    "tan": lambda x: _tangent(np.tan(x), 1),
    "sinh": lambda x: (np.sinh(x), np.cosh(x), np.sinh(x)),
    "tanh": lambda x: _tangent(np.tanh(x), -1),
    "asinh": lambda x: (np.arcsinh(x), (1 + x * x) ** -0.5, -x * (1 + x * x) ** -1.5),
    "atan": lambda x: (np.arctan(x), 1 / (1 + x * x), -2 * x / (1 + x * x) ** 2),
    "atanh": lambda x: (np.arctanh(x), 1 / (1 - x * x), 2 * x / (1 - x * x) ** 2),
    "normcdf": _normal,
}
JetRule: TypeAlias = Callable[..., Jet]


def rule_of(node: cp.Expression) -> JetRule | None:
    """The function that maps the jets of the node's arguments to its own, if one is known."""
    kind = kind_of(node)
    if kind in SMOOTH:
        return lambda x: _chain(SMOOTH[kind](x.value), x)
    if kind == "Power":
        p = float(node.p.value if node.p_used is None else node.p_used)
        return lambda x: _power(x, p)
    if kind == "HuberAtom":
        return lambda x: _huber(x, float(node.M.value))
    return OTHER_RULES.get(kind)


def _defined(x: Numbers) -> Numbers:
    """Zero times infinity counts as zero: it arises where a loss is flat, or has saturated."""
    return np.where(np.isnan(x), 0.0, x) if np.isnan(np.sum(x)) else x


def _chain(outer: Derivatives, inner: Jet) -> Jet:
    """The chain rule. `outer` holds a function's derivatives at the inner value."""
    value, first, second = outer
    curvature = second * inner.slope * inner.slope + first * inner.curvature
    return Jet(value, _defined(first * inner.slope), _defined(curvature))


def _power(x: Jet, p: float) -> Jet:
    t = x.value
    return _chain((t**p, p * t ** (p - 1), p * (p - 1) * t ** (p - 2)), x)


def _huber(x: Jet, edge: float) -> Jet:
    inside = np.clip(x.value, -edge, edge)
    return _chain((inside * (2 * x.value - inside), 2 * inside, 2.0 * (inside == x.value)), x)


def _sum(*addends: Jet) -> Jet:
    return Jet(*map(sum, zip(*addends)))


def _product(a: Jet, b: Jet) -> Jet:
    slope = a.slope * b.value + a.value * b.slope
    curvature = a.curvature * b.value + 2 * a.slope * b.slope + a.value * b.curvature
    return Jet(a.value * b.value, _defined(slope), _defined(curvature))


def _quotient(a: Jet, b: Jet) -> Jet:
    value = a.value / b.value
    slope = _defined((a.slope - value * b.slope) / b.value)
    curvature = (a.curvature - 2 * slope * b.slope - value * b.curvature) / b.value
    return Jet(value, slope, _defined(curvature))


def _larger(a: Jet, b: Jet) -> Jet:
    first = (a.value >= b.value) | np.isnan(a.value)
    return Jet(*(np.where(first, x, y) for x, y in zip(a, b)))


OTHER_RULES: dict[str, JetRule] = {
    "AddExpression": _sum,
    "NegExpression": lambda x: x.times(-1),
    "multiply": _product,
    "DivExpression": _quotient,
    "abs": lambda x: _larger(x, x.times(-1)),
    "maximum": lambda *pieces: reduce(_larger, pieces),
    "minimum": lambda *pieces: reduce(_larger, [x.times(-1) for x in pieces]).times(-1),
}
