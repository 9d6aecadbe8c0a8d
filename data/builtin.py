"""The data sets that ship with the package; bundled/CREDITS.txt names their authors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

BUNDLED = Path(__file__).parent / "bundled"
DIGIT_VIEWS = ("fou", "fac", "kar", "pix", "zer", "mor")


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
