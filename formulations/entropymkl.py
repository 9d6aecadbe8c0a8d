"""Multiple kernel learning with an entropy term."""

from typing import ClassVar

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight, weight


class EntropyMKL(MarginFormulation):
    """`SimpleMKL` with a term that draws the kernel weights towards equal values.

    With f = sum_k f_k + b, it minimises over the kernel weights mu >= 0 too::

        sum_k |w_k|^2 / (2 mu_k) + C sum (1 - y f)+ + entropy sum mu log mu,  with sum mu = 1

    Parameters
    ----------
    C : float
        The weight of the loss.
    entropy : float
        The weight of the entropy. At 0 the model is `SimpleMKL`.

    Examples
    --------
    >>> from twinview import Classifier, EntropyMKL
    >>> model = Classifier(EntropyMKL(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).kernel_weights_.shape
    (2,)
    """

    C: Weight = 4.0
    entropy: Weight = weight(1.0)
    multi_view: ClassVar[bool] = True
    additive: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        mu = cp.Variable(len(data.w), nonneg=True, name="mu")
        f = sum(view.X @ w for view, w in zip(data.views, data.w)) + data.b[0]
        size = sum(cp.quad_over_lin(w, mu[k]) for k, w in enumerate(data.w))
        loss = data.weights @ cp.pos(1 - cp.multiply(data.y, f))
        objective = size / 2 + self.C * loss - self.entropy * cp.sum(cp.entr(mu))
        return cp.Problem(cp.Minimize(objective), [cp.sum(mu) == 1])
