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
from scipy.linalg import LinAlgError, blas, inv, lapack, lu

from ...analysis.affine import Point, Unknown, total_size, unstacked
from ...analysis.losses import NormBound
from ...analysis.reduction import grouped, is_own_graph, orthonormal, with_positive_squares
from ...analysis.structure import Structure
from ...geometry.factorisations import any_root, diagonal_of, whitening
from ...geometry.memory import require_memory
from ...geometry.spaces import Deformed, KernelSpace, Space
from ..algorithms.dense import cone, dense_answers, disjoint_groups
from ..algorithms.matrix_free import row_ascent, working_sets
from ..algorithms.newton import newton
from ..algorithms.qp import QP, Answer, FactoredHessian, Report, RowwiseHessian
from ..problem import Attempt, ConvexProblem
from .stack import OutputMap, Stack, is_smooth, linear_loss, output_map

SMALL = 1200  # multipliers, up to which a dual is quick to solve however few the features are
WHOLE_UP_TO = 500  # multipliers, above which working sets are quicker where they can be used
# Multipliers per row from which it is quicker to sweep the rows: in a plain dual, and in one that
# has equalities or squares.
SHARED, MUCH_SHARED = 2, 4
SWEPT_UP_TO = 2**25  # entries of the Gram matrices, which that sweep holds whole
TALL = 3  # multipliers per feature, above which the features are the smaller description


def gram_attempts(problem: ConvexProblem) -> Iterator[Attempt]:
    """Takes kernels and wide views whose w has a ridge and is invariant under rotation."""
    structure = problem.structure
    losses = structure.is_quadratic or is_smooth(structure) or _is_one_cone(structure)
    # Sweeps of the rows take a piecewise loss on every pair of views, however many there are.
    tall = max(TALL, len(structure.spaces)) if structure.is_quadratic else TALL
    if not losses or not _is_wide(structure, tall):
        return
    structure = with_positive_squares(structure)
    if not _has_gram_dual(structure):
        return
    dual = GramDual(structure)
    for answer in _answers(dual, problem):
        if answer.is_finite:
            multipliers = dual.losses.by_block(answer.a)[: len(structure.blocks)]
            yield Attempt(("fast", "gram"), dual.point(answer.a, answer.nu), multipliers)


def _is_one_cone(structure: Structure) -> bool:
    """Whether the only block bounds one Euclidean norm of outputs, and all have a ridge."""
    if len(structure.blocks) != 1 or structure.linear:
        return False
    loss, arguments = structure.blocks[0].loss, structure.blocks[0].arguments
    if not isinstance(loss, NormBound) or loss.p != 2 or arguments[1].size != 1:
        return False
    has_ridges = all(np.all(ridge > 0) for ridge in structure.ridges.values())
    return has_ridges and loss.groups is None and not any(map(structure.is_radial, arguments))


def _is_wide(structure: Structure, tall: int) -> bool:
    """Whether the Gram matrices are no larger than the features, nor the dual `tall` times so."""
    spaces = structure.spaces.values()
    if not any(isinstance(space, KernelSpace) or space.size >= space.n_rows for space in spaces):
        return False
    return structure.n_multipliers <= max(tall * sum(s.n_rows for s in spaces), SMALL)


def _answers(dual: GramDual, problem: ConvexProblem) -> Iterator[Answer]:
    """Choose the algorithm by the kind of the losses and the size of the dual."""
    structure, tol, report = dual.structure, problem.settings.tol, problem.settings.report
    qp = QP(dual, dual.f, dual.E, np.zeros(dual.E.shape[1]), dual.losses.box(), dual.constant)
    if not dual.size:
        yield Answer(np.zeros(0), qp.e)
    elif _is_one_cone(structure):
        yield from cone(QP(dual.block(), *qp[1:]))
    elif not structure.is_quadratic:
        # A root of Q serves as the features. It has no more columns than there are multipliers.
        root = FactoredHessian.of(any_root(dual.block()))
        yield from newton(QP(root, *qp[1:]), dual.losses.smooth_losses(), tol, report)
    else:
        answers = _box_answers(qp, tol, report, problem.warm_start.start(qp))
        yield from problem.warm_start.recorded(qp.box, answers)


def _box_answers(qp: QP[GramDual], tol: float, report: Report, start: Answer) -> Iterator[Answer]:
    """A large dual gets working sets, after sweeps of the rows if each has several multipliers."""
    dual = qp.Q
    is_large = dual.size > (WHOLE_UP_TO if len(disjoint_groups(qp)) else SMALL)
    hessian = dual.by_rows(np.flatnonzero(qp.box[0] < qp.box[1])) if is_large else None
    if hessian is not None:
        start = yield from row_ascent(qp, hessian, tol, report, start)
    if not _is_wide(dual.structure, TALL):  # the features route is the better one to go on
        return
    if is_large and not dual.squares and len(qp.e) < 10:
        yield from working_sets(qp, tol, report, start)
    else:
        yield from dense_answers(QP(dual.block(), *qp[1:]), tol, start)


# The dual, and the way back from its multipliers to the planes.


