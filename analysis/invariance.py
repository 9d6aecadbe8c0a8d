"""Which views a solver may rotate and compress, read from the terms that hold their variables."""

from collections.abc import Iterable

import cvxpy as cp

from ..cvxpy_internals import QuadForm
from ..geometry.spaces import Space
from . import quadratics
from .affine import Affine
from .blocks import Block, Linear, Square, Term, arguments_of
from .losses.coefficients import ONE, ZERO
from .losses.norms import Norm, NormBound
from .losses.perspective import Perspective
from .reader import Reader, constant_factor
from .trees import Node
from .unknowns import Role, Unknown


def invariant_unknowns(unknowns: list[Unknown], terms: Iterable[Term]) -> frozenset[Unknown]:
    """Each w of the views whose variables appear only under their own rows, or as |w|."""
    tied = bound_spaces(terms)
    return frozenset(w for w in unknowns if w.role is Role.NORMAL and w.space not in tied)


def bound_spaces(terms: Iterable[Term]) -> set[Space | None]:
    """The spaces whose coordinates matter to some term."""
    tied = set()
    for term in terms:
        for k, argument in enumerate(arguments_of(term)):
            if not (_takes_the_length(term, k) and _is_multiple(argument)):
                tied |= {part.unknown.space for part in argument.parts if part.rows is None}
    return tied


def _is_multiple(argument: Affine) -> bool:
    return argument.is_plain and argument.parts[0].scale.is_scalar


def _takes_the_length(term: Term, k: int) -> bool:
    """Whether the term depends on its argument k only through its Euclidean length."""
    if isinstance(term, Square):
        return term.matrix is None and term.weight.is_scalar and term.weight.value >= 0
    match term:
        case Block(Norm(p=2, groups=None)):
            return True
        case Block(Perspective() | NormBound(p=2, groups=None)):
            return k == 0
    return False


def parts_of(node: Node, reader: Reader) -> list[Term]:
    """The squares and affine expressions inside a term or a constraint that is not convex."""
    if isinstance(node, cp.Expression):
        if node.is_affine():
            return [Linear(ONE, reader.affine(node))]
        if type(node) is QuadForm and node.args[0].is_affine() and node.args[1].is_constant():
            return [*quadratics.quadratic_form(ONE, node, reader)]
        base = quadratics.squared_base(node)
        if base is not None and base.is_affine():
            square = quadratics.graph_square(ONE, base, node, reader)
            if square:
                return [square]
            if node.size == 1:
                return [*quadratics.plain_squares(ONE, reader.affine(base), node)]
        scaled = constant_factor(node)
        if scaled:  # a term that is switched off is not read
            return [] if scaled[0] is ZERO else parts_of(scaled[1], reader)
    return [term for arg in node.args for term in parts_of(arg, reader)]
