"""The scikit-learn estimators: `Classifier`, `Regressor` and `NoveltyDetector`.

Their base class `Estimator` checks its parameters, reads the training set, calls the one fit path
in fitting/, and keeps the `Predictor` that it returns. Each subclass adds a `Task`, which holds all
that depends on the meaning of y, and the methods that scikit-learn expects for that task.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..errors import require_choice, suggesting, warn
from ..geometry.kernels import Matrix
from ..language.formulation import Formulation, TaskName, task_of
from ..solvers.certificate import Certificate
from .fitting.fit import Fit, fit, probabilities
from .fitting.inputs import (
    Layout,
    RowData,
    TrainingSet,
    coded_row_data,
    read_new_views,
    training_set,
)
from .fitting.options import Options, check_options, require_flag
from .fitting.plan import Plan, complete_plan, scaled
from .fitting.planes import Plane
from .fitting.predictor import Predictor, count_rows
from .fitting.sharing import Cache
from .fitting.tasks import (
    ClassificationTask,
    NoveltyTask,
    RegressionTask,
    Task,
    read_targets,
    split_labels,
    winners,
)


@dataclass(eq=False, repr=False)
class Estimator(Options, BaseEstimator):
    """A formulation with the options that every task has. A subclass says what its task is."""

    formulation: Formulation

    def _task(self) -> Task:
        raise NotImplementedError

    def _check(self) -> None:
        """Raise an error that names the first parameter that is wrong whatever the data."""
        if isinstance(self.formulation, SavedFormulation):
            raise ValueError(
                f"A loaded model holds no source of {self.formulation.name}, so it can only "
                "predict. To fit it again, pass that class to set_params(formulation=...)."
            )
        if not isinstance(self.formulation, Formulation):
            raise ValueError(
                f"formulation must be an instance such as {self._task().example}(), with "
                f"its brackets; got {self.formulation!r}."
            )
        check_options(self)
        needed = task_of(self.formulation)
        if needed != self._task().name:
            model = type(self.formulation).__name__
            raise ValueError(
                f"{model} is a model for {needed}, so it goes in {BY_TASK[needed].__name__}"
                f"({model}()), and not in {type(self).__name__}."
            )

    def _training_set(
        self,
        X: Any,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None = None,
        row_data: RowData | None = None,
    ) -> TrainingSet:
        self._check()
        return training_set(self._task(), X, y, self.views, sample_weight, row_data)

    def _first_plan(
        self, data: TrainingSet, train: np.ndarray | slice = slice(None), cache: Cache | None = None
    ) -> Plan:
        """For the rows at the positions `train`. Related fits pass the same `cache`."""
        # A copy without the fitted model, which the plan would otherwise send to its workers.
        options = Options(**{field.name: getattr(self, field.name) for field in fields(Options)})
        rows = np.zeros(data.n_rows, dtype=bool)
        rows[train] = True
        return scaled(Plan(self.formulation, self._task(), data, options, cache or Cache(), rows))

    def _plan(self, X: Any, y: ArrayLike | None, row_data: RowData | None = None) -> Plan:
        """The problems that `fit` would solve."""
        return complete_plan(self._first_plan(self._training_set(X, y, row_data=row_data)))

    def fit(
        self,
        X: Any,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None = None,
        row_data: RowData | None = None,
    ) -> Self:
        """Fit to one matrix or a list of views. A fit that fails changes nothing.

        NaN in y marks an unlabelled row. `row_data` is a dict or a data frame of further values
        per row, for the formulation to read.
        """
        data = self._training_set(X, y, sample_weight, row_data)
        return self._adopt(fit(self._first_plan(data)), data)

    def _adopt(self, found: Fit, data: TrainingSet) -> Self:
        """Become this fitted model, in place of any earlier one."""
        weights = self._kernel_weights(found.predictor.planes)
        for outdated in ("kernel_weights_", "feature_names_in_", "_reading"):
            self.__dict__.pop(outdated, None)
        self.planes_: list[Plane] = found.predictor.planes
        self.certificate_: Certificate = found.certificate
        self._predictor: Predictor = found.predictor.trimmed()
        self._layout: Layout = data.layout
        self._groups: Any = self.views
        if data.labels.classes.size:
            self.classes_ = data.labels.classes
        if weights is not None:
            self.kernel_weights_ = weights
        return self

    def _kernel_weights(self, planes: list[Plane]) -> np.ndarray | None:
        """One row for each plane, or one vector if a single problem gave all the same weights."""
        if hasattr(self.formulation, "kernel_weights"):
            rows = [self.formulation.kernel_weights(plane.norm) for plane in planes]
        elif any(plane.kernel_weights is not None for plane in planes):
            fixed = np.ones(len(planes[0].norm))
            rows = [fixed if p.kernel_weights is None else p.kernel_weights for p in planes]
        else:
            return None
        weights = np.array(rows)
        is_one_problem = all(plane.certificate is planes[0].certificate for plane in planes)
        return weights[0] if is_one_problem and np.all(weights == weights[0]) else weights

    def set_params(self, **params: Any) -> Self:
        changed = copy(self)  # a new formulation or kernel brings its own nested names
        changed.__dict__.update(params)
        names = changed.get_params()
        for name in params:
            require_choice("parameter", name, names)
        return super().set_params(**params)

    def _views(self, X: Any) -> dict[int, Matrix]:
        check_is_fitted(self)
        needed, name = self._predictor.needed, type(self).__name__
        kernels = [
            each.source for each in self._predictor.kernels if each.function == "precomputed"
        ]
        return read_new_views(X, self._groups, self._layout, needed, name, kernels)

    def _scores(self, X: Any, row_data: RowData | None) -> np.ndarray:
        views = self._views(X)
        coded = coded_row_data(row_data, count_rows(views), self._predictor.categories)
        return self._predictor.scores(views, coded)

    def plane_values(self, X: Any) -> np.ndarray:
        """The output f of every plane in every view, with shape (rows, planes, views)."""
        views = self._views(X)
        return self._predictor.plane_values(views)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = np.array(self.kernel, object).ravel().tolist() == ["precomputed"]
        return tags

    # scikit-learn's fitted attributes, for the models that define them.

    @property
    def n_features_in_(self) -> int:
        return sum(self._layout.widths)

    @cached_property  # so that it can be set, as shap does
    def feature_names_in_(self) -> np.ndarray:
        if not all(self._layout.names):
            raise AttributeError("The model was not fitted on named columns.")
        return np.array(
            [name for names in self._layout.names for name in names or ()], dtype=object
        )

    @property
    def history_(self) -> np.ndarray:
        history = self.certificate_.history or (len(self.planes_) == 1 and self.planes_[0].history)
        if not history:
            raise AttributeError(
                "Only a non-convex or a two-class 'pcg' fit has history_; see planes_[i].history."
            )
        return np.array(history)

    def _require_one_view(self, name: str, linear: bool) -> None:
        bases = self._predictor.bases
        if len(bases) > 1 or (linear and (bases[0] is not None or self._groups is not None)):
            needs = "a linear model on all the columns of one view" if linear else "one view"
            raise AttributeError(f"{name} is defined for {needs}; see planes_.")

    @property
    def coef_(self) -> np.ndarray:
        """The w of each plane, as a row. It applies to the columns before any scaling."""
        self._require_one_view("coef_", linear=True)
        coef = np.array([plane.coef[0] for plane in self.planes_])
        scaling = self._predictor.scalings.get(0)
        return coef if scaling is None else coef / scaling.divisor

    @property
    def intercept_(self) -> np.ndarray:
        """The b of each plane. In a linear model, it includes the shift of any scaling."""
        self._require_one_view("intercept_", linear=False)
        intercepts = np.array([plane.intercept[0] for plane in self.planes_])
        scaling = self._predictor.scalings.get(0)
        if scaling is None or self._predictor.bases[0] is not None:
            return intercepts
        shift = scaling.offset / scaling.divisor
        return intercepts - [plane.coef[0] @ shift for plane in self.planes_]

    @property
    def support_(self) -> np.ndarray:
        """The positions of the training rows that have a non-zero multiplier in some plane."""
        found = [plane.support for plane in self.planes_ if plane.support is not None]
        if len(found) < len(self.planes_):
            raise AttributeError("support_ is defined where a loss has multipliers for the rows.")
        return np.unique(np.concatenate(found))


def labelled_score(
    metric: Callable[..., float],
    y: ArrayLike | None,
    marker: Any,
    predictions: np.ndarray,
    sample_weight: ArrayLike | None,
) -> float:
    """The metric on the rows whose y is neither missing nor the marker."""
    known, truth = split_labels(y, marker)
    if len(known) != len(predictions):
        raise ValueError(f"y has {len(known)} labels, but X has {len(predictions)} rows.")
    if not known.any():
        raise ValueError("There is no labelled row to score. Cross-validate with LabeledKFold.")
    weights = None if sample_weight is None else np.asarray(sample_weight)[known]
    return float(metric(truth, predictions[known], sample_weight=weights))


@dataclass(eq=False, repr=False)
class SavedFormulation(BaseEstimator):
    """Stands for a user's formulation in a loaded model, which predicts without it."""

    name: str
    parameters: dict[str, Any]


