"""The one problem that the algorithms solve, and the ways to hold its Hessian.

    maximise  constant + f'a - a'Qa / 2 - g(a)   subject to  E'a = e

The multipliers a belong to the losses, and g is the sum of the losses' conjugates. The `QP` holds g
as a `box`: an array with a column for each multiplier, and the rows low, high, curvature and
epsilon. Then low <= a <= high, and

    g(a) = curvature'a^2 / 2 + epsilon'|a|.

An algorithm for any other g takes it beside the `QP`. A `start` must lie in the box.
"""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from ...geometry.kernels import Matrix, all_finite, max_norm
from ...geometry.memory import require_memory

Report = Callable[[float], None]  # receives estimates of the relative gap during a long solve
Hessian = TypeVar("Hessian", covariant=True)


def ignore(gap: float) -> None:
    """The report of a fit that shows no progress."""


class QP(NamedTuple, Generic[Hessian]):
    """Q is an array, a `FactoredHessian` or an `Operator`. Each signature says which."""

    Q: Hessian
    f: np.ndarray
    E: np.ndarray
    e: np.ndarray
    box: np.ndarray
    constant: float = 0.0


class Answer(NamedTuple):
    """`nu` multiplies the equalities. `z` is the primal point, if the algorithm keeps one."""

    a: np.ndarray
    nu: np.ndarray = np.zeros(0)
    z: np.ndarray | None = None

    @property
    def is_finite(self) -> bool:
        return all_finite(self.a) and all_finite(self.nu)


class WarmStart:
    """The latest answer to one of several related QPs, from which the next of them starts."""

    def __init__(self) -> None:
        self.latest = Answer(np.zeros(0))
        self.bounds = np.zeros((0, 0))  # the rows low and high of its box, if they are known

    def recorded(self, box: np.ndarray, answers: Iterator[Answer]) -> Iterator[Answer]:
        """Pass the answers on, and keep the latest."""
        for answer in answers:
            if answer.is_finite:
                self.latest, self.bounds = answer, box[:2]
            yield answer

    def move_to(self, a: np.ndarray) -> None:
        """Start from these multipliers of the losses. Fixed ones at the end may be left out."""
        self.latest = Answer(a, self.latest.nu)
        self.bounds = np.zeros((0, 0))

    def start(self, qp: QP[object]) -> Answer:
        """A point of the box, in which a multiplier at a non-zero bound has followed the bound.

        It is the nearest to zero if the QP is of another size.
        """
        a, nu, _ = self.latest
        box = qp.box
        low, high = box[:2, len(a) :]
        if len(a) > len(qp.f) or len(nu) != len(qp.e) or np.any(low < high):
            return Answer(np.clip(0, box[0], box[1]), np.zeros(len(qp.e)))
        for old, new in zip(self.bounds, box[:, : len(a)]):
            a = np.where((a == old) & (a != 0) & np.isfinite(new), new, a)
        return Answer(np.clip(np.concatenate([a, low]), box[0], box[1]), nu)


class Simplices(NamedTuple):
    """The multipliers `span`, read as a matrix with a column for each entry of `totals`.

    Each column sums to its total. Their box is [0, inf), or [0, 0] where the total is zero.
    """

    span: slice
    totals: np.ndarray

    def of(self, vector: np.ndarray) -> np.ndarray:
        """That matrix, as a view of the vector."""
        return vector[self.span].reshape(-1, len(self.totals))


class Operator(Protocol):
    """A Q that is too large to store."""

    def times(self, a: np.ndarray) -> np.ndarray:
        """Qa."""

    def block(self, chosen: np.ndarray) -> np.ndarray:
        """The rows and columns `chosen`, which are in ascending order."""


class RowwiseHessian(NamedTuple):
    """Q[i, j] = the sum over k of weights[i, k] weights[j, k] K_k[rows[i], rows[j]].

    K_k is `grams[gram_of[k]]`, or all ones for any further columns. Most weights may be zero.
    """

    grams: np.ndarray
    gram_of: np.ndarray
    rows: np.ndarray
    weights: np.ndarray


