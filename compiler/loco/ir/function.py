"""Graphs that several nodes call."""

from loco.errors import GraphError, LimitError
from loco.ir.checks import MAX_NESTING
from loco.ir.graph import Graph
from loco.ir.node import Node
from loco.ir.traversal import walk


class Function:
    """An immutable graph that any number of nodes may call. It keeps a copy of `graph`.

    Attributes:
        name: By default the graph's.
        body: The copy, for reading. To change a function, edit `body.clone()` and make another.
    """

    def __init__(self, graph: Graph, name: str | None = None) -> None:
        self.body = graph.clone()
        self.name = self.body.name = name or graph.name
        nodes = list(walk(self.body))
        self.is_random = any(node.is_random for node in nodes)
        self.has_effects = any(node.has_effects for node in nodes)
        self.depth: int = 1 + max((f.depth for node in nodes for f in callees(node)), default=0)
        if self.depth >= MAX_NESTING:
            raise LimitError(f"calls may nest {MAX_NESTING - 1} deep")
        self.body.observers.append(_refuse_edit)

    def __repr__(self) -> str:
        return f"<Function {self.name!r} of {len(self.body)} nodes>"

    def __reduce__(self) -> tuple[object, ...]:
        return Function, (self.body, self.name)


def callees(node: Node) -> list[Function]:
    """The functions in a node's attributes."""
    return [value for value in node.schema.attributes(node) if isinstance(value, Function)]


def _refuse_edit(node: Node | None) -> None:
    raise GraphError("a function cannot be edited: edit `function.body.clone()`, and make another")
