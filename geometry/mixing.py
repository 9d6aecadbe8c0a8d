"""A weighted sum of kernels, K = sum_j mu_j K_j with mu >= 0 and |mu|_p = 1.

For given norms |w_j|, the weights that minimise sum_j |w_j|^2 / mu_j are proportional to
|w_j|^(2 / (p + 1)). For given weights, the views together are one space with the kernel K.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from .kernels import Kernel, dense
from .memory import require_memory
from .spaces import Columns, KernelSpace, Space, linear_space

# The weights.


def norm(x: np.ndarray, p: float) -> float:
    """|x|_p of non-negative x, without overflow at large p."""
    top = x.max()
    return float(top * np.linalg.norm(x / top, p)) if top > 0 else 0.0


def dual_exponent(p: float) -> float:
    """The q with 1 / p + 1 / q = 1."""
    return np.inf if p == 1 else 1 / (1 - 1 / p)


def dual_norm(x: np.ndarray, p: float) -> float:
    return norm(x, dual_exponent(p))


def uniform_weights(count: int, p: float) -> np.ndarray:
    return np.full(count, count ** (-1 / p))


def best_weights(norms: np.ndarray, p: float) -> np.ndarray:
    """The mu that minimises sum_j norms_j^2 / mu_j."""
    if not norms.any():
        return uniform_weights(len(norms), p)
    mu = norms ** (2 / (p + 1))
    return mu / norm(mu, p)


# The space of the sum.


class Combined(NamedTuple):
    """`split` turns a vector of `space` into one of each part, whose outputs sum to its own."""

    space: Space
    split: Callable[[np.ndarray], list[np.ndarray]]


def combined(spaces: Sequence[Space], weights: np.ndarray) -> Combined:
    """By stacking features where those are few, and otherwise by adding Gram matrices."""
    used, n = np.flatnonzero(weights > 0).tolist(), spaces[0].n_rows
    width = sum(spaces[k].size for k in used)
    if all(isinstance(spaces[k], Columns) for k in used) and width < n:
        return _stacked(spaces, weights, used)
    require_memory((2 + sum(spaces[k].known_gram is None for k in used)) * n * n, n)
    total = np.zeros(n * n)
    for k in used:
        total = blas.daxpy(spaces[k].K.ravel(), total, a=weights[k])
    K = total.reshape(n, n)
    space = KernelSpace(Kernel("precomputed"), K, np.arange(n), np.ones(n, bool))
    space.known_gram, space.lengths = K, np.sqrt(np.abs(K.diagonal()))
    return Combined(space, lambda x: [mu * part.pull(x) for mu, part in zip(weights, spaces)])


def _stacked(spaces: Sequence[Space], weights: np.ndarray, used: list[int]) -> Combined:
    roots, n = np.sqrt(weights), spaces[0].n_rows
    blocks = [roots[k] * spaces[k].plain.matrix for k in used] or [np.zeros((n, 1))]
    if all(map(sparse.issparse, blocks)):
        Phi = sparse.hstack(blocks, format="csr")
    else:
        Phi = np.hstack([dense(each) for each in blocks])

    def split(x: np.ndarray) -> list[np.ndarray]:
        found, start = [np.zeros(each.size) for each in spaces], 0
        for k in used:
            found[k] = roots[k] * x[start : start + spaces[k].size]
            start += spaces[k].size
        return found

    return Combined(linear_space(Kernel("linear"), Phi, np.ones(n, bool)), split)
