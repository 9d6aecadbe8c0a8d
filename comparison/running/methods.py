"""A named model, what it is tuned over, and the form in which it takes the rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_outlier_detector, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier

from ...estimators.base import Estimator
from ...estimators.fitting.tasks import TASKS
from ...estimators.tuning.grids import Grid, GridName, Params, with_params
from ...estimators.tuning.pipelines import (
    check_resampling,
    fit_earlier_steps,
    resamples,
    transformed,
)
from ...language.families import TaskName
from .examples import Examples, View, join
from .outputs import Outputs


@dataclass(frozen=True, eq=False)
class Method:
    """One row of a table.

    `grid` is None for the default: Search's grid for twinview's models, and no tuning for any
    other. `first` is a candidate to try before those of the grid. `view` restricts the method
    to one view. `adapt` changes the model in the light of the training rows, before it is tuned.
    A model that takes one matrix gets the sum of precomputed kernels, unless it `mixes_kernels`
    itself. If a `required` method fails on its first run, the comparison stops. `final` holds
    parameters that are set after the tuning, for the model that is reported. The values of
    the names `in_target_units`, in `grid` and `first`, are multiplied by the spread of y.
    """

    name: str
    model: BaseEstimator
    grid: Grid | GridName | None = None
    first: Params | None = None
    view: int | None = None
    adapt: Callable[[BaseEstimator, Examples], BaseEstimator] | None = None
    mixes_kernels: bool = False
    required: bool = False
    final: Params | None = None
    in_target_units: tuple[str, ...] = ()

    @property
    def kind(self) -> TaskName:
        core = last_step(self.model)
        if isinstance(core, Estimator):
            return core._task().name
        if not hasattr(core, "__sklearn_tags__"):
            return "classification"
        if is_outlier_detector(core):
            return "novelty detection"
        return "regression" if is_regressor(core) else "classification"

    @property
    def is_twinview(self) -> bool:
        return isinstance(last_step(self.model), Estimator)

    @property
    def is_searchable(self) -> bool:
        """Whether Search takes it: a pipeline within a pipeline is tuned as any estimator is."""
        last = self.model[-1] if isinstance(self.model, Pipeline) else self.model
        return isinstance(last, Estimator)

    @property
    def takes_views(self) -> bool:
        model = self.model
        return isinstance(model, Estimator) and model.formulation.multi_view and model.views is None

    @property
    def graph(self) -> object:
        return last_step(self.model).graph if self.is_twinview else None

    def values_of(self, parameter: str) -> list[object]:
        """The values that a parameter of the last step may have after tuning, if it has it."""
        core = last_step(self.model)
        if not hasattr(core, parameter):
            return []
        prefix, step = "", self.model
        while isinstance(step, Pipeline):
            prefix, step = f"{prefix}{step.steps[-1][0]}__", step[-1]
        key, own = prefix + parameter, [getattr(core, parameter)]
        if not self.grid or isinstance(self.grid, str):
            return own
        parts = [self.grid] if isinstance(self.grid, Mapping) else self.grid
        listed = [part.get(key, own) for part in parts]
        return [value for values in listed if np.iterable(values) for value in values]

    def on_rows(self, rows: np.ndarray) -> "Method":
        """The method with its adjacency matrices, if it has any, cut to these training rows."""
        if not graph_matrices(self.graph):
            return self
        return self.with_setting(graph=_subgraph(self.graph, rows))

    def with_setting(self, **settings: object) -> "Method":
        """A copy, with these parameters of the model's last step changed."""
        model = clone(self.model)
        last_step(model).set_params(**settings)
        return replace(self, model=model)

    def seen(self, train: Examples) -> Examples:
        """The training rows that this model is fitted on.

        Only semi-supervised models get unlabelled rows, and no detector gets novel ones.
        """
        takes_unlabelled = self.is_twinview or self._marks_with_minus_one
        is_seen = TASKS[train.kind].learns_from(train.codes) & (train.labeled | takes_unlabelled)
        return train if is_seen.all() else train.take(np.flatnonzero(is_seen))

    def features(self, examples: Examples, train: Examples) -> View | list[View]:
        """X for a model that is fitted on `train`."""
        return self.against(examples, self.seen(train) if examples.kernels else train)

    def against(self, examples: Examples, columns: Examples) -> View | list[View]:
        """X, with each precomputed kernel cut to the rows in `columns`."""
        views = examples.against(columns)
        if self.view is not None:
            return views[self.view]
        if self.takes_views and len(views) > 1:
            return views
        return sum(views) if examples.kernels and not self.mixes_kernels else join(views)

    def labels(self, examples: Examples) -> np.ndarray:
        return examples.codes if self._marks_with_minus_one else examples.y

    def keywords(self, examples: Examples) -> dict[str, dict[str, np.ndarray]]:
        return {"row_data": examples.row_data} if self.is_twinview and examples.row_data else {}

    def fit(self, train: Examples, params: Params | None = None) -> BaseEstimator:
        """A fitted copy of the model, with these parameters."""
        seen = self.seen(train)
        fitted = with_params(self.on_rows(seen.columns).model, params or {})
        X, y = self.against(seen, seen), self.labels(seen)
        keywords = self.keywords(seen)
        if resamples(fitted):
            check_resampling(bool(seen.labeled.all()), None, keywords.get("row_data"))
        if keywords:  # a pipeline would not pass them on
            last_step(fitted).fit(*fit_earlier_steps(fitted, X, y), **keywords)
            return fitted
        return fitted.fit(X, y)

    def outputs(self, fitted: BaseEstimator, train: Examples, test: Examples) -> Outputs:
        X, keywords = self.features(test, train), self.keywords(test)
        if keywords:
            fitted, X = last_step(fitted), transformed(fitted, X)
        predicted = np.asarray(fitted.predict(X, **keywords))
        if test.targets is not None:
            return Outputs(test.classes, test.truth, predicted.astype(float).reshape(len(test)))
        if not self._marks_with_minus_one:
            predicted = np.argmax(predicted[:, None] == test.classes, axis=1)
        decision = probability = None
        if hasattr(fitted, "decision_function"):
            decision = np.asarray(fitted.decision_function(X, **keywords), dtype=float)
        if hasattr(fitted, "predict_proba"):
            # LabelSpreading divides 0 by 0 on a row that is far from every training row.
            with np.errstate(invalid="ignore"):
                probability = fitted.predict_proba(X, **keywords)
            probability = np.nan_to_num(probability, nan=1 / len(test.classes))
        return Outputs(test.classes, test.codes, predicted, decision, probability)

    @property
    def _marks_with_minus_one(self) -> bool:
        semi_supervised = LabelPropagation | LabelSpreading | SelfTrainingClassifier
        return isinstance(last_step(self.model), semi_supervised)


def last_step(model: BaseEstimator) -> BaseEstimator:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def graph_matrices(graph: Any) -> list[Any]:
    """The adjacency matrices in a value of an estimator's `graph`."""
    entries = graph if _is_per_view(graph) else [graph]
    return [entry for entry in entries if entry is not None and not callable(entry)]


def _is_per_view(graph: object) -> bool:
    return isinstance(graph, list | tuple) and all(np.ndim(entry) != 1 for entry in graph)


def _subgraph(graph: Any, rows: np.ndarray) -> Any:
    if _is_per_view(graph):
        return [_subgraph(entry, rows) for entry in graph]
    if graph is None or callable(graph):
        return graph
    matrix = sparse.csr_matrix(graph) if sparse.issparse(graph) else np.asarray(graph)
    return matrix[rows][:, rows]
