"""A printed dual in the standard form of a quadratic program, with its multipliers stacked in pi:

    minimise  pi'H pi / 2 + p'pi   subject to   E pi = d,   low <= pi <= high.

The blocks are read off the formulas of the dual, and the numbers are the values of those blocks.
A multiplier under an absolute value is split into two non-negative halves. With only equalities,
the minimum solves the linear system [H, E'; E, 0] (pi; b) = (-p; d), where b holds the biases.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import combinations_with_replacement, product
from math import inf
from operator import mul
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ...analysis.blocks import box_of
from ...errors import SolveError
from . import functions
from .derivation import Derivation
from .formulas import ONE, ZERO, Atom, Call, Formula, Product
from .notation import Notation
from .statements import (
    InRange,
    MultiplierOf,
    Program,
    Relation,
    Sections,
    as_lines,
    equation,
    parts,
)

# An affine function, as the matrix in front of each entry of pi, and of ONE.
Coefficients = defaultdict[Formula, Formula]
UNBOUNDED = Formula.number(-inf), Formula.number(inf)


class Matrices(NamedTuple):
    """Minimise x'Hx / 2 + p'x subject to A x <= b, Aeq x = beq and low <= x <= high.

    A has no rows, since a slack's multiplier turns each inequality of a dual into an equality.
    """

    H: np.ndarray
    p: np.ndarray
    A: np.ndarray
    b: np.ndarray
    Aeq: np.ndarray
    beq: np.ndarray
    low: np.ndarray
    high: np.ndarray


def side_by_side(problems: Sequence[Matrices]) -> Matrices:
    """Problems that share no variable, as one."""
    return Matrices(*(block_diag(*x) if x[0].ndim == 2 else np.hstack(x) for x in zip(*problems)))


class StackedDual:
    """`entries` are the parts of pi. Without multipliers, they are the primal's own unknowns."""

    def __init__(self, derivation: Derivation) -> None:
        self.derivation = derivation
        self.names = derivation.names
        variables = [a for _, _, a in derivation.multiplied]
        self.is_negated = derivation.structure.sign > 0
        source = derivation.dual.flipped() if self.is_negated else derivation.dual
        if not variables:
            variables = list(map(derivation.writer.symbol, derivation.structure.unknowns))
            source = Program("minimise", derivation.objective())
            self.is_negated = not self.is_negated
        self.meanings = {a.atom: a for a in variables}  # of the atoms that hold entries of pi
        for symbol, meaning in (each.sides for each in self.names.definitions):
            if self._varies(meaning):
                self.meanings[symbol.atom] = meaning

        self.program = Program("minimise")
        self.bounds = dict.fromkeys(variables, UNBOUNDED)
        self.equalities: dict[Relation, Formula] = {}  # the left side minus the right
        for constraint in source.constraints:
            self._add_constraint(constraint)
        sized = [x.args[0] for x in parts(source.objective, Call) if x.name in ("abs", "norm 1")]
        self.entries = [x for a in variables for x in (self._halves(a) if a in sized else [a])]
        self.sizes = _heights(self.entries)

        # The objective is a constant, plus half of the sum of left'right over the `pairs`.
        self.pairs: list[tuple[Coefficients, Coefficients]] = []
        for each in source.objective.products:
            self._add_term(each)

    # Reading the dual

    def _varies(self, formula: Formula) -> bool:
        return any(atom in self.meanings for atom in parts(formula, Atom))

    def _add_constraint(self, constraint: Relation) -> None:
        match constraint.sign, constraint.sides:
            case "<=", [low, a, high]:
                self.bounds[a] = low, high
            case ">=", [a, low]:
                self.bounds[a] = low, UNBOUNDED[1]
            case "==", [left, right]:
                self.equalities[constraint] = left - right
            case _, [xi, whole] if isinstance(constraint, InRange):
                (span,) = parts(whole, Call)
                shape = whole.value(self.names.scope()).shape
                null = functions.called("null", shape, span.compute, *span.args)
                if shape[1]:
                    self.equalities[constraint] = null @ xi
            case _:
                raise _refusal(constraint)

    def _halves(self, a: Formula) -> list[Formula]:
        """They are the multipliers of the two sides in the Lagrangian."""
        below, above = (self.names.beside(a, "beta", index) for index in "12")
        low, high = self.bounds[a]
        self.bounds |= {below: (ZERO, -low), above: (ZERO, high)}
        self.meanings |= {
            below.atom: below,
            above.atom: above,
            a.atom: above - below,
            functions.absolute(a).atom: above + below,
            functions.norm(a, 1).atom: self.names.ones(a.height) @ (above + below),
        }
        self.program.definitions.append(equation(a, above - below))
        return [below, above]

    def _add_term(self, each: Product) -> None:
        term = Formula((each,))
        front, last = each.split(-1)
        match last.atom:
            case _ if not self._varies(term):
                self.program.objective += term
            case Call(name="form" | "squared norm" | "square", args=[x, *middle]):
                pulled = reduce(mul, middle, front * 2) * x
                self.pairs.append((self._affine(x, term), self._affine(pulled, term)))
            case _:
                left = self._affine(front.T, term)
                right = self._affine(last, term)
                self.pairs += [(left, right), (right, left)]

    def _affine(self, formula: Formula, whole: Formula | Relation) -> Coefficients:
        """If it is not affine, the error names the `whole` that it is a part of."""
        found = Coefficients(Formula)
        for each in formula.products:
            term = Formula((each,))
            front, last = each.split(-1) if self._varies(term) else (term, ONE)
            match last.atom:
                case _ if self._varies(front):
                    raise _refusal(whole)
                case _ if last in (ONE, *self.entries):
                    inner = {last: ONE}
                case atom if atom in self.meanings:
                    inner = self._affine(self.meanings[atom], whole)
                case Call(name="group" | "stack", args=args):
                    rows = [self._affine(arg, whole) for arg in args]
                    inner = {x: _above(rows, _heights(args), x) for x in set().union(*rows)}
                case _:
                    raise _refusal(whole)
            for x, matrix in inner.items():
                found[x] += front * matrix
        return found

    # Writing the blocks

    def _block(self, x: Formula, y: Formula) -> Formula:
        """Of H; of p if y is ONE; and twice a constant if both are."""
        return sum((left[x] @ right[y] for left, right in self.pairs), ZERO).positive_first()

    def _define(self, name: str, meaning: Formula, symmetric: bool = False) -> Formula:
        name = self.names.own(name, "stacked")
        symbol = self.names.define(name, meaning, symmetric)
        self.program.definitions.append(equation(symbol, meaning))
        return symbol

    def _hessian(self) -> Formula:
        """A block that is plus or minus an earlier one has no name of its own."""
        named = {ZERO: ZERO}
        blocks = {}
        for (i, x), (j, y) in combinations_with_replacement(enumerate(self.entries, 1), 2):
            block = self._block(x, y).as_matrix(x.height)
            if block and len(self.entries) == 1:
                return block
            if block not in named:
                named[block] = self._define(f"H_{i},{j}", block, i == j)
                named[(-block).positive_first()] = -named[block]
            blocks[y, x] = named[block].T
            blocks[x, y] = named[block]
        return functions.blocks(
            [blocks[x] for x in product(self.entries, self.entries)], self.sizes
        )

    def _write(self) -> tuple[Formula, ...]:
        """Complete the `program`, and return pi, H, p, E and d."""
        program = self.program
        sizes = self.sizes
        pi = self._define("pi", functions.stack(self.entries))
        start = len(program.definitions)
        H = self._define("H", self._hessian(), symmetric=True)
        program.definitions.insert(start, program.definitions.pop())  # before its blocks
        p = self._define("p", _column([self._block(x, ONE) for x in self.entries], sizes))
        constant = program.objective + self._block(ONE, ONE) * 0.5
        program.objective = functions.quadratic(pi, H) * 0.5 + p @ pi + constant
        for x in self.entries:
            low, high = self.bounds[x]
            sides = tuple(each for each in (low, x, high) if each not in UNBOUNDED)
            if len(sides) > 1:
                program.constraints.append(Relation("<=", sides))
        rows = [self._affine(row, whole) for whole, row in self.equalities.items()]
        heights = _heights(self.equalities.values())
        E = functions.blocks([row[x] for row in rows for x in self.entries], heights, sizes)
        d = _column([-row[ONE] for row in rows], heights)
        if rows:
            E = self._define("E", E)
            program.constraints.append(equation(E * pi, d))
        return pi, H, p, E, d

    def _bias(self, equality: Relation) -> Formula:
        """The unknown that is its multiplier. That of a constraint to a range gets a new name."""
        for each in self.derivation.recovery:
            if each.multiplier_of == equality:
                return each.sides[0]
        z = self.names.beside(equality.sides[0], "z")
        null, _ = self.equalities[equality].products[0].split(-1)
        self.names.note(z.name, " gives ", null.T * z, ", the multiplier of ", equality, ".")
        return z

    def _block_rows(self) -> Iterator[Relation]:
        """The linear system in lines that can be folded over the views.

        A multiplier's row holds its argument, with each unknown that has a formula replaced by it.
        """
        derivation = self.derivation
        writer = self.derivation.writer
        solved = {x.sides[0]: x.sides[1] for x in derivation.recovery if not parts(x, MultiplierOf)}
        for block, (a,) in derivation.blocks:
            row = writer.diagonal(box_of(block).curvature) * a
            sign = 1 if row else -1  # an equality keeps the sides that it was written with
            for unknown in block.argument.unknowns:
                x = writer.symbol(unknown)
                row -= writer.columns(block.argument, unknown) * solved.get(x, x)
            yield equation((row * sign).factored(), writer.offset(block.argument) * sign)
        for x in self.entries if not derivation.blocks else ():
            row = sum((self._block(x, y) * y for y in self.entries), ZERO)
            yield equation(row.factored(), -self._block(x, ONE))
        yield from self.equalities

    def sections(self, folded: bool) -> Sections:
        is_system = set(self.bounds.values()) == {UNBOUNDED}
        if folded and is_system:
            return {"Linear system": as_lines(self._block_rows())}
        if folded:
            raise SolveError(
                "With n_views='any', stacked=True is only for a model of squares and equalities. "
                "Give a number of views."
            )
        pi, H, p, E, d = self._write()
        system = equation(H * pi, -p)
        if is_system and self.equalities:
            sizes = _heights([pi, E])
            unknowns = [pi, *map(self._bias, self.equalities)]
            bordered = functions.blocks([H, E.T, E, ZERO], sizes)
            left = bordered * functions.stack(unknowns)
            system = equation(left, _column([-p, d], sizes))
        value = f"This minimum is {'minus ' * self.is_negated}the primal's optimal value."
        return {
            "Stacked form": self.program.lines() + as_lines([value]),
            "Linear system": as_lines([system] * is_system),
        }

    def matrices(self) -> Matrices:
        _, hessian, *linear = self._write()
        scope = self.names.scope()
        with np.errstate(divide="ignore", invalid="ignore"):
            H = hessian.value(scope)
        # A squared loss divides by its weight. Where that is 0, so is the multiplier.
        pinned = ~np.isfinite(H.diagonal())
        H[pinned] = H[:, pinned] = 0
        ends = [
            [np.resize(end.value(scope), x.height) for end in self.bounds[x]] for x in self.entries
        ]
        low, high = np.where(pinned, 0, np.hstack(ends))
        # The infinite entries of a constraint have no multipliers, and meet only zeros.
        for name, value in scope.values.items():
            if isinstance(value, np.ndarray):
                scope.values[name] = np.nan_to_num(value, posinf=0, neginf=0)
        p, E, d = (each.value(scope) for each in linear)
        return Matrices((H + H.T) / 2, p.ravel(), E[:0], np.empty(0), E, d.ravel(), low, high)


def _refusal(culprit: Formula | Relation) -> SolveError:
    return SolveError(
        "There is no stacked form: the dual is not a quadratic program, because of "
        f"{culprit.show(Notation())}."
    )


def _heights(formulas: Iterable[Formula]) -> list[int]:
    return [each.height for each in formulas]


def _column(entries: list[Formula], heights: list[int]) -> Formula:
    return functions.stack(entries, heights) if any(entries) else functions.zeros((sum(heights), 1))


def _above(rows: list[Coefficients], heights: list[int], x: Formula) -> Formula:
    """Their coefficients of x, one above the other: [A, B]'."""
    blocks = [row[x] for row in rows]
    if len(blocks) == 1 or x.height == 1:
        return functions.stack(blocks, heights)
    return functions.blocks([each.T for each in blocks], [x.height], heights).T
