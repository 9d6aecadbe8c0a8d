"""Inside `Search` and `compare`, a pipeline gets what `GridSearchCV` would give it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import KernelPCA
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KernelCenterer,
    OneHotEncoder,
    StandardScaler,
)
from sklearn.svm import SVC

from twinview import LSSVM, Classifier, MvLSSVM, Search, compare

X, y = make_classification(60, 4, flip_y=0.1, random_state=0)
RNG = np.random.default_rng(0)
WORDS = [[f"w{k}" for k in RNG.integers(3 * c, 9 + 3 * c, RNG.integers(2, 6))] for c in y]
TEXTS = [" ".join(each) for each in WORDS]
FRAME = pd.DataFrame(
    {
        "a": X[:, 0],
        "gaps": np.where(np.arange(60) % 7, X[:, 1], np.nan),
        "count": pd.array((X[:, 2] * 3).astype(int), dtype="Int64"),
        "kind": pd.Categorical(np.where(X[:, 3] > 0, "up", "down")),
        "town": [f"t{k}" for k in RNG.integers(0, 12, 60)],
        "text": TEXTS,
    },
    index=RNG.permutation(60),
)
CV = ShuffleSplit(2, test_size=0.3, random_state=0)  # whose training rows are in no order
GRID = {"model__formulation__C": [0.1, 10]}


class AgainstTrainingRows(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.rows_ = X
        return self

    def transform(self, X):
        return rbf_kernel(X, self.rows_)


class LeaveOneOutEncoder(TransformerMixin, BaseEstimator):
    """As with any target encoder, `fit_transform` is not `fit` followed by `transform`."""

    def fit_transform(self, X, y):
        self.labels_ = pd.Series(np.asarray(y)).groupby(np.asarray(X["town"])).agg(["sum", "size"])
        total, size = self.labels_.loc[X["town"]].to_numpy().T
        return np.c_[X["a"], (total - np.asarray(y)) / size]

    def transform(self, X):
        total, size = self.labels_.reindex(X["town"], fill_value=0).to_numpy().T
        return np.c_[X["a"], total / (size + 1)]


def piped(*steps, model=None, **options):
    model = model or Classifier(LSSVM(), **options)
    return Pipeline([*((f"s{k}", step) for k, step in enumerate(steps)), ("model", model)])


def by_name(*others):
    return make_column_transformer(
        (SimpleImputer(), ["a", "gaps", "count"]),
        (OneHotEncoder(sparse_output=False), make_column_selector(dtype_include="category")),
        *others,
    )


def only(kind):
    """A step that takes nothing but this type, and gives a matrix."""

    def convert(rows):
        assert type(rows) is kind
        return rows if sparse.issparse(rows) else np.reshape(np.asarray(rows), (len(rows), -1))

    return FunctionTransformer(convert)


VIEWS = Classifier(MvLSSVM(C=20, coupling=0.05), views=[["simpleimputer__a"], [1, 2, 3]])
CASES = {
    "frame": (piped(by_name((TfidfVectorizer(), "text"))), FRAME),
    "frame to named views": (piped(by_name().set_output(transform="pandas"), model=VIEWS), FRAME),
    "polars": (
        piped(
            make_column_transformer((StandardScaler(), ["a", "b"])).set_output(transform="polars"),
            views=[["standardscaler__b"]],
        ),
        pl.DataFrame(X, schema=list("abcd")),
    ),
    "target encoder": (piped(LeaveOneOutEncoder()), FRAME),
    "texts": (piped(TfidfVectorizer()), TEXTS),
    "series": (piped(TfidfVectorizer()), FRAME["text"]),
    "words": (piped(CountVectorizer(analyzer=list)), WORDS),
    "dicts": (piped(DictVectorizer()), FRAME[["a", "town"]].to_dict("records")),
    "mixed rows": (
        piped(make_column_transformer(("passthrough", [0]), (OneHotEncoder(), [1]))),
        FRAME[["a", "kind"]].to_numpy().tolist(),
    ),
    "images": (piped(only(np.ndarray)), X.reshape(60, 2, 2)),
    "list of images": (piped(only(list)), list(X.reshape(60, 2, 2))),
    "sparse": (piped(only(sparse.csr_array)), sparse.csr_array(X)),
    "kernel to features": (piped(KernelPCA(3, kernel="precomputed")), rbf_kernel(X)),
    "kernel to kernel": (piped(KernelCenterer(), kernel="precomputed"), rbf_kernel(X)),
    "features to kernel": (piped(AgainstTrainingRows(), kernel="precomputed"), X),
}


def mean_output(model, X, y):
    return np.mean(model.decision_function(X) * (2 * y - 1))


@pytest.mark.parametrize("name", CASES)
def test_a_search_has_the_scores_and_the_model_of_grid_search(name):
    model, rows = CASES[name]
    ours, theirs = (
        kind(model, GRID, cv=CV, scoring=mean_output).fit(rows, y)
        for kind in (Search, GridSearchCV)
    )
    key = "mean_test_score"
    assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key])
    assert ours.decision_function(rows) == pytest.approx(theirs.decision_function(rows))


@pytest.mark.parametrize("name", CASES)
def test_a_comparison_has_the_scores_of_cross_validation(name):
    model, rows = CASES[name]
    result = compare([(model, GRID)], rows, y, outer=CV, cv=2, metrics=mean_output, baselines=False)
    assert result.runs["candidates"].tolist() == [2, 2]
    for (_, run), fold in zip(result.runs.iterrows(), CV.split(X)):
        tuned = clone(model).set_params(**json.loads(run["params"]))
        expected = cross_val_score(tuned, rows, y, cv=[fold], scoring=mean_output)
        assert run["mean_output"] == pytest.approx(100 * expected[0])


def test_the_grid_may_supply_the_step_that_makes_numbers():
    grid = {"s0": [CountVectorizer(), TfidfVectorizer()]}
    ours, theirs = (
        kind(piped("passthrough"), grid, cv=CV).fit(TEXTS, y) for kind in (Search, GridSearchCV)
    )
    key = "mean_test_score"
    assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key])


def test_the_default_grid_and_weights_work_behind_a_kernel_step():
    weights = RNG.exponential(size=60)
    direct, behind = (
        Search(model, n_iter=2, cv=CV).fit(rbf_kernel(X) ** power, y, sample_weight=weights)
        for model, power in [
            (Classifier(LSSVM(), kernel="precomputed"), 1),
            (piped(FunctionTransformer(np.sqrt), kernel="precomputed"), 2),
        ]
    )
    assert behind.cv_results_["mean_margin"] == pytest.approx(direct.cv_results_["mean_margin"])


def test_a_pipeline_is_not_given_more_rows_than_labels():
    with pytest.raises(ValueError, match=r"inconsistent numbers of samples: \[60, 50\]"):
        Search(piped(TfidfVectorizer()), GRID, refit=False).fit(TEXTS, y[:50])


def test_any_model_on_distances_gets_them_against_its_training_rows():
    model, distances = KNeighborsClassifier(metric="precomputed"), pairwise_distances(X)
    runs = compare([model], distances, y, outer=CV, baselines=False).runs
    assert runs["accuracy"].tolist() == pytest.approx(
        100 * cross_val_score(model, distances, y, cv=CV)
    )


@pytest.mark.parametrize(("step", "rows"), [(TfidfVectorizer(), TEXTS), (by_name(), FRAME)])
def test_baselines_that_cannot_read_the_rows_are_left_out_with_a_note(step, rows):
    result = compare([make_pipeline(step, SVC())], rows, y, outer=CV)
    assert result.runs[["method", "error"]].to_numpy().tolist() == [["SVC", ""]] * 2
    assert "There are no baselines" in str(result)
    assert len(result.refit("SVC").predict(rows)) == 60
