"""Ops that make tensors: constants, sizes, ranges and random numbers."""

from typing import ClassVar

import numpy as np

import loco
from loco import (
    Array,
    Builder,
    Context,
    Dim,
    DType,
    Evaluation,
    Results,
    TensorType,
    Value,
    Var,
    kernels,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import TFLITE, TFLiteOp, check_count, result, scalar, sizes
from loco.dialects.tflite.quantization import PerResult
from loco.symbolic import maximum


@op(TFLITE, kw_only=True)
class QuantizedInput(loco.Pull):
    """An input that has quantisation parameters. Any other is a plain `Pull`."""

    quantization: PerResult = ()


@op(TFLITE, kw_only=True)
class Const(loco.Literal):
    """A stored tensor. Its data is missing if it is compressed or in another file."""

    quantization: PerResult = ()


@op(TFLITE)
class BlockConst(TFLiteOp):
    """A stored tensor in one of Circle's block formats, whose elements have no dtype."""

    shape: tuple[int, ...]
    type_code: int
    buffer: int


@op(TFLITE)
class Shape(TFLiteOp):
    reads_exactly = True
    x: Value
    dtype: DType = loco.int32

    def compute(self, run: Evaluation) -> Array:
        return kernels.array_of_dims(run.tensor(self.x).dims, run.dtype())

    def expand(self, b: Builder) -> Var:
        return b.shape_of(b[self.x]).astype(self.dtype)


@op(TFLITE)
class Rank(TFLiteOp):
    reads_exactly = True
    dtype: ClassVar[DType] = loco.int32
    x: Value

    def compute(self, run: Evaluation) -> Array:
        return np.array(run.tensor(self.x).rank, np.int32)

    def expand(self, b: Builder) -> Var:
        return b.asarray(b[self.x].ndim, self.dtype)


@op(TFLITE)
class BroadcastArgs(TFLiteOp):
    """The shape to which the shapes in `x` and `y` broadcast."""

    x: Value
    y: Value

    def expand(self, b: Builder) -> Var:
        x, y = b[self.x], b[self.y]
        rank = maximum(x.size, y.size)
        x, y = (b.pad(v, [(rank - v.size, 0)], constant_values=1) for v in (x, y))
        return b.where(x == 1, y, x)


@op(TFLITE)
class Fill(TFLiteOp):
    shape: Value
    x: Value

    def expand(self, b: Builder) -> Var:
        return b.full(b[self.shape], scalar(b, self.x))


@op(TFLITE)
class Range(TFLiteOp):
    """From `x` up to `limit`."""

    x: Value
    limit: Value
    delta: Value

    def expand(self, b: Builder) -> Var:
        [type_], (start, limit, delta) = b.results_of(self), [scalar(b, x) for x in self.operands]
        if not start.dtype.is_float:
            return b.arange(start, limit, delta)
        [count] = type_.static_dims or b.sizes(
            b.ceil(abs((limit - start) / delta)).astype(loco.int64)
        )
        # LiteRT adds up the steps, and so their rounding errors.
        return b.cumulative_sum(b.where(b.arange(count) == 0, start, delta))


@op(TFLITE, family=True, kw_only=True)
class Random(TFLiteOp):
    """An op that draws random numbers."""

    is_random = True
    seed: int = 0
    seed2: int = 0
    dtype: DType = loco.float32

    @property
    def joint_seed(self) -> int | None:
        """Both seeds as one. Two zeros ask for other numbers in each run."""
        return (self.seed * 2**16 + self.seed2) % (2**31 - 1) if self.seed or self.seed2 else None


@op(TFLITE)
class RandomUniform(Random):
    shape: Value

    def expand(self, b: Builder) -> Var:
        return b.random_uniform(b[self.shape], dtype=self.dtype, seed=self.joint_seed)


@op(TFLITE)
class RandomStandardNormal(Random):
    shape: Value

    def expand(self, b: Builder) -> Var:
        return b.random_normal(b[self.shape], dtype=self.dtype, seed=self.joint_seed)


@op(TFLITE)
class Multinomial(Random):
    logits: Value
    num_samples: Value

    def expand(self, b: Builder) -> Var:
        [count] = b.sizes(b[self.num_samples])
        return b.categorical(b[self.logits], count, seed=self.joint_seed).astype(self.dtype)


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
