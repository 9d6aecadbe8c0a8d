"""The numbers of the dual, by eliminating the unknowns from the Lagrangian.

With the features multiplied out, a structure is

    minimise over x   x'Sx / 2 + q'x + sum of g(F x + f) over the blocks.

Substitute x = W z + N nu, where W'SW = I (whitening) and N spans the null space of S. With the
multipliers a, the Lagrangian is least at z = -(h + Z'a), where h = W'q and Z = FW. It is bounded in
nu only if E'a = e, where E = FN and e = -N'q. What is left is the dual:

    maximise over a   f'a - g*(a) - |h + Z'a|^2 / 2   subject to   E'a = e.

The steps are `explicit`, `quadratic` and `reduce`. The last section is for a primal that subtracts
a square, and so is convex only as a whole.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.cluster.hierarchy import DisjointSet

from ..errors import SolveError
from ..geometry.factorisations import SINGULAR_CUTOFF, Whitening, whitening
from ..geometry.kernels import Matrix, dense, max_norm
from ..geometry.memory import LANDMARKS, require_memory
from ..geometry.spaces import Columns, KernelSpace, PrincipalComponents, Space
from ..language.matrices import Rows
from .affine import (
    ONE,
    ZERO,
    Affine,
    Coefficient,
    Gradient,
    Operation,
    Part,
    Point,
    Role,
    Unknown,
    Values,
    places_of,
    spans_of,
    total_size,
    unstacked,
)
from .blocks import Square, Term, excluding, unknowns_of
from .losses import BlockMultipliers
from .structure import Structure

DENSITY = 0.25  # of a sparse view, as a share of the entries of its dense coordinates


UNBOUNDED = (
    "The primal is unbounded below: some variable lowers the objective and nothing penalises or "
    "bounds it. Check the signs of its linear terms, or add a ridge."
)
# For each block, the multipliers of each of its arguments.
Multipliers = list[BlockMultipliers]


ROUNDING = 1e-14  # of a row's eigenvalues, as a share of its largest
MOST_ENTRIES = 2**24  # of the rows' matrices together


# --- The features, multiplied out ---


@dataclass(frozen=True)
class Explicit:
    """`structure` has no rows. Each invariant w of the `original` has new coordinates in it."""

    original: Structure
    structure: Structure
    coordinates: Mapping[Unknown, Columns]

    def restore(self, values: Values) -> Point:
        """The same point for the original, as the fitted model will hold it."""
        found = {}
        for unknown, renamed in zip(self.original.unknowns, self.structure.unknowns):
            x, space = values[renamed], self.original.spaces.get(unknown)
            if unknown in self.coordinates:
                x = self.coordinates[unknown].coefficients(x)
            elif isinstance(space, PrincipalComponents):
                x = x * space.matrix.any(axis=0)  # the padding is no part of the model
            found[unknown] = x
        return self.original.point(found)


def explicit(original: Structure, private: bool = True, keep_sparse: bool = False) -> Explicit:
    """Without `private`, every unknown keeps the coordinates that the primal sees.

    With `keep_sparse` those of sparse views do, and the memory of dense matrices is not required.
    """
    coordinates = {
        w: space.compact
        for w, space in original.spaces.items()
        if private and w in original.invariant and not (keep_sparse and is_mostly_zero(space))
    }
    renamed = {w: replace(w, size=each.size) for w, each in coordinates.items()}
    _require_memory(original, renamed, keep_sparse)

    @cache
    def features(rows: Rows, w: Unknown) -> Coefficient:
        Phi = coordinates.get(w, rows.space).plain.matrix
        # All the rows need no copy, if they are laid out as the compiled algorithms take them.
        is_packed = isinstance(Phi, np.ndarray) and Phi.flags.carray
        if w.role is Role.NORMAL_AND_BIAS:
            Phi = rows.value
        elif not (is_packed and np.array_equal(rows.index, np.arange(len(Phi)))):
            Phi = Phi[rows.index]
        return Coefficient(Phi, Operation.EXPRESSION, rows)

    def converted(argument: Affine) -> Affine:
        parts = []
        for scale, matrix, rows, w in argument.parts:
            if rows is not None:
                matrix = features(rows, w) if matrix is None else matrix @ features(rows, w)
            parts.append(Part(scale, matrix, None, renamed.get(w, w)))
        size = parts[0].unknown.size if argument.is_plain else argument.size
        return argument._replace(size=size, parts=tuple(parts))

    def through_form(each: Square) -> Square:
        """f'Lf as w'(Phi'L Phi)w, which the coordinates know."""
        if each.graph is None or not is_own_graph(each):
            return each
        scale, _, _, w = each.argument.part
        if w not in coordinates:
            return each
        form = Coefficient(coordinates[w].form(each.graph), Operation.UNNAMED)
        return Square(each.weight * scale * scale, Affine.of(w), form, each.source)

    unknowns = [renamed.get(x, x) for x in original.unknowns]
    structure = replace(original, squares=list(map(through_form, original.squares)))
    structure = structure.mapped(
        converted, unknowns=unknowns, slacks=[], radii=[], invariant=frozenset()
    )
    return Explicit(original, structure, coordinates)


def is_mostly_zero(space: Space | None) -> bool:
    """Whether a view's sparse columns are much smaller than its dense coordinates would be."""
    if not isinstance(space, Columns) or not space.is_sparse:
        return False
    return bool(space.matrix.nnz < DENSITY * space.n_rows * min(space.n_rows, space.size))


def _require_memory(
    structure: Structure, renamed: Mapping[Unknown, Unknown], keep_sparse: bool
) -> None:
    """Raise a `MemoryError` with advice if the dense matrices would not fit."""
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
    scale, matrix, rows, w = square.argument.part
    if rows is None or matrix is not None or not scale.is_scalar or square.argument.has_offset:
        return False
    return w.role is Role.NORMAL and len(rows.index) == rows.space.n_rows


# --- The quadratic part, for each group of unknowns that it joins ---


class Quadratic(NamedTuple):
    """x'Sx / 2 + gradient'x, with S = diag(diagonal) + the U'U of `factors` + the `full` ones."""

    unknowns: list[Unknown]
    diagonal: np.ndarray
    factors: list[np.ndarray]
    full: list[Matrix]
    gradient: np.ndarray

    def matrix(self) -> np.ndarray:
        """S."""
        return sum([*(U.T @ U for U in self.factors), *self.full], np.diag(self.diagonal))


def grouped(unknowns: list[Unknown], terms: Iterable[Term]) -> list[list[Unknown]]:
    """The unknowns, joined wherever a term holds more than one."""
    joined = DisjointSet(unknowns)
    for term in terms:
        for x, y in pairwise(unknowns_of(term)):
            joined.merge(x, y)
    return [sorted(group, key=unknowns.index) for group in joined.subsets()]


def at_zero(structure: Structure) -> tuple[float, Gradient]:
    """The value and the gradient of the constant, linear and quadratic terms at zero."""
    value, gradient = structure.constant.total, Gradient()
    for each in structure.linear:
        each.argument.add_adjoint(each.multipliers, gradient)
    for square in structure.squares:
        if square.argument.offset is not ZERO:
            t = square.argument.offsets
            value += square.value(t)
            square.argument.add_adjoint(2 * square.halved_gradient(t), gradient)
    return value, gradient


def quadratic(unknowns: list[Unknown], structure: Structure, gradient: Gradient) -> Quadratic:
    """For a list of unknowns that no square joins to others."""
    span, size = places_of(unknowns), total_size(unknowns)
    diagonal, factors, full = np.zeros(size), [], []
    for square in structure.squares:
        argument, twice = square.argument, 2 * square.weight.value
        if span.keys().isdisjoint(argument.unknowns):
            continue
        part = argument.parts[0]
        plain = len(argument.parts) == 1 and part.matrix is None
        positive = square.weight.lowest >= 0
        if square.graph is not None:
            full.append(twice * square.graph.form(argument.columns(unknowns)))
        elif plain and square.matrix is not None:
            placed = argument.sparse_columns(unknowns)
            full.append(twice * dense(placed.T @ square.matrix.value @ placed))
        elif plain and positive:
            diagonal[span[part.unknown]] += twice * part.scale.value**2
        else:
            F = square.rooted().argument.columns(unknowns)
            if not positive:
                full.append(F.T @ (F * np.reshape(twice, (-1, 1))))
            else:
                factors.append(F if np.all(twice == 1) else F * np.reshape(twice**0.5, (-1, 1)))
    pull = np.concatenate([gradient.total(x) for x in unknowns])
    return Quadratic(unknowns, diagonal, factors, full, pull)


# --- The dual ---


class Group(NamedTuple):
    """Unknowns that share quadratic terms: x = W z + N nu, and the terms are |z|^2 / 2 + h'z."""

    quadratic: Quadratic
    whitening: Whitening
    h: np.ndarray


# One argument's place among the multipliers, and its whitened matrix Z for each group.
Band = tuple[slice, dict[int, np.ndarray]]


@dataclass(frozen=True)
class Reduction:
    """maximise  constant + f'a - (the blocks' conjugates) - |h + Z'a|^2 / 2  subject to  E'a = e.

    Each unpenalised direction gives a column of E, and these are orthonormal.
    """

    structure: Structure
    groups: list[Group]
    bands: list[Band]
    constant: float
    f: np.ndarray
    E: np.ndarray
    e: np.ndarray
    to_null: np.ndarray  # from the multipliers of E'a = e to the groups' nu
    removed: dict[int, np.ndarray]  # the E'Z of each group whose Z was made orthogonal to E

    def recover(self, z: Sequence[np.ndarray], nu: np.ndarray) -> Values:
        """`nu` multiplies E'a - e in the Lagrangian of the maximum."""
        free = self.to_null @ (nu - sum(share @ z[k] for k, share in self.removed.items()))
        values: Values = {}
        for (terms, white, _), each in zip(self.groups, z):
            mine, free = free[: white.null.shape[1]], free[white.null.shape[1] :]
            values |= unstacked(white.restore(each) + white.null @ mine, terms.unknowns)
        return values


def reduce(structure: Structure) -> Reduction:
    """The dual of an explicit structure. It raises a `SolveError` if the primal is unbounded."""
    constant, gradient = at_zero(structure)
    groups, pulls = [], []
    for unknowns in grouped(structure.unknowns, structure.squares):
        terms = quadratic(unknowns, structure, gradient)
        white, pull = whitening(terms.diagonal, terms.factors, terms.full), terms.gradient
        groups.append(Group(terms, white, white.whiten(pull[None, :])[0]))
        # Without a linear term, the slope along a null direction is zero but for rounding.
        sloped = any(each.argument.has(x) for each in structure.linear for x in unknowns)
        pulls.append(pull @ white.null * (sloped or structure.is_indefinite))
    arguments = structure.block_arguments
    slopes, null_spans = np.concatenate([np.zeros(0), *pulls]), spans_of(map(len, pulls))
    f, bands = np.empty(structure.n_multipliers), []
    unpenalised, scales = np.zeros((len(f), len(slopes))), np.zeros(len(slopes))
    for argument, span in zip(arguments, spans_of(each.size for each in arguments)):
        Z = {}
        f[span] = argument.offset.value
        for k, (terms, white, _) in enumerate(groups):
            if any(map(argument.has, terms.unknowns)):
                F, free = argument.columns(terms.unknowns), null_spans[k]
                if white.null.size:
                    unpenalised[span, free] = F @ white.null
                    scales[free] += np.linalg.norm(F, axis=0) @ np.abs(white.null)
                if white.rank:
                    Z[k] = white.whiten(F)
        bands.append((span, Z))
    E, e, to_null, unmet = orthonormal(unpenalised, -slopes, scales)
    if unmet > 1e-7 * max(max_norm(slopes), 1):
        raise SolveError(UNBOUNDED)
    removed = {}
    for k, group in enumerate(groups):
        share = _orthogonalise(bands, k, E)
        if share is not None:
            removed[k], groups[k] = share, group._replace(h=group.h + e @ share)
    return Reduction(structure, groups, bands, constant, f, E, e, to_null, removed)


def _orthogonalise(bands: list[Band], k: int, E: np.ndarray) -> np.ndarray | None:
    """Make Z orthogonal to E if it lies almost wholly along E, as with a column of dates.

    Return E'Z, or None if Z is unchanged.
    """
    mine = [(span, Z[k]) for span, Z in bands if k in Z]
    if not E.size or not mine:
        return None
    share = sum(E[span].T @ matrix for span, matrix in mine)
    sizes = sum(np.einsum("ij,ij->j", matrix, matrix) for _, matrix in mine)
    if np.sum(share**2) <= (1 - 1e-4) * np.sum(sizes):
        return None
    for span, Z in bands:
        Z[k] = Z.get(k, 0) - E[span] @ share
    return np.asarray(share)


def orthonormal(
    E: np.ndarray, e: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """E'a = e with orthonormal columns, without equations that are redundant up to rounding.

    `scales` holds the size that each column would have without cancellation. It also returns the
    map from the new equations' multipliers to the old ones', and how much of e no a can meet.
    """
    scales = np.where(scales > 0, scales, 1)
    U, s, Vt = linalg.svd(E / scales, full_matrices=False, lapack_driver="gesvd")
    kept = s > SINGULAR_CUTOFF
    U, s, Vt = U[:, kept], s[kept], Vt[kept]
    within = Vt @ (e / scales)
    unmet = float(max_norm(e - scales * (within @ Vt)))
    return U, within / s, Vt.T / s / scales[:, None], unmet


# --- Squares of both signs ---


def kept_ridge(structure: Structure) -> float | None:
    """For an indefinite structure, the share of its ridges without which it is still convex.

    It is None if the whole is not convex.
    """
    share = 1.0
    for unknowns in grouped(structure.unknowns, structure.squares):
        found = quadratic(unknowns, structure, Gradient())
        S = found.matrix()
        # A full matrix sends a singular or indefinite S to the test of its eigenvalues.
        white = whitening(np.zeros(len(S)), full=[S])
        if white.is_indefinite:
            return None
        W = white.whiten(np.eye(len(S)))
        D = structure.stacked_ridges(unknowns)
        if np.any(D @ white.null**2 > 1e-9 * D.max() * np.sum(white.null**2, axis=0)):
            share = 0.0
        if W.size and D.any():
            share = min(share, 1 / linalg.eigvalsh(W.T @ (D[:, None] * W))[-1])
    return share * (1 - 1e-9)


def with_positive_squares(structure: Structure) -> Structure:
    """The same problem without a negative square if the rows allow it, and else `structure`.

    For example, 2 e^2 + 2 g^2 + e g is convex in the two errors of a row, whatever the features.
    """
    if not structure.is_indefinite:
        return structure
    squares = structure.squares
    for size in {square.argument.size for square in squares if square.weight.lowest < 0}:
        by_row = [s for s in squares if s.matrix is None and not s.argument.is_plain]
        mixed = [s for s in by_row if s.argument.size == size]
        squares = excluding(squares, mixed) + _as_positive(mixed, size)
    rewritten = replace(structure, squares=squares)
    return structure if rewritten.is_indefinite else rewritten


def _as_positive(squares: list[Square], size: int) -> list[Square]:
    """Each row is a quadratic form in the distinct parts and 1. Its roots are the new squares.

    If some row is not convex, the squares stay as they are.
    """
    distinct: list[Part] = []
    for square in squares:
        for part in square.argument.parts:
            if not any(map(part.is_like, distinct)):
                distinct.append(part)
    width = len(distinct) + 1
    if size * width**2 > MOST_ENTRIES:
        return squares
    forms = np.zeros((size, width, width))
    for square in squares:
        factors = np.zeros((size, width))
        factors[:, -1] = square.argument.offset.value
        for part in square.argument.parts:
            place = list(map(part.is_like, distinct)).index(True)
            factors[:, place] += part.scale.value
        weighted = factors * np.reshape(square.weight.value, (-1, 1))
        forms += weighted[:, :, None] * factors[:, None, :]
    # With a unit diagonal, a small negative square is not mistaken for the rounding of a large one.
    scales = np.sqrt(np.abs(np.einsum("ijj->ij", forms)))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh(forms / scales[:, :, None] / scales[:, None, :])
    noise = ROUNDING * values[:, -1:]
    if not np.all(values >= -noise):
        return squares
    lengths = np.sqrt(np.where(values > noise, values, 0))
    roots = scales[:, :, None] * vectors * lengths[:, None, :]
    merged = []
    for *columns, offset in (root for root in roots.T if root.any()):
        parts = tuple(p._replace(scale=Coefficient(c)) for p, c in zip(distinct, columns))
        merged.append(Square(ONE, Affine(size, parts, Coefficient(offset))))
    return merged
