"""Make a primal in squared distances to a centre c quadratic, by a change of variables.

A squared distance is k(x, x) - 2 x'c + |c|^2. The primal is first analysed with a variable in place
of |c|^2. With R2 = rho + |c|^2, that variable cancels wherever a distance is compared with R2. What
is left of it is a linear cost, and so a ridge on c. The primal need not be convex in c and R2.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

import cvxpy as cp
import numpy as np

from .affine import ONE, ZERO, Affine, Coefficient, Operation, Radius, Role, Unknown
from .blocks import Square, linear_cost, unknowns_of
from .constraints import declared
from .losses import Box
from .reader import Reader
from .structure import Structure, analyse, invariant_unknowns
from .trees import rewritten_problem

ROUNDING = 1e-13


def analyse_with_spheres(problem: cp.Problem, reader: Reader) -> Structure:
    """`analyse`, after the change of variables if that makes the primal's distances linear."""

    def unchanged(obstacle: str = "") -> Structure:
        return replace(analyse(problem, reader), obstacle=obstacle)

    if not reader.centres:
        return unchanged()
    stand_ins = {length: cp.Variable(name="|c|^2") for length in reader.centres.values()}
    flat = analyse(rewritten_problem(problem, stand_ins.get), reader)
    constraints = [*problem.constraints, *declared(problem.variables())]
    used = set(flat.problem.variables())
    centres = {
        reader.unknowns_of(stand_in)[0]: centre
        for centre, stand_in in zip(reader.centres, stand_ins.values())
        if stand_in in used
    }
    if flat.unsupported or len(flat.constraints) != len(constraints) or not centres:
        return unchanged()
    if not all(q in flat.unknowns and c.role is Role.NORMAL for q, c in centres.items()):
        return unchanged()
    shifts = _shifts(flat, list(centres))
    if shifts is None:
        return unchanged()
    nonnegative = shifts.keys() & {block.nonnegative for block in flat.blocks}
    flat = replace(flat, blocks=[each for each in flat.blocks if each.nonnegative not in shifts])
    if not all(_may_drop_sign(flat, x, list(centres), problem) for x in nonnegative):
        return unchanged(
            "The squared radius costs more than the losses of the rows outside the sphere, so "
            "only its lower limit of 0 holds it. Raise the weight of those losses."
        )
    ridges = []
    for q, centre in centres.items():
        through_radii = (
            shift[q] * linear_cost(flat.linear, x) for x, shift in shifts.items() if q in shift
        )
        weight = sum(through_radii, ZERO) + linear_cost(flat.linear, q)
        if weight.value < 0:
            return unchanged(
                "The squared distances that are subtracted outweigh the radius and those that are "
                "added, so the centre gains by moving away without limit. Lower their weight."
            )
        if weight.value > 0:
            ridges.append(Square(weight, Affine.of(centre), source=reader.centres[centre]))
    taken = {x.name() for x in problem.variables()}
    candidates = (f"rho_{k}" if k > 1 else "rho" for k in count(1))
    names = (name for name in candidates if name not in taken)
    radii = [
        Radius(
            x,
            reader.unknowns_of(cp.Variable(name=next(names)))[0],
            {centres[q]: factor for q, factor in shift.items()},
            x in nonnegative,
        )
        for x, shift in shifts.items()
    ]
    flat = replace(flat, problem=problem, constraints=constraints, squares=ridges + flat.squares)
    return _substituted(flat, radii, centres)


def _shifts(
    flat: Structure, lengths: list[Unknown]
) -> dict[Unknown, dict[Unknown, Coefficient]] | None:
    """How much of each |c|^2 to add to each scalar, so that it leaves all losses and squares."""
    scalars = [x for x in flat.unknowns if x.size == 1 and x.space is None]
    scalars = [x for x in scalars if x.variable is not None and x not in lengths]
    blocks = [block for block in flat.blocks if block.nonnegative not in scalars]
    arguments = [t for block in blocks for t in block.arguments]
    arguments += [square.argument for square in flat.squares]
    columns = [
        t.columns(lengths + scalars) for t in arguments if any(map(t.has, lengths + scalars))
    ]
    if not columns:
        return {}
    of_lengths, of_scalars = np.hsplit(np.vstack(columns), [len(lengths)])
    factors = np.linalg.lstsq(of_scalars, -of_lengths, rcond=None)[0]
    factors = np.where(np.abs(factors - factors.round()) < 1e-10, factors.round(), factors)
    sizes = np.abs(of_lengths) + np.abs(of_scalars) @ np.abs(factors)
    if np.any(np.abs(of_lengths + of_scalars @ factors) > ROUNDING * sizes):
        return None
    return {
        x: {
            q: ONE if s == 1 else Coefficient(s, Operation.UNNAMED)
            for q, s in zip(lengths, row)
            if s
        }
        for x, row in zip(scalars, factors)
        if row.any()
    }


def _may_drop_sign(flat: Structure, x: Unknown, lengths: list[Unknown], own: cp.Problem) -> bool:
    """Whether to solve without R2 >= 0, which is not convex in c and rho.

    The lower bound stays valid, and the constraint is checked at the solution. No distance is
    negative, so a loss on plain distances is linear in R2 below 0. If it does not fall with R2
    there, the constraint has no effect. A primal that is convex as written is changed only then.
    """
    is_linear = not any(square.argument.has(x) for square in flat.squares)
    cost = linear_cost(flat.linear, x).value
    rise = -cost
    for block in flat.blocks:
        if x not in unknowns_of(block):
            continue
        if not isinstance(block.loss, Box):
            return not own.is_dcp()
        (low, high, curvature, epsilon), t = block.loss.table, block.argument
        speed = -t.columns([x]).ravel()
        rise += np.where(speed > 0, high, np.where(speed < 0, low, 0)) @ speed
        is_plain = all(y is x or y in lengths or y.role is Role.NORMAL for y in t.unknowns)
        is_linear &= is_plain and not (_is_sum(t.offset) or curvature.any() or epsilon.any())
    if is_linear:
        return bool(rise >= -ROUNDING * abs(cost))
    return not own.is_dcp()


def _is_sum(offset: Coefficient) -> bool:
    """Whether anything was added to k(x, x)."""
    inner = [each for each in offset.args if isinstance(each, Coefficient)]
    return offset.op is Operation.ADD or any(map(_is_sum, inner))


def _substituted(
    flat: Structure, radii: list[Radius], centres: Mapping[Unknown, Unknown]
) -> Structure:
    """With rho in place of each R2, and without the variables that stood for |c|^2."""
    renamed = {radius.unknown: radius.rho for radius in radii}

    def changed(argument: Affine) -> Affine:
        kept = argument.without(*centres).parts
        parts = [part._replace(unknown=renamed.get(part.unknown, part.unknown)) for part in kept]
        return argument._replace(parts=tuple(parts))

    unknowns = [renamed.get(x, x) for x in flat.unknowns if x not in centres]
    slacks = [(slack, list(map(changed, pieces))) for slack, pieces in flat.slacks]
    found = flat.mapped(changed, unknowns=unknowns, slacks=slacks, radii=radii)
    return replace(found, invariant=invariant_unknowns(unknowns, found.terms))
