"""Ask about the nodes of a cvxpy tree, list, pair and rewrite them, and name them in messages.

They know nothing of views or losses. A node may occur in several places. It is hashed by identity,
so it serves as a key of a set or a dict, though `==` builds a constraint.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import zip_longest
from operator import attrgetter
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import PartialProblem, indicator

Node: TypeAlias = cp.Expression | cp.Constraint
# What a node is to become, or None if only its arguments are to be rewritten.
Replacement: TypeAlias = Callable[[Node], Node | None]
Children: TypeAlias = Callable[[Node], Sequence[Node]]
NOTHING = cp.Constant(0.0)  # the value of an indicator whose constraints are met


# --- One node ---


def kind_of(node: Node) -> str:
    """The name of the node's class, which is the same for an exact and an approximated power."""
    return type(node).__name__.removesuffix("Approx")


def label_of(node: Node | None) -> str | None:
    """Some of cvxpy's nodes, such as a support function, lack the attribute."""
    return getattr(node, "label", None)


def is_named(leaf: cp.Expression) -> bool:
    """Whether it is a variable, a parameter, or a constant that was given a name."""
    # cvxpy has no public way to ask whether a constant has a name.
    return not isinstance(leaf, cp.Constant) or bool(leaf._name)


def is_index(node: Node) -> bool:
    """Whether it is x[key]. The key is the last item of `node.get_data()`."""
    return kind_of(node) in ("index", "special_index")


def keys_of(index: Node) -> tuple:
    """What stands between the commas of x[key]."""
    key = index.get_data()[-1]
    return key if isinstance(key, tuple) else (key,)


def before_broadcast(node: cp.Expression) -> cp.Expression:
    """The expression that cvxpy repeated to give it the shape of another, or else the node."""
    while kind_of(node) in ("Promote", "broadcast_to"):
        node = node.args[0]
    return node


def spreads_only_scalars(node: cp.Expression) -> bool:
    """Whether each argument is one number, or has as many entries as the node."""
    return {arg.size for arg in node.args} <= {1, node.size}


def with_constraints(node: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]] | None:
    """A term that holds constraints, as its value where they are met, and those constraints."""
    if type(node) is indicator:
        return NOTHING, list(node.args)
    if type(node) is PartialProblem:
        return node.args[0].objective.expr, node.args[0].constraints
    return None


# --- Whole trees ---


def roots(problem: cp.Problem) -> list[Node]:
    """The objective's expression, and then the constraints."""
    return [problem.objective.expr, *problem.constraints]


def nodes(tops: Iterable[Node], children: Children = attrgetter("args")) -> Iterator[Node]:
    """Every node of these trees once: a node before its children, and the last tree first."""
    seen, waiting = set(), list(tops)
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            yield node
            waiting += children(node)


def pairs(
    mine: Sequence[Node], theirs: Sequence[Node], children: Children = attrgetter("args")
) -> Iterator[tuple[Node | None, Node | None]]:
    """The nodes of two lists of trees side by side, each pair before its children.

    A node that has no partner is paired with None. Only nodes of one class are opened.
    """
    for node, other in zip_longest(mine, theirs):
        yield node, other
        if type(node) is type(other):
            yield from pairs(children(node), children(other), children)


def with_arguments(node: Node, args: Sequence[Node]) -> Node:
    """A copy with these arguments and the same label, or the node itself if they are its own."""
    if list(map(id, args)) == list(map(id, node.args)):
        return node
    return node.copy(list(args)).set_label(label_of(node))


def rewriter(replacement: Replacement) -> Callable[[Node], Node]:
    """A function that gives a tree with some nodes replaced, and does not copy the rest.

    `replacement` is asked once for each node, from the top down, and its answer is not searched.
    So what was shared stays shared, within a tree and between trees.
    """

    @cache
    def rewritten(node: Node) -> Node:
        new = replacement(node)
        return with_arguments(node, list(map(rewritten, node.args))) if new is None else new

    return rewritten


def rewritten_problem(problem: cp.Problem, replacement: Replacement) -> cp.Problem:
    """With the nodes replaced in the objective and in every constraint."""
    objective, *constraints = map(rewriter(replacement), roots(problem))
    return cp.Problem(type(problem.objective)(objective), constraints)


