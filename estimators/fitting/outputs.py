"""Test by symmetries that a primal's loss sees the outputs f = X w + b that its rule predicts with.

A primal can be solved and certified, and still be the wrong model: one with X w - b in its loss
gives a b that the rule then adds. So the primal is called on probe rows, and judged by behaviour.

**Entries.** Each term of a primal is a function of affine arguments. All their entries together
are one affine map e(w, b, z) = c + J w + g b + S z, where z holds the primal's further variables.
`ProbedPrimal` evaluates it. The offsets are c = e(0, 0, 0).

**Patterns.** `Probe` makes rows X with directions d_p such that X d_p is a chosen vector p of
outputs. So w = d_p plants those outputs, and J d_p says what each entry makes of them. For an entry
a f_i + c of row i, the patterns give:

    "zero"            p_i = 0            0, unless w meets other rows than X
    "one"             p_i = 1            the slope a
    "tag"             p_i = 1 + i / n    a (1 + i / n), which names the row
    "own", "other"    p_i = 1 in a class whether the row is of that class
    "label"           p_i = y_i          a y_i

**Variations.** The primal is built again on changed data. An entry that changes with the rows holds
rows, and is no ridge. One that also changes with the labels belongs to a loss.

`Response` gathers these measurements for one output, and each function `_test_*` judges a response.
A certain fault is refused, and a doubt is a warning.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from operator import attrgetter
from typing import Any, Literal, NamedTuple, get_args
from weakref import WeakKeyDictionary

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ...analysis.trees import Node, describe, rewriter, with_constraints
from ...cvxpy_internals import AffAtom, Equality, Inequality, QuadForm
from ...geometry.graphs import Graph, laplacian
from ...geometry.kernels import Kernel, dense
from ...geometry.spaces import Geometry, linear_space
from ...language.formulation import (
    PAPER_GRID,
    Formulation,
    TwinFormulation,
    TwinRegressionFormulation,
    grids,
    task_of,
)
from ...language.matrices import Partition
from .sharing import Cache, key_of

# The size of the first probe: rows by class, columns by view, and views.
ROWS, COLUMNS, VIEWS = 12, 8, 4
LARGEST = 2**22  # entries in one view of any probe
JITTER = 1e-5  # of the patterns, which keeps the Gram matrices of a probe invertible
TOLERANCE = 1e-3  # relative, for all that the jitter blurs
# The units of a probe's columns, in the order in which they are tried.
UNITS = 1, 30, -30, 1 / 30

ADVICE = {
    "regression": " To transform y, wrap the Regressor in a TransformedTargetRegressor.",
    "novelty detection": " A row is normal where X w + b >= 0, so a paper's rho is written as -b.",
}
WRONG_ROWS = "multiplies w by other rows than the training rows, such as shifted ones"
OPEN_BIAS = (
    "leaves b open, since it sees only differences of outputs (to set b after solving, call "
    '`data.state("y", data.y.value)` in the primal, and let the rule return '
    '`planes[0].f[0] + np.median(planes[0]["y"] - planes[0].f_A[0])`)'
)

Pattern = Literal["zero", "one", "tag", "own", "other", "label"]
PATTERNS: tuple[Pattern, ...] = get_args(Pattern)
# Other rows keep the patterns "zero" and "one". A flip exchanges the first two classes, and mirrors
# the targets.
Variation = Literal["plain", "other rows", "flipped"]
Output = tuple[int, int]  # a plane and a view
Point = dict[cp.Variable, ArrayLike]  # the variables that are not 0
Mask = np.ndarray  # a flag for each entry

_verdicts: WeakKeyDictionary[type, Cache] = WeakKeyDictionary()


class Objection(NamedTuple):
    """`text` completes "The primal ...", and `entries` marks those at fault."""

    is_certain: bool | np.bool_
    text: str
    entries: Mask = np.zeros(0, dtype=bool)


def check_outputs(model: Formulation, real: Partition) -> list[str]:
    """Raise a `ValueError`, or return the warnings. Both are kept for a model and its settings."""
    if model.follows_primal("decision_rule"):
        return []  # its author has said how it predicts

    def run() -> Objection | None:
        # The planes of a twin classifier mirror each other, and those of a twin regression do not.
        indices = range(2 if isinstance(model, TwinRegressionFormulation) else 1)
        with np.errstate(all="ignore"):
            return _gravest(each for index in indices for each in _probed(model, index, real))

    # A weight matters only by being zero or infinite, so that one test serves a whole search.
    settings = vars(model) | {"primal": id(type(model).primal)}
    for name, grid in grids(model).items():
        if grid == PAPER_GRID:
            settings[name] = np.equal.outer(settings[name], [0, np.inf]).tolist()
    roles = real.n_views, len(real.sides), real.rest.any(), real.unlabelled.any(), *real.row_data
    kept = _verdicts.setdefault(type(model), Cache())
    found = kept.get((repr(settings), roles), key_of(settings), run)
    if found is None:
        return []
    text = f"The primal of {type(model).__name__} {found.text}"
    advice = "define decision_rule beside the primal." + ADVICE.get(task_of(model), "")
    if found.is_certain:
        raise ValueError(f"{text}. Write the outputs X w + b that the rule reads, or {advice}")
    return [
        f"{text}, so twinview cannot tell whether its rule suits it. To state the rule, {advice}"
    ]


def _gravest(found: Iterator[Objection]) -> Objection | None:
    """The first that is certain, or else the first."""
    return max(found, key=attrgetter("is_certain"), default=None)


def _probed(model: Any, index: int, real: Partition) -> list[Objection]:
    """Test subproblem `index` on the smallest probe that its primal can be built on.

    A primal's constants may fit only the real numbers of views, columns or rows.
    """
    roles = [np.flatnonzero(mask) for mask in (*real.sides, real.rest, real.unlabelled)]
    # Neighbouring roles get different numbers of rows.
    few = [np.resize(rows, ROWS + k % 2) for k, rows in enumerate(roles) if rows.size]
    sizes = [space.size for space in real.geometry.spaces]
    all_widths = [COLUMNS] * min(len(sizes), VIEWS), [COLUMNS] * len(sizes), sizes
    author: Any = next(cls for cls in type(model).__mro__ if "decision_rule" in vars(cls))
    is_inherited = getattr(author, "primal", Formulation.primal) is not Formulation.primal
    for widths, rows in product(all_widths, (real.taken(np.concatenate(few)), real)):
        probe = partial(Probe, model, index, rows, widths)
        try:
            if len(rows.places) * max(widths) > LARGEST:
                raise MemoryError("the real sizes are too large for a probe")
            for unit in UNITS:  # weights that come from a threshold on X may vanish in some
                found = findings(probe(type(model).primal, unit))
                if not any(each.text.startswith("never multiplies") for each in found.values()):
                    break
            # An inherited rule makes up for what the primal that it was written for does.
            excused = findings(probe(author.primal, unit)) if is_inherited else {}
        except Exception as error:
            failure = f"cannot be built on probe rows ({error})"
            continue
        faults = [each for key, each in found.items() if key not in excused]
        # So it is wrong for a primal that does not do the same.
        for test, output in excused.keys() - found.keys():
            if test is _test_moves and excused[test, output].is_certain:
                text = f"has other outputs than {author.__name__}, whose rule it has"
                faults.append(Objection(True, text))
        # A fault that is seen on some of the views has to be seen on all of them.
        if len(widths) == len(sizes) or not faults:
            return faults
    return [Objection(False, failure)]


def findings(probe: "Probe") -> dict[tuple[Callable, Output], Objection]:
    """The gravest objection of each test, for each output."""
    found = {}

    def fails(test: Callable[[Response], Iterator[Objection]], r: Response) -> bool:
        objection = _gravest(test(r))
        if objection:
            found[test, r.output] = objection._replace(text=r.primal.located(objection))
        return bool(objection)

    for r in probe.responses:
        is_moved = fails(_test_moves, r)
        fails(_test_further_variables, r)
        is_open = fails(_test_determined, r)
        if r.view == 0:
            fails(_test_views, r)
        if not is_moved and not is_open:  # or else the primal would not see the planted outputs
            fails(_test_targets if probe.task == "regression" else _test_sides, r)
        if r.output == (1, 0):
            fails(_test_scales, r)
    return found


# The probe.


@dataclass
class Probe:
    """Calls a primal on made-up rows, with the roles and the row data of some real `rows`.

    `responses` has one for each view of the first two planes, and `has_rows` marks the entries
    that hold rows for any of them.
    """

    model: Any
    index: int
    rows: Partition
    widths: list[int]
    call: Callable
    unit: float

    def __post_init__(self) -> None:
        self.task = task_of(self.model)
        self.is_twin = isinstance(self.model, TwinFormulation)
        self.is_novelty = self.task == "novelty detection"
        self.is_additive = getattr(self.model, "additive", False)
        self._built = cache(self._build)

        rng, n = np.random.default_rng(0), len(self.rows.places)
        self.y = rng.uniform(1, 3, n)
        self.graph = Graph(lambda: laplacian(sparse.eye_array(n, k=1) + sparse.eye_array(n, k=-1)))
        own, other = 1.0 * self.rows.sides[0], self.rows.sides[:2][-1]
        label = {"classification": own - other, "regression": self.y}.get(self.task, own)
        levels = zip(PATTERNS, np.broadcast_arrays(0, 1, 1, own, other, label))
        self.patterns = {name: level + rng.uniform(-JITTER, JITTER, n) for name, level in levels}
        # "tag" has the jitter of "one", so that their ratio is exact.
        self.patterns["tag"] = self.patterns["one"] * (1 + np.arange(n) / n)

        outputs = np.ndindex(len(self.primal().planes[:2]), len(self.widths))
        self.responses = [Response(self, *output) for output in outputs]
        self.has_rows = np.any([r.has_rows for r in self.responses], axis=0)
        if self.is_twin or self.is_novelty:
            is_consensus = _cancels([r.slope for r in self.responses])
            for r in self.responses:
                r.is_loss &= ~(r.holds_output & is_consensus)

    def primal(
        self, pattern: Pattern = "label", variation: Variation = "plain", sign: int = 1
    ) -> "ProbedPrimal":
        """The primal on `sign` times rows that plant this pattern. A narrow view holds a few."""
        width = min(*self.widths, len(PATTERNS))
        first = PATTERNS.index(pattern) // width * width
        return self._built(PATTERNS[first : first + width], variation, sign)

    def _build(self, names: tuple[Pattern, ...], variation: Variation, sign: int) -> "ProbedPrimal":
        rng, n = np.random.default_rng(1), len(self.y)
        everywhere, spaces, directions = np.ones(n, dtype=bool), [], []
        is_other = variation == "other rows"
        for width in self.widths:
            # Random rows, with the patterns as their coordinates along random orthonormal axes.
            axes = np.linalg.qr(rng.normal(size=(width, len(names))))[0].T
            X = rng.normal(size=(2, n, width))[int(is_other)] / np.sqrt(8 * width)
            for name, axis in zip(names, axes):
                if not is_other or name in ("zero", "one"):
                    X += np.outer(self.patterns[name] - X @ axis, axis)
            spaces.append(linear_space(Kernel("linear"), sign * self.unit * X, everywhere))
            generic = rng.normal(size=width) / self.unit
            directions.append(dict(zip(names, axes / self.unit), generic=generic))
        rows = replace(
            self.rows,
            geometry=Geometry.of(spaces, [self.graph] * len(spaces), self.rows.geometry.sources),
            places=np.arange(n),
            weights=np.ones(n),
            present=(everywhere,) * len(spaces),
            targets=self.y,
        )
        if variation == "flipped":
            rows = replace(rows, sides=rows.sides[1::-1] + rows.sides[2:], targets=4 - self.y)
        subproblem = self.model.subproblems(rows)[self.index]
        problem = self.call(self.model.bound_to(subproblem, self.index), subproblem)
        return ProbedPrimal(problem, subproblem.planes, directions)


class ProbedPrimal:
    """A primal on probe rows, as one vector e(w, b, z) with the entries of its affine arguments.

    `parts` pairs each argument with its term, which is None for the objective's linear part.
    `owner` gives the part of each entry. `further` holds z, without the variables that an equality
    defines, such as f == X @ w + b: those follow from the others.
    """

    def __init__(self, problem: cp.Problem, planes: list, directions: list[dict]) -> None:
        self.problem, self.planes, self.directions = problem, planes, directions
        self.variables = set(problem.variables())
        further = self.variables - {x for vectors, biases in planes for x in (*vectors, *biases)}
        self.constraints = problem.constraints + [c for x in problem.variables() for c in x.domain]
        self.parts: list[tuple[Any, Any]] = []
        self.definitions = []  # a variable, and the residual of the equality that defines it
        self._add(problem.objective.expr, None)
        for each in self.constraints:  # to which `_add` appends those that atoms imply
            for argument in [each.expr] if isinstance(each, Equality | Inequality) else each.args:
                self._add(argument, each)
            if isinstance(each, Equality):
                free = [x for x in each.variables() if x in further and x.size == each.size]
                if free:
                    further.remove(free[0])
                    self.definitions.append((free[0], each.expr))
        self.further = sorted(further, key=attrgetter("id"))
        self.offsets = self.at({})
        sizes = [np.size(dense(part.value)) for _, part in self.parts]  # cvxpy's may be wrong
        self.owner = np.repeat(np.arange(len(sizes)), sizes)
        self.along = cache(self._along)

    def _add(self, expression: cp.Expression, term: Any) -> None:
        """List the arguments of each curved atom, and then the affine part that remains."""

        def without_curves(node: Any) -> Node | None:
            if node.is_affine():
                return node
            if isinstance(node, AffAtom) and node.is_atom_affine():
                return None
            held = with_constraints(node)
            arguments = [held[0]] if held else node.args
            self.constraints += held[1] if held else node.domain
            if isinstance(node, QuadForm) and arguments[1].is_constant():  # x'Px = |P^1/2 x|^2
                values, vectors = np.linalg.eigh(dense(arguments[1].value))
                root = vectors * np.sqrt(abs(values)) @ vectors.T
                arguments = [root @ cp.vec(arguments[0], "F")]
            for argument in arguments:
                self._add(argument, node if term is None else term)
            return cp.Constant(np.zeros(node.shape))

        self.parts.append((term, rewriter(without_curves)(expression)))

    def point(self, plane: int, view: int, w: np.ndarray, b: float = 0) -> Point:
        """A twin's vector ends in its b, and additive views share theirs."""
        vectors, biases = self.planes[plane]
        if biases:
            return {vectors[view]: w, biases[view % len(biases)]: b}
        return {vectors[view]: np.append(w, b)}

    def _assign(self, point: Point) -> None:
        for x in self.variables:
            x.save_value(np.zeros(x.shape) + point.get(x, 0))
        # One secant step zeroes an affine residual. A variable may be defined by a later one.
        for x, residual in self.definitions * 2:
            start, before = x.value, np.reshape(residual.value, x.shape)
            x.save_value(start + 1)
            slope = np.reshape(residual.value, x.shape) - before
            x.save_value(start - before / np.where(slope, slope, np.inf))

    def at(self, point: Point) -> np.ndarray:
        """The entries at this point."""
        self._assign(point)
        return np.concatenate([np.ravel(dense(part.value)) for _, part in self.parts])

    def change(self, point: Point) -> np.ndarray:
        """J w + g b + S z."""
        return self.at(point) - self.offsets

    def _along(self, direction: str, output: Output, b: float = 0) -> np.ndarray:
        """J d + g b, where d plants a pattern in this output, or is "generic"."""
        return self.change(self.point(*output, self.directions[output[1]][direction], b))

    def step(self, place: int, j: int) -> np.ndarray:
        """The column of S for entry j of the further variable at this place."""
        x = self.further[place]
        return self.change({x: np.eye(1, x.size, j).reshape(x.shape)})

    def cost(self, view: int, w: np.ndarray, b: float = 0) -> tuple[float, float]:
        """The objective, alone and with the constraints' violations. A second plane gets -w."""
        point = self.point(0, view, w, b)
        if len(self.planes) > 1:
            point |= self.point(1, view, -w)
        for x in self.further:  # it might be a denominator, or a matrix that is inverted
            point[x] = 0.01 * (1 + np.eye(*x.shape) if x.ndim == 2 else 1)
        self._assign(point)
        checked = [c for c in self.constraints if isinstance(c, Equality | Inequality | cp.SOC)]
        objective = self.problem.objective.value
        return objective, objective + 1e3 * sum(np.abs(c.residual).sum() for c in checked)

    def located(self, objection: Objection) -> str:
        """Its text, with the first term at fault."""
        if not objection.entries.any():
            return objection.text
        term, _ = self.parts[self.owner[objection.entries.argmax()]]
        place = "a linear cost" if term is None else describe(term).replace("\n", " ")
        return f"{objection.text}, in {place}"


