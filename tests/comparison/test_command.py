import json
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import RepeatedStratifiedKFold

from twinview import SVM, TSVM, compare
from twinview.cli import main
from twinview.cli.models import parse_settings

QUICK = ["--jobs", "1", "--n-iter", "0"]


@pytest.fixture
def table(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **options: None)
    frame = pd.DataFrame(data[0][0], columns=list("abc")).assign(label=data[1])
    frame.to_csv("all.csv", index=False)
    return frame


def runs_of(*flags):
    assert main(["compare", *flags, *QUICK, "--out", "report"]) == 0
    return pd.read_csv("report/runs.csv")


def test_the_flags_are_the_keywords(table, tmp_path, capsys):
    (tmp_path / "sets").mkdir()
    table.to_csv("sets/first.csv", index=False)
    table[:40].to_csv("sets/second.csv", index=False)
    flags = "--outer 2 --repeats 2 --label-noise 0 0.2 --scale minmax --metrics f1 --times"
    runs = runs_of("sets", "--models", "SVM", "TSVM", *flags.split())
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=2)
    keywords = {"label_noise": [0, 0.2], "scale": "minmax", "metrics": "f1", "n_iter": 0}
    expected = compare([SVM(), TSVM()], "sets", outer=folds, **keywords).runs
    assert len(runs) == 2 * 2 * 4 * 3 and runs["f1"].tolist() == pytest.approx(expected["f1"])
    assert "Final fit" in capsys.readouterr().out
    assert (tmp_path / "report" / "cd_diagram.pdf").exists()


def test_a_test_file_a_file_of_splits_and_kernel_files_agree(table, tmp_path):
    table[:40].to_csv("train.csv", index=False)
    table[40:].iloc[:, ::-1].to_csv("test.csv", index=False)
    (tmp_path / "splits.json").write_text(json.dumps([[list(range(40)), list(range(40, 60))]]))
    X, y = table[list("abc")].to_numpy(), table["label"].to_numpy()
    np.savez("train.npz", X=X[:40] @ X[:40].T, y=y[:40])
    np.savez("test.npz", X=X[40:] @ X[:40].T, y=y[40:])
    model = ["--models", "SVM", "--no-baselines", "--metrics", "roc_auc"]
    scores = [
        runs_of(*flags.split(), *model).loc[0, ["roc_auc", "tested"]].tolist()
        for flags in (
            "all.csv --outer splits.json",
            "train.csv --test test.csv",
            "train.npz --test test.npz --kernel precomputed",
        )
    ]
    assert scores[0] == scores[1] == scores[2] and scores[0][1] == 20


def test_groups_come_from_a_column(table):
    table.assign(patient=np.arange(60) // 20).to_csv("all.csv", index=False)
    runs = runs_of("all.csv", "--models", "SVM", "--groups", "patient", "--repeats", "2")
    assert set(runs["tested"]) == {20}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("all.csv --outer all.csv", "is not JSON"),
        ("all.csv --test all.csv --repeats 3", "--repeats applies"),
        (". --out .", "must not be the folder"),
        (". all.csv", "the only FILE"),
        ("all.csv --grid rigde=1,2", "Did you mean 'ridge'"),
        ("all.csv --grid n_hidden=5,9 --kernel random", "Did you mean 'kernel__n_hidden'"),
        ("all.csv --grid gamma=1,2", "linear kernel"),
        ("all.csv --names TSVM", "NAME=VALUE"),
    ],
)
def test_a_mistake_ends_with_one_line(table, capsys, flags, message):
    assert main(["compare", *flags.split(), *QUICK]) == 2
    assert message in capsys.readouterr().err


def test_a_grid_goes_to_the_models_that_have_its_names(table, capsys):
    flags = "all.csv --models TSVM SVM --kernel random --no-baselines --repeats 1 --cv 2 --jobs 1"
    flags += " --grid ridge=2^-3..2^-1:2 kernel__n_hidden=2^2,6 --set C=2^3 --ablations ridge"
    flags += " --names TSVM=Ours --rename ridge=c_3 --out report"
    assert main(["compare", *flags.split()]) == 0
    runs = pd.read_csv("report/runs.csv")
    assert runs["candidates"].tolist() == [4, 2, 2]
    chosen = json.loads(runs["params"][0])
    assert chosen["formulation__ridge"] in (1 / 8, 1 / 2) and chosen["kernel__n_hidden"] in (4, 6)
    out = capsys.readouterr().out
    assert "\nOurs " in out and "\nwithout c₃ " in out

    (line,) = [line for line in out.splitlines() if "ridge=0" in line]
    assert main([*shlex.split(line)[1:], "--jobs", "1"]) == 0
    out = capsys.readouterr().out
    assert "  kernel__n_hidden=" in out and "TSVM(C=8, ridge=0)" in out


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("2^-2..2^1", (0.25, 0.5, 1, 2)),
        ("0,2^-4..2^5:4", (0, 1 / 16, 1, 16)),
        ("2^0..2^1:0.5", (1, 2**0.5, 2)),
        ("10^-1..10^1", (0.1, 1, 10)),
    ],
)
def test_powers_are_easy_to_type(text, values):
    assert parse_settings([f"C={text}"])["C"] == pytest.approx(values)
