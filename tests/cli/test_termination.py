"""A scheduler ends a job with SIGTERM, which reaches only the command's own process."""

import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

SLOW = """
import os, pathlib, time
from twinview import SVM

class Slow(SVM):
    def primal(self, data):
        if os.getpid() != int(os.environ["COMMAND"]):
            pathlib.Path("started").touch()
            time.sleep(60)
        return super().primal(data)
"""
COMMAND = """
import os, sys
from twinview.cli import main
os.environ["COMMAND"] = str(os.getpid())
sys.exit(main("compare data.csv --models slow.py:Slow --label y --n-iter 0 --jobs 2".split()))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigterm_ends_the_workers_of_a_comparison(tmp_path):
    rows = np.c_[np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2]
    np.savetxt(tmp_path / "data.csv", rows, delimiter=",", header="a,b,y", comments="")
    (tmp_path / "slow.py").write_text(SLOW)
    with subprocess.Popen([sys.executable, "-c", COMMAND], cwd=tmp_path) as command:
        while command.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.1)
        workers = psutil.Process(command.pid).children(recursive=True)
        command.terminate()
    _, left = psutil.wait_procs(workers, timeout=10)
    left = [each for each in left if each.status() != psutil.STATUS_ZOMBIE]
    for each in left:
        each.kill()
    assert len(workers) >= 2 and not left and command.returncode == 143
