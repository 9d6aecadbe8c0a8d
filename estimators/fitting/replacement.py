"""Give a formulation's `replace_rows` the rows that a fit may use, and check what it returns."""

from dataclasses import replace

import numpy as np

from ...language.formulation import Formulation, TrainingRows
from .inputs import TrainingSet, training_set
from .tasks import Labels, RegressionTask


def replaced_rows(formulation: Formulation, data: TrainingSet, rows: np.ndarray) -> TrainingSet:
    """The training set that the formulation makes of these rows."""
    labels, where = data.labels, f"{type(formulation).__name__}.replace_rows"
    y = np.where(labels.known, labels.codes if labels.targets is None else labels.targets, np.nan)
    weights = np.broadcast_to(1.0 if data.sample_weight is None else data.sample_weight, y.shape)
    views, row_data = data.taken(rows)
    new = formulation.replace_rows(TrainingRows(views, y[rows], weights[rows], row_data))
    if not isinstance(new, TrainingRows):
        raise TypeError(f"{where} must return TrainingRows(views, y, weights, row_data).")
    codes = np.arange(len(labels.classes))
    for label in labels.classes[~np.isin(codes, new.y)].tolist():
        raise ValueError(f"{where} left the class {label!r} without rows, in {formulation!r}.")
    try:
        # Whatever the task, y holds numbers here, with NaN for an unlabelled row.
        found = training_set(RegressionTask(), new.views, new.y, None, new.weights, new.row_data)
    except ValueError as error:
        raise ValueError(f"In the rows that {where} returned: {error}") from None
    if [X.shape[1] for X in found.views] != [X.shape[1] for X in views]:
        raise ValueError(f"{where} must keep the views and their columns, which new rows have too.")
    if labels.targets is None:
        known, y = found.labels.known, np.asarray(new.y, dtype=float).ravel()
        if not np.isin(y[known], codes if codes.size else 0).all():
            raise ValueError(f"{where} returned a label that is not in rows.y.")
        found = replace(found, labels=Labels(labels.classes, np.where(known, y, -1).astype(int)))
    return replace(found, layout=data.layout, categories=data.categories)
