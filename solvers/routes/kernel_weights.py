"""The kernel-weights route: damped Newton steps in the weights mu, around any other route.

    minimise  J(mu) + (the weights' own terms),
    J(mu) = min over the planes of  sum_k c_k |w_k|^2 / mu_k + (their other terms)

J is convex, and the multipliers at fixed weights give its gradient and its Hessian. Minimising its
tangent over the weights gives the multipliers of their own terms, and so a bound on the whole.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.optimize import BFGS

from ...analysis.affine import (
    HALF,
    INFINITY,
    MINUS_ONE,
    ONE,
    ZERO,
    Affine,
    Coefficient,
    Part,
    Point,
    Unknown,
    Values,
    places_of,
    total_size,
    unstacked,
)
from ...analysis.blocks import Square, box_block
from ...analysis.kernel_weights import KernelLearning, kernel_learning
from ...analysis.losses import Box, Perspective
from ...analysis.reduction import Multipliers
from ...analysis.structure import Structure
from ...geometry.kernels import all_finite, max_norm
from ...geometry.spaces import combined
from .. import backends
from ..algorithms.qp import ignore
from ..backends import pose_primal
from ..bound import Bound, lower_bound
from ..problem import Attempt, ConvexProblem, Route
from .stack import Stack, output_map

MOST_STEPS, MOST_IDLE = 300, 12
ENTERING = 20  # kernels that are off and may be switched on in one step
FIRST_DAMPING, LEAST_DAMPING = 0.03, 1e-8
ROUNDING = 1e-9  # of the objective

Routes = Callable[[ConvexProblem], Iterable[Route]]
EXACT = 1e-10  # the relative gap of an inner solve, whose multipliers give the slopes in mu
FEASIBLE = 1e-7  # the infeasibility that those multipliers may have

# An interior-point method gives no exact zeros. Weights that sum to at most this share count as 0.
NOISE = 1e-8

# The most equations for an exact Hessian.
# With few kernels, quasi-Newton steps are quicker than a large factorisation.
LARGEST, LARGEST_FOR_FEW, FEW = 4000, 1200, 10
AT_BOUND, DAMPING = 1e-8, 1e-11


def invariant_form(structure: Structure) -> KernelLearning | None:
    """None unless there are kernel weights, and they meet the planes only in |w|^2 / mu."""
    form = kernel_learning(structure)
    return form if form and form.is_invariant else None


def kernel_weights_attempts(problem: ConvexProblem, routes: Routes) -> Iterator[Attempt]:
    """`routes` lists those for the problem at fixed weights."""
    form = invariant_form(problem.structure)
    if form is None:
        return
    history, target, last = list[float](), problem.settings.tol / 2, None
    for step, at, bounding, gap in _iterates(form, FixedWeights(form, problem, routes)):
        history.append(at.bound.value + step.cost)
        problem.settings.report(gap)
        last = _attempt(problem.structure, form, step, at, bounding, tuple(history))
        if gap <= target:
            yield last
            target, last = gap / 3, None
    if last is not None:
        yield last


def _iterates(
    form: KernelLearning, planes: FixedWeights
) -> Iterator[tuple[WeightIterate, PlanesOptimum, WeightIterate, float]]:
    """The weights, the planes, the step whose multipliers give the bound, and the gap."""
    weights, ones = WeightProblem(form), np.ones(len(form.weights))
    step = weights.minimise(-1e3 * ones, np.diag(1e3 * ones), 1e3)  # the nearest to ones
    at = planes.solve(step.mu) if step else None
    if step is None or at is None:
        return
    H, before, best, idle, damping = None, at, np.inf, 0, FIRST_DAMPING
    for _ in range(MOST_STEPS):
        value, scale = at.bound.value + step.cost, abs(at.bound.value) + abs(step.cost) or 1.0
        tangent = weights.minimise(-at.slopes, None, scale)
        gap = _gap(step, at, tangent) / (abs(value) or 1.0)
        yield step, at, tangent or step, gap

        exact = _hessian(form, at)
        if exact is not None and all_finite(exact):
            H = exact
        elif H is None:
            H = np.diag(at.slopes / np.maximum(at.mu, at.mu.mean() or 1.0))
        else:
            H = _bfgs_update(H, at.mu - before.mu, before.slopes - at.slopes)

        # Levenberg and Marquardt's method: damp the step more until the objective falls.
        total = at.mu.sum() or 1.0
        typical = at.slopes @ at.mu / total or at.slopes.max() or 1.0
        metric = np.abs(H.diagonal()) + np.maximum(at.slopes, typical) / total
        movable = _movable(at, tangent)  # any other kernel gets no gain, so its weight stays zero
        slopes, model = at.slopes * movable, H * np.outer(movable, movable)
        for _ in range(MOST_IDLE):
            damped = model + np.diag(damping * metric)
            new = weights.minimise(-slopes - damped @ at.mu, damped, scale)
            solved = planes.solve(new.mu) if new else None
            if new and solved and solved.bound.value + new.cost <= value + ROUNDING * scale:
                break
            damping = max(8 * damping, 1e-3)
        else:
            return
        move, gain = new.mu - at.mu, value - solved.bound.value - new.cost
        predicted = step.cost - new.cost + slopes @ move - move @ model @ move / 2
        if gain > 0.5 * predicted - ROUNDING * scale:
            damping = max(damping / 5, LEAST_DAMPING)
        elif gain < 0.2 * predicted:
            damping *= 3

        before, step, at = at, new, solved
        improved = gap < 0.9 * best or gain > ROUNDING * scale
        best, idle = min(best, gap), 0 if improved else idle + 1
        if idle == MOST_IDLE:
            return


def _gap(step: WeightIterate, at: PlanesOptimum, tangent: WeightIterate | None) -> float:
    """How far the minimum of the tangent lies below the objective."""
    if tangent is not None:
        return float(step.cost - tangent.cost + at.slopes @ (tangent.mu - at.mu))
    # The tangent is unbounded below, as under a penalty on the sum of the weights.
    excess = at.slopes + step.prices
    return float(max(excess.max(), 0) * at.mu.sum() + np.abs(excess) @ at.mu)


def _movable(at: PlanesOptimum, tangent: WeightIterate | None) -> np.ndarray:
    """The kernels that are on, those that the tangent would use, and the steepest others."""
    if tangent is None:
        return np.ones(len(at.mu), dtype=bool)
    movable = (at.mu > 0) | (tangent.mu > 0)
    off = np.flatnonzero(~movable)
    movable[off[np.argsort(-at.slopes[off])[:ENTERING]]] = True
    return movable


def _attempt(
    structure: Structure,
    form: KernelLearning,
    step: WeightIterate,
    at: PlanesOptimum,
    bounding: WeightIterate,
    history: tuple[float, ...],
) -> Attempt:
    """The point and the multipliers of the whole problem, from those of its two parts."""
    given = dict(zip(map(id, form.planes.blocks), at.bound.multipliers))
    given |= zip(map(id, form.of_weights.blocks), bounding.multipliers)
    # The multiplier of w cancels the part of its gradient that its ridge does not.
    shares = 2 * form.costs / at.divisors
    z = [-share * g for share, g in zip(shares, at.gradients)]
    for k, link in enumerate(form.links):
        if isinstance(link.loss, Perspective):
            given[id(link)] = [z[k], bounding.prices[k : k + 1]]
        else:
            given[id(link)] = [a / abs(x.part.scale.value) for a, x in zip(z, link.arguments)]
    multipliers = [given[id(block)] for block in structure.blocks]
    # The bound takes the tangents of the weights' own squares where their multipliers were found.
    point = structure.point(at.values | step.values)
    reference = structure.point(at.values | bounding.values)
    return Attempt(("fast", "kernel weights"), point, multipliers, reference, history)


# The problem in the planes at fixed kernel weights.
#
# There c |w|^2 / mu + ridge |w|^2 / 2 is |w|^2 / (2 rho), with rho = mu / (2c + ridge mu). Vectors
# that enter every term through the same sum of outputs become one, with the kernel sum(rho K).


@dataclass(frozen=True)
class PlanesOptimum:
    """The optimum at the weights `mu`, as a `bound`. `slopes` is minus its gradient in them.

    `gradients` has the gradient g of the other terms in each weighted w; in a view's w, only -|g|.
    `outputs` has, for each unknown of `structure` that stands for some w, their places and Phi g.
    """

    mu: np.ndarray
    divisors: np.ndarray  # 2c + ridge mu
    bound: Bound
    slopes: np.ndarray
    gradients: list[np.ndarray]
    outputs: dict[Unknown, tuple[list[int], np.ndarray]]
    structure: Structure
    point: Point
    values: Values  # of the unknowns of the whole problem


class FixedWeights:
    """Solves for the planes at any weights, each time from the last solution."""

    def __init__(self, form: KernelLearning, outer: ConvexProblem, routes: Routes) -> None:
        self.form, self.routes, self.warm_start = form, routes, outer.warm_start
        self.settings = replace(outer.settings, tol=EXACT, report=ignore, trial=True)
        self.groups = summed_together(form.planes, form.weighted)

    def solve(self, mu: np.ndarray) -> PlanesOptimum | None:
        """None if no route finds a solution, as when these kernels cannot meet a hard margin."""
        form = self.form
        divisors = 2 * form.costs + form.ridges * mu
        rho, inner = mu / divisors, []
        splits: list[Callable[[np.ndarray], Iterable[np.ndarray]]] = []
        for group in self.groups:
            first = form.weighted[group[0]]
            if first.space is None:  # a weighted bias, which is a group by itself
                inner.append(first)
                splits.append(partial(np.outer, np.sqrt(rho[group])))
                continue
            spaces = [form.planes.spaces[form.weighted[k]] for k in group]
            space, to_parts = combined(spaces, rho[group])
            inner.append(replace(first, size=space.size, space=space))
            splits.append(to_parts)
        roots = np.sqrt(rho) + 1e-100  # so that a bias which is switched off still has a gradient
        structure = self._structure(inner, roots)
        problem = ConvexProblem(structure, self.settings, self.warm_start)
        for attempt in (each for route in self.routes(problem) for each in route(problem)):
            point = attempt.point
            bound = lower_bound(structure, attempt.multipliers, attempt.reference or point)
            if np.isfinite(bound.value) and bound.infeasibility <= FEASIBLE:
                break
        else:
            return None
        values = {x: point.values[x] for x in structure.unknowns if x not in inner}
        outputs, gradients = {}, [np.zeros(0)] * len(mu)
        for group, unknown, split in zip(self.groups, inner, splits):
            members, columns = [form.weighted[k] for k in group], []
            values |= zip(members, split(point.values[unknown]))
            for k, w in zip(group, members):
                if w.space is None:
                    gradients[k] = bound.gradient.total(w) / roots[k]
                    columns.append(gradients[k] / roots[k])  # its columns are scaled too
                    continue
                by_row = bound.gradient.by_row.get(unknown, np.zeros(w.space.n_rows))
                g = w.space.pull(by_row)
                columns.append(w.space.outputs(g))
                gradients[k] = -np.sqrt([max(float(by_row @ columns[-1]), 0) + w.space.rounding(g)])
            outputs[unknown] = group, np.column_stack(columns)
        slopes = form.costs * [g @ g for g in gradients] / divisors**2
        return PlanesOptimum(
            mu, divisors, bound, slopes, gradients, outputs, structure, point, values
        )

    def _structure(self, inner: list[Unknown], roots: np.ndarray) -> Structure:
        """Each group becomes one unknown with a unit ridge. A weighted bias is rescaled to that."""
        planes, weighted = self.form.planes, set(self.form.weighted)
        firsts = {self.form.weighted[g[0]]: (x, roots[g[0]]) for g, x in zip(self.groups, inner)}

        def converted(argument: Affine) -> Affine:
            parts = []
            for part in argument.parts:
                if part.unknown not in weighted:
                    parts.append(part)
                elif part.unknown in firsts:
                    x, root = firsts[part.unknown]
                    scale = part.scale if x.space else part.scale * Coefficient(root)
                    parts.append(Part(scale, part.matrix, part.rows, x))
            return argument._replace(parts=tuple(parts))

        structure = planes.mapped(
            converted,
            unknowns=inner + [x for x in planes.unknowns if x not in weighted],
            invariant=(planes.invariant - weighted) | {x for x in inner if x.space},
        )
        ridges = [Square(HALF, Affine.of(x)) for x in inner]
        return replace(structure, squares=structure.squares + ridges)


def summed_together(planes: Structure, weighted: list[Unknown]) -> list[list[int]]:
    """The places of the weighted vectors, in groups that have equal coefficients in every term."""
    # A linear term is held as one term for each unknown, so only its numbers are compared.
    placed = [(_bytes(each.multipliers), each.argument) for each in planes.linear]
    arguments = replace(planes, linear=[]).arguments()
    uses: dict[Unknown, list[Hashable]] = {w: [] for w in weighted}
    for place, argument in [*placed, *enumerate(arguments)]:
        for scale, matrix, rows, x in argument.parts:
            if x in uses and rows is not None:
                key = place, _bytes(scale.value), matrix and _bytes(matrix.value)
                uses[x].append((*key, rows.index.tobytes()))
    groups: dict[Hashable, list[int]] = {}
    for k, w in enumerate(weighted):
        groups.setdefault(w if w.space is None else tuple(uses[w]), []).append(k)
    return list(groups.values())


def _bytes(value: np.ndarray | sparse.sparray | float) -> Hashable:
    """A key that is equal for equal numbers."""
    if not sparse.issparse(value):
        return np.shape(value), np.asarray(value, dtype=float).tobytes()
    rows = sparse.csr_array(value)
    return rows.shape, rows.indptr.tobytes(), rows.indices.tobytes(), rows.data.tobytes()


# The problem in the weights: a quadratic plus their own terms, under their own constraints.


@dataclass(frozen=True)
class WeightIterate:
    """`cost` is the value of the weights' own terms, and `prices` the multipliers of mu itself."""

    mu: np.ndarray
    cost: float
    values: Values
    multipliers: Multipliers
    prices: np.ndarray


