"""Zero duality gaps. Every class in formulations/ is found and tested, a new one too."""

from itertools import cycle, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from support import ALL_MODELS, blobs, for_model

from twinview import SVM, TSVM, Classifier, SolveError, verify
from twinview.estimators.estimator import estimator_for
from twinview.language.formulation import grids, task_of

BEYOND_QUADRATIC = ("GEPSVM", "LpMKL", "LapKLR", "RobustTSVM")
BEYOND_QUADRATIC += ("SimpleMKL", "ElasticNetMKL", "EntropyMKL", "GroupMKL")
NOT_PRECOMPUTED = {"SVDD": r"reads k\(x, x\)", "GBTSVM": "replaces the training rows"}
# Each model meets both solvers and a precomputed kernel. The models take the other cases in turn.
FOR_ALL = [("clarabel", "linear"), ("osqp", "rbf"), ("clarabel", "precomputed")]
IN_TURN = [("clarabel", "poly"), ("osqp", "linear"), ("osqp", laplacian_kernel)]
MODELS_SOLVERS_AND_KERNELS = [
    (cls, *case)
    for cls, further in zip(ALL_MODELS.values(), cycle(IN_TURN))
    for case in [*FOR_ALL, further]
]
each_model = pytest.mark.parametrize("cls", list(ALL_MODELS.values()))


def for_task(cls, y):
    """Noise turns classes into targets. A detector reads only which rows have a label."""
    if task_of(cls()) == "novelty detection":
        return np.abs(y)
    is_regression = task_of(cls()) == "regression"
    return y + np.random.default_rng(0).normal(0, 0.5, len(y)) if is_regression else y


def fitted(formulation, views, y, **settings):
    model = estimator_for(formulation).set_params(**settings)
    return model.fit(for_model(formulation, views), for_task(type(formulation), y))


def variants(cls):
    """The defaults, then each switch flipped and each zero made positive."""
    yield cls()
    for name, value in cls().get_params().items():
        if isinstance(value, bool) or value == 0:
            yield cls(**{name: not value if isinstance(value, bool) else 0.15})


@pytest.mark.filterwarnings("ignore:.*(collapsed|worse than chance)")
@pytest.mark.parametrize(("cls", "solver", "kernel"), MODELS_SOLVERS_AND_KERNELS)
def test_primal_and_dual_meet(cls, kernel, solver):
    views, y = blobs(n=24, widths=(4, 3, 2))
    X = for_model(cls(), [rbf_kernel(view) for view in views] if kernel == "precomputed" else views)
    model, y = estimator_for(cls()).set_params(kernel=kernel, solver=solver), for_task(cls, y)
    if solver == "osqp" and cls.__name__ in BEYOND_QUADRATIC:
        with pytest.raises(SolveError, match="'osqp' takes quadratic terms"):
            model.fit(X, y)
        return
    if kernel == "precomputed" and cls.__name__ in NOT_PRECOMPUTED:
        with pytest.raises(ValueError, match=NOT_PRECOMPUTED[cls.__name__]):
            model.fit(X, y)
        return
    assert model.fit(X, y).certificate_.gap <= 1e-6
    assert model.certificate_.solver == solver
    report = verify(model, X, y)
    assert report.ok, report
    total = sum(check.primal for check in report.checks)
    assert cls.nonconvex or total == pytest.approx(model.certificate_.primal)


@pytest.mark.parametrize(
    "formulation", [f for cls in ALL_MODELS.values() for f in variants(cls)], ids=repr
)
def test_every_variant_verifies_with_weighted_rows(formulation):
    report = verify(formulation, seed=0)
    assert report.ok, report
    assert report.gap <= 1e-6
    assert max(check.distance for check in report.checks) < 1e-3


