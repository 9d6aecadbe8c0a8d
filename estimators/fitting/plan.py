"""The subproblems of a fit, built on the rows that its primal turns out to need."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from ...analysis.structure import Structure
from ...analysis.unknowns import Role
from ...language.base import Formulation
from ...language.partition import Partition
from ...language.subproblems import Subproblem
from ...language.usage import Scope, Widen
from .cache import Cache, key_of
from .centring import centred_partition
from .design import Design, design
from .multiclass import ClassGroup, class_groups
from .options import Options, per_view
from .outputs import check_outputs
from .primals import Primal, built, reweighted
from .scaling import Scaling, fit_scalings, scaled_set
from .tasks import Task
from .training import TrainingSet

T = TypeVar("T")
MOST_KEPT = 100  # class groups, whose primals a search keeps


@dataclass(frozen=True, eq=False)
class Plan:
    """`train` marks the rows to fit. The others are held out, and can only stand in a graph.

    `data` is what the primal sees: `scalings` have already been applied to its views.
    """

    formulation: Formulation
    task: Task
    data: TrainingSet
    options: Options
    cache: Cache
    train: np.ndarray
    scope: Scope = Scope.LABELLED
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
        return found

    @property
    def scheme(self) -> str:
        return self.task.scheme(self.formulation)

    @cached_property
    def class_groups(self) -> list[ClassGroup]:
        return class_groups(len(self.data.labels.classes), self.scheme)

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
        )

    def primals(self, group: ClassGroup) -> list[Primal]:
        """One per subproblem. It raises `Widen` if they need more than this scope."""
        return self.first_primals if group == self.class_groups[0] else self._primals(group)

    @cached_property
    def first_primals(self) -> list[Primal]:
        first, *others = self._primals(self.class_groups[0])
        notes = check_outputs(self.formulation, first.tree.subproblem.partition)
        return [first._replace(notes=notes + first.notes), *others]

    def _primals(self, group: ClassGroup) -> list[Primal]:
        slot = ("primals", self.train.tobytes(), self.scope, group)
        key = self.design, key_of(self.weights), type(self.formulation)
        earlier = self.cache.get(slot, key, lambda: None)
        if earlier and (found := reweighted(earlier, self.formulation)):
            return found
        partition = self.partition(group)
        found = built(self.formulation, partition, self._check)
        if any(each.tree.reader.centres for each in found):
            moved = centred_partition(self.formulation, partition)
            found = found if moved is None else built(self.formulation, moved, self._check)
        if self.cache.reuse and len(self.class_groups) <= MOST_KEPT:
            self.cache.put(slot, key, found)
        return found

    def _check(self, subproblem: Subproblem, structure: Structure) -> None:
        """Refuse a primal that would silently ignore a part of what it was given."""
        name, used = type(self.formulation).__name__, subproblem.usage.kinds
        if not any(unknown.role is Role.NORMAL for unknown in structure.unknowns):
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
        for kernel, basis, space in zip(
            self.design.kernels, self.design.bases, self.design.geometry.spaces
        ):
            if "present" not in used and not space.present.all():
                raise ValueError(
                    f"NaN in view {kernel.source + 1}, row {self.design.rows[~space.present][0]} "
                    f"(counted from 0), and the primal of {name} does not read view.present. "
                    "Impute or drop such rows first."
                )
            approximated = (
                kernel.function == "linear"
                and basis is not None
                and self.options.kernel_map == "rkhs"
            )
            if approximated and any(
                w.space is space and w not in structure.invariant for w in structure.spaces
            ):
                raise Widen(self.scope, columns=True)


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
        return scalings, scaled_set(data, scalings), Cache(plan.cache.reuse)

    scalings, scaled_data, cache = plan.cache.get(("scaled", scale, rows.tobytes()), sources, make)
    return replace(plan, data=scaled_data, cache=cache, scalings=scalings)


def with_enough_rows(work: Callable[[Plan], T], plan: Plan) -> T:
    """Do the work on the labelled rows alone, and again with more whenever the primal asks.

    A search first tries the scope of the fit before, and keeps it only if this primal needs it.
    """
    guess = replace(plan, scope=plan.cache.scope)
    if plan.cache.reuse and guess.scope > plan.scope and _is_needed(guess):
        plan = guess
    while True:
        try:
            result = work(plan)
        except Widen as more:
            plan = replace(plan, scope=more.scope, columns=plan.columns or more.columns)
        else:
            plan.cache.scope = plan.scope
            return result


def _is_needed(plan: Plan) -> bool:
    try:
        primals = plan.first_primals
    except (Widen, Exception):  # a real error is raised again when the fit starts over
        return False
    return any(plan.scope in each.tree.subproblem.usage.needs.values() for each in primals)


def complete_plan(
    formulation: Formulation, task: Task, data: TrainingSet, options: Options
) -> Plan:
    """The plan for all rows, once every one of its primals has what it needs."""

    def build_all(plan: Plan) -> Plan:
        for group in plan.class_groups:
            plan.primals(group)
        return plan

    everything = np.ones(data.n_rows, dtype=bool)
    plan = Plan(formulation, task, data, options, Cache(), everything)
    return with_enough_rows(build_all, scaled(plan))
