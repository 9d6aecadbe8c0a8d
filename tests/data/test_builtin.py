import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from twinview.data import load_digits, load_ionosphere

WIDTHS = {"fou": 76, "fac": 216, "kar": 64, "pix": 240, "zer": 47, "mor": 6}


def test_digits_default_to_the_papers_two_views():
    views, y = load_digits()
    assert [view.shape for view in views] == [(2000, 76), (2000, 64)]
    assert views[0][0, 0] == 0.065882
    assert np.bincount(y).tolist() == [200] * 10


@pytest.mark.parametrize("name", WIDTHS)
def test_every_digit_view_lines_up_with_the_labels(name):
    (view,), y = load_digits(name)
    assert view.shape == (2000, WIDTHS[name])
    assert LinearDiscriminantAnalysis().fit(view[::2], y[::2]).score(view[1::2], y[1::2]) > 0.6


@pytest.mark.parametrize("views", [("fou", "pixels"), ()])
def test_a_wrong_digit_view_is_answered_with_the_choices(views):
    with pytest.raises(ValueError, match="fou, fac, kar, pix, zer, mor"):
        load_digits(views)


def test_ionosphere_has_the_published_size_and_classes():
    (view,), y = load_ionosphere()
    assert view.shape == (351, 34)
    assert view[0, :3].tolist() == [1, 0, 0.99539]
    assert ((y == 1).sum(), (y == -1).sum()) == (225, 126)
