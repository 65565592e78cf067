"""The use-list of a graph."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import networkx as nx

from loco.ir.node import Node

if TYPE_CHECKING:
    Dag: TypeAlias = nx.DiGraph[Node]
else:
    Dag = nx.DiGraph


class _NoData(dict[str, Any]):
    """Shared by all nodes and edges, which saves two dicts a node."""

    def __setitem__(self, key: str, value: Any) -> None:
        raise nx.NetworkXError("graph.dag is read-only; use nx.DiGraph(graph.dag) for a copy")


_NO_DATA = _NoData()


class _BareDag(Dag):
    node_attr_dict_factory = edge_attr_dict_factory = staticmethod(lambda: _NO_DATA)


class Links:
    """A networkx DAG with an edge from each node to each of its users.

    Nodes may be queued instead of linked, since reading a file and inferring it once never asks
    for a user.
    """

    def __init__(self) -> None:
        self._dag: Dag = _BareDag()
        self.queued: list[Node] = []

    @property
    def dag(self) -> Dag:
        """The DAG, with every queued node linked."""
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
