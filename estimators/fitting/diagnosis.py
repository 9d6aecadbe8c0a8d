"""Warnings about a fit that is optimal, but is probably not the model that the user wants."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.stats import iqr
from sklearn.utils.sparsefuncs import mean_variance_axis

from ...geometry.kernels import Kernel, Matrix
from ...language.formulation import fields, is_weight
from ...language.matrices import Scope
from .plan import Plan
from .tasks import recalls, winners

# Gives the fitted model's decision values on the training rows at these positions.
Scores = Callable[[np.ndarray], np.ndarray]

# Skill is balanced accuracy, rescaled so that chance has 0 and no mistake has 1. With two classes,
# these are balanced accuracies of 55% and 80%.
NEAR_CHANCE, CLEAR_SKILL = 0.1, 0.6
# A balanced accuracy below this share of chance suggests a wrong sign.
REVERSED = 0.95
# The rows that are looked at first, which nearly always settle a question, and the most.
SAMPLE, LARGEST_SAMPLE = 32, 2048
# The most rows for a regression. They are spread evenly over the sorted targets.
TARGET_SAMPLE = 512
# A row is isolated if its RBF value with every other row is below this.
ISOLATED = 1e-3
# Classes are unbalanced if one weighs more than this multiple of another.
UNBALANCED = 1.2
# Features need scaling if every spread is below SMALL, or one is UNEVEN times another.
SMALL, UNEVEN = 0.1, 100
# Shares of the targets' variance. Under HALF is suspect if there is a likely cause, and so is
# EVERYTHING if the targets are small, where the default C leaves nearly no ridge.
NOTHING, HALF, EVERYTHING = 0.05, 0.5, 0.98
# A target is wild if it lies this many interquartile ranges from the median.
WILD = 10
# The default weights suit targets whose spread is within this factor of 1.
TARGET_SPREAD = 10
# The remedy divides the consensus by this.
CONSENSUS_FACTOR = 64


def graph_warnings(plan: Plan) -> list[str]:
    """Warn if the user's own graph has no effect."""
    name = type(plan.formulation).__name__
    if plan.options.graph is None or _weights(plan).get("manifold") == 0:
        return []
    if plan.scope < Scope.GRAPH:
        return [f"graph= has no effect, because {name} uses no graph. Models such as LapSVM do."]
    geometry = plan.geometry
    for source, graph in zip(geometry.sources, geometry.graphs):
        if (graph.base != 0).sum() == np.count_nonzero(graph.base.diagonal()):
            return [
                f"The graph of view {source + 1} has no edges, so it does not smooth {name}. "
                "graph= needs a positive entry for each pair of neighbours, off the diagonal."
            ]
    return []


def kernel_warnings(plan: Plan) -> list[str]:
    """Warn of a view whose kernels are all so narrow that they are nearly the identity."""
    pairs = list(zip(plan.kernels, plan.bases))
    wide = {kernel.source for kernel, basis in pairs if not _is_identity(kernel, basis)}
    narrow = {kernel.source: kernel.gamma for kernel, _ in pairs if kernel.source not in wide}
    return [
        f"The RBF kernel of view {source + 1} is nearly the identity: at gamma={gamma:.3g}, most "
        "training rows are far from all others, so most new rows will get the same output. Lower "
        "gamma, leave it at None, or set scale='standard'."
        for source, gamma in narrow.items()
    ]


