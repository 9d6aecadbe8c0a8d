import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from twinview import Classifier, KernelBank, LapRLS
from twinview.geometry import graphs, kernels, spaces
from twinview.geometry.compiled import decay
from twinview.geometry.factorisations import whitening
from twinview.geometry.graphs import Graph, distances, laplacian
from twinview.geometry.kernels import Kernel, dense
from twinview.geometry.spaces import linear_space

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("width", [3, 20])
@pytest.mark.parametrize("k", [None, 1, 4, 99])
def test_the_graph_is_equation_8_on_the_union_of_neighbourhoods(width, k):
    X = np.random.default_rng(0).normal(size=(25, width))
    D = cdist(X, X)
    near = np.argsort(np.argsort(D, axis=1), axis=1) <= (k or 25)
    W = np.exp(-(D**2) / (2 * 2.5**2)) * (near | near.T)
    for apart in (distances(X, k), distances(sparse.csr_array(X), k), distances(X @ X.T, k, True)):
        L = laplacian(apart.adjacency(2.5))
        R = Graph(L.copy).R
        assert dense(L) == pytest.approx(np.diag(W.sum(axis=1)) - W, abs=1e-7)
        assert dense(R.T @ R) == pytest.approx(dense(L), abs=1e-9)


@pytest.mark.parametrize("width", [2, 20])
def test_a_graph_with_many_ties_is_a_true_laplacian(width):
    X = np.repeat(np.eye(width)[:2], 10, axis=0)
    apart = distances(X, 3)
    L = dense(laplacian(apart.adjacency(apart.default_sigma())))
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
    present, K = np.ones(33, dtype=bool), kernel.gram(X, X)
    linear = kernel.function == "linear"
    space = (
        linear_space(kernel, X, present) if linear else spaces.KernelSpace(kernel, X, X, present)
    )
    space = space if compress else space.plain
    Phi = space.compact.matrix
    assert Phi @ Phi.T == pytest.approx(K, abs=1e-9 * K.max())
    w = rng.normal(size=Phi.shape[1])
    coefficients = space.coefficients(space.compact.coefficients(w))
    assert (X if linear else K) @ coefficients == pytest.approx(Phi @ w, abs=1e-6)


def test_the_compiled_exponential_is_numpys_to_the_last_digit():
    x = np.r_[-(np.random.default_rng(0).random(10**5) ** 4) * 700, 0, 1e-9, -800, -np.inf, np.nan]
    expected = np.exp(np.minimum(x, 0))
    decay(x)
    assert x == pytest.approx(expected, rel=5e-16, abs=0, nan_ok=True)


def test_a_large_rbf_kernel_is_its_formula_in_every_tile(monkeypatch):
    monkeypatch.setattr(kernels, "COMPILED_ABOVE", 0)
    X = np.random.default_rng(0).normal(size=(450, 3))
    expected, kernel = np.exp(-0.3 * cdist(X, X, "sqeuclidean")), Kernel("rbf", gamma=0.3)
    K = kernel.gram(X, X)
    assert np.array_equal(K, K.T) and np.allclose(K, expected, rtol=1e-12, atol=0)
    assert np.allclose(kernel.gram(X[:230], X), expected[:230], rtol=1e-12, atol=0)


@pytest.mark.parametrize("stored", [0, 1000])
def test_a_kernel_gives_the_same_products_whether_it_is_stored_or_not(monkeypatch, stored):
    monkeypatch.setattr(spaces, "STORED_UP_TO", stored)
    rng = np.random.default_rng(0)
    X, present = rng.normal(size=(250, 3)), rng.random(250) < 0.9
    w, rows = rng.normal(size=250) * (rng.random(250) < 0.2), rng.permutation(250)[:40]
    K = np.exp(-cdist(X, X, "sqeuclidean")) * np.outer(present, present)
    space = spaces.KernelSpace(Kernel("rbf"), X, X, present)
    assert space.outputs(w) == pytest.approx(K @ w)
    assert space.gram(rows, rows[:7]) == pytest.approx(K[np.ix_(rows, rows[:7])])
    assert (space.known_gram is not None) == bool(stored)


