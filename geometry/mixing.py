"""Kernel weights mu of unit p-norm."""

import numpy as np


def norm(x: np.ndarray, p: float) -> float:
    """|x|_p of non-negative x, without overflow at large p."""
    top = x.max()
    return float(top * np.linalg.norm(x / top, p)) if top > 0 else 0.0


def dual_norm(x: np.ndarray, p: float) -> float:
    return norm(x, np.inf if p == 1 else 1 / (1 - 1 / p))


def uniform_weights(count: int, p: float) -> np.ndarray:
    return np.full(count, count ** (-1 / p))


def best_weights(norms: np.ndarray, p: float) -> np.ndarray:
    """The mu that minimises sum_j norms_j^2 / mu_j."""
    if not norms.any():
        return uniform_weights(len(norms), p)
    mu = norms ** (2 / (p + 1))
    return mu / norm(mu, p)
