"""The symbols of one derivation: their names, which never clash, and their values."""

import re
from collections.abc import Iterable
from itertools import chain, count
from typing import Any

import cvxpy as cp
import numpy as np

from ...geometry.kernels import dense
from .atoms import Ones, Selector, Shape, Symbol, SymbolValues
from .formulas import ONE, Formula
from .notation import spelled
from .statements import Phrase, Relation, Sentence, define, related

# What to try, in turn, when a letter is taken.
GREEK_SPARES = "zeta omega psi chi theta phi pi rho kappa gamma beta sigma tau"
CAPITAL_SPARES = "Q G H T N V Y"
SMALL_SPARES = "a g h j m o p"


def shape_of(shape: tuple[int, ...]) -> Shape:
    """A vector is a column."""
    return (shape[0], shape[1]) if len(shape) == 2 else (int(np.prod(shape)), 1)


def stem(name: str) -> str:
    return re.split(r"[_\d]", spelled(name))[0]


def subscripted(name: str, index: int) -> str:
    """mu_2 for mu, and xi_1,2 for xi_1."""
    return f"{name}{',' if '_' in name else '_'}{index}"


class Names:
    """The symbol table of one derivation.

    `taken` holds the user's names, whose letters are not used for anything else.
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {stem(name) for name in taken}
        self._letters: dict[tuple[str, str], str] = {}  # by the purpose and the letter asked for
        self.values: dict[str, Any] = {}  # numbers, variables, and whatever else was `numbered`
        self.shapes: dict[str, Shape] = {}
        self.shared: set[str] = set()  # what means the same for both planes of a twin model
        self.counts: dict[int, Formula] = {}  # the symbols for lengths, such as l and d
        self.notes: dict[tuple[str, str], Sentence] = {}  # by symbol and topic
        self.definitions: list[Relation] = []

    def own(self, name: str, purpose: str = "") -> str:
        """The name, with another letter if the user, or another purpose, has this one."""
        letter, mark, index = name.partition("_")
        key = purpose, letter
        if key not in self._letters:
            spares = CAPITAL_SPARES if letter.isupper() else SMALL_SPARES * (len(letter) == 1)
            longer = (letter * times for times in range(2, 99))
            candidates = (letter, *spares.split(), *GREEK_SPARES.split(), *longer)
            self._letters[key] = next(each for each in candidates if each not in self._taken)
            self._taken.add(self._letters[key])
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
        if size == 1:
            return ONE
        return Formula.of(Ones((size, 1), self.count(size)))

    def count(self, size: int) -> Formula:
        for known, formula in self.counts.items():
            if size % known == 0:
                return formula * (size // known)
        return Formula.number(size)

    def variable(self, name: str, shape: tuple[int, ...]) -> Formula:
        self.shapes[name] = shape_of(shape)
        return Formula.of(Symbol(self.shapes[name], name, variable=True))

    def constant(self, name: str, value: Any, shared: bool = False, **flags: bool) -> Formula:
        self.values[name], self.shapes[name] = value, shape_of(np.shape(value))
        if shared:
            self.shared.add(name)
        symbol = Symbol(self.shapes[name], name, **flags)
        if symbol.shape == (1, 1):
            return Formula.scalar(symbol)
        x, (rows, columns) = Formula.of(symbol), symbol.shape
        # A column is held as diag(x) 1, in which form entrywise products cancel.
        return x.diagonal() * self.ones(rows) if columns == 1 else x

    def name_of_array(self, value: Any) -> str:
        letter = "M" if np.ndim(value) > 1 else "c" if np.ndim(value) else "k"
        return self.numbered(letter, "unnamed", value)

    def placement(self, name: str, matrix: Any, **fields: Any) -> Formula:
        """`matrix` is the P of a `Selector`. The same text may stand for several sizes."""
        key = self._stored((f"{name}#{k}" for k in count()), matrix)
        self.shapes[key] = matrix.shape
        return Formula.of(Selector(matrix.shape, key, template=True, **fields))

    def define(self, name: str, meaning: Formula, shape: Shape, symmetric: bool = False) -> Formula:
        self.shapes[name] = shape
        symbol = Formula.of(Symbol(shape, name, symmetric=symmetric))
        if all(each.sides[0] != symbol for each in self.definitions):
            self.definitions.append(related(symbol, "==", meaning))
        return symbol

    def note(self, name: str, *words: Phrase, topic: str = "") -> None:
        """Explain a symbol. The note is printed only if the symbol is."""
        self.notes[name, topic] = (Formula.named(name), *words)

    def of_one_plane(self) -> set[str]:
        """The names that would mean something else in a twin model's other plane."""
        return (set(self.shapes) | set(self.values)) - self.shared

    def scope(self, other: "Names | None" = None) -> SymbolValues:
        """For evaluating formulas on their own values, or on those of another derivation."""
        other = other or self
        values = {name: x for name, x in other.values.items() if not isinstance(x, cp.Variable)}
        sizes = {
            mine: theirs
            for name, shape in self.shapes.items()
            for mine, theirs in zip(shape, other.shapes.get(name, shape))
        }
        scope = SymbolValues(values, sizes)
        define(self.definitions, scope)
        return scope


def _equal(a: Any, b: Any) -> bool:
    if a is b or (callable(a) and a == b):
        return True
    if isinstance(a, str) or isinstance(b, str):
        return type(a) is type(b) and a == b
    if any(each is None or callable(each) or isinstance(each, cp.Expression) for each in (a, b)):
        return False
    return np.shape(a) == np.shape(b) and np.array_equal(dense(a), dense(b))
