"""A model's own functions."""

from collections.abc import Iterable, Mapping, Sequence

from onnx import AttributeProto, FunctionProto, NodeProto

from loco import GraphError, LimitError
from loco.dialects.onnx.scopes import subgraphs
from loco.ir import MAX_NESTING

MAX_EXPANDED_NODES = 2_000_000


class Functions:
    """Finds the function that a node calls."""

    def __init__(self, functions: Iterable[FunctionProto]) -> None:
        self._by_key = {(f.domain, f.name, f.overload): f for f in functions}
        self._sizes: dict[int, int | None] = {}

    def called_by(self, node: NodeProto) -> FunctionProto | None:
        """The function, if the model has one for this node."""
        return self._by_key.get((node.domain, node.op_type, node.overload))

    def check_expansion(self, nodes: Sequence[NodeProto]) -> None:
        """Each call is read on its own, so refuse calls that recurse or multiply without end."""
        if self._by_key and self._expanded(nodes, 0) - len(nodes) > MAX_EXPANDED_NODES:
            raise LimitError(f"function calls may expand to {MAX_EXPANDED_NODES} nodes")

    def _expanded(self, nodes: Sequence[NodeProto], depth: int) -> int:
        if depth > MAX_NESTING:
            raise LimitError(f"functions and subgraphs may nest {MAX_NESTING} deep")
        count = len(nodes)
        for node in nodes:
            count += sum(
                self._expanded(graph.node, depth + 1) for graph in subgraphs(node.attribute)
            )
            function = self.called_by(node)
            if function is not None:
                if id(function) not in self._sizes:
                    self._sizes[id(function)] = None
                    self._sizes[id(function)] = self._expanded(function.node, depth + 1)
                size = self._sizes[id(function)]
                if size is None:
                    raise GraphError(f"the function {function.name!r} calls itself")
                count += size
        return count


def bound(
    attributes: Sequence[AttributeProto], arguments: Mapping[str, AttributeProto]
) -> list[AttributeProto]:
    """The attributes of a node in a function, with the call's in place of references to them."""
    resolved = []
    for attribute in attributes:
        if not attribute.ref_attr_name:
            resolved.append(attribute)
        elif attribute.ref_attr_name in arguments:
            resolved.append(AttributeProto())
            resolved[-1].CopyFrom(arguments[attribute.ref_attr_name])
            resolved[-1].name = attribute.name
    return resolved
