"""`Search`: tuning by cross-validation on the labelled rows.

`Search.fit` lists the candidates and the folds, and sends jobs of similar candidates to the
workers. `Trials` fits and scores each job, and `cv_results` ranks the candidates. The helpers for
pipelines come last.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import BaseCrossValidator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ...errors import SolveError, warn
from ...geometry.kernels import max_norm
from ..estimator import Estimator, labelled_score
from ..fitting.fit import fit
from ..fitting.inputs import RowData, TrainingSet, is_list_of_views, read_row_data, take_rows
from ..fitting.options import require_choice, whole
from ..fitting.plan import FEATURE_SETTINGS, GRAPH_SETTINGS
from ..fitting.sharing import Cache, SharedTrees, key_of
from ..fitting.tasks import Labels
from .candidates import (
    Grid,
    GridName,
    Params,
    Ranges,
    Seed,
    candidates,
    manifold_ratio,
    with_params,
)
from .folds import Fold, search_folds
from .metrics import Metric
from .scoring import (
    Scoring,
    Weights,
    direct_score,
    for_task,
    mean_margin,
    score_weights,
    scorer,
)
from .workers import run_calls

# Candidates in one job. It is fixed, so that warm starts do not depend on the number of workers.
CHUNK = 25


def _delegated(name: str) -> Callable[..., np.ndarray]:
    """The method of `Search` that calls the best estimator's, and exists only where that does."""

    def method(self: Search, X: Any, row_data: RowData | None = None) -> np.ndarray:
        """As in `best_estimator_`."""
        model, X = self._best(X)
        return getattr(model, name)(X, row_data)

    method.__name__ = name  # scikit-learn's scorers read it
    exists = available_if(lambda self: hasattr(getattr(self, "best_estimator_", self.model), name))
    return exists(method)


@dataclass(eq=False, repr=False)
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

    model: Estimator | Pipeline
    grid: Grid | GridName | None = None
    _: KW_ONLY
    n_iter: int | None = 40
    cv: int | BaseCrossValidator | Iterable[Fold] = 4
    scoring: Scoring | None = None
    refit: bool = True
    progress: bool | None = None
    n_jobs: int | None = None
    random_state: Seed = 0
    # Names that the default grid leaves alone. `twinview fit` puts those of --set here.
    _fixed: Collection[str] = field(default=(), init=False)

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
        if not is_searchable(self.model):
            raise ValueError(
                "Search tunes a Classifier(formulation), a Regressor or a NoveltyDetector, or a "
                f"pipeline that ends in one; got {self.model!r}."
            )
        model = clone(self.model)
        last, prefix = last_step(model)
        last._check()
        task = last._task()
        scoring = for_task(self.scoring or last.formulation.default_scoring(), task)
        truth = task.truth(y)
        allowed = task.learns_from(truth.codes)
        check_resampling(model, truth.known & allowed, sample_weight, row_data)
        features, targets = _for_last_step(clone(model), X, y, np.flatnonzero(allowed))
        last._training_set(features, targets, sample_weight, row_data)  # to refuse bad data now
        weights = task.weights(truth, sample_weight, truth.known)
        in_score = score_weights(scoring, sample_weight, len(weights))
        if not allowed.all():
            sample_weight = weights * allowed
        n_iter = None if self.n_iter is None else whole(self.n_iter, "n_iter")
        if self.grid is None or isinstance(self.grid, str):
            if self.grid is not None:
                require_choice("grid", self.grid, ("paper",))
            ranges = Ranges(last, features, targets, row_data, self._fixed)
            own = ranges.candidates(n_iter, self.random_state, paper=self.grid == "paper")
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
            features, targets = _for_last_step(winner, X, y, np.flatnonzero(allowed))
            last_step(winner)[0].fit(features, targets, sample_weight, row_data)
        self.best_estimator_, self.best_index_, self.best_params_ = winner, best, params[best]
        self.best_score_, self.cv_results_ = float(results["mean_test_score"][best]), results
        if is_classifier(last):
            self.classes_ = truth.classes
        # How the score is shown. The scorer itself is left out, since it may not be picklable.
        self._metric = replace(Metric.of(scoring, kind=task.name), scoring="")
        return self

    def _run(self, work: Trials, params: list[Params], prefix: str) -> list[Trial]:
        """Candidates with the same kernels go to one job, ordered by graph and manifold weight."""

        def key(k: int) -> tuple[str, str, float]:
            earlier, own = _by_step(params[k], prefix)
            layer = sorted(name for name in own if name.startswith("kernel__"))
            features = [*map(own.get, [*FEATURE_SETTINGS, *layer])]
            graph = [*map(own.get, GRAPH_SETTINGS)]
            return repr((earlier, features)), repr(graph), manifold_ratio(own)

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
        return last_step(best)[0], transformed(best, X)

    predict = _delegated("predict")
    decision_function = _delegated("decision_function")
    predict_proba = _delegated("predict_proba")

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
        codes = truth.codes[truth.known]
        return labelled_score(roc_auc_score, truth.known, codes, decision, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.model)
        for name in ("input_tags", "estimator_type", "classifier_tags", "regressor_tags"):
            setattr(tags, name, getattr(inner, name))
        tags.target_tags.required = True
        return tags


