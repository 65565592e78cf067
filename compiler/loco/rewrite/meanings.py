"""Lets a pattern see a node of any dialect as the nodes that it stands for."""

from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

from loco.errors import Declined, ShapeError
from loco.inference.analysis import EditableAnalysis
from loco.inference.expansion import Expansion
from loco.ir import Dialect, Literal, Node, Value
from loco.ir.graph import Sketch
from loco.ir.interfaces import TransposeOp, ViewOp
from loco.types import Array

_MAX_MOVES = 4  # between a constant and its user


class Outline(NamedTuple):
    """The ops as which a node can be seen, and those as which their operands can."""

    ops: tuple[type[Node], ...]
    operand_ops: tuple[type[Node], ...]


class Meanings:
    """Expansions on the side of a graph. They read its values, and it does not know of them."""

    def __init__(self, analysis: EditableAnalysis) -> None:
        self._analysis, self._copies = analysis, Sketch()
        self._by_key: dict[Hashable, tuple[Sequence[Value], Expansion | None]] = {}
        self._likely: dict[Hashable, type[Node]] = {}
        self._by_node: dict[Node, tuple[Sequence[Value], Sequence[Value | None]]] = {}

    def op_of(self, node: Node) -> type[Node]:
        """The op that makes the first result of a node's expansion, or else its own."""
        _, expansion = self._template(node)
        first = expansion and expansion.results and expansion.results[0]
        return type(first.node if isinstance(first, Value) else node)

    def likely_op_of(self, node: Node) -> type[Node]:
        """`op_of` an earlier node that differs only in its sizes, which spares an expansion."""
        types = map(self._analysis.type_of, node.operands)
        kinds = [
            (getattr(t, "dtype", None), len(getattr(t, "known_dims", ()) or ())) for t in types
        ]
        try:
            known = self._likely.get(key := (node.schema.signature(node), *kinds))
        except TypeError:  # an attribute cannot be hashed
            return self.op_of(node)
        if known is None:
            known = self.op_of(node)
            if (inner := node.results and self.of(node.results[0])) and inner not in node.operands:
                self._likely[key] = known
        return known

    def outline(self, node: Node, natives: Container[Dialect]) -> Outline:
        """What patterns are indexed by. Nodes of the `natives` are not seen through."""
        views = self._views(node.results, natives)
        sources = self._views([value for view in views for value in view.operands], natives)
        return Outline(tuple(map(type, views)), tuple(map(type, sources)))

    def _views(self, values: Sequence[Value], natives: Container[Dialect]) -> list[Node]:
        nodes = [value.node for value in values]
        for value, node in zip(values, nodes):  # noqa: B905 - `nodes` grows
            if node.schema.has_expansion and node.dialect not in natives:
                nodes += self._views([inner], natives) if (inner := self.of(value)) else ()
        return nodes

    def of(self, value: Value) -> Value | None:
        """The value in its node's expansion that stands for it, if there is one."""
        node = value.node
        operands, results = self._by_node.get(node, (None, ()))
        if operands != node.operands:
            results = self._results(node)
            self._by_node[node] = node.operands, results
        return results[value.index]

    def constant(self, value: Value, moves: int = _MAX_MOVES) -> Array:
        """The elements of a constant, or of a view or a transpose of one. Otherwise it declines."""
        node, analysis = value.node, self._analysis
        if isinstance(node, Literal) or analysis.tensor(value).items is not None or not moves:
            return analysis.constant(value)
        if isinstance(node, TransposeOp) and node.is_plain(analysis):
            return self.constant(node.operands[0], moves - 1).transpose(node.permutation(analysis))
        dims = analysis.tensor(value).static_dims
        if dims is not None and isinstance(node, ViewOp) and node.is_plain(analysis):
            return self.constant(node.operands[0], moves - 1).reshape(dims)
        if dims is not None and node.schema.has_expansion and (inner := self.of(value)):
            return self.constant(inner, moves - 1)
        raise Declined(f"{value.label} is not a constant")

    def _template(self, node: Node) -> tuple[Sequence[Value], Expansion | None]:
        key = self._analysis.key(node)
        try:
            if key in self._by_key:
                return self._by_key[key]
        except TypeError:  # an attribute cannot be hashed
            key = None
        if node.schema.region_names or self._analysis.is_faulty(node):
            return (), None
        try:
            expansion, is_reusable = self._analysis.expansion(node)
        except (Declined, ShapeError):
            return (), None
        if any(inner.schema.region_names for inner in expansion.graph.nodes):
            return (), None
        if key is not None and is_reusable and len(set(node.operands)) == len(node.operands):
            self._by_key[key] = node.operands, expansion
        return node.operands, expansion

    def _results(self, node: Node) -> Sequence[Value | None]:
        operands, expansion = self._template(node)
        if expansion is None:
            return [None] * len(node.results)
        if operands == node.operands:
            return expansion.results
        copies = dict(zip(operands, node.operands, strict=True))
        for inner in expansion.graph.nodes:
            copy = self._copies.load(inner.schema.remade(inner, copies.__getitem__, None))
            copies.update(zip(inner.results, copy.results, strict=True))
        return [value and copies[value] for value in expansion.results]
