"""What onnxruntime's quantiser emits."""

from collections.abc import Sequence
from typing import Any

from loco import Context, Node, Results, ShapeError, TensorType, Value, float32, op, shapes
from loco.dialects.canonical.builder import Builder, Expanded, Var
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.microsoft.fused import channels_first, channels_last
from loco.dialects.onnx.microsoft.packed import PackedRules
from loco.dialects.onnx.ops import pools, quantization, windows
from loco.dialects.onnx.ops.base import Ints, OnnxOp
from loco.dialects.onnx.ops.broadcasting import broadcast_dims
from loco.dialects.onnx.ops.joining import concatenated
from loco.dialects.onnx.ops.products import (
    as_matrix,
    as_rows,
    centred_product,
    gemm_dims,
    matmul_dims,
    product_scale,
    requantized,
)
from loco.dialects.onnx.ops.recurrent import LSTM, recurrent_results
from loco.dialects.onnx.ops.unary import Unary
from loco.symbolic import product


def _shared_fields(b: Builder, node: Node, base: type[Node]) -> dict[str, Any]:
    """The fields with which a node of a base class would do the same."""
    fields = {field.name: getattr(node, field.name) for field in base.schema.fields}
    return {name: b[x] if isinstance(x, Value) else x for name, x in fields.items()}


def _real(b: Builder, x: Value, scale: Value, zero_point: Value | None) -> Var:
    return b.dequantize(b[x], b[scale], b[zero_point])


def _biased(b: Builder, product: Var, scale: Var, bias: Value | None) -> Var:
    """The real numbers for a product of codes."""
    result = product.astype(scale.dtype) * scale
    return result if bias is None else result + b[bias]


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

    def _apply(self, b: Builder, x: Var) -> Var:
        """What the op does to real numbers."""
        raise NotImplementedError

    def expand(self, b: Builder) -> Var:
        y = self._apply(b, _real(b, self.x, self.x_scale, self.x_zero_point))
        return b.quantize(y, b[self.y_scale], b[self.y_zero_point], dtype=b[self.x].dtype)


@op(MICROSOFT)
class QLinearSigmoid(QLinearUnary):
    def _apply(self, b: Builder, x: Var) -> Var:
        return b.sigmoid(x)


@op(MICROSOFT)
class QLinearLeakyRelu(QLinearUnary):
    alpha: float = 0.01

    def _apply(self, b: Builder, x: Var) -> Var:
        return b.leaky_relu(x, self.alpha)


@op(MICROSOFT)
class QLinearSoftmax(QLinearUnary):
    """`opset_attribute` is the version of the Softmax that it stands for."""

    axis: int = -1
    opset_attribute: int | None = None

    def _apply(self, b: Builder, x: Var) -> Var:
        if self.opset_attribute is None or self.opset_attribute >= 13:
            return b.softmax(x, axis=self.axis)
        axis = shapes.normalize_axis(self.axis, x.ndim)
        rows = b.reshape(x, (*x.shape[:axis], product(x.shape[axis:])))
        return b.reshape(b.softmax(rows), x.shape)


@op(MICROSOFT)
class QLinearGlobalAveragePool(QLinearUnary):
    channels_last: int = 0

    def spatial_axes(self, rank: int) -> range:
        """The axes that it averages."""
        return range(1, rank - 1) if self.channels_last else range(2, rank)

    def _apply(self, b: Builder, x: Var) -> Var:
        return b.mean(x, axis=self.spatial_axes(x.ndim), keepdims=True)


@op(MICROSOFT)
class QLinearReduceMean(QLinearUnary):
    axes: Ints
    keepdims: int

    def _apply(self, b: Builder, x: Var) -> Var:
        return b.mean(x, axis=self.axes or None, keepdims=bool(self.keepdims))


@op(MICROSOFT)
class QLinearAveragePool(pools.Pool):
    x_scale: Value
    x_zero_point: Value | None
    y_scale: Value
    y_zero_point: Value | None
    channels_last: int = 0
    count_include_pad: int = 0

    def expand(self, b: Builder) -> Var:
        x, fields = (
            _real(b, self.x, self.x_scale, self.x_zero_point),
            _shared_fields(b, self, pools.Pool),
        )
        fields["x"] = b.moveaxis(x, -1, 1) if self.channels_last else x
        y = b.call(pools.AveragePool, **fields, count_include_pad=self.count_include_pad)
        y = b.moveaxis(y, 1, -1) if self.channels_last else y
        return b.quantize(y, b[self.y_scale], b[self.y_zero_point], dtype=b[self.x].dtype)


@op(MICROSOFT)
class QLinearConv(windows.QLinearConv):
    channels_last: int = 0

    def expand(self, b: Builder) -> Var:
        fields, channels = (
            _shared_fields(b, self, windows.QLinearConv),
            -1 if self.channels_last else 1,
        )
        fields["x"] = b.moveaxis(b[self.x], channels, 1)
        return b.moveaxis(b.call(windows.QLinearConv, **fields), 1, channels)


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

    def _apply(self, left: Var, right: Var) -> Var:
        """What the op does to real numbers."""
        raise NotImplementedError

    def expand(self, b: Builder) -> Var:
        left = _real(b, self.a, self.a_scale, self.a_zero_point)
        result = self._apply(left, _real(b, self.b, self.b_scale, self.b_zero_point))
        return b.quantize(result, b[self.c_scale], b[self.c_zero_point], dtype=b[self.a].dtype)


