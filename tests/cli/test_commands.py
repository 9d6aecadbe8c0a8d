import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from support import BUILT_IN, ROOT, blobs, example

from twinview import Classifier, load
from twinview.cli import main
from twinview.cli.arguments import EXPERIMENTS

VIEWS, Y = blobs(n=60)
LABELS = [None if np.isnan(label) else "yes" if label > 0 else "no" for label in Y]
TABLE = pd.DataFrame(np.hstack(VIEWS), columns=["a1", "a2", "a3", "a4", "b1", "b2", "b3"])
STALE = """
from twinview import Dual, TSVM


class Stale(TSVM):
    def dual(self, plane):
        right = super().dual(plane)
        return Dual(2 * right.problem, right.recovery)

class Typo(TSVM):
    def primal(self, plane):
        return plane.veiws
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.assign(id=[f"r{k}" for k in range(60)], kind=LABELS).to_csv("train.csv", index=False)
    cells = np.empty(2, dtype=object)
    cells[:] = VIEWS
    savemat("train.mat", {"X": cells, "y": Y})
    shutil.copy(ROOT / "examples" / "pinball.py", "mine.py")
    Path("stale.py").write_text(STALE)
    Path("broken.py").write_text("class Broken(:\n")


def run(line, capsys):
    status = main(line.split())
    return status, *capsys.readouterr()


def test_help_imports_nothing_heavy():
    code = "import sys, twinview.cli; print({'numpy', 'cvxpy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_list_shows_every_formulation_with_its_parameters(capsys):
    status, out, _ = run("list", capsys)
    assert status == 0 and all(f"{name}(" in out for name in BUILT_IN) and "LpMKL(p=2" in out


def test_dual_prints_built_in_and_own_models(capsys):
    assert "-C_3 τ e ≤ α_3" in run("dual mine.py:PinballTSVM --n-views 3", capsys)[1]
    assert r"\epsilon" in run("dual SVM2K --latex --set epsilon=0.1", capsys)[1]


def test_verify_fails_with_status_one(capsys):
    assert run("verify mine.py:PinballTSVM train.mat --kernel rbf", capsys)[0] == 0
    status, out, _ = run("verify stale.py:Stale", capsys)
    assert status == 1 and "FAILED" in out


def test_verify_states_its_subsample(capsys):
    status, out, _ = run("verify SVM2K train.mat --max-rows 30 --seed 2", capsys)
    assert status == 0 and "on 30 of the 60 rows (max_rows=30, seed=2)" in out


def test_predict_in_a_new_process_without_the_source_matches_python(capsys):
    line = "fit mine.py:PinballTSVM train.csv --label kind --views a* b* --kernel rbf -o m.npz"
    status, out, _ = run(line + " --set C=2,0.5", capsys)
    assert status == 0 and "Certificate(" in out
    os.remove("mine.py")
    TABLE[TABLE.columns[::-1]].assign(id=range(60)).to_csv("new.csv", index=False)
    command = [sys.executable, "-m", "twinview", "predict", "m.npz", "new.csv"]
    written = pd.read_csv(io.BytesIO(subprocess.check_output(command)))
    formulation = example("pinball.py", "PinballTSVM")(C=(2, 0.5))
    model = Classifier(formulation, kernel="rbf").fit(VIEWS, LABELS)
    assert written.columns.tolist() == ["id", "prediction", "decision"]
    assert written["prediction"].tolist() == model.predict(VIEWS).tolist()
    assert written["decision"].to_numpy() == pytest.approx(model.decision_function(VIEWS))


def test_a_search_prints_its_choice_and_keeps_what_was_set(capsys):
    line = "fit MvTSVM train.mat --search --n-iter 3 --jobs 1 --kernel rbf -o m --set ridge=0.3"
    status, out, _ = run(line, capsys)
    formulation = load("m").formulation
    assert status == 0 and formulation.ridge == 0.3 and f"  C={formulation.C:.6g}" in out
    assert run("predict m train.mat -o p.csv", capsys)[0] == 0
    assert pd.read_csv("p.csv")["prediction"].tolist() == load("m").predict(VIEWS).tolist()


def test_compare_runs_built_in_and_own_models(capsys):
    line = "compare train.mat --models TSVM mine.py:PinballTSVM --hide 0.5 --repeats 2 --n-iter 2"
    status, out, _ = run(line + " --kernel rbf --jobs 2 -o out", capsys)
    assert status == 0 and "PinballTSVM" in out
    runs = pd.read_csv("out/runs.csv")
    assert set(runs["method"]) == {"TSVM", "PinballTSVM", "SVC", "LabelSpreading"}


def test_a_model_from_a_table_checks_names_in_python_and_reads_other_formats(capsys):
    for _ in range(2):  # an earlier model may be replaced
        assert (
            run("fit MvTSVM train.csv --label kind --views a* b* --kernel rbf -o m", capsys)[0] == 0
        )
    with pytest.raises(ValueError, match="column 'b3' where fit had 'b1'"):
        load("m").predict([TABLE.iloc[:, :4], TABLE.iloc[:, :3:-1]])
    predictions = pd.read_csv(io.StringIO(run("predict m train.mat", capsys)[1]))["prediction"]
    assert predictions.tolist() == load("m").predict(VIEWS).tolist()


def test_two_folders_cannot_silently_share_a_helper(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for folder in ("one", "two"):
        Path(folder).mkdir()
        Path(folder, "model.py").write_text("import my_helper\nfrom twinview import SVM\n")
        Path(folder, "my_helper.py").write_text(f"NAME = {folder!r}\n")
    status, _, err = run("compare train.mat --models one/model.py:SVM two/model.py:SVM", capsys)
    assert status == 2 and "differ but share a name" in err


def test_every_experiment_has_its_own_help(capsys):
    for name in EXPERIMENTS:
        with pytest.raises(SystemExit, match="0"):
            main(["experiment", name, "--help"])
        assert "--repeats" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dual MvLapTSMV", "Did you mean 'MvLapTSVM'"),
        ("dual mine.py", "mine.py:MyModel"),
        ("dual mine.py:Pinball", "Did you mean 'PinballTSVM'"),
        ("dual absent.py:Model", "no such Python file"),
        ("dual broken.py:Broken", "broken.py, line 1"),
        ("dual stale.py:Typo", "stale.py, line 12: AttributeError"),
        ("dual SVM --set c", "NAME=VALUE"),
        ("fit TSVM train.mat --set rigde=1", "Did you mean 'ridge'"),
        ("fit MvTSVM train.mat --set ridge=-1", "ridge of MvTSVM"),
        ("fit MvTSVM absent.mat", "no such file"),
        ("fit MvTSVM train.mat -o train.mat", "would overwrite"),
        ("fit mine.py:PinballTSVM train.mat -o mine.py", "would overwrite"),
        ("predict m train.mat -o train.csv", "does not hold predictions"),
        ("fit MvTSVM train.mat --n-iter 3", "needs --search"),
        ("fit MvTSVM train.mat --set gamma=3", "linear kernel"),
        ("fit SVM train.csv", "label= is --label"),
        ("fit MvTSVM train.mat -o nowhere/m", "folder that exists"),
        ("fit SVM train.csv --ignore kind", "--label"),
        ("predict train.csv train.mat", "not a twinview model"),
        ("fit MvTSVM train.mat --set views=3", "--views 0:2 2:4"),
        ("compare train.mat --set C=3", "compare tunes C"),
    ],
)
def test_a_mistake_is_one_line_and_status_two(line, message, capsys):
    status, _, err = run(line, capsys)
    assert status == 2 and message in err and len(err.splitlines()) == 1


def test_a_privileged_view_is_not_needed_to_predict_and_calibration_gives_probabilities():
    TABLE[["a1", "a2", "a3", "a4"]].assign(id=range(60)).to_csv("new.csv", index=False)
    savemat("both.mat", {"X1": VIEWS[0], "X2": VIEWS[1], "y": Y[:, None]})
    savemat("new.mat", {"X1": VIEWS[0]})
    tables = ["train.csv", "--label", "kind", "--id", "id", "--views", "a*", "b*"]
    for training, new in ((tables, "new.csv"), (["both.mat"], "new.mat")):
        settings = ["--kernel", "rbf", "--set", "calibrate=True"]
        assert main(["fit", "SVMPlus", *training, *settings, "--out", "plus.npz"]) == 0
        assert main(["predict", "plus.npz", new, "--out", "plus.csv"]) == 0
        expected = load("plus.npz").predict_proba(VIEWS[0])
        assert pd.read_csv("plus.csv").filter(like="probability").values == pytest.approx(expected)


def test_row_data_reaches_a_search_and_a_saved_rule():
    tasks = np.array(["u", "v"])[np.arange(60) // 2 % 2]
    TABLE.assign(task=tasks, label=LABELS).to_csv("tasks.csv", index=False)
    name = f"{ROOT / 'examples' / 'multi_task.py'}:MultiTaskTSVM"
    search = ["--search", "--n-iter", "2", "--jobs", "1"]
    assert main(["fit", name, "tasks.csv", "--row-data", "task", *search, "--out", "m.npz"]) == 0
    assert main(["predict", "m.npz", "tasks.csv", "--out", "m.csv"]) == 0
    expected = load("m.npz").decision_function(TABLE, row_data={"task": tasks})
    assert pd.read_csv("m.csv")["decision"].values == pytest.approx(expected)
