"""`scale=`, against scikit-learn's scalers."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from support import example

from twinview import (
    SVDD,
    SVM,
    TSVM,
    TSVR,
    Classifier,
    LapSVM,
    MvTSVM,
    NoveltyDetector,
    OneClassSVM,
    Regressor,
    Search,
    dualize,
    load,
    save,
    verify,
)
from twinview.cli import main

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(60, 3))
X = Z * [1000, 1, 0.01] + [5000, -3, 1]
TARGETS = Z.sum(axis=1) + 0.5 * RNG.normal(size=60)
Y = (TARGETS > 0).astype(int)
SCALERS = {"standard": StandardScaler, "minmax": MinMaxScaler}


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def close(expected):
    return pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "y", "scale"),
    [
        (Classifier(TSVM(), kernel="rbf", calibrate=True), Y, "minmax"),
        (Classifier(LapSVM()), np.where(np.arange(60) % 2, Y, np.nan), "standard"),
        (Regressor(TSVR()), TARGETS, "minmax"),
        (NoveltyDetector(SVDD(), kernel="linear"), np.ones(60), "standard"),  # reads the features
    ],
)
def test_a_model_and_its_file_predict_as_the_pipeline(model, y, scale, tmp_path):
    pipeline = make_pipeline(SCALERS[scale](), clone(model)).fit(X[:40], y[:40])
    save(model.set_params(scale=scale).fit(X[:40], y[:40]), tmp_path / "model")
    planes = pipeline[-1].plane_values(pipeline[0].transform(X))
    for each in (model, load(tmp_path / "model")):
        assert outputs(each, X) == close(outputs(pipeline, X))
        assert outputs(each, sparse.csr_array(X)) == close(outputs(pipeline, X))
        assert each.plane_values(X) == close(planes)
        if model.kernel == "linear":
            assert X @ each.coef_.T + each.intercept_ == close(planes[:, :, 0])


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler(with_mean=False)), ("minmax", MaxAbsScaler())]
)
def test_a_sparse_view_stays_sparse(scale, scaler):
    rows, kinds = sparse.csr_array(X * (Z > 0)), []

    def kernel(left, right):
        kinds.append(sparse.issparse(left) and sparse.issparse(right))
        return left @ right.T

    found = Classifier(SVM(), kernel=kernel, scale=scale).fit(rows, Y).decision_function(rows)
    assert set(kinds) == {True} and np.array_equal(rows.toarray(), X * (Z > 0))
    expected = make_pipeline(scaler, Classifier(SVM())).fit(rows, Y).decision_function(rows)
    assert found == close(expected)


@pytest.mark.parametrize("scale", SCALERS)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_the_unit_of_a_column_does_not_matter(scale, container):
    plain, tiny = container(Z), container(Z * [1, 1e-16, 1e-40])
    model = Classifier(SVM(), scale=scale)
    expected = model.fit(plain, Y).decision_function(plain)
    assert model.fit(tiny, Y).decision_function(tiny) == close(expected)


@pytest.mark.parametrize("scale", SCALERS)
def test_a_column_that_varies_only_by_rounding_is_constant(scale):
    rows = np.column_stack([Z, np.where(Y, 0.1 + 0.2, 0.3)])
    model = Classifier(SVM(), scale=scale)
    expected = model.fit(Z, Y).decision_function(Z)
    assert model.fit(rows, Y).decision_function(rows) == close(expected)


def test_a_precomputed_kernel_is_left_alone():
    model, gram = Classifier(MvTSVM(), kernel=["precomputed", "linear"]), Z @ Z.T
    by_hand = [gram, StandardScaler().fit_transform(X)]
    expected = clone(model).fit(by_hand, Y).decision_function(by_hand)
    found = model.set_params(scale="standard").fit([gram, X], Y).decision_function([gram, X])
    assert found == close(expected)


def test_a_missing_view_stays_missing_and_does_not_count():
    Masked = example("missing_views.py", "IncompleteSVM2K")
    views = [np.where(np.arange(60)[:, None] < 9, np.nan, X), X[:, :2]]
    by_hand = [StandardScaler().fit_transform(view) for view in views]
    expected = Classifier(Masked()).fit(by_hand, Y).plane_values(by_hand)
    found = Classifier(Masked(), scale="standard").fit(views, Y).plane_values(views)
    assert np.isnan(found[:9, :, 0]).all()
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Classifier(SVM(), kernel="rbf"), Y),
        (Classifier(LapSVM(), kernel="rbf"), np.where(np.arange(60) % 3, Y, np.nan)),
        (NoveltyDetector(OneClassSVM(), kernel="rbf"), np.where(Z[:, 0] > 1, -1, 1)),
    ],
)
def test_a_search_scales_within_each_fold_and_without_novel_rows(model, y):
    def scores(model, name):
        return Search(model, {name: [0.2, 1]}, cv=2, scoring=mean_output).fit(X, y)

    def mean_output(model, X, y):
        return model.decision_function(X).mean()

    found = scores(clone(model).set_params(scale="standard"), "gamma")
    pipeline = make_pipeline(StandardScaler(), model)
    expected = scores(pipeline, f"{pipeline.steps[-1][0]}__gamma")
    assert found.cv_results_["mean_test_score"] == close(expected.cv_results_["mean_test_score"])
    assert found.decision_function(X) == close(expected.decision_function(X))


def test_novel_rows_do_not_move_the_default_candidates():
    y = np.where(Z[:, 0] > 1, -1, 1)
    model = NoveltyDetector(OneClassSVM(), kernel="rbf", scale="standard")
    search = Search(model, n_iter=1, cv=2).fit(np.where(y[:, None] < 0, 100 * X, X), y)
    assert search.best_params_["gamma"] == pytest.approx(1 / 3)  # three columns of variance 1


def test_dualize_and_verify_see_the_scaled_problem():
    model = Classifier(SVM(), scale="standard")
    optimum = Classifier(SVM()).fit(StandardScaler().fit_transform(X), Y).certificate_.primal
    assert dualize(model, X, Y).problem.solve(solver="CLARABEL") == pytest.approx(optimum, 1e-5)
    assert [check.primal for check in verify(model, X, Y).checks] == pytest.approx([optimum], 1e-5)


def test_the_command_predicts_a_new_file_as_scikit_learn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X, columns=list("abc"))
    frame.assign(label=Y)[:40].to_csv("train.csv", index=False)
    frame[40:].to_csv("new.csv", index=False)
    fit = "fit SVM train.csv --kernel rbf --scale standard --set C=2 gamma=0.3 --out model.npz"
    assert (
        main(fit.split()) == 0 and main(["predict", "model.npz", "new.csv", "-o", "out.csv"]) == 0
    )
    pipeline = make_pipeline(StandardScaler(), SVC(C=2, gamma=0.3, tol=1e-9)).fit(X[:40], Y[:40])
    found = pd.read_csv("out.csv")
    assert found["prediction"].tolist() == pipeline.predict(X[40:]).tolist()
    assert found["decision"].to_numpy() == close(pipeline.decision_function(X[40:]))


def test_a_wrong_name_and_a_damaged_scaling_are_refused(tmp_path):
    with pytest.raises(ValueError, match="scale.*standard"):
        Classifier(SVM(), scale=True).fit(X, Y)
    save(Classifier(SVM(), scale="minmax").fit(X, Y), path := tmp_path / "model.npz")
    with np.load(path) as archive:
        contents = dict(archive)
    manifest = json.loads(contents["manifest"].tobytes())
    for divisor in (np.ones(1), np.zeros(3)):
        manifest["scalings"][0]["divisor"] = {"data": ["<f8", divisor.shape, len(contents["data"])]}
        text = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
        np.savez(path, manifest=text, data=np.r_[contents["data"], divisor.view(np.uint8)])
        with pytest.raises(ValueError, match="damaged.*a scaling"):
            load(path)