def _check_names(model: BaseEstimator, params: list[Params], prefix: str) -> None:
    """Raise for a wrong name before any fit. One candidate of each kind is enough to check."""
    kinds = {(*each, type(each.get(prefix + "formulation"))): each for each in params}
    for each in kinds.values():
        fixed = {prefix + "views", prefix + "unlabeled"} & set(each)
        if fixed:
            raise ValueError(f"{fixed.pop()} says what the data is, and cannot be searched.")
        with_params(model, each)


# ---- Scoring the candidates on every fold ----
#
# Each is fitted by the one fit path, with a cache between them.


def _by_step(params: Params, prefix: str) -> tuple[Params, Params]:
    """The parameters of a pipeline's earlier steps, and those of its last, without the prefix."""
    own = {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
    return {k: v for k, v in params.items() if not k.startswith(prefix)}, own


def _shallow_copy(model: Estimator, params: Params) -> Estimator:
    """Like `with_params`, in a fraction of the time."""
    model = copy.copy(model)
    for name in sorted(params):  # a formulation or a kernel comes before its own settings
        part, _, setting = name.partition("__")
        if setting:
            owner = copy.copy(getattr(model, part))
            setattr(owner, setting, params[name])
        setattr(model, part, owner if setting else params[name])
    return model


def _rows_of(X: Any, rows: np.ndarray) -> Any:
    """Those rows of a matrix, a frame, a vector or a list of views."""
    if is_list_of_views(X):
        return [_rows_of(view, rows) for view in X]
    return _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, rows)


