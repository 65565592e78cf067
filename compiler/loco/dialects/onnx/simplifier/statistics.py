"""Lists and counts the nodes of a model."""

from collections import Counter
from collections.abc import Iterable, Iterator

from onnx import ModelProto, NodeProto

from loco.dialects.onnx.scopes import subgraphs


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    """Every node, in subgraphs and functions too."""
    pending: list[Iterable[NodeProto]] = [model.graph.node, *[f.node for f in model.functions]]
    while pending:
        for node in pending.pop():
            yield node
            pending += [graph.node for graph in subgraphs(node.attribute)]


def op_counts(model: ModelProto) -> Counter[str]:
    """How many nodes of each op the model has."""
    return Counter(node.op_type for node in all_nodes(model))


def node_count(model: ModelProto) -> int:
    """The number of nodes other than Constant, which is only another way to store a weight."""
    return sum(node.op_type != "Constant" for node in all_nodes(model))
