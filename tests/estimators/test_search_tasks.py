import cvxpy as cp
import numpy as np
import pytest
from sklearn import svm
from sklearn.base import is_regressor
from sklearn.model_selection import GridSearchCV, KFold
from support import default_grid

import twinview as tv
from twinview.language.formulation import grids

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
Y = np.sin(X[:, 0]) + X[:, 1] + 0.1 * RNG.normal(size=40)
Y /= Y.std()


class Huber(tv.RegressionFormulation):
    C: float = 1.0
    knee: float = tv.weight(1.0, grid=[0.3, 1, 3])

    def primal(self, data):
        loss = cp.sum(cp.huber(data.y - data.outputs[0], self.knee))
        return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + self.C * loss))


class FixedHuber(Huber):
    knee: float = tv.weight(1.0, grid=())


class SquaredTube(tv.RegressionFormulation):
    ridge: float = 1.0
    width: float = tv.weight(0.1, grid=[0.1, 0.3])

    def primal(self, data):
        xi = cp.Variable(data.y.shape[0])
        cost = self.ridge * cp.norm1(data.w[0]) + cp.sum_squares(xi)
        return cp.Problem(cp.Minimize(cost), [cp.abs(data.y - data.outputs[0]) <= self.width + xi])


@pytest.mark.parametrize(
    ("formulation", "powers"),
    [
        (tv.EpsilonSVR(), {"C": 1, "epsilon": 1}),
        (tv.NuSVR(), {"C": 1, "nu": 0}),
        (tv.TSVR(), {"C": 1, "epsilon": 1, "ridge": 0}),
        (tv.LapSVR(), {"C": 1, "epsilon": 1, "manifold": 0}),
        (Huber(), {"C": 0, "knee": 1}),
        (FixedHuber(), {"C": 1}),
        (SquaredTube(), {"ridge": 1, "width": 1}),
    ],
)
def test_each_range_has_the_unit_of_its_weight(formulation, powers):
    grid = default_grid(tv.Regressor(formulation), X, 1000 * Y + 5000)
    declared = grids(formulation)
    for name, power in powers.items():
        expected = 1000**power * np.array(declared[name])
        assert grid[f"formulation__{name}"] == pytest.approx(expected)


def test_the_search_of_a_regressor_is_a_regressor():
    search = tv.Search(tv.Regressor(tv.TSVR(), kernel="rbf"), n_iter=1, cv=2).fit(X, Y)
    assert is_regressor(search)
    assert not hasattr(search, "decision_function")


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_regression_scores_are_those_of_scikit_learn(scoring):
    model = tv.Regressor(tv.EpsilonSVR(), kernel="rbf", gamma=0.5)
    ours = tv.Search(model, {"formulation__C": [0.1, 3]}, cv=3, scoring=scoring).fit(X, Y)
    theirs = GridSearchCV(
        svm.SVR(gamma=0.5, tol=1e-7),
        {"C": [0.1, 3]},
        cv=KFold(3, shuffle=True, random_state=0),
        scoring=scoring or "neg_root_mean_squared_error",
    ).fit(X, Y)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-3)
    with pytest.raises(ValueError, match="score for classes"):
        tv.Search(model, scoring="accuracy").fit(X, Y)


def test_a_detector_is_scored_on_novel_rows_and_never_fitted_on_them():
    y = np.where(np.arange(40) < 8, -1, 1)
    points = X + 6 * (y == -1)[:, None]
    search = tv.Search(tv.NoveltyDetector(tv.OneClassSVM(), kernel="rbf"), n_iter=3, cv=2)
    with pytest.raises(ValueError, match="novel"):
        search.fit(points)
    best = search.fit(points, y).best_estimator_
    nu = best.formulation.nu
    theirs = svm.OneClassSVM(nu=nu, gamma=best.gamma, tol=1e-8).fit(points[y == 1])
    expected = theirs.decision_function(points) / (nu * 32)
    assert search.decision_function(points) == pytest.approx(expected, abs=1e-3)
    assert search.score(points, y) > 0.95
