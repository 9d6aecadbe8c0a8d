"""Print any cvxpy expression or constraint in symbols."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import PSD, Equality, Inequality

from .notation import Notation, negated, signed_sum

TRANSPARENT = ("Promote", "psd_wrap", "reshape", "conj", "broadcast_to")
FUNCTIONS = {"maximum": "max", "minimum": "min", "diag_vec": "diag", "HuberAtom": "huber"}


def terms(expression: Any, say: Notation) -> list[str]:
    """The summands of an expression, without those that are zero."""
    kind, args = type(expression).__name__, expression.args
    if kind in TRANSPARENT:
        return terms(args[0], say)
    if kind == "AddExpression":
        return [term for arg in args for term in terms(arg, say)]
    if kind == "NegExpression":
        return [negated(term) for term in terms(args[0], say)]
    if kind in ("multiply", "MulExpression") and type(_bare(args[0])).__name__ == "NegExpression":
        positive = expression.copy([_bare(args[0]).args[0], args[1]])
        return [negated(term) for term in terms(positive, say)]
    if kind == "multiply" and not all(terms(arg, say) for arg in args):
        return []
    if kind == "DivExpression" and not terms(args[0], say):
        return []
    text = _term(expression, say)
    return [] if text == "0" else [text]


def show(expression: Any, say: Notation) -> str:
    return signed_sum(terms(expression, say))


def factor(expression: Any, say: Notation, tight: bool = False) -> str:
    """In brackets if it is a sum, or with `tight` if it is more than one symbol."""
    found = terms(expression, say)
    text = signed_sum(found)
    inner = _bare(expression)
    kind = type(inner).__name__
    compound = kind in ("multiply", "DivExpression") and not _is_scalar(inner.args[0])
    if tight:
        compound = kind in ("multiply", "DivExpression", "MulExpression", "transpose", "Sum")
        compound = compound or "\\top" in text and not inner.args
    return say("group", text) if len(found) > 1 or text[0] == "-" or compound else text


def leaf(expression: Any, say: Notation) -> str:
    # cvxpy has no public way to ask whether a constant has a name.
    if not isinstance(expression, cp.Constant) or expression._name:
        return say.symbol(expression.name())
    value = expression.value
    if expression.size == 1 and isinstance(value, np.ndarray | np.generic):
        return say.number(value.item())
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.size and np.ptp(value) == 0:
        if value[0] in (0, 1):
            return say("ones") if value[0] else "0"
        return say("times", say.number(value[0]), say("ones"))
    return say.unnamed(value)


def _bare(expression: Any) -> Any:
    while type(expression).__name__ in TRANSPARENT:
        expression = expression.args[0]
    return expression


def _is_scalar(expression: Any) -> bool:
    return _bare(expression).size == 1


def _term(expression: Any, say: Notation) -> str:
    kind, args = type(expression).__name__.removesuffix("Approx"), expression.args
    if not args:
        return leaf(expression, say)
    first = args[0]
    if kind == "multiply":
        left, right = sorted(args, key=lambda arg: not (_is_scalar(arg) and arg.is_constant()))
        if _is_scalar(left) or _is_scalar(right):
            return say("times", factor(left, say), factor(right, say))
        return say("each", factor(left, say), factor(right, say, tight=True))
    if kind == "DivExpression":
        below = _bare(args[1])
        if isinstance(below, cp.Constant) and below.size == 1 and not below._name:
            return say("times", say.number(1 / below.value.item()), factor(first, say))
        return say("fraction", factor(first, say), factor(below, say, tight=True))
    if kind == "MulExpression":
        left = factor(first, say, tight=first.ndim == 1)
        return say(
            "times", say("transpose", left) if first.ndim == 1 else left, factor(args[1], say)
        )
    if kind == "transpose":
        return say("transpose", factor(first, say, tight=True))
    if kind == "Sum" and expression.size == 1 and first.size in first.shape:
        return say("times", say("transpose", say("ones")), factor(first, say))
    if kind == "quad_over_lin" and show(args[1], say) == "1":
        return say("square", say("norm", show(first, say)))
    if kind == "QuadForm":
        side = factor(first, say, tight=True)
        return say("times", say("times", say("transpose", side), factor(args[1], say)), side)
    if kind == "Power":
        base, power = factor(first, say, tight=True), show(expression.p, say)
        base = say("group", base) if getattr(first, "p", 2) != 2 else base
        return (
            say("square", base)
            if power == "2"
            else say("power", base, say.number(float(expression.p.value)))
        )
    if kind == "Pnorm" and expression.size == 1:
        inner, p = show(first, say), float(expression.p)
        return say("norm", inner) if p == 2 else say("norm p", inner, f"{p:.4g}")
    if kind in ("norm1", "abs"):
        return say(kind, show(first, say))
    if kind == "maximum" and len(args) == 2 and not terms(args[1], say):
        inner = show(first, say)
        nonzero = [arg for arg in first.args if terms(arg, say)]
        absolute = len(nonzero) == 1 and type(nonzero[0]) is cp.abs and inner[0] != "-"
        return inner if absolute else say("pos", inner)
    if kind in ("index", "special_index"):
        return factor(first, say, tight=True) + subscript(expression, say)
    name = FUNCTIONS.get(kind, kind)
    threshold = [expression.M] if name.lower().startswith("huber") else []
    inner = ", ".join(show(arg, say) for arg in [first, *threshold, *args[1:]])
    if getattr(expression, "axis", None) is not None:
        inner += ", " + say.words(f"axis={expression.axis}")
    if kind == "Hstack":
        return say("group", inner)
    return say("call", say.escape(name), inner)


def subscript(index: Any, say: Notation) -> str:
    """The key as it was typed. A list or mask gets a name, so that no two are taken for one."""

    def entry(key: Any) -> str:
        if isinstance(key, slice):
            ends = ["" if end is None else str(end) for end in (key.start, key.stop)]
            return ":".join(ends + [str(key.step)] * bool(key.step))
        return say.unnamed(np.asarray(key), "i") if np.ndim(key) else say.escape(str(key))

    key = index.get_data()[-1]
    return "[" + ", ".join(map(entry, key if isinstance(key, tuple) else [key])) + "]"


def constraint(each: cp.Constraint, say: Notation) -> str:
    sides = [show(arg, say) for arg in each.args]
    if isinstance(each, Inequality):
        return say(">=", *sides[::-1]) if each.args[0].is_constant() else say("<=", *sides)
    if isinstance(each, Equality):
        return say("==", *sides)
    if isinstance(each, PSD):
        return say("psd", *sides)
    return say("call", say.escape(type(each).__name__), ", ".join(sides))
