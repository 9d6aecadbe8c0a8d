import pytest

from twinview.data import read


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
