"""A folded dual has the primal's optimum at any number of views, and unlike views are refused."""

import cvxpy as cp
import numpy as np
import pytest
import random_views
from random_views import folded_optimum

from twinview import (
    PSVM2V,
    SVM,
    SVM2K,
    CrammerSinger,
    JointFormulation,
    MarginFormulation,
    MvLapTSVM,
    MvLSSVM,
    SimpleMKL,
    SolveError,
    TwinFormulation,
    dualize,
)


def words(dual):
    return " ".join(dual.text().split())


def test_each_term_of_both_planes_is_printed_once():
    model = MvLapTSVM(epsilon=0.1)
    dual = dualize(model, n_views="any", steps=True, plane="both", symbols={"C": "c"})
    text = words(dual)
    assert "consensus Σ_(k<j) 1' (|A_k v_k - A_j v_j| - ε)₊" in text
    assert "ξ_k = A_k' (Σ_(j>k) δ_k,j - Σ_(j<k) δ_j,k) - B_k' α_k for all k" in text
    assert "0 ≤ α̃_k ≤ c_k e_A for all k" in text and "ṽ_k = S̃_k⁻¹ ξ̃_k" in text
    assert "v_1" not in text and "v_2" not in text and "900" not in text + dual.latex()
    printed, expected = folded_optimum(dual, model, 6)
    assert printed == pytest.approx(expected, rel=1e-6)


def test_a_banks_kernels_and_their_weights_are_folded():
    dual = dualize(SimpleMKL(), n_views="any", kernel=True)
    assert "1' α - Σ_k μ_k s_k" in words(dual) and "Σ_k f_k(x) + b > 0" in words(dual)
    printed, expected = folded_optimum(dual, SimpleMKL(), 6, kernel=True)
    assert printed == pytest.approx(expected, rel=1e-5)


def test_views_that_a_product_couples_have_a_block_for_each_pair():
    model = MvLSSVM(coupling=0.1)
    dual = dualize(model, n_views="any")
    assert "S = [S_k,j]_(k,j)" in words(dual) and "coupling (V - 1)" in words(dual)
    printed, expected = folded_optimum(dual, model, 6)
    assert printed == pytest.approx(expected, rel=1e-6)


def test_the_classes_of_a_joint_model_are_folded():
    dual = dualize(CrammerSinger(), n_views="any")
    assert "max_k(1 - y_k + X w_k)" in words(dual) and "three classes" not in words(dual)
    printed, expected = folded_optimum(dual, CrammerSinger(), 1, n_classes=5, counts={"m": 5})
    assert printed == pytest.approx(expected, rel=1e-6)


class JointViews(JointFormulation):
    multi_view = True

    def primal(self, data):
        total = 0
        for vectors, outputs, y in zip(data.w, data.outputs, data.y):
            total += sum(map(cp.sum_squares, vectors)) / len(data.y)
            total += sum(cp.sum(cp.abs(f - y)) for f in outputs) / len(outputs)
        return cp.Problem(cp.Minimize(total))


def test_classes_and_views_are_folded_together():
    dual = dualize(JointViews(), n_views="any")
    assert "‖w_c,k‖²" in words(dual) and "1/V" in words(dual) and "1/m" in words(dual)
    printed, expected = folded_optimum(dual, JointViews(), 3, n_classes=4, counts={"V": 3, "m": 4})
    assert printed == pytest.approx(expected, rel=1e-6)


class Weighted(MarginFormulation):
    multi_view = True

    def primal(self, data):
        theta = data.state("theta", np.linspace(1, 2, len(data.w)))
        hinges = [cp.sum(cp.pos(1 - cp.multiply(data.y, f))) for f in data.outputs]
        terms = [cp.sum_squares(w) / w.size + theta[k] * hinges[k] for k, w in enumerate(data.w)]
        return cp.Problem(cp.Minimize(sum(terms)))


def test_a_weight_and_a_width_of_each_view_get_its_index():
    dual = dualize(Weighted(), n_views="any")
    assert "0 ≤ α_k ≤ θ_k" in words(dual) and "1/d_k" in words(dual)
    printed, expected = folded_optimum(dual, Weighted(), 6)
    assert printed == pytest.approx(expected, rel=1e-6)


class Chain(SVM2K):
    def primal(self, data):
        chain = sum(cp.sum_squares(f - g) for f, g in zip(data.outputs, data.outputs[1:]))
        return cp.Problem(cp.Minimize(super().primal(data).objective.expr + chain))


@pytest.mark.parametrize(
    ("model", "term"),
    [(PSVM2V(), "privilege ‖w_2‖²"), (Chain(), "‖X_3 w_3 + b_3 - X_4 w_4 - b_4‖²")],
)
def test_a_model_that_treats_its_views_differently_is_refused_by_its_term(model, term):
    with pytest.raises(SolveError, match="treats its views and classes alike") as refusal:
        dualize(model, n_views="any")
    assert term in str(refusal.value)


@pytest.mark.parametrize(
    ("flaw", "message"), [("two views", "another form at 2 views"), ("fifth view", "C_5")]
)
def test_a_form_that_changes_at_another_number_of_views_is_refused(flaw, message):
    model = random_views.formulation(MarginFormulation, "hinge", "none", "", False, flaw)
    with pytest.raises(SolveError, match=message):
        dualize(model, n_views="any")


@pytest.mark.parametrize("seed", [1])
def test_random_formulations(seed):
    verdict, model = random_views.outcome(seed)
    assert verdict.startswith("right"), model


def test_a_model_of_one_view_has_nothing_to_fold_and_other_words_are_refused():
    assert dualize(SVM(), n_views="any").text() == dualize(SVM()).text()
    with pytest.raises(ValueError, match="a number of views or 'any'"):
        dualize(SVM2K(), n_views="all")


def test_each_kind_of_term_has_a_letter_and_the_view_is_the_index():
    model = random_views.formulation(TwinFormulation, "pinball", "pairs", "huber", False, "")
    dual = dualize(model, n_views=3)
    names = {"alpha_1", "alpha_2", "alpha_3", "delta_1,2", "delta_1,3", "delta_2,3"}
    assert set(dual.multipliers) == names
    assert "δ_1,3 multiplies A_1 v_1 - A_3 v_3" in words(dual)
