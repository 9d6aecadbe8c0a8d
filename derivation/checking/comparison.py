"""Compare a hand-written dual with the derived one, piece by piece, at random feasible points.

Both are posed in the user's variables, once for each way in which those may stand for the true
multipliers. A written constraint is wrong if a point of the true feasible set breaks it, and a true
one is lacking if a point of the written set does. Terms whose values cancel at all points are
right. What is left on the two sides is paired by its likeness, and each pair is one fault.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, combinations, permutations, product

import cvxpy as cp
import numpy as np

from ...analysis.affine import Affine
from ...analysis.blocks import Block, box_of
from ...analysis.losses import Box
from ...analysis.trees import Node, nodes
from ...cvxpy_internals import AddExpression, DivExpression, Equality, NegExpression, multiply
from ...geometry.kernels import dense
from ...language.dual import Dual, Stationary
from ...solvers.wrapper import relative_violation
from ..printing.derivation import Derivation
from ..printing.formulas import ONE, ZERO, Formula
from ..printing.notation import Notation
from ..printing.statements import Relation, related
from ..printing.translation import plain_text
from ..printing.writer import Writer
from .apart import conflict, solves

NOTICEABLE = 1e-4  # the points come from a solver
SIDES = {"lower": -1, "upper": 1}
Values = dict[cp.Variable, np.ndarray]
# A multiplier is the sum of its variables times their factors. Two of them are alpha and alpha*.
Scaled = tuple[Formula, Formula]  # a multiplier, and the factor of one variable in it
Pairing = dict[cp.Variable, Scaled]


@dataclass(eq=False)
class Piece:
    """A term with its `values` at the points, or constraints that count as one.

    Two pieces are the more alike, the more `traits` they share.
    """

    text: str
    nodes: list[Node]
    values: np.ndarray = field(init=False)
    traits: set = field(init=False)

    @property
    def variables(self) -> set[cp.Variable]:
        return {x for node in self.nodes for x in node.variables()}


BothSides = tuple[list[Piece], list[Piece]]  # written pieces, and true ones


@dataclass
class Fault:
    """The `written` pieces should be the `true` ones, or else be multiplied by the `factor`."""

    kind: str
    where: str
    message: str
    written: list[Piece]
    true: list[Piece]
    factor: float | None = None
    formulas: list[Node] = field(default_factory=list)  # others that it spoils
    is_located: bool = True  # not where a variable in it was solved for


class Correction:
    """The `faults` under one pairing, and the `mended` problem, in which they are corrected.

    The points lie about `spread` from zero. Variables outside the pairing are solved for.
    """

    def __init__(self, dual: Dual, derivation: Derivation, pairing: Pairing, spread: float) -> None:
        self.dual = dual
        self.true = derivation.dual
        self.pairing = pairing
        self.spread = spread
        self.scope = derivation.names.scope()
        self.faults = list[Fault]()
        self.texts: dict[str, str] = {}  # of each multiplier, in the user's variables
        self.halves: dict[cp.Variable, cp.Expression] = {}  # each is the positive part of this
        for a, _ in pairing.values():
            own = {x: factor for x, (other, factor) in pairing.items() if other is a}
            numbers = {x: factor.value(self.scope).item() for x, factor in own.items()}
            total = sum(number * x for x, number in numbers.items())
            formula = sum((k * Formula.named(x.name()) for x, k in own.items()), ZERO)
            name = a.name
            self.texts[name] = formula.show(Notation())
            self.scope.values[name] = cp.vec(total, "F")
            if len(own) > 1:
                self.halves |= {x: number * total for x, number in numbers.items()}

        written = [Piece(plain_text(each), [each]) for each in dual.problem.constraints]
        true = [
            Piece(self._text(each), each.constraints(self.scope))
            for relation in self.true.constraints
            for each in _links(relation)
        ]
        corners = self._corners(nodes_of(true))
        constraints = self._compare_constraints(written, true, corners)
        shares = np.random.default_rng(0).dirichlet(np.ones(len(corners)), 4)
        self.points = [
            {x: np.average([each[x] for each in corners], 0, share) for x in pairing}
            for share in shares
        ]
        self.open = nodes_of(each for each in written + true if not self._is_paired(each))
        self.mended = cp.Problem(cp.Maximize(self._compare_objectives()), constraints)
        for fault in self.faults:
            fault.is_located = all(map(self._is_paired, fault.written + fault.true))

    def _text(self, true: Formula | Relation) -> str:
        """In the user's symbols, with the definitions that it needs."""
        notation = Notation(rename=lambda name: self.texts.get(name, name))
        text = true.show(notation)
        needed = [
            each.show(notation)
            for each in self.true.definitions[::-1]
            if each.sides[0].name in notation.seen
        ]
        return f"{text} (with {', '.join(needed)})" if needed else text

    def _is_paired(self, piece: Piece) -> bool:
        return piece.variables <= set(self.pairing)

    def _place(self, point: Values) -> Values:
        """Give the variables these values, with one of each alpha and alpha* at zero."""
        for x, value in point.items():
            x.save_value(value)
        point = point | {x: np.maximum(signed.value, 0) for x, signed in self.halves.items()}
        for x, value in point.items():
            x.save_value(value)
        return point

    # Constraints

    def _corners(self, constraints: list[cp.Constraint]) -> list[Values]:
        """Far points and their opposites, projected onto the feasible set."""
        found = []
        for seed, sign in product(range(2), (1, -1)):
            rng = np.random.default_rng(seed)
            far = (x - sign * self.spread * rng.normal(size=x.shape) for x in self.pairing)
            distance = sum(map(cp.sum_squares, far)) / self.spread
            if solves(cp.Problem(cp.Minimize(distance), constraints)):
                found.append({x: x.value for x in self.pairing})
        return found

    def _broken(self, pieces: list[Piece], points: list[Values]) -> list[Piece]:
        """Constraints on further variables count as one, if no values of those can meet them."""
        found: dict[str, Piece] = {}
        further = [each for each in pieces if not self._is_paired(each)]
        for point in points:
            point = self._place(point)
            for each in filter(self._is_paired, pieces):
                if any(relative_violation(c) > NOTICEABLE for c in each.nodes):
                    found[each.text] = each
            pins = [cp.abs(x - value) <= NOTICEABLE for x, value in point.items()]
            clash = [further[k] for k in conflict([each.nodes for each in further], pins)]
            if clash:
                text = " with ".join(each.text for each in clash)
                found[text] = Piece(text, nodes_of(clash))
        return list(found.values())

    def _compare_constraints(
        self, written: list[Piece], true: list[Piece], corners: list[Values]
    ) -> list[cp.Constraint]:
        """Return the mended constraints."""

        def broken_within(constraints: list[cp.Constraint]) -> list[Piece]:
            domain = self.dual.problem.objective.expr.domain
            return self._broken(true, self._corners(constraints + domain))

        tight = self._broken(written, corners)
        kept = [each for each in written if each.nodes[0] not in set(nodes_of(tight))]
        # Without the tight ones, the true constraints that they stand for are broken too.
        lacking = broken_within(nodes_of(kept))
        loose = {each.text for each in broken_within(nodes_of(written))} if tight else set()
        nouns = {each: self._classify(each) for each in tight + kept + lacking}
        for mine, theirs in _alike(tight, lacking):
            first = (mine + theirs)[0]
            shown = mine
            how = "too tight"
            if not mine:
                shown = [each for each in kept if first.traits <= each.traits][:1]
                how = "too loose" if shown else "missing"
            elif Equality in first.traits:
                how = "wrong"
            elif loose.intersection(each.text for each in theirs):
                how = "too tight in some places and too loose in others"
            cure = f"it should be {_joined(theirs)}" if theirs else "it should not be there"
            message = f"The {nouns[first]} {_joined(shown or theirs)} is {how}"
            message += f": {cure}." if shown else "."
            kind = "constraint" if mine else "missing constraint"
            where = _joined(mine or theirs)
            # A constraint that is too loose, such as half an equality, has a wrong multiplier.
            spoilt = nodes_of(shown or (x for x in kept if x.nodes[0].size in first.traits))
            self.faults.append(Fault(kind, where, message, mine, theirs, formulas=spoilt))
        return nodes_of(kept + lacking)

    def _classify(self, piece: Piece) -> str:
        """Set its traits: its type, and each variable and side on which it stops a far point.

        Return what to call it. A bound holds one variable, entry by entry.
        """
        zeros = {x: np.zeros(x.shape) for x in self.pairing}
        stops = []
        for x, (side, sign) in product(piece.variables.intersection(zeros), SIDES.items()):
            far = zeros | {x: zeros[x] + sign * 100 * self.spread}
            if (sign > 0 or x not in self.halves) and self._broken([piece], [far]):
                stops.append((x.id, side))
        piece.traits = {type(piece.nodes[0]), piece.nodes[0].size, *stops}
        if [x.size for x in zeros if x.id in dict(stops)] == [piece.nodes[0].size]:
            return " and ".join(side for _, side in stops) + " bound"
        return "equality" if Equality in piece.traits else "constraint"

    # Terms

    def _terms(self, written: cp.Expression, true: Formula) -> BothSides:
        """The terms of two sums, with their values and traits."""
        mine = [Piece(plain_text(x), [x]) for x in _addends(written)]
        theirs = [
            Piece(self._text(x), [cp.Expression.cast_to_const(x.value(self.scope))])
            for x in (Formula((each,)) for each in true.products)
        ]
        pieces = mine + theirs
        rows = []
        further = [cp.sum(x) for x in nodes_of(p for p in pieces if not self._is_paired(p))]
        for point in self.points:
            pins = [x == value for x, value in self._place(point).items()]
            if further and not solves(cp.Problem(cp.Maximize(sum(further)), self.open + pins)):
                raise ArithmeticError("The further variables have no best values.")
            rows.append([np.ravel(dense(each.nodes[0].value)) for each in pieces])
        for each, values in zip(pieces, zip(*rows)):
            each.values = np.concatenate(values)
            direction = np.abs(each.values / np.linalg.norm(each.values)).round(3)
            each.traits = {direction.tobytes(), each.nodes[0].curvature, *map(id, each.variables)}
        return mine, theirs

    def _compare_objectives(self) -> cp.Expression:
        """Return the mended objective."""
        objective = self.dual.problem.objective.expr
        written, true = self._terms(objective, self.true.objective)
        wrong, lacking = _uncancelled(written, true)
        whole = Piece(f"({plain_text(objective)})", [objective])
        whole.values = np.sum([each.values for each in written], axis=0)
        scaled = _fault([whole], true, "")
        for fault in [scaled] if scaled.factor and wrong[1:] else _faults(wrong, lacking):
            inner = list(self._inside(fault)) if fault.factor is None else []
            # A wrong S may be singular, and then brings a constraint that is no further mistake.
            spoilt = {node for each in inner for node in each.formulas}
            self.faults = [x for x in self.faults if spoilt.isdisjoint(nodes_of(x.written))]
            self.faults += inner or [fault]
        return sum(map(cp.sum, nodes_of([*(x for x in written if x not in wrong), *lacking])))

    def _inside(self, fault: Fault) -> Iterator[Fault]:
        """The faults in the S and the xi of a `Stationary` whose energy is the wrong term."""
        inside = set(nodes(nodes_of(fault.written)))
        if not all(map(self._is_paired, fault.written + fault.true)):
            return
        for (v, rule), definition in product(self.dual.recovery.items(), self.true.definitions):
            if not isinstance(rule, Stationary) or rule.energy not in inside:
                continue
            symbol, meaning = definition.sides
            letter, part = ("S", rule.S) if symbol.shape[1] > 1 else ("xi", rule.xi)
            is_used = f"{symbol.show(Notation())} = " in _joined(fault.true)
            if is_used and part.size == np.prod(symbol.shape):
                # The energy's own factor may make up for a factor in either.
                scaled = (_uncancelled(*self._terms(part, meaning * k)) for k in (1, -1, 2, 0.5))
                wrong, lacking = min(scaled, key=lambda each: len(each[0] + each[1]))
                for inner in _faults(wrong, lacking, f" in the {letter} of {v.name()}"):
                    inner.formulas = [rule.energy, *rule.constraints]
                    inner.factor = None
                    yield inner


