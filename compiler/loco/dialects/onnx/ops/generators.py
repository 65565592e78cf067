"""Ops that make a tensor from a few numbers."""

import numpy as np

from loco import (
    Array,
    Context,
    Declined,
    Dim,
    Evaluation,
    Results,
    ShapeError,
    Tensor,
    TensorType,
    Value,
    float32,
    int64,
    kernels,
    op,
    shapes,
)
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxOp, OnnxRule
from loco.symbolic import Expr


@op(ONNX)
class ConstantOfShape(OnnxOp):
    shape: Value
    value: Tensor | None = None

    def compute(self, run: Evaluation) -> Array:
        fill = np.zeros((), np.float32) if self.value is None else self.value.array
        return np.broadcast_to(fill.reshape(()), run.shape())


@op(ONNX)
class Range(OnnxOp):
    passes_through = "stash_type"
    start: Value
    limit: Value
    delta: Value

    def compute(self, run: Evaluation) -> Array:
        start, delta, [length] = run[self.start], run[self.delta], run.shape()
        # Runtimes add the step up or multiply it, which differ unless every value is whole.
        if not run.dtype().is_integer:
            numbers = [float(kernels.concrete(x).item()) for x in (start, delta)]
            if run.dtype().bits == 16 or not all(
                x.is_integer() and abs(x) * (length + 1) < 2**23 for x in numbers
            ):
                raise Declined("a range of fractions rounds differently in each runtime")
        return kernels.arange(start, delta, length)


@op(ONNX)
class OneHot(OnnxOp):
    indices: Value
    depth: Value
    values: Value
    axis: int = -1

    def compute(self, run: Evaluation) -> Array:
        indices, depth = kernels.concrete(run[self.indices]), run.shape()[self.axis]
        if indices.dtype.kind == "f" or (indices < 0).any():
            raise Declined("runtimes and opsets differ on such indices")
        is_hot = np.moveaxis(indices[..., None] == np.arange(depth), -1, self.axis)
        return kernels.take(run[self.values].ravel(), is_hot.astype(np.intp), 0)


@op(ONNX, family=True)
class Like(OnnxOp):
    """The result has the shape of `x`, and its dtype unless another is given."""

    x: Value
    dtype: int | None = None


@op(ONNX)
class EyeLike(Like):
    passes_through = "k"


@op(ONNX)
class Bernoulli(Like):
    passes_through = "seed"
    is_random = True


@op(ONNX)
class RandomNormalLike(Like):
    passes_through = "mean scale seed"
    is_random = True


@op(ONNX)
class RandomUniformLike(Like):
    passes_through = "high low seed"
    is_random = True


@op(ONNX, family=True)
class Random(OnnxOp):
    is_random = True
    shape: Ints
    dtype: int = 1


@op(ONNX)
class RandomNormal(Random):
    passes_through = "mean scale seed"


@op(ONNX)
class RandomUniform(Random):
    passes_through = "high low seed"


@op(ONNX)
class Multinomial(OnnxOp):
    passes_through = "seed"
    is_random = True
    x: Value
    dtype: int = 6
    sample_size: int = 1


def _scalar(context: Context, operand: Value) -> Array:
    """The operand's only element, as an array that kernels take."""
    items = context.items(operand) if context.tensor(operand).static_dims is not None else [None]
    if len(items) != 1:
        raise ShapeError(f"{operand.label} must have one element, not {len(items)}")
    return np.array(items[0], dtype=object)


def _as_size(context: Context, value: Array) -> Dim | None:
    try:
        size = kernels.cast(context, value, int64).item()
    except Declined:
        return None
    return size if isinstance(size, int | Expr) else None


class GeneratorRules(OnnxRule):
    def visit_ConstantOfShape(self, node: ConstantOfShape, context: Context) -> Results:
        dtype = float32 if node.value is None else node.value.dtype
        if node.value is not None and set(node.value.shape) - {1}:
            raise ShapeError(f"the value must have one element, but it is {node.value}")
        if context.tensor(node.shape).static_dims is None:
            return TensorType(dtype, None)
        return TensorType(dtype, shapes.non_negative(context, context.values(node.shape)))

    def visit_Range(self, node: Range, context: Context) -> Results:
        dtype = context.dtype(*node.operands)
        if dtype is None:
            return TensorType(None, context.fresh_dims(1))
        if not dtype.is_integer:
            start, limit, delta = (_scalar(context, operand).item() for operand in node.operands)
            return TensorType(
                dtype, [kernels.length_of_float_range(context, dtype, start, limit, delta)]
            )
        return shapes.integer_range(context, dtype, *map(context.value, node.operands))

    def visit_OneHot(self, node: OneHot, context: Context) -> Results:
        dims = context.dims(node.indices)
        depth = _as_size(context, _scalar(context, node.depth))
        [depth] = shapes.non_negative(context, [context.fresh() if depth is None else depth])
        axis = shapes.normalize_axis(node.axis, len(dims) + 1)
        return TensorType(context.dtype(node.values), (*dims[:axis], depth, *dims[axis:]))

    def visit_Like(self, node: Like, context: Context) -> TensorType:
        x = context.tensor(node.x)
        return x.with_dtype(from_onnx(node.dtype)) if node.dtype else x

    def visit_EyeLike(self, node: EyeLike, context: Context) -> Results:
        return self.visit_Like(node, context).with_dims(context.dims(node.x, rank=2))

    def visit_Random(self, node: Random, context: Context) -> Results:
        return TensorType(from_onnx(node.dtype), node.shape)

    def visit_Multinomial(self, node: Multinomial, context: Context) -> Results:
        batch, _ = context.dims(node.x, rank=2)
        return TensorType(from_onnx(node.dtype), (batch, node.sample_size))
