"""Ops that make tensors: constants, sizes, ranges and random numbers."""

from typing import ClassVar

import numpy as np

import loco
from loco import (
    Array,
    Context,
    Dim,
    DType,
    Evaluation,
    Results,
    TensorType,
    Value,
    kernels,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import TFLITE, TFLiteOp, check_count, result, sizes
from loco.dialects.tflite.quantization import PerResult


@op(TFLITE, kw_only=True)
class QuantizedInput(loco.Pull):
    """An input that has quantisation parameters. Any other is a plain `Pull`."""

    quantization: PerResult = ()


@op(TFLITE, kw_only=True)
class Const(loco.Literal):
    """A stored tensor. Its data is missing if it is sparse, compressed or in another file."""

    quantization: PerResult = ()


@op(TFLITE)
class BlockConst(TFLiteOp):
    """A stored tensor in one of Circle's block formats, whose elements have no dtype."""

    shape: tuple[int, ...]
    type_code: int
    buffer: int


@op(TFLITE)
class Shape(TFLiteOp):
    x: Value
    dtype: DType = loco.int32

    def compute_plain(self, run: Evaluation) -> Array:
        return kernels.array_of_dims(run.tensor(self.x).dims, run.dtype())


@op(TFLITE)
class Rank(TFLiteOp):
    dtype: ClassVar[DType] = loco.int32
    x: Value

    def compute_plain(self, run: Evaluation) -> Array:
        return np.array(run.tensor(self.x).rank, np.int32)


@op(TFLITE)
class BroadcastArgs(TFLiteOp):
    """The shape to which the shapes in `x` and `y` broadcast."""

    x: Value
    y: Value


@op(TFLITE)
class Fill(TFLiteOp):
    shape: Value
    x: Value

    def compute_plain(self, run: Evaluation) -> Array:
        return np.broadcast_to(run[self.x].reshape(()), run.shape())


@op(TFLITE)
class Range(TFLiteOp):
    """From `x` up to `limit`."""

    x: Value
    limit: Value
    delta: Value

    def compute_plain(self, run: Evaluation) -> Array:
        if run.dtype().is_float:  # LiteRT adds up the steps, and so their rounding errors
            start, delta = kernels.concrete(run[self.x]), kernels.concrete(run[self.delta])
            steps = np.full(run.shape(), delta.reshape(()))
            steps[:1] = start
            return np.cumsum(steps)
        return kernels.arange(run[self.x], run[self.delta], *run.shape())


@op(TFLITE, family=True, kw_only=True)
class Random(TFLiteOp):
    """An op that draws random numbers."""

    is_random = True
    seed: int = 0
    seed2: int = 0
    dtype: DType = loco.float32


@op(TFLITE)
class RandomUniform(Random):
    shape: Value


@op(TFLITE)
class RandomStandardNormal(Random):
    shape: Value


@op(TFLITE)
class Multinomial(Random):
    logits: Value
    num_samples: Value


class SourceRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_BlockConst(self, node: BlockConst, context: Context) -> Results:
        return TensorType(None, node.shape)

    def visit_Shape(self, node: Shape, context: Context) -> Results:
        dims = context.tensor(node.x).known_dims
        return result(node, context, [context.fresh() if dims is None else len(dims)])

    def visit_Rank(self, node: Rank, context: Context) -> Results:
        return result(node, context, ())

    def visit_BroadcastArgs(self, node: BroadcastArgs, context: Context) -> Results:
        x, y = context.values(node.x), context.values(node.y)
        type_ = result(node, context, [max(len(x), len(y))])
        if all(context.assume(size >= 0) for size in x + y):  # LiteRT passes negative sizes on
            return type_.with_items(shapes.broadcast(context, x, y))
        return type_

    def visit_Fill(self, node: Fill, context: Context) -> Results:
        check_count(context, node.x, 1, "a scalar")
        return result(node, context, sizes(context, node.shape))

    def visit_Range(self, node: Range, context: Context) -> Results:
        dtype = context.dtype(node.x, node.limit, node.delta)
        if dtype is None or dtype.is_float:
            return TensorType(dtype, [_float_range_length(node, context)])
        start, limit, delta = map(context.value, node.operands)
        context.require((limit - start) * delta >= 0, f"the range never reaches {limit}")
        return shapes.integer_range(context, dtype, start, limit, delta)

    def visit_RandomUniform(self, node: RandomUniform, context: Context) -> Results:
        return result(node, context, sizes(context, node.shape))

    def visit_RandomStandardNormal(self, node: RandomStandardNormal, context: Context) -> Results:
        return result(node, context, sizes(context, node.shape))

    def visit_Multinomial(self, node: Multinomial, context: Context) -> Results:
        batch, _ = context.dims(node.logits, 2)
        return result(node, context, [batch, *sizes(context, node.num_samples, 1)])


def _float_range_length(node: Range, context: Context) -> Dim:
    if any(context.tensor(operand).static_dims != () for operand in node.operands):
        return context.fresh()
    items = [context.items(operand)[0] for operand in node.operands]
    if all(isinstance(item, float) for item in items):  # LiteRT rounds the quotient to float32
        return kernels.float_range_length(*np.array(items, np.float32))
    return kernels.length_of_float_range(context, loco.float32, *items)
