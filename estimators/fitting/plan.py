"""The subproblems of a fit, on the features and graphs of the rows that its primal needs.

A `Plan` starts with features on the labelled rows alone. If a primal turns out to use the
unlabelled rows or the graph, `each_primal` raises a `Need`, and `with_enough_rows`
starts again with them. So an SVM neither pays for unlabelled rows nor depends on them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from ...analysis.affine import Role
from ...geometry.factorisations import Factor
from ...geometry.graphs import Distances, Graph, distances, laplacian, shuffled_rows
from ...geometry.kernels import Kernel, KernelBank, Matrix, all_finite, dense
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
from ...language.formulation import Formulation, TrainingRows, takes_all_classes
from ...language.matrices import Partition, Rows, Scope
from .inputs import Scaling, TrainingSet, filled, take_rows, training_set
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
from .sharing import Cache, Need, Primal, SharedTrees, key_of, primal_on
from .tasks import ClassGroup, Labels, RegressionTask, Scheme, Task, class_groups

T = TypeVar("T")
SAMPLE = 20  # rows of each class, on which a primal shows its terms
MANY_GROUPS = 10  # of classes, which between them will ask for all of a Gram matrix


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
        return self.task.weights(self.data.labels, self.data.sample_weight, self.train)

    @cached_property
    def labelled(self) -> np.ndarray:
        """A row of weight zero counts as having no label."""
        return self.train & self.data.labels.known & (self.weights > 0)

    @cached_property
    def rows(self) -> np.ndarray:
        """The positions of the rows that the features are built on."""
        return np.flatnonzero([self.labelled, self.train, np.ones_like(self.train)][self.scope])

    @cached_property
    def is_precomputed(self) -> list[bool]:
        """For each view of the data."""
        kernels = per_view(self.options, "kernel", len(self.data.views))
        return [kernel == "precomputed" for kernel in kernels]

    @cached_property
    def _features(self) -> tuple[list[Kernel], list[Matrix | None], list[Space]]:
        key = self.columns, key_of([getattr(self.options, name) for name in FEATURE_SETTINGS])
        return self.cache.get(("spaces", self.rows.tobytes()), key, partial(_spaces, self))

    @property
    def kernels(self) -> list[Kernel]:
        return self._features[0]

    @property
    def bases(self) -> list[Matrix | None]:
        """What each kernel is evaluated against, or None for a linear view."""
        return self._features[1]

    @cached_property
    def geometry(self) -> Geometry:
        spaces, n = self._features[2], len(self.rows)
        if len(spaces) > len(self.data.views) and not self.formulation.multi_view:
            raise ValueError(
                f"The KernelBank gives {len(spaces)} kernels, but "
                f"{type(self.formulation).__name__} takes one. Choose one kernel, or a model that "
                "combines several, such as SimpleMKL or LpMKL."
            )
        self.formulation.check(len(spaces))
        exact = [s for s in spaces if isinstance(s, KernelSpace) and s.known_gram is None]
        if self.scope == Scope.GRAPH and exact:  # refuse before the search for neighbours
            require_memory((len(exact) + 1) * n**2, n)
        if len(self.class_groups) >= MANY_GROUPS:
            for space in exact:
                space.entries_asked = n**2
        key = key_of([spaces, *(getattr(self.options, name) for name in GRAPH_SETTINGS)])
        make = partial(_geometry, self, self.rows, spaces)
        return self.cache.get(("geometry", self.rows.tobytes()), key, make)

    @property
    def scheme(self) -> Scheme:
        return "joint" if takes_all_classes(self.formulation) else self.task.scheme

    @cached_property
    def class_groups(self) -> list[ClassGroup]:
        return class_groups(len(self.data.labels.classes), self.scheme)

    @cached_property
    def _extended(self) -> Geometry | None:
        """The features on the unlabelled rows too, as a fitted model computes them.

        No solver works in it. It gives a primal real numbers on the call that shows that it needs
        them.
        """
        if self.scope > Scope.LABELLED or np.array_equal(self.labelled, self.train):
            return None
        rows, spaces = np.flatnonzero(self.train), list[Space]()

        def factor(kernel: Kernel, basis: Matrix | None, space: Space, has: np.ndarray) -> Factor:
            X = filled(kernel.select(self.data.views)[rows])
            inverse = space.plain.factor.inverse
            X = X if basis is None else kernel.gram(X, basis)
            X = X @ inverse if inverse.ndim else X * float(inverse)
            return Factor(dense(X) * has[:, None], inverse, 0.0)

        for kernel, basis, space in zip(*self._features):
            has = self.data.present[kernel.source][rows]
            spaces.append(Columns(partial(factor, kernel, basis, space, has), space.size, has))
        return _geometry(self, rows, spaces)

    def partition(self, group: ClassGroup) -> Partition:
        """The roles of the rows in the problems of this group of classes."""
        data, rows = self.data, slice(None) if self.scope == Scope.GRAPH else self.train
        codes, labelled = data.labels.codes[rows], self.labelled[rows]
        places = np.full(data.n_rows, -1)
        places[self.rows] = np.arange(len(self.rows))
        sides = tuple(labelled & (codes != group[0] if c is None else codes == c) for c in group)
        return Partition(
            self.geometry,
            self.scope,
            places[rows],
            sides,
            labelled & ~np.logical_or.reduce(sides),
            (self.train & ~data.labels.known)[rows],
            self.weights[rows],
            tuple(data.present[kernel.source][rows] for kernel in self.kernels),
            take_rows(data.row_data, rows),
            None if data.labels.targets is None else data.labels.targets[rows],
            self._extended,
        )

    def each_primal(self, group: ClassGroup) -> Iterator[Primal]:
        """The primal of each subproblem in turn. Raise `Need` if this plan does not suit one.

        Call `share` on one before asking for the next, and the next may have the same tree.
        """
        whole = self.partition(group)
        for index, partition in enumerate(self.formulation.partitions(whole)):
            resolved = self.formulation.bind(index, whole.n_views, len(whole.sides))
            _require_gram(resolved, partition)
            primal = primal_on(resolved, partition, self.cache.trees)
            if primal.tree.reader.centres and not _sees_the_origin(primal):
                spaces = [centred_if_far(space) for space in self.geometry.spaces]
                if spaces != self.geometry.spaces:
                    moved = replace(partition, geometry=replace(self.geometry, spaces=spaces))
                    primal = primal_on(resolved, moved, self.cache.trees)
            self._check(primal)
            if index == 0 and group == self.class_groups[0]:
                primal.notes = check_outputs(self.formulation, whole) + primal.notes
            yield primal

    @cached_property
    def first_primals(self) -> list[Primal]:
        """For a plan that is known to have the rows that they need."""
        return list(self.each_primal(self.class_groups[0]))

    def _check(self, primal: Primal) -> None:
        """Refuse a primal that needs other features, or would ignore a part of what it is given."""
        usage, structure = primal.subproblem.usage, primal.structure
        if self.is_guess and usage.scope < self.scope:
            raise Need(usage.scope)
        tied = {w.space for w in structure.unknowns if w not in structure.invariant}
        if self.options.kernel_map == "rkhs" and any(
            kernel.function == "linear" and basis is not None and space in tied
            for kernel, basis, space in zip(*self._features)
        ):  # a linear view is approximated, and the primal could tell
            raise Need(self.scope, columns=True)
        name, used = type(self.formulation).__name__, usage.needs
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
        for kernel, space in zip(self.kernels, self.geometry.spaces):
            if "present" not in used and not space.present.all():
                raise ValueError(
                    f"NaN in view {kernel.source + 1}, row {self.rows[~space.present][0]} "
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
        squares = primal_on(formulation, sample, SharedTrees()).structure.squares
    except Exception as error:  # the primal may suit only the real rows
        if isinstance(error, Need) and error.scope is Scope.GRAPH:
            require_memory(2 * n**2, n)
        return
    if any(part.rows is not None for each in squares for part in each.argument.parts):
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

    def make() -> tuple[TrainingSet, dict[int, Scaling], Cache]:
        views, scalings = list(data.views), {}
        for k, X in enumerate(data.views):
            counted = np.flatnonzero(rows & data.present[k])
            if plan.is_precomputed[k] or not counted.size:
                continue
            with np.errstate(all="ignore"):
                scalings[k] = Scaling.of(X[counted], scale)
            if not all_finite(scalings[k]):
                raise ValueError(f"View {k + 1} has values that are too large for {scale=}.")
            views[k] = scalings[k].apply(X)
        return replace(data, views=views), scalings, Cache(plan.cache.trees)

    slot = "scaled", scale, rows.tobytes()
    scaled_data, scalings, cache = plan.cache.get(slot, plan.is_precomputed, make)
    return replace(plan, data=scaled_data, cache=cache, scalings=scalings)


def _with_own_rows(plan: Plan) -> Plan:
    """The plan on the rows that its formulation makes of the training rows, checked."""
    formulation, data, labels = plan.formulation, plan.data, plan.data.labels
    where = f"{type(formulation).__name__}.replace_rows"
    if not isinstance(plan.options.kernel, KernelBank):
        formulation.check(len(data.views))
    if any(plan.is_precomputed) or graph_matrices(plan.options.graph):
        raise ValueError(
            f"{where} replaces the training rows, so a precomputed kernel or graph would not match "
            "them. Pass it as a callable."
        )
    rows = np.flatnonzero(plan.labelled | (plan.train & ~labels.known))
    y = np.where(labels.known, labels.values, np.nan)
    weights = np.broadcast_to(1.0 if data.sample_weight is None else data.sample_weight, y.shape)
    views, row_data = [X[rows] for X in data.views], take_rows(data.row_data, rows)
    new = formulation.replace_rows(TrainingRows(views, y[rows], weights[rows], row_data))
    if not isinstance(new, TrainingRows):
        raise TypeError(f"{where} must return TrainingRows(views, y, weights, row_data).")
    codes, returned = np.arange(len(labels.classes)), pd.Series(np.ravel(new.y))
    if labels.targets is None and not returned.dropna().isin([0, *codes]).all():
        raise ValueError(f"{where} must code the labels as rows.y does: 0, 1 and so on, or NaN.")
    lost = labels.classes[~np.isin(codes, returned)].tolist()
    if lost:
        raise ValueError(f"{where} left the class {lost[0]!r} without rows, in {formulation!r}.")
    try:
        # Whatever the task, y holds numbers here, with NaN for an unlabelled row.
        found = training_set(RegressionTask(), new.views, new.y, None, new.weights, new.row_data)
    except ValueError as error:
        raise ValueError(f"In the rows that {where} returned: {error}") from None
    if found.layout.widths != tuple(X.shape[1] for X in views):
        raise ValueError(f"{where} must keep the views and their columns, which new rows have too.")
    if labels.targets is None:
        coded = returned.astype(float).fillna(-1).to_numpy(int)
        found = replace(found, labels=Labels(labels.classes, coded))
    return replace(
        plan, data=found, cache=Cache(plan.cache.trees), train=np.ones(found.n_rows, bool)
    )


def with_enough_rows(work: Callable[[Plan], T], plan: Plan) -> tuple[Plan, T]:
    """Do the work on the labelled rows alone, and again with more whenever a primal needs them.

    The scope of the fit before is tried first. It is kept only if every primal needs it, so the
    result does not depend on that fit.
    """
    if plan.formulation.defines("replace_rows"):
        plan = _with_own_rows(plan)
    if plan.cache.scope > plan.scope:
        guess = replace(plan, scope=plan.cache.scope, is_guess=True)
        with suppress(Exception):  # an error that is not due to the guess comes again below
            return guess, work(guess)
    while True:
        plan.cache.scope = plan.scope
        try:
            return plan, work(plan)
        except Need as need:
            plan = replace(plan, scope=need.scope, columns=plan.columns or need.columns)


def complete_plan(plan: Plan) -> Plan:
    """The plan, once every one of its primals has what it needs."""

    def build_primals(plan: Plan) -> None:
        for group in plan.class_groups:
            for primal in plan.each_primal(group):
                primal.share(plan.cache.trees)

    return with_enough_rows(build_primals, plan)[0]


def _sees_the_origin(primal: Primal) -> bool:
    """Whether it might read the rows or the centres otherwise than through their distances.

    If not, as with a sphere, rows that are far from the origin are measured from their mean.
    """
    subproblem, problem = primal.subproblem, primal.problem
    harmless = {id(part) for view in subproblem.views for part in view.in_distances}
    vectors = {id(vector.variable) for vector in subproblem.vectors}

    def sees(node: cp.Expression) -> bool:
        if isinstance(node, Rows) or id(node) in vectors:
            return True
        return id(node) not in harmless and any(map(sees, node.args))

    reads_values = "rows" in primal.needs or primal.formulation.defines("update_state")
    return reads_values or any(map(sees, [problem.objective, *problem.constraints]))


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


def _subset(X: Matrix, rows: np.ndarray) -> Matrix:
    return X if len(rows) == X.shape[0] else X[rows]


def _spaces(plan: Plan) -> tuple[list[Kernel], list[Matrix | None], list[Space]]:
    """With `plan.columns`, a linear view keeps its own columns whatever `n_components` is."""
    options, data, rows = plan.options, plan.data, plan.rows
    views = [filled(_subset(X, rows)) for X in data.views]
    present = [mask[rows] for mask in data.present]
    kernels = resolve_kernels(
        options, [_subset(X, np.flatnonzero(p)) for X, p in zip(views, present)]
    )
    count, order = options.n_components, None
    if count is not None and count < len(rows):
        order = shuffled_rows(views, options.random_state)

    def basis_and_space(kernel: Kernel) -> tuple[Matrix | None, Space]:
        X, has = kernel.select(views), present[kernel.source]
        is_precomputed = kernel.function == "precomputed"
        if is_precomputed and X.shape[1] != data.n_rows:
            raise ValueError(
                f"The precomputed kernel of view {kernel.source + 1} must be square, with a row "
                f"and a column for each training row; it has shape {data.n_rows, X.shape[1]}."
            )
        if kernel.is_layer:
            layer = per_view(options, "kernel", len(views))[kernel.source]
            basis = layer.basis(X.shape[1], kernel.source, options.random_state)
            return basis, empirical_space(kernel, X, basis, has)
        whole_basis = rows if is_precomputed else X
        chosen = np.arange(len(rows)) if order is None else order[has[order]][:count]
        if options.kernel_map == "empirical":
            basis = whole_basis[chosen[has[chosen]]]
            return basis, empirical_space(kernel, X, basis, has)
        if kernel.function == "linear" and (order is None or plan.columns or X.shape[1] <= count):
            return None, linear_space(kernel, X, has)
        basis = whole_basis[chosen]
        if order is not None:
            return basis, Nystroem(kernel, X, chosen, whole_basis, has)
        return basis, KernelSpace(kernel, X if is_precomputed else basis, basis, has)

    bases, spaces = zip(*map(basis_and_space, kernels))
    return kernels, list(bases), list(spaces)


def view_distances(plan: Plan, source: int) -> Distances:
    """Between all the rows that have this view."""
    views, rows = plan.data.views, np.flatnonzero(plan.data.present[source])
    k = per_view(plan.options, "n_neighbors", len(views))[source]
    how = k, plan.is_precomputed[source], plan.options.neighbor_search == "approximate"

    def make() -> Distances:
        # Rows that are equal in this view may differ in another, which a shared graph would see.
        order = plan.cache.get("order", None, lambda: shuffled_rows([*map(filled, views)]))
        return distances(_subset(views[source], rows), *how, np.argsort(order)[rows])

    return plan.cache.get(("distances", source, key_of(k)), how, make)


def _geometry(plan: Plan, within: np.ndarray, spaces: list[Space]) -> Geometry:
    """The spaces with a graph for each view of the data: its edges `within` these rows."""
    options, data, count = plan.options, plan.data, len(plan.data.views)
    graph = options.graph
    given = per_view(options, "graph", count) if is_per_view(graph) else (graph,) * count
    for k in per_view(options, "n_neighbors", count):
        if k is not None:
            whole(k, "n_neighbors (or None, for the dense graph)")
    sigmas = [
        None if sigma is None else positive(sigma, "sigma (or None, for the default)")
        for sigma in per_view(options, "sigma", count)
    ]

    def base(source: int) -> Matrix:
        rows, W = np.flatnonzero(data.present[source]), given[source]
        if W is None:
            apart = view_distances(plan, source)
            W = apart.adjacency(sigmas[source] or apart.default_sigma())
        elif callable(W):
            W = _checked(W(_subset(data.views[source], rows)), len(rows))
        else:
            rows, W = np.arange(data.n_rows), _checked(W, data.n_rows)
        if not np.array_equal(rows, within):
            place = sparse.eye_array(data.n_rows, format="csr")[rows][:, within]
            W = place.T @ W @ place
        return laplacian(W, options.normalize_graph)

    plain = not options.normalize_graph and options.graph_power == 1
    graphs = [Graph(partial(base, source), plain, options.graph_power) for source in range(count)]
    sources = [kernel.source for kernel in plan.kernels]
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
