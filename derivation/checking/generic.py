"""Generic values for one subproblem's parameters, row data and state.

At C = 1 a dual that forgets C is right, and so is one that swaps two equal numbers. So each number
gets a random value of its own. The primal alone says which values the model allows: `check` must
accept them, and the problem must be convex and have a solution. The dual plays no part in that.
"""

import contextlib
import warnings
from dataclasses import dataclass, field, replace
from itertools import product, zip_longest
from math import copysign
from typing import Any

import numpy as np

from ...analysis.affine import Role
from ...language.formulation import Formulation, build_primal, fields, is_number
from ...language.matrices import Partition
from ...language.samples import random_partition
from ...language.subproblems import Subproblem
from ...solvers.certificate import BestBounds
from ..symbols import HyperParameter, entries
from .apart import problem_to_check, solve_primal, stacked

# A parameter's number, or an array of row data or state, by the name that a report shows.
SampleValues = dict[str, Any]
ROW_DATA = "row data "
STATE = "state "


@dataclass(frozen=True)
class SampleProblem:
    """The subproblem at `index` on sample rows. `generic` values replace its `own_values`."""

    formulation: Formulation
    partition: Partition
    index: int
    own_values: SampleValues = field(default_factory=dict)
    generic: SampleValues = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        formulation: Formulation,
        n_views: int,
        seed: int,
        kernel: str,
        index: int,
        separation: float,
    ) -> "SampleProblem":
        """Some rows lack a view, if the primal asks which do."""
        settings = formulation, seed, n_views, kernel, separation
        complete = cls(formulation, random_partition(*settings), index)
        _, subproblem = complete.as_read()
        if n_views > 1 and any("present" in vars(view) for view in subproblem.views):
            return cls(formulation, random_partition(*settings, incomplete=True), index)
        return complete

    def posed(self) -> tuple[Formulation, Subproblem]:
        """The bound formulation and its subproblem, with the generic values in place."""
        values = self.generic
        row_data = self.partition.row_data | _with_prefix(ROW_DATA, values)  # type: ignore[operator]
        partition = replace(self.partition, row_data=row_data)
        subproblem = self.formulation.subproblems(partition)[self.index]
        subproblem.state_values |= _with_prefix(STATE, values)
        bound = self.formulation.bound_to(subproblem, self.index)
        for entry in entries(bound):
            if entry.name in values:
                bound = entry.replaced(bound, values[entry.name])
        return bound, subproblem

    def as_read(self) -> tuple[Formulation, Subproblem]:
        """The problem after one call of its primal, which shows what data and state it reads."""
        bound, subproblem = self.posed()
        with np.errstate(all="ignore"):
            build_primal(bound, subproblem)
        return bound, subproblem

    def optimum(self, values: SampleValues) -> BestBounds | None:
        """None if the model does not allow these values."""
        bound, subproblem = replace(self, generic=values).posed()
        # The user's code can reject a value in any way.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            with contextlib.suppress(TypeError):  # it may not expect one value per view
                bound.check(self.partition.n_views)
            best = solve_primal(problem_to_check(bound, subproblem))
            return best if best.evaluation else None
        return None

    def with_generic_values(self, seed: int, large_share: float | None) -> "SampleProblem":
        """The problem with as many generic values as it allows.

        About `large_share` of the parameters are tried above 1 first. With None they stay as given.
        """
        rng = np.random.default_rng([seed, self.index])
        bound, subproblem = self.as_read()
        arrays = {ROW_DATA + name: x for name, x in subproblem.partition.row_data.items()}
        arrays |= {STATE + name: x for name, x in subproblem.state_values.items()}

        # Each proposal has a rival, if it is to be shown that its values matter to the primal.
        proposals: list[tuple[SampleValues, SampleValues]] = []
        if large_share is not None:
            proposals += [(each, {}) for each in _parameter_proposals(bound, large_share, rng)]
        for name, start in arrays.items():
            pairs = zip(_like(start, rng), _like(start, rng))
            proposals += [({name: first}, {name: second}) for first, second in pairs]
        if len(arrays) > 1:  # two memberships may both be out of range until both are replaced
            proposals.append(({name: _like(x, rng)[0] for name, x in arrays.items()}, {}))

        chosen: SampleValues = {}
        for strict, (proposal, rival) in product((True, False), proposals):
            taken = list(filter(is_number, chosen.values()))
            if any(name in chosen or (is_number(x) and x in taken) for name, x in proposal.items()):
                continue
            optimum = self.optimum(chosen | proposal)
            if optimum and (not strict or self._is_telling(optimum, chosen, rival)):
                chosen |= proposal
        own = {each.name: each.value for each in entries(bound)} | arrays
        return replace(self, own_values=own, generic=chosen)

    def _is_telling(self, optimum: BestBounds, chosen: SampleValues, rival: SampleValues) -> bool:
        """A plane of zero hides most terms, and fractions mean nothing as the ids of tasks."""
        if np.linalg.norm(stacked(optimum, without=(Role.OTHER, Role.BIAS))) < 1e-3:
            return False
        other = self.optimum(chosen | rival) if rival else None
        return other is None or not np.isclose(optimum.value, other.value, rtol=1e-6)


def _with_prefix(prefix: str, values: SampleValues) -> SampleValues:
    return {name.removeprefix(prefix): x for name, x in values.items() if name.startswith(prefix)}


def _fractions(rng: np.random.Generator, shape: tuple[int, ...] = ()) -> np.ndarray:
    """Between 0.05 and 0.9, which suits a weight, a share and a margin alike."""
    return np.exp(rng.uniform(np.log(0.05), np.log(0.9), shape))


def _like(start: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Arrays to try in place of `start`: any numbers, its own shuffled, and its own scaled."""
    fractions = _fractions(rng, start.shape)
    shuffled = rng.permutation(start.ravel()).reshape(start.shape)
    return [np.copysign(fractions, start), shuffled, start * (1 + fractions)]


def _parameter_proposals(
    bound: Formulation, large_share: float, rng: np.random.Generator
) -> list[SampleValues]:
    """All the parameters at once, which most models allow, and then each by itself."""
    counts = {each.name for each in fields(bound) if each.type in (int, "int")}
    candidates = {
        entry.name: _candidates(entry, entry.field in counts, large_share, rng)
        for entry in entries(bound)
        if is_number(entry.value) and np.isfinite(entry.value)  # type: ignore[call-overload]
    }
    together = {name: x[0] for name, x in candidates.items() if isinstance(x[0], float)}
    alone = [[{name: x} for x in each] for name, each in candidates.items()]
    return [each for rank in [[together], *zip_longest(*alone)] for each in rank if each]


def _candidates(
    entry: HyperParameter, is_count: bool, large_share: float, rng: np.random.Generator
) -> list[float]:
    """A fraction, a number above 1, numbers near the given one, and for an int, whole numbers."""
    given: Any = entry.value
    fraction = float(_fractions(rng))
    large = rng.uniform(1.2, 3)
    near = rng.uniform(1.05, 1.3)
    if is_count:
        found = []
    elif given:
        first, second = (large, fraction) if rng.random() < large_share else (fraction, large)
        found = [copysign(first, given), copysign(second, given), given / near, given * near]
    else:  # often the width of a zone without cost, which hides its term if every row is inside
        found = [fraction / 5, fraction / 50, -fraction / 5]
    if is_count or isinstance(given, int):
        found += [given + step for step in (1, 2, 3, -1) if given + step not in (0, 1)]
    return found
