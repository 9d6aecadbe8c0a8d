"""The methods of a comparison: any model with its grid, and the baselines.

`Method` gives each model the rows in the form that it takes, so the protocol treats twinview's and
scikit-learn's models alike.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_outlier_detector, is_regressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC, SVR, OneClassSVM
from sklearn.utils import check_array
from sklearn.utils.sparsefuncs import mean_variance_axis

from ..estimators.estimator import Estimator
from ..estimators.fitting.inputs import Scaling
from ..estimators.fitting.options import graph_matrices
from ..estimators.fitting.plan import subgraph
from ..estimators.fitting.tasks import TASKS
from ..estimators.tuning.candidates import (
    GAMMA_FACTORS,
    Grid,
    GridName,
    Params,
    parts_of,
    with_params,
)
from ..estimators.tuning.metrics import Outputs
from ..estimators.tuning.search import (
    check_resampling,
    earlier_steps,
    first_learner,
    fit_earlier_steps,
    is_pairwise,
    last_step,
    transformed,
)
from ..language.formulation import TaskName
from .examples import Examples, View, dense_floats, join
from .scenarios import ScaleColumns, Scenario, preprocessing_views

BASELINES_NOTE = (
    "The baselines see the views joined, each scaled to the same variance on the training rows."
)
_SCALERS = {StandardScaler: "standard", MinMaxScaler: "minmax"}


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

    After tuning, `model` has the chosen `params`, and `candidates` holds all that were tried.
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
    params: Params = field(default_factory=dict)
    candidates: Sequence[Params] = ()

    @property
    def core(self) -> BaseEstimator:
        return last_step(self.model)[0]

    @property
    def kind(self) -> TaskName:
        if not hasattr(self.core, "__sklearn_tags__"):
            return "classification"
        if is_outlier_detector(self.core):
            return "novelty detection"
        return "regression" if is_regressor(self.core) else "classification"

    @property
    def is_twinview(self) -> bool:
        return isinstance(self.core, Estimator)

    @property
    def takes_views(self) -> bool:
        """Whether it gets a list of views, and not the views side by side."""
        model = self.model
        return isinstance(model, Estimator) and model.formulation.multi_view and model.views is None

    @property
    def graph(self) -> object:
        return self.core.graph if self.is_twinview else None

    def precomputed(self, n_views: int) -> list[int]:
        """The numbers of the views that it takes as precomputed kernels."""
        first = first_learner(self.model)
        kernel = "precomputed" if is_pairwise(first) else getattr(first, "kernel", None)
        kernels = kernel if isinstance(kernel, list | tuple) else [kernel] * n_views
        return [number for number, each in enumerate(kernels[:n_views]) if each == "precomputed"]

    def values_of(self, parameter: str) -> list[object]:
        """The values that a parameter of the last step may have after tuning, if it has it."""
        core, prefix = last_step(self.model)
        if not hasattr(core, parameter):
            return []
        own = [getattr(core, parameter)]
        if not self.grid or isinstance(self.grid, str):
            return own
        listed = [part.get(prefix + parameter, own) for part in parts_of(self.grid)]
        return [value for values in listed if np.iterable(values) for value in values]

    def on_rows(self, rows: np.ndarray) -> "Method":
        """The method with its adjacency matrices, if it has any, cut to these training rows."""
        if not graph_matrices(self.graph):
            return self
        return self.with_setting(graph=subgraph(self.graph, rows))

    def with_setting(self, **settings: object) -> "Method":
        """A copy, with these parameters of the model's last step changed."""
        model = clone(self.model)
        last_step(model)[0].set_params(**settings)
        return replace(self, model=model)

    def seen(self, train: Examples) -> Examples:
        """The training rows that this model is fitted on.

        Only semi-supervised models get unlabelled rows, and no detector gets novel ones.
        """
        takes_unlabelled = self.is_twinview or self._marks_with_minus_one
        is_seen = TASKS[train.kind].learns_from(train.codes) & (train.known | takes_unlabelled)
        return train if is_seen.all() else train.take(np.flatnonzero(is_seen))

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

    def keywords(self, examples: Examples) -> dict[str, Any]:
        """The keyword that hands the row data to one of twinview's models."""
        return {"row_data": examples.row_data} if self.is_twinview and examples.row_data else {}

    def fit(self, train: Examples, params: Params | None = None) -> BaseEstimator:
        """A fitted copy of the model, with these parameters."""
        seen = self.seen(train)
        fitted = with_params(self.on_rows(seen.columns).model, params or {})
        X, y = self.against(seen, seen), self.labels(seen)
        keywords = self.keywords(seen)
        check_resampling(fitted, seen.known, None, keywords.get("row_data"))
        if keywords:  # a pipeline would not pass them on
            last_step(fitted)[0].fit(*fit_earlier_steps(fitted, X, y), **keywords)
            return fitted
        return fitted.fit(X, y)

    def outputs(self, fitted: BaseEstimator, train: Examples, test: Examples) -> Outputs:
        """What a model that was fitted on `train` says about the rows of `test`."""
        X, keywords = self.against(test, self.seen(train)), self.keywords(test)
        if keywords:
            fitted, X = last_step(fitted)[0], transformed(fitted, X)
        predicted = np.asarray(fitted.predict(X, **keywords))
        if test.targets is not None:
            return Outputs(test.classes, test.targets, predicted.astype(float).reshape(len(test)))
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
        """scikit-learn's semi-supervised models take the label -1 as unlabelled."""
        semi_supervised = LabelPropagation | LabelSpreading | SelfTrainingClassifier
        return isinstance(self.core, semi_supervised)


