"""Mutation testing of `verify`: change the built-in written duals, one place at a time.

Whether a mutant is another problem is decided without `verify`. It and the original dual are solved
by plain cvxpy, on other data and over a wider range of weights, and their values and planes are
compared. So a change of variables, such as -z for z, is no change.

    python tests/mutation.py [MODEL ...]
"""

import ast
import copy
import inspect
import sys
import textwrap
import warnings
from collections import Counter
from functools import cache

import cvxpy as cp
import numpy as np

from twinview import verify
from twinview.estimators import verification
from twinview.formulations import built_in
from twinview.language.formulation import fields, is_number
from twinview.language.samples import random_partition, sample_views

WRITTEN = {name: cls for name, cls in built_in().items() if "dual" in vars(cls)}
OPERATORS = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div],
    ast.Div: [ast.Mult],
    ast.GtE: [ast.LtE, ast.Eq],
    ast.LtE: [ast.GtE, ast.Eq],
    ast.Eq: [ast.LtE, ast.GtE],
    ast.RShift: [ast.LShift],
}
ALIKE = [
    {"A", "B", "J"},
    {"X", "Phi"},
    {"I", "laplacian"},
    {"weights", "own_weights", "y"},
    {"sum", "sum_squares", "norm1", "norm"},
    {"square", "abs"},
]
# The misprint of a wrong subscript, inside a loop.
FIRST = {
    "alpha": "alphas[0]",
    "delta": "deltas[0]",
    "flow": "flows[0]",
    "t": "ts[0]",
    "r": "radii[0]",
    "normal": "normals[0]",
    "cone": "cones[0]",
    "C": "self.C[0]",
}


def replacements(node, parameters):
    """The code that may stand in place of one node, or other nodes."""
    text = ast.unparse(node)
    if isinstance(node, ast.BinOp | ast.AugAssign):
        for operator in OPERATORS.get(type(node.op), []):
            yield type(node)(**vars(node) | {"op": operator()})
    if isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
    if isinstance(node, ast.AugAssign):
        yield ast.Pass()
    if isinstance(node, ast.UnaryOp):
        yield node.operand
    if isinstance(node, ast.Compare):
        for operator in OPERATORS.get(type(node.ops[0]), []):
            yield ast.Compare(node.left, [operator()], node.comparators)
    if isinstance(node, ast.List) and isinstance(node.ctx, ast.Load):
        for k in range(len(node.elts)):
            yield ast.List(node.elts[:k] + node.elts[k + 1 :], ast.Load())
    if isinstance(node, ast.Constant) and is_number(node.value):
        yield from map(repr, [2 * node.value, node.value / 2] if node.value else [0.1, -0.1])
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
        yield from (f"-{text}", f"2 * {text}", f"{text} / 2", "1")
        if text in FIRST:
            yield FIRST[text]
        if text in parameters:
            yield from sorted(parameters - {text})
            yield from (f"1 / {text}", f"{text} ** 2")
        for group in ALIKE:
            if getattr(node, "attr", None) in group:
                owner = ast.unparse(node.value)
                yield from (f"{owner}.{other}" for other in sorted(group - {node.attr}))


