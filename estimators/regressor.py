"""The estimator for real targets."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from .base import Estimator, with_parameters
from .fitting.labels import read_targets
from .fitting.tasks import RegressionTask
from .fitting.training import RowData


@with_parameters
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
        labels = read_targets(y)
        assert labels.targets is not None
        known = labels.known
        predictions, weights = self._scored_rows(known, self.predict(X, row_data), sample_weight)
        return float(r2_score(labels.targets[known], predictions, sample_weight=weights))
