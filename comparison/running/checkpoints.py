"""Finished runs on disk, one small file each, named by the key of what produced them."""

import json
from pathlib import Path
from typing import Any

from ...atomic import replacing


def recall(folder: Path | None, key: str) -> list[dict[str, Any]]:
    """The saved records of a run. There are none if its file is missing or damaged."""
    if folder is None:
        return []
    try:
        saved = json.loads((folder / f"{key}.json").read_text(encoding="utf-8"))
        return saved["records"] if saved["key"] == key else []
    except (OSError, ValueError, KeyError, TypeError):
        return []


def remember(folder: Path | None, key: str, records: list[dict[str, Any]]) -> None:
    if folder is None:
        return
    with replacing(folder / f"{key}.json") as draft:
        draft.write_text(json.dumps({"key": key, "records": records}), encoding="utf-8")
