"""Choose a method's hyper-parameters and fit it. Nothing here is ever given a test row."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from ..estimators.classifier import Classifier
from ..estimators.search import Search
from ..estimators.tuning import grids
from ..estimators.tuning.folds import LabeledKFold
from .methods import Method
from .tasks import Rows


@dataclass(frozen=True)
class Budget:
    """What every method may spend: `n_iter` candidates on `cv` folds."""

    n_iter: int = 20
    cv: int = 4
    scoring: str = "accuracy"

    def __post_init__(self) -> None:
        if not isinstance(self.n_iter, int | np.integer) or self.n_iter < 0:
            raise ValueError(f"n_iter must be a whole number, 0 or more, not {self.n_iter!r}.")
        if not isinstance(self.cv, int | np.integer) or self.cv < 2:
            raise ValueError(f"cv must be a whole number, 2 or more, not {self.cv!r}.")
        if self.scoring not in SCORES:
            raise ValueError(f"scoring must be one of {list(SCORES)}, not {self.scoring!r}.")


@dataclass(frozen=True, eq=False)
class Choice:
    """The model with its chosen parameters, not yet fitted, and the candidates that were tried."""

    model: Any
    params: dict[str, Any]
    candidates: list[dict[str, Any]]


def accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean(truth == predicted))


def balanced_accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The mean recall of the classes that occur in `truth`."""
    return float(np.mean([np.mean(predicted[truth == code] == code) for code in np.unique(truth)]))


SCORES = {"accuracy": accuracy, "balanced_accuracy": balanced_accuracy}


def choose(method: Method, train: Rows, budget: Budget, seed: int) -> Choice:
    """Cross-validate on the labelled rows. The folds depend on the rows and the seed alone."""
    model = _seeded(clone(method.model), seed)
    if method.adapt is not None:
        model = method.adapt(model, train)
    certified = isinstance(model, Classifier)
    has_grid = certified if method.grid is None else bool(method.grid)
    n_folds = min(budget.cv, _rarest_class(train))
    if not has_grid or budget.n_iter == 0 or n_folds < 2:
        return Choice(model, {}, [])

    folds = LabeledKFold(n_folds, shuffle=True, random_state=seed)
    if certified:
        search = Search(
            model,
            method.grid,
            n_iter=budget.n_iter,
            cv=folds,
            scoring=budget.scoring,
            refit=False,
            progress=False,
            n_jobs=1,
            random_state=seed,
        ).fit(*method.training_set(train), groups=train.groups)
        best, candidates = search.best_params_, list(search.cv_results_["params"])
    else:
        candidates = grids.candidates(method.grid, budget.n_iter, seed)
        pairs = folds.split(method.features(train), train.y, train.groups)
        parts = [(train.take(inside), train.take(outside)) for inside, outside in pairs]
        best = _best(method, model, candidates, parts, budget.scoring, seed)
    return Choice(_seeded(configured(model, best), seed), best, candidates)


def configured(model: Any, params: dict[str, Any]) -> Any:
    # A grid may hold estimators, which must not be fitted in place.
    return clone(model).set_params(**clone(params, safe=False))


def _best(
    method: Method,
    model: Any,
    candidates: list[dict[str, Any]],
    parts: list[tuple[Rows, Rows]],
    scoring: str,
    seed: int,
) -> dict[str, Any]:
    """Search's rule for any estimator: the best mean score, and among equals the widest margin."""
    merits, failure = {}, None
    for number, params in enumerate(candidates):
        candidate = _seeded(configured(model, params), seed)
        try:
            with warnings.catch_warnings():
                # A poor candidate is expected to complain, and its score speaks for it.
                warnings.simplefilter("ignore")
                merit = np.mean([_merit(method, candidate, *part, scoring) for part in parts], 0)
        except (ValueError, ArithmeticError) as error:
            failure = error
        else:
            merits[number] = (round(merit[0], 10), round(merit[1], 6))
    if not merits:
        raise ValueError(f"Every candidate failed. The last said: {failure}") from failure
    return candidates[max(merits, key=merits.__getitem__)]


def _merit(
    method: Method, model: Any, inside: Rows, outside: Rows, scoring: str
) -> tuple[float, float]:
    fitted = clone(model).fit(*method.training_set(inside))
    score = SCORES[scoring](outside.codes, method.predict(fitted, outside))
    codes = outside.codes
    weights = 1 / np.bincount(codes)[codes] if scoring == "balanced_accuracy" else None
    return score, _margin(fitted, method.features(outside), codes, weights)


def _margin(fitted: Any, X: Any, codes: np.ndarray, weights: np.ndarray | None) -> float:
    """How far the true class leads on held-out rows, in units of the leads' own size."""
    rate = getattr(fitted, "decision_function", None) or getattr(fitted, "predict_proba", None)
    if rate is None:
        return 0.0
    values = np.nan_to_num(rate(X))
    if values.ndim == 1:
        lead = np.where(codes == 1, values, -values)
    else:
        own = codes[:, None] == np.arange(values.shape[1])
        lead = values[own] - np.where(own, -np.inf, values).max(axis=1)
    size = np.sqrt(np.average(lead**2, weights=weights))
    return float(np.average(lead, weights=weights) / size) if size > 0 else 0.0


def _rarest_class(rows: Rows) -> int:
    """The fewest labels, or labelled groups, that a class has."""
    units = np.arange(len(rows.codes)) if rows.groups is None else rows.groups
    return min(len(np.unique(units[rows.codes == code])) for code in range(len(rows.classes)))


def _seeded(model: Any, seed: int) -> Any:
    unset = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return model.set_params(**dict.fromkeys(unset, seed))
