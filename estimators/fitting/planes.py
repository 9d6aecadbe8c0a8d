"""Fitted planes and their rules: how they predict, and how they are read from a solution.

A `Predictor` holds all that is needed to predict, and nothing of the formulation.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from ...analysis.affine import Gradient, Point, Role
from ...analysis.evaluation import Evaluation
from ...geometry.kernels import BATCH_ENTRIES, Kernel, Matrix, dense
from ...geometry.spaces import Centred
from ...language.formulation import Formulation, JointFormulation
from ...language.matrices import Partition
from ...language.rules import FittedPlane, Rule, Traced, record
from ...language.subproblems import Subproblem
from ...solvers.certificate import Certificate
from ...solvers.problem import Solution
from .inputs import Scaling, filled, present_rows
from .tasks import Scheme, class_scores

Views = Mapping[int, Matrix]  # the rows to predict, in the views of the data that were given
# Each kernel's values on the rows to predict. Models with the same bases may share them.
Grams = dict[int, np.ndarray] | None
# A rule's inputs are ("output", plane, kernel), ("function", plane, name), ("row data", name), and
# these kinds, whose key starts with a kernel.
FROM_FEATURES = "features", "squared length", "k(x, x)"


class Function(NamedTuple):
    """A further function on one view, from `view.variable(name)`."""

    view: int
    coef: np.ndarray
    intercept: float


@dataclass(frozen=True)
class Plane:
    """f_k(x) = x @ coef[k] + intercept[k] in view k; with a kernel, k(x, basis) replaces x.

    `coef[k]` is the paper's w or lambda, and `norm[k]` is |w| in feature space. A twin plane lies
    near the class `positive`. `negative` is None where it stands for all other classes. `state`
    holds the values of the primal's state and of its own named variables, and `support` the
    training rows whose multipliers are not zero. `kernel_weights` holds each view's mu, if the
    primal has terms |w|^2 / mu. With `scale`, x is the scaled row.
    """

    positive: Any
    negative: Any
    coef: tuple[np.ndarray, ...]
    intercept: np.ndarray
    norm: np.ndarray
    multipliers: Mapping[str, np.ndarray] = field(repr=False)
    certificate: Certificate
    history: tuple[float, ...] = field(default=(), repr=False)
    state: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    functions: Mapping[str, Function] = field(default_factory=dict, repr=False)
    support: np.ndarray | None = field(default=None, repr=False)
    kernel_weights: np.ndarray | None = field(default=None, repr=False)


class PlaneGroup(NamedTuple):
    """The planes of one pair of classes, or of one joint problem, with their recorded rules.

    Decision values that differ by at most `tolerance` are a tie.
    """

    planes: list[Plane]
    decision: Rule
    votes: Rule | None = None
    tolerance: float = 0.0

    @property
    def inputs(self) -> list[tuple[Any, ...]]:
        return self.decision.inputs + (self.votes.inputs if self.votes else [])

    def decide(self, inputs: Callable[..., np.ndarray], n_rows: int) -> list[np.ndarray]:
        """One decision value for each row, or one score for each plane and row."""
        found = self.decision(inputs, n_rows)
        if len(found) == 1:
            return [np.where(np.abs(found[0]) <= self.tolerance, 0.0, found[0])]
        top = np.max(found, axis=0)
        return [np.where(top - each <= self.tolerance, top, each) for each in found]


@dataclass(frozen=True)
class Predictor:
    """In a calibrated model, `sigmoids` holds a slope and an offset for each column of scores.

    `scalings` holds the scaling of each view of the data that has one. The bases and the planes
    are in the scaled units.
    """

    kernels: list[Kernel]
    bases: list[Matrix | None]
    groups: list[PlaneGroup]
    n_classes: int
    scheme: Scheme
    categories: Mapping[str, list[str]] = field(default_factory=dict)
    sigmoids: np.ndarray | None = None
    scalings: Mapping[int, Scaling] = field(default_factory=dict)

    @cached_property
    def planes(self) -> list[Plane]:
        return [plane for group in self.groups for plane in group.planes]

    @cached_property
    def needed(self) -> set[int]:
        """The views of the data that the rules read."""
        kernels = set()
        for group in self.groups:
            for kind, *key in group.inputs:
                if kind == "output":
                    kernels.add(key[1])
                elif kind == "function":
                    kernels.add(group.planes[key[0]].functions[key[1]].view)
                elif kind in FROM_FEATURES:
                    kernels.add(key[0])
        return {self.kernels[k].source for k in kernels} or {0}

    def without_unused_bases(self) -> "Predictor":
        """The same model, with an empty basis for each kernel that is switched off."""
        used = set()
        for plane in self.planes:
            used |= {each.view for each in plane.functions.values()}
            used |= {k for k, coef in enumerate(plane.coef) if coef.any()}
        for group in self.groups:
            used |= {key[0] for kind, *key in group.inputs if kind in FROM_FEATURES}
        # For each kernel, all the rows of its basis or none.
        kept = [slice(None if k in used or x is None else 0) for k, x in enumerate(self.bases)]

        def trimmed(plane: Plane) -> Plane:
            return replace(plane, coef=tuple(coef[rows] for coef, rows in zip(plane.coef, kept)))

        return replace(
            self,
            bases=[x if x is None else x[rows] for x, rows in zip(self.bases, kept)],
            groups=[each._replace(planes=list(map(trimmed, each.planes))) for each in self.groups],
        )

    def _outputs(
        self, views: Views, k: int, coefs: Sequence[np.ndarray], grams: Grams = None
    ) -> np.ndarray:
        """One row per coefficient vector of kernel k, without a bias. A missing view gives NaN."""
        kernel, basis, coef = self.kernels[k], self.bases[k], np.column_stack(coefs)
        n_rows = next(iter(views.values())).shape[0]
        values = np.full((n_rows, coef.shape[1]), np.nan)
        if kernel.source not in views:
            return values.T
        X = kernel.select({kernel.source: filled(views[kernel.source])})
        if not coef.any():  # the kernel is switched off
            values[:] = 0
        elif basis is None:
            values[:] = X @ coef
        elif grams is not None and n_rows * len(coef) <= BATCH_ENTRIES:
            if k not in grams:
                grams[k] = kernel.gram(X, basis)
            values[:] = grams[k] @ coef
        else:
            used = np.flatnonzero(coef.any(axis=1))
            if 0 < len(used) < len(coef):
                basis, coef = basis[used], coef[used]
            for batch in gen_batches(n_rows, max(BATCH_ENTRIES // len(coef), 1)):
                values[batch] = kernel.gram(X[batch], basis) @ coef
        values[~present_rows(views[kernel.source])] = np.nan
        return values.T

    def _scaled(self, views: Views) -> dict[int, Matrix]:
        return {k: self.scalings[k].apply(X) if k in self.scalings else X for k, X in views.items()}

    def values(self, views: Views) -> np.ndarray:
        """f for each plane, kernel and row."""
        return self._values(self._scaled(views))

    def _values(self, views: Views, grams: Grams = None) -> np.ndarray:
        by_kernel = [
            self._outputs(views, k, [plane.coef[k] for plane in self.planes], grams)
            for k in range(len(self.kernels))
        ]
        intercepts = np.array([plane.intercept for plane in self.planes])
        return np.stack(by_kernel, axis=1) + intercepts[:, :, None]

    def scores(
        self, views: Views, row_data: Mapping[str, np.ndarray], grams: Grams = None
    ) -> np.ndarray:
        """The decision values; of a calibrated model, the logits of its sigmoids."""
        views = self._scaled(views)
        f = self._values(views, grams)
        n_rows = f.shape[2]
        decisions, votes = [], []
        for group in self.groups:
            own, f = f[: len(group.planes)], f[len(group.planes) :]
            inputs = partial(self._input, views, row_data, group.planes, own)
            decisions += group.decide(inputs, n_rows)
            if group.votes:
                votes.append(group.votes(inputs, n_rows))
        scores = class_scores(decisions, votes, self.n_classes, self.scheme)
        if np.isnan(scores).any():
            raise _undecided(int(np.argwhere(np.isnan(scores))[0, 0]), views)
        return scores if self.sigmoids is None else scores * self.sigmoids[0] + self.sigmoids[1]

    def _input(
        self,
        views: Views,
        row_data: Mapping[str, np.ndarray],
        planes: Sequence[Plane],
        f: np.ndarray,
        kind: str,
        *key: Any,
    ) -> np.ndarray:
        """The array that a rule's "input" step names."""
        if kind == "output":
            return f[key]
        if kind == "function":
            k, coef, intercept = planes[key[0]].functions[key[1]]
            return self._outputs(views, k, [coef])[0] + intercept
        if kind in FROM_FEATURES:
            return self._from_features(views, kind, *key)
        if key[0] not in row_data:
            raise ValueError(f"The model's rule needs row_data={{{key[0]!r}: values}}.")
        gaps = np.flatnonzero(np.isnan(row_data[key[0]]))
        if len(gaps):
            raise ValueError(
                f"The row data {key[0]!r} has a missing value in row {gaps[0]} (counted from 0), "
                "but the model's rule reads it. Fill it in, or drop that row."
            )
        return row_data[key[0]]

    def _from_features(
        self, views: Views, kind: str, k: int, mapping: np.ndarray | None = None
    ) -> np.ndarray:
        """`mapping` is a matrix or a factor that turns x, or k(x, basis), into the features."""
        kernel, basis = self.kernels[k], self.bases[k]
        X = kernel.select({kernel.source: filled(views[kernel.source])})
        if mapping is None:
            values = kernel.diagonal(X, X)
        else:
            X = X if basis is None else kernel.gram(X, basis)
            X = X @ mapping if np.ndim(mapping) else X * float(mapping)
            values = dense(X) if kind == "features" else row_norms(X, squared=True)
        values[~present_rows(views[kernel.source])] = np.nan
        return values


