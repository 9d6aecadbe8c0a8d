import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from support import BUILT_IN, blobs, decisions, fitted

from twinview import (
    SVM,
    TSVM,
    Classifier,
    KernelBank,
    LabeledKFold,
    LapSVM,
    LapTSVM,
    LpMKL,
    MvLapTSVM,
    TwinFormulation,
)
from twinview.estimators.fitting import plan as design

VIEWS, Y = blobs()
X, GROUPS = np.hstack(VIEWS), [range(4), range(4, 7)]


def expected_failures(formulation):
    """Weights equal repeated rows only where they multiply every term that a row is in."""
    reasons = []
    if isinstance(formulation, TwinFormulation):
        reasons.append("weights scale the loss on the other class, not a plane's fit to its own")
    if hasattr(formulation, "manifold"):
        reasons.append("a repeated row is also a repeated node of the graph")
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    failures = dict.fromkeys(checks, "; ".join(reasons)) if reasons else {}
    unmoved = {
        "GEPSVM": "a class's weight cancels in its ratio",
        "CrammerSinger": "without a bias, no weight can give one class every row",
    }
    if reason := unmoved.get(type(formulation).__name__):
        failures["check_class_weight_classifiers"] = reason
    return failures


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["SVM", "LapTSVM", "GEPSVM", "CrammerSinger"])
def test_scikit_learns_own_checks(name):
    """One model of each family, and one with a closed form."""
    cls = BUILT_IN[name]
    results = check_estimator(
        Classifier(cls()), expected_failed_checks=expected_failures(cls()), on_fail=None
    )
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("pair", [(0, 1), (1, 2), (-1, 1), ("no", "yes"), (False, True)])
def test_any_labels_give_one_model_and_come_back_as_given(pair):
    labels = [None if np.isnan(label) else pair[int(label > 0)] for label in Y]
    model, plain = fitted(LapTSVM(), VIEWS, labels), fitted(LapTSVM(), VIEWS, Y)
    assert model.decision_function(VIEWS[0]) == pytest.approx(plain.decision_function(VIEWS[0]))
    predicted = model.predict(VIEWS[0]).tolist()
    assert predicted == [pair[int(label > 0)] for label in plain.predict(VIEWS[0])]
    assert type(predicted[0]) is type(pair[0])


def test_minus_one_beside_two_labels_needs_a_marker():
    y = np.where(np.isnan(Y), -1, Y > 0).astype(int)
    with pytest.raises(ValueError, match="Which value means unlabelled.*unlabeled=-1"):
        fitted(LapTSVM(), VIEWS, y)
    assert decisions(LapTSVM(), VIEWS, y, unlabeled=-1) == pytest.approx(
        decisions(LapTSVM(), VIEWS, Y)
    )
    assert fitted(LapTSVM(), VIEWS, y, unlabeled=None).classes_.tolist() == [-1, 0, 1]


def test_unlabelled_rows_train_a_manifold_model_and_are_dropped_by_a_supervised_one():
    labelled = [X[:28] for X in VIEWS], Y[:28]
    assert decisions(TSVM(), VIEWS, Y, kernel="rbf") == pytest.approx(
        decisions(TSVM(), *labelled, kernel="rbf")
    )
    assert decisions(LapTSVM(), VIEWS, Y) != pytest.approx(
        decisions(LapTSVM(), *labelled), abs=1e-3
    )


def test_unlabelled_rows_join_every_training_fold_and_are_never_scored():
    folds = list(LabeledKFold(4).split(VIEWS, Y))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(28))
    assert all(sorted([*train, *test]) == list(range(40)) for train, test in folds)
    model = fitted(MvLapTSVM(), VIEWS, Y)
    assert model.score(VIEWS, Y) == np.mean(model.predict(VIEWS)[:28] == Y[:28])


def test_folds_keep_groups_together():
    groups = np.arange(40) // 4
    for train, test in LabeledKFold(3).split(X, Y, groups):
        assert not set(groups[train]) & set(groups[test])


