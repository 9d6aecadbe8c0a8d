"""Training in the primal, for the structure of LapSVM and LpMKL."""

from collections.abc import Iterator

import numpy as np

from ...analysis.losses.norms import Norm
from .alternation import Alternation
from .base import Attempt, ConvexProblem
from .kernel_sum import kernel_sum


class ConjugateGradientsRoute:
    name = "conjugate gradients"

    def refusal(self, problem: ConvexProblem) -> str | None:
        if kernel_sum(problem.structure) is None:
            return "is written for the objective of LapSVM and LpMKL, and this is of another form"
        return None

    def attempts(self, problem: ConvexProblem) -> Iterator[Attempt]:
        structure, settings = problem.structure, problem.settings
        form = kernel_sum(structure)
        assert form is not None
        training = Alternation(form, [structure.spaces[w] for w in form.vectors], settings.report)
        constant = float(np.sum(structure.constant.value))
        for state in training.run(settings.tol, settings.early_stopping):
            values = dict(zip(form.vectors, state.w))
            values |= {form.bias: np.array([state.b])} if form.bias else {}
            # The multipliers of a norm follow from the others.
            multipliers = [
                [np.zeros(1) for _ in block.arguments]
                if isinstance(block.loss, Norm)
                else [form.scale * state.alpha[form.rows]]
                for block in structure.blocks
            ]
            history = tuple(constant + form.scale * value for value in training.history)
            yield Attempt("pcg", structure.point(values), multipliers, history=history)
