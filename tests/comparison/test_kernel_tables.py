import numpy as np
import pandas as pd

from twinview.data import load_ionosphere
from twinview.experiments import multiple_kernels as kernel_tables


def test_the_bank_has_the_published_number_of_kernels():
    (X,), _ = load_ionosphere()
    assert len(kernel_tables.BANK.expand([X[:9, np.ptp(X, axis=0) > 0]])) == 442


def test_the_validation_rows_choose_and_not_the_test_rows():
    runs = pd.DataFrame(
        {
            "method": ["p = 1: a", "p = 1: a", "p = 1: b", "p = 1: b"] * 2,
            "setting": ["validation"] * 4 + ["test"] * 4,
            "accuracy": [90, 80, 70, 95, 60, 62, 99, 99],
            "repeat": [0, 1] * 4,
        }
    ).assign(task="Even against odd", error="")
    (line,) = kernel_tables.digit_table(runs).cells.to_numpy().tolist()
    assert line == ["p = 1", "61.00 ± 1.41", "97.90"]
