"""A built-in model is written as a user would write it, so its file runs anywhere."""

import ast
import importlib
import inspect
import pickle
import shutil
import sys

import numpy as np
import pytest
from support import ALL_MODELS, blobs, for_model

import twinview
from twinview.estimators.estimator import estimator_for
from twinview.language.formulation import task_of

VIEWS, LABELS = blobs(n=24, hidden=0)
TARGETS = {"classification": LABELS, "regression": VIEWS[0][:, 0], "novelty detection": None}
# What a subproblem and its matrices hold for twinview's own use.
INTERNAL = {"partition", "usage", "space", "index", "needs", "state_values"}


@pytest.mark.parametrize("name", ALL_MODELS)
def test_a_copy_of_a_models_file_fits_the_same_model(name, tmp_path, monkeypatch):
    file = tmp_path / f"my_{name}.py"
    shutil.copy(inspect.getfile(ALL_MODELS[name]), file)
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("twinview"):
            assert node.module == "twinview"
            assert {each.name for each in node.names} <= set(twinview.__all__)
        if isinstance(node, ast.Attribute):
            assert node.attr not in INTERNAL and not node.attr.removeprefix("__").startswith("_")
    monkeypatch.syspath_prepend(tmp_path)
    original, copy = ALL_MODELS[name](), getattr(importlib.import_module(file.stem), name)()
    assert type(copy) is not type(original)
    X, y = for_model(original, VIEWS), TARGETS[task_of(original)]
    expected, found = (estimator_for(each).fit(X, y) for each in (original, copy))
    assert found.certificate_.ok
    assert found.certificate_.primal == pytest.approx(expected.certificate_.primal, rel=1e-9)
    twinview.save(found, tmp_path / "model.twv")
    for model in (pickle.loads(pickle.dumps(found)), twinview.load(tmp_path / "model.twv")):
        np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-9)
    del sys.modules[file.stem]
