"""Optima and refusals at the edge of what a primal allows."""

import cvxpy as cp
import numpy as np
import pytest
from random_models import outcome

from twinview import (
    SVDD,
    NoveltyDetector,
    OneClassFormulation,
    RegressionFormulation,
    Regressor,
    SolveError,
)

X = np.random.default_rng(1).normal(size=(100, 2))


class Huber(RegressionFormulation):
    def primal(self, d):
        loss = cp.sum(cp.huber(d.y - d.outputs[0], 0.3))
        return cp.Problem(cp.Minimize(cp.sum_squares(d.w[0]) / 2 + loss))


class Sphere(SVDD):
    C: float = 2.0
    push: float = 0.2

    def primal(self, d):
        (view,), (c,) = d.views, d.w
        R2, far = cp.Variable(name="R2", nonneg=True), view.squared_distances(view.X, c)
        loss = self.C * cp.mean(cp.pos(far - R2)) - self.push * cp.sum(far) / len(X)
        return cp.Problem(cp.Minimize(R2 + loss))


@pytest.mark.parametrize("target", [5.0, -0.1, 12345.678])
def test_constant_targets_are_certified(target):
    model = Regressor(Huber()).fit(X, np.full(len(X), target))
    assert model.certificate_.ok
    np.testing.assert_allclose(model.predict(X), target, rtol=1e-13)


@pytest.mark.parametrize(
    ("weights", "cause"), [({"C": 0.5}, "radius costs more"), ({"push": 1.5}, "outweigh")]
)
def test_the_refusal_of_a_sphere_names_its_cause(weights, cause):
    with pytest.raises(SolveError, match=f"squared_distances.*{cause}"):
        NoveltyDetector(Sphere(**weights), kernel="linear").fit(X)


@pytest.mark.parametrize(("seed", "task"), [(33, "novelty"), (109, "novelty"), (145, "novelty")])
def test_an_optimum_without_an_active_loss_is_certified(seed, task):
    assert outcome(seed, task) == "certified"


@pytest.mark.parametrize("solver", ["auto", "fast"])
@pytest.mark.parametrize(
    ("estimator", "family"),
    [(Regressor, RegressionFormulation), (NoveltyDetector, OneClassFormulation)],
)
def test_an_infeasible_fit_without_classes_gets_no_advice_on_them(estimator, family, solver):
    class Tube(family):
        def primal(self, d):
            inside = cp.abs(d.outputs[0] - np.arange(len(X)) % 2) <= 0.1
            return cp.Problem(cp.Minimize(cp.sum_squares(d.w[0])), [inside])

    with pytest.raises(SolveError, match="No plane satisfies") as error:
        estimator(Tube(), kernel="linear", solver=solver).fit(X, X[:, 0])
    assert "margin" not in str(error.value) and "classes" not in str(error.value)
