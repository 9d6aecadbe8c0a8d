"""The user's own problem at a point: the primal side of a certificate.

`Evaluation` computes the objective from the user's tree, not from the analysis, and `violation`
says how far the constraints are broken. Before a point is judged, `centred` moves its biases to
the middle of their optimal interval, and `with_repaired_slacks` makes its slack variables feasible.
"""

import math
from functools import cached_property
from itertools import product

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..cvxpy_internals import (
    AffAtom,
    Equality,
    Inequality,
    NonNeg,
    PerspectiveAtom,
    Power,
    Zero,
    multiply,
)
from ..geometry.kernels import Matrix, all_finite, dense, max_norm
from ..geometry.spaces import KernelSpace
from .affine import Point, Role, Unknown, Values, vec
from .blocks import unknowns_of
from .constraints import has_entries
from .losses import Box, Perspective
from .structure import Structure
from .trees import before_broadcast, with_constraints

ROUNDING = 1e-9  # by which an argument may lie outside its atom's domain
TINY = 1e-14  # what stands for a divisor of zero
STEP, DRAWS = 1e-3, 3  # the length and the number of the steps that find a constraint's scale


class Evaluation:
    """cvxpy computes every atom, except the products with a view's matrices.

    Those come from the point's outputs, and so from the user's own kernel or columns.
    """

    def __init__(self, structure: Structure, point: Point) -> None:
        self.structure, self.point = structure, structure.completed(point)
        self._known: dict[cp.Expression, Matrix] = {}

    def objective(self) -> float:
        with np.errstate(all="ignore"):
            return float(np.asarray(self.value(self.structure.problem.objective.expr)).item())

    def sides(self, constraint: cp.Constraint) -> list[np.ndarray]:
        return [dense(self.value(side)) for side in constraint.args]

    def sample(self) -> np.ndarray:
        """The objective and the sides of every constraint, in one array."""
        with np.errstate(all="ignore"):
            sides = [side for each in self.structure.constraints for side in self.sides(each)]
        return np.concatenate([self.objective(), *sides], axis=None)

    def as_written(self) -> "Evaluation":
        """The same point in the primal as the user wrote it, before any rewriting."""
        structure = self.structure
        if structure.written is None:
            return self
        values = {
            structure.reader.unknowns_of(x)[0]: vec(self.value(substitute))
            for x, substitute in structure.substitutes.items()
        }
        return Evaluation(structure.written, self.point.replaced(values)).as_written()

    def moved(self, direction: Values, step: float = 1.0) -> "Evaluation":
        """The same problem, at the point plus step * direction."""
        changes = {x: self.point.values[x] + step * each for x, each in direction.items()}
        return Evaluation(self.structure, self.point.replaced(changes))

    @cached_property
    def nearby(self) -> list["Evaluation"]:
        """A few points at random, whose outputs differ from these by about STEP."""
        rng = np.random.default_rng(0)
        moves: list[Values] = [{} for _ in range(DRAWS)]
        for x in (x for x in self.structure.unknowns if x in self.point.values):
            space = self.point.spaces.get(x)
            sizes = 1 if isinstance(space, KernelSpace) else column_sizes(x, self.structure)
            for move in moves:
                move[x] = rng.choice([-1, 1], x.size) * rng.uniform(0.5, 1.5, x.size) / sizes
                if isinstance(space, KernelSpace):
                    move[x] /= max_norm(space.outputs(move[x])) or 1
        return [self.moved(move, STEP) for move in moves]

    def kernel_weights(self) -> dict[Unknown, float]:
        """The mu of each unknown that has a term |w|^2 / mu."""
        links = [each.arguments for each in self.structure.blocks_of(Perspective)]
        return {w.part.unknown: max(mu.at(self.point).item(), 0.0) for w, mu in links}

    def value(self, node: cp.Expression) -> Matrix:
        """Of any node of the problem. Each is computed once."""
        if node not in self._known:
            self._known[node] = self._computed(node)
        return self._known[node]

    def _computed(self, node: cp.Expression) -> Matrix:
        shape, reader = node.shape, self.structure.reader
        if type(node) is cp.Constant:
            return node.value
        # A term that is switched off may have matrices that do not exist.
        if 0 in shape or (type(node) is multiply and any(map(_is_zero, node.args))):
            return np.zeros(shape)
        if node in reader.products:
            value = reader.products[node](self.point)
        elif isinstance(node, AffAtom):  # it has no domain to leave
            value = node.numeric(list(map(self.value, node.args)))
        elif isinstance(node, cp.Variable):
            value = np.concatenate([self._entries(x) for x in reader.unknowns_of(node)])
        else:
            found = with_constraints(node)
            if found:  # its constraints are checked separately
                return self.value(found[0])
            value = atom_value(node, list(map(self.value, node.args))) if node.args else node.value
        if getattr(value, "shape", None) == shape:
            return value
        return value if sparse.issparse(value) else np.asarray(value).reshape(shape, order="F")

    def _entries(self, unknown: Unknown) -> np.ndarray:
        if unknown not in self.point.values:
            return np.zeros(unknown.size)
        radial = unknown in self.structure.invariant
        if radial and isinstance(self.point.spaces[unknown], KernelSpace):
            return np.eye(1, unknown.size)[0] * self.point.norm(unknown)  # only |w| matters
        return self.point.plain(unknown)


