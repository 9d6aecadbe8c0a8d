"""Find a local optimum of a non-convex primal, by majorisation-minimisation.

To minimise F(x), each round builds a convex G with G >= F and G(x_t) = F(x_t), and takes

    x_{t+1} = argmin G(x),    so that    F(x_{t+1}) <= G(x_{t+1}) <= G(x_t) = F(x_t).

For convex minus convex this is the convex-concave procedure. `solve` certifies each G, and x_t is
stationary once F(x_t) meets the lower bound of its own G. Restarts from nearby points then test
whether it is a local minimum.

A formulation with `update_state` runs through the same loop: it alternates a convex solve with its
own update, until the state stops changing. A state that switches between blocks of variables never
does, so that fit ends when a whole cycle of the blocks has left the objective as it was.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..analysis.affine import (
    ONE,
    Coefficient,
    Gradient,
    Point,
    Role,
    Unknown,
    Unsupported,
    Values,
    places_of,
    unstacked,
    vec,
)
from ..analysis.curves import Curve, Jet, Kink, beside, rule_of, without_slack
from ..analysis.evaluation import Evaluation, violation
from ..analysis.primal import Tree
from ..analysis.reader import Linearisation, Reader, jacobians
from ..analysis.structure import Structure
from ..analysis.terms import Terms, split_sum
from ..analysis.trees import describe
from ..cvxpy_internals import AddExpression, AffAtom, Atom, DivExpression, Elementwise, Inequality
from ..errors import SolveError
from ..geometry.kernels import Matrix, all_finite, max_norm
from ..geometry.spaces import KernelSpace
from ..language.formulation import Formulation, build_primal
from ..language.subproblems import Subproblem
from .algorithms.newton import lbfgs
from .algorithms.qp import WarmStart
from .certificate import Certificate, revalued
from .problem import DECLARE, ConvexProblem, Settings, Solution
from .solve import solve

TRIAL_ROUNDS = 20  # of one restart
STATE_CHANGE, STATE_NOISE = 1e-5, 1e-8
OBJECTIVE_ROUNDING = 1e-12
# A step is halved until it gains this share of what the convex problem promised for it.
SUFFICIENT, MOST_HALVINGS = 0.1, 40
OVERFLOW = (
    " With a smooth non-convex loss, the cause may instead be an argument so large that the loss "
    "is flat or overflows. Scale the features and the targets."
)


def solve_in_rounds(
    tree: Tree,
    structure: Structure,
    formulation: Formulation,
    settings: Settings,
    warm_start: WarmStart,
) -> Solution:
    """Solve convex problems until the state has settled and no lower point is found.

    `structure` is that of `tree`, and `formulation` is bound to its subproblem.
    """
    name, subproblem = type(formulation).__name__, tree.subproblem
    settings = replace(settings, trial=True)
    structure = _without_slacks(tree, structure)
    rounds = _RoundSolver(tree, structure, formulation.nonconvex, name, settings, warm_start)
    last = rounds.step(None)
    history, departed = [last.value], set[int]()
    for remaining in reversed(range(settings.max_rounds)):
        changed, lower = _updated_state(formulation, subproblem, last.at, departed), None
        if formulation.nonconvex and not changed:
            lower = rounds.escape(last) if last.stationary else rounds.descend(last)
        converged = not (changed or lower)
        if converged or not remaining:
            break
        if changed:
            subproblem.state_values |= changed
            tree = Tree(subproblem, build_primal(formulation, subproblem))
            rounds = replace(rounds, tree=tree, structure=_without_slacks(tree, tree.analysed()))
            if subproblem.usage.exceeds_scope:  # the caller starts again on more rows
                break
        last = lower or rounds.step(_carried(last.at, rounds.structure))
        if not math.isclose(last.value, history[-1], rel_tol=settings.tol):
            departed.clear()
        if changed or last.value != history[-1]:
            history.append(last.value)
    certificate = replace(last.certificate, local=True, history=tuple(history), converged=converged)
    solution = replace(last.solution, certificate=certificate, history=tuple(history))
    return solution.as_written(last.at)


@dataclass(frozen=True)
class _Round:
    """A convex problem's solution, and `at`, the same point in the user's problem.

    The certificate sets the user's objective there against the convex problem's bound.
    """

    solution: Solution
    at: Evaluation
    stationary: bool = False
    by_quasi_newton: bool = False

    @cached_property
    def value(self) -> float:
        return self.at.objective()

    @cached_property
    def certificate(self) -> Certificate:
        return revalued(self.solution.certificate, self.at, violation(self.at))

    def moved(self, at: Evaluation) -> _Round:
        """Another point, with the same bound and multipliers."""
        evaluation = _carried(at, self.solution.evaluation.structure)
        return _Round(replace(self.solution, evaluation=evaluation), at)


@dataclass(frozen=True)
class _RoundSolver:
    """The steps of a fit while its state stays the same."""

    tree: Tree
    structure: Structure
    nonconvex: bool
    name: str
    settings: Settings
    warm_start: WarmStart

    def step(self, at: Evaluation | None) -> _Round:
        """Solve the majoriser at a point. A start such as v = 0 may have no feasible one."""
        try:
            return self._round_from(at)
        except SolveError:
            for near in _moved(at, _directions(at), 1.0) if at and self.nonconvex else ():
                with suppress(SolveError):
                    return self._round_from(near)
            raise

    def descend(self, last: _Round) -> _Round:
        """A point is stationary if it meets the bound of the majoriser that touches there."""
        lower = self._by_quasi_newton(last, 0.0) if self._has_smooth_loss else None
        if lower:
            return lower
        new, tol = self.step(last.at), self.settings.tol
        certificate = _Round(new.solution, last.at).certificate
        descent = last.value - new.value
        stalled = descent <= (0 if new.solution.certificate.ok else tol * abs(new.value))
        if violation(last.at) > max(tol, violation(new.at)) or not (certificate.ok or stalled):
            return new
        if descent >= 0 and new.certificate.dual <= new.value + OBJECTIVE_ROUNDING * abs(new.value):
            return replace(new, stationary=True)
        if last.by_quasi_newton:  # its multipliers are those of an earlier point
            last = new.moved(last.at)
        with_new_bound = replace(last.solution, certificate=new.solution.certificate)
        return _Round(with_new_bound, last.at, stationary=True)

    def _by_quasi_newton(self, last: _Round, margin: float) -> _Round | None:
        """The point that L-BFGS reaches, if it is lower by more than the margin."""
        if last.by_quasi_newton or not self._smooth:
            return None
        at = self._smooth.lowered(last.at)
        if not at.objective() < last.value - margin:
            return None
        return replace(last.moved(at), by_quasi_newton=True)

    @cached_property
    def _has_smooth_loss(self) -> bool:
        """Whether a term of the objective needs a convex model."""
        with self.tree.subproblem.usage.watch():
            return any(_smooth_curve(term, self.tree.reader) for term in self.structure.unsupported)

    @cached_property
    def _smooth(self) -> SmoothObjective | None:
        if self.settings.solver not in ("auto", "fast"):
            return None
        with self.tree.subproblem.usage.watch():
            return SmoothObjective.of(self.structure)

    def escape(self, last: _Round) -> _Round | None:
        """The first round that is lower than a stationary point, from any restart near it."""
        tol = self.settings.tol
        margin = tol * abs(last.value)
        # Majorisers converge slowly, so many gains that are each under `tol` may be left.
        lower = None if self._has_smooth_loss else self._by_quasi_newton(last, margin / 10)
        if lower:
            return lower

        def is_lower(at: Evaluation) -> bool:
            return at.objective() < last.value - margin and violation(at) <= tol

        for near in _restarts(last.at, is_lower):
            try:
                trial = self._round_from(near)
                for _ in range(TRIAL_ROUNDS):
                    if is_lower(trial.at):
                        return trial
                    if trial.stationary or abs(trial.value - last.value) <= margin:
                        break
                    trial = self.descend(trial)
            except SolveError:
                if is_lower(near):  # there is a descent, perhaps without end
                    raise
        return None

    def _round_from(self, at: Evaluation | None) -> _Round:
        """One round from this point: majorise, solve, and shorten the step if need be."""
        convex, advice = self.structure, DECLARE
        if self.nonconvex:
            convex, advice = self.tree.analysed(_Majoriser(self.structure, at).problem), WHAT_WORKS
        try:
            subproblem = self.tree.subproblem
            problem = ConvexProblem(convex, self.settings, self.warm_start, subproblem=subproblem)
            solution = solve(problem, self.name, advice)
        except SolveError as error:
            if at is None or not self.nonconvex or not self._has_smooth_loss:
                raise
            raise SolveError(f"In one round of {self.name}: {error}{OVERFLOW}") from error
        whole = _Round(solution, _carried(solution.evaluation, self.structure))
        return self._shortened(at, whole) if at and self.nonconvex else whole

    def _shortened(self, start: Evaluation, whole: _Round) -> _Round:
        """Backtrack if the whole step gains too little, which a true majoriser's never does."""
        value = start.objective()
        promised = value - whole.solution.certificate.primal
        is_enough = whole.value <= value - SUFFICIENT * promised
        if is_enough or not promised > OBJECTIVE_ROUNDING * abs(value):
            return whole
        if violation(start) > self.settings.tol:
            return whole
        for share in 0.5 ** np.arange(1, MOST_HALVINGS):
            at = Evaluation(self.structure, _between(start.point, whole.at.point, share))
            if at.objective() <= value - SUFFICIENT * share * promised:
                return whole.moved(at)
        return whole