# The measurements.


class Response:
    """How each entry responds to one output f = X w + b. Each array has a value for each entry.

    slope, label, bias
        J d for the patterns "one" and "label", and g. They are 0 where they are under `noise`.
    tag
        1 + i / n for an entry of row i.
    sides
        Two masks: the entry reads rows of the plane's own class, and of the other.
    is_cost
        It is the objective's linear part.
    has_rows
        It multiplies w by rows, since J changes with them.
    holds_output
        It has rows and a slope, and is an argument of a loss, a square or a constraint.
    is_loss
        It has rows and follows the labels, as a graph's penalty does not.
    """

    def __init__(self, probe: Probe, plane: int, view: int) -> None:
        self.probe, self.view = probe, view
        self.output = output = plane, view
        self.primal = primal = probe.primal()
        self.offsets, owner = primal.offsets, primal.owner

        generic = primal.along("generic", output)
        changes = [self.planted(name) for name in PATTERNS]
        changes.append(primal.change(primal.point(plane, view, np.zeros(probe.widths[view]), 1)))
        # A change is noise beside the entry's largest one, or beside those of its whole argument.
        sizes = np.abs([*changes, generic]).max(axis=0)
        typical = np.bincount(owner, np.nan_to_num(sizes))[owner] / np.bincount(owner)[owner]
        self.noise = TOLERANCE * np.maximum(sizes, typical / 10) + 1e-12
        rounded = np.where(np.abs(changes) > self.noise, changes, 0)
        _, self.slope, _, *sides, self.label, self.bias = rounded
        self.sides = np.array(sides) != 0
        self.tag = (changes[2] / changes[1]).round(6)

        on_other_rows = probe.primal(variation="other rows").along("generic", output)
        self.has_rows = ~_among(generic, on_other_rows) & (abs(generic) > 1e-12)
        self.is_cost = np.array([term is None for term, _ in primal.parts])[owner]
        self.holds_output = self.has_rows & (self.slope != 0) & ~self.is_cost
        if probe.is_twin or probe.is_novelty:  # these read no y, but the rows of a class
            self.is_loss = self.has_rows & self.sides.any(axis=0)
        else:
            flipped = probe.primal(variation="flipped")
            if_flipped = flipped.along("generic", output) + flipped.offsets
            self.is_loss = self.has_rows & ~_among(generic + self.offsets, if_flipped)

    @property
    def losses(self) -> Mask:
        """The entries a f_i + c of losses."""
        return self.is_loss & self.holds_output

    def planted(self, pattern: Pattern, variation: Variation = "plain") -> np.ndarray:
        """J d for a pattern."""
        return self.probe.primal(pattern, variation).along(pattern, self.output)

    def shifts(self, place: int, j: int, variation: Variation) -> np.ndarray:
        """For each entry, its row's tag, with the sign in which a step in z shifts the output."""
        step = self.probe.primal(variation=variation).step(place, j).round(9)
        return np.sign(step) * self.planted("tag", variation) / abs(self.planted("one", variation))

    def leaks(self, pattern: Pattern, b: float) -> Mask:
        """The entries that change in a move that keeps the outputs, but for ridges and margins."""
        primals = [self.probe.primal(pattern, variation) for variation in get_args(Variation)]
        leak, other_leak, flipped_leak = (each.along(pattern, self.output, b) for each in primals)
        f, other_f, flipped_f = (each.along("generic", self.output) for each in primals)
        found = abs(leak) > self.noise
        if f.shape == other_f.shape:
            # The root R of X'X + ridge I mixes rows with a ridge, so all of R w leaks. But the
            # ridge cancels in the difference of the inner products (R w)'(R d) on two sets of rows.
            owner = self.primal.owner
            products = [f * f, f * leak - other_f * other_leak, f * f - other_f**2]
            size, moved, varied = np.abs([np.bincount(owner, each) for each in products])
            is_ridge = (moved < 10 * JITTER * varied) & (1e-9 * size < varied)
            if b:  # centred rows cancel there too, but leak alike on both sets
                is_ridge &= np.bincount(owner, abs(leak - other_leak)) > 1e-10
            found &= ~is_ridge[owner]
        if f.shape == flipped_f.shape and not self.probe.is_novelty:
            # In y f - m(w), the sum over both labels is -2 m(w), the same for every row.
            is_margin = len(set((f + flipped_f)[found & self.is_loss].round(6))) == 1
            found &= ~(is_margin & self.is_loss & (abs(leak - flipped_leak) < self.noise))
        return found


