"""Rademacher bounds for LapSVM and LpMKL: our reconstruction of section 4 of Liang et al.

With K = sum_j mu_j K_j, the penalty matrix M = manifold * L, and E selecting the labelled rows,
let G = (I + M K)^-1 E. The complexity is bounded through the trace U(mu) = tr(E'K G). U is concave
in mu, with derivatives tr(G'K_j G), and a fixed-point iteration maximises it over |mu|_p <= 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gamma
from sklearn.utils.validation import check_is_fitted

from ..analysis.losses import dual_exponent
from ..solvers.routes.pcg import best_weights, dual_norm, kernel_sum, uniform_weights
from .estimator import Classifier

ROUNDS = 2000


@dataclass(frozen=True)
class RademacherBounds:
    """Bounds on the empirical complexity of {f : |f|^2 + manifold f'Lf <= radius^2}, bias aside.

    `lower` and `upper` hold for the fitted kernel weights taken as fixed. `learned` is an upper
    bound that allows for their having been chosen from the unit p-ball.
    """

    lower: float
    upper: float
    learned: float
    radius: float


def rademacher_bounds(model: Classifier, X: Any, y: ArrayLike) -> RademacherBounds:
    """The bounds for a fitted two-class LapSVM or LpMKL, on the data that it was fitted to.

    Parameters
    ----------
    model : Classifier
    X, y : as in `Classifier.fit`

    Returns
    -------
    An object with `lower` and `upper` (the kernel weights taken as fixed), `learned` and `radius`.

    Examples
    --------
    >>> from twinview import Classifier, LapSVM, rademacher_bounds
    >>> X, y = [[0, 0], [0, 1], [3, 0], [3, 2]], [0, 0, 1, 1]
    >>> bounds = rademacher_bounds(Classifier(LapSVM()).fit(X, y), X, y)
    >>> bounds.lower < bounds.upper
    True
    """
    check_is_fitted(model)
    if len(model.classes_) != 2:
        raise ValueError(f"The bounds are for two classes; the model has {len(model.classes_)}.")
    trace = Trace(model, X, y)
    # The zero function costs C for each labelled row, and the trained one costs no more.
    radius = float(np.sqrt(2 * trace.form.cost.sum()))
    factor = 2 * radius / trace.labelled.sum()
    fixed, _ = trace.at(getattr(model, "kernel_weights_", np.ones(1)))
    # Every r in [1, p*] gives a bound. Beyond log(kernels), eta_r grows faster than U_r falls.
    top = min(float(dual_exponent(trace.form.p)), 2 + np.log(len(trace.features)))
    learned = min(
        _khintchine(r) * trace.maximum(float(dual_exponent(r)))[0]
        for r in np.unique(np.linspace(1, top, 5))
    )
    lower, upper, learned = (float(factor * np.sqrt(U)) for U in (fixed / 2, fixed, learned))
    return RademacherBounds(lower, upper, learned, radius)


def rademacher_weights(model: Classifier, X: Any, y: ArrayLike) -> np.ndarray:
    """The kernel weights of unit p-norm at which the bound is attained. They ignore the classes.

    To train with them, use `Classifier(LpMKL(p=inf), kernel_scale=weights)`.

    Parameters
    ----------
    model : Classifier
        Of an `LpMKL`. It need not be fitted.
    X, y : as in `Classifier.fit`

    Examples
    --------
    >>> from twinview import Classifier, LpMKL, rademacher_weights
    >>> X, y = [[0, 0], [0, 1], [3, 0], [3, 2]], [0, 0, 1, 1]
    >>> rademacher_weights(Classifier(LpMKL(p=2), views=[[0], [1]]), X, y).shape
    (2,)
    """
    trace = Trace(model, X, y)
    return trace.maximum(trace.form.p)[1]


class Trace:
    """U(mu) of a model on its training rows. `form` holds the terms of the model's objective."""

    def __init__(self, model: Classifier, X: Any, y: ArrayLike) -> None:
        plan = model._plan(X, y)
        form = kernel_sum(plan.first_primals[0].structure)
        if form is None:
            name = type(model.formulation).__name__
            raise ValueError(f"The Rademacher bounds hold for LapSVM and LpMKL, not for {name}.")
        self.form = form
        self.features = [space.compact.matrix for space in plan.geometry.spaces]
        self.labelled = plan.data.labels.known[plan.rows]

    def at(self, mu: np.ndarray) -> tuple[float, np.ndarray]:
        """U and its gradient."""
        Phi = np.hstack([np.sqrt(weight) * each for weight, each in zip(mu, self.features)])
        K, identity = Phi @ Phi.T, np.eye(len(Phi))
        G = np.linalg.solve(identity + self.form.M @ K, identity[:, self.labelled])
        gradient = [np.sum((G.T @ each) ** 2) for each in self.features]
        return float(np.sum(K[:, self.labelled] * G)), np.array(gradient)

    def maximum(self, p: float) -> tuple[float, np.ndarray]:
        """An upper bound on U over |mu|_p <= 1, tight to 1e-6 as a rule, and its maximiser."""
        mu = uniform_weights(len(self.features), p)
        for _ in range(ROUNDS):
            value, gradient = self.at(mu)
            slack = max(dual_norm(gradient, p) - mu @ gradient, 0)  # by concavity
            if slack <= 1e-6 * value:
                break
            mu = best_weights(mu * np.sqrt(gradient), p)
        return value + slack, mu


def _khintchine(r: float) -> float:
    """eta_r, the 2r-th Gaussian moment to the power 1/r."""
    return 2 * (gamma(r + 0.5) / np.sqrt(np.pi)) ** (1 / r)
