"""A job near a cap on memory finishes or is refused. It never ends the interpreter."""

import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

from twinview import Classifier, EpsilonSVR, LapSVM, Regressor, verify
from twinview.geometry import memory

GB = 10**9


def group(folder, files, limit, used):
    limit_file, entry = files
    folder.mkdir(parents=True, exist_ok=True)
    (folder / limit_file).write_text(f"{limit}\n")
    (folder / "memory.stat").write_text(f"file {9 * GB}\n{entry}_huge 7\n{entry} {used}\n")


V1, V2 = ("memory.limit_in_bytes", "total_rss"), ("memory.max", "anon")
SLURM = "slurm/job_7/step_0"


@pytest.mark.parametrize(
    ("membership", "files", "limited", "unlimited"),
    [
        (f"0::/{SLURM}", V2, "slurm/job_7", {SLURM: "max", "slurm": GB}),
        ("0::/", V2, "", {}),
        (f"5:cpu:/x\n4:memory:/{SLURM}\n0::/", V1, f"memory/{SLURM}", {"memory": 2**63 - 4096}),
        ("4:memory:/docker/seen/only/by/the/host", V1, "memory", {}),
    ],
    ids=["nested v2", "v2 container", "v1", "v1 container"],
)
def test_the_tightest_cgroup_counts(monkeypatch, tmp_path, membership, files, limited, unlimited):
    (tmp_path / "membership").write_text(membership + "\n")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.available() > 0.1 * GB
    group(tmp_path / limited, files, 3 * GB, int(2.9 * GB))
    group(tmp_path / "slurm/job_8", files, 1, 0)  # the group of another job
    for path, limit in unlimited.items():
        group(tmp_path / path, files, limit, 0)
    assert memory.available() == 0.1 * GB
    with pytest.raises(MemoryError, match=r"9 rows needs about 0\.80 GB, and 0\.10 GB is"):
        memory.require_memory(1e8, 9, "fewer rows")


CAPPED = """
import json, os, resource, traceback
import cvxpy as cp, numpy as np, psutil
from scipy import sparse
from threadpoolctl import threadpool_limits
from twinview import IFTSVM, S3VM, SVM, TSVM, Classifier, RobustTSVM, verify
from twinview.geometry import spaces
from twinview.language import subproblems

threadpool_limits(1)

class Cubic(SVM):
    def primal(self, data):
        hinge = cp.pos(1 - cp.multiply(data.y, data.outputs[0]))
        return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + cp.norm(hinge, 3)))

def rows(n, d=10):
    y = np.arange(n) % 2
    return np.random.default_rng(0).normal(size=(n, d)) + y[:, None], y

def few_labelled(n):
    X, y = rows(n)
    return X, np.where(np.arange(n) < 100, y, np.nan)

def text(n):
    X = sparse.random_array((n, 10 * n), density=3 / n, format="csr", rng=0)
    return X, np.arange(n) % 2

def fit(model, data, kernel="rbf", **settings):
    return lambda: Classifier(model, kernel=kernel, **settings).fit(*data).certificate_.ok

def check(data, **settings):
    return lambda: verify(Classifier(TSVM(), kernel="rbf"), *data, **settings).ok

def noting(module, name, work):
    original = getattr(module, name)
    def noted(*args):
        work.append(max(len(each) for each in args if isinstance(each, np.ndarray)))
        return original(*args)
    setattr(module, name, noted)

def capped(name, megabytes, job):
    if os.fork():
        return os.wait()
    work = [0]  # the rows of each factorisation and each search for neighbours
    noting(spaces, "any_features", work)
    noting(spaces, "principal_components", work)
    noting(subproblems, "count_near", work)
    cap = psutil.Process().memory_info().vms + megabytes * 10**6
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        outcome = job()
    except BaseException:
        outcome = traceback.format_exc().splitlines()[-1]
    print(json.dumps([name, outcome, max(work)]), flush=True)
    os._exit(0)

fit(SVM(), rows(1200))()
fit(SVM(), rows(300, 2), solver="clarabel")()
for solver in ("clarabel", "osqp", "cvxpy"):
    capped(solver, 1000, fit(SVM(), rows(3000), solver=solver))
capped("cubic", 1000, fit(Cubic(), rows(3000)))
capped("neighbours", 5000, fit(IFTSVM(), rows(60_000)))
capped("mean", 5000, fit(RobustTSVM(), rows(30_000)))
capped("balance", 1000, fit(S3VM(), few_labelled(30_000)))
capped("sparse mean", 5000, fit(RobustTSVM(), text(20_000), "linear"))
capped("sparse fill", 1000, fit(Cubic(), text(20_000), "linear"))
capped("verify all", 5000, check(rows(6000), max_rows=6000))
capped("auto", 300, fit(SVM(), rows(3000)))
capped("landmarks", 300, fit(SVM(), rows(3000), solver="clarabel", n_components=30))
capped("low rank", 700, fit(SVM(), rows(3000, 1), solver="clarabel"))
capped("verify some", 300, check(rows(6000), max_rows=100))
for megabytes in (20, 45, 70, 160):
    capped(f"dual {megabytes}", megabytes, fit(SVM(), rows(650), solver="clarabel"))
    capped(f"cones {megabytes}", megabytes, fit(Cubic(), rows(3000, 2), "linear"))
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Of each job that did not die: True or its error, and the rows of its largest costly step."""
    if sys.platform != "linux":
        pytest.skip("needs a limit on the address space")
    folder = tmp_path_factory.mktemp("capped")
    run = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, cwd=folder)
    assert run.returncode == 0, run.stderr
    return {name: rest for name, *rest in map(json.loads, run.stdout.splitlines())}


