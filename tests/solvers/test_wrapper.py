"""solver="cvxpy", `verify` and the paper's experiment all solve the written dual in the wrapper."""

import cvxpy as cp
import pytest
from support import blobs, fitted

from twinview import SVM, Dual, MvLapTSVM, TwinviewWarning, verify
from twinview.experiments import handwritten
from twinview.solvers import wrapper


@pytest.fixture
def recovered(monkeypatch):
    """The names of the models whose planes the wrapper has recovered, one for each plane."""
    names = []

    def recover(problem, *others, original=wrapper.recover_planes):
        names.append(type(problem.formulation).__name__)
        return original(problem, *others)

    monkeypatch.setattr(wrapper, "recover_planes", recover)
    return names


@pytest.mark.parametrize(("kernel", "solver"), [("rbf", "osqp"), ("linear", "clarabel")])
def test_a_cvxpy_fit_chooses_its_solver_and_recovers_both_planes(kernel, solver, recovered):
    certificate = fitted(MvLapTSVM(), *blobs(), kernel=kernel, solver="cvxpy").certificate_
    assert certificate.ok and (certificate.solver, certificate.route) == (solver, "written dual")
    assert recovered == ["MvLapTSVM"] * 2


def test_verify_recovers_the_planes_in_the_wrapper(recovered):
    assert verify(MvLapTSVM(), *blobs())
    assert recovered == ["MvLapTSVM"] * 2


def test_the_handwritten_digits_are_fitted_by_the_wrapper(recovered, tmp_path):
    small = ["--pairs", "2-4", "--repeats", "1", "--n-iter", "1", "--cv", "2", "--jobs", "1"]
    handwritten.main([*small, "--out", str(tmp_path)])
    assert set(recovered) == {"LapTSVM", "SVM2K", "MvTSVM", "MvLapTSVM"}


def test_a_written_dual_that_is_not_convex_gives_way_to_the_derived_one():
    class Wrong(SVM):
        def dual(self, data):
            right = super().dual(data)
            objective = cp.Minimize(right.problem.objective.expr)
            return Dual(cp.Problem(objective, right.problem.constraints), right.recovery)

    with pytest.warns(TwinviewWarning, match="hand-written dual of Wrong"):
        certificate = fitted(Wrong(), *blobs(), solver="cvxpy").certificate_
    assert certificate.ok and certificate.route == "derived dual"
