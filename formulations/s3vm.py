"""The semi-supervised, or transductive, support vector machine."""

from typing import ClassVar

import cvxpy as cp

from twinview import SVM, Margin, MarginFormulation, Weight, weight


class S3VM(MarginFormulation):
    """The transductive SVM, which keeps the margin clear of unlabelled rows. Its optimum is local.

    It minimises::

        |w|^2 / 2 + C sum (1 - y f)+ + C_unlabeled sum (1 - |f_U|)+
        subject to mean(f_U) = mean(y)

    Parameters
    ----------
    C : float
        The weight of the loss.
    C_unlabeled : float
        The weight of the unlabelled rows' loss. Without such rows the model is the SVM.

    Examples
    --------
    >>> from twinview import Classifier, S3VM
    >>> model = Classifier(S3VM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 4.0
    C_unlabeled: Weight = weight(0.25)
    nonconvex: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        supervised = SVM(self.C).primal(data)
        if not data.n_unlabelled:
            return supervised
        (view,), (w,), (b,) = data.views, data.w, data.b
        f_U = view.U @ w + b
        loss = cp.sum(cp.minimum(cp.pos(1 - f_U), cp.pos(1 + f_U)))
        objective = supervised.objective.expr + self.C_unlabeled * loss
        return cp.Problem(cp.Minimize(objective), [cp.mean(f_U) == cp.mean(data.y)])
