"""Rewrite and analyse a problem so that its dual is the one that a person would derive.

A fit needs none of this, since any dual certifies it. A reader expects one block of multipliers for
a loop over the rows, a norm bound for |t|^2 <= r, and the signs that the papers use.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ..analysis.affine import MINUS_ONE, Affine, Operation, Point, Role, Unknown, ratio
from ..analysis.blocks import Block, Square
from ..analysis.epigraphs import exponent_of
from ..analysis.evaluation import Evaluation
from ..analysis.loops import Joiner
from ..analysis.reader import Reader
from ..analysis.reduction import explicit, reduce
from ..analysis.spheres import analyse_with_spheres
from ..analysis.structure import Structure
from ..analysis.terms import Terms, squared_base
from ..analysis.trees import (
    Node,
    is_index,
    nodes,
    rewritten_problem,
    roots,
)
from ..cvxpy_internals import (
    DivExpression,
    Inequality,
    PartialProblem,
    multiply,
)
from ..errors import SolveError
from ..language.subproblems import Regression, Subproblem
from ..solvers.backends import pose_dual
from ..solvers.problem import require_convex
from .printing.derivation import UnknownGroup
from .printing.kernels import under_a_norm


class Derived:
    """A structure in which every block has multipliers, and its dual `problem` in numbers.

    `advice` ends the error for a problem that is not convex. `named` may rename the multipliers.
    """

    def __init__(
        self,
        structure: Structure,
        advice: str = "",
        named: Callable[[Structure], Structure] = lambda structure: structure,
    ) -> None:
        require_convex(structure, advice)
        self.structure = named(_with_multipliers(structure))
        reduction = reduce(explicit(self.structure, private=False).structure)
        self.groups = [
            UnknownGroup(terms.unknowns, not white.rank, bool(white.null.size))
            for terms, white, _ in reduction.groups
        ]
        self.problem, self._values, _ = pose_dual(reduction)

    def recover(self) -> None:
        """Set the primal's variables, once `problem` is solved."""
        structure = replace(self.structure, invariant=frozenset())
        values = self._values()
        outputs = {
            v: space.outputs(values[v][:-1]) + values[v][-1]
            for v, space in structure.spaces.items()
            if v.role is Role.NORMAL_AND_BIAS
        }
        at = Evaluation(structure, Point(values, structure.spaces, outputs))
        for variable in structure.problem.variables():
            variable.save_value(np.asarray(at.value(variable)))
        for variable, entry in structure.substitutes.items():
            variable.save_value(entry.value)


def is_conic(structure: Structure | Terms) -> bool:
    """Whether some term was taken in the conic form that cvxpy gives it."""
    return any(block.loss.kind == "conic" for block in structure.blocks)


def uses_parts(problem: cp.Problem, subproblem: Subproblem) -> bool:
    """Whether a twin's primal takes w or b out of a v."""
    whole = {vector.variable for vector in subproblem.vectors if vector.bias}
    return any(is_index(node) and node.args[0] in whole for node in nodes(roots(problem)))


def analysed(problem: cp.Problem, subproblem: Subproblem | None, apart: bool) -> Structure:
    """The problem's structure. With `apart`, a twin's v is the two unknowns w and b.

    So is any vector that is penalised without its first or last entry.
    """
    problem = cp.Problem(problem.objective, list(map(_as_ball, problem.constraints)))
    structure = analyse_with_spheres(problem, Reader(subproblem, apart))
    cuts = dict(filter(None, map(_cut, structure.squares)))
    if cuts:
        reader = Reader(subproblem, apart)
        reader.unknowns |= cuts
        structure = analyse_with_spheres(problem, reader)
    structure = structure.mapped(_without_cancelled_biases)
    return _as_in_regression(structure) if isinstance(subproblem, Regression) else structure


def _without_cancelled_biases(t: Affine) -> Affine:
    """The difference of two outputs of one plane does not hold its b."""
    repeated = [b for b in t.unknowns if b.role is Role.BIAS and len(t.parts_in(b)) > 1]
    cancelled = [b for b in repeated if not t.columns([b]).any()]
    return t.without(*cancelled) if cancelled else t


def _as_in_regression(structure: Structure) -> Structure:
    """Follow the two conventions of papers on regression.

    The delta of a tube is alpha - alpha*, which multiplies y - f. In a twin model, the square of
    the hinge's residuals goes into S, and only the hinge gets multipliers.
    """

    def oriented(block: Block) -> Block:
        argument = block.argument
        is_tube = block.loss.kind == "absolute" and argument.has_offset
        if is_tube and all(part.scale.lowest > 0 for part in argument.parts):
            return block._replace(arguments=(argument.times(MINUS_ONE),))
        return block

    blocks = list(map(oriented, structure.blocks))
    squares = structure.squares
    hinges = [block for block in blocks if block.loss.kind == "hinge"]
    named = [square for square in squares if square.name.startswith("alpha_")]
    if len(hinges) == len(named) == 1 and ratio(named[0].argument, hinges[0].argument):
        t = named[0].argument
        t = t if t.parts[0].scale.lowest > 0 else t.times(MINUS_ONE)
        squares = [
            each._replace(name="", argument=t) if each is named[0] else each for each in squares
        ]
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


def _cut(square: Square) -> tuple[int, list[Unknown]] | None:
    """For a square of x[:-1] or x[1:], the id of x and the two unknowns that it is cut into."""
    if len(square.argument.parts) != 1:
        return None
    ((_, matrix, _, x),) = square.argument.parts
    if x.role is not Role.OTHER or x.variable is None or x.variable.ndim != 1 or x.size < 3:
        return None
    for at, kept in ((x.size - 1, np.arange(x.size - 1)), (1, np.arange(1, x.size))):
        if matrix and matrix.op is Operation.SELECT and np.array_equal(matrix.args[0], kept):
            head = Unknown(x.name, at, x.variable)
            return x.variable.id, [head, Unknown(x.name, x.size - at, x.variable, at)]
    return None


def _with_multipliers(structure: Structure) -> Structure:
    """A graph term gets multipliers too, if it joins two vectors or acts on one under a norm."""
    bare = {x for x in under_a_norm(structure) if x.space and not np.any(structure.ridges[x])}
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


def vectorised(problem: cp.Problem) -> cp.Problem:
    """With its loops as vectors, in the same variables and in those of its inner problems."""
    return Joiner({}, groups=False).of(without_inner_problems(problem))


def without_inner_problems(problem: cp.Problem) -> cp.Problem:
    """Each `partial_optimize` becomes its objective, and its constraints join the others."""
    if not any(isinstance(node, PartialProblem) for node in nodes(roots(problem))):
        return problem
    if not problem.is_dcp():  # only then do the inner and the outer optimisation agree
        raise SolveError("A problem with partial_optimize must be convex by cvxpy's DCP rules.")
    inner: list[cp.Constraint] = []

    def opened(node: Node) -> Node | None:
        if not isinstance(node, PartialProblem):
            return None
        flat = without_inner_problems(node.args[0])
        inner.extend(flat.constraints)
        return flat.objective.expr

    outer = rewritten_problem(problem, opened)
    return cp.Problem(outer.objective, outer.constraints + inner)
