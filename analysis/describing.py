"""Name a part of a cvxpy tree in a message, spelt much as it was typed."""

import cvxpy as cp
import numpy as np

from .trees import Node, is_index, is_named, kind_of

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
    if isinstance(culprit, cp.Variable):
        return f"the variable {culprit.name()}"
    return f"the {'constraint' if isinstance(culprit, cp.Constraint) else 'term'} {_text(culprit)}"


def _text(node: Node, outer: int = 0) -> str:
    """In brackets if its operator binds less tightly than `outer`."""
    kind, args = kind_of(node), node.args
    if not args:
        return _leaf(node)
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
        return _text(args[0], 3) + f"[{_key(node.get_data()[-1])}]"
    parts = [_text(arg) for arg in args]
    if kind == "quad_over_lin" and parts[1] == "1":
        return f"sum_squares({parts[0]})"
    if kind == "Power":
        parts.append(_text(node.p))
    elif kind == "Pnorm" and node.p != 2:
        parts.append(f"{float(node.p):.4g}")
    name = FUNCTIONS.get(kind, kind.lower() if kind.istitle() else kind)
    return f"{name}({', '.join(parts)})"


def _leaf(leaf: cp.Expression) -> str:
    if is_named(leaf):
        return leaf.name()
    return "[...]" if leaf.size != 1 else f"{leaf.value.sum():.4g}"


def _key(key: object) -> str:
    if isinstance(key, tuple):
        return ", ".join(map(_key, key))
    if isinstance(key, slice):
        ends = ["" if end is None else str(end) for end in (key.start, key.stop)]
        return ":".join(ends + [str(key.step)] * bool(key.step))
    return str(key) if isinstance(key, int | np.integer) else "..."
