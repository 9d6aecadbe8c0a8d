"""Multiple kernel learning with an elastic-net constraint."""

from typing import ClassVar

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight, weight


class ElasticNetMKL(MarginFormulation):
    """Sparse kernel weights, of which similar kernels get similar shares.

    With f = sum_k f_k + b, it minimises over the kernel weights mu >= 0 too::

        sum_k |w_k|^2 / (2 mu_k) + C sum (1 - y f)+,
        with l1_ratio sum mu + (1 - l1_ratio) |mu|^2 <= 1

    Parameters
    ----------
    C : float
        The weight of the loss.
    l1_ratio : float
        From 0, which is `LpMKL`'s constraint at p = 2, to 1, which is `SimpleMKL`.

    Examples
    --------
    >>> from twinview import Classifier, ElasticNetMKL
    >>> model = Classifier(ElasticNetMKL(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).kernel_weights_.shape
    (2,)
    """

    C: Weight = 4.0
    l1_ratio: Weight = weight(0.5, grid=(0.1, 0.3, 0.5, 0.7, 0.9))
    multi_view: ClassVar[bool] = True
    additive: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        mu = cp.Variable(len(data.w), nonneg=True, name="mu")
        f = sum(view.X @ w for view, w in zip(data.views, data.w)) + data.b[0]
        size = sum(cp.quad_over_lin(w, mu[k]) for k, w in enumerate(data.w))
        loss = data.weights @ cp.pos(1 - cp.multiply(data.y, f))
        net = self.l1_ratio * cp.sum(mu) + (1 - self.l1_ratio) * cp.sum_squares(mu)
        return cp.Problem(cp.Minimize(size / 2 + self.C * loss), [net <= 1])

    def check(self, n_views: int) -> None:
        super().check(n_views)
        if self.l1_ratio > 1:
            name = type(self).__name__
            raise ValueError(f"l1_ratio of {name} must be at most 1, got {self.l1_ratio!r}.")
