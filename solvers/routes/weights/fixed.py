"""The problem in the planes at fixed kernel weights.

There c |w|^2 / mu + ridge |w|^2 / 2 is |w|^2 / (2 rho), with rho = mu / (2c + ridge mu). Vectors
that enter every term through the same sum of outputs become one, with the kernel sum(rho K).
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from ....analysis.affine import Affine, Part
from ....analysis.blocks import Square
from ....analysis.kernel_weights import KernelLearning
from ....analysis.losses.coefficients import HALF, Coefficient
from ....analysis.reduction import Multipliers
from ....analysis.structure import Structure
from ....analysis.unknowns import Gradient, Point, Unknown
from ....geometry.combined import combined
from ...duality.bound import lower_bound
from ..base import ConvexProblem, Route, ignore

Routes = Callable[[ConvexProblem], Iterator[Route]]
EXACT = 1e-10  # the relative gap of an inner solve, whose multipliers give the slopes in mu
FEASIBLE = 1e-7


@dataclass(frozen=True)
class PlanesOptimum:
    """The optimum at the weights `mu`. `slopes` is minus its gradient in them.

    With g the gradient of the other terms in a weighted w, `lengths` holds each |g|. `outputs`
    has, for each unknown of `structure` that stands for some w, their places and their Phi g.
    """

    mu: np.ndarray
    value: float
    slopes: np.ndarray
    lengths: np.ndarray
    outputs: dict[Unknown, tuple[list[int], np.ndarray]]
    structure: Structure
    multipliers: Multipliers
    point: Point
    values: dict[Unknown, np.ndarray]  # of the unknowns of the whole problem
    gradients: dict[Unknown, np.ndarray]  # each g


class FixedWeights:
    def __init__(self, form: KernelLearning, outer: ConvexProblem, routes: Routes) -> None:
        self.form, self.routes, self.warm_start = form, routes, outer.warm_start
        self.settings = replace(outer.settings, tol=EXACT, report=ignore, trial=True)
        self.groups = _summed_together(form)

    def solve(self, mu: np.ndarray) -> PlanesOptimum | None:
        """None if no route finds a solution, as when these kernels cannot meet a hard margin."""
        form = self.form
        divisors = 2 * form.costs + form.ridges * mu
        rho, inner = mu / divisors, []
        splits: list[Callable[[np.ndarray], list[np.ndarray]]] = []
        for group in self.groups:
            first = form.weighted[group[0]]
            if first.space is None:
                inner.append(first)
                splits.append(partial(_rescaled, np.sqrt(rho[group[0]])))
                continue
            spaces = [form.planes.spaces[form.weighted[k]] for k in group]
            space, split = combined(spaces, rho[group])
            inner.append(replace(first, size=space.size, space=space))
            splits.append(split)
        structure = self._structure(inner, rho)
        problem = ConvexProblem(structure, self.settings, self.warm_start)
        for attempt in (each for r in self.routes(problem) for each in r.attempts(problem)):
            point = attempt.point
            if attempt.multipliers is None:
                continue
            bound = lower_bound(structure, attempt.multipliers, attempt.reference or point)
            if np.isfinite(bound.value) and bound.infeasibility <= FEASIBLE:
                break
        else:
            return None
        gradient = self._gradient(structure, bound.multipliers, attempt.reference or point)
        values = {x: point.values[x] for x in structure.unknowns if x not in inner}
        lengths, outputs, gradients = np.zeros(len(mu)), {}, {}
        for group, unknown, split in zip(self.groups, inner, splits):
            members, found = [form.weighted[k] for k in group], []
            values |= dict(zip(members, split(point.values[unknown])))
            for k, w in zip(group, members):
                if w.space is None:
                    g = gradient.total(w, None)
                    found.append(g)
                    lengths[k] = np.linalg.norm(g)
                else:
                    by_row = gradient.by_row.get(members[0], np.zeros(w.space.n_rows))
                    g = w.space.pull(by_row)
                    found.append(w.space.outputs(g))
                    lengths[k] = np.sqrt(max(by_row @ found[-1], 0) + w.space.rounding(g))
                gradients[w] = g
            outputs[unknown] = group, np.column_stack(found)
        slopes, a = form.costs * (lengths / divisors) ** 2, bound.multipliers
        return PlanesOptimum(
            mu, bound.value, slopes, lengths, outputs, structure, a, point, values, gradients
        )

    def _structure(self, inner: list[Unknown], rho: np.ndarray) -> Structure:
        """Each group becomes one unknown with a unit ridge. A weighted bias is rescaled to that."""
        planes, weighted = self.form.planes, set(self.form.weighted)
        firsts = {self.form.weighted[g[0]]: (x, rho[g[0]]) for g, x in zip(self.groups, inner)}

        def converted(argument: Affine) -> Affine:
            parts = []
            for part in argument.parts:
                if part.unknown not in weighted:
                    parts.append(part)
                elif part.unknown in firsts:
                    x, weight = firsts[part.unknown]
                    scale = part.scale if x.space else part.scale * Coefficient(np.sqrt(weight))
                    parts.append(Part(scale, part.matrix, part.rows, x))
            return argument._replace(parts=tuple(parts))

        structure = planes.mapped(
            converted,
            unknowns=inner + [x for x in planes.unknowns if x not in weighted],
            invariant=(planes.invariant - weighted) | {x for x in inner if x.space},
        )
        ridges = [Square(HALF, Affine.of(x)) for x in inner]
        return replace(structure, squares=structure.squares + ridges)

    def _gradient(self, inner: Structure, multipliers: Multipliers, point: Point) -> Gradient:
        """Of the Lagrangian without the ridges, in the first unknown of each group."""
        planes, gradient = self.form.planes, Gradient()
        firsts = {self.form.weighted[group[0]] for group in self.groups}
        terms = [(each.argument, each.multipliers) for each in planes.linear]
        for own, square in zip(planes.squares, inner.squares):
            if not own.is_ridge:
                terms.append((own.argument, 2 * square.halved_gradient(square.argument.at(point))))
        for block, given in zip(planes.blocks, multipliers):
            terms += zip(block.arguments, given)
        for argument, a in terms:
            parts = tuple(part for part in argument.parts if part.unknown in firsts)
            argument._replace(parts=parts).add_adjoint(a, gradient)
        return gradient


def _rescaled(factor: float, x: np.ndarray) -> list[np.ndarray]:
    return [factor * x]


def _summed_together(form: KernelLearning) -> list[list[int]]:
    """The places of the weighted vectors, in groups that have equal coefficients in every term."""
    planes = form.planes
    # A linear term is held as one term for each unknown, so only its numbers are compared.
    placed = [(_bytes(each.multipliers), each.argument) for each in planes.linear]
    arguments = [s.argument for s in planes.squares] + [
        x for block in planes.blocks for x in block.arguments
    ]
    uses: dict[Unknown, list[Hashable]] = {w: [] for w in form.weighted}
    for place, argument in [*placed, *enumerate(arguments)]:
        for scale, matrix, rows, x in argument.parts:
            if x in uses and rows is not None:
                key = place, _bytes(scale.value), matrix and _bytes(matrix.value)
                uses[x].append((*key, rows.index.tobytes()))
    groups: dict[Hashable, list[int]] = {}
    for k, w in enumerate(form.weighted):
        groups.setdefault(w if w.space is None else tuple(uses[w]), []).append(k)
    return list(groups.values())


def _bytes(value: np.ndarray | sparse.sparray | float) -> Hashable:
    if not sparse.issparse(value):
        return np.shape(value), np.asarray(value, dtype=float).tobytes()
    rows = sparse.csr_array(value)
    return rows.shape, rows.indptr.tobytes(), rows.indices.tobytes(), rows.data.tobytes()
