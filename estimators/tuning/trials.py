"""Score candidates on every fold. Each is fitted by the one fit path, with a cache between them."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from ..base import Estimator
from ..fitting.cache import Cache, SharedTrees, key_of
from ..fitting.inputs import is_list_of_views
from ..fitting.labels import Labels
from ..fitting.training import RowData, TrainingSet
from .folds import Fold
from .grids import Params, with_params
from .pipelines import check_resampling, fit_earlier_steps, resamples, transformed
from .results import FoldScore, Trial, try_candidate
from .scoring import Scoring, Weights, direct_score, for_classes, mean_margin, scorer


def final_step(model: BaseEstimator) -> tuple[Estimator, str]:
    """The estimator of a model or a pipeline, and the prefix of its parameters' names."""
    last, prefix = model, ""
    if isinstance(model, Pipeline):
        last, prefix = model.steps[-1][1], model.steps[-1][0] + "__"
    if not isinstance(last, Estimator):
        raise ValueError(
            "Search tunes a Classifier(formulation), a Regressor or a NoveltyDetector, or a "
            f"pipeline that ends in one; got {model!r}."
        )
    return last, prefix


def _shallow_copy(model: Estimator, params: Params) -> Estimator:
    """Like `with_params`, in a fraction of the time."""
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
        last, prefix = final_step(self.model)
        own = {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
        earlier = {k: v for k, v in params.items() if not k.startswith(prefix)}
        model = _shallow_copy(earlier.pop(prefix[:-2], last), own)
        model._check()
        allowed = model._task().learns_from(self.truth.codes)
        for number, (train, test) in enumerate(self.folds):
            # Without earlier steps, all folds have the same features and share one cache.
            slot = number if self._has_earlier_steps else 0
            prepare = partial(self._prepare, model, earlier, train[allowed[train]])
            pipeline, data, cache = prepared.get(slot, key_of(earlier), prepare)
            if resamples(pipeline):
                # The data holds only the resampled training rows, so the held-out rows are new.
                fit = model._solve(data, None, cache)
                held_out = transformed(pipeline, rows_of(self.X, test))
                decision = model._adopt(fit, data)._scores(held_out, None)
            else:
                mask = np.zeros(data.n_rows, dtype=bool)
                mask[train] = True
                fit = model._solve(data, mask, cache)
                decision = fit.scores(data, test, cache)
            has_classes = self.truth.targets is None
            truth = (self.truth.codes if self.truth.targets is None else self.truth.targets)[test]
            weights = None if self.score_weights is None else self.score_weights[test]
            score = direct_score(self.scoring, model._task().predictions(decision), truth, weights)
            if score is None:
                fitted = copy.copy(model)._adopt(fit, data)
                score = self._call_scorer(pipeline, fitted, data, test)
            margin = mean_margin(self.scoring, decision, truth, weights) if has_classes else 0.0
            certified = model.early_stopping or fit.certificate.ok
            yield FoldScore(score, margin, fit.certificate.error, certified)

    @property
    def _has_earlier_steps(self) -> bool:
        return isinstance(self.model, Pipeline) and len(self.model) > 1

    def _prepare(
        self, model: Estimator, earlier: Params, train: np.ndarray
    ) -> tuple[Pipeline | None, TrainingSet, Cache]:
        """A pipeline's earlier steps are fitted on the fold's training rows alone."""
        pipeline, X, y = None, self.X, self.y
        if self._has_earlier_steps:
            pipeline = with_params(self.model, earlier)
            if resamples(pipeline):
                check_resampling(bool(self.truth.known.all()), self.sample_weight, self.row_data)
            seen = fit_earlier_steps(pipeline, rows_of(X, train), rows_of(y, train))
            X, y = seen if resamples(pipeline) else (transformed(pipeline, X), y)
        data = model._training_set(X, y, self.sample_weight, self.row_data)
        return pipeline, data, Cache(reuse=True, trees=self.trees)

    def _call_scorer(
        self, pipeline: Pipeline | None, fitted: BaseEstimator, data: TrainingSet, test: np.ndarray
    ) -> float:
        if self.row_data is not None:
            held_out = {name: np.asarray(self.row_data[name])[test] for name in data.row_data}
            fitted = _WithRowData(fitted, held_out)
        if pipeline is not None:
            fitted = type(pipeline)([*pipeline.steps[:-1], (pipeline.steps[-1][0], fitted)])
        classes, targets = self.truth.classes, self.truth.targets
        truth = classes[self.truth.codes[test]] if targets is None else targets[test]
        score = scorer(for_classes(self.scoring, classes))
        weights = {} if self.score_weights is None else {"sample_weight": self.score_weights[test]}
        return float(score(fitted, rows_of(self.X, test), truth, **weights))


class _WithRowData:
    """A fitted model with the row data of the held-out rows, which a scorer cannot pass."""

    def __init__(self, model: Estimator, row_data: dict[str, np.ndarray]) -> None:
        self._model, self._row_data = model, row_data

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._model, name)
        if name in ("predict", "predict_proba", "decision_function", "score"):
            # scikit-learn's scorers read the method's name.
            return update_wrapper(partial(attribute, row_data=self._row_data), attribute)
        return attribute
