"""30 problems of further models, solved by plain cvxpy primals without this library."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import BUILT_IN

from twinview import Classifier

DATA = json.loads(Path(__file__).with_name("literature.json").read_text())


def routes(case):
    special = {"RobustTSVM": ["clarabel"], "LapKLR": ["auto", "fast", "clarabel"]}
    return special.get(case["formulation"], ["clarabel", "osqp", "fast"])


@pytest.mark.parametrize(
    ("case", "solver"),
    [
        pytest.param(case, solver, id=f"{k}-{case['formulation']}-{solver}")
        for k, case in enumerate(DATA["cases"])
        for solver in routes(case)
    ],
)
def test_objective_and_decisions_match_the_reference(case, solver):
    X, T = ([np.array(view) for view in DATA[key][: case["n_views"]]] for key in ("X", "X_test"))
    formulation = BUILT_IN[case["formulation"]](**case["params"])
    model = Classifier(formulation, solver=solver, **case["classifier"]).fit(
        X, DATA[case["labels"]]
    )
    assert model.certificate_.ok
    assert model.certificate_.primal == pytest.approx(case["objective"], rel=1e-6)
    if case["formulation"] != "TwinKSVC":
        T = T[:1] if case["formulation"] == "SVMPlus" else T
        assert model.decision_function(T) == pytest.approx(np.array(case["decision"]), abs=1e-3)
