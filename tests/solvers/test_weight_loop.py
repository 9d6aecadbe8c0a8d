"""The outer loop on kernel weights, against plain cvxpy on features that the tests compute."""

from dataclasses import replace
from typing import ClassVar

import cvxpy as cp
import numpy as np
import pytest
from random_kernel_weights import WEIGHTS, outcome
from sklearn.metrics.pairwise import rbf_kernel

from twinview import (
    Classifier,
    LpMKL,
    MarginFormulation,
    NoveltyDetector,
    OneClassFormulation,
    RegressionFormulation,
    Regressor,
    SimpleMKL,
    TwinFormulation,
    load,
    save,
)
from twinview.geometry.kernels import Kernel
from twinview.solvers.routes import kernel_weights as loop

RNG, GAMMA = np.random.default_rng(0), 0.5
X = RNG.normal(size=(30, 4))
TARGETS = X[:, 0] ** 2 + X[:, 1]
Y = np.where(TARGETS > 0.7, 1, -1)
SETTINGS = {"kernel": "rbf", "gamma": GAMMA, "views": [[0], [1], [2], [3]]}
CHAIN = np.diff(np.eye(30), axis=0)


def features(kernel):
    if kernel == "linear":
        return [X[:, [k]] for k in range(4)]
    pairs = [np.linalg.eigh(rbf_kernel(X[:, [k]], gamma=GAMMA)) for k in range(4)]
    return [axes[:, values > 1e-12] * np.sqrt(values[values > 1e-12]) for values, axes in pairs]


# Of the margins y f, each view's outputs, and the vectors.
LOSSES = {
    "hinge": lambda t, f, w: cp.sum(cp.pos(1 - t)),
    "logistic": lambda t, f, w: cp.sum(cp.logistic(-t)),
    "squares": lambda t, f, w: cp.sum_squares(1 - t),
    "norm": lambda t, f, w: cp.norm(cp.pos(1 - t)),
    "ridge": lambda t, f, w: cp.sum(cp.pos(1 - t)) + cp.sum_squares(w[0]) / 4,
    "coupled": lambda t, f, w: cp.sum(cp.pos(1 - t)) + cp.sum_squares(f[0] - f[1]) / 50,
    "smooth": lambda t, f, w: cp.sum(cp.square(cp.pos(1 - t))) + cp.sum_squares(CHAIN @ sum(f)) / 9,
}


def learning(vectors, rest, weights="simplex"):
    mu = cp.Variable(len(vectors), nonneg=True)
    own, constraints = WEIGHTS[weights](mu)
    size = sum(cp.quad_over_lin(w, mu[k]) for k, w in enumerate(vectors))
    return cp.Problem(cp.Minimize(size / 2 + rest + own), constraints), mu


def reference(rest, weights="simplex", kernel="rbf", with_bias=False):
    """`rest` takes each view's outputs, the vectors, and the bias."""
    matrices = [np.c_[Phi, np.ones(30)] if with_bias else Phi for Phi in features(kernel)]
    w = [cp.Variable(Phi.shape[1]) for Phi in matrices]
    f = [Phi @ each for Phi, each in zip(matrices, w)]
    problem, mu = learning(w, rest(f, w, cp.Variable()), weights)
    with np.errstate(divide="ignore"):  # cvxpy evaluates |w|^2 / mu at mu = 0
        problem.solve("CLARABEL", max_step_fraction=0.9, use_quad_obj=False)
    return problem.solution.opt_val, mu.value


def check(certificate, weights, expected):
    assert certificate.ok and not certificate.local and certificate.route == "kernel weights"
    assert certificate.primal == pytest.approx(expected[0], rel=2e-6)
    assert weights == pytest.approx(expected[1], abs=3e-3)


class Additive:
    multi_view: ClassVar[bool] = True
    additive: ClassVar[bool] = True


def outputs(data):
    return [view.X @ w for view, w in zip(data.views, data.w)]


@pytest.mark.parametrize(
    ("loss", "weights", "kernel"),
    [("hinge", each, "rbf") for each in WEIGHTS]
    + [(each, "simplex", "rbf") for each in LOSSES if each != "hinge"]
    + [("hinge", "simplex", "linear"), ("logistic", "price", "linear")],
)
def test_any_loss_learns_any_convex_weights(loss, weights, kernel):
    def rest(f, w, b):
        return 2 * LOSSES[loss](cp.multiply(Y, sum(f) + b), f, w)

    class Typed(Additive, MarginFormulation):
        def primal(self, data):
            return learning(data.w, rest(outputs(data), data.w, data.b[0]), weights)[0]

    model = Classifier(Typed(), **SETTINGS | {"kernel": kernel}).fit(X, Y)
    check(model.certificate_, model.kernel_weights_, reference(rest, weights, kernel))


