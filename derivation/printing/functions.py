"""The functions that formulas hold, each with its text beside its value."""

import operator
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from itertools import product
from math import inf, isqrt, prod
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import linalg

from ...geometry.factorisations import signed_roots
from ...language.dual import pnorm
from .formulas import ONE, SCALAR, Call, Compute, Formula, Product, Shape
from .notation import Notation

SINGULAR = 1e-12  # of the largest eigenvalue
WIDEST_MATRIX = 5  # blocks. A wider one is written in line, where it can be broken.


def formed(form: str, shape: Shape, compute: Compute, *args: Formula, **fields: Any) -> Formula:
    """A function in a form of the notation's, unless `fields` has its own `write`. See `Call`."""
    return Formula.of(Call(shape, form, args, compute, **fields))


def shown_as(text: Formula, name: str, compute: Compute, *args: Formula) -> Formula:
    """A function that is printed as `text`, and computed in a way that cvxpy knows to be convex."""
    tight = bool(text.atom and text.atom.tight)
    return formed(name, text.shape, compute, *args, shown=text, tight=tight)


def called(
    name: str,
    shape: Shape,
    compute: Compute,
    *args: Formula,
    extra: str = "",
    **flags: Any,
) -> Formula:
    """name(args), with `extra` as a last argument in words."""

    def write(notation: Notation, *texts: str) -> str:
        inner = ", ".join([*texts, notation.words(extra)] if extra else texts)
        return notation("call", notation.escape(name), inner)

    return formed(name + extra, shape, compute, *args, write=write, **flags)


def entrywise(atom: Compute, *args: Formula) -> Formula:
    """An elementwise atom of cvxpy's, under its own name unless it has a usual notation."""
    if atom is cp.logistic:
        return shown_as(log(ONE + exp(*args)), "logistic", atom, *args)
    if atom is cp.square:
        return squared(*args)
    return called(atom.__name__, max(arg.shape for arg in args), atom, *args)


exp = partial(entrywise, cp.exp)
log = partial(entrywise, cp.log)


def absolute(x: Formula) -> Formula:
    return formed("abs", x.shape, cp.abs, x)


def squared(x: Formula) -> Formula:
    return formed("square", x.shape, cp.square, x.tight(), tight=False)


def over(x: Formula, y: Formula) -> Formula:
    """x / y, entry by entry."""
    if y.diagonal().is_scalar:
        y = y.diagonal()
    if y == ONE:
        return x
    below = y if re.fullmatch(r"[\d.]+", y.show(Notation())) else y.tight()
    return formed("over", x.shape, operator.truediv, x.factor(), below, tight=False)


def norm(x: Formula, p: Fraction | float = 2) -> Formula:
    """The p-norm of all the entries."""

    def write(notation: Notation, text: str) -> str:
        order = notation.number(inf) if p == inf else str(Fraction(p).limit_denominator(10**9))
        return notation("norm", text) if p == 2 else notation("norm p", text, order)

    return formed(f"norm {p}", SCALAR, lambda t: pnorm(cp.vec(t, "F"), p), x, write=write)


def matrix_norm(atom: type, x: Formula) -> Formula:
    """The nuclear or the spectral norm."""
    return formed(atom.__name__, SCALAR, atom, x)


def squared_over(length: Formula, divisor: Formula) -> Formula:
    """length^2 / divisor, as one function that is convex in both."""
    text = over(squared(length), divisor)
    return shown_as(text, "squared over", cp.quad_over_lin, length, divisor)


def _root(matrix: cp.Expression) -> np.ndarray:
    values, vectors = linalg.eigh((matrix.value + matrix.value.T) / 2)
    if values[0] < -1e-7 * abs(values[-1]):
        raise ValueError("The matrix of a quadratic form is not positive semi-definite.")
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def quadratic(x: Formula, matrix: Formula) -> Formula:
    """x' matrix x. The scalars of the matrix stand in front."""
    if x.shape == SCALAR:
        return matrix.collapsed() * squared(x)
    if matrix.is_scalar:
        return matrix * shown_as(squared(norm(x)), "squared norm", cp.sum_squares, x)
    front = ONE
    side = Formula.of(x.bracketed())
    match x.products:
        case [Product(1, (), chain)] if not any(each.diagonal for each in chain):
            side = x
    if len(matrix.products) == 1:
        front, matrix = matrix.products[0].split(0)
    matrix = matrix.as_matrix(x.height)

    def compute(t: cp.Expression, middle: cp.Expression) -> cp.Expression:
        return t.T @ middle @ t if t.is_constant() else cp.sum_squares(_root(middle) @ t)

    return front * shown_as(side.T * matrix.factor() * side, "form", compute, x, matrix)


def length(x: Formula, metric: Formula) -> Formula:
    """The square root of x' metric x."""
    compute = lambda t, middle: cp.norm(cp.vec(_root(middle) @ t, "F"))  # noqa: E731
    return shown_as(
        quadratic(x, metric).collapsed() ** Fraction(1, 2), "length", compute, x, metric
    )


def inverse(matrix: Formula, symmetric: bool = True) -> Formula:
    compute = lambda S: np.linalg.inv(S.value)  # noqa: E731
    return formed("inverse", matrix.shape, compute, matrix, symmetric=symmetric)


def pseudo_inverse(matrix: Formula) -> Formula:
    compute = lambda S: linalg.pinvh(S.value, rtol=SINGULAR)  # noqa: E731
    return formed("pseudo-inverse", matrix.shape, compute, matrix, symmetric=True)


