"""Read an affine cvxpy expression as an `Affine`.

`Reader.affine` goes down the tree, and `linear` applies one atom to what was read below it. A
product of a view's rows with its own variable, such as `-view.B @ v` or `(y @ view.X) @ w`, is read
without the numbers of the rows, so that a kernel's features need not exist.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, reduce

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..cvxpy_internals import (
    AddExpression,
    AffAtom,
    Atom,
    DivExpression,
    MulExpression,
    NegExpression,
    Power,
    Promote,
    Sum,
    multiply,
)
from ..errors import SolveError
from ..geometry.graphs import Graph
from ..geometry.kernels import Matrix
from ..language.matrices import Laplacian, Root, Rows
from ..language.subproblems import Subproblem
from .affine import (
    MINUS_ONE,
    ONE,
    ZERO,
    Affine,
    Coefficient,
    Operation,
    Part,
    Point,
    Role,
    Unknown,
    Unsupported,
    coefficient_of,
    matrix_of,
    ones,
    selection,
    spans_of,
    total_size,
    vec,
)
from .trees import is_index, spreads_only_scalars

# Atoms that only move, repeat or drop entries.
REARRANGING = {
    *("index", "special_index", "reshape", "transpose", "broadcast_to", "conj", "real"),
    *("Hstack", "Vstack", "Concatenate"),
    *("psd_wrap", "nonneg_wrap", "nonpos_wrap", "symmetric_wrap", "hermitian_wrap"),
}


class Reader:
    """Reads the expressions of one tree. What holds no parameter is read only once.

    With `split`, a twin's v is the two unknowns w and b. `products` gives the value of each node
    that multiplies by a view's matrices, so that the tree can be evaluated without them.
    """

    def __init__(self, subproblem: Subproblem | None = None, split: bool = True) -> None:
        self.unknowns: dict[int, list[Unknown]] = {}
        self.products: dict[cp.Expression, Callable[[Point], np.ndarray]] = {}
        self.centres: dict[Unknown, cp.Expression] = {}  # of squared distances, each with its |c|^2
        self._read: dict[cp.Expression, Affine] = {}
        if subproblem is None:
            return
        for variable, k, bias in subproblem.vectors:
            space, name = subproblem.partition.geometry.spaces[k], variable.name()
            role = Role.NORMAL_AND_BIAS if bias else Role.NORMAL
            found = [Unknown(name, variable.size, variable, 0, role, space)]
            if bias and split:
                own = name.partition("_")[0] == "v"
                w, b = (f"{letter}{name[1:]}" if own else f"{letter}_{name}" for letter in "wb")
                found = [
                    Unknown(w, space.size, variable, 0, Role.NORMAL, space),
                    Unknown(b, 1, variable, space.size, Role.BIAS),
                ]
            self.unknowns[variable.id] = found
            length = subproblem.views[k].centres.get(variable.id)
            if length is not None:
                self.centres[found[0]] = length
        for plane in subproblem.planes:
            self.unknowns |= {b.id: [Unknown(b.name(), 1, b, 0, Role.BIAS)] for b in plane.biases}

    def unknowns_of(self, variable: cp.Variable) -> list[Unknown]:
        """One unknown for a variable, or w and b for a v that is split."""
        if variable.id not in self.unknowns:
            self.unknowns[variable.id] = [Unknown(variable.name(), variable.size, variable)]
        return self.unknowns[variable.id]

    def affine(self, expression: cp.Expression) -> Affine:
        """The expression's entries by columns, or `Unsupported` if it is not affine."""
        found = self._read.get(expression)
        if found is None:
            found = self._affine(expression)
            if not expression.parameters():
                self._read[expression] = found
        return found

    def _affine(self, expression: cp.Expression) -> Affine:
        if isinstance(expression, cp.Variable):
            return self._variable(expression)
        if not expression.size:
            return Affine(0)
        if expression.is_constant():
            return Affine(expression.size, (), coefficient_of(expression))
        if _is_product_with_rows(expression):
            matrix, vector = expression.args[0], self.affine(expression.args[1])
            with suppress(Unsupported):  # then the product needs the numbers of the rows
                found = _applied(matrix, vector)
                self.products[expression] = found.at
                return found
        return linear(expression, lambda arg, _: self.affine(arg))

    def _variable(self, variable: cp.Variable) -> Affine:
        found = self.unknowns_of(variable)
        if len(found) == 1:
            return Affine.of(found[0])
        places = [_embedding(x.start, x.start + x.size, variable.size) for x in found]
        return Affine(variable.size, tuple(Part(ONE, p, None, x) for p, x in zip(places, found)))


@lru_cache(maxsize=64)
def _embedding(start: int, stop: int, size: int) -> Coefficient:
    """The matrix that puts a vector at [start:stop] of a longer one."""
    matrix = sparse.eye_array(size, stop - start, k=-start, format="csr")
    return Coefficient(matrix, Operation.EMBED, slice(start, stop))


# --- One linear atom ---


