"""Which names a `GraphProto` defines and uses."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence

from onnx import AttributeProto, GraphProto, NodeProto

from loco import FormatError, GraphError, LimitError
from loco.ir import MAX_NESTING


def subgraphs(attributes: Sequence[AttributeProto]) -> Iterator[GraphProto]:
    """The graphs in a node's attributes."""
    for attribute in attributes:
        if attribute.type == AttributeProto.GRAPH:
            yield attribute.g
        elif attribute.type == AttributeProto.GRAPHS:
            yield from attribute.graphs


def captured_names(attributes: Sequence[AttributeProto], depth: int = 0) -> list[str]:
    """The outer names that the graphs in a node's attributes use, in order of first use."""
    free: dict[str, None] = {}
    for graph in subgraphs(attributes):
        if depth >= MAX_NESTING:
            raise LimitError(f"subgraphs may nest {MAX_NESTING} deep")
        defined = {"", *[item.name for item in (*graph.input, *graph.initializer)]}
        defined.update(sparse.values.name for sparse in graph.sparse_initializer)
        used = []
        for node in graph.node:
            defined.update(node.output)
            used += [*node.input, *captured_names(node.attribute, depth + 1)]
        used += [output.name for output in graph.output]
        free.update((name, None) for name in used if name not in defined)
    return list(free)


def in_order(nodes: Sequence[NodeProto], defined: Container[str]) -> list[NodeProto]:
    """The nodes with every producer before its users, and otherwise as they were."""
    waiting: defaultdict[str, list[int]] = defaultdict(list)
    lacking = []
    for index, node in enumerate(nodes):
        names = dict.fromkeys([*node.input, *captured_names(node.attribute)])
        needed = [name for name in names if name not in defined]
        lacking.append(len(needed))
        for name in needed:
            waiting[name].append(index)
    ready = [index for index, count in enumerate(lacking) if not count]
    ordered = []
    while ready:
        ordered.append(nodes[heapq.heappop(ready)])
        for name in ordered[-1].output:
            for index in waiting.pop(name, ()):
                lacking[index] -= 1
                if not lacking[index]:
                    heapq.heappush(ready, index)
    if waiting:
        produced = {name for node in nodes for name in node.output}
        name = min(waiting, key=produced.__contains__)
        fault = (
            "which is part of a cycle or follows one"
            if name in produced
            else "which nothing defines"
        )
        raise GraphError(f"{describe(nodes[waiting[name][0]])} reads {name!r}, {fault}")
    return ordered


def check_text(names: Collection[object]) -> None:
    """Refuse names that are not UTF-8, which protobuf reads as bytes and cannot write again."""
    if bytes in set(map(type, names)):
        name = next(name for name in names if isinstance(name, bytes))
        raise FormatError(f"the name {name!r} is not UTF-8 text")


def describe(node: NodeProto) -> str:
    """What messages call a node."""
    return f"{node.op_type} {node.name or next(filter(None, node.output), '')!r}"
