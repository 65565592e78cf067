"""Common subexpressions."""

from collections.abc import Hashable

import numpy as np

from loco.errors import Declined
from loco.ir import Graph, Literal, Node, walk
from loco.rewrite import Pass, Rewriter
from loco.types import Tensor


class MergeDuplicates(Pass):
    """Keeps one of each set of nodes that apply the same op to the same operands.

    Constants are compared by their bits. A node that is random or has effects, itself or in a
    region, is never merged.
    """

    keeps_values = True

    def rewrite(self, rewriter: Rewriter) -> bool:
        return _merge(rewriter.root, rewriter)


def _merge(graph: Graph, rewriter: Rewriter) -> bool:
    first: dict[Hashable, Node] = {}
    changed = False
    for node in rewriter.sweep(graph):
        for region in node.regions if node.schema.region_names else ():
            changed |= _merge(region, rewriter)
        if not _is_deterministic(node):
            continue
        try:
            key = _operation(node), node.operands
            twin = first.setdefault(key, node)
        except TypeError:  # an attribute cannot be hashed, so it cannot be compared safely
            continue
        if twin is not node:
            rewriter.merge(node, twin)
            changed = True
    return changed


def _is_deterministic(node: Node) -> bool:
    """Whether the node's results depend on its operands alone."""
    if node.is_random or node.has_effects:
        return False
    regions = node.regions if node.schema.region_names else ()
    return not any(n.is_random or n.has_effects for region in regions for n in walk(region))


def _operation(node: Node) -> Hashable:
    """Equal for nodes that compute the same from the same operands."""
    schema = node.schema
    regions = [_structure(getattr(node, name)) for name in schema.region_names]
    # A dialect may have several ways to spell one constant.
    is_literal = isinstance(node, Literal)
    signature = (node.dialect, schema.attributes(node)) if is_literal else schema.signature(node)
    return signature, len(node.results), _exact(schema.attributes(node)), *regions


def _structure(region: Graph | None) -> Hashable:
    if region is None:
        return None
    values = [value for node in region.nodes for value in node.results]
    numbers = {value: number for number, value in enumerate(values)}
    nodes = [(_operation(n), *[numbers[value] for value in n.operands]) for n in region.nodes]
    return *nodes, *[numbers[node] for node in (*region.inputs, *region.outputs)]


def _exact(attribute: object) -> Hashable:
    """What `==` and `hash` overlook: the sign of a zero, 1 against 1.0, and a tensor's data."""
    if isinstance(attribute, tuple):
        return tuple(map(_exact, attribute))
    if isinstance(attribute, Tensor):
        try:
            return attribute.fingerprint
        except Declined:
            return id(attribute)
    return repr(attribute) if isinstance(attribute, float | complex | np.inexact) else None
