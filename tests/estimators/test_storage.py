import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from support import blobs, example, fitted

from twinview import (
    GEPSVM,
    SVM,
    Classifier,
    KernelBank,
    LapSVM,
    LpMKL,
    MvLapTSVM,
    Search,
    load,
    save,
)

VIEWS, Y = blobs(classes=(0, 1, 2))
X = np.hstack(VIEWS)
FRAME = pd.DataFrame(X, columns=list("abcdefg"))
NAMES = np.array([None if np.isnan(k) else ("ä", "b", "=c")[int(k)] for k in Y])
FIXTURES = Path(__file__).with_name("models")


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (
            Classifier(MvLapTSVM(C=(1, 2)), kernel=["rbf", "poly"], distance="perpendicular"),
            VIEWS,
            NAMES,
        ),
        (Classifier(MvLapTSVM(), views=[range(4), slice(4, 7)], multiclass="ovr"), X, Y),
        (
            Classifier(MvLapTSVM(), views=[FRAME.columns[:4], ["e", "g"]], class_weight={1: 2}),
            FRAME,
            Y,
        ),
        (
            Classifier(LpMKL(np.inf), kernel=KernelBank([1, 2], [2], normalize=True), solver="pcg"),
            X,
            Y,
        ),
        (
            Classifier(LapSVM(), kernel="rbf", n_components=9, class_weight="balanced"),
            sparse.csr_matrix(X),
            Y == 1,
        ),
        (Classifier(SVM(np.inf), kernel="precomputed"), rbf_kernel(X), Y),
        (Classifier(GEPSVM()), X, Y),
    ],
)
def test_a_model_comes_back_whole_and_can_be_fitted_again(model, X, y, tmp_path):
    save(model.fit(X, y), tmp_path / "model")
    back = load(tmp_path / "model")
    assert np.array_equal(back.decision_function(X), model.decision_function(X))
    assert back.predict(X).tolist() == model.predict(X).tolist()
    assert back.certificate_ == model.certificate_
    assert vars(back).keys() == vars(model).keys()
    for name, values in model.planes_[-1].multipliers.items():
        assert np.array_equal(back.planes_[-1].multipliers[name], values)
    assert back.fit(X, y).decision_function(X) == pytest.approx(model.decision_function(X))


def test_a_users_model_predicts_and_is_saved_again_without_its_source(tmp_path):
    search = Search(Classifier(example("pinball.py", "PinballTSVM")()), {"formulation__tau": [0.3]})
    save(search.fit(VIEWS, Y), tmp_path / "a")
    save(load(tmp_path / "a"), tmp_path / "b")
    back = load(tmp_path / "b")
    assert np.array_equal(back.decision_function(VIEWS), search.decision_function(VIEWS))
    assert (back.formulation.name, back.formulation.parameters["tau"]) == ("PinballTSVM", 0.3)
    with pytest.raises(ValueError, match="no source of PinballTSVM"):
        back.fit(VIEWS, Y)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.npz")), ids=lambda path: path.stem)
def test_files_of_every_released_format_still_predict(path, tmp_path):
    expected, model = json.loads(path.with_suffix(".json").read_text()), load(path)
    views = [np.array(view) for view in expected["X"]]
    values = getattr(model, "decision_function", model.predict)(views)
    assert values == pytest.approx(np.array(expected["decision"]))
    assert model.predict(views).tolist() == pytest.approx(expected["prediction"])
    if "kernel_weights" in expected:
        assert model.kernel_weights_.tolist() == expected["kernel_weights"]
        assert model.planes_[0].kernel_weights.tolist() == expected["kernel_weights"]
    assert model.certificate_.primal == expected["primal"]
    save(model, tmp_path / "again.npz")
    assert np.array_equal(load(tmp_path / "again.npz").predict(views), model.predict(views))


@pytest.fixture
def path(tmp_path):
    save(fitted(SVM(), VIEWS, Y), tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, change, **arrays):
    with np.load(path) as archive:
        contents = dict(archive)
    manifest = json.loads(contents["manifest"].tobytes()) | change
    np.savez(
        path,
        **contents | arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)},
    )


