"""Functions on cvxpy trees as such: to ask about a node, and to list, pair and rewrite nodes.

They know nothing of views or losses. A node may occur in several places, so nodes are told apart by
their `id`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TypeAlias

import cvxpy as cp

from ..cvxpy_internals import PartialProblem, indicator

Node: TypeAlias = cp.Expression | cp.Constraint
# What a node is to become, or None if only its arguments are to be rewritten.
Replacement: TypeAlias = Callable[[Node], Node | None]
NOTHING = cp.Constant(0.0)  # the value of an indicator whose constraints are met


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


def before_broadcast(node: cp.Expression) -> cp.Expression:
    """The expression that cvxpy repeated to give it the shape of another, or else the node."""
    while kind_of(node) in ("Promote", "broadcast_to"):
        node = node.args[0]
    return node


def with_constraints(node: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]] | None:
    """A term that holds constraints, as its value where they are met, and those constraints."""
    if type(node) is indicator:
        return NOTHING, list(node.args)
    if type(node) is PartialProblem:
        return node.args[0].objective.expr, node.args[0].constraints
    return None


def roots(problem: cp.Problem) -> list[Node]:
    """The objective's expression, and then the constraints."""
    return [problem.objective.expr, *problem.constraints]


def _arguments(node: Node) -> Sequence[Node]:
    return node.args


def nodes(
    tops: Iterable[Node], children: Callable[[Node], Sequence[Node]] = _arguments
) -> Iterator[Node]:
    """Every node of these trees once: a node before its children, and the last tree first."""
    seen: dict[int, Node] = {}
    waiting = list(tops)
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen[id(node)] = node
            yield node
            waiting += children(node)


def pairs(
    mine: Sequence[Node],
    theirs: Sequence[Node],
    children: Callable[[Node], Sequence[Node]] = _arguments,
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
    copy = node.copy(list(args))
    label = label_of(node)
    return copy.set_label(label) if label else copy


def rewritten(node: Node, replacement: Replacement, done: dict[int, Node] | None = None) -> Node:
    """The tree with some nodes replaced. What was shared stays shared, and the rest is not copied.

    `replacement` is asked once for each node, from the top down, and its answer is not searched.
    Trees that share nodes should share `done`, which holds what each node has become.
    """
    done = {} if done is None else done
    if id(node) not in done:
        new = replacement(node)
        if new is None:
            new = with_arguments(node, [rewritten(arg, replacement, done) for arg in node.args])
        done[id(node)] = new
    return done[id(node)]


def rewritten_problem(problem: cp.Problem, replacement: Replacement) -> cp.Problem:
    """`rewritten` for the objective and every constraint."""
    done: dict[int, Node] = {}
    objective, *constraints = (rewritten(root, replacement, done) for root in roots(problem))
    return cp.Problem(type(problem.objective)(objective), constraints)
