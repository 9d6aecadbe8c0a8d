"""Choose a method's hyper-parameters. Nothing here is ever given a test row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from ..estimators.search import Search
from ..estimators.tuning import grids
from ..estimators.tuning.folds import LabeledKFold
from ..estimators.tuning.isolation import recorded_warnings
from .examples import Examples
from .methods import Method
from .metrics import ACCURACY, Metric
from .outputs import Outputs


@dataclass(frozen=True)
class Budget:
    """What every method may spend: `n_iter` candidates on `cv` folds, and then a calibration."""

    n_iter: int = 20
    cv: int = 4
    scoring: Metric = ACCURACY
    calibrate: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.n_iter, int | np.integer) or self.n_iter < 0:
            raise ValueError(f"n_iter must be a whole number, 0 or more, not {self.n_iter!r}.")
        if not isinstance(self.cv, int | np.integer) or self.cv < 2:
            raise ValueError(f"cv must be a whole number, 2 or more, not {self.cv!r}.")
        if not isinstance(self.calibrate, bool | np.bool_):
            raise ValueError(f"calibrate must be True or False, not {self.calibrate!r}.")


@dataclass(frozen=True, eq=False)
class Choice:
    """The model with its chosen parameters, not yet fitted, and the candidates that were tried."""

    model: Any
    params: dict[str, Any]
    candidates: list[dict[str, Any]]


def choose(method: Method, train: Examples, budget: Budget, seed: int) -> Choice:
    """Cross-validate on the labelled rows. The folds depend on the rows and the seed alone."""
    model = _seeded(clone(method.model), seed)
    if method.adapt is not None:
        model = method.adapt(model, train)
    has_grid = method.is_searchable if method.grid is None else bool(method.grid)
    folds = inner_folds(train, budget.cv, seed)
    if not has_grid or budget.n_iter == 0 or folds is None:
        return Choice(model, {}, [])

    if method.is_searchable:
        search = Search(
            model,
            method.grid,
            n_iter=budget.n_iter,
            cv=folds,
            scoring=budget.scoring.for_classes(train.classes),
            refit=False,
            progress=False,
            n_jobs=1,
            random_state=seed,
        ).fit(*method.training_set(train), groups=train.groups, **method.keywords(train))
        best, candidates = search.best_params_, list(search.cv_results_["params"])
    else:
        candidates = grids.candidates(method.grid, budget.n_iter, seed, first=method.first)
        models = [_seeded(configured(model, params), seed) for params in candidates]
        best = candidates[_best(method, models, divided(train, folds), budget.scoring)]
    return Choice(_seeded(configured(model, best), seed), best, candidates)


def inner_folds(train: Examples, cv: int, seed: int) -> LabeledKFold | None:
    """At most `cv` folds with every class in each, or None if a class has one label or group."""
    units = np.arange(len(train)) if train.groups is None else train.groups
    rarest = min(len(np.unique(units[train.codes == code])) for code in range(len(train.classes)))
    return LabeledKFold(min(cv, rarest), shuffle=True, random_state=seed) if rarest > 1 else None


def divided(train: Examples, folds: LabeledKFold) -> list[tuple[Examples, Examples]]:
    pairs = folds.split(train.codes, train.y, train.groups)
    return [(train.take(inside), train.take(outside)) for inside, outside in pairs]


def configured(model: Any, params: dict[str, Any]) -> Any:
    # A grid may hold estimators, which must not be fitted in place.
    return clone(model).set_params(**clone(params, safe=False))


def score_model(
    metric: Metric, method: Method, fitted: Any, train: Examples, test: Examples
) -> float:
    """The value of a metric that needs the model itself."""
    return float(metric.scoring(fitted, method.features(test, train), method.labels(test)))


def _best(
    method: Method, models: list[Any], parts: list[tuple[Examples, Examples]], metric: Metric
) -> int:
    """Search's rule for any estimator: the best mean score, and among equals the widest margin."""
    merits, failure = {}, None
    for number, model in enumerate(models):
        try:
            # A poor candidate is expected to complain, and its score speaks for it.
            with recorded_warnings():
                merit = np.mean([_merit(method, model, *part, metric) for part in parts], axis=0)
        except (ValueError, ArithmeticError, Warning) as error:
            failure = error
        else:
            merits[number] = (round(np.nan_to_num(merit[0], nan=-1e99), 10), round(merit[1], 6))
    if not merits:
        raise ValueError(f"Every candidate failed. The last said: {failure}") from failure
    return max(merits, key=merits.__getitem__)


def _merit(
    method: Method, model: Any, inside: Examples, outside: Examples, metric: Metric
) -> tuple[float, float]:
    fitted = method.fit(model, inside)
    outputs = method.outputs(fitted, inside, outside)
    try:
        if metric.needs_model:
            score = score_model(metric, method, fitted, inside, outside)
        else:
            score = metric(outputs)
    except AttributeError as error:
        raise ValueError(f"It cannot be scored by {metric.name}: {error}") from error
    return score, _margin(outputs, balanced=metric.scoring != "accuracy")


def _margin(outputs: Outputs, balanced: bool) -> float:
    """How far the true class leads on held-out rows, in units of the leads' own size."""
    if outputs.confidence is None:
        return 0.0
    values, codes = np.nan_to_num(outputs.confidence), outputs.truth
    if values.ndim == 1:
        lead = np.where(codes == 1, values, -values)
    else:
        own = codes[:, None] == np.arange(values.shape[1])
        lead = values[own] - np.where(own, -np.inf, values).max(axis=1)
    weights = 1 / np.bincount(codes)[codes] if balanced else None
    size = np.sqrt(np.average(lead**2, weights=weights))
    return float(np.average(lead, weights=weights) / size) if size > 0 else 0.0


def _seeded(model: Any, seed: int) -> Any:
    unset = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return model.set_params(**dict.fromkeys(unset, seed))
