"""A regression at its defaults, under other origins and units of its targets."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold, cross_val_predict
from support import default_grid

import twinview as tv
from twinview.cli import main
from twinview.errors import collected_warnings
from twinview.language.formulation import grids

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * RNG.normal(size=80)
Y /= Y.std()


class KernelWeightSVR(tv.RegressionFormulation):
    C: float = 1.0
    epsilon: float = tv.weight(0.1, grid=[0.03, 0.1, 0.3])
    multi_view = additive = True

    def terms(self, data, mu):
        f = sum(view.X @ w for view, w in zip(data.views, data.w)) + data.b[0]
        size = sum(cp.quad_over_lin(w, mu[k]) for k, w in enumerate(data.w))
        return size / 2 + self.C * cp.sum(cp.pos(cp.abs(data.y - f) - self.epsilon))

    def primal(self, data):
        mu = cp.Variable(len(data.w), nonneg=True)
        return cp.Problem(cp.Minimize(self.terms(data, mu)), [cp.sum(mu) == 1])


class BallOfWeights(KernelWeightSVR):
    def primal(self, data):
        mu = cp.Variable(len(data.w), nonneg=True)
        return cp.Problem(cp.Minimize(self.terms(data, mu)), [cp.norm(mu) <= 1])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_twin_regression_follows_the_origin_of_its_targets(kernel):
    near, far = (tv.Regressor(tv.TSVR(), kernel=kernel).fit(X, Y + shift) for shift in (0, 2000))
    assert far.predict(2 * X) - 2000 == pytest.approx(near.predict(2 * X), abs=1e-3)


@pytest.mark.parametrize("model", [KernelWeightSVR(), BallOfWeights()], ids=repr)
@pytest.mark.parametrize("unit", [1e4, 1e-3])
def test_kernel_weights_have_no_unit(model, unit):
    grid = default_grid(tv.Regressor(model, kernel="rbf", views=[[0], [1]]), X, unit * Y)
    for name, values in grids(model).items():
        assert grid[f"formulation__{name}"] == pytest.approx(unit * np.array(values))


def test_a_quantile_is_tuned_by_its_pinball_loss():
    model, folds = tv.Regressor(tv.QuantileSVR(tau=0.9), kernel="rbf"), KFold(2)
    search = tv.Search(model, n_iter=4, cv=folds).fit(X, Y)
    held_out = cross_val_predict(search.best_estimator_, X, Y, cv=folds)
    assert -search.best_score_ == pytest.approx(mean_pinball_loss(Y, held_out, alpha=0.9), 1e-3)
    by_rmse = tv.Search(model, n_iter=4, cv=folds, scoring="rmse").fit(X, Y)
    assert by_rmse.best_score_ < 2 * search.best_score_


def test_compare_ranks_by_the_score_that_its_models_name():
    settings = {"outer": (np.arange(40), np.arange(40, 80)), "n_iter": 0, "baselines": False}
    runs = tv.compare([tv.QuantileSVR(tau=0.9), tv.EpsilonSVR()], X, Y, **settings).runs
    found = tv.Regressor(tv.EpsilonSVR()).fit(X[:40], Y[:40]).predict(X[40:])
    expected = mean_pinball_loss(Y[40:], found, alpha=0.9)
    assert runs["mean_pinball_loss"].iloc[1] == pytest.approx(expected)
    both = {"low": tv.QuantileSVR(tau=0.1), "high": tv.QuantileSVR(tau=0.9)}
    with pytest.raises(ValueError, match="name different scores"):
        tv.compare(both, X, Y, **settings)


def test_the_command_tunes_by_the_score_that_its_model_names(tmp_path, capsys):
    np.savez(tmp_path / "rows.npz", X=X, y=Y)
    words = ["--set", "tau=0.9", "--search", "--n-iter", "2", "--jobs", "1"]
    assert main(["fit", "QuantileSVR", str(tmp_path / "rows.npz"), *words]) == 0
    assert "Cross-validated mean pinball loss: 0." in capsys.readouterr().out


@pytest.mark.parametrize("model", [tv.EpsilonSVR(), tv.NuSVR(), tv.QuantileSVR(tau=0.9)], ids=repr)
def test_default_weights_that_do_not_suit_the_targets_get_a_warning_that_search_mends(model):
    regressor = tv.Regressor(model, kernel="rbf")
    with pytest.warns(tv.TwinviewWarning, match="explains only.*spread near 1, not 50"):
        regressor.fit(X, 50 * Y)
    with collected_warnings() as notes:
        regressor.fit(X, Y + 2000)
        tv.Search(regressor, n_iter=1, cv=2).fit(X, 50 * Y)
    assert notes == []


def test_default_weights_that_interpolate_small_targets_get_a_warning():
    with pytest.warns(tv.TwinviewWarning, match="fitted their noise.*not 0.0001"):
        tv.Regressor(tv.NuSVR(), kernel="rbf", gamma=2).fit(X, Y / 1e4)


def test_a_weak_regression_gets_a_warning_if_it_has_a_known_cause_or_explains_nothing():
    uneven = np.c_[X, 1000 * np.random.default_rng(1).normal(size=80)]
    with pytest.warns(tv.TwinviewWarning, match="explains only.*scale='standard'"):
        tv.Regressor(tv.EpsilonSVR(), kernel="rbf").fit(uneven, Y)
    with pytest.warns(tv.TwinviewWarning, match="explains only 0%"):
        tv.Regressor(tv.TSVR(ridge=1e5, C=1e-3)).fit(X, Y)
    noisy = Y + 2 * np.random.default_rng(2).normal(size=80)
    with collected_warnings() as notes:
        assert tv.Regressor(tv.EpsilonSVR()).fit(X, noisy).score(X, noisy) < 0.5
    assert notes == []
