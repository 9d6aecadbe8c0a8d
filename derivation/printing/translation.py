"""Any cvxpy expression, constraint or problem as formulas, in the form that it was written in.

`Names` gives each symbol a name that clashes with no other, and keeps its value.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain, count
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...analysis.affine import selection
from ...analysis.constraints import declared
from ...analysis.epigraphs import exponent_of
from ...analysis.reader import Reader
from ...analysis.trees import (
    Node,
    is_named,
    key_text,
    keys_of,
    kind_of,
    label_of,
    nodes,
    roots,
)
from ...cvxpy_internals import PSD, Elementwise, Equality, Inequality, Power
from ...geometry.graphs import Graph
from ...geometry.kernels import Matrix, dense
from ...language.matrices import Laplacian, Lazy, Rows
from . import functions
from .formulas import (
    ONE,
    SCALAR,
    ZERO,
    Call,
    Entry,
    Formula,
    Ones,
    Selector,
    Shape,
    Symbol,
    SymbolValues,
    identity,
)
from .notation import Notation, spelled, subscripted
from .statements import Phrase, Program, Relation, Sentence, define, equation, related
from .subscripts import Places

# What to try, in turn, when a letter is taken.
GREEK_SPARES = "zeta omega psi chi theta phi pi rho kappa gamma beta sigma tau"
CAPITAL_SPARES = "Q G H T N V Y"
SMALL_SPARES = "a g h j m o p"


def shape_of(shape: tuple[int, ...]) -> Shape:
    """A vector is a column."""
    return (shape[0], shape[1]) if len(shape) == 2 else (int(np.prod(shape)), 1)


def _stem(name: str) -> str:
    return re.split(r"[_\d]", spelled(name))[0]


class Names:
    """The symbol table of one derivation.

    `taken` holds the user's names, whose letters are not used for anything else.
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {_stem(name) for name in taken}
        self._letters: dict[tuple[str, str], str] = {}  # by the purpose and the letter asked for
        self.values: dict[str, Any] = {}  # numbers, variables, and whatever else was `numbered`
        self.shapes: dict[str, Shape] = {}
        self.shared: set[str] = set()  # what means the same for both planes of a twin model
        self.counterparts: dict[str, str] = {}  # the letters that change places, as A and B do
        self.counts: dict[int, Formula] = {}  # the symbols for lengths, such as l and d
        self.notes: dict[tuple[str, str], Sentence] = {}  # by symbol and topic
        self.definitions: list[Relation] = []
        self.places = Places()

    def own(self, name: str, purpose: str = "") -> str:
        """The name, with another letter if the user, or another purpose, has this one."""
        letter, mark, index = name.partition("_")
        key = purpose, letter
        if key not in self._letters:
            spares = CAPITAL_SPARES if letter.isupper() else SMALL_SPARES * (len(letter) == 1)
            longer = (letter * times for times in range(2, 99))
            candidates = (letter, *spares.split(), *GREEK_SPARES.split(), *longer)
            self._letters[key] = next(each for each in candidates if each not in self.taken)
            self.taken.add(self._letters[key])
        return self._letters[key] + mark + index

    def numbered(self, letter: str, purpose: str, value: Any) -> str:
        """letter_1, letter_2 and so on. Equal arrays get the same name."""
        return self._stored((self.own(f"{letter}_{k}", purpose) for k in count(1)), value)

    def distinct(self, name: str, value: Any) -> str:
        """The name, with a number if it already stands for something else."""
        others = (subscripted(name, k) for k in count(2))
        return self._stored(chain([name], others), value)

    def _stored(self, candidates: Iterable[str], value: Any) -> str:
        """The first of these names that is free or has this value."""
        return next(x for x in candidates if _equal(self.values.setdefault(x, value), value))

    def ones(self, size: int) -> Formula:
        """A column of ones, which knows its length as a multiple of a named count."""
        if size == 1:
            return ONE
        lengths = (formula * (size // n) for n, formula in self.counts.items() if size % n == 0)
        return Formula.of(Ones((size, 1), next(lengths, Formula.number(size))))

    def with_ones(self, matrix: Formula) -> Formula:
        """[matrix, 1]."""
        height, width = matrix.shape
        return functions.blocks([matrix, self.ones(height)], [height], [width, 1])

    def variable(self, name: str, shape: tuple[int, ...]) -> Formula:
        self.shapes[name] = shape_of(shape)
        return Formula.of(Symbol(self.shapes[name], name, variable=True))

    def beside(self, a: Formula, letter: str, index: str = "") -> Formula:
        """A new vector with the subscript of the multiplier a."""
        stem, _, own = a.name.partition("_")
        name = subscripted(subscripted(letter, own), index)
        return self.variable(self.own(name, f"beside {stem}"), a.shape)

    def constant(
        self, name: str, value: Any, *note: Phrase, shared: bool = False, **flags: bool
    ) -> Formula:
        """The words of a `note` follow the name."""
        self.values[name] = value
        self.shapes[name] = shape_of(np.shape(value))
        if note:
            self.note(name, *note)
        if shared:
            self.shared.add(name)
        x = Formula.of(Symbol(self.shapes[name], name, **flags))
        rows, columns = x.shape
        # A column is held as diag(x) 1, in which form entrywise products cancel.
        return x.diagonal() * self.ones(rows) if columns == 1 else x

    def unnamed(self, value: Any, *note: Phrase) -> Formula:
        """A constant that has no name yet."""
        letter = "M" if np.ndim(value) > 1 else "c" if np.ndim(value) else "k"
        return self.constant(self.numbered(letter, "unnamed", value), value, *note)

    def selector(self, text: str, matrix: Any, key: str, picks: bool = False) -> Formula:
        """`matrix` is the P of a `Selector`. The same text may stand for several sizes."""
        name = self._stored((f"{text}#{k}" for k in count(1)), matrix)
        self.shapes[name] = matrix.shape
        return Formula.of(Selector(matrix.shape, name, template=True, key=key, picks=picks))

    def define(self, name: str, meaning: Formula, symmetric: bool = False) -> Formula:
        """A symbol that is printed with its meaning, after "where"."""
        self.shapes[name] = meaning.shape
        symbol = Formula.of(Symbol(meaning.shape, name, symmetric=symmetric))
        if all(each.sides[0] != symbol for each in self.definitions):
            self.definitions.append(equation(symbol, meaning))
        return symbol

    def note(self, name: str, *words: Phrase, topic: str = "") -> None:
        """Explain a symbol. The note is printed only if the symbol is."""
        self.notes[name, topic] = (Formula.named(name), *words)

    def of_one_plane(self) -> set[str]:
        """The names that would mean something else in a twin model's other plane."""
        return (set(self.shapes) | set(self.values)) - self.shared

    def scope(self, other: Names | None = None) -> SymbolValues:
        """For evaluating formulas on their own values, or on those of another derivation."""
        other = other or self
        values = {name: x for name, x in other.values.items() if not isinstance(x, cp.Variable)}
        sizes = {
            mine: theirs
            for name, shape in self.shapes.items()
            for mine, theirs in zip(shape, other.shapes.get(name, ()))
        }
        scope = SymbolValues(values, sizes)
        define(self.definitions, scope)
        return scope


def _equal(a: Any, b: Any) -> bool:
    if a is b or isinstance(a, cp.Expression) or isinstance(b, cp.Expression):
        return a is b
    return np.shape(a) == np.shape(b) and np.array_equal(dense(a), dense(b))


# The translation

FUNCTIONS = {"maximum": "max", "minimum": "min", "diag_vec": "diag", "HuberAtom": "huber"}
SIGNS = {Inequality: "<=", Equality: "==", PSD: ">>", cp.NonNeg: ">=", cp.Zero: "=="}
ANONYMOUS = re.compile(r"(var|param)\d+")  # cvxpy's name for a leaf without one
HUBER = (
    "huber(t, M) is t squared where |t| is at most M, and M (2 |t| - M) elsewhere, as in cvxpy. "
    "That is twice the textbook loss."
)


def uniform(value: Matrix) -> float | None:
    """The number that all entries have, if they do."""
    if sparse.issparse(value) and np.prod(value.shape) > value.nnz:
        return None if value.nnz else 0.0
    entries = np.ravel(dense(value))
    return float(entries[0].real) if entries.size and np.all(entries == entries[0]) else None


def _bare(node: cp.Expression) -> cp.Expression:
    while kind_of(node) in ("Promote", "conj") or kind_of(node).endswith("_wrap"):
        node = node.args[0]
    return node


def is_listed(index: cp.Expression) -> bool:
    """Whether it takes entries or rows by one list or mask."""
    key = index.get_data()[-1]
    return not isinstance(key, tuple) and np.ndim(key) == 1


def names_for(problem: cp.Problem, reserved: Iterable[str] = ()) -> Names:
    """With the names of the problem's leaves and its labels taken."""
    every = list(nodes(roots(problem)))
    leaves = [node.name() for node in every if not node.args and is_named(node)]
    leaves = [name for name in leaves if " " not in name and not ANONYMOUS.fullmatch(name)]
    return Names([*leaves, *filter(None, map(label_of, every)), *reserved])


def plain_text(culprit: Node) -> str:
    """An expression or a constraint as plain text, for a message."""
    translate = Translation(Names(), as_typed=True)
    is_constraint = isinstance(culprit, cp.Constraint)
    return (translate.constraint if is_constraint else translate)(culprit).show(Notation())


class Translation:
    """Call it on an expression. An atom without a usual notation keeps cvxpy's name for it.

    With `as_typed`, a list of entries stays an index, and does not become a matrix.
    """

    def __init__(self, names: Names, as_typed: bool = False) -> None:
        self.names = names
        self.as_typed = as_typed
        self.meanings: dict[cp.Expression, Formula] = {}  # what plain numbers were computed from
        self.printed_rows: dict[str, Formula] = {}  # the matrices of rows that were printed
        self.has_huber = False
        self.n_folded = 0  # the length of the vectors that have an entry for each folded view
        self.parts: dict[cp.Variable, list[Formula]] = {}  # each v's w and b
        self.classes: dict[str, np.ndarray] = {}  # the "positive" and "negative" labelled rows
        self._leaves: dict[cp.Expression, str] = {}

    def take_apart(self, reader: Reader) -> None:
        """Print each v that was read as w and b so, and the matrices without their ones."""
        for w, *biases in reader.unknowns.values():
            if biases and w.space:
                self.parts[w.variable] = [
                    self.names.variable(self.names.own(x.name, "plane"), (x.size,))
                    for x in (w, *biases)
                ]

    def problem(self, problem: cp.Problem) -> Program:
        """With the constraints that the variables' attributes stand for."""
        sense = "minimise" if isinstance(problem.objective, cp.Minimize) else "maximise"
        objective = self(problem.objective.expr)
        constraints = problem.constraints + declared(problem.variables())
        return Program(sense, objective, list(map(self.constraint, constraints)))

    def constraint(self, each: cp.Constraint) -> Relation:
        """One without a sign of its own is printed as a call."""
        sign = SIGNS.get(type(each))
        sides = [
            self._broadcast(arg, each) if sign and _bare(arg).size > 1 else self(_bare(arg))
            for arg in each.args
        ]
        if sign == "<=" and each.args[0].is_constant():
            return related(sides[1], ">=", sides[0])
        if sign:
            return related(sides[0], sign, *sides[1:] or [ZERO])

        def pose(scope: SymbolValues, call: Formula) -> list[cp.Constraint]:
            given = zip(sides, each.args)
            return [each.copy([cp.reshape(x.value(scope), arg.shape, "F") for x, arg in given])]

        return Relation("", (functions.called(kind_of(each), SCALAR, type(each), *sides),), pose)

    def __call__(self, node: cp.Expression) -> Formula:
        """A vector becomes a column."""
        if not node.args:
            return self._leaf(node)
        inner = _bare(node)
        if inner is not node:
            return self._broadcast(inner, node)
        return self._atom(node) if node.ndim <= 2 else self._function(node)

    # Leaves, and the keys of indices

    def _leaf(self, leaf: cp.Expression) -> Formula:
        names = self.names
        if not leaf.size:
            return ZERO
        if leaf in self.parts:
            return functions.stack(self.parts[leaf])
        if isinstance(leaf, cp.Variable):
            return names.variable(self.name_of(leaf), leaf.shape)
        if isinstance(leaf, Laplacian):
            return self._roughness(leaf, self._leaf(leaf.rows))
        if isinstance(leaf, Rows):
            rows = self.rows(leaf)
            return names.with_ones(rows) if self.parts and leaf.last is not None else rows
        if not is_named(leaf):
            return self._unnamed(leaf)
        value = leaf.value
        if isinstance(leaf, Lazy) and leaf.kind == "k(x, x)":
            names.note(self.name_of(leaf), " holds k(x, x), the squared length of each row.")
        is_matrix_i = leaf.name() == "I" and leaf.ndim == 2
        if is_matrix_i and np.array_equal(dense(value), np.eye(*leaf.shape)):
            return Formula.of(identity(leaf.shape))
        value = np.zeros(leaf.shape) if value is None else value
        return names.constant(
            self.name_of(leaf), value, shared=isinstance(leaf, cp.Parameter | Lazy)
        )

    def name_of(self, leaf: cp.Expression) -> str:
        """Two leaves of the user's get the same name only if they are the same thing."""
        if leaf not in self._leaves:
            name = leaf.name()
            content = leaf if isinstance(leaf, cp.Variable) else leaf.value
            if ANONYMOUS.fullmatch(name):
                name = self.names.numbered(name.rstrip("0123456789"), "anonymous", leaf)
                self.names.values[name] = content
            self._leaves[leaf] = self.names.distinct(name, content)
        return self._leaves[leaf]

    def _unnamed(self, leaf: cp.Constant) -> Formula:
        found = self.meanings.get(leaf)
        if found is None:
            number = uniform(leaf.value)
            if number is None:
                return self.names.unnamed(leaf.value)
            found = Formula.number(number)
        return self._spread(found, leaf) if found.shape == SCALAR else found

    def setting(self, atom: cp.Expression, number: float) -> Formula:
        """A number that an atom holds outside its arguments, such as the k of `sum_largest`."""
        return self.meanings.get(atom, Formula.number(number))

    def rows(self, rows: Rows) -> Formula:
        """With the column of ones, if they have one and v is whole."""
        name = rows.name()
        if name not in self.printed_rows:
            value = dense(rows.space.plain.matrix[rows.index])
            if rows.last is not None and not self.parts:
                value = np.column_stack([value, np.ones(len(value))])
            self.printed_rows[name] = self.names.constant(name, value, shared=True)
        return self.printed_rows[name]

    def graph(self, graph: Graph, name: str) -> Formula:
        name = self.names.own(name, "graph")
        return self.names.constant(name, graph.L, shared=True, symmetric=True)

    def _roughness(self, form: Laplacian, rows: Formula) -> Formula:
        return rows.T * self.graph(form.graph, form.symbol) * rows

    def _part(self, index: cp.Expression) -> Formula | None:
        """w for v[:-1], b for v[-1], and the features for A[:, :-1]."""
        (whole,) = index.args
        text = self.key(index)
        if whole in self.parts and text in (":-1", "-1"):
            return self.parts[whole][text == "-1"]
        features = isinstance(whole, Rows) and whole.last is not None and text == ":, :-1"
        return self.rows(whole) if features and self.parts else None

    def key(self, index: cp.Expression) -> str:
        """As it was typed. A list or a mask gets a name, so that no two are taken for one."""
        return ", ".join(map(self._key_text, keys_of(index)))

    def _key_text(self, key: Any) -> str:
        if not np.ndim(key):
            return key_text(key)
        name = self.names.numbered("i", "index", np.asarray(key))
        self.names.note(name, " is a list or a mask of entries.")
        return name

    def entry_symbol(self, vector: cp.Expression, place: int) -> Formula:
        """mu_1 for mu[0], since views and kernels are numbered from 1."""
        whole = self(vector)
        if vector.size == 1:
            return whole.collapsed()
        name = subscripted(self.name_of(vector), place + 1)
        self.names.shapes[name] = SCALAR
        return Formula.scalar(Entry(SCALAR, name, whole=whole))

    def picker(self, index: np.ndarray, size: int) -> Formula:
        """The matrix E with E x = x[index]."""
        names = self.names
        matrix = selection(index, size).value
        for word, mask in self.classes.items():
            if len(mask) == size and np.array_equal(index, np.flatnonzero(mask)):
                name = names.own(f"E_{word[:3]}", "kernel")
                return names.constant(name, matrix, f" picks the rows of the {word} class.")
        note = " holds the rows of the identity that pick a given list of entries."
        return names.constant(names.numbered("E", "kernel", matrix), matrix, note)

    # Atoms

    def _atom(self, node: cp.Expression) -> Formula:
        x = node.args[0]
        y = node.args[-1]
        match kind_of(node).lower():
            case "addexpression" | "broadcast_to":
                return sum((self._broadcast(arg, node) for arg in node.args), ZERO)
            case "negexpression":
                return -self(x)
            case "multiply":
                return self._entrywise_product(node)
            case "divexpression":
                return self._quotient(node)
            case "mulexpression":
                return self._matrix_product(x, y)
            case "transpose":
                return self(x).T if x.ndim == 2 else self(x)
            case "reshape" if x.ndim <= 2 and (node.order == "F" or 1 in shape_of(x.shape)):
                return functions.reshaped(functions.vec(self(x)), shape_of(node.shape), node.order)
            case "sum" if x.ndim <= 2 and (node.size == 1 or node.axis in (0, 1)):
                return self._sum(node)
            case "quad_over_lin" if node.size == 1:
                return functions.quadratic(self(x), ONE) / self(y)
            case "quadform":
                form = _bare(y)
                if isinstance(form, Laplacian) and x in self.parts:
                    matrix = self._roughness(form, self.rows(form.rows))
                    return functions.quadratic(self.parts[x][0], matrix)
                return functions.quadratic(functions.vec(self(x)), self(y).as_matrix(x.size))
            case "power":
                return self._power(node, x)
            case _ if node.size == 1 and exponent_of(node):
                return functions.norm(functions.vec(self(x)), exponent_of(node))
            case "normnuc" | "sigma_max":
                return functions.matrix_norm(type(node), self(x))
            case "logistic":
                return functions.entrywise(cp.logistic, self(x))
            case "abs":
                return functions.absolute(self(x))
            case "maximum" if len(node.args) == 2 and not self(y):
                inner = self(x)
                if isinstance(inner.atom, Call) and inner.atom.name == "abs":
                    return inner
                return functions.formed("pos", shape_of(node.shape), cp.pos, inner)
            case "hstack" if node.ndim <= 1:
                return functions.stack(list(map(self, node.args)), [a.size for a in node.args])
            case "index" | "special_index":
                return self.meanings.get(node) or self._part(node) or self._index(node, x)
        return self._function(node)

    def _spread(self, scalar: Formula, node: cp.Expression) -> Formula:
        rows, columns = shape_of(node.shape)
        return self.names.ones(rows) * scalar * self.names.ones(columns).T

    def _broadcast(self, arg: cp.Expression, node: Node) -> Formula:
        """The argument in the node's shape. A broadcast is written out, so that it can be seen."""
        found = self(arg)
        rows, columns = shape_of(node.shape)
        if arg.size == 1 < node.size:
            return self._spread(found, node)
        if arg.ndim == 1 and columns > 1:  # NumPy takes it as a row
            found = found.T
        if arg.size == node.size or len(node.shape) > 2:
            return found
        if arg.shape[1:] == (1,):
            return found.factor() * self.names.ones(columns).T
        return self.names.ones(rows) * found.factor()

    def _entrywise_product(self, node: cp.Expression) -> Formula:
        left, right = sorted(node.args, key=lambda a: (_bare(a).size > 1, not a.is_constant()))
        if _bare(left).size == 1:
            scalar = self(_bare(left)).factor()
            if not scalar:
                return ZERO
            found = self(right)
            if not left.is_constant() and right.is_constant() and found.shape[1] == 1:
                return found.factor() * scalar
            expanded = left.is_constant() and right.size == 1
            return scalar.collapsed() * (found if expanded else found.factor())
        a = self._broadcast(left, node)
        b = self._broadcast(right, node)
        shape = shape_of(node.shape)
        if shape[1] == 1:
            return a.factor().diagonal() * b.factor()
        return functions.formed("each", shape, cp.multiply, a.tight(), b.tight(), tight=False)

    def _quotient(self, node: cp.Expression) -> Formula:
        top, bottom = node.args
        below = self(_bare(bottom))
        if _bare(bottom).size == 1:
            above = self(top) if bottom.is_constant() else self(top).factor().collapsed()
            return above / below
        return functions.over(self._broadcast(top, node), below)

    def _matrix_product(self, left: cp.Expression, right: cp.Expression) -> Formula:
        rows = left.args[0] if kind_of(left) == "NegExpression" else left
        if isinstance(rows, Rows) and right in self.parts:
            w, b = self.parts[right]
            found = self.rows(rows) * w + self.names.ones(rows.shape[0]) * b
            return found if rows is left else -found
        a = self(left).factor()
        b = self(right).factor()
        if left.ndim == 1:
            return b.T * a if right.ndim == 2 else a.T * b
        return a * b

    def _sum(self, node: cp.Expression) -> Formula:
        left, right = map(self.names.ones, shape_of(node.args[0].shape))
        found = self(node.args[0]).factor()
        if node.size == 1:
            return left.T * found * right
        if node.axis == 1:
            return found * right
        return left.T * found if node.ndim == 2 else found.T * left

    def _power(self, node: Power, base: cp.Expression) -> Formula:
        exponent = self(node.p)
        if exponent == Formula.number(node.p.value) and base.size == 1 and base.is_constant():
            power = Fraction(float(node.p.value)).limit_denominator(10**6)
            return self(base).factor().collapsed() ** power
        if exponent == Formula.number(2):
            return functions.squared(self(base))
        compute = lambda x, p: x ** p.value.item()  # noqa: E731
        return functions.formed(
            "power", shape_of(node.shape), compute, self(base).tight(), exponent, tight=False
        )

    def _index(self, node: cp.Expression, whole: cp.Expression) -> Formula:
        key = node.get_data()[-1]
        if is_listed(node) and not self.as_typed:
            height = whole.shape[0]
            return self.picker(np.arange(height)[key], height) * self(whole).factor()
        text = self.key(node)
        if whole.ndim == 1 and text in (":, None", "None, :"):
            return self(whole) if text == ":, None" else self(whole).T
        if (
            whole.shape == (self.n_folded,)
            and text.isdigit()
            and not whole.args
            and is_named(whole)
        ):
            return self.entry_symbol(whole, int(text))
        compute = lambda x: (x if whole.ndim == 2 else cp.vec(x, "F"))[key]  # noqa: E731
        return functions.indexed(self(whole), text, shape_of(node.shape), compute)

    def _function(self, node: cp.Expression) -> Formula:
        """By cvxpy's name for it, with its further settings."""
        name = FUNCTIONS.get(kind_of(node), kind_of(node))
        given = list(map(_bare, node.args)) if isinstance(node, Elementwise) else node.args
        args = list(map(self, given))
        if hasattr(node, "M"):
            args.append(self(node.M))
            self.has_huber = True
        if hasattr(node, "k") and name.startswith("sum_"):
            args.append(self.setting(node, node.k))
        extra = []
        if name in ("Pnorm", "norm1", "norm_inf"):
            name = "norm"
            extra = [f"p={exponent_of(node) or node.p}"]
        if getattr(node, "axis", None) is not None:
            extra.append(f"axis={node.axis}")

        def compute(*values: cp.Expression) -> cp.Expression:
            if len(values) > len(given):
                return type(node)(values[0], values[-1].value.item())
            filled = []
            for x, formula, arg in zip(values, args, given):
                x = x if formula else np.zeros(shape_of(arg.shape))
                filled.append(x if arg.ndim == 2 else cp.vec(x, "F"))
            return node.copy(filled)

        name = name.lower() if name.istitle() else name
        return functions.called(name, shape_of(node.shape), compute, *args, extra=", ".join(extra))