@pytest.mark.parametrize(
    ("job", "advice"),
    [
        *[(name, "solver='auto'") for name in ("clarabel", "osqp", "cvxpy")],
        *[(name, "n_components=300") for name in ("cubic", "neighbours", "mean")],
        ("verify all", "lower max_rows from 6000"),
        *[(name, "fewer rows") for name in ("sparse mean", "sparse fill")],
        ("balance", "n_components=300"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_before_its_costly_steps(outcomes, job, advice):
    error, largest = outcomes[job]
    assert error.startswith("MemoryError: A fit on") and "GB is available" in error
    assert advice in error and largest <= 200


@pytest.mark.parametrize("job", ["auto", "landmarks", "low rank", "verify some"])
def test_a_job_that_fits_is_not_refused(outcomes, job):
    assert outcomes[job][0] is True


@pytest.mark.parametrize("job", ["dual", "cones"])
def test_on_both_sides_of_the_limit_a_job_finishes_or_is_refused(outcomes, job):
    found = [outcomes[f"{job} {megabytes}"][0] for megabytes in (20, 45, 70, 160)]
    assert all(each is True or "GB is available" in each for each in found), found
    assert found[0] is not True and found[-1] is True


def test_verify_states_its_subsample_and_keeps_a_rare_class():
    X = np.random.default_rng(0).normal(size=(900, 3))
    y = np.full(900, np.nan)
    y[:600], y[600:603] = 0, 1
    W = kneighbors_graph(X, 60)
    model = Classifier(LapSVM(), kernel="precomputed", graph=W + W.T)
    report = verify(model, rbf_kernel(X), y, max_rows=43)
    assert report.ok and "on 43 of the 900 rows (max_rows=43, seed=0)" in repr(report)
    assert verify(model, rbf_kernel(X), y, max_rows=43).checks == report.checks
    assert verify(model, rbf_kernel(X), y, max_rows=43, seed=1).checks != report.checks
    assert "rows (" not in repr(verify(Regressor(EpsilonSVR()), X[:43], X[:43, 0], max_rows=43))
    assert verify(Regressor(EpsilonSVR()), X, X[:, 0]).title.endswith("(max_rows=500, seed=0)")
