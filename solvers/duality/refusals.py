"""Name the term that keeps a problem from a solver or from a dual."""

import cvxpy as cp

from ...analysis.describing import describe
from ...analysis.explicit import explicit
from ...analysis.hessian import kept_ridge
from ...analysis.losses.box import Box
from ...analysis.losses.maximum import Maximum
from ...analysis.positive_squares import with_positive_squares
from ...analysis.structure import Structure
from ...cvxpy_internals import DivExpression
from ...errors import SolveError
from ...geometry.whitening import NotConvex

DECLARE = (
    " If it is convex, restate it, for example a root of squares as cp.norm. If not, declare "
    "nonconvex = True in the formulation."
)


def beyond_quadratic(structure: Structure) -> str | None:
    """The first term that is neither quadratic nor piecewise linear."""
    others = [each.source for each in structure.blocks if not isinstance(each.loss, Box | Maximum)]
    found = structure.unsupported + others
    return describe(found[0]) if found else None


def _is_square_over_variable(term: cp.Expression | cp.Constraint) -> bool:
    if type(term) is not DivExpression:
        return False
    top, bottom = term.args
    is_square = top.is_convex() and top.is_quadratic() and not top.is_affine()
    return is_square and bottom.is_affine() and not bottom.is_constant()


def require_convex(structure: Structure, advice: str = DECLARE) -> float:
    """Raise a `SolveError` that names the cause. Otherwise return the bound's `kept_ridge`."""
    advice = f" {structure.obstacle}" if structure.obstacle else advice
    for culprit in structure.unsupported[::-1]:
        if isinstance(culprit, cp.Variable):
            kind = "complex" if culprit.is_complex() else "integer or boolean"
            raise SolveError(f"The problem has no exact dual: {describe(culprit)} is {kind}.")
        if isinstance(culprit, cp.FiniteSet):
            raise SolveError("The problem has no exact dual: FiniteSet makes a variable discrete.")
    if structure.unsupported:
        if _is_square_over_variable(structure.unsupported[0]):
            advice = " Write cp.sum_squares(w) / mu as cp.quad_over_lin(w, mu), which is convex."
        cause = f"by cvxpy's rules, because of {describe(structure.unsupported[0])}"
        raise SolveError(f"The problem is not convex {cause}.{advice}")
    if not with_positive_squares(structure).is_indefinite:
        return 1.0
    try:
        return kept_ridge(explicit(structure).structure)
    except NotConvex:
        term = next(square.source for square in structure.squares if square.weight.lowest < 0)
        is_distance = any(term is length for length in structure.reader.centres.values())
        name = "a subtracted squared_distances" if is_distance else describe(term)
        cause = f"as a whole on this data, because of {name}"
        raise SolveError(f"The problem is not convex {cause}.{advice}") from None
