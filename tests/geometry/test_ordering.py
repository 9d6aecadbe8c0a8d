"""Axes, landmarks and tied neighbours follow the rows, and not their places in the table."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import rbf_kernel
from support import blobs

from twinview import SVM, Classifier
from twinview.geometry import graphs
from twinview.geometry.factorisations import principal_components
from twinview.geometry.graphs import shuffled_rows

(X,), Y = blobs(widths=(4,), hidden=0)
COUNTS = np.random.default_rng(0).integers(0, 3, (200, 5)).astype(float)  # ties and repeats


class Nonnegative(SVM):
    def primal(self, data):
        return cp.Problem(super().primal(data).objective, [data.w[0] >= 0])


@pytest.mark.parametrize("n_components", [None, 15])
def test_a_constraint_on_the_kernels_axes_ignores_the_order_of_rows_and_columns(n_components):
    rows = np.random.default_rng(0).permutation(len(Y))
    first, second = (
        Classifier(Nonnegative(), kernel="rbf", n_components=n_components).fit(*data)
        for data in [(X, Y), (X[rows, ::-1], Y[rows])]
    )
    assert second.certificate_.primal == pytest.approx(first.certificate_.primal, rel=1e-5)
    assert second.decision_function(X[:, ::-1]) == pytest.approx(
        first.decision_function(X), abs=1e-3
    )


def test_the_axes_have_the_signs_of_scikit_learns_kernel_pca():
    centring = np.eye(len(X)) - 1 / len(X)
    K = centring @ rbf_kernel(X) @ centring
    expected = KernelPCA(10, kernel="precomputed", eigen_solver="dense").fit_transform(K)
    assert principal_components(K).Phi[:, :10] == pytest.approx(expected)


@pytest.mark.parametrize("change", [np.array, sparse.csr_array, lambda X: 0.1 * X + 1000])
def test_a_shuffle_gives_the_same_rows_from_any_listing(change):
    rows = np.random.default_rng(1).permutation(len(COUNTS))
    order = rows[shuffled_rows([change(COUNTS[rows])])]
    assert sorted(order) == list(range(len(COUNTS)))
    assert np.array_equal(COUNTS[order], COUNTS[shuffled_rows([COUNTS])])
    assert not np.array_equal(COUNTS[order], COUNTS[shuffled_rows([COUNTS], 1)])


@pytest.mark.parametrize("tree_above", [0, 4000])
def test_tied_neighbours_give_one_roughness_in_any_order_of_the_rows(tree_above, monkeypatch):
    monkeypatch.setattr(graphs, "MANY_ROWS", tree_above)

    def roughness(X):
        f = np.sin(X @ np.arange(1, 6))
        return graphs.distances(X, 7).adjacency(1.0).multiply((f[:, None] - f) ** 2).sum()

    assert roughness(COUNTS[::-1]) == pytest.approx(roughness(COUNTS))


@pytest.mark.parametrize("shape", [(9, 2), (200, 1), (200, 3), (200, 9)])
def test_a_tree_chooses_the_same_tied_neighbours_as_a_comparison_of_all_pairs(shape, monkeypatch):
    rows = 0.1 * np.random.default_rng(0).integers(0, 3, shape) + 1000
    by_tree = graphs.distances(rows, 7).adjacency(1.0).toarray()
    monkeypatch.setattr(graphs, "TREE_COLUMNS", 0)
    assert by_tree == pytest.approx(graphs.distances(rows, 7).adjacency(1.0).toarray())
