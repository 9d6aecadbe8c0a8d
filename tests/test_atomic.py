import pytest

from twinview.atomic import replacing


def test_a_saved_file_has_the_rights_of_one_written_in_its_place(tmp_path):
    (tmp_path / "plain").write_text("x")
    with replacing(tmp_path / "saved") as scratch:
        assert scratch.parent == tmp_path.resolve()  # on Windows, rights come from the folder
        scratch.write_text("x")
    assert (tmp_path / "saved").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_replaced_file_keeps_its_rights(tmp_path):
    path = tmp_path / "private"
    path.touch(mode=0o600)
    before = path.stat().st_mode
    with replacing(path) as scratch:
        scratch.write_text("new")
    assert (path.read_text(), path.stat().st_mode) == ("new", before)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "table"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
