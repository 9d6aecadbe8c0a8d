"""How a dual is worded: the paper's equations, symbols, numbers, options and LaTeX."""

import io
import re
import shutil
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from derivations import BEYOND_BOXES, assert_strong_duality, composed, optimum, with_steps
from support import BUILT_IN, blobs, example, fitted

from twinview import (
    GEPSVM,
    NPSVM,
    SVM,
    TPMSVM,
    TSVM,
    LapKLR,
    LpMKL,
    MvLapTSVM,
    RampTSVM,
    SolveError,
    SVMPlus,
    TwinviewWarning,
    dualize,
)
from twinview.analysis.affine import ONE
from twinview.analysis.losses import CONCAVE, Weighted
from twinview.cli import main

PAPER = {"C": "c", "ridge": "c₃", "manifold": "c_4", "consensus": ("D", "H")}


def assert_prints(dual, *formulas):
    text = " ".join(dual.text().split())
    assert [each for each in formulas if each not in text] == [], dual


def hinge(data):
    return cp.pos(1 - cp.multiply(data.y, data.outputs[0]))


def with_loss(loss):
    class Edited(SVM):
        def primal(self, data):
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + loss(self, data)))

    return Edited()


def test_mvlaptsvm_prints_as_23_to_36():
    dual = dualize(MvLapTSVM(), steps=True, plane="both", symbols=PAPER, minimise=True)
    assert_prints(
        dual,
        "c_1 e' q_1 + c_2 e' q_2 + D 1' η subject to 1 + B_1 v_1 ≤ q_1",  # (23)
        "β_1' (A_1 v_1 - A_2 v_2 - η)",  # (25)
        "c_1 e - α_1 - λ_1 = 0",  # (26)
        "D - β_1 - β_2 - σ = 0",
        "A_1' A_1 v_1 + c_3 v_1 + c_4 J_1' L_1 J_1 v_1 + B_1' α_1 - A_1' δ = 0",  # (28)
        "δ = β_2 - β_1",
        "S_1 = A_1' A_1 + c_3 I + c_4 J_1' L_1 J_1",  # (30)
        "minimise ½ ξ_1' S_1⁻¹ ξ_1 + ½ ξ_2' S_2⁻¹ ξ_2 - 1' α_1 - 1' α_2",  # (33)
        "ξ_1 = A_1' δ - B_1' α_1",
        "ξ̃_1 = B_1' δ̃ - A_1' α̃_1",  # (34)
        "-H ≤ δ̃ ≤ H",
        "S̃_2 = B_2' B_2 + c_3 I + c_4 J_2' L_2 J_2",  # (36)
    )


def test_the_problem_of_both_planes_has_the_sum_of_their_optima():
    model = TSVM(C=(1, 0.01))
    both, first, second = (dualize(model, plane=plane) for plane in ("both", 1, 2))
    assert {name: a.size for name, a in both.multipliers.items()} == {"alpha": 94, "alpha~": 37}
    expected = optimum(first.primal) + optimum(second.primal)
    assert both.problem.solve(cp.CLARABEL) == pytest.approx(expected, rel=1e-6)
    both.recover()
    assert both.primal.objective.value == pytest.approx(expected, rel=1e-5)
    assert_prints(second, "0 ≤ α̃ ≤ C̃ e_A")


@pytest.mark.parametrize(
    ("model", "options", "formulas"),
    [
        (SVM(), {"kernel": True}, ["½ ξ' K ξ", "K = K(X, X)", "ξ = y∘α", "f(x) = K(x, X) λ + b"]),
        (SVM(), {}, ["b is the multiplier of y' α = 0"]),
        (TSVM(ridge=0), {}, ["ξ ∈ range(S)"]),
        (TSVM(), {"kernel": True}, ["S = H' H + ridge F", "|f̃(x)| - |f(x)| > 0"]),
        (TPMSVM(), {"kernel": True}, ["f(x)/‖w‖ - f̃(x)/‖w̃‖ > 0"]),
        (NPSVM(), {}, ["ξ = -A' δ - B' α", "b is the multiplier of -1' δ - 1' α = 0"]),
        (SVMPlus(), {"kernel": True}, ["y' μ = 0", "positive class if f_1(x) > 0"]),
        (LapKLR(), {}, ["-α' log(α/(C e)) - (C e - α)' log((C e - α)/(C e))"]),
        (LpMKL(), {}, ["½ ‖(‖z_1‖; ‖z_2‖)‖₄²", "derived for p = 2"]),
        (RampTSVM(), {"steps": True}, ["min((1 + B v)₊, cap) Majoriser", "α ≤ C e∘m_1"]),
        (GEPSVM(), {}, ["Dual (hand-written: the primal is not convex) maximise t"]),
    ],
    ids=str,
)
def test_a_model_prints_as_its_paper_does(model, options, formulas):
    assert_prints(dualize(model, **options), *formulas)


