"""A formulation's primal with a symbol or a formula for every number that can change.

A hyper-parameter becomes a named cvxpy parameter, where that leaves the problem the same. Any other
number is traced by building the primal again, on data of another size or at another value, and
seeing how the number changes. So a dual that was derived on a sample holds for any data.
"""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, combinations
from math import log
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ..analysis.constraints import declared
from ..analysis.trees import Node, is_index, is_named, keys_of, pairs, roots
from ..cvxpy_internals import AddExpression, MulExpression, multiply
from ..geometry.kernels import Kernel, Matrix, dense
from ..geometry.spaces import linear_space
from ..language.formulation import (
    Formulation,
    build_primal,
    fields,
    is_number,
    is_sequence,
    is_weight,
    takes_all_classes,
)
from ..language.matrices import Partition
from ..language.samples import random_partition
from ..language.subproblems import Joint, Margin, Subproblem
from .preparation import vectorised
from .printing.formulas import ONE, Formula
from .printing.notation import subscripted
from .printing.statements import listed
from .printing.translation import Translation, names_for, uniform

Build = Callable[[Formulation], Sequence[Node]]


def _comparison(name: str) -> Callable[..., Any]:
    def compare(symbol: cp.Parameter, other: object) -> object:
        if is_number(other) and other in (0, np.inf):
            return getattr(1.0, name)(float(other))
        return getattr(cp.Parameter, name)(symbol, other)

    return compare


class PositiveParameter(cp.Parameter):
    """A positive, finite parameter, so a test such as `C == inf` or `ridge > 0` has an answer."""

    __hash__ = cp.Parameter.__hash__
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(
        _comparison, ["__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"]
    )


class HyperParameter(NamedTuple):
    """A hyper-parameter, or the value at one `position` of a hyper-parameter that has several.

    `number` is the value if it can vary and stay positive. Zero, infinity and counts cannot.
    """

    field: str
    position: int | None
    value: object
    number: float | None

    @property
    def name(self) -> str:
        return self.field if self.position is None else subscripted(self.field, self.position + 1)

    def replaced(self, resolved: Formulation, value: float | cp.Parameter) -> Formulation:
        other = copy.copy(resolved)
        k = self.position
        whole = getattr(resolved, self.field)
        setattr(other, self.field, value if k is None else (*whole[:k], value, *whole[k + 1 :]))
        return other


def entries(resolved: Formulation) -> Iterator[HyperParameter]:
    """Each value of each hyper-parameter."""
    for field in fields(resolved):
        value = getattr(resolved, field.name)
        weight = is_weight(field) or field.type in (float, "float") or type(field.default) is float
        for k, each in enumerate(value) if is_sequence(value) else [(None, value)]:
            varies = is_number(each) and (weight or isinstance(each, float)) and 0 < each < np.inf
            yield HyperParameter(field.name, k, each, float(each) if varies else None)


def all_roots(problem: cp.Problem) -> list[Node]:
    """With the constraints that the variables' attributes stand for."""
    return [*roots(problem), *declared(problem.variables())]


def dual_roots(resolved: Formulation, subproblem: Subproblem) -> list[Node]:
    """The roots of a hand-written dual, and the formulas of its recovery."""
    dual = resolved.dual(subproblem)  # type: ignore[attr-defined]
    formulas = [rule for rule in dual.recovery.values() if isinstance(rule, cp.Expression)]
    return [*all_roots(dual.problem), *formulas]


def with_symbols(
    resolved: Formulation, build: Build, general: bool = True
) -> tuple[Formulation, dict[str, cp.Parameter]]:
    """A copy with a symbol for each number that can be one, and those symbols by name.

    Code can treat a symbol and a number differently: between NumPy vectors `*` is entrywise, but
    after a symbol it is an inner product. So a symbol is kept only if `build` gives the same trees
    with it as with its number. If `general`, that must hold at several other numbers too.
    """
    symbolic = resolved
    symbols = {}
    expected = build(resolved)
    for entry in entries(resolved):
        number = entry.number
        if number is None:
            continue
        symbol = PositiveParameter(name=entry.name, pos=True, value=number)
        trial = entry.replaced(symbolic, symbol)
        trees = _attempt(build, trial)
        others = {0.031 * number, 0.93 * number, 73 * number, 1.0} - {number} if general else ()
        for value in (number, *others):
            numeric = (
                expected if value == number else _attempt(build, entry.replaced(resolved, value))
            )
            symbol.value = value
            # The code may refuse a value as out of its range. Then there is nothing to compare.
            if numeric and not _same(trees, numeric, {}):
                break
        else:
            symbol.value = number
            symbolic = trial
            symbols[entry.name] = symbol
    return symbolic, symbols