def test_a_truncated_or_damaged_file_is_refused(path):
    whole = path.read_bytes()
    for broken in (
        b"",
        whole[:50],
        whole[:-30],
        whole[:200] + bytes(20) + whole[220:],
        b"a,b\n1,2\n",
    ):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    rewrite(path, {"version": 99, "planes": {"unheard of": 1}})
    with pytest.raises(ValueError, match="format version 99.*upgrade"):
        load(path)


def test_loading_unpickles_nothing_and_builds_only_known_records(path):
    marker = path.with_name("ran")

    class Payload:
        def __reduce__(self):
            return Path.touch, (marker,)

    whole = path.read_bytes()
    for change, arrays in [
        ({}, {"array_0": np.array([Payload()])}),
        ({"layout": {"record": ["Path", {}]}}, {}),
    ]:
        path.write_bytes(whole)
        rewrite(path, change, **arrays)
        with pytest.raises(ValueError, match="damaged"):
            load(path)
    assert not marker.exists()


@pytest.mark.parametrize("key", ["classes", "views", "plane_groups", "layout", "settings"])
def test_a_manifest_that_lacks_a_field_is_refused_by_its_name(path, key):
    with np.load(path) as archive:
        contents = dict(archive)
    manifest = json.loads(contents["manifest"].tobytes())
    del manifest[key]
    np.savez(
        path, **contents | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    )
    with pytest.raises(ValueError, match=f"damaged.*lacks '{key}'"):
        load(path)


def record_keys(path):
    with np.load(path) as archive:
        manifest = json.loads(archive["manifest"].tobytes())
    plane = manifest["plane_groups"][0]["planes"][0]
    records = manifest["certificate"], manifest["layout"], manifest["views"][0], plane
    return [set(record) for record in records]


def test_a_new_file_has_the_keys_of_format_4(path):
    assert record_keys(path) == record_keys(FIXTURES / "v4_twin.npz")


def resize(plane, size):
    plane["coef"][0]["tuple"][0] = size


def test_a_basis_that_lacks_a_support_row_is_refused(path):
    save(fitted(SVM(), VIEWS, Y, kernel="rbf"), path)
    with np.load(path) as archive:
        manifest = json.loads(archive["manifest"].tobytes())
    manifest["views"][0]["basis"]["data"][1][0] -= 1
    rewrite(path, manifest)
    with pytest.raises(ValueError, match="damaged.*the rows that its planes use"):
        load(path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda manifest, group: manifest.update(scheme="all"), "unknown scheme 'all'"),
        (lambda manifest, group: manifest["plane_groups"].pop(), "groups of planes"),
        (lambda manifest, group: group["planes"].pop(), "reads a plane"),
        (lambda manifest, group: group["planes"][0].update(coef=[]), "coefficients"),
        (lambda manifest, group: resize(group["planes"][0], 1), "coefficients"),
        (lambda manifest, group: resize(group["planes"][0], 9), "coefficients"),
        (lambda manifest, group: group["decision"]["steps"].pop(), "reads a step"),
    ],
)
def test_a_file_whose_parts_do_not_match_is_refused(path, edit, cause):
    with np.load(path) as archive:
        manifest = json.loads(archive["manifest"].tobytes())
    edit(manifest, manifest["plane_groups"][0])
    rewrite(path, manifest)
    with pytest.raises(ValueError, match=f"damaged.*{cause}"):
        load(path)


def test_a_rule_can_name_only_known_functions(path):
    rule = {"steps": [["load", ["other.npy"], {"dict": []}]], "results": [{"step": 0}]}
    rewrite(path, {"plane_groups": [{"planes": [], "decision": rule, "votes": None}]})
    with pytest.raises(ValueError, match="unknown function 'load'"):
        load(path)


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    before, model = path.read_bytes(), load(path)

    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(OSError, match="disk full"):
        save(model, path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_callable_kernel_cannot_be_saved(tmp_path):
    with pytest.raises(ValueError, match="callable kernel"):
        save(fitted(SVM(), VIEWS, Y, kernel=rbf_kernel), tmp_path / "model")
