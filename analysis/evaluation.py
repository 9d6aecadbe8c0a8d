"""The user's own tree at a point: the objective, and any other node."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..cvxpy_internals import AddExpression, DivExpression, NegExpression, Promote, Sum, multiply
from ..geometry.kernels import dense
from ..geometry.spaces import KernelSpace
from .atoms import atom_value, with_constraints
from .structure import Structure
from .unknowns import Point, Unknown

# Most nodes of a tree are of these kinds, whose own `numeric` needs no precautions.
ARITHMETIC = frozenset({AddExpression, DivExpression, NegExpression, Promote, Sum, multiply})


class Evaluation:
    """cvxpy computes every atom, except the products with a view's matrices.

    Those come from the point's outputs, and so from the user's own kernel or columns.
    """

    def __init__(self, structure: Structure, point: Point) -> None:
        self.structure, self.point = structure, point
        for radius in structure.radii:
            self.point = radius.restored(self.point)
        for slack, found in reversed(structure.slacks):
            best = np.max([piece.at(self.point) for piece in found], axis=0)
            self.point = self.point.replaced({slack: best})
        self._values: dict[int, Any] = {}

    def objective(self) -> float:
        with np.errstate(all="ignore"):
            return float(np.asarray(self.value(self.structure.problem.objective.expr)).item())

    def sample(self) -> np.ndarray:
        """The objective and the sides of every constraint, in one array."""
        sides = [side for constraint in self.structure.constraints for side in constraint.args]
        with np.errstate(all="ignore"):
            return np.concatenate(
                [[self.objective()], *(dense(self.value(s)).ravel() for s in sides)]
            )

    def value(self, node: cp.Expression) -> Any:
        if (found := self._values.get(id(node))) is None:
            found = self._values[id(node)] = self._value(node)
        return found

    def _value(self, node: cp.Expression) -> Any:
        kind, shape = type(node), node.shape
        if not node.args and kind is not cp.Constant and isinstance(node, cp.Variable):
            entries = [self._entries(x) for x in self.structure.reader.unknowns_of(node)]
            return np.concatenate(entries).reshape(shape, order="F")
        if 0 in shape:
            return np.zeros(shape)
        if product := self.structure.reader.products.get(id(node)):
            return np.asarray(product(self.point)).reshape(shape)
        if kind is cp.Constant:
            return node.value
        if kind is multiply and any(map(_is_zero, node.args)):
            return np.zeros(shape)  # the term is switched off, and its matrices do not exist
        if kind in ARITHMETIC:
            value = node.numeric([self.value(arg) for arg in node.args])
            return value if sparse.issparse(value) else np.asarray(value).reshape(shape)
        if found := with_constraints(node):  # its constraints are checked separately
            return self.value(found[0])
        if not node.args:
            return node.value
        return atom_value(node, [self.value(arg) for arg in node.args])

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
