"""Tuning by cross-validation on the labelled rows."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import BaseCrossValidator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ...errors import warn
from ..base import Estimator
from ..fitting.design import FEATURE_SETTINGS, GRAPH_SETTINGS
from ..fitting.options import require_choice, whole
from ..fitting.training import RowData
from .defaults import default_candidates
from .folds import Fold, search_folds
from .graph_search import manifold_ratio
from .grids import Grid, GridName, Params, Seed, candidates, with_params
from .pipelines import check_resampling, fit_earlier_steps, resamples, transformed
from .results import Trial, best_index, cv_results
from .scoring import Scoring, for_task, score_weights
from .trials import Trials, final_step, rows_of
from .workers import run_calls

# Candidates in one job. It is fixed, so that warm starts do not depend on the number of workers.
CHUNK = 25


class Search(BaseEstimator):
    """Choose an estimator's parameters by cross-validation on its labelled rows.

    A fold's score is that of fitting on its training rows. Only in a model with a graph do the
    held-out rows stay, without their labels, so that the folds share one kernel and one graph.
    Ties in the score go to the larger mean margin.

    A detector needs y for scoring: 1 for a normal row and -1 for a novel one, or else labels of
    which the commonest is normal. Novel rows get the weight 0 in every fit.

    Parameters
    ----------
    model : Classifier, Regressor or NoveltyDetector, or a pipeline that ends in one
    grid : dict, list of dicts or "paper", optional
        Names such as "formulation__C", each with a list or a SciPy distribution. "paper" is the
        paper's range for every weight that is not 0, and multiples of the default widths. The
        model's own values are then the first candidate. In a regression, they follow the spread
        of y. None is the same for a model without a graph. With one, it also covers the graph's
        normalisation, power and neighbours, and manifold terms from absent to dominant.
    n_iter : int, optional
        How many candidates to sample. A smaller grid is enumerated, as is any with None.
    cv : int or splitter
        A number of folds is lowered to the size of the smallest class. A regression's folds are
        not stratified.
    scoring : str or callable, optional
        Any scikit-learn scorer, or "gmean" for the geometric mean of the classes' recalls. None
        is the formulation's `default_scoring()` if it has one, and otherwise accuracy, minus the
        RMSE ("rmse") in a regression, and AUC for a detector.
    refit : bool
        Fit `best_estimator_` on all rows.
    progress : bool, optional
        Show a progress bar. None shows one on a terminal or in a notebook.
    n_jobs, random_state
        As in scikit-learn. The result does not depend on `n_jobs`.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, cv_results_

    Examples
    --------
    >>> from twinview import SVM, Classifier, Search
    >>> from twinview.data import load_ionosphere
    >>> (X,), y = load_ionosphere()
    >>> grid = {"formulation__C": [0.001, 4]}
    >>> Search(Classifier(SVM(), kernel="rbf"), grid).fit(X[:100], y[:100]).best_params_
    {'formulation__C': 4}
    """

    def __init__(
        self,
        model: Estimator | Pipeline,
        grid: Grid | GridName | None = None,
        *,
        n_iter: int | None = 40,
        cv: int | BaseCrossValidator | Iterable[Fold] = 4,
        scoring: Scoring | None = None,
        refit: bool = True,
        progress: bool | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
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

    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        row_data: RowData | None = None,
    ) -> Self:
        """`groups` keeps rows in one fold. The other arguments are those of `Classifier.fit`.

        `sample_weight` weights the rows both in the fits and in the held-out scores.
        """
        final_step(self.model)  # refuse a wrong model before `clone` gives a vaguer error
        model = clone(self.model)
        last, prefix = final_step(model)
        task = last._task()
        scoring, truth = for_task(self._scoring(), task), task.truth(y)
        allowed = task.learns_from(truth.codes)
        if resamples(model):
            check_resampling(bool((truth.known & allowed).all()), sample_weight, row_data)
        features, targets = _fit_on_allowed(clone(model), X, y, allowed)
        data = last._training_set(features, targets, sample_weight, row_data)
        labels = truth if resamples(model) else data.labels
        weights = task.weights(labels, data.sample_weight, labels.known)
        in_score = score_weights(scoring, sample_weight, len(weights))
        if not allowed.all():
            sample_weight = weights * allowed
        n_iter = None if self.n_iter is None else whole(self.n_iter, "n_iter")
        if self.grid is None or isinstance(self.grid, str):
            paper = self.grid is not None
            if paper:
                require_choice("grid", self.grid, ("paper",))
            own = default_candidates(
                last, features, targets, row_data, n_iter, self.random_state, paper=paper
            )
            params = [{prefix + name: value for name, value in each.items()} for each in own]
        else:
            params = candidates(self.grid, n_iter, self.random_state)
        _check_names(model, params, prefix)
        folds = search_folds(self.cv, truth, weights, groups, self.random_state)
        work = Trials(model, X, y, truth, sample_weight, row_data, folds, scoring, in_score)
        results = cv_results(params, self._run(work, params, prefix))
        errors = list(filter(None, results["error"]))
        if errors:
            warn(f"{len(errors)} of {len(params)} candidates failed, the first with {errors[0]}")
        best = best_index(results)
        winner = with_params(model, params[best])
        if self.refit:
            features, targets = _fit_on_allowed(winner, X, y, allowed)
            final_step(winner)[0].fit(features, targets, sample_weight, row_data)
        self.best_estimator_, self.best_index_, self.best_params_ = winner, best, params[best]
        self.best_score_, self.cv_results_ = float(results["mean_test_score"][best]), results
        if is_classifier(last):
            self.classes_ = data.labels.classes
        return self

    def _scoring(self) -> Scoring | None:
        """The score that was given, or else the formulation's own, if it has one."""
        last = final_step(self.model)[0]
        last._check()
        return self.scoring or last.formulation.default_scoring()

    def _run(self, work: Trials, params: list[Params], prefix: str) -> list[Trial]:
        """Candidates with the same kernels go to one job, ordered by graph and manifold weight."""

        def key(k: int) -> tuple[str, str, float]:
            earlier = [(name, v) for name, v in params[k].items() if not name.startswith(prefix)]
            features, graph = (
                [params[k].get(prefix + name) for name in names]
                for names in (FEATURE_SETTINGS, GRAPH_SETTINGS)
            )
            return repr((earlier, features)), repr(graph), manifold_ratio(params[k], prefix)

        jobs: list[list[int]] = []
        for _, same in groupby(sorted(range(len(params)), key=key), lambda k: key(k)[0]):
            group = list(same)
            jobs += [job.tolist() for job in np.array_split(group, -(-len(group) // CHUNK))]
        calls = (partial(work.run, [params[k] for k in job]) for job in jobs)
        trials: dict[int, Trial] = {}
        hidden = None if self.progress is None else not self.progress
        with tqdm(total=len(params), unit="candidate", disable=hidden, leave=False) as bar:
            for number, done in run_calls(calls, self.n_jobs):
                trials.update(zip(jobs[number], done))
                bar.update(len(done))
        return [trials[k] for k in range(len(params))]

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.best_estimator_.feature_names_in_

    def _best(self, X: Any) -> tuple[BaseEstimator, Any]:
        """The fitted estimator, and X as it reaches it."""
        check_is_fitted(self)
        best = self.best_estimator_
        return final_step(best)[0], transformed(best, X)

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        model, X = self._best(X)
        return model.decision_function(X, row_data)

    def predict(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        model, X = self._best(X)
        return model.predict(X, row_data)

    @available_if(
        lambda self: hasattr(getattr(self, "best_estimator_", self.model), "predict_proba")
    )
    def predict_proba(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        model, X = self._best(X)
        return model.predict_proba(X, row_data)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        row_data: RowData | None = None,
    ) -> float:
        """The accuracy, R^2 or a detector's AUC on the labelled rows, whatever `scoring` is."""
        model, X = self._best(X)
        if hasattr(model, "score"):
            return model.score(X, y, sample_weight, row_data)
        truth, decision = model._task().truth(y), model.decision_function(X, row_data)
        decision, weights = model._scored_rows(truth.known, decision, sample_weight)
        return float(roc_auc_score(truth.codes[truth.known], decision, sample_weight=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.model)
        for name in ("input_tags", "estimator_type", "classifier_tags", "regressor_tags"):
            setattr(tags, name, getattr(inner, name))
        tags.target_tags.required = True
        return tags


def _fit_on_allowed(model: BaseEstimator, X: Any, y: Any, allowed: np.ndarray) -> tuple[Any, Any]:
    """Fit a pipeline's earlier steps on the allowed rows, and return X and y for the last step."""
    if allowed.all() or not isinstance(model, Pipeline):
        return fit_earlier_steps(model, X, y)
    rows = np.flatnonzero(allowed)
    fit_earlier_steps(model, rows_of(X, rows), rows_of(y, rows))
    return transformed(model, X), y


def _check_names(model: BaseEstimator, params: list[Params], prefix: str) -> None:
    """Raise for a wrong name before any fit. One candidate of each kind is enough to check."""
    kinds = {(*each, type(each.get(prefix + "formulation"))): each for each in params}
    for each in kinds.values():
        fixed = {prefix + "views", prefix + "unlabeled"} & set(each)
        if fixed:
            raise ValueError(f"{fixed.pop()} says what the data is, and cannot be searched.")
        with_params(model, each)