def _is_identity(kernel: Kernel, basis: Matrix) -> bool:
    if kernel.function != "rbf" or basis.shape[0] < 2:
        return False
    gram = kernel.gram(basis[:: 1 + basis.shape[0] // SAMPLE], basis)
    return bool(np.median(np.sum(gram > ISOLATED * kernel.scale, axis=1)) == 1)


def collapse_warnings(plan: Plan, flat: Sequence[object], scores: Scores) -> list[str]:
    """Warn if a plane has w = 0, or if a classifier is near chance on its own training rows.

    `flat` has the classes of such planes.
    """
    name, findings = type(plan.formulation).__name__, []
    if flat:
        plane = "The plane" if flat[0] is None else f"The plane of class {flat[0]!r}"
        findings.append(f"{plane} collapsed to w = 0, or nearly, so it ignores the features.")
    weakness = _weakness(plan, scores) if plan.task.name == "classification" else None
    if weakness:
        findings.append(f"{name} {weakness}")
    return [" ".join([*findings, _remedy(plan, bool(flat))])] if findings else []


def regression_warnings(plan: Plan, scores: Scores) -> list[str]:
    """Warn if a regression explains nothing of its training rows, or if units may spoil it."""
    targets, model = plan.data.labels.targets, plan.formulation
    if targets is None:
        return []
    rows = np.flatnonzero(plan.labelled)
    rows = rows[np.argsort(targets[rows])][:: 1 + len(rows) // TARGET_SAMPLE]
    # A robust loss rightly ignores wild targets.
    rows = rows[np.abs(targets[rows] - np.median(targets[rows])) <= WILD * iqr(targets[rows])]
    try:
        y, f = targets[rows], scores(rows)
    except ValueError:  # a row lacks something that the rule needs
        return []
    if np.ptp(y) == 0:
        return []
    explained, causes = 1 - np.var(y - f) / y.var(), []
    is_untuned = np.array_equal(getattr(model, "C", 1), getattr(type(model), "C", 1))
    is_off = is_untuned and not 1 / TARGET_SPREAD < y.std() < TARGET_SPREAD
    # Squares alone have no unit. This comes last, since it may have to build the primal.
    is_off = is_off and any(each.structure.blocks for each in plan.first_primals)
    if is_off:
        causes.append(f"The default weights suit targets with a spread near 1, not {y.std():.2g}.")
    if any(each.function == "rbf" for each in plan.kernels) and _needs_scaling(plan):
        causes.append("The columns' spreads may not suit the kernel, so try scale='standard'.")
    # A quantile may rightly follow the spread of the targets in place of their mean.
    if max(explained, f.var() / y.var()) < (HALF if causes else NOTHING):
        finding = f"explains only {max(explained, 0):.0%} of the variance of its training targets."
    elif is_off and y.std() < 1 and explained > EVERYTHING:
        finding = "follows its training targets so closely that it may have fitted their noise."
    else:
        return []
    remedy = "Search tunes the weights in the unit of the targets."
    return [" ".join([type(model).__name__, finding, *causes, remedy])]


def _weakness(plan: Plan, scores: Scores) -> str | None:
    """What is wrong with the predictions for labelled rows, if their skill is low."""
    codes, classes = plan.data.labels.codes, plan.data.labels.classes.tolist()
    chance = 1 / len(classes)
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(plan.labelled))
    by_class = [shuffled[codes[shuffled] == code] for code in np.unique(codes[shuffled])]
    for size in SAMPLE, LARGEST_SAMPLE:
        rows = np.concatenate([each[: 1 + size // len(by_class)] for each in by_class])
        try:
            predicted = winners(scores(rows))
        except ValueError:  # a row lacks something that the rule needs, so it gets no class
            return None
        accuracy = recalls(codes[rows], predicted, plan.weights[rows]).mean()
        skill = (accuracy - chance) / (1 - chance)
        if skill >= CLEAR_SKILL:
            break
    if skill >= NEAR_CHANCE:
        return None
    if np.ptp(predicted) == 0:
        return f"collapsed: it predicts the class {classes[predicted[0]]!r} for every training row."
    score = f"its balanced accuracy on its training rows is {accuracy:.0%}."
    if accuracy >= REVERSED * chance:
        return f"collapsed to near chance: {score}"
    return (
        f"is worse than chance: {score} If the primal is your own, check the signs of its "
        "outputs, and that its decision_rule suits its loss."
    )


def _remedy(plan: Plan, is_flat: bool) -> str:
    """The changes that suit this model and data. It names only weights that the model has."""
    weights, task = _weights(plan), plan.task.name
    if task == "novelty detection":
        return (
            "No plane parts the origin from rows that surround it. Use kernel='rbf', or do not "
            "centre the features."
        )
    first = []
    if task == "classification" and _can_be_balanced(plan):
        first.append("set class_weight='balanced'")
    if task == "regression" and weights.get("epsilon"):
        first.append("lower epsilon")
    if weights.get("consensus") and len(plan.kernels) > 1:
        first.append(f"lower consensus to {weights['consensus'] / CONSENSUS_FACTOR:.2g}")
    if _needs_scaling(plan):
        first.append("set scale='standard'")
    # A plane that is not flat may rank the rows well, and only cut them in the wrong place.
    further = [] if is_flat or plan.task.calibrate else ["set calibrate=True"]
    if all(kernel.function == "linear" for kernel in plan.kernels):
        further.append("use kernel='rbf'")
    if 0 < weights.get("C", 0) < np.inf:
        further.append("raise C")
    further += [f"lower {each}" for each in ("manifold", "ridge") if weights.get(each)]
    if task == "regression":
        further.append("check the scaling of the targets")
    text = _listed([*further, "tune the model with Search"], "or") + "."
    if first:
        text = f"{_listed(first, 'and')}. If that is not enough, {text}"
    return text[0].upper() + text[1:]


def _listed(items: list[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _weights(plan: Plan) -> dict[str, float]:
    """The largest value of each weight that the formulation has."""
    names = [field.name for field in fields(plan.formulation) if is_weight(field)]
    return {name: float(np.max(getattr(plan.formulation, name))) for name in names}


def _can_be_balanced(plan: Plan) -> bool:
    """Whether the classes have unequal weights, and the primal accepts weights."""
    totals = np.bincount(plan.data.labels.codes[plan.labelled], plan.weights[plan.labelled])
    takes_weights = all("weights" in p.subproblem.usage.needs for p in plan.first_primals)
    return takes_weights and bool(totals.max() > UNBALANCED * totals.min())


def _needs_scaling(plan: Plan) -> bool:
    if plan.options.scale is not None:
        return False
    for source in {each.source for each in plan.kernels if each.function != "precomputed"}:
        spreads = _spreads(plan.data.views[source][plan.data.present[source]])
        if spreads.size and not SMALL < spreads.max() < UNEVEN * spreads.min():
            return True
    return False


def _spreads(X: Matrix) -> np.ndarray:
    """The standard deviations of the columns that vary."""
    if sparse.issparse(X):
        variances = mean_variance_axis(X, axis=0)[1]
        return np.sqrt(variances[variances > 0])
    return X.std(axis=0)[np.ptp(X, axis=0) > 0]