def _undecided(row: int, views: Views) -> ValueError:
    for k, view in views.items():
        if not present_rows(view)[row]:
            return ValueError(
                f"NaN in view {k + 1}, row {row} (counted from 0), which this model's rule cannot "
                "do without. Impute or drop such rows first."
            )
    return ValueError(f"The model's rule gives NaN for row {row} (counted from 0).")


# From solutions to what a fitted model keeps: planes in the user's terms, and recorded rules.

# A plane is flat if its outputs vary by less than this share of their size. A duality gap g leaves
# an error of about sqrt(g) in w, so this is how near to 0 every solver comes at the default tol.
FLAT = 1e-3
# The share if |w|^2 is below the duality gap. Large features magnify such an error in w.
FLAT_WITHIN_GAP = 0.05
# The share of the targets' range in regression, and the |w| of a one-class model.
NEGLIGIBLE = 1e-5
# A decision value under this share of the median one on the training rows is zero but for rounding.
TIE = 1e-9


@dataclass(frozen=True)
class TrainingOutputs:
    """A plane, with its outputs on the training rows by view, or by a function's name."""

    plane: Plane
    outputs: Mapping[int | str, np.ndarray]
    partition: Partition
    own: np.ndarray  # marks the rows of the plane's class
    takes_missing_views: bool
    read_w: Callable[[], list[np.ndarray]]

    @property
    def is_flat(self) -> bool:
        variation = max(np.ptp(f) for f in self.outputs.values())
        size = max(np.abs(f).max() for f in self.outputs.values())
        targets = self.partition.targets
        if targets is not None:
            size = np.ptp(targets[self.partition.labelled])  # an offset does not count
            return bool(variation < NEGLIGIBLE * size)
        if len(self.partition.sides) == 1 and self.plane.norm.max() > NEGLIGIBLE:
            return False  # all the rows may lie on the boundary
        certificate = self.plane.certificate
        is_within_gap = np.sum(self.plane.norm**2) < certificate.primal - certificate.dual
        share = FLAT_WITHIN_GAP if is_within_gap else FLAT
        return bool(variation < max(share * size, 1e-11))