# ---- The baselines ----
#
# scikit-learn's models on the joined views: what a new method has to beat.


def baselines_for(
    models: Sequence[Method], scenarios: Sequence[Scenario], common: str | None
) -> tuple[list[Method], list[str]]:
    """The baselines whose names no model has taken, and the notes that describe them.

    They scale their columns as the models do. If the models differ, a baseline runs once for each
    scaling, with the whole budget each time. Every method gets the `common` scaling already.
    """
    try:
        for scenario in scenarios:
            for view in scenario.examples.views:
                check_array(view, accept_sparse=True, dtype=float, ensure_all_finite=False)
    except (ValueError, TypeError):
        return [], ["There are no baselines, since they take only a matrix of numbers."]
    taken = {model.name for model in models}
    baselines = [each for each in _usual_baselines(scenarios) if each.name not in taken]
    if not baselines:
        return [], []
    used = {None if scale == common else scale for model in models for scale in _scales_of(model)}
    scales = sorted(used, key=lambda scale: scale or "") or [None]
    methods, names = [], defaultdict(list)
    for baseline in baselines:
        if baseline.adapt is None:  # trees and precomputed kernels do not depend on the scaling
            methods.append(baseline)
            continue
        for scale in scales:
            name = baseline.name if scale == scales[0] else f"{baseline.name} ({scale})"
            if name not in taken:
                methods.append(replace(baseline, name=name, adapt=partial(_adapted, scale=scale)))
                names[scale or common or "none"].append(name)
    notes = [BASELINES_NOTE]
    if any(scales) and names:
        parts = [f"{scale} for {', '.join(each)}" for scale, each in names.items()]
        notes.append(
            "Before that, their columns are scaled as the models' are, with one row for each "
            f"scaling: {'; '.join(parts)}."
        )
    others = [m.name for m in models if set(map(type, earlier_steps(m.model))) - {*_SCALERS}]
    if others:
        notes.append(f"The baselines do not get the other pipeline steps of {', '.join(others)}.")
    return methods, notes


def _usual_baselines(scenarios: Sequence[Scenario]) -> list[Method]:
    """Those that suit the data. The first of each task takes precomputed kernels too."""
    examples = scenarios[0].examples
    machine = {"classification": svc, "regression": svr, "novelty detection": _one_class_svm}
    if examples.kernels:
        only_kernels = len(examples.kernels) == len(examples.views)
        return [machine[examples.kind]("precomputed")] if only_kernels else []
    unlabelled = any(scenario.splits[0].hidden.any() for scenario in scenarios)
    is_sparse = any(map(sparse.issparse, examples.views))
    others = {
        "classification": [label_spreading()] if unlabelled else [],
        "regression": [] if is_sparse else [gradient_boosting(HistGradientBoostingRegressor)],
        "novelty detection": [_isolation_forest()],
    }
    return [machine[examples.kind]("rbf"), *others[examples.kind]]


def _scales_of(method: Method) -> list[str | None]:
    """Its own `scale`, or else that of a scaler in its pipeline."""
    steps = [_SCALERS[type(s)] for s in earlier_steps(method.model) if type(s) in _SCALERS]
    if not method.is_twinview:
        return [*steps[-1:]]
    piped = steps[-1] if steps else None
    return [own if isinstance(own, str) else piped for own in method.values_of("scale")]


def svc(kernel: str = "rbf", name: str = "SVC") -> Method:
    grid = {"C": _powers(-7, 7) if kernel == "linear" else _powers(-2, 10)}
    return _kernel_machine(name, SVC(kernel=kernel, gamma=1.0), grid)


def svr(kernel: str = "rbf") -> Method:
    """Its C and epsilon follow the spread of y, as those of twinview's models do."""
    grid = {"C": _powers(-2, 10), "epsilon": [0.01, 0.03, 0.1, 0.3]}
    method = _kernel_machine("SVR", SVR(kernel=kernel, gamma=1.0), grid)
    return replace(method, in_target_units=("model__C", "model__epsilon"))


def _one_class_svm(kernel: str) -> Method:
    grid = {"nu": [0.01, 0.02, 0.05, 0.1, 0.2, 0.5]}
    return _kernel_machine("sklearn OneClassSVM", OneClassSVM(kernel=kernel, gamma=1.0), grid)