def with_known_signs(problem: cp.Problem) -> cp.Problem:
    """cvxpy cannot tell the sign of a factor such as 1 - tau, so write it as pos(1 - tau).

    This is done only where the rules of convexity need it, and where the value is not negative.
    """

    def signed(node: Node) -> Node:
        if node.is_dcp():
            return node
        args = list(map(signed, node.args))
        if type(node) in (multiply, MulExpression) and not node.copy(args).is_dcp():
            args = [
                cp.pos(x) if x.is_constant() and x.parameters() and np.all(x.value >= 0) else x
                for x in args
            ]
        return node.copy(args)

    if problem.is_dcp():
        return problem
    restated = cp.Problem(signed(problem.objective), list(map(signed, problem.constraints)))
    return restated if restated.is_dcp() else problem


def _attempt(build: Build, resolved: Formulation) -> Sequence[Node] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return build(resolved)
    except Exception:  # the user's code can reject a symbol or a value in any way
        return None


def _trees(resolved: Formulation, partition: Partition) -> Sequence[Node] | None:
    """Of the primal on a new subproblem, with its loops as vectors."""
    return _attempt(lambda x: roots(vectorised(build_primal(x, x.subproblem(partition)))), resolved)


def _same(mine: Any, theirs: Any, paired: dict[tuple[int, int], int]) -> bool:
    """Whether two trees apply the same atoms to equal constants and to corresponding variables.

    `paired` numbers the variables of each side in the order in which they are met.
    """
    if isinstance(mine, list | tuple) and isinstance(theirs, list | tuple):
        return len(mine) == len(theirs) and all(_same(*x, paired) for x in zip(mine, theirs))
    if not isinstance(mine, Node) or not isinstance(theirs, Node):
        return type(mine) is type(theirs) and np.array_equal(mine, theirs)
    if mine.shape != theirs.shape:
        return False
    if isinstance(mine, cp.Expression) and not mine.variables() and not theirs.variables():
        return mine is theirs or np.allclose(
            dense(mine.value), dense(theirs.value), rtol=1e-12, atol=0
        )
    if isinstance(mine, AddExpression) or isinstance(theirs, AddExpression):
        return _same(_addends(mine), _addends(theirs), paired)
    if type(mine) is not type(theirs):
        return False
    if isinstance(mine, cp.Variable):
        place = len(paired)
        return paired.setdefault((0, mine.id), place) == paired.setdefault((1, theirs.id), place)
    return _same(_parts(mine), _parts(theirs), paired)


def _addends(node: cp.Expression) -> list[cp.Expression]:
    """With the constants as one, since Python adds numbers before cvxpy sees them."""
    args = node.args if isinstance(node, AddExpression) else [node]
    constant = sum((x for x in args if not x.variables()), cp.Constant(np.zeros(node.shape)))
    return [constant, *(x for x in args if x.variables())]


def _parts(node: Node) -> list[object]:
    settings = node.get_data() or []
    return [*node.args, *(settings[:-1] if isinstance(node, cp.Constraint) else settings)]  # no id


# The primal on sample data

# Rows that are positive, negative, unlabelled and of more classes. No count, and no sum of counts
# that has a name, is a multiple of another, or changes by the same factor between the first two.
SAMPLES = ((37, 94, 62, 46, 53, 41), (19, 34, 43, 29, 23, 31), (11, 13, 17, 7, 9, 10))
TO_SOLVE = 2  # the small one, whose views are equally wide
COUNTS = {
    "l_A": "positive rows",
    "l_B": "negative rows",
    "l": "labelled rows",
    "u": "unlabelled rows",
    "n": "rows",
    "d": "features",
    "l_W": "rows of the further classes",
}


def sample(formulation: Formulation, n_views: int, seed: int, n_classes: int = 3) -> Partition:
    """Data with more features than rows, as with a kernel, so that a singular S shows up."""
    partition = random_partition(formulation, seed, n_views, rows=SAMPLES[seed][: n_classes + 1])
    rng = np.random.default_rng(seed)
    n = len(partition.places)
    spaces = []
    for k, narrow in enumerate(partition.geometry.spaces):
        width = n - narrow.size + 5 if seed == TO_SOLVE else n + 15 + 5 * k
        noise = rng.normal(size=(n, width)) / np.sqrt(n)
        X = np.column_stack([narrow.plain.matrix, noise]) / 2
        spaces.append(linear_space(Kernel("linear"), X, narrow.present))
    return replace(partition, geometry=replace(partition.geometry, spaces=spaces))