class WeightProblem:
    """The problem is put into conic form once. Only its objective changes between steps."""

    def __init__(self, form: KernelLearning) -> None:
        own, count = form.of_weights, len(form.weights)
        self.unknowns = own.unknowns
        self.D = sparse.csr_array(np.vstack([mu.columns(own.unknowns) for mu in form.weights]))
        self.offsets = np.array([mu.offset.total for mu in form.weights])
        mu, variable = Unknown("mu", count), cp.Variable(count)
        parts = [
            Part(ONE, Coefficient(self.D[:, span]), None, x)
            for x, span in places_of(own.unknowns).items()
        ]
        defined = Affine(count, tuple(parts), Coefficient(self.offsets)).minus(Affine.of(mu))
        blocks = [
            box_block("inequality", Affine.of(mu).times(MINUS_ONE), ZERO, INFINITY),
            box_block("equality", defined, -INFINITY, INFINITY),
        ]
        whole = replace(own, unknowns=[*own.unknowns, mu], blocks=own.blocks + blocks)
        self.posed = pose_primal(whole, given={mu: variable})
        problem = self.posed.problem
        self.settings = backends.SETTINGS["clarabel"] | ({} if problem.is_qp() else backends.CONES)
        self.data, self.chain, self.inverse = problem.get_problem_data(
            cp.CLARABEL, ignore_dpp=True, solver_opts=dict(self.settings)
        )
        self.columns = self.data["param_prob"].var_id_to_col[variable.id] + np.arange(count)
        size = len(self.data["c"])
        self.P = sparse.csc_array(self.data.get("P", (size, size)), dtype=float)
        self.constant = float(self.inverse[-1]["offset"])

    def minimise(
        self, slope: np.ndarray, H: np.ndarray | None, scale: float
    ) -> WeightIterate | None:
        """With the added terms slope'mu + mu'H mu / 2. `scale` is the size of the objective."""
        c, P = self.data["c"].copy(), self.P
        c[self.columns] += slope
        if H is not None:
            i, j = np.nonzero(H)
            P = P + sparse.csc_array((H[i, j], (self.columns[i], self.columns[j])), shape=P.shape)
        data, problem = self.data | {"c": c / scale, "P": P / scale}, self.posed.problem
        answer = self.chain.solve_via_data(problem, data, False, False, self.settings)
        solution, x = self.chain.invert(answer, self.inverse), np.array(answer.x)
        if solution.status not in cp.settings.SOLUTION_PRESENT or not all_finite(x):
            return None
        problem.unpack(solution)
        *multipliers, _, (prices,) = ([scale * a for a in b] for b in self.posed.multipliers())
        cost = self.constant + float(self.data["c"] @ x + x @ (self.P @ x) / 2)
        found = self.posed.values()
        stacked = self._with_exact_zeros(np.concatenate([found[each] for each in self.unknowns]))
        mu = np.maximum(self.D @ stacked + self.offsets, 0)
        return WeightIterate(mu, cost, unstacked(stacked, self.unknowns), multipliers, prices)

    def _with_exact_zeros(self, x: np.ndarray) -> np.ndarray:
        """For the weights that are multiples of single entries of the user's variables."""
        mu = np.maximum(self.D @ x + self.offsets, 0)
        order = np.argsort(mu)
        small = order[np.cumsum(mu[order]) <= NOISE * mu.sum()]
        small = small[(np.diff(self.D.indptr)[small] == 1) & (self.offsets[small] == 0)]
        x[self.D.indices[self.D.indptr[small]]] = 0
        return x


