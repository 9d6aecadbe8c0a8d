"""Kernels k(x, z) on one view, and their Gram matrices.

    linear   x'z
    rbf      exp(-gamma |x - z|^2)
    poly     (gamma x'z + coef0)^degree

A `RandomLayer` is held as a kernel too: its basis has a row for each feature, and k(x, basis) is
the features of x.

Squared distances come from the expanded square |x|^2 - 2 x'z + |z|^2, which is one matrix product.
It cancels digits far from the origin, so rows are centred first and close pairs are done directly.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.metrics import euclidean_distances
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms, safe_sparse_dot
from sklearn.utils.sparsefuncs import mean_variance_axis

Matrix = Any  # a NumPy array or a SciPy sparse matrix
ArrayMap = Callable[[np.ndarray], np.ndarray]
ExponentFactors = tuple[np.ndarray, np.ndarray]  # two matrices whose product is -gamma |x - z|^2
KERNEL_NAMES = ("linear", "rbf", "poly", "precomputed")
ACTIVATIONS: dict[str, ArrayMap] = {
    "sigmoid": expit,
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "sine": np.sin,
}
BATCH_ENTRIES = 2**22  # of a Gram matrix at a time: 32 MB
COMPILED_ABOVE = 2**20  # entries
TILE = 200  # rows and columns
# Rows that are closer than this share of their length lose over six digits in the expanded square.
CLOSE = 1e-3
FAR = 1e4  # gamma |x|^2, above which the expanded square is not used


@dataclass(frozen=True)
class Kernel:
    """`scale * function` on input view `source`, or on one `column` of it."""

    function: str | Callable[[Matrix, Matrix], Matrix]
    source: int = 0
    column: int | None = None
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    scale: float = 1.0

    def select(self, views: Sequence[Matrix] | Mapping[int, Matrix]) -> Matrix:
        X = views[self.source]
        return X if self.column is None else X[:, [self.column]]

    @property
    def is_layer(self) -> bool:
        """Whether `function` names the activation of a `RandomLayer`."""
        return isinstance(self.function, str) and self.function in ACTIVATIONS

    @property
    def is_semidefinite(self) -> bool:
        """Whether every Gram matrix of it is positive semi-definite, so that none needs a check."""
        return self.function in ("linear", "rbf") or (self.function == "poly" and self.coef0 >= 0)

    def gram(self, X: Matrix, basis: Matrix) -> np.ndarray:
        """k(X, basis). The basis of a precomputed kernel is a list of its columns."""
        with np.errstate(over="ignore", invalid="ignore"):
            K = self._unscaled(X, basis)
        expected = (X.shape[0], basis.shape[0])
        if K.shape != expected:
            raise ValueError(
                f"The kernel of view {self.source + 1} returned shape {K.shape}, not {expected}. "
                "A callable kernel maps two matrices to their Gram matrix."
            )
        if not all_finite(K):
            raise ValueError(
                f"The kernel of view {self.source + 1} gave NaN or infinite values. Check the "
                "scaling of the features."
            )
        return K if self.scale == 1 else self.scale * K

    def _unscaled(self, X: Matrix, basis: Matrix) -> np.ndarray:
        if not isinstance(self.function, str):
            return np.array(dense(self.function(X, basis)), dtype=float)
        if self.function == "precomputed":
            return dense(X[:, basis])
        if self.is_layer:
            is_hidden = dense(basis[:, [-1]]).ravel() == 1
            links, units = basis[~is_hidden][:, :-2], dense(basis[is_hidden])
            hidden = ACTIVATIONS[self.function](X @ units[:, :-2].T + units[:, -2])
            return np.hstack([dense(X @ links.T), hidden])
        if self.function == "rbf":
            return _rbf(X, basis, self.gamma)
        K = safe_sparse_dot(X, basis.T, dense_output=True)
        return K if self.function == "linear" else (self.gamma * K + self.coef0) ** self.degree

    def exponent_factors(self, X: Matrix) -> ExponentFactors | None:
        """The arguments of `exponentials` for an unscaled RBF kernel on X, if it can be used."""
        if self.function != "rbf" or sparse.issparse(X):
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            X = centred(X, X)
            sizes = self.gamma * row_norms(X, squared=True)
        return _factors(X, X, self.gamma, sizes, sizes) if sizes.max() <= FAR else None

    def diagonal(self, X: Matrix, basis: Matrix) -> np.ndarray:
        """k(x, x) for the rows X, whose basis is `basis`."""
        if self.function == "rbf":
            return np.full(X.shape[0], self.scale)
        blocks = batches(X.shape[0], 256)
        return np.concatenate([self.gram(X[rows], basis[rows]).diagonal() for rows in blocks])


@dataclass(frozen=True)
class KernelBank:
    """A value for an estimator's `kernel` that turns each view into several kernels.

    The kernels are ordered by view, then column (the whole view first), then linear, RBF and
    polynomial.

    Parameters
    ----------
    gammas : sequence of float
        One RBF kernel for each, as a multiple of the default gamma of its features.
    degrees : sequence of int
        One polynomial kernel for each.
    linear : bool
        Add the linear kernel.
    per_feature : bool or "both"
        Build these kernels on each column instead of on the whole view, or on both.
    normalize : bool or "trace"
        Scale each kernel to a mean diagonal of 1 on the training rows, or to a trace of 1.
    relative : bool
        If False, `gammas` are used as they are, and the polynomial kernel is (x'z + 1)^degree.

    Examples
    --------
    >>> from twinview import Classifier, KernelBank, LpMKL
    >>> model = Classifier(LpMKL(), kernel=KernelBank(gammas=[0.5, 2], linear=True))
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).kernel_weights_.shape
    (3,)
    """

    gammas: Sequence[float] = ()
    degrees: Sequence[int] = ()
    linear: bool = False
    per_feature: bool | Literal["both"] = False
    normalize: bool | Literal["trace"] = False
    relative: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "gammas", tuple(np.atleast_1d(self.gammas).tolist()))
        object.__setattr__(self, "degrees", tuple(np.atleast_1d(self.degrees).tolist()))
        if not (self.gammas or self.degrees or self.linear):
            raise ValueError("A KernelBank needs gammas, degrees or linear=True.")
        if not all(0 < gamma < np.inf for gamma in self.gammas):
            raise ValueError(f"gammas must be positive, got {self.gammas}.")
        if not all(degree >= 1 and degree == int(degree) for degree in self.degrees):
            raise ValueError(f"degrees must be positive whole numbers, got {self.degrees}.")
        for name, word in (("per_feature", "both"), ("normalize", "trace")):
            value = getattr(self, name)
            if value not in (False, True, word):
                raise ValueError(f"{name} must be True, False or {word!r}, got {value!r}.")

    def expand(self, views: list[Matrix]) -> list[Kernel]:
        kernels: list[Kernel] = []
        whole_view = [None] if self.per_feature in (False, "both") else []
        for source, X in enumerate(views):
            columns = range(X.shape[1]) if self.per_feature else ()
            for column in (*whole_view, *columns):
                base = Kernel("linear", source, column)
                unit = default_gamma(base.select(views)) if self.relative else 1.0
                if self.linear:
                    kernels.append(base)
                kernels += [replace(base, function="rbf", gamma=g * unit) for g in self.gammas]
                kernels += [
                    replace(base, function="poly", gamma=unit, degree=int(d)) for d in self.degrees
                ]
        return [self._normalized(k, k.select(views)) if self.normalize else k for k in kernels]

    def _normalized(self, kernel: Kernel, X: Matrix) -> Kernel:
        trace = kernel.diagonal(X, X).sum()
        target = 1 if self.normalize == "trace" else X.shape[0]
        return replace(kernel, scale=float(target / trace)) if trace > 0 else kernel


@dataclass(eq=False, repr=False)
class RandomLayer(BaseEstimator):
    """A value for an estimator's `kernel` that gives a view the features [X, g(XW + c)].

    W is uniform on (-1, 1). Each view has a layer of its own, which depends on the estimator's
    `random_state` and not on the rows. Tune a setting by a name such as `kernel__n_hidden`.

    Parameters
    ----------
    n_hidden : int
        The number of hidden units, which is that of the columns of W.
    activation : {"sigmoid", "relu", "tanh", "sine"}
        The function g.
    scale : float
        The offsets c are uniform on (0, scale).
    direct : bool
        Keep X among the features, as an RVFL network does. An ELM does not.

    Examples
    --------
    >>> from twinview import LSSVM, Classifier, RandomLayer
    >>> model = Classifier(LSSVM(), kernel=RandomLayer(n_hidden=20))
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).planes_[0].coef[0].shape
    (22,)
    """

    n_hidden: int = 100
    activation: str = "sigmoid"
    scale: float = 1.0
    direct: bool = True

    def basis(self, width: int, source: int, random_state: Any) -> sparse.csr_array:
        """A row for each feature: its `width` weights, its offset, and 1 if it is a hidden unit.

        The direct links come first. A larger layer starts with the units of a smaller one.
        """
        rng = np.random.default_rng([check_random_state(random_state).randint(2**30), source])
        draws = rng.random((self.n_hidden, width + 1))
        units = np.c_[2 * draws[:, :-1] - 1, self.scale * draws[:, -1], np.ones(self.n_hidden)]
        links = sparse.eye_array(width if self.direct else 0, width + 2)
        return sparse.vstack([links, sparse.csr_array(units)], format="csr")


# Widths, distances and the RBF kernel.


def batches(count: int, size: int) -> list[slice]:
    """As scikit-learn's `gen_batches`, which refuses 0 and is slow to check its arguments."""
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, count, size)]


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def max_norm(x: np.ndarray) -> float:
    """The largest absolute value of any entry, or 0 if there is none."""
    return np.abs(x).max(initial=0)


