"""The Hessian, in the kernel weights, of the optimum at fixed weights.

Stack the arguments t of the losses and the squares, with their multipliers a. A change of rho gives
dt = -Q da + F dx - B drho, where x holds the unknowns without a kernel. Each multiplier that is
not at a bound follows its argument, and the gradient in x stays zero. The Hessian is -B' da / drho.
"""

import numpy as np

from ....analysis.blocks import Square
from ....analysis.kernel_weights import KernelLearning
from ....analysis.losses.box import Box
from ....analysis.losses.coefficients import HALF
from ....analysis.structure import Structure
from ..losses import Stack, as_loss
from ..output_map import output_map
from .fixed import PlanesOptimum

# Equations. With few kernels, quasi-Newton steps are quicker than a large factorisation.
LARGEST, LARGEST_FOR_FEW, FEW = 4000, 1200, 10
AT_BOUND, DAMPING = 1e-8, 1e-11


def hessian(form: KernelLearning, at: PlanesOptimum) -> np.ndarray | None:
    """None if a loss has no known curvature, or if the equations are too many."""
    structure = at.structure
    if any(w not in structure.invariant or not structure.ridges[w] for w in structure.spaces):
        return None
    stack = _stacked(structure)
    c = _conjugate_curvatures(stack, at)
    if c is None:
        return None
    free = np.flatnonzero(np.isfinite(c))
    others = [x for x in structure.unknowns if x.space is None]
    size, width = len(free), sum(x.size for x in others)
    if size + width > (LARGEST if len(at.mu) > FEW else LARGEST_FOR_FEW):
        return None
    Q, B = np.zeros((size, size)), np.zeros((size, len(at.mu)))
    for w, space in structure.spaces.items():
        own = output_map(stack, w).among(free)
        Q[np.ix_(own.places, own.places)] += own.inner_products(space.gram) / structure.ridges[w]
        if w in at.outputs:
            group, outputs = at.outputs[w]
            B[np.ix_(own.places, np.array(group))] = own.times(outputs)
    for x, (group, g) in at.outputs.items():
        if x.space is None:
            B[:, group] = _stacked(form.planes).columns([x])[free] @ g
    F = stack.columns(others)[free]
    Q.flat[:: size + 1] += DAMPING * (Q.diagonal().max(initial=0) or 1)
    ridges = np.concatenate([[], *(np.zeros(x.size) + structure.ridges[x] for x in others)])
    ridges += DAMPING / (Q.diagonal().max(initial=0) or 1)
    system = np.block([[Q, -F, B], [F.T, np.diag(ridges), np.zeros((width, len(at.mu)))]])
    # A square t'Wt has the equation da = 2W dt, and any other term c da = dt.
    squares = [square for square in structure.squares if not square.is_ridge]
    for square, span in zip(squares, stack.spans[len(structure.blocks) :]):
        rows = slice(*np.searchsorted(free, [span.start, span.stop]))
        if square.matrix is not None:
            system[rows] = square.matrix.value @ system[rows]
        system[rows] *= np.reshape(2 * square.weight.value, (-1, 1))
    system[np.arange(size), np.arange(size)] += c[free]
    left, right = np.hsplit(system, [size + width])
    if not np.isfinite(system).all():
        return None
    H = B.T @ np.linalg.solve(left, right)[:size]
    divisors = 2 * form.costs + form.ridges * at.mu
    rates = 2 * form.costs / divisors**2  # of rho
    H = H * np.outer(rates, rates) + np.diag(2 * form.ridges * at.slopes / divisors)
    return (H + H.T) / 2


def bfgs_update(H: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Powell's damped BFGS update, for a `change` of the gradient over a `step`."""
    expected = H @ step
    old, new = step @ expected, step @ change
    if not old > 0:
        return H
    if new < 0.2 * old:
        share = 0.8 * old / (old - new)
        change = share * change + (1 - share) * expected
    return H - np.outer(expected, expected) / old + np.outer(change, change) / (step @ change)


def _stacked(structure: Structure) -> Stack:
    """The blocks, and then the bare arguments of the squares. A graph's root has too many rows."""
    squares = [Square(HALF, each.argument) for each in structure.squares if not each.is_ridge]
    return Stack([*structure.blocks, *map(as_loss, squares)])


def _conjugate_curvatures(stack: Stack, at: PlanesOptimum) -> np.ndarray | None:
    """For each multiplier. It is infinite for one that stays at a bound or a kink."""
    found = np.ones(stack.size)
    for block, span, (a, *_) in zip(stack.blocks, stack.spans, at.multipliers):
        if isinstance(block.loss, Box):
            low, high, curvature, epsilon = block.loss.table
            near = AT_BOUND * np.abs(a).max(initial=0)
            is_free = (a > low + near) & (a < high - near) & ((epsilon == 0) | (np.abs(a) > near))
            found[span] = np.where(is_free, curvature, np.inf)
        elif block.loss.is_smooth:
            second = block.loss.second(block.argument.at(at.point))
            found[span] = 1 / np.where(second > AT_BOUND * second.max(), second, 0)
        else:
            return None
    return found
