"""A hint offers a value only if reading with that value works and drops nothing."""

import ast
import re

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from twinview.data import read

SEEDED = settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
VALUE = r"\b(\w+)=('[^']*'|\[[^\]]*\]|-?\d+|None|True|False)"
COLUMNS = {
    "fractions": ["0.5", "-1.25", "3.75"],
    "counts": ["0", "1", "2"],
    "thousands": ["1.234", "2.500"],
    "words": ["red", "blue"],
    "gaps": ["0.5", "2.5", "1.5", "?", ""],
    "doubtful": ["cat", "dog", "NA"],
}
NAMES = ["a", "b", "c", "label", "class", "id", "patient_id"]


def offers(path):
    """The keywords that the message offers, as a user would copy them; and None if it reads."""
    try:
        read(path)
    except ValueError as error:
        choices = [re.findall(VALUE, choice) for choice in str(error).split("; or ")]
        return [{k: ast.literal_eval(v) for k, v in choice} for choice in choices if choice]
    return None


@st.composite
def tables(draw):
    """The text of a table, with the samples that it holds and whether it has a header."""
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=3))
    cells = [st.sampled_from(COLUMNS[kind]) for kind in kinds]
    # A column of fractions tells a sample from a header, to whoever looks closely.
    cells.insert(draw(st.integers(0, len(cells))), st.sampled_from(COLUMNS["fractions"]))
    rows = draw(st.lists(st.tuples(*cells), min_size=3, max_size=11))
    names = draw(st.permutations(NAMES))[: len(cells)]
    delimiter = draw(st.sampled_from(",;\t"))
    top = draw(st.sampled_from(["nothing", "names", "title", "title and names", "declarations"]))
    if top == "declarations":
        types = [
            "string" if {"red", "blue", "cat", "dog", "NA"} & set(c) else "real" for c in zip(*rows)
        ]
        head, delimiter = [f"@attribute {n} {t}" for n, t in zip(names, types)] + ["@data"], ","
    else:
        head = ["Results of the trial"] * ("title" in top) + [delimiter.join(names)] * (
            "names" in top
        )
    return "\n".join(head + [delimiter.join(row) for row in rows]), rows


@settings(SEEDED, max_examples=400)
@given(tables())
def test_a_tables_hints_work_and_keep_every_row(saved, table):
    text, rows = table
    path = saved(text, "table.dat")
    hints = offers(path)
    for keywords in [{}] if hints is None else hints:
        (view,), _ = read(path, **keywords)
        if keywords.get("missing") == "drop":  # which says what it leaves out
            assert len(view) >= sum(not {"?", "", "NA"} & set(row) for row in rows)
        else:
            assert len(view) == len(rows), keywords


@settings(SEEDED, max_examples=80)
@given(
    names=st.sampled_from(
        [
            ("x", "y", "xt", "yt"),
            ("Xtrain", "ytrain", "Xtest", "ytest"),
            ("X_tr", "Y_tr", "X_te", "Y_te"),
            ("train_data", "train_label", "test_data", "test_label"),
            ("fea", "gnd", "fea_test", "gnd_test"),
        ]
    ),
    n_test=st.sampled_from([5, 8]),
    test_labels=st.booleans(),
    splits=st.booleans(),
)
def test_a_matlab_files_hints_never_mix_training_and_test_sets(
    tmp_path, names, n_test, test_labels, splits
):
    rng = np.random.default_rng(0)
    sets = [
        (rng.normal(size=(n, 3)), np.arange(n) % 2 + n_class)
        for n, n_class in [(8, 0), (n_test, 2)]
    ]
    variables = dict(zip(names[: 3 + test_labels], [*sets[0], *sets[1]]))
    savemat(tmp_path / "a.mat", variables | ({"folds": np.ones((2, 4))} if splits else {}))
    hints = offers(tmp_path / "a.mat")
    assert hints != []
    for keywords in hints or [{}]:
        (view,), y = read(tmp_path / "a.mat", **keywords)
        assert any(np.array_equal(view, X) and np.array_equal(y, labels) for X, labels in sets)


def test_a_value_that_would_fail_is_not_offered(saved):
    assert offers(saved("a,b\nred,1\nred,2x\nblue,3\n")) == []
    assert offers(saved("1.5,2x\n3,4\n")) == []


def test_one_hint_settles_several_doubts(saved):
    first, *_ = offers(saved("a,b,label\nred,?,1\nblue,2,0\nred,3,1\n"))
    assert first == {"categorical": "onehot", "missing": "drop"}
