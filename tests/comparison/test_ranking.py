import numpy as np
import pandas as pd
import pytest
from scipy import stats

from twinview.comparison.figures import cd_diagram
from twinview.comparison.statistics import cliques, friedman, wilcoxon, win_tie_loss

# Ranks by task: (1, 2, 3), (1, 3, 2), (1.5, 1.5, 3), (1, 2, 3).
WORKED = pd.DataFrame([[9, 9, 8, 7], [8, 5, 8, 6], [7, 6, 1, 2]], index=list("abc"), dtype=float)
RANDOM = pd.DataFrame(np.random.default_rng(0).integers(80, 90, (5, 14)), index=list("abcde"))


def test_a_worked_example():
    # The rank sums are 4.5, 8.5 and 11, so chi-square is 12 / 48 * 213.5 - 48 = 5.375. One tie of
    # two divides it by 1 - 6 / 96. F = 3 chi2 / (8 - chi2), and Nemenyi's tabled q is 2.343.
    test = friedman(WORKED)
    assert test.ranks.tolist() == [1.125, 2.125, 2.75]
    assert test.statistic == pytest.approx(86 / 15)
    assert test.p == pytest.approx(np.exp(-43 / 15))
    assert test.iman_davenport == pytest.approx(129 / 17)
    assert test.iman_davenport_p == pytest.approx((1 + 129 / 17 / 3) ** -3)
    assert test.critical_difference == pytest.approx(2.343 * np.sqrt(0.5), abs=1e-3)
    assert win_tie_loss(WORKED, "b").to_numpy().tolist() == [[0, 1, 3], [3, 0, 1]]


def p_over_all_signs(differences):
    kept = differences[differences != 0]
    signed_ranks = np.sign(kept) * stats.rankdata(np.abs(kept))
    test = stats.permutation_test(
        (signed_ranks,), np.sum, permutation_type="samples", n_resamples=np.inf, vectorized=True
    )
    return test.pvalue


def test_the_tests_are_scipys():
    test, scores = friedman(RANDOM), RANDOM.to_numpy()
    assert (test.statistic, test.p) == pytest.approx(tuple(stats.friedmanchisquare(*scores)))
    pairs = wilcoxon(RANDOM, "a")
    expected = [p_over_all_signs(scores[0] - other) for other in scores[1:]]
    assert pairs["p"].tolist() == pytest.approx(expected)
    assert pairs["p_holm"].min() == pytest.approx(min(1, 4 * min(expected)))
    assert len(wilcoxon(RANDOM)) == 10


def test_complete_agreement_and_complete_ties_are_defined():
    tied = pd.DataFrame(np.ones((3, 4)))
    assert (friedman(tied).p, set(wilcoxon(tied)["p"])) == (1, {1})
    ordered = friedman(tied.mul([1, 2, 3], axis=0))
    assert ordered.iman_davenport == pytest.approx(16)


@pytest.mark.parametrize("n_tasks", [2, 3, 4])
def test_complete_agreement_is_no_rarer_than_chance_makes_it(n_tasks):
    ordered = pd.DataFrame(np.ones((3, n_tasks))).mul([1, 2, 3], axis=0)
    chance = 6.0 ** (1 - n_tasks)  # that each further task has the order of the first
    assert friedman(ordered).iman_davenport_p == pytest.approx(chance, rel=0.25)


def test_a_missing_score_ranks_last():
    scores = WORKED.copy()
    scores.loc["a", 0] = np.nan
    assert friedman(scores).ranks["a"] == 1.625
    assert win_tie_loss(scores, "a").loc["c"].tolist() == [3, 0, 1]


def test_too_few_methods_and_unknown_ones_are_named():
    with pytest.raises(ValueError, match="needs 3 methods"):
        friedman(WORKED[:2])
    with pytest.raises(ValueError, match="Unknown method 'z'"):
        win_tie_loss(WORKED, "z")


def test_a_bar_joins_each_longest_run_of_methods_that_do_not_differ():
    assert cliques(pd.Series([1, 1.5, 1.9, 2.6, 5]), 1) == [(1, 1.9), (1.9, 2.6)]
    (ax,) = cd_diagram({"title": friedman(WORKED)}).axes
    bars = [list(line.get_xdata()) for line in ax.lines if line.get_gid() == "clique"]
    assert bars == [[1.125, 2.75]]
