import errno
import json
from pathlib import Path

import pytest

from twinview import TwinviewWarning
from twinview.comparison.report import write_files


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_report_replaces_the_previous_one_and_removes_its_outdated_files(tmp_path):
    write_files(tmp_path, {"table.tex": b"old", "cd_diagram.png": b"old"})
    write_files(tmp_path, {"table.tex": b"new"})
    assert [path.read_bytes() for path in tmp_path.glob("[a-z]*")] == [b"new"]


def test_a_full_disk_leaves_the_previous_report_whole(tmp_path, monkeypatch):
    write_files(tmp_path, {"runs.csv": b"old", "table.tex": b"old"})
    before, write_bytes = contents(tmp_path), Path.write_bytes

    def filling(path, content):
        write_bytes(path, content[:3])
        if len(content) > 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(OSError, match="No space"):
        write_files(tmp_path, {"runs.csv": b"new", "table.tex": b"too long"})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("edited", [False, True])
def test_the_users_own_or_edited_file_stays_where_it_is(tmp_path, edited):
    if edited:
        write_files(tmp_path, {"table.tex": b"first"})
    (tmp_path / "table.tex").write_bytes(b"mine")
    for content in (b"second", b"third"):
        with pytest.warns(TwinviewWarning, match="table-2.tex"):
            write_files(tmp_path, {"table.tex": content})
    found = {path.name: path.read_bytes() for path in tmp_path.glob("*.tex")}
    assert found == {"table.tex": b"mine", "table-2.tex": b"third"}


def test_a_report_without_a_record_counts_as_the_users_own(tmp_path):
    (tmp_path / "settings.json").write_text(json.dumps({"versions": {"twinview": "0.1.0"}}))
    (tmp_path / "table.tex").write_bytes(b"perhaps edited")
    before = contents(tmp_path)
    with pytest.warns(TwinviewWarning, match="-2"):
        write_files(tmp_path, {"table.tex": b"new", "settings.json": b"{}"})
    assert (tmp_path / "table-2.tex").read_bytes() == b"new"
    assert before.items() <= contents(tmp_path).items()
