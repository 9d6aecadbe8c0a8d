"""A lower bound on the primal by weak duality, from any multipliers.

The primal is  min over x of  x'Dx / 2 + squares(x) + sum_i loss_i(t_i(x)),  with each t_i affine
and D the ridges. Since loss(t) >= a't - loss*(a) for every a, where loss* is the conjugate,

    optimum  >=  min over x of  x'Dx / 2 + squares(x) + sum_i a_i't_i(x) - loss_i*(a_i).

Each square is replaced by its tangent at a reference point, which can only lower this. What is left
separates: an unknown with the ridge D and the gradient g gives -g'D^-1 g / 2, and one without a
ridge needs g = 0. Those are the dual's equalities, onto which the multipliers are first projected.

Everything is computed on the user's own kernel and columns. No route's factorisation enters, so a
route's mistake cannot raise the bound.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr, norm

from ..analysis.affine import Affine, Gradient, Operation, Point, Unknown, in_columns, spans_of
from ..analysis.losses import Loss, NormBound, Perspective
from ..analysis.reduction import Multipliers, orthonormal
from ..analysis.structure import Structure
from ..geometry.factorisations import FEW, Elimination, is_small
from ..geometry.kernels import Matrix, all_finite, dense, max_norm
from ..geometry.spaces import KernelSpace, PrincipalComponents


class Bound(NamedTuple):
    """`infeasibility` is what is left of the dual's equalities, relative to the multipliers.

    `gradient` is that of the Lagrangian without its ridges, at those multipliers.
    """

    value: float
    infeasibility: float = 0.0
    multipliers: Multipliers = []
    gradient: Gradient = Gradient()


NO_BOUND = Bound(-np.inf)


def lower_bound(
    structure: Structure, multipliers: Multipliers, reference: Point, kept_ridge: float = 1.0
) -> Bound:
    """`kept_ridge` is below 1 where the other squares are convex only with part of the ridges."""
    with np.errstate(all="ignore"):
        lagrangian = _Lagrangian(structure, multipliers, reference, kept_ridge)
        value, infeasibility = lagrangian.minimum()
    found = [[term.a for term in terms] for _, terms in lagrangian.losses[: len(multipliers)]]
    value = value if np.isfinite(value) else -np.inf
    return Bound(value, infeasibility, found, lagrangian.gradient)


def trivial_bound(structure: Structure) -> Bound:
    """With all multipliers zero. It is what certifies an optimum of zero."""
    if structure.linear or structure.is_indefinite:
        return NO_BOUND
    value, zeros = structure.constant.total, []
    for block in structure.blocks:
        zeros.append([np.zeros(1 if structure.is_radial(x) else x.size) for x in block.arguments])
        if any(a.any() for a in block.loss.project(zeros[-1])):
            return NO_BOUND
        value -= block.loss.conjugate(zeros[-1])
    return Bound(value, 0.0, zeros)


def inactive_bound(structure: Structure, kept_ridge: float) -> Bound:
    """For an optimum at which no loss is active, where a solver's multipliers are only noise.

    The losses' multipliers are zero, and the squares' tangents are taken at zero. That point gives
    no scale for a residual in the dual's equalities, so they must hold exactly.
    """
    multipliers = [[np.zeros(x.size) for x in block.arguments] for block in structure.blocks]
    bound = lower_bound(structure, multipliers, structure.point({}), kept_ridge)
    return bound if bound.infeasibility == 0 else NO_BOUND


class _Lagrangian:
    """The right side of the inequality above, as terms that are linear in the unknowns."""

    def __init__(
        self, structure: Structure, multipliers: Multipliers, reference: Point, kept_ridge: float
    ) -> None:
        """Bring the multipliers into their conjugates' domains, and take the squares' tangents."""
        self.structure, self.reference, self.kept_ridge = structure, reference, kept_ridge
        self.losses: list[tuple[Loss, list[DualTerm]]] = []
        self.constant, self.gradient = structure.constant.total, Gradient()
        for block, given in zip(structure.blocks, multipliers):
            radial = [structure.is_radial(argument) for argument in block.arguments]
            a = [np.array([np.linalg.norm(x)]) if r else x for x, r in zip(given, radial)]
            terms = [
                DualTerm(*each) for each in zip(block.arguments, block.loss.project(a), radial)
            ]
            if isinstance(block.loss, Perspective):  # the terms in mu must adapt to it
                terms[1].pinned = True
            self.losses.append((block.loss, terms))
        self.tangents = [DualTerm(each.argument, each.multipliers) for each in structure.linear]
        self.free = _free_coordinates(structure, kept_ridge)
        for square in structure.other_squares:
            movable = not structure.is_indefinite and any(
                x in self.free for x in square.argument.unknowns
            )
            square = square.rooted() if movable else square
            t = square.argument.at(reference)
            term = DualTerm(square.argument, 2 * square.halved_gradient(t))
            if movable:  # as a loss, whose multipliers may move to meet the equalities
                self.losses.append((square.as_block().loss, [term]))
            else:
                self.tangents.append(term)
                self.constant -= term.a @ (square.graph.centred(t) if square.graph else t) / 2

    def minimum(self) -> tuple[float, float]:
        """The minimum over the unknowns, and what is left of the dual's equalities."""
        structure = self.structure
        charge, infeasibility = _project_onto_equalities(
            self.free, self.losses, self.tangents, self.reference
        )
        terms = [*self.tangents, *(term for _, each in self.losses for term in each)]
        value = self.constant - charge
        for term in terms:
            if not term.radial:
                term.argument.add_adjoint(term.a, self.gradient)
                value += float(np.sum(term.a * term.argument.offset.value))
        for unknown in structure.unknowns:
            loss, broken = self._minimise_over(unknown)
            value, infeasibility = value - loss, max(infeasibility, broken)
        value -= sum(loss.conjugate([term.a for term in each]) for loss, each in self.losses)
        return value - self._kernel_pca_charge(terms, value), infeasibility

    def _minimise_over(self, unknown: Unknown) -> tuple[float, float]:
        """Minus the minimum of the Lagrangian's terms in this unknown, and any infeasibility."""
        space, ridge = self.structure.spaces.get(unknown), self.structure.ridges[unknown]
        invariant = unknown in self.structure.invariant
        if invariant and unknown in self.free:
            assert space is not None  # the equalities were met only in the compact coordinates
            return 0.0 if space.is_spanned() else np.inf, 0.0
        g, lost = self.gradient.total(unknown, space), 0.0
        if self.kept_ridge < 1:  # the rest of the ridge joins the tangent
            x, share = self.reference.values[unknown], (1 - self.kept_ridge) * ridge
            g, ridge = g + share * x, self.kept_ridge * ridge
            lost = share * self.reference.norm(unknown) ** 2 if invariant else np.sum(share * x * x)
        if not invariant:
            terms = np.divide(g * g, ridge, out=np.zeros(len(g)), where=np.asarray(ridge) > 0)
            return (lost + terms.sum()) / 2, 0.0
        assert space is not None
        length = self._length_bound(unknown, g)
        left, paid = self._cancel_with_norms(unknown, length, grow=not ridge)
        if ridge:
            return (lost + left**2 / ridge) / 2, 0.0
        return paid + 2 * left * self.reference.norm(unknown), left / (length or 1)

    def _length_bound(self, w: Unknown, g: np.ndarray) -> float:
        """At least |g|. A kernel that is not stored is not computed again for a multiple of w."""
        space, x = self.structure.spaces[w], self.reference.values[w]
        same = self.reference.spaces.get(w) is space
        if isinstance(space, KernelSpace) and not space.is_stored and same and x.any():
            factor = g @ x / (x @ x)
            along = abs(factor) * np.sqrt(self.reference.norm(w) ** 2 + space.rounding(x))
            rest = np.abs(g - factor * x) @ space.lengths  # by the triangle inequality
            if rest <= 1e-10 * along:
                return float(along + rest)
        return float(np.sqrt(space.squared_norm(g) + space.rounding(g)))

    def _cancel_with_norms(self, w: Unknown, length: float, grow: bool) -> tuple[float, float]:
        """Cancel a gradient of this length with the multipliers of the terms in |w|.

        With `grow`, they may be increased. Return the length that remains, and the cost of the
        increase where the conjugates do not include it.
        """
        on_norm = [
            (loss, terms, term)
            for loss, terms in self.losses
            for term in terms
            if term.radial and term.argument.has(w)
        ]
        scales = [abs(term.argument.part.scale.value) for _, _, term in on_norm]
        length -= sum(scale * term.a.item() for scale, (_, _, term) in zip(scales, on_norm))
        for scale, (loss, terms, term) in zip(scales, on_norm if grow else []):
            if length <= 0:
                break
            if isinstance(loss, NormBound) and not terms[1].argument.parts:  # |w| <= a radius
                return 0.0, -length / scale * terms[1].argument.offset.total
            allowed = loss.project([each.a + (each is term) * length / scale for each in terms])
            # Accept the change only if it leaves this loss's other multipliers unchanged.
            if all(np.array_equal(a, p.a) for a, p in zip(allowed, terms) if p is not term):
                length -= scale * (allowed[terms.index(term)] - term.a).item()
                term.a = allowed[terms.index(term)]
        return max(length, 0.0), 0.0

    def _kernel_pca_charge(self, terms: list[DualTerm], value: float) -> float:
        """How much lower the optimum could be with the directions that kernel PCA dropped."""
        gain = 0.0
        for w, space in self.structure.spaces.items():
            if isinstance(space, PrincipalComponents):
                squares = sum(p.a @ p.a for p in terms if _through_features(p.argument, w))
                ridge = np.min(self.structure.ridges[w])
                # Without a ridge, estimate the weight of |w|^2 as the objective over |w|^2.
                weight = ridge or abs(value) / (self.reference.norm(w) ** 2 or 1)
                gain += space.factor.dropped * squares / (2 * weight) if squares else 0.0
        return gain


