"""A quick part of the catalogue of cvxpy's atoms. `python tests/atom_catalogue.py` tries all."""

import cvxpy as cp
import numpy as np
import pytest
from atom_catalogue import CASES, NOT_CONVEX, certificate, cvxpy_optimum

from twinview import SolveError
from twinview.analysis.evaluation import atom_value

QUICK = [
    *("power 0", "power 1", "power 1.3", "power 2.0004", "power 2.0004, signed"),
    *("upper_tri less 1", "sum 3-D", "geo_mean of one entry", "geo_mean exact"),
    *("perspective", "perspective of exp, as a constraint", "huber with a scale, as a constraint"),
    *("indicator", "indicator in a constraint", "partial_optimize", "suppfunc"),
    *("matrix_frac", "log_det", "von_neumann_entr", "PowCone3D", "RSOC"),
    *("symmetric cube 3-D", "PSD cube 3-D", "NSD variable 3-D", "PSD variable 4-D"),
    *("bounds variable 3-D", "sparsity variable 3-D", "shared slack 3-D", "norm1, weighted 3-D"),
]


@pytest.mark.parametrize("name", QUICK)
def test_a_convex_atom_is_certified_at_the_optimum_of_cvxpy(name):
    found = certificate(CASES[name])
    assert found.ok
    assert found.primal == pytest.approx(cvxpy_optimum(name), rel=2e-6)


@pytest.mark.parametrize("name", NOT_CONVEX)
def test_what_is_not_convex_is_refused(name):
    with pytest.raises(SolveError, match=r"not convex|no exact dual"):
        certificate(NOT_CONVEX[name])


def test_only_a_rounding_error_outside_the_domain_is_forgiven():
    root, fraction = cp.sqrt(cp.Variable(2)), cp.matrix_frac(cp.Variable(2), cp.Variable((2, 2)))
    with np.errstate(all="ignore"):
        assert atom_value(root, [np.array([4, -1e-13])]).tolist() == [2, 0]
        assert np.isnan(atom_value(root, [np.array([4, -1e-3])])[1])
        assert atom_value(fraction, [np.array([2.0, 0]), np.diag([2.0, -1e-13])]) == 2
        assert np.isnan(atom_value(fraction, [np.ones(2), np.diag([2.0, -1e-3])]))
