"""Multiple kernel learning with an entropy term."""

import cvxpy as cp

from twinview import Margin, SimpleMKL, Weight, weight


class EntropyMKL(SimpleMKL):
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

    entropy: Weight = weight(1.0)

    def primal(self, data: Margin) -> cp.Problem:
        problem = super().primal(data)
        mu = problem.var_dict["mu"]
        objective = problem.objective.expr - self.entropy * cp.sum(cp.entr(mu))
        return cp.Problem(cp.Minimize(objective), problem.constraints)
