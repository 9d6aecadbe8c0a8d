"""What `primal` and `dual` receive: one subproblem's matrices and variables, under their names."""

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..geometry.views import Geometry, View


@dataclass(frozen=True)
class Task:
    """Two classes on a geometry. `sign` is +1, -1, or 0 for a row without a label here."""

    geometry: Geometry
    sign: np.ndarray
    weights: np.ndarray
    unlabelled: np.ndarray  # rows of other classes have sign 0 too, but are not among these

    def swapped(self) -> "Task":
        return Task(self.geometry, -self.sign, self.weights, self.unlabelled)


class _View:
    def __init__(self, view: View, task: Task, subscript: str, bias: bool) -> None:
        self._view, self._task, self._subscript, self._bias = view, task, subscript, bias
        self.size: int = view.features.Phi.shape[1] + bias

    def _rows(self, name: str, rows: np.ndarray | slice) -> cp.Constant:
        matrix = self._view.features.Phi[rows]
        if self._bias:
            matrix = np.column_stack([matrix, np.ones(len(matrix))])
        return cp.Constant(matrix, name=name + self._subscript)

    @cached_property
    def U(self) -> cp.Constant:
        """The unlabelled rows."""
        if not self._task.unlabelled.any():
            raise ValueError("This formulation reads view.U, but no row of y is unlabelled.")
        return self._rows("U", self._task.unlabelled)

    @cached_property
    def I(self) -> cp.Constant:  # noqa: E743
        return cp.Constant(sparse.eye_array(self.size, format="csc"), name="I")

    @cached_property
    def laplacian(self) -> cp.Constant:
        """The graph in the variable's coordinates: J'LJ, or Phi'LPhi. L1 = 0 spares the bias."""
        matrix = self._view.roughness
        if self._bias and sparse.issparse(matrix):
            matrix = matrix.copy()
            matrix.resize((self.size, self.size))
        elif self._bias:
            matrix = np.pad(matrix, (0, 1))
        rows = ("J" if self._bias else "Phi") + self._subscript
        return cp.Constant(matrix, name=f"{rows}' L{self._subscript} {rows}")

    def roughness(self, variable: cp.Expression) -> cp.Expression:
        """f'Lf of eq. (9), for the outputs f of this view on all rows."""
        return cp.quad_form(variable, self.laplacian, assume_PSD=True)


class TwinView(_View):
    """One view of a twin plane. Every matrix ends in a column of ones, as in (27)."""

    @cached_property
    def A(self) -> cp.Constant:
        """The rows of the plane's own class."""
        return self._rows("A", self._task.sign > 0)

    @cached_property
    def B(self) -> cp.Constant:
        """The rows of the other class."""
        return self._rows("B", self._task.sign < 0)

    @cached_property
    def J(self) -> cp.Constant:
        """All rows."""
        return self._rows("J", slice(None))


class MarginView(_View):
    """One view of a single-plane model."""

    @cached_property
    def X(self) -> cp.Constant:
        """The labelled rows."""
        return self._rows("X", self._task.sign != 0)

    @cached_property
    def Phi(self) -> cp.Constant:
        """All rows."""
        return self._rows("Phi", slice(None))


def _subscripts(count: int) -> list[str]:
    return [f"_{k + 1}" for k in range(count)] if count > 1 else [""]


class Subproblem:
    """The variables of one plane in every view."""

    def __init__(self, task: Task, variables: list[cp.Variable], losing: np.ndarray) -> None:
        self.task, self.variables = task, variables
        # The sample and class weights of the rows that the loss counts: the paper's vector e.
        self.weights = cp.Constant(task.weights[losing], name="e")

    def multipliers(self, name: str, size: int, count: int) -> list[cp.Variable]:
        """`count` dual variables called name_1, name_2, ..., as the derived dual calls them."""
        return [cp.Variable(size, name=name + subscript) for subscript in _subscripts(count)]

    def plane(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The current w and b of each view. A variable that the primal never uses is zero."""
        raise NotImplementedError

    def sizes(self) -> dict[str, int]:
        """Counts of rows, under the names that printed formulas give them."""
        sign, unlabelled = self.task.sign, self.task.unlabelled
        counts = {"l_A": sign > 0, "l_B": sign < 0, "l": sign != 0, "u": unlabelled}
        return {name: int(rows.sum()) for name, rows in counts.items()} | {"n": len(sign)}


def _current(variable: cp.Variable) -> np.ndarray:
    return np.zeros(variable.shape) if variable.value is None else np.array(variable.value)


class TwinPlane(Subproblem):
    """The plane that is near class A and far from class B. `v[k]` is (w; b) of view k."""

    def __init__(self, task: Task) -> None:
        subscripts = _subscripts(len(task.geometry.views))
        self.views = [TwinView(g, task, s, True) for g, s in zip(task.geometry.views, subscripts)]
        self.v = [cp.Variable(view.size, name="v" + s) for view, s in zip(self.views, subscripts)]
        self.n_own, self.n_other = int((task.sign > 0).sum()), int((task.sign < 0).sum())
        super().__init__(task, self.v, task.sign < 0)

    @cached_property
    def own_outputs(self) -> list[cp.Expression]:
        """A v of each view."""
        return [view.A @ v for view, v in zip(self.views, self.v)]

    def plane(self) -> tuple[list[np.ndarray], np.ndarray]:
        values = [_current(v) for v in self.v]
        return [v[:-1] for v in values], np.array([v[-1] for v in values])


class Margin(Subproblem):
    """One plane between the classes. An additive model has one bias for all its views."""

    def __init__(self, task: Task, additive: bool) -> None:
        subscripts = _subscripts(len(task.geometry.views))
        self.views = [
            MarginView(g, task, s, False) for g, s in zip(task.geometry.views, subscripts)
        ]
        self.w = [cp.Variable(view.size, name="w" + s) for view, s in zip(self.views, subscripts)]
        self.b = [cp.Variable(name="b" + s) for s in ([""] if additive else subscripts)]
        self.y = cp.Constant(task.sign[task.sign != 0].astype(float), name="y")
        self.n_labelled, self.n_rows = self.y.size, len(task.sign)
        super().__init__(task, self.w + self.b, task.sign != 0)

    @cached_property
    def outputs(self) -> list[cp.Expression]:
        """X w + b of each view, on the labelled rows."""
        return [view.X @ w + b for view, w, b in zip(self.views, self.w, self.b, strict=True)]

    @cached_property
    def R(self) -> cp.Constant:
        """R'R is the mean of the views' Laplacians, and R1 = 0."""
        return cp.Constant(self.task.geometry.R, name="R")

    def plane(self) -> tuple[list[np.ndarray], np.ndarray]:
        biases = np.array([_current(b) for b in self.b])
        return [_current(w) for w in self.w], np.pad(biases, (0, len(self.w) - len(biases)))
