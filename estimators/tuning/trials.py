"""Score candidates on every fold. Each is fitted by the one fit path, with a cache between them."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from ..classifier import Classifier
from ..fitting.cache import Cache, key_of
from ..fitting.fit import Fit, fit_model
from ..fitting.inputs import is_list_of_views
from ..fitting.multiclass import winners
from ..fitting.settings import check_settings
from ..fitting.training import TrainingSet, training_set
from .scoring import DIRECT, for_classes, scorer

Fold = tuple[np.ndarray, np.ndarray]


class Trial(NamedTuple):
    """One candidate's score and margin on each fold, and its worst gap or why it failed."""

    scores: np.ndarray
    margins: np.ndarray
    gap: float
    certified: bool
    error: Exception | None = None


def final_step(model: Any) -> tuple[Classifier, str]:
    """The `Classifier` of a model or a pipeline, and the prefix of its parameters' names."""
    last, prefix = model, ""
    if isinstance(model, Pipeline):
        last, prefix = model.steps[-1][1], model.steps[-1][0] + "__"
    if not isinstance(last, Classifier):
        raise ValueError(
            "Search tunes a Classifier(formulation), or a pipeline that ends in one; got "
            f"{model!r}."
        )
    return last, prefix


def configured(model: Classifier, params: Mapping[str, Any]) -> Classifier:
    """A shallow `clone(model).set_params(**params)`, which takes a fraction of the time."""
    model = copy.copy(model)
    model.formulation = copy.copy(params.get("formulation", model.formulation))
    for name, value in params.items():
        if name.startswith("formulation__"):
            setattr(model.formulation, name.removeprefix("formulation__"), value)
        elif name != "formulation":
            setattr(model, name, value)
    return model


def rows_of(X: Any, rows: np.ndarray) -> Any:
    if is_list_of_views(X):
        return [rows_of(view, rows) for view in X]
    return _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, rows)


@dataclass(frozen=True)
class Trials:
    """The result of `run` depends on its arguments alone, and so not on the workers."""

    model: Any
    X: Any
    y: Any
    sample_weight: Any
    row_data: Any
    folds: list[Fold]
    scoring: Any

    def run(self, candidates: list[dict[str, Any]]) -> list[Trial]:
        prepared, trials = Cache(), []
        for params in candidates:
            try:
                trials.append(self._trial(params, prepared))
            except Exception as error:  # one bad candidate must not end a long search
                nothing = np.full(len(self.folds), np.nan)
                trials.append(Trial(nothing, nothing, np.nan, False, error.with_traceback(None)))
        return trials

    def _trial(self, params: dict[str, Any], prepared: Cache) -> Trial:
        last, prefix = final_step(self.model)
        own = {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
        earlier = {k: v for k, v in params.items() if not k.startswith(prefix)}
        model = configured(earlier.pop(prefix[:-2], last), own)
        check_settings(model)
        results, certificates = [], []
        for number, (train, test) in enumerate(self.folds):
            head, data, cache = self._data(model, earlier, number, prepared)
            mask = np.zeros(data.n_rows, dtype=bool)
            mask[train] = True
            fit = fit_model(model, data, mask, cache)
            certificates.append(fit.certificate)
            scores, truth = fit.scores(data, test, cache), data.labels.codes[test]
            if isinstance(self.scoring, str) and self.scoring in DIRECT:
                score = DIRECT[self.scoring](truth, winners(scores))
            else:
                score = self._by_scorer(head, model, fit, data, test)
            results.append((score, _margin(scores, truth, self.scoring != "accuracy")))
        certified = model.early_stopping or all(each.ok for each in certificates)
        scores, margins = np.array(results).T
        return Trial(scores, margins, max(each.error for each in certificates), certified)

    def _data(
        self, model: Classifier, earlier: dict[str, Any], number: int, prepared: Cache
    ) -> tuple[Pipeline | None, TrainingSet, Cache]:
        """A pipeline's earlier steps are fitted on the fold's training rows alone."""
        piped = isinstance(self.model, Pipeline) and len(self.model) > 1

        def prepare() -> tuple[Pipeline | None, TrainingSet, Cache]:
            head, X, train = None, self.X, self.folds[number][0]
            if piped:
                head = clone(self.model[:-1]).set_params(**clone(earlier, safe=False))
                X = head.fit(rows_of(X, train), rows_of(self.y, train)).transform(X)
            return (
                head,
                training_set(model, X, self.y, self.sample_weight, self.row_data),
                Cache(reuse=True),
            )

        return prepared.get(number if piped else 0, key_of(earlier), prepare)

    def _by_scorer(
        self,
        head: Pipeline | None,
        model: Classifier,
        fit: Fit,
        data: TrainingSet,
        test: np.ndarray,
    ) -> float:
        fitted: Any = copy.copy(model)._adopt(fit, data)
        if self.row_data is not None:  # a scorer has no way to pass it
            given = {name: np.asarray(self.row_data[name])[test] for name in data.row_data}
            decide = fitted.decision_function
            fitted.decision_function = _named(lambda X, row_data=None: decide(X, given))
        if head is not None:
            fitted = Pipeline([*head.steps, (self.model.steps[-1][0], fitted)])
        truth = data.labels.classes[data.labels.codes[test]]
        score = scorer(for_classes(self.scoring, data.labels.classes))
        return float(score(fitted, rows_of(self.X, test), truth))


def _named(function: Any) -> Any:
    function.__name__ = "decision_function"  # scikit-learn's scorers go by the name
    return function


def _margin(scores: np.ndarray, truth: np.ndarray, balanced: bool) -> float:
    """The mean margin, in units of the decision values' own size."""
    if scores.ndim == 1:
        margins = np.where(truth == 1, scores, -scores)
    else:
        own = truth[:, None] == np.arange(scores.shape[1])
        margins = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
    weights = 1 / np.bincount(truth)[truth] if balanced else np.ones(len(truth))
    weights /= weights.sum()
    return float(weights @ margins / (np.sqrt(weights @ margins**2) or 1.0))
