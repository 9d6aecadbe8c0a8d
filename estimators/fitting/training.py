"""A checked training set, and the geometry that a classifier's settings give it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from ...geometry.features import embed
from ...geometry.graphs import Distances, distances
from ...geometry.kernels import Kernel, Matrix
from ...geometry.views import Geometry, make_view
from ...language.traits import Traits, traits
from .inputs import Layout, read_views, require_same_order
from .labels import Labels, encode, row_weights
from .memory import require_memory
from .settings import check_settings, per_view, positive, resolve_kernels, whole

T = TypeVar("T")


@dataclass(frozen=True)
class TrainingSet:
    views: list[Matrix]
    layout: Layout
    labels: Labels
    weights: np.ndarray


def training_set(model: Any, X: Any, y: Any, sample_weight: Any = None) -> TrainingSet:
    check_settings(model)
    views, layout = read_views(X, model.views)
    require_same_order(X, y)
    labels = encode(y, model.unlabeled)
    if len(labels.codes) != views[0].shape[0]:
        raise ValueError(f"y has {len(labels.codes)} labels, but X has {views[0].shape[0]} rows.")
    return TrainingSet(
        views, layout, labels, row_weights(labels, model.class_weight, sample_weight)
    )


@dataclass(frozen=True)
class Design:
    """What a model makes of a training set before any matrix is formed."""

    traits: Traits
    rows: np.ndarray  # a supervised model drops the unlabelled ones
    views: list[Matrix]
    kernels: list[Kernel]


@dataclass
class Workshop:
    """Builds geometries on one training set, and keeps the parts that the next may share."""

    data: TrainingSet
    _kept: dict[Any, tuple[Any, Any]] = field(default_factory=dict)

    def _shared(self, slot: Any, key: Any, make: Callable[[], T]) -> T:
        """Only the latest of each part is kept, so a long search needs the memory of one fit."""
        if slot not in self._kept or self._kept[slot][0] != key:
            self._kept[slot] = key, make()
        return self._kept[slot][1]

    def design(self, model: Any) -> Design:
        formulation, data = model.formulation, self.data
        n_views = len(resolve_kernels(model, [X[:2] for X in data.views]))
        formulation.check(n_views)
        found = traits(formulation, n_views)
        counted = data.labels.known & (data.weights > 0)
        if not found.weights and np.any(data.weights[counted] != 1):
            raise ValueError(
                f"The primal of {type(formulation).__name__} does not use the rows' weights, so "
                "class_weight and sample_weight would be ignored. Write its loss as "
                "`weights @ loss` instead of `cp.sum(loss)`."
            )
        everything = found.graph or found.unlabelled or counted.all()
        rows = np.arange(len(counted)) if everything else np.flatnonzero(counted)
        views = data.views if everything else [X[rows] for X in data.views]
        kernels = resolve_kernels(model, views)
        for kernel in kernels:
            shape = data.views[kernel.source].shape
            if kernel.function == "precomputed" and shape[0] != shape[1]:
                raise ValueError(
                    f"The precomputed kernel of view {kernel.source + 1} must be square, with a "
                    f"row and a column for each training row; it has shape {shape}."
                )
        return Design(found, rows, views, kernels)

    def distances(self, model: Any, design: Design, source: int) -> Distances:
        k = per_view(model, "n_neighbors", len(design.views))[source]
        k = None if k is None else whole(k, "n_neighbors (or None, for the dense graph)")
        gram = any(e.function == "precomputed" for e in design.kernels if e.source == source)
        X = design.views[source]
        return self._shared(("distances", source), (k, gram), lambda: distances(X, k, gram))

    def geometry(self, model: Any, design: Design) -> Geometry:
        n, found, count = len(design.rows), design.traits, len(design.views)
        sigmas = [
            None if sigma is None else positive(sigma, "sigma (or None, for the default)")
            for sigma in per_view(model, "sigma", count)
        ]
        require_memory(
            design.kernels,
            design.views,
            int(self.data.labels.known.sum()),
            model.n_components,
            found.graph * sum(k is None for k in per_view(model, "n_neighbors", count)),
            not found.coordinates,
        )
        graphs: list[Matrix] = [None] * count
        for source in range(count if found.graph else 0):
            apart = self.distances(model, design, source)
            graphs[source] = apart.laplacian(sigmas[source] or apart.default_sigma())
        landmarks = None
        if model.n_components is not None and model.n_components < n:
            rng = check_random_state(model.random_state)
            landmarks = self._shared(
                "landmarks",
                (n, model.n_components),
                lambda: rng.permutation(n)[: model.n_components],
            )
        views = []
        for k, kernel in enumerate(design.kernels):
            features = self._shared(
                ("features", k),
                (kernel, n, model.n_components, found.coordinates),
                partial(
                    embed,
                    kernel,
                    kernel.select(design.views),
                    design.rows,
                    landmarks,
                    not found.coordinates,
                ),
            )
            # An additive model's manifold term acts on the sum, so no view's own rotation helps.
            rotate = not found.coordinates and not getattr(model.formulation, "additive", False)
            views.append(make_view(features, graphs[kernel.source], rotate))
        return Geometry(views)
