"""How a fitted model predicts: from its support rows, for all planes and pairs of classes at once.

Each kernel gives one block k(X, support rows). One product with a matrix of coefficients turns it
into the outputs of every plane, and the recorded rules turn those into decision values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from ...geometry.kernels import BATCH_ENTRIES, Kernel, Matrix, batches, dense
from ...language.rules import stacked
from .inputs import RowArrays, Scaling, filled, present_rows, take_rows
from .planes import Function, Plane, PlaneGroup
from .tasks import Scheme, class_scores

Views = Mapping[int, Matrix]  # the rows to predict, in the views of the data that were given
# A rule's inputs are ("output", plane, kernel), ("function", plane, name), ("row data", name), and
# these kinds, whose key starts with a kernel.
FROM_FEATURES = "features", "squared length", "k(x, x)"
OUTPUT_ENTRIES = 2**20  # at a time. Each step of a rule keeps up to as many
SPARSE_BELOW = 0.1  # the share of non-zero coefficients, under which a sparse product is quicker


class Expansion(NamedTuple):
    """All the functions of one kernel, as the rows of  matrix @ k(basis, x) + intercepts."""

    places: list[int]  # among the outputs of all planes
    basis: Matrix | None
    matrix: Matrix
    intercepts: np.ndarray


@dataclass(frozen=True)
class Predictor:
    """All that is needed to predict, and nothing of the formulation.

    A basis is None for a linear view. Otherwise it is whole, with a row for each entry of a plane's
    `coef`, or `trimmed` to the rows that are used. `scalings` holds the scaling of each view of the
    data that has one, and the bases and the planes are in the scaled units. In a calibrated model,
    `sigmoids` holds a slope and an offset for each column of scores.
    """

    kernels: list[Kernel]
    bases: list[Matrix | None]
    groups: list[PlaneGroup]
    n_classes: int
    scheme: Scheme
    categories: Mapping[str, list[str]] = field(default_factory=dict)
    sigmoids: np.ndarray | None = None
    scalings: Mapping[int, Scaling] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds nothing that is cached."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def planes(self) -> list[Plane]:
        return [plane for group in self.groups for plane in group.planes]

    def trimmed(self) -> "Predictor":
        """The same model, without the rows whose coefficients are all exactly zero."""
        return replace(self, bases=[each.basis for each in self._expansions])

    @cached_property
    def _slots(self) -> list[int | str]:
        """The outputs of each plane: one for each kernel, and then its named functions."""
        names = {name for plane in self.planes for name in plane.functions}
        return [*range(len(self.kernels)), *sorted(names)]

    @cached_property
    def _expansions(self) -> list[Expansion]:
        by_kernel: list[dict[int, Function]] = [{} for _ in self.kernels]
        for p, plane in enumerate(self.planes):
            first = p * len(self._slots)
            for k, coef in enumerate(plane.nonzeros):
                by_kernel[k][first + k] = Function(k, coef, plane.intercept[k])
            for name, function in plane.functions.items():
                by_kernel[function.view][first + self._slots.index(name)] = function
        inputs = (key for group in self.groups for key in group.inputs)
        mapped = {key[1] for key in inputs if key[0] in ("features", "squared length")}
        return [_expansion(by_kernel[k], x, k in mapped) for k, x in enumerate(self.bases)]

    @cached_property
    def _stages(self) -> list[tuple[int | slice, PlaneGroup]]:
        """The rules to run, each with the groups that it stands for: all of them, or one."""
        _, decisions, votes, tolerances = zip(*self.groups)
        if len(decisions) > 1:
            decision, vote = stacked(decisions), stacked(votes) if all(votes) else None
            if decision and (vote or not any(votes)):
                return [(slice(None), PlaneGroup([], decision, vote, np.vstack(tolerances)))]
        return list(enumerate(self.groups))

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

    def _scaled(self, views: Views) -> dict[int, Matrix]:
        return {k: self.scalings[k].apply(X) if k in self.scalings else X for k, X in views.items()}

    def _outputs(self, views: Views) -> np.ndarray:
        """For each plane, slot and row. A missing view gives NaN."""
        n_rows = count_rows(views)
        outputs = np.full((len(self.planes) * len(self._slots), n_rows), np.nan)
        for kernel, (places, basis, matrix, intercepts) in zip(self.kernels, self._expansions):
            if kernel.source not in views:
                continue
            X = filled(kernel.select(views))
            if basis is None:
                f = dense(X @ matrix.T).T
            elif basis.shape[0]:
                blocks = batches(n_rows, BATCH_ENTRIES // basis.shape[0])
                f = np.hstack([matrix @ kernel.gram(X[rows], basis).T for rows in blocks])
            else:  # the kernel is switched off
                f = np.zeros((len(places), n_rows))
            f[:, ~present_rows(views[kernel.source])] = np.nan
            outputs[places] = f + intercepts[:, None]
        return outputs.reshape(len(self.planes), -1, n_rows)

    def plane_values(self, views: Views) -> np.ndarray:
        """f for each row, plane and kernel."""
        return self._outputs(self._scaled(views))[:, : len(self.kernels)].transpose(2, 0, 1)

    def scores(self, views: Views, row_data: RowArrays) -> np.ndarray:
        """The decision values; of a calibrated model, the logits of its sigmoids."""
        views = self._scaled(views)
        for _, group in self._stages:
            _require_row_data(group, row_data)
        blocks = batches(count_rows(views), OUTPUT_ENTRIES // len(self.planes) // len(self._slots))
        if len(blocks) > 1 and not all(group.is_rowwise for group in self.groups):
            blocks = [slice(None)]
        scores = np.concatenate(
            [
                self._class_scores(take_rows(views, rows), take_rows(row_data, rows))
                for rows in blocks
            ]
        )
        if np.isnan(scores).any():
            raise _undecided(int(np.argwhere(np.isnan(scores))[0, 0]), views)
        return scores if self.sigmoids is None else scores * self.sigmoids[0] + self.sigmoids[1]

    def _class_scores(self, views: Views, row_data: RowArrays) -> np.ndarray:
        outputs = self._outputs(views)
        by_group = outputs.reshape(len(self.groups), -1, *outputs.shape[1:])

        def inputs(f: np.ndarray, kind: str, *key: Any) -> np.ndarray:
            if kind in ("output", "function"):
                return f[..., key[0], self._slots.index(key[1]), :]
            found = row_data[key[0]] if kind == "row data" else self._features(views, kind, *key)
            return np.broadcast_to(found, f.shape[:-3] + found.shape)

        decisions, votes = [], []
        for which, group in self._stages:
            f = by_group[which]
            given = partial(inputs, f), f[..., 0, 0, :].shape
            decisions += group.decide(*given)
            if group.votes:
                votes.append(group.votes(*given))
        sides = [np.vstack(side) for side in zip(*votes)]
        return class_scores(np.vstack(decisions), sides, self.n_classes, self.scheme)

    def _features(
        self, views: Views, kind: str, k: int, mapping: np.ndarray | None = None
    ) -> np.ndarray:
        """`mapping` is a matrix or a factor that turns x, or k(x, basis), into the features."""
        kernel, basis = self.kernels[k], self.bases[k]
        X = filled(kernel.select(views))
        if mapping is None:
            values = kernel.diagonal(X, X)
        else:
            X = X if basis is None else kernel.gram(X, basis)
            X = X @ mapping if np.ndim(mapping) else X * float(mapping)
            values = dense(X) if kind == "features" else row_norms(X, squared=True)
        values[~present_rows(views[kernel.source])] = np.nan
        return values


def _expansion(functions: Mapping[int, Function], basis: Matrix | None, whole: bool) -> Expansion:
    """With `whole`, no row of the basis is dropped."""
    _, coefs, intercepts = zip(*functions.values())
    sizes, positions, values = zip(*coefs)
    columns = np.concatenate(positions)
    used = np.arange(sizes[0]) if whole or basis is None else np.unique(columns)
    if basis is not None and basis.shape[0] != len(used):
        if basis.shape[0] != sizes[0]:
            raise ValueError("a kernel's basis does not have the rows that its planes use")
        basis = basis[used]
    starts = np.cumsum([0, *map(len, positions)])
    entries = np.concatenate(values), np.searchsorted(used, columns), starts
    matrix = sparse.csr_array(entries, (len(coefs), len(used)))
    if len(coefs) < 3 or matrix.nnz >= SPARSE_BELOW * np.prod(matrix.shape):
        matrix = matrix.toarray()
    return Expansion(list(functions), basis, matrix, np.array(intercepts))


def count_rows(views: Views) -> int:
    return next(iter(views.values())).shape[0]


def _require_row_data(group: PlaneGroup, row_data: RowArrays) -> None:
    for name in (key[1] for key in group.inputs if key[0] == "row data"):
        if name not in row_data:
            raise ValueError(f"The model's rule needs row_data={{{name!r}: values}}.")
        gaps = np.flatnonzero(np.isnan(row_data[name]))
        if len(gaps):
            raise ValueError(
                f"The row data {name!r} has a missing value in row {gaps[0]} (counted from 0), "
                "but the model's rule reads it. Fill it in, or drop that row."
            )


def _undecided(row: int, views: Views) -> ValueError:
    for k, view in views.items():
        if not present_rows(view)[row]:
            return ValueError(
                f"NaN in view {k + 1}, row {row} (counted from 0), which this model's rule cannot "
                "do without. Impute or drop such rows first."
            )
    return ValueError(f"The model's rule gives NaN for row {row} (counted from 0).")
