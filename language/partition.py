"""The roles of the training rows in one subproblem."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import matmul

import numpy as np

from ..geometry.factorisations import Factor
from ..geometry.spaces import Columns, Coordinates, Geometry, KernelSpace, Space, space_of
from .usage import Scope


@dataclass(frozen=True, eq=False)
class Partition:
    """Every array has one entry per training row.

    `sides` marks the rows of each class that takes part; of two, the positive one comes first.
    Without classes there is one side, and a regression has `targets`.
    `rest` marks the labelled rows of the other classes. `places` holds each row's position in the
    geometry, or -1 if its scope leaves the row out. If there are such rows, `extended` has the same
    features for all rows, as a fitted model computes them for new ones. `sign` tells the two planes
    of a twin regression apart.
    """

    geometry: Geometry
    scope: Scope
    places: np.ndarray
    sides: tuple[np.ndarray, ...]
    rest: np.ndarray
    unlabelled: np.ndarray
    weights: np.ndarray
    present: tuple[np.ndarray, ...]  # for each view, the rows that have it
    row_data: Mapping[str, np.ndarray] = field(default_factory=dict)
    targets: np.ndarray | None = None
    extended: Geometry | None = None
    sign: int = 1

    @property
    def n_views(self) -> int:
        return len(self.geometry.spaces)

    @cached_property
    def labelled(self) -> np.ndarray:
        return np.logical_or.reduce(self.sides)

    @property
    def whole(self) -> Geometry:
        """The geometry that has every row."""
        return self.covering(np.ones(len(self.places), dtype=bool))[0]

    def covering(self, rows: np.ndarray) -> tuple[Geometry, np.ndarray]:
        """A geometry that has the rows of this mask, and the place of each row in it."""
        if self.extended is None or (self.places[rows] >= 0).all():
            return self.geometry, self.places
        return self.extended, np.arange(len(self.places))

    def taken(self, rows: np.ndarray) -> "Partition":
        """These rows alone, in the same geometry."""
        arrays = ("places", "rest", "unlabelled", "weights")
        return replace(
            self,
            **{name: getattr(self, name)[rows] for name in arrays},
            sides=tuple(side[rows] for side in self.sides),
            present=tuple(each[rows] for each in self.present),
            row_data={name: values[rows] for name, values in self.row_data.items()},
            targets=None if self.targets is None else self.targets[rows],
        )

    def in_coordinates(self, coordinates: Mapping[Space | None, Coordinates]) -> "Partition":
        """The same rows, with a solver's coordinates as the features of some of the spaces."""
        spaces, extended = list(self.geometry.spaces), list(self.whole.spaces)
        for k, space in enumerate(self.geometry.spaces):
            if space in coordinates:
                spaces[k] = space_of(coordinates[space], space.present)
                extended[k] = _converted(extended[k], space, coordinates[space])
        return replace(
            self,
            geometry=replace(self.geometry, spaces=spaces),
            extended=self.extended and replace(self.extended, spaces=extended),
        )

    def selection(self, name: str) -> np.ndarray:
        """Marks the rows of the matrix with this name."""
        if name in ("J", "Phi"):
            return np.ones(len(self.places), dtype=bool)
        if name == "U" and not self.unlabelled.any():
            raise ValueError("This formulation reads view.U, but no row of y is unlabelled.")
        if name == "B" and len(self.sides) == 1:
            raise ValueError("Without classes there are no rows B. The labelled rows are X.")
        masks = {"X": self.labelled, "U": self.unlabelled, "rest": self.rest}
        return masks[name] if name in masks else self.sides["AB".index(name)]


def _converted(extended: Space, space: Space, coordinates: Coordinates) -> Space:
    """Further rows, from the plain features of `space` to its `coordinates`."""

    def make() -> Factor:
        Phi = extended.plain.matrix
        if isinstance(space, KernelSpace):  # it holds w by its coefficients on the rows
            Phi = Phi @ space.plain.matrix.T
        return Factor(reduce(matmul, coordinates.back, Phi), np.array(1.0), 0.0)

    return Columns(make, coordinates.Phi.shape[1], extended.present)


def scope_of(name: str) -> Scope:
    """The scope that has the rows of the matrix with this name."""
    return Scope.TRAINING if name in ("J", "Phi", "U") else Scope.LABELLED
