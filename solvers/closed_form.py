"""A primal that is not convex but has an exact hand-written dual, as GEPSVM does."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy.linalg import lapack

from ..cvxpy_internals import Atom
from ..errors import SolveError
from ..geometry.kernels import Matrix, dense
from ..geometry.spaces import KernelSpace
from .certificate import WRITTEN
from .duality.bound import Bound
from .duality.refusals import beyond_quadratic, require_convex
from .record import BestBounds
from .routes import backends
from .routes.base import ConvexProblem
from .routes.general import is_well_scaled
from .routes.written import Written
from .solve import DECLARE, STALE_GAP, Solution

# Clarabel's memory grows with the fourth power of a semidefinite constraint's order.
LARGEST_SEMIDEFINITE = 60
# The written dual sees no direction of the kernel that is smaller than this.
NEGLIGIBLE = 1e-8
ROUNDING = 1e-12  # of a semidefinite constraint, relative to its largest entry


def too_large_a_matrix(instance: ConvexProblem) -> bool:
    return max(x.size for x in instance.explicit.structure.unknowns) > LARGEST_SEMIDEFINITE


def written_bound(written: Written) -> Bound:
    """The written dual's objective at its variables' values, and how far they are infeasible."""
    problem = written.dual.problem
    broken = max(map(_relative_violation, problem.constraints), default=0.0)
    return Bound(float(problem.objective.value), broken)


def _relative_violation(constraint: cp.Constraint) -> float:
    known: dict[int, Matrix] = {}
    sides = [dense(_value(side, known)) for side in constraint.args]
    size = max(1.0, *(float(np.abs(side).max()) for side in sides))
    if not isinstance(constraint, cp.constraints.PSD):
        return float(np.max(constraint.violation())) / size
    matrix = (sides[0] + sides[0].T) / (2 * size)
    # A Cholesky factor shows that no eigenvalue is below -ROUNDING, in a fraction of the time.
    if not lapack.dpotrf(matrix + ROUNDING * np.eye(len(matrix)), overwrite_a=1)[1]:
        return ROUNDING
    return max(-float(np.linalg.eigvalsh(matrix)[0]), 0.0)


def _value(expression: cp.Expression, known: dict[int, Matrix]) -> Matrix:
    """`expression.value`, but a part that occurs several times is computed once."""
    if id(expression) not in known:
        if isinstance(expression, Atom):
            value = expression.numeric([_value(each, known) for each in expression.args])
        else:
            value = expression.value
        known[id(expression)] = value
    return known[id(expression)]


def solve_by_written_dual(instance: ConvexProblem, name: str) -> Solution:
    """No dual can be derived, so the certificate says that it rests on the written one."""
    structure, solver = instance.structure, instance.settings.solver
    written = Written.build(instance)
    if not written.dual.closed_form:
        require_convex(structure, DECLARE)
    if solver == "cvxpy":
        solver = "auto" if too_large_a_matrix(instance) else "clarabel"
    if solver not in ("auto", "clarabel"):
        raise SolveError(
            f"{name} cannot be solved so: solver={solver!r} takes quadratic terms and other convex "
            f"ones, not {beyond_quadratic(structure)}. Use solver='auto'."
        )
    if solver == "clarabel" and too_large_a_matrix(instance):
        raise SolveError(
            f"The dual of {name} is too large for clarabel above {LARGEST_SEMIDEFINITE} features "
            "(or rows, with a kernel). solver='auto' uses its closed form."
        )
    written.solve(None if solver == "auto" else solver)
    label, record = (
        "closed form" if solver == "auto" else solver,
        BestBounds(structure, instance.settings.tol),
    )
    if backends.is_solved(written.dual.problem):
        record.add_point(
            instance.explicit.restore(structure.point({}).values | written.planes()), label
        )
        dropped = [
            c.dropped
            for w, c in instance.explicit.coordinates.items()
            if isinstance(w.space, KernelSpace)
        ]
        if max(dropped, default=0) < NEGLIGIBLE:
            record.add_bound(written_bound(written), label)
    if record.evaluation is None:
        raise SolveError(f"The dual of {name} gave no plane. Check the scaling of the features.")
    certificate = replace(record.certificate(), rests_on=WRITTEN, route=WRITTEN)
    if certificate.gap > STALE_GAP and abs(record.value) > 1e-8 and is_well_scaled(instance):
        require_convex(structure, " Its hand-written dual leaves a duality gap on this data.")
    return Solution(record.evaluation, certificate, [], written.named())
