"""Eliminate the primal variables from a structure, which leaves the numbers of its dual."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import linalg

from ...errors import SolveError
from ...geometry.kernels import dense
from ...geometry.whitening import Whitening, diagonal_of, whitening
from .blocks import Block, box
from .known import HALF, ZERO
from .structure import Structure, is_quadratic
from .terms import Square

UNBOUNDED = (
    "The primal is unbounded below: some variable lowers the objective and nothing penalises or "
    "bounds it. Check the signs of its linear terms, or add a ridge."
)


class Group(NamedTuple):
    """Variables that share quadratic terms: x = W z + N nu, and the terms are |z|^2 / 2 + h'z."""

    variables: list[cp.Variable]
    whitening: Whitening
    h: np.ndarray


class Rows(NamedTuple):
    """One block's place among the multipliers, and its whitened matrix for each group."""

    block: Block
    span: slice
    Z: dict[int, np.ndarray]


@dataclass(frozen=True)
class Reduction:
    """maximise  constant + f'a - curvature'a^2 / 2 - epsilon'|a| - |h + Z'a|^2 / 2
    subject to  low <= a <= high  and  E'a = e.

    Each unpenalised direction gives a column of E, and these are orthonormal.
    """

    structure: Structure
    groups: list[Group]
    rows: list[Rows]
    constant: float
    f: np.ndarray
    low: np.ndarray
    high: np.ndarray
    curvature: np.ndarray
    epsilon: np.ndarray
    E: np.ndarray
    e: np.ndarray
    to_null: np.ndarray  # from the multipliers of E'a = e to the groups' nu

    def pull(self, a: np.ndarray) -> list[np.ndarray]:
        """h + Z'a for each group, which is -z at the optimum."""
        totals = [group.h.copy() for group in self.groups]
        for _, span, Z in self.rows:
            for k, matrix in Z.items():
                totals[k] += a[span] @ matrix
        return totals

    def value(self, a: np.ndarray) -> float:
        separable = a @ (self.f - self.curvature * a / 2) - self.epsilon @ np.abs(a)
        return float(self.constant + separable - sum(z @ z for z in self.pull(a)) / 2)

    def recover(self, z: Sequence[np.ndarray], nu: np.ndarray) -> None:
        """Set the primal variables. `nu` multiplies E'a - e in the Lagrangian of the maximum."""
        free = self.to_null @ nu
        for (variables, white, _), each in zip(self.groups, z):
            mine, free = free[: white.null.shape[1]], free[white.null.shape[1] :]
            x = white.restore(each) + white.null @ mine
            for variable in variables:
                variable.save_value(x[: variable.size].reshape(variable.shape))
                x = x[variable.size :]
        self.structure.complete()


def grouped(variables: list[cp.Variable], squares: list[Square]) -> list[list[cp.Variable]]:
    """The variables, joined wherever a square holds more than one."""
    leader = {variable.id: variable.id for variable in variables}
    for square in squares:
        joined = {leader[variable.id] for variable in square.argument.variables}
        if len(joined) > 1:
            leader = {k: min(joined) if v in joined else v for k, v in leader.items()}
    groups: dict[int, list[cp.Variable]] = {}
    for variable in variables:
        groups.setdefault(leader[variable.id], []).append(variable)
    return list(groups.values())


