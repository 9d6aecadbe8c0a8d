"""Analyse a problem in the way that gives the dual a person would write, and derive that dual."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ..analysis.affine import ratio
from ..analysis.blocks import Block, Square
from ..analysis.epigraphs import exponent_of
from ..analysis.evaluation import Evaluation
from ..analysis.explicit import explicit
from ..analysis.losses.coefficients import MINUS_ONE, Operation
from ..analysis.quadratics import squared_base
from ..analysis.reader import Reader
from ..analysis.reduction import reduce
from ..analysis.spheres import analyse_with_spheres
from ..analysis.structure import Structure
from ..analysis.trees import is_index, label_of, nodes, roots
from ..analysis.unknowns import Point, Role, Unknown
from ..cvxpy_internals import DivExpression, Inequality, multiply
from ..language.subproblems import Regression, Subproblem
from ..solvers.duality.derived import Posed, pose_dual
from ..solvers.duality.refusals import require_convex
from .printing.derivation import UnknownGroup


def uses_parts(problem: cp.Problem, subproblem: Subproblem) -> bool:
    """Whether a twin's primal takes w or b out of a v."""
    whole = {vector.variable for vector in subproblem.vectors if vector.bias}
    return any(is_index(node) and node.args[0] in whole for node in nodes(roots(problem)))


def analysed(problem: cp.Problem, subproblem: Subproblem | None, apart: bool) -> Structure:
    """A vector that is penalised without its first or last entry becomes two unknowns."""
    problem = cp.Problem(problem.objective, list(map(_as_ball, problem.constraints)))
    structure = analyse_with_spheres(problem, Reader(subproblem, apart))
    cuts = dict(filter(None, map(_cut, structure.squares)))
    if cuts:
        reader = Reader(subproblem, apart)
        for x, at in cuts.items():
            assert x.variable is not None
            parts = [Unknown(x.name, at, x.variable), Unknown(x.name, x.size - at, x.variable, at)]
            reader.unknowns[x.variable.id] = parts
        structure = analyse_with_spheres(problem, reader)
    return _as_in_regression(structure) if isinstance(subproblem, Regression) else structure


def _as_in_regression(structure: Structure) -> Structure:
    """Follow the two conventions of papers on regression.

    The delta of a tube is alpha - alpha*, which multiplies y - f. In a twin model, the square of
    the hinge's residuals goes into S, and only the hinge gets multipliers.
    """

    def oriented(block: Block) -> Block:
        argument = block.argument
        is_tube = block.loss.kind == "absolute" and np.any(argument.offset.value)
        if is_tube and all(part.scale.lowest > 0 for part in argument.parts):
            return block._replace(arguments=(argument.times(MINUS_ONE),))
        return block

    blocks, squares = list(map(oriented, structure.blocks)), structure.squares
    hinges = [block for block in blocks if block.loss.kind == "hinge"]
    named = [square for square in squares if square.name.startswith("alpha_")]
    if len(hinges) == len(named) == 1 and ratio(named[0].argument, hinges[0].argument):
        t = named[0].argument
        t = t if t.parts[0].scale.lowest > 0 else t.times(MINUS_ONE)
        squares = [
            each._replace(name="", argument=t) if each is named[0] else each for each in squares
        ]
        if sum(block.name.startswith("alpha_") for block in blocks) == 1:
            unnumbered = hinges[0]._replace(name=label_of(hinges[0].source) or "alpha")
            blocks = [unnumbered if block is hinges[0] else block for block in blocks]
    return replace(structure, blocks=blocks, squares=squares)


def _as_ball(constraint: cp.Constraint) -> cp.Constraint:
    """c |t|^2 <= r as |t| <= sqrt(r / c), whose multipliers have a plain printed form."""
    if not isinstance(constraint, Inequality) or constraint.size > 1:
        return constraint
    term, bound = constraint.args
    while type(term) in (multiply, DivExpression):
        inner, factor = term.args
        if type(term) is multiply and inner.is_constant():
            inner, factor = factor, inner
        if not factor.is_constant() or not factor.value > 0:
            return constraint
        term, bound = inner, bound / factor if type(term) is multiply else bound * factor
    base = squared_base(term)
    if base is None or not bound.is_constant() or not bound.value >= 0:
        return constraint
    if type(term) is cp.quad_over_lin and term.args[1].value != 1:
        bound = bound * term.args[1]
    if base.is_affine():
        base = cp.norm(base if base.ndim == 1 else cp.vec(base, "F"))
    elif base.size > 1 or not exponent_of(base):
        return constraint
    return (base <= cp.sqrt(bound)).set_label(constraint.label)


def _cut(square: Square) -> tuple[Unknown, int] | None:
    if len(square.argument.parts) != 1:
        return None
    ((_, matrix, _, x),) = square.argument.parts
    if x.role is not Role.OTHER or x.variable is None or x.variable.ndim != 1 or x.size < 3:
        return None
    for at, kept in ((x.size - 1, np.arange(x.size - 1)), (1, np.arange(1, x.size))):
        if matrix and matrix.op is Operation.SELECT and np.array_equal(matrix.args[0], kept):
            return x, at
    return None


def with_multipliers(structure: Structure) -> Structure:
    """A graph term gets multipliers too, if it joins two vectors or acts on one under a norm."""
    arguments = [argument for block in structure.blocks for argument in block.arguments]
    under_a_norm = {t.parts[0].unknown for t in arguments if t.is_plain}
    bare = {x for x in under_a_norm if x.space and not np.any(structure.ridges[x])}
    taken = {block.name for block in structure.blocks} | {each.name for each in structure.squares}
    spare = (name for name in ("t", *(f"t_{k}" for k in range(2, 999))) if name not in taken)
    squares = []
    for square in structure.squares:
        vectors = [x for x in square.argument.unknowns if x.size > 1]
        joins = square.matrix is not None and len(vectors) > 1
        if square.weight.lowest <= 0 or structure.is_indefinite:
            square = square._replace(name="")  # its conjugate would divide by zero
        elif not square.name and (joins or bare.intersection(vectors)):
            square = square.rooted()._replace(name=next(spare), source=square.source)
        squares.append(square)
    return replace(structure, squares=squares).lifted()


class _WithWholeVectors(Point):
    def outputs(self, w: Unknown) -> np.ndarray:
        if w.role is not Role.NORMAL_AND_BIAS:
            return super().outputs(w)
        return self.spaces[w].outputs(self.values[w][:-1]) + self.values[w][-1]


@dataclass(frozen=True)
class Derived:
    """A structure in which every block has multipliers, and its dual in numbers."""

    structure: Structure
    posed: Posed
    groups: list[UnknownGroup]

    @classmethod
    def of(cls, structure: Structure, advice: str = "") -> "Derived":
        require_convex(structure, advice)
        structure = with_multipliers(structure)
        reduction = reduce(explicit(structure, private=False).structure)
        groups = [
            UnknownGroup(terms.unknowns, not white.rank, bool(white.null.size))
            for terms, white, _ in reduction.groups
        ]
        return cls(structure, pose_dual(reduction), groups)

    def recover(self) -> None:
        structure = replace(self.structure, invariant=frozenset())
        point = _WithWholeVectors(self.posed.values(), structure.spaces)
        at = Evaluation(structure, point)
        for variable in structure.problem.variables():
            variable.save_value(np.asarray(at.value(variable)))
