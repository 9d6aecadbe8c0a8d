"""Put a report's files into a folder without losing anything that is there."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from ...atomic import replacing
from ...errors import warn

# The digests of the files that reports have written here. Any other file is the user's.
_RECORD = ".twinview-report.json"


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
