"""Finished runs on disk, one small file each, named by the fingerprint of what produced them."""

import json
from pathlib import Path
from typing import Any

from ..atomic import replacing


def recall(folder: Path | None, key: str) -> dict[str, Any] | None:
    """The saved run, or None if there is none or its file is damaged."""
    if folder is None:
        return None
    try:
        saved = json.loads((folder / f"{key}.json").read_text(encoding="utf-8"))
        return saved["run"] if saved["key"] == key else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remember(folder: Path | None, key: str, run: dict[str, Any]) -> None:
    if folder is None:
        return
    with replacing(folder / f"{key}.json") as draft:
        draft.write_text(json.dumps({"key": key, "run": run}), encoding="utf-8")
