"""A structure's losses, as the algorithms take them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from ...analysis.affine import Affine
from ...analysis.blocks import Square
from ...analysis.losses.base import Smooth
from ...analysis.losses.box import Box
from ...analysis.losses.coefficients import Coefficient
from ...analysis.piecewise import box_of
from ...analysis.structure import Structure
from ...analysis.unknowns import Gradient


def spans_of(sizes: Iterable[int]) -> list[slice]:
    """Where vectors of these sizes lie when they are stacked."""
    return [slice(start, stop) for start, stop in pairwise([0, *accumulate(sizes)])]


def stacked_box(structure: Structure, added: Sequence[Box] = ()) -> np.ndarray:
    """The box of a quadratic structure's multipliers, followed by those of the `added` losses."""
    return np.concatenate([box.table for box in [*map(box_of, structure.blocks), *added]], axis=1)


def smooth_losses(structure: Structure) -> list[Smooth]:
    """The blocks' losses if all are smooth, and otherwise an empty list."""
    losses = [block.loss for block in structure.blocks]
    smooth = [loss for loss in losses if isinstance(loss, Smooth) and loss.is_smooth]
    return smooth if len(smooth) == len(losses) else []


def unweighted(square: Square) -> Affine:
    """The t for which the square equals |t|^2 / 2."""
    argument, twice = square.rooted().argument, 2 * square.weight.value
    if square.weight.is_scalar and twice == 1:
        return argument
    return argument.times(Coefficient(twice**0.5))


def linear_slope(structure: Structure) -> np.ndarray:
    """The gradient of the linear terms in the stacked unknowns."""
    gradient = Gradient()
    for each in structure.linear:
        each.argument.add_adjoint(each.multipliers, gradient)
    return np.concatenate([gradient.total(x, structure.spaces.get(x)) for x in structure.unknowns])
