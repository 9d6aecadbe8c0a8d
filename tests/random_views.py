"""Random primals on several views, whose folded dual is solved at six views, on other data.

python tests/random_views.py FIRST LAST

A fifth of them treat one view differently, and must be refused.
"""

import sys
import warnings
from collections import Counter
from itertools import combinations, permutations
from math import comb

import cvxpy as cp
import numpy as np
from derivations import optimum

from twinview import (
    MarginFormulation,
    RegressionFormulation,
    SolveError,
    TwinFormulation,
    dualize,
)
from twinview.derivation.any_views import Folder
from twinview.derivation.printing.statements import Program
from twinview.derivation.symbols import TO_SOLVE, sample
from twinview.derivation.working import of_formulation


def slack(t, name, cost, bounds):
    s = cp.Variable(t.size, name=name)
    return cost(s), bounds(s)


# Each maps the weights, a residual and a name for a slack to a loss and its constraints.
LOSSES = {
    "hinge": lambda e, t, _: (e @ cp.pos(t), []),
    "squared hinge": lambda e, t, _: (e @ cp.square(cp.pos(t)), []),
    "squared": lambda e, t, _: (e @ cp.square(t), []),
    "pinball": lambda e, t, _: (e @ cp.maximum(t, -0.4 * t), []),
    "huber": lambda e, t, _: (e @ cp.huber(t, 0.5), []),
    "logistic": lambda e, t, _: (e @ (cp.logistic(t) + cp.logistic(-t) / 4), []),
    "slack": lambda e, t, name: slack(t, name, lambda s: e @ s, lambda s: [s >= t, s >= 0]),
    "errors": lambda e, t, name: slack(t, name, cp.sum_squares, lambda s: [t == s]),
}
DISTANCES = {
    "absolute": lambda t, _: (cp.norm1(t), []),
    "squared": lambda t, _: (cp.sum_squares(t), []),
    "huber": lambda t, _: (cp.sum(cp.huber(t, 0.3)), []),
    "norm": lambda t, _: (cp.norm(t), []),
    "hinge": lambda t, _: (cp.sum(cp.pos(t - 0.05)), []),
    "tube": lambda t, name: slack(t, name, cp.sum, lambda s: [cp.abs(t) <= s + 0.05, s >= 0]),
}


def by_pair(pairs, factor=lambda count: 1):
    def differences(outputs):
        found = {f"{k}{j}": f - g for (k, f), (j, g) in pairs(enumerate(outputs), 2)}
        return factor(len(outputs)), found

    return differences


def from_centre(centre):
    def differences(outputs):
        middle = centre(outputs)
        return 1, {k: f - middle for k, f in enumerate(outputs)}

    return differences


CONSENSUS = {
    "none": lambda outputs: (1, {}),
    "pairs": by_pair(combinations),
    "mean of pairs": by_pair(combinations, lambda count: 1 / comb(count, 2)),
    "ordered pairs": by_pair(permutations, lambda count: 1 / (count - 1)),
    "mean": from_centre(lambda outputs: sum(outputs) / len(outputs)),
    "free centre": from_centre(lambda outputs: cp.Variable(outputs[0].size, name="g")),
}
# What is added to the weight of the loss in view k of so many.
FLAWS = {
    "first view": lambda k, count: k == 0,
    "last view": lambda k, count: k == count - 1,
    "two views": lambda k, count: count == 2,
    "fifth view": lambda k, count: k == 4,
}


def formulation(family, loss, consensus, distance, graph, flaw):
    class Random(family):
        C: float = 0.7
        ridge: float = 0.4
        consensus: float = 0.05
        multi_view = True

        def primal(self, data):
            if family is TwinFormulation:
                vectors, outputs = data.v, data.own_outputs
                residuals = [1 + view.B @ v for view, v in zip(data.views, data.v)]
            else:
                vectors, outputs = data.w, data.outputs
                is_margin = family is MarginFormulation
                residuals = [
                    1 - cp.multiply(data.y, f) if is_margin else data.y - f for f in outputs
                ]
            total, constraints = 0, []
            for k, (view, v, C, t) in enumerate(zip(data.views, vectors, self.C, residuals)):
                cost, more = LOSSES[loss](data.weights, t, f"xi_{k}")
                cost = cost * 0.5 if flaw and FLAWS[flaw](k, len(vectors)) else cost
                total += self.ridge * cp.sum_squares(v) / 2 + C * cost
                total += cp.sum_squares(outputs[k]) / 2 if family is TwinFormulation else 0
                total += 0.1 * view.roughness(v) if graph else 0
                constraints += more
            factor, differences = CONSENSUS[consensus](outputs)
            for index, t in differences.items():
                cost, more = DISTANCES[distance](t, f"eta{index}")
                total, constraints = total + self.consensus * factor * cost, constraints + more
            return cp.Problem(cp.Minimize(total), constraints)

    return Random()


def folded_optimum(dual, model, n_views, kernel=False, n_classes=3, counts=None):
    """Of the printed dual and of the primal in plain cvxpy, on data that `dualize` never saw."""
    counts = counts or {"V": n_views}
    rows = sample(model, n_views, TO_SOLVE, n_classes)
    rows.weights[:] = np.random.default_rng(n_views).uniform(0.2, 2, len(rows.weights))
    fresh = of_formulation(model, rows, 0, kernel=kernel, folded=True)
    folder, sections = Folder(list(counts.values()), list(counts), {}), dual._pages[0].sections
    found = {"maximise": [], "subject to": [], "where": []}
    for title, lines in sections.items():
        for line in lines:
            if line.label == "where" or title == "Dual":
                found[line.label] += [each.content[0] for each in folder.instances(line)]
    program = Program("maximise", *found["maximise"], found["subject to"], found["where"])
    posed = program.pose(dual._worked[0].names.scope(fresh.names))
    return optimum(posed), optimum(fresh.primal if fresh.primal.is_dcp() else fresh.dual.problem)


def outcome(seed):
    """What happened, and the model in words."""
    rng = np.random.default_rng(seed)
    family = [TwinFormulation, MarginFormulation, RegressionFormulation][rng.integers(3)]
    parts = [str(rng.choice(list(each))) for each in (LOSSES, CONSENSUS, DISTANCES)]
    graph, kernel = rng.random(2) < 0.3
    flaw = str(rng.choice(list(FLAWS))) if rng.random() < 0.2 else ""
    model, words = formulation(family, *parts, graph, flaw), f"{family.__name__} {parts} {flaw}"
    words += " graph" * bool(graph) + " kernel" * bool(kernel)
    try:
        dual = dualize(model, n_views="any", steps=True, kernel=bool(kernel))
    except SolveError as error:
        return "rightly refused" if flaw else "refused", f"{words}: {error}"
    is_right = np.isclose(*folded_optimum(dual, model, 6, bool(kernel)), rtol=1e-5, atol=1e-6)
    return "right" if is_right and not flaw else "wrong", words


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tally = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        verdict, words = outcome(seed)
        tally[verdict] += 1
        if not verdict.startswith("right"):
            print(seed, verdict, words, flush=True)
    print(dict(tally))
