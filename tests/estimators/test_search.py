from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.metrics import make_scorer, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from support import blobs, default_grid, example

from twinview import (
    SVM,
    TSVM,
    Classifier,
    LabeledKFold,
    LapTSVM,
    LpMKL,
    MvLapTSVM,
    MvTSVM,
    Search,
    TwinKSVC,
    TwinviewWarning,
)
from twinview.estimators.fitting import plan as design

VIEWS, Y = blobs(n=60, shift=0.35)
X, GROUPS, CV = np.hstack(VIEWS), [range(4), range(4, 7)], LabeledKFold(3)
GRID = {"formulation__C": [0.02, 1, 30], "formulation__ridge": [0.1, 10]}
PIPED = {"classifier__formulation__C": [0.3, 30], "minmaxscaler__feature_range": [(0, 1), (0, 9)]}


class Branching(TSVM):
    """Its primal needs C as a plain number."""

    def primal(self, plane):
        extra = cp.Minimize(np.sqrt(self.C) * cp.norm1(plane.v[0]) if self.C > 2 else 0)
        return cp.Problem(super().primal(plane).objective + extra)


class Baked(TSVM):
    """Its primal takes the value of a term that holds a weight."""

    def primal(self, plane):
        (view,), (v,) = plane.views, plane.v
        S = (view.A.T @ view.A + self.ridge * view.I).value
        loss = plane.weights @ cp.pos(1 + view.B @ v)
        return cp.Problem(cp.Minimize(cp.quad_form(v, S) / 2 + self.C * loss))


SPELLINGS = {
    "value": lambda C: float(getattr(C, "value", C)),
    "instance": lambda C: C if isinstance(C, int | float) else 1.0,
    "type": lambda C: C if type(C) in (int, float) else 1.0,
    "hash": lambda C: {30: 30.0}.get(C, 0.02),
    "text": lambda C: 30.0 if f"{C}" == "30" else 0.02,
}


class WeightedByC(TSVM):
    """Its row weights are computed from the value of C, in a way that a small problem hides."""

    spelling: str = "value"

    def primal(self, plane):
        (view,), (v,) = plane.views, plane.v
        C = SPELLINGS[self.spelling](self.C)
        costs = np.where(np.arange(plane.n_other) > 13, C, 0.01)
        near = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(v)
        return cp.Problem(cp.Minimize(near / 2 + costs @ cp.pos(1 + view.B @ v)))


@pytest.mark.filterwarnings("ignore:.*collapsed")
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (
            Classifier(MvTSVM(), kernel="rbf", gamma=0.2, views=GROUPS),
            GRID | {"formulation__consensus": [0, (0.1, 2)]},
        ),
        (
            Classifier(TSVM(), class_weight="balanced"),
            {"distance": ["raw", "perpendicular"], "formulation__C": [0.1, (1, 9)]},
        ),
        (Classifier(Branching()), GRID),
        *((Classifier(WeightedByC(spelling=name)), GRID) for name in SPELLINGS),
        (Classifier(SVM(), kernel="rbf", n_components=5), {"formulation__C": [0.5, 30]}),
        (Classifier(TSVM(), kernel="rbf", calibrate=True), {"formulation__C": [0.5, 30]}),
        (make_pipeline(MinMaxScaler(), Classifier(SVM(), kernel="rbf")), PIPED),
        (Classifier(Baked()), {"formulation__ridge": [0.1, 1000]}),
        (
            Classifier(LpMKL(manifold=0), views=GROUPS),
            {"formulation__p": [1.5, 4], "formulation__C": [0.01, 1]},
        ),
        (Classifier(SVM()), {"formulation": [SVM(0.01), TSVM()]}),
    ],
)
def test_supervised_scores_are_those_of_separate_fits(model, grid):
    ours = Search(model, grid, cv=CV, refit=False).fit(X, Y).cv_results_
    plain = GridSearchCV(model, grid, cv=CV, refit=False).fit(X, Y).cv_results_
    assert ours["mean_test_score"] == pytest.approx(plain["mean_test_score"])


def geometric_mean(truth, predictions):
    return np.sqrt(np.prod(recall_score(truth, predictions, average=None)))


@pytest.mark.parametrize(
    "scoring",
    ["balanced_accuracy", "roc_auc", "f1", "neg_log_loss", "gmean", make_scorer(recall_score)],
)
def test_any_scorer_gives_the_scores_of_separate_fits(scoring):
    model = Classifier(TSVM(), kernel="rbf", calibrate=scoring == "neg_log_loss")
    ours = Search(model, GRID, cv=CV, scoring=scoring, refit=False).fit(X, Y).cv_results_
    scoring = make_scorer(geometric_mean) if scoring == "gmean" else scoring
    plain = GridSearchCV(model, GRID, cv=CV, scoring=scoring, refit=False).fit(X, Y).cv_results_
    assert ours["mean_test_score"] == pytest.approx(plain["mean_test_score"], abs=1e-4)


def test_held_out_rows_are_neither_unlabelled_rows_nor_the_rest(monkeypatch):
    # The check of the outputs would show the primal its probe rows.
    monkeypatch.setattr("twinview.estimators.fitting.plan.check_outputs", lambda *_: [])
    seen = set()

    class Watchful(TwinKSVC):
        def primal(self, plane):
            (view,), (v,) = plane.views, plane.v
            seen.add((view.U.shape[0], plane.n_own + plane.n_other + view.rest.shape[0]))
            smooth = cp.Minimize(view.roughness(v) / 100)
            return cp.Problem(super().primal(plane).objective + smooth)

    (X,), y = blobs(n=60, widths=(4,), classes=(0, 1, 2))
    Search(Classifier(Watchful()), {}, cv=CV, refit=False).fit(X, y)
    assert seen == {(18, 28)}


