import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from twinview import SVM, Classifier, Search


@pytest.mark.parametrize("piped", [False, True])
def test_a_scorer_predicts_with_the_row_data_of_the_held_out_rows(piped, monkeypatch):
    rng = np.random.default_rng(0)
    X, y, shift = rng.normal(size=(20, 2)), np.arange(20) % 2, rng.normal(size=20)
    monkeypatch.setattr(Classifier, "_scores", scores)
    model = Classifier(SVM())
    model = make_pipeline(FunctionTransformer(), model) if piped else model
    search = Search(model, {}, cv=KFold(2), scoring="roc_auc", refit=False)
    search.fit(X, y, row_data={"shift": shift})
    expected = [roc_auc_score(y[test], shift[test]) for _, test in KFold(2).split(X)]
    assert search.best_score_ == pytest.approx(np.mean(expected))


def scores(self, X, row_data):
    return row_data["shift"]