def nodes_of(pieces: Iterable[Piece]) -> list[Node]:
    return [node for each in pieces for node in each.nodes]


def _joined(pieces: list[Piece]) -> str:
    return " and ".join(each.text for each in pieces)


def _links(relation: Relation) -> list[Relation]:
    """The two bounds of a chain such as 0 <= a <= C."""
    if len(relation.sides) == 2:
        return [relation]
    low, x, high = relation.sides
    return [related(x, ">=", low), related(x, "<=", high)]


def _addends(node: cp.Expression) -> list[cp.Expression]:
    """The terms of a sum, with its signs and constant factors multiplied out."""
    if isinstance(node, AddExpression):
        return [term for arg in node.args for term in _addends(arg)]
    if isinstance(node, NegExpression | multiply | DivExpression):
        k = int(isinstance(node, multiply) and node.args[0].is_constant())
        terms = _addends(node.args[k])
        if len(terms) > 1:
            return [node.copy([*node.args[:k], term, *node.args[k + 1 :]]) for term in terms]
    return [node]


def _is_zero(values: list[np.ndarray]) -> bool:
    """Whether they add up to nothing."""
    return np.linalg.norm(sum(values)) < NOTICEABLE * (max(map(np.linalg.norm, values)) + 0.01)


def _uncancelled(written: list[Piece], true: list[Piece]) -> BothSides:
    """Without the terms that have the same sum on both sides, of which the fewest go first."""
    left = {x: x.values for x in written} | {x: -x.values for x in true}
    for count in range(2, 6):
        for chosen in combinations(left, count):
            if all(x in left for x in chosen) and _is_zero([left[x] for x in chosen]):
                left = {x: values for x, values in left.items() if x not in chosen}
    lacking = [x for x in true if x in left and not _is_zero([x.values])]
    # A term that an equality makes zero is harmless, unless it is a misprint of one that lacks.
    wrong = [x for x in written if x in left]
    return [x for x in wrong if (lacking and x.variables) or not _is_zero([x.values])], lacking


