import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from twinview import TSVM, MvLapTSVM, TwinviewWarning, compare
from twinview.cli import main
from twinview.comparison import protocol
from twinview.comparison import resume as keys

pytestmark = pytest.mark.usefixtures("no_report")
SMALL = {"repeats": 2, "n_iter": 2, "cv": 2, "hide": 0.5}
ONCE = {"repeats": 1, "n_iter": 0, "baselines": False}


def outcome(result):
    return result.runs.drop(columns=["seconds", "tune_seconds", "fit_seconds"])


def test_one_seed_gives_the_same_runs_serially_in_parallel_and_after_an_interruption(
    data, tmp_path, monkeypatch, computed, load_file, pinball_source
):
    models = [MvLapTSVM(), load_file(pinball_source()).Pinball()]
    serial = outcome(compare(models, *data, **SMALL))
    pd.testing.assert_frame_equal(outcome(compare(models, *data, n_jobs=2, **SMALL)), serial)

    run_one = protocol.run_one

    def interrupted(*arguments):
        if len(computed) == 3:
            raise KeyboardInterrupt
        return run_one(*arguments)

    computed.clear()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(protocol, "run_one", interrupted)
        compare(models, *data, out=tmp_path, **SMALL)
    computed.clear()
    pd.testing.assert_frame_equal(outcome(compare(models, *data, out=tmp_path, **SMALL)), serial)
    assert len(computed) == len(serial) - 3


