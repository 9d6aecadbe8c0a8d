"""Multiple kernel learning with weights that sum to 1."""

from typing import ClassVar

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight


class SimpleMKL(MarginFormulation):
    """The model of Rakotomamonjy et al., which SILP also solves. Few kernels keep a weight.

    With f = sum_k f_k + b, it minimises over the kernel weights mu >= 0 too::

        sum_k |w_k|^2 / (2 mu_k) + C sum (1 - y f)+,  with sum mu = 1

    Parameters
    ----------
    C : float
        The weight of the loss.

    Examples
    --------
    >>> from twinview import Classifier, SimpleMKL
    >>> model = Classifier(SimpleMKL(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).kernel_weights_.shape
    (2,)
    """

    C: Weight = 4.0
    multi_view: ClassVar[bool] = True
    additive: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        mu = cp.Variable(len(data.w), nonneg=True, name="mu")
        f = sum(view.X @ w for view, w in zip(data.views, data.w)) + data.b[0]
        size = sum(cp.quad_over_lin(w, mu[k]) for k, w in enumerate(data.w))
        loss = data.weights @ cp.pos(1 - cp.multiply(data.y, f))
        return cp.Problem(cp.Minimize(size / 2 + self.C * loss), [cp.sum(mu) == 1])
