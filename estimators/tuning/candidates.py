"""The candidates of a search: those of a given grid, and the default ones.

`Ranges` draws from the paper's ranges. A model with a graph gets weights that are
placed together instead, and a regression gets ranges that follow the spread of its targets.
"""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from statistics import median_high
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import check_random_state

from ...analysis.affine import Role, Unknown
from ...analysis.evaluation import Evaluation
from ...analysis.structure import Structure
from ...geometry.kernels import KernelBank, dense, max_norm
from ...geometry.spaces import Space
from ...language.formulation import PAPER_GRID, grids
from ...language.matrices import Scope
from ..estimator import Estimator
from ..fitting.inputs import RowData
from ..fitting.options import Seed
from ..fitting.plan import Plan, view_distances

Params = dict[str, Any]
# Each name has a list of values or a SciPy distribution.
Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]
GridName = Literal["paper"]

# Every method of a comparison gets these multiples of the default width, the baselines too.
GAMMA_FACTORS = (1 / 32, 1 / 16, 1 / 8, 0.25, 0.5, 1.0, 2.0, 4.0)
SIGMA_FACTORS = (0.5, 1.0, 2.0)


def with_params(model: BaseEstimator, params: Params) -> BaseEstimator:
    """An unfitted copy. The values are copied too, since a grid may hold estimators."""
    return clone(model).set_params(**clone(params, safe=False))


def parts_of(grid: Grid) -> Sequence[Mapping[str, Any]]:
    """A grid is one dict from names to values, or a list of them."""
    return [grid] if isinstance(grid, Mapping) else grid


def candidates(
    grid: Grid, n_iter: int | None, random_state: Seed, first: Params | None = None
) -> list[Params]:
    """The whole grid if it has at most `n_iter` points, and otherwise a sample of it.

    `first` comes before them, and counts towards `n_iter`.
    """
    finite = not any(hasattr(values, "rvs") for part in parts_of(grid) for values in part.values())
    if n_iter is None or (finite and len(ParameterGrid(grid)) <= n_iter):
        found = list(ParameterGrid(grid))
    else:
        found = list(ParameterSampler(grid, n_iter, random_state=random_state))
    if first is None:
        return found
    others = [
        each for each in found if not all(np.array_equal(each.get(k), v) for k, v in first.items())
    ]
    return [first, *others][:n_iter]


# ---- What a search tries when it is given no grid ----


class Ranges:
    """The paper's range for each weight, and a few multiples of each width that was left open.

    A weight that is 0 or infinite in `model` switches a term off or makes it hard, and stays so.
    The names in `fixed` are not searched either. In a regression the ranges are for standardised
    targets, and are moved to the spread of y, as is a weight that was left at its default.

    `grid` is that of `Search(model, "paper")`, and `first` has the model's own values. The rest is
    for a model with a graph: `graph` has its settings that were left open, and `placed` the weights
    without a grid of their own, each with its factor from standardised targets to the real ones.
    """

    def __init__(
        self,
        model: Estimator,
        X: Any,
        y: ArrayLike | None,
        row_data: RowData | None = None,
        fixed: Collection[str] = (),
    ) -> None:
        self.plan = plan = model._plan(X, model._task().tuning_labels(y), row_data)
        self.grid: dict[str, list[Any]] = {}
        self.first: Params = {}
        self.placed: dict[str, float] = {}
        own = model.formulation
        ranges = {name: each for name, each in grids(own).items() if _is_on(getattr(own, name))}
        for name, factor in _weight_factors(plan, ranges).items():
            if name in fixed:
                continue
            key = f"formulation__{name}"
            self.grid[key] = [times(value, factor) for value in ranges[name]]
            self.first[key] = times(getattr(own, name), factor if _is_default(own, name) else 1)
            if ranges[name] == PAPER_GRID:
                self.placed[name] = factor

        def is_open(name: str) -> bool:
            return name not in fixed and _is_default(model, name)

        kernels = () if isinstance(model.kernel, KernelBank) else plan.kernels
        if is_open("gamma") and any(kernel.function in ("rbf", "poly") for kernel in kernels):
            self._add_width("gamma", [kernel.gamma for kernel in kernels], GAMMA_FACTORS)
        names = ["normalize_graph", "graph_power"]
        if model.graph is None and plan.scope == Scope.GRAPH:
            names.append("n_neighbors")
            if is_open("sigma"):
                self._add_width("sigma", _default_sigmas(plan), SIGMA_FACTORS)
        self.graph = {name: getattr(model, name) for name in filter(is_open, names)}

    def _add_width(self, name: str, widths: list[float], factors: Sequence[float]) -> None:
        self.grid[name] = [_multiple(widths, factor) for factor in factors]
        self.first[name] = _multiple(widths, 1.0)

    def candidates(self, n_iter: int | None, random_state: Seed, paper: bool) -> list[Params]:
        """The model's own values, and then some of `grid` if `paper` is set or it has no graph."""
        manifold = getattr(self.plan.formulation, "manifold", 1)
        if paper or self.plan.scope != Scope.GRAPH or not _is_on(manifold):
            return candidates(self.grid, n_iter, random_state, self.first)
        found: dict[str, Params] = {}
        for each in _graph_candidates(self, n_iter or 0, check_random_state(random_state)):
            found.setdefault(repr(sorted(each.items())), each)
            if len(found) == n_iter:
                break
        return list(found.values())