E = TypeVar("E", bound=type[Estimator])


@dataclass_transform(eq_default=False, kw_only_default=True)
def _with_parameters(cls: E) -> E:
    """Give an estimator an `__init__` for its own and its inherited parameters."""
    dataclass(cls, eq=False, repr=False, kw_only=True)
    cls.__init__ = suggesting(cls.__init__)  # type: ignore[method-assign]
    return cls


@_with_parameters
class Classifier(ClassifierMixin, Estimator):
    """A formulation as a certified scikit-learn classifier.

    Parameters
    ----------
    formulation : formulation
        The model, such as `MvLapTSVM(C=2)`.
    scale : {"standard", "minmax"}, optional
        Scale each column by statistics of the training rows, in `fit` and in `predict`. A sparse
        view is divided but not shifted, and a precomputed kernel is left as it is.
    kernel : str, callable, RandomLayer or KernelBank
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
    max_rounds : int
        The most rounds of a non-convex model, or of one with `update_state`.
    n_jobs : int, optional
        Processes over the subproblems of a multi-class fit.
    random_state : int
        The seed of the landmarks, of a `RandomLayer` and of the calibration's folds.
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
    multiclass: Literal["ovo", "ovr"] = "ovo"
    class_weight: str | dict | None = None
    calibrate: bool = False

    def _task(self) -> ClassificationTask:
        return ClassificationTask(
            self.unlabeled, self.multiclass, self.class_weight, self.distance, self.calibrate
        )

    def _check(self) -> None:
        super()._check()
        require_choice("multiclass", self.multiclass, ("ovo", "ovr"))
        require_choice("distance", self.distance, ("raw", "perpendicular"))
        require_flag("calibrate", self.calibrate)
        if not isinstance(self.class_weight, dict | None) and str(self.class_weight) != "balanced":
            raise ValueError(f"class_weight is 'balanced' or a dict, got {self.class_weight!r}.")
        if self.multiclass == "ovr" and self.formulation.defines("voting_rule"):
            raise ValueError(
                f"{type(self.formulation).__name__} has a vote between pairs of classes, so it "
                "needs multiclass='ovo'."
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
        return labelled_score(
            accuracy_score, y, self.unlabeled, self.predict(X, row_data), sample_weight
        )


@_with_parameters
class Regressor(RegressorMixin, Estimator):
    """A regression formulation as a certified scikit-learn regressor.

    Parameters
    ----------
    formulation : formulation
        The model, such as `TSVR(C=2)`.
    **others
        Those of `Classifier`, without `unlabeled`, `distance`, `multiclass`, `class_weight` and
        `calibrate`.

    Attributes
    ----------
    planes_, certificate_, coef_, intercept_, support_, history_
        As in `Classifier`. A twin model's lower plane comes first.

    Examples
    --------
    >>> from twinview import EpsilonSVR, Regressor
    >>> model = Regressor(EpsilonSVR(C=100, epsilon=0)).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(3).tolist(), model.certificate_.ok
    ([7.0], True)
    """

    def _task(self) -> RegressionTask:
        return RegressionTask()

    def predict(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        """The value of the formulation's rule for each row."""
        return self._scores(X, row_data)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        row_data: RowData | None = None,
    ) -> float:
        """The coefficient of determination, R^2, on the labelled rows."""
        targets = read_targets(y).targets
        return labelled_score(r2_score, targets, np.nan, self.predict(X, row_data), sample_weight)