def first_majoriser(tree: Tree, name: str) -> Structure:
    """The majoriser at the solution of the starting problem, for `verify` and `dualize`."""
    structure = tree.analysed(tree.problem)
    start = _RoundSolver(tree, structure, True, name, Settings(), WarmStart()).step(None)
    return tree.analysed(_Majoriser(structure, start.at).problem)


def _without_slacks(tree: Tree, structure: Structure) -> Structure:
    """With each slack of a smooth loss replaced by its least value, if every loss stays a curve."""

    def has_curves(found: Structure) -> bool:
        return {bool(_smooth_curve(term, tree.reader)) for term in found.unsupported} == {True}

    with tree.subproblem.usage.watch():
        for x in structure.unknowns if has_curves(structure) else ():
            with suppress(Unsupported):
                problem, substitutes = without_slack(structure, x)
                new = tree.analysed(problem)
                if has_curves(new):
                    structure = replace(new, written=structure, substitutes=substitutes)
    return structure


def _between(start: Point, end: Point, share: float) -> Point:
    """start + share (end - start)."""
    values, spaces = {}, dict(end.spaces)
    for x in end.values.keys() & start.values.keys():
        old, new = start.values[x], end.values[x]
        if x in spaces and start.spaces[x] is not spaces[x]:
            old, new, spaces[x] = start.plain(x), end.plain(x), spaces[x].plain
        values[x] = old + share * (new - old)
    return Point(values, spaces)


