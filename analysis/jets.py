"""Elementwise atoms applied to values together with their first two derivatives."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import special

from .trees import kind_of

Numbers: TypeAlias = np.ndarray | float
Derivatives: TypeAlias = tuple[Numbers, Numbers, Numbers]


class Jet(NamedTuple):
    value: Numbers
    slope: Numbers = 0.0
    curvature: Numbers = 0.0

    def times(self, factor: Numbers) -> "Jet":
        return Jet(factor * self.value, factor * self.slope, factor * self.curvature)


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
    return OTHERS.get(kind)


def _defined(x: Numbers) -> Numbers:
    """Zero times infinity counts as zero: it arises where a loss is flat, or has saturated."""
    return np.where(np.isnan(x), 0.0, x) if np.isnan(np.sum(x)) else x


def _chain(outer: Derivatives, inner: Jet) -> Jet:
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
    return Jet(*(reduce(np.add, each) for each in zip(*addends)))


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


OTHERS: dict[str, JetRule] = {
    "AddExpression": _sum,
    "NegExpression": lambda x: x.times(-1),
    "multiply": _product,
    "DivExpression": _quotient,
    "abs": lambda x: _larger(x, x.times(-1)),
    "maximum": lambda *pieces: reduce(_larger, pieces),
    "minimum": lambda *pieces: reduce(_larger, [x.times(-1) for x in pieces]).times(-1),
}
