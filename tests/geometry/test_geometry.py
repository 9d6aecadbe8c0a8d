import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from twinview import KernelBank
from twinview.geometry.features import embed
from twinview.geometry.graphs import distances, root
from twinview.geometry.kernels import Kernel, dense
from twinview.geometry.whitening import whitening

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("width", [3, 20])
@pytest.mark.parametrize("k", [None, 1, 4, 99])
def test_the_graph_is_equation_8_on_the_union_of_neighbourhoods(width, k):
    X = np.random.default_rng(0).normal(size=(25, width))
    D = cdist(X, X)
    near = np.argsort(np.argsort(D, axis=1), axis=1) <= (k or 25)
    W = np.exp(-(D**2) / (2 * 2.5**2)) * (near | near.T)
    for apart in (distances(X, k), distances(sparse.csr_array(X), k), distances(X @ X.T, k, True)):
        L = apart.laplacian(2.5)
        assert dense(L) == pytest.approx(np.diag(W.sum(axis=1)) - W, abs=1e-7)
        assert dense(root(L).T @ root(L)) == pytest.approx(dense(L), abs=1e-9)


@pytest.mark.parametrize("width", [2, 20])
def test_a_graph_with_many_ties_is_a_true_laplacian(width):
    X = np.repeat(np.eye(width)[:2], 10, axis=0)
    apart = distances(X, 3)
    L = dense(apart.laplacian(apart.default_sigma()))
    assert not np.any(apart.index == np.arange(20)[:, None])
    assert np.array_equal(L, L.T) and np.linalg.eigvalsh(L).min() > -1e-12
    assert L.sum(axis=1) == pytest.approx(0) and L.diagonal().min() >= 3


def test_equally_near_rows_give_one_graph_on_any_threads_and_storage():
    X = (np.random.default_rng(0).random((300, 40)) < 0.1).astype(float)
    exact = np.linalg.norm(X[:, None] - X, axis=2)
    with threadpool_limits(1):
        first = distances(X, 7)
    assert np.sort(first.lengths) == pytest.approx(np.sort(exact)[:, 1:8])
    assert first.lengths == pytest.approx(np.take_along_axis(exact, first.index, axis=1))
    others = [distances(X, 7), distances(sparse.csr_array(X), 7), distances(X @ X.T, 7, True)]
    for other in others:
        assert np.array_equal(np.sort(other.index), np.sort(first.index))


def test_an_rbf_kernel_has_a_unit_diagonal_on_long_rows():
    X = 25 * RNG.normal(size=(6, 4))
    assert Kernel("rbf").gram(X, X.copy()).diagonal() == pytest.approx(1)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(
    "kernel",
    [
        Kernel("rbf", gamma=0.5),
        Kernel("rbf", gamma=1e-4),
        Kernel("poly", scale=3),
        Kernel("linear", scale=3),
    ],
)
@pytest.mark.parametrize("width", [2, 40])
def test_features_reproduce_the_kernel_and_their_own_outputs(kernel, compress, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, width))[np.arange(33) % 30]
    features, K = embed(kernel, X, np.arange(33), None, compress), kernel.gram(X, X)
    assert features.Phi @ features.Phi.T == pytest.approx(K, abs=1e-9 * K.max())
    w = rng.normal(size=features.Phi.shape[1])
    rows = X if features.basis is None else K
    assert rows @ features.coefficients(w) == pytest.approx(features.Phi @ w, abs=1e-6)


@pytest.mark.parametrize(("ridge", "rows"), [(0, 0), (1, 0), (1, 3), (0, 3), (0, 20), (1e-3, 20)])
def test_whitening_splits_a_matrix_into_its_range_and_null_space(ridge, rows):
    U = np.random.default_rng(0).normal(size=(rows, 8))
    S, white = ridge * np.eye(8) + U.T @ U, whitening(np.full(8, float(ridge)), [U] if rows else [])
    W = white.whiten(np.eye(8))
    assert white.rank == np.linalg.matrix_rank(S)
    assert pytest.approx(np.eye(white.rank), abs=1e-9) == W.T @ S @ W
    assert S @ white.null == pytest.approx(0, abs=1e-9)
    assert white.restore(np.ones(white.rank)) == pytest.approx(W.sum(axis=1))


def test_a_bank_has_each_kernel_for_each_feature_with_trace_n():
    X = RNG.normal(size=(9, 3)) * [1, 10, 100]
    kernels = KernelBank([0.5, 2], [2], linear=True, per_feature=True, normalize=True).expand([X])
    assert [(k.column, k.function) for k in kernels[4:8]] == [
        (1, "linear"),
        (1, "rbf"),
        (1, "rbf"),
        (1, "poly"),
    ]
    assert kernels[6].gamma == pytest.approx(2 / X[:, 1].var())
    assert [np.trace(k.gram(k.select([X]), k.select([X]))) for k in kernels] == pytest.approx(
        [9] * 12
    )


@pytest.mark.parametrize("options", [{}, {"gammas": [-1]}, {"degrees": [1.5]}])
def test_an_empty_or_impossible_bank_is_refused(options):
    with pytest.raises(ValueError, match="gammas|degrees"):
        KernelBank(**options)
