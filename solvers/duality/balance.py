"""Move multipliers onto the dual's equalities, which a solver meets only to its tolerance."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr, norm

from ...analysis.affine import Affine
from ...analysis.elimination import FEW, Elimination, is_small
from ...analysis.losses.base import Loss
from ...analysis.reduction import orthonormal
from ...analysis.structure import Structure
from ...analysis.unknowns import Point, Unknown
from ...geometry.kernels import Matrix, dense

SMALL_RESIDUAL = 1e-11  # a relative residual that is not worth the iterations to reduce it
LSMR_ITERATIONS = 100  # of one sparse least-squares step


@dataclass(eq=False)
class DualTerm:
    """The term a' argument of a Lagrangian. If it is `radial`, `a` is the multiplier's length.

    `project_onto_equalities` does not move a multiplier that is `pinned`.
    """

    argument: Affine
    a: np.ndarray
    radial: bool = False
    pinned: bool = False


# For each unknown with entries that have no ridge: those entries, or None for an invariant w.
Free = dict[Unknown, np.ndarray | None]


def free_coordinates(structure: Structure, kept_ridge: float) -> Free:
    """The gradient of the Lagrangian must vanish along these."""
    arguments = [argument for block in structure.blocks for argument in block.arguments]
    radial = {each.parts[0].unknown for each in arguments if structure.is_radial(each)}
    free: Free = {}
    for unknown, ridge in structure.ridges.items():
        if kept_ridge * np.min(ridge, initial=np.inf) > 0 or unknown in radial:
            continue
        entries = np.flatnonzero(np.zeros(unknown.size) + kept_ridge * ridge <= 0)
        free[unknown] = None if unknown in structure.invariant else entries
    return free


def project_onto_equalities(
    free: Free, losses: list[tuple[Loss, list[DualTerm]]], fixed: list[DualTerm], reference: Point
) -> tuple[float, float]:
    """Move the losses' multipliers so that the gradient vanishes in the `free` coordinates.

    Return the amount to subtract from the bound for the residual, and the relative residual.
    """
    if not free:
        return 0.0, 0.0
    moving = [(loss, p) for loss, terms in losses for p in terms if _touches(p, free)]
    fixed = [term for term in fixed if _touches(term, free)]
    if not moving and not fixed:
        return 0.0, 0.0
    terms = [term for _, term in moving] + fixed
    blocks = [_columns(term.argument, free, reference) for term in terms]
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
        a = assign(project(a, low, high, E))
        residual = float(np.linalg.norm(a @ E))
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
    offsets = np.concatenate([np.zeros(len(p.a)) + p.argument.offset.value for p in terms])
    # An offset that is far from binding, such as a cap of 1e9, says nothing about the optimum.
    binding = np.abs(a) > 1e-9 * np.abs(a).max()
    scale = np.linalg.norm(outputs - offsets) + np.linalg.norm(offsets[binding])
    return residual * float(scale), residual / (float(np.linalg.norm(a)) or 1.0)


def _touches(term: DualTerm, free: Free) -> bool:
    return not term.radial and any(part.unknown in free for part in term.argument.parts)


def _columns(argument: Affine, free: Free, reference: Point) -> Matrix:
    """The coefficient of the free coordinates. It is sparse if it is wide and any piece is."""
    found = []
    for unknown, entries in free.items():
        space = reference.spaces.get(unknown)
        features: Matrix = None
        if space is not None:
            features = space.compact.Phi if entries is None else space.plain.matrix
        width = len(entries) if entries is not None else features.shape[1]
        pieces = [p.coefficient(features) for p in argument.parts if p.unknown is unknown]
        if not pieces:
            found.append((np.zeros if width <= FEW else sparse.csr_array)((argument.size, width)))
            continue
        total = sum(pieces[1:], pieces[0])
        total = sparse.csr_array(total) if sparse.issparse(total) else np.asarray(total)
        found.append(total if entries is None or width == unknown.size else total[:, entries])
    if sum(each.shape[1] for each in found) <= FEW or not any(map(sparse.issparse, found)):
        return np.hstack([dense(each) for each in found])
    return sparse.hstack([sparse.csr_array(each) for each in found], format="csr")


def _root_of_room(a: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A step is weighted by the distance to the nearer bound, so an entry at a bound stays."""
    room = np.minimum(np.minimum(a - low, high - a), np.abs(a).max() or 1.0)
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
    for _ in range(8 if E.size and np.isfinite(a).all() else 0):
        residual = -a @ E
        if np.linalg.norm(residual) <= 1e-15 * np.linalg.norm(a) * np.sqrt(len(residual)):
            break
        root = _root_of_room(a, low, high)
        step = np.linalg.lstsq(E.T * root, residual, rcond=1e-12)[0]
        a = np.clip(a + root * step, low, high)
    return a
