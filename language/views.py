"""One view of a subproblem: its row matrices, its graph and its data per row."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..geometry.spaces import Nystroem, Space, count_near, distances_to_mean
from .matrices import Laplacian, Rows, RowValues, Usage
from .partition import Partition, scope_of


class Vector(NamedTuple):
    """A variable that holds a w of one view, and with `bias` a b as its last entry."""

    variable: cp.Variable
    view: int
    bias: bool


class PerRow:
    """One value for each training row, offered for the rows of each matrix of a view.

    `.A`, `.B`, `.J`, `.X`, `.Phi`, `.U` and `.rest` are named constants.
    """

    def __init__(
        self, name: str, read: Callable[[Partition], np.ndarray], usage: Usage, kind: str
    ) -> None:
        self._name, self._read, self._usage, self._kind = name, read, usage, kind

    def __getattr__(self, rows: str) -> RowValues:
        if rows not in ("A", "B", "J", "X", "Phi", "U", "rest"):
            raise AttributeError(f"Choose the rows of {self._name}: .A, .B, .X, .U and so on.")
        name = self._name if rows in ("J", "X", "Phi") else f"{self._name}_{rows}"
        read = partial(self._values, rows)
        found = RowValues(name, read, self._usage, self._kind, scope_of(rows))
        setattr(self, rows, found)
        return found

    def _values(self, rows: str, partition: Partition) -> np.ndarray:
        values = self._read(partition)[partition.selection(rows)].astype(float)
        if not np.isfinite(values).all():
            raise ValueError(f"The row data {self._name!r} has a missing value in a row of {rows}.")
        return values


class View:
    """What the views of every family offer."""

    _bias = False

    def __init__(self, k: int, usage: Usage, register: Callable[[Vector], None]) -> None:
        self._k, self._usage, self._register = k, usage, register
        partition = usage.partition
        self._subscript = f"_{k + 1}" if partition.n_views > 1 else ""
        self._variables: dict[str, cp.Variable] = {}
        self.centres: dict[int, cp.Expression] = {}  # |c|^2, by the id of the centre's variable
        self.in_distances: list[cp.Expression] = []  # the parts x'c and |c|^2 of all distances
        # The view of the data, counted from 0. The kernels that a bank builds on it share it.
        self.source: int = partition.geometry.sources[k]
        self.size: int = partition.geometry.spaces[k].size + self._bias

    def _rows(self, name: str, symbol: str = "", last: float = 1.0) -> Rows:
        symbol = (symbol or name) + self._subscript
        return Rows(symbol, name, self._k, last if self._bias else None, self._usage)

    @cached_property
    def U(self) -> cp.Constant:
        """The unlabelled rows."""
        return self._rows("U")

    @cached_property
    def rest(self) -> cp.Constant:
        """The labelled rows of the classes outside this subproblem. It may be empty."""
        return self._rows("rest", "W")

    @cached_property
    def I(self) -> cp.Constant:  # noqa: E743
        return cp.Constant(sparse.eye_array(self.size, format="csc"), name="I")

    @cached_property
    def present(self) -> PerRow:
        """1 for a row that has this view, and 0 for one that lacks it and has features of zero."""
        name = "p" + self._subscript
        return PerRow(name, lambda rows: rows.present[self._k], self._usage, "present")

    @cached_property
    def laplacian(self) -> cp.Constant:
        """The graph in the variable's coordinates: J'LJ, or Phi'LPhi. The bias plays no part."""
        rows = self._rows("J" if self._bias else "Phi", last=0.0)
        return Laplacian(rows, "L" + self._subscript)

    def roughness(self, variable: cp.Expression) -> cp.Expression:
        """f'Lf of eq. (9), for the outputs f of this view on all rows."""
        return cp.quad_form(variable, self.laplacian, assume_PSD=True)

    def kernel(self, first: cp.Constant, second: cp.Constant) -> np.ndarray:
        """The kernel's values between the rows of two of this view's matrices, such as A and B.

        With landmarks they are approximate, except for each k(x, x), which a rule reads exactly.
        """
        space, (rows, others) = self._located("kernel", first, second)
        values = space.gram(rows, others)
        if isinstance(space, Nystroem):
            return np.where(rows[:, None] == others, space.diagonal()[others], values)
        return values

    def squared_distances(self, rows: cp.Constant, centre: cp.Expression) -> cp.Expression:
        """|phi(x) - centre|^2 for each row x of a matrix, where the centre is this view's w."""
        space, (index,) = self._located("squared_distances", rows)
        variable = self._variable_of(centre)
        w, features = (variable[:-1], rows[:, :-1]) if self._bias else (variable, rows)
        if variable.id not in self.centres:
            self.centres[variable.id] = cp.sum_squares(w)
        letter = rows.name().partition("_")[0]
        name = "k" + self._subscript if letter == "X" else "k_" + rows.name().replace("_", ",")
        k_xx = RowValues(name, lambda _: space.diagonal()[index], self._usage, "k(x, x)")
        products, length = features @ w, self.centres[variable.id]
        self.in_distances += [products, length]
        return k_xx - 2 * products + length

    def _variable_of(self, centre: cp.Expression) -> cp.Variable:
        """The variable that the centre is, or that it is without its bias."""
        for variable in self._variables.values():
            is_part = self._bias and type(centre).__name__ == "index" and centre.args[0] is variable
            if centre is variable or (is_part and centre.key == (slice(0, self.size - 1, 1),)):
                return variable
        raise TypeError(
            "The centre in view.squared_distances must be that view's own w, or a variable from "
            "view.variable(name)."
        )

    def length(self, terms: Sequence[tuple[cp.Constant, np.ndarray]]) -> float:
        """|sum of M'c| over pairs of this view's matrix M and a vector c, from the kernel alone."""
        space, indices = self._located("length", *(matrix for matrix, _ in terms))
        by_row = np.zeros(space.n_rows)
        for index, (_, c) in zip(indices, terms):
            by_row[index] += c
        return float(np.sqrt(space.squared_norm(space.pull(by_row))))

    def distances_to_mean(self, rows: cp.Constant) -> np.ndarray:
        """The distance in feature space from each row of a matrix to the mean of its rows."""
        space, (index,) = self._located("distances_to_mean", rows)
        return distances_to_mean(space, index)

    def count_near(self, first: cp.Constant, second: cp.Constant, radius: float) -> np.ndarray:
        """For each row of `first`, how many of `second` are within `radius` in feature space."""
        space, (rows, others) = self._located("count_near", first, second)
        return count_near(space, rows, others, radius)

    def _located(self, method: str, *matrices: cp.Constant) -> tuple[Space, list[np.ndarray]]:
        """A space that has the rows of these matrices, and the places of each in it."""
        if not all(isinstance(m, Rows) and m.k == self._k for m in matrices):
            count = "two matrices" if len(matrices) == 2 else "a matrix"
            raise TypeError(f"view.{method} takes {count} of that view, such as view.A, view.B.")
        for matrix in matrices:
            self._usage.note("rows" if method == "kernel" else "distances", matrix.needs)
        self._usage.has_read_matrices = True
        masks = [matrix.mask for matrix in matrices]
        geometry, places = self._usage.partition.covering(np.logical_or.reduce(masks))
        return geometry.spaces[self._k], [places[mask] for mask in masks]

    def variable(self, name: str) -> cp.Variable:
        """A further variable like this view's `v` or `w`, whose outputs a decision rule can use."""
        if name not in self._variables:
            self._variables[name] = cp.Variable(self.size, name=name)
            self._register(Vector(self._variables[name], self._k, self._bias))
        return self._variables[name]


class TwinView(View):
    """One view of a twin plane. Every matrix ends in a column of ones, as in (27)."""

    _bias = True

    @cached_property
    def A(self) -> cp.Constant:
        """The rows of the plane's own class."""
        return self._rows("A")

    @cached_property
    def B(self) -> cp.Constant:
        """The rows of the other class."""
        return self._rows("B")

    @cached_property
    def J(self) -> cp.Constant:
        """All rows."""
        return self._rows("J")


class MarginView(View):
    """One view of a single-plane or joint model."""

    @cached_property
    def X(self) -> cp.Constant:
        """The labelled rows."""
        return self._rows("X")

    @cached_property
    def Phi(self) -> cp.Constant:
        """All rows."""
        return self._rows("Phi")
