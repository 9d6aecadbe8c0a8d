import importlib
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from twinview import experiments
from twinview.experiments import advertisement, handwritten

TINY = ["--repeats", "1", "--jobs", "1"]
FLAGS = {
    "ionosphere": ["--n-iter", "2", "--cv", "2"],
    "few_labels": ["--n-iter", "1", "--pairs", "3-5", "--sizes", "2"],
    "multiple_kernels": ["--n-iter", "1", "--cv", "2"],
    "duality_gaps": ["--models", "TSVM", "--kernels", "linear"],
}


@pytest.fixture(autouse=True)
def no_rendering(monkeypatch):
    """Rendering would take a third of the time. The script in its own process does render."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **options: path.touch())


def certified_runs(folder):
    files = {"figure.png", "figure.pdf", "table.md", "table.tex", "settings.json", "runs.csv"}
    assert files <= {path.name for path in folder.iterdir()}
    runs = pd.read_csv(folder / "runs.csv")
    assert {"task", "method", "repeat", "accuracy", "gap"} <= set(runs)
    assert runs["gap"].max() <= 1e-6
    return runs


def test_handwritten_runs_as_a_file_and_another_process_resumes_it(tmp_path, computed):
    (tmp_path / "solvers.py").write_text("raise ImportError")
    flags = [*TINY, "--n-iter", "1", "--cv", "2", "--pairs", "2-4"]
    command = [sys.executable, handwritten.__file__, *flags]
    environment = {**os.environ, "PYTHONUTF8": "1"}
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    assert "97.75 ± 1.63" in done.stdout
    runs = certified_runs(tmp_path / "results" / "handwritten")
    assert list(runs["method"][:5]) == ["LapTSVM1", "LapTSVM2", "SVM2K", "MvTSVM", "MvLapTSVM"]
    sizes = runs[["task", "labeled", "unlabeled", "tested"]].drop_duplicates()
    assert sizes.to_numpy().tolist() == [["2-4", 160, 160, 80]]
    handwritten.main([*flags, "--out", str(tmp_path / "results" / "handwritten")])
    assert not computed


@pytest.mark.parametrize("name", FLAGS)
def test_a_script_leaves_its_report(name, tmp_path, monkeypatch):
    monkeypatch.setattr("twinview.experiments.multiple_kernels.VIEWS", ("zer", "mor"))
    monkeypatch.setattr("twinview.experiments.multiple_kernels.NORMS", {"2": 2})
    main = importlib.import_module(f"twinview.experiments.{name}").main
    main([*TINY, *FLAGS[name], "--out", str(tmp_path)])
    runs = certified_runs(tmp_path)
    if name == "ionosphere":
        assert (runs["best_on_test"] >= runs["accuracy"]).all()
        assert (runs["best_on_test"] > runs["accuracy"]).any()


def test_advertisement_keeps_copies_together_when_asked(data, tmp_path, monkeypatch):
    views, y = data
    copies = [row % 60 for row in range(660)]
    loaded = [view[copies] for view in views], y[copies]
    monkeypatch.setattr(advertisement, "load_advertisements", lambda: loaded)
    flags = [
        "--n-iter",
        "1",
        "--cv",
        "2",
        "--sizes",
        "20",
        "--group-duplicates",
        "--out",
        str(tmp_path),
    ]
    advertisement.main([*TINY, *flags])
    assert set(certified_runs(tmp_path)["tested"]) == {209}  # 19 groups of 11


def test_missing_data_ends_with_a_message(tmp_path, monkeypatch):
    monkeypatch.setenv("TWINVIEW_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match="TWINVIEW_DATA"):
        advertisement.main(["--out", str(tmp_path)])


def test_no_module_hides_the_standard_library_from_a_script():
    names = {path.stem for path in Path(experiments.__file__).parent.glob("*.py")}
    assert not names & sys.stdlib_module_names
