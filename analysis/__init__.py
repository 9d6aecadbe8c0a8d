"""Read a cvxpy problem as linear terms, squares and loss blocks, and evaluate it at a point.

Start at `structure.analyse`. It uses, from the top down:

    constraints   constraints as blocks, and explicit slack variables as the losses that they state
    terms         the objective's sum, split into terms that are recognised one by one
    conic         the fallback for a convex term that is not recognised
    epigraphs     a convex expression inside another term, as a maximum of affine pieces
    reader        an affine cvxpy expression as an `Affine`
    blocks        the three kinds of term; `losses` has each loss with its conjugate
    affine        coefficients, unknowns, points and affine expressions
    trees         functions on cvxpy's nodes as such

Before that, `loops` joins terms and constraints that were written one at a time. The other modules
work on the `Structure` that results. `evaluation` gives the value that a certificate reports, and
`reduction` the numbers of the dual. `spheres`, `kernel_weights`, `curves`, `slacks` and
`least_norm` each serve one kind of model.
"""
