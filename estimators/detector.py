"""The estimator for one class."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from ..errors import warn
from .base import Estimator, with_parameters
from .fitting.labels import split_labels
from .fitting.tasks import NoveltyTask
from .fitting.training import RowData


@with_parameters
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
        if y is not None:
            _warn_of_novel_rows(y, sample_weight)
        return self

    def decision_function(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        """Positive inside the region of the normal rows, and negative outside it."""
        return self._scores(X, row_data)

    def score_samples(self, X: Any, row_data: RowData | None = None) -> np.ndarray:
        """The same as `decision_function`."""
        return self._scores(X, row_data)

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


def _warn_of_novel_rows(y: ArrayLike, sample_weight: ArrayLike | None) -> None:
    known, labels = split_labels(y, np.nan)
    if set(labels.tolist()) != {-1, 1}:
        return
    weights = np.asarray(1 if sample_weight is None else sample_weight, dtype=float)
    count = np.count_nonzero(np.broadcast_to(weights, known.shape)[known][labels == -1])
    if count:
        warn(
            f"y marks {count} rows as novel (-1), but fit does not learn from labels, and took "
            "these rows as normal. Leave them out of X, or use Search, which only scores by them."
        )
