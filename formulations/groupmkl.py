"""Multiple kernel learning that keeps or drops whole groups of kernels."""

from dataclasses import field
from typing import Any

import cvxpy as cp

from twinview import Margin, SimpleMKL


class GroupMKL(SimpleMKL):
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

    groups: Any = field(default=None, metadata={"per": "view"})

    def primal(self, data: Margin) -> cp.Problem:
        problem = super().primal(data)
        mu = problem.var_dict["mu"]
        lengths = sum(cp.norm(mu[members]) for members in self.members(data))
        return cp.Problem(problem.objective, [lengths <= 1])

    def members(self, data: Margin) -> list[list[int]]:
        """The kernels of each group."""
        groups = [view.source if g is None else g for view, g in zip(data.views, self.groups)]
        return [[k for k, own in enumerate(groups) if own == g] for g in dict.fromkeys(groups)]
