"""The field's kinds of file, from Python and from the command."""

import io
import os
import shlex
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.sparse import issparse
from support import ROOT

from twinview import SVM, Classifier, MvTSVM, TwinviewWarning, load, save
from twinview.cli import main
from twinview.data import read

X = np.array(
    [
        [2.35, 0.82, 0.33],
        [-3.3, 0.91, 0.45],
        [1.46, 0.58, 0.36],
        [-1.71, 0.03, 0.55],
        [1.26, -0.16, -0.48],
        [-1.4, 0.04, -0.29],
        [1.22, -0.26, 0.01],
        [-2.28, 1.29, 1.01],
    ]
)
SIGNS, WORDS = [1, -1] * 4, ["positive", "negative"] * 4
SEXES = np.eye(3)[[2, 0, 1, 2, 0, 1, 2, 0]]  # F, I, M
CASES = {
    "keel.dat": ({}, [X], WORDS),
    "keel_no_inputs.dat": ({}, [X], WORDS),
    "weka.arff": ({}, [X], WORDS),
    "keel_ssl.dat": ({}, [X], WORDS[:4] + [None] * 4),
    "one_matrix_label_last.mat": ({"label": -1}, [X], SIGNS),
    "label_per_view.mat": ({"label": "y0"}, [X, X[:, :2]], SIGNS),
    "with_splits.mat": ({}, [X], SIGNS),
    "train_test.mat": ({"views": "x"}, [X], SIGNS),
    "svmlight_zero.dat": ({"unlabeled": 0}, [X], [1, -1] + [np.nan] * 6),
    "label_last.txt": ({"label": -1}, [X], SIGNS),
    "categorical.data": ({"label": -1, "categorical": "onehot"}, [np.c_[SEXES, X[:, :2]]], SIGNS),
    "missing.data": ({"label": 3, "missing": "drop"}, [np.delete(X, 2, 0)], np.delete(SIGNS, 2)),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests" / "data" / "files", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def command(line, status=0):
        result = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert result == status, err
        return err if status else out

    return command


@pytest.fixture
def predicted(run):
    return lambda files: pd.read_csv(io.StringIO(run(f"predict m {files}")))


def assert_decides(table, model, views):
    assert table["decision"].dropna().tolist() == pytest.approx(model.decision_function(views))


@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_file_gives_the_model_of_its_numbers(name, run, predicted):
    keywords, views, y = CASES[name]
    found = read(name, **keywords)
    assert [view.tolist() for view in found[0]] == [view.tolist() for view in views]
    np.testing.assert_array_equal(found[1], y)
    formulation = MvTSVM if len(views) > 1 else SVM
    flags = " ".join(f"--{key} {value}" for key, value in keywords.items())
    run(f"fit {formulation.__name__} {name} {flags} -o m")
    assert_decides(predicted(name), Classifier(formulation()).fit(views, y), views)


def test_a_stack_of_kernels_fits_and_its_test_rows_predict(run, predicted):
    kernels, y = read("kernel_stack.mat")
    assert [K.shape for K in kernels] == [(8, 8)] * 2
    run("fit MvTSVM kernel_stack.mat --kernel precomputed -o m")
    savemat("new.mat", {"KT": np.dstack(kernels)[:3]})
    model = Classifier(MvTSVM(), kernel="precomputed").fit(kernels, y)
    assert_decides(predicted("new.mat"), model, [K[:3] for K in kernels])


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("train_test.mat", "views= is --views"),
        ("svmlight_zero.dat", "--unlabeled 0\n"),
        ("one_matrix_label_last.mat", ": --label -1;"),
        ("label_per_view.mat", ": --label y0;"),
        ("categorical.data --label -1", ": --categorical onehot;"),
        ("missing.data --label -1", ": --missing drop;"),
    ],
)
def test_a_hint_is_also_given_as_flags(name, hint, run):
    assert hint in run(f"fit SVM {name}", status=2)


def test_svmlights_zero_is_a_class_only_on_request(run):
    with pytest.warns(TwinviewWarning, match="unlabeled=0"):
        read("svmlight_zero.dat")
    assert "classes: [-1, 0, 1]" in run("fit SVM svmlight_zero.dat --set unlabeled=None")