@dataclass(frozen=True)
class Trials:
    """The result of `run` depends on its arguments alone, and so not on the workers."""

    model: Estimator | Pipeline
    X: Any
    y: ArrayLike
    truth: Labels
    sample_weight: ArrayLike | None
    row_data: RowData | None
    folds: list[Fold]
    scoring: Scoring
    score_weights: Weights
    trees: SharedTrees = field(default_factory=SharedTrees)

    def run(self, candidates: list[Params]) -> list[Trial]:
        prepared = Cache()
        return [try_candidate(self._fold_scores(params, prepared)) for params in candidates]

    def _fold_scores(self, params: Params, prepared: Cache) -> Iterator[FoldScore]:
        """Fit one candidate on each fold in turn. `prepared` keeps the folds' data and caches."""
        last, prefix = last_step(self.model)
        earlier, own = _by_step(params, prefix)
        model = _shallow_copy(earlier.pop(prefix[:-2], last), own)
        model._check()
        allowed, targets = model._task().learns_from(self.truth.codes), self.truth.targets
        for number, (train, test) in enumerate(self.folds):
            # Outside a pipeline, all folds have the same features and share one cache.
            slot = number if prefix else 0
            prepare = partial(self._prepare, model, earlier, train[allowed[train]])
            pipeline, data, cache = prepared.get(slot, key_of(earlier), prepare)
            if resamples(pipeline):
                # The data holds only the resampled training rows, so the held-out rows are new.
                found = fit(model._first_plan(data, None, cache))
                held_out = transformed(pipeline, _rows_of(self.X, test))
                decision = model._adopt(found, data)._scores(held_out, None)
            else:
                mask = np.zeros(data.n_rows, dtype=bool)
                mask[train] = True
                found = fit(model._first_plan(data, mask, cache), trial=True)
                decision = found.scores(data, test, cache)
            truth = self.truth.values[test]
            weights = None if self.score_weights is None else self.score_weights[test]
            score = direct_score(self.scoring, model._task().predictions(decision), truth, weights)
            if score is None:
                fitted = self._for_scorer(pipeline, copy.copy(model)._adopt(found, data), test)
                labels = self.truth.classes[truth] if targets is None else truth
                keywords = {} if weights is None else {"sample_weight": weights}
                call = scorer(self.scoring, self.truth.classes)
                score = float(call(fitted, _rows_of(self.X, test), labels, **keywords))
            margin = mean_margin(self.scoring, decision, truth, weights) if targets is None else 0.0
            certified = model.early_stopping or found.certificate.ok
            yield FoldScore(score, margin, found.certificate.error, certified)

    def _prepare(
        self, model: Estimator, earlier: Params, train: np.ndarray
    ) -> tuple[BaseEstimator, TrainingSet, Cache]:
        """A pipeline's earlier steps are fitted on the fold's training rows alone."""
        pipeline = with_params(self.model, earlier)
        check_resampling(pipeline, self.truth.known, self.sample_weight, self.row_data)
        X, y = _for_last_step(pipeline, self.X, self.y, train)
        data = model._training_set(X, y, self.sample_weight, self.row_data)
        return pipeline, data, Cache(reuse=True, trees=self.trees)

    def _for_scorer(self, pipeline: BaseEstimator, fitted: Any, test: np.ndarray) -> BaseEstimator:
        """The model behind its earlier steps. It keeps the row data, which a scorer cannot pass."""
        if self.row_data is not None:
            held_out = take_rows(read_row_data(self.row_data, len(self.truth.codes)), test)
            scores = fitted._scores
            fitted._scores = lambda X, _: scores(X, held_out)
        if not isinstance(pipeline, Pipeline):
            return fitted
        *steps, (name, _) = pipeline.steps
        return type(pipeline)([*steps, (name, fitted)])


# ---- Ranking the candidates ----
#
# `Search` and `compare` both choose by this rule.


class FoldScore(NamedTuple):
    """How one candidate did on one fold. A model without a certificate keeps the defaults."""

    score: float
    margin: float
    gap: float = 0.0
    certified: bool = True


# How one candidate did on every fold, or else why it failed.
Trial = list[FoldScore] | Exception


def try_candidate(fold_scores: Iterable[FoldScore]) -> Trial:
    """Run a generator that fits and scores one candidate, fold by fold."""
    try:
        return list(fold_scores)
    except Exception as error:  # one bad candidate must not end a long search
        return error.with_traceback(None)