# --- Messages ---

# The operator of each kind of node, and how tightly it binds.
OPERATORS = {
    "Inequality": ("<=", 0),
    "Equality": ("==", 0),
    "AddExpression": ("+", 1),
    "multiply": ("*", 2),
    "MulExpression": ("@", 2),
    "DivExpression": ("/", 2),
}
FUNCTIONS = {"Pnorm": "norm", "HuberAtom": "huber", "QuadForm": "quad_form"}


def describe(culprit: Node) -> str:
    """A phrase such as "the term pos(1 - y * f)", spelt much as it was typed."""
    if isinstance(culprit, cp.Variable):
        return f"the variable {culprit.name()}"
    return f"the {'constraint' if isinstance(culprit, cp.Constraint) else 'term'} {_text(culprit)}"


def _text(node: Node, outer: int = 0) -> str:
    """In brackets if its operator binds less tightly than `outer`."""
    kind, args = kind_of(node), node.args
    if not args:
        if is_named(node):
            return node.name()
        return "[...]" if node.size != 1 else f"{node.value.sum():.4g}"
    if kind in ("Promote", "broadcast_to", "conj") or kind.endswith("_wrap"):
        return _text(args[0], outer)
    if kind in OPERATORS:
        sign, level = OPERATORS[kind]
        if sign == "<=" and args[0].is_constant():
            sign, args = ">=", args[::-1]
        parts = [_text(args[0], level), *(_text(x, level + (sign == "/")) for x in args[1:])]
        text = f" {sign} ".join(parts).replace("+ -", "- ")
        return f"({text})" if level < outer else text
    if kind == "NegExpression":
        return "-" + _text(args[0], 2)
    if kind == "transpose":
        return _text(args[0], 3) + ".T"
    if is_index(node):
        key = ", ".join(map(key_text, keys_of(node)))
        return _text(args[0], 3) + f"[{key}]"
    parts = [_text(arg) for arg in args]
    if kind == "quad_over_lin" and parts[1] == "1":
        return f"sum_squares({parts[0]})"
    if kind == "Power":
        parts.append(_text(node.p))
    elif kind == "Pnorm" and node.p != 2:
        parts.append(f"{float(node.p):.4g}")
    name = FUNCTIONS.get(kind, kind.lower() if kind.istitle() else kind)
    return f"{name}({', '.join(parts)})"


def key_text(key: Any) -> str:
    """One of the `keys_of` an index as it was typed, with dots for a list or a mask."""
    if isinstance(key, slice):
        ends = ["" if end is None else str(end) for end in (key.start, key.stop)]
        return ":".join(ends + [str(key.step)] * bool(key.step))
    return "..." if key is Ellipsis or np.ndim(key) else str(key)


def broadcast_warning(problem: cp.Problem) -> str | None:
    """A warning if a column was broadcast against a vector, which turns n terms into n x n."""
    for node in nodes(roots(problem), _inside):
        if len(node.args) < 2 or len(node.shape) != 2 or not 1 < node.shape[0] == node.shape[1]:
            continue
        n, originals = node.shape[0], list(map(before_broadcast, node.args))
        column = next((each for each in originals if each.shape == (n, 1)), None)
        leaves = [] if column is None else [*column.variables(), *column.constants()]
        # A column that was made from a vector, as in f[:, None] - f, is meant to broadcast.
        declared = [leaf for leaf in leaves if leaf.shape[1:] == (1,)]
        if declared and any(each.shape == (n,) for each in originals):
            names = ", ".join(x.name() for x in declared if isinstance(x, cp.Variable))
            return (
                f"{f'An expression in {names}' if names else 'A constant'} has the shape "
                f"({n}, 1) and meets a vector of shape ({n},), so cvxpy broadcasts both to "
                f"{n} x {n} entries. If one entry per row is meant, give it the shape ({n},)."
            )
    return None


def _inside(node: Node) -> list[Node]:
    """The children of a node, with the constraints that a term holds."""
    found = with_constraints(node)
    return [found[0], *found[1]] if found else node.args
