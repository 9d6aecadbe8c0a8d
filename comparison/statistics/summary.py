"""From one line per run to means, and to the cautions that go with them."""

import json
from typing import Any

import numpy as np
import pandas as pd


def by_setting(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs, with each point of a learning curve named as a task of its own."""
    names = [", ".join(filter(None, pair)) for pair in zip(runs["task"], runs["setting"])]
    return runs.assign(task=names, setting="")


def aggregate(runs: pd.DataFrame, column: str, how: Any = "mean") -> pd.DataFrame:
    """Methods down and tasks across, in the order of the runs."""
    values = runs.groupby(["method", "task"])[column].agg(how).unstack()
    return values.loc[runs["method"].unique(), runs["task"].unique()]


def failures(runs: pd.DataFrame) -> pd.DataFrame:
    return aggregate(runs.assign(failed=runs["error"] != ""), "failed", "sum")


def mean_scores(runs: pd.DataFrame, score: str) -> pd.DataFrame:
    """NaN where a run failed, since a mean over fewer splits is not comparable."""
    return aggregate(runs, score).where(failures(runs) == 0)


def usual_params(runs: pd.DataFrame) -> pd.DataFrame:
    """The parameters that were chosen most often, as text. The earliest split breaks a tie."""

    def most_often(texts: pd.Series) -> str:
        chosen = json.loads(max(texts, key=list(texts).count))
        return ", ".join(f"{k.rpartition('__')[2]}={_short(v)}" for k, v in chosen.items())

    return aggregate(runs, "params", most_often)


def local_methods(runs: pd.DataFrame) -> list[str]:
    """The methods whose certificates show only a local optimum."""
    return list(runs.loc[runs["local"].eq(True), "method"].unique()) if "local" in runs else []


def has_trouble(runs: pd.DataFrame) -> bool:
    """Whether any run failed or is not certified."""
    return bool(runs["certified"].eq(False).any() or runs["error"].ne("").any())


def cautions(runs: pd.DataFrame) -> list[str]:
    """What a reader must know before trusting the table."""
    notes = []
    for method, part in runs.groupby("method", sort=False):
        uncertified = part["certified"].eq(False).sum()
        warned = part.loc[part["warning"] != "", "warning"]
        errors = part.loc[part["error"] != "", "error"]
        if uncertified:
            notes.append(f"{method}: {uncertified} of {len(part)} fits are NOT certified.")
        if len(warned):
            notes.append(f"{method}: {len(warned)} of {len(part)} runs warned: {warned.iloc[0]}")
        if len(errors):
            notes.append(
                f"{method}: {len(errors)} of {len(part)} runs FAILED, and it ranks last on "
                f"those tasks: {errors.iloc[0]}"
            )
    local = local_methods(runs)
    if local:
        notes.append(
            f"The gap is local for {', '.join(local)}: it is that of the last convex problem, and "
            "a better optimum may exist."
        )
    untuned = runs.loc[(runs["candidates"] == 0) & (runs["error"] == ""), "method"].unique()
    if len(untuned):
        notes.append(
            "Fitted as given, for want of a grid, of candidates or of two labels per class: "
            f"{', '.join(untuned)}."
        )
    return notes


def _short(value: object) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(_short, value))})"
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
