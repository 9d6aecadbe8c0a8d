"""What the estimators share: the way to the one fit path, and the fitted planes."""

from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..errors import warn
from ..geometry.kernels import Matrix
from ..language.base import Formulation
from ..naming import suggesting, unknown
from ..solvers.certificate import Certificate
from .fitting.cache import Cache
from .fitting.fit import Fit, fit
from .fitting.inputs import Layout, read_new_views
from .fitting.options import Options, check_options
from .fitting.plan import Plan, complete_plan
from .fitting.planes import Plane, Predictor
from .fitting.tasks import Task
from .fitting.training import RowData, TrainingSet, coded_row_data, training_set


class SavedFormulation(BaseEstimator):
    """Stands for a user's formulation in a loaded model, which predicts without it."""

    def __init__(self, name: str, parameters: dict[str, Any]) -> None:
        self.name = name
        self.parameters = parameters


@dataclass(eq=False, repr=False)
class Estimator(Options, BaseEstimator):
    """A formulation with the options that every task has. A subclass says what its task is."""

    formulation: Formulation

    def _task(self) -> Task:
        raise NotImplementedError

    def _options(self) -> Options:
        """A copy without the fitted model, which a plan would otherwise send to its workers."""
        return Options(**{field.name: getattr(self, field.name) for field in fields(Options)})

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
        self._task().check(self.formulation)

    def _training_set(
        self,
        X: Any,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None = None,
        row_data: RowData | None = None,
    ) -> TrainingSet:
        self._check()
        return training_set(self._task(), X, y, self.views, sample_weight, row_data)

    def _plan(self, X: Any, y: ArrayLike | None, row_data: RowData | None = None) -> Plan:
        """The problems that `fit` would solve."""
        data = self._training_set(X, y, row_data=row_data)
        return complete_plan(self.formulation, self._task(), data, self._options())

    def _solve(
        self, data: TrainingSet, train: np.ndarray | None = None, cache: Cache | None = None
    ) -> Fit:
        return fit(self.formulation, self._task(), data, self._options(), cache, train)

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
        found = self._solve(data)
        for note in found.notes:
            warn(note)
        return self._adopt(found, data)

    def _adopt(self, found: Fit, data: TrainingSet) -> Self:
        """Become this fitted model, in place of any earlier one."""
        weights = self._kernel_weights(found.predictor.planes)
        for outdated in ("kernel_weights_", "_reading"):
            self.__dict__.pop(outdated, None)
        self.planes_: list[Plane] = found.predictor.planes
        self.certificate_: Certificate = found.certificate
        self._predictor: Predictor = found.predictor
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
        formulation = params.get("formulation", self.formulation)
        nested = formulation.get_params() if isinstance(formulation, BaseEstimator) else ()
        names = [*self.get_params(deep=False), *(f"formulation__{name}" for name in nested)]
        for name in params:
            if name not in names:
                raise unknown("parameter", name, names)
        return super().set_params(**params)

    def _views(self, X: Any) -> dict[int, Matrix]:
        check_is_fitted(self)
        needed, name = self._predictor.needed, type(self).__name__
        return read_new_views(X, self._groups, self._layout, needed, name)

    def _scores(self, X: Any, row_data: RowData | None) -> np.ndarray:
        views = self._views(X)
        n_rows = next(iter(views.values())).shape[0]
        coded = coded_row_data(row_data, n_rows, self._predictor.categories)
        return self._predictor.scores(views, coded)

    def _scored_rows(
        self, known: np.ndarray, predictions: np.ndarray, sample_weight: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The predictions and the weights of the labelled rows."""
        if len(known) != len(predictions):
            raise ValueError(f"y has {len(known)} labels, but X has {len(predictions)} rows.")
        if not known.any():
            raise ValueError("There is no labelled row to score. Cross-validate with LabeledKFold.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return predictions[known], weights

    def plane_values(self, X: Any) -> np.ndarray:
        """The output f of every plane in every view, with shape (rows, planes, views)."""
        views = self._views(X)
        return np.moveaxis(self._predictor.values(views), 2, 0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = np.array(self.kernel, object).ravel().tolist() == ["precomputed"]
        return tags

    # scikit-learn's fitted attributes, for the models that define them.

    @property
    def n_features_in_(self) -> int:
        return sum(self._layout.widths)

    @property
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


E = TypeVar("E", bound=type[Estimator])


@dataclass_transform(eq_default=False, kw_only_default=True)
def with_parameters(cls: E) -> E:
    """Give an estimator an `__init__` for its own and its inherited parameters."""
    dataclass(cls, eq=False, repr=False, kw_only=True)
    cls.__init__ = suggesting(cls.__init__)  # type: ignore[method-assign]
    return cls
