"""Ops that reduce, rank or count along axes."""

from typing import ClassVar

import loco
from loco import (
    Array,
    Context,
    Declined,
    DType,
    Evaluation,
    Results,
    ShapeError,
    TensorType,
    Value,
    kernels,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import (
    TFLITE,
    TFLiteNode,
    TFLiteOp,
    axis_in,
    dims_of_rank_from,
    result,
    sizes,
    unscaled,
)
from loco.symbolic import maximum, minimum, product


@op(TFLITE, family=True)
class Reduction(TFLiteOp):
    """A fold over `axes`, which may repeat. With no axes it changes nothing."""

    kernel: ClassVar[kernels.Elementwise | None] = None
    x: Value
    axes: Value
    keep_dims: bool = False
    stored_dtype: DType | None = None

    def compute_plain(self, run: Evaluation) -> Array:
        if self.kernel is None:
            raise Declined(f"{type(self).__name__} has no kernel")
        x = unscaled(run, self.x)
        axes = sorted({axis % x.ndim for axis in run.ints(self.axes) if x.ndim})
        return self.kernel.reduce(run.reasoner, x, tuple(axes)).reshape(run.shape())


@op(TFLITE)
class Mean(Reduction):
    pass


@op(TFLITE)
class Sum(Reduction):
    kernel = kernels.add


@op(TFLITE)
class ReduceProd(Reduction):
    kernel = kernels.multiply


@op(TFLITE)
class ReduceMax(Reduction):
    kernel = kernels.maximum


@op(TFLITE)
class ReduceMin(Reduction):
    kernel = kernels.minimum


@op(TFLITE)
class ReduceAll(Reduction):
    kernel = kernels.logical_and


@op(TFLITE)
class ReduceAny(Reduction):
    kernel = kernels.logical_or


@op(TFLITE, family=True)
class ArgExtreme(TFLiteOp):
    """The position of the greatest or least element along an axis."""

    x: Value
    axis: Value
    dtype: DType = loco.int64


@op(TFLITE)
class ArgMax(ArgExtreme):
    pass


@op(TFLITE)
class ArgMin(ArgExtreme):
    pass


@op(TFLITE, results=2)
class TopKV2(TFLiteNode):
    """The `k` greatest elements along the last axis, and their positions."""

    x: Value
    k: Value
    index_dtype: DType = loco.int32


@op(TFLITE, results=2)
class Unique(TFLiteNode):
    """The distinct elements of a vector, and where each element is among those."""

    x: Value
    index_dtype: DType = loco.int32


@op(TFLITE)
class Where(TFLiteOp):
    """The coordinates of the elements that are not zero."""

    dtype: ClassVar[DType] = loco.int64
    condition: Value


@op(TFLITE)
class SegmentSum(TFLiteOp):
    x: Value
    segment_ids: Value
    stored_dtype: DType | None = None


@op(TFLITE, family=True)
class UnsortedSegments(TFLiteOp):
    """A fold over the slices of `x` that have the same id."""

    x: Value
    segment_ids: Value
    num_segments: Value
    stored_dtype: DType | None = None


@op(TFLITE)
class UnsortedSegmentMax(UnsortedSegments):
    pass


@op(TFLITE)
class UnsortedSegmentMin(UnsortedSegments):
    pass


@op(TFLITE)
class UnsortedSegmentProd(UnsortedSegments):
    pass


@op(TFLITE)
class UnsortedSegmentSum(UnsortedSegments):
    pass


class ReductionRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Reduction(self, node: Reduction, context: Context) -> Results:
        dtype = context.dtype(node.x)
        if isinstance(node, ReduceAll | ReduceAny) and dtype not in (None, loco.bool_):
            raise ShapeError(f"{node.x.label} must be bool, not {dtype}")
        dims = context.dims(node.x)
        axes = context.ints(node.axes) if dims else ()  # a scalar takes any axis
        return result(node, context, shapes.reduce(dims, axes, node.keep_dims))

    def visit_ArgExtreme(self, node: ArgExtreme, context: Context) -> Results:
        dims = context.dims(node.x)
        axis = axis_in(context, node.axis, len(dims))
        return result(node, context, shapes.reduce(dims, [axis], keep_dims=False))

    def visit_TopKV2(self, node: TopKV2, context: Context) -> Results:
        dims = None
        if context.tensor(node.x).known_dims is not None:
            *batch, size = dims_of_rank_from(context, node.x, 1)
            k = context.simplify(maximum(context.value(node.k), 0))
            context.require(k <= size, f"cannot take the top {k} of {size}")
            dims = (*batch, k)
        return [result(node, context, dims), TensorType(node.index_dtype, dims)]

    def visit_Unique(self, node: Unique, context: Context) -> Results:
        [size] = context.dims(node.x, 1)
        count = context.fresh(0, size)
        context.require(count >= minimum(size, 1))
        return [result(node, context, [count]), TensorType(node.index_dtype, [size])]

    def visit_Where(self, node: Where, context: Context) -> Results:
        dims = context.tensor(node.condition).known_dims
        if dims is None:
            return result(node, context, context.fresh_dims(2))
        count = context.fresh_for(node.condition, "non-zeros", product(dims))
        return result(node, context, [count, len(dims)])

    def visit_SegmentSum(self, node: SegmentSum, context: Context) -> Results:
        rows, *rest = dims_of_rank_from(context, node.x, 1)
        shapes.same(context, [rows], context.dims(node.segment_ids), "data and ids")
        ids = context.constant(node.segment_ids)
        count = context.fresh() if ids is None else int(ids.max(initial=-1)) + 1
        return result(node, context, [count, *rest])

    def visit_UnsortedSegments(self, node: UnsortedSegments, context: Context) -> Results:
        dims, ids = context.dims(node.x), context.dims(node.segment_ids)
        shapes.same(context, dims[: len(ids)], ids, "data and ids")
        return result(node, context, [*sizes(context, node.num_segments, 1), *dims[len(ids) :]])
