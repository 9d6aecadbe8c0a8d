import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from twinview import SVM, TSVM, Classifier, LapTSVM, MvLapTSVM, Search, TwinviewWarning, compare

QUICK = {"repeats": 2, "n_iter": 2, "cv": 2}
UNTUNED = {"repeats": 2, "n_iter": 0, "baselines": False}


def test_the_folder_holds_the_report_that_was_returned(data, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **options: None)
    result = compare([MvLapTSVM(), TSVM()], *data, hide=0.6, out=tmp_path, **QUICK)
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert list(result.table.index) == ["MvLapTSVM", "TSVM", "SVC", "LabelSpreading"]
    assert {tuple(row) for row in runs[["labeled", "unlabeled", "tested"]].to_numpy()} == {
        (18, 27, 15)
    }
    assert runs["gap"].max() <= 1e-6
    mean = runs.loc[runs["method"] == "TSVM", "accuracy"].mean()
    assert result.table.loc["TSVM", "data"] == pytest.approx(mean)
    for text in (
        str(result),
        *((tmp_path / f"table.{e}").read_text("utf-8") for e in ("md", "tex")),
    ):
        assert f"{mean:.2f}" in text
    assert "joined side by side, unscaled: TSVM." in str(result)
    assert len(result.tests) == 6
    assert json.loads((tmp_path / "settings.json").read_text())["hide"] == 0.6


def test_a_clear_winner_ranks_first_and_is_significant_on_each_task(data):
    views, y = data
    tasks = {name: (views[0] + shift * y[:, None], y) for name, shift in [("a", 3), ("b", 9)]}
    result = compare({"chance": DummyClassifier(), "svc": SVC()}, tasks, repeats=5, baselines=False)
    assert result.ranks.to_dict() == {"chance": 2, "svc": 1}
    assert (result.tests["difference"] < -40).all()
    assert (result.tests["p_holm"] < 0.001).all()


def test_a_single_view_model_gets_the_views_joined(data):
    views, y = data
    joined = compare([SVC(kernel="linear")], np.hstack(views), y, **UNTUNED).runs
    assert list(compare([SVM()], views, y, **UNTUNED).runs["accuracy"]) == list(joined["accuracy"])


def test_the_form_of_the_data_does_not_matter(data):
    views, y = data
    known = np.arange(60) % 5 > 0
    numbers, words = (
        np.where(known, 2 * y - 1, np.nan),
        np.where(known, np.where(y, "b", "a"), None),
    )
    table = pd.DataFrame(np.hstack(views), columns=list("abcdef"), index=np.arange(60)[::-1])
    by_name = Classifier(MvLapTSVM(), views=[list("abc"), list("def")])

    def scores(model, X, y):
        return list(compare([model], X, y, repeats=2, n_iter=0).runs["accuracy"])

    expected = scores(MvLapTSVM(), views, numbers)
    assert scores(MvLapTSVM(), [sparse.coo_array(view) for view in views], words) == expected
    assert scores(by_name, table, pd.Series(words)) == expected


def test_pairs_searches_and_pipelines_are_tuned_over_their_own_grids(data):
    pipeline = make_pipeline(StandardScaler(), Classifier(LapTSVM()))
    models = {
        "pair": (TSVM(), {"formulation__C": [3.0]}),
        "search": Search(Classifier(TSVM()), {"formulation__C": [5.0]}),
        "pipeline": (pipeline, {"classifier__formulation__C": stats.randint(7, 8)}),
        "as given": (TSVM(), {}),
    }
    runs = compare(models, *data, hide=10, repeats=1, n_iter=2, cv=2, baselines=False).runs
    assert [list(json.loads(text).values()) for text in runs["params"]] == [[3], [5], [7], []]
    assert (runs["gap"] <= 1e-6).all()
    assert not hasattr(pipeline[0], "mean_")


