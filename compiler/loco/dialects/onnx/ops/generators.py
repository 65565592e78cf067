"""Ops that make a tensor from a few numbers."""

import math

import numpy as np

from loco import (
    Array,
    Context,
    Declined,
    Dim,
    DType,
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
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxOp, OnnxRule


@op(ONNX)
class ConstantOfShape(OnnxOp):
    shape: Value
    value: Tensor | None = None

    def compute(self, run: Evaluation) -> Array:
        fill = np.zeros((), np.float32) if self.value is None else self.value.array
        return np.broadcast_to(fill.reshape(()), run.shape())

    def expand(self, b: Builder) -> Var:
        fill = np.float32(0) if self.value is None else b.reshape(b.asarray(self.value), ())
        return b.full(b.reshape(b[self.shape], (b[self.shape].size,)), fill)


@op(ONNX)
class Range(OnnxOp):
    start: Value
    limit: Value
    delta: Value
    stash_type: int = 1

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

    def expand(self, b: Builder) -> Var:
        ends = [b.reshape(b[operand], ()) for operand in self.operands]
        stash = from_onnx(self.stash_type)
        is_narrow = ends[0].dtype.is_float and ends[0].dtype.bits == 16
        start, limit, delta = (end.astype(stash) if is_narrow else end for end in ends)
        numbers = b.arange(start, limit, delta)
        if numbers.dtype.is_float and not (_is_whole(start) and _is_whole(delta)):
            # onnxruntime adds the step up, so its roundings add up too.
            numbers = b.cumulative_sum(b.where(b.arange(numbers.size) == 0, start, delta))
        return numbers.astype(ends[0].dtype)


@op(ONNX)
class OneHot(OnnxOp):
    indices: Value
    depth: Value
    values: Value
    axis: int = -1

    def expand(self, b: Builder) -> Var:
        indices, depth = b[self.indices], size_in(b, b[self.depth].astype(int64))
        axis = shapes.normalize_axis(self.axis, indices.ndim + 1)
        indices = b.expand_dims(indices.astype(int64), axis)
        positions = b.expand_dims(b.arange(depth), range(1, indices.ndim - axis))
        off, on = b.reshape(b[self.values], (2,))
        return b.where(b.where(indices < 0, indices + depth, indices) == positions, on, off)


@op(ONNX, family=True)
class Like(OnnxOp):
    """The result has the shape of `x`, and its dtype unless another is given."""

    x: Value
    dtype: int | None = None

    def _dtype(self, b: Builder) -> DType:
        return from_onnx(self.dtype) if self.dtype else b[self.x].dtype


@op(ONNX)
class EyeLike(Like):
    k: int = 0

    def expand(self, b: Builder) -> Var:
        rows, columns = b.reasoner.dims(self.x, rank=2)
        return b.eye(rows, columns, k=self.k, dtype=self._dtype(b))


@op(ONNX)
class Bernoulli(Like):
    is_random = True
    seed: float | None = None

    def expand(self, b: Builder) -> Var:
        chances = b.widened(b[self.x])
        draws = b.random_uniform(b.shape_of(chances), dtype=chances.dtype, seed=seed_of(self.seed))
        return b.astype(draws < chances, self._dtype(b))


@op(ONNX)
class RandomNormalLike(Like):
    is_random = True
    mean: float = 0.0
    scale: float = 1.0
    seed: float | None = None

    def expand(self, b: Builder) -> Var:
        shape, dtype = b.shape_of(b[self.x]), self._dtype(b)
        return b.random_normal(shape, self.mean, self.scale, dtype=dtype, seed=seed_of(self.seed))


@op(ONNX)
class RandomUniformLike(Like):
    is_random = True
    high: float = 1.0
    low: float = 0.0
    seed: float | None = None

    def expand(self, b: Builder) -> Var:
        shape, dtype = b.shape_of(b[self.x]), self._dtype(b)
        return b.random_uniform(shape, self.low, self.high, dtype=dtype, seed=seed_of(self.seed))


@op(ONNX, family=True)
class Random(OnnxOp):
    is_random = True
    shape: Ints
    dtype: int = 1


@op(ONNX)
class RandomNormal(Random):
    mean: float = 0.0
    scale: float = 1.0
    seed: float | None = None

    def expand(self, b: Builder) -> Var:
        dtype, seed = from_onnx(self.dtype), seed_of(self.seed)
        return b.random_normal(self.shape, self.mean, self.scale, dtype=dtype, seed=seed)


@op(ONNX)
class RandomUniform(Random):
    high: float = 1.0
    low: float = 0.0
    seed: float | None = None

    def expand(self, b: Builder) -> Var:
        dtype, seed = from_onnx(self.dtype), seed_of(self.seed)
        return b.random_uniform(self.shape, self.low, self.high, dtype=dtype, seed=seed)


@op(ONNX)
class Multinomial(OnnxOp):
    is_random = True
    x: Value
    dtype: int = 6
    sample_size: int = 1
    seed: float | None = None

    def expand(self, b: Builder) -> Var:
        draws = b.categorical(b[self.x], self.sample_size, seed=seed_of(self.seed))
        return draws.astype(from_onnx(self.dtype))


def _is_whole(scalar: Var) -> bool:
    [item] = scalar.tensor.items or (None,)
    return isinstance(item, float) and item.is_integer()


def size_in(b: Builder, x: Var) -> Dim:
    """The only element of a tensor, which cannot be negative."""
    return shapes.non_negative(b.reasoner, b.sizes(b.reshape(x, ())))[0]


def seed_of(seed: float | None) -> int | None:
    """The integer for a `seed` attribute, which onnxruntime truncates."""
    return None if seed is None or not math.isfinite(seed) else int(seed)


def _scalar(context: Context, operand: Value) -> Array:
    """The operand's only element, as an array that kernels take."""
    items = context.items(operand) if context.tensor(operand).static_dims is not None else [None]
    if len(items) != 1:
        raise ShapeError(f"{operand.label} must have one element, not {len(items)}")
    return np.array(items[0], dtype=object)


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

    def visit_Like(self, node: Like, context: Context) -> TensorType:
        x = context.tensor(node.x)
        return x.with_dtype(from_onnx(node.dtype)) if node.dtype else x

    def visit_EyeLike(self, node: EyeLike, context: Context) -> Results:
        return self.visit_Like(node, context).with_dims(context.dims(node.x, rank=2))

    def visit_Multinomial(self, node: Multinomial, context: Context) -> Results:
        batch, _ = context.dims(node.x, rank=2)
        return TensorType(from_onnx(node.dtype), (batch, node.sample_size))
