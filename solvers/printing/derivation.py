"""The primal, its dual and the recovery formula as lines of symbols."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ..analysis.affine import Affine, Part
from ..analysis.blocks import Block
from ..analysis.known import HALF, TWO
from ..analysis.reduction import Group
from ..analysis.structure import Structure
from ..analysis.terms import Square
from . import expressions
from .algebra import Algebra, Polynomial, Product, add, matrix, times, transposed
from .notation import Notation, negated

MINUS = [Product(-1)]


class Line(NamedTuple):
    """A label in words, and a formula as the terms that a long line may break between."""

    label: str
    terms: list[str]


Section = tuple[str, list[Line]]


def labelled(label: str, formulas: list[str]) -> list[Line]:
    return [Line("" if k else label, [formula]) for k, formula in enumerate(formulas)]


def stated(problem: cp.Problem, say: Notation) -> list[Line]:
    """A problem as it was written."""
    sense = "minimise" if isinstance(problem.objective, cp.Minimize) else "maximise"
    constraints = [expressions.constraint(each, say) for each in problem.constraints]
    for x in problem.variables():
        name = say.symbol(x.name())
        constraints += [say(">=", name, "0")] if x.is_nonneg() else []
        constraints += [say("<=", name, "0")] if x.is_nonpos() else []
        for flag in ("bounds", "symmetric", "PSD", "NSD", "diag"):
            if x.attributes[flag]:
                constraints.append(name + say.words(f" has the attribute {flag}"))
    objective = Line(sense, expressions.terms(problem.objective.expr, say) or ["0"])
    return [objective, *labelled("subject to", constraints)]


def conic_sections(minimum: bool, cones: list[str], say: Notation) -> list[Section]:
    stationary = say("==", say("times", say("transpose", "A"), "z") + " + c", "0")
    objective = ["d", "-" + say("times", say("transpose", "b"), "z")]
    form = say("times", say("transpose", "c"), "x") + " + d" + say.words(" subject to ")
    sense = "the primal" if minimum else "minus the primal"
    where = [
        say.words(f"{sense} in conic form is: minimise ") + form + say("in", "b - A x", "K"),
        "K" + say.words(f" is made of these cones: {', '.join(cones)}"),
    ]
    dual = [
        Line("maximise", objective) if minimum else Line("minimise", [*map(negated, objective)]),
        *labelled("subject to", [stationary, say("in", "z", say("power", "K", "*"))]),
        *labelled("where", where),
    ]
    recovery = labelled("", ["x" + say.words(" is minus the multiplier of ") + stationary])
    return [("Dual (conic form)", dual), ("Recovery", recovery)]


class Derivation:
    """The dual of a structure, in the symbols of its primal."""

    def __init__(self, structure: Structure, groups: list[Group], say: Notation) -> None:
        self.structure, self.say, self.algebra = structure, say, Algebra(say)
        self.objective = self.algebra.terms(self.algebra.of(structure.constant))
        self.bounds: dict[str, str] = {}
        self.equalities: list[str] = []
        self.where: list[Line] = []
        self.recovery: list[str] = []
        for block in structure.blocks:
            self._add_block(block)
        penalised = sum(group.whitening.rank > 0 for group in groups)
        count = 0
        for group in groups:
            count += group.whitening.rank > 0
            self._add_group(group, f"_{count}" if penalised > 1 else "")
        for slack, found in structure.slacks:
            inner = ", ".join(self.algebra.show(self._affine(piece)) for piece in found)
            self.recovery.append(say("==", say.symbol(slack.name()), say("call", "max", inner)))

    def sections(self) -> list[Section]:
        say, minimum = self.say, self.structure.sign > 0
        terms = self.objective if minimum else [negated(term) for term in self.objective]
        dual = [
            Line("maximise" if minimum else "minimise", terms or ["0"]),
            *labelled("subject to", [*self.bounds.values(), *self.equalities]),
            *(Line("" if k else "where", line.terms) for k, line in enumerate(self.where)),
        ]
        legend = [
            say.symbol(block.name)
            + say.words(" multiplies ")
            + self.algebra.show(self._affine(block.argument))
            + say.words(f"  ({block.kind})")
            for block in self.structure.blocks
        ]
        sections = [("Dual", dual), ("Recovery", labelled("", self.recovery))]
        return sections + [("Multipliers", labelled("", legend))] * bool(legend)

    def _coefficient(self, part: Part) -> Polynomial:
        scale = self.algebra.diagonal(part.scale)
        return scale if part.matrix is None else times(scale, self.algebra.of(part.matrix))

    def _affine(self, argument: Affine) -> Polynomial:
        parts = [
            times(self._coefficient(part), matrix(self.say.symbol(part.variable.name())))
            for part in argument.parts
        ]
        offset = self.algebra.of if argument.size == 1 else self.algebra.vector
        return add(offset(argument.offset), *parts)

    def _add_block(self, block: Block) -> None:
        say, algebra = self.say, self.algebra
        name = say.symbol(block.name)
        a = matrix(name)
        offset = algebra.of if block.argument.size == 1 else algebra.vector
        self.objective += algebra.terms(times(transposed(offset(block.argument.offset)), a))
        if np.any(block.curvature.value):
            weight = algebra.diagonal(HALF * block.curvature)
            squared = times(weight, matrix(say("square", say("norm", name))))
            if not block.curvature.is_scalar:
                squared = times(transposed(a), weight, a)
            self.objective += algebra.terms(times(MINUS, squared))
        if np.any(block.epsilon.value):
            size = matrix(say("norm1" if block.epsilon.is_scalar else "abs", name))
            self.objective += algebra.terms(
                times(MINUS, transposed(algebra.of(block.epsilon)), size)
            )
        low, high = (
            None if np.all(np.isinf(end.value)) else algebra.show(algebra.of(end))
            for end in (block.low, block.high)
        )
        if low and high:
            self.bounds[block.name] = say("<=", say("<=", low, name), high)
        elif low:
            self.bounds[block.name] = say(">=", name, low)

    def _xi(self, variable: cp.Variable) -> Polynomial:
        """Minus the gradient of the Lagrangian's linear part."""
        found = [
            times(transposed(self._coefficient(part)), matrix(self.say.symbol(block.name)))
            for block in self.structure.blocks
            for part in block.argument.parts
            if part.variable is variable
        ]
        cost = self.algebra.of if variable.size == 1 else self.algebra.vector
        found += [cost(each) for each, x in self.structure.linear if x is variable]
        return sorted(times(MINUS, add(*found)), key=lambda product: product.number < 0)

    def _hessian(self, square: Square, variables: list[cp.Variable]) -> Polynomial:
        algebra = self.algebra
        columns = [
            add(*(self._coefficient(p) for p in square.argument.parts if p.variable is variable))
            for variable in variables
        ]
        F = columns[0]
        if len(columns) > 1:
            F = matrix("[" + ", ".join(algebra.show(_with_identity(c)) for c in columns) + "]")
        weight = algebra.diagonal(TWO * square.weight)
        if not square.weight.is_scalar and any(each.chain for each in F):
            weight = [
                each._replace(chain=matrix(algebra.show([Product(1, (), each.chain)]))[0].chain)
                for each in weight
            ]
        middle = [Product(1)] if square.matrix is None else algebra.of(square.matrix)
        return times(transposed(F), weight, middle, F)

    def _add_group(self, group: Group, subscript: str) -> None:
        say, algebra, variables = self.say, self.algebra, group.variables
        names = [say.symbol(variable.name()) for variable in variables]
        parts = [self._xi(variable) for variable in variables]
        if not group.whitening.rank:
            for name, part in zip(names, parts):
                if part:
                    equality = say("==", algebra.show(part), "0")
                    self.equalities.append(equality)
                    self.recovery.append(name + say.words(" is the multiplier of ") + equality)
            return
        taken = {x.name().split("_")[0] for x in self.structure.problem.variables()}
        letter = next(each for each in ("xi", "zeta", "omega", "psi") if each not in taken)
        xi, S = say.symbol(letter + subscript), say.symbol("S" + subscript)
        x, terms = names[0], algebra.terms(parts[0]) or ["0"]
        if len(variables) > 1:
            x = say("group", "; ".join(names))
            terms = [say("group", "; ".join(map(algebra.show, parts)))]
        self.where.append(Line("", [say("==", xi, terms[0]), *terms[1:]]))
        squares = [s for s in self.structure.squares if any(map(s.argument.has, variables))]
        hessian = add(*(self._hessian(square, variables) for square in squares))
        if len(hessian) == 1 and not hessian[0].chain:
            number, scalars, _ = hessian[0]
            inverse = [Product(1 / number, tuple((name, -power) for name, power in scalars))]
            energy = matrix(say("square", say("norm", xi)))
            self.objective += algebra.terms(times([Product(-0.5)], inverse, energy))
            self.recovery.append(say("==", x, algebra.show(times(inverse, matrix(xi)))))
            return
        first, *rest = algebra.terms(_with_identity(hessian))
        self.where.append(Line("", [say("==", S, first), *rest]))
        singular = group.whitening.null.size > 0
        solved = times(matrix(say("pseudo-inverse" if singular else "inverse", S)), matrix(xi))
        self.objective += algebra.terms(times([Product(-0.5)], transposed(matrix(xi)), solved))
        self.recovery.append(say("==", x, algebra.show(solved)))
        if singular:
            in_range = say("in", xi, say("call", "range", S))
            self.equalities.append(in_range)
            self.recovery[-1] += " + " + say.words("the multiplier of ") + in_range


def _with_identity(polynomial: Polynomial) -> Polynomial:
    return [
        each if each.chain else each._replace(chain=matrix("I")[0].chain) for each in polynomial
    ]
