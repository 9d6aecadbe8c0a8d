"""The kernel form of a dual, by the representer theorem, and its decision function.

With w = Phi' lambda, as in (37) of Xie and Sun, the outputs Phi w are K lambda and |w|^2 is
lambda' K lambda. So the features appear only through the kernel matrix K.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from ...analysis.affine import Part, Role, Unknown, selection
from ...analysis.structure import Structure, bound_spaces
from ...errors import SolveError
from ...geometry.spaces import Space
from ...language.formulation import (
    Formulation,
    JointFormulation,
    TwinFormulation,
    TwinRegressionFormulation,
    fields,
    is_number,
    task_of,
)
from ...language.matrices import Rows
from ...language.rules import FUNCTIONS, FittedPlane, Traced
from ...language.subproblems import Subproblem
from . import functions
from .derivation import Derivation, UnknownGroup
from .formulas import ONE, ZERO, Call, Formula
from .notation import subscripted
from .statements import Phrase, Relation, Sentence, related
from .translation import Translation
from .writer import Writer

# The rows that a vector is expanded in: the letter and the places of each matrix of them, such as
# A and B. No matrix at all stands for all rows, which are called Z.
Basis = tuple[tuple[str, tuple[int, ...]], ...]
# The letters of the kernel matrices of these rows, as in the papers on twin models.
MATRICES = {"A": "H", "B": "G", "X": "G"}


def _letter(rows: Rows) -> str:
    return rows.name().partition("_")[0]


def _named_after(letter: str, variable: str) -> str:
    """f_2 for w_2, and f_u for a further variable u."""
    stem, mark, index = variable.partition("_")
    return letter + (mark + index if stem in ("v", "w") else "_" + variable.replace("_", ","))


def _basis_of(rows: Rows | None) -> Basis:
    if rows is None or _letter(rows) in ("J", "Phi"):
        return ()
    return ((_letter(rows), tuple(rows.index)),)


class KernelWriter(Writer):
    """Each w is replaced by its lambda. A twin's whole v becomes (lambda; b)."""

    def __init__(
        self, structure: Structure, translate: Translation, subproblem: Subproblem
    ) -> None:
        super().__init__(structure, translate)
        self.subproblem, self.spaces = subproblem, subproblem.partition.geometry.spaces
        self.bases = defaultdict[Unknown, Basis](tuple)
        self._matrices: list[Formula] = []  # the symbols that are defined by a kernel matrix
        bound = bound_spaces([*structure.linear, *structure.squares, *structure.blocks])
        for unknown in structure.unknowns:
            if unknown.space is not None and unknown.space in bound:
                raise SolveError(
                    f"There is no kernel form: the primal depends on the coordinates of "
                    f"{unknown.name}, as an L1 penalty or a matrix computed from .value does, and "
                    "not only on its outputs and its length. With a kernel, these coordinates are "
                    "those of kernel PCA, and the plain form holds for them."
                )
        self.names.own("lambda", "kernel")  # before a slack's multiplier takes the letter
        self._all_rows = self._shared("Z")
        self.names.note(self._all_rows, " holds all the training rows.")

    def _shared(self, name: str, space: Space | None = None) -> str:
        """A name that both planes use."""
        name = self._of_view(self.names.own(name, "kernel"), space)
        self.names.shared.add(name)
        return name

    def _of_view(self, name: str, space: Space | None) -> str:
        """With the number of the space's view, if there are several."""
        if space is None or len(self.spaces) == 1:
            return name
        return subscripted(name, self.spaces.index(space) + 1)

    def size(self, unknown: Unknown) -> int:
        if unknown.space is None:
            return unknown.size
        has_bias = unknown.role is Role.NORMAL_AND_BIAS
        return len(self._index(unknown.space, self.bases[unknown])) + has_bias

    def _index(self, space: Space, basis: Basis) -> np.ndarray:
        return np.concatenate([places for _, places in basis]) if basis else np.arange(space.n_rows)

    def _text(self, basis: Basis) -> str:
        letters = "; ".join(letter for letter, _ in basis) or self._all_rows
        return f"[{letters}]" if len(basis) > 1 else letters

    def kernel(self, space: Space, left: Basis | None, right: Basis) -> Formula:
        """K(left, right). None stands for new rows x, and has the values of the training rows."""
        rows = "x" if left is None else self._text(left)
        name = f"{self._shared('K', space)}({rows}, {self._text(right)})"
        value = space.K[np.ix_(self._index(space, left or ()), self._index(space, right))]
        return self.names.constant(name, value, symmetric=left == right, template=True)

    def _matrix(self, space: Space, left: Basis, right: Basis, with_ones: bool = False) -> Formula:
        """K(left, right), perhaps beside a column of ones, under a short name."""
        names, rows, matrix = self.names, self._text(left), self.kernel(space, left, right)
        (height, width), symmetric = matrix.shape, left == right and not with_ones
        if with_ones:
            matrix = functions.beside([matrix, names.ones(height)], height, [width, 1])

        def letter(rows: str) -> str:
            purpose = f"K({rows}, {self._text(right)}) {with_ones}"
            return names.own(MATRICES.get(rows, "N"), purpose)

        if rows in ("A", "B") and not right:
            own, other = letter("A"), letter("B")
            names.counterparts |= {own: other, other: own}
        bases = {self.bases[x] for x in self.structure.unknowns if x.space is space}
        is_only = bases == {right} and rows == "X"
        if symmetric and (is_only or not right):
            name = self._shared("K", space)
        else:
            name = self._of_view(letter(rows), space)
        if not right:
            names.shared.add(name)
        return self._define(name, matrix, symmetric)

    def _define(self, name: str, matrix: Formula, symmetric: bool) -> Formula:
        self._matrices.append(self.names.define(name, matrix, matrix.shape, symmetric))
        return self._matrices[-1]

    def coefficients(self, unknown: Unknown) -> Formula:
        """The lambda of w = Phi' lambda."""
        assert unknown.space is not None
        name = _named_after("lambda", unknown.name)
        size = self.size(unknown) - (unknown.role is Role.NORMAL_AND_BIAS)
        return self.names.variable(self.names.own(name, "kernel"), (size,))

    def symbol(self, unknown: Unknown) -> Formula:
        if unknown.role is Role.NORMAL_AND_BIAS:
            return self.names.variable(unknown.name, (self.size(unknown),))
        return super().symbol(unknown) if unknown.space is None else self.coefficients(unknown)

    def metric(self, unknown: Unknown) -> Formula:
        space, basis = unknown.space, self.bases[unknown]
        if space is None:
            return ONE
        K = self._matrix(space, basis, basis)
        if unknown.role is Role.NORMAL:
            return K
        matrix = functions.block_diagonal([K, ONE], [space.n_rows, 1])
        return self._define(self._shared("F", space), matrix, symmetric=True)

    def rows(self, part: Part) -> Formula:
        assert part.rows is not None
        whole = part.unknown.role is not Role.NORMAL
        return self._matrix(part.rows.space, _basis_of(part.rows), self.bases[part.unknown], whole)

    def definitions(self) -> list[Relation]:
        """Of the whole vectors, and of the matrices that multiply them."""
        found = [
            related(self.symbol(v), "==", functions.stack(self._parts(v), [self.size(v) - 1, 1]))
            for v in self.structure.unknowns
            if v.role is Role.NORMAL_AND_BIAS
        ]
        return found + [each for each in self.names.definitions if each.sides[0] in self._matrices]

    def _parts(self, v: Unknown) -> list[Formula]:
        return [self.coefficients(v), self.names.variable(_named_after("b", v.name), ())]

    def picker(self, rows: Rows | None) -> Formula:
        """E_A, which picks the rows of A from all rows."""
        if not _basis_of(rows) or rows is None:
            return ONE
        name = self._shared(f"E_{_letter(rows)}")
        Z, letter = Formula.named(self._all_rows), Formula.named(_letter(rows))
        self.names.note(name, " picks the rows of ", letter, " from ", Z, ".")
        return self.names.constant(name, selection(rows.index, rows.space.n_rows).value)

    def outputs(self) -> dict[str, Relation]:
        """f(x) for each vector, by its name. A bias that the views share is left out."""
        structure, found = self.structure, {}
        biases = {
            vector.id: b
            for plane in self.subproblem.planes
            if len(plane.biases) == len(plane.vectors)
            for vector, b in zip(plane.vectors, plane.biases)
        }
        for variable, view, _ in self.subproblem.vectors:
            space, total = self.spaces[view], ZERO
            ones = self.names.ones(space.n_rows)
            parts = structure.reader.unknowns_of(variable)
            if variable.id in biases:
                parts = parts + structure.reader.unknowns_of(biases[variable.id])
            for x in (each for each in parts if each in structure.unknowns):
                K = ones if x.space is None else self.kernel(space, None, self.bases[x])
                if x.role is Role.NORMAL_AND_BIAS:
                    K = functions.beside([K, ones], space.n_rows, [space.n_rows, 1])
                total += K * self.symbol(x)
            name = _named_after("f", variable.name())
            self.names.shapes[name] = (1, 1)
            found[variable.name()] = related(_at_x(name), "==", total)
        return found

    def lengths_of_normals(self) -> Iterator[Relation]:
        """Each |w| in terms of its lambda."""
        for x in self.structure.unknowns:
            if x.space is not None:
                name, basis = _named_after("w", x.name), self.bases[x]
                self.names.shapes.setdefault(name, (x.size, 1))
                K = self._matrix(x.space, basis, basis)
                length = functions.length(self.coefficients(x), K)
                yield related(functions.norm(Formula.named(name)), "==", length)


