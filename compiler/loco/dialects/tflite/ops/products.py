"""Matrix products, diagonals and the Fourier transform."""

import enum
from typing import ClassVar

import loco
from loco import Builder, Context, Declined, Dim, DType, Results, Value, Var, op, shapes
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Fused,
    TFLiteOp,
    Unary,
    check_count,
    dims_of_rank_from,
    reinterpreted,
    result,
    sizes,
)
from loco.symbolic import equal, product


class WeightsFormat(enum.Enum):
    """The order in which a fully connected layer stores its weights."""

    DEFAULT = 0
    SHUFFLED_4X16_INT8 = 1
    SHUFFLED_16X1_FLOAT32 = 127


@op(TFLITE)
class FullyConnected(Fused):
    """The weights are [out, in]. Unless `keep_num_dims`, `x` is first cut into rows of `in`."""

    x: Value
    weights: Value
    bias: Value | None = None
    keep_num_dims: bool = False
    weights_format: WeightsFormat = WeightsFormat.DEFAULT
    asymmetric_quantize_inputs: bool = False
    quantized_bias_type: DType | None = None
    dtype: DType | None = None

    def expand(self, b: Builder) -> Var:
        if self.weights_format is not WeightsFormat.DEFAULT:
            raise Declined("the weights are shuffled")
        [type_], x, weights = b.results_of(self), self.real(b, self.x), self.real(b, self.weights)
        rows, depth = type_.dims[:-1], weights.shape[1]
        if not b.proves(equal(x.size, product(rows) * depth)):
            x = b.reshape(x, (x.size,))[: product(rows) * depth]
        y = b.reshape(x, (*rows, depth)) @ weights.T
        if self.bias is not None and depth != 0:
            y = y + self.real_bias(b, self.bias, self.x, self.weights)
        return self.finish(b, y)


@op(TFLITE)
class BatchMatMul(TFLiteOp):
    x: Value
    y: Value
    adjoint_lhs: bool = False
    adjoint_rhs: bool = False
    asymmetric_quantize_inputs: bool = False
    dtype: DType | None = None

    def expand(self, b: Builder) -> Var:
        if self.dtype is loco.int32 and b[self.x].dtype is loco.int8:  # the sums, not scaled
            x, y = (self._centered(b, operand) for operand in self.operands)
        else:
            x, y = self.real(b, self.x), self.real(b, self.y)
        return self.finish(b, (x.mT if self.adjoint_lhs else x) @ (y.mT if self.adjoint_rhs else y))

    def _centered(self, b: Builder, operand: Value) -> Var:
        wide, scaling = b[operand].astype(loco.int32), self.scaling(operand)
        return wide - scaling.zero_point[0] if scaling and scaling.zero_point else wide


@op(TFLITE)
class MatrixDiag(TFLiteOp):
    x: Value

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        size = dims_of_rank_from(b.reasoner, self.x, 1)[-1]
        return b.where(b.eye(size, dtype=loco.bool_), x[..., None], b.asarray(0, x.dtype))


@op(TFLITE)
class MatrixSetDiag(Unary):
    diagonal: Value

    def expand(self, b: Builder) -> Var:
        x, diagonal = b[self.x], b[self.diagonal]
        *_, rows, columns = dims_of_rank_from(b.reasoner, self.x, 2)
        widths = [*[(0, 0)] * (diagonal.ndim - 1), (0, columns - diagonal.shape[-1])]
        return b.where(
            b.eye(rows, columns, dtype=loco.bool_), b.pad(diagonal, widths)[..., None, :], x
        )


@op(TFLITE)
class RFFT2D(TFLiteOp):
    dtype: ClassVar[DType] = loco.complex64
    x: Value
    fft_length: Value

    def expand(self, b: Builder) -> Var:
        b.results_of(self)  # for what the rule requires
        height, width = b.sizes(b[self.fft_length])
        rows = b.rfft(b[self.x][..., None], n=width)
        return reinterpreted(b, b.fft(rows, n=height, axis=-3), self.dtype)


class ProductRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_FullyConnected(self, node: FullyConnected, context: Context) -> Results:
        units, depth = context.dims(node.weights, 2)
        if context.proves(depth >= 1):  # with no depth, LiteRT does not look at the bias
            check_count(context, node.bias, units, "the number of units")
        if not node.keep_num_dims:
            return result(node, context, [_row_count(context, node.x, depth), units])
        *rows, last = dims_of_rank_from(context, node.x, 1)
        fits = equal(last, depth) | equal(depth, 0)
        context.require_of(fits, last, depth, "the contracted dims differ")
        return result(node, context, [*rows, units])

    def visit_BatchMatMul(self, node: BatchMatMul, context: Context) -> Results:
        left = shapes.swap_last_axes(dims_of_rank_from(context, node.x, 2), node.adjoint_lhs)
        right = shapes.swap_last_axes(dims_of_rank_from(context, node.y, 2), node.adjoint_rhs)
        return result(node, context, shapes.matmul(context, left, right))

    def visit_RFFT2D(self, node: RFFT2D, context: Context) -> Results:
        *batch, _, _ = dims_of_rank_from(context, node.x, 2)
        height, width = sizes(context, node.fft_length, 2)
        return result(node, context, [*batch, height, width // 2 + 1])


def _row_count(context: Context, x: Value, depth: Dim) -> Dim:
    """How many rows LiteRT cuts `x` into. It drops what is left over."""
    dims = context.tensor(x).known_dims
    if dims is None:
        return context.fresh()
    if depth == 0 or dims[-1:] == (depth,):  # with no depth to cut by, the rows are those of `x`
        return product(dims[:-1])
    return product(dims) // depth if context.assume(depth >= 1) else context.fresh()
