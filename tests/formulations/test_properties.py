"""Changes of the data that must not matter, or must matter in a known way.

Every class in formulations/ is found and tested, a new one too. A model is taken to have each
property in full, unless a table below gives the reason why it has another.
"""

from functools import cache

import numpy as np
import pytest
from scipy import sparse
from support import ALL_MODELS, for_model

from twinview import Search
from twinview.data import load_ionosphere
from twinview.estimators.estimator import estimator_for
from twinview.language.formulation import task_of

# The ridge holds b, which a shift of linear features moves. Without the ridge it does not matter.
RIDGE_ON_THE_BIAS = {"GEPSVM", "LapTSVM", "LSTSVM", "MvLapTSVM", "MvTSVM", "RampTSVM"}
RIDGE_ON_THE_BIAS |= {"GBTSVM", "RobustTSVM", "TSVM", "TwinKSVC"}
# The objective holds b^2 / 2, with no weight that could turn it off.
PENALISED_BIAS = {"NHSVM", "PSVM", "PSVM2V"}
# One has no bias, and the other separates its rows from the origin.
ABOUT_THE_ORIGIN = {"CrammerSinger", "OneClassSVM"}
FREE_BIAS = set(ALL_MODELS) - RIDGE_ON_THE_BIAS - PENALISED_BIAS - ABOUT_THE_ORIGIN
# Beside squares, a tube's width and the weight of a loss that grows linearly have the unit of y.
IN_THE_UNIT_OF_Y = ("C", "epsilon")
ONLY_SQUARES = {"CoRLS"}

N_ROWS, N_UNLABELLED, N_FAR = 39, 8, 4
rng = np.random.default_rng(0)
CODES = np.arange(N_ROWS) % 3
CENTRES = [np.array([[1, 0, 0], [-1, 1, 0], [0, -1, 1]]), np.array([[1, 1], [-1, 0], [1, -1]])]
# Rounded as measurements are: there are zeros, equally near neighbours, and repeats in one view.
VIEWS = [np.round(2 * rng.normal(each[CODES], 0.55)) / 2 for each in CENTRES]
TARGETS = np.sin(VIEWS[0][:, 0]) + VIEWS[1][:, 1] / 2 + rng.normal(0, 0.2, N_ROWS)
# The rows to predict. The last ones are far from every training row.
LENGTHS = np.r_[np.ones(16), np.full(N_FAR, 30)][:, None]
NEW = [LENGTHS * rng.normal(size=(len(LENGTHS), X.shape[1])) for X in VIEWS]
SHUFFLE = rng.permutation(N_ROWS)
SHIFT = np.array([300.1, -70.3, 0.7])


def of_task(task):
    return [name for name, cls in ALL_MODELS.items() if task_of(cls()) == task]


def each(names):
    return pytest.mark.parametrize("name", sorted(names))


each_kernel = pytest.mark.parametrize("kernel", ["linear", "rbf"])


def labels(name, n_classes=2):
    by_task = {
        "classification": np.minimum(CODES, n_classes - 1),
        "regression": TARGETS,
        "novelty detection": np.ones(N_ROWS),
    }
    y = by_task[task_of(ALL_MODELS[name]())].astype(float)
    y[-N_UNLABELLED:] = np.nan
    return y


def estimator(name, kernel, **settings):
    return estimator_for(ALL_MODELS[name]()).set_params(kernel=kernel, tol=1e-8, **settings)


def fit(name, kernel, views=VIEWS, y=None, **settings):
    model = estimator(name, kernel, **settings)
    model.fit(for_model(model.formulation, views), labels(name) if y is None else y)
    assert model.certificate_.ok
    return model


def outputs(model, new=NEW):
    method = getattr(model, "decision_function", model.predict)
    return method(for_model(model.formulation, new))


@cache
def plain(name, kernel, **settings):
    """The fit on the unchanged data."""
    return fit(name, kernel, **settings)


