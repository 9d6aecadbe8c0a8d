"""L-BFGS in the inner product a'Mb, where M may be a kernel matrix.

A vector is held as two rows, x and Mx, so that the method itself never multiplies by M. SciPy's
L-BFGS has no such option, and in the plain inner product a kernel's condition number is squared.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

MEMORY, MOST_STEPS, MOST_HALVINGS = 12, 500, 40
SUFFICIENT, SETTLED = 1e-4, 1e-11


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
