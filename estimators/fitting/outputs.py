"""Test by symmetries that a primal's loss sees the outputs f = X w + b that its rule predicts with.

The primal is called on probe rows, which are made so that chosen vectors w give chosen outputs.
Each term is a function of affine arguments, and the tests watch the entries of those arguments.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...analysis.describing import describe
from ...cvxpy_internals import AffAtom, Equality, Inequality, QuadForm
from ...geometry.graphs import Graph, laplacian
from ...geometry.kernels import Kernel, dense
from ...geometry.maps import linear_space
from ...geometry.views import Geometry
from ...language.base import Formulation
from ...language.families import TwinFormulation, TwinRegressionFormulation, task_of
from ...language.parameters import PAPER_GRID, grids
from ...language.partition import Partition
from .cache import Cache, key_of

ROWS, COLUMNS, VIEWS, LARGEST = 12, 8, 4, 2**22  # of a probe; rows by class, and entries at most
JITTER, TOLERANCE = 1e-5, 1e-3  # the first keeps the Gram matrices of a probe invertible
UNITS = 1, 30, -30, 1 / 30  # of the columns of a probe, in the order in which they are tried
PATTERNS = ("zero", "one", "tag", "own", "other", "label")  # the outputs that a probe can plant
ADVICE = {
    "regression": " To transform y, wrap the Regressor in a TransformedTargetRegressor.",
    "novelty detection": " A row is normal where X w + b >= 0, so a paper's rho is written as -b.",
}
OTHER_ROWS = "multiplies w by other rows than the training rows, such as shifted ones"
OPEN_BIAS = """leaves b open, since it sees only differences of outputs (to set b after solving,
call `data.state("y", data.y.value)` in the primal, and let the rule return
`planes[0].f[0] + np.median(planes[0]["y"] - planes[0].f_A[0])`)"""
_verdicts: WeakKeyDictionary[type, Cache] = WeakKeyDictionary()
Output = tuple[int, int]  # a plane and a view
# Whether a fault is certain, the words that complete "The primal ...", and the entries at fault.
Findings = Iterator[tuple[Any, str, np.ndarray]]


class Terms:
    """A primal on probe rows, as one vector with the entries of all its affine arguments."""

    def __init__(self, problem: cp.Problem, planes: list, directions: list[dict]) -> None:
        self.problem, self.planes, self.directions = problem, planes, directions
        self.variables = {x.id: x for x in problem.variables()}
        own = {x.id for plane in planes for x in (*plane.vectors, *plane.biases)}
        self.further = {i: self.variables[i] for i in sorted(self.variables.keys() - own)}
        # `_add` appends the constraints that atoms imply.
        self.constraints = problem.constraints + [c for x in problem.variables() for c in x.domain]
        self.parts: list[tuple[Any, cp.Expression]] = []
        self.definitions = []
        self._add(problem.objective.expr, None)
        for each in self.constraints:
            for argument in [each.expr] if isinstance(each, Equality | Inequality) else each.args:
                self._add(argument, each)
            free = [x for x in each.variables() if x.id in self.further]
            for x in [x for x in free if isinstance(each, Equality) and x.size == each.size][:1]:
                self.definitions.append((self.further.pop(x.id), each.expr))
        self.offsets = self.at({})
        sizes = [np.size(dense(part.value)) for _, part in self.parts]  # cvxpy's may be wrong
        self.owner = np.repeat(np.arange(len(sizes)), sizes)

    def _add(self, expression: cp.Expression, term: Any) -> None:
        """List the affine part, in which curved atoms are zero, and then each atom's arguments."""

        def affine(node: Any) -> cp.Expression:
            if node.is_affine():
                return node
            arguments = node.args
            if isinstance(node, AffAtom) and node.is_atom_affine():
                return node.copy([affine(argument) for argument in arguments])
            if isinstance(arguments[0], cp.Constraint):  # an indicator
                implied, arguments = arguments, []
            elif isinstance(arguments[0], cp.Problem):  # a partial optimum
                implied, arguments = arguments[0].constraints, arguments[0].objective.args
            else:
                implied = node.domain
            self.constraints.extend(implied)
            if isinstance(node, QuadForm) and arguments[1].is_constant():
                values, vectors = np.linalg.eigh(dense(arguments[1].value))
                arguments = [vectors * np.sqrt(abs(values)) @ vectors.T @ cp.vec(node.args[0], "F")]
            for argument in arguments:
                self._add(argument, node if term is None else term)
            return cp.Constant(np.zeros(node.shape))

        self.parts.append((term, affine(expression)))

    def at(self, w: dict[Output, Any], b: Output | None = None, further: Any = None) -> np.ndarray:
        """The entries at these w, b = 1 and further values. The rest is 0, or as it is defined."""
        for i, x in self.variables.items():
            x.save_value(np.zeros(x.shape) + (further or {}).get(i, 0))
        for c, (vectors, biases) in enumerate(self.planes):
            for k, x in enumerate(vectors):  # a twin's vector ends in its b
                value = np.zeros(x.size - (not biases)) + w.get((c, k), 0)
                x.save_value(value if biases else np.append(value, b == (c, k)))
            for k, x in enumerate(biases):
                x.save_value(np.array(float(b == (c, k))))
        for x, residual in self.definitions * 2:  # one may be defined by a later one
            start, before = x.value, np.reshape(residual.value, x.shape)
            x.save_value(start + 1)
            slope = np.reshape(residual.value, x.shape) - before
            x.save_value(start - before / np.where(slope, slope, np.inf))
        return np.concatenate([np.ravel(dense(part.value)) for _, part in self.parts])

    def change(self, pattern: str, output: Output, b: Output | None = None) -> np.ndarray:
        """The change when w gives this output a pattern, and b falls to -1."""
        before = self.offsets if b is None else self.at({}, b)
        return self.at({output: self.directions[output[1]][pattern]}) - before

    def step(self, place: int, j: int) -> np.ndarray:
        """The change when entry j of the further variable at this place rises to 1."""
        x = list(self.further.values())[place]
        return self.at({}, further={x.id: np.eye(1, x.size, j).reshape(x.shape)}) - self.offsets

    def cost(self, pattern: str, view: int, size: float) -> tuple[float, float]:
        """The objective, alone and with violations, at a pattern, which plane 2 negates."""
        w = size * self.directions[view][pattern]
        further = {  # one might be a denominator, or a matrix that is inverted
            i: 0.01 * (1 + np.eye(*x.shape) if x.ndim == 2 else 1) for i, x in self.further.items()
        }
        self.at({(0, view): w, (1, view): -w}, further=further)
        checked = [c for c in self.constraints if isinstance(c, Equality | Inequality | cp.SOC)]
        objective = self.problem.objective.value
        return objective, objective + 1e3 * sum(np.abs(c.residual).sum() for c in checked)