def _alike(written: list[Piece], true: list[Piece]) -> list[BothSides]:
    """Groups of pieces of both sides that are each other's best match, and the rest one by one."""

    def likeness(a: Piece, b: Piece) -> float:
        may_pair = a.variables & b.variables or isinstance(a.nodes[0], cp.Expression)
        fits = may_pair and a.nodes[0].size == b.nodes[0].size
        return len(a.traits & b.traits) / len(a.traits | b.traits) if fits else 0

    def best(piece: Piece, others: list[Piece]) -> list[Piece]:
        most = max((likeness(piece, each) for each in others), default=0)
        return [each for each in others if 0 < likeness(piece, each) == most]

    groups: dict[object, BothSides] = {}
    for piece in written:
        partners = [each for each in best(piece, true) if piece in best(each, written)]
        groups.setdefault(tuple(partners) or piece, ([], partners))[0].append(piece)
    taken = [each for _, partners in groups.values() for each in partners]
    return [*groups.values(), *(([], [each]) for each in true if each not in taken)]


def _faults(written: list[Piece], true: list[Piece], place: str = "") -> list[Fault]:
    """For terms that did not cancel. One factor may explain them all, however they are split."""
    whole = _fault(written, true, place)
    if whole.factor is not None:
        return [whole]
    return [_fault(*group, place) for group in _alike(written, true)]


