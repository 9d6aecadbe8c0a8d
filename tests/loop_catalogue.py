"""Primals as a beginner writes them, for the tests and for benchmarks/floor.py.

Each entry takes X, y, w, b and the outputs f. It gives what is added to |w|^2 / 2, and constraints.
"""

import cvxpy as cp
import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from twinview import MarginFormulation

GAMMA = 0.2


def added_up(X, y, w, b, f):
    loss = 0
    for i in range(y.size):
        loss += cp.pos(1 - y[i] * f[i])
    return loss, []


def constraint_by_row(X, y, w, b, f):
    xi, constraints = cp.Variable(y.size), []
    for i in range(y.size):
        constraints += [y[i] * (X[i] @ w + b) >= 1 - xi[i], xi[i] >= 0]
    return cp.sum(xi), constraints


def slack_by_row(X, y, w, b, f):
    xi = [cp.Variable(nonneg=True, name=f"xi_{i}") for i in range(y.size)]
    return sum(xi), [y[i] * f[i] >= 1 - xi[i] for i in range(y.size)]


def summed(term, total=sum):
    def entry(X, y, w, b, f):
        return total([term(X, y, w, b, f, i) for i in range(y.size)]), []

    return entry


def by_group(norm, size=lambda start: 3):
    def entry(X, y, w, b, f):
        norms = [norm(w[start : start + size(start)]) for start in range(0, w.size, 3)]
        return cp.sum(cp.pos(1 - cp.multiply(y, f))) + sum(norms), []

    return entry


ROWS = {
    "loss +=": added_up,
    "X[i] @ w + b": summed(lambda X, y, w, b, f, i: cp.pos(1 - y[i] * (X[i] @ w + b))),
    "w @ X[i] + b": summed(lambda X, y, w, b, f, i: cp.pos(1 - y.value[i] * (w @ X[i] + b))),
    "hstack": summed(
        lambda X, y, w, b, f, i: cp.pos(1 - y[i] * f[i]), lambda terms: cp.sum(cp.hstack(terms))
    ),
    "max of hstack": summed(lambda X, y, w, b, f, i: cp.max(cp.hstack([0, 1 - y[i] * f[i]]))),
    "constraint by row": constraint_by_row,
    "slack by row": slack_by_row,
}
GROUPS = {
    "norm_inf of groups": by_group(cp.norm_inf),
    "norm1 of groups": by_group(cp.norm1),
    "norm2 of groups": by_group(cp.norm2),
    "3-norm of groups": by_group(lambda x: cp.norm(x, 3)),
    "norm_inf of uneven groups": by_group(cp.norm_inf, lambda start: 2 + start % 11),
}


def data(n, width):
    y = np.resize([1.0, -1.0], n)
    return np.random.default_rng(0).normal(size=(n, width)) + y[:, None] / np.sqrt(width), y


def problem(entry, X, y, w, b, f):
    loss, constraints = entry(X, y, w, b, f)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), constraints)


def formulation(entry):
    class Looped(MarginFormulation):
        def primal(self, data):
            return problem(entry, data.views[0].X, data.y, data.w[0], data.b[0], data.outputs[0])

    return Looped()


def plain(entry, X, y, kernel):
    """The same problem with no code of twinview's."""
    if kernel == "rbf":
        values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=GAMMA))
        X = vectors * np.sqrt(np.maximum(values, 0))
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    return problem(entry, cp.Constant(X), cp.Constant(y), w, b, X @ w + b)
