"""Cloning and pickling, as loops: the standard library would recurse along every chain."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from loco.ir.node import Node, Value
from loco.symbolic import Condition

if TYPE_CHECKING:
    from loco.ir.graph import Graph

N = TypeVar("N", bound=Node)


def copy_node(node: N, operand: Callable[[Value], Value]) -> N:
    """A copy that is in no graph, and reads `operand(value)` where the original reads `value`."""
    return _build(type(node), _fields(node, operand), _extras(node))


def reduce_node(node: Node) -> tuple[Any, ...]:
    """For pickle and deepcopy: a node of a graph is a place in it, so that both stay together."""
    graph = node.graph
    if graph is None:
        return _build, (type(node), _fields(node, lambda value: value), _extras(node))
    if graph.owner is None:
        return _node_of, (graph, graph.index(node))
    return _node_in_region, (graph.owner, graph.owner.regions.index(graph), graph.index(node))


def _node_of(graph: Graph, index: int) -> Node:
    return graph.nodes[index]


def _node_in_region(owner: Node, region: int, index: int) -> Node:
    return owner.regions[region].nodes[index]


def _fields(node: Node, operand: Callable[[Value], Any]) -> dict[str, Any]:
    fields = {field.name: getattr(node, field.name) for field in node.schema.fields}
    fields.update(node.schema.with_operands(node, operand), name=node.name, location=node.location)
    for name in node.schema.region_names:
        fields[name] = fields[name] and fields[name].clone()
    return fields


def _extras(node: Node) -> tuple[list[str | None], list[object]]:
    names = [] if isinstance(node, Value) else [result.name for result in node.results]
    return names, list(node.annotations.values())


def _build(cls: type[N], fields: dict[str, Any], extras: tuple[list[Any], list[Any]]) -> N:
    node = cls(**fields)
    names, annotations = extras
    for result, name in zip(node.results, names, strict=False):
        result.name = name
    for annotation in annotations:
        node.annotate(annotation)
    return node


def _shared_annotations(graph: Graph) -> dict[type, Any]:
    """Annotations that observe the graph describe that graph alone."""
    return {kind: item for kind, item in graph.annotations.items() if item not in graph.observers}


class Flat(NamedTuple):
    """A graph in which nodes refer to values by number."""

    nodes: list[tuple[type[Node], dict[str, Any], tuple[list[Any], list[Any]]]]
    interface: list[int]
    declared: tuple[Condition, ...]
    annotations: dict[type, Any]
    numbers: dict[int, int]


def flatten(graph: Graph) -> Flat:
    """The graph in a form that pickle can take without recursing."""
    values = [value for node in graph.nodes for value in node.results]
    numbers = {value: number for number, value in enumerate(values, 1)}
    nodes = [(type(n), _fields(n, numbers.__getitem__), _extras(n)) for n in graph.nodes]
    interface = [numbers[node] for node in (*graph.inputs, *graph.outputs)]
    shown = {numbers[value]: n for value, n in graph.numbers.items() if value in numbers}
    return Flat(nodes, interface, graph.declared, _shared_annotations(graph), shown)


def unflatten(graph: Graph, flat: Flat) -> None:
    """Fill an empty graph from the result of `flatten`."""
    values: list[Any] = [None]
    for cls, fields, extras in flat.nodes:
        for field in cls.schema.operand_fields:
            numbers = fields[field.name]
            is_variadic = field.role == "variadic"
            fields[field.name] = (
                tuple([values[n or 0] for n in numbers]) if is_variadic else values[numbers or 0]
            )
        values += graph.load(_build(cls, fields, extras)).results
    graph.declared = flat.declared
    graph.dim_namer.reserve(symbol for condition in flat.declared for symbol in condition.symbols)
    graph.annotations.update(flat.annotations)
    graph.numbers = {values[index]: number for index, number in flat.numbers.items()}
    graph.reorder([values[number] for number in flat.interface])
