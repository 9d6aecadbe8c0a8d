"""Data and formulations that the tests share."""

import inspect
import runpy
import sys
import types
from pathlib import Path

import numpy as np

from twinview import Classifier
from twinview.estimators.tuning.candidates import Ranges
from twinview.formulations import built_in
from twinview.language.formulation import task_of

ROOT = Path(__file__).parents[1]
ALL_MODELS = built_in()
BUILT_IN = {name: cls for name, cls in ALL_MODELS.items() if task_of(cls()) == "classification"}
# Their printed duals have a further step, which test_eliminated_weights.py evaluates.
WITH_KERNEL_WEIGHTS = ("SimpleMKL", "ElasticNetMKL", "EntropyMKL", "GroupMKL")


def blobs(seed=0, n=40, widths=(4, 3), classes=(-1, 1), hidden=0.3, shift=0.7):
    """Overlapping Gaussian classes, with NaN for the labels of the last rows."""
    rng = np.random.default_rng(seed)
    codes = np.arange(n) % len(classes)
    views = []
    for width in widths:
        centres = shift * rng.choice([-1, 1], (len(classes), width))
        centres[1] = -centres[0]
        views.append(rng.normal(size=(n, width)) + centres[codes])
    y = np.array(classes, dtype=float)[codes]
    y[n - round(hidden * n) :] = np.nan
    return views, y


def for_model(formulation, views):
    two_only = type(formulation).__name__ in ("SVMPlus", "PSVM2V")
    return views[: 2 if two_only else None] if formulation.multi_view else views[:1]


def fitted(formulation, views, y, **settings):
    return Classifier(formulation, **settings).fit(for_model(formulation, views), y)


def decisions(formulation, views, y, **settings):
    """The decision values of a fit, on rows that it has not seen."""
    model = fitted(formulation, views, y, **settings)
    return model.decision_function([X[:15] + 0.1 for X in for_model(formulation, views)])


def edited(cls, *replacements):
    """The class as it would be if its file were edited in place."""
    source = inspect.getsource(sys.modules[cls.__module__])
    for old, new in replacements:
        assert old in source, f"{cls.__name__} no longer holds {old!r}"
        source = source.replace(old, new)
    module = types.ModuleType(cls.__module__)
    exec(source, vars(module))
    return getattr(module, cls.__name__)


def example(file, name):
    return runpy.run_path(str(ROOT / "examples" / file))[name]


def default_grid(model, X, y):
    """The grid of `Search(model, "paper")`."""
    return Ranges(model, X, y).grid
