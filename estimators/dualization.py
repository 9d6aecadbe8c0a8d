"""`dualize`: the dual of a cvxpy problem, of a formulation, or of an estimator on its data."""

from typing import Any, Literal

import cvxpy as cp
from numpy.typing import ArrayLike

from ..derivation.dualize import Dualization, dual_of
from ..derivation.printing.notation import Symbols
from ..language.formulation import Formulation
from .estimator import Estimator, estimator_for
from .fitting.inputs import RowData
from .verification import partitions


def dualize(
    model: cp.Problem | Formulation | Estimator | None = None,
    X: Any = None,
    y: ArrayLike | None = None,
    row_data: RowData | None = None,
    *,
    n_views: int | Literal["any"] | None = None,
    steps: bool = False,
    kernel: bool = False,
    plane: Literal[1, 2, "both"] = 1,
    symbols: Symbols | None = None,
    minimise: bool = False,
    stacked: bool = False,
    problem: cp.Problem | Formulation | None = None,
) -> Dualization:
    """Derive the dual of a convex problem as a paper prints it, with a way back to its variables.

    A formulation's primal is built on your data, or else on a small random data set. Its
    hyper-parameters are printed as symbols. A non-convex primal is replaced by its majoriser.

    Parameters
    ----------
    model : cvxpy.Problem, formulation or estimator
    X, y, row_data : optional
        As in the estimator's `fit`. The dual is then that of the problem that the fit solves.
    n_views : int or "any", optional
        Of a multi-view formulation without data; two by default. With "any", each term is printed
        once, in a sum over the views, their pairs, a bank's kernels or a joint model's classes.
    steps : bool
        Also print the primal with slacks, the Lagrangian, stationarity and complementary slackness.
    kernel : bool
        Print a formulation's problems and its decision function in terms of the kernel K.
    plane : {1, 2, "both"}
        Of a twin model. The second plane's own symbols have a tilde.
    symbols : dict, optional
        Names to print instead, such as `{"ridge": "c_3", "consensus": ("D", "H")}`. A pair gives
        one name per plane. Greek names and subscripts may be written as in LaTeX; any other
        LaTeX is printed as text.
    minimise : bool
        Print the dual as a minimisation, whose optimal value is minus the primal's.
    stacked : bool
        Also print the dual as a quadratic program in the stacked multipliers, with its matrix in
        blocks, and for a model of squares and equalities its linear system. With
        `n_views="any"` it is only for such a model.
    problem : optional
        Another name for `model`.

    Returns
    -------
    An object that prints the derivation, and gives it as `latex()`. Its `problem` is the dual in
    cvxpy, with the optimal value of its `primal`. Once that is solved, `multipliers` holds its
    variables by name, and `recover()` sets those of the primal. `matrices()` gives the arrays of
    the stacked form.

    Examples
    --------
    >>> from twinview import TSVM, dualize
    >>> dual = dualize(TSVM(), symbols={"ridge": "c_3"})
    >>> "S = A' A + c_3 I" in dual.text()
    True
    """
    model = problem if model is None else model
    partition = None
    if X is not None:
        if not isinstance(model, Formulation | Estimator):
            raise TypeError(f"X needs a formulation or an estimator, got {type(model).__name__}.")
        if n_views is not None:
            raise ValueError("n_views is for a dual without data. Here X gives the views.")
        (_, partition), *others = partitions(estimator_for(model)._plan(X, y, row_data))
        if others:
            raise ValueError(
                f"With these classes a fit has {len(others) + 1} separate problems. Pass the rows "
                "of two classes, or label one class against the rest."
            )
    elif y is not None or row_data is not None:
        raise ValueError("dualize was given y or row_data without X.")
    stated = model.formulation if isinstance(model, Estimator) else model
    if not isinstance(stated, Formulation | cp.Problem):
        raise TypeError(
            "dualize takes a cvxpy Problem or a formulation such as TSVM(), or an estimator, "
            f"got {stated!r}."
        )
    return dual_of(stated, partition, n_views, steps, kernel, plane, symbols, minimise, stacked)
