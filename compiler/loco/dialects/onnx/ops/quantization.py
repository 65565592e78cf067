"""Ops that quantise and pack."""

from loco import Context, Results, ShapeError, TensorType, Value, float32, op, shapes, uint8
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxNode, OnnxOp, OnnxRule
from loco.symbolic import ceil_div


@op(ONNX, family=True)
class Quantization(OnnxOp):
    passes_through = "axis block_size precision saturate"
    x: Value
    scale: Value
    zero_point: Value | None = None
    output_dtype: int = 0


@op(ONNX)
class QuantizeLinear(Quantization):
    pass


@op(ONNX)
class DequantizeLinear(Quantization):
    pass


@op(ONNX)
class DynamicQuantizeLinear(OnnxNode):
    x: Value


@op(ONNX)
class DequantizePacked(OnnxOp):
    passes_through = "format"
    x: Value
    shape: Ints
    output_dtype: int = 1


@op(ONNX)
class Pack(OnnxOp):
    x: Value
    axis: int = -1
    bits: int | None = None
    group_size: int | None = None
    output_type: int = 2
    radix: int | None = None


@op(ONNX)
class Unpack(OnnxOp):
    passes_through = "bits group_size radix"
    x: Value
    count: Value
    axis: int = -1


class QuantizationRules(OnnxRule):
    def visit_QuantizeLinear(self, node: Quantization, context: Context) -> Results:
        x = context.tensor(node.x)
        if node.output_dtype:
            return x.with_dtype(from_onnx(node.output_dtype))
        return x.with_dtype(uint8 if node.zero_point is None else context.dtype(node.zero_point))

    def visit_DequantizeLinear(self, node: Quantization, context: Context) -> Results:
        dtype = from_onnx(node.output_dtype) if node.output_dtype else context.dtype(node.scale)
        return context.tensor(node.x).with_dtype(dtype)

    def visit_DynamicQuantizeLinear(self, node: DynamicQuantizeLinear, context: Context) -> Results:
        return (
            context.tensor(node.x).with_dtype(uint8),
            TensorType(float32, ()),
            TensorType(uint8, ()),
        )

    def visit_DequantizePacked(self, node: DequantizePacked, context: Context) -> Results:
        return TensorType(from_onnx(node.output_dtype), node.shape)

    def visit_Pack(self, node: Pack, context: Context) -> Results:
        dtype, dims = from_onnx(node.output_type), context.tensor(node.x).known_dims
        if node.bits is not None:
            group, width = 1, node.bits
        elif node.radix and node.group_size and 0 < node.group_size < 64:
            group, width = node.group_size, (node.radix**node.group_size - 1).bit_length()
        else:
            raise ShapeError("either bits, or radix and a group_size below 64, must be given")
        if dims is not None:
            groups = ceil_div(dims[shapes.normalize_axis(node.axis, len(dims))], group)
            dims = shapes.with_dim(dims, node.axis, ceil_div(groups * width, dtype.bits or 8))
        return TensorType(dtype, dims)

    def visit_Unpack(self, node: Unpack, context: Context) -> Results:
        [count] = shapes.non_negative(context, [context.value(node.count)])
        return TensorType(uint8, shapes.with_dim(context.dims(node.x), node.axis, count))