def test_the_two_distance_rules():
    model = fitted(MvLapTSVM(), VIEWS, Y, distance="perpendicular")
    f = np.array(
        [[X @ w + b for X, w, b in zip(VIEWS, p.coef, p.intercept)] for p in model.planes_]
    )
    norms = np.array([[np.linalg.norm(w) for w in plane.coef] for plane in model.planes_])
    assert [plane.positive for plane in model.planes_] == [1, -1]
    for rule, apart in (("raw", np.abs(f)), ("perpendicular", np.abs(f) / norms[:, :, None])):
        expected = apart[1].mean(axis=0) - apart[0].mean(axis=0)
        assert fitted(MvLapTSVM(), VIEWS, Y, distance=rule).decision_function(
            VIEWS
        ) == pytest.approx(expected)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_columns_frames_and_sparse_matrices_give_the_model_of_the_list(kernel):
    expected = fitted(MvLapTSVM(), VIEWS, Y, kernel=kernel).decision_function(VIEWS)
    frame = pd.DataFrame(X, columns=list("abcdefg")).assign(note="text")
    for data, views in [
        (X, GROUPS),
        (X.tolist(), [slice(4), [4, 5, -1]]),
        (sparse.csc_array(X), GROUPS),
        (frame, [list("abcd"), list("efg")]),
        ([sparse.csr_matrix(VIEWS[0]), pd.DataFrame(VIEWS[1])], None),
    ]:
        model = Classifier(MvLapTSVM(), kernel=kernel, views=views).fit(data, pd.Series(Y))
        assert model.decision_function(data) == pytest.approx(expected, abs=1e-6)


def test_wide_sparse_rows_give_the_dense_model():
    views, y = blobs(widths=(70,))
    assert decisions(LapTSVM(), views, y) == pytest.approx(
        fitted(LapTSVM(), [sparse.csr_array(views[0])], y).decision_function(views[0][:15] + 0.1),
        abs=1e-6,
    )


def test_a_precomputed_kernel_gives_the_rbf_model_also_in_cross_validation():
    K, cv = rbf_kernel(X, gamma=0.2), LabeledKFold(3)
    given, named = (
        Classifier(TSVM(), kernel="precomputed"),
        Classifier(TSVM(), kernel="rbf", gamma=0.2),
    )
    assert given.fit(K, Y).decision_function(K[:5]) == pytest.approx(
        named.fit(X, Y).decision_function(X[:5])
    )
    assert cross_val_score(given, K, Y, cv=cv) == pytest.approx(cross_val_score(named, X, Y, cv=cv))


def test_a_very_wide_kernel_on_duplicate_rows_is_certified():
    views, y = blobs(n=320, hidden=0.5)
    views = [X[np.arange(320) % 300] for X in views]
    assert fitted(MvLapTSVM(1, 2**-7, 0.1, 0.1), views, y, kernel="rbf", gamma=1e-4).certificate_.ok


def test_pipelines_grid_search_calibration_and_pickles():
    model = make_pipeline(StandardScaler(), Classifier(MvLapTSVM(), kernel="rbf", views=GROUPS))
    grid = {"classifier__formulation__ridge": [0.25, 4]}
    search = GridSearchCV(model, grid, cv=LabeledKFold(3), error_score="raise").fit(X, Y)
    assert search.best_score_ > 0.8
    assert search.best_estimator_[-1].formulation.ridge == search.best_params_[next(iter(grid))]
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert np.array_equal(copy.decision_function(X), search.decision_function(X))
    calibrated = CalibratedClassifierCV(clone(model), cv=2).fit(X[:28], Y[:28])
    assert np.mean((calibrated.predict_proba(X[:28])[:, 1] > 0.5) == (Y[:28] > 0)) > 0.8


