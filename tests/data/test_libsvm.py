import numpy as np
import pytest

from twinview.data import read
from twinview.data.readers.reading import read_dataset


@pytest.mark.parametrize("name", ["train.libsvm", "train.txt", "a1a"])
def test_libsvm_is_known_by_its_contents(tmp_path, name):
    (tmp_path / name).write_text("# two samples\n+1 1:0.5 3:2\n-1 2:4 # the second\n")
    (view,), y = read(tmp_path / name)
    assert (view.tolist(), y.tolist()) == ([[0.5, 0, 2], [0, 4, 0]], [1, -1])


def test_the_spellings_that_libsvm_accepts_are_read(saved):
    (view,), y = read(saved("1.0e+00\t1: 0.5  3:\t2 \r\n-1e0\r\n", "train.txt"))
    assert (view.tolist(), y.tolist()) == ([[0.5, 0, 2], [0, 0, 0]], [1, -1])


def test_column_groups_split_the_features(tmp_path):
    (tmp_path / "x.svm").write_text("1 1:5 2:6 3:7\n")
    views, _ = read(tmp_path / "x.svm", views=[range(2), [2]])
    assert [view.tolist() for view in views] == [[[5, 6]], [[7]]]


def test_a_file_to_predict_may_lack_labels_and_the_outer_features(tmp_path):
    (tmp_path / "train.svm").write_text("1 0:1 1:2 2:3\n")
    (tmp_path / "new.txt").write_text("1:9\n")
    (view,), y = read(tmp_path / "new.txt", views=read_dataset(tmp_path / "train.svm").columns)
    assert (view.tolist(), y) == ([[0, 9, 0]], None)


def test_indices_may_come_in_any_order(saved):
    (view,), y = read(saved("1 qid:4 3:7 1:5\n-1 2:6\n", "x.txt"), sparse=True)
    assert (view.toarray().tolist(), y.tolist()) == ([[5, 0, 7], [0, 6, 0]], [1, -1])
    assert view.indices.dtype == np.int32


@pytest.mark.parametrize("line", ["1,2 1:6", "1 1:6 1:7", "1 -1:6", "1 1:a", "1 6", "1 1:2:3"])
def test_a_faulty_line_is_named(tmp_path, line):
    (tmp_path / "x.svm").write_text(f"1 1:5\n\n{line}\n")
    with pytest.raises(ValueError, match=rf"row 3 \('{line}'\)"):
        read(tmp_path / "x.svm")


def test_rows_of_any_length_are_recognised(saved):
    for width in range(1500, 1510):
        row = " ".join(f"{k}:0.25" for k in range(1, width + 1))
        assert read(saved(f"1 {row}\n-1 {row}\n", "long.txt"))[0][0].shape == (2, width)


def test_a_test_file_keeps_the_indices_of_its_training_file(saved):
    zero, one = saved("1 0:1 1:2 2:3\n", "zero.txt"), saved("1 1:2 2:3 3:4\n", "one.svm")
    new = saved("1 1:9\n", "new.t")
    assert read(new, like=zero)[0][0].tolist() == [[0, 9, 0]]
    assert read(new, like=one)[0][0].tolist() == [[9, 0, 0]]
    with pytest.raises(ValueError, match="uses the index 0"):
        read(zero, like=one)


def kernel_text(K, serials):
    rows = (" ".join(f"{k}:{value}" for k, value in enumerate(row, 1)) for row in K)
    return "".join(f"1 0:{serial} {row}\n" for serial, row in zip(serials, rows))


@pytest.mark.parametrize("rows", [[0, 1, 2], [2, 0, 1], [2, 0]])
def test_a_precomputed_kernel_loses_its_serial_numbers_and_follows_them(saved, rows):
    K = np.array([[4.0, 6, 1], [6, 18, 0], [1, 0, 1]])
    train = saved(kernel_text(K[rows], np.add(rows, 1)), "train.txt")
    assert read(train, sparse=True)[0][0].tolist() == K[np.ix_(rows, rows)].tolist()
    for serial in "?", 7:
        new = saved(kernel_text([[7, 8, 9]], [serial]), "new.txt")
        assert read(new, like=train)[0][0].tolist() == [[7 + row for row in rows]]


def test_a_file_too_large_to_be_dense_stays_sparse(saved):
    (view,), _ = read(saved("1 1:2\n-1 900000:3\n" * 20_000, "wide.svm"), sparse=True)
    assert view.shape == (40_000, 900_000) and view.sum() == 5 * 20_000


def test_a_sparse_row_with_nan_is_dropped(saved):
    (view,), y = read(saved("1 1:2\n2 2:nan\n3 2:4\n", "a.svm"), sparse=True, missing="drop")
    assert (view.toarray().tolist(), y.tolist()) == ([[2, 0], [0, 4]], [1, 3])


def test_a_time_in_a_title_does_not_make_a_table_libsvm(tmp_path):
    (tmp_path / "table.txt").write_text("Exported 12:30\na\tb\n1\t2\n")
    assert read(tmp_path / "table.txt")[0][0].tolist() == [[1, 2]]
