"""Losses stacked one under another, which is how the algorithms take them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ...analysis.affine import Affine
from ...analysis.blocks import Block, Square
from ...analysis.losses.base import Loss
from ...analysis.losses.box import Box
from ...analysis.losses.coefficients import INFINITY, ONE, Coefficient
from ...analysis.losses.maximum import Maximum
from ...analysis.reduction import Multipliers
from ...analysis.structure import Structure
from ...analysis.unknowns import Unknown, spans_of


class Stack:
    """The arguments of some blocks as one vector t = f + Tx, with a multiplier for each entry."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.arguments = [argument for block in blocks for argument in block.arguments]
        self.spans = spans_of(argument.size for argument in self.arguments)
        self.size = self.spans[-1].stop if blocks else 0
        sizes = (sum(argument.size for argument in block.arguments) for block in blocks)
        self.losses = list(zip(spans_of(sizes), (block.loss for block in blocks)))

    def offsets(self) -> np.ndarray:
        """f."""
        f = np.empty(self.size)
        for span, argument in zip(self.spans, self.arguments):
            f[span] = argument.offset.value
        return f

    def columns(self, unknowns: Sequence[Unknown]) -> np.ndarray:
        """The columns of T for these unknowns, which must have no view."""
        T = np.zeros((self.size, sum(x.size for x in unknowns)))
        for span, argument in zip(self.spans, self.arguments):
            if any(map(argument.has, unknowns)):
                T[span] = argument.columns(unknowns)
        return T

    def sparse_columns(self, unknowns: Sequence[Unknown]) -> sparse.csr_array:
        """The columns of T for any unknowns, in the features that the primal sees."""
        return sparse.vstack([x.sparse_columns(unknowns) for x in self.arguments], format="csr")

    def box(self) -> np.ndarray:
        """The piecewise losses, as `algorithms/qp.py` holds them. It is zero for any other."""
        box = np.zeros((4, self.size))
        for span, loss in self.losses:
            if isinstance(loss, Box):
                box[:, span] = loss.table
            elif isinstance(loss, Maximum):
                box[1, span].reshape(-1, loss.size)[:, loss.w > 0] = np.inf
        return box

    def smooth_losses(self) -> list[tuple[slice, Loss]]:
        """Each loss that Newton's method can take, with its span."""
        return [(span, g) for span, g in self.losses if g.is_smooth]

    def by_block(self, a: np.ndarray) -> Multipliers:
        spans = iter(self.spans)
        return [[a[next(spans)] for _ in block.arguments] for block in self.blocks]


def is_smooth(structure: Structure) -> bool:
    """Whether there are losses, and Newton's method can take them all."""
    return 0 < len(structure.blocks) == len(Stack(structure.blocks).smooth_losses())


def as_loss(square: Square) -> Block:
    """The same term as the loss |t|^2 / 2. Its weight and the root of its matrix go into t."""
    argument, twice = square.rooted().argument, 2 * square.weight.value
    if not square.weight.is_scalar or twice != 1:
        argument = argument.times(Coefficient(twice**0.5))
    return Block(Box("squared", argument.size, -INFINITY, INFINITY, ONE), (argument,))


def linear_loss(structure: Structure) -> list[Block]:
    """The linear terms, if there are any, as one loss whose multiplier is fixed at 1."""
    total = Affine(1)
    for each in structure.linear:
        total = total.plus(each.argument.mapped(Coefficient(each.multipliers[None, :])))
    return [Block(Box("linear", 1, ONE, ONE), (total,))] if structure.linear else []