class Probe:
    """Calls a primal on made-up rows, with the roles and the row data of some real `rows`."""

    def __init__(
        self, model: Any, primal: Any, unit: float, index: int, rows: Partition, widths: list
    ) -> None:
        self.model, self.primal, self.index, self.rows = model, primal, index, rows
        self.widths, self.task, self._built = widths, task_of(model), cache(self._build)
        self.is_twin, self.is_novelty = isinstance(model, TwinFormulation), "novelty" in self.task
        self.is_additive, self.unit = getattr(model, "additive", False), unit
        rng, n = np.random.default_rng(0), len(rows.places)
        own, other, self.y = 1.0 * rows.sides[0], 1.0 * rows.sides[:2][-1], rng.uniform(1, 3, n)
        label = {"classification": own - other, "regression": self.y}.get(self.task, own)
        self.patterns = np.column_stack([np.zeros(n), np.ones((n, 2)), own, other, label])
        self.patterns += JITTER * rng.uniform(-1, 1, self.patterns.shape)
        self.patterns[:, 2] = self.patterns[:, 1] * (1 + np.arange(n) / n)

    def terms(self, pattern: str = "label", variant: str = "plain") -> Terms:
        """The primal on rows that can plant this pattern. A narrow view holds a few at a time."""
        width = min(*self.widths, len(PATTERNS))
        first = PATTERNS.index(pattern) // width * width
        return self._built(PATTERNS[first : first + width], variant)

    def _build(self, names: tuple[str, ...], variant: str) -> Terms:
        """A variant has "other rows" or "negated" ones, or its classes or targets "flipped"."""
        rng, n = np.random.default_rng(1), len(self.y)
        everywhere, spaces, directions = np.ones(n, dtype=bool), [], []
        for width in self.widths:
            axes = np.linalg.qr(rng.normal(size=(width, len(names))))[0]
            X, noise = rng.normal(size=(2, n, width)) / np.sqrt(8 * width)
            X += (self.patterns[:, np.isin(PATTERNS, names)] - X @ axes) @ axes.T
            kept = axes[:, np.isin(names, ("zero", "one"))]
            X += (variant == "other rows") * (noise - noise @ kept @ kept.T)
            X *= -self.unit if "negated" in variant else self.unit
            spaces.append(linear_space(Kernel("linear"), X, everywhere))
            generic = rng.normal(size=width) / self.unit
            directions.append(dict(zip(names, axes.T / self.unit), generic=generic))
        path = Graph(lambda: laplacian(sparse.eye_array(n, k=1) + sparse.eye_array(n, k=-1)))
        geometry = Geometry.of(spaces, [path] * len(spaces), self.rows.geometry.sources)
        rows = replace(self.rows, geometry=geometry, places=np.arange(n), weights=np.ones(n))
        rows = replace(rows, present=(everywhere,) * len(spaces), targets=self.y)
        if "flipped" in variant:
            rows = replace(rows, sides=(*rows.sides[1::-1], *rows.sides[2:]), targets=4 - self.y)
        subproblem = self.model.subproblems(rows)[self.index]
        problem = self.primal(self.model.bound_to(subproblem, self.index), subproblem)
        return Terms(problem, subproblem.planes, directions)


