import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from twinview import TSVM, Classifier, compare
from twinview.comparison.statistics import wilcoxon
from twinview.comparison.tables import score_table, time_tables
from twinview.comparison.typeset import as_latex
from twinview.documents import Table
from twinview.estimators.tuning.metrics import Metric, Unit


def p_value(differences):
    return wilcoxon(pd.DataFrame([differences, np.zeros(len(differences))]))["p"].item()


def test_wilcoxon_is_exact_with_ties():
    assert p_value([1] * 4 + [0] * 10) == 2 / 2**4
    tied = [1, 1, -1, 2, 2, -3, 4, 4]
    every_sign = stats.wilcoxon(tied, method=stats.PermutationMethod()).pvalue
    assert p_value(tied + [0] * 10) == pytest.approx(every_sign)


@pytest.mark.parametrize(
    ("unit", "row"),
    [(Unit.PERCENT, ["Mean", "5.00"]), (Unit.ERROR, ["Geometric mean", "4.000"])],
)
def test_a_row_of_means_follows_the_tasks(unit, row):
    runs = pd.DataFrame({"task": list("abcdef"), "score": [2.0, 8.0] * 3})
    runs = runs.assign(method="m", repeat=0, error="", gap=np.nan)
    assert score_table(runs, Metric("score", "r2", unit)).rows()[7] == row


def test_latex_has_minus_signs_in_numbers_only():
    cells = pd.DataFrame({"a": ["-1.5", "1e-07", "C=-2", "3-1-2", "wine-4"]})
    latex = as_latex([Table("Signs.", cells)])
    assert all(text in latex for text in ["$-$1.5", "1e$-$07", "C=$-$2", "3-1-2", "wine-4"])


def test_the_report_names_routes_and_tests_each_metric(data):
    views, y = data
    models = {
        "general": Classifier(TSVM(), solver="clarabel"),
        "Bayes": GaussianNB(),
        "direct": Classifier(TSVM(), solver="fast"),
    }
    tasks = {"a": (views[0], y), "b": (views[1], y)}
    result = compare(models, tasks, repeats=2, n_iter=0, metrics=["f1"], baselines=False)
    assert result.to_markdown().count("Friedman chi-square") == 2
    assert "No tuning" in result.to_markdown()
    header, *rows = time_tables(result.runs)[1].rows()
    assert header[1:] == ["a", "b"]
    assert "clarabel" in rows[0][0]
    assert [row[0] for row in rows[1:]] == ["direct (fast)", "Bayes (own solver)"]


def test_many_methods_are_tested_against_the_first_only(data):
    models = {name: GaussianNB() for name in "abc"}
    result = compare(models, *data, repeats=2, calibrate=True, baselines=False)
    assert (result.to_latex().count("(p = "), len(result.tests)) == (5, 15)
    assert "a minus each other method" in result.to_latex()


def test_the_reported_gamma_gives_the_same_svc_on_the_data_itself(data):
    X, y = 30 * data[0][0], data[1]
    train, test = np.arange(40), np.arange(40, 60)
    result = compare([GaussianNB()], X, y, outer=(train, test), n_iter=2, cv=2)
    chosen = json.loads(result.runs.set_index("method")["params"]["SVC"])
    own = SVC(C=chosen["model__C"], gamma=chosen["model__gamma"]).fit(X[train], y[train])
    reported = result.predictions.query("method == 'SVC'")["decision"].to_numpy()
    assert reported == pytest.approx(own.decision_function(X[test]), abs=1e-6)


def test_a_log_loss_is_shown_as_it_is_and_the_lowest_ranks_first(data):
    X, y = data[0][0] + data[1][:, None], data[1]
    models = {"chance": DummyClassifier(), "Bayes": GaussianNB()}
    split = np.arange(40), np.arange(40, 60)
    result = compare(models, X, y, outer=split, scoring="neg_log_loss", baselines=False)
    loss = log_loss(y[40:], GaussianNB().fit(X[:40], y[:40]).predict_proba(X[40:]))
    assert result.table["data"].tolist() == pytest.approx([np.log(2), loss])
    assert loss < np.log(2) and result.ranks.tolist() == [2, 1]
    assert rf"\textbf{{{loss:.4f}}}" in result.to_latex()
    assert "log loss (lower is better)" in str(result) and "(%)" not in str(result)
    assert result.select("f1").table.loc["Bayes", "data"] > 50
