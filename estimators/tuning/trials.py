"""Score candidates that share a geometry, on every fold, without rebuilding what they share."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from ...geometry.views import Geometry
from ...language.probes import moderated
from ...language.traits import weights_are_replaceable
from ...solvers.audit import dual_is_stale
from ...solvers.routes.choice import Settings
from ..fitting.labels import Labels, row_weights
from ..fitting.multiclass import binary_decisions, class_scores, make_task, pairs, winners
from ..fitting.planes import decision_rule
from ..fitting.settings import check_settings
from ..fitting.training import Design, TrainingSet, Workshop
from .seats import Seat

Fold = tuple[np.ndarray, np.ndarray]
# Parameters that change neither the features nor the graphs.
LIGHT = ("distance", "solver", "tol", "early_stopping", "n_jobs", "class_weight", "multiclass")


class Trial(NamedTuple):
    """One candidate's score and margin on each fold, and its worst gap or why it failed."""

    scores: np.ndarray
    margins: np.ndarray
    gap: float
    error: str | None = None


def configured(model: Any, params: dict[str, Any]) -> Any:
    """A shallow `clone(model).set_params(**params)`, which takes a fraction of the time."""
    model = copy.copy(model)
    model.formulation = copy.copy(params.get("formulation", model.formulation))
    for name, value in params.items():
        if name.startswith("formulation__"):
            setattr(model.formulation, name.removeprefix("formulation__"), value)
        elif name != "formulation":
            setattr(model, name, value)
    return model


def geometry_key(model: Any) -> tuple[str, ...]:
    """Equal for candidates with the same terms, features and graphs; sorted, kernels come first."""
    rest = {k: v for k, v in vars(model).items() if k not in (*LIGHT, "formulation", "sigma")}
    formulation = model.formulation
    try:
        terms = repr((type(formulation), moderated(formulation)))
    except TypeError:  # a weight that is no number; its own trial reports that
        terms = repr(formulation)
    return repr({k: v for k, v in rest.items() if not k.endswith("_")}), repr(model.sigma), terms


def run_trials(
    models: list[Any], data: TrainingSet, sample_weight: Any, folds: list[Fold], scoring: str
) -> list[Trial]:
    """The result depends on these arguments alone, so on neither the worker nor their number."""
    workshop, trials = Workshop(data), []
    bench, key = None, None
    with ThreadpoolController().limit(limits=1):
        for model in models:
            try:
                check_settings(model)
                mine = geometry_key(model), repr(model.class_weight), model.multiclass
                if bench is None or mine != key:
                    design = workshop.design(model)
                    bench, key = Bench(design, workshop.geometry(model, design)), mine
                trials.append(bench.trial(model, data, sample_weight, folds, scoring))
            except Exception as error:  # one bad candidate must not end a long search
                nothing = np.full(len(folds), np.nan)
                trials.append(Trial(nothing, nothing, np.nan, f"{type(error).__name__}: {error}"))
    return trials


@dataclass
class Bench:
    design: Design
    geometry: Geometry
    seats: dict[int, list[Seat]] = field(default_factory=dict)

    def trial(
        self, model: Any, data: TrainingSet, sample_weight: Any, folds: list[Fold], scoring: str
    ) -> Trial:
        formulation, views = model.formulation, self.geometry.views
        formulation.check(len(views))
        written = formulation.follows_primal("dual") and not dual_is_stale(formulation, len(views))
        solver = "search" if model.solver == "auto" else model.solver
        settings = Settings(solver, model.tol, written, model.early_stopping)
        rule, n_classes = decision_rule(formulation, model.distance), len(data.labels.classes)
        reuse = weights_are_replaceable(formulation, len(views))
        results, gap = [], 0.0
        for number, (train, test) in enumerate(folds):
            if number not in self.seats:
                self.seats[number] = self._seats(model, data, sample_weight, train)
            solutions = [seat.solve(formulation, settings, reuse) for seat in self.seats[number]]
            gap = max(gap, *(solution.certificate.error for solution in solutions))
            rows = np.searchsorted(self.design.rows, test)
            values = np.empty((len(rows), len(solutions), len(views)))
            for k, view in enumerate(views):
                W = np.column_stack([solution.w[k] for solution in solutions])
                values[:, :, k] = view.features.Phi[rows] @ W + [each.b[k] for each in solutions]
            norms = np.array([[np.linalg.norm(w) for w in each.w] for each in solutions])
            scores = class_scores(
                binary_decisions(values, norms, rule), n_classes, model.multiclass
            )
            results.append(_measure(scores, data.labels.codes[test], scoring))
        scores, margins = np.array(results).T
        return Trial(scores, margins, gap)

    def _seats(
        self, model: Any, data: TrainingSet, sample_weight: Any, train: np.ndarray
    ) -> list[Seat]:
        """Held-out rows keep their place in the kernel and the graph, without their labels."""
        codes = np.full(len(data.labels.codes), -1)
        codes[train] = data.labels.codes[train]
        weights = row_weights(Labels(data.labels.classes, codes), model.class_weight, sample_weight)
        rows, seats = self.design.rows, []
        for pair in pairs(len(data.labels.classes), model.multiclass):
            task = make_task(self.geometry, codes[rows], weights[rows], pair)
            task = replace(task, unlabelled=~data.labels.known[rows])
            seats += [Seat(each, k) for k, each in enumerate(model.formulation.subproblems(task))]
        return seats


def _measure(scores: np.ndarray, truth: np.ndarray, scoring: str) -> tuple[float, float]:
    """The score, and the mean margin in units of the decision values' own size."""
    if scores.ndim == 1:
        margins = np.where(truth == 1, scores, -scores)
    else:
        own = truth[:, None] == np.arange(scores.shape[1])
        margins = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
    weights = 1 / np.bincount(truth)[truth] if scoring == "balanced_accuracy" else None
    size = np.sqrt(np.average(margins**2, weights=weights)) or 1.0
    correct = winners(scores) == truth
    return np.average(correct, weights=weights), np.average(margins, weights=weights) / size
