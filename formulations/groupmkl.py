"""Multiple kernel learning that keeps or drops whole groups of kernels."""

from dataclasses import field
from typing import Any, ClassVar

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight


class GroupMKL(MarginFormulation):
    """Kernel weights that are sparse between groups, and not within a group.

    With f = sum_k f_k + b, it minimises over the kernel weights mu >= 0 too::

        sum_k |w_k|^2 / (2 mu_k) + C sum (1 - y f)+,  with sum_g |mu_g| <= 1

    Parameters
    ----------
    C : float
        The weight of the loss.
    groups : sequence, optional
        The name or number of each kernel's group. By default a group is the kernels of one view.

    Examples
    --------
    >>> from twinview import Classifier, GroupMKL
    >>> model = Classifier(GroupMKL(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).kernel_weights_.shape
    (2,)
    """

    C: Weight = 4.0
    groups: Any = field(default=None, metadata={"per": "view"})
    multi_view: ClassVar[bool] = True
    additive: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        mu = cp.Variable(len(data.w), nonneg=True, name="mu")
        f = sum(view.X @ w for view, w in zip(data.views, data.w)) + data.b[0]
        size = sum(cp.quad_over_lin(w, mu[k]) for k, w in enumerate(data.w))
        loss = data.weights @ cp.pos(1 - cp.multiply(data.y, f))
        lengths = sum(cp.norm(mu[members]) for members in self.members(data))
        return cp.Problem(cp.Minimize(size / 2 + self.C * loss), [lengths <= 1])

    def members(self, data: Margin) -> list[list[int]]:
        """The kernels of each group."""
        groups = [view.source if g is None else g for view, g in zip(data.views, self.groups)]
        return [[k for k, own in enumerate(groups) if own == g] for g in dict.fromkeys(groups)]
