"""`verify`: solve a formulation's primal and dual apart, and compare them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import astuple, dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..derivation.checking.apart import Check, problem_to_check, solve_apart, unreached_ends
from ..derivation.checking.diagnosis import Finding, diagnose
from ..derivation.checking.generic import SampleProblem, SampleValues
from ..derivation.printing.notation import printable
from ..documents import Document, Table
from ..errors import SolveError
from ..language.formulation import Formulation
from ..language.matrices import Partition
from ..language.samples import random_partition, sample_views, suggesting_data
from ..language.subproblems import Subproblem
from ..solvers.backends import Backend
from .estimator import Estimator, estimator_for
from .fitting.inputs import RowData, TrainingSet, take_rows
from .fitting.options import per_view, whole
from .fitting.plan import Plan, complete_plan, subgraph
from .fitting.tasks import Labels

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


def verify(
    model: Formulation | type[Formulation] | Estimator,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    seed: int | None = None,
    row_data: RowData | None = None,
    max_rows: int = 500,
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
        Run only the small problems of this seed, as named by a report that failed. With data, it
        is the seed of the subsample.
    max_rows : int
        Larger data are checked on a random subsample of this size, which the report states. The
        classes and the unlabelled rows have equal shares of it, as far as their rows go. With a
        kernel, the memory grows with the square of the rows, and the time with their cube.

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
    solver: Backend = "osqp" if estimator.solver == "osqp" else "clarabel"
    kind = "hand-written" if _has_written_dual(formulation) else "derived"
    title = f"{type(formulation).__name__} against its {kind} dual"
    title = f"A convex majoriser of {title}" if formulation.nonconvex else title
    if X is None:
        if y is not None:
            raise ValueError("verify was given y without X.")
        return _on_samples(
            formulation, title, SEEDS if seed is None else [seed], solver, estimator.tol
        )
    data = estimator._training_set(X, y, row_data=row_data)
    if data.n_rows > whole(max_rows, "max_rows"):
        seed = seed or 0
        title += f", on {max_rows:,} of the {data.n_rows:,} rows (max_rows={max_rows}, seed={seed})"
        data, estimator = _subsample(data, estimator, max_rows, seed)
    checks = []
    for name, partition in partitions(complete_plan(estimator._first_plan(data))):
        for index, (label, subproblem) in enumerate(_planes(formulation, partition, name)):
            bound = formulation.bound_to(subproblem, index)
            try:
                problem = problem_to_check(bound, subproblem, estimator.tol)
                checks.append(solve_apart(problem, label, solver))
            except MemoryError as error:
                advice = f"Both problems are solved by cvxpy, so lower max_rows from {max_rows}."
                raise MemoryError(f"{str(error).partition(' Use ')[0]} {advice}") from None
    report = Report(title, tuple(checks))
    if report.ok:
        return report
    small = _on_samples(formulation, title, SEEDS, solver, estimator.tol, partition.n_views)
    return replace(report, findings=small.findings, seed=small.seed)


def partitions(plan: Plan) -> list[tuple[str, Partition]]:
    """The name and the rows of each problem that the plan would solve."""
    classes = plan.data.labels.classes.tolist()

    def name(c: int | None) -> str:
        return "the rest" if c is None else str(classes[c]) if classes else "the data"

    return [
        (" against ".join(map(name, group)), plan.partition(group)) for group in plan.class_groups
    ]


def _subsample(
    data: TrainingSet, model: Estimator, count: int, seed: int
) -> tuple[TrainingSet, Estimator]:
    """Random rows from each class in turn, so that a rare class is not lost."""
    classes, codes, targets = astuple(data.labels)
    shuffled = pd.Series(codes).sample(frac=1, random_state=seed)
    rows = np.sort(shuffled.groupby(shuffled).cumcount().nsmallest(count).index)
    kernels = per_view(model, "kernel", len(data.views))
    taken = replace(
        data,
        views=[
            X[rows][:, rows] if kernel == "precomputed" else X[rows]
            for X, kernel in zip(data.views, kernels)
        ],
        labels=Labels(classes, codes[rows], None if targets is None else targets[rows]),
        row_data=take_rows(data.row_data, rows),
    )
    return taken, copy(model).set_params(graph=subgraph(model.graph, rows))


def _has_written_dual(formulation: Formulation) -> bool:
    return formulation.follows_primal("dual") and not formulation.nonconvex


def _planes(
    formulation: Formulation, partition: Partition, name: str
) -> list[tuple[str, Subproblem]]:
    """Each subproblem of the partition, with its name in the report."""
    subproblems = formulation.subproblems(partition)
    if len(subproblems) == 1:
        return [(name, subproblems[0])]
    return [(f"{name}, plane {k + 1}", each) for k, each in enumerate(subproblems)]


def _on_samples(
    formulation: Formulation,
    title: str,
    seeds: Iterable[int],
    solver: Backend,
    tol: float,
    n_views: int = 0,
) -> Report:
    """Check each plane on the sample of each seed, and stop at the first check that fails."""
    n_views = n_views or sample_views(formulation)
    formulation.check(n_views)
    written = _has_written_dual(formulation)
    checks: list[Check] = []
    values: dict[str, SampleValues] = {}
    varied: set[str] = set()
    inactive: dict[int, set[str]] = {}  # for each plane, in all its samples with generic values

    def tried(seed: int, index: int, label: str) -> Iterator[tuple[Check, SampleProblem]]:
        """The seed's own sample, and further ones while a written dual has inactive bounds."""
        for step, settings in enumerate([SAMPLES[seed % len(SAMPLES)], *FURTHER]):
            kernel, overlapping, large_share = settings
            draw = seed + 1000 * step
            name = f"{label}, further linear sample {step}" if step else label
            for separation in (overlapping, SEPARABLE):
                try:
                    sample = SampleProblem.of(formulation, n_views, draw, kernel, index, separation)
                    sample = sample.with_generic_values(draw, large_share)
                    problem = problem_to_check(*sample.posed(), tol)
                    check = solve_apart(problem, name, solver)
                    break
                except SolveError:
                    if separation == SEPARABLE and not step:
                        raise
            else:  # the primal has no solution on this further sample
                continue
            varied.update(sample.generic)
            yield check, sample
            if not (written and check.ok):
                return
            if large_share is not None and inactive.get(index) != set():
                found = unreached_ends(problem)
                inactive[index] = found & inactive.get(index, found)
            if inactive.get(index) == set():
                return

    for seed in seeds:
        kernel = SAMPLES[seed % len(SAMPLES)][0]
        partition = random_partition(formulation, seed, n_views, kernel)
        planes = _planes(formulation, partition, f"seed {seed}, {kernel}")
        for index, (label, _) in enumerate(planes):
            with suggesting_data("verify", partition):
                # The one that failed, or else the first.
                check, sample = min(tried(seed, index, label), key=lambda each: each[0].ok)
            checks.append(check)
            given = sample.own_values
            values[check.name] = given | sample.generic | {"row weights": sample.partition.weights}
            fixed = {name: value for name, value in given.items() if name not in varied}
            if formulation.multi_view:
                fixed["views"] = n_views
            report = Report(title, tuple(checks), values=values, fixed=fixed)
            if not check.ok:
                findings = diagnose(*sample.posed(), check) if written else []
                return replace(report, findings=tuple(findings), seed=seed)
    return replace(report, inactive=tuple(sorted(set().union(*inactive.values()))))


