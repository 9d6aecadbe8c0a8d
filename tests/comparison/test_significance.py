import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import make_scorer

from twinview import compare
from twinview.comparison.statistics import aggregate, corrected_t, holm, mean_ranks, paired_tests
from twinview.estimators.tuning.metrics import ACCURACY

DIFFERENCES = np.array([1.0, 3.0, -1.0, 2.0, 5.0])


def runs_of(scores):
    sizes = {"labeled": 20, "unlabeled": 60, "tested": 20, "outputs": None}
    return pd.DataFrame(
        {"task": task, "method": method, "repeat": repeat, "accuracy": value, **sizes}
        for (task, method), values in scores.items()
        for repeat, value in enumerate(values)
    )


def test_without_overlap_the_correction_is_students_test():
    plain = stats.ttest_1samp(DIFFERENCES, 0)
    assert corrected_t(DIFFERENCES, 1e12, 1) == pytest.approx((plain.statistic, plain.pvalue))


def test_overlap_widens_the_variance_by_the_ratio_of_test_to_training_rows():
    # Mean 2 and variance 5, so t = 2 / sqrt((1/5 + 20/80) * 5) = 4/3.
    runs = runs_of({("t", "a"): 80 + DIFFERENCES, ("t", "b"): [80] * 5})
    (line,) = paired_tests(runs.sample(frac=1, random_state=0), ACCURACY, "a").itertuples()
    assert (line.difference, line.t) == pytest.approx((2, 4 / 3))
    assert line.p == pytest.approx(2 * stats.t.sf(4 / 3, 4))


def test_equal_differences_are_not_taken_for_certainty():
    assert corrected_t(np.zeros(5), 320, 80)[1] == 1
    assert corrected_t(np.full(2, 1.25), 320, 80, step=1.25)[1] > 0.05
    assert corrected_t(np.full(10, 50.0), 320, 80, step=1.25)[1] < 0.001


class Column(ClassifierMixin, BaseEstimator):
    """Its decision values are one column of X."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, self.column]

    def predict(self, X):
        return (X[:, self.column] > 0).astype(int)


class Target(RegressorMixin, BaseEstimator):
    __init__, fit, predict = Column.__init__, Column.fit, Column.decision_function


def p_value(scoring, mistakes, n_rows=151, model=Column):
    """Five folds, in each of which one method misses so many rows of the rarer class."""
    folds = np.array_split(np.arange(n_rows), 5)
    y = np.concatenate([np.arange(len(fold)) < 8 for fold in folds]).astype(int)
    X = np.column_stack([2.0 * y - 1] * 2)
    for fold in folds:
        X[fold[:mistakes], 1] = -2
    outer = [(np.delete(np.arange(n_rows), fold), fold) for fold in folds]
    models = {"right": model(0), "wrong": model(1)}
    result = compare(models, X, y, outer=outer, scoring=scoring, baselines=False)
    (p,) = result.tests["p"]
    assert f"(p = {p:.3f})" in result.to_text() or p < 0.001
    return p


STEPPED = {
    **{name: name for name in ("accuracy", "balanced_accuracy", "f1", "roc_auc", "gmean")},
    "a cost": make_scorer(lambda y, found: 1e3 * np.mean(y != found), greater_is_better=False),
    "a function of the model": lambda model, X, y: 7 * model.score(X, y),
}
# With a variance of 1/5 of a squared step, t = 1 / sqrt((1/5 + 1/4) / 5) for each mistake.
ONE_MISTAKE = 10 / 3


@pytest.mark.parametrize("name", STEPPED)
def test_one_more_mistake_in_each_fold_is_weak_evidence_by_any_score(name):
    assert p_value(STEPPED[name], 1) == pytest.approx(2 * stats.t.sf(ONE_MISTAKE, 4), rel=0.1)


def test_a_regression_score_may_move_in_steps_too():
    close = make_scorer(lambda y, found: np.mean(np.abs(y - found) < 1.5))
    expected = 2 * stats.t.sf(ONE_MISTAKE, 4)
    assert p_value(close, 1, model=Target) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "roc_auc", "a cost"])
def test_more_mistakes_are_stronger_evidence_in_steps_of_the_scores_own_size(name):
    t = stats.t.isf(p_value(STEPPED[name], 4) / 2, 4)
    assert 3.4 * ONE_MISTAKE < t < 4.05 * ONE_MISTAKE


def test_scores_that_differ_by_rounding_are_equal():
    runs = runs_of({("t", "a"): [0.1 + 0.2] * 9, ("t", "b"): [0.3] * 9})
    assert paired_tests(runs, ACCURACY)["p"].tolist() == [1]


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.7, 0.6]).tolist() == [1, 1]


def test_tied_methods_share_a_rank():
    runs = runs_of(
        {
            ("s", "a"): [0.1, 0.2, 0.3],
            ("s", "b"): [0.3, 0.2, 0.1],
            ("t", "a"): [9, 9, 9],
            ("t", "b"): [1, 1, 1],
        }
    )
    assert mean_ranks(aggregate(runs, "accuracy")).to_dict() == {"a": 1.25, "b": 1.75}
