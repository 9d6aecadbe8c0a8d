"""The papers' data sets. Two ship with the package, and bundled/CREDITS.txt names their authors."""

import hashlib
import io
import os
import zipfile
import zlib
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from ..atomic import replacing

BUNDLED = Path(__file__).parent / "bundled"
DIGIT_VIEWS = ("fou", "fac", "kar", "pix", "zer", "mor")

URL = "https://archive.ics.uci.edu/static/public/51/internet+advertisements.zip"
# The checksum is of the member, which stays the same when the archive is repacked.
SHA256 = "4841bab145e0b2df2bc17893ecd9d62f8fbeac2c389b41ca59d77da682c0c4eb"
MEMBER = "ad.data"
ARCHIVE = "internet+advertisements.zip"
FILE_NAMES = (MEMBER, ARCHIVE, "ad-dataset.zip")

# Columns 0 to 3 (the image's size and whether it is local) hold all the missing values.
VIEW_COLUMNS = (np.r_[4:461, 1428:1558], np.r_[461:1428])


def load_digits(views: Sequence[str] = ("fou", "kar")) -> tuple[list[np.ndarray], np.ndarray]:
    """Load 2000 handwritten digits, 200 per class and sorted by class.

    Parameters
    ----------
    views : list of str
        One or more of "fou" (76 Fourier coefficients), "fac" (216 profile correlations), "kar"
        (64 Karhunen-Loeve coefficients), "pix" (240 pixel averages), "zer" (47 Zernike moments)
        and "mor" (6 morphological features).

    Returns
    -------
    views : list of arrays
        One matrix per name.
    y : array
        The digits, 0 to 9.

    Examples
    --------
    >>> from twinview.data import load_digits
    >>> views, y = load_digits(["zer", "mor"])
    >>> [view.shape for view in views]
    [(2000, 47), (2000, 6)]
    """
    names = [views] if isinstance(views, str) else list(views)
    if not names or not set(names) <= set(DIGIT_VIEWS):
        raise ValueError(f"views must be one or more of {', '.join(DIGIT_VIEWS)}; got {views!r}.")
    matrices = [np.loadtxt(BUNDLED / f"digits-{name}.csv.xz", delimiter=",") for name in names]
    return matrices, np.repeat(np.arange(10), 200)


def load_ionosphere() -> tuple[list[np.ndarray], np.ndarray]:
    """Load 351 radar returns from the ionosphere.

    Returns
    -------
    views : list of arrays
        One matrix of 34 columns.
    y : array
        +1 for a good return and -1 for a bad one.

    Examples
    --------
    >>> from twinview.data import load_ionosphere
    >>> (X,), y = load_ionosphere()
    >>> X.shape, int((y == 1).sum())
    ((351, 34), 225)
    """
    cells = np.loadtxt(BUNDLED / "ionosphere.csv.xz", delimiter=",", dtype=str)
    return [cells[:, :-1].astype(float)], np.where(cells[:, -1] == "g", 1, -1)


# Internet Advertisements (N. Kushmerick, doi:10.24432/C5V011), downloaded on first use.


def load_advertisements() -> tuple[list[np.ndarray], np.ndarray]:
    """Load 3279 images from web pages, of which 459 are advertisements.

    If the environment variable TWINVIEW_DATA names a folder, the data is read from there and
    nothing is downloaded. Otherwise it is downloaded once, to ~/.cache/twinview.

    Returns
    -------
    views : list of arrays
        587 binary features of the image (its URL, alt text and caption), and 967 of the page's
        URL and the link's target.
    y : array
        +1 for an advertisement and -1 for any other image.

    Examples
    --------
    >>> from twinview.data import load_advertisements
    >>> (image, page), y = load_advertisements()  # doctest: +SKIP
    """
    lines = _contents().decode("ascii").splitlines()
    views = [np.loadtxt(lines, delimiter=",", usecols=list(columns)) for columns in VIEW_COLUMNS]
    return views, np.array([1 if line.endswith(",ad.") else -1 for line in lines])


def _contents() -> bytes:
    chosen = os.environ.get("TWINVIEW_DATA")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "twinview"
    folder = Path(chosen or cache).expanduser()
    for path in (folder / name for name in FILE_NAMES):
        if path.is_file():
            return _verified(path.read_bytes(), f"{path} is damaged. Replace it with {URL}")
    if chosen:
        raise FileNotFoundError(
            f"TWINVIEW_DATA is {folder}, which holds none of {', '.join(FILE_NAMES)}. Save {URL} "
            f"as {folder / ARCHIVE}, or unset TWINVIEW_DATA to have it downloaded."
        )
    return _download(folder)


def _download(folder: Path) -> bytes:
    advice = (
        f"Save {URL} as {folder / ARCHIVE}, or set TWINVIEW_DATA to a folder that holds "
        f"that archive or its {MEMBER}"
    )
    try:
        with urlopen(URL, timeout=30) as response:
            archive = response.read()
    except (OSError, HTTPException) as error:
        raise OSError(f"Could not download the advertisements ({error}). {advice}.") from error
    contents = _verified(archive, f"The download is not the expected file. {advice}")
    folder.mkdir(parents=True, exist_ok=True)
    # Parallel workers and interrupted runs must never see half a file.
    with replacing(folder / ARCHIVE) as scratch:
        scratch.write_bytes(archive)
    return contents


def _verified(file: bytes, complaint: str) -> bytes:
    """The contents of ad.data, given that file or an archive of it."""
    try:
        contents = _unpacked(file)
    except (zipfile.BadZipFile, zlib.error):
        contents = b""
    if hashlib.sha256(contents).hexdigest() != SHA256:
        raise OSError(f"{complaint} (expected {MEMBER} with SHA-256 checksum {SHA256}).")
    return contents


def _unpacked(file: bytes) -> bytes:
    if not zipfile.is_zipfile(io.BytesIO(file)):
        return file
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        names = [name for name in archive.namelist() if Path(name).name == MEMBER]
        names += [name for name in archive.namelist() if name.endswith(".zip")]
        return _unpacked(archive.read(names[0])) if names else b""
