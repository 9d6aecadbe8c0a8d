import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import csc_array, issparse

from twinview.data import read

A = np.arange(12.0).reshape(4, 3)
B = np.arange(20.0).reshape(4, 5) % 3
SQUARE = np.arange(16.0).reshape(4, 4)
Y = np.array([1, 2, 2, 1])


def cell(*items):
    array = np.empty((1, len(items)), dtype=object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def save_v73(path, variables):
    """MATLAB's HDF5 layout: transposed arrays, cells as references, sparse matrices as groups."""

    def write(group, name, value):
        kind = "double"
        if issparse(value):
            node = group.create_group(name)
            node.update(data=value.data, ir=value.indices, jc=value.indptr)
            node.attrs["MATLAB_sparse"] = value.shape[0]
        elif isinstance(value, str):
            node = group.create_dataset(name, data=np.array([[ord(c)] for c in value], "uint16"))
            kind = "char"
        elif value.dtype == object:
            store = group.require_group("#refs#")
            refs = [[write(store, f"{name}{i}", item).ref] for i, item in enumerate(value.flat)]
            node, kind = group.create_dataset(name, data=refs, dtype=h5py.ref_dtype), "cell"
        else:
            node = group.create_dataset(name, data=np.atleast_2d(value).T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(params=[savemat, save_v73], ids=["v5", "v7.3"])
def mat(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "file.mat", variables)
        return tmp_path / "file.mat"

    return save


def assert_reads(result, views, y):
    assert [view.tolist() for view in result[0]] == [view.tolist() for view in views]
    np.testing.assert_array_equal(result[1], y, strict=True)


@pytest.mark.parametrize(
    ("variables", "views"),
    [
        ({"X": cell(A, B), "y": Y[:, None]}, [A, B]),
        ({"data": cell(A.T, B.T), "truth": Y[None] * 1.0}, [A, B]),
        ({"fea": cell(csc_array(A), csc_array(B.T)), "gt": Y}, [A, B]),
        ({"X": cell(A), "Y": Y}, [A]),
        ({"X": cell(A, B[:, :1]), "Y": Y, "W": SQUARE}, [A, B[:, :1]]),
        ({"X": cell(A.T, SQUARE.T), "y": Y, "gt": Y}, [A, SQUARE]),
        ({"X": SQUARE + SQUARE.T, "y": Y}, [SQUARE + SQUARE.T]),
        ({"data": cell(A, B), "truelabel": cell(Y, Y)}, [A, B]),
        ({"x10": B, "x2": A, "x11": A[:, :1], "y": Y}, [A, B, A[:, :1]]),
    ],
)
def test_usual_matlab_layouts_need_no_keywords(mat, variables, views):
    assert_reads(read(mat(**variables)), views, Y)


@pytest.mark.parametrize(
    ("variables", "message", "options", "views", "y"),
    [
        ({"a": A, "b": B, "y": Y}, r"a \(4 x 3\), b \(4 x 5\).*views=", {"views": ["b"]}, [B], Y),
        ({"X": A, "y": Y, "gt": 3 - Y}, "gt or y.*label=", {"label": "Y"}, [A], Y),
        ({"X": cell(A, B), "kind": Y}, "label='kind'", {"label": "kind"}, [A, B], Y),
        ({"X": SQUARE, "y": Y}, "square.*samples=", {"samples": "columns"}, [SQUARE.T], Y),
        ({"X": cell(A, A)}, "rows or columns", {"samples": "rows"}, [A, A], None),
        ({"X": A, "Y": B}, "Y is not a row or column", {"views": ["X", "Y"]}, [A, B], None),
    ],
)
def test_the_keyword_that_an_error_names_settles_it(mat, variables, message, options, views, y):
    with pytest.raises(ValueError, match=message):
        read(mat(**variables))
    assert_reads(read(mat(**variables), **options), views, y)


def test_views_without_labels_are_turned_by_their_shared_size(mat):
    assert_reads(read(mat(X=cell(A.T, B.T))), [A, B], None)
    assert_reads(read(mat(X=cell(A[:1], B[:1]))), [A[:1], B[:1]], None)


def test_labels_may_be_a_cell_array_of_text(mat):
    assert read(mat(X=A, y=cell("ad", "b", "b", "ad")))[1].tolist() == ["ad", "b", "b", "ad"]


def test_a_wrong_number_of_labels_shows_the_shapes(mat):
    with pytest.raises(ValueError, match=r"X\{2\} is 4 x 5, and there are 2 labels"):
        read(mat(X=cell(A, B), y=Y[:2]))


def test_a_misspelt_variable_lists_the_real_ones(mat):
    with pytest.raises(ValueError, match=r"no variable 'gt'.*y \(4\)"):
        read(mat(X=A, y=Y), "gt")


def test_a_truncated_file_is_called_damaged(mat):
    path = mat(X=cell(A, B), y=Y)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="file.mat: it is damaged"):
        read(path)


def test_the_fields_of_a_struct_count_as_variables(tmp_path):
    savemat(tmp_path / "file.mat", {"set": {"X": cell(A, B), "y": Y}})
    assert_reads(read(tmp_path / "file.mat"), [A, B], Y)


def test_a_view_too_large_to_be_dense_is_refused(tmp_path):
    savemat(tmp_path / "file.mat", {"X": csc_array((10**5, 10**6)), "y": np.arange(10**5) % 2})
    with pytest.raises(ValueError, match="GB as a dense array.*sparse=True"):
        read(tmp_path / "file.mat")


def test_npz_has_its_samples_in_rows_and_keeps_unlabelled_ones(tmp_path):
    y = np.array([1, np.nan, 2, 1])
    np.savez(tmp_path / "file.npz", X=SQUARE, y=y)
    assert_reads(read(tmp_path / "file.npz"), [SQUARE], y)
    halves = read(tmp_path / "file.npz", views=[range(2), range(2, 4)])
    assert_reads(halves, [SQUARE[:, :2], SQUARE[:, 2:]], y)


def test_unnamed_npz_labels_are_not_taken_for_a_view(tmp_path):
    np.savez(tmp_path / "file.npz", A, B, Y)
    with pytest.raises(ValueError, match="label='arr_2'"):
        read(tmp_path / "file.npz")


def test_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "file.npz", X=cell(A, B), y=Y)
    with pytest.raises(ValueError, match="plain arrays"):
        read(tmp_path / "file.npz")


def test_webkb_reads_without_keywords():
    path = Path(os.environ.get("TWINVIEW_DATA", "")) / "WebKB.mat"
    if not path.exists():
        pytest.skip("TWINVIEW_DATA does not hold WebKB.mat")
    views, y = read(path)
    assert [view.shape for view in views] == [(1051, 1840), (1051, 3000)]
    assert set(y.tolist()) == {1, 2}
