import json
from pathlib import Path

import numpy as np
import pytest

from twinview import (
    TSVR,
    Classifier,
    EpsilonSVR,
    NoveltyDetector,
    OneClassSVM,
    Regressor,
    load,
    save,
)

X = np.random.default_rng(0).normal(size=(40, 2)) + 2
Y = np.sin(X[:, 0]) + X[:, 1]


class Doubled(EpsilonSVR):
    def decision_rule(self, planes):
        return 2 * planes[0].f[0]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("estimator", "formulation"),
    [(Regressor, TSVR()), (Regressor, Doubled()), (NoveltyDetector, OneClassSVM())],
)
def test_a_loaded_model_is_the_estimator_that_was_saved(tmp_path, estimator, formulation, kernel):
    model = estimator(formulation, kernel=kernel).fit(X[:30], Y[:30])
    save(model, tmp_path / "a")
    save(load(tmp_path / "a"), tmp_path / "b")
    loaded = load(tmp_path / "b")
    assert type(loaded) is estimator and not hasattr(loaded, "classes_")
    assert (loaded.kernel, loaded.certificate_.gap) == (kernel, model.certificate_.gap)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.plane_values(X), model.plane_values(X))


@pytest.mark.parametrize("name", ["v1_twin", "v2_joint"])
def test_a_file_of_an_earlier_format_becomes_a_classifier_of_format_4(tmp_path, name):
    save(load(Path(__file__).parent / "models" / f"{name}.npz"), tmp_path / "new.npz")
    with np.load(tmp_path / "new.npz") as archive:
        manifest = json.loads(archive["manifest"].tobytes())
    assert (manifest["version"], manifest["task"]) == (4, "classification")
    assert type(load(tmp_path / "new.npz")) is Classifier


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"task": "ranking"}, "unknown task 'ranking'"),
        ({"task": "novelty detection"}, "EpsilonSVR is not a model for novelty detection"),
        ({"task": "classification", "built_in": False}, "do not suit classification"),
        ({"classes": [0, 1]}, "do not suit regression"),
    ],
)
def test_a_file_that_contradicts_its_task_is_refused(tmp_path, change, cause):
    path = tmp_path / "model.npz"
    save(Regressor(EpsilonSVR()).fit(X, Y), path)
    with np.load(path) as archive:
        contents = dict(archive)
    text = json.dumps(json.loads(contents["manifest"].tobytes()) | change)
    np.savez(path, **contents | {"manifest": np.frombuffer(text.encode(), np.uint8)})
    with pytest.raises(ValueError, match=f"damaged.*{cause}"):
        load(path)
