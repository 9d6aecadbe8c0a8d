"""A QP over one second-order cone, solved exactly from one eigendecomposition."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg
from scipy.optimize import brentq

from .qp import QP, Answer

WIDEST = 100.0  # natural logarithm of the largest root that is looked for


def cone(qp: QP[np.ndarray]) -> Iterator[Answer]:
    """Maximise over a = (z, mu) with |z| <= mu, and no equalities. Yields nothing if unbounded.

    For a fixed mu this is a trust-region problem, whose value is concave in mu.
    """
    values, vectors = linalg.eigh(qp.Q[:-1, :-1], driver="evd", check_finite=False)
    values, f, q = np.maximum(values, 0), qp.f[:-1] @ vectors, qp.Q[-1, :-1] @ vectors

    def best(mu: float) -> tuple[np.ndarray, float]:
        """The best z in the eigenvectors' coordinates, and the multiplier of its bound."""
        side = f - mu * q
        shift = _root(lambda shift: float(np.linalg.norm(side / (values + shift))) - mu)
        return side / (values + shift), shift

    def slope(mu: float) -> float:
        z, shift = best(mu)
        return float(qp.f[-1] - q @ z - qp.Q[-1, -1] * mu + shift * mu)

    if qp.f[-1] + np.linalg.norm(f) <= 0:
        yield Answer(np.zeros(len(qp.f)), np.zeros(0))
        return
    mu = _root(slope)
    if np.isfinite(mu):
        yield Answer(np.append(vectors @ best(mu)[0], mu), np.zeros(0))


def _root(falling: Callable[[float], float]) -> float:
    """The positive root of a decreasing function: tiny if it is always negative, or infinite."""

    def in_logarithms(x: float) -> float:
        return falling(float(np.exp(x)))

    x, step = 0.0, 4.0 if falling(1.0) > 0 else -4.0
    found = in_logarithms(step)
    while found * step > 0 and abs(x) < WIDEST:
        x += step
        found = in_logarithms(x + step)
    if not found * step <= 0:
        return np.inf if step > 0 else float(np.exp(x))
    return float(np.exp(brentq(in_logarithms, x, x + step, xtol=1e-15, disp=False)))
