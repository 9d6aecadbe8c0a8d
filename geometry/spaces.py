"""The feature space of one view on its training rows, computed only when it is needed.

Every model is linear in features Phi, with outputs Phi w and Gram matrix K = Phi Phi'. A vector w
of a space is held as an array of `size` numbers: its coordinates in `Columns`, and in a
`KernelSpace` the lambda of eq. (37), with w = Phi' lambda, so that Phi is never formed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, blas, lapack
from scipy.sparse.linalg import aslinearoperator
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from .factorisations import Factor, any_features, principal_components, require_kernel, span_of_rows
from .graphs import TIE, Graph, mean_graph
from .kernels import (
    BATCH_ENTRIES,
    FAR,
    ExponentFactors,
    Kernel,
    Matrix,
    batches,
    centred,
    dense,
    exponentials,
)
from .memory import LANDMARKS, require_memory

BATCH = 200  # rows that are computed at a time

LARGEST_DENSE_COPY = 2**25  # entries of a sparse matrix
STORED_UP_TO = 5000  # rows, above which a Gram matrix is held only if a route asks for all of it
# Above this many rows, a cheap kernel is computed in blocks. It is stored once the blocks that were
# asked for have as many entries as the whole matrix.
AT_ONCE_UP_TO = 500
CHEAP_UP_TO = 128  # dense columns

TILE = 384  # rows and columns, so that a tile stays in the cache


class Space:
    """What both kinds of space offer. `present` marks the rows that have this view."""

    kernel: Kernel | None = None  # it gives k(x, x), unless that is the features' squared length

    def __init__(self, size: int, present: np.ndarray) -> None:
        self.size, self.present, self.n_rows = size, present, len(present)
        self.known_gram: np.ndarray | None = None  # K, once it has been computed
        self.entries_asked = 0  # of K, in blocks. A kernel is stored once they add up to all of it
        self._deformed: Deformed | None = None

    def outputs(self, w: np.ndarray) -> np.ndarray:
        """Phi w."""
        raise NotImplementedError

    def pull(self, g: np.ndarray) -> np.ndarray:
        """The vector Phi' g."""
        raise NotImplementedError

    def squared_norm(self, w: np.ndarray) -> float:
        return float(w @ w)

    def diagonal(self) -> np.ndarray:
        """k(x, x) of every row."""
        return row_norms(self.plain.matrix, squared=True)

    def rounding(self, w: np.ndarray) -> float:
        """How far the rounding of the kernel's entries may have moved `squared_norm`."""
        return 0.0

    @property
    def is_stored(self) -> bool:
        """Whether inner products are read from K, and not computed when they are needed."""
        return self.known_gram is not None or self.n_rows <= min(self.size, STORED_UP_TO)

    def gram(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        entries = len(rows) * len(columns)
        require_memory(entries, self.n_rows)
        self.entries_asked += entries
        return submatrix(self.K, rows, columns) if self.is_stored else self._gram(rows, columns)

    def _gram(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @property
    def K(self) -> np.ndarray:
        if self.known_gram is None:
            require_memory(1.2 * self.n_rows**2, self.n_rows)
            self.known_gram = self._whole_gram()
        return self.known_gram

    def _whole_gram(self) -> np.ndarray:
        everything = np.arange(self.n_rows)
        return self._gram(everything, everything)

    def deformed(self, graph: Graph, weight: float) -> Deformed:
        """The kernel under |w|^2 + weight f'Lf. The latest one is kept."""
        kept = self._deformed
        if kept is None or kept.graph is not graph or kept.weight != weight:
            kept = self._deformed = None  # free the old one first
            kept = self._deformed = Deformed(self.K, graph, weight)
        return kept

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        """What a fitted plane multiplies the user's columns, or the kernel's, by."""
        raise NotImplementedError

    @property
    def plain(self) -> Columns:
        """The features that a primal sees: the user's columns, or kernel PCA."""
        raise NotImplementedError

    @cached_property
    def compact(self) -> Columns:
        """The plain features up to a rotation, dense and in at most one column per row.

        A solver works in them, and their `coefficients` turn its vector into one of this space.
        """
        factor = self._compact()
        return Columns(lambda: factor, factor.Phi.shape[1], self.present)

    def _compact(self) -> Factor:
        raise NotImplementedError

    def is_spanned(self) -> bool:
        """Whether `compact` has every direction of the space, and lost none in rounding."""
        return not self.compact.factor.dropped or self.compact.size == self.n_rows


class Columns(Space):
    """Dense or sparse features. `make` gives them, and the map from w to coefficients."""

    def __init__(self, make: Callable[[], Factor], size: int, present: np.ndarray) -> None:
        super().__init__(size, present)
        self._make = make
        self.is_sparse = False
        self.nonnegative: Callable[[], bool] = lambda: False
        self._form: tuple[Graph, np.ndarray] | None = None

    @cached_property
    def factor(self) -> Factor:
        return self._make()

    @property
    def matrix(self) -> Matrix:
        return self.factor.Phi

    def outputs(self, w: np.ndarray) -> np.ndarray:
        return self.matrix @ w

    def pull(self, g: np.ndarray) -> np.ndarray:
        return self.matrix.T @ g

    def _gram(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        left = self.matrix[rows]
        right = left if columns is rows else self.matrix[columns]
        return safe_sparse_dot(left, right.T, dense_output=True)

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        return self.factor.inverse.dot(w)

    @property
    def plain(self) -> Columns:
        return self

    def form(self, graph: Graph) -> np.ndarray:
        """Phi' L Phi. The latest one is kept."""
        if self._form is None or self._form[0] is not graph:
            self._form = graph, graph.form(dense(self.matrix))
        return self._form[1]

    def _compact(self) -> Factor:
        X, n = self.matrix, self.n_rows
        require_memory(6 * n * min(n, self.size), n)
        if self.size <= n:
            return Factor(dense(X))
        if not sparse.issparse(X):
            return span_of_rows(X)
        used = np.unique(X.indices) if X.nnz else np.zeros(1, dtype=int)
        if n * len(used) > LARGEST_DENSE_COPY:
            back, found = X.T, any_features(dense(X @ X.T))
        else:
            back = sparse.eye_array(self.size, format="csc")[:, used]
            found = span_of_rows(dense(X[:, used]))
        return found._replace(inverse=aslinearoperator(back) @ aslinearoperator(found.inverse))


class KernelSpace(Space):
    """The span of the training rows X under a kernel. `basis` is X as `Kernel.gram` takes it."""

    kernel: Kernel

    def __init__(self, kernel: Kernel, X: Matrix, basis: Matrix, present: np.ndarray) -> None:
        super().__init__(X.shape[0], present)
        self.kernel, self.X, self.basis = kernel, X, basis
        # While K is not stored, the first rows that are used are kept, as long as there is room.
        self.known_rows: list[tuple[np.ndarray, np.ndarray]] = []  # rows, and K[rows]
        self.room = STORED_UP_TO**2  # entries

    def _whole_gram(self) -> np.ndarray:
        self.known_rows.clear()
        K = self.kernel.gram(self.X, self.basis)
        if not self.present.all():
            K *= np.outer(self.present, self.present)
        require_kernel(K, self.kernel)
        return K

    def diagonal(self) -> np.ndarray:
        return self.K.diagonal() if self.is_stored else self.lengths**2

    @cached_property
    def lengths(self) -> np.ndarray:
        """The square roots of the diagonal of K."""
        return np.sqrt(np.abs(self.kernel.diagonal(self.X, self.basis))) * self.present

    def outputs(self, w: np.ndarray) -> np.ndarray:
        if self.is_stored:
            return _weighted_rows(w, self.K)
        total, is_missing = np.zeros(len(w)), w != 0
        for rows, block in self.known_rows:
            total += _weighted_rows(w[rows] * is_missing[rows], block)
            is_missing[rows] = False
        missing = is_missing.nonzero()[0]
        for batch in batches(len(missing), BATCH):
            rows = missing[batch]
            block = self._gram(rows)
            total += w[rows] @ block
            if block.size <= self.room:
                self.known_rows.append((rows, block))
                self.room -= block.size
        return total

    def pull(self, g: np.ndarray) -> np.ndarray:
        return g

    def squared_norm(self, w: np.ndarray) -> float:
        return max(float(w @ self.outputs(w)), 0.0)

    def rounding(self, w: np.ndarray) -> float:
        return float(np.finfo(float).eps / 2 * (np.abs(w) @ self.lengths) ** 2)

    @property
    def is_stored(self) -> bool:
        if self.known_gram is not None or not self.kernel.is_semidefinite:
            return True  # a kernel that may be indefinite has to be checked as a whole
        is_cheap = isinstance(self.kernel.function, str) and not sparse.issparse(self.X)
        in_parts = is_cheap and self.X.shape[1] <= CHEAP_UP_TO and self.n_rows > AT_ONCE_UP_TO
        return self.n_rows <= STORED_UP_TO and (
            not in_parts or self.entries_asked >= self.n_rows**2
        )

    @cached_property
    def _exponent_factors(self) -> ExponentFactors | None:
        return self.kernel.exponent_factors(self.X)

    def _gram(self, rows: np.ndarray, columns: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        if self._exponent_factors is None:
            left = self.X[rows]
            block = self.kernel.gram(left, left if columns is rows else self.X[columns])
        else:
            left, right = self._exponent_factors
            block = exponentials(left[rows], right[columns], symmetric=columns is rows)
            if self.kernel.scale != 1:
                block *= self.kernel.scale
        if not self.present.all():
            block *= self.present[rows, None]
            block *= self.present[columns]
        return block

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        return w * self.present

    @cached_property
    def plain(self) -> Columns:
        return PrincipalComponents(self)

    def _compact(self) -> Factor:
        require_memory(8 * self.n_rows**2, self.n_rows)
        return any_features(self.K)

    def is_spanned(self) -> bool:
        Phi, rank, kernel = self.compact.matrix, self.compact.size, self.kernel
        if rank == self.present.sum():
            return True
        if kernel.function not in ("rbf", "poly"):  # all that is known is the matrix itself
            sizes = np.einsum("ij,ij->j", Phi, Phi)
            return bool(sizes.min() >= 1e-9 * sizes.max())
        X = self.X[np.flatnonzero(self.present)]
        # Rows with equal random projections are equal.
        distinct = len(np.unique(dense(X @ np.random.default_rng(0).normal(size=X.shape[1]))))
        monomials = comb(X.shape[1] + kernel.degree - (kernel.coef0 == 0), kernel.degree)
        return rank >= (distinct if kernel.function == "rbf" else min(distinct, monomials))


class PrincipalComponents(Columns):
    """Kernel PCA, padded with zeros to one column per row. Outputs come from the kernel itself."""

    def __init__(self, space: KernelSpace) -> None:
        def make() -> Factor:
            require_memory(8 * space.n_rows**2, space.n_rows)
            Phi, inverse, dropped = principal_components(space.K)
            width = (0, 0), (0, space.size - Phi.shape[1])
            return Factor(np.pad(Phi, width), np.pad(inverse, width), dropped)

        super().__init__(make, space.size, space.present)
        self.space = space

    def outputs(self, w: np.ndarray) -> np.ndarray:
        return self.space.outputs(self.coefficients(w))


@dataclass(frozen=True, eq=False)
class Geometry:
    spaces: Sequence[Space]
    graphs: Sequence[Graph]
    mean_graph: Graph
    sources: Sequence[int]  # for each space, the view of the data that it is built on

    @classmethod
    def of(
        cls, spaces: Sequence[Space], graphs: Sequence[Graph], sources: Sequence[int] = ()
    ) -> Geometry:
        return cls(spaces, graphs, mean_graph(graphs), sources or range(len(spaces)))


# The explicit feature maps: the user's columns, the kernel's columns, and Nystroem features.


def linear_space(kernel: Kernel, X: Matrix, present: np.ndarray) -> Columns:
    root = np.array(np.sqrt(kernel.scale))
    space = Columns(lambda: Factor(X if root == 1 else X * root, root), X.shape[1], present)
    space.is_sparse = sparse.issparse(X)
    space.nonnegative = lambda: bool(X.min() >= 0)
    return space


def empirical_space(kernel: Kernel, X: Matrix, basis: Matrix, present: np.ndarray) -> Columns:
    """The features k(x, basis) themselves."""

    def make() -> Factor:
        advice = "a smaller n_hidden, or direct=False" if kernel.is_layer else LANDMARKS
        require_memory(2 * X.shape[0] * basis.shape[0], X.shape[0], advice)
        return Factor(kernel.gram(X, basis) * present[:, None])

    return Columns(make, basis.shape[0], present)


class Nystroem(Columns):
    """The projection onto the span of the landmarks, which are positions in X.

    `basis` is X as `Kernel.gram` takes it.
    """

    kernel: Kernel

    def __init__(
        self, kernel: Kernel, X: Matrix, landmarks: np.ndarray, basis: Matrix, present: np.ndarray
    ) -> None:
        super().__init__(self._projected, len(landmarks), present)
        self.kernel, self.X, self.landmarks, self.basis = kernel, X, landmarks, basis

    def diagonal(self) -> np.ndarray:
        """The kernel's own values. The projection of a row that is far from all landmarks is 0."""
        return self.kernel.diagonal(self.X, self.basis) * self.present

    def _projected(self) -> Factor:
        kernel, X, basis = self.kernel, self.X, self.basis[self.landmarks]
        require_memory(2 * self.n_rows * self.size, self.n_rows, "a smaller n_components")
        K = kernel.gram(X[self.landmarks], basis)
        require_kernel(K, kernel)
        _, inverse, _ = principal_components(K)
        # The smallest components of the landmarks would magnify the rounding of the other rows.
        sizes = np.linalg.norm(inverse, axis=0)
        inverse = inverse[:, sizes <= 1e6 * sizes.min()]
        inverse = np.pad(inverse, ((0, 0), (0, len(K) - inverse.shape[1])))
        Phi = np.empty((X.shape[0], len(K)))
        for batch in batches(len(Phi), BATCH_ENTRIES // len(K)):
            Phi[batch] = kernel.gram(X[batch], basis) @ inverse * self.present[batch, None]
        return Factor(Phi, inverse)


class Centred(Columns):
    """The features of `space`, measured from their mean.

    Far from the origin, |x|^2 - 2 x'w + |w|^2 would cancel the digits that tell the rows apart.
    """

    def __init__(self, space: Columns) -> None:
        X = centred(space.matrix, space.matrix)
        super().__init__(lambda: space.factor._replace(Phi=X), space.size, space.present)
        self.space, self.is_sparse = space, space.is_sparse
        self.origin = dense(space.matrix[[0]] - X[[0]]).ravel()


def centred_if_far(space: Space) -> Space:
    if not isinstance(space, Columns) or space.kernel is not None:
        return space
    moved = Centred(space)
    return moved if moved.origin @ moved.origin > FAR * moved.diagonal().mean() else space


# Several spaces as one, whose kernel is the weighted sum of theirs.


class Combined(NamedTuple):
    """`split` turns a vector of `space` into one of each part, whose outputs sum to its own."""

    space: Space
    split: Callable[[np.ndarray], list[np.ndarray]]


def combined(spaces: Sequence[Space], weights: np.ndarray) -> Combined:
    """By stacking features where those are few, and otherwise by adding Gram matrices."""
    used, n = [(mu, part) for mu, part in zip(weights, spaces) if mu > 0], spaces[0].n_rows
    present, ends = np.ones(n, bool), np.cumsum((weights > 0) * [part.size for part in spaces])
    if all(isinstance(part, Columns) for _, part in used) and ends[-1] < n:
        blocks = [np.sqrt(mu) * part.plain.matrix for mu, part in used] or [np.zeros((n, 1))]
        if all(map(sparse.issparse, blocks)):
            Phi = sparse.hstack(blocks, format="csr")
        else:
            Phi = np.hstack([dense(each) for each in blocks])

        def split(x: np.ndarray) -> list[np.ndarray]:
            shares = zip(weights, spaces, np.split(x, ends))
            return [np.sqrt(mu) * w if mu > 0 else np.zeros(part.size) for mu, part, w in shares]

        return Combined(linear_space(Kernel("linear"), Phi, present), split)
    require_memory((2 + sum(part.known_gram is None for _, part in used)) * n * n, n)
    total = np.zeros(n * n)
    for mu, part in used:
        total = blas.daxpy(part.K.ravel(), total, a=mu)
    K = total.reshape(n, n)
    space = KernelSpace(Kernel("precomputed"), K, np.arange(n), present)
    space.known_gram, space.lengths = K, np.sqrt(np.abs(K.diagonal()))
    return Combined(space, lambda x: [mu * part.pull(x) for mu, part in zip(weights, spaces)])


# Parts of a Gram matrix, and the kernel that a graph deforms.


def _weighted_rows(weights: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """weights @ matrix, without reading the rows of zero weight if they are many."""
    used = weights.nonzero()[0]
    if 3 * len(used) > len(weights):
        return weights @ matrix
    return weights[used] @ matrix[used]


class Deformed:
    """H = (I + weight K L)^-1 K. One LU serves both planes, all pairs of classes and all folds."""

    def __init__(self, K: np.ndarray, graph: Graph, weight: float) -> None:
        n = len(K)
        require_memory(3 * n * n, n)
        self.K, self.graph, self.weight = K, graph, weight
        system = graph.times(K)
        system *= weight
        system.flat[:: n + 1] += 1
        self._lu, self._pivots, failed = lapack.dgetrf(system.T, overwrite_a=1)
        if failed:
            raise LinAlgError("The deformed kernel is singular.")
        self._places = np.full(n, -1)  # of each row of H among those computed so far
        self._rows = np.zeros((0, n))

    def gram(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        new = rows[self._places[rows] < 0]
        if len(new):
            new = np.unique(new)
            found = lapack.dgetrs(self._lu, self._pivots, self.K[new].T, overwrite_b=1)[0].T
            self._places[new] = len(self._rows) + np.arange(len(new))
            self._rows = np.vstack([self._rows, found]) if len(self._rows) else found
        return submatrix(self._rows, self._places[rows], columns)

    def coefficients(self, g: np.ndarray) -> np.ndarray:
        """The lambda with K lambda = H g."""
        return lapack.dgetrs(self._lu, self._pivots, g, trans=1)[0]


def submatrix(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """matrix[np.ix_(rows, columns)], in a third of the time."""
    if len(columns) == matrix.shape[1] and np.array_equal(columns, np.arange(len(columns))):
        return matrix.take(rows, 0)
    if 8 * len(columns) < matrix.shape[1]:
        return matrix[rows[:, None], columns]
    found = np.empty((len(rows), len(columns)))
    for block in batches(len(rows), 1 + 2**16 // matrix.shape[1]):
        matrix.take(rows[block], 0).take(columns, 1, out=found[block], mode="wrap")
    return found


# Distances between training rows in a feature space, from small tiles of its Gram matrix.


def _centred(space: Space) -> Space:
    """Far from the origin, inner products would lose the digits that tell near rows apart.

    The diagonal of the result is that of its `gram`: with landmarks, that of the projected rows.
    """
    return Centred(space) if isinstance(space, Columns) else space


def distances_to_mean(space: Space, rows: np.ndarray) -> np.ndarray:
    """From each of these rows to their mean."""
    space = _centred(space)
    mean = space.pull(np.bincount(rows, minlength=space.n_rows) / len(rows))
    products = space.outputs(mean)[rows]
    return np.sqrt(np.maximum(space.diagonal()[rows] - 2 * products + products.mean(), 0))


def count_near(space: Space, rows: np.ndarray, others: np.ndarray, radius: float) -> np.ndarray:
    """For each of `rows`, the number of `others` at a distance of at most `radius`."""
    space, radius = _centred(space), radius * (1 + TIE)
    mine, theirs = space.diagonal()[rows], space.diagonal()[others]
    counts = np.zeros(len(rows), dtype=int)
    my_order, their_order = np.argsort(mine), np.argsort(theirs)
    lengths = np.sqrt(np.abs(theirs[their_order]))
    for down in (my_order[tile] for tile in batches(len(rows), TILE)):
        # Two rows whose lengths differ by more than the radius cannot be near each other.
        shortest, longest = np.sqrt(np.abs(mine[down[[0, -1]]]))
        reach = radius + 1e-6 * longest  # with room for rounding
        start = np.searchsorted(lengths, shortest - reach)
        candidates = their_order[start : np.searchsorted(lengths, longest + reach, "right")]
        # |x - y|^2 <= r^2 is x'y - |y|^2 / 2 >= (|x|^2 - r^2) / 2.
        least = (mine[down, None] - radius**2) / 2
        for across in (candidates[tile] for tile in batches(len(candidates), TILE)):
            near = space.gram(rows[down], others[across]) - theirs[across] / 2 >= least
            if near.any():
                counts[down] += near.sum(axis=1, dtype=np.int16)
    return counts
