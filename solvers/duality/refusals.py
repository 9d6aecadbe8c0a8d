"""Name the term that keeps a problem from a solver or from a dual."""

from typing import Any

import cvxpy as cp

from ...errors import SolveError
from ..printing import expressions
from ..printing.notation import Notation


def describe(culprit: Any) -> str:
    say = Notation(latex=False)
    if isinstance(culprit, cp.Constraint):
        return f"the constraint {expressions.constraint(culprit, say)}"
    if isinstance(culprit, cp.Variable):
        return f"the variable {culprit.name()}"
    return f"the term {expressions.show(culprit, say)}"


def require_continuous(problem: cp.Problem) -> None:
    for variable in problem.variables():
        if variable.attributes["integer"] or variable.attributes["boolean"]:
            raise SolveError(
                f"The problem has no exact dual: {describe(variable)} is integer or boolean."
            )


def require_convex(problem: cp.Problem) -> None:
    require_continuous(problem)
    if problem.is_dcp():
        return
    if problem.objective.is_dcp():
        culprit = next(each for each in problem.constraints if not each.is_dcp())
    else:
        culprit = _wrongly_curved(
            problem.objective.expr, isinstance(problem.objective, cp.Minimize)
        )
    raise SolveError(f"The problem is not convex by cvxpy's rules, because of {describe(culprit)}.")


def _wrongly_curved(term: cp.Expression, convex: bool) -> cp.Expression:
    if type(term).__name__ != "AddExpression":
        return term
    wrong = next(arg for arg in term.args if not (arg.is_convex() if convex else arg.is_concave()))
    return _wrongly_curved(wrong, convex)