def _fault(written: list[Piece], true: list[Piece], place: str) -> Fault:
    excess = np.sum([x.values for x in true] + [-x.values for x in written], axis=0)
    for term in written if true else []:
        factor = np.nan_to_num(1 + excess @ term.values / (term.values @ term.values))
        simple = Fraction(factor).limit_denominator(8)
        if simple and _is_zero([excess, float(1 - simple) * term.values]):
            where = term.text + place
            cure = "has the wrong sign" if simple == -1 else f"must be multiplied by {simple}"
            return Fault("objective", where, f"The term {where} {cure}.", [term], true[:1], factor)
    where = _joined(written or true) + place
    cure = "should not be there" if written else "is missing"
    cure = f"should be {_joined(true)}" if written and true else cure
    return Fault("objective", where, f"The term {where} {cure}.", written, true)


# The ways in which the user's variables may stand for the true multipliers


def pairings(variables: list[cp.Variable], derivation: Derivation) -> list[Pairing]:
    """One for each convention of each kind of loss, and for each order of the kinds."""
    kinds = defaultdict(list)
    usual = set()
    for block, t, a in derivation.multiplied:
        kinds[block.loss.kind].append((block, t, a))
        if isinstance(block.loss, Box) and block.loss.kind != "coupling":
            usual.add(a)  # every paper has it, and at the same scale
    variables = sorted(variables, key=lambda x: x.id)
    found = {}
    for choice in product(*(_conventions(kind, derivation.writer) for kind in kinds.values())):
        for order in permutations(choice):
            pairing = _paired(variables, list(chain(*order)))
            found[tuple((x.id, each) for x, each in pairing.items())] = pairing
    counts = [sum(a in usual for a, _ in each.values()) for each in found.values()]
    return [each for each, count in zip(found.values(), counts) if each and count == max(counts)]


def _conventions(kind: list[tuple[Block, Affine, Formula]], writer: Writer) -> list[list[Scaled]]:
    """How papers write the multipliers of one kind. Those that are left out are solved for."""

    def signed(*signs: int) -> list[Scaled]:
        return [(a, ONE * sign) for (_, _, a), sign in product(kind, signs)]

    loss = kind[0][0].loss
    first = kind[0][1]
    if loss.bounds(first.size)[0].min() >= 0:
        pieces = [(a, ONE) for _, t, a in kind if t.parts]  # without the floor of a slack
        return [signed(1), pieces, pieces[::-1]] if len(pieces) < len(kind) else [pieces]
    either_sign = signed(1), signed(-1)
    if loss.kind == "coupling":
        units = [(a, _unit(block, writer)) for block, _, a in kind]
        return [*either_sign, units, [(a, -unit) for a, unit in units], []]
    if isinstance(loss, Box):
        return [*either_sign, signed(1, -1), signed(-1, 1)]
    return [*either_sign, []]


def _unit(block: Block, writer: Writer) -> Formula:
    """The scale at which the square of its multiplier has no weight in the dual."""
    scalar, _ = writer.diagonal(box_of(block).curvature).products[0].split(0)
    return scalar ** Fraction(-1, 2)


def _paired(variables: list[cp.Variable], places: list[Scaled]) -> Pairing:
    """By name, and the others of each size in their order, if there are as many as places."""
    pairing = {}
    for size in {x.size for x in variables}:
        free = [each for each in places if each[0].height == size]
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
