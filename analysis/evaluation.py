"""The user's own tree at a point: the objective, and any other node."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..cvxpy_internals import AddExpression, DivExpression, NegExpression, Promote, Sum, multiply
from ..geometry.kernels import Matrix, dense
from ..geometry.spaces import KernelSpace
from .atoms import atom_value
from .losses.perspective import Perspective
from .structure import Structure
from .trees import with_constraints
from .unknowns import Point, Unknown

# Most nodes of a tree are of these kinds, whose own `numeric` needs no precautions.
HARMLESS = {AddExpression, DivExpression, NegExpression, Promote, Sum, multiply, cp.maximum, cp.abs}


class Evaluation:
    """cvxpy computes every atom, except the products with a view's matrices.

    Those come from the point's outputs, and so from the user's own kernel or columns.
    """

    def __init__(self, structure: Structure, point: Point) -> None:
        self.structure, self.point = structure, structure.completed(point)
        self._known: dict[int, Matrix] = {}

    def objective(self) -> float:
        with np.errstate(all="ignore"):
            return float(np.asarray(self.value(self.structure.problem.objective.expr)).item())

    def sides(self, constraint: cp.Constraint) -> list[np.ndarray]:
        return [dense(self.value(side)) for side in constraint.args]

    def sample(self) -> np.ndarray:
        """The objective and the sides of every constraint, in one array."""
        with np.errstate(all="ignore"):
            sides = [side for each in self.structure.constraints for side in self.sides(each)]
        return np.concatenate([self.objective(), *sides], axis=None)

    def kernel_weights(self) -> dict[Unknown, float]:
        """The mu of each unknown that has a term |w|^2 / mu."""
        links = [
            each.arguments for each in self.structure.blocks if isinstance(each.loss, Perspective)
        ]
        return {w.parts[0].unknown: max(mu.at(self.point).item(), 0.0) for w, mu in links}

    def value(self, node: cp.Expression) -> Matrix:
        if id(node) not in self._known:
            self._known[id(node)] = self._computed(node)
        return self._known[id(node)]

    def _computed(self, node: cp.Expression) -> Matrix:
        kind, shape, reader = type(node), node.shape, self.structure.reader
        if kind is cp.Constant:
            return node.value
        # A term that is switched off may have matrices that do not exist.
        if 0 in shape or (kind is multiply and any(map(_is_zero, node.args))):
            return np.zeros(shape)
        if id(node) in reader.products:
            value = reader.products[id(node)](self.point)
        elif kind in HARMLESS:
            value = node.numeric(list(map(self.value, node.args)))
        elif isinstance(node, cp.Variable):
            value = np.concatenate([self._entries(x) for x in reader.unknowns_of(node)])
        else:
            found = with_constraints(node)
            if found:  # its constraints are checked separately
                return self.value(found[0])
            return atom_value(node, list(map(self.value, node.args))) if node.args else node.value
        return value if sparse.issparse(value) else np.asarray(value).reshape(shape, order="F")

    def _entries(self, unknown: Unknown) -> np.ndarray:
        if unknown not in self.point.values:
            return np.zeros(unknown.size)
        radial = unknown in self.structure.invariant
        if radial and isinstance(self.point.spaces[unknown], KernelSpace):
            return np.eye(1, unknown.size)[0] * self.point.norm(unknown)  # only |w| matters
        return self.point.plain(unknown)


def _is_zero(node: cp.Expression) -> bool:
    node = node.args[0] if type(node) is Promote else node
    is_constant = type(node) is cp.Constant or node.is_constant()
    return is_constant and node.size == 1 and not np.count_nonzero(node.value)