class KernelDerivation(Derivation):
    """A w with a ridge of its own has xi = Phi' g, and its dual is written in g.

    Anything else is treated as in (43) to (46), with K's rows as the features.
    """

    writer: KernelWriter

    def __init__(self, writer: KernelWriter, groups: list[UnknownGroup]) -> None:
        # A subtracted square is half of a product, which is printed as one term.
        subtracted = [each for each in writer.structure.squares if each.weight.lowest < 0]
        self.ridged = {
            w
            for (w, *others), _, _ in groups
            if not others
            and not any(each.argument.has(w) for each in subtracted)
            and w.role is Role.NORMAL
            and writer.structure.ridges[w] > 0
        }
        for w in self.ridged:
            writer.bases[w] = _smallest_basis(writer.structure, w)
        super().__init__(writer, groups)

    def _by_rows(self, w: Unknown) -> Iterator[tuple[Rows | None, Formula]]:
        """The g of xi = rows' g, for each matrix of rows."""
        for part, a in self.pulls(w):
            yield part.rows, -self.writer.outer(part).T * a
        for form in self.quadratics.forms:
            offset = form.left.offset
            for part in form.square.argument.parts if offset else ():
                if part.unknown is w:
                    yield part.rows, -self.writer.outer(part).T * form.middle * offset * 2

    def _on_all_rows(self, by_rows: Iterable[tuple[Rows | None, Formula]]) -> Formula:
        pulled = (self.writer.picker(rows) @ g for rows, g in by_rows)
        return sum(pulled, ZERO).positive_first()

    def _g(self, w: Unknown) -> Formula:
        """On the rows of w's basis."""
        basis, found = self.writer.bases[w], list(self._by_rows(w))
        if not basis:
            return self._on_all_rows(found).factored()
        parts = [
            sum((g for rows, g in found if _basis_of(rows) == (each,)), ZERO) for each in basis
        ]
        parts = [each.positive_first().factored() for each in parts]
        return functions.stack(parts, [len(places) for _, places in basis])

    def add_free(self, unknown: Unknown) -> None:
        if unknown.role is not Role.NORMAL or all(part.rows for part, _ in self.pulls(unknown)):
            super().add_free(unknown)
            return
        # The multiplier of |w| counts only through K, so it can be taken to equal the rest of g.
        multiplier = self.writer.metric(unknown) * self.writer.symbol(unknown)
        self.add_equality(unknown, self._on_all_rows(self._by_rows(unknown)), multiplier)

    def add_penalised(self, group: UnknownGroup, invertible: bool = True) -> None:
        w = group.unknowns[0]
        if w not in self.ridged:
            super().add_penalised(group, all(x.space is None for x in group.unknowns))
            return
        writer, size = self.writer, self.writer.size(w)
        K, xi, hessian = writer.metric(w), self.define("xi", self._g(w), size), ZERO
        for form in self.quadratics.forms:
            if not form.has(w):
                continue
            argument = form.square.argument
            F = sum((writer.outer(p) * writer.picker(p.rows) for p in argument.parts), ZERO)
            if argument.is_plain:
                hessian += F * F * writer.diagonal(form.square.weight) * 2
            else:
                hessian += F.factor().T * form.middle * F.factor() * K * 2
        if hessian.is_scalar:
            solver = hessian**-1
        else:
            solver = functions.inverse(self.define("S", hessian.as_matrix(size), size), False)
        self.dual.objective -= functions.quadratic(xi, K * solver) * 0.5
        self.recovery.append(related(writer.symbol(w), "==", solver * xi))


