"""Recognise a number as a product of powers, such as 4/l^3, from how it changes with its inputs."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations
from math import log
from typing import Any, NamedTuple

from .formulas import ONE, Formula

POWERS = [Fraction(p, 2) for p in (2, -2, 4, -4, 1, -1, 6, -6, 3, -3, 8, -8)]


class Input(NamedTuple):
    """A count or a hyper-parameter, with its value in the primal and in a variant of it."""

    symbol: Formula
    value: float
    other: float


def monomial(number: float, others: Sequence[tuple[Sequence[Input], Any]]) -> Formula | None:
    """The number as a constant times powers of the inputs, if that gives every other value."""
    found, rest = ONE, number
    for inputs, other in others:
        powers = _powers(log(other / number), inputs) if number * other > 0 else ()
        if not powers:
            return None
        for each, power in powers:
            found, rest = found * each.symbol**power, rest / each.value ** float(power)
    return found * rest


def _powers(growth: float, inputs: Sequence[Input]) -> Sequence[tuple[Input, Fraction]]:
    """Powers of one or two inputs whose product grows by the factor exp(growth), if any."""
    single = [(each, power) for power in POWERS for each in inputs]
    rates = [float(power) * log(each.other / each.value) for each, power in single]
    for count in (1, 2):
        for chosen in combinations(range(len(single)), count):
            if abs(sum(rates[k] for k in chosen) - growth) < 1e-12:
                return [single[k] for k in chosen]
    return ()
