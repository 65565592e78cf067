"""Constant folding for ONNX, wherever onnxruntime would compute the same."""

import math
import re
from collections.abc import Sequence

import numpy as np
from onnx import SparseTensorProto, TensorProto

from loco import Array, Declined, DType, Graph, Literal, Node, ShapeError, Tensor, TensorType, Value
from loco.dialects.onnx.ops.base import Initializer
from loco.dialects.onnx.ops.broadcasting import Pow
from loco.dialects.onnx.ops.quantization import DequantizeLinear, QuantizeLinear
from loco.dialects.onnx.ops.reductions import ArgExtreme, ReduceMax, ReduceMin, Reduction
from loco.dialects.onnx.tensors import StoredTensor
from loco.interpreter import evaluate
from loco.ir import walk
from loco.ir.interfaces import BroadcastOp, ConcatOp, TransposeOp, ViewOp
from loco.passes import FoldConstants
from loco.rewrite import Replacement, Rewriter

_MAX_INLINED_BYTES = 2**16
_MAX_REQUANTISED = 4096
_MAX_REQUANTISING_OPS = 6
_REQUANTISING = (QuantizeLinear, DequantizeLinear, ViewOp, TransposeOp, BroadcastOp, ConcatOp)
_QUANTISED_OP = re.compile("[Qq]uantize|^Q[A-Z]|Integer|NBits|Bnb4")


class FoldOnnxConstants(FoldConstants):
    """Folds into initializers, and leaves external weights where they are.

    All its folds together may grow the graph's constants by `max_growth` bytes, or else by 1 MiB
    or a tenth, whichever is more.
    Quantised ops stay, since they keep weights small and back ends look for them.
    """

    def __init__(self, graph: Graph, max_growth: int | None = None) -> None:
        sizes = [self.stored_bytes(node) for node in walk(graph) if isinstance(node, Literal)]
        super().__init__(max(2**20, sum(sizes) // 10) if max_growth is None else max_growth)
        self._dequantised: set[Value] = set()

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

    def may_fold(self, node: Node, rewriter: Rewriter) -> bool:
        """Inference follows small values through a quantiser, so its float users stay as well."""
        if _QUANTISED_OP.search(type(node).__name__) or (
            not self._dequantised.isdisjoint(node.operands)
            and all(_is_float(rewriter.tensor(result)) for result in node.results)
        ):
            self._dequantised.update(node.results)
            return False
        return super().may_fold(node, rewriter)

    def compute(self, node: Node, operands: Sequence[Array], rewriter: Rewriter) -> list[Array]:
        if any(map(stays_external, node.operands)):
            raise Declined("it would move weights into the model, which has to stay under 2 GB")
        _check_runtimes_agree(node, operands)
        try:
            return super().compute(node, operands, rewriter)
        except ShapeError:
            if node.schema.has_kernel:
                raise
            raise Declined("onnxruntime may take data that canonical ops refuse") from None


def fold_requantised(node: QuantizeLinear, rewriter: Rewriter) -> Replacement:
    """A small constant that is dequantised, worked on and quantised again, as a quantised one."""
    arrays: dict[Value, Array] = {}

    def computed(value: Value, depth: int) -> Array:
        source, dims = value.node, rewriter.tensor(value).static_dims
        if dims is None or math.prod(dims) > _MAX_REQUANTISED or not depth:
            raise Declined("it is no small constant")
        if isinstance(source, Literal):
            return rewriter.constant(value)
        if not isinstance(source, _REQUANTISING) or source in rewriter.frozen:
            raise Declined("it does more than move elements")
        if value not in arrays:
            operands = [computed(x, depth - 1) for x in source.operands]
            arrays.update(zip(source.results, evaluate(source, operands), strict=True))
        return arrays[value]

    result = computed(node, _MAX_REQUANTISING_OPS)
    if not any(isinstance(value.node, DequantizeLinear) for value in arrays):
        return None  # back ends look for the quantiser of a float weight
    return rewriter.add(Initializer(Tensor(result, rewriter.tensor(node).dtype)))


def stays_external(value: object) -> bool:
    """Whether a value is a weight in a file of its own, too large to be moved into the model."""
    return (
        isinstance(value, Literal)
        and _is_external(value)
        and value.tensor.nbytes > _MAX_INLINED_BYTES
    )


def _is_external(value: Value) -> bool:
    tensor = value.tensor if isinstance(value, Literal) else None
    proto = tensor.proto if isinstance(tensor, StoredTensor) else None
    return isinstance(proto, TensorProto) and proto.data_location == TensorProto.EXTERNAL


def _is_float(type_: TensorType) -> bool:
    return type_.dtype is not None and type_.dtype.is_float


def _check_runtimes_agree(node: Node, operands: Sequence[Array]) -> None:
    """Decline data on which onnxruntime departs from the op's meaning."""
    if isinstance(node, Pow):
        node.check_exact(*operands)
    if isinstance(node, Reduction | ArgExtreme) and DType.of(operands[0].dtype).is_float:
        if not operands[0].size:
            raise Declined("runtimes differ on what an empty tensor reduces to")
        if isinstance(node, ArgExtreme | ReduceMax | ReduceMin) and np.isnan(operands[0]).any():
            raise Declined("runtimes differ on where a NaN is in the order")
