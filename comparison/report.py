"""The files that every experiment leaves in its folder."""

import json
import platform
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ..estimators.tuning.fingerprint import versions
from .figures import save_figure
from .methods import Method
from .protocol import plain
from .tuning import Budget
from .typeset import Table, as_latex, as_markdown, write_csv


def write_report(
    folder: Path,
    *,
    runs: pd.DataFrame,
    tables: Sequence[Table],
    notes: Sequence[str],
    figure: Figure,
    settings: dict[str, Any],
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(runs, folder / "runs.csv")
    machine = {"python": platform.python_version(), "platform": platform.platform()}
    record = {**settings, "versions": {**machine, **versions()}}
    texts = {
        "table.md": as_markdown(tables, notes),
        "table.tex": as_latex(tables),
        "settings.json": json.dumps(record, indent=2, default=plain) + "\n",
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    save_figure(figure, folder)


def describe(methods: Sequence[Method], budget: Budget) -> dict[str, Any]:
    """The part of the settings that says what was tuned, and over what."""
    described = {
        method.name: {
            "model": " ".join(repr(method.model).split()),
            "grid": "default" if method.grid is None else method.grid,
        }
        for method in methods
    }
    return {**asdict(budget), "methods": described}


def budget_note(budget: Budget) -> str:
    return (
        f"Tuning: up to {budget.n_iter} candidates a method, scored by "
        f"{budget.scoring.replace('_', ' ')} on the same {budget.cv} folds of the labelled "
        "training rows (fewer if a class has fewer labels)."
    )
