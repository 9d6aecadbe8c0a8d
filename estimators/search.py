"""Tuning by cross-validation on the labelled rows."""

from functools import partial
from itertools import groupby
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ..errors import warn
from ..naming import unknown
from .classifier import Classifier
from .fitting.settings import whole
from .fitting.training import TrainingSet, training_set
from .tuning.folds import LabeledKFold
from .tuning.grids import candidates, default_grid
from .tuning.trials import Fold, Trial, configured, geometry_key, run_trials
from .tuning.workers import run_calls

SCORINGS = ("accuracy", "balanced_accuracy")
# Candidates in one job. It is fixed, so that warm starts do not depend on the number of workers.
CHUNK = 25


class Search(ClassifierMixin, BaseEstimator):
    """Choose a `Classifier`'s parameters by cross-validation on its labelled rows.

    Kernels, graphs and decompositions are computed once on all training rows: a fold's held-out
    rows stay in them as unlabelled rows. Ties in the score go to the larger mean margin.

    Parameters
    ----------
    model : the `Classifier` to tune. With solver="auto" the trials take the fast path.
    grid : names such as "formulation__C", each with a list or a SciPy distribution. None is the
        paper's range for every weight that is not 0, and multiples of the default widths.
    n_iter : how many candidates to sample. A smaller grid is enumerated, as is any with None.
    cv : a number of folds, which is lowered to the size of the smallest class, or a splitter.
    scoring : "accuracy" or "balanced_accuracy".
    refit : fit `best_estimator_` on all rows, with the model's own solver.
    progress : show a progress bar. None shows one on a terminal or in a notebook.
    n_jobs, random_state : as in scikit-learn. The result does not depend on `n_jobs`.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, cv_results_
    """

    def __init__(
        self,
        model: Any,
        grid: Any = None,
        *,
        n_iter: int | None = 40,
        cv: Any = 4,
        scoring: str = "accuracy",
        refit: bool = True,
        progress: bool | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.model = model
        self.grid = grid
        self.n_iter = n_iter
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.progress = progress
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        if not isinstance(self.model, Classifier):
            raise ValueError(f"Search tunes a Classifier(formulation), got {self.model!r}.")
        if self.scoring not in SCORINGS:
            raise unknown("scoring", self.scoring, SCORINGS)
        model = clone(self.model)
        data = training_set(model, X, y, sample_weight)
        grid = default_grid(model, X, y) if self.grid is None else self.grid
        n_iter = None if self.n_iter is None else whole(self.n_iter, "n_iter")
        params = candidates(grid, n_iter, self.random_state)
        for each in {(*each, type(each.get("formulation"))): each for each in params}.values():
            if fixed := {"views", "unlabeled"} & set(each):
                raise ValueError(f"{fixed.pop()} says what the data is, and cannot be searched.")
            clone(model).set_params(**clone(each, safe=False))
        folds = self._folds(data, groups)
        trials = self._run([configured(model, each) for each in params], data, sample_weight, folds)
        results = _results(params, trials, model.tol if not model.early_stopping else np.inf)
        failed = [trial.error for trial in trials if trial.error]
        if len(failed) == len(trials):
            raise ValueError(f"Every candidate failed. The first with {failed[0]}")
        if failed:
            warn(f"{len(failed)} of {len(trials)} candidates failed, the first with {failed[0]}")
        best = int(np.argmin(results["rank_test_score"]))
        winner = clone(model).set_params(**clone(params[best], safe=False))
        self.best_estimator_ = winner.fit(X, y, sample_weight) if self.refit else winner
        self.best_index_, self.best_params_ = best, params[best]
        self.best_score_, self.cv_results_ = float(results["mean_test_score"][best]), results
        self.classes_ = data.labels.classes
        return self

    def _folds(self, data: TrainingSet, groups: Any) -> list[Fold]:
        codes, scored = data.labels.codes, data.labels.known & (data.weights > 0)
        if isinstance(self.cv, Integral):
            counts = np.bincount(codes[scored])
            if counts.min() < 2:
                label = data.labels.classes.tolist()[counts.argmin()]
                raise ValueError(f"Class {label!r} has one labelled row; a search needs two.")
            n_splits = min(whole(self.cv, "cv", 2), int(counts.min()))
            splitter = LabeledKFold(n_splits, shuffle=True, random_state=self.random_state)
        else:
            splitter = check_cv(self.cv)
        if isinstance(splitter, LabeledKFold):
            splits = list(splitter.split(codes, np.where(scored, codes, np.nan), groups))
        else:
            splits = list(splitter.split(codes, codes, groups))
        folds = [(np.asarray(train), np.asarray(test)[scored[test]]) for train, test in splits]
        if not (folds := [fold for fold in folds if len(fold[1])]):
            raise ValueError("No fold of cv holds a labelled row to score.")
        return folds

    def _run(
        self, models: list[Any], data: TrainingSet, sample_weight: Any, folds: list[Fold]
    ) -> list[Trial]:
        keys = [geometry_key(model) for model in models]
        jobs: list[list[int]] = []
        for _, same in groupby(
            sorted(range(len(keys)), key=keys.__getitem__), lambda k: keys[k][0]
        ):
            group = list(same)
            jobs += [job.tolist() for job in np.array_split(group, -(-len(group) // CHUNK))]
        shared = data, sample_weight, folds, self.scoring
        calls = (partial(_numbered, job, [models[k] for k in job], *shared) for job in jobs)
        trials: dict[int, Trial] = {}
        hidden = None if self.progress is None else not self.progress
        with tqdm(total=len(models), unit="candidate", disable=hidden, leave=False) as bar:
            for done in run_calls(calls, self.n_jobs):
                trials.update(done)
                bar.update(len(done))
        return [trials[k] for k in range(len(models))]

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.best_estimator_.decision_function(X)

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_is_fitted(self)
        return self.best_estimator_.score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.model).input_tags
        return tags


def _numbered(numbers: list[int], *arguments: Any) -> dict[int, Trial]:
    return dict(zip(numbers, run_trials(*arguments)))


def _results(params: list[dict[str, Any]], trials: list[Trial], tol: float) -> dict[str, Any]:
    scores = np.array([trial.scores for trial in trials])
    mean, margin = scores.mean(axis=1), np.array([trial.margins.mean() for trial in trials])
    gaps = np.array([trial.gap for trial in trials])
    # A candidate that was not certified ranks after every one that was. NaN sorts last.
    order = np.lexsort((-margin.round(6), -mean.round(10), ~(gaps <= tol)))
    names = sorted({name for each in params for name in each})
    return {
        "params": params,
        **{f"param_{name}": [each.get(name) for each in params] for name in names},
        **{f"split{k}_test_score": column for k, column in enumerate(scores.T)},
        "mean_test_score": mean,
        "std_test_score": scores.std(axis=1),
        "mean_margin": margin,
        "rank_test_score": np.argsort(order) + 1,
        "gap": gaps,
        "error": [trial.error for trial in trials],
    }
