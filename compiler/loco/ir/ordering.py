"""Keeps `Node.position` growing along every edge as a graph is edited."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from loco.errors import GraphError
from loco.ir.node import Node, Value, set_slot

by_position: Callable[[Node], float] = attrgetter("position")


def late_ancestors(values: Iterable[Value], users: Sequence[Node]) -> list[Node]:
    """The nodes that must move up so that `users` can read `values`, in order.

    Only the stretch between the two is searched, so a local edit costs local time.

    Raises:
        GraphError: If a value depends on one of the users.
    """
    limit = min(map(by_position, users))
    forbidden = set(users)
    late: dict[Node, None] = {}
    pending = [value.node for value in values]
    while pending:
        node = pending.pop()
        if node in forbidden:
            raise GraphError(f"this would close a cycle: {node} would depend on itself")
        if node.position >= limit and node not in late:
            late[node] = None
            pending += [operand.node for operand in node.operands]
    return sorted(late, key=by_position)


def move_before(nodes: Sequence[Node], limit: float) -> bool:
    """Give `nodes` positions just under `limit`. False if floats have no room left there."""
    earlier = [v.node.position for node in nodes for v in node.operands if v.node.position < limit]
    step = (limit - max([limit - 1, *earlier])) / (len(nodes) + 1)
    if step < (abs(limit) + 1) * 2.0**-48:
        return False
    for distance, node in enumerate(reversed(nodes), 1):
        set_slot(node, "position", limit - step * distance)
    return True
