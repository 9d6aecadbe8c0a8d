"""Find a column that was broadcast against a vector, which turns n terms into n x n."""

import cvxpy as cp

from .trees import Node, before_broadcast, nodes, roots, with_constraints


def broadcast_warning(problem: cp.Problem) -> str | None:
    """A message about the first such node, if there is one."""
    for node in nodes(roots(problem), _inside):
        if len(node.args) < 2 or len(node.shape) != 2 or not 1 < node.shape[0] == node.shape[1]:
            continue
        n, originals = node.shape[0], list(map(before_broadcast, node.args))
        column = next((each for each in originals if each.shape == (n, 1)), None)
        leaves = [] if column is None else [*column.variables(), *column.constants()]
        # A column that was made from a vector, as in f[:, None] - f, is meant to broadcast.
        declared = [leaf for leaf in leaves if leaf.shape[1:] == (1,)]
        if declared and any(each.shape == (n,) for each in originals):
            names = ", ".join(x.name() for x in declared if isinstance(x, cp.Variable))
            return (
                f"{f'An expression in {names}' if names else 'A constant'} has the shape "
                f"({n}, 1) and meets a vector of shape ({n},), so cvxpy broadcasts both to "
                f"{n} x {n} entries. If one entry per row is meant, give it the shape ({n},)."
            )
    return None


def _inside(node: Node) -> list[Node]:
    found = with_constraints(node)
    return [found[0], *found[1]] if found else node.args