# What `verify` returns.

COLUMNS = {
    "primal": ".8g",
    "dual": ".8g",
    "gap": ".1e",
    "recovered": ".8g",
    "infeasibility": ".1e",
    "distance": ".1e",
}


@dataclass(frozen=True, repr=False)
class Report:
    """True if every check passed. `seed` reproduces a failure: `verify(model, seed=seed)`.

    Without data, `values` holds the numbers of each check under its name, and `fixed` holds what
    no check could vary. `inactive` names the bounds on multipliers that no sample reached.
    """

    title: str
    checks: tuple[Check, ...]
    findings: tuple[Finding, ...] = ()
    seed: int | None = None
    values: dict[str, SampleValues] = field(default_factory=dict)
    fixed: SampleValues = field(default_factory=dict)
    inactive: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    @property
    def gap(self) -> float:
        """The worst relative gap."""
        return max(check.gap for check in self.checks)

    def __bool__(self) -> bool:
        return self.ok

    def _table(self) -> Table:
        rows = []
        for check in self.checks:
            numbers = [format(getattr(check, column), form) for column, form in COLUMNS.items()]
            rows.append([check.name, *numbers, "OK" if check.ok else "FAILED"])
        verdict = f"{self.title}: {'OK' if self.ok else 'FAILED'}, worst gap {self.gap:.1e}"
        return Table(verdict, pd.DataFrame(rows, columns=["", *COLUMNS, ""]))

    def _advice(self) -> list[str]:
        lines = [f"Values of {name}: {_listed(each)}" for name, each in self.values.items()]
        if self.fixed:
            lines.append(f"Held fixed: {_listed(self.fixed)}")
        if self.inactive:
            lines.append(f"Never active, so not checked: {', '.join(self.inactive)}")
        lines += [f"{finding.kind}: {finding.message}" for finding in self.findings]
        if self.seed is not None:
            lines.append(f"A small problem that fails: verify(model, seed={self.seed})")
        return lines

    def __repr__(self) -> str:
        return printable("\n".join([Document([self._table()]).text(), *self._advice()]))

    def _repr_html_(self) -> str:
        return Document([self._table()], self._advice()).html()


def _listed(values: SampleValues) -> str:
    return ", ".join(f"{name} = {_brief(value)}" for name, value in values.items())


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"[{' '.join(map(_brief, value.flat[:3]))}{' ...' * (value.size > 3)}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
