"""Build and analyse the primal of a subproblem, or take one that was built for other rows.

A primal that reads no values is a function of its weights and its shapes alone. Its tree then
serves every kernel, graph, fold, plane and pair of classes that has those weights and shapes,
because the tree's constants read whichever partition they are bound to.

The analysis of a tree holds numbers that come from y, the rows' weights and the row data. It is
used again only where those vectors are equal, and is otherwise repeated on the shared tree.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ...analysis.structure import Structure
from ...analysis.tree import Tree
from ...analysis.trees import broadcast_warning
from ...language.base import Formulation, build_primal
from ...language.families import TwinFormulation
from ...language.matrices import RowValues
from ...language.partition import Partition
from ...language.subproblems import Subproblem
from ...language.usage import Scope
from .cache import SharedTrees, key_of

SHARED_UP_TO = 2000  # labelled rows, above which building a tree is a small part of a fit
MOST_ANALYSES = 10  # of one tree: one for each fold of a search


class Analysis(NamedTuple):
    """`needs` is what `Usage` had recorded by the end of it."""

    tree: Tree
    structure: Structure
    needs: dict[str, Scope]


@dataclass(eq=False)
class Template:
    """A primal as it was built. `key` is None if it cannot serve other rows.

    `needs` is what `primal` itself used. The `analyses` are kept by the values of the vectors.
    """

    key: Hashable | None
    subproblem: Subproblem
    problem: cp.Problem
    needs: dict[str, Scope]
    warning: str | None
    analyses: dict[bytes, Analysis] = field(default_factory=dict)

    def analysed(self) -> Analysis:
        """On the partition that the subproblem is bound to."""
        usage = self.subproblem.usage
        vectors = [each.numbers for each in usage.constants if isinstance(each, RowValues)]
        values = b"".join(each.tobytes() for each in vectors)
        found = self.analyses.get(values)
        if found is None:
            usage.needs = dict(self.needs)
            tree = Tree(self.subproblem, self.problem)
            found = Analysis(tree, tree.analysed(), usage.needs)
            if usage.has_read_matrices:
                self.key = None
            if len(self.analyses) < MOST_ANALYSES:
                self.analyses[values] = found
        usage.needs = found.needs
        for variable, view, _ in self.subproblem.vectors:
            w = found.tree.reader.unknowns_of(variable)[0]
            w.space = usage.partition.geometry.spaces[view]
        return found


class Primal(NamedTuple):
    """One subproblem, ready to solve. `formulation` is bound to it, and `notes` are warnings."""

    formulation: Formulation
    tree: Tree
    structure: Structure
    notes: list[str]
    template: Template


def primal_on(bound: Formulation, partition: Partition, trees: SharedTrees) -> Primal | Scope:
    """The primal on these rows, or else the wider scope that it turns out to need."""
    key = _key(bound, partition)
    template = trees.take(key)
    is_shared = template is not None and template.subproblem.usage.bind(partition)
    subproblem = template.subproblem if is_shared else bound.subproblem(partition)
    usage = subproblem.usage
    try:
        if not is_shared:
            problem = build_primal(bound, subproblem)
            if usage.exceeds_scope:
                return usage.scope
            key = None if usage.has_read_vectors or usage.has_read_matrices else key
            template = Template(key, subproblem, problem, usage.needs, broadcast_warning(problem))
        tree, structure, _ = template.analysed()
    except Exception:
        if not usage.exceeds_scope:
            raise
        return usage.scope  # it may have failed for lack of those rows
    notes = [f"In the primal of {type(bound).__name__}: {template.warning}"]
    # A copy, since a structure caches what it computes from its spaces.
    primal = Primal(bound, tree, replace(structure), notes if template.warning else [], template)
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
    trees.put(template.key, template)


def _key(bound: Formulation, partition: Partition) -> Hashable | None:
    """All that a primal can see without reading values, besides its constants' shapes and signs."""
    counted = [partition.labelled, partition.unlabelled]
    if isinstance(bound, TwinFormulation):
        counted += partition.sides
    counts = [np.count_nonzero(rows) for rows in counted]
    # The rounds of these models change their subproblem.
    if bound.nonconvex or bound.defines("update_state") or counts[0] > SHARED_UP_TO:
        return None
    geometry = partition.geometry
    views = tuple(zip(geometry.sources, [space.size for space in geometry.spaces]))
    shapes = len(partition.places), len(partition.sides), *counts, views
    kind: type = type(bound)
    return kind, key_of(vars(bound)), partition.sign, shapes
