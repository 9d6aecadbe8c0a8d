"""Terms and constraints that were written one at a time, as the vectors that they are.

    sum(pos(1 - y[i] * f[i]) for i in rows)    is    sum(pos(1 - multiply(y, f)))

Trees of one *pattern* differ only in their indices and their unnamed constants. A family of them is
stacked along a new first axis, from the leaves up. So a loop gives one block, with one vector of
multipliers, and every later step costs what it does for the vector.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..cvxpy_internals import (
    AddExpression,
    DivExpression,
    Elementwise,
    Equality,
    Inequality,
    MulExpression,
    NegExpression,
    Sum,
    multiply,
)
from ..geometry.kernels import dense
from .affine import Unsupported
from .epigraphs import exponent_of
from .trees import Node, is_index, is_named, keys_of, kind_of, label_of, roots, with_arguments

FEWEST = 6  # similar items that are joined; fewer were probably not written in a loop over rows
LONG = 30  # items, among which even two are joined, as groups of many sizes need
ENTRYWISE = Elementwise, AddExpression, NegExpression, multiply, DivExpression, Inequality, Equality
# The atoms that make one number of a group of entries, as functions of a table of groups.
REDUCTIONS: dict[str, Callable[..., cp.Expression]] = {
    "Sum": cp.sum,
    "max": cp.max,
    "norm_inf": cp.norm_inf,
    "norm1": lambda table, axis: cp.sum(cp.abs(table), axis),
}

Substitutes: TypeAlias = Mapping[cp.Variable, cp.Expression]  # what stands for some variables


def with_vector_variables(
    problem: cp.Problem, kept: Collection[int] = (), groups: bool = False
) -> tuple[cp.Problem, Substitutes]:
    """Joined, with one vector for a list of scalar variables, one per row; and the entry for each.

    The scalars of a list stand in like places of the constraints. `kept` has the ids of variables
    that must stay as they are.
    """
    places = defaultdict(list)
    for constraint in problem.constraints:
        variables = constraint.variables()
        vectors = [x.id for x in variables if x.shape]
        for k, x in enumerate(variables):
            places[x].append((k, *vectors))
    families = defaultdict(list)
    for x in sorted(places, key=lambda x: x.id):
        flags = {name for name, on in x.attributes.items() if on}
        if not x.shape and flags <= {"nonneg"} and x.id not in kept:
            families[_stem(x), x.is_nonneg(), *places[x]].append(x)
    entries: dict[cp.Variable, cp.Expression] = {}
    for alike in (each for each in families.values() if len(each) >= FEWEST):
        vector = cp.Variable(len(alike), _stem(alike[0]), nonneg=alike[0].is_nonneg())
        entries |= {x: vector[k] for k, x in enumerate(alike)}
    if entries:
        joined = Joiner(entries, groups).of(problem)
        if len(joined.constraints) < len(problem.constraints):
            return joined, entries
    return Joiner({}, groups).of(problem), {}


def _stem(x: cp.Variable) -> str | None:
    """q for q_3 or q[3], and None for a variable without a name."""
    stem = re.sub(r"_?\[?\d+\]?$", "", x.name())
    return None if stem in ("var", "") else stem


class Joiner:
    """Joins the loops of one problem, and visits each of its nodes once.

    Without `groups` it joins only loops over rows, since a table of indices has no printed form.
    """

    def __init__(self, substitutes: Substitutes, groups: bool) -> None:
        self.substitutes, self.groups = substitutes, groups
        self.summed, self.pattern = cache(self._summed), cache(self._pattern)
        self._numbers: dict[Hashable, int] = {}

    def of(self, problem: cp.Problem) -> cp.Problem:
        """The problem itself if it has no loop."""
        objective, *constraints = map(self.summed, roots(problem))
        constraints = self._joined(constraints, self._stacked)
        if objective is problem.objective.expr and constraints == problem.constraints:
            return problem
        return cp.Problem(type(problem.objective)(objective), constraints)

    def _summed(self, node: Node) -> Node:
        """The tree in which the similar terms of each long sum are the sum of a vector."""
        args = list(map(self.summed, node.args))
        if type(node) is AddExpression and node.shape in ((), (1,)):
            args = self._joined(args, lambda x: cp.sum(self._vector(x), keepdims=node.ndim > 0))
            if len(args) == 1 < len(node.args):
                return args[0].set_label(label_of(node))
        if kind_of(node) == "Hstack" and node.shape == (len(args),):
            joined = self._joined(args, self._vector)
            if len(joined) == 1:
                return joined[0]
        return self.substitutes.get(node, with_arguments(node, args))

    def _joined(self, items: list[Node], join: Callable[[list[Node]], Node]) -> list[Node]:
        """The items, with `join` applied to each large family of one pattern that allows it."""
        if len(items) < FEWEST and not any(map(is_index, items)):
            return items
        families = defaultdict(list)
        for item in items:
            families[self.pattern(item), label_of(item), item.is_dcp()].append(item)
        found, fewest = [], 2 if self.groups and len(items) > LONG else FEWEST
        for alike in families.values():
            # Python's sum(x) adds all the entries of x, however few they are.
            is_split = is_index(alike[0]) and 1 < len(alike) == alike[0].args[0].size
            with suppress(Unsupported):
                whole = join(alike) if is_split or len(alike) >= fewest else None
                # A vector of constants has no sign if theirs differ, and then hides the curvature.
                if whole is not None and (whole.is_dcp() or not alike[0].is_dcp()):
                    alike = [whole]
            found += alike
        return items if len(found) == len(items) else found

    def _pattern(self, node: Node, exact: bool = False) -> int:
        """A number for each pattern. If `exact`, indices and constants must be equal too."""
        key: Hashable
        if not node.args:
            key = id(node) if is_named(node) else (node.shape, exact and self._setting(node.value))
        elif not exact and self._is_entry(node):
            (whole,) = node.args
            key = node.shape, _row(node) is None, self.pattern(whole, True)
        else:
            data = [] if isinstance(node, cp.Constraint) else node.get_data() or []
            key = type(node), self._setting(data), *(self.pattern(arg, exact) for arg in node.args)
        return self._numbers.setdefault(key, len(self._numbers))

    def _setting(self, item: object) -> Hashable:
        if isinstance(item, cp.Expression):
            return self.pattern(item, True)
        if isinstance(item, tuple | list):
            return tuple(map(self._setting, item))
        if isinstance(item, np.ndarray):
            return item.dtype, item.tobytes()
        return id(item) if sparse.issparse(item) else repr(item)

    def _is_entry(self, node: Node) -> bool:
        return is_index(node) and (self.groups or _row(node) is not None)

    def _are_the_same(self, alike: Sequence[Node]) -> bool:
        return all(self.pattern(node, True) == self.pattern(alike[0], True) for node in alike)

    def _vector(self, alike: Sequence[Node]) -> cp.Expression:
        found = self._stacked(alike)
        return found if found.shape else cp.promote(found, (len(alike),))

    def _stacked(self, alike: Sequence[Node]) -> Node:
        """Scalars of one pattern as a vector, or as one scalar if they are the same.

        With `groups`, vectors become the rows of a matrix.
        """
        first, kind = alike[0], type(alike[0])
        is_scalar, is_constraint = first.shape in ((), (1,)), isinstance(first, cp.Constraint)
        if not (is_scalar or (self.groups and len(first.shape) == 1)):
            raise Unsupported
        if is_scalar and not is_constraint and self._are_the_same(alike):
            return first[0] if first.shape else first
        if not first.args or self._is_entry(first):
            found = self._gathered(alike)
            return found[:, 0] if is_scalar and found.ndim == 2 else found
        columns = list(zip(*(node.args for node in alike)))
        if kind is Sum and type(first.args[0]) is multiply:
            kind, columns = MulExpression, list(zip(*(node.args[0].args for node in alike)))
        if kind is MulExpression and is_scalar:
            is_dot = columns[0][0].ndim == columns[1][0].ndim
            for rows, common in (columns, columns[::-1])[: 1 + is_dot]:
                if common[0].ndim == 1 and self._are_the_same(common):
                    return self._gathered(rows) @ common[0]
        if kind_of(first) == "Promote" and self._are_the_same(alike):
            return cp.promote(first.args[0], (len(alike), first.size))
        if isinstance(first, ENTRYWISE) and all(
            x[0].size == first.size or (x[0].size == 1 and self._are_the_same(x)) for x in columns
        ):
            join = self._vector if is_scalar and not is_constraint else self._stacked
            sides = list(map(join, columns))
            return kind(*sides).set_label(first.label) if is_constraint else first.copy(sides)
        if kind_of(first) == "reshape" and is_scalar:  # as `hstack` makes of a scalar
            return self._stacked(columns[0])
        if kind_of(first) == "Hstack" and first.size == len(columns):
            return cp.vstack(list(map(self._vector, columns))).T
        if kind_of(first) in REDUCTIONS and len(columns) == 1 < first.args[0].size:
            return REDUCTIONS[kind_of(first)](self._stacked(columns[0]), axis=1)
        # The norms of groups of w stay apart, which is how the proximal route takes them.
        if exponent_of(first) == 2 and not first.args[0].is_affine():
            return cp.norm(self._stacked(columns[0]), axis=1)
        raise Unsupported

    def _gathered(self, alike: Sequence[cp.Expression]) -> cp.Expression:
        """Unnamed constants, or parts of one expression, one above the other."""
        first = alike[0]
        if not first.args and not is_named(first):
            values = np.array([dense(node.value) for node in alike])
            return cp.Constant(values[:, 0] if first.ndim == 2 else values)
        if not self._is_entry(first):
            raise Unsupported
        (whole,), rows = first.args, [row for row in map(_row, alike) if row is not None]
        if not rows:
            places = np.arange(whole.size).reshape(whole.shape, order="F")
            return cp.vec(whole, "F")[np.array([places[node.get_data()[-1]] for node in alike])]
        if rows != list(range(rows[0], rows[0] + len(rows))):
            return whole[np.array(rows)]
        if len(rows) == whole.shape[0]:
            return whole
        stop = rows[-1] + 1 - whole.shape[0]
        return whole[rows[0] or None : None if not stop else -1 if stop == -1 else rows[-1] + 1]


def _row(node: cp.Expression) -> int | None:
    """i, for x[i], X[i], X[i, :] or X[i : i + 1]."""
    key, *others = keys_of(node)
    if not all(isinstance(each, slice) and each == slice(None) for each in others):
        return None
    if isinstance(key, slice) and node.shape[0] == 1 and key.step is None:
        key = key.start or 0
    return int(key) % node.args[0].shape[0] if isinstance(key, int | np.integer) else None
