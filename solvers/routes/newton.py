"""Newton's method on the primal, where every loss is smooth and there is no constraint."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from ..losses.base import Smooth
from .base import Attempt, Instance

ITERATIONS = 100


class Newton:
    def refusal(self, instance: Instance) -> str | None:
        losses = [block.loss for block in instance.structure.blocks]
        if losses and all(isinstance(loss, Smooth) and loss.is_smooth for loss in losses):
            return None
        return "takes smooth losses only"

    def attempts(self, instance: Instance) -> Iterator[Attempt]:
        """In the reduction's coordinates x = (z, nu), where the squares are |z|^2 / 2."""
        dual = instance.reduction
        losses = [b.loss for b in dual.structure.blocks if isinstance(b.loss, Smooth)]
        edges = np.cumsum([0] + [len(group.h) for group in dual.groups])
        T = np.zeros((len(dual.f), edges[-1] + len(dual.e)))
        T[:, edges[-1] :] = dual.E
        for span, Z in dual.bands:
            for k, matrix in Z.items():
                T[span, edges[k] : edges[k + 1]] = matrix
        slope = np.concatenate([*(group.h for group in dual.groups), -dual.e])
        penalised = np.arange(len(slope)) < edges[-1]

        def objective(x: np.ndarray, t: np.ndarray) -> float:
            total = sum(loss.value(t[span]) for loss, (span, _) in zip(losses, dual.bands))
            return float(dual.constant + x @ (penalised * x / 2 + slope) + total)

        x, t = np.zeros(len(slope)), dual.f
        for _ in range(ITERATIONS):
            parts = [(loss, t[span]) for loss, (span, _) in zip(losses, dual.bands)]
            a = np.concatenate([loss.gradient([each])[0] for loss, each in parts])
            gradient, value = penalised * x + slope + a @ T, objective(x, t)
            if gradient @ gradient <= 1e-3 * instance.settings.tol * abs(value):
                values = dual.recover(np.split(x, edges[1:])[:-1], x[edges[-1] :])
                yield from instance.attempts("fast", values, dual.by_block(a))
            scaled = (
                T * np.sqrt(np.concatenate([loss.second(each) for loss, each in parts]))[:, None]
            )
            H = scaled.T @ scaled
            H[np.diag_indices_from(H)] += penalised + 1e-12 * (H.diagonal() + ~penalised)
            step = -linalg.cho_solve(linalg.cho_factor(H, check_finite=False), gradient)
            change, length = T @ step, 1.0
            # Near the optimum the decrease is lost in rounding, and the full step is right.
            allowed = value + 1e-14 * abs(value)
            while not objective(
                x + length * step, t + length * change
            ) <= allowed + 1e-4 * length * (gradient @ step):
                if (length := length / 2) < 1e-20:
                    break
            if length < 1e-20 or -gradient @ step <= 1e-28 * abs(value):
                break
            x, t = x + length * step, t + length * change
        values = dual.recover(np.split(x, edges[1:])[:-1], x[edges[-1] :])
        yield from instance.attempts("fast", values, dual.by_block(a))
