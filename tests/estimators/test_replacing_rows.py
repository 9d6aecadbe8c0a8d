"""A formulation may replace its training rows, and no held-out label reaches that step."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler

from twinview import (
    GBTSVM,
    SVM,
    SVM2K,
    Classifier,
    EpsilonSVR,
    LapSVM,
    NoveltyDetector,
    OneClassSVM,
    Regressor,
    Search,
    TrainingRows,
    compare,
    dualize,
    granular_balls,
    load,
    save,
    verify,
)

RAW, Y = (each[::4] for each in load_breast_cancer(return_X_y=True))
X = StandardScaler().fit_transform(RAW)


@pytest.mark.parametrize("purity", [0.8, 1])
def test_the_balls_part_the_rows_and_are_as_pure_as_asked(purity):
    centres, labels, radii, members = granular_balls(X, Y, purity, members=True)
    assert sorted(np.concatenate(members)) == list(range(len(X))) and len(members) < len(X) / 3
    for centre, label, radius, rows in zip(centres, labels, radii, members, strict=True):
        assert np.mean(Y[rows] == label) >= purity and np.allclose(centre, X[rows].mean(axis=0))
        assert radius == pytest.approx(np.linalg.norm(X[rows] - centre, axis=1).mean())
    order = np.random.default_rng(0).permutation(len(X))
    assert np.allclose(granular_balls(sparse.csr_array(X[order]), Y[order], purity)[0], centres)
    large = [len(rows) >= 3 for rows in members]
    assert np.allclose(granular_balls(X, Y, purity, min_size=3)[2], radii[large])


def test_equal_rows_stay_together_and_classes_with_one_mean_are_parted():
    centres, labels, _ = granular_balls([[0.1]] * 3 + [[5], [9]], ["a", "b", "b", "a", None])
    assert sorted(zip(labels, centres.ravel().round(9))) == [("a", 5), ("b", 0.1)]
    assert len(granular_balls([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])[0]) > 2


def test_gbtsvm_is_plain_cvxpy_on_the_same_balls_also_after_loading(tmp_path):
    model = Classifier(GBTSVM(C=2, ridge=0.5, purity=0.97), scale="standard").fit(RAW, Y)
    centres, labels, radii = granular_balls(X, Y, 0.97)
    rows, total, distances = np.c_[centres, np.ones(len(centres))], 0, []
    for own in labels == 0, labels == 1:
        v = cp.Variable(rows.shape[1])
        loss = cp.sum(cp.pos(1 + radii[~own] + rows[~own] @ v))
        size = cp.sum_squares(rows[own] @ v) + 0.5 * cp.sum_squares(v)
        total += cp.Problem(cp.Minimize(size / 2 + 2 * loss)).solve(cp.CLARABEL)
        distances.append(np.abs(X @ v.value[:-1] + v.value[-1]))
    assert model.certificate_.ok and model.certificate_.primal == pytest.approx(total, rel=1e-6)
    assert model.support_.max() < len(centres)
    save(model, tmp_path / "model.npz")
    for each in model, load(tmp_path / "model.npz"):
        assert np.allclose(each.decision_function(RAW), distances[0] - distances[1], atol=1e-3)
    dual = dualize(model, RAW, Y, plane="both")
    assert dual.problem.solve(cp.CLARABEL) == pytest.approx(total, rel=1e-6)
    assert verify(model, RAW, Y).ok


def test_a_search_over_purity_has_the_scores_of_grid_search_and_survives_a_lost_class():
    model, folds = Classifier(GBTSVM(), kernel="rbf", scale="standard"), StratifiedKFold(3)
    grid = {"formulation__purity": [0.8, 0.95, 1.0]}
    ours, theirs = (kind(model, grid, cv=folds).fit(RAW, Y) for kind in (Search, GridSearchCV))
    assert np.allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)))
    with pytest.warns(UserWarning, match="1 of 2 candidates failed.* class 0 without rows"):
        search = Search(model, {"formulation__min_size": [60, 1]}, cv=folds).fit(RAW, Y)
    assert search.best_params_ == {"formulation__min_size": 1}


def spy(base, seen):
    class Spy(base):
        def replace_rows(self, rows):
            seen.append(set(rows.row_data["id"].astype(int).tolist()))
            return rows

    return Spy()


def test_no_held_out_row_reaches_the_step():
    ids, seen = {"id": np.arange(len(X))}, []
    folds = list(StratifiedKFold(3).split(X, Y))
    model = Classifier(spy(LapSVM, seen))  # whose graph would take the held-out rows
    Search(model, {"formulation__C": [1]}, cv=folds, refit=False).fit(X, Y, row_data=ids)
    assert seen == [set(train) for train, _ in folds]

    seen.clear()
    Classifier(spy(SVM, seen), calibrate=True).fit(X, Y, row_data=ids)
    everything, *inner = seen
    assert sorted(row for rows in inner for row in everything - rows) == list(range(len(X)))

    seen.clear()
    compare(Classifier(spy(SVM, seen)), X, Y, row_data=ids, outer=folds[:1], n_iter=2, cv=2)
    assert seen and all(rows.isdisjoint(folds[0][1]) for rows in seen)


WINE, KIND = load_wine(return_X_y=True)
KIND, DIABETES = np.array(list("xyz"))[KIND], [x[:99] / 99 for x in load_diabetes(return_X_y=True)]
CASES = {
    "three classes": (Classifier, SVM, {"class_weight": "balanced"}, WINE / 100, KIND),
    "two views": (Classifier, SVM2K, {"views": [range(15), range(15, 30)]}, X, Y),
    "unlabelled": (Classifier, LapSVM, {"n_components": 30}, X, np.where(X[:, 9] > 0, np.nan, Y)),
    "regression": (Regressor, EpsilonSVR, {}, *DIABETES),
    "novelty": (NoveltyDetector, OneClassSVM, {}, X, np.ones(len(X))),
}


@pytest.mark.filterwarnings("ignore::twinview.TwinviewWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_step_that_keeps_every_other_row_gives_the_fit_on_those_rows(case):
    estimator, base, options, X, y = CASES[case]

    class Halved(base):
        def replace_rows(self, rows):
            return TrainingRows([X[::2] for X in rows.views], rows.y[::2], rows.weights[::2])

    weights = 1 + np.arange(len(y)) % 3
    ours = estimator(Halved(), kernel="rbf", **options).fit(X, y, weights)
    plain = estimator(base(), kernel="rbf", **options).fit(X[::2], y[::2], weights[::2])
    assert np.allclose(ours.plane_values(X), plain.plane_values(X), atol=1e-6)
    assert np.array_equal(ours.predict(X[:9]), plain.predict(X[:9]))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda rows: rows._replace(y=0 * rows.y), "left the class 1 without rows"),
        (lambda rows: rows._replace(y=rows.y[1:]), "142 labels, but X has 143 rows"),
        (lambda rows: rows._replace(weights=[1, 2]), "returned: sample_weight has shape"),
        (lambda rows: rows._replace(row_data={"r": [1]}), "returned: The row data 'r' has shape"),
        (lambda rows: rows._replace(views=[X[:, :3]]), "must keep the views and their columns"),
        (lambda rows: rows._replace(y=2 * rows.y - 1), "must code the labels as rows.y does"),
        (lambda rows: rows._replace(y=rows.y.astype(str)), "must code the labels as rows.y does"),
        (tuple, "must return TrainingRows"),
    ],
)
def test_a_faulty_step_gets_a_clear_error(step, message):
    class Faulty(SVM):
        def replace_rows(self, rows):
            return step(rows)

    with pytest.raises((ValueError, TypeError), match=f"Faulty.replace_rows.*{message}"):
        Classifier(Faulty()).fit(X, Y)


@pytest.mark.parametrize("option", [{"kernel": "precomputed"}, {"graph": rbf_kernel(X)}])
def test_a_matrix_over_the_old_rows_is_refused(option):
    with pytest.raises(ValueError, match="Pass it as a callable"):
        Classifier(GBTSVM(), **option).fit(rbf_kernel(X), Y)