def _counts(subproblem: Subproblem) -> dict[str, int]:
    partition = subproblem.partition
    found = subproblem.sizes() | {"l_W": int(partition.rest.sum())}
    for k, space in enumerate(partition.geometry.spaces):
        found[f"d_{k + 1}" if partition.n_views > 1 else "d"] = space.size
    if isinstance(subproblem, Joint):
        found |= {f"l_{c + 1}": int(side.sum()) for c, side in enumerate(partition.sides)}
        del found["l_A"], found["l_B"]
    return found


def _what_is_counted(key: str, twin: bool) -> list[str | Formula]:
    letter, _, index = key.partition("_")
    if twin and index in ("A", "B"):
        return ["rows of ", Formula.named(index)]
    if key in COUNTS:
        return [COUNTS[key]]
    return ["features of view " if letter == "d" else "rows of class ", Formula.named(index)]


class Sampled:
    """One plane's primal, ready to be printed. `is_sample` is False for the user's own data.

    The formulation `resolved` holds plain numbers, and `symbolic` the `symbols` in place of some
    of them. `written` is its primal, and `problem` the same with its loops as vectors.
    """

    def __init__(
        self,
        formulation: Formulation,
        partition: Partition,
        plane: int,
        reserved: Iterable[str],
        use_symbols: bool,
        is_sample: bool,
    ) -> None:
        self.is_sample = is_sample
        self.subproblem = subproblem = formulation.subproblems(partition)[plane]
        self.resolved = self.symbolic = formulation.bound_to(subproblem, plane)
        self.symbols: dict[str, cp.Parameter] = {}
        if use_symbols:
            self.symbolic, self.symbols = with_symbols(
                self.resolved, lambda x: all_roots(build_primal(x, subproblem))
            )
        self.written = build_primal(self.symbolic, subproblem)
        self.problem = vectorised(self.written)
        taken = [*reserved, *(each.name for each in entries(self.resolved))]
        self.names = names_for(self.problem, taken)
        self.translate = Translation(self.names)
        if isinstance(subproblem, Margin):
            positive = partition.sides[0][partition.labelled]
            self.translate.classes = {"positive": positive, "negative": ~positive}
        # For each number that differs in a variant of the primal, and for each cause of that.
        self._changes: dict[Node, dict[str | Formula, Change]] = defaultdict(dict)
        self.depends_on_size = False
        if is_sample:
            n_classes = len(partition.sides) if takes_all_classes(formulation) else 3
            rows = sample(formulation, partition.n_views, 1, n_classes)
            second = formulation.subproblems(rows)[plane]
            sizes = self._sizes(second)
            self.depends_on_size = not self._compare(self.symbolic, second, sizes, "the data")
        for entry in entries(self.resolved):
            if entry.number and entry.name not in self.symbols:
                symbol = self.names.constant(entry.name, np.array(entry.number), shared=True)
                changed = Input(symbol, entry.number, 0.93 * entry.number)
                other = entry.replaced(self.symbolic, changed.other)
                self._compare(other, subproblem, [changed], symbol)
        self._explain()

    @property
    def fixed(self) -> dict[str, object]:
        """The hyper-parameters whose values the derivation is for: with the user's data, all."""
        return {
            each.name: each.number or each.value
            for each in entries(self.resolved)
            if (each.name not in self.symbols or not self.is_sample) and self._reads(each)
        }

    def _reads(self, entry: HyperParameter) -> bool:
        """Whether the primal needs this value: a pair of Nones can be neither used nor tested."""
        other = entry.replaced(self.symbolic, np.array([None, None]))
        return not _same(_trees(other, self.subproblem.partition), roots(self.problem), {})

    def reads_ids(self) -> bool:
        """Whether fractions as row data change the terms, or empty a mask such as `task == 1`."""
        partition = self.subproblem.partition
        fractions = np.linspace(0.1, 0.9, len(partition.places))
        partition = replace(partition, row_data=dict.fromkeys(partition.row_data, fractions))
        for node, other in pairs(roots(self.problem), _trees(self.symbolic, partition) or []):
            if node is None or other is None or node.shape != other.shape:
                return True
            if type(node) is cp.Constant and uniform(other.value) not in (
                None,
                uniform(node.value),
            ):
                return True
        return False

    def _sizes(self, second: Subproblem) -> list[Input]:
        """A symbol for each count of rows or features, with its value here and in the `second`."""
        names = self.names
        others = _counts(second)
        inputs = []
        twin = self.subproblem.vectors[0].bias
        for key, size in _counts(self.subproblem).items():
            if not size:
                continue
            note = " is the number of ", *_what_is_counted(key, twin), "."
            symbol = names.constant(names.own(key, "count"), size, *note, shared=True)
            inputs.append(Input(symbol, size, others[key]))
            if key[0] == "d" and twin:
                inputs.append(Input((symbol + ONE) ** 1, size + 1, others[key] + 1))
        names.counts = {int(each.value): each.symbol for each in inputs}
        return inputs

    def _compare(
        self, variant: Formulation, data: Subproblem, inputs: list[Input], cause: str | Formula
    ) -> bool:
        """Record the numbers that change with the `inputs`, and say whether nothing else does.

        A primal that refuses the inputs shows no change, so its numbers are printed as they are.
        """
        paired = list(pairs(roots(self.problem), _trees(variant, data.partition) or [], _children))
        for node, other in paired:
            holds_number = isinstance(node, cp.sum_largest) or type(node) is cp.Constant
            if holds_number and _are_alike(node, other) and _differ(_value(node), _value(other)):
                self._changes[node][cause] = inputs, uniform(_value(other))
        return all(_are_alike(*pair) for pair in paired)

    def _explain(self) -> None:
        """Give a formula or a name to each number that changes."""
        translate = self.translate
        for node, changes in self._changes.items():
            note = " is what the primal computes from ", *listed(changes, " and "), "."
            if node.args or not is_named(node):
                number = uniform(_value(node))
                is_scalar = number is not None and all(x is not None for _, x in changes.values())
                found = monomial(number, changes.values()) if is_scalar else None
                value = number if is_scalar else _value(node)
                translate.meanings[node] = found or self.names.unnamed(value, *note)
            elif changes.keys() != {"the data"}:
                self.names.note(translate.name_of(node), *note)