def _read(variable: cp.Variable, view: int, at: Evaluation) -> tuple[Function, float, np.ndarray]:
    """The function that a variable holds, its |w|, and its outputs. An unused variable is zero."""
    w, *b = at.structure.reader.unknowns_of(variable)
    point = at.point
    assert w.space is not None
    if w not in point.values:
        zero = Function(view, w.space.coefficients(np.zeros(w.size)), 0.0)
        return zero, 0.0, np.zeros(w.space.n_rows)
    bias = sum(point.values[x].item() for x in b)
    if isinstance(w.space, Centred):
        point = Point({w: point.values[w] + w.space.origin}, {w: w.space.space})
    coef = point.spaces[w].coefficients(point.values[w])
    return Function(view, coef, bias), point.norm(w), point.outputs(w) + bias


def _plain_w(vectors: Sequence[cp.Variable], at: Evaluation) -> list[np.ndarray]:
    unknowns = [at.structure.reader.unknowns_of(variable)[0] for variable in vectors]
    return [
        at.point.plain(w).copy() if w in at.point.values else np.zeros(w.size) for w in unknowns
    ]


def read_planes(
    solution: Solution,
    subproblem: Subproblem,
    sides: Sequence[tuple[object, object]],
    rows: np.ndarray,
) -> list[TrainingOutputs]:
    """One for each plane of the subproblem. `sides` has each plane's class, and the other class."""
    at, partition, found = solution.evaluation, subproblem.partition, []
    masked = "present" in subproblem.usage.kinds
    main = {variable.id for plane in subproblem.planes for variable in plane.vectors}
    functions: dict[str, Function] = {}
    further: dict[int | str, np.ndarray] = {}
    for variable, view, _ in subproblem.vectors:
        if variable.id not in main:
            functions[variable.name()], _, further[variable.name()] = _read(variable, view, at)
    state = dict(subproblem.state_values)
    for x in at.point.values:
        if x.role is Role.OTHER and x.variable is not None and not re.fullmatch(r"var\d+", x.name):
            state[x.name] = at.point.values[x].reshape(x.variable.shape, order="F")
    multipliers, support = _multipliers(solution), _support(solution, rows)
    mu = at.kernel_weights()
    for variables, labels, own in zip(subproblem.planes, sides, partition.sides):
        by_view, norms, f = zip(*(_read(v, k, at) for k, v in enumerate(variables.vectors)))
        biases = np.zeros(len(by_view))  # those that are variables of their own
        biases[: len(variables.biases)] = [float(at.value(b)) for b in variables.biases]
        vectors = [at.structure.reader.unknowns_of(v)[0] for v in variables.vectors]
        is_weighted = any(w in mu for w in vectors)
        plane = Plane(
            *labels,
            tuple(each.coef for each in by_view),
            biases + [each.intercept for each in by_view],
            np.array(norms),
            multipliers,
            solution.certificate,
            solution.history,
            state,
            functions,
            support,
            np.array([mu.get(w, 1.0) for w in vectors]) if is_weighted else None,
        )
        outputs = further | {k: f[k] + b for k, b in enumerate(biases)}
        read_w = partial(_plain_w, variables.vectors, at)
        found.append(TrainingOutputs(plane, outputs, partition, own, masked, read_w))
    return found