def _through_features(argument: Affine, w: Unknown) -> bool:
    """Whether w is multiplied by rows, or by a matrix that may have been computed from them."""
    return any(
        not part.is_plain and (not part.matrix or part.matrix.op is not Operation.SELECT)
        for part in argument.parts_in(w)
    )


# Projection onto the dual's equalities, which a solver meets only to its tolerance.

SMALL_RESIDUAL = 1e-11  # a relative residual that is not worth the iterations to reduce it
# Beside a shifted column, a residual is multiplied by the large bias. So it must end at rounding.
ALTERNATIONS, ROUNDING = 30, 1e-15
LSMR_ITERATIONS = 100  # of one sparse least-squares step


@dataclass(eq=False)
class DualTerm:
    """The term a' argument of a Lagrangian. If it is `radial`, `a` is the multiplier's length.

    `_project_onto_equalities` does not move a multiplier that is `pinned`.
    """

    argument: Affine
    a: np.ndarray
    radial: bool = False
    pinned: bool = False


# For each unknown with entries that have no ridge: those entries, or None for an invariant w.
Free = dict[Unknown, np.ndarray | None]


def _free_coordinates(structure: Structure, kept_ridge: float) -> Free:
    """The gradient of the Lagrangian must vanish along these."""
    radial = {each.part.unknown for each in structure.block_arguments if structure.is_radial(each)}
    free: Free = {}
    for unknown, ridge in structure.ridges.items():
        if kept_ridge * np.min(ridge, initial=np.inf) > 0 or unknown in radial:
            continue
        entries = np.flatnonzero(np.zeros(unknown.size) + kept_ridge * ridge <= 0)
        free[unknown] = None if unknown in structure.invariant else entries
    return free


