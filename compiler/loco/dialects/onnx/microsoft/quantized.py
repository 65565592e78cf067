"""What onnxruntime's quantiser emits."""

from collections.abc import Sequence

from loco import Context, Results, ShapeInferenceRule, TensorType, Value, float32, op, shapes, uint8
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.microsoft.fused import channels_first, channels_last
from loco.dialects.onnx.ops import quantization, windows
from loco.dialects.onnx.ops.base import Ints, OnnxOp
from loco.dialects.onnx.ops.broadcasting import broadcast_dims
from loco.dialects.onnx.ops.joining import concatenated
from loco.dialects.onnx.ops.products import as_matrix, gemm_dims, matmul_dims
from loco.dialects.onnx.ops.recurrent import LSTM, recurrent_results
from loco.dialects.onnx.ops.unary import Unary


@op(MICROSOFT)
class QuantizeLinear(quantization.QuantizeLinear):
    pass


@op(MICROSOFT)
class DequantizeLinear(quantization.DequantizeLinear):
    pass


@op(MICROSOFT, family=True)
class QLinearUnary(Unary):
    x_scale: Value
    x_zero_point: Value | None
    y_scale: Value
    y_zero_point: Value | None


@op(MICROSOFT)
class QLinearSigmoid(QLinearUnary):
    pass


@op(MICROSOFT)
class QLinearLeakyRelu(QLinearUnary):
    passes_through = "alpha"


@op(MICROSOFT)
class QLinearSoftmax(QLinearUnary):
    passes_through = "axis opset"


@op(MICROSOFT)
class QLinearGlobalAveragePool(QLinearUnary):
    channels_last: int = 0


@op(MICROSOFT)
class QLinearReduceMean(QLinearUnary):
    axes: Ints
    keepdims: int


@op(MICROSOFT)
class QLinearAveragePool(windows.Pool):
    passes_through = "count_include_pad"
    x_scale: Value
    x_zero_point: Value | None
    y_scale: Value
    y_zero_point: Value | None
    channels_last: int = 0


@op(MICROSOFT)
class QLinearConv(windows.QLinearConv):
    channels_last: int = 0


@op(MICROSOFT, family=True)
class QLinearBinary(OnnxOp):
    a: Value
    a_scale: Value
    a_zero_point: Value | None
    b: Value
    b_scale: Value
    b_zero_point: Value | None
    c_scale: Value
    c_zero_point: Value | None


@op(MICROSOFT)
class QLinearAdd(QLinearBinary):
    pass


@op(MICROSOFT)
class QLinearMul(QLinearBinary):
    pass


@op(MICROSOFT)
class QLinearWhere(OnnxOp):
    condition: Value
    x: Value
    x_scale: Value
    x_zero_point: Value
    y: Value
    y_scale: Value
    y_zero_point: Value
    z_scale: Value
    z_zero_point: Value


@op(MICROSOFT)
class QLinearConcat(OnnxOp):
    """`inputs` holds each tensor followed by its scale and its zero point."""

    y_scale: Value
    y_zero_point: Value
    inputs: Sequence[Value]
    axis: int


@op(MICROSOFT)
class QGemm(OnnxOp):
    passes_through = "alpha"
    a: Value
    a_scale: Value
    a_zero_point: Value
    b: Value
    b_scale: Value
    b_zero_point: Value
    c: Value | None = None
    y_scale: Value | None = None
    y_zero_point: Value | None = None
    transA: int = 0
    transB: int = 0


@op(MICROSOFT)
class DynamicQuantizeMatMul(OnnxOp):
    a: Value
    b: Value
    b_scale: Value
    b_zero_point: Value | None = None
    bias: Value | None = None


@op(MICROSOFT)
class MatMulIntegerToFloat(OnnxOp):
    a: Value
    b: Value
    a_scale: Value
    b_scale: Value
    a_zero_point: Value | None = None
    b_zero_point: Value | None = None
    bias: Value | None = None


@op(MICROSOFT, family=True, kw_only=True)
class BlockMatMul(OnnxOp):
    """A product with packed weights of `K` rows and `N` columns."""

    K: int
    N: int


@op(MICROSOFT)
class MatMulNBits(BlockMatMul):
    passes_through = "accuracy_level bits block_size weight_prepacked"
    a: Value
    b: Value
    scales: Value
    zero_points: Value | None = None
    g_idx: Value | None = None
    bias: Value | None = None