class Replace(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def mutants(cls):
    """A description and a syntax tree for each mutant of the class's `dual`."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(cls.dual)))
    parameters = {f"self.{each.name}" for each in fields(cls) if is_number(each.default)}
    for place, node in enumerate(ast.walk(tree)):
        if not isinstance(node, ast.expr | ast.AugAssign) or node.lineno == 1:
            continue
        for new in replacements(node, parameters):
            new = ast.parse(new, mode="eval").body if isinstance(new, str) else new
            where = f"{cls.__name__}.dual, line {node.lineno}, column {node.col_offset}"
            yield f"{where}: {ast.unparse(node)} -> {ast.unparse(new)}", (cls, tree, place, new)


def mutated(cls, tree, place, new):
    tree = copy.deepcopy(tree)
    tree = Replace(list(ast.walk(tree))[place], new).visit(tree)
    scope = dict(vars(sys.modules[cls.__module__]))
    exec(ast.unparse(ast.fix_missing_locations(tree)), scope)
    return type(cls.__name__, (cls,), {"dual": scope["dual"]})


def variants(cls):
    """Settings that between them reach every branch of the dual."""
    yield {}
    if flags := {each.name: not each.default for each in fields(cls) if each.default is True}:
        yield flags
    if cls.multi_view and not getattr(cls, "additive", False):
        yield {"C": (1.0, 1.0, 1.0)}
    if "C" in cls.may_be_infinite:
        yield {"C": np.inf}


def solution(cls, variant, seed):
    """The value and the planes of a dual, with its closed form. It raises if the code does."""
    rng, model = np.random.default_rng(seed), cls(**dict(variant))
    n_views, is_hard = sample_views(model), getattr(model, "hard", False)
    for field in fields(cls):
        if is_number(field.default) and not is_hard:
            size = n_views if model.unit_of(field) == "view" else None
            value = np.exp(rng.uniform(np.log(0.02), np.log(5), size)) + (field.name == "p")
            setattr(model, field.name, tuple(value) if size else float(value))
    kernel = "rbf" if seed % 2 else "linear"
    partition = random_partition(
        model, 100 + seed, n_views, kernel, 3 * is_hard + 0.6, (9, 8, 5, 3)
    )
    subproblem = model.subproblems(partition)[0]
    dual = model.bound_to(subproblem, 0).dual(subproblem)
    if not dual.problem.is_dcp():
        return np.array([np.nan])
    try:
        value = dual.problem.solve(cp.CLARABEL)
    except cp.SolverError:
        value = np.nan
    if not np.isfinite(value):
        return np.array([np.nan])
    for variable in subproblem.variables:
        variable.save_value(np.zeros(variable.shape))
    dual.recover()
    planes = np.hstack([x.value for x in subproblem.variables])
    if getattr(cls, "perpendicular", False):  # every multiple of v is the same plane
        planes = planes / planes[np.argmax(np.abs(planes))]
    return np.hstack([value, *dual.closed_form.values(), planes])


original_solution = cache(solution)


def has_changed(mutant, cls, variant):
    variant = tuple(variant.items())
    for seed in range(6):
        right, got = original_solution(cls, variant, seed), solution(mutant, variant, seed)
        assert np.isfinite(right).all()
        if not np.isclose(got[0], right[0], rtol=1e-5):
            return True
        if not np.linalg.norm(got[1:] - right[1:]) <= 1e-2 * np.linalg.norm(right[1:]):
            return True
    return False


def outcome(cls, tree, place, new):
    """What became of a mutant. It is in capitals if `verify` was wrong."""
    with warnings.catch_warnings(action="ignore"):
        mutant = mutated(cls, tree, place, new)
        try:
            changed = next((each for each in variants(cls) if has_changed(mutant, cls, each)), None)
        except AssertionError:
            raise
        except Exception:  # such as shapes that do not match
            return "invalid"
        if changed is None:
            return "equivalent" if verify(mutant(), seed=0).ok else "REFUSED"
        try:
            return "SURVIVED" if verify(mutant(**changed)).ok else "caught"
        except ValueError as error:
            if "overflow" not in str(error):
                raise
            return "invalid"  # it divides by a matrix that holds a zero


if __name__ == "__main__":
    total = Counter()
    verification.diagnose = lambda *_: []  # it takes most of the time, and follows the verdict
    for name in sys.argv[1:] or WRITTEN:
        counts = Counter()
        for description, mutation in mutants(WRITTEN[name]):
            try:
                result = outcome(*mutation)
            except Exception as error:
                result, description = "ERROR", f"{description}: {error!r}"
            counts[result] += 1
            if result.isupper():
                print(result, description, flush=True)
        print(name, dict(counts), flush=True)
        total += counts
    print("All", dict(total))
    sys.exit(any(result.isupper() for result in total))
