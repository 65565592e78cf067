"""Walks over graphs. None recurses on the depth of a graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from loco.ir.node import Node, Value

if TYPE_CHECKING:
    from loco.ir.graph import Graph


def postorder(roots: Iterable[Node | Value]) -> list[Node]:
    """The roots and all that they depend on, depth first, each node after its operands."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending = [(root if isinstance(root, Node) else root.node, False) for root in roots][::-1]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            pending += [(value.node, False) for value in reversed(node.operands)]
    return order


def walk(graph: Graph) -> Iterator[Node]:
    """Every node of a graph, each followed by the nodes of its regions."""
    for node in graph.nodes:
        yield node
        if node.schema.region_names:
            for region in node.regions:
                yield from walk(region)


def has_effects(node: Node) -> bool:
    """Whether the node, or any node in its regions, reads or writes state."""
    if node.has_effects or not node.schema.region_names:
        return node.has_effects
    return any(inner.has_effects for region in node.regions for inner in walk(region))


def active_nodes(graph: Graph) -> list[Node]:
    """The nodes that an output or an effect depends on, in the graph's order."""
    active = set(postorder([*graph.outputs, *filter(has_effects, graph.nodes)]))
    return [node for node in graph.nodes if node in active]


def enclosing_graphs(graph: Graph) -> Iterator[Graph]:
    """The graph, then each graph that holds it as a region."""
    current: Graph | None = graph
    while current is not None:
        yield current
        current = current.owner.graph if current.owner else None


def nesting(graph: Graph) -> int:
    """How deep regions nest inside a graph."""
    owners = [node for node in graph.nodes if node.schema.region_names]
    return max((1 + nesting(region) for node in owners for region in node.regions), default=0)