def _project_onto_equalities(
    free: Free, losses: list[tuple[Loss, list[DualTerm]]], fixed: list[DualTerm], reference: Point
) -> tuple[float, float]:
    """Move the losses' multipliers so that the gradient vanishes in the `free` coordinates.

    Return the amount to subtract from the bound for the residual, and the relative residual.
    """
    moving = [(loss, p) for loss, terms in losses for p in terms if _touches(p, free)]
    fixed = [term for term in fixed if _touches(term, free)]
    if not moving and not fixed:
        return 0.0, 0.0
    terms = [term for _, term in moving] + fixed
    blocks = list(_columns([term.argument for term in terms], free, reference))
    ends = [(p.a, p.a) if p.pinned else loss.bounds(len(p.a)) for loss, p in moving]
    low, high = np.hstack(ends + [(p.a, p.a) for p in fixed])

    def assign(a: np.ndarray) -> np.ndarray:
        """Give the terms these multipliers, each brought into the domain of its loss."""
        for term, part in zip(terms, np.split(a, np.cumsum([len(term.a) for term in terms]))):
            term.a = part
        for loss, each in losses:
            for term, part in zip(each, loss.project([term.a for term in each])):
                term.a = part
        return np.concatenate([term.a for term in terms])

    a = np.concatenate([term.a for term in terms])
    # The residual is a distance between multipliers, so the columns' scales do not affect it.
    if is_small((len(a), blocks[0].shape[1])) or not any(map(sparse.issparse, blocks)):
        F = np.vstack([dense(block) for block in blocks])
        lengths = np.linalg.norm(F, axis=0)
        if len(lengths) == 1 and 0 < lengths[0] < np.inf:  # one bias, the usual case
            E = F / lengths
        else:
            E = orthonormal(F, np.zeros(len(lengths)), lengths)[0]
        residual = np.inf
        for _ in range(ALTERNATIONS):  # a simplex or a ball undoes a part of each step
            a, before = assign(project(a, low, high, E)), residual
            residual = float(np.linalg.norm(a @ E))
            if not ROUNDING * np.linalg.norm(a) < residual < 0.8 * before:
                break
    else:
        S = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
        distance = Elimination(S).distance
        residual = distance(a)
        while residual > SMALL_RESIDUAL * np.linalg.norm(a):
            moved = assign(_sparse_step(a, low, high, S))
            smaller = distance(moved)
            if not smaller < residual / 2:
                a = assign(a)  # the step is taken back
                residual = distance(a)
                break
            a, residual = moved, smaller
        if residual > SMALL_RESIDUAL * np.linalg.norm(a):
            # `distance` overestimates where the pivots are small beside their columns. By the
            # triangle inequality, a path through any other point is an upper bound too.
            unlimited = np.full(len(a), np.inf)
            nearer = _sparse_step(a, -unlimited, unlimited, S)
            residual = min(residual, float(np.linalg.norm(a - nearer)) + distance(nearer))
    outputs = np.concatenate([term.argument.at(reference) for term in terms])
    offsets = np.concatenate([p.argument.offsets for p in terms])
    # An offset that is far from binding, such as a cap of 1e9, says nothing about the optimum.
    binding = np.abs(a) > 1e-9 * max_norm(a)
    scale = np.linalg.norm(outputs - offsets) + np.linalg.norm(offsets[binding])
    return residual * float(scale), residual / (float(np.linalg.norm(a)) or 1.0)


