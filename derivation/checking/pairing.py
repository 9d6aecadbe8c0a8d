"""The ways in which a hand-written dual's variables may stand for the true multipliers."""

from fractions import Fraction
from itertools import chain, permutations, product
from typing import NamedTuple

import cvxpy as cp

from ...analysis.losses import Box, Loss
from ..printing.derivation import Derivation
from ..printing.formulas import ONE, Formula, Product, Symbol


class Multiplier(NamedTuple):
    """That of one argument of a loss. A floor is a constant argument, such as the 0 of a slack."""

    name: str
    printed: str
    size: int
    loss: Loss
    is_floor: bool
    unit: Formula  # the scale at which its own square has no weight

    @property
    def is_usual(self) -> bool:
        """Whether every paper has it, and at the same scale."""
        return isinstance(self.loss, Box) and self.loss.kind != "coupling"


# A multiplier is the sum of its variables times their factors. Two of them are alpha and alpha*.
Scaled = tuple[Multiplier, Formula]
Pairing = dict[cp.Variable, Scaled]


def pairings(variables: list[cp.Variable], derivation: Derivation) -> list[Pairing]:
    """One for each convention of each kind of loss, and for each order of the kinds."""
    kinds: dict[str, list[Multiplier]] = {}
    blocks = zip(derivation.structure.blocks, derivation.multipliers, derivation.conjugates)
    for block, symbols, conjugate in blocks:
        unit = _unit(conjugate) if block.loss.kind == "coupling" else ONE
        for name, a, t in zip(block.names, symbols, block.arguments):
            multiplier = Multiplier(name, a.atom.name, t.size, block.loss, not t.parts, unit)  # type: ignore[union-attr]
            kinds.setdefault(block.loss.kind, []).append(multiplier)
    variables = sorted(variables, key=lambda x: x.id)
    found = {}
    for choice in product(*map(_conventions, kinds.values())):
        for order in permutations(choice):
            pairing = _paired(variables, list(chain(*order)))
            found[frozenset((x.id, a.name, k) for x, (a, k) in pairing.items())] = pairing

    def usual(pairing: Pairing) -> int:
        return sum(a.is_usual for a, _ in pairing.values())

    most = max(map(usual, found.values()))
    return [each for each in found.values() if each and usual(each) == most]


def _unit(conjugate: Formula) -> Formula:
    """The root of c, for the conjugate |t|^2 / (2 c)."""
    number, scalars, _ = conjugate.products[0]
    constants = tuple(each for each in scalars if isinstance(each[0], Symbol))
    return Formula((Product(2 * number, constants),)) ** Fraction(-1, 2)


def _conventions(kind: list[Multiplier]) -> list[list[Scaled]]:
    """How papers write the multipliers of one kind. Those that are left out are solved for."""

    def signed(*signs: int) -> list[Scaled]:
        return [(a, ONE * sign) for a, sign in product(kind, signs)]

    first, pieces = kind[0], [(a, ONE) for a in kind if not a.is_floor]
    if first.loss.bounds(first.size)[0].min() >= 0:
        return [signed(1), pieces, pieces[::-1]] if len(pieces) < len(kind) else [pieces]
    if first.is_usual:
        return [signed(1), signed(-1), signed(1, -1), signed(-1, 1)]
    return [signed(1), signed(-1), *([(a, a.unit * sign) for a in kind] for sign in (1, -1)), []]


def _paired(variables: list[cp.Variable], places: list[Scaled]) -> Pairing:
    """By name, and the others of each size in their order, if there are as many as places."""
    pairing = {}
    for size in {x.size for x in variables}:
        free = [each for each in places if each[0].size == size]
        unnamed = []
        for x in (x for x in variables if x.size == size):
            named = [each for each in free if each[0].name == x.name()]
            if len(named) == 1:
                pairing[x] = named[0]
                free = [each for each in free if each is not named[0]]
            else:
                unnamed.append(x)
        if len(unnamed) == len(free):
            pairing.update(zip(unnamed, free))
    return {x: pairing[x] for x in variables if x in pairing}
