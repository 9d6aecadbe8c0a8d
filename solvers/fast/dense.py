"""Box QPs small enough to form in full, given to DAQP's active-set method or to PIQP."""

from collections.abc import Iterator

import daqp
import numpy as np
import piqp

from .qp import Answer, BoxQP

EQUALITY = 5  # DAQP's flag


def _matrices(qp: BoxQP) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """G, c and E' of  min a'Ga / 2 + c'a."""
    T = qp.matrix()
    Z = T[:, : qp.n_features]
    G = Z @ Z.T
    G[np.diag_indices_from(G)] += qp.curvature
    return G, Z @ qp.h - qp.f, np.ascontiguousarray(T[:, qp.n_features :].T)


def active_set(qp: BoxQP, start: np.ndarray | None) -> Iterator[Answer]:
    """`start` is an earlier solution's pattern: -1 at a lower bound, 1 at an upper, else 0."""
    G, c, Et = _matrices(qp)
    m = len(c)
    sense = np.r_[np.zeros(m), np.full(len(qp.e), EQUALITY)].astype(np.intc)
    high, low = np.r_[np.minimum(qp.high, 1e30), qp.e], np.r_[np.maximum(qp.low, -1e30), qp.e]
    options = {"primal_tol": 1e-11, "iter_limit": 10 * m + 100, "eps_prox": -1e-6}
    if start is not None:
        options["dual_start"] = np.r_[start, np.zeros(len(qp.e))]
    a, _, flag, info = daqp.solve(G, c, Et, high, low, sense, **options)
    if flag > 0 and np.isfinite(a).all():
        yield Answer(np.asarray(a), None, -np.asarray(info["lam"])[m:])


def dense_interior(qp: BoxQP) -> Iterator[Answer]:
    G, c, Et = _matrices(qp)
    solver = piqp.DenseSolver()
    settings = solver.settings
    settings.eps_abs = settings.eps_duality_gap_abs = 1e-11
    settings.eps_rel = settings.eps_duality_gap_rel = 1e-11
    settings.max_iter = 60
    solver.setup(G.T, c, np.asfortranarray(Et), qp.e, x_l=qp.low, x_u=qp.high)
    solver.solve()
    a, nu = np.array(solver.result.x), -np.array(solver.result.y)
    if np.isfinite(a).all() and np.isfinite(nu).all():
        yield Answer(a, None, nu)
