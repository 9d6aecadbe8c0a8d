"""Training in the primal, for the objective of LpMKL and of LapSVM, its case of one kernel:

    minimise  sum_j |w_j|^2 / 2 mu_j + sum(cost * pos(1 - y f)^2) + f'Mf / 2   over |mu|_p <= 1

At fixed mu, preconditioned conjugate gradients solve it (Melacci and Belkin), or the dual QP does
if the hinge is not squared. That alternates with the analytic update of mu.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, blas
from scipy.optimize import minimize

from ...analysis.affine import Affine, Role, Unknown
from ...analysis.kernel_weights import KernelLearning
from ...analysis.losses import Box, Norm, dual_exponent
from ...analysis.structure import Structure
from ...geometry.kernels import ArrayMap, Matrix, norm
from ...geometry.spaces import KernelSpace, Space, combined
from ..problem import Attempt, ConvexProblem
from .features import features_attempts
from .gram import gram_attempts
from .kernel_weights import FixedWeights, summed_together

ROUNDS, ITERATIONS = 3000, 20_000  # updates of mu, and conjugate gradients after each
LINE_STEPS = 50  # of one line search, which usually ends after two
SLOW_BELOW = 1.75  # the p below which the analytic update needs many rounds
QUASI_NEWTON_EVERY = 20  # rounds
# Melacci and Belkin stop when under this share of the unlabelled rows' signs has changed.
STABLE = 0.015


def pcg_attempts(problem: ConvexProblem) -> Iterator[Attempt]:
    """The route of `solver="pcg"`, and a fallback for LpMKL."""
    form = kernel_sum(problem.structure)
    if form is not None:
        yield from _Training(form, problem).attempts()


# Recognising that objective in a structure.


@dataclass(frozen=True)
class KernelSum:
    """`scale` times  min over |mu|_p <= 1 of  sum_j |w_j|^2 / 2 mu_j + loss + f'Mf / 2.

    f = sum_j Phi_j w_j + b, and the loss is sum(cost * pos(1 - y f)), or the same with squares.
    `y` and `cost` have an entry for every row of the spaces, which is 0 outside `rows`.
    """

    vectors: list[Unknown]
    bias: Unknown | None
    p: float
    rows: np.ndarray
    y: np.ndarray
    cost: np.ndarray
    squared: bool
    M: Matrix
    scale: float


def kernel_sum(structure: Structure) -> KernelSum | None:
    """None if the objective is of any other form."""
    vectors = [x for x in structure.unknowns if x.role is Role.NORMAL]
    biases = [x for x in structure.unknowns if x.role is not Role.NORMAL]
    hinges = [block for block in structure.blocks if not isinstance(block.loss, Norm)]
    if structure.unsupported or structure.linear or structure.invariant != set(vectors):
        return None
    if len(hinges) != 1 or len(biases) > 1 or len(summed_together(structure, vectors)) != 1:
        return None
    loss, argument = hinges[0].loss, hinges[0].argument
    penalty, summed = _penalty(structure, vectors), _summed(argument, vectors[0], biases)
    if not isinstance(loss, Box) or not penalty or not summed:
        return None
    p, scale = penalty
    rows, signs = summed
    low, high, curvature, epsilon = loss.table
    squared = bool(curvature.any())
    if low.any() or epsilon.any() or np.any(np.isinf(high) != squared) or np.any(abs(signs) != 1):
        return None
    n_rows = structure.spaces[vectors[0]].n_rows
    M = _manifold(structure, vectors[0], n_rows)
    if np.any(argument.offset.value != 1) or M is None:
        return None
    y, cost = np.zeros((2, n_rows))
    y[rows], cost[rows] = -signs, (0.5 / curvature if squared else high) / scale
    return KernelSum(vectors, next(iter(biases), None), p, rows, y, cost, squared, M / scale, scale)


def _penalty(structure: Structure, vectors: list[Unknown]) -> tuple[float, float] | None:
    """p and the scale."""
    norms = structure.blocks_of(Norm)
    ridges = {float(np.max(structure.ridges[w])) for w in vectors}
    if any(np.any(ridge) for x, ridge in structure.ridges.items() if x not in vectors):
        return None
    if not norms:
        return (inf, min(ridges)) if len(ridges) == 1 and min(ridges) > 0 else None
    loss, arguments = norms[0].loss, norms[0].arguments
    assert isinstance(loss, Norm)
    plain = all(structure.is_radial(a) and a.part.scale.value == 1 for a in arguments)
    if len(norms) > 1 or any(ridges) or loss.power != 2 or loss.q >= 2 or not plain:
        return None
    if sorted(a.part.unknown.order for a in arguments) != sorted(w.order for w in vectors):
        return None
    return float(loss.q / (2 - loss.q)), 2 * loss.weight.value


def _summed(
    argument: Affine, w: Unknown, biases: list[Unknown]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows and the s of s * (sum_j Phi_j w_j + b) + offset. Every w_j has the parts of w."""
    parts = argument.parts_in(w)
    if len(parts) != 1 or parts[0].rows is None or parts[0].matrix is not None:
        return None
    signs = np.zeros(argument.size) + parts[0].scale.value
    if biases != [x for x in argument.unknowns if x.role is not Role.NORMAL]:
        return None
    if biases and np.any(argument.columns(biases)[:, 0] != signs):
        return None
    return parts[0].rows.index, signs