def with_dual_variables(solution: Solution, bound: Formulation, subproblem: Subproblem) -> Solution:
    """Add the variables of a written dual that its formulation can compute without solving it."""
    if not (bound.follows_primal("dual") and bound.follows_primal("dual_variables")):
        return solution
    at, vectors = solution.evaluation, subproblem.planes[0].vectors
    outputs = sum(_read(variable, view, at)[2] for view, variable in enumerate(vectors))
    found = bound.dual_variables(subproblem, outputs, _multipliers(solution))  # type: ignore[attr-defined]
    return replace(solution, extras={**found, **solution.extras})


def _multipliers(solution: Solution) -> dict[str, np.ndarray]:
    structure, point = solution.evaluation.structure, solution.evaluation.point
    found = {
        square.name: 2 * square.halved_gradient(square.argument.at(point))
        for square in structure.squares
        if square.name
    }
    found |= solution.extras
    for block, given in zip(structure.blocks, solution.multipliers):
        found |= dict(zip(block.names, given))
    return found


def _support(solution: Solution, rows: np.ndarray) -> np.ndarray | None:
    """The rows whose multipliers are not zero. It is None if the primal has only squares."""
    gradient = Gradient()
    for block, given in zip(solution.evaluation.structure.blocks, solution.multipliers):
        for argument, a in zip(block.arguments, given):
            for part in argument.parts:
                if part.rows is not None:
                    gradient.add(part.unknown, np.abs(part.transposed_times(a)), part.rows.index)
    if not gradient.by_row:
        return None
    pull = np.max(list(gradient.by_row.values()), axis=0)
    return rows[pull > 1e-6 * pull.max()]


