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
from ..analysis.summands import summands
from ..analysis.terms import Terms
from ..analysis.unknowns import Gradient, Point, Role, Unknown
from ..geometry.spaces import KernelSpace
from .algorithms.quasi_newton import minimise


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
        found = cls(Terms(structure.reader), [])
        try:
            found._add(ONE, structure.problem.objective.expr)
        except Unsupported:
            return None
        convex = found.convex
        return (
            found if found.curves and not (convex.blocks or convex.added or convex.others) else None
        )

    def _add(self, weight: Coefficient, term: cp.Expression) -> None:
        if term.is_convex() or term.is_concave():
            self.convex.add(weight, term)
        elif curve := self._curve(term):
            if curve.kinks:
                raise Unsupported
            self.curves.append((weight, curve))
        elif (inner := summands(weight, term)) is None:
            raise Unsupported
        else:
            for each in inner:
                self._add(*each)

    def _curve(self, term: cp.Expression) -> Curve | None:
        with suppress(Unsupported):
            return Curve(term, self.convex.reader)
        return None

    def lowered(self, at: Evaluation) -> Evaluation:
        unknowns, spaces = at.structure.unknowns, at.point.spaces
        edges = np.cumsum([0] + [x.size for x in unknowns])
        places = dict(zip(unknowns, map(slice, edges, edges[1:])))
        kernels = [x for x in unknowns if isinstance(spaces.get(x), KernelSpace)]

        def with_outputs(vectors: list[np.ndarray]) -> np.ndarray:
            rows = np.tile(np.concatenate(vectors), (2, 1))
            for w in kernels:
                rows[1, places[w]] = spaces[w].outputs(rows[0, places[w]])
            return rows

        def objective(rows: np.ndarray) -> tuple[float, np.ndarray]:
            values = {x: rows[0, place] for x, place in places.items()}
            outputs = {w: rows[1, places[w]] for w in kernels}
            value, gradient = self._at(self._shifted(Point(values, spaces, outputs), -1))
            for w, b in self._biases.items():
                n_rows = spaces[w].n_rows
                gradient.add(w, -gradient.total(b, None) / n_rows, np.arange(n_rows))
            return value, with_outputs([gradient.total(x, spaces.get(x)) for x in unknowns])

        start = self._shifted(at.point, 1)
        with np.errstate(all="ignore"):
            best = minimise(objective, with_outputs([start.values[x] for x in unknowns]))[0]
        end = Point({x: best[place] for x, place in places.items()}, spaces)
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
            if square.is_ridge and isinstance(
                point.spaces.get(w := square.argument.parts[0].unknown), KernelSpace
            ):
                ridge = square.weight.value * square.argument.parts[0].scale.value ** 2
                value += ridge * point.norm(w) ** 2
                gradient.add(w, 2 * ridge * point.values[w])
            else:
                value += square.value(t := square.argument.at(point))
                square.argument.add_adjoint(2 * square.halved_gradient(t), gradient)
        for weight, curve in self.curves:
            jet = curve.at(curve.affine.at(point))
            value += np.sum(weight.value * jet.value)
            curve.affine.add_adjoint(weight.value * jet.slope, gradient)
        return value, gradient
