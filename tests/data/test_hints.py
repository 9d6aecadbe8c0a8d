"""An error states the first cause, and the keywords that address it."""

import numpy as np
import pytest
from scipy.io import savemat

from twinview import TwinviewWarning
from twinview.comparison.compare import data_files
from twinview.data import read


def test_each_first_hint_leads_to_the_next_cause_and_then_to_the_data(saved):
    path = saved("key_id,a,b,c,label\n7,red,?,1,NA\n5,blue,2,2,u\n9,red,3,3,v\n")
    keywords = {}
    for cause in "like row ids", "not a number", "missing value", "class or a missing label":
        with pytest.raises(ValueError, match=cause) as error:
            read(path, **keywords)
        keywords |= error.value.hints[0].keywords
    (view,), y = read(path, **keywords)
    assert (view.tolist(), y.tolist()) == ([[1, 0, 2, 2], [0, 1, 3, 3]], ["u", "v"])


def test_a_hint_to_ignore_a_column_keeps_those_already_ignored(saved):
    with pytest.raises(ValueError, match=r"ignore=\['a', 'b'\]"):
        read(saved("a,b,c\nu,v,1\nu,w,2\n"), ignore="a")


def test_a_column_of_distinct_text_may_match_the_rows_of_several_files(saved):
    rows = [f"p{k},0.5\n" for k in range(12)]
    paths = [saved("key,a\n" + "".join(rows[::step]), f"{step}.csv") for step in (1, -1)]
    with pytest.raises(ValueError, match="Pass id='key'"):
        read(paths)


def test_dropping_most_rows_is_counted_in_the_hint_and_in_a_warning(saved):
    path = saved("a,b,label\n" + "1,2,u\n" * 2 + "1,?,v\n" * 40 + "?,2,u\n" * 4 + "?,?,v\n" * 4)
    with pytest.raises(ValueError, match="row 4, column 'b' .*missing='drop' .* 48 of 50 rows"):
        read(path)
    with pytest.warns(TwinviewWarning, match="48 of 50 rows"):
        assert read(path, missing="drop")[1].tolist() == ["u", "u"]


@pytest.mark.parametrize("names", ["x y xt yt", "Xtrain ytrain Xtest ytest", "X_tr Y_tr X_te Y_te"])
def test_a_test_set_of_the_same_size_is_not_taken_for_a_view(tmp_path, names):
    X, y, names = np.arange(24.0).reshape(8, 3), np.arange(8) % 2, names.split()
    savemat(tmp_path / "a.mat", dict(zip(names, [X, y, -X, 1 - y])))
    with pytest.raises(ValueError, match=rf"{names[2]} \(8 x 3\).*views= and label="):
        read(tmp_path / "a.mat")
    (view,), labels = read(tmp_path / "a.mat", names[1], views=names[:1])
    assert (view.tolist(), labels.tolist()) == (X.tolist(), y.tolist())


def test_the_files_that_windows_adds_to_a_folder_are_not_data_sets(saved, tmp_path):
    for name in "Thumbs.db", "desktop.ini", "iris.csv":
        saved("a\n1\n", name)
    assert list(data_files(tmp_path)) == ["iris"]
