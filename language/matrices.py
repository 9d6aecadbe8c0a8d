"""The data that a primal sees: named cvxpy constants that compute their numbers when asked.

A `Partition` gives the training rows their roles in one subproblem. No constant holds data of its
own: each reads the partition that its `Usage` is bound to. So one tree can serve any partition
that gives its constants the same shapes and signs. `Usage` also records which constants the primal
used, and that decides the `Scope` of the fit.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..geometry.factorisations import Factor
from ..geometry.graphs import SQUARE_ROOT_UP_TO, Graph
from ..geometry.kernels import Matrix, dense
from ..geometry.spaces import Columns, Geometry, KernelSpace, Space


class Scope(IntEnum):
    """The rows that the features are built on. Each scope includes those before it."""

    LABELLED = 0
    TRAINING = 1  # the unlabelled rows too
    GRAPH = 2  # the graph too, in which a search's held-out rows stand without their labels


# The roles of the training rows in one subproblem.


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

    def in_coordinates(self, coordinates: Mapping[Space | None, Columns]) -> "Partition":
        """The same rows, with a solver's coordinates as the features of some of the spaces."""
        spaces, extended = list(self.geometry.spaces), list(self.whole.spaces)
        for k, space in enumerate(self.geometry.spaces):
            if space in coordinates:
                spaces[k] = coordinates[space]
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
        masks = dict(zip("AB", self.sides), X=self.labelled, U=self.unlabelled, rest=self.rest)
        return masks[name]


def _converted(extended: Space, space: Space, coordinates: Columns) -> Space:
    """Further rows, from the plain features of `space` to its `coordinates`."""

    def make() -> Factor:
        Phi = extended.plain.matrix
        if isinstance(space, KernelSpace):  # it holds w by its coefficients on the rows
            Phi = Phi @ space.plain.matrix.T
        return Factor(coordinates.factor.inverse.T.dot(Phi.T).T)

    return Columns(make, coordinates.size, extended.present)


def scope_of(name: str) -> Scope:
    """The scope that has the rows of the matrix with this name."""
    return Scope.TRAINING if name in ("J", "Phi", "U") else Scope.LABELLED


# The constants.


class Usage:
    """Links the constants of one subproblem to its partition, and records what the primal used.

    `needs` has each kind of constant that the primal read, or that a term of non-zero weight holds,
    with the scope that it takes. The two flags say whether any numbers were read since `bind`.
    """

    def __init__(self, partition: Partition) -> None:
        self.constants: list[Lazy] = []
        self.needs: dict[str, Scope] = {}
        self._watching = False
        self.bind(partition)

    def bind(self, partition: Partition) -> bool:
        """Read this partition from here on. Return whether it suits the constants that exist."""
        self.partition = partition
        self.has_read_vectors = self.has_read_matrices = False
        return all(each.outline() == each.built_for for each in self.constants)

    def release(self) -> None:
        """Let go of the partition, and of all that was computed from it."""
        del self.partition
        for each in self.constants:
            each.forget()

    @property
    def scope(self) -> Scope:
        """The scope that the primal needs."""
        return max(self.needs.values(), default=Scope.LABELLED)

    @property
    def exceeds_scope(self) -> bool:
        """Whether it needs more rows than the features were built on, and so cannot be solved."""
        return self.scope > self.partition.scope

    def note(self, kind: str, needs: Scope) -> None:
        if self._watching:
            self.needs[kind] = max(needs, self.needs.get(kind, needs))

    @contextmanager
    def watch(self) -> Iterator[None]:
        """Count the uses made here as the primal's. Those of a solver or a dual do not count."""
        before, self._watching = self._watching, True
        try:
            yield
        finally:
            self._watching = before


class Outline(NamedTuple):
    """All that cvxpy knows of a constant without reading its numbers."""

    shape: tuple[int, ...]
    nonnegative: bool = False
    nonpositive: bool = False


class Lazy(cp.Constant):
    """Reading `.value` is noted in `usage`, under `kind`.

    This is a `Constant`, not a `CallbackParam`, so that cvxpy's rules for constants apply to it.
    """

    built_for: Outline | None = None
    semidefinite = False

    def __init__(self, name: str, usage: Usage, kind: str, needs: Scope) -> None:
        super().__init__(0.0, name)
        self.usage, self.kind, self.needs = usage, kind, needs
        self._permanent = {*vars(self), "_permanent", "built_for", "_nonneg", "_nonpos"}
        self.built_for = self.outline()
        self._shape, self._nonneg, self._nonpos = self.built_for
        usage.constants.append(self)

    def outline(self) -> Outline:
        """On the present partition."""
        raise NotImplementedError

    def _compute(self) -> Matrix:
        raise NotImplementedError

    def use(self) -> None:
        self.usage.note(self.kind, self.needs)

    def forget(self) -> None:
        """Drop whatever this class or cvxpy has cached."""
        for name in vars(self).keys() - self._permanent:
            delattr(self, name)

    @cached_property
    def numbers(self) -> Matrix:
        """The value, without a note in `usage`."""
        numbers = self._compute()
        if isinstance(numbers, np.ndarray):
            numbers = numbers.view()
            numbers.flags.writeable = False  # an edit in place would not reach the solver
        return numbers

    @property
    def value(self) -> Matrix:
        if self.built_for is None:  # cvxpy's constructor is reading its own placeholder
            return np.zeros(())
        self.use()
        self.usage.has_read_vectors = True
        self.usage.has_read_matrices |= not isinstance(self, RowValues)
        return self.numbers

    def _ignore(self, value: object) -> None:
        """cvxpy's constructor stores its placeholder."""

    _value = property(lambda self: self.value, _ignore)
    _sparse = property(lambda self: sparse.issparse(self.value), _ignore)

    def is_symmetric(self) -> bool:
        return self.semidefinite

    def is_complex(self) -> bool:
        return False

    is_hermitian = is_psd = is_symmetric
    is_imag = is_nsd = is_complex


