"""Training in the primal, for the structure of LapSVM and LpMKL."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas
from scipy.optimize import minimize

from ...analysis.affine import Affine, Role, Unknown
from ...analysis.losses import Box, Norm
from ...analysis.structure import Structure
from ...geometry.graphs import Graph
from ...geometry.kernels import Matrix
from ...geometry.mixing import best_weights, combined, dual_norm, norm, uniform_weights
from ...geometry.spaces import KernelSpace, Space
from ..algorithms.dense import dense_answers
from ..algorithms.qp import QP, FactoredHessian, Report, WarmStart
from ..problem import Attempt, ConvexProblem, ignore
from .features import by_factorisations


class ConjugateGradientsRoute:
    name = "conjugate gradients"

    def refusal(self, problem: ConvexProblem) -> str | None:
        if kernel_sum(problem.structure) is None:
            return "is written for the objective of LapSVM and LpMKL, and this is of another form"
        return None

    def attempts(self, problem: ConvexProblem) -> Iterator[Attempt]:
        structure, settings = problem.structure, problem.settings
        form = kernel_sum(structure)
        assert form is not None
        training = Alternation(form, [structure.spaces[w] for w in form.vectors], settings.report)
        constant = float(np.sum(structure.constant.value))
        for state in training.run(settings.tol, settings.early_stopping):
            values = dict(zip(form.vectors, state.w))
            values |= {form.bias: np.array([state.b])} if form.bias else {}
            # The multipliers of a norm follow from the others.
            multipliers = [
                [np.zeros(1) for _ in block.arguments]
                if isinstance(block.loss, Norm)
                else [form.scale * state.alpha[form.rows]]
                for block in structure.blocks
            ]
            history = tuple(constant + form.scale * value for value in training.history)
            yield Attempt("pcg", structure.point(values), multipliers, history=history)


# Recognise LpMKL's objective, of which LapSVM's is the case of one kernel, in a structure.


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
    vectors = [x for x in structure.unknowns if x.role is Role.NORMAL]
    biases = [x for x in structure.unknowns if x.role is not Role.NORMAL]
    hinges = [block for block in structure.blocks if not isinstance(block.loss, Norm)]
    if structure.unsupported or structure.linear or structure.invariant != set(vectors):
        return None
    if len(hinges) != 1 or len(biases) > 1:
        return None
    loss, argument = hinges[0].loss, hinges[0].argument
    penalty, summed = _penalty(structure, vectors), _summed(argument, vectors, biases)
    if not isinstance(loss, Box) or not penalty or not summed:
        return None
    p, scale = penalty
    rows, signs = summed
    low, high, curvature, epsilon = loss.table
    squared = bool(curvature.any())
    if low.any() or epsilon.any() or np.any(np.isinf(high) != squared) or np.any(abs(signs) != 1):
        return None
    n_rows = structure.spaces[vectors[0]].n_rows
    M = _manifold(structure, vectors, n_rows)
    if np.any(argument.offset.value != 1) or M is None:
        return None
    y, cost = np.zeros((2, n_rows))
    y[rows], cost[rows] = -signs, (0.5 / curvature if squared else high) / scale
    return KernelSum(vectors, next(iter(biases), None), p, rows, y, cost, squared, M / scale, scale)


def _penalty(structure: Structure, vectors: list[Unknown]) -> tuple[float, float] | None:
    """p and the scale."""
    norms = [block for block in structure.blocks if isinstance(block.loss, Norm)]
    ridges = {float(np.max(structure.ridges[w])) for w in vectors}
    if any(np.any(ridge) for x, ridge in structure.ridges.items() if x not in vectors):
        return None
    if not norms:
        return (inf, min(ridges)) if len(ridges) == 1 and min(ridges) > 0 else None
    loss, arguments = norms[0].loss, norms[0].arguments
    assert isinstance(loss, Norm)
    plain = all(structure.is_radial(a) and a.parts[0].scale.value == 1 for a in arguments)
    if len(norms) > 1 or any(ridges) or loss.power != 2 or loss.q >= 2 or not plain:
        return None
    if sorted(a.parts[0].unknown.order for a in arguments) != sorted(w.order for w in vectors):
        return None
    return float(loss.q / (2 - loss.q)), 2 * loss.weight.value


def _summed(
    argument: Affine, vectors: list[Unknown], biases: list[Unknown]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows and the s of an argument s * (sum_j Phi_j w_j + b) + offset."""
    parts = [part for part in argument.parts if part.unknown in vectors]
    if len(parts) != len(vectors) or len(argument.unknowns) != len(vectors) + len(biases):
        return None
    first = parts[0].rows if parts else None
    if first is None:
        return None
    signs = np.zeros(argument.size) + parts[0].scale.value
    for scale, matrix, rows, _ in parts:
        if rows is None or matrix is not None or np.any(scale.value != signs):
            return None
        if not np.array_equal(rows.index, first.index):
            return None
    if biases and np.any(argument.columns(biases)[:, 0] != signs):
        return None
    return first.index, signs


