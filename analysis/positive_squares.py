"""Rewrite squares of both signs as positive ones, where their sum is convex in each row.

For example, 2 e^2 + 2 g^2 + e g is convex in the two errors of a row, whatever the features are.
"""

from dataclasses import replace

import numpy as np

from .affine import Affine, Part, ratio
from .blocks import Square, excluding
from .losses.coefficients import ONE, Coefficient
from .structure import Structure

ROUNDING = 1e-14  # of a row's eigenvalues, as a share of its largest
MOST_ENTRIES = 2**24  # of the rows' matrices together


def with_positive_squares(structure: Structure) -> Structure:
    """The same problem without a negative square if the rows allow it, and else `structure`."""
    if not structure.is_indefinite:
        return structure
    squares = structure.squares
    for size in {square.argument.size for square in squares if square.weight.lowest < 0}:
        mixed = [s for s in squares if s.argument.size == size and _is_by_row(s)]
        merged = _merged(mixed, size) if mixed else None
        if merged is None:
            return structure
        squares = excluding(squares, mixed) + merged
    rewritten = replace(structure, squares=squares)
    return structure if rewritten.is_indefinite else rewritten


def _is_by_row(square: Square) -> bool:
    return square.matrix is None and not square.argument.is_plain


def _merged(squares: list[Square], size: int) -> list[Square] | None:
    """Each row is a quadratic form in the distinct parts and 1. Its roots are the squares."""
    distinct: list[Part] = []
    places = [[_place(part, distinct, size) for part in s.argument.parts] for s in squares]
    width = len(distinct) + 1
    if size * width**2 > MOST_ENTRIES:
        return None
    forms = np.zeros((size, width, width))
    for square, own in zip(squares, places):
        factors = np.zeros((size, width))
        factors[:, -1] = square.argument.offset.value
        for place, part in zip(own, square.argument.parts):
            factors[:, place] += part.scale.value
        weighted = factors * np.reshape(square.weight.value, (-1, 1))
        forms += weighted[:, :, None] * factors[:, None, :]
    # With a unit diagonal, a small negative square is not mistaken for the rounding of a large one.
    scales = np.sqrt(np.abs(np.einsum("ijj->ij", forms)))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh(forms / scales[:, :, None] / scales[:, None, :])
    noise = ROUNDING * values[:, -1:]
    if not np.all(values >= -noise):
        return None
    lengths = np.sqrt(np.where(values > noise, values, 0))
    roots = scales[:, :, None] * vectors * lengths[:, None, :]
    merged = []
    for *columns, offset in (root for root in roots.T if root.any()):
        parts = tuple(p._replace(scale=Coefficient(c)) for p, c in zip(distinct, columns))
        merged.append(Square(ONE, Affine(size, parts, Coefficient(offset))))
    return merged


def _place(part: Part, distinct: list[Part], size: int) -> int:
    """Where the part, without its scale, is among the `distinct` ones. A new one is appended."""
    bare = part._replace(scale=ONE)
    for place, other in enumerate(distinct):
        if ratio(Affine(size, (bare,)), Affine(size, (other,))) is not None:
            return place
    distinct.append(bare)
    return len(distinct) - 1
