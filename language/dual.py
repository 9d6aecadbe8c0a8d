"""The pieces that a hand-written dual is built from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from ..cvxpy_internals import AddExpression
from ..geometry.factorisations import whitening
from ..geometry.kernels import dense, norm

Recovery: TypeAlias = "cp.Expression | cp.Constraint | Stationary | Callable[[], ArrayLike]"


@dataclass(frozen=True)
class Dual:
    """A dual problem, and the way from its solution back to the planes.

    A formulation's optional `dual` method returns one.

    Parameters
    ----------
    problem : cvxpy.Problem
        A maximisation with the primal's optimal value, or a minimisation with minus that value.
        The attribute `problem` is the maximisation in both cases.
    recovery : dict
        For each variable of the planes: an expression in the multipliers, a `Stationary`, a
        constraint (whose multiplier is taken) or a function of no arguments.
    closed_form : dict, optional
        The optimal value of each multiplier, where no solver is needed.

    Examples
    --------
    The dual of minimising x^2 / 2 subject to x >= 3:

    >>> import cvxpy as cp
    >>> from twinview import Dual
    >>> x, alpha = cp.Variable(), cp.Variable(nonneg=True)
    >>> dual = Dual(cp.Problem(cp.Maximize(3 * alpha - alpha**2 / 2)), {x: alpha})
    >>> _ = dual.problem.solve(cp.CLARABEL)
    >>> dual.recover()
    >>> round(float(x.value), 4)
    3.0
    """

    problem: cp.Problem
    recovery: Mapping[cp.Variable, Recovery]
    closed_form: Mapping[cp.Variable, ArrayLike] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key in (*self.recovery, *self.closed_form):
            if not isinstance(key, cp.Variable):
                raise ValueError(
                    f"A Dual gives formulas for whole variables, and {key} is not one."
                )
        if isinstance(self.problem.objective, cp.Minimize):
            # Term by term, so that `verify` can still name a term. The multipliers stay the same.
            cost = self.problem.objective.expr
            terms = cost.args if isinstance(cost, AddExpression) else [cost]
            gain = cp.Maximize(sum(-term for term in terms))
            object.__setattr__(self, "problem", cp.Problem(gain, self.problem.constraints))

    def recover(self) -> None:
        """Set the primal variables from the solved dual."""
        for variable, rule in self.recovery.items():
            if isinstance(rule, cp.Constraint):
                value = rule.dual_value
            else:
                value = rule() if callable(rule) else rule.value
            variable.save_value(np.reshape(np.asarray(value, dtype=float), variable.shape))


class Stationary:
    """The solution v of S v = xi, for a positive semi-definite S that may be singular.

    A singular S has no inverse, and a pseudo-inverse alone would be wrong: xi must lie in its
    range, and the multiplier of that constraint completes v.

    Parameters
    ----------
    S : array or constant cvxpy expression
    xi : cvxpy.Expression
        Affine in the dual's variables.

    Attributes
    ----------
    energy : cvxpy.Expression
        xi' S^-1 xi.
    constraints : list
        To add to the dual. It is empty unless S is singular.
    value : ndarray
        v, once the dual is solved.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import numpy as np
    >>> from twinview import Stationary
    >>> alpha = cp.Variable(2)
    >>> v = Stationary(np.diag([2.0, 4.0]), alpha)
    >>> dual = cp.Problem(cp.Maximize(cp.sum(alpha) - v.energy / 2), v.constraints)
    >>> round(float(dual.solve(cp.CLARABEL)), 4)
    3.0
    >>> v.value.round(4).tolist()
    [1.0, 1.0]
    """

    def __init__(self, S: np.ndarray | cp.Expression, xi: cp.Expression) -> None:
        self.S, self.xi = cp.Expression.cast_to_const(S), xi
        matrix = dense(self.S.value)
        self._whitening = whitening(np.zeros(len(matrix)), full=[matrix])
        W, N = self._whitening.whiten(np.eye(len(matrix))), self._whitening.null
        self._z = cp.Constant(W.T, name="S^-1/2") @ xi if W.size else cp.Constant(np.zeros(0))
        self.energy = cp.sum_squares(self._z) if W.size else cp.Constant(0)
        self.constraints = [cp.Constant(N, name="N").T @ xi == 0] if N.size else []

    @property
    def value(self) -> np.ndarray:
        v = self._whitening.restore(self._z.value)
        for constraint in self.constraints:
            if constraint.dual_value is not None:  # a dual that leaves it out fails by its gap
                v = v + self._whitening.null @ np.ravel(constraint.dual_value)
        return v


def inverse_root(matrices: Sequence[np.ndarray], ridge: float = 0.0) -> np.ndarray:
    """A matrix W with W'SW = I, for S = ridge I + the sum of M'M over the matrices M.

    If S is singular, W has fewer columns than rows. Where forming S would lose accuracy, W is
    computed from the matrices themselves.

    Examples
    --------
    >>> import numpy as np
    >>> from twinview import inverse_root
    >>> inverse_root([np.diag([2.0, 4.0])]).tolist()
    [[0.5, 0.0], [0.0, 0.25]]
    """
    size = matrices[0].shape[1]
    return whitening(np.full(size, ridge), matrices).whiten(np.eye(size))


def pnorm(x: cp.Expression, p: Fraction | float) -> cp.Expression:
    """`cp.pnorm` of a vector, with a value that does not overflow when p is in the hundreds.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from twinview import pnorm
    >>> float(pnorm(cp.Constant([3e3, 4e3]), 500).value)
    4000.0
    """
    # cvxpy warns where an exponent would take more than four second-order cones.
    atom = cp.pnorm(x, p, approx=bool(np.isinf(float(p)) or Fraction(p).numerator <= 8))
    atom.numeric = lambda values: norm(np.abs(values[0]), float(p))
    return atom


def net_flows(pairs: Sequence[cp.Expression], n_views: int) -> list[cp.Expression]:
    """For each view k, the sum over j > k of x_kj minus the sum over j < k of x_jk.

    `pairs` holds x_kj in the order of `itertools.combinations`. In a dual, these are the
    multipliers of the terms that couple two views.

    Examples
    --------
    >>> from twinview import net_flows
    >>> net_flows([1, 10, 100], n_views=3)
    [11, 99, -110]
    """
    flows: list[cp.Expression] = [0] * n_views
    for (k, j), x in zip(combinations(range(n_views), 2), pairs, strict=True):
        flows[k] += x
        flows[j] += -x
    return flows