def _is_zero(node: cp.Expression) -> bool:
    """Whether it is the scalar constant 0, perhaps repeated."""
    node = before_broadcast(node)
    return math.prod(node.shape) == 1 and node.is_constant() and not np.count_nonzero(node.value)


# --- One atom ---


def atom_value(atom: cp.Expression, values: list[Matrix]) -> Matrix:
    """The atom at these values of its arguments, or NaN outside its domain.

    Its own `numeric` is not always enough: that may be missing, or raise an error at the edge of
    the domain.
    """
    try:
        value = _numeric(atom, values)
        if all_finite(dense(value)):
            return value
        return _numeric(atom, [_without_rounding(dense(each)) for each in values])
    except (np.linalg.LinAlgError, cp.SolverError):
        return np.full(atom.shape, np.nan)


def _without_rounding(x: np.ndarray) -> np.ndarray:
    """A solver may leave x >= 0 at -1e-13, where a root or a logarithm is not defined."""
    return np.where((x < 0) & (x > -ROUNDING), 0.0, x)


def _positive(x: np.ndarray) -> np.ndarray:
    """A divisor that is zero but for rounding becomes tiny, and a negative one NaN."""
    return np.where(x > -ROUNDING, np.maximum(np.abs(x), TINY), np.nan)


def _numeric(atom: cp.Expression, values: list[Matrix]) -> Matrix:
    kind = type(atom)
    if isinstance(atom, Power) and atom.p_used in (0, 1):  # cvxpy takes these to be affine
        return np.power(values[0], float(atom.p_used))
    if kind is PerspectiveAtom:
        scale = _positive(values[0]).item()
        if not all_finite([scale, *map(np.sum, values)]):
            return np.nan
        scaled = {id(x): cp.Constant(v / scale) for x, v in zip(atom.f.variables(), values[1:])}
        return scale * atom.f.tree_copy(scaled).value
    if kind is cp.HuberPerspectiveAtom or (kind is cp.quad_over_lin and not values[1] > 0):
        return atom.numeric([values[0], _positive(values[1])])
    if kind is cp.MatrixFrac:
        x, P = map(dense, values)
        eigenvalues, axes = np.linalg.eigh((P + P.T) / 2)
        return np.sum((x.T @ axes) ** 2 / _positive(eigenvalues))
    if not hasattr(atom, "numeric"):
        return atom.copy([cp.Constant(value) for value in values]).value
    return atom.numeric(values)


# --- Feasibility ---


def violation(at: Evaluation, by_change: bool = True) -> float:
    """The largest violation / min(max(1, size of the sides), change per unit of output).

    An absolute tolerance is not enough. Beside a column of size 1e6, a weight of -1e-7 is no small
    violation of w >= 0. So a violation is also compared with what the constraint changes by when
    the unknowns move enough to change the outputs by 1, unless `by_change` is False.
    """
    with np.errstate(all="ignore"):
        found = [_violation(c, at, by_change) for c in at.structure.constraints if has_entries(c)]
    return np.inf if any(map(math.isnan, found)) else max(found, default=0.0)


