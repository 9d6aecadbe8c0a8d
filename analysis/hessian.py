"""The quadratic part of an explicit structure, for each group of unknowns that it joins."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..geometry.kernels import Matrix, dense
from ..geometry.whitening import diagonal_of, whitening
from .blocks import Term, unknowns_of
from .losses.coefficients import ZERO
from .structure import Structure
from .unknowns import Gradient, Unknown, places_of


class Quadratic(NamedTuple):
    """x'Sx / 2 + gradient'x, with S = diag(diagonal) + the U'U of `factors` + the `full` ones."""

    unknowns: list[Unknown]
    diagonal: np.ndarray
    factors: list[np.ndarray]
    full: list[Matrix]
    gradient: np.ndarray

    def matrix(self) -> np.ndarray:
        return sum([*(U.T @ U for U in self.factors), *self.full], np.diag(self.diagonal))


def grouped(unknowns: list[Unknown], terms: Iterable[Term]) -> list[list[Unknown]]:
    """The unknowns, joined wherever a term holds more than one."""
    leader = {unknown: k for k, unknown in enumerate(unknowns)}
    for term in terms:
        joined = {leader[unknown] for unknown in unknowns_of(term)}
        if len(joined) > 1:
            leader = {x: min(joined) if k in joined else k for x, k in leader.items()}
    groups: dict[int, list[Unknown]] = {}
    for unknown in unknowns:
        groups.setdefault(leader[unknown], []).append(unknown)
    return list(groups.values())


def at_zero(structure: Structure) -> tuple[float, Gradient]:
    """The value and the gradient of the constant, linear and quadratic terms at zero."""
    value, gradient = float(np.sum(structure.constant.value)), Gradient()
    for each in structure.linear:
        each.argument.add_adjoint(each.multipliers, gradient)
    for square in structure.squares:
        if square.argument.offset is not ZERO:
            t = np.zeros(square.argument.size) + square.argument.offset.value
            value += square.value(t)
            square.argument.add_adjoint(2 * square.halved_gradient(t), gradient)
    return value, gradient


def quadratic(unknowns: list[Unknown], structure: Structure, gradient: Gradient) -> Quadratic:
    """For a list of unknowns that no square joins to others."""
    span, size = places_of(unknowns), sum(x.size for x in unknowns)
    diagonal, factors, full = np.zeros(size), [], []
    for square in structure.squares:
        argument, twice = square.argument, 2 * square.weight.value
        if span.keys().isdisjoint(argument.unknowns):
            continue
        part = argument.parts[0]
        plain = len(argument.parts) == 1 and part.matrix is None
        middle: float | np.ndarray | None = 1.0 if square.matrix is None else None
        if square.matrix is not None and plain:
            middle = diagonal_of(square.matrix.value)
        positive = square.weight.lowest >= 0
        if plain and middle is not None and positive:
            diagonal[span[part.unknown]] += twice * middle * part.scale.value**2
        elif square.graph is not None:
            full.append(twice * square.graph.form(argument.columns(unknowns)))
        elif square.matrix is not None and plain and part.scale.is_scalar:
            full.append(np.zeros((size, size)))
            own = span[part.unknown]
            full[-1][own, own] = twice * part.scale.value**2 * dense(square.matrix.value)
        else:
            F = square.rooted().argument.columns(unknowns)
            if not positive:
                full.append(F.T @ (F * np.reshape(twice, (-1, 1))))
            else:
                factors.append(F if np.all(twice == 1) else F * np.reshape(twice**0.5, (-1, 1)))
    pull = np.concatenate([gradient.total(x, None) for x in unknowns])
    return Quadratic(unknowns, diagonal, factors, full, pull)


def kept_ridge(structure: Structure) -> float:
    """For an indefinite structure, the share of its ridges without which it is still convex.

    It raises `NotConvex` if the whole is not.
    """
    share = 1.0
    for unknowns in grouped(structure.unknowns, structure.squares):
        found = quadratic(unknowns, structure, Gradient())
        S = found.matrix()
        # A full matrix sends a singular or indefinite S to the test of its eigenvalues.
        white = whitening(np.zeros(len(S)), full=[S], strict=True)
        W = white.whiten(np.eye(len(S)))
        D = np.concatenate([np.zeros(x.size) + structure.ridges[x] for x in unknowns])
        if np.any(D @ white.null**2 > 1e-9 * D.max() * np.sum(white.null**2, axis=0)):
            share = 0.0
        if W.size and D.any():
            share = min(share, 1 / linalg.eigvalsh(W.T @ (D[:, None] * W))[-1])
    return share * (1 - 1e-9)