def _default_sigmas(plan: Plan) -> list[float]:
    """The width of each view's graph when `sigma` is left open."""
    return [view_distances(plan, view).default_sigma() for view in range(len(plan.data.views))]


def _is_default(owner: BaseEstimator, name: str) -> bool:
    return np.array_equal(getattr(owner, name), getattr(type(owner), name, np.nan))


def _is_on(weight: ArrayLike) -> bool:
    """A weight of 0 switches its term off, and an infinite one makes it a constraint."""
    values = np.asarray(weight)
    return bool(np.any((values > 0) & (values < np.inf)))


def times(weight: Any, factor: float) -> Any:
    """A weight, or a tuple with one for each plane, times the factor."""
    if factor == 1:
        return weight
    return tuple(factor * each for each in weight) if np.ndim(weight) else factor * weight


def _multiple(widths: list[float], factor: float) -> float | tuple[float, ...]:
    """The widths times the factor, as an estimator takes them: one for each view, or a number."""
    return times(tuple(widths) if len(widths) > 1 else widths[0], factor)


# ---- The default candidates of a model with a graph ----
#
# Divided by the weight of its ridge, such a primal is |w|^2 + ratio f'L^p f + weight loss. The
# useful ratios differ by orders of magnitude between powers of L, and the loss must keep up with
# them, so independent draws would waste most candidates. They are placed together instead:
#
#     ratio = strength / (variance frequency^p),    weight = fit (1 + strength) / variance
#
# Here `variance` is that of the rows in the kernel's space, and `frequency` is a low eigenvalue of
# L. At a strength of 1, a smooth function costs about as much in the manifold term as in the ridge.
# Neither number depends on any label.

LOW_FREQUENCY = 1 / 8  # as a share of the mean of L's diagonal
LARGEST_RATIO = 2.0**20  # above it, the rounding of f'Lf comes near the certificate's tolerance
SAMPLE = 200  # rows from which a kernel's variance is estimated


class Setting(NamedTuple):
    """Candidates that share one factorisation. `gamma` and `sigma` multiply the default widths."""

    gamma: float
    strength: float
    graph_power: int = 1
    n_neighbors: int = 7
    sigma: float = 1.0
    normalize_graph: bool = True
    fits: tuple[float, ...] = (1024, 64)


# The order keeps a search varied wherever n_iter cuts it.
# A strength of 0 is the supervised model.
SETTINGS = (
    Setting(1 / 2, 32, 4, 10, 1 / 2),
    Setting(1 / 8, 0, fits=(4, 1 / 4, 64)),
    Setting(2, 512, 2, 5),
    Setting(1 / 2, 32, 4, 20),
    Setting(1 / 2, 0, fits=(4, 64, 1 / 4)),
    Setting(1 / 2, 512, 2, 10, 1 / 2),
    Setting(2, 32, 4, 10, 1 / 2),
    Setting(1 / 2, 256, 4, 5, fits=(64, 4)),
    Setting(1 / 8, 2, 2, 20),
    Setting(2, 0, fits=(4, 64)),
    Setting(1 / 2, 32, 2, 5),
    Setting(2, 256, 4, 20),
    Setting(1 / 2, 2, 1, 5),
    Setting(2, 2, 2, 10, 1 / 2),
    Setting(1 / 2, 512, 2, 5, normalize_graph=False),
    Setting(1 / 2, 2, 4, 5),
    Setting(1 / 8, 1 / 8, 1, 20, fits=(64, 4)),
    Setting(2, 32, 4, 5, fits=(64, 4, 1024)),
)


