"""The networkx graph behind a use-list."""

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


class BareDag(Dag):
    """A directed graph whose nodes and edges carry no data."""

    node_attr_dict_factory = edge_attr_dict_factory = staticmethod(lambda: _NO_DATA)

    def read_only(self) -> Dag:
        """A view that follows every change, and allows none."""
        view: Dag = nx.freeze(nx.graphviews.generic_graph_view(self, nx.DiGraph))
        return view
