"""What related subproblems share: a cache of their geometry, and the trees of their primals.

A primal that reads no values is a function of its weights and its shapes alone. Its tree then
serves every kernel, graph, fold, plane and pair of classes that has those weights and shapes,
because the tree's constants read whichever partition they are bound to. `primal_on` takes such a
tree or builds one, and `share` gives it back. Nothing is shared beyond one fit or one search.

The analysis of a tree holds numbers that come from y, the rows' weights and the row data. It is
used again only where those vectors are equal, and is otherwise repeated on the shared tree.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import cvxpy as cp
import numpy as np

from ...analysis.primal import Tree
from ...analysis.structure import Structure
from ...analysis.trees import broadcast_warning
from ...geometry.kernels import KernelBank, RandomLayer
from ...language.formulation import Formulation, TwinFormulation, build_primal
from ...language.matrices import Partition, RowValues, Scope
from ...language.subproblems import Subproblem

T = TypeVar("T")
MOST_TREES = 100  # that are kept for later subproblems


class Cache:
    """Only the latest value of each slot is kept, so a long search needs the memory of its folds.

    With `reuse` it also keeps warm starts. `scope` is the one that the latest fit needed, and so
    the first to try. The `trees` do not depend on the data, so several caches may have the same.
    """

    def __init__(self, reuse: bool = False, trees: SharedTrees | None = None) -> None:
        self.reuse, self.trees = reuse, SharedTrees() if trees is None else trees
        self.scope = Scope.LABELLED
        self._kept: dict[Hashable, tuple[object, Any]] = {}

    def get(self, slot: Hashable, key: object, make: Callable[[], T]) -> T:
        """The value in this slot, which is made anew if it was made for another key."""
        if slot not in self._kept or self._kept[slot][0] != key:
            self._kept.pop(slot, None)
            self._kept[slot] = key, make()
        return self._kept[slot][1]


class SharedTrees(dict[Hashable, "Template"]):
    """The primals of one fit or one search that may serve other rows.

    A primal is taken out while it is in use, so that threads cannot bind it to two partitions.
    """

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process starts without any."""
        return SharedTrees, ()


class _Identity:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def key_of(value: object) -> Hashable:
    """A key for a setting. Two keys are equal only if their settings are equal."""
    if isinstance(value, list | tuple):
        return tuple(map(key_of, value))
    if isinstance(value, RandomLayer):
        return key_of(vars(value))
    if isinstance(value, dict):
        return frozenset((name, key_of(each)) for name, each in value.items())
    if value is None or isinstance(value, str | int | float | np.generic | KernelBank):
        kind: type = type(value)
        return kind, value
    return _Identity(value)


# One tree for many subproblems.

SHARED_UP_TO = 2000  # labelled rows, above which building a tree is a small part of a fit
MOST_ANALYSES = 10  # of one tree: one for each fold of a search


@dataclass(eq=False)
class Template:
    """A primal as it was built. `key` is None if it cannot serve other rows.

    `needs` is what `primal` itself used. The `analyses` are kept by the values of the vectors,
    each with what had been used by the end of it.
    """

    key: Hashable | None
    subproblem: Subproblem
    problem: cp.Problem
    needs: dict[str, Scope]
    warning: str | None
    analyses: dict[bytes, tuple[Tree, Structure, dict[str, Scope]]] = field(default_factory=dict)

    def analysed(self) -> tuple[Tree, Structure]:
        """On the partition that the subproblem is bound to."""
        usage = self.subproblem.usage
        vectors = [each.numbers for each in usage.constants if isinstance(each, RowValues)]
        values = b"".join(each.tobytes() for each in vectors)
        found = self.analyses.get(values)
        if found is None:
            usage.needs = dict(self.needs)
            tree = Tree(self.subproblem, self.problem)
            found = tree, tree.analysed(), usage.needs
            if usage.has_read_matrices:
                self.key = None
            if len(self.analyses) < MOST_ANALYSES:
                self.analyses[values] = found
        tree, structure, usage.needs = found
        for variable, view, _ in self.subproblem.vectors:
            w = tree.reader.unknowns_of(variable)[0]
            w.space = usage.partition.geometry.spaces[view]
        return tree, structure


class Primal(NamedTuple):
    """One subproblem, ready to solve. `formulation` is bound to it, and `notes` are warnings."""

    formulation: Formulation
    tree: Tree
    structure: Structure
    notes: list[str]
    template: Template


def primal_on(resolved: Formulation, partition: Partition, trees: SharedTrees) -> Primal | Scope:
    """The primal on these rows, or else the wider scope that it turns out to need."""
    key = _key(resolved, partition)
    template = trees.pop(key, None)
    if template is not None and not template.subproblem.usage.bind(partition):
        template = None  # a constant has another shape or sign on these rows
    subproblem = resolved.subproblem(partition) if template is None else template.subproblem
    usage = subproblem.usage
    try:
        if template is None:
            problem = build_primal(resolved, subproblem)
            if usage.exceeds_scope:
                return usage.scope
            key = None if usage.has_read_vectors or usage.has_read_matrices else key
            template = Template(key, subproblem, problem, usage.needs, broadcast_warning(problem))
        tree, structure = template.analysed()
    except Exception:
        if not usage.exceeds_scope:
            raise
        return usage.scope  # it may have failed for lack of those rows
    notes = [f"In the primal of {type(resolved).__name__}: {template.warning}"]
    # A copy, since a structure caches what it computes from its spaces.
    primal = Primal(resolved, tree, replace(structure), notes if template.warning else [], template)
    if usage.exceeds_scope:
        share(primal, trees)
        return usage.scope
    return primal


def share(primal: Primal, trees: SharedTrees) -> None:
    """Offer a primal's tree to later subproblems. The primal must not be used afterwards."""
    template = primal.template
    if template.key is None:
        return
    # An idle tree must not keep the Gram matrices of its last rows alive.
    template.subproblem.usage.release()
    for variable, _, _ in template.subproblem.vectors:
        primal.tree.reader.unknowns_of(variable)[0].space = None
    trees[template.key] = template
    if len(trees) > MOST_TREES:
        # The one that has been idle longest. Another thread may change the dict meanwhile.
        for key in list(trees)[:1]:
            trees.pop(key, None)


def _key(resolved: Formulation, partition: Partition) -> Hashable | None:
    """All that a primal can see without reading values, besides its constants' shapes and signs."""
    counted = [partition.labelled, partition.unlabelled]
    if isinstance(resolved, TwinFormulation):
        counted += partition.sides
    counts = [np.count_nonzero(rows) for rows in counted]
    # The rounds of these models change their subproblem.
    if resolved.nonconvex or resolved.defines("update_state") or counts[0] > SHARED_UP_TO:
        return None
    geometry = partition.geometry
    views = tuple(zip(geometry.sources, [space.size for space in geometry.spaces]))
    shapes = len(partition.places), len(partition.sides), *counts, views
    kind: type = type(resolved)
    return kind, key_of(vars(resolved)), partition.sign, shapes
