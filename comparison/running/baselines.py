"""scikit-learn's models on the joined views: what a new method has to beat."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC, SVR, OneClassSVM
from sklearn.utils.sparsefuncs import mean_variance_axis

from ...estimators.fitting.scaling import Scaling
from ...estimators.tuning.grids import GAMMA_FACTORS, Params
from ...estimators.tuning.pipelines import earlier_steps
from .examples import Examples, View, dense_floats
from .methods import Method
from .scaling import ScaleColumns
from .scenarios import preprocessing_views

BASELINES_NOTE = (
    "The baselines see the views joined, each scaled to the same variance on the training rows."
)
_SCALERS = {StandardScaler: "standard", MinMaxScaler: "minmax"}


def baselines_for(examples: Examples, unlabelled: bool) -> list[Method]:
    """The baselines that suit these data. The first of each task takes precomputed kernels too."""
    machine = {"classification": svc, "regression": svr, "novelty detection": one_class_svm}
    if examples.kernels:
        only_kernels = len(examples.kernels) == len(examples.views)
        return [machine[examples.kind]("precomputed")] if only_kernels else []
    is_dense = not any(sparse.issparse(view) for view in examples.views)
    others = {
        "classification": [label_spreading()] if unlabelled else [],
        "regression": [gradient_boosting(HistGradientBoostingRegressor)] if is_dense else [],
        "novelty detection": [isolation_forest()],
    }
    return [machine[examples.kind]("rbf"), *others[examples.kind]]


def scaled_like(
    baselines: Sequence[Method], models: Sequence[Method], common: str | None
) -> tuple[list[Method], list[str]]:
    """The baselines with the scaling of the models' columns, and notes that say so.

    If the models differ, a baseline runs once for each scaling, with the whole budget each time.
    `common` is the scaling that every method gets already. Trees do not depend on the scaling.
    """
    used = {scale for model in models for scale in _scales_of(model)}
    used = {None if scale == common else scale for scale in used}
    scales = sorted(used, key=lambda scale: scale or "") or [None]
    methods, names = [], {scale: list[str]() for scale in scales}
    for baseline in baselines:
        if baseline.adapt is not _with_widths:
            methods.append(baseline)
            continue
        for scale in scales:
            name = baseline.name if scale == scales[0] else f"{baseline.name} ({scale})"
            if name not in {model.name for model in models}:
                adapt = _with_widths if scale is None else partial(_with_scaling, scale)
                methods.append(replace(baseline, name=name, adapt=adapt))
                names[scale].append(name)
    notes = []
    if any(scales) and any(names.values()):
        lead = "Before that, their columns are scaled as the models' are"
        if len(scales) > 1:
            lead = "The models scale their columns differently, so these run once for each scaling"
        parts = [f"{s or common or 'none'} for {', '.join(n)}" for s, n in names.items() if n]
        notes.append(f"{lead}: {'; '.join(parts)}.")
    others = [m.name for m in models if set(map(type, earlier_steps(m.model))) - {*_SCALERS}]
    if others:
        notes.append(f"The baselines do not get the other pipeline steps of {', '.join(others)}.")
    return methods, notes


def _scales_of(method: Method) -> list[str | None]:
    """Its own `scale`, or else that of a scaler in its pipeline."""
    steps = [_SCALERS[type(s)] for s in earlier_steps(method.model) if type(s) in _SCALERS]
    piped = steps[-1] if steps else None
    if not method.is_twinview:
        return [piped] if piped else []
    return [own if isinstance(own, str) else piped for own in method.values_of("scale")]


def svc(kernel: str = "rbf", name: str = "SVC") -> Method:
    grid = {"C": _powers(-7, 7) if kernel == "linear" else _powers(-2, 10)}
    return _kernel_machine(name, SVC(kernel=kernel, gamma=1.0), grid)


def svr(kernel: str = "rbf") -> Method:
    """Its C and epsilon follow the spread of y, as those of twinview's models do."""
    grid = {"C": _powers(-2, 10), "epsilon": [0.01, 0.03, 0.1, 0.3]}
    method = _kernel_machine("SVR", SVR(kernel=kernel, gamma=1.0), grid)
    return replace(method, in_target_units=("model__C", "model__epsilon"))


