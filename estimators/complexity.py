"""Rademacher bounds for LapSVM and LpMKL: our reconstruction of section 4 of Liang et al."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..geometry.rademacher import Trace, khintchine
from ..language.kernel_form import KernelForm
from .fitting.training import Workshop, training_set


@dataclass(frozen=True)
class RademacherBounds:
    """Bounds on the empirical complexity of {f : |f|^2 + manifold f'Lf <= radius^2}, bias aside.

    `lower` and `upper` hold for the fitted kernel weights taken as fixed. `learned` is an upper
    bound that allows for their having been chosen from the unit p-ball.
    """

    lower: float
    upper: float
    learned: float
    radius: float


def rademacher_bounds(model: Any, X: Any, y: Any) -> RademacherBounds:
    """The bounds for a fitted two-class LapSVM or LpMKL, on the data that it was fitted to."""
    check_is_fitted(model)
    if len(model.classes_) != 2:
        raise ValueError(f"The bounds are for two classes; the model has {len(model.classes_)}.")
    form, trace, total_weight = _trace(model, X, y)
    # The zero function costs C for each labelled row, and the trained one costs no more.
    radius = float(np.sqrt(2 * form.C * total_weight))
    factor = 2 * radius / trace.labelled.sum()
    fixed, _ = trace.at(getattr(model, "kernel_weights_", np.ones(1)))
    # Every r in [1, p*] gives a bound. Beyond log(kernels), eta_r grows faster than U_r falls.
    top = min(np.inf if form.p == 1 else 1 / (1 - 1 / form.p), 2 + np.log(len(trace.features)))
    learned = min(
        khintchine(r) * trace.maximum(np.inf if r == 1 else r / (r - 1))[0]
        for r in np.unique(np.linspace(1, top, 5))
    )
    lower, upper, learned = (float(factor * np.sqrt(U)) for U in (fixed / 2, fixed, learned))
    return RademacherBounds(lower, upper, learned, radius)


def rademacher_weights(model: Any, X: Any, y: Any) -> np.ndarray:
    """The kernel weights of unit p-norm at which the bound is attained. They ignore the classes.

    To train with them, use `Classifier(LpMKL(p=inf), kernel_scale=weights)`.
    """
    form, trace, _ = _trace(model, X, y)
    return trace.maximum(form.p)[1]


def _trace(model: Any, X: Any, y: Any) -> tuple[KernelForm, Trace, float]:
    data = training_set(model, X, y)
    if not model.formulation.follows_primal("kernel_form"):
        name = type(model.formulation).__name__
        raise ValueError(f"The Rademacher bounds hold for LapSVM and LpMKL, not for {name}.")
    workshop = Workshop(data)
    design = workshop.design(model)
    geometry, form = workshop.geometry(model, design), model.formulation.kernel_form()
    features = [view.features.Phi for view in geometry.views]
    trace = Trace(features, form.manifold * geometry.L, data.labels.known[design.rows])
    return form, trace, float(data.weights[data.labels.known].sum())
