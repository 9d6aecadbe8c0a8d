"""Choose among equally good biases.

Without a free support vector the optimal bias is an interval, and a solver may return its end,
where one class can be lost entirely. Every route takes its middle, so that all give one plane.
Of an interval with only one end, it takes that end.

A threshold with a linear cost, as in a one-class model, is moved to its exact optimum. So the
share of the rows that lies beyond it keeps its limit, however loosely w was solved for.
"""

import numpy as np

from .blocks import unknowns_of
from .losses.box import Box
from .structure import Structure
from .unknowns import Point, Unknown


def centred(structure: Structure, point: Point) -> Point:
    """Move the biases together, then each alone, to the middle of where the objective is flat."""
    squared = {x for square in structure.squares for x in square.argument.unknowns}
    free = [b for b in structure.intercepts if b not in squared]
    if structure.unsupported:
        return point
    for moving in ([free] if len(free) > 1 else []) + [[b] for b in free]:
        step = _middle(structure, point, moving)
        if step:
            point = point.replaced({b: point.values[b] + step for b in moving})
    return point


def _middle(structure: Structure, point: Point, moving: list[Unknown]) -> float:
    slope = sum(
        float(each.multipliers @ each.argument.columns(moving).sum(axis=1))
        for each in structure.linear
    )
    is_threshold, kinks, jumps = slope != 0, [], []
    for block in structure.blocks:
        if unknowns_of(block).isdisjoint(moving):
            continue
        if not isinstance(block.loss, Box):
            return 0.0
        speed = block.argument.columns(moving).sum(axis=1)
        live = speed != 0
        if not live.any():
            continue
        low, high, curvature, epsilon = block.loss.table[:, live]
        if curvature.any() or not np.isfinite(high - low).all():
            return 0.0
        t, speed = block.argument.at(point)[live], speed[live]
        slope += np.minimum(low * speed, high * speed).sum()
        kinks += [(epsilon - t) / speed, (-epsilon - t) / speed]
        jumps += [high * np.abs(speed), -low * np.abs(speed)]
    if not kinks:
        return 0.0
    at, rise = np.concatenate(kinks), np.concatenate(jumps)
    order = np.argsort(at)
    edges = np.concatenate([[-np.inf], at[order], [np.inf]])
    slopes = slope + np.append(0, rise[order]).cumsum()  # between each two edges
    flat = np.flatnonzero(np.abs(slopes) <= 1e-11 * rise.sum())
    if not len(flat):
        turns = is_threshold and slopes[0] < 0 < slopes[-1]
        return float(edges[np.argmax(slopes > 0)]) if turns else 0.0
    ends = [end for end in (edges[flat[0]], edges[flat[-1] + 1]) if np.isfinite(end)]
    return float(sum(ends) / len(ends)) if ends else 0.0
