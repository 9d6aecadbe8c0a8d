"""The plain text, read as a person reads it, has the value of the formula that printed it."""

import re
from functools import reduce

import numpy as np
import pytest
from derivations import printed_of, with_steps
from support import BUILT_IN, WITH_KERNEL_WEIGHTS

from twinview.derivation.printing.notation import Notation
from twinview.derivation.working import of_formulation
from twinview.language.samples import random_partition, sample_views

NAME = r"[^\W\d_⁰-⁹¹²³₀-₉½]+(?:_[A-Za-z0-9]+(?:,\d)?)?"
FUNCTIONS = {"log": np.log, "exp": np.exp}


class Ones:
    """1, as a number, or as a column or row of whatever length fits."""

    def __init__(self, transposed=False):
        self.transposed = transposed


def plain(x):
    return np.ones((1, 1)) if isinstance(x, Ones) else x


def product(a, b):
    if isinstance(a, Ones):
        return b.sum(axis=0, keepdims=True) if a.transposed else b
    if isinstance(b, Ones):
        return a if a.size == 1 else a.sum(axis=1, keepdims=True)
    return a * b if 1 in (a.size, b.size) else a @ b


class Reading:
    """A recursive-descent reader. A space is a matrix product, and binds less than ∘ and /."""

    def __init__(self, text, values, identity):
        self.text, self.values, self.identity = text, values, identity

    def take(self, pattern):
        if found := re.match(pattern, self.text):
            self.text = self.text[found.end() :]
            return found[0]
        return None

    def total(self):
        found = -plain(self.term()) if self.take("-") else plain(self.term())
        while sign := self.take(" [-+] "):
            found = found + plain(self.term()) * (1 if "+" in sign else -1)
        return found

    def term(self):
        factors = [self.entrywise()]
        while self.take(" (?![-+] )"):
            factor, before = self.entrywise(), factors[-1]
            sums = isinstance(factor, Ones) and not factor.transposed and np.size(before) > 1
            factors[-1:] = [product(before, factor)] if sums else [before, factor]
        return reduce(lambda right, left: product(left, right), reversed(factors))

    def entrywise(self):
        found = self.marked()
        while sign := self.take("[∘/]"):
            found = plain(found) * plain(self.marked()) ** (1 if sign == "∘" else -1)
        return found

    def marked(self):
        x = self.primary()
        while mark := self.take("⁻¹|['²⁺₊]"):
            if mark == "'":
                x = Ones(transposed=True) if isinstance(x, Ones) else x.T
            elif mark == "⁻¹":
                x = 1 / x if x.shape[1] == 1 else np.linalg.inv(x)
            else:
                x = {"²": np.square, "⁺": np.linalg.pinv, "₊": lambda t: t.clip(0)}[mark](x)
        return x

    def listed(self, separator, end):
        found = [self.total()]
        while self.take(separator):
            found.append(self.total())
        assert self.take(end), self.text
        return found

    def primary(self):
        if number := self.take(r"\d+|½"):
            return (
                Ones()
                if number == "1"
                else np.array([[0.5 if number == "½" else int(number)]], float)
            )
        if self.take("√"):
            return np.sqrt(self.primary())
        if self.take(r"\("):
            return np.vstack(self.listed("; ", r"\)"))
        if self.take(r"\["):
            first, ones = self.listed(", ", r"\]")
            return np.hstack([first, ones * np.ones((len(first), 1))])
        if self.take("‖"):
            (x,), p = self.listed("; ", "‖"), self.take("[₁₄]")
            return np.array([[np.linalg.norm(x.ravel(), {"₁": 1, "₄": 4, None: 2}[p])]])
        name = self.take(r"K(_\d)?\([^)]*\)") or self.take(NAME)
        if name in FUNCTIONS:
            return FUNCTIONS[name](self.primary())
        return self.identity if name == "I" else self.values[name]


@pytest.mark.parametrize("kernel", [False, True], ids=["plain", "kernel"])
@pytest.mark.parametrize(
    "name", [name for name in BUILT_IN if name not in ("GEPSVM", *WITH_KERNEL_WEIGHTS)]
)
def test_the_text_of_the_dual_and_the_lagrangian_reads_as_it_evaluates(name, kernel):
    model = BUILT_IN[name]()
    shown = printed_of(with_steps(model, kernel))
    partition = random_partition(model, 3, sample_views(model), "rbf", rows=(5, 7, 4, 3))
    names = of_formulation(model, partition, 0, steps=True, kernel=kernel).names
    scope, rng, notation = shown.names.scope(names), np.random.default_rng(0), Notation()
    for key, shape in names.shapes.items():  # any point will do, inside the logarithms' domain
        if key not in scope.values and key not in scope.definitions:
            scope.values[key] = rng.uniform(0.01, 0.1, shape)
    values = {key: each.value(scope) for key, each in scope.definitions.items()}
    values |= {key: scope.values[key] for key in names.shapes if key not in values}
    values = {
        key if "(" in key else notation.symbol(key): np.array(
            x.toarray() if hasattr(x, "toarray") else x, float
        ).reshape(names.shapes[key])
        for key, x in values.items()
    }
    dual, steps = shown.derivation.dual, shown.steps
    relations = dual.constraints + dual.definitions + steps.primal.constraints + steps.slackness
    formulas = [dual.objective, steps.lagrangian, *(f for each in relations for f in each.sides)]
    formulas += [each.sides[1] for each in steps.stationarity]
    for formula in formulas:
        text, expected = formula.show(notation), formula.value(scope)
        if re.search(r"diag\(|_\(4/3\)|; S_", text):  # beyond this reader
            continue
        reading = Reading(text, values, np.eye(len(expected)))
        assert np.allclose(reading.total(), expected, rtol=1e-6), text
        assert not reading.text, text
