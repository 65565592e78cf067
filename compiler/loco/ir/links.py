"""The use-list of a graph."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from loco.ir.node import Node

if TYPE_CHECKING:
    from loco.ir.dag import BareDag


class Links:
    """A networkx DAG with an edge from each node to each of its users.

    Nodes may be queued instead of linked, since reading a file and inferring it once never asks
    for a user.
    """

    def __init__(self) -> None:
        self._dag: BareDag | None = None
        self.queued: list[Node] = []

    @property
    def dag(self) -> BareDag:
        """The DAG, with every queued node linked."""
        if self._dag is None:
            from loco.ir.dag import BareDag  # loading networkx takes longer than most inference

            self._dag = BareDag()
        if self.queued:
            nodes, self.queued = self.queued, []
            self._dag.add_nodes_from(nodes)
            self._dag.add_edges_from([(v.node, node) for node in nodes for v in node.operands])
        return self._dag

    def link(self, node: Node) -> None:
        """Enter a node, with an edge from each of its operands."""
        dag = self.dag
        if not node.operands:
            dag.add_node(node)
        for value in node.operands:
            dag.add_edge(value.node, node)

    def unlink(self, node: Node, sources: Iterable[Node]) -> None:
        """Drop the edges from `sources` to a node."""
        self.dag.remove_edges_from([(source, node) for source in sources])
