"""Constant folding for ONNX, with `onnx.reference` for ops that have no kernel."""

import warnings
from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, NodeProto, SparseTensorProto, TensorProto, ValueInfoProto

from loco import Array, Declined, Graph, Literal, Node, Value
from loco.dialects.onnx.ops.base import ONNX, Initializer
from loco.dialects.onnx.source import Source
from loco.dialects.onnx.tensors import StoredTensor
from loco.dialects.onnx.writer.graphs import default_opset
from loco.dialects.onnx.writer.names import Inventor, Names
from loco.dialects.onnx.writer.nodes import write_node
from loco.ir import walk
from loco.passes import FoldConstants
from loco.rewrite import Rewriter

_MAX_INLINED_BYTES = 2**16

# Ops on which onnx.reference agrees with the runtimes at every opset. It does not on others, such
# as Resize, the pools and the older Softmax. Quantisers are left out since they keep weights small.
_REFERENCE_OPS = frozenset(
    """
    Acos Acosh ArgMax ArgMin Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor Cos Cosh CumSum Einsum Erf Exp EyeLike GatherND Gemm IsInf IsNaN Log MatMul Mean
    NonZero Pow Reciprocal ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare Round Sigmoid Sin Sinh Sqrt Sum Tan Tanh Trilu
    """.split()  # noqa: SIM905
)
_IN_DOUBLES = frozenset(
    ["Pow", "ReduceL1", "ReduceL2", "ReduceMean", "ReduceProd", "ReduceSum", "ReduceSumSquare"]
)


class FoldOnnxConstants(FoldConstants):
    """Folds into initializers, and leaves external weights where they are.

    All its folds together may grow the graph's constants by 1 MiB or a tenth, whichever is more.
    """

    def __init__(self, graph: Graph) -> None:
        sizes = [self.stored_bytes(node) for node in walk(graph) if isinstance(node, Literal)]
        super().__init__(max(2**20, sum(sizes) // 10))

    def stored_bytes(self, literal: Literal) -> int:
        tensor = literal.tensor
        proto = tensor.proto if isinstance(tensor, StoredTensor) else None
        is_compact = isinstance(proto, SparseTensorProto) or (
            proto is not None and not proto.HasField("raw_data") and not _is_external(literal)
        )
        return (
            proto.ByteSize() if proto is not None and is_compact else super().stored_bytes(literal)
        )

    def spend(self, growth: int) -> None:
        self.max_bytes -= growth

    @property
    def name(self) -> str:
        return "FoldConstants"

    def literal_class(self, node: Node) -> type[Literal] | None:
        return Initializer

    def compute(self, node: Node, operands: Sequence[Array], rewriter: Rewriter) -> list[Array]:
        pairs = zip(node.operands, operands, strict=True)
        if any(array.nbytes > _MAX_INLINED_BYTES and _is_external(value) for value, array in pairs):
            raise Declined("it would move weights into the model, which has to stay under 2 GB")
        try:
            return super().compute(node, operands, rewriter)
        except Declined:
            return _by_reference(node, operands, rewriter)


def _is_external(value: Value) -> bool:
    tensor = value.tensor if isinstance(value, Literal) else None
    proto = tensor.proto if isinstance(tensor, StoredTensor) else None
    return isinstance(proto, TensorProto) and proto.data_location == TensorProto.EXTERNAL


def _by_reference(node: Node, operands: Sequence[Array], rewriter: Rewriter) -> list[Array]:
    if node.dialect is not ONNX or type(node).__name__ not in _REFERENCE_OPS:
        raise Declined("the reference is not trusted with this op")
    if not all(array.size and array.dtype.isbuiltin == 1 for array in operands):
        raise Declined("runtimes differ on empty tensors and narrow dtypes")
    if type(node).__name__ in _IN_DOUBLES and operands[0].dtype.kind != "f":
        raise Declined("onnxruntime computes this in doubles, and saturates")
    if type(node).__name__.startswith(("Arg", "ReduceM")) and np.isnan(operands[0]).any():
        raise Declined("runtimes differ on where a NaN is in the order")
    from onnx.reference import ReferenceEvaluator  # slow to load, and most models never need it

    feeds, proto = {}, NodeProto()
    names = Names(Inventor(Graph()), None)
    for value, array in zip(node.operands, operands, strict=True):
        feeds[names.define(value)] = array
    write_node(node, names, proto)
    proto.domain, proto.output[:] = "", [names.reserve("result")]
    opsets = {"": default_opset(rewriter.root.annotations[Source].model) or 1}
    inputs, outputs = (
        [ValueInfoProto(name=name) for name in group] for group in (feeds, proto.output)
    )
    graph = GraphProto(node=[proto], input=inputs, output=outputs)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            [result] = ReferenceEvaluator(graph, opsets=opsets).run(None, feeds)
    except Exception as error:  # it raises whatever numpy does
        raise Declined(f"the reference failed: {error}") from None
    array, type_ = np.asarray(result), rewriter.tensor(node.results[0])
    sizes = zip(type_.dims, array.shape, strict=False)
    fits = type_.rank == array.ndim and all(a == b for a, b in sizes if isinstance(a, int))
    if not fits or type_.dtype is None or type_.dtype.numpy != array.dtype:
        raise Declined("the reference and inference disagree")
    return [array]
