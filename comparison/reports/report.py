"""What every experiment leaves in its folder."""

import io
import json
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from ...estimators.tuning.score_units import Unit, title
from ..running.calibration import CALIBRATION_NOTE
from ..running.keys import versions
from ..running.methods import Method
from ..running.protocol import KEPT
from ..running.run import plain
from ..running.tuning import Budget
from .folder import write_files
from .latex import as_latex
from .typeset import Table, as_markdown, one_line, write_csv

REFIT_FILE = "refit.md"


def write_report(
    folder: Path,
    *,
    runs: pd.DataFrame,
    tables: Sequence[Table],
    notes: Sequence[str],
    figures: Mapping[str, Figure],
    settings: dict[str, Any],
    details: Sequence[Table] = (),
    code: str = "",
) -> None:
    csv = io.StringIO()
    write_csv(runs.drop(columns=KEPT, errors="ignore"), csv)
    machine = {"python": platform.python_version(), "platform": platform.platform()}
    record = {**settings, "versions": {**machine, **versions()}}
    prefix = folder.resolve().name  # so that one document can include several reports
    texts = {
        "runs.csv": csv.getvalue(),
        "table.md": as_markdown(tables, notes),
        "table.tex": as_latex(tables, prefix),
        "settings.json": json.dumps(record, indent=2, default=plain) + "\n",
    }
    if details:
        texts |= {"details.md": as_markdown(details), "details.tex": as_latex(details, prefix)}
    if code:
        texts[REFIT_FILE] = as_markdown([], code=code)
    files = {name: text.encode() for name, text in texts.items()}
    write_files(folder, files | figure_files(figures))


def figure_files(figures: Mapping[str, Figure]) -> dict[str, bytes]:
    """Each figure as a PNG and a PDF, by file name."""
    files = {}
    for name, figure in figures.items():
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
    fewer = " (fewer if a class has fewer labels)" if budget.scoring.unit is Unit.PERCENT else ""
    tuning = (
        f"Tuning: up to {budget.n_iter} candidates per method, scored by "
        f"{title(budget.scoring.name)} on the same {budget.cv} folds of the labelled "
        f"training rows{fewer}."
    )
    if budget.n_iter == 0:
        tuning = "No tuning: each method keeps the parameters that it was given."
    return [tuning, CALIBRATION_NOTE] if budget.calibrate else [tuning]