def assert_same(found, expected):
    """To a thousandth of the outputs' size, for the near rows and the far ones separately."""
    assert np.ptp(expected[:-N_FAR]) > 1e-3, "a constant model would have every property"
    for rows in (slice(-N_FAR), slice(None)):
        size = np.abs(expected[rows]).max()
        np.testing.assert_allclose(found[rows], expected[rows], rtol=0, atol=1e-3 * size)


def assert_unchanged_by(change, name, kernel, **settings):
    """`change` is applied to each view, of the training rows and of the new ones."""
    model = fit(name, kernel, list(map(change, VIEWS)), **settings)
    assert_same(outputs(model, list(map(change, NEW))), outputs(plain(name, kernel, **settings)))


def shifted(X):
    return X + SHIFT[: X.shape[1]]


@each(ALL_MODELS)
@pytest.mark.parametrize(
    ("kernel", "settings"), [("linear", {}), ("rbf", {}), ("rbf", {"n_components": 15})], ids=str
)
def test_the_order_of_rows_and_of_columns_does_not_matter(name, kernel, settings):
    views = [X[SHUFFLE, ::-1] for X in VIEWS]
    model = fit(name, kernel, views, labels(name)[SHUFFLE], **settings)
    expected = outputs(plain(name, kernel, **settings))
    assert_same(outputs(model, [X[:, ::-1] for X in NEW]), expected)


def named(y, names):
    return np.array([None if np.isnan(code) else names[int(code)] for code in y])


@each(of_task("classification"))
@each_kernel
def test_two_names_in_the_other_order_negate_the_decision(name, kernel):
    names = ["None", "Mild"]
    model, expected = fit(name, kernel, y=named(labels(name), names)), plain(name, kernel)
    assert_same(-outputs(model), outputs(expected))
    new = for_model(model.formulation, [X[:-N_FAR] for X in NEW])
    assert model.predict(new).tolist() == named(expected.predict(new), names).tolist()


@each(of_task("classification"))
def test_three_names_in_another_order_permute_the_scores(name):
    y, names = labels(name, n_classes=3), ["None", "null", "NA"]
    model = fit(name, "linear", y=named(y, names))
    columns = [model.classes_.tolist().index(label) for label in names]
    assert_same(outputs(model)[:, columns], outputs(fit(name, "linear", y=y)))


@each(of_task("regression"))
@each_kernel
def test_the_origin_of_the_targets_moves_the_predictions(name, kernel):
    model = fit(name, kernel, y=labels(name) + 1e6)
    assert_same(outputs(model) - 1e6, outputs(plain(name, kernel)))


@each(of_task("regression"))
@each_kernel
@pytest.mark.parametrize("unit", [1e-3, 1e4])
def test_the_unit_of_the_targets_scales_the_predictions_if_the_weights_follow(name, kernel, unit):
    weights = {
        f"formulation__{key}": unit * value
        for key, value in ALL_MODELS[name]().get_params().items()
        if key in IN_THE_UNIT_OF_Y and name not in ONLY_SQUARES
    }
    model = fit(name, kernel, y=unit * labels(name), **weights)
    assert_same(outputs(model) / unit, outputs(plain(name, kernel)))


@each(of_task("regression"))
def test_the_default_search_follows_the_origin_and_the_unit_of_the_targets(name):
    def searched(unit, origin):
        search = Search(estimator(name, "rbf"), n_iter=5, cv=2)
        search.fit(for_model(search.model.formulation, VIEWS), unit * labels(name) + origin)
        scores = search.cv_results_["mean_test_score"]
        return (outputs(search.best_estimator_) - origin) / unit, np.divide(scores, unit)

    expected, scores = searched(1, 0)
    for unit, origin in [(1e4, -3e6), (1e-3, 2)]:
        found, found_scores = searched(unit, origin)
        assert_same(found, expected)
        assert found_scores == pytest.approx(scores, rel=1e-3)


@each(ALL_MODELS)
def test_the_origin_and_the_unit_of_the_features_do_not_matter_to_an_rbf_kernel(name):
    unit = 1 if name == "GBTSVM" else 1000  # its radii are in the unit of the features
    assert_unchanged_by(lambda X: unit * shifted(X), name, "rbf")