@op(MICROSOFT)
class QLinearAdd(QLinearBinary):
    def _apply(self, left: Var, right: Var) -> Var:
        return left + right


@op(MICROSOFT)
class QLinearMul(QLinearBinary):
    def _apply(self, left: Var, right: Var) -> Var:
        return left * right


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

    def expand(self, b: Builder) -> Var:
        x = _real(b, self.x, self.x_scale, self.x_zero_point)
        chosen = b.where(b[self.condition], x, _real(b, self.y, self.y_scale, self.y_zero_point))
        return b.quantize(chosen, b[self.z_scale], b[self.z_zero_point])


@op(MICROSOFT)
class QLinearConcat(OnnxOp):
    """`inputs` holds each tensor followed by its scale and its zero point."""

    y_scale: Value
    y_zero_point: Value
    inputs: Sequence[Value]
    axis: int

    def expand(self, b: Builder) -> Var:
        if len(self.inputs) % 3:
            raise ShapeError("each tensor needs a scale and a zero point")
        parts = [_real(b, *self.inputs[at : at + 3]) for at in range(0, len(self.inputs), 3)]
        return b.quantize(b.concat(parts, axis=self.axis), b[self.y_scale], b[self.y_zero_point])


@op(MICROSOFT)
class QGemm(OnnxOp):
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
    alpha: float = 1.0

    def expand(self, b: Builder) -> Var:
        left, right = as_rows(b, b[self.a]), b[self.b]
        left, right = left.mT if self.transA else left, right.mT if self.transB else right
        total = centred_product(b, left, b[self.a_zero_point], right, b[self.b_zero_point])
        total = total if self.c is None else total + b[self.c]
        scale = product_scale(b, self.alpha * b[self.a_scale], b[self.b_scale])
        if self.y_scale is None or self.y_zero_point is None:
            return _biased(b, total, scale, None)
        return requantized(b, total, scale, b[self.y_scale], b[self.y_zero_point])


@op(MICROSOFT)
class DynamicQuantizeMatMul(OnnxOp):
    a: Value
    b: Value
    b_scale: Value
    b_zero_point: Value | None = None
    bias: Value | None = None

    def expand(self, b: Builder) -> Var:
        codes, scale, zero_point = quantization.dynamically_quantized(b, b[self.a])
        total = centred_product(b, codes, zero_point, b[self.b], b[self.b_zero_point])
        return _biased(b, total, product_scale(b, scale, b[self.b_scale]), self.bias)


@op(MICROSOFT)
class MatMulIntegerToFloat(OnnxOp):
    a: Value
    b: Value
    a_scale: Value
    b_scale: Value
    a_zero_point: Value | None = None
    b_zero_point: Value | None = None
    bias: Value | None = None

    def expand(self, b: Builder) -> Var:
        total = centred_product(b, b[self.a], b[self.a_zero_point], b[self.b], b[self.b_zero_point])
        scale = product_scale(b, b[self.a_scale], b[self.b_scale])
        return _biased(b, total, scale, self.bias).astype(b[self.b_scale].dtype)


@op(MICROSOFT)
class DynamicQuantizeLSTM(LSTM):
    w_scale: Value | None = None
    w_zero_point: Value | None = None
    r_scale: Value | None = None
    r_zero_point: Value | None = None

    def expand(self, b: Builder) -> Expanded:
        """An LSTM of the real weights. onnxruntime also rounds what they multiply to 8 bits."""
        fields = _shared_fields(b, self, LSTM)
        sides = ("w", self.w_scale, self.w_zero_point), ("r", self.r_scale, self.r_zero_point)
        for name, scale, zero_point in sides:
            if scale is None or zero_point is None:
                raise ShapeError(f"{name} needs a scale and a zero point")
            codes = fields[name].mT.astype(float32)
            step, zero = (b.reshape(b[x], (codes.shape[0], -1, 1)) for x in (scale, zero_point))
            fields[name] = (codes - zero.astype(float32)) * step
        return b.call_all(LSTM, **fields)


class QuantizedRules(PackedRules, dialect=MICROSOFT):
    def visit_QLinearGlobalAveragePool(
        self, node: QLinearGlobalAveragePool, context: Context
    ) -> Results:
        x = context.tensor(node.x)
        return x.with_dims(shapes.reduce(x.dims, node.spatial_axes(x.rank), keep_dims=True))

    def visit_QLinearReduceMean(self, node: QLinearReduceMean, context: Context) -> Results:
        x = context.tensor(node.x)
        return x.with_dims(shapes.reduce(x.dims, node.axes or None, bool(node.keepdims)))

    def visit_QLinearAveragePool(self, node: QLinearAveragePool, context: Context) -> Results:
        x = context.tensor(node.x)
        if node.channels_last:
            return x.with_dims(
                channels_last(pools.pooled(context, node, channels_first(x.known_dims)))
            )
        return x.with_dims(pools.pooled(context, node, x.known_dims))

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

    def visit_DynamicQuantizeLSTM(self, node: DynamicQuantizeLSTM, context: Context) -> Results:
        return recurrent_results(context, node, node.hidden_size or context.dims(node.r, rank=3)[1])