def _isolation_forest() -> Method:
    grid = {"max_samples": ["auto", 0.1, 0.25, 0.5, 1.0], "max_features": [0.25, 0.5, 0.75, 1.0]}
    return _baseline("IsolationForest", IsolationForest(), grid)


def label_spreading() -> Method:
    grid = {"alpha": [0.05, 0.2, 0.5, 0.8, 0.9, 0.95]}
    return _kernel_machine("LabelSpreading", LabelSpreading(max_iter=300), grid)


def gradient_boosting(kind: type[BaseEstimator] = HistGradientBoostingClassifier) -> Method:
    grid = {
        "learning_rate": [0.025, 0.05, 0.1, 0.2, 0.4],
        "max_leaf_nodes": [2, 4, 8, 31],
        "min_samples_leaf": [2, 5, 10, 20],
    }
    return _baseline("Boosting", kind(), grid)


@dataclass(eq=False, repr=False)
class BalanceViews(TransformerMixin, BaseEstimator):
    """Give each block of columns an equal share of a total variance of 1.

    Otherwise the view with the largest values dominates, and the baseline is unfairly weak.
    A `scaling` of the single columns is applied first.
    """

    widths: tuple[int, ...] = ()
    scaling: Scaling | None = None

    def fit(self, X: View, y: object = None) -> "BalanceViews":
        X = self._scaled(X)
        variances = mean_variance_axis(X, axis=0)[1] if sparse.issparse(X) else X.var(axis=0)
        totals = np.add.reduceat(variances, np.cumsum([0, *self.widths[:-1]]))
        totals[totals == 0] = 1
        self.scale_ = np.repeat(1 / np.sqrt(totals * len(totals)), self.widths)
        return self

    def transform(self, X: View) -> View:
        X = self._scaled(X)
        return X @ sparse.diags(self.scale_) if sparse.issparse(X) else X * self.scale_

    def _scaled(self, X: View) -> View:
        X = X.astype(float) if sparse.issparse(X) else dense_floats(X)
        if self.scaling is None:
            return X
        if sparse.issparse(X):  # an offset would fill the matrix, and does not change distances
            return X @ sparse.diags(1 / self.scaling.divisor)
        return self.scaling.apply(X)


class BalanceKernels(TransformerMixin, BaseEstimator):
    """Add up kernels that stand side by side, each with an equal share of a variance of 1."""

    def fit(self, X: np.ndarray, y: object = None) -> "BalanceKernels":
        kernels = np.hsplit(X, X.shape[1] // len(X))
        variances = np.array([K.diagonal().mean() - K.mean() for K in kernels])
        variances[variances <= 0] = 1
        self.weights_ = 1 / (variances * len(kernels))
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return np.tensordot(self.weights_, np.hsplit(X, len(self.weights_)), axes=1)


def in_data_units(params: Params, fitted: BaseEstimator) -> Params:
    """A baseline's parameters, with gamma for the views as they were before they were balanced.

    Scaling a view by s is the same as multiplying its gamma by s^2.
    """
    balance = fitted[0] if isinstance(fitted, Pipeline) else None
    if not isinstance(balance, BalanceViews) or "model__gamma" not in params:
        return params
    scales = balance.scale_[np.cumsum(balance.widths) - 1]
    gammas = (params["model__gamma"] * scales**2).tolist()
    return {**params, "model__gamma": gammas if len(gammas) > 1 else gammas[0]}


def _kernel_machine(name: str, model: BaseEstimator, grid: dict[str, list[float]]) -> Method:
    """The baseline as a pipeline, behind a step that balances the views or kernels.

    The common factors multiply the model's own gamma. For an SVM that is 1, which at a total
    variance of 1 is both scikit-learn's default and twinview's.
    """
    grid = {f"model__{key}": values for key, values in grid.items()}
    if model.kernel == "rbf":
        grid["model__gamma"] = [factor * model.gamma for factor in GAMMA_FACTORS]
    mixes = model.kernel == "precomputed"
    balance = BalanceKernels() if mixes else BalanceViews()
    method = _baseline(name, Pipeline([("balance", balance), ("model", model)]), grid)
    return replace(method, mixes_kernels=mixes, adapt=None if mixes else _adapted)


def _baseline(name: str, model: BaseEstimator, grid: Mapping[str, object]) -> Method:
    """Its own defaults are its first candidate, as they are for twinview's models."""
    return Method(name, model, grid, first={key: model.get_params()[key] for key in grid})


def _adapted(pipeline: Pipeline, train: Examples, scale: str | None = None) -> Pipeline:
    """The statistics include the unlabelled training rows, which the baseline may never see."""
    if scale is not None:
        pipeline[0].scaling = ScaleColumns(scale).fit(preprocessing_views(train)).scaling_
    return pipeline.set_params(balance__widths=tuple(np.shape(view)[1] for view in train.views))


def _powers(low: int, high: int) -> list[float]:
    """From 2^low to 2^high, in steps of the square root of 2."""
    return [2 ** (step / 2) for step in range(2 * low, 2 * high + 1)]