def _carried(old: Evaluation, structure: Structure) -> Evaluation:
    """The same point for another structure. A variable that is new to it is zero."""
    known = {(x.variable.id, x.start): x for x in old.point.values if x.variable is not None}

    def before(x: Unknown) -> Unknown:
        return x if x.variable is None else known.get((x.variable.id, x.start), x)

    def value_of(x: Unknown) -> np.ndarray:
        return old.point.values.get(before(x), np.zeros(x.size))

    spaces = {w: old.point.spaces.get(before(w), space) for w, space in structure.spaces.items()}
    return Evaluation(structure, structure.point_from(value_of, spaces))


def _updated_state(
    formulation: Formulation, subproblem: Subproblem, at: Evaluation, departed: set[int]
) -> dict[str, np.ndarray]:
    """The new state, or nothing if the old one has settled or has completed a cycle.

    `departed` has a hash of each value that a state has left since the objective last changed, and
    this call adds to it. A return to one of them completes a cycle. A flat objective alone proves
    nothing, since the state may still be on its way to a fixed point.
    """
    name, state = type(formulation).__name__, subproblem.state_values
    hashes = {key: hash((key, each.tobytes())) for key, each in state.items()}
    if not formulation.defines("update_state") or departed.intersection(hashes.values()):
        return {}
    at = at.as_written()
    value = _node_values(at)
    for variable in [*subproblem.variables, *at.structure.problem.variables()]:
        variable.save_value(value(variable))
    with subproblem.usage.watch():
        given = formulation.update_state(subproblem)
    if not isinstance(given, Mapping) or set(given) - set(state):
        raise ValueError(
            f"{name}.update_state must return a dict with names that its primal passed to "
            f"state(name, start): {', '.join(state) or 'there is none'}."
        )
    new = {key: np.array(each, dtype=float) for key, each in given.items()}
    for key, each in new.items():
        if each.shape != state[key].shape or not all_finite(each):
            raise SolveError(
                f"{name}.update_state must give {key!r} finite values of shape {state[key].shape}."
            )
    moved = {hashes[key] for key in new if not _has_settled(state[key], new[key])}
    departed |= moved
    return new if moved else {}


