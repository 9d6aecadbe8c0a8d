"""The one estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from ..language.parameters import is_sequence
from ..naming import suggesting, unknown
from ..solvers.certificate import combine
from .fitting.fit import check_certificate, fit_planes, solver_settings
from .fitting.inputs import read_views
from .fitting.labels import split_labels
from .fitting.multiclass import binary_decisions, class_scores, winners
from .fitting.planes import Predictor, decision_rule
from .fitting.training import Workshop, training_set


class Classifier(ClassifierMixin, BaseEstimator):
    """A formulation as a certified scikit-learn classifier.

    Parameters
    ----------
    formulation : the model, such as `MvLapTSVM(C=2)`.
    kernel : "linear", "rbf", "poly", "precomputed", a callable from two matrices to their Gram
        matrix, or a `KernelBank`.
    gamma : as in exp(-gamma d^2). None is one over the view's total variance.
    degree, coef0 : of the polynomial kernel (gamma x'z + coef0)^degree.
    kernel_scale : a fixed multiplier of each kernel.
    sigma : the graph's width, as in exp(-d^2 / 2 sigma^2). None is the mean neighbour distance.
    n_neighbors : an edge is kept if either end is among the other's nearest. None keeps all.
    views : groups of columns of a single X, by position or name. A list of matrices needs none.
    unlabeled : the value in y that marks an unlabelled row, besides NaN and None.
    distance : "raw" compares |f| of twin planes; "perpendicular" divides it by |w|.
    multiclass : "ovo" or "ovr".
    class_weight : "balanced" or a dict. It multiplies the loss, as `sample_weight` does.
    solver : "auto", "clarabel", "osqp", "fast" or "pcg".
    early_stopping : let "pcg" stop when predictions are stable, whatever the gap.
    n_components : the landmarks of a Nystroem approximation. None is exact.
    tol : the relative duality gap that a fit must reach.
    n_jobs : processes over the subproblems of a multi-class fit.
    random_state : the seed that picks the landmarks.

    `kernel` to `n_neighbors` each take one value, or one a view.

    Attributes
    ----------
    classes_, planes_, certificate_ : the labels, each `Plane`, and the proof of optimality.
    kernel_weights_ : for LpMKL; one row a subproblem if there are several.
    history_ : the objective by iteration of a two-class "pcg" fit.
    """

    @suggesting
    def __init__(
        self,
        formulation: Any,
        *,
        kernel: Any = "linear",
        gamma: Any = None,
        degree: Any = 3,
        coef0: Any = 1.0,
        kernel_scale: Any = 1.0,
        sigma: Any = None,
        n_neighbors: Any = 7,
        views: Any = None,
        unlabeled: Any = np.nan,
        distance: str = "raw",
        multiclass: str = "ovo",
        class_weight: Any = None,
        solver: str = "auto",
        early_stopping: bool = False,
        n_components: int | None = None,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.formulation = formulation
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_scale = kernel_scale
        self.sigma = sigma
        self.n_neighbors = n_neighbors
        self.views = views
        self.unlabeled = unlabeled
        self.distance = distance
        self.multiclass = multiclass
        self.class_weight = class_weight
        self.solver = solver
        self.early_stopping = early_stopping
        self.n_components = n_components
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state

    def set_params(self, **params: Any) -> Self:
        formulation = params.get("formulation", self.formulation)
        nested = formulation.get_params() if isinstance(formulation, BaseEstimator) else ()
        names = [*self.get_params(deep=False), *(f"formulation__{name}" for name in nested)]
        for name in params:
            if name not in names:
                raise unknown("parameter", name, names)
        return super().set_params(**params)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one matrix or a list of views. A fit that fails changes nothing."""
        data = training_set(self, X, y, sample_weight)
        workshop = Workshop(data)
        design = workshop.design(self)
        geometry = workshop.geometry(self, design)
        settings = solver_settings(self, len(design.kernels))
        planes = fit_planes(self, data, design, geometry, settings)
        certificate = combine([plane.certificate for plane in planes])
        check_certificate(certificate, self, geometry)
        bases = [view.features.basis for view in geometry.views]
        rule = decision_rule(self.formulation, self.distance)
        fitted = {
            "classes_": data.labels.classes,
            "planes_": planes,
            "certificate_": certificate,
            "_layout": data.layout,
            "_groups": self.views,
            "_predictor": Predictor(design.kernels, bases, rule, self.multiclass),
        }
        if hasattr(self.formulation, "kernel_weights"):
            weights = np.array([self.formulation.kernel_weights(plane.norm) for plane in planes])
            fitted["kernel_weights_"] = weights[0] if len(weights) == 1 else weights
        for outdated in ("kernel_weights_", "_reading"):
            self.__dict__.pop(outdated, None)
        self.__dict__.update(fitted)
        return self

    @property
    def n_features_in_(self) -> int:
        return sum(self._layout.widths)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not all(self._layout.names):
            raise AttributeError("The model was not fitted on named columns.")
        return np.array([name for names in self._layout.names for name in names], dtype=object)

    @property
    def history_(self) -> np.ndarray:
        if len(self.planes_) > 1 or not self.planes_[0].history:
            raise AttributeError("Only a two-class 'pcg' fit has history_; see planes_[i].history.")
        return np.array(self.planes_[0].history)

    def plane_values(self, X: Any) -> np.ndarray:
        """The output f of every plane in every view, with shape (rows, planes, views)."""
        check_is_fitted(self)
        return self._predictor.values(read_views(X, self._groups, self._layout)[0], self.planes_)

    def decision_function(self, X: Any) -> np.ndarray:
        """Positive for `classes_[1]`. With more classes, one score a class."""
        values, norms = self.plane_values(X), np.array([plane.norm for plane in self.planes_])
        decisions = binary_decisions(values, norms, self._predictor.rule)
        return class_scores(decisions, len(self.classes_), self._predictor.multiclass)

    def predict(self, X: Any) -> np.ndarray:
        best = winners(self.decision_function(X))
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows."""
        known, labels = split_labels(y, self.unlabeled)
        predictions = self.predict(X)
        if len(known) != len(predictions):
            raise ValueError(f"y has {len(known)} labels, but X has {len(predictions)} rows.")
        if not known.any():
            raise ValueError("There is no labelled row to score. Cross-validate with LabeledKFold.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(labels, predictions[known], sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        kernels = list(self.kernel) if is_sequence(self.kernel) else [self.kernel]
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = kernels == ["precomputed"]
        return tags
