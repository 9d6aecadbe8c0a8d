import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import csc_array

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


def test_a_test_file_of_one_sample_is_one_row(tmp_path):
    np.savez(tmp_path / "train.npz", X=A, y=Y)
    np.savez(tmp_path / "new.npz", X=A[:1])
    assert_reads(read(tmp_path / "new.npz", like=tmp_path / "train.npz"), [A[:1]], None)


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


def test_sparse_views_stay_sparse_on_request(mat):
    views, _ = read(mat(X=cell(csc_array(A), B, csc_array(B.T)), y=Y), sparse=True)
    assert [getattr(view, "format", "dense") for view in views] == ["csr", "dense", "csr"]
    assert views[2].toarray().tolist() == B.tolist()


@pytest.mark.parametrize("position", [0, 2, 3, -1])
def test_a_position_picks_the_label_column_of_one_matrix(mat, position):
    whole = np.insert(A + 0.5, position % 4, Y, axis=1)
    assert_reads(read(mat(toy=whole), position), [A + 0.5], Y)
    assert_reads(read(mat(toy=whole.T), position, samples="columns"), [A + 0.5], Y)


def test_a_label_column_exists_and_is_not_a_feature(mat):
    path = mat(toy=np.c_[Y, A + 0.5])
    assert_reads(read(path, 0, views=[[1], [2, 3]]), [A[:, :1] + 0.5, A[:, 1:] + 0.5], Y)
    for keywords, message in [
        ({"label": 4}, "has 4 columns"),
        ({"label": 0, "views": [[0, 1]]}, "holds the labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(path, **keywords)


def test_a_stack_of_kernels_is_one_view_per_slice(mat, tmp_path):
    kernels = [A @ A.T, B @ B.T]
    assert_reads(read(mat(KH=np.dstack(kernels), Y=Y, folds=np.ones((2, 3)))), kernels, Y)
    np.savez(tmp_path / "first.npz", K=np.stack(kernels), y=Y)
    assert_reads(read(tmp_path / "first.npz"), kernels, Y)
    np.savez(tmp_path / "new.npz", Kt=np.stack(kernels)[:, :3])
    new = read(tmp_path / "new.npz", like=tmp_path / "first.npz")
    assert_reads(new, [K[:3] for K in kernels], None)


def test_a_stack_of_images_is_not_taken_for_kernels(mat):
    with pytest.raises(ValueError, match="unclear where the views are"):
        read(mat(images=np.arange(64.0).reshape(4, 4, 4), y=Y))


def test_a_numbered_view_of_the_wrong_length_is_not_passed_over(mat):
    with pytest.raises(ValueError, match="do not agree"):
        read(mat(X1=A, X2=B[:3], y=Y))


def test_unequal_label_columns_are_refused(mat):
    with pytest.raises(ValueError, match="y0 is not a row or column"):
        read(mat(X=A, y0=np.c_[Y, 3 - Y]), "y0")


@pytest.mark.parametrize("words", [["a", "b", "b", "a"], ["ad", "no", "no", "ad"]])
def test_labels_may_be_a_char_column(mat, words):
    assert read(mat(X=A, y=np.array(words)))[1].tolist() == words


def test_a_grid_of_cells_is_not_a_list_of_views(mat):
    with pytest.raises(ValueError, match=r"X \(cell array of 2 x 2"):
        read(mat(X=cell(A, B, A, B).reshape(2, 2), y=Y))


def test_an_unrelated_char_array_does_no_harm(mat):
    assert_reads(read(mat(X=A, y=Y, notes=np.full((2, 3), "text"))), [A], Y)


def test_a_matlab_object_is_refused_by_its_type(tmp_path):
    with h5py.File(tmp_path / "file.mat", "w", userblock_size=512) as file:
        file.create_dataset("X", data=np.ones((3, 6))).attrs["MATLAB_class"] = np.bytes_("double")
        handle = file.create_dataset("y", data=np.uint32([[3707764736, 2, 1, 1, 1, 1]]))
        handle.attrs["MATLAB_class"] = np.bytes_("categorical")
    with open(tmp_path / "file.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    with pytest.raises(ValueError, match=r"y \(MATLAB categorical"):
        read(tmp_path / "file.mat")


def test_variables_are_set_aside_as_row_data(mat):
    data = read(mat(X=A, y=Y, task=cell("p", "p", "q", "q"), extra=B), row_data=["task", "extra"])
    assert_reads(data, [A], Y)
    assert data.row_data["task"].tolist() == list("ppqq")
    assert data.row_data["extra"].tolist() == B.tolist()
