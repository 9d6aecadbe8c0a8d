"""The subproblems of a fit, built on the rows that its primal turns out to need."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

import numpy as np

from ...analysis.affine import Role
from ...geometry.spaces import Geometry
from ...language.base import Formulation
from ...language.partition import Partition
from ...language.usage import Scope
from .cache import Cache, key_of
from .centring import centred_geometry
from .design import Design, design, extended
from .multiclass import ClassGroup, class_groups
from .options import Options, per_view
from .outputs import check_outputs
from .primals import Primal, primal_on, share
from .scaling import Scaling, fit_scalings, scaled_set
from .tasks import Task
from .training import TrainingSet

T = TypeVar("T")
MANY_GROUPS = 10  # of classes, which between them will ask for all of a Gram matrix


class Need(NamedTuple):
    """What a fit returns in place of a result, if its primal needs other features than it has.

    With `columns` it needs a linear view's own columns, and not an approximation of them.
    """

    scope: Scope
    columns: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    """`train` marks the rows to fit. The others are held out, and can only stand in a graph.

    `data` is what the primal sees: `scalings` have already been applied to its views. The features
    are built on the rows of `scope`, which `is_guess` if no primal of this fit has asked for it.
    """

    formulation: Formulation
    task: Task
    data: TrainingSet
    options: Options
    cache: Cache
    train: np.ndarray
    scope: Scope = Scope.LABELLED
    is_guess: bool = False
    columns: bool = False
    scalings: Mapping[int, Scaling] = field(default_factory=dict)

    @cached_property
    def weights(self) -> np.ndarray:
        task, data = self.task, self.data
        return self.cache.get(
            ("weights", self.train.tobytes()),
            key_of(vars(task)),
            lambda: task.weights(data.labels, data.sample_weight, self.train),
        )

    @cached_property
    def labelled(self) -> np.ndarray:
        """A row of weight zero counts as having no label."""
        return self.train & self.data.labels.known & (self.weights > 0)

    @cached_property
    def design(self) -> Design:
        rows = np.flatnonzero([self.labelled, self.train, np.ones_like(self.train)][self.scope])
        found = design(self.options, self.data, rows, self.scope, self.columns, self.cache)
        self.formulation.check(len(found.kernels))
        if len(self.class_groups) >= MANY_GROUPS:
            for space in found.geometry.spaces:
                space.entries_asked = space.n_rows**2
        return found

    @property
    def scheme(self) -> str:
        return self.task.scheme(self.formulation)

    @cached_property
    def class_groups(self) -> list[ClassGroup]:
        return class_groups(len(self.data.labels.classes), self.scheme)

    @cached_property
    def _extended(self) -> Geometry | None:
        if self.scope > Scope.LABELLED or np.array_equal(self.labelled, self.train):
            return None
        rows = np.flatnonzero(self.train)
        return extended(self.design, self.options, self.data, rows, self.cache)

    def partition(self, group: ClassGroup) -> Partition:
        data, rows = self.data, slice(None) if self.scope == Scope.GRAPH else self.train
        codes, labelled = data.labels.codes[rows], self.labelled[rows]
        places = np.full(data.n_rows, -1)
        places[self.design.rows] = np.arange(len(self.design.rows))
        sides = tuple(labelled & (codes != group[0] if c is None else codes == c) for c in group)
        return Partition(
            self.design.geometry,
            self.scope,
            places[rows],
            sides,
            labelled & ~np.logical_or.reduce(sides),
            (self.train & ~data.labels.known)[rows],
            self.weights[rows],
            tuple(data.present[kernel.source][rows] for kernel in self.design.kernels),
            {name: values[rows] for name, values in data.row_data.items()},
            None if data.labels.targets is None else data.labels.targets[rows],
            self._extended,
        )

    def each_primal(self, group: ClassGroup) -> Iterator[Primal | Need]:
        """The primal of each subproblem in turn, or what it needs if this plan does not suit it.

        Call `share` on one before asking for the next, and the next may have the same tree.
        """
        whole = self.partition(group)
        for index, partition in enumerate(self.formulation.partitions(whole)):
            bound = self.formulation.bind(index, whole.n_views, len(whole.sides))
            primal = primal_on(bound, partition, self.cache.trees)
            if isinstance(primal, Primal) and primal.tree.reader.centres:
                moved = centred_geometry(self.formulation, whole)
                if moved is not None:
                    primal = primal_on(bound, replace(partition, geometry=moved), self.cache.trees)
            if isinstance(primal, Scope):
                yield Need(primal)
            elif self.is_guess and primal.tree.subproblem.usage.scope < self.scope:
                yield Need(Scope.LABELLED)
            elif self._needs_columns(primal):
                yield Need(self.scope, columns=True)
            else:
                self._check(primal)
                if index == 0 and group == self.class_groups[0]:
                    primal = primal._replace(
                        notes=check_outputs(self.formulation, whole) + primal.notes
                    )
                yield primal

    def primals(self, group: ClassGroup) -> list[Primal]:
        """For a plan that is known to have the rows that they need."""
        return cast(list[Primal], list(self.each_primal(group)))

    @cached_property
    def first_primals(self) -> list[Primal]:
        return self.primals(self.class_groups[0])

    def _needs_columns(self, primal: Primal) -> bool:
        """Whether a linear view is approximated, and the primal could tell."""
        found, structure = self.design, primal.structure
        tied = {w.space for w in structure.unknowns if w not in structure.invariant}
        return self.options.kernel_map == "rkhs" and any(
            kernel.function == "linear" and basis is not None and space in tied
            for kernel, basis, space in zip(found.kernels, found.bases, found.geometry.spaces)
        )

    def _check(self, primal: Primal) -> None:
        """Refuse a primal that would silently ignore a part of what it was given."""
        name, used = type(self.formulation).__name__, primal.tree.subproblem.usage.kinds
        if not any(unknown.role is Role.NORMAL for unknown in primal.structure.unknowns):
            raise ValueError(
                f"The primal of {name} never uses the plane's own variables, so the model would "
                "have nothing to predict with. Use plane.v or data.w in place of a new cp.Variable."
            )
        if "weights" not in used and np.any(self.weights[self.labelled] != 1):
            raise ValueError(
                f"The primal of {name} does not use the rows' weights, so class_weight and "
                "sample_weight would be ignored. Write its loss as `weights @ loss` instead of "
                "`cp.sum(loss)`."
            )
        for kernel, space in zip(self.design.kernels, self.design.geometry.spaces):
            if "present" not in used and not space.present.all():
                raise ValueError(
                    f"NaN in view {kernel.source + 1}, row {self.design.rows[~space.present][0]} "
                    f"(counted from 0), and the primal of {name} does not read view.present. "
                    "Impute or drop such rows first."
                )


def scaled(plan: Plan) -> Plan:
    """The plan on scaled views, if its options ask for them.

    Held-out rows and labelled rows of weight zero have no part in the statistics. Each scaling
    gives other features, so it gets a cache of its own.
    """
    data, scale = plan.data, plan.options.scale
    if scale is None:
        return plan
    rows = plan.labelled
    if plan.task.name != "novelty detection":  # there, an unlabelled row may be a novel one
        rows = rows | (plan.train & ~data.labels.known)
    kernels = per_view(plan.options, "kernel", len(data.views))
    sources = [k for k, kernel in enumerate(kernels) if kernel != "precomputed"]

    def make() -> tuple[dict[int, Scaling], TrainingSet, Cache]:
        scalings = fit_scalings(data, scale, sources, rows)
        return scalings, scaled_set(data, scalings), Cache(plan.cache.reuse, plan.cache.trees)

    scalings, scaled_data, cache = plan.cache.get(("scaled", scale, rows.tobytes()), sources, make)
    return replace(plan, data=scaled_data, cache=cache, scalings=scalings)


def with_enough_rows(work: Callable[[Plan], T | Need], plan: Plan) -> tuple[Plan, T]:
    """Do the work on the labelled rows alone, and again with more whenever a primal needs them.

    The scope of the fit before is tried first. It is kept only if every primal needs it, so the
    result does not depend on that fit.
    """
    if plan.cache.scope > plan.scope:
        guess = replace(plan, scope=plan.cache.scope, is_guess=True)
        with suppress(Exception):  # an error that is not due to the guess comes again below
            result = work(guess)
            if not isinstance(result, Need):
                return guess, result
    result = work(plan)
    while isinstance(result, Need):
        plan = replace(plan, scope=result.scope, columns=plan.columns or result.columns)
        result = work(plan)
    plan.cache.scope = plan.scope
    return plan, result


def complete_plan(
    formulation: Formulation, task: Task, data: TrainingSet, options: Options
) -> Plan:
    """The plan for all rows, once every one of its primals has what it needs."""

    def first_need(plan: Plan) -> Need | None:
        for group in plan.class_groups:
            for primal in plan.each_primal(group):
                if isinstance(primal, Need):
                    return primal
                share(primal, plan.cache.trees)
        return None

    everything = np.ones(data.n_rows, dtype=bool)
    plan = Plan(formulation, task, data, options, Cache(), everything)
    return with_enough_rows(first_need, scaled(plan))[0]
