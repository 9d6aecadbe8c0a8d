"""The one-class support vector machine."""

import cvxpy as cp

from twinview import OneClass, OneClassFormulation, Weight, require_share, weight


class OneClassSVM(OneClassFormulation):
    """Schölkopf et al.'s plane between the rows and the origin. Their rho is -b.

    It minimises::

        |w|^2 / 2 + b + mean((-f)+) / nu

    Parameters
    ----------
    nu : float
        The largest share of the training rows that lies outside.

    Examples
    --------
    >>> from twinview import OneClassSVM, NoveltyDetector
    >>> model = NoveltyDetector(OneClassSVM())
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]]).certificate_.ok
    True
    """

    nu: Weight = weight(0.5, grid=[0.01, 0.02, 0.05, 0.1, 0.2, 0.5])

    def check(self, n_views: int) -> None:
        super().check(n_views)
        require_share(self, "nu")

    def primal(self, data: OneClass) -> cp.Problem:
        (w,), (b,), (f,) = data.w, data.b, data.outputs
        loss = data.weights @ cp.pos(-f) / cp.sum(data.weights)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + b + loss / self.nu))
