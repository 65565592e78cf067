"""What must be kept from a runtime about each node, so that fragile code does not break."""

from collections.abc import Mapping

from loco import Graph, Literal, Node, Pull, Push, Type, Value
from loco.dialects.onnx.disputes import disputed
from loco.dialects.onnx.fragility import Fragile, Secret, fragile_code, is_decided
from loco.dialects.onnx.ops.images import Resize
from loco.inference import is_reached, types_of
from loco.ir import walk


def untouchable(graph: Graph, *, inlining: bool = False) -> set[Node]:
    """Each node of an inferred graph that fragile code depends on or consists of.

    Args:
        inlining: Leave out each If whose condition is known, since it is about to go.
    """
    entries = fragile_code(graph, types_of(graph))
    leaving = {node for _, node, _ in entries if inlining and is_decided(node)}
    while True:
        secrets = _spread([entry for entry in entries if entry[1] not in leaving])
        # An output keeps what the file said of its shape, so it must not merge with a secret.
        outputs = graph.outputs if any(x > Secret.ELEMENTS for x in secrets.values()) else ()
        found = {*secrets, *[push.value.node for push in outputs]}
        if leaving.isdisjoint(found):
            return found
        leaving.difference_update(found)  # other fragile code needs them as they are


def annotation_secrets(graph: Graph, types: Mapping[Value, Type]) -> dict[Node, Secret]:
    """Each node whose annotations would break fragile code, and how much they must hide."""
    spread = _spread(fragile_code(graph, types))
    found = {node: secret for node, secret in spread.items() if secret > Secret.ELEMENTS}
    if not found:
        return found
    regions = [region for node in walk(graph) for region in node.regions if is_reached(region)]
    if any(next(disputed(each, types_of(each)), None) for each in (graph, *regions)):
        # It forgives a size that contradicts ONNX's only in the main graph.
        found = {node: Secret.SIZES for region in regions for node in region.nodes} | found
    _add_duplicates(graph, found)
    return found


def bearable(graph: Graph, found: Mapping[Node, Secret]) -> Mapping[Node, Secret]:
    """Less the `sizes` of each Resize: ONNX takes a vector of unknown length for an empty one."""
    if not found:
        return found
    sizes = {node.sizes.node for node in walk(graph) if isinstance(node, Resize) and node.sizes}
    return {node: secret for node, secret in found.items() if node not in sizes}


def _add_duplicates(graph: Graph, found: dict[Node, Secret]) -> None:
    """onnxruntime merges duplicates, inlined ones too, and with them what it knows of each."""
    by_op = {type(node): secret for node, secret in sorted(found.items(), key=lambda x: x[1])}
    for node in walk(graph):
        sources = [x.node for x in node.operands if not isinstance(x, Literal | Pull)]
        if node.operands and type(node) in by_op and all(x in found for x in sources):
            found.setdefault(node, by_op[type(node)])
        if isinstance(node, Push) and node.value.node in found and node.graph and node.graph.owner:
            found.setdefault(node.graph.owner, found[node.value.node])


def _spread(fragile: list[Fragile]) -> dict[Node, Secret]:
    fragile.sort(key=lambda entry: -entry[0])
    found: dict[Node, Secret] = {}
    for secret, node, operands in fragile:
        pending = [value.node for value in operands]
        pending += [inner for region in node.regions for inner in region.nodes]
        while pending:
            current = pending.pop()
            if current not in found and not isinstance(current, Literal):
                found[current] = secret
                pending += _informants(current)
    for secret, node, _ in fragile:
        found.setdefault(node, secret if node.regions else Secret.ELEMENTS)
    return found


def _informants(node: Node) -> list[Node]:
    """The nodes from which ONNX's inference learns about this one."""
    owner = node.graph.owner if isinstance(node, Pull) and node.graph else None
    inner = [push for region in node.regions for push in region.outputs]
    return [*inner, *[value.node for value in (owner or node).operands]]
