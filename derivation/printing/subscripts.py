"""Subscripts that say which classes and views a symbol belongs to: alpha_2, or delta_1,3.

A term that holds all the views, as the loss of an additive model does, belongs to none of them.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache

import cvxpy as cp

from ...analysis.affine import Unknown
from ...analysis.blocks import Block, unknowns_of
from ...analysis.structure import Structure
from ...analysis.trees import Node, is_named, label_of, nodes, roots
from ...language.matrices import Lazy
from ...language.subproblems import Subproblem
from .notation import subscripted

CLASS = 0
VIEW = 1
Place = frozenset[tuple[int, int]]  # pairs of CLASS or VIEW, and a number that is counted from 1
NOWHERE: Place = frozenset()
# For a kind of term whose usual letter is taken. Slacks and kernel weights use none of them.
SPARES = "delta", "theta", "psi", "chi", "phi", "kappa", "varrho", "vartheta", "varphi"


class Places(dict[Node, Place]):
    """The place of each leaf of a primal. A slack has that of the planes that it stands beside."""

    def find(self, problem: cp.Problem, subproblem: Subproblem) -> None:
        planes = {x: frozenset({(VIEW, view + 1)}) for x, view, _ in subproblem.vectors}
        for c, (vectors, biases) in enumerate(subproblem.planes, 1):
            for k, x in enumerate(vectors, 1):
                planes[x] = frozenset({(CLASS, c), (VIEW, k)})
            if len(biases) == len(vectors):
                planes |= {b: planes[x] for b, x in zip(biases, vectors)}

        @cache
        def under(node: Node) -> Place:
            return planes.get(node, NOWHERE).union(*map(under, node.args))

        @cache
        def visit(node: Node, around: Place) -> None:
            if not node.args and around:
                self[node] = self.get(node, around) & around
            for arg in node.args:
                visit(arg, under(node) or around)

        for root in roots(problem):
            visit(root, NOWHERE)
        self.update(planes)

    def of(self, leaves: Iterable[Node | Unknown]) -> Place:
        """Of a term that holds these."""
        found = (self.get(x.variable if isinstance(x, Unknown) else x, NOWHERE) for x in leaves)
        place = NOWHERE.union(*found)
        others = NOWHERE.union(*self.values()) - place
        return frozenset(each for each in place if each[0] in dict(others))

    def rename_leaves(self, problem: cp.Problem) -> None:
        """Number the user's variables, constants and labels by view, however they were named."""
        families = defaultdict(list)
        for leaf in self:
            if is_named(leaf) and not isinstance(leaf, Lazy | cp.Parameter):
                families[_without_index(leaf.name())].append(leaf)
        for stem, leaves in families.items():
            if len({x.name() if x.is_constant() else x.id for x in leaves}) > 1:
                for leaf, index in zip(leaves, subscripts([self.of([x]) for x in leaves])):
                    leaf._name = subscripted(stem, index)
        for node in filter(label_of, nodes(roots(problem))):
            node.set_label(_without_index(node.label))

    def with_letters(
        self, structure: Structure, taken: Collection[str], kept: Collection[Node]
    ) -> Structure:
        """Each kind of term gets a letter of its own for its multipliers, with its place as index.

        The `taken` letters are the user's. A block in any of the `kept` variables keeps its name.
        """
        blocks = list(structure.blocks)
        families = defaultdict(list)
        for k, block in enumerate(blocks):
            place = self.of(unknowns_of(block))
            signature = block.loss.kind, *sorted(axis for axis, _ in place)
            if not any(x.variable in kept for x in unknowns_of(block)):
                families[label_of(block.source) or signature].append((k, place))
        usual = {name.partition("_")[0] for block in blocks for name in block.names}
        spares = (each for each in SPARES if each not in usual and each not in taken)
        used = set(taken)
        for kind, members in families.items():
            letters: dict[str, str] = {}
            for (k, place), index in zip(members, subscripts([place for _, place in members])):
                stems = [name.partition("_")[0] for name in blocks[k].names]
                for stem in set(stems) - letters.keys():
                    letters[stem] = next(spares, stem + "x") if stem in used else stem
                    used.add(stem)
                names = [kind if isinstance(kind, str) else letters[stem] for stem in stems]
                blocks[k] = self._named(blocks[k], [subscripted(x, index) for x in names], place)
        return replace(structure, blocks=blocks)

    def _named(self, block: Block, names: list[str], place: Place) -> Block:
        """Arguments that would share a name are told apart by their own places."""
        places = [self.of(argument.unknowns) - place for argument in block.arguments]
        indices = {
            name: iter(subscripts([own for own, each in zip(places, names) if each == name]))
            for name in names
        }
        pieces = tuple(subscripted(name, next(indices[name])) for name in names)
        return block._replace(name=names[0], piece_names=pieces if names[1:] else ())


def numbers_of(place: Place) -> str:
    return ",".join(str(number) for _, number in sorted(place))


def subscripts(places: Sequence[Place]) -> list[str]:
    """A different one for each: its numbers where they differ, and a count if some are equal."""
    texts = [""] * len(places)
    if len(set(places)) > 1:
        texts = [numbers_of(each) or "0" for each in places]
    if len(set(texts)) == len(texts):
        return texts
    return [f"{text},{texts[:k].count(text) + 1}".lstrip(",") for k, text in enumerate(texts)]


def _without_index(name: str) -> str:
    """xi for xi_0, xi12 or xi[1, 2]."""
    return re.sub(r"(?<=[^\W\d_])[\W\d_]*\d\W*$", "", name)
