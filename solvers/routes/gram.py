"""The Gram route: the dual of a rotation-invariant primal, with Gram matrices and no features.

    minimise  sum of (ridge |w|^2 + f'Lf) / 2  +  |Sw + ...|^2 / 2  +  losses(Tw + ...)

Each w has the inner products H = (ridge I + K L)^-1 K. The dual's Hessian is THT' - V'V, where
V = C^-1 SHT' and CC' = I + SHS'. The other unknowns, such as biases, are few, and are eliminated
last. The stack is the vector of the losses' arguments, followed by those of the squares.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, blas, lapack

from ...analysis.affine import Point, Unknown, unstacked
from ...analysis.losses import NormBound
from ...analysis.reduction import grouped, is_own_graph, orthonormal, with_positive_squares
from ...analysis.structure import Structure
from ...geometry.factorisations import any_root, diagonal_of, whitening
from ...geometry.memory import LANDMARKS, require_memory
from ...geometry.spaces import Deformed, KernelSpace, Space
from ..algorithms.dense import cone, dense_answers
from ..algorithms.matrix_free import RowwiseHessian, row_ascent, working_sets
from ..algorithms.newton import newton
from ..algorithms.qp import QP, Answer, FactoredHessian
from ..problem import Attempt, ConvexProblem, Settings
from .stack import Stack, as_loss, is_smooth, linear_loss, output_map

SMALL = 1200  # multipliers, up to which a dual is quick to solve however few the features are
WHOLE_UP_TO = 500  # multipliers, above which working sets are quicker where they can be used
SHARED = 2  # multipliers per row, from which it is quicker to sweep the rows
SWEPT_UP_TO = 2**25  # entries of the Gram matrices, which that sweep holds whole
TALL = 3  # multipliers per feature, above which the features are the smaller description

_Block = tuple[np.ndarray, np.ndarray]  # places in the stack, and a square matrix on them


class GramRoute:
    """Kernels and wide views whose w has a ridge and is invariant under rotation."""

    name = "gram"

    def refusal(self, problem: ConvexProblem) -> str | None:
        structure = problem.structure
        losses = structure.is_quadratic or is_smooth(structure) or _is_one_cone(structure)
        if losses and _is_wide(structure) and _has_gram_dual(with_positive_squares(structure)):
            return None
        return "takes a primal with a ridge on each kernel's or wide view's w"

    def attempts(self, problem: ConvexProblem) -> Iterator[Attempt]:
        dual = GramDual(with_positive_squares(problem.structure))
        for answer in _answers(dual, problem):
            if answer.is_finite:
                multipliers = dual.losses.by_block(answer.a)[: len(dual.structure.blocks)]
                yield Attempt("fast", dual.point(answer.a, answer.nu), multipliers)


def _is_one_cone(structure: Structure) -> bool:
    """Whether the only block bounds one Euclidean norm of outputs, and all have a ridge."""
    if len(structure.blocks) != 1 or structure.linear:
        return False
    loss, arguments = structure.blocks[0].loss, structure.blocks[0].arguments
    if not isinstance(loss, NormBound) or loss.p != 2 or arguments[1].size != 1:
        return False
    has_ridges = all(np.all(ridge > 0) for ridge in structure.ridges.values())
    return has_ridges and loss.groups is None and not any(map(structure.is_radial, arguments))


def _is_wide(structure: Structure) -> bool:
    """Whether the Gram matrices are no larger than the features, nor the dual much larger."""
    spaces = structure.spaces.values()
    if not any(isinstance(space, KernelSpace) or space.size >= space.n_rows for space in spaces):
        return False
    return structure.n_multipliers <= max(TALL * sum(s.n_rows for s in spaces), SMALL)


def _answers(dual: GramDual, problem: ConvexProblem) -> Iterator[Answer]:
    """Choose the algorithm by the kind of the losses and the size of the dual."""
    structure, tol, report = dual.structure, problem.settings.tol, problem.settings.report
    qp = QP(dual, dual.f, dual.E, np.zeros(dual.E.shape[1]), dual.constant)
    if not dual.size:
        yield Answer(np.zeros(0), qp.e)
    elif _is_one_cone(structure):
        yield from cone(QP(dual.block(), *qp[1:]))
    elif not structure.is_quadratic:
        # A root of Q serves as the features. It has no more columns than there are multipliers.
        root = FactoredHessian.of(any_root(dual.block()))
        yield from newton(QP(root, *qp[1:]), dual.losses.smooth_losses(), tol, report)
    else:
        box = dual.losses.box()
        start = problem.warm_start.start(qp, box)
        is_large = dual.size > (WHOLE_UP_TO if len(qp.e) == 1 else SMALL)
        if dual.Q is None and is_large and len(qp.e) < 10:
            answers = _large_answers(qp, box, problem.settings, start)
        else:
            answers = dense_answers(QP(dual.block(), *qp[1:]), box, tol, start)
        yield from problem.warm_start.recorded(box, answers)


def _large_answers(
    qp: QP[GramDual], box: np.ndarray, settings: Settings, start: Answer | None
) -> Iterator[Answer]:
    """By working sets, after sweeps of the training rows if each row has several multipliers."""
    hessian = None if len(qp.e) else qp.Q.by_rows(np.flatnonzero(box[0] < box[1]))
    if hessian is not None:
        start = yield from row_ascent(qp, hessian, box, settings.tol, settings.report, start)
    yield from working_sets(qp, box, settings.tol, settings.report, start)


# The dual, and the way back from its multipliers to the planes.


class _Squares(NamedTuple):
    """The squares of one group of unknowns. `own` and `losses` are places in the stack."""

    own: np.ndarray
    losses: np.ndarray
    C: np.ndarray
    V: np.ndarray
    Z: np.ndarray  # C^-1 times their columns for the other unknowns, and then their offsets


def _has_gram_dual(structure: Structure) -> bool:
    """Whether every w is invariant and has a ridge, and each graph acts on one w alone."""
    vectors = [x for x in structure.unknowns if x.space is not None]
    graphs = [square for square in structure.squares if square.graph is not None]
    if not vectors or structure.is_indefinite or not all(map(is_own_graph, graphs)):
        return False
    owners = {(square.argument.parts[0].unknown, square.graph) for square in graphs}
    if len(owners) > len({w for w, _ in owners}):
        return False
    return all(w in structure.invariant and structure.ridges[w] > 0 for w in vectors)


class GramDual:
    """maximise  constant + f'a - a'Qa / 2 - (the blocks' conjugates)  subject to  E'a = 0.

    The linear terms are one more argument, whose multiplier is fixed at 1. Without squares Q is not
    formed here, and `block` and `times` give what is needed of it.
    """

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.vectors = [x for x in structure.unknowns if x.space is not None]
        self.others = [x for x in structure.unknowns if x.space is None]
        self.kernels = {w: _kernel(structure, w) for w in self.vectors}
        self.losses = Stack(structure.blocks + linear_loss(structure))
        self.size = self.losses.size  # the multipliers of the dual
        squares = [s for s in structure.squares if not s.is_ridge and s.graph is None]
        self.stack = Stack([*self.losses.blocks, *map(as_loss, squares)])
        self.maps = {w: output_map(self.stack, w) for w in self.vectors}
        self.Q: np.ndarray | None = None
        self.squares: list[_Squares] = []
        height = self.stack.size
        require_memory(6 * height * sum(x.size for x in self.others), height, LANDMARKS)
        columns = np.column_stack([self.stack.columns(self.others), self.stack.offsets()])
        spans = list(zip(squares, self.stack.spans[len(self.losses.spans) :]))
        for group in grouped(structure.unknowns, squares) if squares else []:
            own = [span for s, span in spans if any(map(s.argument.has, group))]
            self._eliminate_squares([w for w in group if w.space is not None], own, columns)
        self._eliminate_others(columns[: self.size])

    def _inner_products(self, w: Unknown, chosen: np.ndarray | None = None) -> _Block:
        """THT' for one w, on the `chosen` entries of the stack that hold it."""
        found = self.maps[w] if chosen is None else self.maps[w].among(chosen)
        found = found._replace(weights=found.weights / np.sqrt(self.structure.ridges[w]))
        return found.places, found.inner_products(self.kernels[w].gram)

    def _eliminate_squares(
        self, vectors: list[Unknown], spans: list[slice], columns: np.ndarray
    ) -> None:
        """Add THT' - V'V of one group to Q. `spans` are the places of its squares."""
        reached = (self.maps[w].places for w in vectors)
        places = np.unique(np.r_[(slice(0), *spans, *reached)])
        needed = (1 + len(vectors[:2])) * len(places) ** 2 + 2 * self.size**2
        require_memory(needed, self.structure.spaces[self.vectors[0]].n_rows, LANDMARKS)
        if self.Q is None:
            self.Q = np.zeros((self.size, self.size))
        H = _summed([self._inner_products(w) for w in vectors], places)
        count = int(np.searchsorted(places, self.size))
        losses, own, block = places[:count], places[count:], H[:count, :count]
        if len(own):
            system = H[count:, count:].copy()
            system.flat[:: len(own) + 1] += 1
            C, failed = lapack.dpotrf(system.T, lower=1, overwrite_a=1, clean=0)
            if failed:
                raise LinAlgError("The kernel is too badly scaled for its Gram matrix.")
            sides = np.concatenate([H[count:, :count], columns[own]], axis=1)
            solved = blas.dtrsm(1.0, C, sides.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
            V = solved[:, :count]
            self.squares.append(_Squares(own, losses, C, V, solved[:, count:]))
            block -= V.T @ V
        _add_block(self.Q, losses, block)

    def _eliminate_others(self, columns: np.ndarray) -> None:
        """Penalised directions add YY' to Q, and each of the others gives an equality."""
        ridges = [np.full(x.size, self.structure.ridges[x], float) for x in self.others]
        ridge, scales = np.concatenate([np.zeros(0), *ridges]), np.abs(columns[:, :-1]).sum(axis=0)
        for each in self.squares:
            columns[each.losses] -= each.V.T @ each.Z
        Z = np.concatenate([columns[:0], *(each.Z for each in self.squares)])
        F, products = columns[:, :-1], Z.T @ Z
        diagonal = diagonal_of(products[:-1, :-1])
        white = whitening(ridge, [Z[:, :-1]]) if diagonal is None else whitening(ridge + diagonal)
        self.white, self.Y, self.h = white, white.whiten(F), white.whiten(products[-1:, :-1])[0]
        self.f = columns[:, -1] - self.Y @ self.h
        self.constant = float(np.sum(self.structure.constant.value))
        self.constant += (products[-1, -1] - self.h @ self.h) / 2
        self.E, self.to_null = np.zeros((self.size, 0)), white.null
        if white.null.size:
            none = np.zeros(white.null.shape[1])
            self.E, _, back, _ = orthonormal(F @ white.null, none, scales @ np.abs(white.null))
            self.to_null = white.null @ back
        if self.Q is not None and self.Y.size:
            self.Q += np.dot(self.Y, self.Y.T.copy())

    def block(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """Q, or without squares its block on the `chosen` multipliers, in ascending order."""
        if self.Q is not None:
            return self.Q
        Y = self.Y if chosen is None else self.Y[chosen]
        require_memory((1 + len(self.vectors)) * len(Y) ** 2, len(Y), LANDMARKS)
        Q = _summed([self._inner_products(w, chosen) for w in self.vectors], np.arange(len(Y)))
        if Y.size:
            Q += Y @ Y.T
        return np.ascontiguousarray(Q)

    def times(self, a: np.ndarray) -> np.ndarray:
        """Qa, where there are no squares."""
        total = self.Y @ (a @ self.Y)
        for w, each in self.maps.items():
            total[each.places] -= each.times(self.structure.spaces[w].outputs(self._vector(w, a)))
        return total

    def by_rows(self, movable: np.ndarray) -> RowwiseHessian | None:
        """Q on the `movable` multipliers, if each belongs to one training row, and a row to many.

        It is None if a graph deforms a kernel, or if the Gram matrices are too large to hold.
        """
        spaces = list(dict.fromkeys(self.structure.spaces.values()))
        n_rows = spaces[0].n_rows
        if len(movable) < SHARED * n_rows or len(spaces) * n_rows**2 > SWEPT_UP_TO:
            return None
        rows, weights = np.full(len(movable), -1), np.zeros((len(movable), len(self.vectors)))
        for k, (w, each) in enumerate(self.maps.items()):
            found = each.among(movable)
            if found.weights.ndim == 2 or isinstance(self.kernels[w], Deformed):
                return None
            earlier = rows[found.places]
            if np.any((earlier >= 0) & (earlier != found.rows)):
                return None
            rows[found.places] = found.rows
            weights[found.places, k] = found.weights / np.sqrt(self.structure.ridges[w])
        grams = np.stack([space.K for space in spaces]) if len(spaces) > 1 else spaces[0].K[None]
        gram_of = np.array([spaces.index(self.structure.spaces[w]) for w in self.vectors])
        rows, Y = np.maximum(rows, 0), self.Y[movable]
        return RowwiseHessian(np.ascontiguousarray(grams), gram_of, rows, weights, Y)

    def _vector(self, w: Unknown, multipliers: np.ndarray) -> np.ndarray:
        """The w that minimises the Lagrangian, for multipliers of the whole stack."""
        space, kernel = self.structure.spaces[w], self.kernels[w]
        g = self.maps[w].transposed_times(multipliers, space.n_rows) / -self.structure.ridges[w]
        return space.pull(kernel.coefficients(g) if isinstance(kernel, Deformed) else g)

    def point(self, a: np.ndarray, nu: np.ndarray) -> Point:
        """The minimiser of the Lagrangian."""
        others = self.to_null @ nu - self.white.restore(self.h + a @ self.Y)
        multipliers = np.zeros(self.stack.size)
        multipliers[: self.size] = a
        for own, losses, C, V, Z in self.squares:
            side = Z[:, :-1] @ others + Z[:, -1] - V @ a[losses]
            multipliers[own] = blas.dtrsv(C, side, lower=1, trans=1)
        values = {w: self._vector(w, multipliers) for w in self.vectors}
        values |= unstacked(others, self.others)
        return Point(values, self.structure.spaces)


def _kernel(structure: Structure, w: Unknown) -> Space | Deformed:
    """The space of w, or its kernel as the graph's term deforms it."""
    squares = [s for s in structure.squares if s.graph is not None and s.argument.has(w)]
    weight = sum(2 * s.weight.value * s.argument.parts[0].scale.value ** 2 for s in squares)
    if not weight or squares[0].graph is None:
        return structure.spaces[w]
    return structure.spaces[w].deformed(squares[0].graph, weight / structure.ridges[w])


def _summed(blocks: list[_Block], places: np.ndarray) -> np.ndarray:
    """The sum, on `places`, of blocks that each come with places of their own."""
    if len(blocks) == 1 and len(blocks[0][0]) == len(places):
        return blocks[0][1]
    total = np.zeros((len(places), len(places)))
    for own, block in blocks:
        _add_block(total, np.searchsorted(places, own), block)
    return total


def _add_block(total: np.ndarray, places: np.ndarray, block: np.ndarray) -> None:
    """total[np.ix_(places, places)] += block, by runs of consecutive places."""
    starts = [0, *(np.flatnonzero(places[1:] - places[:-1] > 1) + 1).tolist(), len(places)]
    if len(starts) > 20 or not len(places):
        total[np.ix_(places, places)] += block
        return
    runs = [(slice(i, j), slice(places[i], places[j - 1] + 1)) for i, j in zip(starts, starts[1:])]
    for rows, to_rows in runs:
        for columns, to_columns in runs:
            total[to_rows, to_columns] += block[rows, columns]
