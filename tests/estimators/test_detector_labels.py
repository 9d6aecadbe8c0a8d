"""What a detector does with labels that mark novel rows."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import default_grid

from twinview import SVDD, NoveltyDetector, Search, TwinviewWarning, plot_planes
from twinview.errors import collected_warnings

X = np.r_[np.random.default_rng(0).normal(size=(20, 2)), [[9, 9], [-9, 8], [7, -9]]]
y = np.r_[np.ones(20), -np.ones(3)]
MODEL = NoveltyDetector(SVDD(), kernel="rbf")


def test_fit_warns_only_if_it_learns_from_novel_rows():
    with pytest.warns(TwinviewWarning, match="3 rows as novel"):
        MODEL.fit(X, y)
    with collected_warnings() as notes:
        MODEL.fit(X, y, sample_weight=1.0 * (y > 0))
        Search(MODEL, n_iter=1, cv=2).fit(X, y)
    assert notes == []


def test_search_refuses_a_score_for_regression():
    with pytest.raises(ValueError, match="rmse is a score for a regression"):
        Search(MODEL, scoring="rmse").fit(X, y)


def test_novel_rows_do_not_move_the_default_gamma():
    assert default_grid(MODEL, X, y)["gamma"] == default_grid(MODEL, X[:20], None)["gamma"]


def test_the_plot_rings_the_novel_rows():
    ax = plot_planes(MODEL.fit(X[:20]), X, y, Figure().subplots())
    (rings,) = (c for c in ax.collections if not len(c.get_facecolor()) and c.zorder > 2)
    np.testing.assert_array_equal(rings.get_offsets(), X[20:])
