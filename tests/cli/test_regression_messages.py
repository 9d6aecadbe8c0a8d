"""What the command says about a regression's columns and score."""

import numpy as np
import pandas as pd
import pytest

from twinview import EpsilonSVR, Regressor, save
from twinview.cli import main

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", "b", "price"])
TABLE["price"] += TABLE["a"]


@pytest.mark.filterwarnings("always::twinview.TwinviewWarning")
@pytest.mark.parametrize("named", [False, True])
def test_predict_warns_if_columns_are_taken_by_position(named, tmp_path, capsys):
    X, model, new = TABLE[["a", "b"]], tmp_path / "m.npz", tmp_path / "new.csv"
    save(Regressor(EpsilonSVR()).fit(X if named else X.to_numpy(), TABLE["price"]), model)
    X[["b", "a"]].to_csv(new, index=False)
    assert main(["predict", str(model), str(new)]) == 0
    assert ("taken by position" in capsys.readouterr().err) != named


def test_fit_names_the_target_that_it_chose(tmp_path, capsys):
    TABLE[["b", "a", "price"]].set_axis(["X", "Y", "area"], axis=1).to_csv(
        tmp_path / "fires.csv", index=False
    )
    for flags, target in ([], "Y"), (["--label", "area"], "area"):
        assert main(["fit", "EpsilonSVR", str(tmp_path / "fires.csv"), *flags]) == 0
        assert f"features by view: 2; target: {target!r}" in capsys.readouterr().out


def test_fit_prints_the_error_with_its_name_and_without_a_minus(tmp_path, capsys):
    TABLE.to_csv(path := tmp_path / "train.csv", index=False)
    main(["fit", "EpsilonSVR", str(path), "--label", "price", "--search", "--n-iter=1", "--jobs=1"])
    words, _, number = capsys.readouterr().out.splitlines()[0].partition(": ")
    assert words == "Cross-validated rmse" and float(number) > 0