def linear(atom: cp.Expression, read: Callable[[cp.Expression, Coefficient], Affine]) -> Affine:
    """A linear atom applied to its arguments. `read` gets each, with what multiplies it."""
    size, args, kind = atom.size, atom.args, type(atom)
    scaled = constant_factor(atom)
    if scaled:
        scale, inner = scaled
        if _vanishes(scale, inner):
            return Affine(size)
        return read(inner, scale).promoted(size).times(scale)
    if kind is AddExpression and spreads_only_scalars(atom):
        return reduce(Affine.plus, [read(arg, ONE) for arg in args], Affine(size))
    if kind is Promote:
        return read(args[0], ONE).promoted(size)
    if kind is Sum and size == 1:
        return read(args[0], ONE).summed()
    if kind is MulExpression and max(arg.ndim for arg in args) <= 2:
        matrix, inner = _product(atom)
        return Affine(size) if _vanishes(matrix, inner) else read(inner, matrix).mapped(matrix)
    if kind.__name__ in REARRANGING:
        return _rearranged(atom, [read(arg, ONE) for arg in args])
    return _by_gradient(atom, read)


def constant_factor(expression: cp.Expression) -> tuple[Coefficient, cp.Expression] | None:
    """(c, x) if the expression is c * x elementwise, with c constant and no broadcast of x."""
    kind = type(expression)
    if kind is NegExpression:
        return MINUS_ONE, expression.args[0]
    if isinstance(expression, Power) and expression.p_used == 1:
        return ONE, expression.args[0]
    if kind not in (multiply, DivExpression) or not spreads_only_scalars(expression):
        return None
    left, right = expression.args
    if right.is_constant():
        scale = coefficient_of(right)
        return scale if kind is multiply else scale.inverse(), left
    if kind is multiply and left.is_constant():
        return coefficient_of(left), right
    return None


def _vanishes(factor: Coefficient, inner: cp.Expression) -> bool:
    """cvxpy counts zeros times a convex expression as affine."""
    return factor is ZERO or (not inner.is_affine() and not np.max(abs(factor.value)))


def _product(atom: cp.Expression) -> tuple[Coefficient, cp.Expression]:
    """The matrix that acts on the columns of the factor that varies, and that factor."""
    left, right = atom.args
    if left.is_constant():
        matrix = _left_factor(left)
        if right.ndim == 2 and right.shape[1] > 1:
            value = sparse.kron(sparse.eye_array(right.shape[1]), matrix.value, format="csr")
            matrix = Coefficient(value, Operation.LEFT_PRODUCT, matrix, right.shape)
        return matrix, right
    if not right.is_constant():
        raise Unsupported
    matrix = matrix_of(right).T if right.ndim == 2 else _left_factor(right)
    if left.ndim == 2 and left.shape[0] > 1:
        value = sparse.kron(matrix.value, sparse.eye_array(left.shape[0]), format="csr")
        matrix = Coefficient(value, Operation.RIGHT_PRODUCT, matrix, left.shape)
    return matrix, left


def _rearranged(atom: cp.Expression, args: list[Affine]) -> Affine:
    """An index, a reshaping or a stack, applied to its arguments."""
    spans = spans_of(arg.size for arg in args)
    numbered = [
        np.arange(span.start, span.stop, dtype=float).reshape(arg.shape, order="F")
        for arg, span in zip(atom.args, spans)
    ]
    index = vec(atom.numeric(numbered)).astype(int)  # where each entry comes from
    if len(args) == 1:
        return args[0].take(index, atom)
    picked, total = selection(index, total_size(args)).value, Affine(atom.size)
    for k, span in enumerate(spans):
        matrix = Coefficient(picked[:, span], Operation.PLACE, atom, k)
        total = total.plus(args[k].mapped(matrix))
    return total


# An atom's value, and its Jacobian in some arguments, by their places.
Linearisation = tuple[np.ndarray, dict[int, sparse.csr_array]]


def jacobians(atom: cp.Expression, values: dict[int, np.ndarray]) -> Linearisation:
    """An atom's value, and its Jacobian in each argument that `values` gives numbers for."""
    blanks = {k: cp.Variable(atom.args[k].shape, value=value) for k, value in values.items()}
    probe = atom.copy([blanks.get(k, arg) for k, arg in enumerate(atom.args)])
    gradients = probe.grad
    found = {}
    for k, blank in blanks.items():
        g = gradients[blank]
        if g is None:
            raise Unsupported
        found[k] = sparse.csr_array(g.T if sparse.issparse(g) else np.atleast_2d(g).T)
    return vec(probe.value), found