def _children(node: Node) -> list[Node]:
    return [*node.args, node.M] if hasattr(node, "M") else node.args  # a Huber loss's threshold


def _are_alike(node: Node, other: Node) -> bool:
    return type(node) is type(other) and _settings(node) == _settings(other)


def _settings(node: Node) -> object:
    """The numbers in an index or an exponent, which are printed as they are."""
    if is_index(node):
        return [key for key in keys_of(node) if not np.ndim(key)]
    p = getattr(node, "p", None)
    return p.value if isinstance(p, cp.Constant) else None if isinstance(p, cp.Parameter) else p


def _value(node: Node) -> Matrix:
    return node.k if node.args else node.value


def _differ(value: Matrix, other: Matrix) -> bool:
    number = uniform(value)
    if number is not None:
        return number != uniform(other)
    return not np.array_equal(dense(value), dense(other))


# A number as a product of powers, such as 4/l^3, from how it changes with its inputs

POWERS = [Fraction(p, 2) for p in (2, -2, 4, -4, 1, -1, 6, -6, 3, -3, 8, -8)]


class Input(NamedTuple):
    """A count or a hyper-parameter, with its value in the primal and in a variant of it."""

    symbol: Formula
    value: float
    other: float


Change = tuple[Sequence[Input], Any]  # the inputs that were varied, and what the number became


def monomial(number: Any, others: Iterable[Change]) -> Formula | None:
    """The number as a constant times powers of the inputs, if that gives every other value."""
    found = ONE
    rest = number
    for inputs, other in others:
        powers = _powers(log(other / number), inputs) if number * other > 0 else ()
        if not powers:
            return None
        for each, power in powers:
            found = found * each.symbol**power
            rest = rest / each.value ** float(power)
    return found * rest


def _powers(growth: float, inputs: Sequence[Input]) -> Sequence[tuple[Input, Fraction]]:
    """Powers of one or two inputs whose product grows by the factor exp(growth), if any."""
    single = [(each, power) for power in POWERS for each in inputs]
    for chosen in chain(combinations(single, 1), combinations(single, 2)):
        if abs(sum(power * log(x.other / x.value) for x, power in chosen) - growth) < 1e-12:
            return chosen
    return ()
