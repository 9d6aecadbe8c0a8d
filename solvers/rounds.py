"""Fit one subproblem: one convex solve, or rounds of them for a non-convex or updated model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..analysis.evaluation import Evaluation
from ..analysis.feasibility import violation
from ..analysis.structure import Structure
from ..analysis.tree import Tree
from ..analysis.unknowns import Point, Unknown
from ..errors import SolveError
from ..language.base import Formulation, build_primal
from ..language.subproblems import Subproblem
from .algorithms.qp import WarmStart
from .certificate import Certificate
from .duality.refusals import DECLARE
from .majorisation import WHAT_WORKS, majorised, node_values
from .probing import perturbed, restarts
from .record import BestBounds
from .routes.base import ConvexProblem, Settings, Solution
from .smooth_descent import SmoothObjective
from .smooth_models import has_smooth_loss
from .solve import solve

MOST_ROUNDS, TRIAL_ROUNDS = 1000, 20  # of a fit, and of one restart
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
    rounds = _RoundSolver(tree, structure, formulation.nonconvex, name, settings, warm_start)
    last = rounds.step(None)
    history, converged = [last.value], True
    for _ in range(MOST_ROUNDS - 1):
        changed = _updated_state(formulation, subproblem, last.at)
        if changed:
            subproblem.state_values |= changed
            tree = Tree(subproblem, build_primal(formulation, subproblem))
            rounds = replace(rounds, tree=tree, structure=tree.analysed())
            if subproblem.usage.exceeds_scope:  # the caller starts again on more rows
                break
            last = rounds.step(_carried(last.at, rounds.structure))
        elif not formulation.nonconvex:
            break
        else:
            lower = rounds.escape(last) if last.stationary else rounds.descend(last)
            if lower is None:
                break
            last = lower
        if changed or last.value != history[-1]:
            history.append(last.value)
    else:
        converged = False
    certificate = replace(last.certificate, local=True, history=tuple(history), converged=converged)
    return replace(last.solution, certificate=certificate, history=tuple(history))


@dataclass(frozen=True)
class _Round:
    """A convex problem's solution, and `at`, the same point in the user's problem.

    The certificate sets the user's objective there against the convex problem's bound.
    """

    solution: Solution
    at: Evaluation
    certificate: Certificate
    stationary: bool = False
    by_quasi_newton: bool = False

    @property
    def value(self) -> float:
        return self.certificate.primal

    def moved(self, at: Evaluation, certificate: Certificate) -> "_Round":
        evaluation = _carried(at, self.solution.evaluation.structure)
        return _Round(replace(self.solution, evaluation=evaluation), at, certificate)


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
            for near in perturbed(at, 1.0) if at and self.nonconvex else ():
                with suppress(SolveError):
                    return self._round_from(near)
            raise

    def descend(self, last: _Round) -> _Round:
        """A point is stationary if it meets the bound of the majoriser that touches there."""
        lower = self._by_quasi_newton(last, 0.0) if self._has_smooth_loss else None
        if lower:
            return lower
        new, tol = self.step(last.at), self.settings.tol
        certificate = self._certificate(last.at, new.solution)
        descent = last.value - new.value
        stalled = descent <= (0 if new.solution.certificate.ok else tol * abs(new.value))
        if violation(last.at) > max(tol, violation(new.at)) or not (certificate.ok or stalled):
            return new
        if descent >= 0 and new.certificate.dual <= new.value + OBJECTIVE_ROUNDING * abs(new.value):
            return replace(new, stationary=True)
        if last.by_quasi_newton:  # its multipliers are those of an earlier point
            last = new.moved(last.at, certificate)
        return replace(last, certificate=certificate, stationary=True)

    def _by_quasi_newton(self, last: _Round, margin: float) -> _Round | None:
        """The point that L-BFGS reaches, if it is lower by more than the margin."""
        if last.by_quasi_newton or not self._smooth:
            return None
        at = self._smooth.lowered(last.at)
        if not at.objective() < last.value - margin:
            return None
        return replace(last.moved(at, self._certificate(at, last.solution)), by_quasi_newton=True)

    @cached_property
    def _has_smooth_loss(self) -> bool:
        with self.tree.subproblem.usage.watch():
            return has_smooth_loss(self.structure)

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

        for near in restarts(last.at, is_lower):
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
            convex, advice = self.tree.analysed(majorised(self.structure, at)), WHAT_WORKS
        try:
            solution = solve(
                ConvexProblem(convex, self.settings, self.warm_start), self.name, advice
            )
        except SolveError as error:
            if at is None or not self.nonconvex or not has_smooth_loss(self.structure):
                raise
            raise SolveError(f"In one round of {self.name}: {error}{OVERFLOW}") from error
        end = _carried(solution.evaluation, self.structure)
        if not self.nonconvex:
            return _Round(solution, end, solution.certificate)
        whole = _Round(solution, end, self._certificate(end, solution))
        shorter = None if at is None else self._shortened(at, whole)
        if shorter is None:
            return whole
        return whole.moved(shorter, self._certificate(shorter, solution))

    def _shortened(self, start: Evaluation, whole: _Round) -> Evaluation | None:
        """A point on the way, if the whole step gains too little. A true majoriser's never does."""
        value = start.objective()
        promised = value - whole.solution.certificate.primal
        if (
            not promised > OBJECTIVE_ROUNDING * abs(value)
            or whole.value <= value - SUFFICIENT * promised
        ):
            return None
        if violation(start) > self.settings.tol:
            return None
        for share in 0.5 ** np.arange(1, MOST_HALVINGS):
            at = Evaluation(self.structure, _between(start.point, whole.at.point, share))
            if at.objective() <= value - SUFFICIENT * share * promised:
                return at
        return None

    def _certificate(self, at: Evaluation, solution: Solution) -> Certificate:
        convex, value = solution.certificate, at.objective()
        gap = BestBounds(at.structure, convex.tol, at).gap(value, convex.dual)
        infeasibility = max(convex.infeasibility, violation(at))
        return replace(convex, primal=value, gap=gap, infeasibility=infeasibility)


