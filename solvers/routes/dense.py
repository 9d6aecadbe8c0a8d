"""Box QPs small enough to form in full: block pivoting, and PIQP where that cycles."""

from collections.abc import Iterator

import numpy as np
import piqp
from scipy.linalg import lapack

from .qp import Answer, BoxQP

PATIENCE = 3  # rounds without fewer wrong guesses
# Keeps a singular block factorable: its null directions then run to a bound.
SHIFT = 1e-11


def pivoting(qp: BoxQP, start: np.ndarray | None) -> Iterator[Answer]:
    """Guess which multipliers are at a bound, solve for the rest, and correct all wrong guesses.

    It usually ends in five factorisations, but may cycle, and then yields nothing. `start` is a
    first guess: -1 at the lower bound, 1 at the upper, else 0.
    """
    G, c, Et = qp.dense
    guess = np.zeros(len(c)) if start is None else start
    fewest, idle = len(c) + 1, 0
    while idle < PATIENCE:
        free = np.flatnonzero(guess == 0)
        a, nu = np.where(guess > 0, qp.high, np.where(guess < 0, qp.low, 0)), np.zeros(len(qp.e))
        if len(free) < len(qp.e) or not np.isfinite(a).all():
            return
        if len(free):
            block = G.take(free, 0).take(free, 1)
            block.flat[:: len(free) + 1] *= 1 + SHIFT
            L, failed = lapack.dpotrf(block.T, lower=1, overwrite_a=1, clean=0)
            if failed:
                return
            B = lapack.dpotrs(L, Et[:, free].T, lower=1)[0] if len(nu) else Et[:, free].T
            for _ in range(2):  # the second pass takes the shift back out
                a[free] -= lapack.dpotrs(L, (G @ a + c - nu @ Et)[free], lower=1)[0]
                if len(nu):
                    step = np.linalg.lstsq(Et[:, free] @ B, qp.e - Et @ a, rcond=None)[0]
                    a[free] += B @ step
                    nu += step
        held = guess * (guess * (G @ a + c - nu @ Et) <= 0)
        corrected = np.where(guess == 0, 1.0 * (a > qp.high) - (a < qp.low), held)
        wrong = int(np.sum(corrected != guess))
        if not wrong:
            yield Answer(a, None, nu)
            return
        guess, fewest, idle = corrected, min(wrong, fewest), 0 if wrong < fewest else idle + 1


def dense_interior(qp: BoxQP) -> Iterator[Answer]:
    G, c, Et = qp.dense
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
