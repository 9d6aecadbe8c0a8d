"""Choose among equally good biases.

Without a free support vector the optimal bias is an interval, and a solver may return its end,
where one class can be lost entirely. Every route takes its middle, so that all give one plane.
"""

import cvxpy as cp
import numpy as np

from .blocks import box
from .structure import Structure, is_quadratic


def centre(structure: Structure, biases: list[cp.Variable]) -> None:
    """Move the biases together, then each alone, to the middle of where the objective is flat."""
    used = [b for b in biases if b.size == 1 and any(b is x for x in structure.variables)]
    for moving in ([used] if len(used) > 1 else []) + [[b] for b in used]:
        if step := _middle(structure, moving):
            for b in moving:
                b.save_value(b.value + step)
            structure.complete()


def _middle(structure: Structure, moving: list[cp.Variable]) -> float:
    ids = {b.id for b in moving}
    if any(x.id in ids for each in structure.unsupported for x in each.variables()):
        return 0.0
    if any(x.id in ids for square in structure.squares for x in square.argument.variables):
        return 0.0
    slope = sum(float(np.sum(cost.value)) for cost, x in structure.linear if x.id in ids)
    kinks, jumps = [], []
    for block in structure.blocks:
        if not any(block.argument.has(b) for b in moving):
            continue
        speed = block.argument.columns(moving).sum(axis=1)
        if not (live := speed != 0).any():
            continue
        low, high, curvature, epsilon = box(block)[:, live]
        if is_quadratic(block) or curvature.any() or not np.isfinite(high - low).all():
            return 0.0
        t, speed = block.argument.current()[live], speed[live]
        slope += np.minimum(low * speed, high * speed).sum()
        kinks += [(epsilon - t) / speed, (-epsilon - t) / speed]
        jumps += [high * np.abs(speed), -low * np.abs(speed)]
    if not kinks:
        return 0.0
    at, rise = np.concatenate(kinks), np.concatenate(jumps)
    order = np.argsort(at)
    slopes = slope + np.cumsum(rise[order])  # just after each kink
    flat = np.flatnonzero(np.abs(slopes) <= 1e-11 * rise.sum())
    if not len(flat) or flat[-1] + 1 == len(at):
        return 0.0
    return float(at[order[flat[0]]] + at[order[flat[-1] + 1]]) / 2
