import numpy as np
import pytest
from scipy.spatial.distance import cdist

from twinview.geometry import spaces
from twinview.geometry.factorisations import Factor
from twinview.geometry.spaces import Columns


def test_distances_by_tiles_are_those_of_scipy(monkeypatch):
    monkeypatch.setattr(spaces, "TILE", 7)
    X = np.random.default_rng(0).normal(size=(50, 3))
    space = Columns(lambda: Factor(X, np.array(1.0), 0.0), 3, np.ones(50, dtype=bool))
    rows, others = np.arange(0, 50, 2), np.arange(10, 40)
    expected = np.sum(cdist(X[rows], X[others]) <= 1.5, axis=1)
    assert np.array_equal(spaces.count_near(space, rows, others, 1.5), expected)
    to_mean = np.linalg.norm(X[rows] - X[rows].mean(axis=0), axis=1)
    assert spaces.distances_to_mean(space, rows) == pytest.approx(to_mean)


@pytest.mark.parametrize("shift", [0.3, 50_000.1])
def test_a_row_at_exactly_the_radius_is_near_wherever_the_origin_is(shift):
    steps, rows = np.random.default_rng(0).integers(0, 4, (50, 3)), np.arange(50)
    space = Columns(lambda: Factor(steps / 10 + shift, np.array(1.0), 0.0), 3, np.ones(50, bool))
    expected = np.sum(cdist(steps, steps) <= 1, axis=1)
    assert np.array_equal(spaces.count_near(space, rows, rows, 0.1), expected)