def _among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Entries are matched by value, since their order may follow the rows or the labels."""
    others, margin = np.sort(others[np.isfinite(others)]), 1e-8 * np.abs(values)
    return others.searchsorted(values - margin) < others.searchsorted(values + margin, "right")


def _cancels(slopes: Any) -> np.ndarray:
    return np.abs(np.sum(slopes, axis=0)) <= TOLERANCE * np.abs(slopes).sum(axis=0)


class Response:
    """How each entry responds to one output: to its w in each pattern, and to its b."""

    def __init__(self, probe: Probe, output: Output) -> None:
        self.probe, self.output, self.terms = probe, output, probe.terms()
        self.b, self.offsets = (output[0], 0) if probe.is_additive else output, self.terms.offsets
        generic = self.terms.change("generic", output)
        changes = [probe.terms(name).change(name, output) for name in PATTERNS]
        changes.append(self.terms.at({}, self.b) - self.offsets)
        sizes, owner = np.abs([*changes, generic]).max(axis=0), self.terms.owner
        typical = np.bincount(owner, np.nan_to_num(sizes))[owner] / np.bincount(owner)[owner]
        self.small = TOLERANCE * np.maximum(sizes, typical / 10) + 1e-12
        rounded = np.where(np.abs(changes) > self.small, changes, 0)
        _, self.slope, _, *sides, self.label, self.bias = rounded
        self.sides, self.tag = np.array(sides) != 0, changes[2] / changes[1]  # a tag names a row
        elsewhere = probe.terms(variant="other rows").change("generic", output)
        self.has_rows = ~_among(generic, elsewhere) & (np.abs(generic) > 1e-12)
        self.is_cost = np.array([term is None for term, _ in self.terms.parts])[owner]
        self.holds = self.has_rows & (self.slope != 0) & ~self.is_cost
        self.is_loss = self.has_rows & self.sides.any(axis=0)
        if not probe.is_twin and not probe.is_novelty:  # a loss is what follows the labels
            flipped = probe.terms(variant="flipped")
            elsewhere = flipped.change("generic", output) + flipped.offsets
            self.is_loss = self.has_rows & ~_among(generic + self.offsets, elsewhere)

    def shifts(self, move: Callable[[Terms], np.ndarray], variant: str) -> np.ndarray:
        """For each entry, its row's tag, with the sign in which a move shifts the output."""
        one, tag = (self.probe.terms(p, variant).change(p, self.output) for p in ("one", "tag"))
        return np.sign(move(self.probe.terms(variant=variant)).round(9) * one) * tag / one

    def leaks(self, pattern: str, b: Output | None = None) -> np.ndarray:
        """The entries that change in a move that keeps the outputs, but for ridges and margins."""
        variants = [self.probe.terms(pattern, each) for each in ("plain", "other rows", "flipped")]
        leak, other_leak, flipped_leak = (t.change(pattern, self.output, b) for t in variants)
        f, other_f, flipped_f = (t.change("generic", self.output) for t in variants)
        found = np.abs(leak) > self.small
        if f.shape == other_f.shape:  # a root of a Gram matrix may hold a ridge, which has no rows
            sums = [f * f, f * leak - other_f * other_leak, f * f - other_f**2]
            size, moved, varied = np.abs([np.bincount(self.terms.owner, each) for each in sums])
            found &= ~((moved < 10 * JITTER * varied) & (1e-9 * size < varied))[self.terms.owner]
        if f.shape == flipped_f.shape and not self.probe.is_novelty:  # y f may have a margin in w
            is_signed = len(set((f + flipped_f)[found & self.is_loss].round(6))) == 1
            found &= ~(is_signed & self.is_loss & (np.abs(leak - flipped_leak) < self.small))
        return found


