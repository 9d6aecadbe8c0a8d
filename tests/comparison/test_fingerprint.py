import importlib
import sys
import threading

import numpy as np
import pytest
from scipy import sparse

from twinview import TSVM
from twinview.estimators.tuning.fingerprint import fingerprint, own_modules

SOURCE = """
import functools
import helpers
from twinview import TSVM, weight

SCALE = [1]

@functools.cache
def cached():
    return 2

def closing(value):
    return lambda: value

class Parent(TSVM):
    @property
    def inherited(self):
        return 3

class Mine(Parent):
    tau: float = weight(0.5, grid=[4])
    closed = staticmethod(closing(5))

    def primal(self, plane, default=6):
        return [SCALE[0] + 7 for _ in plane], cached(), helpers.loss(plane), abs(plane)
"""
HELPERS = "def loss(plane):\n    return 8\n"


@pytest.fixture
def digest(load_file):
    def of(source=SOURCE, helpers=HELPERS):
        load_file(helpers, "helpers")
        return fingerprint(load_file(source).Mine())

    return of


@pytest.mark.parametrize("old", [*"1234567", "abs"])
def test_an_edit_anywhere_in_a_users_model_changes_it(digest, old):
    edited = SOURCE.replace("0.5", "0.0").replace(old, "min" if old == "abs" else "9")
    assert digest(edited) != digest(SOURCE.replace("0.5", "0.0"))


def test_an_edit_to_a_helper_module_changes_it(digest):
    assert digest(helpers=HELPERS.replace("8", "9")) != digest()


def test_an_edit_to_a_module_imported_inside_a_function_changes_it(
    load_file, tmp_path, monkeypatch
):
    (tmp_path / "late_import.py").write_text("X = 1")
    monkeypatch.syspath_prepend(tmp_path)
    function = load_file("def f():\n    import late_import\n    return late_import.X").f
    before = fingerprint(function)
    (tmp_path / "late_import.py").write_text("X = 2")
    assert fingerprint(function) != before


def test_comments_and_unrelated_code_do_not_change_it(digest):
    assert digest("# A comment.\nother = 1\n" + SOURCE) == digest()


def test_it_describes_the_loaded_code_and_not_a_file_edited_since(load_file, pinball_source):
    old, new = (load_file(pinball_source(slope)).Pinball() for slope in (0.5, 0.25))
    assert fingerprint(old) != fingerprint(new)


def test_a_patched_built_in_formulation_changes_it(monkeypatch):
    before = fingerprint(TSVM())
    monkeypatch.setattr(TSVM, "primal", lambda self, plane: None)
    assert fingerprint(TSVM()) != before


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_one_entry_of_a_large_matrix_changes_it(form):
    X = np.ones((100, 100))
    before = fingerprint(form(X))
    X[50, 50] += 1e-12
    assert fingerprint(form(X)) != before


def test_what_cannot_be_read_never_matches():
    lock = threading.Lock()
    assert fingerprint(lock) != fingerprint(lock)


def test_only_the_users_modules_are_sent_to_workers(load_file):
    helpers, mine = load_file(HELPERS, "helpers"), load_file(SOURCE)
    assert set(own_modules(mine.Mine())) == {helpers, mine}


@pytest.mark.parametrize(("folder", "own"), [("site-packages", False), ("project", True)])
def test_a_package_on_the_path_is_not_the_users_code(folder, own, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "overlaid.py").write_text(HELPERS)
    monkeypatch.syspath_prepend(tmp_path / folder)
    module = importlib.import_module("overlaid")
    found = own_modules(module.loss)
    del sys.modules["overlaid"]
    assert (module in found) == own


def test_the_mask_of_an_array_counts():
    one, other = (np.ma.array([1.0, 2.0], mask=[flag, False]) for flag in (True, False))
    assert fingerprint(one) == fingerprint(one.copy()) != fingerprint(other)
