import errno
import re

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold
from sklearn.svm import SVC
from support import blobs

from twinview import (
    PSVM2V,
    SVM,
    SVM2K,
    Classifier,
    EpsilonSVR,
    KernelBank,
    LapSVM,
    MvLapSVM,
    MvTSVM,
    Regressor,
    SimpleMKL,
    TwinFormulation,
    TwinviewWarning,
    compare,
    save,
)
from twinview.data.public_sets import load_keel
from twinview.errors import collected_warnings

(A, B), Y = blobs(widths=(3, 2), hidden=0)
# One row in five is "rare", and lies a little to one side of the others.
RARE = np.arange(100) % 5 == 0
LABELS = np.where(RARE, "rare", "usual")
VIEWS = list(np.random.default_rng(0).normal(size=(2, 100, 2)) + 0.4 * RARE[:, None])


class Fuzzy(SVM):
    combine = staticmethod(lambda s: s)

    def primal(self, data):
        hinge = cp.pos(1 - cp.multiply(data.y, data.outputs[0]))
        loss = self.combine(data.row_data("s").X) @ hinge
        return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + loss))


class TwoMemberships(Fuzzy):
    combine = staticmethod(lambda s: s.value.sum(axis=1))


def test_row_data_may_have_several_columns():
    s = np.linspace(0.5, 1, len(Y))
    one = Classifier(Fuzzy()).fit(A, Y, row_data={"s": 2 * s})
    two = Classifier(TwoMemberships()).fit(A, Y, row_data={"s": np.column_stack([s, s])})
    np.testing.assert_allclose(one.coef_, two.coef_, atol=1e-6)


def warning_of(model, X, y):
    with collected_warnings() as notes:
        model.fit(X, y)
    (note,) = notes
    return note


@pytest.mark.parametrize("formulation", [SVM2K(), PSVM2V(consensus=1), MvLapSVM(consensus=1)])
def test_the_remedy_for_one_predicted_class_works(formulation):
    model = Classifier(formulation)
    note = warning_of(model, VIEWS, LABELS)
    assert set(model.predict(VIEWS)) == {"usual"} and "class 'usual' for every" in note
    consensus = re.search(r"class_weight='balanced' and lower consensus to (\S+)\. ", note)[1]
    model.set_params(class_weight="balanced", formulation__consensus=float(consensus))
    assert np.mean(model.fit(VIEWS, LABELS).predict(VIEWS)[RARE] == "rare") > 0.5


def test_the_remedy_names_only_what_the_model_has_and_the_data_needs():
    note = warning_of(Classifier(SVM()), VIEWS[0], LABELS)
    assert "class_weight" in note and not re.search("consensus|manifold|ridge|scale", note)
    note = warning_of(Classifier(SVM()), A[1:] * 1e-4, Y[1:])
    assert "scale='standard'" in note and "class_weight" not in note
    assert Classifier(SVM(), scale="standard").fit(A[1:] * 1e-4, Y[1:]).score(A * 1e-4, Y) > 0.7


def test_one_row_of_a_second_class_is_still_near_chance():
    X = np.r_[np.zeros(99), 1.0][:, None] + 0.01 * VIEWS[0][:, :1]
    y = np.r_[np.arange(99) % 5 == 0, True]
    model = Classifier(SVM())
    note = warning_of(model, X, y)
    assert model.predict(X).nonzero()[0].tolist() == [99]
    assert re.search(f"near chance.* {balanced_accuracy_score(y, model.predict(X)):.0%}", note)


def test_a_twin_that_gives_nearly_all_of_pima_to_one_class_is_reported():
    (X,), y = load_keel("pima")
    views, y = np.hsplit(X[:400], 2), y[:400]
    model = Classifier(MvTSVM(consensus=1), scale="standard")
    assert "near chance" in warning_of(model, views, y)
    assert np.mean(model.predict(views) == 0) > 0.95


class Backwards(SVM):
    def decision_rule(self, planes):
        return -planes[0].f[0]


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_chance_depends_on_the_number_of_classes(n_classes):
    y = np.arange(60) % n_classes
    X = y[:, None] + 0.1 * VIEWS[0][:60]
    assert Classifier(SVM()).fit(X, y).score(X, y) > 0.9
    assert "worse than chance" in warning_of(Classifier(Backwards()), X, y)


