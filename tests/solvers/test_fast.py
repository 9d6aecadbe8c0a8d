"""Each fast route alone, with no other to fall back on, against Clarabel."""

import tracemalloc
from functools import partial
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC
from support import BUILT_IN, blobs, example, fitted, for_model

from twinview import SVM, TSVM, Classifier, LapSVM, LpMKL, MvLapTSVM, SolveError
from twinview.geometry import memory, spaces
from twinview.solvers import solve as choice
from twinview.solvers.algorithms import matrix_free as working_sets
from twinview.solvers.routes import features, gram
from twinview.solvers.routes import penalised as proximal
from twinview.solvers.routes.pieces import pieces_attempts

pytestmark = pytest.mark.filterwarnings("ignore:.*collapsed")


class Logistic(SVM):
    def primal(self, data):
        loss = cp.sum(cp.logistic(-cp.multiply(data.y, data.outputs[0])))
        return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * loss))


class Tilted(LapSVM):
    """A smooth loss, a square with a free bias, a linear term and a graph."""

    def primal(self, data):
        (view,), (w,), (f,) = data.views, data.w, data.outputs
        loss = cp.sum(cp.logistic(-cp.multiply(data.y, f))) + cp.sum_squares(f[:9] - 0.5) / 7
        rest = cp.sum(f[5:12]) / 9 + view.roughness(w) / 5
        return cp.Problem(cp.Minimize(cp.sum_squares(w) + loss + rest))


def models(names):
    return [BUILT_IN[name]() for name in names.split()]


WITHOUT_SQUARES = models("SVM SVM2K LapSVM NPSVM TPMSVM") + [LapSVM(squared=True)]
QUADRATIC = WITHOUT_SQUARES + [
    *models("TSVM LSTSVM PSVM LapRLS MvLapSVM MvLapTSVM NHSVM ProjectionTSVM"),
    MvLapTSVM(epsilon=0.1),
    example("pinball.py", "PinballTSVM")(),
    example("nu_twin.py", "NuTSVM")(),
    example("universum.py", "UniversumTSVM")(),
    example("squared_consensus.py", "SquaredConsensusTSVM")(),
]
MAXIMA = models("CrammerSinger PSVM2V")
SMOOTH = [*models("LapKLR"), Tilted()]


@pytest.fixture
def only(monkeypatch):
    """Leave solver="fast" with one route."""

    def keep(route):
        monkeypatch.setattr(choice, "_fast_routes", lambda: [route])

    return keep


def assert_agrees_with_clarabel(formulation, views, y, within=2e-3, **settings):
    ours, slow = (fitted(formulation, views, y, solver=s, **settings) for s in ("fast", "clarabel"))
    assert ours.certificate_.solver == "fast" and ours.certificate_.gap <= 1e-6
    assert ours.certificate_.primal == pytest.approx(slow.certificate_.primal, rel=2e-6)
    X = for_model(formulation, views)
    assert ours.decision_function(X) == pytest.approx(slow.decision_function(X), abs=within)


@pytest.mark.parametrize("formulation", QUADRATIC + MAXIMA + SMOOTH, ids=repr)
@pytest.mark.parametrize(("kernel", "widths"), [("rbf", (4, 3)), ("linear", (50, 60))])
def test_from_the_gram_matrix(only, formulation, kernel, widths):
    # With two classes, the maximum of CrammerSinger is a hinge.
    only(
        partial(pieces_attempts, inner=gram.gram_attempts)
        if formulation is MAXIMA[1]
        else gram.gram_attempts
    )
    assert_agrees_with_clarabel(formulation, *blobs(widths=widths, shift=0.3), kernel=kernel)


def test_the_gram_route_computes_no_features(monkeypatch):
    for name in ("any_features", "principal_components"):
        monkeypatch.setattr(spaces, name, None)
    assert fitted(MvLapTSVM(), *blobs(), kernel="rbf", solver="fast").certificate_.ok


@pytest.mark.parametrize("formulation", QUADRATIC + MAXIMA + SMOOTH, ids=repr)
@pytest.mark.parametrize(("kernel", "n"), [("rbf", 40), ("linear", 600)])
def test_from_explicit_features(only, monkeypatch, formulation, kernel, n):
    if formulation not in SMOOTH:  # Newton's method would stand in for a squared hinge's QP
        monkeypatch.setattr(features, "newton", None)
    only(features.features_attempts)
    n = min(n, 100) if formulation in MAXIMA else n
    assert_agrees_with_clarabel(formulation, *blobs(n=n), kernel=kernel)


@pytest.mark.parametrize("corner", list(product([2.0**-7, 2.0**7], repeat=4)))
@pytest.mark.parametrize(("kernel", "n"), [("rbf", 60), ("linear", 400)])
def test_all_sixteen_corners(corner, kernel, n):
    assert_agrees_with_clarabel(MvLapTSVM(*corner), *blobs(n=n), kernel=kernel)