class FactorRows(NamedTuple):
    """The rows `span` of Z, on the ascending `columns` where they are not zero."""

    span: slice
    columns: np.ndarray
    matrix: Matrix


class FactoredHessian(NamedTuple):
    """|h + Z'a|^2 in place of a'Qa. At the optimum, the primal point is z = -(h + Z'a)."""

    rows: list[FactorRows]
    h: np.ndarray

    @classmethod
    def of(cls, Z: Matrix, h: np.ndarray | None = None) -> "FactoredHessian":
        n, width = Z.shape
        return cls(
            [FactorRows(slice(0, n), np.arange(width), Z)], np.zeros(width) if h is None else h
        )

    def times(self, z: np.ndarray) -> np.ndarray:
        """Zz."""
        return np.concatenate([matrix @ z[columns] for _, columns, matrix in self.rows])

    def transposed_times(self, a: np.ndarray) -> np.ndarray:
        """Z'a."""
        total = np.zeros(len(self.h))
        for span, columns, matrix in self.rows:
            total[columns] += a[span] @ matrix
        return total

    def dense(self) -> np.ndarray:
        """Z. The rows must be dense."""
        height, width = self.rows[-1].span.stop, len(self.h)
        require_memory(2 * (height + width) * width, height)
        Z = np.zeros((height, width))
        for span, columns, matrix in self.rows:
            Z[span, columns] = matrix
        return Z


DenseQP = QP[np.ndarray]
FactoredQP = QP[FactoredHessian]


def multiplied_out(qp: FactoredQP) -> DenseQP:
    """The same problem with Q = ZZ' as an array."""
    require_memory(3 * len(qp.f) ** 2, len(qp.f))
    Z, h = qp.Q.dense(), qp.Q.h
    return QP(Z @ Z.T, qp.f - Z @ h, qp.E, qp.e, qp.box, qp.constant - h @ h / 2)


def conjugate(box: np.ndarray, a: np.ndarray) -> float:
    """g(a)."""
    return float(box[2] @ (a * a) / 2 + box[3] @ np.abs(a))


def is_free(box: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Marks the multipliers that are neither at a bound nor at the kink of epsilon |a|."""
    return (box[0] < a) & (a < box[1]) & ((a != 0) | (box[3] == 0))


def best_multipliers(box: np.ndarray, t: np.ndarray) -> np.ndarray:
    """The a that maximises a't - g(a). It is huge where that maximum is infinite."""
    low, high, curvature, epsilon = box
    excess = t - np.clip(t, -epsilon, epsilon) if epsilon.any() else t
    return np.minimum(np.maximum(excess / np.maximum(curvature, 1e-200), low), high)


def objective(qp: QP[object], a: np.ndarray, slope: np.ndarray) -> float:
    """The QP's objective at a, where `slope` is f - Qa."""
    return qp.constant + a @ (qp.f + slope) / 2 - conjugate(qp.box, a)


def duality_gap(
    qp: QP[object], answer: Answer, slope: np.ndarray, value: float
) -> tuple[float, np.ndarray]:
    """The gap relative to the objective `value`, and each multiplier's part of the absolute gap.

    `slope` is f - Qa. An infinite bound counts as twice the largest multiplier, so that a violated
    constraint has a finite part.
    """
    box = qp.box
    a, curvature, epsilon = answer.a, box[2], box[3]
    t = slope + qp.E @ answer.nu  # the losses' arguments
    best = best_multipliers(box, t)
    unbounded = np.abs(best) > 1e100
    if unbounded.any():
        best[unbounded] = np.sign(best[unbounded]) * (2 * max_norm(a) or 1.0)
    parts = (best - a) * (t - curvature * (best + a) / 2) - epsilon * (np.abs(best) - np.abs(a))
    gap = parts.sum() + np.abs(answer.nu) @ np.abs(a @ qp.E - qp.e)
    return float(gap / max(abs(value), 1e-300)), parts


def penalty_scale(E: np.ndarray, trace: float) -> float:
    """The factor on E that gives the term EE' of an augmented Lagrangian this trace."""
    return np.sqrt(trace / (np.sum(E**2) or 1.0)) or 1.0
