"""A quick way down an objective of squares and smooth losses. It only proposes a point."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from ..analysis.affine import Unsupported
from ..analysis.curves import Curve
from ..analysis.evaluation import Evaluation
from ..analysis.losses.coefficients import ONE, Coefficient
from ..analysis.structure import Structure
from ..analysis.summands import split_sum
from ..analysis.terms import Terms
from ..analysis.unknowns import Gradient, Point, Role, Unknown, places_of, unstacked
from ..geometry.spaces import KernelSpace
from .algorithms.quasi_newton import lbfgs


@dataclass(frozen=True)
class SmoothObjective:
    """The sum of the `convex` terms and of the weighted `curves`."""

    convex: Terms
    curves: list[tuple[Coefficient, Curve]]

    @classmethod
    def of(cls, structure: Structure) -> "SmoothObjective | None":
        """None if the problem has constraints, kinks, or any other kind of term."""
        if structure.constraints or structure.radii:
            return None
        convex, curves = Terms(structure.reader), []

        def is_whole(term: cp.Expression) -> bool:
            with suppress(Unsupported):
                return term.is_convex() or term.is_concave() or bool(Curve(term, convex.reader))
            return False

        try:
            for weight, term in split_sum(ONE, structure.problem.objective.expr, is_whole):
                if term.is_convex() or term.is_concave():
                    convex.add(weight, term)
                else:
                    curves.append((weight, Curve(term, convex.reader)))
        except Unsupported:
            return None
        if convex.blocks or convex.added or convex.others or any(c.kinks for _, c in curves):
            return None
        return cls(convex, curves) if curves else None

    def lowered(self, at: Evaluation) -> Evaluation:
        unknowns, spaces = at.structure.unknowns, at.point.spaces
        places = places_of(unknowns)
        kernels = [x for x in unknowns if isinstance(spaces.get(x), KernelSpace)]

        def with_outputs(vectors: list[np.ndarray]) -> np.ndarray:
            rows = np.tile(np.concatenate(vectors), (2, 1))
            for w in kernels:
                rows[1, places[w]] = spaces[w].outputs(rows[0, places[w]])
            return rows

        def objective(rows: np.ndarray) -> tuple[float, np.ndarray]:
            values = unstacked(rows[0], unknowns)
            outputs = {w: rows[1, places[w]] for w in kernels}
            value, gradient = self._at(self._shifted(Point(values, spaces, outputs), -1))
            for w, b in self._biases.items():
                n_rows = spaces[w].n_rows
                gradient.add(w, -gradient.total(b, None) / n_rows, np.arange(n_rows))
            return value, with_outputs([gradient.total(x, spaces.get(x)) for x in unknowns])

        start = self._shifted(at.point, 1)
        with np.errstate(all="ignore"):
            best = lbfgs(objective, with_outputs([start.values[x] for x in unknowns]))[0]
        end = Point(unstacked(best, unknowns), spaces)
        return Evaluation(at.structure, self._shifted(end, -1))

    @cached_property
    def _biases(self) -> dict[Unknown, Unknown]:
        """The bias of each w: the only one that stands beside it in a curve."""
        found: dict[Unknown, Unknown] = {}
        for _, curve in self.curves:
            biases = [x for x in curve.affine.unknowns if x.role is Role.BIAS]
            if len(biases) == 1:
                found |= {x: biases[0] for x in curve.affine.unknowns if x.role is Role.NORMAL}
        return found

    def _shifted(self, point: Point, sign: int) -> Point:
        """With each b replaced by the mean output (sign 1), or the other way round (sign -1).

        L-BFGS moves the mean output, so that its path does not depend on the features' origin.
        """
        for w, b in self._biases.items():
            point = point.replaced({b: point.values[b] + sign * point.outputs(w).mean()})
        return point

    def _at(self, point: Point) -> tuple[float, Gradient]:
        value, gradient = float(np.sum(self.convex.constant.value)), Gradient()
        for linear in self.convex.linear:
            value += linear.multipliers @ linear.argument.at(point)
            linear.argument.add_adjoint(linear.multipliers, gradient)
        for square in self.convex.squares:
            if square.is_ridge:
                x, ridge = square.ridge
                if isinstance(point.spaces.get(x), KernelSpace):  # its entries are not known
                    value += ridge.value * point.norm(x) ** 2
                    gradient.add(x, 2 * ridge.value * point.values[x])
                    continue
            t = square.argument.at(point)
            value += square.value(t)
            square.argument.add_adjoint(2 * square.halved_gradient(t), gradient)
        for weight, curve in self.curves:
            jet = curve.at(curve.affine.at(point))
            value += np.sum(weight.value * jet.value)
            curve.affine.add_adjoint(weight.value * jet.slope, gradient)
        return value, gradient
