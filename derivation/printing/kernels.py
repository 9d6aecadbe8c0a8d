"""The kernel form of a dual, by the representer theorem.

With w = Phi' lambda, as in (37) of Xie and Sun, the outputs Phi w are K lambda and |w|^2 is
lambda' K lambda. So the features appear only through the kernel matrix K.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...analysis.affine import Part, Role, Unknown, selection
from ...analysis.structure import Structure, bound_spaces
from ...errors import SolveError
from ...geometry.spaces import Space
from ...language.matrices import Rows
from ...language.subproblems import Subproblem
from . import functions
from .derivation import Derivation, UnknownGroup
from .formulas import ONE, SCALAR, ZERO, Formula, Symbol
from .notation import subscripted
from .statements import Relation, equation
from .translation import Translation
from .writer import Writer

# The rows that a vector is expanded in: the letter of each matrix of them, such as A and B. No
# matrix at all stands for all rows, which are called Z.
Basis = tuple[str, ...]
# The letters of the kernel matrices of these rows, as in the papers on twin models.
MATRICES = {"A": "H", "B": "G", "X": "G"}


def _letter(rows: Rows) -> str:
    return rows.name().partition("_")[0]


def named_after(letter: str, variable: str) -> str:
    """f_2 for w_2, and f_u for a further variable u."""
    stem, mark, index = variable.partition("_")
    return letter + (mark + index if stem in ("v", "w") else "_" + variable.replace("_", ","))


def _basis_of(rows: Rows | None) -> Basis:
    return () if rows is None or _letter(rows) in ("J", "Phi") else (_letter(rows),)


class KernelWriter(Writer):
    """Each w is replaced by its lambda. A twin's whole v becomes (lambda; b)."""

    def __init__(
        self, structure: Structure, translate: Translation, subproblem: Subproblem
    ) -> None:
        super().__init__(structure, translate)
        self.spaces = subproblem.partition.geometry.spaces
        self.bases = defaultdict[Unknown, Basis](tuple)
        self._matrices: list[Formula] = []  # the symbols that are defined by a kernel matrix
        parts = [part for t in structure.arguments() for part in t.parts]
        self.letters = {_letter(p.rows): p.rows.index for p in parts if p.rows is not None}
        bound = bound_spaces(structure.terms)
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
        return np.hstack([self.letters[x] for x in basis]) if basis else np.arange(space.n_rows)

    def _text(self, basis: Basis) -> str:
        letters = "; ".join(basis) or self._all_rows
        return f"[{letters}]" if len(basis) > 1 else letters

    def kernel(self, space: Space, left: Basis | None, right: Basis) -> Formula:
        """K(left, right). None stands for new rows x, and has the values of the training rows."""
        rows = "x" if left is None else self._text(left)
        name = f"{self._shared('K', space)}({rows}, {self._text(right)})"
        value = space.K[np.ix_(self._index(space, left or ()), self._index(space, right))]
        return self.names.constant(name, value, symmetric=left == right, template=True)

    def _matrix(self, space: Space, left: Basis, right: Basis, with_ones: bool = False) -> Formula:
        """K(left, right), perhaps beside a column of ones, under a short name."""
        names = self.names
        rows = self._text(left)
        matrix = self.kernel(space, left, right)
        symmetric = left == right and not with_ones
        matrix = names.with_ones(matrix) if with_ones else matrix

        def letter(rows: str) -> str:
            purpose = f"K({rows}, {self._text(right)}) {with_ones}"
            return names.own(MATRICES.get(rows, "N"), purpose)

        if rows in ("A", "B") and not right:
            own = letter("A")
            other = letter("B")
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
        self._matrices.append(self.names.define(name, matrix, symmetric))
        return self._matrices[-1]

    def coefficients(self, unknown: Unknown) -> Formula:
        """The lambda of w = Phi' lambda."""
        name = named_after("lambda", unknown.name)
        size = self.size(unknown) - (unknown.role is Role.NORMAL_AND_BIAS)
        return self.names.variable(self.names.own(name, "kernel"), (size,))

    def symbol(self, unknown: Unknown) -> Formula:
        if unknown.role is Role.NORMAL_AND_BIAS:
            return self.names.variable(unknown.name, (self.size(unknown),))
        return super().symbol(unknown) if unknown.space is None else self.coefficients(unknown)

    def metric(self, unknown: Unknown) -> Formula:
        space = unknown.space
        basis = self.bases[unknown]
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
        found = []
        for v in self.structure.unknowns:
            if v.role is Role.NORMAL_AND_BIAS:
                b = self.names.variable(named_after("b", v.name), ())
                found.append(equation(self.symbol(v), functions.stack([self.coefficients(v), b])))
        return found + [each for each in self.names.definitions if each.sides[0] in self._matrices]

    def picker(self, rows: Rows | None) -> Formula:
        """E_A, which picks the rows of A from all rows."""
        if not _basis_of(rows) or rows is None:
            return ONE
        name = self._shared(f"E_{_letter(rows)}")
        Z = Formula.named(self._all_rows)
        letter = Formula.named(_letter(rows))
        matrix = selection(rows.index, rows.space.n_rows).value
        return self.names.constant(name, matrix, " picks the rows of ", letter, " from ", Z, ".")

    def new_rows(self, unknown: Unknown, view: int) -> Formula:
        return self.kernel(self.spaces[view], None, self.bases[unknown])

    def _normals(self) -> Iterator[tuple[Unknown, Space, Formula]]:
        """Each unknown that was replaced, with its space and its w."""
        for x in self.structure.unknowns:
            if x.space is not None:
                name = named_after("w", x.name)
                self.names.shapes.setdefault(name, SCALAR)
                yield x, x.space, Formula.named(name)

    def lengths_of_normals(self) -> Iterator[Relation]:
        """Each |w| in terms of its lambda."""
        for x, space, w in self._normals():
            K = self._matrix(space, self.bases[x], self.bases[x])
            yield equation(functions.norm(w), functions.length(self.coefficients(x), K))

    def explain_substitution(self) -> None:
        for x, space, w in self._normals():
            phi = self._shared("phi", space)
            coefficients = self.coefficients(x)
            name = f"{phi}({self._text(self.bases[x])})"
            features = Formula.of(Symbol((self.size(x), x.size), name, template=True))
            self.names.note(
                coefficients.name,
                " holds the coefficients in ",
                equation(w, features @ coefficients),
                " for the feature map ",
                Formula.named(phi),
                ".",
            )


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

    def _g(self, w: Unknown, basis: Basis = ()) -> Formula:
        """The g of xi = rows' g: its part for the one matrix of a `basis`, or on all rows."""
        total = ZERO
        for part, a in self.pulls(w, self.writer.offset):
            pull = self.writer.outer(part).T * a
            if not basis:
                total -= self.writer.picker(part.rows) @ pull
            elif _basis_of(part.rows) == basis:
                total -= pull
        return total.positive_first()

    def add_free(self, unknown: Unknown) -> None:
        if unknown.role is not Role.NORMAL or unknown not in under_a_norm(self.structure):
            super().add_free(unknown)
            return
        # The multiplier of |w| counts only through K, so it can be taken to equal the rest of g.
        multiplier = self.writer.metric(unknown) * self.writer.symbol(unknown)
        self.add_equality(unknown, self._g(unknown), multiplier)

    def add_penalised(self, group: UnknownGroup, invertible: bool = True) -> None:
        w = group.unknowns[0]
        if w not in self.ridged:
            super().add_penalised(group, all(x.space is None for x in group.unknowns))
            return
        writer = self.writer
        size = writer.size(w)
        K = writer.metric(w)
        basis = writer.bases[w]
        parts = [self._g(w, (x,)).factored() for x in basis] or [self._g(w).factored()]
        heights = [len(writer.letters[x]) for x in basis] or [size]
        xi = self.define("xi", functions.stack(parts, heights))
        hessian = ZERO
        for t, middle, _ in self.orders:
            if t.has(w):
                F = sum((writer.outer(p) * writer.picker(p.rows) for p in t.parts), ZERO).factor()
                hessian += F.T * middle * F * (ONE if t.is_plain else K)
        if hessian.is_scalar:
            solver = hessian**-1
        else:
            solver = functions.inverse(self.define("S", hessian.as_matrix(size)), False)
        self.dual.objective -= functions.quadratic(xi, K * solver) * 0.5
        self.recovery.append(equation(writer.symbol(w), solver * xi))


def under_a_norm(structure: Structure) -> set[Unknown]:
    """The unknowns that are themselves the argument of a loss."""
    return {t.part.unknown for t in structure.block_arguments if t.is_plain}


def _smallest_basis(structure: Structure, w: Unknown) -> Basis:
    """The rows that w meets, if it has no square besides its ridge and no norm."""
    if any(square.argument.has(w) for square in structure.other_squares):
        return ()
    arguments = [each.argument for each in structure.linear] + structure.block_arguments
    bases = [_basis_of(part.rows) for t in arguments for part in t.parts_in(w)]
    return tuple(sorted({basis[0] for basis in bases})) if all(bases) else ()
