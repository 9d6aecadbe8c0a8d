"""Where the plain numbers of a primal come from, found by building it again with other inputs."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations
from math import log
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ..analysis.trees import (
    Node,
    is_index,
    is_named,
    pairs,
    roots,
)
from ..geometry.kernels import Matrix, dense
from .printing.formulas import ONE, Formula
from .printing.statements import listed
from .printing.translation import Translation, uniform

POWERS = [Fraction(p, 2) for p in (2, -2, 4, -4, 1, -1, 6, -6, 3, -3, 8, -8)]


class Input(NamedTuple):
    """A count or a hyper-parameter, with its value in the primal and in a variant of it."""

    symbol: Formula
    value: float
    other: float


class Variant(NamedTuple):
    """The primal, built with other `inputs`. `cause` names them: in words, or as a symbol."""

    problem: cp.Problem
    inputs: tuple[Input, ...]
    cause: str | Formula


def explain(problem: cp.Problem, variants: Sequence[Variant], translate: Translation) -> None:
    """Give a formula or a name to each number of the problem that differs in a variant."""
    changes: dict[Node, dict[Variant, Matrix]] = {}
    for variant in variants:
        for node, other in _paired(problem, variant):
            holds_number = isinstance(node, cp.sum_largest) or type(node) is cp.Constant
            if holds_number and _are_alike(node, other) and _differ(_value(node), _value(other)):
                changes.setdefault(node, {})[variant] = _value(other)
    names = translate.names
    for node, others in changes.items():
        causes = [variant.cause for variant in others]
        note = " is what the primal computes from ", *listed(causes, " and "), "."
        if not node.args and is_named(node):
            if not all(isinstance(cause, str) for cause in causes):
                names.note(translate.name_of(node), *note)
            continue
        value, found = _value(node), None
        number, numbers = uniform(value), [(variant, uniform(x)) for variant, x in others.items()]
        if number is not None and all(x is not None for _, x in numbers):
            value, found = number, _monomial(number, numbers)
        if not found:
            name = names.name_of_array(value)
            names.note(name, *note)
            found = names.constant(name, value)
        translate.meanings[node] = found


def has_same_shape(problem: cp.Problem, variant: Variant) -> bool:
    """Whether the two trees differ only in their constants."""
    return all(_are_alike(*pair) for pair in _paired(problem, variant))


def _monomial(number: float, others: list[tuple[Variant, Any]]) -> Formula | None:
    """The number as a constant times powers of the inputs, if that gives every other value."""
    found, rest = ONE, number
    for variant, other in others:
        powers = _powers(log(other / number), variant.inputs) if number * other > 0 else ()
        if not powers:
            return None
        for each, power in powers:
            found, rest = found * each.symbol**power, rest / each.value ** float(power)
    return found * rest


def _powers(growth: float, inputs: Sequence[Input]) -> Sequence[tuple[Input, Fraction]]:
    single = [(each, power) for power in POWERS for each in inputs]
    rates = [float(power) * log(each.other / each.value) for each, power in single]
    for count in (1, 2):
        for chosen in combinations(range(len(single)), count):
            if abs(sum(rates[k] for k in chosen) - growth) < 1e-12:
                return [single[k] for k in chosen]
    return ()


def _paired(problem: cp.Problem, variant: Variant) -> Iterator[tuple[Node, Node]]:
    return pairs(roots(problem), roots(variant.problem), _children)


def _children(node: Node) -> list[Node]:
    return [*node.args, node.M] if hasattr(node, "M") else node.args  # a Huber loss's threshold


def _are_alike(node: Node, other: Node) -> bool:
    return type(node) is type(other) and _settings(node) == _settings(other)


def _settings(node: Node) -> object:
    """The numbers in an index or an exponent, which are printed as they are."""
    if is_index(node):
        key = node.get_data()[-1]
        keys = key if isinstance(key, tuple) else (key,)
        return [each for each in keys if isinstance(each, slice) or not np.ndim(each)]
    p = getattr(node, "p", None)
    return p.value if isinstance(p, cp.Constant) else None if isinstance(p, cp.Parameter) else p


def _value(node: Node) -> Matrix:
    return node.k if node.args else node.value


def _differ(value: Matrix, other: Matrix) -> bool:
    number = uniform(value)
    if number is not None:
        return number != uniform(other)
    return np.shape(value) != np.shape(other) or not np.array_equal(dense(value), dense(other))
