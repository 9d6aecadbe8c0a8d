"""The roles of the training rows in one subproblem."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..geometry.views import Geometry
from .usage import Scope


@dataclass(frozen=True, eq=False)
class Partition:
    """Every array has one entry per training row.

    `sides` marks the rows of each class that takes part; of two, the positive one comes first.
    Without classes there is one side, and a regression has `targets`.
    `rest` marks the labelled rows of the other classes. `places` holds each row's position in the
    geometry, or -1 if its scope leaves the row out.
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

    @property
    def n_views(self) -> int:
        return len(self.geometry.spaces)

    @property
    def labelled(self) -> np.ndarray:
        return np.logical_or.reduce(self.sides)

    def swapped(self) -> "Partition":
        return replace(self, sides=self.sides[::-1])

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

    def selection(self, name: str) -> tuple[np.ndarray, Scope]:
        """The rows of the matrix with this name, and the scope that they need."""
        if name in ("J", "Phi"):
            return np.ones(len(self.places), dtype=bool), Scope.TRAINING
        if name == "U":
            if not self.unlabelled.any():
                raise ValueError("This formulation reads view.U, but no row of y is unlabelled.")
            return self.unlabelled, Scope.TRAINING
        masks = {"X": self.labelled, "rest": self.rest} | dict(zip("AB", self.sides))
        if name == "B" and len(self.sides) == 1:
            raise ValueError("Without classes there are no rows B. The labelled rows are X.")
        return masks[name], Scope.LABELLED