def _has_settled(old: np.ndarray, new: np.ndarray) -> bool:
    """Compare each entry with its own size, so that a large entry cannot hide a small one."""
    noise = STATE_NOISE * min(1.0, max_norm(new))
    return np.allclose(old, new, rtol=STATE_CHANGE, atol=noise)


# Majorisers: a convex problem that touches a non-convex one at a point.
#
# It lies above it, except for the smooth losses of the next section.

WHAT_WORKS = (
    " A non-convex term must be a cp.minimum of convex pieces, convex minus convex, a monotone "
    "function of these, or in the objective an elementwise function of one affine expression. A "
    "non-convex constraint must be an inequality. For a product or ratio "
    "of variables, hold one of them fixed with state and update_state."
)


def _node_values(at: Evaluation) -> Callable[[cp.Expression], np.ndarray]:
    """The nodes' values, with each w in the coordinates that the primal sees."""
    plain = Evaluation(replace(at.structure, invariant=frozenset()), at.point)
    return lambda node: np.reshape(plain.value(node), node.shape)


def _linearised(atom: cp.Expression, at: dict[int, np.ndarray]) -> Linearisation:
    """As `jacobians`. cvxpy gives none at the edge of a domain, even for a cube at zero."""
    try:
        return jacobians(atom, at)
    except Unsupported:
        rule = rule_of(atom) if len(atom.args) == 1 else None
        if rule is None:
            raise
    with np.errstate(all="ignore"):
        jet = rule(Jet(vec(at[0]), 1.0))
    if not all_finite(jet.value + jet.slope):
        raise Unsupported
    return np.asarray(jet.value), {0: sparse.csr_array(sparse.diags(jet.slope))}


