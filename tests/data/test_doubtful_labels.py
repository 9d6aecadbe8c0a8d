from math import nan

import pytest

from twinview.cli import main
from twinview.data import read
from twinview.data.readers.values import MISSING


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,kind\n5,1\n6,01\n7,2\n", "are one number"),
        ("a,kind\n5,1.1\n6,1.10\n7,2\n", "are one number"),
        ("a,class,kind\n5,0,1\n6,1,2\n", "'class' is named like labels"),
    ],
)
def test_labels_are_neither_merged_nor_leaked(text, message, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "t.csv", "kind")


def test_one_and_one_point_zero_are_one_class(tmp_path):
    (tmp_path / "t.csv").write_text("a,kind\n5,1\n6,1.0\n7,2\n")
    assert read(tmp_path / "t.csv", "kind")[1].tolist() == [1, 1, 2]


def test_codes_keep_their_leading_zeros(tmp_path):
    (tmp_path / "t.csv").write_text("a,kind\n5,01\n6,10\n7,\n8,00\n9,NA\n")
    assert read(tmp_path / "t.csv", "kind", unlabeled=0)[1].tolist() == ["01", "10", *[None] * 3]


@pytest.mark.parametrize(
    ("cell", "marker", "message"),
    [("Unknown", "unknown", "differ only in letter case"), ("NA", "N/A", "class or a missing")],
)
def test_a_marker_that_nearly_matches_makes_no_extra_class(cell, marker, message, tmp_path):
    (tmp_path / "t.csv").write_text(f"a,kind\n5,cat\n6,dog\n7,{cell}\n")
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "t.csv", "kind", unlabeled=marker)


@pytest.mark.parametrize("word", sorted(MISSING))
def test_a_word_for_missing_is_a_question_among_classes_and_both_answers_work(word, tmp_path):
    (path := tmp_path / "t.csv").write_text(f"a,class\n5,Mild\n6,{word}\n7,\n")
    with pytest.raises(ValueError, match="class or a missing label"):
        read(path)
    assert read(path, unlabeled="")[1].tolist() == ["Mild", word, None]
    assert read(path, unlabeled=word)[1].tolist() == ["Mild", None, None]


@pytest.mark.parametrize("word", sorted(MISSING))
def test_a_declared_class_is_a_class_whatever_its_name(word, tmp_path):
    header = f"@relation r\n@attribute a real\n@attribute class {{Mild,'{word}'}}\n@data\n"
    (tmp_path / "t.arff").write_text(f"{header}5,Mild\n6,'{word}'\n7,?\n")
    assert read(tmp_path / "t.arff")[1].tolist() == ["Mild", word, None]


def test_none_may_be_a_grade_beside_numbers(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,class\n5,1\n6,None\n7,2\n")
    with pytest.raises(ValueError, match="'None' could be a class"):
        read(path)
    assert read(path, unlabeled="")[1].tolist() == ["1", "None", "2"]
    assert read(path, unlabeled="None")[1].tolist() == pytest.approx([1, nan, 2], nan_ok=True)


def test_none_is_a_category_of_a_feature_and_missing_among_numbers(tmp_path):
    (path := tmp_path / "t.csv").write_text("pain,a,y\nNone,1,0\nMild,2,1\nNA,3,0\nMild,None,1\n")
    (X,), y = read(path, categorical="onehot", missing="drop")
    assert X.tolist() == [[0, 1, 1], [1, 0, 2]] and y.tolist() == [0, 1]


def test_the_command_asks_about_a_class_named_none_and_then_predicts_it(tmp_path, capsys):
    table, model = tmp_path / "t.csv", str(tmp_path / "m.npz")
    labels = ["None"] * 3 + ["Mild"] * 3 + ["Severe"] * 3
    rows = "".join(f"{i // 3 * 5 + i / 10},{label}\n" for i, label in enumerate(labels))
    table.write_text("a,class\n" + rows)
    assert main(["fit", "SVM", str(table), "-o", model]) != 0
    assert "--unlabeled ''" in capsys.readouterr().err
    assert main(["fit", "SVM", str(table), "-o", model, "--unlabeled", ""]) == 0
    capsys.readouterr()
    assert main(["predict", model, str(table)]) == 0
    assert [line.split(",")[0] for line in capsys.readouterr().out.splitlines()[1:]] == labels