@op(MICROSOFT)
class MatMulBnb4(BlockMatMul):
    passes_through = "block_size quant_type training_mode"
    a: Value
    b: Value
    absmax: Value
    transB: int = 1


@op(MICROSOFT)
class GatherBlockQuantized(OnnxOp):
    passes_through = "block_size quantize_axis"
    x: Value
    indices: Value
    scales: Value
    zero_points: Value | None = None
    bits: int = 4
    gather_axis: int = 0


@op(MICROSOFT)
class DynamicQuantizeLSTM(LSTM):
    w_scale: Value | None = None
    w_zero_point: Value | None = None
    r_scale: Value | None = None
    r_zero_point: Value | None = None


class QuantizedRules(ShapeInferenceRule, dialect=MICROSOFT):
    def visit_QLinearGlobalAveragePool(
        self, node: QLinearGlobalAveragePool, context: Context
    ) -> Results:
        x = context.tensor(node.x)
        axes = range(1, x.rank - 1) if node.channels_last else range(2, x.rank)
        return x.with_dims(shapes.reduce(x.dims, axes, keep_dims=True))

    def visit_QLinearReduceMean(self, node: QLinearReduceMean, context: Context) -> Results:
        x = context.tensor(node.x)
        return x.with_dims(shapes.reduce(x.dims, node.axes or None, bool(node.keepdims)))

    def visit_QLinearAveragePool(self, node: QLinearAveragePool, context: Context) -> Results:
        x = context.tensor(node.x)
        if node.channels_last:
            return x.with_dims(
                channels_last(windows.pooled(context, node, channels_first(x.known_dims)))
            )
        return x.with_dims(windows.pooled(context, node, x.known_dims))

    def visit_QLinearConv(self, node: QLinearConv, context: Context) -> Results:
        x, w = context.tensor(node.x).known_dims, context.tensor(node.w).known_dims
        dims = windows.convolved(
            context, node, channels_first(x) if node.channels_last else x, w, node.bias
        )
        return TensorType(
            context.dtype(node.y_zero_point), channels_last(dims) if node.channels_last else dims
        )

    def visit_QLinearBinary(self, node: QLinearBinary, context: Context) -> Results:
        return TensorType(context.dtype(node.a, node.b), broadcast_dims(context, [node.a, node.b]))

    def visit_QLinearWhere(self, node: QLinearWhere, context: Context) -> Results:
        dims = broadcast_dims(context, [node.condition, node.x, node.y])
        return TensorType(context.dtype(node.x, node.y), dims)

    def visit_QLinearConcat(self, node: QLinearConcat, context: Context) -> Results:
        dims = concatenated(context, [context.tensor(x) for x in node.inputs[::3]], node.axis)
        return TensorType(context.dtype(node.y_zero_point), dims)

    def visit_QGemm(self, node: QGemm, context: Context) -> Results:
        dtype = float32 if node.y_zero_point is None else context.dtype(node.y_zero_point)
        return TensorType(
            dtype,
            gemm_dims(
                context, as_matrix(context, node.a), node.b, node.c, (node.transA, node.transB)
            ),
        )

    def visit_DynamicQuantizeMatMul(
        self, node: DynamicQuantizeMatMul | MatMulIntegerToFloat, context: Context
    ) -> Results:
        return TensorType(context.dtype(node.b_scale), matmul_dims(context, node.a, node.b))

    visit_MatMulIntegerToFloat = visit_DynamicQuantizeMatMul

    def visit_BlockMatMul(self, node: MatMulNBits | MatMulBnb4, context: Context) -> Results:
        a = context.tensor(node.a)
        weights = shapes.swap_last_axes(
            (node.K, node.N), isinstance(node, MatMulBnb4) and not node.transB
        )
        return a.with_dims(
            None if a.known_dims is None else shapes.matmul(context, a.dims, weights)
        )

    def visit_GatherBlockQuantized(self, node: GatherBlockQuantized, context: Context) -> Results:
        x = context.tensor(node.x)
        dims = x.dims
        if x.dtype is uint8 and node.bits in (2, 4):  # several elements share a byte
            dims = shapes.with_dim(
                dims, -1, dims[shapes.normalize_axis(-1, x.rank)] * (8 // node.bits)
            )
        dims = shapes.gather(context, dims, context.dims(node.indices), node.gather_axis)
        return TensorType(context.dtype(node.scales), dims)

    def visit_DynamicQuantizeLSTM(self, node: DynamicQuantizeLSTM, context: Context) -> Results:
        return recurrent_results(context, node, node.hidden_size or context.dims(node.r, rank=3)[1])