def test_a_deformed_kernel_is_its_formula_for_rows_asked_in_any_order():
    X, everything = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30)
    space = spaces.KernelSpace(Kernel("rbf"), X, X, np.ones(30, dtype=bool))
    graph = Graph(lambda: laplacian(distances(X, 4).adjacency(1.0)))
    for weight in (0.5, 3):
        H = np.linalg.inv(np.linalg.inv(space.K) + weight * dense(graph.L))
        deformed = space.deformed(graph, weight)
        for rows in ([7, 2, 7], [2, 20, 1]):
            assert deformed.gram(np.array(rows), everything) == pytest.approx(H[rows])
        assert space.K @ deformed.coefficients(X[:, 0]) == pytest.approx(H @ X[:, 0])


@pytest.mark.parametrize("width", [21, 80])
def test_the_approximate_search_finds_most_neighbours_at_their_true_distances(monkeypatch, width):
    pytest.importorskip("faiss")
    monkeypatch.setattr(graphs, "EXACT_UP_TO", 0)
    rng = np.random.default_rng(0)
    X = 1e6 + rng.normal(size=(1500, 6)) @ rng.normal(size=(6, width))
    X[:12] = X[0]
    found, true = distances(X, 5, approximate=True), distances(X, 5)
    assert found.lengths == pytest.approx(np.take_along_axis(cdist(X, X), found.index, 1), abs=1e-6)
    assert not np.any(found.index == np.arange(1500)[:, None])
    assert np.mean(found.lengths <= true.lengths.max(axis=1, keepdims=True) + 1e-5) > 0.95


def test_a_classifier_passes_its_neighbour_search_on(monkeypatch):
    monkeypatch.setattr(graphs, "EXACT_UP_TO", 0)
    X, y = sparse.random_array((30, 20), density=0.5, rng=0), np.arange(30) % 2
    with pytest.raises(ValueError, match="'approximate' takes dense views"):
        Classifier(LapRLS(), neighbor_search="approximate").fit(X, y)
    with pytest.raises(ValueError, match="neighbor_search"):
        Classifier(LapRLS(), neighbor_search="aproximate").fit(X, y)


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
    bank = KernelBank([0.5, 2], [2], linear=True, per_feature=True, normalize=True).expand([X])
    assert [(k.column, k.function) for k in bank[4:8]] == [
        (1, "linear"),
        (1, "rbf"),
        (1, "rbf"),
        (1, "poly"),
    ]
    assert bank[6].gamma == pytest.approx(2 / X[:, 1].var())
    assert [np.trace(k.gram(k.select([X]), k.select([X]))) for k in bank] == pytest.approx([9] * 12)


@pytest.mark.parametrize("options", [{}, {"gammas": [-1]}, {"degrees": [1.5]}])
def test_an_empty_or_impossible_bank_is_refused(options):
    with pytest.raises(ValueError, match="gammas|degrees"):
        KernelBank(**options)


def near_pairs_on_a_large_column():
    X = np.random.default_rng(0).normal(size=(30, 20))
    X[:, 0] *= 1e8
    return np.r_[X, X + 0.3, X - 0.2, X[:2]]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("k", [None, 1, 3])
def test_a_large_column_does_not_hide_the_distances_of_near_rows(form, k):
    X = near_pairs_on_a_large_column()
    lengths = np.sort(distances(form(X), k).lengths)
    expected = np.sort(cdist(X, X))
    assert lengths == pytest.approx(expected[:, 1 : k + 1] if k else expected, rel=1e-7)


def test_a_large_sparse_column_does_not_hide_them_from_the_rbf_kernel():
    X = near_pairs_on_a_large_column()
    K = Kernel("rbf", gamma=0.3).gram(sparse.csr_array(X), sparse.csr_array(X))
    assert np.abs(K - np.exp(-0.3 * cdist(X, X, "sqeuclidean"))).max() < 1e-7
