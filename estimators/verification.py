"""`verify`: solve a formulation's primal and dual apart, and compare them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, cast

from numpy.typing import ArrayLike

from ..derivation.checking.apart import Check, inactive_bounds, solve_apart
from ..derivation.checking.diagnosis import diagnose
from ..derivation.checking.generic import SampleProblem, Values
from ..derivation.checking.report import Report
from ..errors import SolveError
from ..language.base import Formulation
from ..language.partition import Partition
from ..language.samples import random_partition, sample_views, suggesting_data
from ..language.subproblems import Subproblem
from .base import Estimator
from .choosing import estimator_for
from .fitting.training import RowData

# For each seed: the kernel, how far the classes are apart, and the share of generic parameters that
# are above 1. The last two keep the model's own parameters.
SAMPLES = (
    ("linear", 0.3, 0.0),
    ("rbf", 0.3, 0.0),
    ("linear", 0.8, 0.5),
    ("rbf", 0.8, 0.5),
    ("linear", 0.3, None),
    ("rbf", 0.3, None),
)
# A bound shows only where it is active, so a written dual goes on to these until each has been.
FURTHER = (
    ("linear", 0.8, 0.0),
    ("linear", 1.5, 0.5),
    ("linear", 0.5, 0.5),
    ("linear", 1.0, 0.0),
    ("linear", 0.3, 1.0),
)
SEEDS = range(len(SAMPLES))
SEPARABLE = 3.0  # for a hard margin


class Trial(NamedTuple):
    check: Check
    sample: SampleProblem
    given: Values
    generic: Values


def verify(
    model: Formulation | type[Formulation] | Estimator,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    seed: int | None = None,
    row_data: RowData | None = None,
) -> Report:
    """Check that a dual has its primal's optimal value, and recovers an optimal plane.

    A hand-written dual that fails is diagnosed. A formulation without one is checked against its
    derived dual, and a non-convex one by a convex majoriser.

    Parameters
    ----------
    model : formulation or estimator
    X, y, row_data : optional
        As in its `fit`. Without data the check runs on small seeded problems, linear and
        RBF, with generic values for every numeric parameter, row datum, state and row weight, and
        then with the model's own parameters.
    seed : int, optional
        Run only the small problems of this seed, as named by a report that failed.

    Returns
    -------
    A report with `ok`, `gap`, `checks`, `findings` and `seed`, the `values` of each check, what
    was held `fixed`, and the bounds that stayed `inactive`. It is true if every check passed.

    Examples
    --------
    >>> from twinview import TSVM, verify
    >>> verify(TSVM()).ok
    True
    """
    if isinstance(model, type) and issubclass(model, Formulation):
        model = model()
    estimator = estimator_for(cast(Formulation | Estimator, model))
    estimator._check()
    formulation = estimator.formulation
    solver = "osqp" if estimator.solver == "osqp" else "clarabel"
    kind = "hand-written" if _has_written_dual(formulation) else "derived"
    title = f"{type(formulation).__name__} against its {kind} dual"
    title = f"A convex majoriser of {title}" if formulation.nonconvex else title
    if X is None and y is not None:
        raise ValueError("verify was given y without X.")
    if X is None:
        return _seeded(formulation, title, SEEDS if seed is None else [seed], solver, estimator.tol)
    checks = []
    for name, partition in partitions(estimator, X, y, row_data):
        for index, (label, subproblem) in enumerate(_planes(formulation, partition, name)):
            resolved = formulation.bound_to(subproblem, index)
            checks.append(solve_apart(resolved, subproblem, label, solver, estimator.tol))
    report = Report(title, tuple(checks))
    if report.ok:
        return report
    small = _seeded(formulation, title, SEEDS, solver, estimator.tol, partition.n_views)
    return replace(report, findings=small.findings, seed=small.seed)


def partitions(
    model: Estimator, X: Any, y: ArrayLike | None, row_data: RowData | None
) -> list[tuple[str, Partition]]:
    """The name and the rows of each problem that a fit on this data would solve."""
    plan = model._plan(X, y, row_data)
    classes = plan.data.labels.classes.tolist()

    def name(c: int | None) -> str:
        return "the rest" if c is None else str(classes[c]) if classes else "the data"

    return [
        (" against ".join(map(name, group)), plan.partition(group)) for group in plan.class_groups
    ]


def _has_written_dual(formulation: Formulation) -> bool:
    return formulation.follows_primal("dual") and not formulation.nonconvex


def _planes(
    formulation: Formulation, partition: Partition, name: str
) -> list[tuple[str, Subproblem]]:
    subproblems = formulation.subproblems(partition)
    if len(subproblems) == 1:
        return [(name, subproblems[0])]
    return [(f"{name}, plane {k + 1}", each) for k, each in enumerate(subproblems)]


def _seeded(
    formulation: Formulation,
    title: str,
    seeds: Iterable[int],
    solver: str,
    tol: float,
    n_views: int = 0,
) -> Report:
    n_views = n_views or sample_views(formulation)
    formulation.check(n_views)
    checks: list[Check] = []
    values: dict[str, Values] = {}
    varied: set[str] = set()
    written = _has_written_dual(formulation)
    inactive: dict[int, set[str]] = {}  # for each plane, in all its samples with generic values

    def trials(seed: int, index: int, label: str) -> Iterator[Trial]:
        for step, settings in enumerate([SAMPLES[seed % len(SAMPLES)], *FURTHER]):
            kernel, overlapping, large_share = settings
            draw = seed + 1000 * step
            name = f"{label}, further linear sample {step}" if step else label
            for separation in (overlapping, SEPARABLE):
                try:
                    sample = SampleProblem.of(formulation, n_views, draw, kernel, index, separation)
                    given, generic = sample.generic_values(draw, large_share)
                    posed = sample.posed(generic)
                    check = solve_apart(*posed, name, solver, tol)
                    break
                except SolveError:
                    if separation == SEPARABLE and not step:
                        raise
            else:  # the primal has no solution on this further sample
                continue
            varied.update(generic)
            yield Trial(check, sample, given, generic)
            if not written:
                return
            if large_share is not None and inactive.get(index) != set():
                found = inactive_bounds(*posed)
                inactive[index] = found & inactive.get(index, found)
            if inactive.get(index) == set():
                return

    for seed in seeds:
        kernel = SAMPLES[seed % len(SAMPLES)][0]
        partition = random_partition(formulation, seed, n_views, kernel)
        planes = _planes(formulation, partition, f"seed {seed}, {kernel}")
        for index, (label, _) in enumerate(planes):
            with suggesting_data("verify", partition):
                check, sample, given, generic = _decisive(trials(seed, index, label))
            checks.append(check)
            values[check.name] = given | generic | {"row weights": sample.partition.weights}
            fixed = {name: value for name, value in given.items() if name not in varied}
            fixed |= {"views": n_views} if formulation.multi_view else {}
            report = Report(title, tuple(checks), values=values, fixed=fixed)
            if not check.ok:
                findings = diagnose(*sample.posed(generic), check) if written else []
                return replace(report, findings=tuple(findings), seed=seed)
    return replace(report, inactive=tuple(sorted(set().union(*inactive.values()))))


def _decisive(trials: Iterator[Trial]) -> Trial:
    """The first that fails, or else the first."""
    first = next(trials)
    return next((each for each in chain([first], trials) if not each.check.ok), first)