# The Hessian of J.
#
# Stack the arguments t of the losses and the squares, with their multipliers a. A change of rho
# gives dt = -Q da + F dx - B drho, where x holds the unknowns without a kernel. Each multiplier
# that is not at a bound follows its argument, and the gradient in x stays zero. The Hessian in rho
# is -B' da / drho.


def _hessian(form: KernelLearning, at: PlanesOptimum) -> np.ndarray | None:
    """None if a loss has no known curvature, or if the equations are too many."""
    structure = at.structure
    if any(w not in structure.invariant or not structure.ridges[w] for w in structure.spaces):
        return None
    # The squares join the stack as bare arguments, since a graph's root has too many rows.
    stack = Stack(structure.blocks, [Square(HALF, s.argument) for s in structure.other_squares])
    c = _conjugate_curvatures(stack, at)
    if c is None:
        return None
    free = np.flatnonzero(np.isfinite(c))
    others = [x for x in structure.unknowns if x.space is None]
    size, width = len(free), total_size(others)
    if size + width > (LARGEST if len(at.mu) > FEW else LARGEST_FOR_FEW):
        return None
    Q, B = np.zeros((size, size)), np.zeros((size, len(at.mu)))
    for w, space in structure.spaces.items():
        own = output_map(stack, w).among(free)
        block = own.inner_products(own, space.gram)
        Q[np.ix_(own.places, own.places)] += block / structure.ridges[w]
        if w in at.outputs:
            group, outputs = at.outputs[w]
            B[np.ix_(own.places, np.array(group))] = own.times(outputs)
    for x, (group, g) in at.outputs.items():
        if x.space is None:
            B[:, group] = stack.columns([x])[free] @ g
    F = stack.columns(others)[free]
    Q.flat[:: size + 1] += DAMPING * (Q.diagonal().max(initial=0) or 1)
    ridges = structure.stacked_ridges(others)
    ridges += DAMPING / (Q.diagonal().max(initial=0) or 1)
    system = np.block([[Q, -F, B], [F.T, np.diag(ridges), np.zeros((width, len(at.mu)))]])
    # A square t'Wt has the equation da = 2W dt, and any other term c da = dt.
    for square, span in zip(structure.other_squares, stack.spans[len(structure.blocks) :]):
        rows = slice(*np.searchsorted(free, [span.start, span.stop]))
        if square.matrix is not None:
            system[rows] = square.matrix.value @ system[rows]
        system[rows] *= np.reshape(2 * square.weight.value, (-1, 1))
    system[np.arange(size), np.arange(size)] += c[free]
    left, right = np.hsplit(system, [size + width])
    H = B.T @ np.linalg.solve(left, right)[:size]
    rates = 2 * form.costs / at.divisors**2  # of rho
    H = H * np.outer(rates, rates) + np.diag(2 * form.ridges * at.slopes / at.divisors)
    return (H + H.T) / 2


def _bfgs_update(H: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Powell's damped BFGS update, for a `change` of the gradient over a `step`."""
    if not change.any():  # of which SciPy would warn
        return H
    bfgs = BFGS("damp_update", init_scale=H)
    bfgs.initialize(len(H), "hess")
    bfgs.update(step, change)
    return bfgs.get_matrix()


def _conjugate_curvatures(stack: Stack, at: PlanesOptimum) -> np.ndarray | None:
    """For each multiplier. It is infinite for one that stays at a bound or a kink."""
    found = np.ones(stack.size)
    for block, span, (a, *_) in zip(stack.blocks, stack.spans, at.bound.multipliers):
        if isinstance(block.loss, Box):
            low, high, curvature, epsilon = block.loss.table
            near = AT_BOUND * max_norm(a)
            is_free = (a > low + near) & (a < high - near) & ((epsilon == 0) | (np.abs(a) > near))
            found[span] = np.where(is_free, curvature, np.inf)
        elif block.loss.is_smooth:
            second = block.loss.second(block.argument.at(at.point))
            found[span] = 1 / np.where(second > AT_BOUND * second.max(), second, 0)
        else:
            return None
    return found
