"""Ops that quantise and pack."""

import math

from loco import Context, Results, ShapeError, TensorType, Value, float32, int64, op, shapes, uint8
from loco.dialects.canonical.builder import Builder, Expanded, Var
from loco.dialects.canonical.quantization import spread
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops import gguf
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxNode, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.generators import size_in
from loco.dialects.onnx.ops.packing import from_digits, to_digits
from loco.symbolic import ceil_div


@op(ONNX, family=True)
class Quantization(OnnxOp):
    x: Value
    scale: Value
    zero_point: Value | None = None
    output_dtype: int = 0
    axis: int = 1
    block_size: int = 0


@op(ONNX)
class QuantizeLinear(Quantization):
    precision: int = 0
    saturate: int = 1

    def expand(self, b: Builder) -> Var:
        x, scale = b[self.x], b[self.scale]
        if self.precision:
            scale = scale.astype(from_onnx(self.precision))
            if scale.dtype.bits == 16:  # `quantize` would divide in float32
                x = x.astype(scale.dtype) / spread(b, scale, x, self.axis, self.block_size)
                scale = b.ones_like(scale)
        dtype = b.results_of(self)[0].dtype
        return b.quantize(
            x,
            scale if scale.dtype.is_float else scale.astype(float32),
            b[self.zero_point],
            dtype=dtype,
            axis=self.axis,
            block_size=self.block_size,
            saturate=bool(self.saturate) or (dtype is not None and dtype.bits != 8),
        )


@op(ONNX)
class DequantizeLinear(Quantization):
    def expand(self, b: Builder) -> Var:
        x, scale, zero_point = b[self.x], b[self.scale], b[self.zero_point]
        dtype = from_onnx(self.output_dtype) if self.output_dtype else None
        return b.dequantize(
            x, scale, zero_point, dtype=dtype, axis=self.axis, block_size=self.block_size
        )


@op(ONNX)
class DynamicQuantizeLinear(OnnxNode):
    x: Value

    def expand(self, b: Builder) -> Expanded:
        return dynamically_quantized(b, b[self.x])


@op(ONNX)
class DequantizePacked(OnnxOp):
    x: Value
    shape: Ints
    output_dtype: int = 1
    format: str | None = None

    def expand(self, b: Builder) -> Var:
        numbers = gguf.decoded(b, b[self.x], self.format, math.prod(self.shape))
        return b.reshape(numbers, self.shape).astype(from_onnx(self.output_dtype))


@op(ONNX)
class Pack(OnnxOp):
    x: Value
    axis: int = -1
    bits: int | None = None
    group_size: int | None = None
    output_type: int = 2
    radix: int | None = None

    def expand(self, b: Builder) -> Var:
        radix, group, width = _grouping(self)
        dtype = from_onnx(self.output_type)
        groups = from_digits(b, b.moveaxis(b[self.x], self.axis, -1).astype(int64), radix, group)
        words = from_digits(b, to_digits(b, groups, 2, width), 2, dtype.bits or 8)
        return b.moveaxis(words.astype(dtype), -1, self.axis)


@op(ONNX)
class Unpack(OnnxOp):
    x: Value
    count: Value
    axis: int = -1
    bits: int | None = None
    group_size: int | None = None
    radix: int | None = None

    def expand(self, b: Builder) -> Var:
        radix, group, width = _grouping(self)
        words, count = b.moveaxis(b[self.x], self.axis, -1), size_in(b, b[self.count])
        bits = to_digits(b, words.astype(int64), 2, words.dtype.bits or 8)
        codes = to_digits(b, from_digits(b, bits, 2, width), radix, group)
        return b.moveaxis(b.take(codes, b.arange(count), axis=-1).astype(uint8), -1, self.axis)


def dynamically_quantized(b: Builder, x: Var) -> tuple[Var, Var, Var]:
    """Codes of uint8 that span the range of `x` and 0, their scale and their zero point."""
    low, high = b.minimum(b.min(x), 0), b.maximum(b.max(x), 0)
    scale = b.where(high == low, 1, (high - low) / 255)
    zero_point = b.quantize(-low, scale)
    return b.quantize(x, scale, zero_point), scale, zero_point


def _grouping(node: Pack | Unpack) -> tuple[int, int, int]:
    """The radix of the codes, how many form a group, and the bits that a group takes."""
    if node.bits is not None and 1 <= node.bits <= 8:
        return 2**node.bits, 1, node.bits
    if node.bits is None and node.radix and node.group_size and 0 < node.group_size < 64:
        return node.radix, node.group_size, (node.radix**node.group_size - 1).bit_length()
    raise ShapeError("either bits from 1 to 8, or radix and a group_size below 64, must be given")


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
        _, group, width = _grouping(node)
        if dims is not None:
            groups = ceil_div(dims[shapes.normalize_axis(node.axis, len(dims))], group)
            dims = shapes.with_dim(dims, node.axis, ceil_div(groups * width, dtype.bits or 8))
        return TensorType(dtype, dims)

    def visit_Unpack(self, node: Unpack, context: Context) -> Results:
        [count] = shapes.non_negative(context, [context.value(node.count)])
        return TensorType(uint8, shapes.with_dim(context.dims(node.x), node.axis, count))