def column_sizes(unknown: Unknown, structure: Structure) -> np.ndarray:
    """The largest coefficient of each entry in any term, and at least 1."""
    sizes = np.ones(unknown.size)
    parts = [part for t in structure.arguments() if t.size for part in t.parts_in(unknown)]
    matrices = [part.coefficient() for part in parts if part.rows is None]
    if unknown.space is not None and len(matrices) < len(parts):
        matrices.append(unknown.space.plain.matrix)
    for matrix in matrices:
        sizes = np.maximum(sizes, dense(abs(matrix).max(axis=0)).ravel())
    return sizes


def _violation(constraint: cp.Constraint, at: Evaluation, by_change: bool) -> float:
    sides = at.sides(constraint)
    elementwise = isinstance(constraint, Inequality | Equality)
    if elementwise:
        amount = abs(_excess(constraint, sides[0] - sides[1]))
        scale = np.maximum(1, np.minimum(*map(abs, sides)))
    else:
        amount = np.max(constraint.copy([cp.Constant(side) for side in sides]).violation())
        scale = max(1.0, *map(max_norm, sides))
    if by_change and np.any(amount > 0) and not _holds_eliminated_slack(constraint, at.structure):
        change = 0.0
        for moved in at.nearby:
            steps = [np.nan_to_num(a - b) for a, b in zip(moved.sides(constraint), sides)]
            found = abs(steps[0] - steps[1]) if elementwise else max(map(max_norm, steps))
            change = np.maximum(change, found / STEP)
        scale = np.minimum(scale, change)
    return float(np.max(np.where(amount == 0, 0, amount / scale)))


def _holds_eliminated_slack(constraint: cp.Constraint, structure: Structure) -> bool:
    """Such a slack was set so that its constraints hold, up to rounding."""
    slacks = {slack.variable for slack, _ in structure.slacks}
    return not slacks.isdisjoint(constraint.variables())


# --- Slack variables that were not eliminated ---


def with_repaired_slacks(at: Evaluation) -> Evaluation:
    """The same planes, with each slack moved as far as its constraints demand.

    A slack that is 1e-7 too small is feasible within any usual tolerance. But it hides C times that
    much of the loss, which can be a large share of a tiny objective.

    A constraint on a plane is always repaired. Any other is repaired only if that costs something,
    so a cap cannot lower a slack again. What is still violated counts as infeasibility.
    """
    structure = at.structure
    slacks = [x for x in structure.unknowns if x.role is Role.OTHER and x.variable is not None]
    if not slacks:
        return at
    planes = {x.variable for x in structure.unknowns if x.role is not Role.OTHER}
    constraints = [
        (constraint, set(constraint.variables()))
        for constraint in structure.constraints
        if isinstance(constraint, Inequality | Equality | NonNeg | Zero | cp.SOC)
        and has_entries(constraint)
    ]
    constraints.sort(key=lambda each: not each[1] & planes)
    with_planes = {x for _, variables in constraints if variables & planes for x in variables}
    constraints = [each for each in constraints if not _holds_eliminated_slack(each[0], structure)]
    slacks.sort(key=lambda x: -x.size)  # a row's own slack before a margin that all rows share
    for _ in slacks:  # moving one slack can break a constraint of another
        before = at
        for slack, (constraint, variables) in product(slacks, constraints):
            if slack.variable in variables:
                moved = _repaired(constraint, slack, at, slack.variable in with_planes)
                if moved and (variables & planes or moved.objective() > at.objective()):
                    at = moved
        if at is before:
            break
    return at


@np.errstate(all="ignore")
def _repaired(
    constraint: cp.Constraint, slack: Unknown, at: Evaluation, in_loss: bool
) -> Evaluation | None:
    """None if the constraint holds already, or if this slack cannot bring it nearer to holding.

    `in_loss` says that the slack shares a constraint with a plane, which kernel weights do not.
    """
    residual = _residual(constraint, at)
    excess = _excess(constraint, residual)
    if not excess.any():
        return None

    def change(step: np.ndarray) -> np.ndarray:
        return _residual(constraint, at.moved({slack: step})) - residual

    # If residual i is slopes[i] * slack[entries[i]] + the rest, two steps reveal both arrays. A
    # third step confirms that form.
    slopes = change(np.ones(slack.size))
    entries = np.rint(np.nan_to_num(change(np.arange(slack.size)) / slopes))
    entries = entries.clip(0, slack.size - 1).astype(int)
    trial = np.random.default_rng(0).uniform(1, 2, slack.size)
    needed = np.where((excess != 0) & (slopes != 0), -excess / slopes, 0)
    separate = np.isclose(change(trial), slopes * trial[entries], atol=0)
    up, down = np.zeros((2, slack.size))
    np.maximum.at(up, entries[separate], needed[separate])
    np.minimum.at(down, entries[separate], needed[separate])
    step = up + down
    # Rows that mix entries are met by one common step, if that moves all rows the same way.
    one_way = np.all(slopes <= 0) or np.all(slopes >= 0)
    if in_loss and one_way and not isinstance(constraint, Equality | Zero):
        mixed = np.where(separate, 0, needed)
        step += mixed[np.abs(mixed).argmax()]
    after = at.moved({slack: step})
    left = _excess(constraint, _residual(constraint, after))
    return after if abs(left).sum() < abs(excess).sum() else None


