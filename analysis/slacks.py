"""A slack under a non-convex loss, replaced by its least value in the tree itself.

    min over xi of  g(xi)  subject to  xi >= t, xi >= 0    is    g(max(t, 0))

if g cannot fall as xi rises from 0. The signs of g's parts must prove that. `constraints.py` does
the same for convex losses, on their terms.
"""

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import AddExpression, Atom, DivExpression, Inequality, Power
from .affine import Role, Unknown, Unsupported
from .loops import Substitutes
from .structure import Structure
from .trees import Node, rewritten


def without_slack(structure: Structure, slack: Unknown) -> tuple[cp.Problem, Substitutes]:
    """The problem without the slack, and what stands for it. Or else `Unsupported`."""
    x, problem = slack.variable, structure.problem
    if slack.role is not Role.OTHER or x is None:
        raise Unsupported

    def with_slack_as(substitute: cp.Expression, node: cp.Expression) -> cp.Expression:
        return rewritten(node, lambda part: {x: substitute}.get(part) if _holds(part, x) else part)

    bounds = []
    for each in (c for c in structure.constraints if _holds(c, x)):
        if type(each) is not Inequality or each.shape != x.shape:
            raise Unsupported
        addends = AddExpression([arg for arg in each.expr.args if _holds(arg, x)])
        own = structure.reader.affine(addends).parts_in(slack)
        if len(own) != 1 or not own[0].is_plain or np.any(own[0].scale.value != -1):
            raise Unsupported
        bounds.append(with_slack_as(cp.Constant(np.zeros(x.shape)), each.expr))
    if len(bounds) < 2:
        raise Unsupported
    least = cp.maximum(*bounds)
    objective = with_slack_as(least, problem.objective.expr)
    if _directions(objective, least) != {1}:
        raise Unsupported
    others = [each for each in problem.constraints if not _holds(each, x)]
    return cp.Problem(cp.Minimize(objective), others), {x: least}


def _holds(node: Node, x: cp.Variable) -> bool:
    return x in set(node.variables())


def _directions(node: cp.Expression, inner: cp.Expression) -> set[int]:
    """Has 1 if the node may rise as an entry of `inner` rises, and -1 if it may fall."""
    if node is inner:
        return {1}
    found = set[int]()
    for k, arg in enumerate(node.args if isinstance(node, Atom) else ()):
        for move in _directions(arg, inner):
            # cvxpy's rules for these two take it for granted that the last argument is positive.
            is_doubtful = isinstance(node, DivExpression | Power) and not node.args[-1].is_nonneg()
            if is_doubtful or not (node.is_incr(k) or node.is_decr(k)):
                raise Unsupported
            found.add(move if node.is_incr(k) else -move)
    return found
