import numpy as np
from sklearn.neighbors import NearestNeighbors

from twinview.geometry.compiled import nearest_pairs


def test_the_scan_of_the_pairs_finds_scikit_learns_neighbours():
    X = np.random.default_rng(0).normal(size=(700, 18))
    lengths, index = nearest_pairs(X, 5)
    expected = NearestNeighbors(n_neighbors=5).fit(X).kneighbors()
    np.testing.assert_allclose(lengths, expected[0], rtol=1e-10)
    np.testing.assert_array_equal(index, expected[1])