def _smallest_basis(structure: Structure, w: Unknown) -> Basis:
    """The rows that w meets, if it has no square besides its ridge and no norm."""
    if any(square.argument.has(w) and not square.is_ridge for square in structure.squares):
        return ()
    arguments = [each.argument for each in structure.linear]
    arguments += [argument for block in structure.blocks for argument in block.arguments]
    bases = [_basis_of(part.rows) for t in arguments for part in t.parts if part.unknown is w]
    return tuple(sorted({basis[0] for basis in bases})) if all(bases) else ()


# The decision function: the model's `decision_rule`, called on symbols

X = Formula.named("x")


def _at_x(name: str) -> Formula:
    return Formula.of(Call((1, 1), "at x", (Formula.named(name),)))


class _Tagged(float):
    """A float that marks a fitted value or a hyper-parameter, so that the printer can name it."""

    formula: Formula


def _tagged(number: float, formula: Formula) -> _Tagged:
    found = _Tagged(number)
    found.formula = formula
    return found


class _PrintedPlane(FittedPlane):
    @property
    def squared_distance(self) -> list[Traced]:
        k_xx = Formula.of(Call((1, 1), "k(x, x)", ()))
        return [
            Traced("input", k_xx - (_formula(f) - _formula(b)) * 2 + functions.squared(_formula(w)))
            for f, b, w in zip(self.f, self.b, self.norm)
        ]


