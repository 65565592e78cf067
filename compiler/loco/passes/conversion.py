"""Moving nodes to other types, with conversions only at the borders."""

import abc
from collections.abc import Callable

from loco.dialects.canonical import AsLayout, BatchMatMul, LayoutTransfer, TensorConcat
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.canonical.convolution import Windowed
from loco.errors import Declined, ShapeError
from loco.inference.queries import answered_by
from loco.ir import Graph, Literal, Node, Value, copy_node, has_effects
from loco.ir.interfaces import CastOp, ElementwiseOp, TransposeOp, ViewOp
from loco.layout import Layout
from loco.rewrite import Pass, Rewriter
from loco.types import TensorType
from loco.types.dtypes import float16, float32


class ConvertTypes(Pass):
    """Has some nodes work on converted operands, and converts their results back.

    A value is converted once for all its users, and passes from one such node to the next as it
    is. So conversions remain only at the borders, and those of constants are left for folding.
    Subclass it, and write `convert` and `restore`.

    Args:
        supported: Picks the nodes. It may ask `loco.type_of`.
    """

    def __init__(self, supported: Callable[[Node], bool]) -> None:
        self.supported = supported

    @abc.abstractmethod
    def convert(self, b: Builder, x: Var) -> Var:
        """A value in its new type, or itself if it is to stay. Declining leaves the node."""

    @abc.abstractmethod
    def restore(self, b: Builder, x: Var, original: TensorType) -> Var:
        """A new result in the type that the old one had."""

    def rebuild(self, b: Builder, node: Node, operands: list[Var]) -> list[Var]:
        """The results for converted operands. By default they are those of a copy of the node."""
        new = dict(zip(node.operands, operands, strict=True))
        return b.call_all(lambda: copy_node(node, lambda value: new[value].value))

    def rewrite(self, rewriter: Rewriter) -> bool:
        with answered_by(rewriter.root, rewriter.type_of):
            return self._convert_graph(rewriter.root, rewriter)

    def _convert_graph(self, graph: Graph, rewriter: Rewriter) -> bool:
        converted: dict[Value, Value] = {}
        changed = False
        for node in rewriter.sweep(graph):
            for region in node.regions:
                changed |= self._convert_graph(region, rewriter)
            is_plain = not (isinstance(node, Literal) or node.regions or has_effects(node))
            if is_plain and self.supported(node):
                changed |= self._convert_node(node, rewriter, converted)
        return changed

    def _convert_node(self, node: Node, rewriter: Rewriter, converted: dict[Value, Value]) -> bool:
        added: list[Node | None] = []
        graph = rewriter.graph
        graph.observers.append(added.append)
        try:
            results = rewriter.attempt(lambda: self._results(node, rewriter, converted))
        except (Declined, ShapeError):  # the op does not work on such types
            results = None
        finally:
            graph.observers.remove(added.append)
        if results is not None:
            rewriter.replace(node, results)
        rewriter.rewiring(graph).discard(filter(None, added))
        return results is not None

    def _results(self, node: Node, rewriter: Rewriter, converted: dict[Value, Value]) -> list[Var]:
        b = rewriter.builder
        for value in node.operands:
            if value not in converted or converted[value].node.graph is None:
                converted[value] = self.convert(b, b[value]).value
        if all(converted[value] is value for value in node.operands):
            raise Declined("there is nothing to convert")
        results = self.rebuild(b, node, [b[converted[value]] for value in node.operands])
        restored = []
        for old, new in zip(node.results, results, strict=True):
            new.value.name = None
            restored.append(self.restore(b, new, rewriter.tensor(old)))
            if not rewriter.can_replace(old, restored[-1].value):
                raise Declined("the result cannot be converted back")
            converted[restored[-1].value] = new.value
        return restored


def _suits_float16(node: Node) -> bool:
    return isinstance(node, Windowed | BatchMatMul | TensorConcat | ViewOp | TransposeOp) or (
        isinstance(node, ElementwiseOp) and getattr(node, "keeps_zero", False) is True
    )


class ToFloat16(ConvertTypes):
    """Has nodes work on float16 instead of float32. Inputs and outputs keep their dtypes.

    Args:
        supported: By default convolutions, pools, products, activations and ops that only move
            elements. Sums, norms and masks could overflow.
    """

    def __init__(self, supported: Callable[[Node], bool] = _suits_float16) -> None:
        super().__init__(lambda node: supported(node) and not isinstance(node, CastOp))

    def convert(self, b: Builder, x: Var) -> Var:
        return x.astype(float16) if getattr(x.type, "dtype", None) is float32 else x

    def restore(self, b: Builder, x: Var, original: TensorType) -> Var:
        return x.astype(original.dtype) if original.dtype is float32 else x


class ToLayout(ConvertTypes):
    """Has nodes work on tensors in a blocked layout, where their rules allow that.

    Args:
        plain: The layout that the graph's tensors of its rank are in.
    """

    def __init__(
        self,
        blocked: Layout | str,
        supported: Callable[[Node], bool] = lambda node: isinstance(node, ElementwiseOp),
        plain: Layout | str = "NCHW",
    ) -> None:
        super().__init__(supported)
        self.blocked, self.plain = Layout.of(blocked), Layout.of(plain)

    def convert(self, b: Builder, x: Var) -> Var:
        if x.ndim != self.plain.rank or x.tensor.layout not in (None, self.plain):
            return x
        return b.call(LayoutTransfer, x, self.plain, self.blocked)

    def rebuild(self, b: Builder, node: Node, operands: list[Var]) -> list[Var]:
        """Different shapes can fill the same blocks, and would then not be broadcast."""
        given = {b.reasoner.dims(value) for value in node.operands} - {()}
        if isinstance(node, ElementwiseOp) and len(given) > 1:
            raise Declined("the operands broadcast")
        return super().rebuild(b, node, operands)

    def restore(self, b: Builder, x: Var, original: TensorType) -> Var:
        if x.tensor.layout == original.layout:
            return x
        plain = b.call(
            LayoutTransfer, x, self.blocked, self.plain, b.asarray(original.dims, "int64")
        )
        return plain if original.layout else b.call(AsLayout, plain)
