"""Each hint of a reader's error leads to the reading that it describes, in Python and as flags."""

import shlex
from math import nan

import numpy as np
import pytest
from scipy.io import savemat

from twinview.cli import main
from twinview.cli.arguments import parser
from twinview.cli.files import read_files
from twinview.data import read

A = [[1, 2], [3, 4]]
LOTS = "lot,a,y\n" + "".join(f"k{k},0.5,1\n" for k in range(10))
MULAN = "".join(f"@attribute {name} numeric\n" for name in ("a", "Target", "Target_2", "Target_3"))

# A file's contents, and for each hint in turn the features and the labels that it must give.
CASES = {
    "8-bit text": ("a,y\n1,café\n".encode("cp1252"), [([[1]], ["café"])]),
    "decimal commas or two columns": (
        "a\n1,5\n2,5\n",
        [([[1.5], [2.5]], None), ([[1, 5], [2, 5]], None)],
    ),
    "fraction or thousands": ("a;y\n1.830;2\n", [([[1.83]], [2]), ([[1830]], [2])]),
    "thousands among fractions": ("a;y\n1;54,5\n2;1.830\n", [([[1], [2]], [54.5, 1830])]),
    "names or data": ("0,1,2\n5,3,4\n", [([[5, 3, 4]], None), ([[0, 1, 2], [5, 3, 4]], None)]),
    "title without a header": ("Trial\n1,2\n3.5,4\n", [([[1, 2], [3.5, 4]], None)]),
    "column without values": ("a,notes,b,y\n1,,2,5\n3,,4,6\n", [(A, [5, 6])]),
    "column without a name": ("a,,b\n1,7,2\n3,7,4\n", [(A, None)]),
    "missing value": (
        "a,y\n1,5\n#NV,6\n3,7\n",
        [([[1], [3]], [5, 7]), ([[1], [nan], [3]], [5, 6, 7])],
    ),
    "ids": (
        "key_id,a\n7,1\n8,3\n",
        [([[1], [3]], None), ([[1], [3]], None), ([[7, 1], [8, 3]], None)],
    ),
    "repeated ids": ("key_id,a\n7,1\n7,3\n", [([[1], [3]], None), ([[7, 1], [7, 3]], None)]),
    "text": (
        "a,kind\n1,u\n3,u\n",
        [([[1], [3]], ["u", "u"]), ([[1, 1], [3, 1]], None), ([[1], [3]], None)],
    ),
    "text named by digits": (
        "7,a,label\nu,1,5\nu,3,6\n",
        [([[1, 1], [1, 3]], [5, 6]), ([[1], [3]], [5, 6])],
    ),
    "text that hardly repeats": (
        LOTS,
        [([[0.5]] * 10, [1] * 10)] * 2 + [(np.c_[np.eye(10), [0.5] * 10], [1] * 10)],
    ),
    "text among numbers": ("doors,y\n2,5\n5more,6\n", [([[1, 0], [0, 1]], [5, 6])]),
    "two label columns": ("a,class,label\n1,2,3\n", [([[1]], [2]), ([[1]], [3])]),
    "further targets": (MULAN + "@data\n1,2,3,4\n", [([[1]], [2]), ([[1, 3, 4]], [2])]),
    "numbered targets": (
        "@attribute X1 real\n@attribute Y1 {0,1}\n@attribute Y2 {0,1}\n@data\n5,0,1\n",
        [([[5]], [1]), ([[5, 0]], [1])],
    ),
    "last attribute": (
        "@attribute a real\n@attribute s string\n@data\n1,u\n",
        [([[1]], ["u"]), ([[1, 1]], None)],
    ),
    "coordinate": ("y,z\n0.5,1\n", [([[1]], [0.5]), ([[0.5, 1]], None)]),
    "class or missing": (
        "a,y\n1,NA\n3,u\n",
        [([[1], [3]], [None, "u"]), ([[1], [3]], ["NA", "u"])],
    ),
    "two label variables": (
        {"X": np.eye(2), "gt": [5, 6], "y": [7, 8]},
        [(np.eye(2), y) for y in ([5, 6], [7, 8], None)],
    ),
    "orientation": ({"X": A}, [([[1], [3]], [2, 4]), (A, None), (np.transpose(A), None)]),
}


def following(path, keywords):
    """The reading, after the first hint of any further error."""
    try:
        return read(path, **keywords)
    except ValueError as error:
        further = error.hints[0].keywords
        assert not further.items() <= keywords.items()
        return following(path, keywords | further)


def following_flags(words):
    options = parser().parse_args(words)
    try:
        data = read_files(options, "classification")
    except ValueError as error:
        vars(options).update(error.hints[0].keywords)
        data = read_files(options, "classification")
    return data.views, data.y


@pytest.mark.parametrize("case", CASES)
def test_each_hint_leads_to_its_reading(case, tmp_path, capsys):
    contents, readings = CASES[case]
    path = tmp_path / ("t.mat" if isinstance(contents, dict) else "t.txt")
    if isinstance(contents, dict):
        savemat(path, contents)
    else:
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    with pytest.raises(ValueError) as error:
        read(path)
    command = ["fit", "SVM", str(path)]
    assert main(command) == 2
    flags = capsys.readouterr().err.partition("On the command line")[2].partition(": ")[2]
    for hint, words, (X, y) in zip(error.value.hints, flags.split("; or "), readings, strict=True):
        by_flags = following_flags(command + shlex.split(words))
        for (view,), labels in following(path, hint.keywords), by_flags:
            np.testing.assert_array_equal(view, X, err_msg=words)
            assert (None if labels is None else labels.tolist()) == y, words
