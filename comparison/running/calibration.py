"""The same held-out sigmoid for every method."""

import numpy as np

from ...estimators.fitting.calibration import FOLDS, probabilities, sigmoids
from ...estimators.fitting.multiclass import winners
from .examples import Examples
from .methods import Method
from .outputs import Outputs
from .tuning import divided, inner_folds

CALIBRATED = ", calibrated"
CALIBRATION_NOTE = (
    'A row marked "calibrated" has the parameters of the row above it, and predicts through a '
    "sigmoid that is fitted on held-out training rows."
)


def calibrated(method: Method, plain: Outputs, train: Examples, test: Examples) -> Outputs:
    """The outputs of the tuned method after calibration, given those without it."""
    if method.is_twinview and train.groups is None:
        fitted = method.with_setting(calibrate=True).fit(train)
        return method.outputs(fitted, train, test)
    # Without groups, these are the folds of a Classifier with its default seed.
    folds = inner_folds(train, FOLDS, seed=0)
    if folds is None:
        raise ValueError("Calibration needs two labels per class.")
    held_out = [
        method.outputs(method.fit(inside), inside, outside)
        for inside, outside in divided(train, folds)
    ]
    values = np.concatenate([_confidence(outputs) for outputs in held_out])
    codes = np.concatenate([outputs.truth for outputs in held_out])
    slopes, offsets = sigmoids(values, codes, np.ones(len(codes)))
    logits = slopes * _confidence(plain) + offsets
    return Outputs(plain.classes, plain.truth, winners(logits), logits, probabilities(logits))


def _confidence(outputs: Outputs) -> np.ndarray:
    if outputs.confidence is None:
        raise ValueError("Calibration needs decision_function or predict_proba.")
    return outputs.confidence