def test_three_classes_with_one_label_each_are_fitted_as_given(data):
    y = np.tile(["a", "b", "c"], 20)
    X = data[0][0][:, :2] / 10 + np.tile([[0, 0], [3, 0], [0, 3]], (20, 1))
    result = compare([SVM()], X, y, hide=42, repeats=1)
    assert result.table.loc["SVM", "data"] == 100
    assert "Fitted as given" in str(result)
    assert compare([SVM()], X, y, **QUICK).table["data"].tolist() == [100, 100]


def test_a_random_estimator_is_seeded(data):
    first, second = (
        compare([ExtraTreesClassifier(1)], *data, **UNTUNED | {"repeats": 8}).runs["accuracy"]
        for _ in range(2)
    )
    assert first.equals(second)


def test_groups_stop_copies_from_inflating_the_score():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(40, 5)), (5, 1)), np.tile([0, 1], 100)
    memoriser = [(SVC(), {"gamma": [50, 100]})]
    leaky, grouped = (
        compare(memoriser, X, y, groups=groups, baselines=False, **QUICK).table.iloc[0, 0]
        for groups in (None, np.arange(200) % 40)
    )
    assert leaky > 95 > 75 > grouped


def test_an_uncertified_fit_is_reported(data):
    unreachable = Classifier(TSVM(), solver="clarabel", tol=1e-30)
    with pytest.warns(TwinviewWarning, match="TSVM are not certified"):
        result = compare([unreachable], *data, **UNTUNED)
    assert "2 of 2 fits of TSVM are not certified" in str(result)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": [TSVM(), TSVM(C=2)]}, "Two models are called TSVM"),
        ({"models": [TSVM]}, r"such as TSVM\(\)"),
        ({"models": ["TSVM"]}, "neither a formulation"),
        ({"models": []}, "nothing to compare"),
        ({"models": [Classifier(SVM(), kernel="precomputed")]}, "is 60 x 60"),
        ({"models": [Classifier(SVM(), kernel="precomputed"), TSVM()]}, "TSVM would read"),
        ({"models": [Classifier(LapTSVM(), graph=np.eye(45))]}, "graph must be 60 x 60"),
        ({"models": [Classifier(TSVM(), calibrate=True)]}, "all methods or to none"),
        ({"row_data": {"task": [1, 2]}}, "row data 'task' has shape"),
        ({"label_noise": 10}, "label_noise must"),
        ({"label_noise": "0.1"}, "label_noise must"),
        ({"scale": "zscore"}, "Unknown scale"),
        ({"metrics": ["acuracy"]}, "Did you mean 'accuracy'"),
        ({"metrics": {"gap": "f1"}}, "new name"),
        ({"metrics": {"accuracy": "f1"}}, "Two metrics"),
        ({"metrics": "f1", "y": [0, 1, 2] * 20}, "f1 does not apply to these 3 classes"),
        ({"models": [MvLapTSVM()], "X": np.eye(60)}, "MvLapTSVM on data: .*two or more views"),
        ({"models": [Classifier(SVM(), unlabeled=0)]}, "with NaN in y"),
        ({"models": [(SVM(), {"formulation__c": [1]})]}, "formulation__C"),
        ({"y": None}, "Pass y"),
        ({"y": [0] * 60}, "only one class"),
        ({"y": [0, 1] * 20}, "View 1 has shape"),
        ({"y": [-1, 0, 1] * 20}, "write NaN"),
        ({"groups": [1, 2]}, "groups must"),
        ({"hide": 1.0}, "hide must"),
        ({"hide": -3}, "hide must"),
        ({"hide": 44}, "Hide fewer"),
        ({"test_size": 0}, "test_size must"),
        ({"repeats": 0}, "repeats must"),
        ({"cv": 1}, "cv must"),
        ({"scoring": "f2"}, "Unknown scoring 'f2'"),
    ],
)
def test_a_mistake_is_named(data, change, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"models": [TSVM()], "X": data[0], "y": data[1], **UNTUNED, **change})
