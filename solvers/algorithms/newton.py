"""Smooth primals without constraints:

    minimise  slope'x + |z|^2 / 2 + losses(f + Tx),   where z is the penalised part of x

`newton` is Newton's method with a backtracking line search, for convex losses. `lbfgs` needs only
values and gradients, and serves the losses that are not convex.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from ...geometry.kernels import Matrix
from .qp import Answer, FactoredQP, Report

ITERATIONS, INNER_ITERATIONS = 100, 500  # Newton steps, and conjugate gradients in one of them

MEMORY, MOST_STEPS, MOST_HALVINGS = 12, 500, 40  # of L-BFGS
SUFFICIENT, SETTLED = 1e-4, 1e-11  # Armijo's share, and the relative gain at which L-BFGS stops


class SmoothLoss(Protocol):
    """What Newton's method needs of a loss. `second` is the diagonal of its Hessian."""

    def value(self, t: np.ndarray) -> float: ...

    def gradient(self, t: Sequence[np.ndarray]) -> list[np.ndarray]: ...

    def second(self, t: np.ndarray) -> np.ndarray: ...


def newton(
    qp: FactoredQP, losses: Sequence[tuple[slice, SmoothLoss]], tol: float, report: Report
) -> Iterator[Answer]:
    """Solve the QP's primal, in which each loss takes its span of t = f + Zz + E nu:

        minimise  constant + h'z - e'nu + |z|^2 / 2 + the losses,  over x = (z, nu).

    Yields ever better answers once the gap is well within `tol`. The last may miss `tol`.
    """
    T, t, slope, count = _joined(qp), qp.f, np.concatenate([qp.Q.h, -qp.e]), len(qp.Q.h)
    x, penalised = np.zeros(len(slope)), np.arange(len(slope)) < count

    def objective(x: np.ndarray, t: np.ndarray) -> float:
        total = sum(loss.value(t[span]) for span, loss in losses)
        return float(qp.constant + x @ slope + x[:count] @ x[:count] / 2 + total)

    for _ in range(ITERATIONS):
        a = np.concatenate([loss.gradient([t[span]])[0] for span, loss in losses])
        gradient, value = penalised * x + slope + a @ T, objective(x, t)
        gap = gradient @ gradient / max(abs(value), 1e-300)
        report(gap)
        if gap <= 1e-3 * tol:
            yield Answer(a, x[count:], x[:count])
        second = np.concatenate([loss.second(t[span]) for span, loss in losses])
        step = -_solved(T, second, penalised, gradient, min(0.1, gap**0.25))
        change, length = T @ step, 1.0
        # Near the optimum the decrease is lost in rounding, and the full step is right.
        allowed, descent = value + 1e-14 * abs(value), 1e-4 * (gradient @ step)
        while length > 1e-20:
            if objective(x + length * step, t + length * change) <= allowed + length * descent:
                break
            length /= 2
        if length <= 1e-20 or -gradient @ step <= 1e-28 * abs(value):
            break
        x, t = x + length * step, t + length * change
    yield Answer(a, x[count:], x[:count])


def _joined(qp: FactoredQP) -> Matrix:
    """T = [Z, E]. A sparse Z must be given whole, as by `FactoredHessian.of`."""
    Z = qp.Q.rows[0].matrix
    if sparse.issparse(Z):
        return sparse.hstack([Z, sparse.csr_array(qp.E)], format="csr")
    return np.hstack([qp.Q.dense(), qp.E])


def _solved(
    T: Matrix, second: np.ndarray, penalised: np.ndarray, side: np.ndarray, accuracy: float
) -> np.ndarray:
    """Solve H x = side for the Hessian H. A sparse T uses conjugate gradients, to `accuracy`."""
    if not sparse.issparse(T):
        scaled = T * np.sqrt(second)[:, None]
        H = scaled.T @ scaled
        H[np.diag_indices_from(H)] += penalised + 1e-12 * (H.diagonal() + ~penalised)
        return linalg.cho_solve(linalg.cho_factor(H, check_finite=False), side, check_finite=False)
    ridge = np.maximum(penalised, 1e-12)
    hessian = LinearOperator((len(side),) * 2, lambda x: ridge * x + (second * (T @ x)) @ T)
    # Hsia, Chiang and Lin found the whole diagonal a worse preconditioner than this share of it.
    inverse = sparse.diags_array(1 / (ridge + 0.01 * (second @ T.power(2))))
    return cg(hessian, side, rtol=accuracy, maxiter=INNER_ITERATIONS, M=inverse)[0]


# L-BFGS in the inner product a'Mb, where M may be a kernel matrix.
#
# A vector is held as two rows, x and Mx, so that the method itself never multiplies by M. SciPy's
# L-BFGS has no such option, and in the plain inner product a kernel's condition number is squared.


def lbfgs(objective: Callable[[np.ndarray], tuple[float, np.ndarray]], x: np.ndarray) -> np.ndarray:
    """A point that is no higher than x. `objective` gives the value and the gradient under M."""
    value, gradient = objective(x)
    pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=MEMORY)
    for _ in range(MOST_STEPS):
        step = _direction(gradient, pairs, value)
        descent = -gradient[0] @ step[1]
        if not descent > SETTLED * abs(value):
            break
        for _ in range(MOST_HALVINGS):
            new_value, new_gradient = objective(x + step)
            if new_value <= value - SUFFICIENT * descent:
                break
            step, descent = step / 2, descent / 2
        else:
            break
        change = new_gradient - gradient
        curvature = step[0] @ change[1]
        if curvature > 0:
            pairs.append((step, change, curvature))
        x, value, gradient = x + step, new_value, new_gradient
    return x


def _direction(
    gradient: np.ndarray, pairs: deque[tuple[np.ndarray, np.ndarray, float]], value: float
) -> np.ndarray:
    """The two-loop recursion, over the `pairs` of steps and changes of the gradient."""
    if not pairs:  # a step whose first-order gain is a tenth of the value
        return -gradient * (0.1 * abs(value) / (gradient[0] @ gradient[1]))
    direction, shares = -gradient, []
    for step, change, curvature in reversed(pairs):
        shares.append(step[0] @ direction[1] / curvature)
        direction -= shares[-1] * change
    _, change, curvature = pairs[-1]
    direction *= curvature / (change[0] @ change[1])
    for (step, change, curvature), share in zip(pairs, reversed(shares)):
        direction += (share - change[0] @ direction[1] / curvature) * step
    return direction
