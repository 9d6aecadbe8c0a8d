"""The parts of a structure as formulas: its unknowns, its arguments, its constants and its losses.

A loss states itself through `Algebra`, which `Writer` carries out in formulas. So a new loss needs
nothing here, unless it needs a new operation.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from math import inf
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...analysis.affine import Affine, Coefficient, Operation, Part, Role, Unknown, selection
from ...analysis.blocks import Block
from ...analysis.losses import (
    Algebra,
    Entropy,
    Exponent,
    Exponential,
    Groups,
    Logarithm,
    Logistic,
    Loss,
    MatrixNorm,
    Norm,
    dual_exponent,
)
from ...analysis.structure import Structure
from ...analysis.trees import is_index, kind_of, label_of
from ...geometry.kernels import Matrix
from . import functions
from .formulas import ONE, SCALAR, ZERO, Call, Formula, Shape, Symbol
from .notation import subscripted
from .statements import Relation, listed, related
from .translation import Translation, is_listed, shape_of, uniform

ADDED = {"s": "a maximum", "r": "a norm", "u": "a conic form"}


class Writer(Algebra):
    """Writes the unknowns, the arguments and the constants of a structure as formulas.

    With `general`, a number whose origin is unknown gets a name: it may hold a parameter.
    """

    def __init__(self, structure: Structure, translate: Translation, general: bool = True) -> None:
        self.structure = structure
        self.general = general
        self.translate = translate
        self.names = translate.names
        self.metrics: dict[Formula, Formula] = {}  # the M with |x|^2 = x'Mx, where it is not I

    # Unknowns, arguments and multipliers

    def zero_weights(self, a: Formula, factors: Sequence[Formula] = ()) -> None:
        """`factors` are the factors of the weight that hold the zeros, if they have names."""
        where = listed(factors, " or ") or ["its weight"]
        rule = " is 0, and its term in the dual's objective is left out there."
        self.names.note(a.name, " is 0 wherever ", *where, rule, topic="zeros")

    def symbol(self, unknown: Unknown) -> Formula:
        names = self.names
        variable = unknown.variable
        if variable is None:
            name = names.own(unknown.name, "added")
            names.note(name, f" is an added unknown, for {ADDED[unknown.name[0]]}.")
            return names.variable(name, (unknown.size,))
        if unknown.size == variable.size:
            return functions.vec(self.translate(variable))
        if unknown.role is not Role.OTHER:
            return names.variable(names.own(unknown.name, "plane"), (unknown.size,))
        if unknown.size == 1:
            return self.translate(variable[-1 if unknown.start else 0])
        return self.translate(variable[1:] if unknown.start else variable[:-1])

    def size(self, unknown: Unknown) -> int:
        return unknown.size

    def sizes(self, unknowns: list[Unknown]) -> list[int]:
        return list(map(self.size, unknowns))

    def metric(self, unknown: Unknown) -> Formula:
        """The M for which x'Mx is the unknown's squared length."""
        return ONE

    def outer(self, part: Part) -> Formula:
        """What multiplies the outputs of the part's rows, or else its unknown."""
        scale = self.diagonal(part.scale)
        return scale if part.matrix is None else scale * self.constant(part.matrix)

    def rows(self, part: Part) -> Formula:
        assert part.rows is not None
        return self.translate.rows(part.rows)

    def new_rows(self, unknown: Unknown, view: int) -> Formula:
        """x', for the examples to predict. They are shaped like the training rows."""
        assert unknown.space is not None
        has_others = any(x.space not in (None, unknown.space) for x in self.structure.unknowns)
        name = subscripted("x", (view + 1) * has_others)
        return Formula.of(Symbol((unknown.space.size, unknown.space.n_rows), name)).T

    def coefficient(self, part: Part) -> Formula:
        return self.outer(part) if part.rows is None else self.outer(part) * self.rows(part)

    def columns(self, argument: Affine, unknown: Unknown) -> Formula:
        return sum(map(self.coefficient, argument.parts_in(unknown)), ZERO)

    def offset(self, argument: Affine) -> Formula:
        return self.column(argument.offset, argument.size)

    def affine(self, argument: Affine) -> Formula:
        parts = (self.coefficient(part) * self.symbol(part.unknown) for part in argument.parts)
        found = sum(parts, self.offset(argument)).factored()
        return self._measured(found, argument)

    def _measured(self, x: Formula, argument: Affine) -> Formula:
        """x, after noting that its length is measured as the argument's is."""
        metric = self.inner_metric(argument)
        if metric != ONE:
            self.metrics[x] = metric
        return x

    def inner_metric(self, argument: Affine) -> Formula:
        """The M in a'Mt, where a multiplies the argument t."""
        return self.metric(argument.part.unknown) if argument.is_plain else ONE

    def multipliers(self, block: Block) -> list[Formula]:
        found = []
        for name, argument in zip(block.names, block.arguments):
            shown = name if label_of(block.source) else self.names.own(name, "multiplier")
            if shown != name:
                self.names.note(shown, f" is multipliers['{name}'].")
            size = self.size(argument.part.unknown) if argument.is_plain else argument.size
            shape = block.loss.shape if isinstance(block.loss, MatrixNorm) else (size,)
            found.append(self._measured(functions.vec(self.names.variable(shown, shape)), argument))
        return found

    # Constants, which remember how they were computed

    def constant(self, known: Coefficient) -> Formula:
        """A scalar, a column or a matrix."""
        found = self._computed(known)
        if np.size(known.value) != 1 or sparse.issparse(known.value):
            return found
        found = found.diagonal()  # it may be the ratio of two columns that are proportional
        return found if found.is_scalar else self._unnamed(known)

    def column(self, known: Coefficient, size: int) -> Formula:
        return self.constant(known) * self.names.ones(size if known.is_scalar else 1)

    def diagonal(self, known: Coefficient) -> Formula:
        """Entrywise multiplication by a scalar or a vector, as a matrix."""
        if known.op is Operation.MULTIPLY and not known.is_scalar:
            return self.diagonal(known.args[0]) * self.diagonal(known.args[1])
        found = self.constant(known)
        return found if found.is_scalar else found.factored().factor().diagonal()

    def _computed(self, known: Coefficient) -> Formula:
        """`Operation` says what the arguments of each operation are."""
        of = self.constant
        shape = np.shape(known.value)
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
            case Operation.MULTIPLY, left, right if not right.is_scalar:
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
        notes = [" holds coefficients of a term in cvxpy's standard form."]
        return self.names.unnamed(value, *notes * (known.op is Operation.UNNAMED))

    def _root(self, value: Matrix, matrix: Coefficient) -> Formula:
        of_graph = matrix.op is Operation.GRAPH
        if not of_graph:
            name = self.names.numbered("R", "root", value)
        elif matrix.args[1] == "L":
            name = "R"
        else:
            name = self.names.own("R" + matrix.args[1][1:], "root")
        root = self.names.constant(name, value, shared=of_graph)
        self.names.note(
            name, " is a matrix with ", root @ root, " equal to ", self.constant(matrix), "."
        )
        return root

    def _map(self, matrix: Matrix, atom: cp.Expression) -> Formula:
        kind = kind_of(atom)
        shape = atom.args[0].shape
        if kind == "Sum" and len(shape) == 2 and atom.axis in (0, 1):
            factors = [ONE.as_matrix(size) for size in shape]
            factors[atom.axis] = self.names.ones(shape[atom.axis]).T
            return functions.kron(*factors[::-1])
        if kind.lower() == "trace":
            return functions.vec(ONE.as_matrix(shape[0])).T
        return self._named_map(matrix, atom)

    def _named_map(self, matrix: Matrix, atom: cp.Expression) -> Formula:
        return self.names.unnamed(
            matrix, " is the matrix of the linear map in ", self.translate(atom), "."
        )

    def _select(
        self, matrix: Matrix, index: np.ndarray, source: cp.Expression | np.ndarray | None
    ) -> Formula:
        if isinstance(source, np.ndarray):
            factors = ONE.as_matrix(len(source)), self.names.ones(source.shape[1])
            return functions.kron(*(factors if functions.by_column(source) else factors[::-1]))
        size = matrix.shape[1]
        if source is None:
            picker = self.translate.picker
            return picker(index, size) if len(index) > 1 else self._picking(matrix, str(index[0]))
        if not is_index(source):
            return self._named_map(matrix, source)
        if size != source.args[0].shape[0]:
            note = f" picks the entries [{self.translate.key(source)}] of a matrix, by columns."
            return self.names.unnamed(matrix, note)
        if is_listed(source):
            return self.translate.picker(index, size)
        return self._picking(matrix, self.translate.key(source).removesuffix(", :"))

    def _picking(self, matrix: Matrix, key: str) -> Formula:
        names = self.names
        P = sparse.csr_array(matrix.T)
        if key.lstrip("-").isdigit():
            name = names.own(f"e_{'last' if key == '-1' else key.replace('-', 'minus')}", "unit")
            names.note(name, f" is the unit vector of the entry [{key}].")
            return names.selector(name, P, key).T
        return names.selector(f"I[{key}]", P, key, picks=True).T

    def _place(self, matrix: Matrix, atom: cp.Expression, k: int) -> Formula:
        sizes = [arg.size for arg in atom.args]
        if atom.ndim == 1 and (not self.general or set(sizes) == {1}):
            start = sum(sizes[:k])
            key = str(start) if sizes[k] == 1 else f"{start}:{start + sizes[k]}"
            return self._picking(matrix.T, key).T
        note = f" puts the entries of part {k + 1} of a stack in their places."
        return self.names.unnamed(matrix, note)

    # Losses. `Algebra` says what each of these operations means.

    zero = ZERO

    def weights(self, known: Coefficient, size: int) -> Formula:
        return self.column(known, size).factor()

    def for_each_group(self, atom: Callable, x: Formula, groups: np.ndarray) -> Formula:
        if atom is cp.sum:
            rows = functions.reshaped(x, groups.shape, "C" if functions.by_column(groups) else "F")
            return rows * self.names.ones(groups.shape[1])
        return functions.for_each_group(
            x, groups, partial(functions.called, atom.__name__, SCALAR, atom), atom
        )

    entrywise = staticmethod(functions.entrywise)
    over = staticmethod(functions.over)
    relative_entropy = staticmethod(functions.relative_entropy)

    def weighted_squares(self, x: Formula, known: Coefficient) -> Formula:
        return functions.quadratic(x, self.diagonal(known))

    def weighted_sizes(self, x: Formula, known: Coefficient) -> Formula:
        size = self._length(x, 1) if known.is_scalar else functions.absolute(x)
        return self.constant(known).factor() @ size

    def squared_length(self, x: Formula, divisor: Formula | None = None) -> Formula:
        if divisor is None:
            return functions.quadratic(x, self.metrics.get(x, ONE))
        return functions.squared_over(self._length(x, 2), divisor)

    def _length(self, x: Formula, p: Exponent) -> Formula:
        if x in self.metrics:
            return functions.length(x, self.metrics[x])
        return functions.absolute(x) if x.shape == SCALAR else functions.norm(x, p)

    def lengths(self, x: Sequence[Formula], groups: Groups, p: Exponent) -> Formula:
        if groups is None:
            return functions.stack([self._length(each, p) for each in x])
        return functions.for_each_group(
            x[0], groups, partial(functions.norm, p=p), partial(cp.norm, p=p)
        )

    def norm(self, lengths: Formula, q: Exponent) -> Formula:
        return lengths if lengths.shape == SCALAR else functions.norm(lengths, q)

    def matrix_norm(self, atom: type, x: Formula, shape: Shape) -> Formula:
        return functions.matrix_norm(atom, functions.mat(x, shape))

    def compare(self, left: Formula, sign: str, *right: Formula) -> list[Relation]:
        return [related(left, sign, *(each.positive_first() for each in right))]

    implied = compare

    def between(self, low: Coefficient, x: Formula, high: Coefficient) -> list[Relation]:
        if np.all(np.isinf(low.value)):
            return []
        if np.all(np.isinf(high.value)):
            return self.compare(x, ">=", self.constant(low))
        return self.compare(self.constant(low), "<=", x, self.constant(high))

    def in_cone(
        self, x: Formula, constraints: Callable, description: str, dual: bool
    ) -> list[Relation]:
        name = self.names.numbered("K", "cone", constraints)
        self.names.note(name, f" is a product of cones: {description}.")
        cone = Formula.named(name)
        shown = Formula.of(Call(SCALAR, "dual cone", (cone,))) if dual else cone
        pose = lambda scope, x, _: scope.values[name](cp.vec(x.value(scope), "F"), dual)  # noqa: E731
        return [Relation("in", (x, shown), pose)]

    def pinned(self, a: Formula, where: np.ndarray, sign: str = "==") -> list[Relation]:
        if where.any():
            self.zero_weights(a)
        return []

    def entries(self, x: Formula, where: np.ndarray) -> Formula:
        return x

    # These two only shorten a derivation. A loss that they do not list is printed without them.

    def gradient(self, loss: Loss, t: Formula) -> Formula:
        """The multiplier that goes with the argument t, if g is differentiable, or else ZERO."""
        ones = self.names.ones(t.height)
        match loss:
            case Logistic():
                return functions.over(loss.weights(self), ones + functions.exp(-t))
            case Exponential():
                return self.diagonal(loss.weight) * functions.exp(t)
            case Entropy():
                return self.diagonal(loss.weight) * (ones + functions.log(t)).factor()
            case Logarithm():
                return -functions.over(loss.weights(self), t)
        return ZERO

    def argument(self, loss: Loss, a: Sequence[Formula], k: int) -> Formula:
        """The argument k that goes with the multipliers a, if g* is differentiable, or ZERO."""
        match loss:
            case Entropy():
                ratio = functions.over(a[0], loss.weights(self))
                return functions.exp(ratio - self.names.ones(loss.size))
            case Logarithm():
                return self.gradient(loss, a[0])
            case Norm(power=2, p=2, groups=None) if loss.q not in (1, inf):
                # The kernel weights of multiple kernel learning, times a multiplier.
                q = Fraction(dual_exponent(loss.q))
                total = self.norm(self.lengths(a, None, 2), q)
                own = self._length(a[k], 2)
                share = functions.over(own, total).collapsed() ** (q - 2) if q != 2 else ONE
                return (self.constant(loss.weight) * 2) ** -1 * share * a[k]
        return ZERO
