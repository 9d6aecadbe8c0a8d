"""MvLapTSVM typed into cvxpy as Xie and Sun print it, and solved by Clarabel.

This is what a researcher would write without twinview. It shares no code with the library but the
graph, and the benchmarks check that both reach the same objective.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from twinview.geometry.graphs import distances, laplacian
from twinview.geometry.kernels import default_gamma


def fit_as_printed(
    model: Any, views: list[np.ndarray], y: np.ndarray, multiplied_out: bool = False
) -> float:
    """Problems (38) and (39), or (23) and (24) for a linear model. Returns their summed optimum.

    `multiplied_out` forms K'LK by hand: no longer as printed, but a much harder baseline.
    """
    linear = model.kernel == "linear"
    Ks = views if linear else [rbf_kernel(X, gamma=default_gamma(X)) for X in views]
    apart = [distances(X, model.n_neighbors) for X in views]
    Ls = [laplacian(each.adjacency(each.default_sigma())) for each in apart]
    negative, positive = (y == label for label in np.unique(y[~np.isnan(y)]))
    return sum(
        _plane(model.formulation, Ks, Ls, own, other, linear, multiplied_out)
        for own, other in ((positive, negative), (negative, positive))
    )


def _plane(
    c: Any,
    Ks: list[Any],
    Ls: list[Any],
    own: np.ndarray,
    other: np.ndarray,
    linear: bool,
    multiplied_out: bool,
) -> float:
    eta = cp.Variable(own.sum())
    objective, constraints, outputs = c.consensus * cp.sum(eta), [eta >= 0], []
    for K, L in zip(Ks, Ls):
        lam, b, q = cp.Variable(K.shape[1]), cp.Variable(), cp.Variable(other.sum())
        outputs.append(K[own] @ lam + b)
        size = cp.sum_squares(lam) if linear else cp.quad_form(lam, cp.psd_wrap(K))
        objective += cp.sum_squares(outputs[-1]) / 2 + c.C * cp.sum(q) + c.ridge * (size + b**2) / 2
        if c.manifold and multiplied_out:
            M = K.T @ (L @ K)
            objective += c.manifold * cp.quad_form(lam, cp.psd_wrap((M + M.T) / 2)) / 2
        elif c.manifold:
            objective += c.manifold * cp.quad_form(K @ lam + b, cp.psd_wrap(L)) / 2
        constraints += [-(K[other] @ lam) - b + q >= 1, q >= 0]
    constraints.append(cp.abs(outputs[0] - outputs[1]) <= eta)
    problem = cp.Problem(cp.Minimize(objective), constraints)
    return problem.solve(cp.CLARABEL, tol_gap_rel=1e-6, max_threads=1)
