"""A weighted sum of a linear atom's entries, as weighted sums of its arguments' entries."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import AddExpression, Elementwise, MulExpression, Promote, Sum
from .affine import Affine, Unsupported
from .losses.coefficients import ONE, Coefficient, coefficient_of
from .reader import constant_factor, linear, origins
from .trees import is_index
from .unknowns import Unknown

Summand = tuple[Coefficient, cp.Expression]


def summands(weight: Coefficient, term: cp.Expression) -> list[Summand] | None:
    """None if the term is not linear in its arguments."""
    kind, args = type(term), term.args
    scaled = constant_factor(term)
    if scaled:
        weight, args = weight * scaled[0], [scaled[1]]
    elif kind is Sum and term.size == 1:
        return [(weight, args[0])]
    elif kind is MulExpression and term.size == 1 and any(a.is_constant() for a in args):
        constant, varying = args if args[0].is_constant() else args[::-1]
        return [(weight * coefficient_of(constant), varying)]
    elif is_index(term) and _is_elementwise(args[0]):  # f(t)[i] is f(t[i])
        entries = [term.copy([arg]) if arg.shape else arg for arg in args[0].args]
        return [(weight, args[0].copy(entries))]
    elif kind not in (AddExpression, Promote) or any(a.size not in (1, term.size) for a in args):
        return _by_adjoint(weight, term)
    if kind is AddExpression and term.size == 1:
        args = rejoined(args)
    return [(weight if a.size == term.size else weight.dot(ONE, term.size), a) for a in args]


def split_sum(
    weight: Coefficient, term: cp.Expression, is_whole: Callable[[cp.Expression], bool]
) -> Iterator[Summand]:
    """`summands` again and again, down to the terms that are whole or that are no sums."""
    inner = None if is_whole(term) else summands(weight, term)
    if inner is None:
        yield weight, term
    for each in inner or ():
        yield from split_sum(*each, is_whole)


def _is_elementwise(atom: cp.Expression) -> bool:
    return isinstance(atom, Elementwise) and all(a.shape in ((), atom.shape) for a in atom.args)


def rejoined(addends: list[cp.Expression]) -> list[cp.Expression]:
    """Python's `sum(x)` adds x[0], x[1] and so on: make that one sum again."""
    entries: dict[int, list[cp.Expression]] = defaultdict(list)
    for each in addends:
        entries[id(each.args[0] if is_index(each) else each)].append(each)
    found = []
    for same in entries.values():
        if len(same) > 1 and all(map(is_index, same)):
            whole = same[0].args[0]
            if sorted(origins(each).item() for each in same) == list(range(whole.size)):
                same = [cp.sum(whole)]
        found += same
    return found


def _by_adjoint(weight: Coefficient, term: cp.Expression) -> list[Summand] | None:
    stand_ins: dict[Unknown, cp.Expression] = {}

    def stand_in(arg: cp.Expression, _: Coefficient) -> Affine:
        unknown = Unknown("", arg.size)
        stand_ins[unknown] = arg
        return Affine.of(unknown)

    try:
        found = linear(term, stand_in)
    except Unsupported:
        return None
    weights = np.zeros(term.size) + weight.value
    pulled = []
    if np.any(found.offset.value):
        pulled.append((weight.dot(found.offset, term.size), cp.Constant(1)))
    for part in found.parts:
        vector, inner = part.transposed_times(weights), stand_ins[part.unknown]
        if weight.is_scalar and np.all(vector == weight.value):
            pulled.append((weight, inner))
        elif vector.any():
            scaled = (part.scale * weight).as_vector(term.size)
            formula = scaled if part.matrix is None else part.matrix.T @ scaled
            value = vector.item() if inner.size == 1 else vector
            pulled.append((formula.with_value(value), inner))
    return pulled
