from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import svm

from twinview import load
from twinview.cli import main

X = np.random.default_rng(0).normal(size=(40, 2))
Y = np.sin(X[:, 0]) + X[:, 1] / 3
TABLE = pd.DataFrame(X, columns=["a", "b"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("plain.csv", index=False)
    TABLE.assign(target=Y).to_csv("train.csv", index=False)
    TABLE.assign(label=np.where(np.hypot(*X.T) < 1.6, 1, -1)).to_csv("marked.csv", index=False)
    rows = TABLE.to_csv(index=False, header=False)
    Path("plain.arff").write_text(f"@attribute a real\n@attribute b real\n@data\n{rows}")


def run(line, capsys):
    status = main(line.split())
    return status, *capsys.readouterr()


def written():
    return pd.read_csv("p.csv", dtype=str).map(float)


def test_a_regression_is_predicted_to_the_last_bit(capsys):
    assert run("fit EpsilonSVR train.csv --kernel rbf --set gamma=1 -o m.npz", capsys)[0] == 0
    for name in "train.csv", "plain.csv":  # the second replaces the first predictions
        assert run(f"predict m.npz {name} -o p.csv", capsys)[0] == 0
        assert written().to_dict("list") == {"prediction": load("m.npz").predict(X).tolist()}
    expected = svm.SVR(gamma=1, tol=1e-8).fit(X, Y).predict(X)
    np.testing.assert_allclose(written()["prediction"], expected, atol=1e-3)


def test_y_beside_x_is_the_target_and_a_dropped_row_keeps_its_line(capsys):
    Path("line.csv").write_text("x,y\n0,0.5\n1,2.50\n?,9\n1,2.5\n2,4.5\n")
    run("fit EpsilonSVR line.csv --missing drop --set C=100 epsilon=0 -o m.npz", capsys)
    assert run("predict m.npz line.csv -o p.csv", capsys)[0] == 0
    np.testing.assert_allclose(written()["prediction"], [0.5, 2.5, np.nan, 2.5, 4.5], atol=1e-4)


@pytest.mark.filterwarnings("default:.*has labels")
@pytest.mark.parametrize("name", ["plain.csv", "plain.arff", "marked.csv"])
def test_a_detector_needs_no_labels(capsys, name):
    status, _, err = run(f"fit OneClassSVM {name} --kernel rbf --set gamma=1 nu=0.3 -o m", capsys)
    assert status == 0 and ("every labelled row as normal" in err) == (name == "marked.csv")
    assert run(f"predict m {name} -o p.csv", capsys)[0] == 0
    expected = svm.OneClassSVM(gamma=1, nu=0.3, tol=1e-8).fit(X).decision_function(X)
    assert np.corrcoef(written()["decision"], expected)[0, 1] > 0.9999
    clear = abs(expected) > 1e-2
    assert written()["prediction"][clear].tolist() == np.sign(expected[clear]).tolist()


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("list", "[regression, one view]"),
        ("dual TSVR", "Dual"),
        ("dual OneClassSVM", "Dual"),
        ("verify TSVR train.csv", "plane 2"),
        ("verify OneClassSVM plain.csv --kernel rbf", "OneClassSVM"),
    ],
)
def test_a_command_takes_the_task_from_the_formulation(capsys, line, text):
    status, out, _ = run(line, capsys)
    assert status == 0 and text.lower() in out.lower()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit TSVR plain.csv", "No targets were found"),
        ("fit TSVR bad.csv", "row 3, column 'target' holds '2kg'"),
        ("fit SVM plain.arff", "may not be the class"),
        ("fit SVM train.csv", "use Regressor"),
        ("fit TSVR train.csv --set calibrate=true", "calibrate"),
        ("fit OneClassSVM plain.csv --search", "needs them to be scored"),
        ("compare train.csv --models SVM TSVR", "SVM is for classification and TSVR is for"),
    ],
)
def test_bad_input_is_refused_with_its_cause(capsys, line, message):
    Path("bad.csv").write_text("a,target\n0.5,1.5\n1.5,2kg\n")
    status, _, err = run(line, capsys)
    assert status == 2 and message in err
