"""The names of a majoriser's constants, and the notes that explain them."""

import cvxpy as cp

from ..analysis.trees import (
    before_broadcast,
    is_named,
    nodes,
    roots,
)
from .printing.derivation import Derivation
from .printing.formulas import Formula
from .printing.kernels import KernelDerivation
from .printing.layout import symbols_in
from .printing.names import Names
from .printing.statements import as_lines

NOTES = {
    "g": " holds the slopes of a concave term at the last round's solution.",
    "G": " is the Jacobian of a concave term at the last round's solution.",
    "h": " makes a tangent touch its term at the last round's solution.",
    # The constants that replace a smooth loss, entry by entry.
    "z": " is the argument t of the smooth loss g(t) at the last round's solution.",
    "p": " is g'(z), less the jumps at the convex kinks below z, for a smooth loss g with the "
    "argument z at the last round's solution.",
    "q": " is max(g''(z), m) / 2. Here m is a hundredth of |g'(z)| / (1 + |z|), or 0 where the "
    "linear term and the hinges already have a minimum. Entries under 1e-9 of the largest are 0.",
    "j": " is the jump of g' at a convex kink.",
    "k": " is the argument at which g has a convex kink.",
}
ACTIVE = " is the active piece at the last round's solution, and 0 elsewhere."


def name_constants(
    convex: cp.Problem, problem: cp.Problem, names: Names
) -> tuple[str, list[cp.Constant]]:
    """Give the majoriser's constants names that the user has not taken.

    Return the heading of the convex problem, and the masks, which pick the active pieces.
    """
    title, masks, users = "Majoriser", [], set(nodes(roots(problem)))
    for constant in [x for x in convex.constants() if x not in users and is_named(x)]:
        letter = constant.name()[0]
        if letter == "m" or letter in NOTES:
            constant._name = names.own(constant.name(), "majoriser")
        if letter == "m":
            masks.append(constant)
        elif letter in NOTES:
            names.note(constant.name(), NOTES[letter])
        if letter == "p":  # the quadratic model of a smooth loss need not lie above it
            title = "One round"
    return title, masks


def explain_masks(
    masks: list[cp.Constant], convex: cp.Problem, problem: cp.Problem, derivation: Derivation
) -> None:
    """Say which piece each mask picks, and what a division by its zeros means."""
    names = derivation.names
    products = [node for node in nodes(roots(convex)) if isinstance(node, cp.multiply)]
    pieces = {before_broadcast(each.args[0]): before_broadcast(each.args[1]) for each in products}
    for mask in masks:
        piece = pieces[mask]
        if isinstance(derivation, KernelDerivation):  # the piece's formula is in the features
            names.note(mask.name(), f" is 1 where {_place(piece, problem)}{ACTIVE}")
        else:
            names.note(mask.name(), " is 1 where ", derivation.writer.translate(piece), ACTIVE)
    for multipliers, conjugate in zip(derivation.multipliers, derivation.conjugates):
        shown = symbols_in(as_lines([conjugate]))
        divisors = [Formula.named(mask.name()) for mask in masks if mask.name() in shown]
        for a in multipliers if divisors else ():
            derivation.writer.zero_weights(a, divisors)


def _place(piece: cp.Expression, problem: cp.Problem) -> str:
    """The piece's position in words, or a general phrase if it is not a node of the primal."""
    places = {
        f"argument {k} of its {type(node).__name__}"
        for node in nodes(roots(problem))
        if isinstance(node, cp.minimum | cp.maximum)
        for k, argument in enumerate(node.args, 1)
        if before_broadcast(argument) is piece
    }
    return places.pop() if len(places) == 1 else "the term that it weighs"