@pytest.mark.parametrize(
    "change",
    [
        {"random_state": 1},
        {"hide": 0.4},
        {"test_size": 0.3},
        {"n_iter": 1},
        {"cv": 3},
        {"label_noise": 0.1},
        {"scale": "minmax"},
        {"calibrate": True},
        {"row_data": {"task": [1] * 60}},
        {"outer": [(range(40), range(40, 60))]},
        {"scoring": "balanced_accuracy"},
        {"groups": [row // 2 for row in range(60)]},
        {"models": [(SVC(gamma=2), {"C": [1, 2]})]},
        {"models": [(SVC(), {"C": [1, 3]})]},
        {"y": [1, 0] * 30},
    ],
    ids=str,
)
def test_a_changed_setting_is_run_again(data, tmp_path, computed, change):
    settings = {**ONCE, "models": [(SVC(), {"C": [1, 2]})], "X": data[0], "y": data[1]}
    for each in (settings, settings, settings | change):
        compare(out=tmp_path, **each)
    assert len(computed) == 2


def test_changed_data_is_run_again(data, tmp_path, computed):
    compare([SVC()], *data, out=tmp_path, **ONCE)
    data[0][1][7, 0] += 1e-9
    compare([SVC()], *data, out=tmp_path, **ONCE)
    assert len(computed) == 2


@pytest.mark.parametrize("home", ["file", "notebook"])
def test_an_edited_formulation_is_run_again_and_the_others_are_not(
    data, tmp_path, computed, load_file, pinball_source, home
):
    def define(slope):
        if home == "file":
            return load_file(pinball_source(slope)).Pinball()
        cell = {"__name__": "__main__"}
        exec(pinball_source(slope), cell)
        return cell["Pinball"]()

    for slope in (0.5, 0.5, 0.25):
        compare([define(slope), TSVM()], *data, out=tmp_path, **ONCE)
    assert computed == ["Pinball", "TSVM", "Pinball"]


def test_an_edit_to_twinview_itself_runs_everything_again(data, tmp_path, computed, monkeypatch):
    source = tmp_path / "twinview" / "solvers" / "__init__.py"
    source.parent.mkdir(parents=True)
    monkeypatch.setattr(keys, "_ROOT", source.parents[1])
    for text in ("a = 1", "a = 1", "a = 2"):
        source.write_text(text)
        compare([SVC()], *data, out=tmp_path, **ONCE)
    assert len(computed) == 2


def test_runs_from_workers_with_other_source_are_not_saved(data, tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "library_digest", lambda: "edited since the workers started")
    with pytest.warns(TwinviewWarning, match="other twinview source"):
        compare([SVC()], *data, out=tmp_path, n_jobs=2, **ONCE)
    assert not list(tmp_path.glob("checkpoints/*"))


def test_more_repeats_and_a_damaged_file_cost_only_their_own_runs(data, tmp_path, computed):
    compare([SVC()], *data, out=tmp_path, **ONCE | {"repeats": 3})
    damaged = next(tmp_path.glob("checkpoints/*.json"))
    damaged.write_text(damaged.read_text()[:40])
    computed.clear()
    assert len(compare([SVC()], *data, out=tmp_path, **ONCE | {"repeats": 4}).runs) == 4
    assert len(computed) == 2


READS_A_FILE = """
import cvxpy as cp
import numpy as np
from twinview import TSVM

class Weighted(TSVM):
    def primal(self, plane):
        problem = super().primal(plane)
        penalty = float(np.loadtxt({path!r})) * cp.sum_squares(plane.v[0])
        return cp.Problem(cp.Minimize(problem.objective.expr + penalty), problem.constraints)
"""


def test_a_primal_is_run_again_when_a_file_that_it_reads_changes(
    data, tmp_path, computed, load_file
):
    path = tmp_path / "weight.txt"
    model = load_file(READS_A_FILE.format(path=str(path))).Weighted()
    counts = []
    for text in ("1", "1", "500"):
        path.write_text(text)
        with pytest.warns(TwinviewWarning, match="Weighted.primal uses `loadtxt`"):
            compare([model, SVC()], *data, out=tmp_path, **ONCE)
        counts.append(len(computed))
    assert counts == [2, 3, 4]


EDITED = """
import cvxpy as cp
from twinview import TSVM

SIGNS = {"rule": 1}

class Mine(TSVM):
    _signs = (1,)
    extra = 0.0

    def primal(self, plane):
        problem = super().primal(plane)
        term = self.extra * cp.sum_squares(plane.v[0] - 0)
        return cp.Problem(cp.Minimize(problem.objective.expr + term), problem.constraints)

    def decision_rule(self, planes):
        return SIGNS["rule"] * self._signs[0] * super().decision_rule(planes)
"""
EDITS = {
    "dict": ('"rule": 1', '"rule": -1'),
    "private tuple": ("(1,)", "(-1,)"),
    "term without a weight": ("- 0)", "- 3)"),
}


def resumed_and_fresh(model, data, out):
    settings = ONCE | {"n_iter": 1, "cv": 2}
    models = [(model, {"formulation__extra": [100.0]})]
    return [compare(models, *data, out=each, **settings).predictions for each in (out, None)]


@pytest.mark.parametrize("home", ["file", "notebook"])
@pytest.mark.parametrize("edit", EDITS)
def test_a_resumed_comparison_equals_a_fresh_one_after_an_edit(
    data, tmp_path, computed, load_file, edit, home
):
    def run(source):
        cell = {"__name__": "__main__"}
        exec(source, cell)
        model = load_file(source).Mine() if home == "file" else cell["Mine"]()
        return resumed_and_fresh(model, data, tmp_path)

    before, _ = run(EDITED)
    assert run(EDITED)[0].equals(before) and len(computed) == 3
    resumed, fresh = run(EDITED.replace(*EDITS[edit]))
    assert resumed.equals(fresh) and not resumed.equals(before)


def test_a_global_that_is_changed_at_run_time_is_run_again(data, tmp_path, load_file):
    module = load_file(EDITED)
    before, _ = resumed_and_fresh(module.Mine(), data, tmp_path)
    module.SIGNS["rule"] = -1
    resumed, fresh = resumed_and_fresh(module.Mine(), data, tmp_path)
    assert resumed.equals(fresh) and not resumed.equals(before)


def test_runs_of_loaded_code_do_not_pass_for_those_of_its_edited_file(data, tmp_path, load_file):
    module, edited = load_file(EDITED), EDITED.replace(*EDITS["dict"])
    Path(module.__file__).write_text(edited)
    before, _ = resumed_and_fresh(module.Mine(), data, tmp_path)
    resumed, fresh = resumed_and_fresh(load_file(edited).Mine(), data, tmp_path)
    assert resumed.equals(fresh) and not resumed.equals(before)


def test_a_function_that_a_rule_imports_is_run_again(data, tmp_path, load_file):
    rule = "from helpers import sign\n        return sign() * SIGNS"
    model, found = load_file(EDITED.replace("return SIGNS", rule)).Mine(), []
    for sign in (1, -1):
        load_file(f"def sign(): return {sign}", "helpers")
        with pytest.warns(TwinviewWarning, match="decision_rule uses `import helpers`"):
            found += resumed_and_fresh(model, data, tmp_path)
    before, _, resumed, fresh = found
    assert resumed.equals(fresh) and not resumed.equals(before)


def test_a_file_that_is_given_to_the_command_is_run_again_only_after_an_edit(
    data, tmp_path, computed, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    np.savez("data.npz", X=data[0][0], y=data[1])
    flags = "data.npz --models mine.py:Mine --repeats 1 --n-iter 0 --no-baselines --jobs 1 --out r"
    counts = []
    for source in (EDITED, EDITED, EDITED.replace(*EDITS["dict"])):
        Path("mine.py").write_text(source)
        assert main(["compare", *flags.split()]) == 0
        counts.append(len(computed))
    assert counts == [1, 1, 2]


def test_a_patched_built_in_formulation_is_run_again(data, tmp_path, computed, monkeypatch):
    compare([MvLapTSVM()], *data, out=tmp_path, **ONCE)
    primal = MvLapTSVM.primal
    monkeypatch.setattr(MvLapTSVM, "primal", lambda self, plane: primal(self, plane))
    compare([MvLapTSVM()], *data, out=tmp_path, **ONCE)
    assert len(computed) == 2


def test_a_new_metric_needs_no_new_run(data, tmp_path, computed):
    compare([SVC()], *data, out=tmp_path, **ONCE)
    recalled = compare([SVC()], *data, out=tmp_path, metrics=["roc_auc"], **ONCE)
    assert len(computed) == 1
    fresh = compare([SVC()], *data, metrics=["roc_auc"], **ONCE)
    assert recalled.runs["roc_auc"].equals(fresh.runs["roc_auc"])
