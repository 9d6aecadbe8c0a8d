"""The granular-ball twin support vector machine."""

import cvxpy as cp

from twinview import (
    TrainingRows,
    TwinFormulation,
    TwinPlane,
    Weight,
    granular_balls,
    require_share,
    weight,
)


class GBTSVM(TwinFormulation):
    """A twin SVM on granular balls in place of rows, as in the code of Quadir and Tanveer.

    With the balls' centres in A and B, and their radii r, each plane minimises::

        |f_A|^2 / 2 + ridge |v|^2 / 2 + C sum (1 + r_B + f_B)+

    The radii are in the unit of the features, also with a kernel, so scale the features.

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per plane.
    ridge : float
        The weight of the squared norm. One value, or one per plane.
    purity : float
        The share of a ball's rows that must be of its class.
    min_size : int
        Balls of fewer rows are dropped.

    Examples
    --------
    >>> from twinview import GBTSVM, Classifier
    >>> model = Classifier(GBTSVM()).fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1])
    >>> model.predict([[0, 1], [4, 2]]).tolist()
    [0, 1]
    """

    C: Weight = 1.0
    ridge: Weight = 1.0
    purity: float = weight(1.0, grid=(0.8, 0.9, 0.95, 1.0))
    min_size: int = weight(1, grid=(1, 2, 4))

    def replace_rows(self, rows: TrainingRows) -> TrainingRows:
        """A ball has the mean weight of its rows."""
        (X,) = rows.views
        centres, y, r, members = granular_balls(X, rows.y, self.purity, self.min_size, members=True)
        weights = [rows.weights[each].mean() for each in members]
        return TrainingRows([centres], y, weights, {"r": r})

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,), r = plane.views, plane.v, plane.row_data("r")
        objective = (
            cp.sum_squares(view.A @ v) / 2
            + self.ridge * cp.sum_squares(v) / 2
            + self.C * (plane.weights @ cp.pos(1 + r.B + view.B @ v))
        )
        return cp.Problem(cp.Minimize(objective))

    def check(self, n_views: int) -> None:
        super().check(n_views)
        require_share(self, "purity")