def _by_gradient(
    atom: cp.Expression, read: Callable[[cp.Expression, Coefficient], Affine]
) -> Affine:
    """Any other linear atom, such as a trace or a sum along an axis: cvxpy knows its Jacobian."""
    # An atom that is curved in general may be linear in a special case, as a mean of one entry is.
    is_linear = isinstance(atom, Atom) and atom.is_atom_convex() and atom.is_atom_concave()
    if not is_linear or atom.is_complex():
        raise Unsupported
    start = 0.0 if isinstance(atom, AffAtom) else 1.0  # a power has no gradient at zero
    varying = [k for k, arg in enumerate(atom.args) if not arg.is_constant()]
    try:
        value, found = jacobians(atom, {k: np.full(atom.args[k].shape, start) for k in varying})
    except NotImplementedError:
        raise SolveError(f"cvxpy gives no coefficients for {atom}. Write it another way.") from None
    at_zero = value - start * sum(jacobian.sum(axis=1) for jacobian in found.values())
    total = Affine(
        atom.size, (), Coefficient(at_zero, Operation.UNNAMED) if at_zero.any() else ZERO
    )
    for k, jacobian in found.items():
        matrix = Coefficient(jacobian, Operation.MAP, atom)
        total = total.plus(read(atom.args[k], matrix).mapped(matrix))
    return total


# --- Products with a view's matrices ---


def holds_rows(expression: cp.Expression) -> bool:
    return isinstance(expression, Rows) or any(map(holds_rows, expression.args))


def _is_product_with_rows(node: cp.Expression) -> bool:
    """Whether it is M @ x for a vector x, where the constant M holds a view's rows."""
    if type(node) is not MulExpression:
        return False
    left, right = node.args
    return right.ndim == 1 and left.is_constant() and holds_rows(left)


def _applied(matrix: cp.Expression, x: Affine) -> Affine:
    """matrix @ x, with each atom of the matrix moved outside the product."""
    kind, args = type(matrix), matrix.args
    if isinstance(matrix, Rows):
        return on_rows(matrix, x, matrix.last)
    if kind is NegExpression:
        return _applied(args[0], x).times(MINUS_ONE)
    if kind in (multiply, DivExpression):
        inner, factor = args if holds_rows(args[0]) or kind is DivExpression else args[::-1]
        if not holds_rows(factor) and (factor.size == 1 or isinstance(factor, Promote)):
            scale = coefficient_of(factor)
            return _applied(inner, x).times(scale if kind is multiply else scale.inverse())
    if kind is MulExpression and args[1].ndim == 2:
        left, inner = args
        if not holds_rows(left) and not isinstance(left, Root):
            return _applied(inner, x).mapped(_left_factor(left))
    if kind is Sum and args[0].ndim == 2 and matrix.axis == 0:
        return _applied(args[0], x).summed()
    if kind is AddExpression and all(arg.shape == matrix.shape for arg in args):
        return reduce(Affine.plus, [_applied(arg, x) for arg in args])
    if is_index(matrix) and args[0].ndim == 2:
        return _indexed(matrix, x)
    raise Unsupported


def _left_factor(constant: cp.Expression) -> Coefficient:
    """The matrix M of `constant @ x`. A vector becomes one row."""
    matrix = matrix_of(constant)
    return matrix if constant.ndim == 2 else matrix.as_row()


def _indexed(matrix: cp.Expression, x: Affine) -> Affine:
    """Some rows, with all their columns or with all but the column of ones."""
    (whole,), key = matrix.args, matrix.get_data()[-1]
    rows, columns = key if isinstance(key, tuple) and len(key) == 2 else (key, slice(None))
    is_list = isinstance(rows, int | list | np.ndarray) and np.ndim(rows) < 2
    if not isinstance(columns, slice) or not (is_list or isinstance(rows, slice)):
        raise Unsupported
    height, width = whole.shape
    if range(width)[columns] == range(width):
        found = _applied(whole, x)
    elif isinstance(whole, Rows) and range(width)[columns] == range(whole.space.size):
        found = on_rows(whole, x, None)
    else:
        raise Unsupported
    return found.take(np.atleast_1d(np.arange(height)[rows]), matrix)


def on_rows(rows: Rows, x: Affine, last: float | None) -> Affine:
    """rows @ x, where x is a sum of multiples of the view's own variables.

    `last` is the entry of the rows' last column, which multiplies b, or None if they have none.
    """
    if x.offset is not ZERO:
        raise Unsupported
    parts = []
    for scale, matrix, inner, unknown in x.parts:
        whole = unknown.role is Role.NORMAL_AND_BIAS and last is not None
        is_part_of_v = matrix and matrix.op is Operation.EMBED
        placed = matrix is None if last is None or whole else is_part_of_v
        if inner is not None or not scale.is_scalar or not placed:
            raise Unsupported
        if unknown.space is rows.space and (whole or unknown.role is Role.NORMAL):
            parts.append(Part(scale, None, rows, unknown))
        elif unknown.role is not Role.BIAS or last is None:
            raise Unsupported
        elif last:
            parts.append(Part(scale, ones(rows.shape[0], 1), None, unknown))
    rows.use()
    return Affine(rows.shape[0], tuple(parts))


class GraphMatrix(Coefficient):
    """The L of a `Laplacian` or a `Root`, on whichever rows that constant is bound to.

    Using it is what makes a fit need the graph.
    """

    op = Operation.GRAPH

    def __init__(self, constant: Laplacian | Root) -> None:
        constant.use()
        self.constant = constant

    @property
    def value(self) -> Matrix:  # type: ignore[override]
        return self.constant.graph.L

    @property
    def args(self) -> tuple[Graph, str]:  # type: ignore[override]
        return self.constant.graph, self.constant.symbol
