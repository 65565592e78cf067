"""What a graph demands of a node before it changes anything."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from loco.errors import GraphError, LimitError
from loco.ir import traversal
from loco.ir.node import Node, Op, Value
from loco.ir.schema import Region

if TYPE_CHECKING:
    from loco.ir.graph import Graph

MAX_NESTING = 32


def check_new(node: Node) -> None:
    """Refuse anything but an op's instance that is in no graph yet."""
    schema = getattr(node, "schema", None)
    if schema is None or schema.cls is not type(node) or schema.is_family:
        name = type(node).__name__
        raise GraphError(f"{name} is not an op: make its class with @loco.op(dialect)")
    if node.graph is not None:
        raise GraphError(f"{node} is already in a graph")


def checked_operands(graph: Graph, node: Node, is_open: bool = False) -> tuple[Value, ...]:
    """The values in a node's fields, which must all be in the graph unless that is open."""
    try:
        operands = node.schema.operands(node)
    except TypeError:
        raise GraphError(f"{node} needs a sequence of values for its operands") from None
    for value in operands:
        is_member = isinstance(value, Op) and value.graph is graph
        if not is_member and not (is_open and isinstance(value, Value)):
            check_value(graph, value, node)
    return operands


def check_value(graph: Graph, value: object, role: Node | str) -> None:
    """Refuse anything but a value of the graph. `role` is its user, or else what to call it."""
    if isinstance(value, Value) and value.node.graph is graph:
        return
    what = f"an operand of {role}" if isinstance(role, Node) else role
    if isinstance(value, Value):
        where = "is in another graph" if value.node.graph else "was not added to the graph"
        raise GraphError(f"{what}, {value.node}, {where}")
    if isinstance(value, Node):
        raise GraphError(f"{what} is {value}, which is not a value: pick one of its `results`")
    raise GraphError(f"{what} must be a Value, not {type(value).__name__}")


def check_regions(graph: Graph, node: Node, kept: Sequence[Graph]) -> None:
    """Refuse regions that are shared, other than `kept`, or that would nest without end."""
    regions = node.regions
    if not regions:
        return
    enclosing = list(traversal.enclosing_graphs(graph))
    for region in regions:
        if not isinstance(region, Region):
            raise GraphError(f"a region of {node} must be a Graph, not {type(region).__name__}")
        if region in enclosing:
            raise GraphError(f"a region of {node} cannot be a graph that holds it")
        if (region.owner and region not in kept) or regions.count(region) > 1:
            raise GraphError(f"a region of {node} already has an owner; pass a clone")
        if len(enclosing) + traversal.nesting(region) > MAX_NESTING:
            raise LimitError(f"regions may nest {MAX_NESTING} deep")
