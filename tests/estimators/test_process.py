"""A fit leaves the process as it found it."""

import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import blobs, fitted
from threadpoolctl import threadpool_info

from twinview import Classifier, MvLapTSVM, Search


def state():
    threads = [each["num_threads"] for each in threadpool_info()]
    return sys.stdout, list(warnings.filters), signal.getsignal(signal.SIGINT), threads


def test_fits_and_searches_in_threads_change_no_state_of_the_process():
    views, y = blobs()

    def work(k):
        if k % 4 == 3:
            return Search(Classifier(MvLapTSVM()), n_iter=2).fit(views, y).best_estimator_
        return fitted(
            MvLapTSVM(), views, y, kernel="rbf", solver=["osqp", "clarabel", "fast"][k % 4]
        )

    expected = [work(k).certificate_.primal for k in range(4)]
    before = state()
    with ThreadPoolExecutor(4) as pool:
        found = [model.certificate_.primal for model in pool.map(work, range(24))]
    assert state() == before
    assert found == pytest.approx(6 * expected)


INTERRUPTED = """
import os, subprocess, sys, numpy as np, osqp
from twinview import SVM, Classifier
from twinview.solvers import backends
backends.SETTINGS["osqp"] |= {"max_iter": 10**9, "eps_abs": 1e-300, "eps_rel": 1e-300}
solve = osqp.OSQP.solve
def announced(self, **options):
    subprocess.Popen(["sh", "-c", f"sleep 0.5; kill -INT {os.getpid()}"])
    return solve(self, **options)
osqp.OSQP.solve = announced
X = np.random.default_rng(0).normal(size=(60, 3))
try:
    Classifier(SVM(), kernel="rbf", solver="osqp").fit(X, X[:, 0] > 0)
except KeyboardInterrupt:
    print("KeyboardInterrupt reached the caller")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_while_osqp_runs_is_a_keyboard_interrupt():
    run = subprocess.run(
        [sys.executable, "-c", INTERRUPTED], capture_output=True, text=True, timeout=120
    )
    assert "KeyboardInterrupt reached the caller" in run.stdout, run.stderr
