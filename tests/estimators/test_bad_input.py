import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import sigmoid_kernel
from support import blobs, fitted

from twinview import SVM, TSVM, Classifier, LapSVM, LpMKL, MvLapTSVM

VIEWS, Y = blobs()
A, B = VIEWS


def with_value(value):
    broken = B.copy()
    broken[5, 2] = value
    return broken


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([A, with_value(np.nan)], Y, "NaN in view 2, column 2, row 5"),
        ([A, pd.DataFrame(with_value(np.inf), columns=list("xyz"))], Y, "Inf.* view 2, column 'z'"),
        ([A, pd.DataFrame(B).assign(name="text")], Y, "column 'name' of view 2"),
        ([A, B[:-1]], Y, "View 2 has 39 rows, but view 1 has 40"),
        ([A, B[:, 0]], Y, "view 2: Expected 2D array"),
        ([A], Y, "MvLapTSVM needs two or more views"),
        (VIEWS, Y[:-1], "y has 39 labels, but X has 40 rows"),
        (VIEWS, np.abs(Y), "y has only one class"),
        (VIEWS, Y * np.nan, "y has no labelled rows"),
        (VIEWS, ["a", "b", -1, "a"] * 10, "unlabeled=-1"),
        (VIEWS, np.array(["a", "b", np.nan, "a"] * 10), "unlabeled='nan'"),
        ([pd.DataFrame(A), pd.DataFrame(B)[::-1]], Y, "one index, in different orders"),
        ([pd.DataFrame(A), B], pd.Series(Y)[::-1], "one index, in different orders"),
        (VIEWS, np.linspace(0, 1, 40), "continuous"),
    ],
)
def test_bad_data_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        Classifier(MvLapTSVM()).fit(X, y)


@pytest.mark.parametrize(
    ("formulation", "settings", "message"),
    [
        (MvLapTSVM(ridge=-1), {}, "ridge of MvLapTSVM must be a number of at least 0"),
        (MvLapTSVM(C=[1, np.nan]), {}, "C of MvLapTSVM"),
        (MvLapTSVM(C=[1, 2, 3]), {}, r"C takes one value, or one per view \(2\); got 3"),
        (MvLapTSVM(manifold=[1, 2]), {}, "manifold of MvLapTSVM takes one number"),
        (MvLapTSVM(consensus=np.inf), {}, "consensus of MvLapTSVM must be finite"),
        (MvLapTSVM(C=0), {}, "C of MvLapTSVM must be positive"),
        (LpMKL(p=0.5), {}, "p of LpMKL must be a number of at least 1"),
        (LpMKL(squared="no"), {}, "squared of LpMKL must be True or False"),
        (SVM(), {}, "SVM takes one view, got 2"),
        (MvLapTSVM, {}, "with its brackets"),
        (MvLapTSVM(), {"kernel": "rfb"}, "Did you mean 'rbf'"),
        (MvLapTSVM(), {"solver": "Clarabel"}, "Did you mean 'clarabel'"),
        (MvLapTSVM(), {"distance": "perpendiculr"}, "Did you mean 'perpendicular'"),
        (MvLapTSVM(), {"gamma": [1, -1]}, "gamma"),
        (MvLapTSVM(), {"sigma": 0}, "sigma"),
        (MvLapTSVM(), {"n_neighbors": 0}, "n_neighbors"),
        (MvLapTSVM(), {"n_components": 2.5}, "n_components"),
        (MvLapTSVM(), {"class_weight": {1: -2}}, "class_weight must be finite and not negative"),
        (MvLapTSVM(), {"class_weight": {7: 2}}, "class_weight names .7."),
        (MvLapTSVM(), {"kernel": ["rbf", "precomputed"]}, "view 2 must be square"),
        (MvLapTSVM(), {"kernel": lambda X, Z: X}, r"view \d returned shape"),
        (MvLapTSVM(), {"kernel": ["rbf", sigmoid_kernel]}, "view 2 .* negative eigenvalue -"),
    ],
)
def test_a_bad_setting_is_named(formulation, settings, message):
    with pytest.raises(ValueError, match=message):
        Classifier(formulation, **settings).fit(VIEWS, Y)


def test_an_indefinite_or_lopsided_gram_matrix_is_refused():
    K = A @ A.T
    for broken, message in (
        (K - 2 * np.eye(40), "view 1 .* negative eigenvalue -2"),
        (np.triu(K), "not symmetric"),
    ):
        with pytest.raises(ValueError, match=message):
            Classifier(SVM(), kernel="precomputed").fit(broken, Y)
    assert Classifier(SVM(), kernel="precomputed").fit(K.astype(np.float32), Y).certificate_.ok


def test_bad_weights_columns_and_parameter_names():
    with pytest.raises(ValueError, match="sample_weight must be finite and not negative"):
        Classifier(SVM()).fit(A, Y, -np.ones(40))
    with pytest.raises(ValueError, match="View 2 asks for column 4, but X has 4"):
        Classifier(MvLapTSVM(), views=[[0], [3, 4]]).fit(A, Y)
    for typed, meant in (
        ("formulation__rigde", "formulation__ridge"),
        ("ridge", "formulation__ridge"),
        ("gama", "gamma"),
    ):
        with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
            Classifier(TSVM()).set_params(**{typed: 1})
    with pytest.raises(TypeError, match="Did you mean 'ridge'"):
        TSVM(rigde=1)
    with pytest.raises(TypeError, match="Did you mean 'n_neighbors'"):
        Classifier(TSVM(), n_neighbours=1)


def test_prediction_checks_views_widths_and_column_names():
    frame = pd.DataFrame(B, columns=list("xyz"))
    model = fitted(MvLapTSVM(), [A, frame], Y)
    for X, message in [
        ([A], "fitted on 2 view"),
        ([B, A], "View 1 has 3 features, but Classifier is expecting 4"),
        ([A, frame[list("xzy")]], "View 2 has the column 'z' where fit had 'y'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X)


def test_a_failed_fit_leaves_no_model_or_the_last_one():
    model = Classifier(SVM(C=np.inf))
    with pytest.raises(ValueError, match="hard margin"):
        model.fit(A[:, :1], Y)
    with pytest.raises(NotFittedError):
        model.predict(A[:, :1])
    before = model.set_params(formulation=LapSVM()).fit(A, Y).decision_function(A)
    with pytest.raises(ValueError, match="hard margin"):
        model.set_params(formulation=SVM(C=np.inf)).fit(A[:, :1], 2 + Y)
    assert np.array_equal(model.decision_function(A), before) and model.classes_.tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [({"kernel": "rbf"}, "n_components=300"), ({"n_neighbors": None}, "n_neighbors=7")],
)
def test_a_fit_beyond_memory_is_refused_with_an_estimate_and_the_cure(settings, advice):
    with pytest.raises(MemoryError, match=f"600,000 rows needs about .* GB.*{advice}"):
        fitted(MvLapTSVM(), *blobs(n=600_000), **settings)


CAPPED = """
import resource, numpy as np, psutil
from twinview import Classifier, LapTSVM
X = np.random.default_rng(0).normal(size=(9000, 3)); y = X[:, 0] > 0
cap = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    Classifier(LapTSVM(), kernel="rbf").fit(X, y)
except MemoryError as error:
    print(error)
print(Classifier(LapTSVM(), kernel="rbf", n_components=100).fit(X, y).certificate_.ok)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_under_a_memory_cap_the_refusal_comes_first_and_its_advice_works():
    run = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert "1.0 GB is available" in run.stdout and run.stdout.endswith("True\n"), run.stderr
