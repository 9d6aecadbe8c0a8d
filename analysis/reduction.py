"""Eliminate the unknowns from an explicit structure, which leaves the numbers of its dual."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..errors import SolveError
from ..geometry.whitening import SINGULAR_CUTOFF, Whitening, whitening
from .explicit import Values
from .hessian import Quadratic, at_zero, grouped, quadratic
from .structure import Structure
from .unknowns import spans_of, unstacked

UNBOUNDED = (
    "The primal is unbounded below: some variable lowers the objective and nothing penalises or "
    "bounds it. Check the signs of its linear terms, or add a ridge."
)
# For each block, the multipliers of each of its arguments.
Multipliers = list[list[np.ndarray]]


class Group(NamedTuple):
    """Unknowns that share quadratic terms: x = W z + N nu, and the terms are |z|^2 / 2 + h'z."""

    quadratic: Quadratic
    whitening: Whitening
    h: np.ndarray


class Band(NamedTuple):
    """One argument's place among the multipliers, and its whitened matrix for each group."""

    span: slice
    Z: dict[int, np.ndarray]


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

    def pull(self, a: np.ndarray) -> list[np.ndarray]:
        """h + Z'a for each group, which is -z at the optimum."""
        totals = [group.h.copy() for group in self.groups]
        for span, Z in self.bands:
            for k, matrix in Z.items():
                totals[k] += a[span] @ matrix
        return totals

    def by_block(self, a: np.ndarray) -> Multipliers:
        bands = iter(self.bands)
        return [[a[next(bands).span] for _ in block.arguments] for block in self.structure.blocks]

    def recover(self, z: Sequence[np.ndarray], nu: np.ndarray) -> Values:
        """`nu` multiplies E'a - e in the Lagrangian of the maximum."""
        free = self.to_null @ (nu - sum(share @ z[k] for k, share in self.removed.items()))
        values: Values = {}
        for (terms, white, _), each in zip(self.groups, z):
            mine, free = free[: white.null.shape[1]], free[white.null.shape[1] :]
            values |= unstacked(white.restore(each) + white.null @ mine, terms.unknowns)
        return values


def reduce(structure: Structure) -> Reduction:
    constant, gradient = at_zero(structure)
    groups, pulls = [], []
    for unknowns in grouped(structure.unknowns, structure.squares):
        terms = quadratic(unknowns, structure, gradient)
        white, pull = whitening(terms.diagonal, terms.factors, terms.full), terms.gradient
        h = white.whiten(pull[None, :])[0] if pull.any() else np.zeros(white.rank)
        groups.append(Group(terms, white, h))
        # Without a linear term, the slope along a null direction is zero but for rounding.
        sloped = any(each.argument.has(x) for each in structure.linear for x in unknowns)
        pulls.append(pull @ white.null * (sloped or structure.is_indefinite))
    arguments = [argument for block in structure.blocks for argument in block.arguments]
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
        bands.append(Band(span, Z))
    E, e, to_null, unmet = orthonormal(unpenalised, -slopes, scales)
    if unmet > 1e-7 * max(np.abs(slopes).max(initial=0), 1):
        raise SolveError(UNBOUNDED)
    removed = {}
    for k, group in enumerate(groups):
        share = _remove(bands, k, E)
        if share is not None:
            removed[k], groups[k] = share, group._replace(h=group.h + e @ share)
    return Reduction(structure, groups, bands, constant, f, E, e, to_null, removed)


def _remove(bands: list[Band], k: int, E: np.ndarray) -> np.ndarray | None:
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
    if E.size:
        U, s, Vt = linalg.svd(E / scales, full_matrices=False, lapack_driver="gesvd")
        kept = s > SINGULAR_CUTOFF
        U, s, Vt = U[:, kept], s[kept], Vt[kept]
    else:
        U, s, Vt = np.zeros((len(E), 0)), np.zeros(0), np.zeros((0, len(e)))
    within = Vt @ (e / scales)
    unmet = float(np.abs(e - scales * (within @ Vt)).max(initial=0))
    return U, within / s, Vt.T / s / scales[:, None], unmet
