"""Choose a method's hyper-parameters. Nothing here is ever given a test row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import BaseEstimator, clone

from ...estimators.fitting.options import require_flag, whole
from ...estimators.tuning.folds import LabeledKFold
from ...estimators.tuning.grids import Params, candidates, with_params
from ...estimators.tuning.isolation import recorded_warnings
from ...estimators.tuning.results import FoldScore, best_index, cv_results, try_candidate
from ...estimators.tuning.scoring import for_classes, mean_margin, scorer
from ...estimators.tuning.search import Search
from ...estimators.tuning.units import spread
from .examples import Examples
from .methods import Method
from .metrics import ACCURACY, Metric


@dataclass(frozen=True)
class Budget:
    """What every method may spend: `n_iter` candidates on `cv` folds, and then a calibration."""

    n_iter: int = 20
    cv: int = 4
    scoring: Metric = ACCURACY
    calibrate: bool = False

    def __post_init__(self) -> None:
        whole(self.n_iter, "n_iter", 0)
        whole(self.cv, "cv", 2)
        require_flag("calibrate", self.calibrate)


@dataclass(frozen=True, eq=False)
class Choice:
    """The method with its chosen parameters, not yet fitted, and the candidates that were tried."""

    method: Method
    params: Params
    candidates: list[Params]


def choose(method: Method, train: Examples, budget: Budget, seed: int) -> Choice:
    """Cross-validate on the labelled rows. The folds depend on the rows and the seed alone."""
    model = _seeded(clone(method.model), seed)
    if method.adapt is not None:
        model = method.adapt(model, train)
    method = replace(method, model=model)
    has_grid = method.is_searchable if method.grid is None else bool(method.grid)
    folds = inner_folds(train, budget.cv, seed)
    if not has_grid or budget.n_iter == 0 or folds is None:
        return Choice(method, {}, [])

    if method.is_searchable:
        X, y = method.against(train, train), train.y
        groups = None if train.groups is None else np.unique(train.groups, return_inverse=True)[1]
        search = Search(
            model,
            method.grid,
            n_iter=budget.n_iter,
            cv=folds,
            scoring=for_classes(budget.scoring.scoring, train.classes),
            refit=False,
            progress=False,
            n_jobs=1,
            random_state=seed,
        ).fit(X, y, groups, row_data=train.row_data or None)
        results = search.cv_results_
    else:
        assert not isinstance(method.grid, str), "only Search knows a grid by name"
        tried = candidates(method.grid or {}, budget.n_iter, seed, first=method.first)
        for name in method.in_target_units:
            tried = [{**each, name: each[name] * spread(train.y)} for each in tried]
        parts = divided(train, folds)
        trials = [
            try_candidate(_fold_scores(method, params, parts, budget.scoring, seed))
            for params in tried
        ]
        results = cv_results(tried, trials)
    best = results["params"][best_index(results)]
    return Choice(_candidate(method, best, seed), best, results["params"])


def inner_folds(train: Examples, cv: int, seed: int) -> LabeledKFold | None:
    """At most `cv` folds with every class in each, or None if a class has one label or group."""
    units = np.arange(len(train)) if train.groups is None else train.groups
    codes = range(max(len(train.classes), 1))  # a regression has the one code 0
    rarest = min(len(np.unique(units[train.codes == code])) for code in codes)
    if rarest < 2:
        return None
    return LabeledKFold(
        min(cv, rarest), shuffle=True, random_state=seed, stratify=train.targets is None
    )


def divided(train: Examples, folds: LabeledKFold) -> list[tuple[Examples, Examples]]:
    pairs = folds.split(train.codes, train.y, train.groups)
    return [(train.take(inside), train.take(outside)) for inside, outside in pairs]


def score_model(
    metric: Metric, method: Method, fitted: BaseEstimator, train: Examples, test: Examples
) -> float:
    """The value of a metric that needs the model itself."""
    return float(scorer(metric.scoring)(fitted, method.features(test, train), method.labels(test)))


def _fold_scores(
    method: Method,
    params: Params,
    parts: list[tuple[Examples, Examples]],
    metric: Metric,
    seed: int,
) -> Iterator[FoldScore]:
    """Fit and score a candidate. Its warnings are dropped, since a poor fit scores poorly."""
    method = _candidate(method, params, seed)
    for inside, outside in parts:
        with recorded_warnings():
            fitted = method.fit(inside)
            outputs = method.outputs(fitted, inside, outside)
            try:
                if metric.needs_model:
                    score = score_model(metric, method, fitted, inside, outside)
                else:
                    score = metric(outputs)
            except AttributeError as error:
                raise ValueError(f"It cannot be scored by {metric.name}: {error}") from error
            margin = 0.0
            if outputs.confidence is not None:
                margin = mean_margin(metric.scoring, outputs.confidence, outputs.truth)
        yield FoldScore(score, margin)


def _candidate(method: Method, params: Params, seed: int) -> Method:
    """The parameters may hold estimators, which need a seed too."""
    return replace(method, model=_seeded(with_params(method.model, params), seed))


def _seeded(model: BaseEstimator, seed: int) -> BaseEstimator:
    unset = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return model.set_params(**dict.fromkeys(unset, seed))
