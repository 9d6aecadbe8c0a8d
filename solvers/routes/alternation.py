"""Lp-norm MKL by alternating a LapSVM on the weighted kernel with the analytic weight update."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas
from scipy.optimize import minimize

from ...geometry.combined import combined
from ...geometry.graphs import Graph
from ...geometry.mixing import best_weights, dual_norm, norm, uniform_weights
from ...geometry.spaces import KernelSpace, Space
from ..algorithms.conjugate_gradients import conjugate_gradients
from ..algorithms.dense import dense_answers
from ..algorithms.qp import QP, FactoredHessian, Report, WarmStart
from .base import ignore
from .features import by_factorisations
from .kernel_sum import KernelSum

ROUNDS, ITERATIONS = 3000, 20_000
SLOW_BELOW = 1.75  # the p below which the analytic update needs many rounds
QUASI_NEWTON_EVERY = 20  # rounds
# Melacci and Belkin stop when under this share of the unlabelled rows' signs has changed.
STABLE = 0.015


class State(NamedTuple):
    w: list[np.ndarray]
    b: float
    alpha: np.ndarray
    outputs: np.ndarray
    norms: np.ndarray


class Alternation:
    def __init__(self, form: KernelSum, spaces: list[Space], report: Report) -> None:
        self.form, self.spaces, self.report = form, spaces, report
        self.y, self.cost, self.M = form.y, form.cost, form.M
        self.labelled, self.bias = form.y != 0, form.bias is not None
        self.start = np.zeros(len(self.y)), 0.0  # lambda and b
        self.warm_start = WarmStart()  # of the plain hinge's dual
        self.history: list[float] = []

    def objective(self, state: State) -> float:
        penalty = norm(state.norms, 2 / (1 + 1 / self.form.p)) ** 2 / 2
        return penalty + self._data_terms(state.outputs)

    def _data_terms(self, f: np.ndarray) -> float:
        loss = self.cost @ np.maximum(1 - self.y * f, 0) ** (1 + self.form.squared)
        return float(loss + f @ (self.M @ f) / 2)

    def run(self, tol: float, early_stopping: bool) -> Iterator[State]:
        """States that seem to be within `tol`, ever closer. The last may miss `tol`."""
        p, count = self.form.p, len(self.spaces)
        mu, signs = uniform_weights(count, p), np.zeros(len(self.y))
        learning = count > 1 and p < np.inf
        outer, target = float(learning), tol / 2
        for round_ in range(1, ROUNDS):
            # Early rounds need only be as exact as the kernel weights are. The inner gap is the
            # square of the error that it causes in them, as is the outer one unless p is near 1.
            level = min(max(outer, target), 0.1)
            accuracy = (
                (level**2 if p < SLOW_BELOW else level / 10) / 10 if learning else target / 10
            )
            state, q = self._inner(mu, accuracy, early_stopping)
            value = self.objective(state)
            if count > 1 or not self.form.squared:
                self.history.append(value)
            outer = (dual_norm(q, p) - mu @ q) / 2 / value if learning else 0.0
            self.report(outer)
            if early_stopping and (not learning or self._stable(signs, state.outputs)):
                break
            signs = np.sign(state.outputs)
            if outer <= target and (not self.form.squared or accuracy <= target / 10):
                yield state
                target /= 10
                if target < 1e-14:
                    return
            elif p < SLOW_BELOW and round_ % QUASI_NEWTON_EVERY == 4:
                mu = self._quasi_newton(mu, value, target)
                outer = target
                continue
            # A weight that reached zero could never return.
            mu = np.maximum(best_weights(mu * np.sqrt(q), p), 1e-30)
        yield state

    def _inner(self, mu: np.ndarray, accuracy: float, early: bool) -> tuple[State, np.ndarray]:
        """LapSVM at fixed weights, from the last solution. Also lambda'K_j lambda for each j."""
        if self.form.squared:
            self.start = self._by_conjugate_gradients(mu, *self.start, accuracy, early)
        else:
            self.start = self._dual_qp(mu)
        coefficients, b = self.start
        normals = [space.pull(coefficients) for space in self.spaces]
        outputs = np.array([space.outputs(normal) for space, normal in zip(self.spaces, normals)])
        q, f = np.maximum(outputs @ coefficients, 0), mu @ outputs + b
        if self.form.squared:
            alpha = 2 * self.cost * np.maximum(1 - self.y * f, 0)
        else:
            alpha = self.y * (coefficients + self.M @ f)
        w = [weight * normal for weight, normal in zip(mu, normals)]
        return State(w, b, alpha, f, mu * np.sqrt(q)), q

    def _quasi_newton(self, mu: np.ndarray, scale: float, target: float) -> np.ndarray:
        """Near p = 1 the analytic update takes hundreds of rounds; quasi-Newton steps take ten."""
        p = self.form.p

        def optimum(weights: np.ndarray) -> tuple[float, np.ndarray]:
            weights = np.maximum(weights, 0)
            state, q = self._inner(weights, target**2, early=False)
            self.history.append(min(self.history[-1], self.objective(state)))
            return (weights @ q / 2 + self._data_terms(state.outputs)) / scale, -q / 2 / scale

        ball = {
            "type": "ineq",
            "fun": lambda x: 1 - np.sum(np.abs(x) ** p),
            "jac": lambda x: -p * np.abs(x) ** (p - 1),
        }
        options = {"ftol": target**2, "maxiter": 100}
        bounds = [(0, 1)] * len(mu)
        found = minimize(
            optimum, mu, jac=True, method="SLSQP", bounds=bounds, constraints=ball, options=options
        )
        weights = np.maximum(found.x, 1e-30)
        return weights / norm(weights, p) if found.fun <= 1 else mu

    def _stable(self, signs: np.ndarray, f: np.ndarray) -> bool:
        watched = ~self.labelled if not self.labelled.all() else self.labelled
        return bool(np.mean(np.sign(f[watched]) != signs[watched]) < STABLE)

    def _by_conjugate_gradients(
        self, mu: np.ndarray, coefficients: np.ndarray, b: float, accuracy: float, early: bool
    ) -> tuple[np.ndarray, float]:
        every, signs = max(round(np.sqrt(len(self.y)) / 2), 1), np.zeros(len(self.y))
        iterates = conjugate_gradients(
            _times_kernel(combined(self.spaces, mu).space),
            self.M,
            self.y,
            self.cost,
            self.bias,
            coefficients,
            b,
        )
        for k, iterate in enumerate(islice(iterates, ITERATIONS)):
            if len(mu) == 1:
                self.history.append(iterate.objective)
                self.report(iterate.gap / iterate.objective)
            if iterate.gap <= accuracy * iterate.objective:
                break
            if early and k and k % every == 0:
                if self._stable(signs, iterate.outputs):
                    break
                signs = np.sign(iterate.outputs)
        return iterate.coefficients, iterate.b

    def _dual_qp(self, mu: np.ndarray) -> tuple[np.ndarray, float]:
        """The plain hinge: an SVM on the kernel (I + KM)^-1 K."""
        rows, y = np.flatnonzero(self.labelled), self.y[self.labelled]
        E, e = -y[:, None] * np.ones(int(self.bias)), np.zeros(int(self.bias))
        spread, box = np.zeros(len(self.y)), np.zeros((4, len(y)))
        box[1] = self.cost[rows]
        space, parts = combined(self.spaces, mu).space, (np.ones(len(y)), E, e)
        if isinstance(space, KernelSpace):
            kernel = space.deformed(Graph(lambda: self.M), 1.0)
            dual = QP(kernel.gram(rows, rows) * np.outer(y, y), *parts)
            answers = dense_answers(dual, box, 1e-12, self.warm_start.start(dual, box))
            answers = self.warm_start.recorded(box, answers)
        else:
            Phi = space.compact.Phi
            root = linalg.cholesky(np.eye(Phi.shape[1]) + Phi.T @ (self.M @ Phi), lower=True)
            white = linalg.solve_triangular(root, Phi.T, lower=True).T
            qp = QP(FactoredHessian.of(-y[:, None] * white[rows]), *parts)
            answers = by_factorisations(qp, box, 1e-11, ignore, self.warm_start)
        answer = next(answers, None)
        if answer is None:
            raise linalg.LinAlgError("The kernels are too badly scaled.")
        spread[rows] = y * answer.a
        if isinstance(space, KernelSpace):
            return kernel.coefficients(spread), float(answer.nu.sum())
        return spread - self.M @ (white @ (spread @ white)), float(answer.nu.sum())


def _times_kernel(space: Space) -> Callable[[np.ndarray], np.ndarray]:
    if isinstance(space, KernelSpace):
        # Memory speed limits the product, and this routine reads only half of the matrix.
        return partial(blas.dsymv, 1.0, space.K.T)
    return lambda x: space.outputs(space.pull(x))
