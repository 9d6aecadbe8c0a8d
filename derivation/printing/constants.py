"""The constants of the analysis, which remember how they were computed, as formulas."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...analysis.losses.coefficients import Coefficient, Operation, selection
from ...analysis.trees import is_index, kind_of
from ...geometry.kernels import Matrix, dense
from . import functions
from .formulas import ONE, ZERO, Formula
from .names import shape_of
from .translation import Translation, uniform


class Constants:
    """With `general`, a number whose origin is unknown gets a name: it may hold a parameter."""

    def __init__(self, translate: Translation, general: bool) -> None:
        self.translate, self.names, self.general = translate, translate.names, general

    def of(self, known: Coefficient) -> Formula:
        """A scalar, a column or a matrix."""
        found = self._computed(known)
        if np.size(known.value) != 1 or sparse.issparse(known.value):
            return found
        if found.shape != (1, 1):  # the ratio of two columns that are multiples of each other
            found = found.diagonal()
            return found if found.is_scalar else self._unnamed(known)
        return found.collapsed()

    def column(self, known: Coefficient, size: int) -> Formula:
        return self.of(known) * self.names.ones(size if known.is_scalar else 1)

    def diagonal(self, known: Coefficient) -> Formula:
        """Entrywise multiplication by a scalar or a vector, as a matrix."""
        if known.op is Operation.MULTIPLY and not known.is_scalar:
            return self.diagonal(known.args[0]) * self.diagonal(known.args[1])
        found = self.of(known)
        return found if found.is_scalar else found.factored().factor().diagonal()

    def _computed(self, known: Coefficient) -> Formula:
        """`Operation` says what the arguments of each operation are."""
        of, shape = self.of, np.shape(known.value)
        recipe: list[Any] = [known.op, *known.args]
        match recipe:
            case [Operation.NUMBER]:
                return Formula.number(known.value)
            case [Operation.UNNAMED]:
                return self._unnamed(known)
            case [Operation.ONES]:
                return self.names.ones(shape[0])
            case Operation.SETTING, atom:
                return self.translate.setting(atom, known.value)
            case Operation.EXPRESSION, expression:
                found = self.translate(expression)
                return found if len(shape) == 2 else functions.vec(found)
            case Operation.ADD, left, right:
                size = 1 if len(shape) == 2 else max(np.size(left.value), np.size(right.value))
                return self.column(left, size) + self.column(right, size)
            case Operation.MULTIPLY, left, right if not (left.is_scalar or right.is_scalar):
                return self.diagonal(left) * of(right)
            case Operation.MULTIPLY | Operation.MATMUL, left, right:
                return of(left) * of(right)
            case Operation.TRANSPOSE, inner:
                return of(inner).T
            case Operation.INVERSE, inner:
                return self.diagonal(inner) ** -1 * self.names.ones(np.size(inner.value))
            case Operation.DIAGONAL, inner:
                return self.diagonal(inner)
            case Operation.DIAGONAL_OF, matrix:
                return functions.called("diag", shape_of(shape), cp.diag, of(matrix))
            case Operation.LOG, inner:
                return ZERO if of(inner).diagonal() == ONE else functions.log(of(inner))
            case Operation.GRAPH, graph, name:
                return self.translate.graph(graph, name)
            case Operation.ROOT, matrix:
                return self._root(known.value, matrix)
            case Operation.LEFT_PRODUCT, matrix, (_, columns):
                return functions.kron(ONE.as_matrix(columns), of(matrix))
            case Operation.RIGHT_PRODUCT, matrix, (rows, _):
                return functions.kron(of(matrix), ONE.as_matrix(rows))
            case Operation.MAP, atom:
                return self._map(known.value, atom)
            case Operation.TAKE, whole, index, source:
                return of(selection(index, whole.value.shape[0], source)) * of(whole)
            case Operation.SELECT, index, source:
                return self._select(known.value, index, source)
            case Operation.EMBED, span:
                size = shape[0]
                keys = {(0, size - 1): ":-1", (size - 1, size): "-1", (0, 1): "0", (1, size): "1:"}
                return self._picking(known.value.T, keys[span.start, span.stop]).T
            case Operation.PLACE, stack, k:
                return self._place(known.value, stack, k)
        raise TypeError(f"A constant that was computed by {known.op} has no formula.")

    def _unnamed(self, known: Coefficient) -> Formula:
        value = known.value
        number = uniform(value) if np.ndim(value) < 2 else None
        if number is not None and not (self.general and number):
            return self.names.ones(np.size(value)) * number
        name = self.names.name_of_array(value)
        if known.op is Operation.UNNAMED:
            self.names.note(name, " holds coefficients of a term in cvxpy's standard form.")
        return self.names.constant(name, value)

    def _root(self, value: Matrix, matrix: Coefficient) -> Formula:
        of_graph = matrix.op is Operation.GRAPH
        if not of_graph:
            name = self.names.numbered("R", "root", value)
        elif matrix.args[1] == "L":
            name = "R"
        else:
            name = self.names.own("R" + matrix.args[1][1:], "root")
        root = self.names.constant(name, value, shared=of_graph)
        self.names.note(name, " is a matrix with ", root @ root, " equal to ", self.of(matrix), ".")
        return root

    def _map(self, matrix: Matrix, atom: cp.Expression) -> Formula:
        kind, shape = kind_of(atom), atom.args[0].shape
        if kind == "Sum" and len(shape) == 2 and atom.axis == 0:
            return functions.kron(ONE.as_matrix(shape[1]), self.names.ones(shape[0]).T)
        if kind == "Sum" and len(shape) == 2 and atom.axis == 1:
            return functions.kron(self.names.ones(shape[1]).T, ONE.as_matrix(shape[0]))
        if kind.lower() == "trace":
            return functions.vec(ONE.as_matrix(shape[0])).T
        return self._named_map(matrix, atom)

    def _named_map(self, matrix: Matrix, atom: cp.Expression) -> Formula:
        name = self.names.name_of_array(matrix)
        self.names.note(name, " is the matrix of the linear map in ", self.translate(atom), ".")
        return self.names.constant(name, matrix)

    def _select(
        self, matrix: Matrix, index: np.ndarray, source: cp.Expression | np.ndarray | None
    ) -> Formula:
        if isinstance(source, np.ndarray):
            factors = ONE.as_matrix(len(source)), self.names.ones(source.shape[1])
            return functions.kron(*(factors if functions.by_column(source) else factors[::-1]))
        if source is not None:
            if not is_index(source):
                return self._named_map(matrix, source)
            key, shape = self.translate.key(source), source.args[0].shape
            if len(shape) == 1 or (source.ndim < 2 and "," in key and source.size > 1):
                return self._picking(matrix, key, of_matrix=len(shape) > 1)
            if matrix.shape[1] == shape[0]:  # rows of a matrix that multiplies a vector
                return self._picking(matrix, key.removesuffix(", :"))
        return self._picking(matrix, self.translate.entry(index if len(index) > 1 else index[0]))

    def _picking(self, matrix: Matrix, key: str, of_matrix: bool = False) -> Formula:
        names, P = self.names, sparse.csr_array(matrix.T)
        if of_matrix:
            name = names.numbered("P", "placement", P)
            names.note(name, f" puts a vector at [{key}] of a matrix of zeros, stacked by columns.")
            return names.placement(name, P, key=key, of_matrix=True).T
        if key.lstrip("-").isdigit():
            name = names.own(f"e_{'last' if key == '-1' else key.replace('-', 'minus')}", "unit")
            names.note(name, f" is the unit vector of the entry [{key}].")
            return names.placement(name, P, key=key).T
        return names.placement(f"I[{key}]", P, key=key, picks=True).T

    def _place(self, matrix: Matrix, atom: cp.Expression, k: int) -> Formula:
        kind, sizes = kind_of(atom), [arg.size for arg in atom.args]
        if atom.ndim == 1:
            start = sum(sizes[:k])
            key = str(start) if sizes[k] == 1 else f"{start}:{start + sizes[k]}"
            if not self.general or set(sizes) == {1}:
                return self._picking(matrix.T, key).T
        elif kind in ("Vstack", "Hstack") and atom.shape[kind == "Hstack"] == len(sizes):
            key = f"{k}, :" if kind == "Vstack" else f":, {k}"
            return self._picking(matrix.T, key, of_matrix=True).T
        name = self.names.numbered("P", "placement", dense(matrix))
        self.names.note(name, f" puts the entries of part {k + 1} of a stack in their places.")
        return self.names.constant(name, matrix)
