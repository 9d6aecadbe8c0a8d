import numpy as np
import pandas as pd

from twinview.data import load_ionosphere
from twinview.experiments import multiple_kernels as kernel_tables


def test_the_bank_has_the_published_number_of_kernels():
    (X,), _ = load_ionosphere()
    assert len(kernel_tables.BANK.expand([X[:9, np.ptp(X, axis=0) > 0]])) == 442


def test_the_validation_rows_choose_and_not_the_test_rows():
    scores = {"choice": list("aabb"), "validation": [90, 80, 70, 95], "accuracy": [60, 62, 99, 99]}
    runs = pd.DataFrame(scores).assign(task="Even against odd", method="p = 1", gap=0.0)
    (line,) = kernel_tables.digit_table(runs).cells.to_dict("records")
    assert (line["Choice"], line["Accuracy"]) == ("a", "61.00 ± 1.41")