def one_class_svm(kernel: str = "rbf") -> Method:
    grid = {"nu": [0.01, 0.02, 0.05, 0.1, 0.2, 0.5]}
    return _kernel_machine("sklearn OneClassSVM", OneClassSVM(kernel=kernel, gamma=1.0), grid)


def isolation_forest() -> Method:
    grid = {"max_samples": ["auto", 0.1, 0.25, 0.5, 1.0], "max_features": [0.25, 0.5, 0.75, 1.0]}
    return _baseline("IsolationForest", IsolationForest(), grid)


def _kernel_machine(name: str, model: BaseEstimator, grid: dict[str, list[float]]) -> Method:
    """At a total variance of 1, gamma = 1 is both scikit-learn's default and twinview's."""
    if model.kernel == "rbf":
        grid = {**grid, "gamma": list(GAMMA_FACTORS)}
    balance = BalanceKernels() if model.kernel == "precomputed" else BalanceViews()
    return _after(balance, name, model, grid)


def label_spreading() -> Method:
    """Its gamma is the width of a graph, so the common factors multiply its own default."""
    model = LabelSpreading(max_iter=300)
    grid = {
        "gamma": [factor * model.gamma for factor in GAMMA_FACTORS],
        "alpha": [0.05, 0.2, 0.5, 0.8, 0.9, 0.95],
    }
    return _after(BalanceViews(), "LabelSpreading", model, grid)


def gradient_boosting(kind: type[BaseEstimator] = HistGradientBoostingClassifier) -> Method:
    grid = {
        "learning_rate": [0.025, 0.05, 0.1, 0.2, 0.4],
        "max_leaf_nodes": [2, 4, 8, 31],
        "min_samples_leaf": [2, 5, 10, 20],
    }
    return _baseline("Boosting", kind(), grid)


class BalanceViews(TransformerMixin, BaseEstimator):
    """Give each block of columns an equal share of a total variance of 1.

    Otherwise the view with the largest values dominates, and the baseline is unfairly weak.
    A `scaling` of the single columns is applied first.
    """

    def __init__(self, widths: tuple[int, ...] = (), scaling: Scaling | None = None) -> None:
        self.widths = widths
        self.scaling = scaling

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


def _after(
    balance: TransformerMixin, name: str, model: BaseEstimator, grid: dict[str, list[float]]
) -> Method:
    pipeline = Pipeline([("balance", balance), ("model", model)])
    grid = {f"model__{key}": values for key, values in grid.items()}
    if isinstance(balance, BalanceKernels):
        return replace(_baseline(name, pipeline, grid), mixes_kernels=True)
    return replace(_baseline(name, pipeline, grid), adapt=_with_widths)


def _baseline(name: str, model: BaseEstimator, grid: Mapping[str, object]) -> Method:
    """Its own defaults are its first candidate, as they are for twinview's models."""
    return Method(name, model, grid, first={key: model.get_params()[key] for key in grid})


def _with_widths(pipeline: Pipeline, train: Examples) -> Pipeline:
    return pipeline.set_params(balance__widths=tuple(view.shape[1] for view in train.views))


def _with_scaling(scale: str, pipeline: Pipeline, train: Examples) -> Pipeline:
    """The statistics include the unlabelled training rows, which the baseline may never see."""
    scaling = ScaleColumns(scale).fit(preprocessing_views(train)).scaling_
    return _with_widths(pipeline, train).set_params(balance__scaling=scaling)


def _powers(low: int, high: int) -> list[float]:
    return [2 ** (step / 2) for step in range(2 * low, 2 * high + 1)]
