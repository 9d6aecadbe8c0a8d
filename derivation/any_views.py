"""A derivation for any number of views and classes, with the terms that repeat folded into one.

    |w_1|^2 + |w_2|^2 + |w_3|^2 + |w_4|^2    becomes    sum_k |w_k|^2

One term is made a template, by putting a running index in place of its view's number. That is kept
only if each of its instances is among the terms, so expanding it gives back what was folded. A
second derivation, on another number of views, shows which numbers are counts such as 1/V. Two
more check the result.
"""

from __future__ import annotations

import cmath
import operator
import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product, zip_longest
from math import copysign, isclose, nan, prod
from random import Random
from typing import Any

import cvxpy as cp
import numpy as np

from ..errors import SolveError
from ..language.formulation import Formulation, takes_all_classes
from ..language.matrices import Partition
from ..language.samples import sample_views
from ..solvers.backends import is_solved, run
from .printing.formulas import ONE, ZERO, Call, Formula, Product, Symbol, SymbolValues
from .printing.notation import INDICES, IndexRange, Notation, Over
from .printing.statements import (
    Line,
    MultiplierOf,
    Program,
    Relation,
    Sections,
    as_lines,
    listed,
    parts,
    pieces_of,
    with_parts,
)
from .symbols import TO_SOLVE, Input, monomial, sample
from .working import Working

# The numbers of views, and of classes where both vary. The first is folded, and the second shows
# which of its numbers are counts. At the last two, the folded dual is expanded and solved.
FOLDED, COMPARED, *SOLVED = (4, 3), (3, 5), (2, 2), (5, 4)
TOLERANCE = 1e-5