@each_model
@pytest.mark.filterwarnings("ignore:.*(collapsed|worse than chance)", "ignore:.*explains only")
@settings(max_examples=6)
@given(data=st.data())
def test_awkward_problems_are_certified(cls, data):
    draw = data.draw
    corner = {name: draw(st.sampled_from([min(g), max(g)])) for name, g in grids(cls()).items()}
    width = draw(st.sampled_from([2, 45]))  # more features than rows
    views, y = blobs(draw(st.integers(0, 99)), n=30, widths=(width, 3))
    if draw(st.booleans()):  # two rows against nineteen
        y[np.flatnonzero(y == 1)[2:]] = -1
    if draw(st.booleans()):  # duplicates, of the same class and of the other
        views = [X[np.r_[0:10, 0:5, 4:9, 20:30]] for X in views]
    kernel, k = draw(st.sampled_from(["linear", "rbf", "poly"])), draw(st.sampled_from([None, 4]))
    try:
        model = fitted(cls(**corner), views, y, kernel=kernel, n_neighbors=k)
    except ValueError as error:  # a chance constraint may be infeasible, and a class lose its balls
        causes = {"RobustTSVM": "No plane satisfies", "GBTSVM": "without rows"}
        assert causes[cls.__name__] in str(error)
        assert cls.__name__ == "GBTSVM" or isinstance(error, SolveError)
        return
    assert model.certificate_.gap <= 1e-6


@pytest.mark.parametrize(
    ("solver", "kernel"), list(product(["clarabel", "osqp", "fast"], ["linear", "rbf"]))
)
@pytest.mark.parametrize("width", [3, 12, 50])
def test_tsvm_needs_no_ridge_on_singular_data(solver, kernel, width):
    (X,), y = blobs(n=20, widths=(width,), hidden=0)
    X = np.column_stack([X, X[:, 0], np.ones(20), np.zeros(20)])
    X[1] = X[0]  # a row in both classes keeps the optimum above zero
    model = Classifier(TSVM(ridge=0), kernel=kernel, solver=solver).fit(X, y)
    assert model.certificate_.gap <= 1e-6
    report = verify(model, X, y)
    assert sum(check.primal for check in report.checks) == pytest.approx(model.certificate_.dual)


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "fast"])
def test_tsvm_without_a_ridge_interpolates_at_an_optimum_of_zero(solver):
    (X,), y = blobs(n=20, widths=(4,), hidden=0)
    model = Classifier(TSVM(ridge=0), kernel="rbf", solver=solver).fit(X, y)
    assert model.certificate_.primal < 1e-12
    assert model.score(X, y) == 1


@pytest.mark.parametrize("solver", ["auto", "clarabel", "osqp", "fast"])
def test_the_hard_margin_is_half_the_distance_between_the_classes(solver):
    X, y = np.array([[0, 0], [0, 1], [-1, 0.5], [4, 0], [4, 1], [6, 3.0]]), [0, 0, 0, 1, 1, 1]
    (plane,) = Classifier(SVM(C=np.inf), solver=solver).fit(X, y).planes_
    assert [*plane.coef[0], *plane.intercept] == pytest.approx([0.5, 0, -1], abs=1e-5)


@pytest.mark.parametrize("solver", ["auto", "clarabel", "osqp", "fast"])
def test_a_hard_margin_on_overlapping_classes_says_why_it_fails(solver):
    (X,), y = blobs(widths=(2,), shift=0.1)
    with pytest.raises(SolveError, match="hard margin"):
        Classifier(SVM(C=np.inf), solver=solver).fit(X, y)


@each_model
@pytest.mark.filterwarnings("ignore:.*(collapsed|worse than chance)")
def test_views_of_one_column_are_certified(cls):
    views, y = blobs(widths=(1, 1), shift=1.5)
    solver = "pcg" if cls.__name__ in ("LpMKL", "LapSVM") else "auto"
    assert fitted(cls(), views, y, solver=solver).certificate_.ok


@pytest.mark.parametrize("name", ["SVM", "LapKLR"])
def test_a_column_of_timestamps_is_certified_by_the_fast_route(name):
    (X,), y = blobs(n=60, widths=(5,), hidden=0)
    X[:, 0] += 1.7e9
    assert Classifier(ALL_MODELS[name](), solver="fast").fit(X, y).certificate_.ok
