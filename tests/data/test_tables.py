import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from twinview import TwinviewWarning
from twinview.data import read
from twinview.data.readers.reading import read_dataset

CLEAN = "a,b,label\n1.5,2,cat\n-3,4.25,\n5,6,dog\n"
X = [[1.5, 2], [-3, 4.25], [5, 6]]
Y = ["cat", None, "dog"]


def lists(result):
    views, y = result
    return [view.tolist() for view in views], None if y is None else y.tolist()


SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "index saved twice": "Unnamed: 0,a,b,label\n0,1.5,2,cat\n1,-3,4.25,\n2,5,6,dog\n",
    "tabs": CLEAN.replace(",", "\t"),
    "padding": CLEAN.replace(",", " , "),
    "title": "Results of the trial\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "upper-case names": CLEAN.replace("a,b,label", "A,B,LABEL"),
    "quoted decimal commas": 'a,b,label\n"1,5",2,cat\n-3,"4,25",\n5,6,dog\n',
    "unnamed index": ",a,b,label\n0,1.5,2,cat\n1,-3,4.25,\n0,5,6,dog\n",
    "id column": "a,ID,b,label\n1.5,7,2,cat\n-3,8,4.25,\n5,9,6,dog\n",
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "NUL padding": CLEAN.replace("cat", "cat\0"),
    "numbers as names": CLEAN.replace("a,b,", "0,1,"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a tab in a long preamble": "# unit:\tcm\n" * 150 + "#by\thand\n" * 150 + CLEAN,
    "comments throughout": "% a, b, c\n" + CLEAN.replace("\n", '\n# 1,"2,cat\n#checked\n'),
    "header in a comment": "# Trial 4\n# " + CLEAN,
    "header after a bare mark": "#" + CLEAN,
    "R's row names": '"a" "b" "label"\n"1" 1.5 2 "cat"\n"2" -3 4.25 ""\n"3" 5 6 "dog"\n',
    "a subset's row numbers": 'a b label\n2 1.5 2 "cat"\n7 -3 4.25 ""\n4 5 6 "dog"\n',
    "rows with names": 'a b label\n"Fiat 128" 1.5 2 cat\nValiant -3 4.25 ""\nDuster 5 6 dog\n',
    "Fortran's exponents": CLEAN.replace("1.5", "0.15D+01"),
    "units that hold numbers": CLEAN.replace("label\n", "label\n10^9/L,[1],\n"),
    "a count of rows": CLEAN + "(3 rows)\n",
    "aligned": '      a    b label\n17  1.5    2   cat\n4    -3 4.25 ""\n9     5    6 dog\n',
    "code fence": f"```csv\n{CLEAN}```\n",
    "units below the names": CLEAN.replace("label\n", "label\n1/s,[kg],\n"),
    "dashes below the names": CLEAN.replace("label\n", "label\n-,-,-\n"),
    "groups above the names": "size,size,outcome\n" + CLEAN,
    "groups, names and units": "size,size,outcome\n" + CLEAN.replace("label\n", "label\ncm,kg,\n"),
    "source": CLEAN + "\nSource: the census, 2020\nAll rights reserved\n",
    "padded source": CLEAN + ",,\nFrom the census,,\n",
    "units": "a,b,label\n1.5 kg,2%,cat\n-3 kg,4.25 %,\n5kg,6%,dog\n",
    "currencies": "a;b;label\n1,5\xa0€;$2;cat\n-3\xa0€;$4,25;\n5\xa0€;$6;dog\n",
    "negative in brackets": CLEAN.replace("-3", "(3)"),
    "trailing minus": CLEAN.replace("-3", "3-"),
    "full-width digits": CLEAN.replace("1.5", "１．５"),
}


