"""A formulation's primal on sample data, with a symbol or a formula for every number in it."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ..geometry.kernels import Kernel
from ..geometry.maps import linear_space
from ..language.base import Formulation, build_primal
from ..language.partition import Partition
from ..language.samples import random_partition
from ..language.subproblems import Joint, Regression, Subproblem
from .loops import vectorised
from .printing.formulas import ONE, Formula
from .printing.translation import Translation, names_for
from .provenance import Input, Variant, explain, has_same_shape
from .symbols import all_roots, entries, with_symbols

# Rows that are positive, negative, unlabelled and of a third class. No count, and no sum of counts
# that has a name, is a multiple of another, or changes by the same factor between the two.
SAMPLES = ((37, 94, 62, 46), (19, 34, 43, 29))
COUNTS = {
    "l_A": "positive rows",
    "l_B": "negative rows",
    "l": "labelled rows",
    "u": "unlabelled rows",
    "n": "rows",
    "l_W": "rows of the further classes",
}


def sample(formulation: Formulation, n_views: int, seed: int) -> Partition:
    """Data with more features than rows, as with a kernel, so that a singular S shows up."""
    partition = random_partition(formulation, seed, n_views, rows=SAMPLES[seed])
    rng, n, spaces = np.random.default_rng(seed), len(partition.places), []
    for k, narrow in enumerate(partition.geometry.spaces):
        noise = rng.normal(size=(n, n + 15 + 5 * k)) / np.sqrt(n)
        X = np.column_stack([narrow.plain.matrix, noise]) / 2
        spaces.append(linear_space(Kernel("linear"), X, narrow.present))
    return replace(partition, geometry=replace(partition.geometry, spaces=spaces))


def _counts(subproblem: Subproblem) -> dict[str, int]:
    partition = subproblem.partition
    found = subproblem.sizes() | {"l_W": int(partition.rest.sum())}
    for k, space in enumerate(partition.geometry.spaces):
        found[f"d_{k + 1}" if partition.n_views > 1 else "d"] = space.size
    if isinstance(subproblem, Joint):
        found |= {f"l_{c + 1}": int(side.sum()) for c, side in enumerate(partition.sides)}
        del found["l_A"], found["l_B"]
    return found


def _what_is_counted(key: str, twin: bool) -> list[str | Formula]:
    letter, _, index = key.partition("_")
    if letter == "d":
        return [f"features of view {index}" if index else "features"]
    if twin and index in ("A", "B"):
        return ["rows of ", Formula.named(index)]
    return [COUNTS.get(key, f"rows of class {index}")]


class Sampled:
    """One plane's primal, ready to be printed. `is_sample` is False for the user's own data.

    The formulation `resolved` holds plain numbers, and `symbolic` the `symbols` in place of some
    of them. `written` is its primal, and `problem` the same with its loops as vectors.
    """

    def __init__(
        self,
        formulation: Formulation,
        partition: Partition,
        plane: int,
        reserved: Iterable[str],
        use_symbols: bool,
        is_sample: bool,
    ) -> None:
        self.is_sample = is_sample
        self.subproblem = subproblem = formulation.subproblems(partition)[plane]
        self.resolved = self.symbolic = formulation.bound_to(subproblem, plane)
        self.symbols: dict[str, cp.Parameter] = {}
        if use_symbols:
            self.symbolic, self.symbols = with_symbols(
                self.resolved, lambda x: all_roots(build_primal(x, subproblem))
            )
        self.written = build_primal(self.symbolic, subproblem)
        self.problem = vectorised(self.written)
        taken = [*reserved, *(each.name for each in entries(self.resolved))]
        self.names = names_for(self.problem, taken)
        self.translate = Translation(self.names)
        if isinstance(subproblem, Regression):
            self.names.shared.add(subproblem.y.name())
        by_size = []
        if is_sample:
            second = formulation.subproblems(sample(formulation, partition.n_views, 1))[plane]
            by_size = self._by_size(second)
        explain(self.problem, [*by_size, *self._by_parameter()], self.translate)
        self.depends_on_size = is_sample and not (
            by_size and has_same_shape(self.problem, *by_size)
        )

    @property
    def fixed(self) -> dict[str, object]:
        """The hyper-parameters whose values the derivation is for: with the user's data, all."""
        return {
            each.name: each.number or each.value
            for each in entries(self.resolved)
            if each.name not in self.symbols or not self.is_sample
        }

    def _by_size(self, second: Subproblem) -> list[Variant]:
        names, others, inputs = self.names, _counts(second), []
        twin = self.subproblem.vectors[0].bias
        for key, size in _counts(self.subproblem).items():
            if not size:
                continue
            name = names.own(key, "count")
            symbol = names.constant(name, size, shared=True)
            names.note(name, " is the number of ", *_what_is_counted(key, twin), ".")
            inputs.append(Input(symbol, size, others[key]))
            if key[0] == "d" and twin:
                inputs.append(Input((symbol + ONE) ** 1, size + 1, others[key] + 1))
        names.counts = {int(each.value): each.symbol for each in inputs}
        with contextlib.suppress(Exception):  # a primal may need more rows than this sample has
            problem = vectorised(build_primal(self.symbolic, second))
            return [Variant(problem, tuple(inputs), "the data")]
        return []

    def _by_parameter(self) -> Iterator[Variant]:
        for entry in entries(self.resolved):
            number = entry.number
            if entry.name in self.symbols or number is None:
                continue
            changed = 0.93 * number
            other = entry.replaced(self.symbolic, changed)
            symbol = self.names.constant(entry.name, np.array(number), shared=True)
            try:
                problem = vectorised(build_primal(other, self.subproblem))
            except Exception:  # the value is out of its range, so its number is printed
                continue
            yield Variant(problem, (Input(symbol, number, changed),), symbol)