@pytest.mark.parametrize("formulation", WITHOUT_SQUARES, ids=repr)
def test_by_working_sets_on_a_kernel_that_is_not_stored(only, monkeypatch, formulation):
    only(gram.gram_attempts)
    monkeypatch.setattr(gram, "WHOLE_UP_TO", 0)
    monkeypatch.setattr(gram, "SMALL", 0)
    monkeypatch.setattr(working_sets, "NEW", 5)
    monkeypatch.setattr(spaces, "STORED_UP_TO", 0)
    assert_agrees_with_clarabel(formulation, *blobs(n=90), within=1e-2, kernel="rbf")


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_large_svm_is_svc_and_never_holds_its_kernel():
    (X,), y = blobs(n=6000, widths=(4,), hidden=0, shift=1)
    model = Classifier(SVM(C=1), kernel="rbf", gamma=0.2)
    assert peak_bytes(lambda: model.fit(X, y)) < 8 * 6000**2 / 2
    expected = SVC(gamma=0.2, tol=1e-6).fit(X, y).decision_function(X[:200])
    assert model.decision_function(X[:200]) == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("formulation", [TSVM(), SVM(C=0.05), MvLapTSVM(epsilon=0.1)], ids=repr)
def test_by_sweeps_over_dense_rows(only, monkeypatch, formulation):
    only(features.features_attempts)
    monkeypatch.setattr(features, "SWEPT_ABOVE", 0)
    monkeypatch.setattr(features, "_budget", lambda qp: 5000)
    monkeypatch.setattr(features, "by_factorisations", None)
    assert_agrees_with_clarabel(formulation, *blobs(n=300), within=1e-2)


def test_sweeps_that_run_out_give_way_to_the_interior_point(monkeypatch):
    monkeypatch.setattr(features, "SWEPT_ABOVE", 0)
    monkeypatch.setattr(features, "_budget", lambda qp: 1)
    assert_agrees_with_clarabel(SVM(C=100), *blobs(n=600))


def documents(n, width, per_row):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, width), density=per_row / width, format="csr", rng=rng)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, 1.0 * (X @ rng.normal(size=width) > 0)


@pytest.mark.parametrize("formulation", QUADRATIC + SMOOTH, ids=repr)
def test_on_sparse_rows(only, monkeypatch, formulation):
    only(proximal.sparse_attempts)
    monkeypatch.setattr(proximal, "DENSE_UP_TO", 0)
    X, y = documents(50, 200, 12)
    y[35:] = np.nan
    assert_agrees_with_clarabel(formulation, [X, X[:, ::2]], y, within=1e-2)


@pytest.mark.parametrize("formulation", [SVM(), TSVM(), Logistic()], ids=repr)
def test_sparse_data_takes_memory_in_proportion_to_its_entries(formulation):
    X, y = documents(4000, 20_000, 20)
    model = Classifier(formulation).fit(X[:2500], y[:2500])  # compiles
    assert peak_bytes(lambda: model.fit(X, y)) < 25 * (X.data.nbytes + X.indices.nbytes)
    assert model.certificate_.ok


def test_sparse_models_are_those_of_scikit_learn():
    X, y = documents(2500, 5000, 20)
    ours = Classifier(Logistic(C=2)).fit(X, y)
    theirs = LogisticRegression(C=2, tol=1e-10, max_iter=1000).fit(X, y)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-3)
    ours = Classifier(LapSVM(C=2, manifold=0, squared=False, bias=False)).fit(X, y)
    theirs = LinearSVC(C=2, loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**5).fit(X, y)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=2e-3)


def test_a_route_that_is_wrong_is_not_certified_and_the_next_takes_over(monkeypatch):
    views, y = blobs()
    right = fitted(TSVM(), views, y, kernel="rbf", solver="clarabel").certificate_
    monkeypatch.setattr(spaces, "submatrix", lambda K, i, j: 2 * K[np.ix_(i, j)])
    found = fitted(TSVM(), views, y, kernel="rbf", solver="fast").certificate_
    assert (found.primal, found.dual) == pytest.approx((right.primal, right.dual), rel=1e-6)


@pytest.mark.parametrize("formulation", [TSVM(), MvLapTSVM(), LpMKL()], ids=repr)
def test_the_memory_that_a_fit_asks_for_is_near_what_it_takes(monkeypatch, formulation):
    views, y = blobs(n=1500)
    solver = "pcg" if isinstance(formulation, LpMKL) else "auto"  # the last route that it tries
    fit = partial(fitted, formulation, views, y, kernel="rbf", solver=solver)
    fit()  # compiles
    peak = peak_bytes(fit)
    monkeypatch.setattr(memory, "SMALL", 0)

    def fit_within(limit):
        monkeypatch.setattr(memory, "available", lambda: limit - tracemalloc.get_traced_memory()[0])
        peak_bytes(fit)

    fit_within(1.4 * peak)
    with pytest.raises(MemoryError, match="1,?[05]\\d0 rows needs about"):
        fit_within(0.85 * peak)


def test_one_long_solve_shows_its_gap(capsys):
    (X,), y = blobs(n=1500, widths=(4,), hidden=0)
    gaps = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tqdm.std.tqdm.set_postfix_str", lambda _, note, refresh: gaps.append(note))
        Classifier(SVM(), kernel="rbf", progress=True).fit(X, y)
    gaps = [float(note.removeprefix("gap ")) for note in gaps if note]
    assert "problem" in capsys.readouterr().err and gaps[0] > 1e-2 > 1e-6 > abs(gaps[-1])


def test_a_primal_outside_the_class_is_refused_by_its_term():
    class Cubed(LpMKL):
        def primal(self, data):
            cube = cp.power(cp.norm(data.w[0]), 3)
            return cp.Problem(cp.Minimize(super().primal(data).objective.expr + cube))

    with pytest.raises(SolveError, match=r"the term .*norm\(w_1\)"):
        fitted(Cubed(), *blobs(), solver="fast")
