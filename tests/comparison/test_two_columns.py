"""A two-column paper, made of the report's files."""

import json
import re
import shutil
import subprocess
import unicodedata

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB

import twinview as tv
from twinview.comparison.examples import Examples
from twinview.comparison.statistics import too_few_tasks, wilcoxon
from twinview.comparison.tables import data_table, in_sections, params_table, score_table
from twinview.comparison.typeset import as_latex, table_floats
from twinview.derivation.printing.notation import checked
from twinview.documents import Table
from twinview.estimators.export.plots import value_texts

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
Y = np.resize([1, 1, 0], 30)
X = np.random.default_rng(0).normal(size=(30, 3)) + Y[:, None]
SYMBOLS = {"C": "c_1", "ridge": "c_3", "manifold": r"\lambda", "v": "u"}
NAMES = {"LapTSVM": "ℓ₁-SVM", "GaussianNB": "C≥1"}


def compile_paper(folder, body):
    packages = r"\usepackage{amsmath,amssymb,booktabs,graphicx}"
    start = rf"\documentclass[twocolumn]{{article}}{packages}\begin{{document}}"
    (folder / "main.tex").write_text(start + body + r"\end{document}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "main.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if "booktabs.sty' not found" in done.stdout:
        pytest.skip("needs booktabs")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout, done.stdout


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "paper"
    grid = {"formulation__C": [2**-3], "formulation__ridge": [0.1]}
    models = tv.ablations((tv.LapTSVM(), grid))
    models |= {"GaussianNB": GaussianNB(), "chance": DummyClassifier()}
    tasks = {"first": (X, Y), "second": (X[:, :2], Y)}
    options = {"outer": 2, "cv": 2, "label_noise": [0, 0.1], "metrics": "f1", "baselines": False}
    return tv.compare(models, tasks, names=NAMES, symbols=SYMBOLS, out=folder, **options), folder


def test_each_table_has_a_file_and_is_one_float_for_all_levels_of_noise(study):
    _, folder = study
    files = {path.stem[6:]: path.read_text("utf-8") for path in folder.glob("table-*.tex")}
    assert set(files) == {
        *("data", "accuracy", "f1", "ranks-accuracy", "ranks-f1", "differences-accuracy", "gaps"),
        *("ablation-accuracy", "ablation-differences-accuracy"),
        *("parameters", "times", "training-times"),
    }
    assert (folder / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert (folder / "figure.pdf").read_bytes().startswith(b"%PDF")
    for name, latex in files.items():
        assert latex.count(r"\caption") == 1 and rf"\label{{tab:paper:{name}}}" in latex
    assert "10\\% label noise" in files["accuracy"] and "without" not in files["accuracy"]
    rows = re.findall(r"^(.*?) & .*\\pm", files["ablation-accuracy"], re.MULTILINE)
    assert rows[1:3] == ["without $c_{3}$", r"without ${\lambda}$"] and rows[:3] == rows[3:]
    assert "$c_{1}$ & 2$^{-3}$" in files["parameters"] and "$c_{3}$ & 0.1" in files["parameters"]


def test_a_printed_name_shows_its_own_method_and_the_result_keeps_the_given_one(study):
    result, _ = study
    scores, text = result.select(label_noise=0.1).table, str(result)
    for method, label in ("GaussianNB", "C≥1"), ("LapTSVM without ridge", "without c₃"):
        assert re.search(rf"10% label noise +{label} +{scores.loc[method, 'first']:.2f}", text)
    figure = result.figure()
    assert figure.legends[0].get_texts()[0].get_text() == "ℓ₁-SVM"
    assert [ax.get_title() for ax in result.cd_diagram().axes] == [
        "0% label noise",
        "10% label noise",
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"names": {"SVM": "x"}}, "Did you mean 'SVC'"),
        ({"names": {"LapTSVM": "SVC"}}, "Two methods would be printed as 'SVC'"),
        ({"symbols": {"ridge": "c", "manifold": "c"}}, "printed as 'without c'"),
    ],
)
def test_a_wrong_name_is_refused_before_any_run(keywords, message, computed):
    with pytest.raises(ValueError, match=message):
        tv.compare(tv.ablations(tv.LapTSVM()), X, Y, **keywords)
    assert not computed


@needs_latex
def test_the_paper_compiles_from_input_lines_alone(study):
    _, folder = study
    dual = tv.dualize(tv.LapTSVM(), symbols=SYMBOLS).latex(columns=2)
    (folder.parent / "dual.tex").write_text(dual, "utf-8")
    names = [path.stem for path in folder.glob("table-*.tex")] + ["figure", "cd_diagram"]
    compile_paper(folder.parent, r"\input{dual}" + "".join(rf"\input{{paper/{x}}}" for x in names))


def runs_of(n_methods, n_tasks, settings=("",)):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"task": f"dermatology-{task}", "method": f"TSVM-{method}", "repeat": k, "setting": setting}
        | {"accuracy": rng.uniform(60, 100), "error": ""}
        for setting in settings
        for task in range(n_tasks)
        for method in range(n_methods)
        for k in range(2)
    )


LAYOUTS = {  # by methods, tasks and settings: the floats, and the first cell of each
    (4, 2, ""): ("table", "Method"),
    (2, 5, ""): ("table", "Data set"),
    (5, 4, ""): ("table*", "Method"),
    (8, 25, ""): ("table*", "Data set"),
    (8, 25, "abc"): ("table*", "Data set"),
    (30, 6, ""): ("table*", "Method"),
}


