"""A search gives each candidate plain numbers, and the score that it would have alone."""

import numbers

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV

from twinview import Classifier, LabeledKFold, MarginFormulation, Search, weight

X, Y = make_classification(90, 5, weights=[0.6], flip_y=0.05, class_sep=1.2, random_state=1)
FOLDS = LabeledKFold(3)


def hinge(data):
    return cp.pos(1 - cp.multiply(data.y, data.outputs[0]))


def problem(data, loss, constraints=()):
    return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + loss), list(constraints))


class Base(MarginFormulation):
    a: float = weight(1.0)


class NumPyCosts(Base):
    def primal(self, data):
        mask, s = (data.y.value > 0) * 1.0, np.ones(data.n_labelled)
        return problem(data, (1 + (self.a - 1) * mask * s) @ hinge(data))


class Truthy(Base):
    def primal(self, data):
        loss = cp.sum(hinge(data)) if 1 - self.a else cp.sum_squares(hinge(data))
        return problem(data, self.a * loss)


class Typed(Base):
    def primal(self, data):
        assert type(self.a) is float and isinstance(self.a, numbers.Real)
        return problem(data, self.a * cp.sum(hinge(data)))


class InnerScalar(Base):
    def primal(self, data):
        return problem(data, cp.sum(cp.huber(hinge(data), self.a / 8)))


class SlacksThatSwap(Base):
    """The two trees have the same atoms, and differ only in which variable is which."""

    def primal(self, data):
        xi, other = (cp.Variable(data.n_labelled, nonneg=True) for _ in range(2))
        cheap, dear = (xi, other) if self.a > 1 else (other, xi)
        return problem(data, cp.sum(cheap) / 100 + cp.sum(dear), [xi >= hinge(data)])


class SignThatChanges(Base):
    def primal(self, data):
        pull = data.y @ data.outputs[0] / data.n_labelled
        return problem(data, cp.sum(hinge(data)) + (self.a - 1) * pull)


def held_out_loss(model, X, y):
    return -np.mean((model.decision_function(X) - (2 * y - 1)) ** 2)


def scores(search, y=Y):
    return search.fit(X, y).cv_results_["mean_test_score"]


@pytest.mark.parametrize(
    "kind", [NumPyCosts, Truthy, Typed, InnerScalar, SlacksThatSwap, SignThatChanges]
)
def test_a_search_scores_as_grid_search_does(kind):
    model, grid = Classifier(kind(), tol=1e-8), {"formulation__a": [0.5, 1.0, 2.0, 8.0]}
    ours = scores(Search(model, grid, cv=FOLDS, scoring=held_out_loss))
    theirs = scores(GridSearchCV(model, grid, cv=FOLDS, scoring=held_out_loss))
    assert np.ptp(theirs) > 1e-2
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)


class Mixed(Base):
    def primal(self, data):
        (view,), (w,), (b,) = data.views, data.w, data.b
        return problem(data, cp.sum(hinge(data)) + (1 - self.a) * cp.sum_squares(view.U @ w + b))


def test_the_rows_that_one_candidate_needed_do_not_change_the_next():
    y = np.where(np.arange(len(Y)) < 30, Y, np.nan)
    model = Classifier(Mixed(), kernel="rbf")
    alone, after = (
        scores(Search(model, {"formulation__a": grid}, cv=FOLDS, scoring=held_out_loss), y)[-1]
        for grid in ([1.0], [0.5, 1.0])
    )
    assert after == pytest.approx(alone, rel=1e-6)