def _manifold(structure: Structure, vectors: list[Unknown], n_rows: int) -> Matrix | None:
    M = sparse.csr_array((n_rows, n_rows))
    for square in structure.squares:
        if square.is_ridge:
            continue
        summed = _summed(square.argument, vectors, [])
        if square.graph is None or summed is None or square.weight.lowest < 0:
            return None
        if np.any(summed[1] != 1) or np.any(square.argument.offset.value):
            return None
        M = M + 2 * square.weight.value * square.graph.L
    return M


# Lp-norm MKL by alternating a LapSVM on the weighted kernel with the analytic weight update.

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


# A squared hinge with a graph term, by preconditioned conjugate gradients (Melacci and Belkin).
#
# It minimises  lambda'K lambda / 2 + sum(cost * pos(1 - y f)^2) + f'Mf / 2  with f = K lambda + b.


class Iterate(NamedTuple):
    coefficients: np.ndarray  # lambda
    b: float
    outputs: np.ndarray  # f on all rows
    objective: float
    gap: float  # the duality gap, if the equality that the bias gives is met


def conjugate_gradients(
    K: Callable[[np.ndarray], np.ndarray],
    M: Matrix,
    y: np.ndarray,
    cost: np.ndarray,
    bias: bool,
    coefficients: np.ndarray,
    b: float,
) -> Iterator[Iterate]:
    """Iterates from a warm start, for one product with K each. `cost` is 0 on unlabelled rows."""
    f = K(coefficients) + b
    Mf = M @ f
    direction, df, db = np.zeros_like(f), np.zeros_like(f), 0.0
    before, before_b, before_norm = np.zeros_like(f), 0.0, np.inf
    while True:
        hinge = np.maximum(1 - y * f, 0)
        loss_slope = -2 * cost * y * hinge
        # The preconditioner diag(K, 1) cancels the K in the gradient, so it is never inverted.
        gradient, gradient_b = coefficients + Mf + loss_slope, loss_slope.sum() * bias
        Kg = K(gradient)
        norm = max(gradient @ Kg, 0) + gradient_b**2
        objective = (coefficients @ (f - b) + f @ Mf) / 2 + cost @ hinge**2
        yield Iterate(coefficients, b, f, objective, norm / 2)
        if norm == 0:
            return
        # Polak-Ribiere, restarted where it turns negative.
        keep = max((norm - before @ Kg - before_b * gradient_b) / before_norm, 0)
        direction, db = keep * direction - gradient, keep * db - gradient_b
        df = keep * df - Kg - gradient_b
        before, before_b, before_norm = gradient, gradient_b, norm
        Mdf, Kd = M @ df, df - db
        slope, curvature = coefficients @ Kd + Mf @ df, direction @ Kd + df @ Mdf
        step = line_search(slope, curvature, 1 - y * f, y * df, cost)
        coefficients, b = coefficients + step * direction, b + step * db
        f, Mf = f + step * df, Mf + step * Mdf


def line_search(
    slope: float, curvature: float, gap: np.ndarray, speed: np.ndarray, cost: np.ndarray
) -> float:
    """The t >= 0 that minimises slope t + curvature t^2 / 2 + sum(cost * pos(gap - t speed)^2)."""
    slopes, curvatures = -2 * cost * gap * speed, 2 * cost * speed**2
    active = (gap > 0) | ((gap == 0) & (speed < 0))
    slope, curvature = slope + slopes @ active, curvature + curvatures @ active
    ahead = np.flatnonzero((gap * speed > 0) & (cost > 0))
    times = gap[ahead] / speed[ahead]
    order = np.argsort(times)
    ahead, times = ahead[order], times[order]
    change = -np.sign(speed[ahead])  # a row leaves the loss as its margin grows
    slopes = np.cumsum(np.append(slope, change * slopes[ahead]))
    curvatures = np.cumsum(np.append(curvature, change * curvatures[ahead]))
    k = np.append(slopes[:-1] + curvatures[:-1] * times >= 0, True).argmax()
    return max(-slopes[k] / curvatures[k], 0.0) if curvatures[k] > 0 else 0.0