def _graph_candidates(
    ranges: Ranges, n_random: int, rng: np.random.RandomState
) -> Iterator[Params]:
    """The model's own values, those of `SETTINGS`, and then those of some random settings."""
    yield ranges.first | ranges.graph
    variance = _variance(ranges.plan.geometry.spaces)
    for setting in chain(SETTINGS, (_random_setting(rng) for _ in range(n_random))):
        shared, ratio = _graph(ranges, setting)
        ratio = _power_of_two(min(setting.strength * ratio, LARGEST_RATIO) / variance)
        if "gamma" in ranges.grid:
            shared["gamma"] = ranges.grid["gamma"][GAMMA_FACTORS.index(setting.gamma)]
        for number, fit in enumerate(setting.fits):
            # The weights that are not placed keep their values once, and are drawn after that.
            drawn = {name: each[rng.randint(len(each))] for name, each in ranges.grid.items()}
            others = (drawn if number else ranges.first) | shared
            weight = _power_of_two(fit * (1 + setting.strength) / variance)
            yield others | _placed(ranges, others, ratio, weight)


def manifold_ratio(params: Params) -> float:
    """Candidates with equal kernels, graphs and values of this number share a factorisation."""
    try:
        manifold = float(params.get("formulation__manifold", 1))
        return manifold / float(params.get("formulation__ridge", 1))
    except (TypeError, ValueError, ZeroDivisionError):  # one value per plane, or no ridge
        return 0.0


def _random_setting(rng: np.random.RandomState) -> Setting:
    return Setting(
        gamma=GAMMA_FACTORS[rng.randint(len(GAMMA_FACTORS))],
        strength=2.0 ** rng.randint(-6, 11),
        graph_power=rng.randint(1, 5),
        n_neighbors=(5, 7, 10, 20)[rng.randint(4)],
        sigma=2.0 ** rng.randint(-1, 2),
        normalize_graph=rng.rand() < 0.75,
        fits=tuple(2.0 ** rng.randint(-2, 11) for _ in range(2)),
    )


def _graph(ranges: Ranges, setting: Setting) -> tuple[Params, float]:
    """The parameters of the setting's graph, and 1 / frequency^p."""
    params = {name: getattr(setting, name) for name in ranges.graph}

    def planned() -> Plan:
        return replace(ranges.plan, options=replace(ranges.plan.options, **params))

    if "sigma" in ranges.grid:
        params["sigma"] = _multiple(_default_sigmas(planned()), setting.sigma)
    plan, degree = planned(), 1.0
    if not plan.options.normalize_graph:
        degrees = [graph.base.diagonal().mean() for graph in plan.geometry.graphs]
        degree = float(np.mean(degrees)) or 1.0
    return params, (LOW_FREQUENCY * degree) ** -plan.options.graph_power


def _variance(spaces: Collection[Space]) -> float:
    """The mean squared distance of a row from the centre of its space, averaged over the views."""
    found = []
    for space in spaces:
        rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(space.present))[:SAMPLE])
        gram = space.gram(rows, rows)
        found.append(gram.diagonal().mean() - gram.mean())
    positive = [each for each in found if each > 0]
    return float(np.exp(np.mean(np.log(positive)))) if positive else 1.0


def _placed(ranges: Ranges, others: Params, ratio: float, weight: float) -> Params:
    """The common weights that give these proportions. A weight with a grid of its own keeps it."""
    free = ranges.placed
    if "manifold" not in free:
        return {}
    if "ridge" in grids(ranges.plan.formulation):  # as in a twin, whose squared loss has weight 1
        values = {"ridge": 1 / weight, "manifold": ratio / weight}
    else:
        values = {"C": weight, "manifold": ratio}
    placed = {f"formulation__{k}": v * free[k] for k, v in values.items() if k in free}
    if "formulation__C" in placed and "consensus" in free:  # it keeps its proportion to C
        growth = placed["formulation__C"] / float(np.mean(ranges.first["formulation__C"]))
        placed["formulation__consensus"] = times(others["formulation__consensus"], growth)
    return placed


def _power_of_two(value: float) -> float:
    """The nearest one, so that equal ratios of weights are equal without rounding."""
    return float(2.0 ** np.round(np.log2(value))) if value else 0.0


# ---- How a regression's weights change when its targets are multiplied by a number ----
#
# A tube's width has the unit of y. So has the C of a hinge-like loss, but not that of a squared
# one. This is read from the values of the primal, and not from names. If the problem stays the same
# when y and the variables are multiplied by s and weight k by s^p_k, then its objective F is
# multiplied by some s^q. At s = 1 that gives Euler's equation, which is linear in p and q:
#
#     dF/ds + sum_k p_k weight_k dF/dweight_k = q F
#
# It holds at every point, and for each constraint with a q of its own. A variable of the primal's
# own need not have the unit of y: a kernel's weight mu has none. So each gets a further power, like
# a weight.

