"""A v5 file stores a table, string or categorical array as a handle of six numbers."""

import io
import struct

import numpy as np
import pytest
from scipy.io import savemat

from twinview.data import read

X = np.arange(18.0).reshape(6, 3)


def element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def matlab_object(name, kind):
    """SciPy cannot write one: flags of class 17, three strings, and the handle as a matrix."""
    handle = io.BytesIO()
    savemat(handle, {"h": np.uint32([[3707764736, 2, 1, 1, 1, 1]]).T})
    strings = b"".join(element(1, text.encode()) for text in (name, "MCOS", kind))
    return element(14, element(6, struct.pack("<II", 17, 0)) + strings + handle.getvalue()[128:])


@pytest.fixture
def with_object(tmp_path):
    def save(name, kind, **variables):
        savemat(tmp_path / "a.mat", variables)
        with open(tmp_path / "a.mat", "ab") as file:
            file.write(matlab_object(name, kind))
        return tmp_path / "a.mat"

    return save


@pytest.mark.parametrize(
    ("name", "kind", "others"),
    [("data", "table", {}), ("y", "categorical", {"X": X}), ("y", "string", {"X": X})],
)
def test_an_object_is_refused_by_its_name_and_type(with_object, name, kind, others):
    with pytest.raises(ValueError, match=rf"{name} \(MATLAB {kind}.*, which is not read"):
        read(with_object(name, kind, **others))


def test_an_unrelated_object_does_no_harm(with_object):
    (view,), y = read(with_object("created", "datetime", X=X, y=np.arange(6) % 2))
    assert (view.tolist(), y.tolist()) == (X.tolist(), [0, 1] * 3)
