"""The outputs for a new example, and the model's `decision_rule`, called on symbols."""

import copy
from collections.abc import Sequence
from itertools import count
from typing import Any

import cvxpy as cp
import numpy as np

from ...analysis.affine import Role
from ...language.formulation import (
    Formulation,
    JointFormulation,
    TwinFormulation,
    TwinRegressionFormulation,
    fields,
    is_number,
    task_of,
)
from ...language.rules import FUNCTIONS, FittedPlane, Traced
from ...language.subproblems import Subproblem
from . import functions
from .formulas import ONE, SCALAR, ZERO, Call, Formula
from .kernels import named_after
from .statements import Phrase, Relation, Sentence, equation, related
from .writer import Writer

X = Formula.named("x")


def _at_x(name: str) -> Formula:
    return Formula.of(Call(SCALAR, "at x", (Formula.named(name),)))


def outputs(writer: Writer, subproblem: Subproblem) -> list[Relation]:
    """f(x) for each of the subproblem's vectors. A bias that the views share is left out."""
    found = []
    biases = {
        vector: b
        for plane in subproblem.planes
        if len(plane.biases) == len(plane.vectors)
        for vector, b in zip(*plane)
    }
    for variable, view, _ in subproblem.vectors:
        total = ZERO
        n_rows = subproblem.partition.geometry.spaces[view].n_rows
        ones = writer.names.ones(n_rows)
        own = {variable, biases.get(variable, variable)}
        parts = [x for x in writer.structure.unknowns if x.variable in own]
        for x in sorted(parts, key=lambda x: x.space is None):
            rows = ones if x.space is None else writer.new_rows(x, view)
            if x.role is Role.NORMAL_AND_BIAS:
                one = Formula.of(Call(ones.shape, "one", (ones,), shown=ONE))  # of a single x
                rows = functions.blocks([rows, one], [n_rows], [rows.shape[1], 1])
            total += rows * writer.symbol(x)
        name = named_after("f", variable.name())
        writer.names.shapes[name] = SCALAR
        found.append(equation(_at_x(name), total))
    return found


class _Tagged(float):
    """A float that marks a fitted value or a hyper-parameter, so that the printer can name it."""

    formula: Formula


def _tagged(number: float, formula: Formula) -> _Tagged:
    found = _Tagged(number)
    found.formula = formula
    return found


class _PrintedPlane(FittedPlane):
    @property
    def squared_distance(self) -> list[Traced]:
        k_xx = Formula.of(Call(SCALAR, "k(x, x)", ()))
        return [
            Traced("input", k_xx - (_formula(f) - _formula(b)) * 2 + functions.squared(_formula(w)))
            for f, b, w in zip(self.f, self.b, self.norm)
        ]


def decision_function(
    formulation: Formulation, subproblem: Subproblem, variables: Sequence[cp.Variable]
) -> list[Sentence | Phrase]:
    """The rule is traced with two sets of numbers, and printed only if the formulas agree."""
    try:
        first, second = (
            _traced(formulation, subproblem, variables, scale) for scale in (1.1, 0.93)
        )
    except Exception:  # it needs something that only a fit has, or a function without a formula
        first = []
        second = [ZERO]
    if first != second:
        return [f"{type(formulation).__name__}.decision_rule computes it from these outputs."]
    if isinstance(formulation, JointFormulation):
        return [(X, " goes to the class with the largest of these:"), *first]
    positive = related(first[0], ">", ZERO)
    if isinstance(formulation, TwinFormulation):
        return [
            (X, " goes to the class of ", Formula.named("A"), " if ", positive),
            ("A tilde marks the plane of ", Formula.named("B"), "."),
        ]
    if task_of(formulation) == "regression":
        twin = isinstance(formulation, TwinRegressionFormulation)
        return [
            ("The prediction for ", X, " is ", first[0]),
            *["A tilde marks the upper plane."] * twin,
        ]
    if task_of(formulation) == "novelty detection":
        return [(X, " is normal if ", related(first[0], ">=", ZERO))]
    return [(X, " goes to the positive class if ", positive)]


