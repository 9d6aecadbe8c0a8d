"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from ..documents import Document, Table
from ..errors import unknown
from ..estimators.estimator import Estimator
from ..estimators.fitting.options import require_choice
from ..estimators.tuning.metrics import Metric, read_metrics
from ..estimators.tuning.scoring import Scoring
from .examples import Examples
from .figures import cd_diagram, dot_plot, noise_curves, score_map
from .methods import Method
from .protocol import KEPT, NOISES, Budget, check_names, choose, scored
from .report import write_report
from .scenarios import ScaleColumns, preprocessing_views, scale_views
from .statistics import (
    Friedman,
    by_setting,
    can_rank,
    cautions,
    friedman,
    mean_ranks,
    mean_scores,
    merits,
    paired_tests,
    usual_params,
    wilcoxon,
    win_tie_loss,
)
from .tables import (
    ALL_PAIRS_UP_TO,
    WIDEST,
    params_table,
    ranking_table,
    score_table,
    tests_table,
    time_tables,
)
from .typeset import as_latex, class_columns


class Comparison:
    """What `compare` found. Print it, or show it in a notebook, for the whole report.

    Means, ranks and tests are of the `scoring` metric; `select` turns to another. With several
    levels of noise, ranks and tests across tasks average each task over its levels, so that
    a data set counts once.

    Attributes
    ----------
    runs : one line per run, with a column per metric. Scores for classes are in per cent.
    """

    def __init__(
        self,
        runs: pd.DataFrame,
        scores: Sequence[Metric],
        notes: Sequence[str],
        reference: str | None = None,
        refit: Callable[[str, str | None], BaseEstimator] | None = None,
        code: str = "",
    ) -> None:
        self.runs = runs.drop(columns=["setting", *KEPT])
        self._runs = runs.assign(setting=_noise_names(runs))
        self._has_levels = self._runs["setting"].nunique() > 1
        self._metrics, self._score = scores, scores[0]
        self._notes = notes
        self._reference = reference or runs["method"].iloc[0]
        self._refit = refit
        self._code = code  # the lines that end the report

    def refit(self, method: str, task: str | None = None) -> BaseEstimator:
        """Tune a method on all the rows, with the same grid, budget and scaling, and fit it.

        No label is hidden and no noise is added. The model takes unscaled rows, with the views
        joined side by side if the comparison joined them. Name the `task` if there are several.
        """
        assert self._refit is not None, "only the scripts make a result without it"
        return self._refit(method, task)

    def select(
        self,
        metric: Scoring | None = None,
        *,
        label_noise: float | None = None,
        feature_noise: float | None = None,
    ) -> Comparison:
        """The same runs by another metric, or at one level of noise. Nothing is fitted again."""
        runs, scores = self._runs, self._metrics
        for name, level in zip(NOISES, (label_noise, feature_noise)):
            if level is not None:
                runs = runs[np.isclose(runs[name], level)].reset_index(drop=True)
                if runs.empty:
                    raise unknown(name, level, [f"{x:g}" for x in self._runs[name].unique()])
        named = [each for each in scores if each.name == metric]
        if named:
            scores = named
        elif metric is not None:
            first = runs.groupby("task")["outputs"].first().dropna()
            has_classes = any(outputs.classes.size for outputs in first)
            metrics = read_metrics(metric, "classification" if has_classes else "regression")
            check_names(metrics)
            for each in metrics:
                if each.needs_model:
                    raise ValueError(f"{each.name} needs the models. Pass it to compare(metrics=).")
                for outputs in first:
                    each.check(outputs.classes)
            runs, scores = scored(runs, metrics), metrics
        return Comparison(runs, scores, self._notes, self._reference, self._refit, self._code)

    @property
    def table(self) -> pd.DataFrame:
        """The mean test score, with methods down and tasks across."""
        return mean_scores(self._by_level(), self._score.name)

    @property
    def ranks(self) -> pd.Series:
        """Each method's mean rank across the tasks; 1 is best."""
        return mean_ranks(self._merits())

    @property
    def tests(self) -> pd.DataFrame:
        """For each task and pair of methods: the mean difference, t, p, and p after Holm."""
        return paired_tests(self._by_level(), self._score)

    @property
    def params(self) -> pd.DataFrame:
        """The parameters chosen most often, with methods down and tasks across."""
        return usual_params(self._by_level())

    @property
    def predictions(self) -> pd.DataFrame:
        """One line per run and test row: its label, the prediction and the decision values."""
        parts = []
        for run in self._runs[self._runs["error"] == ""].to_dict("records"):
            outputs = run["outputs"]
            part = {name: run[name] for name in ("task", *NOISES, "method", "repeat")}
            part |= {
                "row": run["test_rows"],
                "label": outputs.labels(outputs.truth),
                "prediction": outputs.labels(outputs.predicted),
            }
            if outputs.confidence is not None:
                part |= class_columns("decision", outputs.confidence, outputs.classes)
            parts.append(pd.DataFrame(part))
        return pd.concat(parts, ignore_index=True)

    def friedman(self) -> Friedman:
        """The Friedman and Iman-Davenport tests across tasks, and Nemenyi's critical difference."""
        return friedman(self._merits())

    def wilcoxon(self, method: str | None = None) -> pd.DataFrame:
        """Signed-rank tests across tasks: of every pair, or of `method` against each other.

        For an error, `difference` is 100 log(the other's / the method's): a lead is positive.
        """
        return wilcoxon(self._merits(), method)

    def win_tie_loss(self, method: str) -> pd.DataFrame:
        """On how many tasks `method` beats, ties with and loses to each other method."""
        return win_tie_loss(self._merits(), method)

    def cd_diagram(self) -> Figure:
        """A new critical-difference diagram, with one panel per level of noise."""
        tests = {
            f"Mean rank by {self._score.title}{condition}": friedman(merits(runs, self._score))
            for condition, runs in self._parts()
        }
        return cd_diagram(tests)

    def figure(self) -> Figure:
        """A new figure of the scores: of every run, of many tasks' means, or against the noise."""
        if self._has_levels:
            return noise_curves(self._runs, self._score)
        many = self._runs["task"].nunique() > WIDEST
        return (score_map if many else dot_plot)(self._runs, self._score)

    def to_markdown(self, *, params: bool = False, times: bool = False) -> str:
        """The report. `params` and `times` add the chosen parameters and the seconds taken."""
        return self._report(params, times).markdown()

    def to_latex(self, *, params: bool = False, times: bool = False) -> str:
        """The tables, for the booktabs package, each within a page."""
        return as_latex(self._report(params, times).tables)

    def to_text(self, *, params: bool = False, times: bool = False) -> str:
        """The report as `print` shows it."""
        return self._report(params, times).text()

    __repr__ = to_text
    _repr_markdown_ = to_markdown

    def _repr_html_(self) -> str:
        return self._report().html()

    def _write(self, folder: Path, settings: dict[str, object]) -> None:
        figures = {"figure": self.figure()}
        if can_rank(self._merits()):
            figures["cd_diagram"] = self.cd_diagram()
        details = self._details(params=True, times=True)
        write_report(folder, self.runs, self._report(), figures, settings, details)

    def _merits(self) -> pd.DataFrame:
        return merits(self._runs, self._score)

    def _by_level(self) -> pd.DataFrame:
        return by_setting(self._runs) if self._has_levels else self._runs

    def _parts(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """The runs of each level of noise, with the words that name it in a caption."""
        is_noisy = self._runs[NOISES].to_numpy().any()
        for name, runs in self._runs.groupby("setting", sort=False):
            yield f" at {name}".replace("% noise", "% label noise") if is_noisy else "", runs

    def _report(self, params: bool = False, times: bool = False) -> Document:
        tables = []
        for condition, runs in self._parts():
            tables += [score_table(runs, m, condition) for m in self._metrics]
            n_tasks, n_methods = runs["task"].nunique(), runs["method"].nunique()
            if n_tasks > 1 and n_methods > 1:
                tables += [
                    ranking_table(runs, m, self._reference, condition)
                    for m in self._metrics
                    if runs[m.name].notna().any()
                ]
            if n_tasks <= WIDEST:
                reference = self._reference if n_methods > ALL_PAIRS_UP_TO else None
                tests = paired_tests(runs, self._score, reference)
                if tests["p"].notna().any():
                    tables.append(tests_table(tests, self._score, condition))
        return Document(tables + self._details(params, times), self._all_notes(), self._code)

    def _details(self, params: bool, times: bool) -> list[Table]:
        tables = [params_table(runs, condition) for condition, runs in self._parts() if params]
        tables = [table for table in tables if len(table.cells)]
        return tables + time_tables(self._runs) if times else tables

    def _all_notes(self) -> list[str]:
        done = self._runs[self._runs["error"] == ""]
        notes = [*self._notes, *cautions(self._runs)]
        for metric in self._metrics:
            missing = done[metric.name].isna().sum()
            if missing:
                notes.append(
                    f"{metric.title} is not defined for {missing} of {len(done)} runs, which "
                    "its means leave out."
                )
        return notes


def _noise_names(runs: pd.DataFrame) -> pd.Series:
    """The noise of each run, in words."""
    labels, features = (100 * runs[name] for name in NOISES)
    if not features.any():
        return labels.map("{:g}% noise".format)
    names = features.map("{:g}% feature noise".format)
    return labels.map("{:g}% label noise and ".format) + names if labels.any() else names


def refitted(
    methods: Sequence[Method],
    tasks: Mapping[str, Examples],
    budget: Budget,
    scale: str | None,
    seed: int,
    name: str,
    task: str | None,
) -> BaseEstimator:
    """`Comparison.refit(name, task)`, for a comparison that was given the other arguments."""
    by_name = {method.name: method for method in methods}
    require_choice("method", name, tuple(by_name))
    if task is None:
        if len(tasks) > 1:
            raise ValueError(f"Name the task to fit on, with task=: {', '.join(tasks)}.")
        (task,) = tasks
    require_choice("task", task, tuple(tasks))
    method, examples, scaler = by_name[name], tasks[task], None
    if scale and isinstance(method.model, Estimator):
        method = method.with_setting(scale=method.model.scale or scale)
    elif scale:
        source = preprocessing_views(examples)
        scaler = ScaleColumns(scale).fit(source)
        examples = replace(examples, views=scale_views(scale, source, examples.views))
    model = choose(method, examples, budget, seed).fit(examples)
    return model if scaler is None else Pipeline([("scale", scaler), ("model", model)])