def _among(values: np.ndarray, others: np.ndarray) -> Mask:
    """Entries are matched by value, since their order may follow the rows or the labels."""
    others, margin = np.sort(others[np.isfinite(others)]), 1e-8 * abs(values)
    return others.searchsorted(values - margin) < others.searchsorted(values + margin, "right")


def _cancels(slopes: ArrayLike) -> Mask:
    """The entries that hold differences of outputs, such as f_1 - f_2."""
    return abs(np.sum(slopes, axis=0)) <= TOLERANCE * np.abs(slopes).sum(axis=0)


# The tests.


def _test_moves(r: Response) -> Iterator[Objection]:
    """A move of w and b that keeps every output must keep every loss.

    Two moves keep X w + b: w + d_zero, and w + d_one with b - 1. So a loss needs J d_zero = 0,
    which fails on other rows than X, and J d_one = g, which fails with another multiple of b.
    """
    has_rows, has_bias, has_level = r.probe.has_rows, r.bias != 0, r.offsets != 0
    wrong_rows = r.has_rows & r.leaks("zero", 0)
    wrong_bias = (r.has_rows | has_rows & has_bias) & r.leaks("one", -1)
    # A b that is only penalised, or absent, ends at 0, and then does no harm.
    wrong_bias &= (has_bias & (has_rows | has_level | r.is_cost)).any()
    faulty = (wrong_rows | wrong_bias) & (r.is_loss | has_bias)
    faulty &= ~(r.is_cost & r.probe.is_novelty)  # a one-class model has the cost b, as -rho
    # Beside a right loss on the same class, such a term may be a penalty or hold virtual rows.
    is_fitted = (r.sides & r.is_loss & ~faulty & (r.slope != 0)).any(axis=1)
    is_alone = r.sides[~is_fitted].any(axis=0) | ~is_fitted.any() | ~r.has_rows
    certain = faulty & is_alone & ~r.is_cost
    doubtful = faulty & (is_alone | has_bias | has_level & ~r.is_cost)
    faulty = certain if certain.any() else doubtful
    if not faulty.any():
        return
    first = faulty.argmax()
    if not r.has_rows[first]:
        text = "shares the bias b with the rows of another view or plane"
    elif wrong_rows[first] or not r.slope[first]:
        text = WRONG_ROWS
    elif len(set(r.bias[r.holds_output])) == 1 < len(set(np.sign(r.slope[r.holds_output]))):
        text = "multiplies X w by y, but not b"
    else:
        text = f"uses the outputs X w + ({r.bias[first] / r.slope[first] + 0:.3g}) b"
    # A loss on some of the columns is right, if the other entries of w end at zero.
    width = r.probe.widths[r.view]
    columns = (np.arange(width) == j for j in (0, width // 2, width - 1))
    is_read = {r.primal.change(r.primal.point(*r.output, w))[faulty].any() for w in columns}
    yield Objection(certain.any() and len(is_read) == 1, text, faulty)


def _test_further_variables(r: Response) -> Iterator[Objection]:
    """A further variable that several rows share must not be a part of their outputs.

    Raising z_j changes an entry a f_i + c as if f_i moved by S_ij / a. A slack or a margin moves it
    with the label y_i, and the width of a tube moves it both ways. A hidden intercept, which the
    rule would not add, moves it one way whatever the label.
    """
    losses = r.losses if r.losses.any() else r.holds_output
    losses = losses & (r.sides[0] if r.probe.is_twin else r.sides.any(axis=0))
    columns = [0 * r.bias]  # of S
    for place, x in enumerate(r.primal.further[:64]):
        text = f"adds {x.name()}, a {'bias ' * (x.size == 1)}variable of its own, to the outputs"
        for j in {0, 1 % x.size, x.size - 1}:
            column = r.primal.step(place, j)
            columns.append(column)
            touched = losses & (abs(column) > 1e-9)
            n_rows = len(set(r.tag[touched]))
            if n_rows < 2:
                continue
            shifts = r.shifts(place, j, "plain")[touched]
            if r.probe.task == "classification" and not r.probe.is_twin:
                flipped = r.shifts(place, j, "flipped")
                if not _among(-shifts, flipped).all():
                    yield Objection(_among(shifts, flipped).all(), text, touched)
            # The slacks of SVM+ are shared too, but each row has a bound of its own on them.
            elif n_rows > np.count_nonzero(column[~r.has_rows]):
                is_in_all_their_losses = touched[losses & np.isin(r.tag, r.tag[touched])].all()
                if is_in_all_their_losses and not _among(-shifts, shifts).any():
                    yield Objection(True, text, touched)
    S = np.nan_to_num(columns).T
    if r.bias.any() and np.allclose(S @ np.linalg.lstsq(S, r.bias)[0], r.bias):  # g = S z
        yield Objection(True, "leaves b open, since further variables can undo its changes", losses)


def _test_determined(r: Response) -> Iterator[Objection]:
    """What the rule reads, the primal must determine.

    So some entry multiplies w by rows. And a loss on differences f_i - f_j, which has no slope,
    needs another term that fixes the level of f.
    """
    w = r.primal.planes[r.output[0]].vectors[r.view]
    fixes_level = r.has_rows & (r.slope != 0) & (r.is_loss | (r.bias != 0))
    if not (r.probe if r.probe.is_additive else r).has_rows.any():
        yield Objection(w not in r.primal.variables, f"never multiplies {w.name()} by the rows")
    elif r.is_loss.any() and not fixes_level.any():
        yield Objection(True, WRONG_ROWS if r.bias[r.is_loss].any() else OPEN_BIAS, r.is_loss)
    elif r.probe.is_twin and not (r.has_rows & r.sides[0]).any():
        yield Objection(False, "never uses the rows A of a plane's own class", r.is_loss)


def _test_views(first: Response) -> Iterator[Objection]:
    """The rule weighs the views equally, so a loss must not mix them in other shares.

    An entry sum_k a_k f_k + c may hold one view, or their sum (all a_k equal), or a consensus
    (sum_k a_k = 0) that ties a view to one with a loss of its own.
    """
    probe = first.probe
    plane = [r for r in probe.responses if r.output[0] == first.output[0]]
    slopes = np.array([r.slope * r.holds_output for r in plane])  # views by entries, as are:
    held = (slopes != 0) & np.any([r.is_loss for r in plane], axis=0)
    alone = held & (held.sum(axis=0) == 1)
    used = slopes[held.any(axis=1)]
    is_sum = held.any(axis=0) & np.isclose(used, used[:1], TOLERANCE).all(axis=0)
    if probe.is_additive:
        mixed = held.any(axis=0)
    else:  # the entries that hold several views, of which one has no loss of its own
        mixed = (held.sum(axis=0) > 1) & held[~alone.any(axis=1)].any(axis=0)
        mixed &= ~(_cancels(slopes) & alone.any())
    sets_of_rows = {frozenset(r.tag[own].round(4)) for r, own in zip(plane, alone) if own.any()}
    if mixed.any() and (probe.is_twin or is_sum.sum() < 0.6 * probe.rows.labelled.sum()):
        shares = abs(slopes[:, mixed]) / abs(slopes[:, mixed]).sum(axis=0)
        is_steady = np.ptp(shares, axis=1).max() < TOLERANCE  # the same in every row
        text = "combines its views otherwise than the rule does"
        if probe.is_twin and probe.is_additive:
            text = "is an additive twin, whose views no default rule adds up"
        yield Objection(is_steady or probe.is_additive, text, mixed)
    elif len(sets_of_rows) > 1 and not probe.is_twin:
        yield Objection(False, "uses its views differently for different rows", alone.any(axis=0))


def _test_sides(r: Response) -> Iterator[Objection]:
    """Outputs that the rule reads as right must cost less than those that it reads as wrong.

    Plant f = y, or for a twin f = 0 on its own class and +-1 on the other, and compare the cost
    with that under flipped labels. Then look at the levels -c / a, at which the entries a f + c
    are zero: the rule cuts at f = 0, which must lie between those of the two classes.
    """
    probe, is_joint = r.probe, len(r.primal.planes) > 1
    pattern: Pattern = "other" if probe.is_twin else "label"
    w = probe.primal(pattern).directions[r.view][pattern]
    signs = (1, -1) if probe.is_twin else (1,)  # the other class may lie on either side of a twin

    def costs(variation: Variation, *signs: int) -> np.ndarray:
        """The objective and the full cost, each at two sizes of the pattern."""
        primals = [probe.primal(pattern, variation, sign) for sign in signs]
        return np.min([[p.cost(r.view, a * w) for a in (1, 3)] for p in primals], 0).T

    right_objective, right = costs("plain", *signs)
    wrong_objective, wrong = costs("plain", -1) if probe.is_novelty else costs("flipped", *signs)
    is_equal = (abs(right - wrong) <= 1e-12 * abs(right)).all() and np.isfinite(right).all()
    is_reversed = is_joint and r.is_loss.any() if is_equal else (right > wrong).all()
    if is_reversed:
        # Against an objective that is right, a constraint may be a cap on the margins.
        is_certain = is_equal or probe.is_twin or not (right_objective < wrong_objective).all()
        text = "pushes the rows to the wrong sides, as a loss on -f does"
        yield Objection(is_certain, text, r.losses)

    losses = r.losses & (sum(each.holds_output for each in probe.responses) == 1)
    own, other = (-(r.offsets / r.slope)[losses & side] for side in r.sides)
    if probe.is_novelty:  # the boundary is at 0
        is_wrong = is_equal or own.all()
    elif probe.is_twin:  # the plane's own class lies around 0
        is_wrong = (own > 0).all() or (own < 0).all()
    else:
        is_apart = own.max(initial=0) > 0 > other.min(initial=0)
        is_wrong = other.size and (own.any() or other.any()) and not is_apart and not is_joint
    if own.size and is_wrong:
        yield Objection(False, "draws its outputs to other levels than the rule expects", losses)


def _test_scales(q: Response) -> Iterator[Objection]:
    """The largest output wins, so a joint model must measure two of its planes alike.

    Their scales differ if an entry a f_p - a' f_q has a != a', or if their levels do. That is
    harmless if every entry is zero at the classes' indicators, f = (1 +- y) / 2.
    """
    p = q.probe.responses[0]
    at_indicators = p.offsets + (p.slope + p.label + q.slope - q.label) / 2
    is_off = abs(at_indicators) > p.noise + q.noise
    is_off &= (p.holds_output | q.holds_output) & (p.sides | q.sides).any(axis=0)
    units = [abs(r.offsets / r.slope)[r.losses] for r in (p, q)]
    if not np.hstack(units).any():
        units = [abs(r.slope[r.holds_output]) for r in (p, q)]
    low, high = sorted(each.max(initial=0) for each in units)
    is_uneven = p.losses & (p.slope * q.slope < 0) & ~_cancels([p.slope, q.slope])
    if is_off.any() and (is_uneven.any() or 0 < low < 0.99 * high):
        yield Objection(False, "gives its planes different scales or targets", p.holds_output)


def _test_targets(r: Response) -> Iterator[Objection]:
    """A regression must draw f to y.

    An entry a f_i + c is zero at the level y_i + gap, with gap = -(c + a y_i) / a. Each row needs a
    level at or below its y, and one at or above it. Each plane of a twin needs one of the two.
    """
    probe = r.probe
    if not any((each.is_loss & ~each.is_cost).any() for each in probe.responses):
        if not (r.is_loss.any() and _is_least_at_targets(r)):
            yield Objection(False, "has no loss on the residuals y - f", r.is_loss)
        return
    views = [r] if probe.is_additive else probe.responses
    slopes = [each.slope for each in views]
    losses = r.losses & ~_cancels(slopes)
    gaps = (-(r.offsets + sum(each.label for each in views)) / sum(slopes))[losses]
    rows = np.rint((r.tag[losses] - 1) * len(probe.y)).astype(int) % len(probe.y)
    below, above = set(rows[gaps < TOLERANCE]), set(rows[gaps > -TOLERANCE])
    is_twin = isinstance(probe.model, TwinRegressionFormulation)
    right = (below, above)[probe.index] if is_twin else below & above
    if len(right) >= len(set(rows)) / 2:
        return
    # Say what the mean level of each row is, if it is linear in y.
    y = probe.y[rows]
    levels = y + np.bincount(rows, gaps)[rows] / np.bincount(rows)[rows]
    factor, shift = np.polyfit(y, levels, 1).round(4) + 0
    is_linear = np.allclose(factor * y + shift, levels, atol=TOLERANCE)
    text = f"{factor:.3g} y {shift:+.3g}" if is_linear else "other values than y"
    is_certain = is_linear and (factor < 0 or (factor != 1 and not is_twin))
    yield Objection(is_certain, f"fits its outputs to {text}", losses)


def _is_least_at_targets(r: Response) -> bool:
    """A square that is multiplied out has no residuals, but a shift of f = y must raise it."""
    axes = r.primal.directions[r.view]
    # b makes the shift if it can, since a penalty on w might object.
    one = 0 if r.bias.any() else axes.get("one", 0)
    below, middle, above = (
        r.primal.cost(r.view, axes["label"] + b * one, b)[0] for b in (-1, 0, 1)
    )
    return abs(above - below) < TOLERANCE * (above + below - 2 * middle)