def _traced(
    formulation: Formulation, subproblem: Subproblem, variables: Sequence[cp.Variable], scale: float
) -> list[Formula]:
    """What the rule returns, if the fitted numbers are the powers of `scale`.

    Below 1 that reverses their order, and shrinks the hyper-parameters too.
    """
    powers = (scale**k for k in count(1))
    model = copy.copy(formulation)
    for field in fields(model):
        value = getattr(model, field.name)
        if is_number(value):
            setattr(model, field.name, _tagged(value * min(scale, 1), Formula.named(field.name)))
    twin = isinstance(formulation, TwinFormulation | TwinRegressionFormulation)
    shared = ZERO  # the bias of an additive model
    planes = []
    main = {x for plane in subproblem.planes for x in plane.vectors}
    for k, plane in enumerate(subproblem.planes * (1 + twin)):
        tilde = "~" * (twin and k == 1)
        names = [x.name() for x in plane.vectors]
        f, w, b = ([named_after(letter + tilde, name) for name in names] for letter in "fwb")
        further = {
            x.name(): Traced("input", _at_x(named_after("f" + tilde, x.name())))
            for x, *_ in subproblem.vectors
            if x not in main
        }
        norms: Any = [_tagged(next(powers), functions.norm(Formula.named(name))) for name in w]
        biases: Any = [_tagged(next(powers), Formula.named(name)) for name in b]
        if plane.biases and set(variables).isdisjoint(plane.biases):
            biases = [0.0] * len(names)
        elif 0 < len(plane.biases) < len(names):  # a rule finds it in the first view's output
            shared = Formula.named("b" + tilde)
            biases = [_tagged(biases[0], shared)] + [0.0] * (len(names) - 1)
        scalars = {
            x.name(): _tagged(next(powers), Formula.named(x.name() + tilde))
            for x in variables
            if not x.shape
        }
        masked = "present" in subproblem.usage.needs
        perpendicular = getattr(model, "perpendicular", False)
        outputs = [Traced("input", _at_x(name)) for name in f]
        outputs[0] = Traced("input", _at_x(f[0]) + shared)
        unknown: Any = [None] * len(names)  # only a fit has outputs on training rows
        planes.append(
            _PrintedPlane(
                outputs, norms, biases, unknown, unknown, perpendicular, masked, scalars | further
            )
        )
    result = model.decision_rule(planes)
    scores = result if isinstance(result, list | tuple) else [result]
    return [_formula(each) - shared + shared for each in scores]  # with the bias as the last term


def _formula(item: Traced | float) -> Formula:
    """Of a recorded step of a rule. It is only printed, since a new example has no value."""
    if not isinstance(item, Traced):
        return item.formula if isinstance(item, _Tagged) else Formula.number(float(item))
    name = item.function
    args = item.args
    if name == "input":
        return args[0] if isinstance(args[0], Formula) else _at_x(args[1])
    if isinstance(args[0], Traced) and args[0].function == "stack" and item.keywords == {"axis": 0}:
        args = args[0].args[0]
    elif (
        item.keywords.keys() - {"out"}
        or not isinstance(FUNCTIONS[name], np.ufunc)
        and name != "where"
    ):
        raise ValueError(f"{name} has no formula.")
    operands = list(map(_formula, args))
    match name, operands:
        case "add" | "sum", _:
            return sum(operands, ZERO)
        case "mean", _:
            return sum(operands, ZERO) * (1 / len(operands))
        case "subtract", [x, y]:
            return x - y
        case "negative", [x]:
            return -x
        case "multiply", [x, y]:
            return x.factor().collapsed() * y.factor()
        case "divide", [x, y]:
            return x.factor().collapsed() / y
        case "absolute", [x]:
            return functions.absolute(x)
    return functions.called(name, SCALAR, FUNCTIONS[name], *operands)
