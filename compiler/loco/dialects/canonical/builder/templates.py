"""Expands a node where a builder is: once for each key, and after that by copying."""

from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any

from loco.dialects.canonical.builder.builder import Builder
from loco.dialects.canonical.complex_numbers import AsReal
from loco.dialects.canonical.sequences import Unpack
from loco.errors import Declined, ShapeError
from loco.ir import Node, Value, copy_node, has_effects
from loco.symbolic import Expr
from loco.types import TensorType, Type

Results = Sequence[Value | None]
Wanted = Container[Value] | None
"""The results of a node that are read. None stands for all."""


class _Template:
    """What was added for one node, to be copied for others of its key.

    Attributes:
        formulas: The results' types, if those hold every element, so that no node is needed.
    """

    def __init__(self, node: Node, added: list[Value], results: Results) -> None:
        self.operands, self.results, self._added = node.operands, results, added
        self.formulas: list[TensorType] | None = None
        self._nodes: list[Node] | None = None

    def nodes(self, shared: Container[Value]) -> list[Node] | None:
        """Those that a copy needs. None if they rest on more than the operands' types."""
        if self._nodes is None:
            nodes, needed = [], {value for value in self.results if value is not None}
            for node in reversed(dict.fromkeys(value.node for value in self._added)):
                if isinstance(node, Unpack | AsReal) or has_effects(node):
                    return None  # the first two vanish, or not, by what made their operand
                if not needed.isdisjoint(node.results) and node.results[0] not in shared:
                    needed = needed.difference(node.results).union(node.operands)
                    nodes.append(node)
            if not all(value in shared or value in self.operands for value in needed):
                return None
            self._nodes = nodes[::-1]
        return self._nodes


def expanded(
    builder: Builder, node: Node, wanted: Wanted, latest: Callable[[Value], Value] | None
) -> Results:
    """Add what a node stands for. If that fails, nothing is added.

    While a scope is built its facts only grow, so a template outlives those that it saw.

    Args:
        latest: Gives the operands, if the node has yet to be rewired to them.
    """
    engine, scope = builder._engine, builder._scope
    operands = node.operands if latest is None else tuple(map(latest, node.operands))
    key: Hashable = engine.key(node, operands)
    try:
        template: _Template | None = scope.templates.get(key)
    except TypeError:  # an attribute cannot be hashed
        key = template = None
    if template and not (None in template.results and _lacks(node, template.results, wanted)):
        if template.formulas and (sizes := _sizes(builder, template.formulas)):
            return sizes
        if (nodes := template.nodes(scope.shared)) is not None:
            return _copied(builder, template, nodes, operands)
    if latest is not None:
        node.schema.rewire(node, latest)
    start, cache = len(scope.values), engine.context.facts.cache
    try:
        results, is_reusable = engine.attempt(node, _expand, builder, node, wanted)
    except (Declined, ShapeError):
        scope.abandon(start)
        raise
    if not is_reusable or node.schema.region_names:
        return results
    template = _Template(node, scope.values[start:], results)
    if key is not None and _are_told_apart(builder, operands):
        scope.templates[key] = template
    # If it has stated a fact, only its nodes will state that again.
    types: list[Any] = [value and engine.types[value] for value in results]
    if cache is engine.context.facts.cache and all(map(_holds_sizes, types)):
        template.formulas = [type_.with_items(type_.items) for type_ in types]
        return _sizes(builder, template.formulas) or results
    return results


def _expand(builder: Builder, node: Node, wanted: Wanted) -> Results:
    results = builder.expand(node)
    if None in results and _lacks(node, results, wanted):
        raise Declined("the expansion does not give a result that is read")
    return results


def _lacks(node: Node, results: Results, wanted: Wanted) -> bool:
    pairs = zip(node.results, results, strict=True)
    return any(new is None and (wanted is None or old in wanted) for old, new in pairs)


def _are_told_apart(builder: Builder, operands: Sequence[Value]) -> bool:
    """Whether a copy can tell which operand a node reads, and that from a shared constant."""
    for constant in builder._scope.shared.intersection(operands):
        if None in (getattr(builder._engine.types[constant], "items", None) or [None]):
            return False
    return len(set(operands)) == len(operands)


def _holds_sizes(type_: Type | None) -> bool:
    """Whether a type has an integer or a formula for every element."""
    if not isinstance(type_, TensorType) or not type_.items:
        return False
    if type_.plain is not type_.with_dims(type_.dims):  # a formula would lose its labels
        return False
    return all(isinstance(item, (int, Expr)) for item in type_.items)


def _sizes(builder: Builder, formulas: Sequence[TensorType]) -> Results | None:
    try:
        return list(map(builder._formulas, formulas))
    except Declined:  # a size in them is not at hand
        return None


class _Copies(dict[Value, Value]):
    def __missing__(self, shared: Value) -> Value:
        return shared


def _copied(
    builder: Builder, template: _Template, nodes: list[Node], operands: Sequence[Value]
) -> Results:
    scope, types, location = builder._scope, builder._engine.types, builder._root.graph.location
    copies = _Copies(zip(template.operands, operands))  # noqa: B905 - 0.2 µs
    for inner in nodes:
        if inner.schema.region_names:
            copy = copy_node(inner, copies.__getitem__)
            for result in copy.results:
                result.name = None
        else:
            copy = inner.schema.remade(inner, copies.__getitem__, location)
        results = scope.graph.load(copy).results
        for old, new in zip(inner.results, results):  # noqa: B905
            copies[old], types[new] = new, types[old]
        scope.values += results
    return [value and copies[value] for value in template.results]
