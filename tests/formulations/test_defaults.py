"""The default weights, against scikit-learn's SVC on an ordinary table."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from support import ALL_MODELS

from twinview import Classifier
from twinview.data.public_sets import load_keel
from twinview.language.formulation import grids

(X,), Y = load_keel("pima")
X = StandardScaler().fit(X[:300]).transform(X)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", ["MvTSVM", "PSVM2V", "MvLapSVM", "SparseMvSVM", "TPMSVM"])
def test_the_defaults_are_near_svc(name, kernel):
    formulation = ALL_MODELS[name]()
    views = [range(4), range(4, 8)] if formulation.multi_view else None
    model = Classifier(formulation, kernel=kernel, views=views).fit(X[:300], Y[:300])
    baseline = SVC(kernel=kernel).fit(X[:300], Y[:300])
    assert model.score(X[300:], Y[300:]) > baseline.score(X[300:], Y[300:]) - 0.07
    assert balanced_accuracy_score(Y[300:], model.predict(X[300:])) > 0.6


@pytest.mark.parametrize("name", ALL_MODELS)
def test_a_grid_reaches_its_default(name):
    formulation = ALL_MODELS[name]()
    for weight, grid in grids(formulation).items():
        assert np.min(grid) <= getattr(formulation, weight) <= np.max(grid), weight