@_with_parameters
class NoveltyDetector(OutlierMixin, Estimator):
    """A one-class formulation as a certified scikit-learn outlier detector.

    Parameters
    ----------
    formulation : formulation
        The model, such as `OneClassSVM(nu=0.1)`.
    kernel : str, callable or list
        As in `Classifier`, but "rbf" by default: no plane encloses the normal rows.
    **others
        Those of `Classifier`, without `unlabeled`, `distance`, `multiclass`, `class_weight` and
        `calibrate`.

    Attributes
    ----------
    planes_, certificate_, coef_, intercept_, support_, history_
        As in `Classifier`.
    offset_ : float
        Zero, since the threshold is a part of the plane.

    Examples
    --------
    >>> from twinview import NoveltyDetector, OneClassSVM
    >>> model = NoveltyDetector(OneClassSVM(), gamma=0.1)
    >>> model.fit([[0], [1], [2], [3]]).predict([[1.5], [9]]).tolist()
    [1, -1]
    """

    kernel: Any = "rbf"

    def _task(self) -> NoveltyTask:
        return NoveltyTask()

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        row_data: RowData | None = None,
    ) -> Self:
        """Learn from normal rows. y is ignored, except that NaN in it marks an unlabelled row."""
        super().fit(X, y, sample_weight, row_data)
        if y is None:
            return self
        known, labels = split_labels(y, np.nan)
        if set(labels.tolist()) == {-1, 1}:
            weights = np.full(len(known), 1 if sample_weight is None else sample_weight, float)
            count = np.count_nonzero(weights[known][labels == -1])
            if count:
                warn(
                    f"y marks {count} rows as novel (-1), but fit does not learn from labels, and "
                    "took these rows as normal. Leave them out of X, or use Search, which only "
                    "scores by them."
                )
        return self

    def decision_function(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        """Positive inside the region of the normal rows, and negative outside it."""
        return self._scores(X, row_data)

    score_samples = decision_function

    @property
    def offset_(self) -> float:
        check_is_fitted(self)
        return 0.0

    def predict(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        """1 for a normal row, and -1 for a novel one."""
        return np.where(self._scores(X, row_data) >= 0, 1, -1)

    def fit_predict(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        row_data: RowData | None = None,
    ) -> np.ndarray:
        """Fit, and predict the training rows."""
        return self.fit(X, y, sample_weight, row_data).predict(X, row_data)


BY_TASK: dict[TaskName, type[Estimator]] = {
    "classification": Classifier,
    "regression": Regressor,
    "novelty detection": NoveltyDetector,
}


def estimator_for(model: Formulation | Estimator) -> Estimator:
    """An estimator as it is, or a formulation in the estimator of its task."""
    return model if isinstance(model, Estimator) else BY_TASK[task_of(model)](model)