def cv_results(params: list[Params], trials: list[Trial]) -> dict[str, Any]:
    """scikit-learn's `cv_results_`. Raise if every candidate failed.

    Certified candidates rank first, then the higher mean score, then the wider mean margin.
    """
    errors = [None if isinstance(t, list) else f"{type(t).__name__}: {t}" for t in trials]
    finished = [trial for trial in trials if isinstance(trial, list)]
    if not finished:
        unsolved = all(isinstance(trial, SolveError) for trial in trials)
        kind = SolveError if unsolved else ValueError
        raise kind(f"Every candidate failed. The first with {errors[0]}")
    failed = [FoldScore(np.nan, np.nan, np.nan, certified=False)] * len(finished[0])
    table = np.array([failed if error else t for t, error in zip(trials, errors)], dtype=float)
    scores, margins, gaps, certified = np.moveaxis(table, 2, 0)
    mean, margin = scores.mean(axis=1), margins.mean(axis=1)
    # Scores tie if they agree to ten decimals, or to ten digits if all of them are tiny errors.
    largest = max_norm(np.nan_to_num(mean))
    rounded = (mean / largest if 0 < largest < 1e-3 else mean).round(10)
    # The last key counts most, and NaN sorts last.
    order = np.lexsort((-margin.round(6), -rounded, ~certified.all(axis=1)))
    names = sorted({name for each in params for name in each})
    return {
        "params": params,
        **{f"param_{name}": [each.get(name) for each in params] for name in names},
        **{f"split{k}_test_score": column for k, column in enumerate(scores.T)},
        "mean_test_score": mean,
        "std_test_score": scores.std(axis=1),
        "mean_margin": margin,
        "rank_test_score": np.argsort(order) + 1,
        "gap": gaps.max(axis=1),
        "error": errors,
    }


def best_index(results: dict[str, Any]) -> int:
    return int(np.argmin(results["rank_test_score"]))


# ---- The steps of a pipeline ----
#
# Those before the last one may include imbalanced-learn's samplers.


def last_step(model: BaseEstimator) -> tuple[BaseEstimator, str]:
    """The model itself or a pipeline's last step, and the prefix of its parameters' names."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += name + "__"
    return model, prefix


def is_searchable(model: BaseEstimator) -> bool:
    """Whether it is one of twinview's estimators, or a pipeline whose own last step is one."""
    last = model[-1] if isinstance(model, Pipeline) else model
    return isinstance(last, Estimator)


def earlier_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """In order, and with those of a pipeline that is itself the last step."""
    if not isinstance(model, Pipeline):
        return []
    *steps, last = (step for _, step in model.steps)
    return [step for step in steps if step not in (None, "passthrough")] + earlier_steps(last)


def resamples(model: BaseEstimator) -> bool:
    """Whether a step of the pipeline adds or drops training rows."""
    return any(map(_is_sampler, earlier_steps(model)))


def fit_earlier_steps(model: BaseEstimator, X: Any, y: Any) -> tuple[Any, Any]:
    """Fit the steps in place, and return the X and y on which the last step is to be fitted."""
    for step in earlier_steps(model):
        if _is_sampler(step):
            X, y = step.fit_resample(X, y)
        elif hasattr(step, "fit_transform"):
            X = step.fit_transform(X, y)
        else:
            X = step.fit(X, y).transform(X)
    return X, y


def _for_last_step(model: BaseEstimator, X: Any, y: Any, rows: np.ndarray) -> tuple[Any, Any]:
    """Fit the steps on these rows. Return all rows as they leave them, or a sampler's rows."""
    if not earlier_steps(model) or len(rows) == len(y):
        return fit_earlier_steps(model, X, y)
    seen = fit_earlier_steps(model, _rows_of(X, rows), _rows_of(y, rows))
    return seen if resamples(model) else (transformed(model, X), y)


def transformed(model: BaseEstimator, X: Any) -> Any:
    """New rows as they reach the last step. A sampler acts on training rows only."""
    for step in earlier_steps(model):
        if not _is_sampler(step):
            X = step.transform(X)
    return X


def check_resampling(
    model: BaseEstimator, labelled: np.ndarray, sample_weight: object, row_data: object
) -> None:
    """A sampler returns only X and y, and takes every value of y for a class."""
    if not resamples(model):
        return
    if sample_weight is not None or row_data is not None:
        raise ValueError(
            "The pipeline's sampler changes the rows, so sample_weight and row_data would no "
            "longer match them. Leave them out, or use class_weight in place of the sampler."
        )
    if not labelled.all():
        raise ValueError(
            "The pipeline's sampler cannot take unlabelled or novel rows. Leave them out, or use "
            "class_weight in place of the sampler."
        )


def _is_sampler(step: BaseEstimator) -> bool:
    return hasattr(step, "fit_resample") and not hasattr(step, "transform")
