"""Fitted planes and their rules: all that is needed to predict, and nothing of the formulation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from ...geometry.kernels import BATCH_ENTRIES, Kernel, Matrix, dense
from ...language.rules import Rule
from ...solvers.certificate import Certificate
from .inputs import filled, present_rows
from .multiclass import class_scores
from .scaling import Scaling

Views = Mapping[int, Matrix]  # the rows to predict, in the views of the data that were given
# Each kernel's values on the rows to predict. Models with the same bases may share them.
Grams = dict[int, np.ndarray] | None
# A rule's inputs are ("output", plane, kernel), ("function", plane, name), ("row data", name), and
# these kinds, whose key starts with a kernel.
FROM_FEATURES = "features", "squared length", "k(x, x)"


class Function(NamedTuple):
    """A further function on one view, from `view.variable(name)`."""

    view: int
    coef: np.ndarray
    intercept: float


@dataclass(frozen=True)
class Plane:
    """f_k(x) = x @ coef[k] + intercept[k] in view k; with a kernel, k(x, basis) replaces x.

    `coef[k]` is the paper's w or lambda, and `norm[k]` is |w| in feature space. A twin plane lies
    near the class `positive`. `negative` is None where it stands for all other classes. `state`
    holds the values of the primal's state and of its own named variables, and `support` the
    training rows whose multipliers are not zero. `kernel_weights` holds each view's mu, if the
    primal has terms |w|^2 / mu. With `scale`, x is the scaled row.
    """

    positive: Any
    negative: Any
    coef: tuple[np.ndarray, ...]
    intercept: np.ndarray
    norm: np.ndarray
    multipliers: Mapping[str, np.ndarray] = field(repr=False)
    certificate: Certificate
    history: tuple[float, ...] = field(default=(), repr=False)
    state: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    functions: Mapping[str, Function] = field(default_factory=dict, repr=False)
    support: np.ndarray | None = field(default=None, repr=False)
    kernel_weights: np.ndarray | None = field(default=None, repr=False)


class PlaneGroup(NamedTuple):
    """The planes of one pair of classes, or of one joint problem, with their recorded rules.

    Decision values that differ by at most `tolerance` are a tie.
    """

    planes: list[Plane]
    decision: Rule
    votes: Rule | None = None
    tolerance: float = 0.0

    @property
    def inputs(self) -> list[tuple[Any, ...]]:
        return self.decision.inputs + (self.votes.inputs if self.votes else [])

    def decide(self, inputs: Callable[..., np.ndarray], n_rows: int) -> list[np.ndarray]:
        """One decision value for each row, or one score for each plane and row."""
        found = self.decision(inputs, n_rows)
        if len(found) == 1:
            return [np.where(np.abs(found[0]) <= self.tolerance, 0.0, found[0])]
        top = np.max(found, axis=0)
        return [np.where(top - each <= self.tolerance, top, each) for each in found]


@dataclass(frozen=True)
class Predictor:
    """In a calibrated model, `sigmoids` holds a slope and an offset for each column of scores.

    `scalings` holds the scaling of each view of the data that has one. The bases and the planes
    are in the scaled units.
    """

    kernels: list[Kernel]
    bases: list[Matrix | None]
    groups: list[PlaneGroup]
    n_classes: int
    scheme: str
    categories: Mapping[str, list[str]] = field(default_factory=dict)
    sigmoids: np.ndarray | None = None
    scalings: Mapping[int, Scaling] = field(default_factory=dict)

    @cached_property
    def planes(self) -> list[Plane]:
        return [plane for group in self.groups for plane in group.planes]

    @cached_property
    def needed(self) -> set[int]:
        """The views of the data that the rules read."""
        kernels = set()
        for group in self.groups:
            for kind, *key in group.inputs:
                if kind == "output":
                    kernels.add(key[1])
                elif kind == "function":
                    kernels.add(group.planes[key[0]].functions[key[1]].view)
                elif kind in FROM_FEATURES:
                    kernels.add(key[0])
        return {self.kernels[k].source for k in kernels} or {0}

    def without_unused_bases(self) -> "Predictor":
        """The same model, with an empty basis for each kernel that is switched off."""
        used = set()
        for plane in self.planes:
            used |= {each.view for each in plane.functions.values()}
            used |= {k for k, coef in enumerate(plane.coef) if coef.any()}
        for group in self.groups:
            used |= {key[0] for kind, *key in group.inputs if kind in FROM_FEATURES}
        # For each kernel, all the rows of its basis or none.
        kept = [slice(None if k in used or x is None else 0) for k, x in enumerate(self.bases)]

        def trimmed(plane: Plane) -> Plane:
            return replace(plane, coef=tuple(coef[rows] for coef, rows in zip(plane.coef, kept)))

        return replace(
            self,
            bases=[x if x is None else x[rows] for x, rows in zip(self.bases, kept)],
            groups=[each._replace(planes=list(map(trimmed, each.planes))) for each in self.groups],
        )

    def _outputs(
        self, views: Views, k: int, coefs: Sequence[np.ndarray], grams: Grams = None
    ) -> np.ndarray:
        """One row per coefficient vector of kernel k, without a bias. A missing view gives NaN."""
        kernel, basis, coef = self.kernels[k], self.bases[k], np.column_stack(coefs)
        n_rows = next(iter(views.values())).shape[0]
        values = np.full((n_rows, coef.shape[1]), np.nan)
        if kernel.source not in views:
            return values.T
        X = kernel.select({kernel.source: filled(views[kernel.source])})
        if not coef.any():  # the kernel is switched off
            values[:] = 0
        elif basis is None:
            values[:] = X @ coef
        elif grams is not None and n_rows * len(coef) <= BATCH_ENTRIES:
            if k not in grams:
                grams[k] = kernel.gram(X, basis)
            values[:] = grams[k] @ coef
        else:
            used = np.flatnonzero(coef.any(axis=1))
            if 0 < len(used) < len(coef):
                basis, coef = basis[used], coef[used]
            for batch in gen_batches(n_rows, max(BATCH_ENTRIES // len(coef), 1)):
                values[batch] = kernel.gram(X[batch], basis) @ coef
        values[~present_rows(views[kernel.source])] = np.nan
        return values.T

    def _scaled(self, views: Views) -> dict[int, Matrix]:
        return {k: self.scalings[k].apply(X) if k in self.scalings else X for k, X in views.items()}

    def values(self, views: Views) -> np.ndarray:
        """f for each plane, kernel and row."""
        return self._values(self._scaled(views))

    def _values(self, views: Views, grams: Grams = None) -> np.ndarray:
        by_kernel = [
            self._outputs(views, k, [plane.coef[k] for plane in self.planes], grams)
            for k in range(len(self.kernels))
        ]
        intercepts = np.array([plane.intercept for plane in self.planes])
        return np.stack(by_kernel, axis=1) + intercepts[:, :, None]

    def scores(
        self, views: Views, row_data: Mapping[str, np.ndarray], grams: Grams = None
    ) -> np.ndarray:
        """The decision values; of a calibrated model, the logits of its sigmoids."""
        views = self._scaled(views)
        f = self._values(views, grams)
        n_rows = f.shape[2]
        decisions, votes = [], []
        for group in self.groups:
            own, f = f[: len(group.planes)], f[len(group.planes) :]
            inputs = partial(self._input, views, row_data, group.planes, own)
            decisions += group.decide(inputs, n_rows)
            if group.votes:
                votes.append(group.votes(inputs, n_rows))
        scores = class_scores(decisions, votes, self.n_classes, self.scheme)
        if np.isnan(scores).any():
            raise _undecided(int(np.argwhere(np.isnan(scores))[0, 0]), views)
        return scores if self.sigmoids is None else scores * self.sigmoids[0] + self.sigmoids[1]

    def _input(
        self,
        views: Views,
        row_data: Mapping[str, np.ndarray],
        planes: Sequence[Plane],
        f: np.ndarray,
        kind: str,
        *key: Any,
    ) -> np.ndarray:
        """The array that a rule's "input" step names."""
        if kind == "output":
            return f[key]
        if kind == "function":
            k, coef, intercept = planes[key[0]].functions[key[1]]
            return self._outputs(views, k, [coef])[0] + intercept
        if kind in FROM_FEATURES:
            return self._from_features(views, kind, *key)
        if key[0] not in row_data:
            raise ValueError(f"The model's rule needs row_data={{{key[0]!r}: values}}.")
        gaps = np.flatnonzero(np.isnan(row_data[key[0]]))
        if len(gaps):
            raise ValueError(
                f"The row data {key[0]!r} has a missing value in row {gaps[0]} (counted from 0), "
                "but the model's rule reads it. Fill it in, or drop that row."
            )
        return row_data[key[0]]

    def _from_features(
        self, views: Views, kind: str, k: int, mapping: np.ndarray | None = None
    ) -> np.ndarray:
        """`mapping` is a matrix or a factor that turns x, or k(x, basis), into the features."""
        kernel, basis = self.kernels[k], self.bases[k]
        X = kernel.select({kernel.source: filled(views[kernel.source])})
        if mapping is None:
            values = kernel.diagonal(X, X)
        else:
            X = X if basis is None else kernel.gram(X, basis)
            X = X @ mapping if np.ndim(mapping) else X * float(mapping)
            values = dense(X) if kind == "features" else row_norms(X, squared=True)
        values[~present_rows(views[kernel.source])] = np.nan
        return values


def _undecided(row: int, views: Views) -> ValueError:
    for k, view in views.items():
        if not present_rows(view)[row]:
            return ValueError(
                f"NaN in view {k + 1}, row {row} (counted from 0), which this model's rule cannot "
                "do without. Impute or drop such rows first."
            )
    return ValueError(f"The model's rule gives NaN for row {row} (counted from 0).")
