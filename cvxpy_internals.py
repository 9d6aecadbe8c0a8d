"""Everything that twinview uses of cvxpy beyond its documented interface.

cvxpy may change any of this in a minor release, so pyproject.toml allows no newer one than was
tested. tests/test_cvxpy_internals.py checks each item. No other module imports from a submodule of
cvxpy. Besides the classes below, these are used:

Trees
    `args`, `copy`, `tree_copy` and `get_data` of a node; the last datum of an index is its key.
    `numeric` of an atom, which `language.dual.pnorm` also replaces. `is_atom_convex`,
    `is_atom_concave`, `is_incr` and `is_decr`. The class names of atoms, as keys of tables.
Settings of atoms
    `p` and `p_used` of a power, `p` and `axis` of a norm, `M` of `huber`, `k` of
    `sum_largest`, `f` of `perspective`, and the problem in `args` of `partial_optimize`.
Leaves
    `attributes`, `sparse_idx` and `save_value` of a variable. `language.matrices.Lazy` overrides
    `_shape`, `_value` and `_sparse` of a constant, and `_name` tells whether a constant is named.
    `verify` sets `_name` and `attributes` of the variables of a dual that it diagnoses.
Solving
    `get_problem_data` for Clarabel: `A`, `b`, `c`, `dims`, the order of the cones,
    `param_prob.var_id_to_col` and the `offset` of the objective. `solve_via_data` and `invert` of
    its chain, `Problem.unpack` and `settings.ERROR`.
"""

from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap, symmetric_wrap
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import PSD, Equality, Inequality, NonNeg, Zero
from cvxpy.reductions.dcp2cone.cone_matrix_stuffing import ConeDims
from cvxpy.transforms.indicator import indicator
from cvxpy.transforms.partial_optimize import PartialProblem