def reduce(structure: Structure, fold: bool) -> Reduction:
    """With `fold`, squared losses join the quadratic part and get no multipliers."""
    squares, blocks = list(structure.squares), []
    for block in structure.blocks:
        if fold and is_quadratic(block):
            squares.append(Square(HALF * block.curvature.inverse(), block.argument))
        else:
            blocks.append(block)
    constant = float(np.sum(structure.constant.value))
    for weight, argument, *_ in squares:
        if argument.offset is not ZERO:
            constant += (weight * argument.offset).dot(argument.offset, argument.size).value
    groups, pulls = [], []
    for variables in grouped(structure.variables, squares):
        white, gradient = _quadratic(variables, squares, structure)
        h = white.whiten(gradient[None, :])[0] if gradient.any() else np.zeros(white.rank)
        groups.append(Group(variables, white, h))
        pulls.append(gradient @ white.null)
    edges = np.cumsum([0] + [block.argument.size for block in blocks])
    null_edges = np.cumsum([0] + [len(pull) for pull in pulls])
    f, table = np.empty(edges[-1]), np.empty((4, edges[-1]))
    unpenalised, rows = np.zeros((edges[-1], null_edges[-1])), []
    for block, start, stop in zip(blocks, edges, edges[1:]):
        span, Z = slice(start, stop), {}
        f[span], table[:, span] = block.argument.offset.value, box(block)
        for k, (variables, white, _) in enumerate(groups):
            if any(block.argument.has(variable) for variable in variables):
                F = block.argument.columns(variables)
                unpenalised[span, null_edges[k] : null_edges[k + 1]] = F @ white.null
                if white.rank:
                    Z[k] = white.whiten(F)
        rows.append(Rows(block, span, Z))
    E, e, to_null = _orthonormal(unpenalised, -np.concatenate([np.zeros(0), *pulls]))
    low, high, curvature, epsilon = table
    return Reduction(
        structure, groups, rows, constant, f, low, high, curvature, epsilon, E, e, to_null
    )


def _quadratic(
    variables: list[cp.Variable], squares: list[Square], structure: Structure
) -> tuple[Whitening, np.ndarray]:
    """The whitened Hessian of one group, and its gradient at zero."""
    edges = np.cumsum([0] + [variable.size for variable in variables])
    span = {x.id: slice(start, stop) for x, start, stop in zip(variables, edges, edges[1:])}
    diagonal, gradient, factors, full = np.zeros(edges[-1]), np.zeros(edges[-1]), [], []
    for cost, variable in structure.linear:
        if variable.id in span:
            gradient[span[variable.id]] += cost.value
    for weight, argument, matrix, _ in squares:
        if not argument.parts or argument.parts[0].variable.id not in span:
            continue
        part, twice = argument.parts[0], 2 * weight.value
        if argument.offset is not ZERO:
            for each in argument.parts:
                pull = each.transposed_times(weight * argument.offset, argument.size)
                gradient[span[each.variable.id]] += 2 * pull.value
        plain = len(argument.parts) == 1 and part.matrix is None
        middle = 1.0 if matrix is None else diagonal_of(matrix.value)
        if plain and middle is not None:
            diagonal[span[part.variable.id]] += twice * middle * part.scale.value**2
        elif middle is not None:
            roots = np.sqrt(np.maximum(twice * middle, 0))
            F = argument.columns(variables)
            factors.append(F if np.all(roots == 1) else F * np.reshape(roots, (-1, 1)))
        elif matrix is not None and plain and len(variables) == 1 and part.scale.is_scalar:
            full.append(twice * part.scale.value**2 * dense(matrix.value))
        elif matrix is not None:
            F = argument.columns(variables)
            full.append(twice * F.T @ (matrix.value @ F))
    return whitening(diagonal, factors, full), gradient


def _orthonormal(E: np.ndarray, e: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """E'a = e without its redundant equations, which would stall a solver."""
    if E.size:
        U, s, Vt = linalg.svd(E, full_matrices=False, lapack_driver="gesvd")
        kept = s > 1e-11 * max(s[0], 1)
        U, s, Vt = U[:, kept], s[kept], Vt[kept]
    else:
        U, s, Vt = np.zeros((len(E), 0)), np.zeros(0), np.zeros((0, len(e)))
    if len(e) and np.abs(e - Vt.T @ (Vt @ e)).max() > 1e-7 * max(np.abs(e).max(), 1):
        raise SolveError(UNBOUNDED)
    return U, Vt @ e / s, Vt.T / s
