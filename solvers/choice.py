"""Which routes to try for a primal, and in what order."""

from collections.abc import Iterator
from itertools import chain

from ..analysis.explicit import is_mostly_zero
from ..analysis.unknowns import Role
from ..errors import SolveError
from .duality.refusals import beyond_quadratic
from .routes.base import ConvexProblem, Route
from .routes.features import Features
from .routes.general import DerivedDual, Primal
from .routes.gram import Gram
from .routes.pcg import ConjugateGradients
from .routes.pieces import Pieces
from .routes.proximal import Proximal
from .routes.sparse import Sparse
from .routes.weights.loop import KernelWeights
from .routes.written import WrittenDual

# Measured in benchmarks/routes.py and pcg.py; see docs/performance.md.
OSQP_UP_TO = 1.5  # multipliers per primal variable
LARGEST_FALLBACK = 20_000  # multipliers
PRECISE_UP_TO = 500  # multipliers, for which Clarabel runs again when all else failed
PATIENT_UP_TO = 100  # multipliers, for which OSQP gets all its iterations when all else failed
MOST_SLACKS, MOST_SPARSE_COLUMNS = 60, 300  # that the dense routes take before Clarabel does
BRIEF_ABOVE = 1000  # multipliers of a problem with cones
DENSE_WORK = 2e9  # multipliers * variables^2, which is some seconds of dense factorisation


def routes(instance: ConvexProblem, name: str) -> Iterator[Route]:
    """The usable routes, best first. It is an error if the chosen solver has none."""
    solver = instance.settings.solver
    listed = _by_preference(instance) if solver == "auto" else _named(solver, instance)
    usable = (route for route in listed if route.refusal(instance) is None)
    if (first := next(usable, None)) is None:
        reason = listed[0].refusal(instance)
        if solver == "fast":  # only named here, since printing a term may compute its matrices
            reason = (
                "takes quadratic terms with either piecewise-linear losses and linear constraints, "
                f"or smooth losses, not {beyond_quadratic(instance.structure)}"
            )
        raise SolveError(
            f"{name} cannot be solved so: solver={solver!r} {reason}. Use solver='auto'."
        )
    return chain([first], usable)


def _named(solver: str, instance: ConvexProblem) -> list[Route]:
    if solver == "fast":
        direct: list[Route] = [
            Proximal(),
            Sparse(),
            Gram(),
            Pieces(Sparse()),
            Pieces(Gram()),
            Features(),
        ]
        return [*direct, KernelWeights(_at_fixed_weights)]
    if solver == "pcg":
        return [ConjugateGradients()]
    if solver == "cvxpy":
        return _through_cvxpy(instance)
    return _general(solver, instance)


def _at_fixed_weights(instance: ConvexProblem) -> Iterator[Route]:
    listed = _by_preference(instance)
    return (route for route in listed if route.refusal(instance) is None)


def _by_preference(instance: ConvexProblem) -> list[Route]:
    structure, fast = instance.structure, _named("fast", instance)
    if not structure.is_quadratic:
        fast.append(ConjugateGradients())
    elif structure.n_multipliers > LARGEST_FALLBACK and not _is_sparse_problem(instance):
        return fast
    general = _general("clarabel", instance) + _last_resort(instance)
    if not _primal_first(instance):
        return [*fast, *general]
    floor = [Primal("clarabel")]
    if not structure.is_quadratic and structure.n_multipliers > BRIEF_ABOVE:
        floor.insert(0, Primal("clarabel", brief=True))
    dense = [r for r in fast if isinstance(r, Gram | Features) and _is_sparse_problem(instance)]
    early = [route for route in fast if route not in dense]
    late = [] if _is_too_large_to_densify(instance) else dense
    return [*early, *floor, *late, *(route for route in general if route not in floor)]


def _general(solver: str, instance: ConvexProblem, brief: bool = False) -> list[Route]:
    """The written dual, the derived dual and the primal, each through this solver."""
    written: list[Route] = [WrittenDual(solver, brief)] if instance.dual_formulation else []
    others: list[Route] = [DerivedDual(solver, brief), Primal(solver, brief)]
    if _is_too_large_to_densify(instance):
        return written + others[1:]
    return written + (others[::-1] if _primal_first(instance) else others)


def _through_cvxpy(instance: ConvexProblem) -> list[Route]:
    """OSQP is quicker on a well-conditioned dual. On any other it gives way to Clarabel soon."""
    few = 0 < instance.structure.n_multipliers <= OSQP_UP_TO * instance.n_variables
    trial = (
        _general("osqp", instance, brief=True)[:1] if few and not _primal_first(instance) else []
    )
    return [*trial, *_general("clarabel", instance), *_last_resort(instance)]


def _last_resort(instance: ConvexProblem) -> list[Route]:
    size = instance.structure.n_multipliers
    precise: list[Route] = [Primal("clarabel", precise=True), DerivedDual("clarabel", precise=True)]
    osqp = _general("osqp", instance, brief=size > PATIENT_UP_TO)
    return [*osqp, *precise] if size <= PRECISE_UP_TO else osqp


def _primal_first(instance: ConvexProblem) -> bool:
    return not instance.structure.is_quadratic or _is_sparse_problem(instance)


def _is_too_large_to_densify(instance: ConvexProblem) -> bool:
    work = instance.structure.n_multipliers * instance.n_variables**2
    return work > DENSE_WORK and _is_sparse_problem(instance)


def _is_sparse_problem(instance: ConvexProblem) -> bool:
    """Whether a dual would be dense in the columns of many slacks, or of a wide sparse view."""
    structure = instance.structure
    slacks = sum(x.size for x in structure.unknowns if x.role is Role.OTHER and x.space is None)
    columns = sum(
        x.size
        for x in structure.unknowns
        if x not in structure.invariant and is_mostly_zero(x.space)
    )
    return slacks > MOST_SLACKS or columns > MOST_SPARSE_COLUMNS
