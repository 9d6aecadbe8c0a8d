import pytest

from twinview.data import read
from twinview.data.readers.reading import read_dataset


@pytest.mark.parametrize("name", ["train.libsvm", "train.txt", "a1a"])
def test_libsvm_is_known_by_its_contents(tmp_path, name):
    (tmp_path / name).write_text("# two samples\n+1 1:0.5 3:2\n-1 2:4 # the second\n")
    (view,), y = read(tmp_path / name)
    assert (view.tolist(), y.tolist()) == ([[0.5, 0, 2], [0, 4, 0]], [1, -1])


def test_column_groups_split_the_features(tmp_path):
    (tmp_path / "x.svm").write_text("1 1:5 2:6 3:7\n")
    views, _ = read(tmp_path / "x.svm", views=[range(2), [2]])
    assert [view.tolist() for view in views] == [[[5, 6]], [[7]]]


def test_a_file_to_predict_may_lack_labels_and_the_outer_features(tmp_path):
    (tmp_path / "train.svm").write_text("1 0:1 1:2 2:3\n")
    (tmp_path / "new.txt").write_text("1:9\n")
    (view,), y = read(tmp_path / "new.txt", views=read_dataset(tmp_path / "train.svm").columns)
    assert (view.tolist(), y) == ([[0, 9, 0]], None)


def test_several_labels_on_a_line_are_refused(tmp_path):
    (tmp_path / "x.svm").write_text("1 1:5\n1,2 1:6\n")
    with pytest.raises(ValueError, match="sample 2 has the labels"):
        read(tmp_path / "x.svm")


def test_a_time_in_a_title_does_not_make_a_table_libsvm(tmp_path):
    (tmp_path / "table.txt").write_text("Exported 12:30\na\tb\n1\t2\n")
    assert read(tmp_path / "table.txt")[0][0].tolist() == [[1, 2]]
