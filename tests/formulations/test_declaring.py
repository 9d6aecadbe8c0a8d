import cvxpy as cp
import numpy as np
import pytest
from sklearn.base import clone
from support import blobs, default_grid, fitted

from twinview import TSVM, Classifier, GroupMKL, LapTSVM, MarginFormulation, MvLapTSVM, weight

VIEWS, Y = blobs()


class Lasso(MarginFormulation):
    sparsity: float = weight(3.0, grid=[1, 3])

    def primal(self, data):
        loss = cp.sum(cp.pos(1 - cp.multiply(data.y, data.outputs[0])))
        return cp.Problem(cp.Minimize(self.sparsity * cp.norm1(data.w[0]) + loss))


def test_a_class_attribute_is_a_hyper_parameter_with_or_without_annotation():
    class Mine(TSVM):
        C = 5
        tau = 0.5
        kappa: float = 2.0

    assert clone(Mine(tau=1, ridge=2)).get_params() == {"C": 5, "ridge": 2, "tau": 1, "kappa": 2}


def test_a_setting_per_view_that_is_no_weight_takes_a_new_default():
    class Mine(GroupMKL):
        groups = (1, 2)

    assert Mine().groups == (1, 2)
    assert Mine(groups=1).bind(0, n_views=3).groups == (1, 1, 1)


def test_a_declared_weight_is_searched_and_checked():
    assert default_grid(Classifier(Lasso()), VIEWS[0], Y) == {"formulation__sparsity": [1, 3]}
    with pytest.raises(ValueError, match="sparsity of Lasso"):
        fitted(Lasso(-1), VIEWS, Y)


def test_adding_a_manifold_term_is_enough_to_use_the_unlabelled_rows():
    class Smooth(TSVM):
        def primal(self, plane):
            smooth = cp.Minimize(0.1 * plane.views[0].roughness(plane.v[0]))
            return cp.Problem(super().primal(plane).objective + smooth)

    expected = fitted(LapTSVM(1, 1, 0.2), VIEWS, Y).certificate_.primal
    assert fitted(Smooth(1, 1), VIEWS, Y).certificate_.primal == pytest.approx(expected)


@pytest.mark.parametrize("solver", ["auto", "fast"])
def test_an_l1_penalty_acts_on_the_users_own_columns(solver):
    (X,), y = blobs(n=20, widths=(50,), hidden=0)
    w, b = cp.Variable(50), cp.Variable()
    direct = 3 * cp.norm1(w) + cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    model = fitted(Lasso(), [X], y, solver=solver)
    assert model.certificate_.primal == pytest.approx(
        cp.Problem(cp.Minimize(direct)).solve("CLARABEL")
    )
    assert np.sum(np.abs(model.planes_[0].coef[0]) > 1e-5) <= 20


def test_weights_that_a_primal_would_ignore_are_refused():
    with pytest.raises(ValueError, match="Lasso does not use the rows' weights"):
        fitted(Lasso(), VIEWS, Y, class_weight={1: 3})


def test_a_parameter_may_have_a_value_per_plane_or_per_view():
    seen = []

    class Mine(MvLapTSVM):
        nu: float = weight(0.5, per="plane")
        share: float = weight(1.0, per="view")

        def primal(self, plane):
            seen.append((self.nu, self.share, self.ridge))
            return super().primal(plane)

    class Child(Mine):
        nu = 0.3

    fitted(Child(nu=(0.1, 0.2), share=2, ridge=(3, 4), manifold=0), VIEWS, Y)
    assert [seen[0], seen[-1]] == [(0.1, (2, 2), 3), (0.2, (2, 2), 4)]  # the rest is on probe rows
    with pytest.raises(ValueError, match=r"share takes one value, or one per view \(2\); got 3"):
        fitted(Mine(share=(1, 2, 3)), VIEWS, Y)


@pytest.mark.parametrize(
    ("typo", "hook"),
    [
        ("replace_row", "replace_rows"),
        ("decision_rules", "decision_rule"),
        ("updateState", "update_state"),
        ("default_score", "default_scoring"),
        ("priaml", "primal"),
    ],
)
def test_a_misspelt_hook_is_refused_with_the_right_name(typo, hook):
    mixin = type("Mixin", (), {typo: lambda self, given: given})
    for cls in type("Mine", (TSVM,), {typo: vars(mixin)[typo]}), type("Mine", (mixin, TSVM), {}):
        with pytest.raises(ValueError, match=f"{typo} would never be .* mean '{hook}'"):
            fitted(cls(), VIEWS, Y)


def test_a_helper_may_have_nearly_the_name_of_a_hook():
    class Base(TSVM):
        def replace_zeros(self, x):  # a subclass uses it, inside a comprehension
            return x or 1.0

        def _decision_rule(self, planes):
            """Switched off."""

    class Mine(Base):
        def primal(self, plane):
            return TSVM(*[self.replace_zeros(x) for x in (self.C, self.ridge)]).primal(plane)

        def primal_1(self, plane):
            """An earlier version, beside the hook."""

        def decision_values(self, planes):
            """For the user's own script."""

    expected = fitted(TSVM(1, 1), VIEWS, Y).certificate_.primal
    assert fitted(Mine(1, 0), VIEWS, Y).certificate_.primal == pytest.approx(expected)


def test_a_matrix_of_another_family_is_refused_with_those_that_there_are():
    class Mine(TSVM):
        def primal(self, plane):
            return plane.views[0].X

    with pytest.raises(AttributeError, match=r"no X\. They have A, B, J and U"):
        fitted(Mine(), VIEWS, Y)
