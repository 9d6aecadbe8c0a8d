"""What related subproblems share: a cache of their geometry, and the trees of their primals.

A primal that reads no values is a function of its weights and its shapes alone. Its tree then
serves every kernel, graph, fold, plane and pair of classes that has those weights and shapes,
because the tree's constants read whichever partition they are bound to. `primal_on` takes such a
tree or builds one, and `Primal.share` gives it back. Nothing is shared beyond one fit or search.

The analysis of a tree holds numbers that come from y, the rows' weights and the row data. It is
used again only where those vectors are equal, and is otherwise repeated on the shared tree.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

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

    `scope` is the one that the latest fit needed, and so the first to try. The `trees` do not
    depend on the data, so several caches may have the same.
    """

    def __init__(self, trees: SharedTrees | None = None) -> None:
        self.trees = SharedTrees() if trees is None else trees
        self.scope = Scope.LABELLED
        self._kept: dict[Hashable, tuple[object, Any]] = {}

    def get(self, slot: Hashable, key: object, make: Callable[[], T]) -> T:
        """The value in this slot, which is made anew if it was made for another key."""
        if slot not in self._kept or self._kept[slot][0] != key:
            self._kept.pop(slot, None)
            self._kept[slot] = key, make()
        return self._kept[slot][1]


class SharedTrees(dict[Hashable, "Primal"]):
    """The primals of one fit or one search that may serve other rows.

    A primal is taken out while it is in use, so that threads cannot bind it to two partitions.
    """

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process starts without any."""
        return SharedTrees, ()


@dataclass(eq=False)
class _Identity:
    """Equal only for the very same object, which it keeps alive."""

    value: object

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


@dataclass
class Need(Exception):
    """A primal needs other features than it was given: those on the rows of `scope`.

    With `columns` it needs a linear view's own columns, and not an approximation of them. This is
    raised after the primal has returned, and caught by `with_enough_rows`, which starts again.
    """

    scope: Scope
    columns: bool = False


@dataclass(eq=False)
class Primal:
    """One subproblem's primal, with its bound formulation. `key` is None if it serves no others.

    `needs` is what `primal` itself used. The `analyses` are kept by the values of the vectors,
    each with what had been used by the end of it.
    """

    key: Hashable | None
    formulation: Formulation
    subproblem: Subproblem
    problem: cp.Problem
    needs: dict[str, Scope]
    warning: str | None
    analyses: dict[bytes, tuple[Tree, Structure, dict[str, Scope]]] = field(default_factory=dict)

    def analyse(self) -> None:
        """Set `tree`, `structure` and the warnings in `notes`, for the present partition."""
        usage = self.subproblem.usage
        values = b"".join(c.numbers.tobytes() for c in usage.constants if isinstance(c, RowValues))
        found = self.analyses.get(values)
        if found is None:
            usage.needs = dict(self.needs)
            tree = Tree(self.subproblem, self.problem)
            found = tree, tree.analysed(), usage.needs
            if usage.has_read_matrices:
                self.key = None
            if len(self.analyses) < MOST_ANALYSES:
                self.analyses[values] = found
        self.tree, structure, usage.needs = found
        for variable, view, _ in self.subproblem.vectors:
            self.tree.reader.unknowns_of(variable)[0].space = usage.partition.geometry.spaces[view]
        self.structure = replace(structure)  # which caches what it computes from its spaces
        name = type(self.formulation).__name__
        self.notes = [f"In the primal of {name}: {self.warning}"] if self.warning else []

    def share(self, trees: SharedTrees) -> None:
        """Offer the tree to later subproblems. The primal must not be used afterwards."""
        if self.key is None:
            return
        # An idle tree must not keep the Gram matrices of its last rows alive.
        del self.structure
        self.subproblem.usage.release()
        for variable, _, _ in self.subproblem.vectors:
            self.tree.reader.unknowns_of(variable)[0].space = None
        trees[self.key] = self
        # Drop the one that has been idle longest. Another thread may change the dict meanwhile.
        if len(trees) > MOST_TREES:
            for key in list(trees)[:1]:
                trees.pop(key, None)


def primal_on(resolved: Formulation, partition: Partition, trees: SharedTrees) -> Primal:
    """The analysed primal on these rows. Raise `Need` if it turns out to use further ones."""
    key = _key(resolved, partition)
    primal = trees.pop(key, None)
    if primal is not None and not primal.subproblem.usage.bind(partition):
        primal = None  # a constant has another shape or sign on these rows
    subproblem = resolved.subproblem(partition) if primal is None else primal.subproblem
    usage = subproblem.usage
    try:
        if primal is None:
            problem = build_primal(resolved, subproblem)
            if usage.exceeds_scope:
                raise Need(usage.scope)
            key = None if usage.has_read_vectors or usage.has_read_matrices else key
            warning = broadcast_warning(problem)
            primal = Primal(key, resolved, subproblem, problem, usage.needs, warning)
        primal.analyse()
    except Exception:
        if not usage.exceeds_scope:
            raise
        raise Need(usage.scope) from None  # it may have failed for lack of those rows
    if usage.exceeds_scope:
        primal.share(trees)
        raise Need(usage.scope)
    return primal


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
