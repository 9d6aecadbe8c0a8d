"""Multiple kernel learning with an elastic-net constraint."""

import cvxpy as cp

from twinview import Margin, SimpleMKL, Weight, weight


class ElasticNetMKL(SimpleMKL):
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

    l1_ratio: Weight = weight(0.5, grid=(0.1, 0.3, 0.5, 0.7, 0.9))

    def primal(self, data: Margin) -> cp.Problem:
        problem = super().primal(data)
        mu = problem.var_dict["mu"]
        net = self.l1_ratio * cp.sum(mu) + (1 - self.l1_ratio) * cp.sum_squares(mu)
        return cp.Problem(problem.objective, [net <= 1])

    def check(self, n_views: int) -> None:
        super().check(n_views)
        if self.l1_ratio > 1:
            name = type(self).__name__
            raise ValueError(f"l1_ratio of {name} must be at most 1, got {self.l1_ratio!r}.")