class RowValues(Lazy):
    """A value for each of some rows, such as y or the weights."""

    def __init__(
        self,
        name: str,
        read: Callable[[Partition], np.ndarray],
        usage: Usage,
        kind: str,
        needs: Scope = Scope.LABELLED,
    ) -> None:
        self._read = read
        super().__init__(name, usage, kind, needs)

    def outline(self) -> Outline:
        nonnegative = bool(self.numbers.min(initial=0) >= 0)
        nonpositive = not nonnegative and bool(self.numbers.max() <= 0)
        return Outline(self.numbers.shape, nonnegative, nonpositive)

    def _compute(self) -> np.ndarray:
        return self._read(self.usage.partition)


class Rows(Lazy):
    """The features in view k of the rows that have a `role` in the partition, such as "A".

    `last` is the entry of a further column, which multiplies the bias, or None without one.
    """

    def __init__(self, name: str, role: str, k: int, last: float | None, usage: Usage) -> None:
        self.role, self.k, self.last = role, k, last
        super().__init__(name, usage, "rows", scope_of(role))

    @cached_property
    def mask(self) -> np.ndarray:
        return self.usage.partition.selection(self.role)

    @cached_property
    def space(self) -> Space:
        return self.usage.partition.geometry.spaces[self.k]

    @cached_property
    def index(self) -> np.ndarray:
        """The rows' places in `space`. No term may use them unless `needs` is within the scope."""
        self.usage.has_read_matrices = True
        return self.usage.partition.places[self.mask]

    def outline(self) -> Outline:
        shape = int(np.count_nonzero(self.mask)), self.space.size + (self.last is not None)
        return Outline(shape, self.space.plain.nonnegative())

    def _compute(self) -> np.ndarray:
        geometry, places = self.usage.partition.covering(self.mask)
        matrix = dense(geometry.spaces[self.k].plain.matrix[places[self.mask]])
        if self.last is None:
            return matrix
        return np.column_stack([matrix, np.full(len(matrix), self.last)])


class Laplacian(Lazy):
    """rows' L rows."""

    semidefinite = True

    def __init__(self, rows: Rows, symbol: str) -> None:
        self.rows, self.symbol = rows, symbol
        super().__init__(f"{rows.name()}' {symbol} {rows.name()}", rows.usage, "graph", Scope.GRAPH)

    @cached_property
    def graph(self) -> Graph:
        self.usage.has_read_matrices = True
        return self.usage.partition.whole.graphs[self.rows.k]

    def outline(self) -> Outline:
        return Outline((self.rows.shape[1],) * 2)

    def _compute(self) -> Matrix:
        space = self.usage.partition.whole.spaces[self.rows.k]
        return np.pad(space.plain.form(self.graph), (0, self.shape[0] - space.size))

    def __rmul__(self, weight: object) -> cp.Expression:
        """0 L is 0, so a dual with a weight of zero on the graph does not make the fit build it."""
        if isinstance(weight, cp.Expression):
            return NotImplemented  # its own product applies
        if np.isscalar(weight) and weight == 0:
            return cp.Constant(sparse.csc_array(self.shape))
        return cp.Constant(weight) * self


class Root(Lazy):
    """R, with R'R = L for the mean of the views' graphs."""

    symbol = "L"

    def __init__(self, usage: Usage) -> None:
        super().__init__("R", usage, "graph", Scope.GRAPH)

    @cached_property
    def graph(self) -> Graph:
        self.usage.has_read_matrices = True
        return self.usage.partition.whole.mean_graph

    def outline(self) -> Outline:
        partition = self.usage.partition
        n_rows, graph = len(partition.places), partition.whole.mean_graph
        is_square = n_rows <= SQUARE_ROOT_UP_TO or not graph.plain
        return Outline((n_rows, n_rows) if is_square else graph.R.shape)

    def _compute(self) -> Matrix:
        root = self.graph.R
        return root if root.shape == self.shape else sparse.csr_array(self.shape)  # L has no edges