class _Majoriser:
    """Builds the convex `problem` that touches the structure's own at a point.

    Without a point it is the problem to start from: a cap is removed, a smooth loss becomes a
    square, and any other term or constraint that is not convex is left out. `slopes` holds what
    the majoriser takes from the point: the tangents' slopes and the active pieces.
    """

    def __init__(self, structure: Structure, at: Evaluation | None) -> None:
        self.value = _node_values(at) if at else None
        self.reader, self.count, self.in_objective = structure.reader, 0, False
        self.slopes: list[Matrix] = []
        constraints = []
        for each in structure.problem.constraints:
            if each.is_dcp() or not isinstance(each, Inequality):
                constraints.append(each)
            elif at:
                left, right = each.args
                constraints.append(self.majorise(left, 1) <= self.majorise(right, -1))
        self.in_objective = True  # a constraint needs a true bound, to keep each round feasible
        objective = self.majorise(structure.problem.objective.expr, 1)
        self.problem = cp.Problem(cp.Minimize(objective), constraints)

    def majorise(self, node: cp.Expression, sign: int) -> cp.Expression:
        """A convex expression above the node, or with sign -1 a concave one below it."""
        if node.is_convex() if sign > 0 else node.is_concave():
            return node
        if not isinstance(node, Atom):
            raise self._refusal(node)
        curve = _smooth_curve(node, self.reader) if self.in_objective else None
        if curve:
            return self._smooth(curve, sign)
        if isinstance(node, AffAtom) and not (node.is_atom_convex() or node.is_atom_concave()):
            if type(node) is DivExpression or not all(arg.is_affine() for arg in node.args):
                raise self._refusal(node)
            return node  # a product of two variables, which must be convex with the other squares
        if type(node) is (cp.minimum if sign > 0 else cp.maximum):
            return self._active_piece(node, sign)
        if self.value is None and not isinstance(node, AffAtom):
            return cp.Constant(np.zeros(node.shape))
        if node.is_atom_convex() if sign > 0 else node.is_atom_concave():
            return node.copy([self._argument(node, k, sign) for k in range(len(node.args))])
        if node.is_atom_convex() or node.is_atom_concave():
            return self._tangent(node, sign)
        raise self._refusal(node)

    def _argument(self, node: cp.Expression, k: int, sign: int) -> cp.Expression:
        """The majoriser of one argument, in the direction in which the node grows with it."""
        if node.args[k].is_affine():
            return node.args[k]
        if not (node.is_incr(k) or node.is_decr(k)):
            raise self._refusal(node)
        return self.majorise(node.args[k], sign if node.is_incr(k) else -sign)

    def _named(self, letter: str, numbers: np.ndarray) -> cp.Constant:
        """A constant with a symbol of its own, for the printed majoriser."""
        self.count += 1
        return cp.Constant(numbers, name=f"{letter}_{self.count}")

    def _smooth(self, curve: Curve, sign: int) -> cp.Expression:
        """The `LossModel` of a smooth loss, as an expression in the loss's argument."""
        t = curve.argument
        if self.value is None:
            model = _starting_model(curve, sign)
        else:
            at = vec(self.value(t))
            model = _model_at(curve, at, sign)
            self.slopes += [1.0 * (at >= place) * (sign * jump < 0) for place, jump in curve.kinks]

        def constant(letter: str, numbers: np.ndarray) -> cp.Constant:
            return self._named(letter, (np.zeros(t.size) + numbers).reshape(t.shape, order="F"))

        terms = [cp.multiply(constant("p", model.slope), t)]
        if model.weight.any():
            weight = constant("q", model.weight)
            terms.append(cp.multiply(weight, cp.square(t - constant("z", model.centre))))
        for place, jump in model.kinks:
            beyond = t - constant("k", place) if place.any() else t
            terms.append(cp.multiply(constant("j", jump), cp.pos(beyond)))
        convex = AddExpression([*terms, constant("h", model.level)])
        return convex if sign > 0 else -convex

    def _active_piece(self, node: cp.Expression, sign: int) -> cp.Expression:
        """A minimum lies under whichever of its pieces is the least at the point."""
        varying = [arg for arg in node.args if not arg.is_constant()]
        if self.value is None:
            capped = len(varying) == 1 and not varying[0].is_affine()
            return self.majorise(varying[0], sign) if capped else cp.Constant(np.zeros(node.shape))
        pieces = [np.broadcast_to(self.value(arg), node.shape) for arg in node.args]
        active = np.argmin(sign * np.array(pieces), axis=0)
        masks = [1.0 * (active == k) for k in range(len(pieces))]
        self.slopes += masks
        terms = [
            cp.multiply(self._named("m", mask), self.majorise(arg, sign))
            for mask, arg in zip(masks, node.args)
        ]
        return AddExpression(terms)

    def _tangent(self, node: cp.Expression, sign: int) -> cp.Expression:
        """A concave function lies under its tangent, taken in its own arguments."""
        assert self.value is not None
        at = {k: self.value(arg) for k, arg in enumerate(node.args) if not arg.is_constant()}
        try:
            value, gradients = _linearised(node, at)
        except Unsupported:
            raise SolveError(
                f"There is no tangent to {describe(node)} at the current point. Add a small "
                "constant under a root or a logarithm."
            ) from None
        except (NotImplementedError, ValueError):
            raise SolveError(
                f"cvxpy has no gradient for {describe(node)}. Write it with other atoms, such as "
                "cp.max(cp.abs(x)) for the largest absolute value."
            ) from None
        self.slopes += gradients.values()
        terms = []
        for k, slope in gradients.items():
            inner = self._argument(node, k, sign)
            value = value - slope @ vec(at[k])
            if isinstance(node, Elementwise) and inner.shape == node.shape:
                diagonal = slope.diagonal().reshape(node.shape, order="F")
                terms.append(cp.multiply(self._named("g", diagonal), inner))
            else:
                stacked = self._named("G", slope) @ cp.vec(inner, order="F")
                terms.append(cp.reshape(stacked, node.shape, order="F"))
        return AddExpression([*terms, self._named("h", value.reshape(node.shape, order="F"))])

    def _refusal(self, node: cp.Expression) -> SolveError:
        return SolveError(f"No convex majoriser is known for {describe(node)}.{WHAT_WORKS}")


