"""A non-convex fit ends at a local minimum, and a state settles in every entry."""

import runpy

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_digits
from support import ROOT, blobs

from twinview import SVM, TSVM, Classifier, RampTSVM, Search, SolveError, TwinviewWarning, compare

(X,), Y = blobs(widths=(3,), hidden=0)
J = np.column_stack([X, np.ones(len(X))])


def near(A, v):
    return cp.sum_squares(A @ v) / 2 + cp.sum_squares(v) / 10


def twin(term, constraints=lambda f, v: [], convex=near):
    class Mine(TSVM):
        nonconvex = True

        def primal(self, plane):
            (view,), (v,) = plane.views, plane.v
            objective = convex(view.A, v) + term(view.B @ v, v)
            return cp.Problem(cp.Minimize(objective), constraints(view.B @ v, v))

    return Classifier(Mine())


def planes(model):
    """Each plane's certificate, own rows, other rows and v."""
    for plane, f in zip(model.planes_, model.plane_values(X)[:, :, 0].T):
        own = plane.positive == Y
        yield plane.certificate, J[own], J[~own], np.linalg.lstsq(J, f, rcond=None)[0]


@pytest.mark.parametrize(
    "term",
    [
        lambda f, v: cp.sum(cp.pos(1 - cp.abs(f))),
        lambda f, v: cp.sum(cp.pos(1 - cp.square(f))),
        lambda f, v: cp.sum(cp.exp(-cp.square(f))),
        lambda f, v: -cp.norm(f),
    ],
)
def test_a_fit_leaves_zero_for_a_local_minimum_whose_numbers_agree(term):
    steps = np.random.default_rng(1).normal(size=(20, 4)) / 100
    for certificate, A, B, v in planes(twin(term).fit(X, Y)):
        points = map(cp.Constant, [v, 0 * v, *(v + steps)])
        value, at_zero, *others = [(near(A, x) + term(B @ x, x)).value for x in points]
        assert value < at_zero - 1 and min(others) > value - 1e-5 * abs(value)
        assert certificate.ok and certificate.local
        assert certificate.primal == pytest.approx(value) == certificate.history[-1]
        gap = (certificate.primal - certificate.dual) / abs(value)
        assert certificate.gap == pytest.approx(gap, abs=1e-11)


def test_a_constraint_that_excludes_zero_gives_the_least_eigenvalue():
    model = twin(lambda f, v: 0, lambda f, v: [cp.sum_squares(f) >= 1]).fit(X, Y)
    for certificate, A, B, _ in planes(model):
        values = np.linalg.eigvals(np.linalg.solve(B.T @ B, A.T @ A / 2 + np.eye(4) / 10))
        assert certificate.ok and certificate.primal == pytest.approx(values.real.min(), rel=1e-5)


def test_a_descent_without_end_from_zero_is_an_error():
    with pytest.raises(SolveError, match="unbounded"):
        twin(lambda f, v: -cp.norm1(f), convex=lambda A, v: cp.norm1(v) / 100).fit(X, Y)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (lambda f, v: 100 * v[0] * v[1], r"v\[0\] \* v\[1\].*update_state"),
        (lambda f, v: v[0] / (1 + cp.exp(v[1])), r"/ \(1 \+ exp.*one affine expression"),
        (lambda f, v: cp.sum(cp.sign(f)), r"sign\(B @ v\).*convex minus convex"),
        (lambda f, v: -cp.norm_inf(f), r"norm_inf\(B @ v\).*cp.max"),
    ],
)
def test_a_term_without_a_majoriser_is_named_with_what_would_work(term, message):
    with pytest.raises(SolveError, match=message) as caught:
        twin(term).fit(X, Y)
    assert "nonconvex = True" not in str(caught.value)


def test_reweighted_squares_reach_the_least_absolute_deviations():
    class Reweighted(SVM):
        def primal(self, data):
            loss = data.state("s", np.ones(len(X))) @ cp.square(data.y - data.outputs[0])
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + loss))

        def update_state(self, data):
            return {"s": 1 / np.maximum(abs((data.y - data.outputs[0]).value), 1e-6)}

    v = cp.Variable(4)
    cp.Problem(cp.Minimize(cp.sum_squares(v[:3]) / 2 + cp.norm1(Y - J @ v))).solve(cp.CLARABEL)
    model = Classifier(Reweighted()).fit(X, Y)
    assert model.certificate_.ok
    assert model.decision_function(X) == pytest.approx(J @ v.value, abs=1e-4)


def test_a_large_entry_of_a_state_does_not_hide_a_small_one():
    class Halfway(SVM):
        def primal(self, data):
            loss = cp.sum(cp.pos(1 - cp.multiply(data.y, data.outputs[0])))
            C = data.state("s", [1e6, 1.0])[1]
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + C * loss))

        def update_state(self, data):
            return {"s": (data.state("s", 0).value + np.array([1e6, 0.1])) / 2}

    found, expected = (Classifier(each).fit(X, Y) for each in (Halfway(), SVM(C=0.1)))
    assert found.certificate_.primal == pytest.approx(expected.certificate_.primal, rel=1e-4)


