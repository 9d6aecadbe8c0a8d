"""L1, group and ridge penalties: the terms that hold entries of the unknowns, not their outputs.

Here x stands for all of a structure's unknowns, stacked.
"""

import numpy as np

from ...analysis.affine import Affine
from ...analysis.blocks import Block
from ...analysis.losses.box import Box
from ...analysis.losses.norms import Norm
from ...analysis.structure import Structure
from ..algorithms.penalty import Penalty
from .losses import Stack

# The entries and the scales of a block whose stacked arguments are scales * x[entries].
Placement = tuple[np.ndarray, np.ndarray]


def ridge_penalty(structure: Structure) -> Penalty:
    """The ridges alone."""
    ridge = np.concatenate([np.zeros(x.size) + structure.ridges[x] for x in structure.unknowns])
    slope, low, high, radii = np.zeros((4, len(ridge)))
    return Penalty(slope, ridge, low, high, np.arange(len(ridge)), radii)


def penalty_of(structure: Structure) -> tuple[Penalty, dict[int, Placement]]:
    """The ridges and each block that fits a `Penalty`; and those blocks, by their index."""
    penalty, placed = ridge_penalty(structure), {}
    low, high, groups, radii = penalty[2:]  # filled in place
    for k, block in enumerate(structure.blocks):
        placement = _placement(structure, block)
        if placement is None:
            continue
        entries, scales = placement
        if isinstance(block.loss, Box):
            ends = np.sort(block.loss.table[:2] * scales, axis=0)
            low[entries] += ends[0]
            high[entries] += ends[1]
        else:
            assert isinstance(block.loss, Norm)
            numbers = _group_numbers(block.loss, block.arguments)
            first = np.unique(numbers, return_index=True)[1]
            even = np.array_equal(np.abs(scales), np.abs(scales)[first][numbers])
            if not even or radii[groups[entries]].any():  # overlapping groups have no simple prox
                continue
            groups[entries] = entries[first][numbers]  # a group takes its first entry's number
            radii[entries[first]] = block.loss.weight.value * np.abs(scales[first])
        placed[k] = placement
    return penalty, placed


def penalty_multipliers(
    structure: Structure, placed: dict[int, Placement], total: np.ndarray
) -> dict[int, list[np.ndarray]]:
    """Share a subgradient of the penalty among its blocks. The groups get what the boxes leave."""
    found, left = {}, total.copy()
    for k in sorted(placed, key=lambda k: isinstance(structure.blocks[k].loss, Norm)):
        block, (entries, scales) = structure.blocks[k], placed[k]
        found[k] = block.loss.project(*Stack([block]).by_block(left[entries] / scales))
        left[entries] -= scales * np.concatenate(found[k])
    return found


def _placement(structure: Structure, block: Block) -> Placement | None:
    """Only for a box without curvature or epsilon, or a sum of 2-norms, of distinct entries."""
    loss = block.loss
    for argument in block.arguments:
        if any(part.rows is not None for part in argument.parts) or np.any(argument.offset.value):
            return None
    boxed = isinstance(loss, Box) and not loss.table[2:].any()
    if not boxed and not (isinstance(loss, Norm) and (loss.p, loss.q, loss.power) == (2, 1, 1)):
        return None
    S = Stack([block]).sparse_columns(structure.unknowns)
    S.eliminate_zeros()
    if (np.diff(S.indptr) != 1).any() or len(np.unique(S.indices)) < S.nnz:
        return None
    return S.indices, S.data


def _group_numbers(loss: Norm, arguments: tuple[Affine, ...]) -> np.ndarray:
    if loss.groups is None:
        return np.repeat(np.arange(len(arguments)), [each.size for each in arguments])
    numbers = np.empty(loss.groups.size, dtype=int)
    numbers[loss.groups] = np.arange(len(loss.groups))[:, None]
    return numbers
