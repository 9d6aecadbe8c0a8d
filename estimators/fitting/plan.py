"""The subproblems of a fit, on the features and graphs of the rows that its primal needs.

A `Plan` starts with features on the labelled rows alone. If a primal turns out to use the
unlabelled rows or the graph, `each_primal` gives a `Need` in its place, and `with_enough_rows`
starts again with them. So an SVM neither pays for unlabelled rows nor depends on them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar, cast

import cvxpy as cp
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from ...analysis.affine import Role
from ...geometry.factorisations import Factor
from ...geometry.graphs import Distances, Graph, distances, laplacian, shuffled_rows
from ...geometry.kernels import Kernel, KernelBank, Matrix, dense
from ...geometry.memory import require_memory
from ...geometry.spaces import (
    STORED_UP_TO,
    Columns,
    Geometry,
    KernelSpace,
    Nystroem,
    Space,
    centred_if_far,
    empirical_space,
    linear_space,
)
from ...language.formulation import Formulation, build_primal
from ...language.matrices import Partition, Rows, Scope
from ...language.subproblems import Subproblem
from .inputs import Scaling, TrainingSet, scaled_set, take_rows
from .options import (
    Options,
    graph_matrices,
    is_per_view,
    per_view,
    positive,
    resolve_kernels,
    whole,
)
from .outputs import check_outputs
from .replacement import replaced_rows
from .sharing import Cache, Primal, SharedTrees, key_of, primal_on, share
from .tasks import ClassGroup, Scheme, Task, class_groups

T = TypeVar("T")
SAMPLE = 20  # rows of each class, on which a primal shows its terms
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
        found = _design(self)
        if len(found.kernels) > len(self.data.views) and not self.formulation.multi_view:
            raise ValueError(
                f"The KernelBank gives {len(found.kernels)} kernels, but "
                f"{type(self.formulation).__name__} takes one. Choose one kernel, or a model that "
                "combines several, such as SimpleMKL or LpMKL."
            )
        self.formulation.check(len(found.kernels))
        if len(self.class_groups) >= MANY_GROUPS:
            for space in found.geometry.spaces:
                space.entries_asked = space.n_rows**2
        return found

    @property
    def scheme(self) -> Scheme:
        return self.task.scheme(self.formulation)

    @cached_property
    def class_groups(self) -> list[ClassGroup]:
        return class_groups(len(self.data.labels.classes), self.scheme)

    @cached_property
    def _extended(self) -> Geometry | None:
        """The design's features on the unlabelled rows too, as a fitted model computes them.

        No solver works in it. It gives a primal real numbers on the call that shows that it needs
        them.
        """
        if self.scope > Scope.LABELLED or np.array_equal(self.labelled, self.train):
            return None
        data, found, rows = self.data, self.design, np.flatnonzero(self.train)

        def factor(kernel: Kernel, basis: Matrix | None, space: Space) -> Factor:
            X = kernel.select({kernel.source: data.views[kernel.source][rows]})
            inverse = space.plain.factor.inverse
            X = X if basis is None else kernel.gram(X, basis)
            X = X @ inverse if inverse.ndim else X * float(inverse)
            return Factor(dense(X) * data.present[kernel.source][rows, None], inverse, 0.0)

        spaces: list[Space] = []
        for kernel, basis, space in zip(found.kernels, found.bases, found.geometry.spaces):
            present = data.present[kernel.source][rows]
            spaces.append(Columns(partial(factor, kernel, basis, space), space.size, present))
        return _geometry(self.options, data, rows, found.kernels, spaces, self.cache)

    def partition(self, group: ClassGroup) -> Partition:
        """The roles of the rows in the problems of this group of classes."""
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
            take_rows(data.row_data, rows),
            None if data.labels.targets is None else data.labels.targets[rows],
            self._extended,
        )

    def each_primal(self, group: ClassGroup) -> Iterator[Primal | Need]:
        """The primal of each subproblem in turn, or what it needs if this plan does not suit it.

        Call `share` on one before asking for the next, and the next may have the same tree.
        """
        whole = self.partition(group)
        for index, partition in enumerate(self.formulation.partitions(whole)):
            resolved = self.formulation.bind(index, whole.n_views, len(whole.sides))
            _require_gram(resolved, partition)
            primal = primal_on(resolved, partition, self.cache.trees)
            if isinstance(primal, Primal) and primal.tree.reader.centres:
                moved = centred_geometry(self.formulation, whole)
                if moved is not None:
                    primal = primal_on(
                        resolved, replace(partition, geometry=moved), self.cache.trees
                    )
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

    @cached_property
    def first_primals(self) -> list[Primal]:
        """For a plan that is known to have the rows that they need."""
        return cast(list[Primal], list(self.each_primal(self.class_groups[0])))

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


def _require_gram(formulation: Formulation, partition: Partition) -> None:
    """Refuse before the primal computes anything on many rows, such as their neighbours.

    A graph or a square of the outputs takes a whole Gram matrix. A sample of the rows shows both.
    """
    space, n = partition.geometry.spaces[0], len(partition.places)
    if n <= STORED_UP_TO or not isinstance(space, KernelSpace) or space.known_gram is not None:
        return
    roles = (*partition.sides, partition.rest, partition.unlabelled)
    sample = partition.taken(np.concatenate([np.flatnonzero(each)[:SAMPLE] for each in roles]))
    try:
        found = primal_on(formulation, sample, SharedTrees())
    except Exception:  # the primal may suit only the real rows
        return
    if found is Scope.GRAPH:
        require_memory(2 * n**2, n)
    elif isinstance(found, Primal) and any(
        part.rows is not None for each in found.structure.squares for part in each.argument.parts
    ):
        require_memory(2 * partition.labelled.sum() ** 2, n)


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

    def make() -> tuple[TrainingSet, dict[int, Scaling], Cache]:
        return *scaled_set(data, scale, sources, rows), Cache(plan.cache.reuse, plan.cache.trees)

    scaled_data, scalings, cache = plan.cache.get(("scaled", scale, rows.tobytes()), sources, make)
    return replace(plan, data=scaled_data, cache=cache, scalings=scalings)


def _with_own_rows(plan: Plan) -> Plan:
    """The plan on the rows that its formulation makes of the training rows, if it makes any."""
    formulation, options = plan.formulation, plan.options
    if not formulation.defines("replace_rows"):
        return plan
    if not isinstance(options.kernel, KernelBank):
        formulation.check(len(plan.data.views))
    is_precomputed = "precomputed" in per_view(options, "kernel", len(plan.data.views))
    if is_precomputed or graph_matrices(options.graph):
        raise ValueError(
            f"{type(formulation).__name__} replaces the training rows, so a precomputed kernel or "
            "graph would not match them. Pass it as a callable."
        )
    rows = np.flatnonzero(plan.labelled | (plan.train & ~plan.data.labels.known))
    data = replaced_rows(formulation, plan.data, rows)
    cache = Cache(plan.cache.reuse, plan.cache.trees)
    return replace(plan, data=data, cache=cache, train=np.ones(data.n_rows, dtype=bool))


def with_enough_rows(work: Callable[[Plan], T | Need], plan: Plan) -> tuple[Plan, T]:
    """Do the work on the labelled rows alone, and again with more whenever a primal needs them.

    The scope of the fit before is tried first. It is kept only if every primal needs it, so the
    result does not depend on that fit.
    """
    plan = _with_own_rows(plan)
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


def complete_plan(plan: Plan) -> Plan:
    """The plan, once every one of its primals has what it needs."""

    def first_need(plan: Plan) -> Need | None:
        for group in plan.class_groups:
            for primal in plan.each_primal(group):
                if isinstance(primal, Need):
                    return primal
                share(primal, plan.cache.trees)
        return None

    return with_enough_rows(first_need, plan)[0]


# Measure rows that are far from the origin from their mean, if the primal cannot tell.
#
# That is so if it reads the rows and the centres only through their distances, as a sphere does.


def centred_geometry(formulation: Formulation, partition: Partition) -> Geometry | None:
    """None if no view is far from the origin, or if moving it might change the model."""
    spaces = [centred_if_far(space) for space in partition.geometry.spaces]
    if spaces == list(partition.geometry.spaces) or formulation.defines("update_state"):
        return None
    for index, subproblem in enumerate(formulation.subproblems(partition)):
        problem = build_primal(formulation.bound_to(subproblem, index), subproblem)
        if _sees_the_origin(problem, subproblem):
            return None
    return replace(partition.geometry, spaces=spaces)


def _sees_the_origin(problem: cp.Problem, subproblem: Subproblem) -> bool:
    harmless = {id(part) for view in subproblem.views for part in view.in_distances}
    vectors = {id(vector.variable) for vector in subproblem.vectors}

    def sees(node: cp.Expression) -> bool:
        if isinstance(node, Rows) or id(node) in vectors:
            return True
        return id(node) not in harmless and any(map(sees, node.args))

    read_values = "rows" in subproblem.usage.kinds
    return read_values or any(map(sees, [problem.objective, *problem.constraints]))


# The geometry that the options give the rows of one fit.

FEATURE_SETTINGS = (
    "kernel",
    "gamma",
    "degree",
    "coef0",
    "kernel_scale",
    "kernel_map",
    "n_components",
    "random_state",
)
GRAPH_SETTINGS = (
    "sigma",
    "n_neighbors",
    "neighbor_search",
    "graph",
    "normalize_graph",
    "graph_power",
)


@dataclass(frozen=True, eq=False)
class Design:
    """`rows` are those of the training set that the spaces are built on.

    `bases` holds what each kernel is evaluated against, or None for a linear view.
    """

    rows: np.ndarray
    kernels: list[Kernel]
    bases: list[Matrix | None]
    geometry: Geometry


def _design(plan: Plan) -> Design:
    """With `plan.columns`, a linear view keeps its own columns whatever `n_components` is."""
    options, data, cache = plan.options, plan.data, plan.cache
    rows = np.flatnonzero([plan.labelled, plan.train, np.ones_like(plan.train)][plan.scope])
    where = rows.tobytes()
    features = (plan.columns, *(key_of(getattr(options, name)) for name in FEATURE_SETTINGS))
    edges = tuple(key_of(getattr(options, name)) for name in GRAPH_SETTINGS)

    def make() -> Design:
        kernels, bases, spaces = cache.get(
            ("spaces", where), features, lambda: _spaces(options, data, rows, plan.columns)
        )
        return Design(rows, kernels, bases, _geometry(options, data, rows, kernels, spaces, cache))

    found = cache.get(("design", where), (features, edges), make)
    exact = [
        s for s in found.geometry.spaces if isinstance(s, KernelSpace) and s.known_gram is None
    ]
    if plan.scope == Scope.GRAPH and exact:  # refuse before the search for neighbours, not after it
        require_memory((len(exact) + 1) * len(rows) ** 2, len(rows))
    return found


def _subset(X: Matrix, rows: np.ndarray) -> Matrix:
    return X if len(rows) == X.shape[0] else X[rows]


def _spaces(
    options: Options, data: TrainingSet, rows: np.ndarray, columns: bool
) -> tuple[list[Kernel], list[Matrix | None], list[Space]]:
    views = [_subset(X, rows) for X in data.views]
    present = [mask[rows] for mask in data.present]
    kernels = resolve_kernels(
        options, [_subset(X, np.flatnonzero(p)) for X, p in zip(views, present)]
    )
    count, order = options.n_components, None
    if count is not None and count < len(rows):
        order = shuffled_rows(views, options.random_state)
    bases: list[Matrix | None] = []
    spaces: list[Space] = []
    for kernel in kernels:
        X, has = kernel.select(views), present[kernel.source]
        if kernel.function == "precomputed" and X.shape[1] != data.n_rows:
            raise ValueError(
                f"The precomputed kernel of view {kernel.source + 1} must be square, with a row "
                "and a column for each training row; it has shape "
                f"{data.views[kernel.source].shape}."
            )
        if kernel.is_layer:
            layer = per_view(options, "kernel", len(views))[kernel.source]
            bases.append(layer.basis(X.shape[1], kernel.source, options.random_state))
            spaces.append(empirical_space(kernel, X, bases[-1], has))
            continue
        exact = order is None or columns or X.shape[1] <= (count or 0)
        if kernel.function == "linear" and exact and options.kernel_map == "rkhs":
            bases.append(None)
            spaces.append(linear_space(kernel, X, has))
            continue
        chosen = np.arange(len(rows)) if order is None else order[has[order]][:count]
        chosen = chosen[has[chosen]] if options.kernel_map == "empirical" else chosen
        whole_basis = rows if kernel.function == "precomputed" else X
        basis = whole_basis[chosen]
        bases.append(basis)
        if options.kernel_map == "empirical":
            spaces.append(empirical_space(kernel, X, basis, has))
        elif order is not None:
            spaces.append(Nystroem(kernel, X, chosen, whole_basis, has))
        else:
            spaces.append(
                KernelSpace(kernel, X if kernel.function == "precomputed" else basis, basis, has)
            )
    return kernels, bases, spaces


def view_distances(
    options: Options, data: TrainingSet, kernels: list[Kernel], source: int, cache: Cache
) -> Distances:
    """Between all the rows that have this view."""
    k = per_view(options, "n_neighbors", len(data.views))[source]
    gram = any(each.function == "precomputed" for each in kernels if each.source == source)
    rows = np.flatnonzero(data.present[source])
    how = k, gram, options.neighbor_search == "approximate"

    def make() -> Distances:
        # Rows that are equal in this view may differ in another, which a shared graph would see.
        places = cache.get("places", None, lambda: np.argsort(shuffled_rows(data.views)))
        return distances(_subset(data.views[source], rows), *how, places[rows])

    return cache.get(("distances", source, key_of(k)), how, make)


def _geometry(
    options: Options,
    data: TrainingSet,
    within: np.ndarray,
    kernels: list[Kernel],
    spaces: list[Space],
    cache: Cache,
) -> Geometry:
    """The spaces with a graph for each view of the data: its edges `within` these rows."""
    count, normalize, power = len(data.views), options.normalize_graph, options.graph_power
    graph = options.graph
    given = per_view(options, "graph", count) if is_per_view(graph) else (graph,) * count
    for k in per_view(options, "n_neighbors", count):
        if k is not None:
            whole(k, "n_neighbors (or None, for the dense graph)")
    sigmas = [
        None if sigma is None else positive(sigma, "sigma (or None, for the default)")
        for sigma in per_view(options, "sigma", count)
    ]

    def adjacency(source: int) -> Matrix:
        rows, W = np.flatnonzero(data.present[source]), given[source]
        if W is not None and not callable(W):
            return _checked(W, data.n_rows)
        if W is None:
            apart = view_distances(options, data, kernels, source, cache)
            W = apart.adjacency(sigmas[source] or apart.default_sigma())
        else:
            W = _checked(W(_subset(data.views[source], rows)), len(rows))
        if len(rows) == data.n_rows:
            return W
        place = sparse.eye_array(data.n_rows, format="csr")[rows]
        return place.T @ W @ place

    def base(source: int) -> Matrix:
        W = adjacency(source)
        return laplacian(W if len(within) == data.n_rows else W[within][:, within], normalize)

    plain = not normalize and power == 1
    graphs = [Graph(partial(base, source), plain, power) for source in range(count)]
    sources = [kernel.source for kernel in kernels]
    return Geometry.of(spaces, [graphs[source] for source in sources], sources)


def subgraph(graph: Any, rows: np.ndarray) -> Any:
    """A value of an estimator's `graph`, for these rows alone."""
    if is_per_view(graph):
        return [subgraph(entry, rows) for entry in graph]
    if graph is None or callable(graph):
        return graph
    matrix = sparse.csr_matrix(graph) if sparse.issparse(graph) else np.asarray(graph)
    return matrix[rows][:, rows]


def _checked(W: Any, n_rows: int) -> Matrix:
    W = check_array(W, accept_sparse="csr", dtype=np.float64, input_name="graph")
    W = sparse.csr_array(W) if sparse.issparse(W) else W
    if W.shape != (n_rows, n_rows):
        raise ValueError(
            f"graph must have a row and a column for each of the {n_rows} training rows, but has "
            f"shape {W.shape}. A callable from X to the matrix follows any split of the rows."
        )
    if W.min() < 0:
        raise ValueError("graph is an adjacency matrix, not a Laplacian, so it cannot be negative.")
    if abs(W - W.T).max() > 1e-9 * W.max():
        raise ValueError("graph must be symmetric. Pass (W + W.T) / 2, or the larger of the two.")
    return (W + W.T) / 2