@pytest.mark.parametrize("label", [None, "label"])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(saved, form, label):
    assert lists(read(saved(SAME_TABLE[form], "TABLE.CSV"), label)) == ([X], Y)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b,label\n", {}, "no data below the header"),
        (CLEAN, {"label": "lable"}, "no column 'lable'.*Did you mean 'label'"),
        (CLEAN, {"ignore": "c"}, "no column 'c'"),
        (CLEAN, {"views": ["c*"]}, r"no column 'c\*'"),
        (CLEAN, {"views": [range(3)]}, "includes column 'label'"),
        (CLEAN.replace("4.25", ""), {}, "row 3, column 'b' holds '', which is a missing value"),
        (CLEAN.replace("4.25", "4_2"), {}, "row 3, column 'b' holds '4_2'"),
        (CLEAN.replace("4.25", "1e999"), {}, "not a finite number"),
        (CLEAN.replace("label", "kind"), {}, "label='kind'"),
        (CLEAN.replace("a,b", "a,a"), {}, "several columns named 'a'"),
        (CLEAN.replace("a,b", "a,"), {}, "column 1 .* no name"),
        (CLEAN.replace("a,b", "a,class"), {}, "'class', 'label'. Choose one"),
        (CLEAN.replace("a,b", "patientID,b"), {}, "id='patientID'"),
        (CLEAN.replace("dog", "Cat"), {}, "differ only in letter case"),
        (CLEAN.replace("dog", "NA"), {}, "unlabeled='NA'"),
        (CLEAN.replace("dog", '"dog'), {}, "row 4 is malformed"),
        (CLEAN + "3.5,12.25,Total\n", {}, "row 5.*summary"),
        ("id;a;label\n1;2;0\n2;3;1\nSumme;5;1\n", {}, "row 4.*summary"),
        ("id,a,label\np,2,0\nq,3,1\nStd. dev.,0.7,\n", {}, "row 4.*summary"),
        ("a,b\n1.5,2,0\n2.5,3,1\n3.5,4,1\n", {}, "row 2 .* has 3 cells"),
        ("a\tb\n1.250\t5\n980\t1\n", {}, "'1.250', which could be a fraction or thousands"),
        ("a,y\n1.5,10\n2.5,20\n4,35\n3,12\n\n11,77\n", {}, "row 7 holds the sums"),
        ("    body mass  y\n17        4.5  0\n4         6.1  1\n", {}, "quote a name"),
        (",index,a\n0,17,0.5\n1,4,2\n", {}, "'index' looks like row ids"),
        (",X,a\n" + "".join(f"{i},{i},0.5\n" for i in range(1, 13)), {}, "'X' looks like row ids"),
        ("a,b,label\n1,2,0\n3,1\n5,6,1\n", {}, "row 3 .* has 2 cells"),
        ("a,b\n1,5,2\n3,4\n", {}, "row 2 .* has 3 cells"),
        ("a;b\n1.234;2\n5;6\n", {}, "row 2, column 'a' holds '1.234'.*decimal="),
        ('a,b\n"1,234",2\n5,6\n', {}, "'1,234'.*decimal="),
        ("a;b\n0,5;1\n1.234;2\n", {}, "'1.234', which could be a fraction or thousands"),
        ("a;b\n0,5;1.25\n", {}, "'1.25', which is not a finite number with the decimal mark ','"),
        ("a,b\n5 kg,1\n300 g,2\n", {"categorical": "onehot"}, "'5 kg'.* and the unit g"),
        ("a,b\n5%,1\n0.2,2\n", {"categorical": "onehot"}, "'5%', which is not a finite"),
        (CLEAN.replace("4.25", "#WERT!"), {}, "spreadsheet's error"),
        ("n,a,y\np,1,2\nq,3,4\nTotal,4,6\n", {"ignore": "n"}, "row 4.*summary"),
        ("a,b,label\nabout 1,x,cat\n2,3,cat\n", {}, "row 2, column 'a' holds 'about 1'"),
        ("a,b,label\n1,2,cat\n\n3,4\n", {}, "row 4 .* has 2 cells"),
        ("a,b,label\n1,2,cat\n#3,4,dog\n", {}, "row 3, column 'a' holds '#3'"),
        ("a\n1,5\n2,5\n", {}, "could be decimal marks or delimiters"),
        ("0,1,2\n5,3,4\n", {}, "header=0 .* header=None"),
        ("400,410\n0.5,0.3\n", {}, "could be column names or data"),
        ("1.5,2x\n3,4\n", {}, "could be column names or data"),
        ("1.5,NA\n3,4\n", {}, "row 1, column 1 .* missing value"),
        (CLEAN.replace("dog", "#DIV/0!"), {}, "row 4, column 'label' .* spreadsheet's error"),
        ("M,,,1\nF,2,3,0\nM,4,5,1\n", {"ignore": 0}, "row 1, column 1 .* missing value"),
        ("1,,,\n1,2,3,4\n2,3,4,5\n", {"header": None}, "row 1, column 1 .* missing value"),
        ("?,,,\n1,2,3,4\n2,3,4,5\n", {"header": None}, "row 1, column 0 .* missing value"),
        (CLEAN.replace("a,b", "patient_id,b"), {}, "id='patient_id'"),
        (CLEAN.replace("a,b", "a,Unnamed: 0"), {}, "'Unnamed: 0' looks like row ids"),
        ("y,z\n0.5,1\n", {}, "label=False"),
        ("id,a\n7,1\n7,2\n", {}, "row 3, column 'id' holds '7', which repeats the id of row 2"),
        ("n,a\n" + "".join(f"{i},0.5\n" for i in range(1, 13)), {}, "'n' looks like row ids"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(saved, text, options, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(saved(text), **options)


@pytest.mark.parametrize(
    ("text", "options", "views", "y"),
    [
        ("a;b\n1.234;2\n", {"decimal": ","}, [[[1234, 2]]], None),
        ("a;b\n1.234;2\n", {"decimal": "."}, [[[1.234, 2]]], None),
        ("a;b\n20’584.5;2\n", {}, [[[20584.5, 2]]], None),
        ("a;b\n1.234,5;2\n", {}, [[[1234.5, 2]]], None),
        ("a;target\n54,5;1.830\n60;950\n", {}, [[[54.5], [60]]], [1830, 950]),
        ('a,b\n0.5,"1,830"\n2,1 200\n', {}, [[[0.5, 1830], [2, 1200]]], None),
        ("1,5\n2,25\n", {"decimal": ","}, [[[1.5], [2.25]]], None),
        ("a\n1\xa0234,5\n2\xa0000,0\n", {"decimal": ","}, [[[1234.5], [2000]]], None),
        ('a,b\n"1,5",2\n3,4\n', {"decimal": ","}, [[[1.5, 2], [3, 4]]], None),
        (
            "a,b,y\n10%,20 €,0\n10%,5 €,1\n",
            {"categorical": "onehot"},
            [[[10, 20], [10, 5]]],
            [0, 1],
        ),
        ("a,b\n3G,1\n4G,2\n", {"categorical": "onehot"}, [[[1, 0, 1], [0, 1, 2]]], None),
        ("5%,1 kg,2 €\n6%,3 kg,4 €\n", {}, [[[5, 1, 2], [6, 3, 4]]], None),
        ("a,b\n#NV,1\n2,3\n4,5\n", {"missing": "drop"}, [[[2, 3], [4, 5]]], None),
        ('#,a,note\n#1,2,"x\n# y"\n#2,3,"u,v"\n', {"ignore": ["#", 2]}, [[[2], [3]]], None),
        ("# of rooms,price\n3,5\n", {"label": "# of rooms"}, [[[5]]], [3]),
        ("# a b\n# m s\n1 2\n", {"header": 0, "label": "a"}, [[[2]]], [1]),
        ("# a label\n1 2\n", {"header": None}, [[[1, 2]]], None),
        ("# class is last\n1 2 0\n", {}, [[[1, 2, 0]]], None),
        ("a,b,y\nR$ 5,8GB,0\nR$ 7,4GB,1\n", {"categorical": "onehot"}, [[[5, 8], [7, 4]]], [0, 1]),
        ("a,b,y\nm,s,kg\n1,2,5\n", {}, [[[1, 2]]], [5]),
        ("a,b,y\nm,s,kg\n1,2,5\n", {"header": 0}, [[[1, 2]]], [5]),
        ("# 1,2\n3,4\n", {}, [[[3, 4]]], None),
        ("a,y\n1,\xe9\n2,e\u0301\n", {}, [[[1], [2]]], ["\xe9", "\xe9"]),
        ("a,b\n1.234,2\n", {}, [[[1.234, 2]]], None),
        ("0,1,2\n5,3,4\n", {"header": 0}, [[[5, 3, 4]]], None),
        ("0,1,2\n5,3,4\n", {"header": None}, [[[0, 1, 2], [5, 3, 4]]], None),
        ("Trial,May\na,b\n1,2\n", {"header": 1}, [[[1, 2]]], None),
        (",0,1\n0,5,6\n", {}, [[[5, 6]]], None),
        ("1.5,cat\n2,dog\n", {"label": -1}, [[[1.5], [2]]], ["cat", "dog"]),
        ("1,1.5\n0,2\n", {"label": 0}, [[[1.5], [2]]], [1, 0]),
        (" 1.5  2\n-3.0  4 \n", {}, [[[1.5, 2], [-3, 4]]], None),
        ("0,1,y\n5,6,1\n", {}, [[[5, 6]]], [1]),
        ("index,a\n0,5\n", {}, [[[5]]], None),
        ("x,y\n1,2\n", {}, [[[1, 2]]], None),
        ("a,y\n1,2\n", {"label": False}, [[[1, 2]]], None),
        ("a,b\nTrue,1\nFALSE,2\n", {}, [[[1, 1], [0, 2]]], None),
        ("a,y\n1,NA\n2,EU\n", {"unlabeled": ""}, [[[1], [2]]], ["NA", "EU"]),
        ("a,y\n1,NA\n2,EU\n", {"unlabeled": "NA"}, [[[1], [2]]], [None, "EU"]),
        (CLEAN, {"ignore": "a"}, [[[2], [4.25], [6]]], Y),
        ("u1,v,u2\n1,2,3\n", {"views": ["U*", ["v", 0]]}, [[[1, 3]], [[2, 1]]], None),
    ],
)
def test_keywords_and_plain_cases_give_the_stated_reading(saved, text, options, views, y):
    assert lists(read(saved(text), **options)) == (views, y)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("1.0", [1, 2]), ("", [np.nan, 2.0]), ("NA", [np.nan, 2.0]), ("-9.0", [np.nan, 2.0])],
)
def test_numeric_labels_are_integers_unless_some_are_missing(saved, labels, expected):
    _, y = read(saved(f"a,y\n1,{labels}\n2,2\n"), unlabeled=-9)
    np.testing.assert_array_equal(y, np.array(expected), strict=True)


