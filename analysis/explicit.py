"""A structure with its views' features multiplied out, for the routes that need matrices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.memory import LANDMARKS, require_memory
from ..geometry.spaces import Columns, Coordinates, KernelSpace, PrincipalComponents, Space
from .affine import Affine, Part
from .blocks import Square
from .losses.coefficients import Coefficient, Operation
from .structure import Structure
from .unknowns import Point, Role, Unknown

Values = dict[Unknown, np.ndarray]
DENSITY = 0.25  # of a sparse view, as a share of the entries of its dense coordinates


@dataclass(frozen=True)
class Explicit:
    """`structure` has no rows. Each invariant w of the `original` has new coordinates in it."""

    original: Structure
    structure: Structure
    renamed: Mapping[Unknown, Unknown]
    coordinates: Mapping[Unknown, Coordinates]

    def restore(self, values: Values) -> Point:
        """The same point for the original, as the fitted model will hold it."""
        found = {}
        for unknown in self.original.unknowns:
            x = values[self.renamed.get(unknown, unknown)]
            space = self.original.spaces.get(unknown)
            if unknown in self.coordinates:
                x = self.coordinates[unknown].restore(x)
            elif isinstance(space, PrincipalComponents):
                x = x * space.matrix.any(axis=0)  # the padding is no part of the model
            found[unknown] = x
        return self.original.point(found)


def explicit(original: Structure, private: bool = True, keep_sparse: bool = False) -> Explicit:
    """Without `private`, every unknown keeps the coordinates that the primal sees.

    With `keep_sparse` those of sparse views do, and the memory of dense matrices is not required.
    """
    coordinates = {}
    graphs = {
        s.argument.parts[0].unknown.space: s.graph for s in original.squares if is_own_graph(s)
    }
    for w in (x for x in original.unknowns if private and x in original.invariant):
        assert w.space is not None
        if not (keep_sparse and is_mostly_zero(w.space)):
            coordinates[w] = w.space.coordinates(graphs.get(w.space))
    renamed = {w: replace(w, size=each.Phi.shape[1]) for w, each in coordinates.items()}
    _require_memory(original, renamed, keep_sparse)
    features: dict[tuple[int, Unknown], Coefficient] = {}

    def matrix(part: Part) -> Coefficient | None:
        rows, w = part.rows, part.unknown
        if rows is None:
            return part.matrix
        if (id(rows), w) not in features:
            Phi = coordinates[w].Phi if w in coordinates else rows.space.plain.matrix
            value = rows.value if w.role is Role.NORMAL_AND_BIAS else Phi[rows.index]
            features[id(rows), w] = Coefficient(value, Operation.EXPRESSION, rows)
        return features[id(rows), w] if part.matrix is None else part.matrix @ features[id(rows), w]

    def converted(argument: Affine) -> Affine:
        parts = [
            Part(p.scale, matrix(p), None, renamed.get(p.unknown, p.unknown))
            for p in argument.parts
        ]
        size = parts[0].unknown.size if argument.is_plain else argument.size
        return argument._replace(size=size, parts=tuple(parts))

    def through_form(each: Square) -> Square:
        """f'Lf as w'(Phi'L Phi)w, which the coordinates know."""
        if each.graph is None or not is_own_graph(each):
            return each
        ((scale, _, _, w),) = each.argument.parts
        if w not in coordinates:
            return each
        form = Coefficient(coordinates[w].form(each.graph), Operation.UNNAMED)
        return Square(each.weight * scale * scale, Affine.of(w), form, each.source)

    unknowns = [renamed.get(x, x) for x in original.unknowns]
    structure = replace(original, squares=list(map(through_form, original.squares)))
    structure = structure.mapped(
        converted, unknowns=unknowns, slacks=[], radii=[], invariant=frozenset()
    )
    return Explicit(original, structure, renamed, coordinates)


def is_mostly_zero(space: Space | None) -> bool:
    if not isinstance(space, Columns) or not space.is_sparse:
        return False
    return bool(space.matrix.nnz < DENSITY * space.n_rows * min(space.n_rows, space.size))


def _require_memory(
    structure: Structure, renamed: Mapping[Unknown, Unknown], keep_sparse: bool
) -> None:
    unknowns = structure.unknowns
    if keep_sparse:
        unknowns = [x for x in unknowns if x.space and not is_mostly_zero(x.space)]
    sizes = [renamed.get(x, x).size for x in unknowns]
    rows = sum(argument.size for argument in structure.arguments() if not argument.is_plain)
    n_rows = max((x.space.n_rows for x in structure.unknowns if x.space), default=rows)
    exact_kernel = any(isinstance(x.space, KernelSpace) for x in unknowns)
    advice = LANDMARKS if exact_kernel else "fewer rows or columns"
    require_memory(3 * (rows + sum(sizes)) * max(sizes, default=0), n_rows, advice)


def is_own_graph(square: Square) -> bool:
    """Whether it is f'Lf for the outputs f of one w on all rows."""
    if square.graph is None or len(square.argument.parts) != 1:
        return False
    (scale, matrix, rows, w), offset = square.argument.parts[0], square.argument.offset.value
    if rows is None or matrix is not None or not scale.is_scalar or np.any(offset):
        return False
    return w.role is Role.NORMAL and len(rows.index) == rows.space.n_rows
