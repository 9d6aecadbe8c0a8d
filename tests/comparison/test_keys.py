import importlib
import subprocess
import sys
import threading

import numpy as np
import pytest
from scipy import sparse, stats

from twinview import TwinviewWarning
from twinview.comparison import resume as keys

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

    @functools.cached_property
    def kept(self):
        return super().kept + len("once")

class Mine(Parent):
    tau: float = weight(0.5, grid=[4])
    closed = staticmethod(closing(5))

    def primal(self, plane, default=6):
        return SCALE[0], [7 for _ in plane], cached(), helpers.loss(plane), abs(plane)
"""
HELPERS = "def loss(plane):\n    return 8\n"


@pytest.fixture
def digest(load_file):
    def of(source=SOURCE, helpers=HELPERS):
        load_file(helpers, "helpers")
        return keys.digest(load_file(source).Mine())

    return of


@pytest.mark.parametrize("old", [*"1234567", "abs", "once"])
def test_an_edit_anywhere_in_a_users_model_changes_it(digest, old):
    edited = SOURCE.replace("0.5", "0.0").replace(old, "min" if old == "abs" else "9")
    assert digest(edited) != digest(SOURCE.replace("0.5", "0.0"))


def test_an_edit_to_a_helper_module_changes_it(digest):
    assert digest(helpers=HELPERS.replace("8", "9")) != digest()


def test_comments_and_unrelated_code_do_not_change_it(digest):
    assert digest("# A comment.\nother = 1\n" + SOURCE) == digest()


def test_it_describes_the_loaded_code_and_not_a_file_edited_since(load_file, pinball_source):
    old, new = (load_file(pinball_source(slope)).Pinball() for slope in (0.5, 0.25))
    assert keys.digest(old) != keys.digest(new)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_one_entry_of_a_large_matrix_changes_it(form):
    X = np.ones((100, 100))
    before = keys.digest(form(X))
    X[50, 50] += 1e-12
    assert keys.digest(form(X)) != before


def test_what_cannot_be_read_never_matches():
    lock = threading.Lock()
    with pytest.warns(TwinviewWarning, match="cannot be resumed.*lock"):
        assert keys.digest(lock) != keys.digest(lock)


@pytest.mark.parametrize(
    "line",
    [
        "from helpers import loss",
        "from . import helpers",
        "return [importlib.import_module(name) for name in 'ab']",
        "return (HERE / 'weight.txt').read_text()",
        "return pd.read_csv('weights.csv')",
        "return os.environ['SLOPE']",
        "return globals()['SLOPE']",
    ],
)
def test_code_that_fetches_something_as_it_runs_never_matches(load_file, line):
    function = load_file(f"def rule():\n    {line}").rule
    with pytest.warns(TwinviewWarning, match="rule.* when it is called"):
        assert keys.digest(function) != keys.digest(function)


def test_an_installed_package_counts_by_its_source(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages" / "installed"
    folder.mkdir(parents=True)
    monkeypatch.syspath_prepend(folder.parent)
    (folder / "__init__.py").write_text("def loss(): pass")
    loss, found = importlib.import_module("installed").loss, []
    for text in ("a = 1", "a = 1", "a = 2"):
        (folder / "inner.py").write_text(text)
        keys._release.cache_clear()
        found.append(keys.digest(loss))
    del sys.modules["installed"]
    assert found[0] == found[1] != found[2]


def test_a_distribution_counts_by_its_parameters_and_not_by_the_state_of_its_generator():
    before = keys.digest(stats.loguniform(1, 9))
    stats.loguniform(1, 9).rvs()
    assert keys.digest(stats.loguniform(1, 9)) == before != keys.digest(stats.loguniform(1, 8))


def test_another_process_finds_the_same_key(load_file, tmp_path):
    load_file(HELPERS, "helpers")
    ours = keys.digest(load_file(SOURCE).Mine(), {"a", "b", "c"})
    code = (
        "import own_model, twinview.comparison.resume as keys;"
        "print(keys.digest(own_model.Mine(), {'a', 'b', 'c'}))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.strip() == ours, done.stderr


def test_the_mask_of_an_array_counts():
    one, other = (np.ma.array([1.0, 2.0], mask=[flag, False]) for flag in (True, False))
    assert keys.digest(one) == keys.digest(one.copy()) != keys.digest(other)