@needs_latex
def test_a_table_takes_a_column_or_the_page_and_is_split_only_between_settings(tmp_path):
    floats = []
    for (n_methods, n_tasks, settings), expected in LAYOUTS.items():
        table = in_sections(score_table, runs_of(n_methods, n_tasks, settings or [""]))
        (latex,) = table_floats([table], f"{n_methods}-{n_tasks}{settings}").values()
        found = re.findall(r"(?s)\\begin{(table\*?)}.*?\\toprule\n(.*?) &", latex)
        assert found == [expected] * (len(settings) or 1)
        assert latex.count(r"\multicolumn") == len(settings)
        floats.append(latex)
    compile_paper(tmp_path, "".join(floats))


def test_the_best_cell_stays_bold_in_a_turned_table_and_in_a_later_section():
    table = in_sections(score_table, runs_of(3, 6, "ab"))
    means = table.cells.iloc[:, 2:].map(lambda cell: float(cell.split()[0]))
    is_rank = table.cells["Data set"] == "Mean rank"
    best = np.where(is_rank.to_numpy()[:, None], -means, means)
    assert np.array_equal(table.bold, best == best.max(axis=1, keepdims=True))


@needs_latex
def test_mathematical_characters_in_a_name_compile(tmp_path):
    names = ["ℓ₁-SVM", "C≥1", "L₂,₁ ≤ ∞", "µ×ϵ → x⁻¹", "𝑘-NN²³ ≠ √ν", "wᵀxᵢ − ∆"]
    names.append(unicodedata.normalize("NFD", "Loève"))
    latex = as_latex([Table("C≥1.", pd.DataFrame({"Method": names, "‖w‖₂": "1"}))])
    assert r"\ensuremath{\ell}$_{1}$-SVM" in latex and r"C$\ge$1" in latex
    compile_paper(tmp_path, latex)


def test_a_symbol_that_is_no_symbol_stays_text():
    runs = runs_of(1, 1).assign(params=json.dumps({"formulation__C": 1, "n_neighbors": 4}))
    latex = as_latex([params_table(runs, checked({"C": r"\input{x}$"}))])
    assert r"\textbackslash{}input\{x\}\$ & 1" in latex and r"n\_neighbors & 4" in latex


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.1, 2**-7, 2**0.5, 1.0, 0.0], "0.1 2⁻⁷ 2⁰·⁵ 2⁰ 0"),
        ([0.1, 1, 10], "0.1 1 10"),
        ([1, 2, 4, 8], "1 2 4 8"),
        ([None, 64, [1, 2]], "None 2⁶ (1, 2)"),
    ],
)
def test_values_are_powers_of_two_where_they_are_such(values, texts):
    assert " ".join(value_texts(values)) == texts


def test_the_axes_of_a_search_have_the_users_symbols():
    grid = {"formulation__C": [0.5, 4], "formulation__ridge": [0.1, 1]}
    search = tv.Search(tv.Classifier(tv.TSVM()), grid, cv=2, refit=False).fit(X, Y)
    ax = tv.plot_search(search, ax=Figure().subplots(), symbols={"C": ("D", "H"), "ridge": "$x"})
    ax.figure.draw_without_rendering()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$D,H$", "$x")


def test_the_table_of_the_data_suits_each_task():
    def row(X, y, kind="classification", kernels=()):
        examples = Examples.of(X, y, kind=kind).with_kernels(kernels)
        return dict(zip(*data_table({"a": examples}).rows()))

    hidden = np.where(np.arange(30) < 2, np.nan, Y)
    expected = {"Data set": "a", "Rows": "30", "Features": "3"}
    classes = {"Classes": "2", "Imbalance": "2.00"}
    assert row(X, Y) == expected | classes
    assert row([X, X[:, :1]], hidden) == expected | classes | {
        "Unlabelled": "2",
        "Features": "3 + 1",
        "Imbalance": "1.80",
    }
    assert row(["a text"] * 30, Y) == {"Data set": "a", "Rows": "30"} | classes
    assert row([X] * 6, Y)["Features"] == "18 in 6 views"
    assert row([X @ X.T, X], Y, kernels=[0]) == expected | classes | {"Kernels": "1"}
    assert row(X, np.resize([6, 10], 30), "regression") == expected | {"Target": "8 ± 2"}
    assert row(X, 2 * Y - 1, "novelty detection") == expected | {"Novel": "10", "Normal": "20"}


@pytest.mark.parametrize(("n_methods", "enough"), [(2, 6), (3, 7), (8, 9)])
def test_the_report_says_when_the_tasks_are_too_few_for_wilcoxon(n_methods, enough):
    for n_tasks in (enough - 1, enough):
        best = wilcoxon(
            pd.DataFrame(np.outer(range(n_methods), 1 + np.arange(n_tasks))).rename(str), "0"
        )
        is_too_few = "Wilcoxon" in too_few_tasks(n_methods, n_tasks)
        assert is_too_few == (best["p_holm"].min() > 0.05) == (n_tasks < enough)


def test_the_report_says_when_tasks_or_splits_are_too_few(study):
    text = (study[1] / "table.md").read_text("utf-8")
    assert "whatever the scores: Wilcoxon, Friedman, Iman-Davenport, Nemenyi." in text
    assert "One split" not in text
    assert "One split is too few" in str(tv.compare([GaussianNB()], X, Y, repeats=1, n_iter=0))