def norm(x: np.ndarray, p: float) -> float:
    """|x|_p of non-negative x, without overflow at large p."""
    top = x.max()
    return float(top * np.linalg.norm(x / top, p)) if top > 0 else 0.0


def all_finite(x: ArrayLike) -> bool:
    return bool(np.isfinite(x).all())


def default_gamma(X: Matrix) -> float:
    """One over the total variance, so that a typical pair of rows has an RBF value of exp(-2)."""
    variances = mean_variance_axis(X, axis=0)[1] if sparse.issparse(X) else X.var(axis=0)
    total = float(variances.sum())
    return 1 / total if total > 0 else 1.0


def centred(X: Matrix, reference: Matrix) -> Matrix:
    """X minus the mean of `reference`. The distances stay the same, and are rounded less.

    In a sparse matrix only the columns that are far from zero, and so dense anyway, are moved.
    """
    mean = np.ones(reference.shape[0]) @ reference / reference.shape[0]
    if sparse.issparse(reference):
        mean[mean**2 <= 100 * mean_variance_axis(reference, axis=0)[1]] = 0
    if not sparse.issparse(X):
        return X - mean
    if not mean.any():
        return X
    return sparse.csr_array(
        X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array([mean])
    )


def euclidean(X: Matrix, Z: Matrix) -> np.ndarray:
    """Euclidean distances: by the expanded square, and for close pairs by their differences."""
    lengths = euclidean_distances(X, Z)
    i, j = np.nonzero(lengths < CLOSE * row_norms(X)[:, None])
    width = 1 + X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1]
    for batch in batches(i.size, 1 + BATCH_ENTRIES // width):
        rows, others = i[batch], j[batch]
        lengths[rows, others] = row_norms(X[rows] - Z[others])
    return lengths


def _rbf(X: Matrix, basis: Matrix, gamma: float) -> np.ndarray:
    is_sparse = sparse.issparse(X) or sparse.issparse(basis)
    Z = centred(basis, basis)
    X = Z if X is basis else centred(X, basis)
    left, right = gamma * row_norms(X, squared=True), gamma * row_norms(Z, squared=True)
    if right.max(initial=0) > FAR:
        # The expanded square would cancel the digits that tell near rows apart.
        if is_sparse:
            return np.exp(-gamma * euclidean(sparse.csr_array(X), sparse.csr_array(Z)) ** 2)
        return np.exp(-gamma * cdist(X, Z, "sqeuclidean"))
    if not is_sparse and len(X) * len(Z) > COMPILED_ABOVE:
        return exponentials(*_factors(X, Z, gamma, left, right), symmetric=X is Z)
    K = safe_sparse_dot(X, Z.T, dense_output=True)
    K *= 2 * gamma
    for rows in batches(len(K), TILE):
        K[rows] -= left[rows, None] + right
    return np.exp(np.minimum(K, 0, out=K), out=K)


def _factors(
    X: np.ndarray, Z: np.ndarray, gamma: float, left: np.ndarray, right: np.ndarray
) -> ExponentFactors:
    """Two matrices whose product is -gamma |x - z|^2. `left` and `right` are gamma |x|^2."""
    rows = np.column_stack([2 * gamma * X, -left, np.ones(len(X))])
    return rows, np.column_stack([Z, np.ones(len(Z)), -right])


def exponentials(rows: np.ndarray, columns: np.ndarray, symmetric: bool) -> np.ndarray:
    """exp(min(rows columns', 0)), in tiles that stay in the cache."""
    from .compiled import decay

    K = np.empty((len(rows), len(columns)))
    tiles = batches(len(rows), TILE)
    for count, i in enumerate(tiles):
        if not symmetric:
            decay(np.matmul(rows[i], columns.T, out=K[i]).ravel())
            continue
        for j in tiles[count:]:
            tile = rows[i] @ columns[j].T
            if i == j:
                tile = np.minimum(tile, tile.T)
            decay(tile.ravel())
            K[i, j] = tile
            if i != j:
                K[j, i] = tile.T
    return K
