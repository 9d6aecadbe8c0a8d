"""Fitted planes and their rules, and how they are read from a solution."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ...analysis.affine import Gradient, Point, Role, Unknown
from ...analysis.evaluation import Evaluation
from ...geometry.kernels import dense, max_norm
from ...geometry.spaces import Centred
from ...language.formulation import Formulation, JointFormulation
from ...language.matrices import Partition
from ...language.rules import FittedPlane, Rule, Traced, record
from ...language.subproblems import Subproblem
from ...solvers.certificate import Certificate
from ...solvers.problem import Solution
from .plan import Plan


class Nonzeros(NamedTuple):
    """A vector of `size` coefficients, which are zero but at `positions`."""

    size: int
    positions: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, vector: np.ndarray) -> "Nonzeros":
        positions = np.flatnonzero(vector != 0)
        return cls(len(vector), positions.astype(np.int32), vector[positions])

    def toarray(self) -> np.ndarray:
        vector = np.zeros(self.size)
        vector[self.positions] = self.values
        return vector


class Function(NamedTuple):
    """A function on one view: a part of a plane, or one from `view.variable(name)`."""

    view: int
    coef: Nonzeros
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
    nonzeros: tuple[Nonzeros, ...] = field(repr=False)
    intercept: np.ndarray
    norm: np.ndarray
    multipliers: Mapping[str, np.ndarray] = field(repr=False)
    certificate: Certificate
    history: tuple[float, ...] = field(default=(), repr=False)
    state: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    functions: Mapping[str, Function] = field(default_factory=dict, repr=False)
    support: np.ndarray | None = field(default=None, repr=False)
    kernel_weights: np.ndarray | None = field(default=None, repr=False)

    @property
    def coef(self) -> tuple[np.ndarray, ...]:
        """With a kernel, there is an entry for each row that the fit had, used or not."""
        return tuple(each.toarray() for each in self.nonzeros)


class PlaneGroup(NamedTuple):
    """The planes of one pair of classes, or of one joint problem, with their recorded rules.

    Decision values that differ by at most `tolerance` are a tie.
    """

    planes: list[Plane]
    decision: Rule
    votes: Rule | None = None
    tolerance: float | np.ndarray = 0.0

    @property
    def inputs(self) -> list[tuple[Any, ...]]:
        return self.decision.inputs + (self.votes.inputs if self.votes else [])

    @property
    def is_rowwise(self) -> bool:
        return self.decision.is_rowwise and (self.votes is None or self.votes.is_rowwise)

    def decide(self, inputs: Callable[..., np.ndarray], shape: tuple[int, ...]) -> list[np.ndarray]:
        """One decision value for each row, or one score for each plane and row."""
        found = self.decision(inputs, shape)
        tie = 0.0 if len(found) == 1 else np.max(found, axis=0)
        return [np.where(np.abs(each - tie) <= self.tolerance, tie, each) for each in found]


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
        size = max(map(max_norm, self.outputs.values()))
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
        zero = Function(view, Nonzeros.of(w.space.coefficients(np.zeros(w.size))), 0.0)
        return zero, 0.0, np.zeros(w.space.n_rows)
    bias = sum(point.values[x].item() for x in b)
    if isinstance(w.space, Centred):
        point = Point({w: point.values[w] + w.space.origin}, {w: w.space.space})
    coef = point.spaces[w].coefficients(point.values[w])
    return Function(view, Nonzeros.of(coef), bias), point.norm(w), point.outputs(w) + bias


def _plain_w(unknowns: Sequence[Unknown], point: Point) -> list[np.ndarray]:
    return [point.plain(w).copy() if w in point.values else np.zeros(w.size) for w in unknowns]


def read_planes(
    solution: Solution,
    subproblem: Subproblem,
    sides: Sequence[tuple[object, object]],
    rows: np.ndarray,
) -> list[TrainingOutputs]:
    """One for each plane of the subproblem. `sides` has each plane's class, and the other class."""
    at, partition, found = solution.evaluation, subproblem.partition, []
    masked = "present" in subproblem.usage.needs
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
        read_w = partial(_plain_w, vectors, at.point)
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
    plane, partition, views = found.plane, found.partition, range(len(found.plane.norm))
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


def plane_group(plan: Plan, found: Sequence[TrainingOutputs]) -> PlaneGroup:
    """The planes with their decision rule and, for more than two classes, any voting rule.

    Whatever numbers the rules read, such as `plane.norm` or a weight, are constants in the result.
    """
    formulation, name = plan.formulation, type(plan.formulation).__name__
    perpendicular = plan.task.distance == "perpendicular"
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
    group = PlaneGroup([each.plane for each in found], record(results))
    if len(plan.data.labels.classes) > 2 and formulation.defines("voting_rule"):
        message = (
            f"{name}.voting_rule must give two votes: for the first plane's class, and the other."
        )
        group = group._replace(
            votes=record(_several(formulation.voting_rule(planes()), 2, message))
        )
    return group._replace(tolerance=TIE * _typical_decision(plan, group, found))


def _several(result: object, count: int, message: str) -> list[Any]:
    if not isinstance(result, list | tuple) or len(result) != count:
        raise TypeError(message)
    return list(result)


def _typical_decision(plan: Plan, group: PlaneGroup, found: Sequence[TrainingOutputs]) -> float:
    """The median size of the decision values on the training rows."""
    partition = found[0].partition

    def inputs(kind: str, *key: Any) -> np.ndarray:
        if kind == "row data":
            return plan.data.row_data.get(key[0], np.zeros(plan.data.n_rows))[plan.rows]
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

    for key in group.votes.inputs if group.votes else ():
        inputs(*key)
    sizes = np.abs(group.decision(inputs, plan.rows.shape))
    sizes = np.sort(sizes[np.isfinite(sizes)])
    typical = float(sizes[len(sizes) // 2]) if len(sizes) else 0.0
    if len(partition.sides) == 1 and partition.targets is None:
        # Most rows may lie on the boundary, where terms of the size of |w|^2 cancel. The cap
        # keeps the decision values of rows that are far from the origin, where |w| is large.
        typical = max(typical, min(float(np.mean(found[0].plane.norm ** 2)), 1))
    return typical