class _Squares(NamedTuple):
    """The squares of one group of unknowns. `own` and `losses` are places in the stack."""

    vectors: list[Unknown]
    own: np.ndarray
    losses: np.ndarray
    C: np.ndarray
    V: np.ndarray
    Z: np.ndarray  # C^-1 times their columns for the other unknowns, and then their offsets


def _has_gram_dual(structure: Structure) -> bool:
    """Whether every w is invariant and has a ridge, and each graph acts on one w alone."""
    graphs = [square for square in structure.squares if square.graph is not None]
    if structure.is_indefinite or not all(map(is_own_graph, graphs)):
        return False
    owners = {(square.argument.part.unknown, square.graph) for square in graphs}
    if len(owners) > len({w for w, _ in owners}):
        return False
    return all(w in structure.invariant and structure.ridges[w] > 0 for w in structure.spaces)


class GramDual:
    """maximise  constant + f'a - a'Qa / 2 - (the blocks' conjugates)  subject to  E'a = 0.

    The linear terms are one more argument, whose multiplier is fixed at 1. Q is not formed here:
    `block`, `times` and `by_rows` give what is needed of it.
    """

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.vectors = list(structure.spaces)
        self.others = [x for x in structure.unknowns if x.space is None]
        self.n_rows = structure.spaces[self.vectors[0]].n_rows
        self.kernels = {w: _kernel(structure, w) for w in self.vectors}
        self.losses = Stack(structure.blocks + linear_loss(structure))
        self.size = self.losses.size  # the multipliers of the dual
        squares = [s for s in structure.other_squares if s.graph is None]
        self.stack = Stack(self.losses.blocks, squares)
        self.maps = {w: output_map(self.stack, w) for w in self.vectors}
        self.squares: list[_Squares] = []
        height = self.stack.size
        require_memory(6 * height * total_size(self.others), height)
        columns = np.column_stack([self.stack.columns(self.others), self.stack.offsets()])
        spans = list(zip(squares, self.stack.spans[len(self.losses.spans) :]))
        for group in grouped(structure.unknowns, squares):
            own = [span for s, span in spans if any(map(s.argument.has, group))]
            if own:
                vectors = [w for w in group if w.space is not None]
                self.squares.append(self._eliminate_squares(vectors, np.r_[tuple(own)], columns))
        self._eliminate_others(columns[: self.size])

    def _map(self, w: Unknown, chosen: np.ndarray) -> OutputMap:
        """The rows `chosen` of T for one w, over the root of its ridge."""
        found = self.maps[w].among(chosen)
        return found._replace(weights=found.weights / np.sqrt(self.structure.ridges[w]))

    def _inner_products(
        self, vectors: list[Unknown], rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """THT' of these vectors, on ascending places of the stack."""
        from ..algorithms.sweeps import add_block

        shape = len(rows), len(columns)
        require_memory((1 + len(vectors[:2])) * shape[0] * shape[1], self.n_rows)
        total = np.zeros(shape)
        for w in vectors:
            left = self._map(w, rows)
            right = left if columns is rows else self._map(w, columns)
            block = left.inner_products(right, self.kernels[w].gram)
            if len(vectors) == 1 and block.shape == shape:
                return np.ascontiguousarray(block)
            add_block(total, left.places, right.places, block)
        return total

    def _eliminate_squares(
        self, vectors: list[Unknown], own: np.ndarray, columns: np.ndarray
    ) -> _Squares:
        """`own` has the places of this group's squares."""
        reached = np.unique(np.r_[(slice(0), *(self.maps[w].places for w in vectors))])
        losses = reached[reached < self.size]
        system = self._inner_products(vectors, own, own)
        system.flat[:: len(own) + 1] += 1
        C, failed = lapack.dpotrf(system.T, lower=1, overwrite_a=1, clean=0)
        if failed:
            raise LinAlgError("The kernel is too badly scaled for its Gram matrix.")
        sides = np.hstack([self._inner_products(vectors, own, losses), columns[own]])
        solved = blas.dtrsm(1.0, C, sides.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
        return _Squares(vectors, own, losses, C, *np.hsplit(solved, [len(losses)]))

    def _eliminate_others(self, columns: np.ndarray) -> None:
        """Penalised directions add YY' to Q, and each of the others gives an equality."""
        ridge = self.structure.stacked_ridges(self.others)
        scales = np.abs(columns[:, :-1]).sum(axis=0)
        for each in self.squares:
            columns[each.losses] -= each.V.T @ each.Z
        Z = np.concatenate([columns[:0], *(each.Z for each in self.squares)])
        F, products = columns[:, :-1], Z.T @ Z
        diagonal = diagonal_of(products[:-1, :-1])
        white = whitening(ridge, [Z[:, :-1]]) if diagonal is None else whitening(ridge + diagonal)
        self.white, self.Y, self.h = white, white.whiten(F), white.whiten(products[-1:, :-1])[0]
        self.f = columns[:, -1] - self.Y @ self.h
        self.constant = self.structure.constant.total
        self.constant += (products[-1, -1] - self.h @ self.h) / 2
        E = F @ white.null
        self.E, _, back, _ = orthonormal(E, np.zeros(E.shape[1]), scales @ np.abs(white.null))
        if self.E.shape[1] == E.shape[1] > 1:
            # In the basis of some of its own rows, E is sparse, and often has disjoint columns.
            order = lu(E[: self.size - bool(self.structure.linear)], p_indices=True)[0]
            back = inv(E[np.argsort(order)[: E.shape[1]]])
            self.E = np.round(E @ back, 14)
        self.to_null = white.null @ back

    def block(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """Q, or without squares its block on the `chosen` multipliers, in ascending order."""
        from ..algorithms.sweeps import add_block

        chosen = np.arange(self.size) if chosen is None else chosen
        Q, Y = self._inner_products(self.vectors, chosen, chosen), self.Y[chosen]
        for each in self.squares:
            add_block(Q, each.losses, each.losses, -(each.V.T @ each.V))
        if Y.size:
            Q += np.dot(Y, Y.T.copy())
        return Q

    def times(self, a: np.ndarray) -> np.ndarray:
        """Qa."""
        multipliers, total = self._with_squares(a), np.zeros(self.stack.size)
        for w, each in self.maps.items():
            outputs = self.structure.spaces[w].outputs(self._vector(w, multipliers))
            total[each.places] -= each.times(outputs)
        return total[: self.size] + self.Y @ (a @ self.Y)

    def by_rows(self, movable: np.ndarray) -> RowwiseHessian | None:
        """Q on the `movable` multipliers, if each belongs to one training row, and a row to many.

        It is None if a square joins several w, or if the Gram matrices are too large to hold.
        """
        # Those w that have the same kernel and no squares share a Gram matrix.
        owners = self.vectors if self.squares else list(self.kernels.values())
        distinct = dict(zip(owners, self.kernels.values()))
        n_rows = self.n_rows
        shared = MUCH_SHARED if self.squares or self.E.size else SHARED
        if len(movable) < shared * n_rows or len(distinct) * n_rows**2 > SWEPT_UP_TO:
            return None
        if any(len(each.vectors) > 1 for each in self.squares):
            return None
        rows, weights = np.full(self.size, -1), np.zeros((self.size, len(self.vectors)))
        for k, w in enumerate(self.vectors):
            found = self._map(w, movable)
            places = movable[found.places]
            earlier = rows[places]
            if found.weights.ndim == 2 or np.any((earlier >= 0) & (earlier != found.rows)):
                return None
            rows[places], weights[places, k] = found.rows, found.weights
        require_memory(2 * len(distinct) * n_rows**2, n_rows)
        everything = np.arange(n_rows)
        grams = np.stack([kernel.gram(everything, everything) for kernel in distinct.values()])
        for each in self.squares:
            for k in map(self.vectors.index, each.vectors):
                # A column of V is a multiplier's weight times a vector U that belongs to its row.
                U, used = np.zeros((n_rows, len(each.own))), weights[each.losses, k] != 0
                places = each.losses[used]
                U[rows[places]] = each.V.T[used] / weights[places, k, None]
                grams[k] -= U @ U.T
        gram_of = np.array([list(distinct).index(each) for each in owners])
        return RowwiseHessian(grams, gram_of, np.maximum(rows, 0), np.hstack([weights, self.Y]))

    def _with_squares(self, a: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
        """The multipliers of the whole stack. Without `others`, only their part that a causes."""
        multipliers = np.zeros(self.stack.size)
        multipliers[: self.size] = a
        for _, own, losses, C, V, Z in self.squares:
            side = 0.0 if others is None else Z[:, :-1] @ others + Z[:, -1]
            multipliers[own] = blas.dtrsv(C, side - V @ a[losses], lower=1, trans=1)
        return multipliers

    def _vector(self, w: Unknown, multipliers: np.ndarray) -> np.ndarray:
        """The w that minimises the Lagrangian, for multipliers of the whole stack."""
        space, kernel = self.structure.spaces[w], self.kernels[w]
        g = self.maps[w].transposed_times(multipliers, space.n_rows) / -self.structure.ridges[w]
        return space.pull(kernel.coefficients(g) if isinstance(kernel, Deformed) else g)

    def point(self, a: np.ndarray, nu: np.ndarray) -> Point:
        """The minimiser of the Lagrangian."""
        others = self.to_null @ nu - self.white.restore(self.h + a @ self.Y)
        multipliers = self._with_squares(a, others)
        values = {w: self._vector(w, multipliers) for w in self.vectors}
        values |= unstacked(others, self.others)
        return Point(values, self.structure.spaces)


def _kernel(structure: Structure, w: Unknown) -> Space | Deformed:
    """The space of w, or its kernel as the graph's term deforms it."""
    squares = [s for s in structure.squares if s.graph is not None and s.argument.has(w)]
    weight = sum(2 * s.weight.value * s.argument.part.scale.value**2 for s in squares)
    if not weight or squares[0].graph is None:
        return structure.spaces[w]
    return structure.spaces[w].deformed(squares[0].graph, weight / structure.ridges[w])
