import h5py
import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import issparse


def save_v73(path, variables):
    """MATLAB's HDF5 layout: transposed arrays, cells as references, sparse matrices as groups."""

    def write(group, name, value):
        kind = "double"
        if issparse(value):
            node = group.create_group(name)
            node.update(data=value.data, ir=value.indices, jc=value.indptr)
            node.attrs["MATLAB_sparse"] = value.shape[0]
        elif isinstance(value, str):
            node = group.create_dataset(name, data=np.array([[ord(c)] for c in value], "uint16"))
            kind = "char"
        elif value.dtype.kind == "U":
            letters = value.view("uint32").reshape(*value.shape, -1).astype("uint16")
            node, kind = group.create_dataset(name, data=letters.T), "char"
        elif value.dtype == object:
            store = group.require_group("#refs#")
            refs = [write(store, f"{name}{i}", item).ref for i, item in enumerate(value.flat)]
            refs = np.reshape(np.array(refs, dtype=object), value.shape).T.tolist()
            node, kind = group.create_dataset(name, data=refs, dtype=h5py.ref_dtype), "cell"
        else:
            node = group.create_dataset(name, data=np.atleast_2d(value).T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(params=[savemat, save_v73], ids=["v5", "v7.3"])
def mat(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "file.mat", variables)
        return tmp_path / "file.mat"

    return save


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save
