from pathlib import Path

import numpy as np
import pytest

from twinview.data import read

FILES = {
    "a.csv": "key,u,kind\np,1,cat\nq,2,\nr,3,dog\n",
    "b.csv": "v,key,w\n30,r,0\n10,p,0\n20,q,0\n",
    "some.csv": "key,diagnosis\nr,7\np,5\n",
    "short.csv": "key,v\np,10\nq,20\n",
    "clash.csv": "key,v,kind\nr,30,cat\np,10,cat\nq,20,\n",
    "plain.csv": "0.5,1\n1.5,2\n2.5,3\n",
    "labels.txt": "cat\ndog\ncat\n",
    "bare.csv": "p,cat\nq,dog\n",
    "ids.csv": "id,u\np,1\nq,2\n",
    "shuffled.csv": "id,v\nq,20\np,10\n",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def test_rows_are_matched_by_id_in_the_order_of_the_first_file():
    (a, b), y = read(["a.csv", "b.csv"], "kind", id="key")
    assert (a.tolist(), b[:, 0].tolist()) == ([[1], [2], [3]], [10, 20, 30])
    assert y.tolist() == ["cat", None, "dog"]


@pytest.mark.parametrize(
    ("paths", "label"), [(["some.csv", "b.csv"], "diagnosis"), ("b.csv", "some.csv")]
)
def test_rows_that_a_label_file_omits_are_unlabelled(paths, label):
    views, y = read(paths, label, id="key")
    assert len(views) == 1
    np.testing.assert_array_equal(y, [7, 5, np.nan])


def test_files_without_headers_are_matched_row_by_row():
    views, y = read(["plain.csv", "plain.csv"], "labels.txt")
    assert [view.shape for view in views] == [(3, 2), (3, 2)]
    assert y.tolist() == ["cat", "dog", "cat"]


@pytest.mark.parametrize(
    "text", ["big cat\nbig dog\nbig cat\n", "key,y\np,big cat\nq,big dog\nr,big cat"]
)
def test_a_file_of_text_labels_is_not_split_at_spaces_and_may_name_them_y(text):
    Path("words.txt").write_text(text)
    assert read("plain.csv", "words.txt")[1].tolist() == ["big cat", "big dog", "big cat"]


def test_each_file_of_features_takes_one_group_of_columns():
    views, _ = read(["some.csv", "a.csv", "b.csv"], "diagnosis", id="key", views=["u", "v"])
    assert [view.ravel().tolist() for view in views] == [[1, 2, 3], [10, 20, 30]]


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        (["a.csv", "short.csv"], {"id": "key", "label": "kind"}, "short.csv lacks 1 .* 'r'"),
        (["short.csv", "b.csv"], {"id": "key"}, "short.csv lacks 1 .* 'r'"),
        ("short.csv", {"id": "key", "label": "some.csv"}, "short.csv lacks 1 .* 'r'"),
        (["a.csv", "clash.csv"], {"id": "key", "label": "kind"}, "'dog' in a.csv but 'cat'"),
        (["ids.csv", "shuffled.csv"], {}, "different order.*id="),
        (["ids.csv", "plain.csv"], {}, "ids.csv has 2, plain.csv has 3"),
        (["ids.csv", "b.csv"], {"id": "id"}, "b.csv: there is no column 'id'"),
        (["ids.csv", "ids.csv"], {"views": ["u"]}, "1 entries, but 2"),
        ("some.csv", {"id": "key", "label": "diagnosis"}, "no features"),
        ("plain.csv", {"samples": "columns"}, "one row per sample"),
        ("plain.csv", {"decimal": ";"}, "decimal must be"),
        ("ids.csv", {"id": 0, "label": "bare.csv"}, "bare.csv: row 1 .* names or data"),
        ([], {}, "at least one file"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(paths, options, message):
    with pytest.raises(ValueError, match=message):
        read(paths, **options)


@pytest.mark.parametrize("suffix", [".mat", ".npz", ".xlsx", ".xls", ".libsvm"])
def test_a_file_that_is_not_what_its_name_says_is_named(suffix):
    Path(f"wrong{suffix}").write_text(FILES["a.csv"])
    with pytest.raises(ValueError, match=f"^wrong{suffix}: "):
        read(f"wrong{suffix}")


def test_a_missing_file_is_named():
    with pytest.raises(FileNotFoundError, match="absent.mat"):
        read("absent.mat")