def test_floats_come_back_to_the_last_bit(tmp_path):
    values = np.random.default_rng(0).normal(size=(30, 4)) * [1e-20, 1, 1e3, 1e20]
    pd.DataFrame(values).to_csv(tmp_path / "frame.csv")
    np.savetxt(tmp_path / "array.txt", values)
    views, _ = read([tmp_path / "frame.csv", tmp_path / "array.txt"])
    np.testing.assert_array_equal(views, [values, values])


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("header", ["a{0}b{0}label", "a, b, label", "Trial 4\na{0}b{0}label"])
def test_the_header_that_numpy_writes_as_a_comment_names_the_columns(tmp_path, delimiter, header):
    path, header = tmp_path / "array.txt", header.format(delimiter)
    np.savetxt(path, np.c_[X, [0, 1, 0]], delimiter=delimiter, header=header, footer="the end")
    assert lists(read(path, views=[["b", "a"]])) == ([np.fliplr(X).tolist()], [0, 1, 0])


@pytest.mark.parametrize(
    "text",
    [
        "a b label\n1.5\t2\tcat\n-3\t4.25\tdog\n",
        "a\tb\tlabel\n1.5\t\t2\tcat\n-3\t4.25\tdog\n",
        '1.5   2\t"cat"\n-3    4.25\t"dog"\n',
        "1,5 2 cat\n-3,0 4,25 dog\n",
        "\t\t1.5\xa0\xa02 cat\n-3\u20034.25\tdog  \n",
        "Results of the first trial\n\na b label\n1.5 2 cat\n-3 4.25 dog\n\nSource: our own work\n",
        "#measured by hand\n#in 2020\n1.5 2 cat\n# second day\n-3 4.25 dog\n",
    ],
)
def test_any_white_space_sets_columns_apart(saved, text):
    assert lists(read(saved(text, "t.txt"), -1)) == ([X[:2]], ["cat", "dog"])


