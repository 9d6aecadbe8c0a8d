"""Weights, groups and samplers in a search, beside scikit-learn's own."""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import Pipeline
from sklearn import clone, config_context
from sklearn.datasets import make_classification
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler

from twinview import LSTSVM, Classifier, Search, compare

X, y = make_classification(60, 4, weights=[0.7], flip_y=0.2, random_state=0)
WEIGHTS = np.random.default_rng(0).exponential(size=60)
MODEL = Classifier(LSTSVM(), kernel="rbf")
SAMPLED = Pipeline([("s", StandardScaler()), ("smote", SMOTE(random_state=0)), ("m", MODEL)])


def searched(kind, model, grid, scoring, **weights):
    return kind(model, grid, cv=StratifiedKFold(2), scoring=scoring).fit(X, y, **weights)


def assert_same(ours, theirs):
    key = "mean_test_score"
    assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key])
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X))


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "roc_auc"])
def test_held_out_rows_count_by_their_weights(scoring):
    grid = {"gamma": [0.1, 3]}
    # Before scikit-learn 1.7, only routing gives the weights to GridSearchCV's scorer.
    with config_context(enable_metadata_routing=True):
        model = clone(MODEL).set_fit_request(sample_weight=True)
        scorer = get_scorer(scoring).set_score_request(sample_weight=True)
        theirs = searched(GridSearchCV, model, grid, scorer, sample_weight=WEIGHTS)
    assert_same(searched(Search, MODEL, grid, scoring, sample_weight=WEIGHTS), theirs)


def test_a_scorer_that_takes_no_weights_is_warned_of():
    search = Search(MODEL, {"gamma": [1]}, cv=2, scoring=lambda model, X, y: model.score(X, y))
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        search.fit(X, y, sample_weight=WEIGHTS)


@pytest.mark.parametrize("weights", [WEIGHTS, np.ones(60), 1 + 9 * y])
def test_weights_are_not_taken_for_groups(weights):
    with pytest.raises(ValueError, match="sample_weight="):
        Search(MODEL, {"gamma": [1]}).fit(X, y, weights)


@pytest.mark.filterwarnings("ignore:LSTSVM collapsed")  # in one of GridSearchCV's folds
@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
def test_a_sampler_changes_only_the_training_rows(scoring):
    grid = {"m__gamma": [0.1, 3], "smote": ["passthrough", SMOTE(k_neighbors=2, random_state=0)]}
    assert_same(*(searched(kind, SAMPLED, grid, scoring) for kind in (Search, GridSearchCV)))


def test_a_sampler_refuses_rows_without_labels():
    with pytest.raises(ValueError, match="sampler cannot take unlabelled"):
        Search(SAMPLED).fit(X, np.where(np.arange(60) < 50, y, np.nan))


def test_compare_tunes_a_pipeline_with_a_sampler():
    result = compare([SAMPLED], X, y, repeats=1, n_iter=2, cv=2, baselines=False)
    assert result.runs[["error", "candidates", "certified"]].to_numpy().tolist() == [["", 2, True]]
