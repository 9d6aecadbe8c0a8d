"""Which routes to try for a primal, and in what order."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from ..errors import SolveError
from .duality.refusals import beyond_quadratic
from .routes.base import ConvexProblem, Route
from .routes.features import FeaturesRoute
from .routes.gram import GramRoute
from .routes.pcg import ConjugateGradientsRoute
from .routes.pieces import PiecesRoute
from .routes.proximal import ProximalRoute, SparseRoute
from .routes.weights.loop import KernelWeightsRoute
from .wrapper import CvxpyRoute, cvxpy_routes, last_resorts, routes_through

# Measured in benchmarks/routes.py and pcg.py; see docs/performance.md.
LARGEST_FALLBACK = 20_000  # multipliers of a dense QP that Clarabel is still given
BRIEF_ABOVE = 1000  # multipliers of a problem with cones, which Clarabel first solves briefly


def routes(problem: ConvexProblem, name: str) -> Iterator[Route]:
    """The usable routes, best first. It is an error if the chosen solver has none."""
    usable = _usable_routes(problem)
    first = next(usable, None)
    if first is not None:
        return chain([first], usable)
    solver = problem.settings.solver
    if solver == "fast":  # only named here, since printing a term may compute its matrices
        reason: str | None = (
            "takes quadratic terms with either piecewise-linear losses and linear constraints, "
            f"or smooth losses, not {beyond_quadratic(problem.structure)}"
        )
    else:
        reason = next(iter(_routes_of(solver, problem))).refusal(problem)
    raise SolveError(f"{name} cannot be solved so: solver={solver!r} {reason}. Use solver='auto'.")


def _usable_routes(problem: ConvexProblem, solver: str | None = None) -> Iterator[Route]:
    listed = _routes_of(solver or problem.settings.solver, problem)
    return (route for route in listed if route.refusal(problem) is None)


def _routes_of(solver: str, problem: ConvexProblem) -> Iterable[Route]:
    """What each value of the `solver` parameter stands for."""
    match solver:
        case "cvxpy":
            return cvxpy_routes(problem)
        case "clarabel" | "osqp":
            return routes_through(solver, problem)
        case "fast":
            return _fast_routes()
        case "pcg":
            return [ConjugateGradientsRoute()]
    return _automatic_routes(problem)


def _fast_routes() -> list[Route]:
    """Those that need no cvxpy compiler. A new route is listed here."""
    return [
        ProximalRoute(),
        SparseRoute(),
        GramRoute(),
        PiecesRoute(SparseRoute()),
        PiecesRoute(GramRoute()),
        FeaturesRoute(),
        KernelWeightsRoute(partial(_usable_routes, solver="auto")),
    ]


def _automatic_routes(problem: ConvexProblem) -> Iterator[Route]:
    """The fast routes, and then Clarabel and OSQP. For a sparse problem, dense routes wait."""
    structure, fast = problem.structure, _fast_routes()
    dense = [
        route
        for route in fast
        if isinstance(route, GramRoute | FeaturesRoute) and problem.is_sparse
    ]
    yield from (route for route in fast if route not in dense)
    if not structure.is_quadratic:
        yield ConjugateGradientsRoute()
        if structure.n_multipliers > BRIEF_ABOVE:
            yield CvxpyRoute("primal", "clarabel", "brief")
    elif structure.n_multipliers > LARGEST_FALLBACK and not problem.is_sparse:
        return
    early = [CvxpyRoute("primal", "clarabel")] if problem.suits_primal else []
    yield from early
    if not problem.is_too_large_to_densify:
        yield from dense
    yield from (route for route in routes_through("clarabel", problem) if route not in early)
    yield from last_resorts(problem)