def test_a_space_inside_a_cell_does_not_split_a_table_of_tabs(saved):
    assert lists(read(saved("1\tRoom 5\n2\tRoom 6\n"), -1)) == ([[[1], [2]]], ["Room 5", "Room 6"])


def test_targets_lose_their_unit_and_classes_keep_it(saved):
    rows = [f"0.5,{k} €\n" for k in range(12)]
    assert read(saved("a,target\n" + "".join(rows)))[1].tolist() == list(range(12))
    path = saved("a,target\n" + "".join(rows[:2]))
    assert read(path)[1].tolist() == ["0 €", "1 €"]
    assert read_dataset(path, task="regression").y.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("a\tb\n5 g\t1\n", "'5 g', but the training file had kg"),
        ("a\tb\n5\t1\n", "'5', but the training file had kg"),
        ("a\tb\n5 kg\t1.830\n", "'1.830', which could be a fraction or thousands"),
    ],
)
def test_a_test_file_keeps_the_units_and_marks_of_its_training_file(saved, new, message):
    with pytest.raises(ValueError, match=message):
        read(saved(new), like=saved("a\tb\n0,5 kg\t1.200\n", "train.tsv"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unicode_text_is_known_by_its_byte_order_mark(saved, encoding):
    path = saved("\ufeffa\ty\r\n1\tcafé\r\n", "t.txt", encoding)
    assert lists(read(path)) == ([[[1]]], ["café"])


@pytest.mark.parametrize("encoding", ["cp1252", "cp850"])
def test_another_encoding_must_be_named(saved, encoding):
    path = saved("a,y\n1,café\n", encoding=encoding)
    for keywords in {}, {"encoding": "no such encoding"}:
        with pytest.raises(ValueError, match="table.csv: it cannot be read as text.*encoding="):
            read(path, **keywords)
    assert read(path, encoding=encoding)[1].tolist() == ["café"]


def test_long_ids_in_a_file_without_a_header_give_a_warning(saved):
    ids = [842302, 84300903, 8670, 911320502, *range(843786, 900000, 5001), 842302]
    path = saved("".join(f"{id_},{'MB'[id_ % 2]},17.5\n" for id_ in ids), "wdbc.data")
    with pytest.warns(TwinviewWarning, match=r"ignore=\[0\]"):
        read(path, 1)
    assert read(path, 1, ignore=[0])[0][0].tolist() == [[17.5]] * len(ids)
    assert read(path, 1, views=[[0, 2]])[0][0][:, 0].tolist() == ids
    ages = saved("".join(f"{20 + 3 * k},17.5\n" for k in range(15)))
    assert read(ages)[0][0].shape == (15, 2)


@pytest.mark.parametrize("text", ["a,b\n1,{}\n", "a,b\n1,2\n3,{}\n", "a,b\n1,2\n3,4,{}\n"])
def test_an_error_shows_only_an_excerpt_of_a_long_cell(saved, text):
    path = saved(text.format("A long review. " * 300))
    with pytest.raises(ValueError, match="'A long review") as error:
        read(path)
    assert len(str(error.value)) < len(str(path)) + 350


def test_column_names_select_the_same_features_from_a_file_to_predict(saved):
    training = read_dataset(saved(CLEAN.replace("label", "kind")), "kind")
    for text in "id,B,a\nk,2,1\n", "b,kind,a,id\n2,cat,1,k\n":
        new = read_dataset(saved(text), recipe=training.recipe)
        assert (new.views[0].tolist(), new.ids) == ([[1, 2]], ["k"])


def workbook(path, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_worksheet_reads_like_its_csv(tmp_path):
    rows = [["Trial"], [], ["a", "b", "label"], *([*x, y] for x, y in zip(X, Y))]
    workbook(tmp_path / "book.xlsx", notes=[["Read me"]], data=rows)
    assert lists(read(tmp_path / "book.xlsx")) == ([X], Y)


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    workbook(tmp_path / "book.xlsx", train=[["a"], [1]], test=[["a"], [2]])
    with pytest.raises(ValueError, match="'train', 'test'.*sheet="):
        read(tmp_path / "book.xlsx")
    assert lists(read(tmp_path / "book.xlsx", sheet="Test")) == ([[[2]]], None)


def test_the_decimal_mark_leaves_stored_numbers_alone(tmp_path):
    workbook(tmp_path / "book.xlsx", data=[["a", "b"], [1.234, "2,5"]])
    assert lists(read(tmp_path / "book.xlsx")) == ([[[1.234, 2.5]]], None)
    assert lists(read(tmp_path / "book.xlsx", decimal=",")) == ([[[1.234, 2.5]]], None)


def test_a_failed_formula_is_not_a_class(tmp_path):
    workbook(tmp_path / "book.xlsx", data=[["a", "y"], [1, "cat"], [2, "#REF!"], [3, "dog"]])
    with pytest.raises(ValueError, match="row 3, column 'y' holds '#REF!'"):
        read(tmp_path / "book.xlsx")


def test_a_merged_label_covers_its_rows(tmp_path):
    book = workbook(tmp_path / "book.xlsx", data=[["a", "y"], [1, "cat"], [2], [3, "dog"]])
    book["data"].merge_cells("B2:B3")
    book.save(tmp_path / "book.xlsx")
    assert read(tmp_path / "book.xlsx")[1].tolist() == ["cat", "cat", "dog"]