def _manifold(structure: Structure, w: Unknown, n_rows: int) -> Matrix | None:
    """M, or None if a square is neither a ridge nor a graph's term on the summed outputs."""
    M = sparse.csr_array((n_rows, n_rows))
    for square in structure.other_squares:
        summed = _summed(square.argument, w, [])
        if square.graph is None or summed is None or square.weight.lowest < 0:
            return None
        if np.any(summed[1] != 1) or square.argument.has_offset:
            return None
        M = M + 2 * square.weight.value * square.graph.L
    return M


# The analytic update. For given norms |w_j|, the mu with |mu|_p = 1 that minimises
# sum_j |w_j|^2 / mu_j is proportional to |w_j|^(2 / (p + 1)).


def dual_norm(x: np.ndarray, p: float) -> float:
    return norm(x, float(dual_exponent(p)))


def uniform_weights(count: int, p: float) -> np.ndarray:
    return np.full(count, count ** (-1 / p))


def best_weights(norms: np.ndarray, p: float) -> np.ndarray:
    """The mu that minimises sum_j norms_j^2 / mu_j."""
    if not norms.any():
        return uniform_weights(len(norms), p)
    mu = norms ** (2 / (p + 1))
    return mu / norm(mu, p)


# Solving it.


class _Training:
    """The alternation, and its present solution: f = sum_j mu_j K_j lambda + b.

    `coefficients` is lambda, and `q` has lambda'K_j lambda for each kernel.
    """

    def __init__(self, form: KernelSum, problem: ConvexProblem) -> None:
        self.form, self.structure, self.settings = form, problem.structure, problem.settings
        self.spaces = [problem.structure.spaces[w] for w in form.vectors]
        self.coefficients, self.b = np.zeros(len(form.y)), 0.0
        self.planes = None if form.squared else _fixed_weights(form, problem)
        self.history: list[float] = []

    def attempts(self) -> Iterator[Attempt]:
        """Solutions that seem to be within `tol`, ever closer. The last may miss `tol`."""
        p, count, early = self.form.p, len(self.spaces), self.settings.early_stopping
        mu, signs = uniform_weights(count, p), np.zeros(len(self.form.y))
        learning = count > 1 and p < np.inf
        outer, target = float(learning), self.settings.tol / 2
        for round_ in range(1, ROUNDS):
            # Early rounds need only be as exact as the kernel weights are. The inner gap is the
            # square of the error that it causes in them, as is the outer one unless p is near 1.
            accuracy = target / 10
            if learning:
                level = min(max(outer, target), 0.1)
                accuracy = (level**2 if p < SLOW_BELOW else level / 10) / 10
            self._solve(mu, accuracy, early)
            value = self._objective()
            if count > 1 or not self.form.squared:
                self.history.append(value)
            outer = (dual_norm(self.q, p) - mu @ self.q) / 2 / value if learning else 0.0
            self.settings.report(outer)
            if early and (not learning or self._is_stable(signs, self.f)):
                break
            signs = np.sign(self.f)
            if outer <= target and (not self.form.squared or accuracy <= target / 10):
                yield self._attempt()
                target /= 10
                if target < 1e-14:
                    return
            elif p < SLOW_BELOW and round_ % QUASI_NEWTON_EVERY == 4:
                mu, outer = self._quasi_newton(mu, value, target), target
                continue
            # A weight that reached zero could never return.
            mu = np.maximum(best_weights(mu * np.sqrt(self.q), p), 1e-30)
        yield self._attempt()

    def _solve(self, mu: np.ndarray, accuracy: float, early: bool) -> None:
        """LapSVM at fixed weights, from the last solution."""
        if self.planes:
            optimum = self.planes.solve(mu)  # by the dual of the plain hinge
            if optimum is None:
                raise LinAlgError("The kernels are too badly scaled.")
            (gradient,) = optimum.bound.gradient.by_row.values()
            self.coefficients = -gradient / self.form.scale
            self.b = optimum.values[self.form.bias][0] if self.form.bias else 0.0
        else:
            K = _times_kernel(combined(self.spaces, mu).space)
            self._by_conjugate_gradients(K, accuracy, early)
        outputs = np.array([each.outputs(each.pull(self.coefficients)) for each in self.spaces])
        self.mu, self.f = mu, mu @ outputs + self.b
        self.q = np.maximum(outputs @ self.coefficients, 0)

    def _objective(self) -> float:
        penalty = norm(self.mu * np.sqrt(self.q), 2 / (1 + 1 / self.form.p)) ** 2 / 2
        return penalty + self._data_terms()

    def _data_terms(self) -> float:
        form, f = self.form, self.f
        loss = form.cost @ np.maximum(1 - form.y * f, 0) ** (1 + form.squared)
        return float(loss + f @ (form.M @ f) / 2)

    def _attempt(self) -> Attempt:
        form, structure = self.form, self.structure
        values = {
            w: weight * space.pull(self.coefficients)
            for w, weight, space in zip(form.vectors, self.mu, self.spaces)
        }
        values |= {form.bias: np.array([self.b])} if form.bias else {}
        if form.squared:
            alpha = 2 * form.cost * np.maximum(1 - form.y * self.f, 0)
        else:
            alpha = form.y * (self.coefficients + form.M @ self.f)
        # The multipliers of a norm follow from the others.
        multipliers = [
            [np.zeros(1) for _ in block.arguments]
            if isinstance(block.loss, Norm)
            else [form.scale * alpha[form.rows]]
            for block in structure.blocks
        ]
        constant = structure.constant.total
        history = tuple(constant + form.scale * value for value in self.history)
        source = "pcg", "conjugate gradients"
        return Attempt(source, structure.point(values), multipliers, history=history)

    def _quasi_newton(self, mu: np.ndarray, scale: float, target: float) -> np.ndarray:
        """Near p = 1 the analytic update takes hundreds of rounds; quasi-Newton steps take ten."""
        p = self.form.p

        def optimum(weights: np.ndarray) -> tuple[float, np.ndarray]:
            self._solve(np.maximum(weights, 0), target**2, early=False)
            self.history.append(min(self.history[-1], self._objective()))
            return (self.mu @ self.q / 2 + self._data_terms()) / scale, -self.q / 2 / scale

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

    def _is_stable(self, signs: np.ndarray, f: np.ndarray) -> bool:
        """Whether few signs have changed: on the unlabelled rows, or on all if there are none."""
        watched = (self.form.y == 0) | self.form.y.all()
        return bool(np.mean(np.sign(f[watched]) != signs[watched]) < STABLE)

    def _by_conjugate_gradients(self, K: ArrayMap, accuracy: float, early: bool) -> None:
        """The squared hinge, for one product with K in each iteration."""
        y, cost, M = self.form.y, self.form.cost, self.form.M
        f = K(self.coefficients) + self.b
        Mf, every = M @ f, max(round(np.sqrt(len(y)) / 2), 1)
        signs, direction, df, before = np.zeros((4, len(y)))
        db, before_b, before_norm = 0.0, 0.0, np.inf
        for k in range(ITERATIONS):
            hinge = np.maximum(1 - y * f, 0)
            loss_slope = -2 * cost * y * hinge
            # The preconditioner diag(K, 1) cancels the K in the gradient, so it is never inverted.
            gradient = self.coefficients + Mf + loss_slope
            gradient_b = loss_slope.sum() if self.form.bias else 0.0
            Kg: np.ndarray = K(gradient)
            # Half of this is the duality gap, if the equality that the bias gives is met.
            squared_norm = max(gradient @ Kg, 0) + gradient_b**2
            objective = (self.coefficients @ (f - self.b) + f @ Mf) / 2 + cost @ hinge**2
            if len(self.spaces) == 1:
                self.history.append(objective)
                self.settings.report(squared_norm / 2 / objective)
            if squared_norm / 2 <= accuracy * objective:
                return
            if early and k and k % every == 0:
                if self._is_stable(signs, f):
                    return
                signs = np.sign(f)

            # Polak-Ribiere, restarted where it turns negative.
            keep = max((squared_norm - before @ Kg - before_b * gradient_b) / before_norm, 0)
            direction, db = keep * direction - gradient, keep * db - gradient_b
            df = keep * df - Kg - gradient_b
            before, before_b, before_norm = gradient, gradient_b, squared_norm
            Mdf, Kd = M @ df, df - db
            slope, curvature = self.coefficients @ Kd + Mf @ df, direction @ Kd + df @ Mdf
            step = line_search(slope, curvature, 1 - y * f, y * df, cost)
            self.coefficients, self.b = self.coefficients + step * direction, self.b + step * db
            f, Mf = f + step * df, Mf + step * Mdf


