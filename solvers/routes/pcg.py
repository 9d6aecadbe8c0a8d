"""Training in the primal, certified by the formulation's own primal and dual."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import SolveError
from ..analysis.structure import Structure, analyse
from ..attempt import Attempt
from ..certificate import evaluate
from .alternation import Alternation
from .general import bound_at


def supports_pcg(formulation: Any) -> bool:
    return formulation.follows_primal("kernel_form") and formulation.follows_primal("dual")


def refusal(formulation: Any) -> SolveError:
    return SolveError(
        "solver='pcg' is written for the objective of LapSVM and LpMKL, and that of "
        f"{type(formulation).__name__} is another or has been changed. Use solver='auto'."
    )


def pcg_attempts(
    bound: Any, data: Any, primal: Structure, tol: float, early_stopping: bool, required: bool
) -> Iterator[Attempt]:
    """Another objective is an error if this route is `required`, and otherwise yields nothing."""
    training = Alternation(bound.kernel_form(), data.task) if supports_pcg(bound) else None
    if training is None or not _same_objective(training, data, primal):
        if required:
            raise refusal(bound)
        return
    form = training.form
    dual = analyse(bound.dual(data).problem, eliminate_slacks=False)
    for state in training.run(tol, early_stopping):
        _assign(data, state.w, state.b)
        for variable in dual.variables:
            value = np.zeros(variable.shape)
            if variable.name() == "alpha":
                value = state.alpha
            elif variable.name() == "z":
                value = np.sqrt(form.manifold) * (data.R.value @ state.outputs)
            variable.save_value(value)
        yield replace(bound_at(dual, "pcg"), history=tuple(training.history))


def _same_objective(training: Alternation, data: Any, primal: Structure) -> bool:
    """Compare the two at a random point, where every term is at work."""
    rng = np.random.default_rng(0)
    w = [rng.normal(size=variable.size) for variable in data.w]
    _assign(data, w, 0.5)
    own = training.objective(w, 0.5 * training.form.bias)
    unconstrained = not primal.problem.constraints
    return unconstrained and bool(np.isclose(evaluate(primal.problem)[0], own, 1e-8, 0))


def _assign(data: Any, w: list[np.ndarray], b: float) -> None:
    for variable, value in zip(data.w, w):
        variable.save_value(value)
    data.b[0].save_value(np.asarray(b))
