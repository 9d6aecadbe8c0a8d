"""A real Dask cluster on this machine, whose workers cannot import the user's file."""

import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest

from twinview import Classifier, Search, compare
from twinview.estimators.tuning.workers import cluster

distributed = pytest.importorskip("distributed")
TIMES = ["seconds", "tune_seconds", "fit_seconds"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    local = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
        silence_logs=50,
    )
    with local, distributed.Client(local, set_as_default=False) as connection:
        yield connection


@contextmanager
def stopping_a_busy_worker(client):
    """Kill a worker as soon as it holds unfinished work. Its nanny then starts another."""
    stopped, done = [], threading.Event()

    def watch():
        while not stopped and not done.wait(0.01):
            for nanny in client.cluster.workers.values():
                if client.processing().get(nanny.worker_address):
                    stopped.append(nanny.worker_address)
                    psutil.Process(nanny.pid).kill()
                    break

    client.wait_for_workers(2, timeout=60)
    watcher = threading.Thread(target=watch)
    # Work that a worker cannot unpickle is never answered, which would hang the whole suite.
    watchdog = threading.Timer(90, client.shutdown)
    watcher.start()
    watchdog.start()
    try:
        yield
    finally:
        watchdog.cancel()
        done.set()
        watcher.join()
    assert stopped, "no work reached the cluster"
    deadline = time.monotonic() + 30
    while stopped[0] in client.nthreads():
        assert time.monotonic() < deadline, "the worker did not stop"
        time.sleep(0.05)


def test_a_comparison_survives_the_loss_of_a_worker(client, data, load_file, pinball_source):
    models = [load_file(pinball_source()).Pinball()]
    settings = {"repeats": 3, "n_iter": 2, "cv": 2, "hide": 0.5}
    with cluster(client.scheduler.address), stopping_a_busy_worker(client):
        remote = compare(models, *data, n_jobs=-1, **settings).runs
    serial = compare(models, *data, **settings).runs
    pd.testing.assert_frame_equal(remote.drop(columns=TIMES), serial.drop(columns=TIMES))


def test_a_search_survives_the_loss_of_a_worker(client, data, load_file, pinball_source):
    model = Classifier(load_file(pinball_source()).Pinball(), kernel="rbf")
    with cluster(client.scheduler.address), stopping_a_busy_worker(client):
        remote = Search(model, n_iter=8, cv=2, n_jobs=-1).fit(*data)
    serial = Search(model, n_iter=8, cv=2).fit(*data)
    assert remote.best_params_ == serial.best_params_
    assert np.array_equal(*(each.cv_results_["mean_test_score"] for each in (remote, serial)))
