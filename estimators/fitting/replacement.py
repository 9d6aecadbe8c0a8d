"""Give a formulation's `replace_rows` the rows that a fit may use, and check what it returns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...language.formulation import Formulation, TrainingRows
from .inputs import TrainingSet, training_set
from .tasks import Labels, RegressionTask


def replaced_rows(formulation: Formulation, data: TrainingSet, rows: np.ndarray) -> TrainingSet:
    """The training set that the formulation makes of these rows."""
    labels, where = data.labels, f"{type(formulation).__name__}.replace_rows"
    y = np.where(labels.known, labels.values, np.nan)
    weights = np.broadcast_to(1.0 if data.sample_weight is None else data.sample_weight, y.shape)
    views, row_data = data.taken(rows)
    new = formulation.replace_rows(TrainingRows(views, y[rows], weights[rows], row_data))
    if not isinstance(new, TrainingRows):
        raise TypeError(f"{where} must return TrainingRows(views, y, weights, row_data).")
    codes, returned = np.arange(len(labels.classes)), pd.Series(np.ravel(new.y))
    if labels.targets is None and not returned.dropna().isin([0, *codes]).all():
        raise ValueError(f"{where} must code the labels as rows.y does: 0, 1 and so on, or NaN.")
    lost = labels.classes[~np.isin(codes, returned)].tolist()
    if lost:
        raise ValueError(f"{where} left the class {lost[0]!r} without rows, in {formulation!r}.")
    try:
        # Whatever the task, y holds numbers here, with NaN for an unlabelled row.
        found = training_set(RegressionTask(), new.views, new.y, None, new.weights, new.row_data)
    except ValueError as error:
        raise ValueError(f"In the rows that {where} returned: {error}") from None
    if [X.shape[1] for X in found.views] != [X.shape[1] for X in views]:
        raise ValueError(f"{where} must keep the views and their columns, which new rows have too.")
    if labels.targets is None:
        coded = returned.astype(float).fillna(-1).to_numpy(int)
        found = replace(found, labels=Labels(labels.classes, coded))
    return replace(found, layout=data.layout, categories=data.categories)
