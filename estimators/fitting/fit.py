"""Solve every subproblem of a classifier, and warn about results that should not be trusted."""

from typing import Any

import numpy as np
from joblib import Parallel, delayed

from ...errors import warn
from ...geometry.views import Geometry
from ...solvers.audit import dual_is_stale
from ...solvers.certificate import Certificate
from ...solvers.routes.choice import Settings
from ...solvers.routes.pcg import refusal
from ...solvers.solve import Solution, solve
from .multiclass import Pair, make_task, pairs
from .planes import Plane
from .training import Design, TrainingSet

# A plane whose outputs vary by less than this, where margins are 1, does not depend on x.
FLAT = 1e-5


def solver_settings(model: Any, n_views: int) -> Settings:
    formulation = model.formulation
    stale = formulation.follows_primal("dual") and dual_is_stale(formulation, n_views)
    if stale and model.solver == "pcg":
        raise refusal(formulation)
    if stale:
        name = type(formulation).__name__
        warn(
            f"The hand-written dual of {name} leaves a duality gap with its primal, so this fit "
            f"uses the dual derived from the primal. print(verify({name}())) finds the mistake."
        )
    return Settings(model.solver, model.tol, not stale, model.early_stopping)


def fit_planes(
    model: Any, data: TrainingSet, design: Design, geometry: Geometry, settings: Settings
) -> list[Plane]:
    codes, weights = data.labels.codes[design.rows], data.weights[design.rows]
    classes = data.labels.classes.tolist()
    todo = pairs(len(classes), model.multiclass)
    # Dask's backend ignores n_jobs=1, so a fit that was not asked to spread must say so.
    alone = len(todo) == 1 or model.n_jobs in (None, 1)
    solved = (Parallel(backend="sequential") if alone else Parallel(n_jobs=model.n_jobs))(
        delayed(_solve_pair)(model.formulation, geometry, codes, weights, pair, settings)
        for pair in todo
    )
    planes, flat = [], []
    features = [view.features for view in geometry.views]
    for (positive, negative), solutions in zip(todo, solved):
        sides = [classes[positive], None if negative is None else classes[negative]]
        for each in solutions:
            coef = tuple(f.coefficients(w) for f, w in zip(features, each.w))
            norms = np.array([np.linalg.norm(w) for w in each.w])
            planes.append(
                Plane(
                    sides[0],
                    sides[1],
                    coef,
                    each.b,
                    norms,
                    each.multipliers,
                    each.certificate,
                    each.history,
                )
            )
            spread = max(np.ptp(f.Phi @ w) for f, w in zip(features, each.w))
            flat += [sides[0]] if spread < FLAT * np.abs(each.b).max() or spread < 1e-11 else []
            sides = sides[::-1]
    if flat:
        warn(
            f"The plane of class {flat[0]!r} collapsed to w = 0, so it ignores the features. Lower "
            "consensus, manifold or ridge, raise C, use a kernel, or check the features' scaling."
        )
    return planes


def _solve_pair(
    formulation: Any,
    geometry: Geometry,
    codes: np.ndarray,
    weights: np.ndarray,
    pair: Pair,
    settings: Settings,
) -> list[Solution]:
    subproblems = formulation.subproblems(make_task(geometry, codes, weights, pair))
    return [
        solve(formulation.bind(index, len(geometry.views)), subproblem, settings)
        for index, subproblem in enumerate(subproblems)
    ]


def check_certificate(certificate: Certificate, model: Any, geometry: Geometry) -> None:
    if certificate.ok:
        largest = max(np.abs(view.features.Phi[:1000]).max() for view in geometry.views)
        vanishing = any(abs(p.primal - p.dual) > p.tol * abs(p.primal) for p in certificate.parts)
        if vanishing and largest > 1e4:
            warn(
                f"The features reach {largest:.0e}, which makes the objective too small to tell "
                "from zero. Check their scaling, for example with StandardScaler."
            )
    elif not model.early_stopping:
        broken = certificate.infeasibility > certificate.gap
        what = "violates a constraint by" if broken else "has a relative duality gap of"
        other = ", or use solver='auto'" if model.solver != "auto" else ""
        warn(
            f"The fit of {type(model.formulation).__name__} {what} {certificate.error:.1e}, above "
            f"tol={model.tol:g}, so it may not be optimal. Check the scaling of the features "
            f"(StandardScaler helps), bring extreme weights nearer to 1, add a ridge{other}."
        )
