"""Ablations, feature noise, convergence, sensitivity and timing."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import twinview as tv
from twinview.cli import main
from twinview.comparison.examples import Examples
from twinview.comparison.report import figure_files
from twinview.comparison.scenarios import Scenario, draw_splits
from twinview.comparison.statistics import usual_params

Y = np.resize([1, 1, -1], 45)
X = np.random.default_rng(0).normal(size=(45, 2)) + Y[:, None]


@pytest.mark.parametrize(
    ("model", "terms"),
    [(tv.MvLapTSVM(epsilon=0.1, ridge=0), ["manifold", "consensus"]), (tv.TSVR(), ["ridge"])],
)
def test_ablations_remove_terms_and_not_thresholds(model, terms):
    assert [name.split()[-1] for name in tv.ablations(model)][1:] == terms


def test_a_removed_term_is_not_tuned_back_in():
    grid = {"formulation__C": [1, 2], "formulation__manifold": [1]}
    model, rest = tv.ablations((tv.LapTSVM(), grid), "manifold")["LapTSVM without manifold"]
    assert model.formulation.manifold == 0 and rest == [{"formulation__C": [1, 2]}]
    with pytest.raises(ValueError, match="no optional weighted term"):
        tv.ablations(tv.SVM())


def test_feature_noise_follows_each_column_and_spares_the_test_rows():
    wide = np.random.default_rng(0).normal(size=(4000, 2)) * [1, 100]
    examples = Examples.of(wide, np.arange(4000) % 2)
    (split,) = draw_splits(examples.codes, test=100, repeats=1, seed=0)
    train, test = Scenario("", examples, (split,), feature_noise=0.5).divide(split)
    assert (train.views[0] - wide[split.train]).std(axis=0) == pytest.approx([0.5, 50], rel=0.05)
    assert np.array_equal(test.views[0], wide[split.test])


def test_each_level_of_feature_noise_has_its_own_saved_runs(tmp_path, no_report):
    common = {"repeats": 1, "n_iter": 0, "baselines": False, "out": tmp_path}
    clean = tv.compare([tv.TSVR()], X, X[:, 0], **common)
    both = tv.compare([tv.TSVR()], X, X[:, 0], feature_noise=[0, 2], **common)
    assert both.select(feature_noise=0).table.equals(clean.table)
    assert both.table.loc["TSVR", "data, 200% feature noise"] > 2 * clean.table.iloc[0, 0]


def test_a_convex_history_needs_the_rows_of_the_fit_and_ends_at_its_optimum():
    model = tv.Classifier(tv.TSVM()).fit(X, Y)
    values = tv.plot_history(model, X, Y, Figure().subplots()).lines[0].get_ydata()
    assert values[0] > values[-1] == pytest.approx(model.certificate_.primal, rel=1e-5)
    with pytest.raises(ValueError, match=r"plot_history\(model, X, y\)"):
        tv.plot_history(model)
    with pytest.raises(ValueError, match="rows of the fit"):
        tv.plot_history(model, X[:20], Y[:20])


@pytest.mark.parametrize("model", [tv.SVM2K(), tv.TSVR(), tv.SVDD()])
def test_timing_fits_every_size_for_every_task(model):
    result = tv.timing([model], [30, 20], n_features=2, repeats=1, baselines=False)
    assert list(result.table.columns) == [20, 30] and result.runs["certified"].all()
    assert list(result.runs["repeat"]) == [0, 0]


def test_the_command_times_models_under_their_short_names(capsys):
    flags = ["--rows", "20", "30", "--repeats", "1", "--no-baselines", "--names", "TSVM=Twin"]
    assert main(["timing", "TSVM", *flags]) == 0
    *_, header, _, row = capsys.readouterr().out.splitlines()
    assert header.split() == ["Method", "20", "rows", "30", "rows"] and row.startswith("Twin ")


def test_the_history_of_a_non_convex_fit_is_that_of_its_rounds():
    model = tv.Classifier(tv.RampTSVM()).fit(X, Y)
    ax = tv.plot_history(model, ax=Figure().subplots())
    assert ax.get_xlabel() == "Round" and np.array_equal(ax.lines[0].get_ydata(), model.history_)


def test_the_command_draws_a_detectors_figures(tmp_path, monkeypatch):
    captions = {}

    def draw_once(figure, *_, **options):
        if figure not in captions:
            figure.draw_without_rendering()
            captions[figure] = figure.get_label()

    monkeypatch.setattr(Figure, "savefig", draw_once)
    np.savez(tmp_path / "data.npz", X=X, y=Y)
    flags = ["--kernel", "rbf", "--sensitivity", "nu", "gamma", "--cv", "2", "--jobs", "1"]
    flags += ["--search", "--grid", "nu=2^-3..2^-2", "gamma=0.1,1"]
    files = [str(tmp_path / "data.npz"), "--figures", str(tmp_path)]
    assert main(["fit", "OneClassSVM", *files, *flags]) == 0
    drawn = {path.stem for path in (tmp_path / "fit").glob("*.png")}
    assert drawn == {"history", "heat_map", "surface"}
    assert not any(figure.get_suptitle() or figure.axes[0].get_title() for figure in captions)
    assert "ν = 2⁻" in list(captions.values())[-1]
    assert "fitted model" in (tmp_path / "fit" / "surface.tex").read_text("utf-8")


def test_figures_embed_no_type_3_font():
    figure = Figure()
    figure.suptitle("Accuracy")
    pdf = figure_files({"figure": figure})["figure.pdf"]
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


@pytest.mark.parametrize(
    ("chosen", "usual"),
    [
        ([0.13, 16.2, 15.7, 16.4], 16.2),
        ([0.9, 1.0, 0.8, 0.3, 0.3], 0.3),
        ([1e-05, 2.0, 8.0], 1e-05),
    ],
)
def test_the_usual_parameters_are_found_although_a_grid_follows_each_split(chosen, usual):
    params = [json.dumps({"C": C, "n_neighbors": 7}) for C in chosen]
    runs = pd.DataFrame({"method": "a", "task": "t", "params": params})
    assert usual_params(runs).loc["a", "t"] == {"C": usual, "n_neighbors": 7}


def test_the_address_in_a_functions_name_is_not_taken_for_a_number():
    chosen = {"C": 1.5e-07, "kernel": "<function mine at 0x7f3ee1e4e500>"}
    runs = pd.DataFrame({"method": "a", "task": "t", "params": [json.dumps(chosen)] * 2})
    assert usual_params(runs).loc["a", "t"] == chosen