def _touches(term: DualTerm, free: Free) -> bool:
    return not term.radial and any(part.unknown in free for part in term.argument.parts)


def _columns(arguments: list[Affine], free: Free, reference: Point) -> Iterator[Matrix]:
    """The coefficient of the free coordinates in each. It is sparse if it is wide and not full."""
    features = {
        x: space.compact.matrix if free[x] is None else space.plain.matrix
        for x, space in reference.spaces.items()
        if x in free
    }
    widths = [features[x].shape[1] if each is None else len(each) for x, each in free.items()]
    spans, width = dict(zip(free, spans_of(widths))), sum(widths)
    for argument in arguments:
        pieces = []
        for part in (each for each in argument.parts if each.unknown in free):
            matrix, entries = part.coefficient(features.get(part.unknown)), free[part.unknown]
            if entries is not None and len(entries) < part.unknown.size:
                matrix = (matrix.tocsr() if sparse.issparse(matrix) else matrix)[:, entries]
            pieces.append((spans[part.unknown], matrix))
        filled = sum(matrix.shape[1] for _, matrix in pieces if not sparse.issparse(matrix))
        if width > filled + FEW:
            yield in_columns(pieces, (argument.size, width))
            continue
        total = np.zeros((argument.size, width))
        for span, matrix in pieces:
            total[:, span] += dense(matrix)
        yield total


def _root_of_room(a: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A step is weighted by the distance to the nearer bound, so an entry at a bound stays."""
    room = np.minimum(np.minimum(a - low, high - a), max_norm(a) or 1.0)
    return np.sqrt(room + 1e-9 * (room.max() or 1.0) * (low < high))


def _sparse_step(
    a: np.ndarray, low: np.ndarray, high: np.ndarray, F: sparse.csr_array
) -> np.ndarray:
    """A point of the box that is near `a`, and nearer to F'a = 0."""
    root = _root_of_room(np.clip(a, low, high), low, high)
    weighted = sparse.diags_array(root) @ F
    lengths = norm(weighted, axis=0)
    inverse = 1 / np.where(lengths > 0, lengths, np.inf)
    equations = (weighted @ sparse.diags_array(inverse)).T
    step = lsmr(equations, -inverse * (a @ F), atol=1e-8, btol=1e-8, maxiter=LSMR_ITERATIONS)[0]
    return np.clip(a + root * step, low, high)


def project(a: np.ndarray, low: np.ndarray, high: np.ndarray, E: np.ndarray) -> np.ndarray:
    """A point near `a` with low <= a <= high exactly, and E'a = 0 to rounding if it can be."""
    a = np.clip(a, low, high)
    for _ in range(8 if E.size and all_finite(a) else 0):
        residual = -a @ E
        if np.linalg.norm(residual) <= 1e-15 * np.linalg.norm(a) * np.sqrt(len(residual)):
            break
        root = _root_of_room(a, low, high)
        step = np.linalg.lstsq(E.T * root, residual, rcond=1e-12)[0]
        a = np.clip(a + root * step, low, high)
    return a