def range_of(matrix: Formula) -> Formula:
    """Of a positive semi-definite matrix. Its value is a basis of what is orthogonal to it."""
    compute = lambda S: linalg.null_space(signed_roots(S.value)[0], np.sqrt(SINGULAR))  # noqa: E731
    return called("range", matrix.shape, compute, matrix)


def relative_entropy(a: Formula, w: Formula) -> Formula:
    """a' log(a / w)."""

    def compute(x: cp.Expression, y: cp.Expression) -> cp.Expression:
        x = x if x.variables() else np.maximum(x.value, 0)  # a solver's -1e-12 is zero
        return cp.sum(cp.rel_entr(x, y))

    return shown_as(a.factor() @ log(over(a, w)), "relative entropy", compute, a, w)


def zeros(shape: Shape) -> Formula:
    """Unlike `ZERO`, it has a shape, as a block of a matrix must."""
    return formed("zeros", shape, lambda *sizes: np.zeros(sizes), sizes=shape)


# The next three take any number of entries, so that they can be folded and expanded.


def stack(entries: Sequence[Formula], heights: Sequence[int] = ()) -> Formula:
    """(a; b): columns, one above the other. The `heights` are needed if one of them may be ZERO."""
    write = lambda notation, *texts: notation("group", "; ".join(texts))  # noqa: E731
    args = [each or zeros((height, 1)) for each, height in zip(entries, heights)] or entries
    if len(args) == 1:
        return args[0]
    shape = sum(each.height for each in args), 1
    return formed("stack", shape, lambda *x: cp.vstack(x), *args, write=write)


def block_diagonal(entries: Sequence[Formula], sizes: Sequence[int]) -> Formula:
    compute = lambda *blocks: linalg.block_diag(*(each.value for each in blocks))  # noqa: E731
    args = [each.as_matrix(size) or zeros((size, size)) for each, size in zip(entries, sizes)]
    return called("diag", (sum(sizes),) * 2, compute, *args, symmetric=True)


def blocks(entries: Sequence[Formula], sizes: Sequence[int], widths: Sequence[int] = ()) -> Formula:
    """A matrix, from its blocks in the order of the rows. Without `widths`, it is symmetric."""

    def rows(items: Sequence[Any]) -> list[list[Any]]:
        count = len(items) // len(sizes) if widths else isqrt(len(items))
        return [list(items[k : k + count]) for k in range(0, len(items), count)]

    def write(notation: Notation, *texts: str) -> str:
        if notation.latex and len(sizes) > 1 and len(rows(texts)[0]) <= WIDEST_MATRIX:
            return notation("matrix", r" \\ ".join(map(" & ".join, rows(texts))))
        return notation("array", "; ".join(map(", ".join, rows(texts))))

    shape = (sum(sizes), sum(widths or sizes))
    shapes = product(sizes, widths or sizes)
    args = [each.as_matrix(own[0]) or zeros(own) for each, own in zip(entries, shapes)]
    if len(args) < 2:
        return args[0] if args else zeros(shape)
    compute = lambda *values: np.block(rows([each.value for each in values]))  # noqa: E731
    return formed("blocks", shape, compute, *args, write=write, symmetric=not widths)


def kron(a: Formula, b: Formula) -> Formula:
    shape = (a.height * b.height, a.shape[1] * b.shape[1])
    return formed("kron", shape, cp.kron, a.factor(), b.factor())


def vec(x: Formula) -> Formula:
    """The columns, one above the other."""
    if 1 in x.shape:
        return x if x.shape[1] == 1 else x.T
    return called("vec", (prod(x.shape), 1), lambda t: cp.vec(t, "F"), x)


def mat(x: Formula, shape: Shape) -> Formula:
    """The inverse of `vec`."""
    if isinstance(x.atom, Call) and x.atom.name == "vec" and x.atom.args[0].shape == shape:
        return x.atom.args[0]
    return called("mat", shape, lambda t, *sizes: cp.reshape(t, sizes, "F"), x, sizes=shape)


def reshaped(column: Formula, shape: Shape, order: str) -> Formula:
    """The `order` is NumPy's: "F" fills the matrix by columns, and "C" by rows."""
    if 1 in shape:
        return column if shape[1] == 1 else column.T
    return mat(column, shape) if order == "F" else mat(column, shape[::-1]).T


def indexed(x: Formula, key: str, shape: Shape, compute: Compute) -> Formula:
    """x[key]."""
    write = lambda notation, text: notation("index", text, notation.template(key))  # noqa: E731
    return formed(key, shape, compute, x.tight(), write=write)


def by_column(groups: np.ndarray) -> bool:
    return groups.shape[1] == 1 or groups[0, 1] == 1


def for_each_group(
    x: Formula,
    groups: np.ndarray,
    function: Callable[[Formula], Formula],
    atom: Compute,
) -> Formula:
    """A function of each row, or each column, of the matrix whose entries x holds."""
    if len(groups) == 1:
        return function(x)
    columns = by_column(groups)
    matrix = mat(x, groups.shape[::-1] if columns else groups.shape)
    group = indexed(matrix, ":, i" if columns else "i, :", (groups.shape[1], 1), atom)
    text = formed("for each i", (len(groups), 1), atom, function(group))
    return shown_as(text, "by group", lambda t: atom(t.T if columns else t, axis=1), matrix)
