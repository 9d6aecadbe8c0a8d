import importlib.util
import sys

import numpy as np
import pytest

PINBALL = """
import cvxpy as cp
from twinview import MvLapTSVM

SLOPE = {slope}


def pinball(t):
    return cp.pos(t) + SLOPE * cp.pos(-t)


class Pinball(MvLapTSVM):
    def primal(self, plane):
        per_view = sum(
            cp.sum_squares(view.A @ v) / 2
            + C * cp.sum(pinball(1 + view.B @ v))
            + self.ridge * cp.sum_squares(v) / 2
            for view, v, C in zip(plane.views, plane.v, self.C)
        )
        return cp.Problem(cp.Minimize(per_view))
"""


@pytest.fixture
def data():
    """Two noisy views, hard enough that scores and choices vary from split to split."""
    rng = np.random.default_rng(0)
    y = np.tile([0, 1], 30)
    return [rng.normal(size=(60, 3)) + 0.7 * y[:, None] for _ in range(2)], y


@pytest.fixture
def pinball_source():
    return lambda slope=0.5: PINBALL.format(slope=slope)


@pytest.fixture
def load_file(tmp_path, monkeypatch):
    """Imports source from a file that is on no search path, so that no worker can import it."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(source, name="own_model"):
        path = tmp_path / f"{name}.py"
        path.write_text(source)
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture
def computed(monkeypatch):
    """The names of the methods that were run in this process, as opposed to recalled."""
    from twinview.comparison import protocol

    names, run_one = [], protocol.run_one

    def counted(method, *arguments):
        names.append(method.name)
        return run_one(method, *arguments)

    monkeypatch.setattr(protocol, "run_one", counted)
    return names


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes longer than these comparisons do."""
    monkeypatch.setattr("twinview.comparison.result.Comparison._write", lambda *a: None)
