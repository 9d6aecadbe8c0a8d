"""The estimator for classes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from .base import Estimator, with_parameters
from .fitting.calibration import probabilities
from .fitting.labels import split_labels
from .fitting.multiclass import winners
from .fitting.tasks import ClassificationTask
from .fitting.training import RowData


@with_parameters
class Classifier(ClassifierMixin, Estimator):
    """A formulation as a certified scikit-learn classifier.

    Parameters
    ----------
    formulation : formulation
        The model, such as `MvLapTSVM(C=2)`.
    scale : {"standard", "minmax"}, optional
        Scale each column by statistics of the training rows, in `fit` and in `predict`. A sparse
        view is divided but not shifted, and a precomputed kernel is left as it is.
    kernel : str, callable or KernelBank
        "linear", "rbf", "poly", "precomputed", or a function from two matrices to their Gram
        matrix.
    gamma : float, "scale" or "auto", optional
        As in exp(-gamma d^2). None is one over the view's total variance.
    degree, coef0 : int, float
        Of the polynomial kernel (gamma x'z + coef0)^degree.
    kernel_scale : float
        A fixed multiplier of each kernel.
    sigma : float, optional
        The graph's width, as in exp(-d^2 / 2 sigma^2). None is the mean neighbour distance.
    n_neighbors : int, optional
        An edge is kept if either end is among the other's nearest. None keeps all.
    views : list, optional
        Groups of columns of a single X, by position or name. A list of matrices needs none.
    unlabeled : object
        The value in y that marks an unlabelled row, besides NaN, None and a mask.
    distance : {"raw", "perpendicular"}
        Whether twin planes are compared by |f|, or by |f| / |w|.
    multiclass : {"ovo", "ovr"}
    class_weight : "balanced" or dict, optional
        It multiplies the loss, as `sample_weight` does.
    solver : {"auto", "cvxpy", "clarabel", "osqp", "fast", "pcg"}
        "auto" takes the quickest route. "cvxpy" solves the written dual with Clarabel or OSQP.
    early_stopping : bool
        Let "pcg" stop when predictions are stable, whatever the gap.
    n_components : int, optional
        The landmarks of a Nystroem approximation. None is exact.
    tol : float
        The relative duality gap that a fit must reach.
    n_jobs : int, optional
        Processes over the subproblems of a multi-class fit.
    random_state : int
        The seed of the landmarks and of the calibration's folds.
    kernel_map : {"rkhs", "empirical"}
        "empirical" is the linear model on the features k(x, training rows), so that a ridge is on
        their coefficients, as in most twin SVM papers.
    graph : matrix or callable, optional
        An adjacency matrix of the training rows, or a function from a view's rows to one.
    normalize_graph, graph_power : bool, int
        L becomes (D^-1/2 L D^-1/2)^power, or L^power without `normalize_graph`.
    neighbor_search : {"exact", "approximate"}
        "approximate" finds most neighbours of a large, wide view in near-linear time, with Faiss.
    calibrate : bool
        Fit a sigmoid to held-out decision values. It gives `predict_proba`, and `predict` follows
        it.
    progress : bool, optional
        Show a progress bar. None shows one for a long fit on a terminal.

    `kernel` to `n_neighbors`, and `graph`, each take one value, or one per view.

    Attributes
    ----------
    classes_, planes_, certificate_
        The labels, each `Plane`, and the proof of optimality.
    coef_, intercept_, support_
        As in scikit-learn, where they are defined. They apply to the columns before `scale`.
    kernel_weights_
        For a model that learns them; one row per plane if several problems are solved.
    history_
        The objective by round of a non-convex fit, or by iteration of a two-class "pcg" fit.

    Examples
    --------
    >>> from twinview import TSVM, Classifier
    >>> X, y = [[0, 0], [0, 1], [3, 0], [3, 2]], ["a", "a", "b", "b"]
    >>> model = Classifier(TSVM()).fit(X, y)
    >>> model.predict([[0, 0.5], [4, 1]]).tolist(), model.certificate_.ok
    (['a', 'b'], True)
    """

    unlabeled: Any = np.nan
    distance: str = "raw"
    multiclass: str = "ovo"
    class_weight: str | dict | None = None
    calibrate: bool = False

    def _task(self) -> ClassificationTask:
        return ClassificationTask(
            self.unlabeled, self.multiclass, self.class_weight, self.distance, self.calibrate
        )

    def decision_function(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        """Positive for `classes_[1]`. With more classes, one score per class.

        A value that is zero up to rounding is exactly zero, and goes to `classes_[0]`. A calibrated
        model gives the logits of its sigmoids.
        """
        return self._scores(X, row_data)

    def predict(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        """The class of each row. A view that the model's rule does not read may be left out."""
        best = winners(self.decision_function(X, row_data))
        return self.classes_[best]

    def _is_calibrated(self) -> bool:
        fitted = hasattr(self, "_predictor")
        if not (self._predictor.sigmoids is not None if fitted else self.calibrate):
            raise AttributeError("predict_proba needs a fit with calibrate=True.")
        return True

    @available_if(_is_calibrated)
    def predict_proba(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        return probabilities(self.decision_function(X, row_data))

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        row_data: RowData | None = None,
    ) -> float:
        """The accuracy on the labelled rows."""
        known, labels = split_labels(y, self.unlabeled)
        predictions, weights = self._scored_rows(known, self.predict(X, row_data), sample_weight)
        return float(accuracy_score(labels, predictions, sample_weight=weights))