STEP = 1e-6  # of the finite differences
EXACT = 1e-4  # the largest residual of an equation that holds
# The columns of the q are shrunk, so that where there is a choice, the solution has q = 2.
SHRINK = 1e-2


def spread(targets: np.ndarray) -> float:
    """The standard deviation of the known targets, or 1 if they are all equal."""
    return float(np.nanstd(targets)) if np.nanmax(targets) > np.nanmin(targets) else 1.0


def _weight_factors(plan: Plan, ranges: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """The factor that converts each weight from standardised targets to the real ones.

    `ranges` holds values of each weight that suit standardised targets.
    """
    typical = {name: median_high(values) for name, values in ranges.items()}
    targets = plan.data.labels.targets
    if targets is None or not typical:
        return dict.fromkeys(typical, 1.0)
    size = spread(targets)
    standard = (targets - np.nanmean(targets)) / size
    powers, exact = _powers(plan, typical, standard, 1.0)
    if not exact:
        # The primal holds a constant in the unit of y, such as a fixed threshold. Take the nearest
        # whole powers at the real size of the targets.
        moved = {name: typical[name] * size ** round(p) for name, p in zip(typical, powers)}
        powers = _powers(plan, moved, standard, size)[0].round().clip(-2, 2)
    return {name: float(size**power) for name, power in zip(typical, powers)}


def _powers(
    plan: Plan, weights: Mapping[str, float], standard: np.ndarray, size: float
) -> tuple[np.ndarray, bool]:
    """The least-squares solution p of Euler's equation, and whether it is exact."""

    def structures(scale: float, changed: Mapping[str, float]) -> list[Structure]:
        formulation = copy.copy(plan.formulation).set_params(**{**weights, **changed})
        data = replace(plan.data, labels=replace(plan.data.labels, targets=scale * standard))
        primals = replace(plan, formulation=formulation, data=data).first_primals
        return [each.structure for each in primals]

    def slope(moved: list[Structure], scale: float, shrunk: Unknown | None = None) -> np.ndarray:
        return (base - _values(moved, scale, n_points, shrunk)).ravel() / STEP

    def weight_slope(name: str) -> np.ndarray:
        try:
            return slope(structures(size, {name: weights[name] * (1 - STEP)}), size)
        except (TypeError, ValueError, IndexError):  # a count, which takes no fraction
            return np.zeros(base.size)

    given, smaller = structures(size, {}), size * (1 - STEP)
    own = [x for structure in given for x in structure.unknowns if x.role is Role.OTHER]
    n_points = 8 + 2 * (len(weights) + len(own))
    base = _values(given, size, n_points)
    with np.errstate(all="ignore"):
        growth = slope(structures(smaller, {}), smaller)
        slopes = [*map(weight_slope, weights), *(slope(given, size, x) for x in own)]
        degrees = np.vstack([np.diag(row) for row in base])
        matrix = np.column_stack([*slopes, -SHRINK * degrees])
        sizes = np.abs(base.ravel()) + np.abs(growth)
        matrix, right = matrix / sizes[:, None], (2 * base.ravel() - growth) / sizes
    usable = np.isfinite(matrix).all(axis=1) & np.isfinite(right)
    matrix, right = matrix[usable], right[usable]
    solution = np.linalg.lstsq(matrix, right, rcond=1e-6)[0]
    exact = max_norm(matrix @ solution - right) < EXACT
    return solution[: len(weights)].round(2), bool(exact)


def _values(
    structures: list[Structure], scale: float, n_points: int, shrunk: Unknown | None = None
) -> np.ndarray:
    """A row for each seeded point: the objectives, and each constraint's sum of squared sides.

    The unknown `shrunk` is smaller by one step.
    """
    rng = np.random.default_rng(0)

    def drawn(x: Unknown) -> np.ndarray:
        size = scale * 10 ** rng.uniform(-1.5, 0.5) * (1 - STEP * (x is shrunk))
        entries = size * rng.normal(size=x.size) / np.sqrt(x.size)
        return np.abs(entries) if x.role is Role.OTHER else entries  # such as a divisor mu

    def row(structure: Structure) -> list[float]:
        at = Evaluation(structure, structure.point({x: drawn(x) for x in structure.unknowns}))
        sides = [
            sum(np.sum(dense(at.value(side)) ** 2) for side in constraint.args)
            for constraint in structure.constraints
        ]
        return [at.objective(), *sides]

    return np.array([np.hstack([row(each) for each in structures]) for _ in range(n_points)])