@pytest.mark.parametrize(
    ("estimator", "formulation"), [(Classifier, SVM()), (Regressor, EpsilonSVR())]
)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_an_rbf_kernel_that_is_the_identity_is_reported(estimator, formulation, container):
    model, X = estimator(formulation, kernel="rbf", gamma=0.5), container(1000 * A)
    assert re.search("identity.*gamma=0.5.*scale=", warning_of(model, X, Y))
    assert np.ptp(model.predict(container(1000 * (A + 1)))) == 0
    for remedy in {"scale": "standard"}, {"scale": None, "gamma": None}:
        assert np.ptp(model.set_params(**remedy).fit(X, Y).predict(X)) > 0


def test_a_bank_may_hold_a_narrow_kernel_beside_others():
    with collected_warnings() as notes:
        Classifier(SimpleMKL(), kernel=KernelBank(gammas=[1, 1e6])).fit(A, Y)
    assert not notes


class Chebyshev(TwinFormulation):
    def primal(self, plane):
        (view,), (v,) = plane.views, plane.v
        loss = 1000 * cp.norm_inf(view.A @ v) + cp.sum(cp.pos(1 + view.B @ v))
        return cp.Problem(cp.Minimize(loss + cp.sum_squares(v) / 2))


def test_every_solver_gives_the_same_warning():
    models = [Classifier(Chebyshev(), solver=solver) for solver in ("auto", "cvxpy")]
    first, second = (warning_of(model, VIEWS[0], LABELS).split(".")[0] for model in models)
    assert first == second and "w = 0" in first


@pytest.mark.parametrize(
    ("formulation", "graph", "message"),
    [
        (SVM(), np.ones((len(Y), len(Y))), "SVM uses no graph"),
        (LapSVM(), np.eye(len(Y)), "view 1 has no edges"),
        (LapSVM(), lambda X: np.zeros((len(X), len(X))), "view 1 has no edges"),
    ],
)
def test_a_graph_without_effect_is_reported(formulation, graph, message):
    with pytest.warns(TwinviewWarning, match=message):
        Classifier(formulation, graph=graph).fit(A, Y)


class Signed(SVM):
    def decision_rule(self, planes):
        return np.where(planes[0].row_data("s") > 0, 1, 2) * planes[0].f[0]


def without_row_3(X):
    return np.where(np.arange(len(X))[:, None] == 3, np.nan, X)


def predict_with_a_gap():
    model = Classifier(Signed()).fit(A, Y, row_data={"s": np.ones(len(Y))})
    model.predict(A[:2], row_data={"s": [1, None]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (predict_with_a_gap, "'s' has a missing value in row 1"),
        (lambda: Classifier(SVM2K()).fit([*map(without_row_3, (A, B))], Y), "row 3.*every other"),
        (lambda: compare([SVC()], A, Y, outer=[(range(9, 30), [0, 2, 2])]), "row 2 is listed"),
        (lambda: compare([SVC()], A, Y, outer=KFold), r"outer is the class.*KFold\(\)"),
        (lambda: Classifier(SVM(), kernel=min).fit(["ab", "c"], [0, 1]), "X.*'precomputed'"),
        (lambda: Classifier(LapSVM(), graph="knn").fit(A, Y), "graph is.*n_neighbors"),
        (lambda: Classifier(Fuzzy()).fit(A, Y, row_data={"s": B}), "'s'.*one value per row"),
        (lambda: Classifier(SVM2K()).fit([A, None], Y), "View 2 is None"),
        (lambda: Classifier(SVM2K()).fit([A, B], Y).predict([None, B]), "View 1 of X is None"),
    ],
)
def test_a_bad_argument_is_named_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_full_disk_is_reported_with_the_path(tmp_path, monkeypatch):
    def full(*args, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez_compressed", full)
    with pytest.raises(OSError, match=r"No space.*model\.npz"):
        save(Classifier(SVM()).fit(A, Y), tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())