@each(FREE_BIAS)
def test_a_free_bias_takes_up_a_shift_of_linear_features(name):
    assert_unchanged_by(shifted, name, "linear")


@each(name for name in FREE_BIAS if ALL_MODELS[name].nonconvex)
def test_a_shift_leads_to_the_same_local_optimum_on_real_data(name):
    (X,), y = load_ionosphere()
    near, far = (fit(name, "linear", [X[:120] + shift], y[:120]) for shift in (0, 30))
    assert far.certificate_.primal == pytest.approx(near.certificate_.primal, rel=1e-5)


@each(RIDGE_ON_THE_BIAS - {"GBTSVM"})  # on its few balls, the optimum is not unique
def test_only_the_ridge_sees_a_shift_of_linear_features(name):
    assert_unchanged_by(shifted, name, "linear", formulation__ridge=0)


@each(PENALISED_BIAS)
def test_a_shift_of_linear_features_changes_only_the_penalty_of_the_bias(name):
    """Each fit's planes, moved with the rows, bound the other's optimum from above."""
    step = 0.1
    here, there = plain(name, "linear"), fit(name, "linear", [X + step for X in VIEWS])
    for start, end, shift in [(here, there, step), (there, here, -step)]:
        change = sum(
            ((b - shift * w.sum()) ** 2 - b**2) / 2
            for plane in start.planes_
            for w, b in zip(plane.coef, plane.intercept)
        )
        assert end.certificate_.primal <= start.certificate_.primal + change + 1e-6


@each(set(ALL_MODELS) - FREE_BIAS)
def test_standard_scaling_removes_the_origin_where_it_would_matter(name):
    kernel = "poly" if name == "OneClassSVM" else "linear"  # no plane cuts centred rows from 0
    assert_unchanged_by(lambda X: 1000 * shifted(X), name, kernel, scale="standard")


def test_a_model_without_a_bias_turns_with_its_rows_about_the_origin():
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
    model = fit("CrammerSinger", "linear", [VIEWS[0] @ rotation])
    assert_same(outputs(model, [NEW[0] @ rotation]), outputs(plain("CrammerSinger", "linear")))


def test_moving_the_rows_along_its_normal_scales_a_one_class_svm():
    """w is the point of the rows' reduced convex hull that is nearest to the origin."""
    X, new = VIEWS[0] + 3, NEW[0] + 3
    model = fit("OneClassSVM", "linear", [X])
    (w,) = model.planes_[0].coef
    assert_same(
        outputs(fit("OneClassSVM", "linear", [X + w]), [new + w]), 2 * outputs(model, [new])
    )


@each(ALL_MODELS)
@each_kernel
def test_sparse_rows_give_the_dense_model(name, kernel):
    assert_unchanged_by(sparse.csr_array, name, kernel)


@each(ALL_MODELS)
def test_landmarks_that_span_a_polynomial_kernel_give_the_exact_model(name):
    """There are ten monomials of degree at most two in three columns."""
    model = fit(name, "poly", degree=2, n_components=18)
    assert_same(outputs(model), outputs(fit(name, "poly", degree=2)))


@each(ALL_MODELS)
def test_landmarks_that_leave_out_only_repeats_give_the_exact_rbf_model(name):
    """A far row is outside their span all the same, and has k(x, x) = 1."""
    rows = np.tile(np.arange(13), 3)
    views, y = [X[rows] for X in VIEWS], labels(name)[rows]
    model = fit(name, "rbf", views, y, n_components=len(rows) - 2)
    assert_same(outputs(model), outputs(fit(name, "rbf", views, y)))


@each(of_task("novelty detection"))
@pytest.mark.parametrize("settings", [{}, {"n_components": 15}], ids=str)
def test_far_rows_are_the_most_novel_with_few_landmarks_too(name, settings):
    model = plain(name, "rbf", **settings)
    assert outputs(model)[-N_FAR:].max() < min(outputs(model, VIEWS).min(), 0)
