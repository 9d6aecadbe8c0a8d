"""`Search`: tuning by cross-validation on the labelled rows.

`Search.fit` lists the candidates and the folds, and sends jobs of similar candidates to the
workers. `Trials` fits and scores each job, and `cv_results` ranks the candidates. The helpers for
pipelines come last.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import BaseCrossValidator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, _safe_indexing, check_consistent_length, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ...errors import SolveError, require_choice, warn
from ...geometry.kernels import max_norm
from ..estimator import Estimator, labelled_score
from ..fitting.fit import fit
from ..fitting.folds import Fold, search_folds
from ..fitting.inputs import (
    RowArrays,
    RowData,
    TrainingSet,
    is_list_of_views,
    read_row_data,
    take_rows,
)
from ..fitting.options import Seed, whole
from ..fitting.plan import FEATURE_SETTINGS, GRAPH_SETTINGS
from ..fitting.sharing import Cache, SharedTrees, key_of
from ..fitting.tasks import Labels
from .candidates import (
    Grid,
    GridName,
    Params,
    Ranges,
    candidates,
    manifold_ratio,
    with_params,
)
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
    Ties in the score go to the larger mean margin. A pipeline's earlier steps get X in its own
    type, as in `GridSearchCV`, and are fitted on each fold's training rows.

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
        if not prefix:  # to refuse bad data now. A pipeline's steps may be chosen by the grid
            last._training_set(X, y, sample_weight, row_data)
        truth = task.truth(y)
        allowed, n_rows = task.learns_from(truth.codes), len(truth.codes)
        weights = task.weights(truth, sample_weight, truth.known)
        in_fit = None if sample_weight is None else np.full(n_rows, sample_weight, dtype=float)
        in_score = score_weights(scoring, in_fit)
        if not allowed.all():
            in_fit = weights * allowed
        folds = search_folds(self.cv, truth, weights, groups, self.random_state)
        columns = read_row_data(row_data, n_rows)
        work = Trials(model, X, y, truth, allowed, in_fit, columns, folds, scoring, in_score)
        n_iter = None if self.n_iter is None else whole(self.n_iter, "n_iter")
        if self.grid is None or isinstance(self.grid, str):
            if self.grid is not None:
                require_choice("grid", self.grid, ("paper",))
            features, targets, _, columns = work.for_last_step(clone(model))
            ranges = Ranges(last, features, targets, columns, self._fixed)
            own = ranges.candidates(n_iter, self.random_state, paper=self.grid == "paper")
            params = [{prefix + name: value for name, value in each.items()} for each in own]
        else:
            params = candidates(self.grid, n_iter, self.random_state)
        _check_names(model, params, prefix)
        results = cv_results(params, self._run(work, params, prefix))
        errors = list(filter(None, results["error"]))
        if errors:
            warn(f"{len(errors)} of {len(params)} candidates failed, the first with {errors[0]}")
        best = best_index(results)
        winner = with_params(model, params[best])
        if self.refit:
            last_step(winner)[0].fit(*work.for_last_step(winner))
        self.__dict__.pop("feature_names_in_", None)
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

    @cached_property  # so that it can be set, as shap does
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
        codes, decision = model._task().truth(y).codes, model.decision_function(X, row_data)
        return labelled_score(roc_auc_score, codes, -1, decision, sample_weight)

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


@dataclass(frozen=True)
class Trials:
    """The result of `run` depends on its arguments alone, and so not on the workers.

    `allowed` marks the rows that a model may learn from, which for a detector are not all.
    """

    model: Estimator | Pipeline
    X: Any
    y: ArrayLike
    truth: Labels
    allowed: np.ndarray
    sample_weight: Weights
    row_data: RowArrays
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

        def prepare(train: np.ndarray) -> tuple[BaseEstimator, TrainingSet, Cache]:
            pipeline = with_params(self.model, params)
            data = model._training_set(*self.for_last_step(pipeline, train))
            return pipeline, data, Cache(self.trees)

        for number, (train, test) in enumerate(self.folds):
            # Outside a pipeline, all folds have the same features and share one cache.
            slot, seen = number if prefix else 0, train[self.allowed[train]]
            pipeline, data, cache = prepared.get(slot, key_of(earlier), partial(prepare, seen))
            held_out = partial(self._rows, self.X, test, pipeline, seen)
            row_data = take_rows(self.row_data, test)
            if _makes_training_set(pipeline):
                found = fit(model._first_plan(data, cache=cache), trial=True)
                features = transformed(pipeline, held_out())
                decision = model._adopt(found, data)._scores(features, row_data)
            else:
                found = fit(model._first_plan(data, train, cache), trial=True)
                decision = found.scores(data, test)
            truth = self.truth.values[test]
            weights = None if self.score_weights is None else self.score_weights[test]
            score = direct_score(self.scoring, model._task().predictions(decision), truth, weights)
            classes = self.truth.classes
            if score is None:
                fitted = _for_scorer(pipeline, copy.copy(model)._adopt(found, data), row_data)
                labels = classes[truth] if classes.size else truth
                keywords = {} if weights is None else {"sample_weight": weights}
                score = float(scorer(self.scoring, classes)(fitted, held_out(), labels, **keywords))
            margin = mean_margin(self.scoring, decision, truth, weights) if classes.size else 0.0
            yield FoldScore(score, margin, found.certificate.error, found.is_accepted)

    def for_last_step(
        self, model: BaseEstimator, train: np.ndarray | None = None
    ) -> tuple[Any, Any, Weights, RowArrays]:
        """Fit a pipeline's earlier steps on these rows. Return the arguments for its last `fit`.

        The training rows are as `fit_transform` leaves them, which for a target encoder is not as
        `transform` does. The other rows stand between them where they can, as in X.
        """
        y, weights, row_data = self.y, self.sample_weight, self.row_data
        if not earlier_steps(model):
            return self.X, y, weights, row_data
        check_resampling(model, self.truth.known & self.allowed, weights, row_data)
        train = np.flatnonzero(self.allowed) if train is None else train
        given = partial(self._rows, self.X, model=model, train=train)
        X, labels = fit_earlier_steps(model, given(train), _safe_indexing(y, train))
        if _makes_training_set(model):
            weights = None if weights is None else weights[train]
            return X, labels, weights, take_rows(row_data, train)
        others = np.setdiff1d(np.arange(len(self.allowed)), train)
        parts = [X, transformed(model, given(others))] if len(others) else [X]
        order = np.unique(np.r_[train, others], return_index=True)[1]
        return _stacked(parts, order), y, weights, row_data

    def _rows(self, X: Any, rows: np.ndarray, model: BaseEstimator, train: np.ndarray) -> Any:
        """These rows of X, in its own type. A pipeline gets a kernel against the rows `train`."""
        if is_list_of_views(X, len(self.allowed)):
            return [self._rows(view, rows, model, train) for view in X]
        check_consistent_length(X, self.allowed)
        X = _safe_indexing(X.tocsr() if sparse.issparse(X) else X, rows)
        is_kernel = earlier_steps(model) and is_pairwise(first_learner(model))
        return _safe_indexing(X, train, axis=1) if is_kernel else X


def _stacked(parts: Sequence[Any], order: np.ndarray) -> Any:
    """The rows of all the parts, in this order."""
    if is_list_of_views(parts[0]):
        return [_stacked(view, order) for view in zip(*parts)]
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, "csr")[order]
    if hasattr(parts[0], "columns"):
        return pd.concat(pd.DataFrame(each, columns=each.columns) for each in parts).iloc[order]
    return np.concatenate(parts)[order]


def _for_scorer(pipeline: BaseEstimator, fitted: Any, row_data: RowArrays) -> BaseEstimator:
    """The model behind its earlier steps. It keeps the row data, which a scorer cannot pass."""
    if row_data:
        scores = fitted._scores
        fitted._scores = lambda X, _: scores(X, row_data)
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


def first_learner(model: BaseEstimator) -> BaseEstimator:
    """The step that says whether X is a kernel. A mere function cannot make one out of features."""
    steps = [*earlier_steps(model), last_step(model)[0]]
    return next(step for step in steps if not isinstance(step, FunctionTransformer))


def is_pairwise(step: BaseEstimator) -> bool:
    """Whether it takes a kernel, or distances, against its training rows."""
    return hasattr(step, "__sklearn_tags__") and get_tags(step).input_tags.pairwise


def _makes_training_set(model: BaseEstimator) -> bool:
    """Whether earlier steps resample the rows, or give their kernel. No other row can join them."""
    steps = earlier_steps(model)
    return bool(steps) and (any(map(_is_sampler, steps)) or is_pairwise(model[-1]))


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
    if not any(map(_is_sampler, earlier_steps(model))):
        return
    if not labelled.all():
        raise ValueError(
            "The pipeline's sampler cannot take unlabelled or novel rows. Leave them out, or use "
            "class_weight in place of the sampler."
        )
    if sample_weight is not None or row_data:
        raise ValueError(
            "The pipeline's sampler changes the rows, so sample_weight and row_data would no "
            "longer match them. Leave them out, or use class_weight in place of the sampler."
        )


def _is_sampler(step: BaseEstimator) -> bool:
    return hasattr(step, "fit_resample") and not hasattr(step, "transform")
