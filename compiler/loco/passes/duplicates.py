"""Common subexpressions."""

from collections.abc import Callable, Hashable

import numpy as np

from loco.errors import Declined
from loco.ir import Graph, Literal, Node, Pull, Push, Value, walk
from loco.rewrite import Pass, Rewriter
from loco.types import Tensor

_INTERFACE = (Pull, Push)
_INEXACT = (float, complex, np.inexact)


class MergeDuplicates(Pass):
    """Keeps one of each set of nodes that apply the same op to the same operands.

    Constants are compared by their bits. A node that is random or has effects, itself or in a
    region, is never merged, and neither are two whose annotations differ.

    Args:
        spare: Picks further nodes that are never merged.
    """

    keeps_values = True

    def __init__(self, spare: Callable[[Node], bool] = lambda _: False) -> None:
        self._spare = spare

    def rewrite(self, rewriter: Rewriter) -> bool:
        return _merge(rewriter.root, self._spare)


def _merge(graph: Graph, spare: Callable[[Node], bool]) -> bool:
    """Each node that stays is rewired at most once, and the others never."""
    first = _Firsts()
    originals: dict[Value, Value] = {}
    repeats = []
    changed = False
    for node in graph.nodes:
        for region in node.regions:
            changed |= _merge(region, spare)
        operands = tuple([originals.get(value, value) for value in node.operands])
        twin = node if spare(node) else first.like(node, operands)
        if twin is not node:
            originals.update(zip(node.results, twin.results, strict=True))
            repeats.append(node)
        elif operands != node.operands:
            graph.update(node, **node.schema.with_operands(node, lambda v: originals.get(v, v)))
    if repeats:
        graph.remove(*repeats)
    return changed or bool(repeats)


class _Firsts:
    """The first node of each kind. Most have no rival on their operands, and are never compared."""

    def __init__(self) -> None:
        self._by_operands: dict[tuple[Value, ...], Node] = {}
        self._by_operation: dict[Hashable, Node] = {}
        self._entered: set[Node] = set()

    def like(self, node: Node, operands: tuple[Value, ...]) -> Node:
        rival = self._by_operands.setdefault(operands, node)
        if rival is node:
            return node
        if rival not in self._entered:
            self._entered.add(rival)
            self._enter(rival, operands)
        return self._enter(node, operands)

    def _enter(self, node: Node, operands: tuple[Value, ...]) -> Node:
        if isinstance(node, _INTERFACE) or not _is_deterministic(node):
            return node
        try:
            return self._by_operation.setdefault((_operation(node), operands), node)
        except TypeError:  # what cannot be hashed cannot be compared safely
            return node


def _is_deterministic(node: Node) -> bool:
    """Whether the node's results depend on its operands alone."""
    if node.is_random or node.has_effects:
        return False
    if not node.schema.region_names:
        return True
    return not any(n.is_random or n.has_effects for region in node.regions for n in walk(region))


def _operation(node: Node) -> Hashable:
    """Equal for nodes that compute the same from the same operands."""
    schema = node.schema
    regions = [_structure(getattr(node, name)) for name in schema.region_names]
    # A dialect may have several ways to spell one constant.
    is_literal = isinstance(node, Literal)
    signature = (node.dialect, schema.attributes(node)) if is_literal else schema.signature(node)
    notes = frozenset([(k, note, _exact(note)) for k, note in node.annotations.items()])
    return signature, len(node.results), _exact(schema.attributes(node)), notes, *regions


def _structure(region: Graph | None) -> Hashable:
    if region is None:
        return None
    values = [value for node in region.nodes for value in node.results]
    numbers = {value: number for number, value in enumerate(values)}
    nodes = [(_operation(n), *[numbers[value] for value in n.operands]) for n in region.nodes]
    return *nodes, *[numbers[node] for node in (*region.inputs, *region.outputs)]


def _exact(attribute: object) -> Hashable:
    """What `==` and `hash` overlook: the sign of a zero, 1 against 1.0, and a tensor's data."""
    if type(attribute) is int or attribute is None:  # nearly all are
        return None
    if isinstance(attribute, tuple):
        return tuple(map(_exact, attribute))
    if isinstance(attribute, Tensor):
        try:
            return attribute.fingerprint
        except Declined:
            return id(attribute)
    return repr(attribute) if isinstance(attribute, _INEXACT) else None
