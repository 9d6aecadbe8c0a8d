"""What goes into a paper: the ablations' rows, the LaTeX floats and the figures' numbers."""

import re

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import twinview as tv
from twinview.comparison.figures import noise_curves
from twinview.comparison.tables import score_table
from twinview.comparison.typeset import as_latex
from twinview.documents import Table
from twinview.errors import TwinviewWarning


def with_term(term):
    class Mine(tv.TSVM):
        tau: float = tv.weight(0.2)

        def primal(self, plane):
            (view,), (v,) = plane.views, plane.v
            u = 1 + view.B @ v
            loss = self.C * cp.sum(cp.pos(u)) + self.tau * cp.sum(term(u))
            near = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(v)
            return cp.Problem(cp.Minimize(near + loss))

    return Mine()


def test_a_term_that_is_zero_near_the_origin_gets_its_ablation():
    assert "Mine without tau" in tv.ablations(with_term(lambda u: cp.pos(-u)))


def test_a_weight_without_any_effect_is_reported():
    with pytest.warns(TwinviewWarning, match="tau has no effect"):
        tv.ablations(with_term(lambda u: cp.pos(u - 1e9)))


def runs_of(methods, tasks, levels=(0.0,)):
    """Each method scores 88, 90 and 92, which have a standard deviation of 2."""
    common = {"feature_noise": 0.0, "gap": 1e-9, "error": "", "local": False}
    return pd.DataFrame(
        {"task": task, "method": method, "label_noise": level, "repeat": k, "accuracy": 88 + 2 * k}
        | common
        for task in tasks
        for method in methods
        for level in levels
        for k in range(3)
    )


def test_three_sets_fit_one_float_whose_label_ignores_the_number_of_splits():
    runs = runs_of(["Mine", "MyOwnTSVM without manifold"], ["breast_cancer", "ionosphere", "wine"])
    for part in (runs, runs[runs["repeat"] < 2]):
        latex = as_latex([score_table(part)], "My paper")
        assert latex.count(r"\begin{table") == 1
        assert r"\label{tab:my-paper:accuracy}" in latex


def test_a_continued_table_takes_one_number_and_one_label():
    long = Table("Long.", pd.DataFrame({"Task": range(60), "Score": "1"}), name="long")
    latex = as_latex([long, long])
    assert latex.count(r"\caption") == 4 and latex.count(r"\addtocounter{table}{-1}") == 2
    assert re.findall(r"\\label{(.*)}", latex) == ["tab:long", "tab:long-2"]


def test_the_noise_figure_has_bars_and_a_legend_that_reads_by_rows():
    figure = noise_curves(runs_of("ABCDEF", "xy", [0.0, 0.2]))
    _, _, (bars,) = figure.axes[0].containers[0]
    assert [bar[:, 1].tolist() for bar in bars.get_segments()] == [[88, 92]] * 2
    figure.draw_without_rendering()
    boxes = {text.get_text(): text.get_window_extent() for text in figure.legends[0].get_texts()}
    assert sorted(boxes, key=lambda name: (-round(boxes[name].y0), boxes[name].x0)) == [*"ABCDEF"]


def test_a_heat_map_shows_an_error_as_a_positive_number_with_the_star_on_the_lowest():
    X = np.random.default_rng(0).normal(size=(20, 2))
    grid = {"formulation__C": [0.1, 10], "formulation__ridge": [0.1, 10]}
    search = tv.Search(tv.Regressor(tv.TSVR()), grid, cv=2, refit=False).fit(X, X[:, 0])
    ax = tv.plot_search(search, ax=Figure().subplots())
    ((column, row),), image = ax.lines[0].get_xydata().astype(int), ax.images[0]
    assert image.get_array()[row, column] == image.get_array().min() == -search.best_score_
    assert image.colorbar.ax.get_ylabel() == "Cross-validated RMSE (lower is better)"
