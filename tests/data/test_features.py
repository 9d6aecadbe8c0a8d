import pickle

import numpy as np
import pytest

from twinview import TwinviewWarning
from twinview.data import read

TRAIN = "colour,size,label\nred,1,a\nblue,2,b\ngreen,3,a\n"
NAN = np.nan


def test_categories_are_encoded_in_place_and_in_alphabetical_order(saved):
    onehot = [[0, 0, 1, 1], [1, 0, 0, 2], [0, 1, 0, 3]]
    assert read(saved(TRAIN), categorical="onehot")[0][0].tolist() == onehot
    assert read(saved(TRAIN), categorical="ordinal")[0][0].tolist() == [[2, 1], [0, 2], [1, 3]]


def test_numbers_are_encoded_only_in_the_columns_that_are_named(saved):
    path = saved("doors,size\n2,1\n5more,2\n2,3\n")
    with pytest.raises(ValueError, match="'5more'.*categorical_columns="):
        read(path, categorical="onehot")
    (view,), _ = read(path, categorical="onehot", categorical_columns="doors")
    assert view.tolist() == [[1, 0, 1], [0, 1, 2], [1, 0, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRAIN.replace("blue", "Red"), "categories 'Red', 'red' differ only in letter case"),
        (TRAIN.replace("blue", "red."), "categories 'red', 'red.' differ only"),
        (TRAIN + "Total,6,\n", "row 5.*summary"),
        (TRAIN.replace("blue", "#REF!"), "spreadsheet's error"),
        (TRAIN.replace("blue", "?"), "missing value"),
        ("mass,b\n" + "".join(f"lot {k},0.5\n" for k in range(12)), "hardly repeat"),
    ],
)
def test_doubtful_text_does_not_become_a_category(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(text), categorical="onehot")


def test_a_test_file_gets_the_encoding_of_its_training_file(saved):
    train = saved(TRAIN, "train.csv")
    (view,), y = read(saved("size,colour\n7,red\n"), -1, categorical="onehot", like=train)
    assert (view.tolist(), y) == ([[0, 0, 1, 7]], None)
    assert read(saved("red,7,b\n"), -1, categorical="onehot", like=train)[1].tolist() == ["b"]
    with pytest.raises(ValueError, match="'pink', which is not among the training categories"):
        read(saved("size,colour\n7,pink\n"), categorical="onehot", like=train)


@pytest.mark.parametrize("new", ["a,k,5,6\n", "k,5,6\n", "5,6\n", ",k,5,6\n", "u,v\n5,6\n"])
def test_a_test_file_without_a_header_may_lack_what_is_not_a_feature(saved, new):
    train = saved("a,p,1,2\nb,q,3,4\na,r,3,4\n", "train.csv")
    header = 0 if "u" in new else None
    keywords = {"ignore": 1, "like": train} | ({} if header == 0 else {"header": None})
    assert read(saved(new), 0, **keywords)[0][0].tolist() == [[5, 6]]


@pytest.mark.parametrize("new", ["5\n", "5,6,7,8\n", "5,,1\n"])
def test_a_test_file_of_another_shape_is_not_shifted_to_fit(saved, new):
    train = saved("1.5,2,0\n3.5,4,1\n", "train.csv")
    with pytest.raises(ValueError, match="cannot be matched by position|missing value"):
        read(saved(new), -1, like=train)


def test_the_first_of_a_few_rows_of_text_is_not_taken_for_a_header(saved):
    train = saved("low,big,a\nhigh,small,b\nlow,small,a\n", "train.csv")
    (view,), _ = read(saved("low,big\nhigh,small\n"), -1, categorical="ordinal", like=train)
    assert view.tolist() == [[1, 0], [0, 1]]


def test_missing_values_are_kept_or_dropped_with_their_labels_and_row_data(saved):
    path = saved("c,x,task,label\np,1,t,1\n?,2,u,\nq,NA,v,2\nq,4,w,2\n")
    keywords = {"categorical": "onehot", "row_data": "task"}
    (view,), _ = read(path, missing="keep", **keywords)
    np.testing.assert_array_equal(view, [[1, 0, 1], [NAN, NAN, 2], [0, 1, NAN], [0, 1, 4]])
    (view,), y = data = read(path, missing="drop", **keywords)
    assert view.tolist() == [[1, 0, 1], [0, 1, 4]] and data.row_data["task"].tolist() == ["t", "w"]
    np.testing.assert_array_equal(y, np.array([1, 2]), strict=True)


def test_a_row_that_one_file_lacks_is_a_missing_view(saved):
    paths = [saved("id,u,y\np,1,0\nq,2,1\n", "a.csv"), saved("id,v\nr,30\nq,20\n", "b.csv")]
    views, y = read(paths, id="id", missing="keep")
    np.testing.assert_array_equal(np.c_[*views, y], [[1, NAN, 0], [2, 20, 1], [NAN, 30, NAN]])
    with pytest.warns(TwinviewWarning, match="2 of 3 rows"):
        views, y = read(paths, id="id", missing="drop")
    assert np.c_[*views, y].tolist() == [[2, 20, 1]]


def test_rows_with_nan_are_dropped_from_arrays_too(tmp_path):
    np.savez(tmp_path / "a.npz", X1=[[1, 2], [NAN, 3], [4, 5]], X2=[[6], [7], [NAN]], y=[0, 1, 1])
    with pytest.warns(TwinviewWarning, match="2 of 3 rows"):
        views, y = read(tmp_path / "a.npz", views=["X1", "X2"], missing="drop")
    assert np.c_[*views, y].tolist() == [[1, 2, 6, 0]]


def test_row_data_is_set_aside_and_follows_the_ids(saved):
    paths = [saved("id,u\np,1\nq,2\n", "a.csv"), saved("id,site,w\nq,01,.5\np,02,\n")]
    data = pickle.loads(pickle.dumps(read(paths, id="id", row_data={"task": "site", "w": 2})))
    assert data.row_data["task"].tolist() == ["02", "01"]
    np.testing.assert_array_equal(data.row_data["w"], [NAN, 0.5])


def test_row_data_keeps_its_type_in_a_test_file_and_may_be_absent(saved):
    keywords = {"row_data": "task", "like": saved("x,task,label\n1,7,a\n2,b,b\n", "train.csv")}
    assert read(saved("x,task\n1,7\n"), **keywords).row_data["task"].tolist() == ["7"]
    assert read(saved("x\n1\n"), **keywords).row_data == {}
    with pytest.raises(ValueError, match="no column 'task'"):
        read(saved("x\n1\n"), row_data="task")