def decision_function(
    formulation: Formulation, subproblem: Subproblem, variables: Sequence[cp.Variable]
) -> list[Sentence | Phrase]:
    """The rule is traced with two sets of numbers, and printed only if the formulas agree."""
    try:
        first, second = (
            _traced(formulation, subproblem, variables, scale) for scale in (1.0, 0.93)
        )
    except Exception:  # it needs something that only a fit has, or a function without a formula
        first, second = [], [ZERO]
    if first != second:
        return [f"{type(formulation).__name__}.decision_rule computes it from these outputs."]
    if isinstance(formulation, JointFormulation):
        return [(X, " goes to the class with the largest of these:"), *first]
    positive = related(first[0], ">", ZERO)
    if isinstance(formulation, TwinFormulation):
        return [
            (X, " goes to the class of ", Formula.named("A"), " if ", positive),
            ("A tilde marks the plane of ", Formula.named("B"), "."),
        ]
    if task_of(formulation) == "regression":
        twin = isinstance(formulation, TwinRegressionFormulation)
        return [
            ("The prediction for ", X, " is ", first[0]),
            *["A tilde marks the upper plane."] * twin,
        ]
    if task_of(formulation) == "novelty detection":
        return [(X, " is normal if ", related(first[0], ">=", ZERO))]
    return [(X, " goes to the positive class if ", positive)]


