"""Constraints and terms that were written one row at a time, as the vectors that they are."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import cvxpy as cp
import numpy as np

from ..analysis.affine import Unsupported
from ..analysis.trees import (
    Node,
    is_index,
    is_named,
    label_of,
    nodes,
    rewritten,
    rewritten_problem,
    roots,
    with_arguments,
)
from ..cvxpy_internals import (
    AddExpression,
    DivExpression,
    Elementwise,
    Equality,
    Inequality,
    MulExpression,
    NegExpression,
    PartialProblem,
    Sum,
    multiply,
)
from ..errors import SolveError
from ..geometry.kernels import dense

FEWEST = 6  # similar items that are joined; fewer were probably not written in a loop over rows
Item = TypeVar("Item", cp.Expression, cp.Constraint)


def vectorised(problem: cp.Problem) -> cp.Problem:
    """The same problem in the same variables, and in those of its inner problems."""
    problem = _without_inner_problems(problem)
    objective = type(problem.objective)(_summed(problem.objective.expr))
    constraints = [_summed(each) for each in _joined(problem.constraints, _constraint)]
    return cp.Problem(objective, constraints)


def with_vector_variables(
    problem: cp.Problem,
) -> tuple[cp.Problem, dict[cp.Variable, cp.Expression]]:
    """With one vector for a list of scalar variables, one per row; and the entry for each."""
    problem = _without_inner_problems(problem)
    families: dict[Hashable, list[cp.Variable]] = {}
    for x in sorted(problem.variables(), key=lambda x: x.id):
        flags = {name for name, on in x.attributes.items() if on is not None and on is not False}
        if not x.shape and flags <= {"nonneg"}:
            families.setdefault((_stem(x), x.is_nonneg()), []).append(x)
    entries: dict[cp.Variable, cp.Expression] = {}
    for alike in (each for each in families.values() if len(each) >= FEWEST):
        vector = cp.Variable(len(alike), _stem(alike[0]), nonneg=alike[0].is_nonneg())
        entries |= {x: vector[k] for k, x in enumerate(alike)}
    if entries:
        joined = vectorised(rewritten_problem(problem, entries.get))
        if len(joined.constraints) < len(problem.constraints):
            return joined, entries
    return vectorised(problem), {}


def _without_inner_problems(problem: cp.Problem) -> cp.Problem:
    """Each `partial_optimize` becomes its objective, and its constraints join the others."""
    if not any(isinstance(node, PartialProblem) for node in nodes(roots(problem))):
        return problem
    if not problem.is_dcp():  # only then do the inner and the outer optimisation agree
        raise SolveError("A problem with partial_optimize must be convex by cvxpy's DCP rules.")
    done: dict[int, Node] = {}
    inner: list[cp.Constraint] = []

    def opened(node: Node) -> Node | None:
        if not isinstance(node, PartialProblem):
            return None
        objective, *constraints = (rewritten(root, opened, done) for root in roots(node.args[0]))
        inner.extend(constraints)
        return objective

    objective, *outer = (rewritten(root, opened, done) for root in roots(problem))
    return cp.Problem(type(problem.objective)(objective), outer + inner)


def _stem(x: cp.Variable) -> str | None:
    """q for q_3 or q[3], and None for a variable without a name."""
    stem = re.sub(r"_?\[?\d+\]?$", "", x.name())
    return None if stem in ("var", "") else stem


def _summed(node: Node) -> Node:
    """The tree in which the similar terms of each long sum are the sum of a vector."""
    args = [_summed(arg) for arg in node.args]
    if type(node) is AddExpression and node.size == 1:
        args = _joined(args, lambda alike: cp.sum(_vector(alike)))
        if len(args) == 1 < len(node.args):
            return args[0].set_label(label_of(node))
    return with_arguments(node, args)


def _joined(items: Sequence[Item], join: Callable[[list[Item]], Item]) -> list[Item]:
    if len(items) < FEWEST:
        return list(items)
    families: dict[Hashable, list[Item]] = {}
    for item in items:
        families.setdefault((_pattern(item), label_of(item)), []).append(item)
    found = []
    for alike in families.values():
        try:
            found += [join(alike)] if len(alike) >= FEWEST else alike
        except Unsupported:
            found += alike
    return found


def _row(node: cp.Expression) -> int | None:
    """i, for x[i], X[i], X[i, :] or X[i : i + 1]."""
    key = node.get_data()[-1] if is_index(node) else None
    if isinstance(key, tuple) and all(isinstance(k, slice) and k == slice(None) for k in key[1:]):
        key = key[0]
    if isinstance(key, slice) and node.shape[0] == 1 and key.step is None:
        key = key.start or 0
    return int(key) % node.args[0].shape[0] if isinstance(key, int | np.integer) else None


def _pattern(node: Node, exact: bool = False) -> Hashable:
    """Equal for trees that differ only in rows and unnamed constants; if `exact`, in nothing."""
    if not node.args:
        if is_named(node):
            return id(node)
        return node.shape, exact and _bytes(node)
    if not exact and _row(node) is not None:
        (whole,) = node.args
        return "row", node.shape, _pattern(whole, exact=True) if whole.args else id(whole)
    data = [] if isinstance(node, cp.Constraint) else node.get_data() or []
    return (
        type(node).__name__,
        tuple(map(_setting, data)),
        *(_pattern(arg, exact) for arg in node.args),
    )


def _setting(item: object) -> Hashable:
    if isinstance(item, cp.Expression):
        return _pattern(item, exact=True)
    if isinstance(item, tuple | list):
        return tuple(map(_setting, item))
    return (item.dtype, item.tobytes()) if isinstance(item, np.ndarray) else repr(item)


def _bytes(constant: cp.Constant) -> Hashable:
    value = constant.value
    return value.tobytes() if isinstance(value, np.ndarray | np.generic) else id(constant)


def _are_the_same(alike: Sequence[cp.Expression]) -> bool:
    if all(node is alike[0] for node in alike):
        return True
    first = _pattern(alike[0], exact=True)
    return all(_pattern(node, exact=True) == first for node in alike[1:])


def _constraint(alike: list[cp.Constraint]) -> cp.Constraint:
    first = alike[0]
    if type(first) not in (Inequality, Equality):
        raise Unsupported
    sides = [_stacked([each.args[k] for each in alike]) for k in range(2)]
    return type(first)(*sides).set_label(first.label)


def _vector(alike: Sequence[cp.Expression]) -> cp.Expression:
    found = _stacked(alike)
    return found if found.shape else cp.promote(found, (len(alike),))


def _stacked(alike: Sequence[cp.Expression]) -> cp.Expression:
    """Scalars of one pattern as a vector; or as one scalar, if they are the same."""
    first, kind = alike[0], type(alike[0])
    if first.shape not in ((), (1,)):
        raise Unsupported
    if _are_the_same(alike):
        return first[0] if first.shape else first
    if not first.args or _row(first) is not None:
        found = _gathered(alike)
        return found if found.ndim == 1 else found[:, 0]
    columns = list(zip(*(node.args for node in alike)))
    if kind is Sum and type(first.args[0]) is multiply:
        kind, columns = MulExpression, list(zip(*(node.args[0].args for node in alike)))
    if kind is MulExpression and columns[0][0].ndim == 2 and _are_the_same(columns[1]):
        if columns[1][0].ndim == 1:
            return _gathered(columns[0]) @ columns[1][0]
    elif kind is MulExpression and all(column[0].ndim == 1 for column in columns):
        for rows, common in (columns, columns[::-1]):
            if _are_the_same(common) and rows[0].shape == common[0].shape:
                return _gathered(rows) @ common[0]
    if kind is AddExpression:
        return AddExpression([_vector(column) for column in columns])
    if kind in (multiply, DivExpression, NegExpression) or isinstance(first, Elementwise):
        return first.copy([_vector(column) for column in columns])
    raise Unsupported


def _gathered(alike: Sequence[cp.Expression]) -> cp.Expression:
    """Unnamed constants, or rows of one expression, one above the other."""
    if not alike[0].args and not is_named(alike[0]):
        values = np.array([dense(node.value) for node in alike])
        return cp.Constant(values[:, 0] if alike[0].ndim == 2 else values)
    rows = [row for row in map(_row, alike) if row is not None]
    if len(rows) < len(alike):
        raise Unsupported
    whole = alike[0].args[0]
    if rows != list(range(rows[0], rows[0] + len(rows))):
        return whole[np.array(rows)]
    if len(rows) == whole.shape[0]:
        return whole
    stop = rows[-1] + 1 - whole.shape[0]
    return whole[rows[0] or None : None if not stop else -1 if stop == -1 else rows[-1] + 1]
