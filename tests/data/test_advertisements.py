import hashlib
import io
import os
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from twinview.data import builtin, load_advertisements

# Each feature holds its own column number, so a view shows which columns it took.
FEATURES = ",".join(map(str, range(4, 1558)))
SAMPLE = f" 125, 125,   1.0,1,{FEATURES},ad.\n   ?,   ?,     ?,?,{FEATURES},nonad.\n".encode()


def zipped(name, contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("ad.names", "")
        archive.writestr(name, contents)
    return buffer.getvalue()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The file that a local server offers in place of the real archive."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(builtin, "URL", f"http://127.0.0.1:{server.server_port}/served.zip")
    monkeypatch.setattr(builtin, "SHA256", hashlib.sha256(SAMPLE).hexdigest())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("TWINVIEW_DATA", raising=False)
    yield tmp_path / "served.zip"
    server.shutdown()
    server.server_close()


def test_the_archive_is_downloaded_once(site, tmp_path):
    site.write_bytes(zipped("ad.data", SAMPLE))
    load_advertisements()
    site.unlink()
    (image, links), y = load_advertisements()
    assert image[0].tolist() == [*range(4, 461), *range(1428, 1558)]
    assert links[1].tolist() == list(range(461, 1428))
    assert y.tolist() == [1, -1]
    assert os.listdir(tmp_path / "cache" / "twinview") == ["internet+advertisements.zip"]


@pytest.mark.parametrize("served", [zipped("ad.data", SAMPLE[:-9]), b"<html>Sign in</html>"])
def test_a_wrong_download_is_refused_and_not_cached(site, tmp_path, served):
    site.write_bytes(served)
    with pytest.raises(OSError, match="checksum"):
        load_advertisements()
    assert not (tmp_path / "cache").exists()


def test_a_failed_download_says_which_file_to_put_where(site, tmp_path):
    with pytest.raises(OSError, match="TWINVIEW_DATA") as error:
        load_advertisements()
    assert str(tmp_path / "cache" / "twinview" / "internet+advertisements.zip") in str(error.value)


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("ad.data", SAMPLE),
        ("ad-dataset.zip", zipped("ad-dataset/ad.data", SAMPLE)),
        ("internet+advertisements.zip", zipped("ad-dataset.zip", zipped("ad.data", SAMPLE))),
    ],
    ids=["bare", "in a folder", "nested"],
)
def test_the_chosen_folder_may_hold_any_form(site, tmp_path, monkeypatch, name, contents):
    (tmp_path / name).write_bytes(contents)
    monkeypatch.setenv("TWINVIEW_DATA", str(tmp_path))
    assert load_advertisements()[1].tolist() == [1, -1]


def test_choosing_a_folder_turns_the_download_off(site, tmp_path, monkeypatch):
    site.write_bytes(zipped("ad.data", SAMPLE))
    monkeypatch.setenv("TWINVIEW_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="holds none of ad.data"):
        load_advertisements()


def test_a_damaged_local_file_is_named(site, tmp_path, monkeypatch):
    (tmp_path / "ad-dataset.zip").write_bytes(zipped("ad.data", SAMPLE)[:-40])
    monkeypatch.setenv("TWINVIEW_DATA", str(tmp_path))
    with pytest.raises(OSError, match="ad-dataset.zip is damaged"):
        load_advertisements()


def test_the_real_data_has_the_published_sizes():
    folder = os.environ.get("TWINVIEW_DATA")
    if not folder or not any((Path(folder) / name).exists() for name in builtin.FILE_NAMES):
        pytest.skip("TWINVIEW_DATA does not hold the advertisements")
    views, y = load_advertisements()
    assert [view.shape for view in views] == [(3279, 587), (3279, 967)]
    assert all(((view == 0) | (view == 1)).all() for view in views)
    assert (y == 1).sum() == 459