@pytest.mark.parametrize(
    ("estimator", "family", "rest"),
    [
        (
            Regressor,
            RegressionFormulation,
            lambda f, w, b, y=TARGETS: cp.sum(cp.pos(cp.abs(y - sum(f) - b) - 0.1)),
        ),
        (NoveltyDetector, OneClassFormulation, lambda f, w, b: b + cp.sum(cp.pos(-sum(f) - b)) / 9),
    ],
)
def test_other_tasks_learn_kernel_weights(estimator, family, rest):
    class Typed(Additive, family):
        def primal(self, data):
            targets = [data.y] if estimator is Regressor else []
            return learning(data.w, rest(outputs(data), data.w, data.b[0], *targets))[0]

    model = estimator(Typed(), **SETTINGS).fit(X, TARGETS)
    check(model.certificate_, model.kernel_weights_, reference(rest))


def test_each_twin_plane_has_its_own_weights():
    def rest(near, far):
        return cp.sum_squares(near) / 2 + cp.sum(cp.pos(1 + far))

    class Twin(TwinFormulation):
        multi_view: ClassVar[bool] = True

        def primal(self, plane):
            near = sum(view.A @ v for view, v in zip(plane.views, plane.v))
            far = sum(view.B @ v for view, v in zip(plane.views, plane.v))
            return learning(plane.v, rest(near, far))[0]

        def decision_rule(self, planes):
            return abs(sum(planes[1].f)) - abs(sum(planes[0].f))

    model = Classifier(Twin(), **SETTINGS).fit(X, Y)
    assert model.kernel_weights_.shape == (2, 4)
    for plane, weights in zip(model.planes_, model.kernel_weights_):
        own = plane.positive == Y
        expected = reference(lambda f, *_, own=own: rest(sum(f)[own], sum(f)[~own]), with_bias=True)
        check(plane.certificate, weights, expected)


@pytest.mark.parametrize("p", [1, 1.5])
def test_lpmkl_with_an_edited_margin_takes_the_same_loop(p):
    class Edited(LpMKL):
        def primal(self, data):
            problem = super().primal(data)
            f = sum(outputs(data)) + data.b[0]
            more = cp.sum(cp.pos(0.9 - cp.multiply(data.y, f)))
            return cp.Problem(cp.Minimize(problem.objective.expr + more))

    fast, conic = (
        Classifier(Edited(p, C=1), solver=s, **SETTINGS).fit(X, Y) for s in ("auto", "clarabel")
    )
    expected = conic.certificate_.primal, conic.kernel_weights_
    check(fast.certificate_, fast.kernel_weights_, expected)


def test_lpmkl_offers_the_multipliers_of_its_written_dual():
    fast, written = (
        Classifier(LpMKL(), solver=s, tol=1e-9, **SETTINGS).fit(X, Y).planes_[0].multipliers
        for s in ("auto", "clarabel")
    )
    for name in ("alpha", "z", "r_1", "r_4"):
        assert np.shape(fast[name]) == np.shape(written[name])
        assert fast[name] == pytest.approx(written[name], abs=2e-3)


def test_weights_that_are_not_optimal_are_not_certified(monkeypatch):
    """The route claims a gap of zero at its first weights, with slopes that are too small."""
    iterates = loop._iterates

    def first_only(*arguments):
        step, at, bounding, _ = next(iterates(*arguments))
        yield step, replace(at, gradients=[g / 2 for g in at.gradients]), bounding, 0.0

    monkeypatch.setattr(loop, "_iterates", first_only)
    with pytest.warns(Warning, match="not be optimal"):
        model = Classifier(SimpleMKL(), solver="fast", **SETTINGS).fit(X, Y)
    assert not model.certificate_.ok


def test_a_kernel_that_is_off_is_neither_computed_nor_saved(tmp_path, monkeypatch):
    model = Classifier(SimpleMKL(C=0.3), **SETTINGS).fit(X, Y)
    _, mu = reference(lambda f, w, b: 0.3 * cp.sum(cp.pos(1 - cp.multiply(Y, sum(f) + b))))
    kept = np.flatnonzero(mu > 1e-5).tolist()
    assert len(kept) < 4 and np.flatnonzero(model.kernel_weights_).tolist() == kept
    computed, gram = [], Kernel.gram
    monkeypatch.setattr(Kernel, "gram", lambda k, *a: computed.append(k.source) or gram(k, *a))
    values = model.decision_function(X)
    assert computed == kept
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert [k for k, basis in enumerate(loaded._predictor.bases) if len(basis)] == kept
    assert np.array_equal(loaded.decision_function(X), values)
    assert np.array_equal(loaded.kernel_weights_, model.kernel_weights_)


@pytest.mark.filterwarnings("ignore:.*(collapsed|nearly the identity)")
@pytest.mark.parametrize("seed", range(6))
def test_random_formulations_with_kernel_weights_match_cvxpy(seed):
    assert outcome(seed) == "certified"


def test_the_loop_converges_on_tall_data_where_sweeps_alone_do_not():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=8000)
    views = [rng.normal(size=(8000, 20)) + 0.56 * y[:, None] for _ in range(2)]
    certificate = Classifier(SimpleMKL(), solver="fast").fit(views, y).certificate_
    assert certificate.ok
    assert certificate.route == "kernel weights"
