"""Ops that reduce, rank or count along axes."""

from typing import ClassVar, Literal

import loco
from loco import (
    Builder,
    Context,
    DType,
    Expanded,
    Results,
    ShapeError,
    TensorType,
    Value,
    Var,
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
)
from loco.symbolic import maximum, minimum, product


@op(TFLITE, family=True)
class Reduction(TFLiteOp):
    """A fold over `axes`, which may repeat. With no axes it changes nothing."""

    x: Value
    axes: Value
    keep_dims: bool = False
    stored_dtype: DType | None = None

    def expand(self, b: Builder) -> Var:
        self.decline_if_retyped()
        rank = b[self.x].ndim
        axes = {
            shapes.normalize_axis(axis, rank) for axis in (b.ints(b[self.axes]) if rank else ())
        }
        return self.fold(b, sorted(axes))

    def fold(self, b: Builder, axes: list[int]) -> Var:
        """The result, given each axis once."""
        raise NotImplementedError


@op(TFLITE)
class Mean(Reduction):
    def fold(self, b: Builder, axes: list[int]) -> Var:
        x = self.real(b, self.x)
        if x.dtype.is_float:
            return self.finish(b, b.mean(x, axis=axes, keepdims=self.keep_dims))
        sums = b.sum(x, axis=axes, dtype=loco.int64, keepdims=self.keep_dims)
        count = maximum(product([x.shape[axis] for axis in axes]), 1)
        return self.finish(b, b.truncating_divide(sums, count).astype(x.dtype))


@op(TFLITE)
class Sum(Reduction):
    def fold(self, b: Builder, axes: list[int]) -> Var:
        x = self.real(b, self.x)
        return self.finish(b, b.sum(x, axis=axes, dtype=x.dtype, keepdims=self.keep_dims))


@op(TFLITE)
class ReduceProd(Reduction):
    def fold(self, b: Builder, axes: list[int]) -> Var:
        x = self.real(b, self.x)
        return self.finish(b, b.prod(x, axis=axes, dtype=x.dtype, keepdims=self.keep_dims))


@op(TFLITE)
class ReduceMax(Reduction):
    def fold(self, b: Builder, axes: list[int]) -> Var:
        return b.max(b[self.x], axis=axes, keepdims=self.keep_dims)


@op(TFLITE)
class ReduceMin(Reduction):
    def fold(self, b: Builder, axes: list[int]) -> Var:
        return b.min(b[self.x], axis=axes, keepdims=self.keep_dims)


@op(TFLITE)
class ReduceAll(Reduction):
    def fold(self, b: Builder, axes: list[int]) -> Var:
        return b.all(b[self.x], axis=axes, keepdims=self.keep_dims)


@op(TFLITE)
class ReduceAny(Reduction):
    def fold(self, b: Builder, axes: list[int]) -> Var:
        return b.any(b[self.x], axis=axes, keepdims=self.keep_dims)


@op(TFLITE, family=True)
class ArgExtreme(TFLiteOp):
    """The position of the greatest or least element along an axis."""

    x: Value
    axis: Value
    dtype: DType = loco.int64

    def expand(self, b: Builder) -> Var:
        x, find = b[self.x], b.argmax if isinstance(self, ArgMax) else b.argmin
        return find(x, axis=axis_in(b.reasoner, self.axis, x.ndim)).astype(self.dtype)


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

    def expand(self, b: Builder) -> Expanded:
        [k] = b.sizes(b[self.k])
        values, positions = b.top_k(b[self.x], maximum(k, 0))
        return values, positions.astype(self.index_dtype)


@op(TFLITE, results=2)
class Unique(TFLiteNode):
    """The distinct elements of a vector, and where each element is among those."""

    x: Value
    index_dtype: DType = loco.int32

    def expand(self, b: Builder) -> Expanded:
        found = b.unique_all(b[self.x], sorted=False)
        return found.values, found.inverse_indices.astype(self.index_dtype)


@op(TFLITE)
class Where(TFLiteOp):
    """The coordinates of the elements that are not zero."""

    dtype: ClassVar[DType] = loco.int64
    condition: Value

    def expand(self, b: Builder) -> Var:
        return b.argwhere(b[self.condition])


@op(TFLITE)
class SegmentSum(TFLiteOp):
    x: Value
    segment_ids: Value
    stored_dtype: DType | None = None

    def expand(self, b: Builder) -> Var:
        x, ids = b[self.x], b[self.segment_ids]
        known = b.reasoner.constant(self.segment_ids)
        count = b.maximum(b.max(ids), -1) + 1 if known is None else int(known.max(initial=-1)) + 1
        zeros = b.zeros((count, *x.shape[1:]), dtype=self.result_dtype(b))
        return b.scatter_nd(zeros, ids[:, None], x, combine="add")


@op(TFLITE, family=True)
class UnsortedSegments(TFLiteOp):
    """A fold over the slices of `x` that have the same id. A negative id drops its slice."""

    combine: ClassVar[Literal["add", "mul", "max", "min"]]
    x: Value
    segment_ids: Value
    num_segments: Value
    stored_dtype: DType | None = None

    def expand(self, b: Builder) -> Var:
        x, ids, dtype = b[self.x], b[self.segment_ids], self.result_dtype(b)
        [count], limits = (
            b.sizes(b[self.num_segments]),
            (b.finfo if dtype.is_float else b.iinfo)(dtype),
        )
        start = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[self.combine]
        folds = b.full((count + 1, *x.shape[ids.ndim :]), start, dtype=dtype)  # the last is dropped
        places = b.where(ids < 0, count, ids)[..., None]
        return b.scatter_nd(folds, places, x, combine=self.combine)[:count]


@op(TFLITE)
class UnsortedSegmentMax(UnsortedSegments):
    combine = "max"


@op(TFLITE)
class UnsortedSegmentMin(UnsortedSegments):
    combine = "min"


@op(TFLITE)
class UnsortedSegmentProd(UnsortedSegments):
    combine = "mul"


@op(TFLITE)
class UnsortedSegmentSum(UnsortedSegments):
    combine = "add"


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