def test_an_uncertified_candidate_ranks_last_whatever_its_score():
    grid = [{"tol": [1e-18], "formulation__C": [0.5]}, {"gamma": [50.0]}]
    search = Search(Classifier(SVM(), kernel="rbf"), grid, cv=CV, refit=False).fit(X, Y)
    scores, margins = (search.cv_results_[key] for key in ("mean_test_score", "mean_margin"))
    assert (scores[0], margins[0]) > (scores[1], margins[1]) and search.best_index_ == 1


def test_the_models_own_values_are_the_first_candidate():
    model = make_pipeline(MinMaxScaler(), Classifier(LapTSVM(C=3, ridge=0.3), kernel="rbf"))
    search = Search(model, n_iter=3, cv=CV).fit(X, Y)
    first = search.cv_results_["params"][0]
    assert len(search.cv_results_["params"]) == 3 and search.n_features_in_ == 7
    assert (first["classifier__formulation__C"], first["classifier__formulation__ridge"]) == (
        3,
        0.3,
    )
    assert first["classifier__gamma"] == pytest.approx(1 / model[0].fit_transform(X).var(0).sum())
    assert np.array_equal(search.predict(X), search.best_estimator_.predict(X))


@pytest.mark.parametrize("formulation", [MvLapTSVM(), example("pinball.py", "PinballTSVM")()])
def test_a_held_out_row_trains_as_an_unlabelled_one(formulation):
    views, y = blobs(n=60, classes=(0, 1, 2))
    model = Classifier(formulation, kernel="rbf")
    results = Search(model, GRID, cv=CV, refit=False).fit(views, y).cv_results_
    _, test = next(CV.split(views, y))
    hidden = np.where(np.isin(np.arange(60), test), np.nan, y)
    for params, score in zip(results["params"], results["split0_test_score"]):
        model.set_params(**params, solver="fast").fit(views, hidden)
        assert model.score([X[test] for X in views], y[test]) == pytest.approx(score)


def test_the_default_grid_is_the_papers_range_and_the_open_widths():
    grid = default_grid(Classifier(MvLapTSVM(consensus=0), kernel="rbf"), VIEWS, Y)
    assert set(grid) == {
        "formulation__C",
        "formulation__ridge",
        "formulation__manifold",
        "gamma",
        "sigma",
    }
    assert np.log2(grid["formulation__C"]) == pytest.approx(np.linspace(-7, 7, 29))
    assert grid["gamma"][5] == pytest.approx([1 / X.var(axis=0).sum() for X in VIEWS])
    assert set(default_grid(Classifier(SVM(), kernel="rbf", gamma=1), X, Y)) == {"formulation__C"}


def test_the_result_is_the_same_for_any_number_of_workers():
    searches = [
        Search(Classifier(MvLapTSVM(), kernel="rbf"), n_iter=12, n_jobs=n).fit(VIEWS, Y)
        for n in (1, 2)
    ]
    for key in ("mean_test_score", "mean_margin", "rank_test_score"):
        assert np.array_equal(*(search.cv_results_[key] for search in searches))
    assert searches[0].best_estimator_.certificate_.solver == "fast"
    assert np.array_equal(searches[0].predict(VIEWS), searches[1].predict(VIEWS))


def test_each_graph_is_built_once():
    with patch.object(design, "laplacian", wraps=design.laplacian) as spy:
        Search(Classifier(MvLapTSVM(), kernel="rbf"), GRID, refit=False).fit(VIEWS, Y)
    assert spy.call_count == 2


def test_ties_go_to_the_larger_margin():
    views, y = blobs(shift=2)
    search = Search(Classifier(LapTSVM(), kernel="rbf"), GRID).fit(views[0], y)
    tied = search.cv_results_["mean_test_score"] == search.best_score_
    assert tied.sum() > 1
    margins = search.cv_results_["mean_margin"]
    # Two candidates give the same model here, so their margins differ only by rounding.
    assert margins[search.best_index_] == pytest.approx(margins[tied].max(), abs=1e-12)


def test_a_failed_candidate_is_recorded_and_only_total_failure_is_an_error():
    with pytest.warns(TwinviewWarning, match="2 of 3 candidates failed"):
        search = Search(Classifier(SVM()), {"formulation__C": [-1, np.inf, 1]}).fit(X[:, :2], Y)
    assert search.best_params_ == {"formulation__C": 1}
    assert (
        "C of SVM" in search.cv_results_["error"][0]
        and "hard margin" in search.cv_results_["error"][1]
    )
    with pytest.raises(ValueError, match="Every candidate failed.*C of SVM"):
        Search(Classifier(SVM()), {"formulation__C": [-1]}).fit(X, Y)
    with pytest.raises(ValueError, match="Did you mean 'formulation__C'"):
        Search(Classifier(SVM()), {"C": [1]}).fit(X, Y)


def test_distributions_few_labels_and_progress(capsys):
    y = np.where(np.arange(60) < 4, Y, np.nan)
    search = Search(
        Classifier(LapTSVM()), {"formulation__C": loguniform(0.1, 9)}, n_iter=3, progress=True
    )
    results = search.fit(X, y).cv_results_
    assert len(set(results["param_formulation__C"])) == 3
    assert "split1_test_score" in results and "split2_test_score" not in results
    assert "candidate" in capsys.readouterr().err


def test_f1_takes_the_second_class_for_positive_where_no_label_is_1():
    named = [None if np.isnan(label) else "positive" if label > 0 else "negative" for label in Y]
    search = Search(Classifier(SVM()), {}, cv=CV, scoring="f1", refit=False)
    assert search.fit(X, named).best_score_ == search.fit(X, Y).best_score_
