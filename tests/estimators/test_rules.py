"""A recorded rule reads the new rows, and gives what running it on arrays would."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import polynomial_kernel

from twinview import SVM, Classifier, MarginFormulation, load, save
from twinview.language.rules import Traced, record

X, Y = make_circles(60, noise=0.05, factor=0.5, random_state=0)
NEW, NEW_Y = make_circles(40, noise=0.05, factor=0.5, random_state=1)


class QuadraticSurfaceSVM(MarginFormulation):
    def primal(self, data):
        X, (w,) = data.views[0].X, data.w
        W = cp.Variable((w.size, w.size), symmetric=True, name="W")
        f = cp.sum(cp.multiply(X @ W, X), axis=1) + data.outputs[0]
        loss = data.weights @ cp.pos(1 - cp.multiply(data.y, f))
        return cp.Problem(cp.Minimize(cp.sum_squares(W) + cp.sum_squares(w) + 10 * loss))

    def decision_rule(self, planes):
        (plane,) = planes
        return np.sum(plane.X[0] @ plane["W"] * plane.X[0], axis=1) + plane.f[0]


class Sphere(MarginFormulation):
    """The smallest sphere around the positive class, with centre w and b = R^2 - |w|^2."""

    def primal(self, data):
        (view,), (centre,), (b,), inside = data.views, data.w, data.b, data.y.value > 0
        k_xx = np.diag(view.kernel(view.X, view.X))
        outside = (k_xx - 2 * (view.X @ centre) - b)[inside]
        return cp.Problem(cp.Minimize(b + cp.sum_squares(centre) + cp.sum(cp.pos(outside)) / 4))

    def decision_rule(self, planes):
        (plane,) = planes
        return 2 * plane.f[0] - plane.b[0] - plane.k_xx[0]


def reloaded(model, folder):
    save(model, folder / "model.npz")
    return load(folder / "model.npz")


def test_a_quadratic_surface_separates_two_circles_after_loading(tmp_path):
    model = reloaded(Classifier(QuadraticSurfaceSVM()).fit(X, Y), tmp_path)
    (plane,) = model.planes_
    expected = [x @ plane.state["W"] @ x + x @ plane.coef[0] + plane.intercept[0] for x in NEW]
    assert model.certificate_.ok and model.score(NEW, NEW_Y) == 1
    np.testing.assert_allclose(model.decision_function(NEW), expected)


def test_a_sphere_decides_by_the_distance_to_its_centre(tmp_path):
    settings = {"gamma": 0.5, "degree": 2, "coef0": 1.0}
    model = reloaded(Classifier(Sphere(), kernel="poly", **settings).fit(X, Y), tmp_path)
    (plane,) = model.planes_
    K, weights = polynomial_kernel(np.r_[NEW, X], **settings), plane.coef[0]
    differences = np.column_stack([np.eye(len(NEW)), np.tile(-weights, (len(NEW), 1))])
    squared_radius = plane.intercept[0] + plane.norm[0] ** 2
    expected = squared_radius - np.diag(differences @ K @ differences.T)
    np.testing.assert_allclose(model.decision_function(NEW), expected, atol=1e-8)
    assert model.certificate_.ok and model.score(NEW, NEW_Y) > 0.8


@pytest.mark.parametrize(
    ("settings", "container"),
    [
        ({"kernel_scale": 3.0}, sparse.csr_array),
        ({"kernel": "rbf"}, np.array),
        ({"kernel": "poly", "n_components": 5, "random_state": 0}, np.array),
        ({"kernel": "rbf", "kernel_map": "empirical"}, np.array),
    ],
)
@pytest.mark.filterwarnings("ignore:Reader (collapsed|is worse than chance)")
def test_a_rule_sees_the_features_and_kernel_that_the_primal_saw(settings, container):
    seen = {}

    class Reader(SVM):
        def primal(self, data):
            (view,) = data.views
            seen["values"] = view.X.value[:, 1] + np.diag(view.kernel(view.X, view.X))
            return super().primal(data)

        def decision_rule(self, planes):
            (plane,) = planes
            zero = plane.X[0] @ plane.w[0] + plane.b[0] - plane.f[0]
            return plane.X[0][:, 1] + plane.k_xx[0] + zero

    model = Classifier(Reader(), **settings).fit(container(X), Y)
    np.testing.assert_allclose(model.decision_function(container(X)), seen["values"], atol=1e-8)


def test_a_precomputed_kernel_has_no_diagonal_for_new_rows():
    with pytest.raises(ValueError, match=r"k\(x, x\).*precomputed"):
        Classifier(Sphere(), kernel="precomputed").fit(X @ X.T, Y)


def divides_in_a_loop(f, g):
    both, before = [f, g], f + g
    for each in both:
        each /= 3
    return both[0] - g + before


def writes_through_out(f, g):
    kept = g.copy()
    np.clip(f, -0.2, 0.4, out=f)
    np.greater(f, 0, out=g)
    np.negative(f, out=kept, where=f > 0)
    return f + (g + g) + kept


def changes_its_constants_later(f, g):
    weights, parts = np.array([1.0, 2.0]), [f, g]
    result = weights @ np.stack(parts)
    weights *= 5
    parts.reverse()
    return result


@pytest.mark.parametrize(
    "rule", [divides_in_a_loop, writes_through_out, changes_its_constants_later]
)
def test_changes_in_place_act_as_they_do_on_arrays(rule):
    columns = NEW.T.copy()
    recorded = record([rule(Traced("input", 0), Traced("input", 1))])
    np.testing.assert_array_equal(
        recorded(columns.__getitem__, (len(NEW),))[0], rule(*NEW.T.copy())
    )
    np.testing.assert_array_equal(columns, NEW.T)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: np.negative(f, out=f[:]),
        lambda f: (f[:], np.negative(f, out=f)),
        lambda f: np.negative(f, out=np.zeros(40)),
        lambda f: np.negative(f, where=f > 0),
        lambda f: np.clip(f, 0, 1, f),
        lambda f: np.nan_to_num(f, copy=False),
        lambda f: np.add.at(f, [0], 1),
        lambda f: f.__setitem__(f < 0, 0),
    ],
)
def test_a_change_that_cannot_be_recorded_is_refused(change):
    with pytest.raises(TypeError, match=r"rule|np\.where"):
        change(Traced("input", 0))
