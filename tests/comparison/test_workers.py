import importlib
import pickle
import sys
import threading
import warnings
from contextlib import contextmanager

import cloudpickle
import pytest
from joblib import parallel_config
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

from twinview import compare
from twinview.estimators.tuning.workers import is_own, pack, run_calls

SMALL = {"repeats": 3, "n_iter": 2, "cv": 2}


def threads():
    return {pool["num_threads"] for pool in threadpool_info()}


@contextmanager
def backend(name, folder, monkeypatch):
    if name != "dask":
        with parallel_config(backend=name):
            yield
        return
    distributed = pytest.importorskip("distributed")
    # Dask would find this machine's address by opening a socket towards a public host.
    monkeypatch.setattr("distributed.utils._get_ip", lambda *_, **more: "127.0.0.1")
    local = {"dashboard_address": None, "local_directory": str(folder)}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    client = distributed.Client(
        processes=False, threads_per_worker=3, scheduler_kwargs=scheduler, **local
    )
    with client, parallel_config(backend="dask"):
        yield


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("name", ["threading", "multiprocessing", "dask"])
def test_a_backend_gives_the_serial_runs_and_leaves_the_process_as_it_was(
    data, load_file, pinball_source, tmp_path, monkeypatch, name
):
    pinball = load_file(pinball_source()).Pinball
    models = [pinball(), LogisticRegression(max_iter=1)]

    def state():
        registry = cloudpickle.list_registry_pickle_by_value()
        hooks = list(warnings.filters), warnings.showwarning, sys.stdout
        return threads(), hooks, registry, pinball.primal

    serial = compare(models, *data, **SMALL)
    with backend(name, tmp_path, monkeypatch), threadpool_limits(2):
        before = state()
        parallel = compare(models, *data, n_jobs=3, **SMALL)
        assert state() == before
    assert parallel.predictions.equals(serial.predictions)
    warned = parallel.runs.loc[parallel.runs["warning"] != "", "method"]
    assert set(warned) == {"LogisticRegression"}


def test_a_call_keeps_its_one_thread_when_an_earlier_call_ends():
    started, ended = threading.Event(), threading.Event()

    def early():
        list(run_calls([lambda: (late.start(), started.wait(10))], n_jobs=1))
        ended.set()

    found = []
    call = lambda: (started.set(), ended.wait(10), threads())[-1]  # noqa: E731
    late = threading.Thread(target=lambda: found.extend(dict(run_calls([call], n_jobs=1)).values()))
    with threadpool_limits(2):
        before = threads()
        early()
        late.join()
        assert found == [{1}] and threads() == before


def test_a_packed_function_brings_the_users_other_modules(load_file, monkeypatch):
    load_file("def loss():\n    return 8", "helpers")
    packed = pack(load_file("import helpers\ndef f():\n    return helpers.loss()").f)
    for name in ("helpers", "own_model"):
        monkeypatch.delitem(sys.modules, name)
    assert pickle.loads(packed)() == 8


@pytest.mark.parametrize(("folder", "own"), [("site-packages", False), ("project", True)])
def test_a_package_on_the_path_is_not_the_users_code(folder, own, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "overlaid.py").write_text("def loss(): pass")
    monkeypatch.syspath_prepend(tmp_path / folder)
    loss = importlib.import_module("overlaid").loss
    found = is_own(loss.__module__)
    del sys.modules["overlaid"]
    assert found == own