MODELS = [cls() for cls in BUILT_IN.values()] + [
    example("pinball.py", "PinballTSVM")(),
    example("nu_twin.py", "NuTSVM")(),
    example("universum.py", "UniversumTSVM")(),
    example("squared_consensus.py", "SquaredConsensusTSVM")(),
]


@pytest.fixture(scope="module")
def duals():
    """Each model with its steps, in the plain and in the kernel form."""
    derived = [model for model in MODELS if not isinstance(model, GEPSVM)]
    return {(m, k): with_steps(m, k) for m in derived for k in (False, True)}


def test_no_number_from_the_data_or_the_weights_is_printed_and_no_features_with_a_kernel(duals):
    for (_, kernel), dual in duals.items():
        text = re.sub(r"This was derived for .*", "", dual.text())
        assert not re.search(r"\d\.\d|\d\d|Caution", text), text
        assert not (kernel and re.search(r"Φ|\b[ABXUWJ](_\d)?'? [wvαδy(]", text)), text
        assert max(map(len, text.splitlines())) < 110, text


@pytest.mark.parametrize(
    ("scale", "formulas"),
    [
        (lambda C, data: C / (2 * data.n_labelled), ["α ≤ C/(2 l)", "l is the number of labelled"]),
        (lambda C, data: 4 / data.n_labelled**3, ["α ≤ 4/l³"]),
        (lambda C, data: 0.3 * data.n_unlabelled / data.n_rows**0.5, ["α ≤ 0.3 u/√n"]),
        (lambda C, data: data.views[0].size * C, ["α ≤ C d"]),
        (lambda C, data: C / 24, ["α ≤ (1/24) C"]),
        (lambda C, data: np.sqrt(float(C)) / data.n_labelled, ["α ≤ √C/l", "derived for C = 4"]),
        (
            lambda C, data: np.log(1 + float(C)),
            ["α ≤ k_1", "k_1 is what the primal computes from C"],
        ),
        (lambda C, data: 2 if C > 1 else 1, ["α ≤ 2", "derived for C = 4"]),
        (lambda C, data: abs(data.views[0].X.value).max(), ["α ≤ k_1", "computes from the data"]),
        (lambda C, data: cp.Constant(0.7, name="eta_star"), ["α ≤ η*"]),
    ],
)
def test_a_number_prints_as_what_it_was_computed_from(scale, formulas):
    model = with_loss(lambda self, data: scale(self.C, data) * cp.sum(hinge(data)))
    assert_prints(dualize(model), *formulas)


