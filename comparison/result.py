"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from ..derivation.printing.notation import CheckedSymbols, printable
from ..documents import Document, Table
from ..errors import require_choice, unknown
from ..estimators.estimator import Estimator
from ..estimators.export.plots import value_text
from ..estimators.tuning.metrics import Metric, read_metrics
from ..estimators.tuning.scoring import Scoring
from .examples import Examples
from .figures import cd_diagram, dot_plot, noise_curves, score_map
from .methods import Method
from .protocol import CALIBRATED, KEPT, NOISES, Budget, check_names, choose, scored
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
    WIDEST,
    WITHOUT,
    gap_tables,
    in_sections,
    params_table,
    ranking_table,
    score_table,
    tests_table,
    time_tables,
)
from .typeset import as_latex, class_columns

# If more methods than this are compared, the report tests only the reference against the others.
_ALL_PAIRS_UP_TO = 5


@dataclass(eq=False, repr=False)
class Comparison:
    """What `compare` found. Print it, or show it in a notebook, for the whole report.

    Means, ranks and tests are of the `scoring` metric; `select` turns to another. With several
    levels of noise, ranks and tests across tasks average each task over its levels, so that
    a data set counts once.
    """

    _runs: pd.DataFrame
    _metrics: Sequence[Metric]
    _notes: Sequence[str]
    _data: Table
    _reference: str  # the method that is tested against the others
    _refit: Callable[[str, str | None], BaseEstimator] | None = None
    _code: str = ""  # the lines that end the report
    # What is printed for a method and for a parameter, and the LaTeX of the symbols in the former.
    _labels: Mapping[str, str] = field(default_factory=dict)
    _formulas: Mapping[str, str] = field(default_factory=dict)
    _symbols: CheckedSymbols = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._runs = self._runs.assign(setting=_noise_names(self._runs))
        self._has_levels = self._runs["setting"].nunique() > 1
        self._score = self._metrics[0]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One line per run, with a column per metric. Scores for classes are in per cent."""
        return self._runs.drop(columns=["setting", *KEPT])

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
        return replace(self, _runs=runs, _metrics=scores)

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

        def text(params: dict[str, object]) -> str:
            return ", ".join(
                f"{k.rpartition('__')[2]}={value_text(v, 4)}" for k, v in params.items()
            )

        return usual_params(self._by_level()).map(text)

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
            setting: friedman(merits(runs, self._score))
            for setting, runs in self._printed().groupby("setting", sort=False)
        }
        return cd_diagram(tests, self._score)

    def figure(self) -> Figure:
        """A new figure of the scores: of every run, of many tasks' means, or against the noise."""
        draw = score_map if self._runs["task"].nunique() > WIDEST else dot_plot
        return (noise_curves if self._has_levels else draw)(self._printed(), self._score)

    def to_markdown(self, *, params: bool = False, times: bool = False) -> str:
        """The report. `params` and `times` add the chosen parameters and the seconds taken."""
        return self._report(params, times).markdown()

    def to_latex(self, *, params: bool = False, times: bool = False) -> str:
        """The tables, for the booktabs package, each within a one-column page."""
        return as_latex(self._report(params, times).tables)

    def to_text(self, *, params: bool = False, times: bool = False) -> str:
        """The report as `print` shows it."""
        return printable(self._report(params, times).text())

    __repr__ = to_text
    _repr_markdown_ = to_markdown

    def _repr_html_(self) -> str:
        return self._report().html()

    def _write(self, folder: Path, settings: dict[str, object]) -> None:
        main, *_ = self._studies()
        figures = {"figure": main.figure()}
        if can_rank(main._merits()):
            figures["cd_diagram"] = main.cd_diagram()
        details = self._details(params=True, times=True)
        write_report(folder, self.runs, self._report(), figures, settings, details)

    def _merits(self) -> pd.DataFrame:
        return merits(self._runs, self._score)

    def _by_level(self) -> pd.DataFrame:
        return by_setting(self._runs) if self._has_levels else self._runs

    def _printed(self) -> pd.DataFrame:
        """The runs, with their methods and settings as the tables and figures name them."""
        settings = self._runs["setting"].str.replace("% noise", "% label noise")
        return self._runs.assign(
            method=self._runs["method"].replace(self._labels),
            setting=settings if self._runs[NOISES].any(axis=None) else "",
        )

    def _studies(self) -> list[Comparison]:
        """The comparison, and apart from it the reference's ablation, if there are both."""
        methods = self._runs["method"].str.removesuffix(CALIBRATED)
        is_reduced = methods.str.startswith(self._reference + WITHOUT)
        in_ablation = is_reduced | (methods == self._reference)
        if in_ablation.all() or not is_reduced.any():
            return [self]
        return [
            replace(self, _runs=self._runs[~is_reduced]),
            replace(self, _runs=self._runs[in_ablation], _metrics=[self._score]),
        ]

    def _report(self, params: bool = False, times: bool = False) -> Document:
        main, *ablation = self._studies()
        tables = main._scores_and_tests()
        for study in ablation:
            scores, *tests = study._scores_and_tests()
            tables += [
                replace(
                    each, name=f"ablation {each.name}", caption=f"Ablation study. {each.caption}"
                )
                for each in [scores, *tests[-1:]]
            ]
        tables += gap_tables(self._printed())
        tables = [replace(table, formulas=self._formulas) for table in tables]
        tables += [self._data, *self._details(params, times)]
        return Document(tables, self._all_notes(), self._code)

    def _scores_and_tests(self) -> list[Table]:
        """Each table holds all levels of noise."""
        runs, reference = self._printed(), self._labels.get(self._reference, self._reference)
        n_methods, n_tasks = self._merits().shape
        tables = [in_sections(score_table, runs, metric) for metric in self._metrics]
        if n_methods == 1:
            return tables
        if n_tasks > 1:
            defined = [metric for metric in self._metrics if runs[metric.name].notna().any()]
            tables += [ranking_table(runs, metric, reference) for metric in defined]
        if n_tasks <= WIDEST and runs["repeat"].any():
            is_ablation = self._runs["method"].str.contains(WITHOUT).any()
            first = reference if is_ablation or n_methods > _ALL_PAIRS_UP_TO else None
            tables.append(in_sections(tests_table, runs, self._score, first))
        return tables

    def _details(self, params: bool, times: bool) -> list[Table]:
        runs = self._studies()[0]._printed()
        is_tuned = (runs["params"] != "{}").any()
        tables = [in_sections(params_table, runs, self._symbols)] if params and is_tuned else []
        return tables + time_tables(runs) if times else tables

    def _all_notes(self) -> list[str]:
        done = self._runs[self._runs["error"] == ""]
        notes = [*self._notes, *cautions(self._runs)]
        if done["method"].nunique() > 1 and not done.groupby("task")["repeat"].any().all():
            notes.append("One split is too few for a test within a task: the t-test needs two.")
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
    require_choice("method", name, by_name)
    if task is None:
        if len(tasks) > 1:
            raise ValueError(f"Name the task to fit on, with task=: {', '.join(tasks)}.")
        (task,) = tasks
    require_choice("task", task, tasks)
    method, examples, scaler = by_name[name], tasks[task], None
    if scale and isinstance(method.model, Estimator):
        method = method.with_setting(scale=method.model.scale or scale)
    elif scale:
        source = preprocessing_views(examples)
        scaler = ScaleColumns(scale).fit(source)
        examples = replace(examples, views=scale_views(scale, source, examples.views))
    model = choose(method, examples, budget, seed).fit(examples)
    return model if scaler is None else Pipeline([("scale", scaler), ("model", model)])