@pytest.mark.parametrize("position", [0, -1])
@pytest.mark.parametrize("suffix", ["txt", "mat"])
def test_predict_remembers_a_label_position_and_does_without_that_column(
    position, suffix, run, predicted
):
    write = np.savetxt if suffix == "txt" else lambda name, matrix: savemat(name, {"M": matrix})
    write(f"train.{suffix}", np.insert(X, position % 4, SIGNS, axis=1))
    run(f"fit SVM train.{suffix} --label {position} -o m")
    for rows in X, X[:3], X[:1]:
        write(f"new.{suffix}", rows)
        assert_decides(predicted(f"new.{suffix}"), load("m"), rows)


def test_predict_repeats_the_encoding(run, predicted):
    run("fit SVM categorical.data --label -1 --categorical onehot -o m")
    Path("new.csv").write_text("M,2.35,0.82\nM,-1.71,0.03\n")
    assert_decides(predicted("new.csv"), load("m"), np.c_[SEXES, X[:, :2]][[0, 3]])


def test_flags_given_to_predict_replace_the_remembered_positions(run, predicted):
    run("fit SVM label_last.txt --label -1 -o m")
    np.savetxt("new.txt", np.c_[SIGNS, X])
    assert_decides(predicted("new.txt --label 0"), load("m"), X)


def test_a_file_with_a_header_or_of_another_kind_suits_a_model_from_one_without(run, predicted):
    run("fit SVM label_last.txt --label -1 -o m")
    pd.DataFrame(X, columns=list("abc")).rename_axis("id").to_csv("new.csv")
    for name in "new.csv", "keel.dat", "with_splits.mat", "svmlight_zero.dat":
        assert_decides(predicted(name), load("m"), X)


def test_a_dropped_row_keeps_its_line_among_the_predictions(run):
    run("fit SVM missing.data --label -1 --missing drop -o m")
    lines = run("predict m missing.data").splitlines()[1:]
    assert [line.partition(",")[0] for line in lines] == ["1", "-1", "", "-1", "1", "-1", "1", "-1"]


def test_libsvm_stays_sparse_and_keeps_its_indices_under_any_suffix(run, predicted, monkeypatch):
    Path("train.txt").write_text("1 0:2 1:1\n-1 1:-1 40:1\n1 0:1 2:1\n-1 1:-2\n")
    Path("new.libsvm").write_text("1:3\n")
    seen, fit = [], Classifier.fit
    spy = lambda self, X, y, row_data: seen.extend(X) or fit(self, X, y)  # noqa: E731
    monkeypatch.setattr(Classifier, "fit", spy)
    run("fit SVM train.txt -o m")
    assert issparse(seen[0])
    assert_decides(predicted("new.libsvm"), load("m"), 3 * np.eye(41)[[1]])


def test_row_data_reaches_the_model_when_a_file_has_it(run, monkeypatch):
    seen = []
    for name, original in ("fit", Classifier.fit), ("predict", Classifier.predict):

        def spy(*arguments, row_data=None, method=original):
            seen.append(row_data["task"].tolist() if row_data else None)
            return method(*arguments)

        monkeypatch.setattr(Classifier, name, spy)
    monkeypatch.setattr(Classifier, "decision_function", lambda _, X, row_data=None: X[0][:, 0])
    Path("with.csv").write_text("F,2.5,0.5\n")
    Path("without.csv").write_text("2.5,0.5\n")
    run("fit SVM categorical.data --label -1 --row-data task=0 -o m")
    run("predict m with.csv")
    run("predict m without.csv")
    assert seen == [list("MFIMFIMF"), ["F"], None]


def test_the_reading_that_the_first_release_saved_still_applies(predicted):
    model = Classifier(SVM()).fit(X, SIGNS)
    model._reading = {"table": {"views": [["a", "b", "c"]], "label": "kind", "id": "key"}}
    save(model, "m")
    pd.DataFrame(X[:, ::-1], columns=list("cba")).rename_axis("key").to_csv("new.csv")
    assert_decides(predicted("new.csv"), model, X)


@pytest.mark.skipif(os.name != "posix", reason="needs FIFOs and links")
def test_out_writes_through_a_link_and_refuses_a_fifo(run):
    Path("empty").touch()
    for link, target in ("m", "empty"), ("dangling", "absent"):
        Path(link).symlink_to(target)
        run(f"fit SVM keel.dat -o {link}")
        assert Path(link).is_symlink() and load(target).classes_.tolist() == sorted(WORDS[:2])
    os.mkfifo("pipe")
    Path("to_pipe").symlink_to("pipe")
    for line in "fit SVM keel.dat -o pipe", "predict m keel.dat -o to_pipe":
        assert "not a regular file" in run(line, status=2)
    assert stat.S_ISFIFO(os.stat("to_pipe").st_mode)