# A smooth non-convex loss has a convex model: equal in value and slope at one point.
#
# It need not lie above the loss, so a round that uses it may have to shorten its step.

# A row's model has its minimum within this many times 1 + |t| of the point.
LONGEST_STEP = 100
# A weight below this share of the largest is dropped, since the dual would divide by it.
SMALLEST_WEIGHT = 1e-9


class LossModel(NamedTuple):
    """level + slope t + weight (t - centre)^2 + the sum of jump (t - place)+ over the kinks."""

    level: np.ndarray
    slope: np.ndarray
    weight: np.ndarray
    centre: np.ndarray
    kinks: list[Kink]


def _smooth_curve(node: cp.Expression, reader: Reader) -> Curve | None:
    """The node as a curve, if it is one and the rules of convexity give no majoriser for it."""
    if rule_of(node) is None or _follows_rules(node):
        return None
    try:
        return Curve(node, reader)
    except Unsupported:
        return None


def _follows_rules(node: cp.Expression) -> bool:
    """Whether it is made of convex and concave atoms, each monotone in its curved arguments."""
    if node.is_dcp():
        return True
    if not isinstance(node, Atom) or not (node.is_atom_convex() or node.is_atom_concave()):
        return False
    return all(
        arg.is_affine() or ((node.is_incr(k) or node.is_decr(k)) and _follows_rules(arg))
        for k, arg in enumerate(node.args)
    )


def _model_at(curve: Curve, t: np.ndarray, sign: int) -> LossModel:
    """The model of `sign` times the curve. Convex kinks are kept exactly, as hinges."""
    off_kinks = t
    for place, jump in curve.kinks:
        step = beside(place)
        is_near = (np.abs(t - place) < step) & (jump != 0)
        off_kinks = np.where(is_near, place + np.where(t >= place, step, -step), off_kinks)
    jet = curve.at(off_kinks).times(sign)
    kinks = [Kink(place, np.maximum(sign * jump, 0)) for place, jump in curve.kinks]
    kinks = [kink for kink in kinks if kink.jump.any()]
    slope = np.asarray(jet.slope - sum(jump * (off_kinks > place) for place, jump in kinks))
    has_minimum = (slope <= 0) & (slope + sum(kink.jump for kink in kinks) >= 0)
    least = np.where(has_minimum, 0, np.abs(jet.slope) / (LONGEST_STEP * (1 + np.abs(t))))
    hinges = sum(jump * np.maximum(t - place, 0) for place, jump in kinks)
    level = sign * curve.at(t).value - slope * t - hinges
    weight = np.maximum(sign * curve.curvature(off_kinks), least) / 2
    if not all_finite(level + weight):
        raise SolveError(
            f"There is no finite value or derivative of {describe(curve.term)} at the current "
            "point. Scale the data, or add a small constant under a root, logarithm or division."
        )
    weight = np.where(weight < SMALLEST_WEIGHT * weight.max(), 0, weight)
    return LossModel(level, slope, weight, t, kinks)