def _moves(r: Response, has_rows: np.ndarray) -> Findings:
    """A move of w and b that keeps every output must keep every loss."""
    has_bias, has_level, width = r.bias != 0, r.offsets != 0, r.probe.widths[r.output[1]]
    wrong_rows = r.has_rows & r.leaks("zero")
    wrong_bias = (r.has_rows | has_rows & has_bias) & r.leaks("one", r.b)
    wrong_bias &= (has_bias & (has_rows | has_level | r.is_cost)).any()  # or else b ends at 0
    faulty = (wrong_rows | wrong_bias) & (r.is_loss | has_bias) & ~(r.is_cost & r.probe.is_novelty)
    # Beside a right loss on the same class, such a term may be a penalty or hold virtual rows.
    is_fitted = (r.sides & r.is_loss & ~faulty & (r.slope != 0)).any(axis=1)
    is_alone = r.sides[~is_fitted].any(axis=0) | ~is_fitted.any() | ~r.has_rows
    certain = faulty & is_alone & ~r.is_cost
    faulty = certain if certain.any() else faulty & (is_alone | has_bias | has_level & ~r.is_cost)
    for first in np.flatnonzero(faulty)[:1]:
        text = f"uses the outputs X w + ({r.bias[first] / r.slope[first] + 0:.3g}) b"
        if not r.has_rows[first]:
            text = "shares the bias b with the rows of another view or plane"
        elif wrong_rows[first] or not r.slope[first]:
            text = OTHER_ROWS
        elif len(set(r.bias[r.holds])) == 1 < len(set(np.sign(r.slope[r.holds]))):
            text = "multiplies X w by y, but not b"
        # A loss on some of the columns is right, if the other entries of w end at zero.
        ends = [r.terms.at({r.output: np.eye(1, width, j)[0]}) for j in (0, width // 2, width - 1)]
        yield (
            certain.any() and len({(e != r.offsets)[faulty].any() for e in ends}) < 2,
            text,
            faulty,
        )


def _further_variables(r: Response) -> Findings:
    """One that several rows share must be a margin or a slack, and not a part of the outputs."""
    losses = r.holds & r.is_loss if (r.holds & r.is_loss).any() else r.holds
    losses = losses & (r.sides[0] if r.probe.is_twin else r.sides.any(axis=0))
    effects, tags = [0 * r.bias], r.tag.round(6)
    for place, x in enumerate(list(r.terms.further.values())[:64]):
        text = f"adds {x.name()}, a {'bias ' * (x.size == 1)}variable of its own, to the outputs"
        for move in (partial(Terms.step, place=place, j=j) for j in {0, 1 % x.size, x.size - 1}):
            effects.append(move(r.terms))
            touched = losses & (np.abs(effects[-1]) > 1e-9)
            n_rows = len(set(tags[touched]))
            if n_rows < 2:
                continue
            shifts = r.shifts(move, "plain")[touched]
            if r.probe.task == "classification" and not r.probe.is_twin:
                flipped = r.shifts(move, "flipped")  # a margin turns with the label
                if not _among(-shifts, flipped).all():
                    yield _among(shifts, flipped).all(), text, touched
            # The width of a tube moves a row both ways. The slacks of SVM+ are bounded row by row.
            elif n_rows > np.count_nonzero(effects[-1][~r.has_rows]):
                is_everywhere = touched[losses & np.isin(tags, tags[touched])].all()
                if is_everywhere and not _among(-shifts, shifts).any():
                    yield True, text, touched
    steps = np.nan_to_num(effects).T
    if r.bias.any() and np.allclose(steps @ np.linalg.lstsq(steps, r.bias)[0], r.bias):
        yield True, "leaves b open, since further variables can undo its changes", losses


def _determined(r: Response, has_rows: np.ndarray) -> Findings:
    """What the rule reads, the primal must determine."""
    w = r.terms.planes[r.output[0]].vectors[r.output[1]]
    if not (has_rows if r.probe.is_additive else r.has_rows).any():
        yield w.id not in r.terms.variables, f"never multiplies {w.name()} by the rows", r.has_rows
    elif r.is_loss.any() and not (r.has_rows & (r.slope != 0) & (r.is_loss | (r.bias != 0))).any():
        yield True, OTHER_ROWS if r.bias[r.is_loss].any() else OPEN_BIAS, r.is_loss
    elif r.probe.is_twin and not (r.has_rows & r.sides[0]).any():
        yield False, "never uses the rows A of a plane's own class", r.is_loss


def _views(plane: list[Response], probe: Probe) -> Findings:
    """A loss takes the sum of the views, or each view has a loss or is tied to one that has."""
    slopes = np.array([r.slope * r.holds for r in plane])
    held = (slopes != 0) & np.any([r.is_loss for r in plane], axis=0)
    alone, used = held & (held.sum(axis=0) == 1), slopes[held.any(axis=1)]
    is_sum = held.any(axis=0) & np.isclose(used, used[:1], TOLERANCE).all(axis=0)
    mixed = (held.sum(axis=0) > 1) & held[~alone.any(axis=1)].any(axis=0)
    mixed = held.any(axis=0) if probe.is_additive else mixed & ~(_cancels(slopes) & alone.any())
    seen = {frozenset(r.tag[mask].round(4)) for r, mask in zip(plane, alone) if mask.any()}
    if mixed.any() and (probe.is_twin or is_sum.sum() < 0.6 * probe.rows.labelled.sum()):
        shares = np.abs(slopes[:, mixed]) / np.abs(slopes[:, mixed]).sum(axis=0)
        is_steady = np.ptp(shares, axis=1).max() < TOLERANCE or probe.is_additive
        text = "combines its views otherwise than the rule does"
        if probe.is_twin and probe.is_additive:
            text = "is an additive twin, whose views no default rule adds up"
        yield is_steady, text, mixed
    elif len(seen) > 1 and not probe.is_twin:
        yield False, "uses its views differently for different rows", alone.any(axis=0)


def _sides(r: Response, responses: list[Response]) -> Findings:
    """Outputs that the rule reads as right must cost less than they do with the labels flipped."""
    probe, view, is_joint = r.probe, r.output[1], len(r.terms.planes) > 1
    pattern, variants = "label", [["plain"], ["negated" if probe.is_novelty else "flipped"]]
    if probe.is_twin:  # the other class may lie on either side
        pattern, variants = "other", [["plain", "negated"], ["flipped", "flipped, negated"]]
    (right_objective, right), (wrong_objective, wrong) = (
        np.min(
            [[probe.terms(pattern, v).cost(pattern, view, a) for a in (1, 3)] for v in each], 0
        ).T
        for each in variants
    )
    is_equal = (np.abs(right - wrong) <= 1e-12 * np.abs(right)).all() and np.isfinite(right).all()
    if is_joint and r.is_loss.any() if is_equal else (right > wrong).all():
        # Against an objective that is right, a constraint may be a cap on the margins.
        certain = is_equal or probe.is_twin or not (right_objective < wrong_objective).all()
        yield (
            certain,
            "pushes the rows to the wrong sides, as a loss on -f does",
            r.is_loss & r.holds,
        )
    # The level of an entry a f + c is the output -c / a, at which it is zero.
    losses = r.is_loss & r.holds & (np.sum([each.holds for each in responses], axis=0) == 1)
    own, other = (-(r.offsets / r.slope)[losses & side] for side in r.sides)
    if probe.is_novelty:
        is_wrong = is_equal or own.all()
    elif probe.is_twin:
        is_wrong = (own > 0).all() or (own < 0).all()
    else:
        is_apart = own.max(initial=0) > 0 > other.min(initial=0)
        is_wrong = other.size and (own.any() or other.any()) and not is_apart and not is_joint
    if own.size and is_wrong:
        yield False, "draws its outputs to other levels than the rule expects", losses


def _scales(p: Response, q: Response) -> Findings:
    """The largest output wins, so a joint model must measure its planes alike."""
    is_off = np.abs(p.offsets + (p.slope + p.label + q.slope - q.label) / 2) > p.small + q.small
    units = [np.abs(r.offsets / r.slope)[r.holds & r.is_loss] for r in (p, q)]
    units = units if np.hstack(units).any() else [np.abs(r.slope[r.holds]) for r in (p, q)]
    low, high = sorted(each.max(initial=0) for each in units)
    is_uneven = p.holds & p.is_loss & (p.slope * q.slope < 0) & ~_cancels([p.slope, q.slope])
    at_indicators = is_off & (p.holds | q.holds) & (p.sides | q.sides).any(axis=0)
    if at_indicators.any() and (is_uneven.any() or 0 < low < 0.99 * high):
        yield False, "gives its planes different scales or targets", p.holds


def _is_least_at_targets(r: Response) -> bool:
    """A square that is multiplied out has no residuals, but a shift of f = y must raise it."""
    terms, axes, costs = r.terms, r.terms.directions[r.output[1]], []
    for shift in (-1, 0, 1):  # b makes the shift if it can, since a penalty on w might object
        terms.at({r.output: axes["label"] + shift * axes["one"] * (not r.bias.any())})
        for b in terms.planes[r.b[0]].biases[r.b[1] :][:1]:
            b.save_value(np.array(float(shift)))
        costs.append(terms.problem.objective.value)
    below, middle, above = costs
    return abs(above - below) < TOLERANCE * (above + below - 2 * middle)


def _targets(r: Response, plane: list[Response]) -> Findings:
    """Each row needs a level at or below its y, and one at or above it. A twin plane needs one."""
    probe, views = r.probe, [r] if r.probe.is_additive else plane
    slopes, is_twin = [v.slope for v in views], isinstance(probe.model, TwinRegressionFormulation)
    losses = r.is_loss & r.holds & ~_cancels(slopes)
    gaps = (-(r.offsets + sum(v.label for v in views)) / sum(slopes))[losses]
    rows = np.rint((r.tag[losses] - 1) * len(probe.y)).astype(int) % len(probe.y)
    signs = [(1, -1)[probe.index]] if is_twin else [1, -1]
    right = set.intersection(*(set(rows[sign * gaps < TOLERANCE]) for sign in signs))
    if not any((v.is_loss & ~v.is_cost).any() for v in plane):
        if not (r.is_loss.any() and min(probe.widths) >= len(PATTERNS) and _is_least_at_targets(r)):
            yield False, "has no loss on the residuals y - f", r.is_loss
    elif len(right) < len(set(rows)) / 2:
        y, levels = probe.y[rows], np.bincount(rows, gaps)[rows] / np.bincount(rows)[rows]
        factor, shift = np.polyfit(y, y + levels, 1).round(4) + 0
        is_linear = np.allclose(factor * y + shift, y + levels, atol=TOLERANCE)
        text = f"{factor:.3g} y {shift:+.3g}" if is_linear else "other values than y"
        certain = is_linear and (factor < 0 or (factor != 1 and not is_twin))
        yield certain, f"fits its outputs to {text}", losses


def findings(probe: Probe) -> dict[tuple, tuple[bool, str]]:
    """The gravest finding of each test, for each view of the first two planes."""
    terms, views, tests = probe.terms(), range(len(probe.widths)), {}
    planes = [[Response(probe, (c, k)) for k in views] for c in range(len(terms.planes))[:2]]
    responses = [r for plane in planes for r in plane]
    has_rows = np.any([r.has_rows for r in responses], axis=0)
    for r in responses if probe.is_twin or probe.is_novelty else ():  # a consensus is no loss
        r.is_loss &= ~(r.holds & _cancels([each.slope for each in responses]))
    for r, plane in ((r, planes[r.output[0]]) for r in responses):
        tests["moves", r.output] = list(_moves(r, has_rows))
        tests["variables", r.output] = list(_further_variables(r))
        tests["determined", r.output] = list(_determined(r, has_rows))
        tests["views", r.output] = list(_views(plane, probe)) if r is plane[0] else []
        planted = _targets(r, plane) if probe.task == "regression" else _sides(r, responses)
        can_plant = not (tests["moves", r.output] or tests["determined", r.output])
        tests["levels", r.output] = list(planted) if can_plant else []
    tests["scales", (0, 0)] = list(_scales(planes[0][0], planes[1][0])) if planes[1:] else []
    found = {}
    for key in filter(tests.get, tests):
        certain, text, entries = max(tests[key], key=lambda each: bool(each[0]))
        for term, _ in (terms.parts[i] for i in terms.owner[entries][:1]):
            text += ", in a linear cost" if term is None else f", in {describe(term)}"
        found[key] = bool(certain), text.replace("\n", " ")
    return found


def _probed(model: Any, index: int, real: Partition) -> list[tuple[bool, str]]:
    """Try a small probe, and then the real sizes, on which a primal's constants may depend."""
    roles = [np.flatnonzero(mask) for mask in (*real.sides, real.rest, real.unlabelled)]
    few = np.concatenate([np.resize(r, ROWS + k % 2) for k, r in enumerate(roles) if r.size])
    author: Any = next(cls for cls in type(model).__mro__ if "decision_rule" in vars(cls))
    is_inherited = getattr(author, "primal", Formulation.primal) is not Formulation.primal
    sizes = [space.size for space in real.geometry.spaces]
    widths = [COLUMNS] * min(len(sizes), VIEWS), [COLUMNS] * len(sizes), sizes
    for columns, rows in product(widths, (real.taken(few), real)):
        try:
            if len(rows.places) * max(columns) > LARGEST:
                raise MemoryError("the real sizes are too large for a probe")
            probe = partial(Probe, model, index=index, rows=rows, widths=columns)
            for unit in UNITS:  # weights that come from a threshold on X may vanish in some
                found = findings(probe(type(model).primal, unit))
                if not any(text.startswith("never multiplies") for _, text in found.values()):
                    break
            # An inherited rule makes up for what the primal that it was written for does.
            excused = findings(probe(author.primal, unit)) if is_inherited else {}
        except Exception as error:
            failure = f"cannot be built on probe rows ({error})"
            continue
        if any(excused[key][0] and key[0] == "moves" for key in excused.keys() - found.keys()):
            found["rule",] = True, f"has other outputs than {author.__name__}, whose rule it has"
        if len(columns) == len(sizes) or found.keys() <= excused.keys():
            return [each for key, each in found.items() if key not in excused]
    return [(False, failure)]


def check_outputs(model: Formulation, real: Partition) -> list[str]:
    """Raise a `ValueError`, or return the warnings. Both are kept for a model and its settings."""

    def run() -> list[tuple[bool, str]]:
        planes = range(1 + isinstance(model, TwinRegressionFormulation))
        with np.errstate(all="ignore"):
            return [each for index in planes for each in _probed(model, index, real)]

    if model.follows_primal("decision_rule"):
        return []
    settings = vars(model) | {"primal": id(type(model).primal)}
    for name in (name for name, grid in grids(model).items() if grid == PAPER_GRID):
        settings[name] = np.equal.outer(settings[name], [0, np.inf]).tolist()
    roles = real.n_views, len(real.sides), real.rest.any(), real.unlabelled.any(), *real.row_data
    kept = _verdicts.setdefault(type(model), Cache())
    found = kept.get((repr(settings), roles), key_of(settings), run)
    certain, text = max(found, key=lambda each: each[0], default=(False, ""))
    text = f"The primal of {type(model).__name__} {text}"
    advice = "define decision_rule beside the primal." + ADVICE.get(task_of(model), "")
    if certain:
        raise ValueError(f"{text}. Write the outputs X w + b that the rule reads, or {advice}")
    text += f", so twinview cannot tell whether its rule suits it. To state the rule, {advice}"
    return [text] if found else []
