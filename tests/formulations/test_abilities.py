"""Rules, joint problems, row data, missing views and outer loops, against plain cvxpy."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from support import blobs, example, fitted

from twinview import (
    S3VM,
    SVM,
    SVM2K,
    TSVM,
    Classifier,
    CrammerSinger,
    LabeledKFold,
    LapKLR,
    MvLSSVM,
    RampTSVM,
    Search,
    SolveError,
    SVMPlus,
    TwinKSVC,
    TwinviewWarning,
    load,
    save,
    verify,
)

VIEWS, Y = blobs(hidden=0, shift=0.4)
X = VIEWS[0]
KERNELS = pytest.mark.parametrize("kernel", ["linear", "rbf"])
TASKS = np.arange(40) // 2 % 3


def features(X, kernel):
    if kernel == "linear":
        return X
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.3))
    return vectors * np.sqrt(np.maximum(values, 0))


def solve(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(cp.CLARABEL)


def hinge(y, f):
    return cp.sum(cp.pos(1 - cp.multiply(y, f)))


def reloaded(model, folder):
    save(model, folder / "model.npz")
    return load(folder / "model.npz")


@KERNELS
def test_learnt_view_weights_are_the_fixed_point_of_plain_alternation(kernel, tmp_path):
    Phis, theta = [features(view, kernel) for view in VIEWS], np.array([0.5, 0.5])
    for _ in range(25):
        ws, bs = [cp.Variable(Phi.shape[1]) for Phi in Phis], cp.Variable(2)
        fs = [Phi @ w + b for Phi, w, b in zip(Phis, ws, bs)]
        costs = [cp.sum_squares(w) / 2 + hinge(Y, f) for w, f in zip(ws, fs)]
        value = solve(theta**2 @ cp.hstack(costs) + 0.01 * cp.sum_squares(fs[0] - fs[1]) / 2)
        theta = np.array([costs[1].value, costs[0].value]) / sum(costs).value
    formulation = example("view_weights.py", "WeightedViewsSVM")()
    model = reloaded(fitted(formulation, VIEWS, Y, kernel=kernel, gamma=0.3), tmp_path)
    assert (
        model.certificate_.ok and model.certificate_.local and "local" in repr(model.certificate_)
    )
    assert model.certificate_.primal == pytest.approx(value, rel=1e-5)
    assert model.planes_[0].state["theta"] == pytest.approx(theta, abs=1e-4)
    assert model.decision_function(VIEWS) == pytest.approx(theta @ [f.value for f in fs], abs=1e-3)
    assert np.all(np.diff(model.history_) < 1e-6)


@KERNELS
def test_the_multi_task_twin_is_plain_cvxpys(kernel, tmp_path):
    J, total, distances = np.column_stack([features(X, kernel), np.ones(40)]), 0, []
    for label in (1, -1):
        v, U = cp.Variable(J.shape[1]), cp.Variable((3, J.shape[1]))
        f, own = J @ v + cp.sum(cp.multiply(J, U[TASKS]), axis=1), label == Y
        size = cp.sum_squares(f[own]) + 0.1 * cp.sum_squares(v) + 0.5 * cp.sum_squares(U)
        total += solve(size / 2 + cp.sum(cp.pos(1 + f[~own])))
        distances.append(np.abs(f.value))
    named = pd.DataFrame({"task": np.array(["ant", "bee", "cat"])[TASKS]})
    model = Classifier(example("multi_task.py", "MultiTaskTSVM")(), kernel=kernel, gamma=0.3)
    assert verify(model, X, Y, row_data=named).ok and verify(model, seed=0).ok
    model = reloaded(model.fit(X, Y, row_data=named), tmp_path)
    assert model.certificate_.primal == pytest.approx(total, rel=1e-6)
    found = model.decision_function(X[3:], row_data=named[3:])
    assert found == pytest.approx((distances[1] - distances[0])[3:], abs=1e-3)
    with pytest.raises(ValueError, match="needs row_data"):
        model.predict(X)
    with pytest.raises(ValueError, match="holds 'dog', which fit did not"):
        model.predict(X[:1], row_data={"task": ["dog"]})


def test_a_search_slices_row_data():
    model, cv = Classifier(example("multi_task.py", "MultiTaskTSVM")()), LabeledKFold(3)
    for scoring in ("accuracy", "recall_micro"):
        search = Search(model, {"formulation__sharing": [0.01]}, cv=cv, scoring=scoring)
        search.fit(X, Y, row_data={"task": TASKS})
        scores = [
            search.best_estimator_.fit(X[train], Y[train], row_data={"task": TASKS[train]}).score(
                X[test], Y[test], row_data={"task": TASKS[test]}
            )
            for train, test in cv.split(X, Y)
        ]
        assert search.best_score_ == pytest.approx(np.mean(scores))
    with pytest.raises(ValueError, match="reads the row data 'task', but fit was given 'tsak'"):
        model.fit(X, Y, row_data={"tsak": TASKS})
    with pytest.raises(ValueError, match=r"shape \(39,\), for 40 rows"):
        model.fit(X, Y, row_data={"task": TASKS[1:]})


@KERNELS
def test_missing_views_are_plain_cvxpys(kernel, tmp_path):
    has, objective, outputs = [TASKS != 0, TASKS != 1], 0, []
    for view, rows in zip(VIEWS, has):
        w = cp.Variable((Phi := features(view, kernel)).shape[1])
        outputs.append(Phi @ w + cp.Variable())
        objective += cp.sum_squares(w) / 2 + 4 * hinge(Y[rows], outputs[-1][rows])
    value = solve(objective + 0.5 * cp.norm1((outputs[0] - outputs[1])[TASKS == 2]))
    views = [np.where(rows[:, None], view, np.nan) for view, rows in zip(VIEWS, has)]
    formulation = example("missing_views.py", "IncompleteSVM2K")(consensus=0.5)
    model = reloaded(fitted(formulation, views, Y, kernel=kernel, gamma=0.3), tmp_path)
    expected = np.average([f.value for f in outputs], axis=0, weights=has)
    assert model.certificate_.primal == pytest.approx(value, rel=1e-6)
    assert model.decision_function(views) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(ValueError, match="NaN in view 1, row 0"):
        model.predict([view * np.nan for view in views])
    with pytest.raises(ValueError, match="NaN in view 1, row 0.*does not read view.present"):
        fitted(SVM2K(), views, Y)
    with pytest.raises(ValueError, match="NaN in view 1, row 0"):
        fitted(SVM2K(), VIEWS, Y).predict(views)


def test_a_privileged_view_may_be_left_out_of_prediction_in_any_form(tmp_path):
    model = reloaded(fitted(SVMPlus(), VIEWS, Y, kernel="rbf"), tmp_path)
    expected = model.plane_values(VIEWS)[:, 0, 0]
    for given in (X, [X], [X, None], VIEWS, [X, VIEWS[1] * np.nan]):
        assert model.decision_function(given) == pytest.approx(expected)
    frame = pd.DataFrame(np.hstack(VIEWS[::-1]), columns=list("xyzabcd"))
    model = Classifier(SVMPlus(), kernel="rbf", views=[list("abcd"), list("xyz")]).fit(frame, Y)
    for given in (frame, frame[list("abcd")]):
        assert model.decision_function(given) == pytest.approx(expected)


@KERNELS
def test_a_ramp_plane_is_the_twin_plane_of_the_rows_under_the_cap(kernel):
    (X,), y = blobs(widths=(2,), hidden=0, shift=1.5)
    noisy = np.where(np.arange(40) % 7 == 0, -y, y)
    model = fitted(RampTSVM(C=0.5, ridge=0.5, cap=0.7), [X], noisy, kernel=kernel, gamma=0.3)
    J, dropped = np.column_stack([features(X, kernel), np.ones(40)]), 0
    for plane, f in zip(model.planes_, model.plane_values(X)[:, :, 0].T):
        own, v = noisy == plane.positive, cp.Variable(J.shape[1])
        under, dropped = ~own & (1 + f <= 0.7), dropped + np.sum(~own & (1 + f > 0.7))
        near = cp.sum_squares(J[own] @ v) + 0.5 * cp.sum_squares(v)
        value = solve(near / 2 + 0.5 * cp.sum(cp.pos(1 + J[under] @ v)))
        assert f == pytest.approx(J @ v.value, abs=1e-3)
        assert plane.certificate.primal == pytest.approx(value + 0.35 * np.sum(~own & ~under))
        assert np.all(np.diff(plane.certificate.history) <= 0)
    assert dropped and model.certificate_.local and model.history_[-1] < model.history_[0]


@KERNELS
def test_the_s3vm_plane_is_optimal_for_its_own_signs(kernel):
    y = np.where(np.arange(40) < 10, Y, np.nan)
    model = fitted(S3VM(C=2, C_unlabeled=1), [X], y, kernel=kernel, gamma=0.3)
    found, Phi = model.decision_function(X), features(X, kernel)
    f = Phi @ (w := cp.Variable(Phi.shape[1])) + cp.Variable()
    losses = 2 * hinge(Y[:10], f[:10]) + hinge(np.sign(found[10:]), f[10:])
    value = solve(cp.sum_squares(w) / 2 + losses, [cp.mean(f[10:]) == Y[:10].mean()])
    assert model.certificate_.primal == pytest.approx(value, rel=1e-6)
    assert found == pytest.approx(f.value, abs=1e-3)
    assert len(model.history_) > 1 and np.all(np.diff(model.history_) <= 0)


def with_loss(loss, penalty=lambda w: cp.sum_squares(w) / 2, declared=True):
    class Mine(SVM):
        nonconvex = declared

        def primal(self, data):
            t = 1 - cp.multiply(data.y, data.outputs[0])
            return cp.Problem(cp.Minimize(penalty(data.w[0]) + cp.sum(loss(t))))

    return Mine()


@KERNELS
def test_three_spellings_of_the_ramp_give_one_model(kernel):
    spellings = [
        lambda t: cp.minimum(cp.pos(t), 1.2),
        lambda t: cp.pos(t) - cp.pos(t - 1.2),
        lambda t: -cp.maximum(-cp.pos(t), -1.2),
    ]
    values = [fitted(with_loss(each), VIEWS, Y, kernel=kernel).history_ for each in spellings]
    assert values[0][-1] < values[0][0]
    assert [each[-1] for each in values] == pytest.approx([values[0][-1]] * 3, rel=1e-6)
    with pytest.raises(SolveError, match="not convex.*nonconvex = True"):
        fitted(with_loss(spellings[0], declared=False), VIEWS, Y, kernel=kernel)


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [
        (lambda t: 1 - cp.exp(-cp.square(t)), lambda w: cp.sum_squares(w) / 2),
        (lambda t: cp.log1p(cp.pos(t)), lambda w: cp.sum_squares(w) / 2),
        (lambda t: cp.square(t), lambda w: 3 * (cp.norm1(w) - cp.norm(w)) + cp.sum_squares(w)),
    ],
)
def test_a_smooth_non_convex_model_ends_where_no_small_step_helps(loss, penalty):
    model = fitted(with_loss(loss, penalty), VIEWS, Y)

    def objective(v):
        return (penalty(cp.Constant(v[:-1])) + cp.sum(loss(1 - Y * (X @ v[:-1] + v[-1])))).value

    v, steps = (
        np.r_[model.coef_[0], model.intercept_],
        np.random.default_rng(0).normal(size=(30, 5)),
    )
    assert model.certificate_.primal == pytest.approx(objective(v))
    assert min(objective(v + 0.01 * step) for step in steps) > objective(v) * (1 - 1e-5)


def test_a_state_that_never_settles_is_not_certified():
    class Restless(SVM):
        def primal(self, data):
            return cp.Problem(cp.Minimize(data.state("s", 1) * super().primal(data).objective.expr))

        def update_state(self, data):
            return {"s": 3 - data.state("s", 1).value}

    with pytest.warns(TwinviewWarning, match="still changing after 5 rounds"):
        assert not fitted(Restless(), VIEWS, Y, max_rounds=5).certificate_.ok


def test_a_quadratic_is_taken_exactly_while_it_is_convex_as_a_whole():
    J = [np.column_stack([view, np.ones(40)]) for view in VIEWS]
    ridge, Jj = np.diag([1.0] * 4 + [0] + [1] * 3 + [0]), np.hstack(J)
    blocks = np.block([[J[0].T @ J[0], J[0].T @ J[1]], [J[1].T @ J[0], J[1].T @ J[1]]])
    own = np.arange(9) < 5
    for coupling, C in ((0.05, (0.01, 1)), (0.5, (1, 1)), (3, (1, 1))):
        scales = np.where(own, C[0], C[1])
        H = ridge + blocks * np.where(own[:, None] == own, scales, coupling)
        if np.linalg.eigvalsh(H)[0] < 0:
            with pytest.raises(SolveError, match="not convex as a whole"):
                fitted(MvLSSVM(C, coupling), VIEWS, Y)
            continue
        v = np.linalg.solve(H, (scales + coupling) * (Y @ Jj))
        model = fitted(MvLSSVM(C, coupling), VIEWS, Y)
        assert model.decision_function(VIEWS) == pytest.approx(Jj @ v / 2, abs=1e-6)
    assert np.linalg.eigvalsh(H)[0] < 0


@pytest.mark.parametrize("classes", [(0, 1), (0, 1, 2, 3)])
def test_crammer_singer_is_liblinears(classes):
    (X,), y = blobs(n=48, widths=(5,), classes=classes, hidden=0)
    peer = LinearSVC(
        C=0.7, multi_class="crammer_singer", fit_intercept=False, tol=1e-9, max_iter=10**6
    ).fit(X, y)
    model = Classifier(CrammerSinger(0.7)).fit(X, y)
    assert model.decision_function(X) == pytest.approx(peer.decision_function(X), abs=1e-4)
    assert len(model.planes_) == len(classes) and len(model.certificate_.parts) == 1


def test_lapklr_without_a_graph_is_logistic_regression():
    peer = LogisticRegression(C=2, tol=1e-10).fit(X, Y)
    assert fitted(LapKLR(2, 0), VIEWS, Y).coef_ == pytest.approx(peer.coef_, abs=1e-4)


def test_twinksvc_counts_its_own_votes(tmp_path):
    (X,), y = blobs(n=60, widths=(2,), classes=(0, 1, 2), hidden=0, seed=3)
    model = reloaded(Classifier(TwinKSVC(epsilon=0.3), kernel="rbf").fit(X, y), tmp_path)
    claims, votes = model.plane_values(X + 0.3)[:, :, 0] > -0.7, np.zeros((60, 3))
    for k, plane in enumerate(model.planes_):
        votes[:, int(plane.positive)] += 1.0 * claims[:, k] - ~(claims[:, k] | claims[:, k ^ 1])
    assert votes.min() < 0 and np.array_equal(model.decision_function(X + 0.3).round(), votes)
    assert fitted(TwinKSVC(1, 1, 1), VIEWS, Y).coef_ == pytest.approx(
        fitted(TSVM(), VIEWS, Y).coef_, abs=1e-5
    )
    with pytest.raises(ValueError, match="needs multiclass='ovo'"):
        Classifier(TwinKSVC(), multiclass="ovr").fit(X, y)


@pytest.mark.parametrize(
    "rule",
    [
        lambda f: cp.abs(f),
        lambda f: f if f > 0 else -f,
        lambda f: np.array([f, f]).sum(axis=0),
        lambda f: np.sort(f),
        lambda f: np.mean(f),
    ],
)
def test_a_rule_that_cannot_be_recorded_says_how_to_write_one(rule):
    class Mine(SVM):
        def decision_rule(self, planes):
            return rule(planes[0].f[0])

    with pytest.raises((TypeError, ValueError), match="NumPy|one value per row"):
        fitted(Mine(), VIEWS, Y)


def test_grid_search_slices_a_frame_of_row_data():
    class Fuzzy(SVM):
        def primal(self, data):
            loss = data.row_data("s").X @ cp.pos(1 - cp.multiply(data.y, data.outputs[0]))
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * loss))

    s, grid = np.linspace(0.01, 2, 40), {"formulation__C": [0.1, 10]}
    fuzzy = GridSearchCV(Classifier(Fuzzy()), grid).fit(X, Y, row_data=pd.DataFrame({"s": s}))
    weighted = Classifier(SVM(fuzzy.best_params_["formulation__C"])).fit(X, Y, s)
    assert fuzzy.decision_function(X) == pytest.approx(weighted.decision_function(X), abs=1e-4)


def test_a_rule_can_place_its_threshold_from_the_training_outputs():
    class Midway(SVM):
        def decision_rule(self, planes):
            (plane,) = planes
            return plane.f[0] - (plane.f_A[0].mean() + 2 * plane.f_B[0].mean()) / 3

    y = np.where(np.arange(40) < 5, np.nan, Y)
    f = fitted(SVM(), VIEWS, y).decision_function(X)
    expected = f - (f[y > 0].mean() + 2 * f[y < 0].mean()) / 3
    assert fitted(Midway(), VIEWS, y).decision_function(X) == pytest.approx(expected)