def _starting_model(curve: Curve, sign: int) -> LossModel:
    """A square with the curve's slope at t = 0, and a curvature at least as large as that."""
    zero = np.zeros(curve.term.size)
    sides = zero - beside(0), zero + beside(0)
    slopes = [zero + sign * curve.at(side).slope for side in sides]
    slope = np.mean(slopes, axis=0)
    curvatures = [zero + curve.curvature(side) for side in sides]
    curvature = np.abs(slopes + curvatures).max(axis=0)
    is_usable = np.isfinite(curvature) & (curvature > 1e-6) & (curvature < 1e6)
    weight = np.where(is_usable, curvature / 2, 1)
    return LossModel(zero, np.where(is_usable, slope, 0), weight, zero, [])


# Restarts: points near the end of a fit, from which further rounds may go lower.

# A step's length is the most that it changes an output.
STEPS, TINY_STEP = (1e-1, 1e-2, 1e-3), 1e-5
RANDOM_DIRECTIONS = 2


def _restarts(at: Evaluation, is_lower: Callable[[Evaluation], bool]) -> Iterator[Evaluation]:
    """Nearby points that are lower, and then perturbed restarts, to leave a kink.

    At a kink, or where a slope is zero, a tiny step changes the majoriser entirely. Solving that
    majoriser finds a descent even where constraints or other kinks block every direct step.
    """
    directions = _directions(at)
    yield from filter(is_lower, _moved(at, [*directions, at.point.values], *STEPS))
    if any(_slopes_jump(at, near) for near in _moved(at, directions[-1:], TINY_STEP)):
        yield from _moved(at, directions, 1.0)
        yield from _moved(at, directions, TINY_STEP)


def _moved(at: Evaluation, directions: list[Values], *steps: float) -> Iterator[Evaluation]:
    """The points at these distances along each of the directions, both ways."""
    for direction, step, sign in product(directions, steps, (-1, 1)):
        yield at.moved(direction, sign * step)


def _directions(at: Evaluation) -> list[Values]:
    """The biases alone, which move all outputs to one side, and then seeded random directions."""
    unknowns, rng = at.structure.unknowns, np.random.default_rng(0)
    directions = [{x: np.ones(x.size) for x in unknowns if x.role is Role.BIAS}]
    for _ in range(RANDOM_DIRECTIONS):
        direction = {x: rng.normal(size=x.size) for x in unknowns}
        for x, step in direction.items():
            change = at.point.spaces[x].outputs(step) if x.space else 10 * step
            step /= max_norm(change) or 1
        directions.append(direction)
    return directions


def _slopes_jump(at: Evaluation, near: Evaluation) -> bool:
    """Whether the majorisers at two close points differ by much, as across a kink."""
    try:
        here, there = (_Majoriser(at.structure, each).slopes for each in (at, near))
    except SolveError:  # the step left a term's domain
        return False
    return any((abs(new - old) - abs(new) / 2).max() > 0 for old, new in zip(here, there))


# L-BFGS on an objective of squares and smooth losses. It only proposes a point.


