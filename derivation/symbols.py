"""Named cvxpy parameters in place of hyper-parameters, where that leaves the problem the same."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ..analysis.constraints import declared
from ..analysis.trees import Node, roots
from ..cvxpy_internals import AddExpression, MulExpression, multiply
from ..geometry.kernels import Matrix, dense
from ..language.base import Formulation
from ..language.parameters import fields, is_number, is_sequence, is_weight
from ..language.subproblems import Subproblem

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
    """A hyper-parameter, or the value at one `position` of a hyper-parameter that has several."""

    field: str
    position: int | None
    value: object
    is_weight: bool

    @property
    def name(self) -> str:
        return self.field if self.position is None else f"{self.field}_{self.position + 1}"

    @property
    def number(self) -> float | None:
        """The value, if it can vary and stay positive. Zero, infinity and counts cannot."""
        if not is_number(self.value) or not isinstance(self.value, float) and not self.is_weight:
            return None
        number = float(np.asarray(self.value))
        return number if 0 < number < np.inf else None

    def replaced(self, resolved: Formulation, value: float | cp.Parameter) -> Formulation:
        other, k = copy.copy(resolved), self.position
        whole = () if k is None else getattr(resolved, self.field)
        setattr(other, self.field, value if k is None else (*whole[:k], value, *whole[k + 1 :]))
        return other


def entries(resolved: Formulation) -> Iterator[HyperParameter]:
    for field in fields(resolved):
        value = getattr(resolved, field.name)
        weight = is_weight(field) or field.type in (float, "float") or type(field.default) is float
        for k, each in enumerate(value) if is_sequence(value) else [(None, value)]:
            yield HyperParameter(field.name, k, each, weight)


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
    symbolic, symbols, expected = resolved, {}, build(resolved)
    for entry in entries(resolved):
        number = entry.number
        if number is None:
            continue
        symbol = PositiveParameter(name=entry.name, pos=True, value=number)
        trial = entry.replaced(symbolic, symbol)
        trees = _attempt(build, trial)
        agrees = trees is not None and _same(trees, expected, {})
        others = {0.031 * number, 0.93 * number, 73 * number, 1.0} - {number}
        for other in others if general and agrees else ():
            numeric = _attempt(build, entry.replaced(resolved, other))
            symbol.value = other
            # The code may refuse a value as out of its range. Then there is nothing to compare.
            if numeric and not _same(trees, numeric, {}):
                agrees = False
                break
        if agrees:
            symbol.value = number
            symbolic, symbols[entry.name] = trial, symbol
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
        return mine is theirs or _close(mine.value, theirs.value)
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


def _close(mine: Matrix, theirs: Matrix) -> bool:
    return np.allclose(dense(mine), dense(theirs), rtol=1e-12, atol=0)
