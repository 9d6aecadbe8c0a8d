"""Splits, scaling, noise, kernels, metrics and calibration, each against a hand-written loop."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, matthews_corrcoef, recall_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold, cross_validate
from sklearn.neighbors import radius_neighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from twinview import SVM, TSVM, Classifier, LapTSVM, MvTSVM, TwinviewWarning, compare

AS_GIVEN = {"n_iter": 0, "baselines": False}
FOLDS = StratifiedKFold(3, shuffle=True, random_state=1)
FIXED = (np.arange(40), np.arange(40, 60))


@pytest.fixture
def spy():
    """A classifier that keeps what each of its fits was given."""

    class Spy(ClassifierMixin, BaseEstimator):
        seen = []

        def fit(self, X, y):
            self.seen.append((X, y))
            self.classes_ = np.unique(y)
            return self

        def predict(self, X):
            return np.full(len(X), self.classes_[0])

    return Spy


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)]
)
def test_folds_scaling_and_metrics_are_those_of_cross_validate(data, scale, scaler):
    X, y = np.hstack(data[0]) * [1, 10, 100, 1, 1, 1], data[1]
    metrics = {
        "roc_auc": "roc_auc",
        "f1": "f1",
        "mcc": make_scorer(matthews_corrcoef),
        "support": lambda model, X, y: len(getattr(model, "steps", [(0, model)])[-1][1].support_),
    }
    runs = compare([SVC()], X, y, outer=FOLDS, scale=scale, metrics=metrics, **AS_GIVEN).runs
    expected = cross_validate(make_pipeline(scaler(), SVC()), X, y, cv=FOLDS, scoring=metrics)
    for name in metrics:
        assert runs[name].to_numpy() == pytest.approx(100 * expected[f"test_{name}"])
    assert (runs["fit_seconds"] > 0).all()
    assert (runs["fit_seconds"] + runs["tune_seconds"] <= runs["seconds"] + 1e-3).all()


def test_another_metric_comes_from_the_kept_decision_values(data):
    X, y = data[0][0], np.array(["ham", "spam"])[data[1]]
    result = compare([SVC()], X, y, outer=FIXED, **AS_GIVEN)
    model = SVC().fit(X[:40], y[:40])
    assert result.predictions["decision"].tolist() == model.decision_function(X[40:]).tolist()
    assert result.predictions["row"].tolist() == list(range(40, 60))
    ham, spam = 100 * recall_score(y[40:], model.predict(X[40:]), average=None)
    assert result.select("gmean").table.iloc[0, 0] == pytest.approx(np.sqrt(ham * spam))
    assert result.select("recall").table.iloc[0, 0] == pytest.approx(spam)
    assert "not defined for 1 of 1 runs" in str(result.select("neg_log_loss"))


@pytest.mark.parametrize("scoring", ["roc_auc", "f1", "gmean"])
def test_every_method_can_be_tuned_for_any_scorer_whatever_the_labels(data, scoring):
    words = np.array(["ham", "spam"])[data[1]]
    settings = {"scoring": scoring, "hide": 0.3, "repeats": 1, "n_iter": 3, "cv": 2}
    numbered, named = (compare([TSVM()], data[0], y, **settings).runs for y in (data[1], words))
    assert named[[scoring, "params"]].equals(numbered[[scoring, "params"]])
    assert (named["candidates"] == 3).all()


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_neither_scaling_nor_noise_sees_a_test_row_or_label(data, spy, scale):
    X, y = data[0][0], data[1]
    moved, relabelled = X.copy(), y.copy()
    moved[40:] *= 1000
    relabelled[40:] = 0
    settings = {"outer": FIXED, "scale": scale, "label_noise": 0.25, **AS_GIVEN}
    results = [compare([spy()], *each, **settings) for each in [(X, y), (moved, relabelled)]]
    for first, second in zip(*spy.seen):
        assert np.array_equal(first, second)
    assert results[0].predictions["label"].tolist() == y[40:].tolist()


def test_noise_flips_the_stated_share_and_the_same_labels_for_every_method(data, spy):
    y = np.tile([0, 1, 2], 20)
    models = {"a": spy(), "b": spy()}
    result = compare(models, data[0], y, outer=FIXED, label_noise=[0, 0.1, 0.3], **AS_GIVEN)
    labels = [seen for _, seen in spy.seen]
    assert np.array_equal(labels[::2], labels[1::2])
    none, few, many = (set(np.flatnonzero(each != y[:40])) for each in labels[::2])
    assert (len(none), len(few), len(many)) == (0, 4, 12) and few < many
    assert list(result.table) == ["data, 0% noise", "data, 10% noise", "data, 30% noise"]
    assert "| 10% label noise | a " in result.to_markdown()
    assert len(result.select(label_noise=0.1).runs) == 2


def test_scaling_keeps_a_missing_view_missing_and_a_baseline_fails_with_its_reason(data, spy):
    views, y = data
    views[1][:5] = np.nan
    with pytest.warns(TwinviewWarning, match="SVC failed.*NaN"):
        result = compare([spy()], views, y, outer=FIXED, scale="standard", n_iter=0)
    assert np.array_equal(np.isnan(spy.seen[0][0]), np.isnan(np.hstack(views)[:40]))
    assert "failed" in str(result) and np.isnan(result.table.loc["SVC", "data"])


@pytest.mark.parametrize(
    "outer",
    [[FIXED], (np.arange(60) < 40, np.arange(60) >= 40), {"data": iter([FIXED])}]
    + [PredefinedSplit([-1] * 40 + [0] * 20)],
)
def test_a_fixed_test_set_may_take_any_form_and_its_unlabelled_rows_are_not_scored(data, outer):
    y = np.where(np.arange(60) % 10 == 3, np.nan, data[1])
    runs = compare([SVC()], data[0], y, outer=outer, hide=6, **AS_GIVEN).runs
    assert runs[["labeled", "unlabeled", "tested"]].to_numpy().tolist() == [[30, 10, 18]]


def test_k_folds_test_each_labelled_row_once_and_repeat_exactly(data):
    y = np.where(np.arange(60) < 10, np.nan, data[1])
    first, second = (compare([SVC()], data[0], y, outer=5, **AS_GIVEN) for _ in range(2))
    assert sorted(first.predictions["row"]) == list(range(10, 60))
    assert first.predictions.equals(second.predictions)
    assert set(first.runs["unlabeled"]) == {10}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outer": (range(41), range(40, 60))}, "row 40 is both"),
        ({"outer": (range(1, 41), range(41, 61))}, "from 0 to 59"),
        ({"outer": ([0, 2, 4], [1, 3])}, "class 1 has no training label"),
        ({"outer": FIXED, "groups": np.arange(60) % 7}, "group is on both sides"),
        ({"outer": {"other": KFold(2)}}, "no splits for the task 'data'"),
        ({"outer": [[0.5], [1.5]]}, "row numbers"),
        ({"outer": "5"}, "outer must be"),
        ({"outer": 1}, "2 folds or more"),
        ({"outer": []}, "no split"),
    ],
)
def test_a_wrong_split_is_named(data, change, message):
    with pytest.raises(ValueError, match=message):
        compare([SVC()], *data, **AS_GIVEN, **change)


def test_precomputed_kernels_give_the_decisions_of_the_features(data):
    views, y = data
    grid = {"formulation__C": [0.1, 10]}

    def run(X, models, **kernel):
        models = [(Classifier(model, **kernel), grid) for model in models]
        models += [(SVC(**kernel), {"C": [0.1, 10]})] * (len(X) == 1)
        result = compare(models, X, y, hide=0.3, repeats=1, cv=2, baselines=False)
        return result.predictions["decision"].to_numpy()

    grams = [rbf_kernel(view, gamma=0.3) for view in views]
    for count, models in [(1, [SVM()]), (2, [MvTSVM()])]:
        expected = run(views[:count], models, kernel="rbf", gamma=0.3)
        assert run(grams[:count], models, kernel="precomputed") == pytest.approx(expected, abs=1e-3)


def test_the_baseline_on_kernels_does_not_depend_on_their_units(data):
    first, second = (rbf_kernel(view) for view in data[0])
    model = [Classifier(MvTSVM(), kernel="precomputed")]
    results = [compare(model, [first, k * second], data[1], outer=FIXED, n_iter=0) for k in (1, 64)]
    one, other = (each.predictions.query("method == 'SVC'")["decision"] for each in results)
    assert len(one) == 20 and one.to_numpy() == pytest.approx(other.to_numpy())


def test_a_graph_is_cut_to_the_training_rows(data):
    def graph(X):
        return radius_neighbors_graph(X, 1.5)

    X, y = data[0][0], data[1]
    models = {"matrix": graph(X), "callable": graph}
    models = {name: Classifier(LapTSVM(), graph=each) for name, each in models.items()}
    result = compare(models, X, y, hide=0.5, repeats=1, n_iter=3, cv=2, baselines=False)
    matrix, called = result.predictions["decision"].to_numpy().reshape(2, -1)
    assert matrix == pytest.approx(called)


def test_row_data_follows_its_rows_to_twinviews_models_only(data, monkeypatch):
    X, y, seen = data[0][0], data[1], []

    def watch(name):
        original = getattr(Classifier, name)

        def watched(self, X, *more, row_data=None):
            seen.append(np.array_equal(row_data["first"], X[:, 0]))
            return original(self, X, *more, row_data=row_data)

        monkeypatch.setattr(Classifier, name, watched)

    watch("fit"), watch("predict")
    models = {"plain": TSVM(), "piped": make_pipeline("passthrough", Classifier(TSVM()))}
    runs = compare(models, X, y, row_data={"first": X[:, 0]}, repeats=1, n_iter=2, cv=2).runs
    assert len(seen) >= 4 and all(seen) and (runs["error"] == "").all()


def test_calibration_goes_to_every_method_and_the_plain_rule_keeps_its_row(data):
    settings = {"outer": FIXED, "hide": 0.3, "n_iter": 2, "cv": 2, "metrics": ["neg_log_loss"]}
    plain, both = (compare([TSVM()], *data, calibrate=c, **settings).runs for c in (False, True))
    assert both["method"][1::2].tolist() == [f"{name}, calibrated" for name in plain["method"]]
    assert both["accuracy"][::2].tolist() == plain["accuracy"].tolist()
    assert both["log_loss"][1::2].notna().all()


def test_with_groups_a_classifier_is_calibrated_as_a_baseline_is(data):
    models = [Classifier(SVM(C=1), kernel="rbf", gamma=0.3), SVC(gamma=0.3, tol=1e-8)]
    settings = {"groups": np.arange(60) // 4, "outer": FIXED, "calibrate": True, **AS_GIVEN}
    values = compare(models, data[0][0], data[1], **settings).predictions["decision"]
    plain, ours, _, theirs = values.to_numpy().reshape(4, -1)
    assert ours == pytest.approx(theirs, abs=1e-3) and ours != pytest.approx(plain, abs=0.05)


def test_a_baseline_is_calibrated_as_scikit_learn_would(data):
    X, y, folds = data[0][0], data[1], StratifiedKFold(5, shuffle=True, random_state=0)
    settings = {"outer": FIXED, "calibrate": True, "metrics": "neg_brier_score", **AS_GIVEN}
    runs = compare([SVC()], X, y, **settings).runs
    model = CalibratedClassifierCV(SVC(), cv=folds, ensemble=False).fit(X[:40], y[:40])
    brier = np.mean((model.predict_proba(X[40:])[:, 1] - y[40:]) ** 2)
    assert runs["brier_score"][1] == pytest.approx(brier, abs=1e-5)


@pytest.mark.parametrize("n_iter", [0, 2])
def test_an_infeasible_model_ranks_last_and_does_not_end_the_comparison(data, n_iter):
    X, y = data[0][0], data[1]
    tasks = {"mixed": (X, y), "apart": (X + 20 * y[:, None], y)}
    models = [(SVM(C=np.inf), {"tol": [1e-6, 1e-5]}), DummyClassifier()]
    with pytest.warns(TwinviewWarning, match="SVM failed"):
        result = compare(models, tasks, repeats=1, n_iter=n_iter, cv=2, baselines=False)
    assert result.table.loc["SVM"].tolist() == pytest.approx([np.nan, 100], nan_ok=True)
    assert result.win_tie_loss("SVM").to_numpy().tolist() == [[1, 0, 1]]


def test_a_folder_is_one_task_per_file_with_the_winners_in_bold(data, tmp_path):
    X, y = data[0][0], data[1]
    for k in range(6):
        frame = pd.DataFrame(X + k * y[:, None], columns=list("abc")).assign(label=y)
        frame.to_csv(tmp_path / f"set_{k}&.csv", index=False)
    (tmp_path / "README.md").write_text("Notes.")
    models = {"<b>": (SVC(), {"C": [2]}), "chance": DummyClassifier(), "lr": LogisticRegression()}
    result = compare(models, tmp_path, repeats=1, cv=2, baselines=False)
    assert list(result.table) == [f"set_{k}&" for k in range(6)]
    assert result.friedman().ranks.equals(result.ranks) and result.ranks.idxmax() == "chance"
    line, _ = [line for line in result.to_latex().splitlines() if line.startswith(r"set\_5\&")]
    assert line.count(r"\textbf{100.00}") == 2 == line.count("textbf")
    assert "&lt;b&gt;" in result._repr_html_() and "set_5&amp;" in result._repr_html_()
    assert "$C$" in result.to_latex(params=True) and "$C$" not in result.to_latex()
    assert set(result.params.loc["<b>"]) == {"C=2"}
    assert result.figure().axes[0].images[0].get_array().shape == (6, 3)
