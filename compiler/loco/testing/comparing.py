"""Structural equality of graphs."""

from collections.abc import Iterator
from typing import Any

from loco.errors import Declined
from loco.ir import Graph, Node, Value
from loco.types import Tensor


def assert_same_graph(first: Graph, second: Graph) -> None:
    """Assert that two graphs have the same nodes, names, wiring and declarations, in one order.

    Locations, annotations and notes are passed over. Constants that both lack their data agree.
    """
    for difference in _differences(first, second):
        raise AssertionError(difference)


def _differences(first: Graph, second: Graph) -> Iterator[str]:
    def summary(graph: Graph) -> dict[str, Any]:
        interface = [graph.index(node) for node in (*graph.inputs, *graph.outputs)]
        return {
            "names": graph.name,
            "node counts": len(graph),
            "declared conditions": graph.declared,
            "orders of inputs and outputs": interface,
        }

    yield from _unequal("the graphs'", summary(first), summary(second))
    twins: dict[Value, Value] = {}
    for left, right in zip(first.nodes, second.nodes, strict=True):
        yield from _unequal(f"{left}: the", _outline(left), _outline(right))
        ours, theirs = _fields(left), _fields(right)
        ours.update(left.schema.with_operands(left, twins.__getitem__))
        yield from _unequal(f"{left}: the fields", ours, theirs)
        for name in left.schema.region_names:
            if (region := getattr(left, name)) is not None:
                yield from (f"{left}: {x}" for x in _differences(region, getattr(right, name)))
        twins.update(zip(left.results, right.results, strict=True))


def _outline(node: Node) -> dict[str, Any]:
    return {"classes": type(node), "names": (node.name, *[x.name for x in node.results])}


def _fields(node: Node) -> dict[str, Any]:
    fields = {f.name: getattr(node, f.name) for f in node.schema.fields if f.role != "note"}
    return fields | {name: fields[name] is None for name in node.schema.region_names}


def _unequal(what: str, first: dict[str, Any], second: dict[str, Any]) -> Iterator[str]:
    for key, value in first.items():
        if not _is_same(value, second[key]):
            yield f"{what} {key} differ: {value!r:.200} and {second[key]!r:.200}"


def _is_same(first: Any, second: Any) -> bool:
    if type(first) is tuple and type(second) is tuple:
        return len(first) == len(second) and all(map(_is_same, first, second))
    if isinstance(first, float) and isinstance(second, float):
        return first.hex() == second.hex()
    if isinstance(first, Tensor) and isinstance(second, Tensor) and _is_missing(first):
        return _is_missing(second) and first.type is second.type
    return bool(first == second)


def _is_missing(tensor: Tensor) -> bool:
    try:
        return tensor.array is None
    except Declined:
        return True
