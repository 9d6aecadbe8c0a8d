"""A non-convex elementwise loss as a function of one affine argument t, with its kinks.

Its value and slope come from forward-mode automatic differentiation: each atom maps the `Jet`s of
its arguments to its own by the chain rule. Its curvature, which only sets the length of a step, is
a difference of slopes. Its kinks lie where two straight pieces of a maximum, a minimum or an
absolute value cross.

A loss of a slack variable is first made such a function, by putting the slack's least value in it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from itertools import chain, combinations, product
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import special

from ..cvxpy_internals import AddExpression, Atom, DivExpression, Inequality, Power
from ..geometry.kernels import dense
from .affine import Role, Unknown, Unsupported, ratio, vec
from .loops import Substitutes
from .reader import Reader, constant_factor
from .structure import Structure
from .trees import Node, kind_of, rewriter

Numbers: TypeAlias = np.ndarray | float

ARITHMETIC = ("AddExpression", "NegExpression", "multiply", "DivExpression")
BESIDE = 1e-9  # the relative distance from a kink at which its two slopes are read
MOST_LINES = 64  # straight pieces that are searched for crossings


class Jet(NamedTuple):
    """A value with its derivative in t."""

    value: Numbers
    slope: Numbers = 0.0

    def times(self, factor: Numbers) -> Jet:
        return Jet(factor * self.value, factor * self.slope)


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
        self.affine = reader.affine(self.argument)
        self._crossings: list[np.ndarray] = []
        with np.errstate(all="ignore"):
            self._function, _ = self._read(term)

    def at(self, t: np.ndarray) -> Jet:
        with np.errstate(all="ignore"):
            return self._function(t)

    @np.errstate(all="ignore")
    def curvature(self, t: np.ndarray) -> Numbers:
        """A central difference, which does not reach a kink that t lies `beside`."""
        step = beside(t)
        return (self.at(t + step / 2).slope - self.at(t - step / 2).slope) / step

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
            # A smooth slope changes twice as much over twice the width, and so cancels.
            before, left, right, after = (self.at(place + k * step).slope for k in (-2, -1, 1, 2))
            jump = 2 * (right - left) - (after - before)
            is_new &= np.abs(jump) > 1e-5 * (np.abs(before) + np.abs(after))
            if is_new.any():
                found.append(Kink(place, np.where(is_new, jump, 0.0)))
        return found

    def _read(self, node: cp.Expression) -> _Function:
        """The node as a function of t. The crossings of its pieces are noted on the way."""
        if node.is_constant():
            constant = Jet(vec(np.broadcast_to(dense(node.value), self.term.shape)))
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
        affine = [part for part in parts if part.is_affine()]
        if kind == "AddExpression" and 1 < len(affine) < len(parts):  # cvxpy flattens g(t) + t
            parts = [*(part for part in parts if not part.is_affine()), AddExpression(affine)]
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


# --- The derivative of each atom ---

# Of the atoms that have one argument and no setting, by the name of their class.
SLOPES: dict[str, Callable[[Numbers], Numbers]] = {
    "abs": np.sign,
    "exp": np.exp,
    "xexp": lambda x: (x + 1) * np.exp(x),
    "log": np.reciprocal,
    "log1p": lambda x: 1 / (1 + x),
    "entr": lambda x: -np.log(x) - 1,
    "logistic": special.expit,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "tan": lambda x: np.cos(x) ** -2,
    "sinh": np.cosh,
    "tanh": lambda x: np.cosh(x) ** -2,
    "asinh": lambda x: (1 + x * x) ** -0.5,
    "atan": lambda x: 1 / (1 + x * x),
    "atanh": lambda x: 1 / (1 - x * x),
    "normcdf": lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi),
}
JetRule: TypeAlias = Callable[..., Jet]


def rule_of(node: cp.Expression) -> JetRule | None:
    """The function that maps the jets of the node's arguments to its own, if one is known."""
    kind = kind_of(node)
    if kind in SLOPES:
        return partial(_chain, node, SLOPES[kind])
    if kind == "Power":
        p = float(node.p.value)
        return partial(_chain, node, lambda x: p * x ** (p - 1))
    if kind == "HuberAtom":
        return partial(_chain, node, lambda x: 2 * np.clip(x, -node.M.value, node.M.value))
    return OTHER_RULES.get(kind)


