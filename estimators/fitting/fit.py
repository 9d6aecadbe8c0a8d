"""The one fit path: solve every subproblem, calibrate, and say what should not be trusted.

`fit` is given a `Plan`, and `_solve_group` takes each of its class groups from the primal to
certified planes and recorded rules.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import NamedTuple

import cloudpickle
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from tqdm.auto import tqdm

from ...errors import warn
from ...geometry.kernels import batches
from ...solvers.algorithms.qp import WarmStart, ignore
from ...solvers.certificate import Certificate, combine
from ...solvers.nonconvex import solve_in_rounds
from ...solvers.problem import ConvexProblem, Settings
from ...solvers.solve import solve
from .diagnosis import collapse_warnings, graph_warnings, kernel_warnings, regression_warnings
from .folds import search_folds
from .inputs import TrainingSet, take_rows
from .plan import Plan, with_enough_rows
from .planes import PlaneGroup, plane_group, read_planes, with_dual_variables
from .predictor import Predictor
from .sharing import Need
from .tasks import ClassGroup


@dataclass
class Fit:
    """`notes` are the warnings that the user should see. `flat` has the classes with w = 0.

    It `is_accepted` if it is certified, or stopped early on request.
    """

    predictor: Predictor
    certificate: Certificate
    is_accepted: bool
    notes: list[str]
    flat: list[object]

    def scores(self, data: TrainingSet, rows: np.ndarray) -> np.ndarray:
        """The decision values of some rows of the training set."""
        views = {k: data.views[k][rows] for k in self.predictor.needed}
        return self.predictor.scores(views, take_rows(data.row_data, rows))


def fit(plan: Plan, trial: bool = False) -> Fit:
    """A `trial` is one of many fits, so it shows no progress and no warnings."""
    solved, found = with_enough_rows(partial(_fit_plan, trial=trial), plan)
    if plan.task.calibrate:
        _calibrate(found, plan)
    if not trial:
        notes = found.notes + graph_warnings(solved) + kernel_warnings(solved)
        if found.is_accepted:
            scores = partial(found.scores, solved.data)
            collapse = collapse_warnings(solved, found.flat, scores)
            notes += collapse or regression_warnings(solved, scores)
        for note in dict.fromkeys(notes):
            warn(note)
    # Until here the predictor was given rows that were already scaled and coded.
    found.predictor = replace(
        found.predictor, scalings=plan.scalings, categories=plan.data.categories
    )
    return found


def _calibrate(found: Fit, plan: Plan) -> None:
    """Add sigmoids that are fitted on the held-out rows of further fits."""
    labels, held_out, scores = plan.data.labels, list[int](), []
    for _, held in search_folds(FOLDS, labels, plan.labelled, None, plan.options.random_state):
        train = plan.train.copy()
        train[held] = False
        _, fold = with_enough_rows(_fit_plan, replace(plan, train=train))
        held_out.extend(held)
        scores.append(fold.scores(plan.data, held))
        if not fold.is_accepted:
            found.notes.append(
                "A fit for the calibration was not certified. Check the features' scaling."
            )
    fitted = sigmoids(np.concatenate(scores), labels.codes[held_out], plan.weights[held_out])
    found.predictor = replace(found.predictor, sigmoids=fitted)


def _fit_plan(plan: Plan, trial: bool = True) -> Fit:
    """Solve every class group. Raise `Need` if one needs more rows than the plan has."""
    options = plan.options
    groups, certificates, notes, flat = [], [], [], []
    with progress_bar(len(plan.class_groups), False if trial else options.progress) as bar:
        report = partial(_show_gap, bar) if bar else ignore
        settings = Settings(
            options.solver, options.tol, options.early_stopping, report, trial, options.max_rounds
        )
        for outcome in solve_groups(plan, settings, None if trial else options.n_jobs):
            groups.append(outcome.group)
            certificates += outcome.certificates
            notes += outcome.notes
            flat += outcome.flat
            if bar:
                bar.set_postfix_str("", refresh=False)
                bar.update()
    certificate, n_classes = combine(certificates), len(plan.data.labels.classes)
    predictor = Predictor(plan.kernels, plan.bases, groups, n_classes, plan.scheme)
    is_accepted = certificate.ok or options.early_stopping
    if not is_accepted:
        notes = [_uncertified(certificate, plan)]
    return Fit(predictor, certificate, is_accepted, notes, flat)


def _uncertified(certificate: Certificate, plan: Plan) -> str:
    """The warning for a fit whose certificate is not ok."""
    name, options = type(plan.formulation).__name__, plan.options
    if not certificate.converged:
        return (
            f"The fit of {name} was still changing after {options.max_rounds} rounds, so it may "
            "not be a local optimum. See certificate_.history, and raise max_rounds to go on."
        )
    broken = certificate.infeasibility > certificate.gap
    what = "violates a constraint by" if broken else "has a relative duality gap of"
    other = ", or use solver='auto'" if options.solver != "auto" else ""
    inputs = "features" if plan.data.labels.targets is None else "features and the targets"
    helps = "" if options.scale else " (scale='standard' helps)"
    return (
        f"The fit of {name} {what} {certificate.error:.1e}, above tol={options.tol:g}, so it may "
        f"not be optimal. Check the scaling of the {inputs}{helps}, bring extreme "
        f"weights nearer to 1, add a ridge{other}."
    )


# Solve the class groups of a plan, in this process or in several.


class Outcome(NamedTuple):
    """What the solving of one class group gives."""

    group: PlaneGroup
    certificates: list[Certificate]
    notes: list[str]
    flat: list[object]  # the classes whose planes have w = 0


def solve_groups(plan: Plan, settings: Settings, n_jobs: int | None) -> Iterator[Outcome]:
    """The first is always solved here, so that workers receive the geometry already computed."""
    first, *others = plan.class_groups
    yield _solve_group(plan, first, settings)
    if n_jobs in (None, 1) or not others:
        yield from (_solve_group(plan, group, settings) for group in others)
        return
    # The plan holds closures, which only cloudpickle can send, whatever joblib's backend is.
    packed, settings = cloudpickle.dumps(plan), replace(settings, report=ignore)
    parts = batches(len(others), len(others) // (2 * effective_n_jobs(n_jobs)))
    calls = (delayed(_solve_packed)(packed, others[each], settings) for each in parts)
    for outcomes in Parallel(n_jobs=n_jobs)(calls):
        yield from outcomes


def _solve_packed(packed: bytes, groups: list[ClassGroup], settings: Settings) -> list[Outcome]:
    plan = cloudpickle.loads(packed)
    return [_solve_group(plan, group, settings) for group in groups]


def _solve_group(plan: Plan, group: ClassGroup, settings: Settings) -> Outcome:
    """Solve and certify each subproblem of the group, and record the rules of its planes."""
    classes = plan.data.labels.classes.tolist()
    labels = [None if c is None else classes[c] for c in group] if classes else [None, None]
    pairs = list(zip(labels, labels[::-1] if len(labels) == 2 else repeat(None)))
    found, certificates, notes = [], [], list[str]()
    for index, primal in enumerate(plan.each_primal(group)):
        resolved, subproblem, structure = primal.formulation, primal.subproblem, primal.structure
        slot = ("warm start", plan.train.tobytes(), group, index)
        warm_start = plan.cache.get(slot, None, WarmStart) if settings.trial else WarmStart()
        if resolved.nonconvex or resolved.defines("update_state"):
            solution = solve_in_rounds(primal.tree, structure, resolved, settings, warm_start)
        else:
            problem = ConvexProblem(structure, settings, warm_start, resolved, subproblem)
            solution = solve(problem, type(resolved).__name__)
        if subproblem.usage.exceeds_scope:  # since an `update_state`
            raise Need(subproblem.usage.scope)
        if not settings.trial:
            solution = with_dual_variables(solution, resolved, subproblem)
        found += read_planes(solution, subproblem, pairs[index:], plan.rows)
        certificates.append(solution.certificate)
        notes += [*primal.notes, *solution.notes]
        primal.share(plan.cache.trees)
    flat = [each.plane.positive for each in found if each.is_flat]
    return Outcome(plane_group(plan, found), certificates, notes, flat)


# Platt's sigmoid, fitted on decision values of rows that were held out.

FOLDS = 5


def sigmoids(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slope and the offset; with more than two classes, one pair per class against the rest."""
    if scores.ndim == 1:
        return _sigmoid(scores, codes == 1, weights)
    return np.column_stack([_sigmoid(s, codes == c, weights) for c, s in enumerate(scores.T)])