# The running indices of each axis. There are two axes only in a joint model with several views.
AXES = tuple(INDICES)[:3], tuple(INDICES)[3:]
CONDITIONS: dict[str, Callable] = {
    ",": lambda *_: True,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
ANY_LENGTH = "stack", "diag", "blocks", "max", "min"  # functions of a list of entries
NUMBER = re.compile(r"\d+")

Binding = Mapping[str, int]  # the value of each running index
Slot = tuple[str, int]  # a name without its numbers, and the position of one of them
Derivations = tuple[list[Working], list[Sections]]  # of each plane; the last sections are the rule


def for_any_number(
    formulation: Formulation, derive: Callable[[Partition], Derivations]
) -> Derivations:
    """The problems are those of four views, or of four classes if the model has one view."""
    kinds = ["views"] * formulation.multi_view + ["classes"] * takes_all_classes(formulation)

    def at(counts: tuple[int, ...], seed: int = 0) -> Derivations:
        sizes = {"views": 1, "classes": 3} | dict(zip(kinds, counts))
        formulation.check(sizes["views"])
        return derive(sample(formulation, sizes["views"], seed, sizes["classes"]))

    try:
        worked, pages = at(FOLDED)
        _, others = at(COMPARED)
    except ValueError as error:
        counts = (sample_views(formulation),)
        objective = _lines(*at(counts)[1])[0]  # if one of its terms is the cause, name that
        folder = Folder(counts, (), axes_of([objective], []))
        folder.require_alike(folder.folded(objective, {}))
        raise SolveError(f"n_views='any' builds the primal on 2 to 5 views: {error}") from error
    axes = axes_of(_lines(*pages), _lines(*others))
    symbols = [worked[0].names.own("V" if kind == "views" else "m", kind) for kind in kinds]
    main, compared, *solved = (
        Folder(counts[: len(kinds)], symbols, axes) for counts in (FOLDED, COMPARED, *SOLVED)
    )
    for page, other in zip(pages, others):
        for title, lines in page.items():
            page[title] = main.with_counts(lines, compared, other.get(title, []))
    (fewer, _), (more, (fresh, *_)) = (at(counts, TO_SOLVE) for counts in SOLVED)
    title = next(iter(fresh))  # the primal's, whose optimum would not show a term that is inactive
    solved[-1].require_same(pages[0][title], solved[-1].lines(fresh[title]))
    for working, page, *checks in zip(worked, pages, fewer, more):
        scopes = [working.names.scope(check.names) for check in checks]
        for folder, scope, check in zip(solved, scopes, checks):
            scope.sizes = {**scopes[-1].sizes, **scope.sizes}  # two views have no third one's size
            _require_optimum(page, folder, scope, check)
        own = working.names.of_one_plane()
        folded = {new: None for new, old in main.origins.items() if old in own}
        working.names.values = folded | working.names.values  # so they get the second plane's tilde
    sentences = []
    for indices, count, kind in zip(AXES, symbols, kinds):
        used = [Formula.named(x) for x in indices if x in numbers_in(_lines(*pages))]
        sentence = "There are ", Formula.named(count), f" {kind}, indexed by "
        sentences.append((*sentence, *listed(used, " and "), "."))
    return worked, [{"Indices": as_lines(sentences), **pages[0]}, *pages[1:]]


def _lines(*pages: Sections) -> list[Line]:
    return [line for page in pages for lines in page.values() for line in lines]


def _require_optimum(page: Sections, folder: Folder, scope: SymbolValues, check: Working) -> None:
    """The folded dual, on the data of the `check`, must have the optimum of that primal."""
    *_, dual = (lines for title, lines in page.items() if title.startswith("Dual"))

    def expanded(lines: list[Line], label: str) -> list[Any]:
        labelled = [line for line in lines if line.label == label]
        return [each.content[0] for line in labelled for each in folder.instances(line)]

    sense = dual[0].label
    (objective,) = expanded(dual, sense)
    constraints = expanded(dual, "subject to")
    problem = Program(sense, objective, constraints, expanded(_lines(page), "where")).pose(scope)
    found = _optimum(problem) * (1 if sense == "maximise" else -1)
    # cvxpy does not take a primal that is convex only as a whole, but it takes its dual.
    optimum = _optimum(check.primal if check.primal.is_dcp() else check.dual.problem)
    if not isclose(found, optimum, rel_tol=TOLERANCE, abs_tol=TOLERANCE):
        raise SolveError(
            f"The primal has another form at {' and '.join(map(str, folder.counts))} views or "
            f"classes: its optimum is {optimum:.6g}, and that of the folded dual {found:.6g}. "
            "Give a number of views in place of n_views='any'."
        )


def _optimum(problem: cp.Problem) -> float:
    run(problem, "clarabel")
    return problem.objective.value if is_solved(problem) else nan


# Folding, and expanding again


@dataclass
class Folder:
    """For a derivation with `counts` views, or views and classes, which are printed as `symbols`.

    `axes` says which numbers in a name are those of views, and which of classes.
    """

    counts: Sequence[int]
    symbols: Sequence[str]
    axes: Mapping[Slot, int]
    origins: dict[str, str] = field(default_factory=dict)  # a name that each folded one stands for

    def lines(self, lines: Sequence[Line]) -> list[Line]:
        folded = [line._replace(over=over) for over, line in self._families(lines, {})]
        self.require_alike(folded)
        return folded

    def require_alike(self, folded: Any) -> None:
        """Raise an error that names the first terms in which a view's number is left."""
        for formula in parts(folded, Formula):
            left = Formula(tuple(filter(self._numbers, formula.products)))
            if left:
                raise SolveError(
                    "n_views='any' needs a model that treats its views and classes alike, but this "
                    f"is not the same for each: {left.show(Notation())}. Give a number of views."
                )

    def with_counts(self, lines: list[Line], other: Folder, others: list[Line]) -> list[Line]:
        """The folded lines, with counts as symbols, if they expand to the `others` too."""
        lines = self.lines(lines)
        others = other.lines(others)
        for k, (line, wanted) in enumerate(zip(lines, others)):
            if not other.agree(line, wanted):
                lines[k] = self._counted(line, wanted, other.counts)
        other.require_same(lines, others)
        return lines

    def require_same(self, lines: list[Line], others: list[Line]) -> None:
        for line, wanted in zip_longest(lines, others):
            if not (line and wanted and self.agree(line, wanted)):
                text = "".join(pieces_of((line or wanted).content, Notation()))
                raise SolveError(
                    "n_views='any' cannot say how this depends on the number of views or classes: "
                    f"{text}. Give a number of views."
                )

    def agree(self, line: Line, other: Line) -> bool:
        return _is_close(*(fingerprint(tuple(self.instances(each))) for each in (line, other)))

    def instances(self, line: Line) -> list[Line]:
        """What a folded line stands for."""
        return [self._expanded(line._replace(over=()), at) for at in self._bindings(line.over, {})]

    def _counted(self, line: Line, other: Line, counts: Sequence[int]) -> Line:
        """With a product of powers of V and V - 1 for each number that differs in the `other`."""
        inputs = []
        for name, count, changed in zip(self.symbols, self.counts, counts):
            V = Formula.named(name).collapsed()
            inputs += [Input(V, count, changed), Input((V - ONE) ** 1, count - 1, changed - 1)]
        numbers = (each.number for each in parts(other, Product))

        def counted(node: Any) -> Any:
            if not isinstance(node, Product):
                return with_parts(node, counted)
            factor = monomial(node.number, [(inputs, next(numbers, node.number))])
            rest = Formula((with_parts(node, counted)._replace(number=1),))
            return (rest * (factor or node.number)).products[0]

        return counted(line)

    def _families(self, items: Sequence[Any], bound: Binding) -> list[tuple[Over, Any]]:
        """Templates with their ranges, which stand for all the items, in the order of the items."""
        numbers = list(map(self._numbers, items))
        left = {k: fingerprint(self._expanded(items[k], {})) for k, n in enumerate(numbers) if n}
        found: dict[int, tuple[Over, Any] | None] = {}
        for over, example in self._ranges(bound):
            for k in list(left):
                if k not in left or _with_axes(example).keys() - numbers[k]:
                    continue
                template = self.folded(items[k], {**bound, **example})
                if self._numbers(template) or not numbers_in(template) >= example.keys():
                    continue
                instances = (self._expanded(template, at) for at in self._bindings(over, bound))
                places = _matched(map(fingerprint, instances), left)
                if places:
                    found |= dict.fromkeys(places) | {min(places): (over, template)}
                    left = {k: value for k, value in left.items() if k not in places}
        return [
            found.get(k) or ((), self.folded(item, bound))
            for k, item in enumerate(items)
            if found.get(k, True)
        ]

    def _ranges(self, bound: Binding) -> Iterator[tuple[Over, Binding]]:
        """What a sum may run over, the widest first, with the indices of a typical term.

        View 2 has views on both sides of it, so its terms show every kind of sum over the others.
        """
        by_axis = []
        for (k, j, i), count in zip(AXES, self.counts):
            options: dict[IndexRange, Binding] = {}
            if k not in bound:
                for sign in ",", "!=", "<":
                    options[IndexRange((k, j), sign)] = {k: count - 1, j: count}
                options[IndexRange((k,))] = {k: 2}
            elif j not in bound:
                options[IndexRange((j,))] = {j: 1}
                for sign, value in ("!=", 1), (">", count), ("<", 1):
                    options[IndexRange((j, k), sign)] = {j: value}
            elif i not in bound:
                options[IndexRange((i,))] = {i: 1}
            by_axis.append([*options.items(), None])
        for chosen in list(product(*by_axis))[:-1]:
            over, examples = zip(*filter(None, chosen))
            yield over, ChainMap(*examples)

    def _bindings(self, over: Over, bound: Binding) -> Iterator[Binding]:
        new = _new_indices(over, bound)
        for values in product(*(range(1, self.counts[x in AXES[1]] + 1) for x in new)):
            at = {**bound, **dict(zip(new, values))}
            if all(CONDITIONS[sign](*map(at.get, indices)) for indices, sign in over):
                yield at

    def _numbers(self, node: Any) -> set[tuple[int, int]]:
        """The views and classes that are named by their numbers, each with its axis."""
        return {
            (axis, number)
            for symbol in parts(node, Symbol)
            for slot, number in slots(symbol.name)
            if (axis := self.axes.get(slot)) is not None and 0 < number <= self.counts[axis]
        }

    def folded(self, node: Any, bound: Binding) -> Any:
        """With the `bound` indices in place of their values, and with sums over the others."""
        running = _with_axes(bound)
        if isinstance(node, Symbol):
            texts = (running.get((self.axes.get(slot), n)) for slot, n in slots(node.name))
            name = NUMBER.sub(lambda number: next(texts) or number[0], node.name)
            self.origins[name] = node.name
            return replace(node, name=name)
        is_list = isinstance(node, Call) and node.name in ANY_LENGTH
        if (is_list or isinstance(node, Formula)) and self._numbers(node) - running.keys():
            runs = defaultdict(list)
            for over, item in self._families(node.args if is_list else node.products, bound):
                runs[over].append(item)
            if not is_list:
                return sum((_sum_over(over, terms, bound) for over, terms in runs.items()), ZERO)
            call = _with_runs(node, runs)
            # Folding may have changed the order of the entries.
            if _is_close(*(fingerprint(self._expanded(x, bound)) for x in (call, node))):
                return call
        return with_parts(node, lambda part: self.folded(part, bound))

    def _expanded(self, node: Any, bound: Binding) -> Any:
        if isinstance(node, Symbol):
            if node.name in self.symbols:
                count = self.counts[self.symbols.index(node.name)]
                return Formula.number(count).bracketed()
            name = NUMBER.sub(lambda number: str(bound.get(number[0], number[0])), node.name)
            return replace(node, name=name)
        if not isinstance(node, Call) or node.name not in ("sum", *ANY_LENGTH) or not node.args:
            return with_parts(node, lambda part: self._expanded(part, bound))
        args: list[Formula] = []
        for at in self._bindings(node.over, bound):
            for arg in self._expanded(node.args, at):
                is_run = isinstance(arg.atom, Call) and arg.atom.name == node.name
                args += arg.atom.args if is_run else [arg]
        return replace(node, args=tuple(args), over=())


def slots(name: str) -> list[tuple[Slot, int]]:
    """The numbers in a name."""
    blank = NUMBER.sub("#", name)
    return [((blank, k), int(number)) for k, number in enumerate(NUMBER.findall(name))]


def axes_of(lines: Sequence[Line], others: Sequence[Line]) -> dict[Slot, int]:
    """The `others` have fewer views, and more of a second axis. A number that follows is theirs."""
    largest = [
        dict(sorted(x for s in parts(each, Symbol) for x in slots(s.name)))
        for each in (lines, others)
    ]
    growth = {slot: largest[1].get(slot, 0) - top for slot, top in largest[0].items()}
    return {slot: int(change > 0) for slot, change in growth.items() if change}


def _with_axes(bound: Binding) -> dict[tuple, str]:
    """Each running index, by its axis and its value."""
    return {(index in AXES[1], number): index for index, number in bound.items()}


def numbers_in(node: Any) -> set[str]:
    """Those of its symbols' names, which include the running indices."""
    return {number for symbol in parts(node, Symbol) for number in NUMBER.findall(symbol.name)}


def _new_indices(over: Over, bound: Binding) -> list[str]:
    return [index for each in over for index in each.indices if index not in bound]


def _sum_over(over: Over, terms: list[Product], bound: Binding) -> Formula:
    """With the factors in front that all the terms share."""
    if not over:
        return Formula(tuple(terms))
    number, scalars, _ = terms[0]
    if any(abs(each.number) != abs(number) for each in terms):
        number = copysign(1, number)
    new = set(_new_indices(over, bound))
    shared = [
        x for x in scalars if all(x in each.scalars for each in terms) and not new & numbers_in(x)
    ]
    front = Formula((Product(number, tuple(shared)),))
    body = (Formula(tuple(terms)) * front**-1).factor()
    total = Call(body.shape, "sum", (body,), _added, sizes=body.shape, over=over, tight=False)
    return front * Formula.of(total)


def _added(*given: Any) -> Any:
    *terms, rows, columns = given
    return sum(terms, np.zeros((rows, columns)))


def _with_runs(call: Call, runs: Mapping[Over, list[Formula]]) -> Call:
    """max_k(t_k), or for entries of several kinds max(max_k(t_k), 0)."""
    args: list[Formula] = []
    for over, entries in runs.items():
        inner = replace(call, args=tuple(entries), over=over)
        if len(runs) == 1:
            return inner
        args += [Formula.of(inner)] if over else entries
    return replace(call, args=tuple(args))


# Telling whether two formulas are equal


def fingerprint(node: Any) -> complex:
    """Its value, were each symbol a random number and each function a random one.

    So it is the same however a sum is ordered or factored.
    """
    match node:
        case Formula():
            return sum(map(fingerprint, node.products))
        case Product(number, scalars, chain):
            factors = [*scalars, *((each.atom, each.power) for each in chain)]
            return number * prod(fingerprint(atom) ** float(power) for atom, power in factors)
        case Call(shown=Formula() as inner) | MultiplierOf(relation=inner):
            return fingerprint(inner)
        case Call(name="group" | "itself" | "sum"):
            return sum(map(fingerprint, node.args))
        case Call(name="max" | "min"):
            return sum(fingerprint((node.name, arg)) for arg in node.args)
        case Call():
            return fingerprint((node.name, *node.args))
        case Relation("==", (left, right)):
            return fingerprint(left) - fingerprint(right)
        case Relation():
            return fingerprint((node.sign, *node.sides))
        case tuple():
            return 2 + cmath.sin(sum(_random(k) * fingerprint(x) for k, x in enumerate(node)))
        case Symbol(name=name) | (str() as name):
            return _random(name)
    return 1  # a column of ones


@cache
def _random(seed: str | int) -> float:
    return Random(seed).uniform(1, 2)


def _is_close(value: complex, other: complex) -> bool:
    return cmath.isclose(value, other, rel_tol=1e-10, abs_tol=1e-13)


def _matched(wanted: Iterator[complex], left: Mapping[int, complex]) -> list[int]:
    """A different key for each wanted value, or nothing if one is missing."""
    keys: list[int] = []
    for value in wanted:
        equal = [k for k, other in left.items() if k not in keys and _is_close(value, other)]
        if not equal:
            return []
        keys.append(equal[0])
    return keys