def first_majoriser(tree: Tree, name: str) -> Structure:
    """The majoriser at the solution of the starting problem, for `verify` and `dualize`."""
    start = _RoundSolver(tree, tree.analysed(), True, name, Settings(), WarmStart()).step(None)
    return tree.analysed(majorised(start.at.structure, start.at))


def _between(start: Point, end: Point, share: float) -> Point:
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
    formulation: Formulation, subproblem: Subproblem, at: Evaluation
) -> dict[str, np.ndarray]:
    """The new state, or nothing if it differs from the old one only within the solver's error."""
    if not formulation.defines("update_state"):
        return {}
    value = node_values(at)
    for variable in [*subproblem.variables, *at.structure.problem.variables()]:
        variable.save_value(value(variable))
    with subproblem.usage.watch():
        given = formulation.update_state(subproblem)
    name, state = type(formulation).__name__, subproblem.state_values
    if not isinstance(given, Mapping) or set(given) - set(state):
        raise ValueError(
            f"{name}.update_state must return a dict with names that its primal passed to "
            f"state(name, start): {', '.join(state) or 'there is none'}."
        )
    new = {key: np.array(each, dtype=float) for key, each in given.items()}
    for key, each in new.items():
        if each.shape != state[key].shape or not np.isfinite(each).all():
            raise SolveError(
                f"{name}.update_state must give {key!r} finite values of shape {state[key].shape}."
            )
    return {} if all(_has_settled(state[key], each) for key, each in new.items()) else new


def _has_settled(old: np.ndarray, new: np.ndarray) -> bool:
    """Compare each entry with its own size, so that a large entry cannot hide a small one."""
    noise = STATE_NOISE * min(1.0, np.abs(new).max(initial=0))
    return np.allclose(old, new, rtol=STATE_CHANGE, atol=noise)