@dataclass(frozen=True)
class SmoothObjective:
    """The sum of the `convex` terms and of the weighted `curves`."""

    convex: Terms
    curves: list[tuple[Coefficient, Curve]]

    @classmethod
    def of(cls, structure: Structure) -> SmoothObjective | None:
        """None if the problem has constraints, kinks, or any other kind of term."""
        if structure.constraints or structure.radii:
            return None
        convex, curves = Terms(structure.reader), []

        def is_whole(term: cp.Expression) -> bool:
            with suppress(Unsupported):
                return term.is_dcp() or bool(Curve(term, convex.reader))
            return False

        try:
            for weight, term in split_sum(ONE, structure.problem.objective.expr, is_whole):
                if term.is_dcp():
                    convex.add(weight, term)
                else:
                    curves.append((weight, Curve(term, convex.reader)))
        except Unsupported:
            return None
        if convex.blocks or convex.added or convex.others or any(c.kinks for _, c in curves):
            return None
        return cls(convex, curves) if curves else None

    def lowered(self, at: Evaluation) -> Evaluation:
        """The point at which L-BFGS ends, from this start."""
        unknowns, spaces = at.structure.unknowns, at.point.spaces
        places = places_of(unknowns)
        kernels = [x for x in unknowns if isinstance(spaces.get(x), KernelSpace)]

        def with_outputs(vectors: list[np.ndarray]) -> np.ndarray:
            """x above Mx, for the inner product of L-BFGS. M is K for a kernel's w, and else I."""
            rows = np.tile(np.concatenate(vectors), (2, 1))
            for w in kernels:
                rows[1, places[w]] = spaces[w].outputs(rows[0, places[w]])
            return rows

        def objective(rows: np.ndarray) -> tuple[float, np.ndarray]:
            values = unstacked(rows[0], unknowns)
            outputs = {w: rows[1, places[w]] for w in kernels}
            value, gradient = self._at(self._shifted(Point(values, spaces, outputs), -1))
            for w, b in self._biases.items():
                n_rows = spaces[w].n_rows
                gradient.add(w, -gradient.total(b) / n_rows, np.arange(n_rows))
            return value, with_outputs([gradient.total(x, spaces.get(x)) for x in unknowns])

        start = self._shifted(at.point, 1)
        with np.errstate(all="ignore"):
            best = lbfgs(objective, with_outputs([start.values[x] for x in unknowns]))[0]
        end = Point(unstacked(best, unknowns), spaces)
        return Evaluation(at.structure, self._shifted(end, -1))

    @cached_property
    def _biases(self) -> dict[Unknown, Unknown]:
        """The bias of each w: the only one that stands beside it in a curve."""
        found: dict[Unknown, Unknown] = {}
        for _, curve in self.curves:
            biases = [x for x in curve.affine.unknowns if x.role is Role.BIAS]
            if len(biases) == 1:
                found |= {x: biases[0] for x in curve.affine.unknowns if x.role is Role.NORMAL}
        return found

    def _shifted(self, point: Point, sign: int) -> Point:
        """With each b replaced by the mean output (sign 1), or the other way round (sign -1).

        L-BFGS moves the mean output, so that its path does not depend on the features' origin.
        """
        for w, b in self._biases.items():
            point = point.replaced({b: point.values[b] + sign * point.outputs(w).mean()})
        return point

    def _at(self, point: Point) -> tuple[float, Gradient]:
        """The objective and its gradient."""
        value, gradient = self.convex.constant.total, Gradient()
        for linear in self.convex.linear:
            value += linear.multipliers @ linear.argument.at(point)
            linear.argument.add_adjoint(linear.multipliers, gradient)
        for square in self.convex.squares:
            if square.is_ridge:
                x, ridge = square.ridge
                if isinstance(point.spaces.get(x), KernelSpace):  # its entries are not known
                    value += ridge.value * point.norm(x) ** 2
                    gradient.add(x, 2 * ridge.value * point.values[x])
                    continue
            t = square.argument.at(point)
            value += square.value(t)
            square.argument.add_adjoint(2 * square.halved_gradient(t), gradient)
        for weight, curve in self.curves:
            jet = curve.at(curve.affine.at(point))
            value += np.sum(weight.value * jet.value)
            curve.affine.add_adjoint(weight.value * jet.slope, gradient)
        return value, gradient
