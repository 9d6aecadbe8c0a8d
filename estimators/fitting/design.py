"""The geometry that the options give the rows of one fit."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from ...geometry.factorisations import Factor
from ...geometry.graphs import Distances, Graph, distances, laplacian, shuffled_rows
from ...geometry.kernels import Kernel, Matrix, dense
from ...geometry.memory import LANDMARKS, require_memory
from ...geometry.spaces import (
    Columns,
    Geometry,
    KernelSpace,
    Nystroem,
    Space,
    empirical_space,
    linear_space,
)
from ...language.usage import Scope
from .cache import Cache, key_of
from .inputs import is_list_of_views
from .options import Options, per_view, positive, resolve_kernels, whole
from .training import TrainingSet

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


def design(
    options: Options,
    data: TrainingSet,
    rows: np.ndarray,
    scope: Scope,
    columns: bool,
    cache: Cache,
) -> Design:
    """With `columns`, a linear view keeps its own columns whatever `n_components` is."""
    where = rows.tobytes()
    features = (columns, *(key_of(getattr(options, name)) for name in FEATURE_SETTINGS))
    edges = tuple(key_of(getattr(options, name)) for name in GRAPH_SETTINGS)

    def make() -> Design:
        kernels, bases, spaces = cache.get(
            ("spaces", where), features, lambda: _spaces(options, data, rows, columns)
        )
        return Design(rows, kernels, bases, _geometry(options, data, rows, kernels, spaces, cache))

    found = cache.get(("design", where), (features, edges), make)
    exact = [
        s for s in found.geometry.spaces if isinstance(s, KernelSpace) and s.known_gram is None
    ]
    if scope == Scope.GRAPH and exact:  # refuse before the search for neighbours, not after it
        require_memory((len(exact) + 1) * len(rows) ** 2, len(rows), LANDMARKS)
    return found


def extended(
    found: Design, options: Options, data: TrainingSet, rows: np.ndarray, cache: Cache
) -> Geometry:
    """The features of a design on more rows, as a fitted model computes them for new ones.

    No solver works in it. It gives a primal real numbers on the call that shows that it needs them.
    """

    def factor(kernel: Kernel, basis: Matrix | None, space: Space) -> Factor:
        X = kernel.select({kernel.source: data.views[kernel.source][rows]})
        X = X if basis is None else kernel.gram(X, basis)
        inverse = space.plain.factor.inverse
        X = X @ inverse if inverse.ndim else X * float(inverse)
        return Factor(dense(X) * data.present[kernel.source][rows, None], inverse, 0.0)

    spaces: list[Space] = []
    for kernel, basis, space in zip(found.kernels, found.bases, found.geometry.spaces):
        present = data.present[kernel.source][rows]
        spaces.append(Columns(partial(factor, kernel, basis, space), space.size, present))
    return _geometry(options, data, rows, found.kernels, spaces, cache)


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
    listed = is_list_of_views(options.graph) or _is_list_of_callables(options.graph)
    given = per_view(options, "graph", count) if listed else (options.graph,) * count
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


def _is_list_of_callables(graph: object) -> bool:
    return isinstance(graph, list | tuple) and any(each is None or callable(each) for each in graph)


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