def _residual(constraint: cp.Constraint, at: Evaluation) -> np.ndarray:
    """The r with which the constraint reads r <= 0 or r == 0."""
    left, *right = at.sides(constraint)
    if isinstance(constraint, cp.SOC):
        lengths = np.linalg.norm(np.atleast_1d(right[0]), axis=constraint.axis)
        return np.ravel(lengths - left)
    residual = np.ravel(left - right[0] if right else left)
    return -residual if isinstance(constraint, NonNeg) else residual


def _excess(constraint: cp.Constraint, residual: np.ndarray) -> np.ndarray:
    """The residual where the constraint is broken, and 0 elsewhere."""
    return residual if isinstance(constraint, Equality | Zero) else np.maximum(residual, 0)


# --- Biases ---


def centred(structure: Structure, point: Point) -> Point:
    """Move the biases together, then each alone, to the middle of where the objective is flat.

    Without a free support vector the optimal bias is an interval, and a solver may return its end,
    where one class can be lost entirely. Every route takes its middle, so that all give one plane.
    Of an interval with only one end, it takes that end.

    A threshold with a linear cost, as in a one-class model, is moved to its exact optimum. So the
    share of the rows that lies beyond it keeps its limit, however loosely w was solved for.
    """
    if structure.unsupported:
        return point
    squared = {x for square in structure.squares for x in square.argument.unknowns}
    biases = [x for x in structure.unknowns if x.role is Role.BIAS]
    intercepts = biases + [radius.rho for radius in structure.radii]
    free = [b for b in intercepts if b not in squared]
    for moving in ([free] if len(free) > 1 else []) + [[b] for b in free]:
        step = _middle(structure, point, moving)
        if step:
            point = point.replaced({b: point.values[b] + step for b in moving})
    return point


def _middle(structure: Structure, point: Point, moving: list[Unknown]) -> float:
    """The common step of the `moving` biases, by an exact line search.

    Along that line the objective must be piecewise linear, and otherwise the step is 0. Its slope
    starts at `slope`, and rises by one of the `jumps` at each of the `kinks`.
    """
    slope = sum(
        float(each.multipliers @ each.argument.columns(moving).sum(axis=1))
        for each in structure.linear
    )
    is_threshold, kinks, jumps = slope != 0, [], []
    for block in structure.blocks:
        if unknowns_of(block).isdisjoint(moving):
            continue
        if not isinstance(block.loss, Box):
            return 0.0
        speed = block.argument.columns(moving).sum(axis=1)
        live = speed != 0
        low, high, curvature, epsilon = block.loss.table[:, live]
        if curvature.any() or not all_finite(high - low):
            return 0.0
        t, speed = block.argument.at(point)[live], speed[live]
        slope += np.minimum(low * speed, high * speed).sum()
        kinks += [(epsilon - t) / speed, (-epsilon - t) / speed]
        jumps += [high * np.abs(speed), -low * np.abs(speed)]
    if not kinks:
        return 0.0
    at, rise = np.concatenate(kinks), np.concatenate(jumps)
    order = np.argsort(at)
    edges = np.concatenate([[-np.inf], at[order], [np.inf]])
    slopes = slope + np.append(0, rise[order]).cumsum()  # between each two edges
    flat = np.flatnonzero(np.abs(slopes) <= 1e-11 * rise.sum())
    if not len(flat):
        turns = is_threshold and slopes[0] < 0 < slopes[-1]
        return float(edges[np.argmax(slopes > 0)]) if turns else 0.0
    ends = [end for end in (edges[flat[0]], edges[flat[-1] + 1]) if np.isfinite(end)]
    return float(sum(ends) / len(ends)) if ends else 0.0
