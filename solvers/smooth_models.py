"""The convex stand-in for a smooth non-convex loss: equal in value and slope at one point.

It need not lie above the loss, so a round that uses it may have to shorten its step.
"""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ..analysis.affine import Unsupported
from ..analysis.curves import Curve, Kink, beside
from ..analysis.describing import describe
from ..analysis.jets import rule_of
from ..analysis.reader import Reader
from ..analysis.structure import Structure
from ..cvxpy_internals import AddExpression, Atom
from ..errors import SolveError

# A row's model has its minimum within this many times 1 + |t| of the point.
LONGEST_STEP = 100
# A weight below this share of the largest is dropped, since the dual would divide by it.
SMALLEST_WEIGHT = 1e-9


class LossModel(NamedTuple):
    """level + slope t + weight (t - centre)^2 + the sum of jump (t - place)+ over the kinks."""

    level: np.ndarray
    slope: np.ndarray
    weight: np.ndarray
    centre: np.ndarray
    kinks: list[Kink]

    def expression(
        self, t: cp.Expression, named: Callable[[str, np.ndarray], cp.Constant]
    ) -> cp.Expression:
        def constant(letter: str, numbers: np.ndarray) -> cp.Constant:
            return named(letter, (np.zeros(t.size) + numbers).reshape(t.shape, order="F"))

        terms = [cp.multiply(constant("p", self.slope), t)]
        if self.weight.any():
            weight = constant("q", self.weight)
            terms.append(cp.multiply(weight, cp.square(t - constant("z", self.centre))))
        for place, jump in self.kinks:
            beyond = t - constant("k", place) if place.any() else t
            terms.append(cp.multiply(constant("j", jump), cp.pos(beyond)))
        return AddExpression([*terms, constant("h", self.level)])


def smooth_curve(node: cp.Expression, reader: Reader) -> Curve | None:
    """The node as a curve, if it is one and the rules of convexity give no majoriser for it."""
    if rule_of(node) is None or _follows_rules(node):
        return None
    try:
        return Curve(node, reader)
    except Unsupported:
        return None


def has_smooth_loss(structure: Structure) -> bool:
    terms = [each for each in structure.unsupported if isinstance(each, cp.Expression)]
    return any(smooth_curve(term, structure.reader) for term in terms)


def _follows_rules(node: cp.Expression) -> bool:
    """Whether it is made of convex and concave atoms, each monotone in its curved arguments."""
    if node.is_convex() or node.is_concave():
        return True
    if not isinstance(node, Atom) or not (node.is_atom_convex() or node.is_atom_concave()):
        return False
    return all(
        arg.is_affine() or ((node.is_incr(k) or node.is_decr(k)) and _follows_rules(arg))
        for k, arg in enumerate(node.args)
    )


def model_at(curve: Curve, t: np.ndarray, sign: int) -> LossModel:
    """The model of `sign` times the curve. Convex kinks are kept exactly, as hinges."""
    off_kinks = t
    for place, jump in curve.kinks:
        step = beside(place)
        is_near = (np.abs(t - place) < step) & (jump != 0)
        off_kinks = np.where(is_near, place + np.where(t >= place, step, -step), off_kinks)
    jet = curve.at(off_kinks).times(sign)
    kinks = [Kink(place, np.maximum(sign * jump, 0)) for place, jump in curve.kinks]
    kinks = [kink for kink in kinks if kink.jump.any()]
    slope = np.asarray(jet.slope - sum(jump * (off_kinks > place) for place, jump in kinks))
    has_minimum = (slope <= 0) & (slope + sum(kink.jump for kink in kinks) >= 0)
    least = np.where(has_minimum, 0, np.abs(jet.slope) / (LONGEST_STEP * (1 + np.abs(t))))
    hinges = sum(jump * np.maximum(t - place, 0) for place, jump in kinks)
    level = sign * curve.at(t).value - slope * t - hinges
    weight = np.maximum(jet.curvature, least) / 2
    if not np.isfinite(level + weight).all():
        raise SolveError(
            f"There is no finite value or derivative of {describe(curve.term)} at the current "
            "point. Scale the data, or add a small constant under a root, logarithm or division."
        )
    return LossModel(
        level, slope, np.where(weight < SMALLEST_WEIGHT * weight.max(), 0, weight), t, kinks
    )


def starting_model(curve: Curve, sign: int) -> LossModel:
    """A square with the curve's slope at t = 0, and a curvature at least as large as that."""
    zero = np.zeros(curve.term.size)
    sides = [curve.at(zero + step).times(sign) for step in (-beside(0), beside(0))]
    slope = zero + (sides[0].slope + sides[1].slope) / 2
    sizes = [np.abs(zero + each) for side in sides for each in (side.slope, side.curvature)]
    curvature = np.max(sizes, axis=0)
    is_usable = np.isfinite(curvature) & (curvature > 1e-6) & (curvature < 1e6)
    weight = np.where(is_usable, curvature / 2, 1)
    return LossModel(zero, np.where(is_usable, slope, 0), weight, zero, [])
