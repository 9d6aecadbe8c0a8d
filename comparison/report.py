"""The folder of a report: its files, and how they are written without losing the user's."""

import hashlib
import io
import json
import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..atomic import replacing
from ..documents import Document, Table, one_line
from ..errors import warn
from .methods import Method
from .protocol import CALIBRATION_NOTE, KEPT, Budget
from .resume import plain, versions
from .typeset import as_latex, figure_float, table_floats, write_csv

REFIT_FILE = "refit.md"
# The digests of the files that reports have written here. Any other file is the user's.
_RECORD = ".twinview-report.json"


def write_report(
    folder: Path,
    runs: pd.DataFrame,
    report: Document,
    figures: Mapping[str, Figure],
    settings: dict[str, Any],
    details: Sequence[Table] = (),
) -> None:
    """Write the runs, the tables, the figures, the settings and the code that refits."""
    csv = io.StringIO()
    write_csv(runs.drop(columns=KEPT, errors="ignore"), csv)
    machine = {"python": platform.python_version(), "platform": platform.platform()}
    record = settings | {"versions": machine | versions()}
    prefix = folder.resolve().name  # so that one document can include several reports
    texts = {
        "runs.csv": csv.getvalue(),
        "table.md": Document(report.tables, report.notes).markdown(),
        "table.tex": as_latex(report.tables, prefix),
        "settings.json": json.dumps(record, indent=2, default=plain) + "\n",
    }
    if details:
        texts |= {
            "details.md": Document(details).markdown(),
            "details.tex": as_latex(details, prefix),
        }
    for name, latex in table_floats([*report.tables, *details], prefix).items():
        texts[f"table-{name}.tex"] = latex
    if report.code:
        texts[REFIT_FILE] = Document([], code=report.code).markdown()
    files = {name: text.encode() for name, text in texts.items()}
    write_files(folder, files | figure_files(figures, prefix))


def figure_files(figures: Mapping[str, Figure], prefix: str = "") -> dict[str, bytes]:
    """Each figure as a PNG, a PDF and a float with the label `fig:prefix:name`, by file name."""
    files = {}
    for name, figure in figures.items():
        files[f"{name}.tex"] = figure_float(name, figure, prefix).encode()
        for suffix in ("png", "pdf"):
            image = io.BytesIO()
            with rc_context({"pdf.fonttype": 42}):  # many publishers refuse the default, Type 3
                figure.savefig(image, format=suffix, dpi=130)
            files[f"{name}.{suffix}"] = image.getvalue()
    return files


def describe(methods: Sequence[Method], budget: Budget) -> dict[str, Any]:
    """The part of the settings that says what was tuned, and over what."""
    described = {
        method.name: {
            "model": one_line(repr(method.model)),
            "grid": "default" if method.grid is None else method.grid,
        }
        for method in methods
    }
    return {**vars(budget), "scoring": budget.scoring.name, "methods": described}


def budget_notes(budget: Budget) -> list[str]:
    """What the report says about the tuning."""
    tuning = (
        f"Tuning: up to {budget.n_iter} candidates per method, scored by {budget.scoring.title} "
        f"on the same folds of the labelled training rows, at most {budget.cv}."
    )
    if budget.n_iter == 0:
        tuning = "No tuning: each method keeps the parameters that it was given."
    return [tuning, CALIBRATION_NOTE] if budget.calibrate else [tuning]


# ---- Writing into a folder without losing anything that is there ----


def write_files(folder: Path, files: Mapping[str, bytes], whole: bool = True) -> None:
    """Replace the previous report, but only once all of the new one is on disk.

    If the files are not the `whole` report, its other files stay.
    """
    folder.mkdir(parents=True, exist_ok=True)
    written = _recorded(folder)
    ours = [path for path in folder.iterdir() if _is_ours(path, written)]
    places = {name: _place(folder / name, ours) for name in files}
    with ExitStack() as drafts:
        for name, content in files.items():
            drafts.enter_context(replacing(places[name])).write_bytes(content)
        written |= {_entry(places[name], content) for name, content in files.items()}
        with replacing(folder / _RECORD) as draft:
            draft.write_text(json.dumps(sorted(written)), encoding="utf-8")
    for outdated in set(ours) - set(places.values()) if whole else ():
        outdated.unlink()
    for name, path in places.items():
        if path.name != name:
            warn(f"{folder / name} is yours, or was edited, so the report's is {path.name}.")


def _entry(path: Path, content: bytes) -> str:
    return f"{path.name} {hashlib.sha256(content).hexdigest()}"


def _is_ours(path: Path, written: set[str]) -> bool:
    """Whether a report wrote this file, and nobody has edited it since."""
    named = any(entry.startswith(f"{path.name} ") for entry in written)
    is_regular = path.is_file() and not path.is_symlink()
    return named and is_regular and _entry(path, path.read_bytes()) in written


def _place(path: Path, replaceable: list[Path]) -> Path:
    """The path itself or, if the user has a file there, table-2.tex, table-3.tex and so on."""
    numbers, place = count(2), path
    while os.path.lexists(place) and place not in replaceable:
        place = path.with_stem(f"{path.stem}-{next(numbers)}")
    return place


def _recorded(folder: Path) -> set[str]:
    """The entries of the folder's record. Without a readable one, every file is the user's."""
    path = folder / _RECORD
    try:
        return set(json.loads(path.read_bytes()) if path.is_file() else ())
    except (ValueError, TypeError):
        return set()