def _defined(x: Numbers) -> Numbers:
    """Zero times infinity counts as zero: it arises where a loss is flat, or has saturated."""
    return np.where(np.isnan(x), 0.0, x) if np.isnan(np.sum(x)) else x


def _chain(atom: cp.Expression, slope: Callable[[Numbers], Numbers], inner: Jet) -> Jet:
    """The chain rule, for an atom of one argument. cvxpy gives its value."""
    return Jet(atom.numeric([inner.value]), _defined(slope(inner.value) * inner.slope))


def _sum(*addends: Jet) -> Jet:
    return Jet(*map(sum, zip(*addends)))


def _product(a: Jet, b: Jet) -> Jet:
    return Jet(a.value * b.value, _defined(a.slope * b.value + a.value * b.slope))


def _quotient(a: Jet, b: Jet) -> Jet:
    value = a.value / b.value
    return Jet(value, _defined((a.slope - value * b.slope) / b.value))


def _larger(a: Jet, b: Jet) -> Jet:
    first = (a.value >= b.value) | np.isnan(a.value)
    return Jet(*(np.where(first, x, y) for x, y in zip(a, b)))


OTHER_RULES: dict[str, JetRule] = {
    "AddExpression": _sum,
    "NegExpression": lambda x: x.times(-1),
    "multiply": _product,
    "DivExpression": _quotient,
    "maximum": lambda *pieces: reduce(_larger, pieces),
    "minimum": lambda *pieces: reduce(_larger, [x.times(-1) for x in pieces]).times(-1),
}


# --- A loss of a slack variable ---


def without_slack(structure: Structure, slack: Unknown) -> tuple[cp.Problem, Substitutes]:
    """The problem without the slack, and what stands for it. Or else `Unsupported`.

        min over xi of  g(xi)  subject to  xi >= t, xi >= 0    is    g(max(t, 0))

    if g cannot fall as xi rises from 0. The signs of g's parts must prove that. `constraints.py`
    does the same for convex losses, on their terms.
    """
    x, problem = slack.variable, structure.problem
    if slack.role is not Role.OTHER or x is None:
        raise Unsupported

    def with_slack_as(substitute: cp.Expression, node: cp.Expression) -> cp.Expression:
        return rewriter(lambda part: {x: substitute}.get(part) if _holds(part, x) else part)(node)

    bounds = []
    for each in (c for c in structure.constraints if _holds(c, x)):
        if type(each) is not Inequality or each.shape != x.shape:
            raise Unsupported
        addends = AddExpression([arg for arg in each.expr.args if _holds(arg, x)])
        own = structure.reader.affine(addends).parts_in(slack)
        if len(own) != 1 or not own[0].is_plain or np.any(own[0].scale.value != -1):
            raise Unsupported
        bounds.append(with_slack_as(cp.Constant(np.zeros(x.shape)), each.expr))
    if len(bounds) < 2:
        raise Unsupported
    least = cp.maximum(*bounds)
    objective = with_slack_as(least, problem.objective.expr)
    if _directions(objective, least) != {1}:
        raise Unsupported
    others = [each for each in problem.constraints if not _holds(each, x)]
    return cp.Problem(cp.Minimize(objective), others), {x: least}


def _holds(node: Node, x: cp.Variable) -> bool:
    return x in set(node.variables())


def _directions(node: cp.Expression, inner: cp.Expression) -> set[int]:
    """Has 1 if the node may rise as an entry of `inner` rises, and -1 if it may fall."""
    if node is inner:
        return {1}
    found = set[int]()
    for k, arg in enumerate(node.args if isinstance(node, Atom) else ()):
        for move in _directions(arg, inner):
            # cvxpy's rules for these two take it for granted that the last argument is positive.
            is_doubtful = isinstance(node, DivExpression | Power) and not node.args[-1].is_nonneg()
            if is_doubtful or not (node.is_incr(k) or node.is_decr(k)):
                raise Unsupported
            found.add(move if node.is_incr(k) else -move)
    return found
