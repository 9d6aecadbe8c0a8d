"""Max-margin models written in cvxpy: derived duals, certified fits, fair comparisons."""

import lazy_loader

# `__init__.pyi` lists the public names. Each is imported on first use, so that `twinview --help`
# does not wait for cvxpy and scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