def _traced(
    formulation: Formulation, subproblem: Subproblem, variables: Sequence[cp.Variable], scale: float
) -> list[Formula]:
    """What the rule returns. Every number that it is given is `scale` times as large."""
    model = copy.copy(formulation)
    for field in fields(model):
        value = getattr(model, field.name)
        if is_number(value):
            setattr(model, field.name, _tagged(value * scale, Formula.named(field.name)))
    twin = isinstance(formulation, TwinFormulation | TwinRegressionFormulation)
    shared = ZERO  # the bias of an additive model
    planes, main = [], {x.id for plane in subproblem.planes for x in plane.vectors}
    for k, plane in enumerate(subproblem.planes * (1 + twin)):
        tilde, names = "~" * (twin and k == 1), [x.name() for x in plane.vectors]
        f, w, b = ([_named_after(letter + tilde, name) for name in names] for letter in "fwb")
        further = {
            x.name(): Traced("input", _at_x(_named_after("f" + tilde, x.name())))
            for x, *_ in subproblem.vectors
            if x.id not in main
        }
        numbers = scale ** (k + 1) * (1.1 + np.arange(len(names)))
        norms: Any = [
            _tagged(x, functions.norm(Formula.named(name))) for x, name in zip(numbers, w)
        ]
        biases: Any = [_tagged(x / 3, Formula.named(name)) for x, name in zip(numbers, b)]
        used = {x.id for x in variables}
        if plane.biases and not any(x.id in used for x in plane.biases):
            biases = [0.0] * len(names)
        elif 0 < len(plane.biases) < len(names):  # a rule finds it in the first view's output
            shared = Formula.named("b" + tilde)
            biases = [_tagged(biases[0], shared)] + [0.0] * (len(names) - 1)
        scalars = {
            x.name(): _tagged(numbers[0] / 7, Formula.named(x.name() + tilde))
            for x in variables
            if not x.shape
        }
        masked = "present" in subproblem.usage.kinds
        perpendicular = getattr(model, "perpendicular", False)
        outputs = [Traced("input", _at_x(name)) for name in f]
        outputs[0] = Traced("input", _at_x(f[0]) + shared)
        unknown: Any = [None] * len(names)  # only a fit has outputs on training rows
        planes.append(
            _PrintedPlane(
                outputs, norms, biases, unknown, unknown, perpendicular, masked, scalars | further
            )
        )
    result = model.decision_rule(planes)
    scores = result if isinstance(result, list | tuple) else [result]
    return [_formula(each) - shared + shared for each in scores]  # with the bias as the last term


def _formula(item: Traced | float) -> Formula:
    """Of a recorded step of a rule."""
    if not isinstance(item, Traced):
        return item.formula if isinstance(item, _Tagged) else Formula.number(float(item))
    name, args = item.function, item.args
    if name == "input":
        return args[0] if isinstance(args[0], Formula) else _at_x(args[1])
    if isinstance(args[0], Traced) and args[0].function == "stack" and item.keywords == {"axis": 0}:
        stacked = [_formula(each) for each in args[0].args[0]]
        if name in ("sum", "mean"):
            return sum(stacked, ZERO) * (1 if name == "sum" else 1 / len(stacked))
        return functions.called(
            name, (1, 1), lambda *f: FUNCTIONS[name]([x.value for x in f]), *stacked
        )
    options = item.keywords.keys() - {"out"}
    if options or not isinstance(FUNCTIONS[name], np.ufunc) and name != "where":
        raise ValueError(f"{name} has no formula.")
    operands = list(map(_formula, args))
    match name, operands:
        case "add", [x, y]:
            return x + y
        case "subtract", [x, y]:
            return x - y
        case "negative", [x]:
            return -x
        case "multiply", [x, y]:
            return x.factor().collapsed() * y.factor()
        case "divide", [x, y]:
            return x.factor().collapsed() * y.factor().collapsed() ** -1
        case "absolute", [x]:
            return functions.absolute(x)
    return functions.called(
        name, (1, 1), lambda *f: FUNCTIONS[name](*(v.value for v in f)), *operands
    )