def _for_rules(found: TrainingOutputs, k: int, perpendicular: bool) -> FittedPlane:
    """Plane k of its group. The arrays are copies, because a rule may change them in place."""
    plane, partition, views = found.plane, found.partition, range(len(found.plane.coef))
    f_A, f_B = (
        [found.outputs[view][partition.places[rows]] for view in views]
        for rows in (found.own, partition.labelled & ~found.own)
    )
    functions = {name: Traced("input", "function", k, name) for name in plane.functions}
    return FittedPlane(
        [Traced("input", "output", k, view) for view in views],
        plane.norm.copy(),
        plane.intercept.copy(),
        f_A,
        f_B,
        perpendicular,
        found.takes_missing_views,
        {**deepcopy(plane.state), **functions},
        partition.geometry.spaces,
        found.read_w,
    )


def record_rules(
    formulation: Formulation, found: Sequence[TrainingOutputs], perpendicular: bool, voting: bool
) -> tuple[Rule, Rule | None]:
    """The decision rule of one group of planes and, with `voting`, its voting rule if it has one.

    Whatever numbers the rules read, such as `plane.norm` or a weight, are constants in the result.
    """
    name = type(formulation).__name__
    perpendicular |= getattr(formulation, "perpendicular", False)

    def planes() -> list[FittedPlane]:
        return [_for_rules(each, k, perpendicular) for k, each in enumerate(found)]

    result = formulation.decision_rule(planes())
    if isinstance(formulation, JointFormulation):
        results = _several(result, len(found), f"{name}.decision_rule must give a score per plane.")
        if len(results) == 2:  # of two classes in their own order, the second is the positive one
            first, second = results if formulation.pairwise else results[::-1]
            results = [first - second]
    elif not isinstance(result, Traced):
        raise TypeError(f"{name}.decision_rule must return one expression in the planes' outputs.")
    else:
        results = [result]
    decision = record(results)
    if not (voting and formulation.defines("voting_rule")):
        return decision, None
    message = f"{name}.voting_rule must give two votes: for the first plane's class, and the other."
    return decision, record(_several(formulation.voting_rule(planes()), 2, message))


def _several(result: object, count: int, message: str) -> list[Any]:
    if not isinstance(result, list | tuple) or len(result) != count:
        raise TypeError(message)
    return list(result)


def plane_group(
    found: Sequence[TrainingOutputs],
    rules: tuple[Rule, Rule | None],
    row_data: Mapping[str, np.ndarray],
) -> PlaneGroup:
    """The group, with a tolerance that is set by its decision values on the training rows."""
    n_rows, partition = len(found[0].outputs[0]), found[0].partition

    def inputs(kind: str, *key: Any) -> np.ndarray:
        if kind == "row data":
            return row_data.get(key[0], np.zeros(n_rows))
        if kind in ("output", "function"):
            return found[key[0]].outputs[key[1]]
        space = partition.geometry.spaces[key[0]]
        space = space.space if isinstance(space, Centred) else space
        if kind == "features":
            return dense(space.plain.matrix)
        if space.kernel is not None and space.kernel.function == "precomputed":
            raise ValueError(
                "The rule reads k(x, x), which a precomputed kernel does not give for new rows. "
                "Name the kernel, or pass those values as row data."
            )
        return space.diagonal()

    decision, votes = rules
    for key in votes.inputs if votes else ():
        inputs(*key)
    sizes = np.abs(decision(inputs, n_rows))
    sizes = np.sort(sizes[np.isfinite(sizes)])
    typical = float(sizes[len(sizes) // 2]) if len(sizes) else 0.0  # the median
    if len(partition.sides) == 1 and partition.targets is None:
        # Most rows may lie on the boundary, where terms of the size of |w|^2 cancel. The cap
        # keeps the decision values of rows that are far from the origin, where |w| is large.
        typical = max(typical, min(float(np.mean(found[0].plane.norm ** 2)), 1))
    return PlaneGroup([each.plane for each in found], decision, votes, TIE * typical)
