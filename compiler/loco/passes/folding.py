"""Constant folding."""

import math
from collections.abc import Sequence

from loco.dialects.canonical import ConstGen
from loco.errors import Declined, ShapeError
from loco.interpreter import evaluate
from loco.ir import Graph, Literal, Node, Value, has_effects
from loco.rewrite import Pass, Rewriter
from loco.types import Array, Domain, Tensor, TensorType

_BYTES_PER_STRING = 16  # a guess is enough for a cap


class FoldConstants(Pass):
    """Replaces each node whose results are the same in every run by constants of its dialect.

    That is a node whose operands are constant, and one whose elements inference knows, such as a
    static dim of a dynamic tensor. A node that is random or has effects is never folded.

    Args:
        max_bytes: By how much one fold may enlarge the graph's constants. Operands that only the
            folded node reads count in its favour, so a large weight is still transposed.
    """

    keeps_values = True

    def __init__(self, max_bytes: int = 2**20) -> None:
        self.max_bytes = max_bytes

    def rewrite(self, rewriter: Rewriter) -> bool:
        return self._fold(rewriter.root, rewriter)

    def literal_class(self, node: Node) -> type[Literal] | None:
        """The op for the constants that replace a node, or None to leave the node alone."""
        own = (cls for cls in node.dialect.ops.values() if issubclass(cls, Literal))
        return next(own, ConstGen if node.schema.has_expansion else None)

    def may_fold(self, node: Node, rewriter: Rewriter) -> bool:
        """Whether to replace a node whose results are the same in every run."""
        return not (node.is_random or node.is_approximate or has_effects(node))

    def compute(self, node: Node, operands: Sequence[Array], rewriter: Rewriter) -> list[Array]:
        """The results of a node whose operands are constant. It may decline."""
        types = [rewriter.type_of(value) for value in node.operands]
        return evaluate(node, operands, rules=rewriter.rules, types=types)

    def stored_bytes(self, literal: Literal) -> int:
        """The room that a constant takes."""
        return _bytes_of(TensorType(literal.tensor.dtype, literal.tensor.shape))

    def spend(self, growth: int) -> None:
        """Called with the bytes that each fold adds, or saves."""

    def _fold(self, graph: Graph, rewriter: Rewriter) -> bool:
        encoded: dict[Value, Array] = {}  # constants in a domain or encoding, which no literal has
        changed = False
        for node in rewriter.sweep(graph, lambda cls: not issubclass(cls, Literal)):
            try:
                changed |= self._fold_node(node, rewriter, encoded)
            except Declined:
                for region in node.regions:
                    changed |= self._fold(region, rewriter)
        return changed

    def _fold_node(self, node: Node, rewriter: Rewriter, encoded: dict[Value, Array]) -> bool:
        types = [rewriter.tensor(result) for result in node.results]
        is_inferred = all(map(_has_numbers, types))
        if not is_inferred and not all(_is_constant(v, rewriter, encoded) for v in node.operands):
            raise Declined("an operand varies")
        literal = self.literal_class(node)
        if literal is None or not types or not self.may_fold(node, rewriter):
            raise Declined("the node has to stay")
        self._growth(node, types, rewriter)
        if is_inferred:
            arrays = [rewriter.constant(result) for result in node.results]
        else:
            arrays = self._computed(node, rewriter, encoded)
        actual = [
            t.with_dims(a.shape) if t.static_dims is None else t
            for t, a in zip(types, arrays, strict=True)
        ]
        growth = self._growth(node, actual, rewriter)  # a size may have depended on the data
        if any(t.domain is not Domain.TENSOR or t.encoding is not None for t in types):
            encoded.update(zip(node.results, arrays, strict=True))
            return False
        self.spend(growth)
        tensors = [
            Tensor(array, type_.dtype, layout=type_.layout)
            for array, type_ in zip(arrays, types, strict=True)
        ]
        rewriter.replace(node, constants := [rewriter.add(literal(tensor)) for tensor in tensors])
        rewriter.rewiring(rewriter.graph).discard(constants)
        return True

    def _computed(self, node: Node, rewriter: Rewriter, encoded: dict[Value, Array]) -> list[Array]:
        operands = [encoded[v] if v in encoded else rewriter.constant(v) for v in node.operands]
        try:
            return self.compute(node, operands, rewriter)
        except ShapeError:
            if rewriter.graph.owner is None:
                raise
            raise Declined("the node is invalid, but its region may never run") from None

    def _growth(self, node: Node, results: list[TensorType], rewriter: Rewriter) -> int:
        """The bytes that folding would add. Declines if they are too many."""
        # The padding of a blocked layout is no waste: packing weights ahead of time is its purpose.
        growth = sum(_bytes_of(t) for t in results if not (t.layout and t.layout.is_blocked))
        for value in set(node.operands):
            is_freed = rewriter.rewiring(rewriter.graph).has_one_user(value.node)
            if is_freed and isinstance(value, Literal):
                growth -= self.stored_bytes(value)
            elif is_freed and rewriter.tensor(value).domain is not Domain.TENSOR:
                growth -= _bytes_of(rewriter.tensor(value))
        if growth > self.max_bytes:
            raise Declined("the result is too large")
        return growth


def _is_constant(value: Value, rewriter: Rewriter, encoded: dict[Value, Array]) -> bool:
    return isinstance(value, Literal) or value in encoded or _has_numbers(rewriter.tensor(value))


def _has_numbers(type_: TensorType) -> bool:
    return type_.items is not None and all(isinstance(item, int | float) for item in type_.items)


def _bytes_of(type_: TensorType) -> int:
    """The size of a tensor, or 0 if that is not known yet."""
    if type_.static_dims is None or type_.dtype is None:
        return 0
    count = math.prod(type_.static_dims)
    return type_.dtype.byte_size(count) if type_.dtype.bits else count * _BYTES_PER_STRING
