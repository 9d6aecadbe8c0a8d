"""The default candidates of a model with a graph.

Divided by the weight of its ridge, such a primal is |w|^2 + ratio f'L^p f + weight loss. The useful
ratios differ by orders of magnitude between powers of L, and the loss must keep up with them, so
independent draws would waste most candidates. They are placed together instead:

    ratio = strength / (variance frequency^p),    weight = fit (1 + strength) / variance

Here `variance` is that of the rows in the kernel's space, and `frequency` is a low eigenvalue of L.
At a strength of 1, a smooth function costs about as much in the manifold term as in the ridge.
Neither number depends on any label.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ...geometry.spaces import Space
from ...language.parameters import PAPER_GRID, grids
from ..base import Estimator
from ..fitting.plan import Plan
from .grids import GAMMA_FACTORS, Params, Ranges, default_sigmas, per_view_value, times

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


def graph_candidates(
    model: Estimator,
    ranges: Ranges,
    n_iter: int | None,
    rng: np.random.RandomState,
    fixed: Collection[str],
) -> list[Params]:
    """The model's own values, those of `SETTINGS`, and then random ones up to `n_iter`.

    The names in `fixed` are not searched, nor are graph settings that differ from their defaults.
    """
    plan = ranges.plan
    names = ["normalize_graph", "graph_power", *(["n_neighbors"] if model.graph is None else [])]
    own_graph = {
        name: getattr(model, name)
        for name in names
        if name not in fixed and np.array_equal(getattr(model, name), getattr(Estimator, name))
    }
    variance = _variance(plan.design.geometry.spaces)

    @cache
    def graph(setting: Setting) -> tuple[Params, float]:
        return _graph(ranges, own_graph, setting)

    def of_setting(setting: Setting) -> Iterator[Params]:
        shared, ratio = graph(setting._replace(gamma=1, strength=1, fits=()))
        ratio = _power_of_two(min(setting.strength * ratio, LARGEST_RATIO) / variance)
        if "gamma" in ranges.grid:
            shared = shared | {"gamma": ranges.grid["gamma"][GAMMA_FACTORS.index(setting.gamma)]}
        for number, fit in enumerate(setting.fits):
            # The weights that are not placed keep their values once, and are drawn after that.
            drawn = {name: each[rng.randint(len(each))] for name, each in ranges.grid.items()}
            others = (drawn if number else ranges.first) | shared
            weight = _power_of_two(fit * (1 + setting.strength) / variance)
            yield others | _placed(ranges, others, ratio, weight)

    first = ranges.first | own_graph
    found = {repr(sorted(first.items())): first}
    settings = chain(SETTINGS, islice(_random_settings(rng), n_iter or 0))
    for each in chain.from_iterable(map(of_setting, settings)):
        if len(found) == n_iter:
            break
        found.setdefault(repr(sorted(each.items())), each)
    return list(found.values())


def manifold_ratio(params: Params, prefix: str = "") -> float:
    """Candidates with equal kernels, graphs and values of this number share a factorisation."""
    manifold, ridge = (params.get(f"{prefix}formulation__{k}", 1) for k in ("manifold", "ridge"))
    try:
        return float(manifold) / float(ridge)
    except (TypeError, ValueError, ZeroDivisionError):  # one value per plane, or no ridge
        return 0.0


def _random_settings(rng: np.random.RandomState) -> Iterator[Setting]:
    while True:
        yield Setting(
            gamma=GAMMA_FACTORS[rng.randint(len(GAMMA_FACTORS))],
            strength=2.0 ** rng.randint(-6, 11),
            graph_power=rng.randint(1, 5),
            n_neighbors=(5, 7, 10, 20)[rng.randint(4)],
            sigma=2.0 ** rng.randint(-1, 2),
            normalize_graph=rng.rand() < 0.75,
            fits=tuple(2.0 ** rng.randint(-2, 11) for _ in range(2)),
        )


def _graph(ranges: Ranges, names: Collection[str], setting: Setting) -> tuple[Params, float]:
    """The parameters of the setting's graph, and 1 / frequency^p."""
    plan, params = ranges.plan, {name: getattr(setting, name) for name in names}
    options = replace(plan.options, **params)
    if "sigma" in ranges.grid:
        sigmas = default_sigmas(plan, options)
        params["sigma"] = per_view_value([setting.sigma * sigma for sigma in sigmas])
        options = replace(options, sigma=params["sigma"])
    degree = 1.0 if options.normalize_graph else _mean_degree(replace(plan, options=options))
    return params, (LOW_FREQUENCY * degree) ** -options.graph_power


def _mean_degree(plan: Plan) -> float:
    graphs = plan.design.geometry.graphs
    return float(np.mean([graph.base.diagonal().mean() for graph in graphs])) or 1.0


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
    formulation = ranges.plan.formulation
    free = {
        name
        for name, grid in grids(formulation).items()
        if grid == PAPER_GRID and f"formulation__{name}" in ranges.grid
    }
    if "manifold" not in free:
        return {}
    if "ridge" in grids(formulation):  # as in a twin model, whose squared loss has the weight 1
        values = {"ridge": 1 / weight, "manifold": ratio / weight}
    else:
        values = {"C": weight, "manifold": ratio}
    placed = {f"formulation__{k}": v * ranges.factors[k] for k, v in values.items() if k in free}
    if {"C", "consensus"} <= free and "C" in values:  # the consensus keeps its proportion to C
        growth = placed["formulation__C"] / float(np.mean(ranges.first["formulation__C"]))
        placed["formulation__consensus"] = times(others["formulation__consensus"], growth)
    return placed


def _power_of_two(value: float) -> float:
    """The nearest one, so that equal ratios of weights are equal without rounding."""
    return float(2.0 ** np.round(np.log2(value))) if value else 0.0