def test_a_matrix_machine_ends_where_each_factor_is_optimal_for_the_other():
    images, digit = load_digits(return_X_y=True)
    rows = np.flatnonzero(np.isin(digit, (3, 8)))[:100]
    images, y = images[rows] / 16, np.where(digit[rows] == 8, 1, -1)
    machine = runpy.run_path(str(ROOT / "examples" / "matrix_machine.py"))["LowRankSVM"]
    model = Classifier(machine(C=0.5)).fit(images, y)
    certificate, W = model.certificate_, model.coef_.reshape(8, 8)
    assert certificate.ok and certificate.local and np.linalg.matrix_rank(W, tol=1e-6) == 2
    assert np.diff(model.history_).max() < 1e-6 * certificate.primal < -np.diff(model.history_)[0]
    hinges = np.maximum(1 - y * model.decision_function(images), 0)
    assert certificate.primal == pytest.approx(np.sum(W**2) / 2 + 0.5 * hinges.sum())

    U, _, Vt = np.linalg.svd(W)
    for free in (cp.Variable((8, 2)) @ Vt[:2], U[:, :2] @ cp.Variable((2, 8))):
        f = images @ cp.vec(free, order="C") + cp.Variable()
        objective = cp.sum_squares(free) / 2 + 0.5 * cp.sum(cp.pos(1 - cp.multiply(y, f)))
        best = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
        assert certificate.primal == pytest.approx(best, rel=1e-5)


class Coordinates(SVM):
    """Least squares, with one entry of w free in each round, in the given order."""

    order: tuple = (0, 1, 2)

    def primal(self, data):
        (w,), turn = data.w, int(data.state("turn", 0).value)
        held = np.arange(3) != self.order[turn]
        objective = cp.sum_squares(w) + cp.sum_squares(data.y - data.outputs[0])
        fixed = w[held] == data.state("w", np.zeros(3)).value[held]
        return cp.Problem(cp.Minimize(objective), [fixed])

    def update_state(self, data):
        return {"w": data.w[0].value, "turn": (data.state("turn", 0).value + 1) % len(self.order)}


@pytest.mark.parametrize("nonconvex", [False, True])
def test_blocks_that_gain_nothing_do_not_end_a_cycle(nonconvex):
    formulation = type("Blocks", (Coordinates,), {"nonconvex": nonconvex})(order=(0, 0, 0, 1, 2))
    v = np.linalg.solve(J.T @ J + np.diag([1, 1, 1, 0]), J.T @ Y)
    certificate = Classifier(formulation).fit(X, Y).certificate_
    assert certificate.ok
    assert certificate.primal == pytest.approx(v[:3] @ v[:3] + np.sum((Y - J @ v) ** 2), rel=1e-5)


@pytest.mark.parametrize("rate", [0.5, -0.5])
def test_a_state_reaches_its_fixed_point_under_a_flat_objective(rate):
    class Drifting(SVM):
        def primal(self, data):
            data.state("s", 2.0), data.state("noise", 1.0)
            return super().primal(data)

        def update_state(self, data):
            s, noise = (data.state(name, 0).value for name in ("s", "noise"))
            return {"s": 1 + rate * (s - 1), "noise": 1.0 if noise > 1 else 1 + 1e-12}

    model = Classifier(Drifting()).fit(X, Y)
    assert model.certificate_.ok and model.planes_[0].state["s"] == pytest.approx(1, abs=2e-5)


def test_a_fit_may_use_every_round_that_it_is_allowed():
    rounds = len(Classifier(Coordinates()).fit(X, Y).history_)
    assert Classifier(Coordinates(), max_rounds=rounds).fit(X, Y).certificate_.ok
    with pytest.warns(TwinviewWarning, match=f"after {rounds - 1} rounds.*max_rounds"):
        assert (
            len(Classifier(Coordinates(), max_rounds=rounds - 1).fit(X, Y).history_) == rounds - 1
        )


def test_the_limit_on_rounds_holds_for_a_non_convex_model_in_a_search():
    with pytest.warns(TwinviewWarning) as caught:
        search = Search(Classifier(RampTSVM()), {"max_rounds": [1]}, cv=2).fit(X, Y)
    assert any("max_rounds" in str(each.message) for each in caught)
    assert len(search.best_estimator_.history_) == 1
    with pytest.raises(ValueError, match="max_rounds must be a whole number of at least 1"):
        Classifier(RampTSVM(), max_rounds=0).fit(X, Y)


def test_a_report_marks_the_local_gaps(tmp_path):
    models = {"ramp": RampTSVM(), "plain": TSVM()}
    compare(models, {"blobs": (X, Y)}, repeats=1, n_iter=1, out=tmp_path)
    lines = (tmp_path / "table.md").read_text().splitlines()
    marked = [line for line in lines if "(local)" in line]
    assert marked and all("ramp" in line and "plain" not in line for line in marked)
    assert any("The gap is local for ramp:" in line for line in lines)
