"""What `primal` and `dual` receive: one subproblem's matrices and variables, under their names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..geometry.kernels import all_finite
from ..geometry.spaces import Nystroem, Space, count_near, distances_to_mean
from .matrices import Laplacian, Partition, Root, Rows, RowValues, Scope, Usage, scope_of


class PlaneVariables(NamedTuple):
    """The variables of one plane: a vector per view, and the biases that they do not hold."""

    vectors: Sequence[cp.Variable]
    biases: Sequence[cp.Variable] = ()


def _subscripts(count: int) -> list[str]:
    return [f"_{k + 1}" for k in range(count)] if count > 1 else [""]


def _indicator(side: int, partition: Partition) -> np.ndarray:
    return partition.sides[side].astype(float)


class Subproblem:
    """What the subproblems of every family offer."""

    planes: list[PlaneVariables]

    def __init__(self, partition: Partition, is_twin: bool = False) -> None:
        self.usage = Usage(partition)
        self.vectors: list[Vector] = []
        self.views = [View(k, self.usage, self.vectors, is_twin) for k in range(partition.n_views)]
        self.n_labelled = int(partition.labelled.sum())
        self.n_unlabelled = int(partition.unlabelled.sum())
        self.state_values: dict[str, np.ndarray] = {}
        # The sample and class weights of the rows that the loss counts: the paper's vector e.
        self.weights = self._weights("e", "B" if is_twin else "X")

    @property
    def partition(self) -> Partition:
        """The rows that it is bound to. A primal that looks at them cannot serve other rows."""
        self.usage.has_read_vectors = True
        return self.usage.partition

    def _weights(self, name: str, rows: str) -> cp.Constant:
        return RowValues(name, lambda of: of.weights[of.selection(rows)], self.usage, "weights")

    def _labels(self, name: str, read: Callable[[Partition], np.ndarray]) -> cp.Constant:
        return RowValues(name, lambda of: read(of)[of.labelled], self.usage, "labels")

    @cached_property
    def rest_weights(self) -> cp.Constant:
        """The weights of the rows of `view.rest`."""
        return self._weights("e_W", "rest")

    @property
    def n_rows(self) -> int:
        self.usage.note("rows", Scope.TRAINING)
        return len(self.usage.partition.places)

    @cached_property
    def R(self) -> cp.Constant:
        """R'R is the mean of the views' Laplacians."""
        return Root(self.usage)

    def row_data(self, name: str) -> PerRow:
        """What `fit` was given as `row_data={name: values}`. Text arrives as codes 0, 1, ..."""
        try:
            self.usage.partition.row_data[name]
        except KeyError:
            given = ", ".join(map(repr, self.partition.row_data)) or "none"
            raise ValueError(
                f"The primal reads the row data {name!r}, but fit was given {given}. Pass "
                f"row_data={{{name!r}: values}}, with one value per row, and have any "
                "replace_rows return it."
            ) from None
        return PerRow(name, lambda rows: rows.row_data[name], self.usage, "row data")

    def state(self, name: str, start: ArrayLike) -> cp.Constant:
        """A named constant that is `start` at first, and then whatever `update_state` returns."""
        value = self.state_values.setdefault(name, np.array(start, dtype=float))
        return cp.Constant(value, name=name)

    def multipliers(self, name: str, size: int, count: int) -> list[cp.Variable]:
        """`count` dual variables called name_1, name_2, ..., as the derived dual calls them."""
        return [cp.Variable(size, name=name + subscript) for subscript in _subscripts(count)]

    @property
    def variables(self) -> list[cp.Variable]:
        """All variables that the fitted model keeps as planes."""
        biases = [b for plane in self.planes for b in plane.biases]
        return [vector.variable for vector in self.vectors] + biases

    def sizes(self) -> dict[str, int]:
        """Counts of rows, under the names that printed formulas give them."""
        rows = self.partition
        counts = dict(zip(("l_A", "l_B"), rows.sides)) if len(rows.sides) > 1 else {}
        counts |= {"l": rows.labelled, "u": rows.unlabelled}
        return {name: int(mask.sum()) for name, mask in counts.items()} | {"n": len(rows.places)}


class TwinPlane(Subproblem):
    """What the `primal` of a `TwinFormulation` receives: the plane near class A and far from B.

    Attributes
    ----------
    views : list
        Each has `A` and `B` (the rows of the own and the other class), `U` (unlabelled), `rest`
        (further classes) and `J` (all), with a last column of ones. It also has `roughness(v)`,
        `laplacian`, `I`, `kernel(A, B)`, `present` and `variable(name)`.
    v, w, b : list
        For each view, the variable v = (w; b), and its two parts.
    own_outputs : list
        A v for each view.
    weights, own_weights, rest_weights : cvxpy.Constant
        The sample and class weights of the rows of B, A and `rest`.
    n_own, n_other, n_unlabelled, n_rows : int
        The rows of A, B, U and J.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from twinview import TSVM, TwinPlane, verify
    >>> class FreeBias(TSVM):
    ...     def primal(self, plane: TwinPlane):
    ...         (view,), (v,), (w,) = plane.views, plane.v, plane.w
    ...         near = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(w)
    ...         far = plane.weights @ cp.pos(1 + view.B @ v)
    ...         return cp.Problem(cp.Minimize(near / 2 + self.C * far))
    >>> verify(FreeBias(), seed=0).ok
    True
    """

    def __init__(self, partition: Partition) -> None:
        own, other = partition.sides
        super().__init__(partition, is_twin=True)
        self.v = [view.variable("v" + view.subscript) for view in self.views]
        self.planes = [PlaneVariables(self.v)]
        self.n_own, self.n_other = int(own.sum()), int(other.sum())

    @cached_property
    def w(self) -> list[cp.Expression]:
        return [v[:-1] for v in self.v]

    @cached_property
    def b(self) -> list[cp.Expression]:
        return [v[-1] for v in self.v]

    @cached_property
    def own_weights(self) -> cp.Constant:
        return self._weights("e_A", "A")

    @cached_property
    def own_outputs(self) -> list[cp.Expression]:
        return [view.A @ v for view, v in zip(self.views, self.v)]


class SinglePlane(Subproblem):
    """One plane, with a w for each view and the labelled rows as one matrix."""

    def __init__(self, partition: Partition, additive: bool) -> None:
        super().__init__(partition)
        self.w = [view.variable("w" + view.subscript) for view in self.views]
        self.b = [cp.Variable(name="b" + s) for s in _subscripts(1 if additive else len(self.w))]
        self.planes = [PlaneVariables(self.w, self.b)]

    @cached_property
    def outputs(self) -> list[cp.Expression]:
        return [view.X @ w + b for view, w, b in zip(self.views, self.w, self.b, strict=True)]


class Margin(SinglePlane):
    """What the `primal` of a `MarginFormulation` receives: one plane between the classes.

    Attributes
    ----------
    views : list
        Each has `X` (the labelled rows), `U` (unlabelled), `rest` (further classes) and `Phi`
        (all). It also has `roughness(w)`, `laplacian`, `I`, `kernel(X, U)`, `present` and
        `variable(name)`.
    w, b : list
        The variables of each view. An additive model has one bias for all its views.
    outputs : list
        X w + b for each view.
    y, weights : cvxpy.Constant
        +1 or -1, and the sample and class weight, for each row of X.
    R : cvxpy.Constant
        R'R is the mean of the views' Laplacians.
    n_labelled, n_unlabelled, n_rows : int
        The rows of X, U and Phi.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from twinview import SVM, Margin, verify
    >>> class Lasso(SVM):
    ...     def primal(self, data: Margin):
    ...         loss = data.weights @ cp.pos(1 - cp.multiply(data.y, data.outputs[0]))
    ...         return cp.Problem(cp.Minimize(cp.norm1(data.w[0]) + self.C * loss))
    >>> verify(Lasso(), seed=0).ok
    True
    """

    def __init__(self, partition: Partition, additive: bool) -> None:
        super().__init__(partition, additive)
        self.y = self._labels("y", lambda rows: np.where(rows.sides[0], 1.0, -1.0))


class Regression(SinglePlane):
    """What the `primal` of a `RegressionFormulation` or a `TwinRegressionFormulation` receives.

    Attributes
    ----------
    views, w, b, outputs, weights, R, n_labelled, n_unlabelled, n_rows
        As in `Margin`.
    y : cvxpy.Constant
        The target of each row of X.
    sign : int
        In a twin model, 1 for the plane below the targets and -1 for the plane above them.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from twinview import Regression, RegressionFormulation, verify
    >>> class Median(RegressionFormulation):
    ...     def primal(self, data: Regression):
    ...         loss = data.weights @ cp.abs(data.y - data.outputs[0])
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + loss))
    >>> verify(Median(), seed=0).ok
    True
    """

    def __init__(self, partition: Partition, additive: bool) -> None:
        super().__init__(partition, additive)
        self.y = self._labels("y", attrgetter("targets"))
        self.sign = partition.sign


class OneClass(SinglePlane):
    """What the `primal` of a `OneClassFormulation` receives: a `Margin` without y.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from twinview import OneClass, OneClassFormulation, verify
    >>> class Squared(OneClassFormulation):
    ...     def primal(self, data: OneClass):
    ...         (w,), (b,), (f,) = data.w, data.b, data.outputs
    ...         loss = data.weights @ cp.square(cp.pos(-f))
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + b + loss))
    >>> verify(Squared(), seed=0).ok
    True
    """


class Joint(Subproblem):
    """What the `primal` of a `JointFormulation` receives: one plane per class, in one problem.

    The classes are in the order of `classes_`. In a pairwise model there are two, and the positive
    one comes first.

    Attributes
    ----------
    views : list
        As in `Margin`.
    w, b, outputs : list of lists
        `w[c][k]` and `b[c][k]` are the variables of class c in view k, and `outputs[c][k]` is
        X w + b.
    y : list
        `y[c]` is 1 for the rows of X that are of class c, and 0 for the others.
    weights, R, n_labelled, n_unlabelled, n_rows
        As in `Margin`.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from twinview import Joint, JointFormulation, verify
    >>> class Ridge(JointFormulation):
    ...     def primal(self, data: Joint):
    ...         errors = sum(cp.sum_squares(f - y) for (f,), y in zip(data.outputs, data.y))
    ...         return cp.Problem(cp.Minimize(errors + sum(cp.sum_squares(w) for (w,) in data.w)))
    >>> verify(Ridge(), seed=0).ok
    True
    """

    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self.w, self.b, self.y = [], [], []
        for c in range(1, len(partition.sides) + 1):
            names = [f"_{c}{view.subscript.replace('_', ',')}" for view in self.views]
            self.w.append([view.variable("w" + s) for view, s in zip(self.views, names)])
            self.b.append([cp.Variable(name="b" + s) for s in names])
            self.y.append(self._labels(f"y_{c}", partial(_indicator, c - 1)))
        self.planes = list(map(PlaneVariables, self.w, self.b))

    @cached_property
    def outputs(self) -> list[list[cp.Expression]]:
        return [[view.X @ w + b for view, w, b in zip(self.views, *plane)] for plane in self.planes]


# One view of a subproblem: its row matrices, its graph and its data per row.


class Vector(NamedTuple):
    """A variable that holds a w of one view, and with `bias` a b as its last entry."""

    variable: cp.Variable
    view: int
    bias: bool


@dataclass(eq=False)
class PerRow:
    """One value for each training row, offered for the rows of each matrix of a view.

    `.A`, `.B`, `.J`, `.X`, `.Phi`, `.U` and `.rest` are named constants.
    """

    _name: str
    _read: Callable[[Partition], np.ndarray]
    _usage: Usage
    _kind: str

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
        if not all_finite(values):
            raise ValueError(f"The row data {self._name!r} has a missing value in a row of {rows}.")
        return values


def _matrix(role: str) -> cached_property[Rows]:
    """A matrix of a view, which is made when it is first used."""

    def make(view: View) -> Rows:
        own = ("A", "B", "J") if view._bias else ("X", "Phi")
        if role not in (*own, "U", "rest"):
            raise AttributeError(f"These views have no {role}. They have {', '.join(own)} and U.")
        return view._rows(role)

    return cached_property(make)


class View:
    """One view of a subproblem. In a twin, every matrix ends in a column of ones, as in (27)."""

    A = _matrix("A")  # in a twin, the rows of the plane's own class
    B = _matrix("B")  # those of the other class
    J = _matrix("J")  # and all rows
    X = _matrix("X")  # in any other family, the labelled rows
    Phi = _matrix("Phi")  # and all rows
    U = _matrix("U")  # the unlabelled rows
    rest = _matrix("rest")  # the labelled rows of the classes outside this subproblem, if any

    def __init__(self, k: int, usage: Usage, vectors: list[Vector], bias: bool) -> None:
        self._k, self._usage, self._vectors, self._bias = k, usage, vectors, bias
        partition = usage.partition
        self.subscript = _subscripts(partition.n_views)[k]
        self._variables: dict[str, cp.Variable] = {}
        self.centres: dict[int, cp.Expression] = {}  # |c|^2, by the id of the centre's variable
        self.in_distances: list[cp.Expression] = []  # the parts x'c and |c|^2 of all distances
        # The view of the data, counted from 0. The kernels that a bank builds on it share it.
        self.source: int = partition.geometry.sources[k]
        self.size: int = partition.geometry.spaces[k].size + self._bias

    def _rows(self, role: str, last: float = 1.0) -> Rows:
        symbol = ("W" if role == "rest" else role) + self.subscript
        return Rows(symbol, role, self._k, last if self._bias else None, self._usage)

    @cached_property
    def I(self) -> cp.Constant:  # noqa: E743
        return cp.Constant(sparse.eye_array(self.size, format="csc"), name="I")

    @cached_property
    def present(self) -> PerRow:
        """1 for a row that has this view, and 0 for one that lacks it and has features of zero."""
        name = "p" + self.subscript
        return PerRow(name, lambda rows: rows.present[self._k], self._usage, "present")

    @cached_property
    def laplacian(self) -> cp.Constant:
        """The graph in the variable's coordinates: J'LJ, or Phi'LPhi. The bias plays no part."""
        rows = self._rows("J" if self._bias else "Phi", last=0.0)
        return Laplacian(rows, "L" + self.subscript)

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
        length = self.centres.setdefault(variable.id, cp.sum_squares(w))
        letter = rows.name().partition("_")[0]
        name = "k" + self.subscript if letter == "X" else "k_" + rows.name().replace("_", ",")
        k_xx = RowValues(name, lambda _: space.diagonal()[index], self._usage, "k(x, x)")
        products = features @ w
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
            self._vectors.append(Vector(self._variables[name], self._k, self._bias))
        return self._variables[name]
