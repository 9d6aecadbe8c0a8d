"""`dualize` states the typed problem: with data, and where a symbol would change the primal."""

import numbers

import cvxpy as cp
import numpy as np
import pytest
from derivations import assert_strong_duality, optimum, printed_of, printed_optimum
from sklearn.svm import SVC

from twinview import SVM, TSVM, Classifier, Dual, LapSVM, MarginFormulation, dualize, verify

rng = np.random.default_rng(0)
y = np.repeat([1, -1], 15)
X = rng.normal(size=(30, 4)) + 0.5 * y[:, None]
s = rng.uniform(0.2, 2, 30)


def svm(data, costs, extra=0):
    (view,), (w,), (b,) = data.views, data.w, data.b
    hinge = cp.pos(1 - cp.multiply(data.y, view.X @ w + b))
    return cp.Problem(
        cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.multiply(costs, hinge)) + extra)
    )


def by_libsvm(costs, K=X @ X.T):
    fit = SVC(kernel="precomputed", tol=1e-9).fit(K, y, sample_weight=costs * np.ones(30))
    alpha, rows = fit.dual_coef_[0], fit.support_
    return pytest.approx(np.abs(alpha).sum() - alpha @ K[np.ix_(rows, rows)] @ alpha / 2, rel=1e-5)


class Costs(MarginFormulation):
    C: float = 2.0

    def costs(self, data):
        return self.C * data.row_data("s").X.value * data.weights.value

    def primal(self, data):
        return svm(data, self.costs(data))


class Typed(Costs):
    def costs(self, data):
        return self.C if isinstance(self.C, numbers.Real) else 2 * self.C


class Branching(Costs):
    def costs(self, data):
        return self.C if 1 - self.C else 3.0


@pytest.mark.parametrize(("model", "costs"), [(Costs(), 2 * s), (Typed(), 2), (Branching(), 2)])
def test_a_symbol_that_would_change_the_primal_stays_a_number(model, costs):
    dual = dualize(Classifier(model), X, y, {"s": s})
    assert optimum(dual.problem) == by_libsvm(costs)
    assert printed_optimum(printed_of(dual))[0] == by_libsvm(costs)
    sampled = dualize(model)
    numeric = model.primal(sampled._worked[0].subproblem)
    assert printed_optimum(printed_of(sampled))[0] == pytest.approx(optimum(numeric), rel=1e-6)
    assert "derived for C = 2" in sampled.text()


@pytest.mark.parametrize("summed", [False, True])
def test_verify_fails_the_dual_that_an_inner_product_of_the_costs_would_give(summed):
    class Written(Costs):
        def dual(self, data):
            alpha, costs = cp.Variable(data.n_labelled, name="alpha"), self.costs(data)
            normal, balance = data.views[0].X.T @ cp.multiply(data.y, alpha), data.y @ alpha == 0
            goal = cp.Maximize(cp.sum(alpha) - cp.sum_squares(normal) / 2)
            limits = [alpha >= 0, alpha <= (costs.sum() if summed else costs), balance]
            return Dual(cp.Problem(goal, limits), {data.w[0]: normal, data.b[0]: balance})

    report = verify(Written())
    assert [each.kind for each in report.findings] == ["missing constraint"] * summed
    assert report.ok != summed


@pytest.mark.parametrize("kernel", [False, True])
def test_the_dual_of_an_estimator_has_its_kernel_and_its_class_weights(kernel):
    model = Classifier(SVM(C=3), kernel="rbf", gamma=0.2, class_weight={1: 2, -1: 1})
    dual = dualize(model, X, y, kernel=kernel)
    expected = by_libsvm(np.where(y > 0, 6, 3), np.exp(-0.2 * ((X[:, None] - X) ** 2).sum(axis=2)))
    assert optimum(dual.problem) == expected
    assert printed_optimum(printed_of(dual))[0] == expected
    assert "α ≤ C e" in dual.text() and "C = 3" in dual.text()


def test_unlabelled_rows_enter_the_dual_as_they_enter_the_fit():
    model, labels = Classifier(LapSVM()), np.where(np.arange(30) % 3, y, np.nan)
    value = optimum(dualize(model, X, labels).problem)
    assert value == pytest.approx(model.fit(X, labels).certificate_.primal, rel=1e-5)


class Reshaped(MarginFormulation):
    def primal(self, data):
        return svm(data, 1, cp.normNuc(cp.reshape(data.w[0], (2, 2), "F")))


class Surface(MarginFormulation):
    def primal(self, data):
        (view,), (w,) = data.views, data.w
        W = cp.Variable((view.size, view.size), name="W")
        return svm(data, 1, cp.sum_squares(view.X @ W - view.X) + cp.norm1(cp.diag(W) - w))


@pytest.mark.parametrize("model", [Reshaped(), Surface()])
def test_a_primal_that_does_not_suit_the_sample_is_dualized_from_data(model):
    with pytest.raises((ValueError, MemoryError), match=r"call dualize\(model, X, y\)"):
        dualize(model)
    dual = dualize(model, X, y)
    expected = optimum(model.primal(dual._worked[0].subproblem))
    assert optimum(dual.problem) == pytest.approx(expected, rel=1e-6)


def test_data_that_gives_no_single_problem_is_refused():
    with pytest.raises(ValueError, match="3 separate problems"):
        dualize(TSVM(), X, np.arange(30) % 3)
    with pytest.raises(ValueError, match="without X"):
        dualize(TSVM(), y=y)
    assert dualize(problem=TSVM()).text() == dualize(Classifier(TSVM())).text()


def test_a_logistic_loss_may_have_a_cost_of_zero():
    w, costs = cp.Variable(4, name="w"), np.r_[0, s[1:]]
    primal = cp.Problem(cp.Minimize(cp.sum_squares(w) + costs @ cp.logistic(-(y * X.T).T @ w)))
    assert dualize(primal).problem.solve(cp.CLARABEL) == pytest.approx(optimum(primal), rel=1e-6)


@pytest.mark.parametrize(
    "ball",
    [
        lambda w, r: cp.sum_squares(w) <= r,
        lambda w, r: r / 2 >= 0.5 * cp.sum_squares(w),
        lambda w, r: cp.norm(w) ** 2 / r <= 1,
    ],
)
def test_a_bound_on_a_squared_length_has_the_dual_of_a_ball(ball):
    w, r = cp.Variable(4, name="w"), cp.Parameter(name="r", pos=True, value=0.25)
    dual = assert_strong_duality(cp.Problem(cp.Minimize(X[0] @ w), [ball(w, r)]))
    assert optimum(dual.problem) == pytest.approx(-0.5 * np.linalg.norm(X[0]), rel=1e-6)
    assert not dual.conic and "‖z_1‖ ≤ z_2" in dual.text() and "√r" in dual.text()