def _sigmoid(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # Platt's targets stop short of 0 and 1, which keeps the slope finite on separable values.
    n_positive, n_negative = positive.sum(), (~positive).sum()
    targets = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    scale, weights = scores.std() or 1.0, weights / weights.mean()
    weights = 1e8 * weights  # so that the default ridge is negligible
    model = LogisticRegression(tol=1e-8, max_iter=1000).fit(
        np.tile(scores / scale, 2)[:, None],
        np.repeat([1, 0], len(scores)),
        sample_weight=np.r_[weights * targets, weights * (1 - targets)],
    )
    return np.array([model.coef_.item() / scale, model.intercept_.item()])


def probabilities(logits: np.ndarray) -> np.ndarray:
    if logits.ndim == 1:
        return np.column_stack([expit(-logits), expit(logits)])
    chances = np.maximum(expit(logits), 1e-300)
    return chances / chances.sum(axis=1, keepdims=True)


# The progress bar of a fit: the problems that are solved, and the gap of the present one.

PATIENCE = 3.0  # seconds before a bar appears by itself
TICK = 1.0  # seconds between two updates of its clock


@contextmanager
def progress_bar(total: int, wanted: bool | None) -> Iterator[tqdm | None]:
    """`wanted` is the estimator's `progress`. A short fit shows no bar unless one is wanted.

    A thread keeps the bar's clock going, since a solver such as Clarabel reports nothing until it
    has finished.
    """
    on_terminal = sys.stderr and sys.stderr.isatty()
    if not (on_terminal if wanted is None else wanted):
        yield None
        return
    finished, delay = threading.Event(), 0 if wanted else PATIENCE

    def tick() -> None:
        while not finished.wait(TICK):
            bar.update(0)

    with tqdm(total=total, unit="problem", leave=False, miniters=0, delay=delay) as bar:
        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield bar
        finally:
            finished.set()
            clock.join()


def _show_gap(bar: tqdm, gap: float) -> None:
    bar.set_postfix_str(f"gap {gap:.0e}", refresh=False)
    bar.update(0)
