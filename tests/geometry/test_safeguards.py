"""The approximate search checks its recall, and compiled code does not depend on its cache."""

import numba
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from twinview import TwinviewWarning
from twinview.geometry import graphs
from twinview.geometry.compiled import compiled


def recall(X):
    near = graphs.approximate_neighbours(X - X.mean(axis=0), 7)[1][:300]
    true = np.argsort(cdist(X[:300], X))[:, 1:8]
    return np.mean(np.any(near[:, :, None] == true[:, None], axis=2))


@pytest.mark.parametrize("kind", ["outlier", "heavy tails"])
def test_extreme_values_do_not_lower_the_recall(kind):
    pytest.importorskip("faiss")
    X = np.random.default_rng(0).normal(size=(2000, 17))
    X[5, 3] = 99 if kind == "outlier" else 0
    assert recall(X if kind == "outlier" else np.exp(X)) > 0.97


def test_a_low_recall_gives_a_warning(monkeypatch):
    pytest.importorskip("faiss")
    monkeypatch.setattr(graphs, "CELLS_SEARCHED", 1)
    with pytest.warns(TwinviewWarning, match=r"only \d+% of the true neighbours"):
        assert recall(np.random.default_rng(0).normal(size=(2000, 17))) < 0.9


def double(x):
    return 2 * x


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_an_empty_cache_file_is_replaced(monkeypatch, tmp_path, suffix):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compiled()(double)(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert compiled()(double)(2) == 4
    again = compiled()(double)
    assert again(3) == 6 and again.stats.cache_hits


def test_a_cache_that_cannot_be_written_is_skipped(monkeypatch, tmp_path):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", full)
    assert compiled()(double)(2) == 4
    assert not list(tmp_path.rglob("*.nb?"))