@pytest.mark.parametrize(
    ("scheme", "wrapper"), [("ovo", OneVsOneClassifier), ("ovr", OneVsRestClassifier)]
)
def test_multiclass_matches_scikit_learns_wrappers(scheme, wrapper):
    (X,), y = blobs(n=48, widths=(5,), classes=(0, 1, 2, 3), hidden=0)
    peer = wrapper(SVC(C=2, gamma=0.2, tol=1e-10)).fit(X, y)
    model = Classifier(SVM(2), kernel="rbf", gamma=0.2, multiclass=scheme).fit(X, y)
    assert model.decision_function(X + 0.1) == pytest.approx(
        peer.decision_function(X + 0.1), abs=1e-4
    )


def test_subproblems_share_one_geometry_that_holds_every_row():
    views, y = blobs(n=45, classes=(0, 1, 2))
    space = design.KernelSpace
    with patch.object(space, "__init__", autospec=True, side_effect=space.__init__) as spy:
        model = fitted(MvLapTSVM(), views, y, kernel="rbf")
    assert [call.args[2].shape[0] for call in spy.call_args_list] == [31, 31, 45, 45]
    alone = fitted(MvLapTSVM(), views, np.where(y == 2, np.nan, y), kernel="rbf").certificate_
    assert sum(part.primal for part in model.certificate_.parts[:2]) == pytest.approx(alone.primal)
    assert model.certificate_.gap == max(part.gap for part in model.certificate_.parts)
    parallel = fitted(MvLapTSVM(), views, y, kernel="rbf", n_jobs=2)
    assert parallel.decision_function(views) == pytest.approx(model.decision_function(views))


def test_weights_match_svc():
    weights, settings = (
        np.linspace(0, 3, 28),
        {"kernel": "rbf", "gamma": 0.2, "class_weight": {1: 4}},
    )
    peer = SVC(C=1, tol=1e-10, **settings).fit(X[:28], Y[:28], weights)
    model = Classifier(SVM(1), **settings).fit(X[:28], Y[:28], weights)
    assert model.decision_function(X) == pytest.approx(peer.decision_function(X), abs=1e-4)


@pytest.mark.filterwarnings("ignore:TSVM collapsed")  # C is tiny, so that the bounds are reached
def test_balanced_weights_scale_the_boxes_of_a_twin():
    views, y = blobs(n=56, hidden=0, shift=0.2)
    y[np.flatnonzero(y == 1)[8:]] = -1  # one to six
    near_rare, near_common = fitted(TSVM(C=0.01), views, y, class_weight="balanced").planes_
    assert near_rare.multipliers["alpha"].max() == pytest.approx(0.01 * 56 / (2 * 48))
    assert near_common.multipliers["alpha"].max() == pytest.approx(0.01 * 56 / (2 * 8))


def test_l1_weights_on_one_kernel_a_feature_find_the_informative_one():
    X = np.random.default_rng(0).normal(size=(60, 4))
    bank = KernelBank(gammas=[0.5], per_feature=True, normalize=True)
    model = Classifier(LpMKL(p=1, C=1, manifold=0), kernel=bank).fit(X, np.abs(X[:, 2]) > 0.7)
    assert model.kernel_weights_[2] > 0.8


def test_landmarks_form_nothing_of_size_n_squared():
    import tracemalloc

    views, y = blobs(n=12_000, hidden=0.9)
    fitted(MvLapTSVM(), VIEWS, Y)
    tracemalloc.start()
    model = fitted(MvLapTSVM(), views, y, kernel="rbf", n_components=30)
    accuracy, peak = model.score(views, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy > 0.9 and model.planes_[0].coef[0].shape == (30,)
    assert peak < 12_000**2 / 2  # a sixteenth of one such matrix


def test_a_fitted_model_does_not_share_the_callers_rows():
    X = VIEWS[0].copy()
    model = Classifier(LapSVM(), kernel="rbf").fit(X, Y)
    before = model.decision_function(VIEWS[0])
    X[:] = 0
    assert np.array_equal(model.decision_function(VIEWS[0]), before)