def test_terms_that_depend_on_the_size_of_the_data_get_a_caution():
    half = with_loss(lambda self, data: cp.sum(hinge(data)[: data.n_labelled // 2]))
    assert_prints(dualize(half), "Caution", "l = 131")


def test_a_value_at_which_a_loss_is_a_special_case_is_stated():
    pinball = example("pinball.py", "PinballTSVM")
    assert_prints(dualize(pinball(tau=1.0)), "τ = 1")
    assert "τ =" not in dualize(pinball(tau=0.5)).text()


def test_a_loop_over_a_formulations_rows_is_general():
    def loss(self, data):
        (view,), (w,), (b,) = data.views, data.w, data.b
        rows = range(data.n_labelled)
        return self.C * sum(cp.pos(1 - data.y[i] * (view.X[i] @ w + b)) for i in rows)

    dual = dualize(with_loss(loss), kernel=True)
    assert_prints(dual, "ξ = y∘α", "0 ≤ α ≤ C")
    assert "Caution" not in dual.text()


def test_a_sum_of_a_weight_counts_the_rows():
    model = with_loss(lambda self, data: cp.sum(self.C + hinge(data)))
    assert_prints(dualize(model), "maximise C l + 1' α")


def test_an_unpenalised_last_entry_gives_one_equality():
    v, J = cp.Variable(4, name="v"), np.random.default_rng(0).normal(size=(9, 4))
    objective = cp.sum_squares(v[:-1]) + cp.sum(cp.pos(1 - cp.Constant(J, name="J") @ v))
    dual = assert_strong_duality(cp.Problem(cp.Minimize(objective)))
    assert_prints(dual, "ξ = J[:, :-1]' α", "v[-1] is the multiplier of J[:, -1]' α = 0")
    assert "range" not in dual.text()


def test_settings_bounds_and_entries_print_as_they_were_written():
    x, W = cp.Variable(4, bounds=[-1, 2], name="x"), cp.Variable((4, 2), name="W")
    objective = 3 * x[0] + cp.sum_largest(x, 2) + cp.sum(cp.max(W, axis=1)) + cp.sum_squares(W)
    assert_prints(
        assert_strong_duality(cp.Problem(cp.Minimize(objective))),
        "3 x[0] + sum_largest(x, 2) + 1' max(W, axis=1)",
        "x ≥ -1 x ≤ 2",
        "3 e_0",
        "(1 ⊗ I)' α_2 = 1",
    )


def test_a_new_loss_is_solved_and_printed_from_its_one_statement(monkeypatch):
    class ShiftedLogarithm(Weighted):
        kind = "shifted logarithm"

        def as_primal(self, t, write):
            return -self.weights(write) @ write.entrywise(cp.log1p, t[0]), []

        def conjugate_at(self, a, w, write):
            ones, logarithm = (
                write.column(ONE, a.shape[0]),
                write.entrywise(cp.log, write.over(-a, w)),
            )
            return -ones @ (a + w) - w @ logarithm, write.implied(a, "<", write.zero)

    monkeypatch.setitem(CONCAVE, cp.log1p, ShiftedLogarithm)
    x, M = cp.Variable(3, name="x"), np.random.default_rng(0).normal(size=(5, 3))
    objective = cp.sum_squares(x) - 2 * cp.sum(cp.log1p(M @ x))
    dual = assert_strong_duality(cp.Problem(cp.Minimize(objective)), tol=1e-5)
    assert_prints(dual, "2 1' log(-α/2)", "α < 0", "(shifted logarithm)")


def test_a_users_name_is_not_reused():
    x = cp.Variable(2, name="alpha")
    dual = dualize(cp.Problem(cp.Minimize(cp.sum_squares(x) + cp.sum(cp.pos(1 - x)))))
    assert_prints(dual, "ζ multiplies 1 - α", "ζ is multipliers['alpha']")


def test_a_rule_that_computes_with_the_fitted_numbers_is_named_and_not_printed():
    class Scaled(SVM):
        def decision_rule(self, planes):
            return planes[0].f[0] * (2 / planes[0].norm[0])

    class Longer(TSVM):
        def decision_rule(self, planes):
            return max(planes, key=lambda plane: plane.norm[0]).f[0]

    assert_prints(dualize(Scaled(), kernel=True), "Scaled.decision_rule computes it")
    assert_prints(dualize(Longer(), kernel=True), "Longer.decision_rule computes it")


@pytest.mark.parametrize(
    ("model", "options", "error", "cause"),
    [
        (
            with_loss(lambda _, d: cp.norm1(d.w[0])),
            {"kernel": True},
            SolveError,
            "coordinates of w",
        ),
        (
            with_loss(lambda _, d: cp.sum(cp.pos(cp.norm(d.views[0].X, axis=1) - d.outputs[0]))),
            {"kernel": True},
            SolveError,
            "from the features in X",
        ),
        (with_loss(lambda _, d: -cp.sum(hinge(d))), {}, SolveError, "nonconvex = True"),
        (GEPSVM(), {"steps": True}, SolveError, "no steps"),
        (cp.Problem(cp.Minimize(cp.Variable() ** 2)), {"kernel": True}, ValueError, "formulation"),
        (SVM(), {"plane": 2}, ValueError, "twin model"),
        (TSVM(), {"plane": 0}, ValueError, "1, 2 or 'both'"),
        (TSVM(), {"symbols": {"rigde": "c"}}, ValueError, "'rigde', which is not printed"),
        (TSVM(), {"symbols": {"ridge": "C"}}, ValueError, "C and ridge are both C"),
        (TSVM(), {"symbols": {"ridge": 3}}, ValueError, "a name to a name"),
    ],
)
def test_what_cannot_be_printed_is_refused_with_its_reason(model, options, error, cause):
    with pytest.raises(error, match=cause):
        dualize(model, **options)


def test_a_fit_warns_of_a_column_of_slacks():
    class Column(SVM):
        def primal(self, data):
            q = cp.Variable((data.n_labelled, 1), nonneg=True, name="q")
            margins = cp.multiply(data.y, data.outputs[0]) >= 1 - q
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + cp.sum(q)), [margins])

    with pytest.warns(TwinviewWarning, match=r"Column.*q has the shape \(14, 1\)"):
        fitted(Column(), *blobs(n=20))


def test_a_stream_without_greek_letters_gets_ascii(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    print(dualize(TSVM(), steps=True, plane="both"))
    text = stream.buffer.getvalue().decode("ascii")
    assert "0 <= alpha <= C e" in text and "v~ = S~^-1 xi~" in text and "\\" not in text


def test_the_commands_flags_are_the_functions_options(capsys):
    flags = "--steps --kernel --plane both --minimise --rename ridge=c_3 consensus=D/H --latex"
    assert main(["dual", "MvLapTSVM", *flags.split()]) == 0
    symbols = {"ridge": "c_3", "consensus": ("D", "H")}
    dual = dualize(
        MvLapTSVM(), steps=True, kernel=True, plane="both", minimise=True, symbols=symbols
    )
    assert capsys.readouterr().out == dual.latex() + "\n"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_fits_the_page_and_keeps_hostile_names_as_text(duals, tmp_path):
    x = cp.Variable(2, name=r"a_b_c % \input{x} & $#^~{")
    hostile = cp.Problem(cp.Minimize(cp.sum_squares(x) + cp.normNuc(cp.diag(x)) + 1e-7 * x[0]))
    others = [
        dualize(hostile),
        dualize(GEPSVM(), plane="both"),
        dualize(TSVM(), plane="both", symbols={"ridge": r"\input{x}", "C": "eta_star"}),
        dualize(TSVM(), plane="both", kernel=True, symbols={"A": r"$\input{x}", "B": r"\ell_{1}"}),
        *(dualize(composed(0, [name]), steps=True) for name in BEYOND_BOXES),
    ]
    body = "\n\n".join(each.latex() for each in [*duals.values(), *others])
    assert r"\input" not in body
    typeset(body, "onecolumn", tmp_path)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_model_fits_a_column_and_a_twin_model_two_pages(duals, tmp_path):
    twins = [
        dualize(model, n_views="any", steps=True, plane="both", kernel=kernel)
        for model, kernel in [(MvLapTSVM(), False), (example("pinball.py", "PinballTSVM")(), True)]
    ]
    three_views = [
        dualize(model, n_views=3, steps=True, kernel=True) for model in (MvLapTSVM(), LpMKL())
    ]
    body = "".join(each.latex(columns=2) + r"\clearpage\typeout{Next: \thepage}" for each in twins)
    body += "\n\n".join(each.latex(columns=2) for each in [*duals.values(), *three_views])
    starts = re.findall(r"Next: (\d+)", typeset(body, "twocolumn", tmp_path))
    assert len(starts) == 2 and max(np.diff([1, *map(int, starts)])) <= 2


def typeset(body, option, folder):
    """The log of pdflatex, if every line fits and each reference has exactly one label."""
    labels = re.findall(r"\\label\{(.*?)\}", body)
    assert len(labels) == len(set(labels))
    assert set(labels) >= set(re.findall(r"\\eqref\{(.*?)\}", body)) != set()
    start = rf"\documentclass[{option}]{{article}}\usepackage{{amsmath,amssymb}}\begin{{document}}"
    (folder / "duals.tex").write_text(start + body + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "duals.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    assert re.findall("Overfull.*", run.stdout) == []
    return run.stdout


def test_an_article_argues_once_and_in_a_papers_order():
    dual = dualize(TSVM(), steps=True, plane="both")
    order = (
        "primal primal-with-slacks lagrangian stationarity complementary-slackness solution "
        "dual-problem outputs primal-second dual-second recovery-second outputs-second "
        "decision-function-1"
    )
    assert re.findall(r"\\label\{.*:(.*?)\}", dual.latex()) == order.split()
    assert dual.text().count("Lagrangian") == 1 and "α, λ ≥ 0" in dual.text()
    notebook = dual._repr_markdown_()
    assert "The Lagrangian of (2) is" in notebook and r"\tag{2}" in notebook
    assert r"\label" not in notebook
    with pytest.raises(ValueError, match="columns is 1 or 2, got 3"):
        dual.latex(columns=3)
