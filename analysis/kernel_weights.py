"""Split a primal that learns kernel weights mu (multiple kernel learning) into three parts:

    terms in the planes  +  sum_k c_k |w_k|^2 / mu_k  +  terms in mu.

A squared norm of the lengths |w_k| is the minimum of the middle sum over a ball of weights, so it
is split in the same way. The route for kernel weights and the printed dual both start from here.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ..language.dual import pnorm
from .affine import ZERO, Affine, Role, Unknown
from .blocks import Block, Term, excluding, unknowns_of
from .losses import Norm, Perspective
from .reduction import grouped
from .structure import Structure, analyse


@dataclass(frozen=True)
class KernelLearning:
    """`planes` + sum_k costs[k] |weighted[k]|^2 / weights[k] + `of_weights`.

    `links` are the blocks that state the middle term. Any ridge on a weighted unknown is in
    `ridges`, and not in `planes`.
    """

    planes: Structure
    of_weights: Structure
    links: list[Block]
    weighted: list[Unknown]
    weights: list[Affine]
    costs: np.ndarray
    ridges: np.ndarray

    @property
    def is_invariant(self) -> bool:
        """Whether each weighted w meets `planes` only under its rows, so that kernels add up."""
        planes = self.planes
        if any(w.space is not None and w not in planes.invariant for w in self.weighted):
            return False
        lengths = {x.part.unknown for x in planes.arguments() if planes.is_radial(x)}
        return lengths.isdisjoint(self.weighted)


def kernel_learning(structure: Structure) -> KernelLearning | None:
    """None if there are no kernel weights, or if they meet the planes in any other term."""
    links = structure.blocks_of(Perspective)  # the terms |w|^2 / mu
    if links:
        lengths, weights = ([block.arguments[k] for block in links] for k in (0, 1))
        costs = [block.loss.weight.value for block in links if isinstance(block.loss, Perspective)]
        of_weights = _terms_in_weights(structure, weights, links)
    else:
        links = [block for block in structure.blocks if _is_norm_of_lengths(block, structure)]
        loss = links[0].loss if len(links) == 1 else None
        if not isinstance(loss, Norm):
            return None
        lengths = list(links[0].arguments)
        costs = [loss.weight.value * each.part.scale.value**2 for each in lengths]
        mu = cp.Variable(len(lengths))
        size = cp.sum(mu) if loss.q == 1 else pnorm(mu, loss.q / (2 - loss.q))
        of_weights = analyse(cp.Problem(cp.Minimize(0), [size <= 1]))
        weights = [of_weights.reader.affine(mu).take(np.array([k])) for k in range(mu.size)]
    weighted = [each.part.unknown for each in lengths]
    if structure.unsupported or structure.is_indefinite or len(set(weighted)) < len(weighted):
        return None
    if any(x.role is not Role.OTHER for x in of_weights.unknowns):
        return None
    own_ridges = [s for s in structure.squares if s.is_ridge and s.ridge[0] in weighted]
    planes = _without(structure, of_weights.unknowns, [*of_weights.terms, *links, *own_ridges])
    ridges = np.array([np.max(structure.ridges[w]) for w in weighted], dtype=float)
    return KernelLearning(planes, of_weights, links, weighted, weights, np.array(costs), ridges)


def _is_norm_of_lengths(block: Block, structure: Structure) -> bool:
    loss = block.loss
    is_squared = isinstance(loss, Norm) and loss.power == 2 and loss.q < 2
    return is_squared and all(map(structure.is_radial, block.arguments))


def _terms_in_weights(structure: Structure, weights: list[Affine], links: list[Block]) -> Structure:
    """With the unknowns of the weights, and all that other terms than the `links` join to them."""
    own = {x for weight in weights for x in weight.unknowns}
    for group in grouped(structure.unknowns, excluding(structure.terms, links)):
        if own.intersection(group):
            own.update(group)
    others = [term for term in structure.terms if own.isdisjoint(unknowns_of(term))]
    found = _without(structure, set(structure.unknowns) - own, [*others, *links])
    return replace(found, constant=ZERO)


def _without(structure: Structure, unknowns: Collection[Unknown], terms: list[Term]) -> Structure:
    return replace(
        structure,
        unknowns=[x for x in structure.unknowns if x not in unknowns],
        linear=excluding(structure.linear, terms),
        squares=excluding(structure.squares, terms),
        blocks=excluding(structure.blocks, terms),
        slacks=[],
        radii=[],
        invariant=structure.invariant.difference(unknowns),
    )