def _fixed_weights(form: KernelSum, problem: ConvexProblem) -> FixedWeights:
    """The hinge and the graph's terms, beside  scale * sum_j |w_j|^2 / 2 mu_j."""
    structure, count = problem.structure, len(form.vectors)
    planes = replace(
        structure,
        blocks=structure.blocks_of(Box),
        squares=structure.other_squares,
    )
    costs = np.full(count, form.scale / 2)
    learning = KernelLearning(planes, planes, [], form.vectors, [], costs, np.zeros(count))
    return FixedWeights(learning, problem, lambda _: [gram_attempts, features_attempts])


def _times_kernel(space: Space) -> ArrayMap:
    """The product with K. Few columns are quicker to multiply by twice."""
    if isinstance(space, KernelSpace):
        # Memory speed limits the product, and this routine reads only half of the matrix.
        return partial(blas.dsymv, 1.0, space.K.T)
    return lambda x: space.outputs(space.pull(x))


def line_search(
    slope: float, curvature: float, gap: np.ndarray, speed: np.ndarray, cost: np.ndarray
) -> float:
    """The t >= 0 that minimises slope t + curvature t^2 / 2 + sum(cost * pos(gap - t speed)^2).

    Each Newton step minimises the quadratic of the rows that have a loss at t, so it is exact once
    those stay the same. Bisection keeps the steps from cycling.
    """
    t, low, high, rates = 0.0, 0.0, np.inf, 2 * cost * speed
    for _ in range(LINE_STEPS):
        pull = rates * (gap > t * speed)
        best = (pull @ gap - slope) / (curvature + pull @ speed)
        if not abs(best - t) > 0:
            break
        low, high = (t, high) if best > t else (low, t)
        t = best if low < best < high else (low + high) / 2
    return t
