"""Tune and fit a compared method on all the rows of a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from ...estimators.base import Estimator
from ...estimators.fitting.options import require_choice
from .examples import Examples
from .methods import Method
from .scaling import ScaleColumns, scale_views
from .scenarios import preprocessing_views
from .tuning import Budget, choose


@dataclass(frozen=True, eq=False)
class Refit:
    """What a comparison was given, apart from its splits and its noise."""

    methods: Sequence[Method]
    tasks: Mapping[str, Examples]
    budget: Budget
    scale: str | None
    seed: int

    def code(self) -> str:
        """The call of `Comparison.refit` for each method, on the first task."""
        task = f", task={next(iter(self.tasks))!r}" if len(self.tasks) > 1 else ""
        calls = [f"model = result.refit({each.name!r}{task})" for each in self.methods]
        return "\n".join(
            ["# To tune a method in the same way on all the rows, and fit it:", *calls]
        )

    def fit(self, name: str, task: str | None) -> BaseEstimator:
        methods = {method.name: method for method in self.methods}
        require_choice("method", name, tuple(methods))
        if task is None and len(self.tasks) > 1:
            raise ValueError(f"Name the task to fit on, with task=: {', '.join(self.tasks)}.")
        task = next(iter(self.tasks)) if task is None else task
        require_choice("task", task, tuple(self.tasks))
        method, examples = methods[name], self.tasks[task]
        if self.scale is None:
            return self._tuned(method, examples)
        if isinstance(method.model, Estimator):
            method = method.with_setting(scale=method.model.scale or self.scale)
            return self._tuned(method, examples)
        source = preprocessing_views(examples)
        scaled = replace(examples, views=scale_views(self.scale, source, examples.views))
        scaler = ScaleColumns(self.scale).fit(source)
        return Pipeline([("scale", scaler), ("model", self._tuned(method, scaled))])

    def _tuned(self, method: Method, examples: Examples) -> BaseEstimator:
        return choose(method, examples, self.budget, self.seed).method.fit(examples)
