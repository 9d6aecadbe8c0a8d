"""Relations between formulas, and the problems and lines of text that are made of them.

A relation or a `Program` can be printed, and it can be posed in cvxpy exactly as it is printed.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ...analysis.losses import COMPARISONS
from .formulas import ZERO, Atom, Call, Formula, SymbolValues, Value, as_value
from .notation import Notation, Over


@dataclass(frozen=True)
class Relation:
    """A chain such as 0 <= a <= C.

    If its sign is no comparison, `pose` gets a scope and the sides, and states it in cvxpy.
    """

    sign: str
    sides: tuple[Formula, ...]
    pose: Callable[..., list[cp.Constraint]] | None = field(default=None, compare=False)

    def pieces(self, notation: Notation) -> list[str]:
        broadcast = any(p.chain and not p.is_uniform for side in self.sides for p in side.products)
        found = self.sides[0].pieces(notation, broadcast)
        for side in self.sides[1:]:
            first, *rest = side.pieces(notation, broadcast)
            found += [f" {notation(self.sign)} {first}", *rest]
            if not side:  # "= 0" alone would be a poor line
                found[-2:] = ["".join(found[-2:])]
        return found

    def show(self, notation: Notation) -> str:
        return "".join(self.pieces(notation))

    def constraints(self, scope: SymbolValues) -> list[cp.Constraint]:
        if self.pose:
            return self.pose(scope, *self.sides)
        values = [cp.Expression.cast_to_const(side.value(scope)) for side in self.sides]
        return [COMPARISONS[self.sign](*pair) for pair in pairwise(values)]

    @property
    def multiplier_of(self) -> "Relation | None":
        """The constraint, if this says that an unknown is that constraint's multiplier."""
        atom = self.sides[-1].atom
        return atom.relation if isinstance(atom, MultiplierOf) else None

    def multiplier(self, scope: SymbolValues) -> np.ndarray:
        """As cvxpy gives it, once the problem is solved."""
        return scope.constraints[self][0].dual_value


def related(first: Formula, sign: str, *others: Formula) -> Relation:
    return Relation(sign, (first, *others))


def equation(*sides: Formula) -> Relation:
    return Relation("==", sides)


class InRange(Relation):
    """The first side lies in the second, which is a `range_of`."""

    def constraints(self, scope: SymbolValues) -> list[cp.Constraint]:
        null = self.sides[1].value(scope)
        return [cp.Constant(null.T) @ self.sides[0].value(scope) == 0] if null.size else []

    def multiplier(self, scope: SymbolValues) -> np.ndarray:
        null = self.sides[1].value(scope)
        return null @ super().multiplier(scope) if null.size else np.zeros(len(null))


@dataclass(frozen=True)
class MultiplierOf(Atom):
    """The multiplier of a constraint of the dual, which recovers an unknown of the primal."""

    relation: Relation

    def show(self, notation: Notation) -> str:
        return notation.words("the multiplier of ") + self.relation.show(notation)

    def value(self, scope: SymbolValues) -> Value:
        return as_value(self.relation.multiplier(scope))


def as_multiplier(unknown: Formula, constraint: Relation) -> Relation:
    return equation(unknown, Formula.of(MultiplierOf(unknown.shape, constraint)))


Phrase = str | Formula | Relation
Sentence = tuple[Phrase, ...]


class Line(NamedTuple):
    """The `label`, such as "subject to", may be empty. The line holds for all indices in `over`."""

    label: str
    content: Sentence
    over: Over = ()


Sections = dict[str, list[Line]]  # by their titles


def as_lines(contents: Iterable[Sentence | Phrase], label: str = "") -> list[Line]:
    """A line for each sentence or phrase."""
    return [Line(label, each if isinstance(each, tuple) else (each,)) for each in contents]


def listed(phrases: Iterable[Phrase], separator: str = ", ") -> list[Phrase]:
    """The phrases with the separator between them."""
    return [part for each in phrases for part in (separator, each)][1:]


@dataclass
class Program:
    """Each of the `definitions` has one symbol on its left."""

    sense: str
    objective: Formula = ZERO
    constraints: list[Relation] = field(default_factory=list)
    definitions: list[Relation] = field(default_factory=list)

    def lines(self) -> list[Line]:
        return [
            Line(self.sense, (self.objective,)),
            *as_lines(self.constraints, "subject to"),
            *as_lines(self.definitions, "where"),
        ]

    def flipped(self) -> "Program":
        """With the opposite sense, and so minus the optimal value."""
        sense = "minimise" if self.sense == "maximise" else "maximise"
        return replace(self, sense=sense, objective=(-self.objective).positive_first())

    def pose(self, scope: SymbolValues) -> cp.Problem:
        """Exactly what is printed, on the values of the scope."""
        define(self.definitions, scope)
        scope.constraints |= {each: each.constraints(scope) for each in self.constraints}
        constraints = [c for each in self.constraints for c in scope.constraints[each]]
        goal: Callable = cp.Minimize if self.sense == "minimise" else cp.Maximize
        return cp.Problem(goal(cp.sum(self.objective.value(scope))), constraints)


def define(definitions: Iterable[Relation], scope: SymbolValues) -> None:
    """Let the symbol on the left of each definition stand for its right side."""
    for each in definitions:
        symbol, meaning = each.sides
        scope.definitions[symbol.name] = meaning


def symbols_in(*sections: list[Line]) -> set[str]:
    """The names of the symbols that these lines print."""
    notation = Notation()
    for line in chain(*sections):
        pieces_of(line.content, notation)
    return notation.seen


def pieces_of(content: Sentence, notation: Notation) -> list[str]:
    """The text of a sentence, cut where a line may break."""
    found: list[str] = []
    for part in content:
        if isinstance(part, str):
            words = [notation.words(word) for word in re.findall(r"\s*\S+\s*|\s+", part)]
            if found and part[0] in ".,;:":
                found[-1] += words.pop(0)
            found += words
        else:
            first, *rest = part.pieces(notation)
            unary = notation.latex and first.startswith("-")
            found += ["{-}" + first[1:] if unary else first, *rest]
    return found


# Trees of formulas


def with_parts(node: Any, change: Callable[[Any], Any]) -> Any:
    """The node, with `change` applied to each of its own parts."""
    match node:
        case Formula():
            return Formula(change(node.products))
        case Call():
            return replace(node, args=change(node.args), shown=change(node.shown))
        case MultiplierOf():
            return replace(node, relation=change(node.relation))
        case Relation():
            return replace(node, sides=change(node.sides))
        case tuple() if hasattr(node, "_make"):
            return node._make(map(change, node))
        case tuple() | list():
            return tuple(map(change, node))
    return node


def parts(node: Any, kind: type) -> list[Any]:
    """Those of this kind, at any depth. Each comes before its own parts."""
    found = []

    def visit(part: Any) -> Any:
        if isinstance(part, kind):
            found.append(part)
        return with_parts(part, visit)

    visit(node)
    return found
