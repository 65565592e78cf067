"""Ops that select elements by their values, so that sizes may depend on data."""

import numpy as np

from loco import (
    Array,
    Context,
    Dim,
    Evaluation,
    Results,
    ShapeError,
    TensorType,
    Value,
    int64,
    kernels,
    op,
    shapes,
    string,
)
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.generators import ConstantOfShape
from loco.dialects.onnx.ops.reshaping import Expand, Transpose, View
from loco.dialects.onnx.ops.unary import Cast, Identity
from loco.symbolic import maximum, minimum, product, total

_MAX_STRETCHES = 8  # of true elements in a constant mask, for a formula in the axis's size


@op(ONNX)
class NonZero(OnnxOp):
    x: Value

    def compute(self, run: Evaluation) -> Array:
        return np.array(np.nonzero(np.atleast_1d(kernels.concrete(run[self.x]))), dtype=np.int64)


@op(ONNX)
class Compress(OnnxOp):
    x: Value
    condition: Value
    axis: int | None = None

    def compute(self, run: Evaluation) -> Array:
        chosen = np.flatnonzero(kernels.concrete(run[self.condition]))
        x = run[self.x].ravel() if self.axis is None else run[self.x]
        return kernels.take(x, chosen[chosen < x.shape[self.axis or 0]], self.axis or 0)


@op(ONNX)
class Unique(OnnxNode):
    passes_through = "sorted"
    x: Value
    axis: int | None = None


@op(ONNX)
class TopK(OnnxNode):
    passes_through = "largest sorted"
    x: Value
    k: Value | None = None
    axis: int = -1
    k_attribute: int | None = None


@op(ONNX)
class NonMaxSuppression(OnnxOp):
    passes_through = "center_point_box"
    boxes: Value
    scores: Value
    max_output_boxes_per_class: Value | None = None
    iou_threshold: Value | None = None
    score_threshold: Value | None = None


@op(ONNX)
class StringNormalizer(OnnxOp):
    passes_through = "locale is_case_sensitive case_change_action"
    x: Value
    stopwords: tuple[str, ...] = ()


@op(ONNX)
class StringSplit(OnnxNode):
    passes_through = "delimiter maxsplit"
    x: Value


def _count_true(context: Context, mask: Value, limit: Dim) -> Dim:
    """How many of the first `limit` elements are not zero."""
    data = context.constant(mask)
    if data is None or data.dtype.kind == "O":
        return context.fresh(0, limit)
    data = data.ravel()
    if isinstance(limit, int):
        return int(np.count_nonzero(data[:limit]))
    edges = np.flatnonzero(np.diff(data != 0, prepend=False, append=False)).tolist()
    if len(edges) > 2 * _MAX_STRETCHES:
        return context.fresh(0, limit)
    stretches = zip(edges[::2], edges[1::2], strict=True)
    return total(minimum(limit, end) - minimum(limit, start) for start, end in stretches)


def _same_elements(context: Context, value: Value) -> Value:
    """The earliest value with the same elements. Exporters wrap one mask anew for each use."""
    while isinstance(node := context.producer(value), Identity | View | Transpose | Expand | Cast):
        if isinstance(node, Expand | Cast) and context.type(node.x) is not context.type(value):
            break
        value = node.x
    return value


class SelectionRules(OnnxRule):
    def visit_NonZero(self, node: NonZero, context: Context) -> Results:
        dims = context.tensor(node.x).known_dims
        if not dims:  # for a scalar the spec has no rows, and onnxruntime has one
            return TensorType(int64, context.fresh_dims(2))
        data, source = context.constant(node.x), _same_elements(context, node.x)
        if data is not None and data.dtype.kind != "O":
            return TensorType(int64, (len(dims), int(np.count_nonzero(data))))
        if isinstance(source, ConstantOfShape):  # how torch exported arange before opset 11
            count = product(dims) if source.value is not None and source.value.array.any() else 0
            return TensorType(
                int64, (len(dims), count), span=(0, count - 1) if len(dims) == 1 else None
            )
        return TensorType(int64, (len(dims), context.fresh_for(source, "non-zeros", product(dims))))

    def visit_Compress(self, node: Compress, context: Context) -> Results:
        x = context.tensor(node.x)
        mask = context.tensor(node.condition).known_dims  # onnxruntime flattens it
        flags = context.fresh() if mask is None else product(mask)
        if node.axis is None:
            size = flags if x.known_dims is None else product(x.dims)
            return x.with_dims(
                [_count_true(context, node.condition, context.simplify(minimum(size, flags)))]
            )
        size = context.simplify(minimum(x.dims[shapes.normalize_axis(node.axis, x.rank)], flags))
        return x.with_dims(
            shapes.with_dim(x.dims, node.axis, _count_true(context, node.condition, size))
        )

    def visit_Unique(self, node: Unique, context: Context) -> Results:
        x, data = context.tensor(node.x), context.constant(node.x)
        if node.axis is None:
            size = context.fresh() if x.known_dims is None else product(x.dims)
        else:
            size = x.dims[shapes.normalize_axis(node.axis, x.rank)]
        if data is not None and x.dtype and x.dtype.is_float:
            data = data.astype(np.float64)  # numpy cannot sort every narrow float
        # Runtimes disagree on whether two NaNs are the same.
        if data is not None and data.size and data.dtype.kind in "biuf" and (data == data).all():
            count: Dim = np.unique(data, axis=node.axis).shape[node.axis or 0]
        else:
            count = context.fresh(int(context.proves(size >= 1)), size)
        dims = (count,) if node.axis is None else shapes.with_dim(x.dims, node.axis, count)
        return [x.with_dims(dims), *[TensorType(int64, [n]) for n in (count, size, count)]]

    def visit_TopK(self, node: TopK, context: Context) -> Results:
        x = context.tensor(node.x)
        k = node.k_attribute if node.k is None else context.value(node.k)
        if k is None:
            raise ShapeError("k is missing")
        size = x.dims[shapes.normalize_axis(node.axis, x.rank)]
        shapes.non_negative(context, [k], "k")
        context.require_of(k <= size, k, size, "k exceeds the axis")
        dims = shapes.with_dim(x.dims, node.axis, k)
        return x.with_dims(dims), TensorType(int64, dims)

    def visit_NonMaxSuppression(self, node: NonMaxSuppression, context: Context) -> Results:
        batch, boxes, corners = context.dims(node.boxes, rank=3)
        scores = context.dims(node.scores, rank=3)
        shapes.same(context, (batch, scores[1], boxes), scores, "boxes and scores")
        context.unify(corners, 4, "a box has 4 numbers, but the sizes")
        cap = node.max_output_boxes_per_class
        if cap is None:
            per_class: Dim = 0
        elif context.tensor(cap).static_dims is None:
            per_class = boxes
        else:  # onnxruntime reads the first element, if there is one
            per_class = minimum(boxes, maximum((*context.values(cap), 0)[0], 0))
        return TensorType(int64, (context.fresh(0, batch * scores[1] * per_class), 3))

    def visit_StringNormalizer(self, node: StringNormalizer, context: Context) -> Results:
        *leading, words = context.dims(node.x) or (1,)
        # An output with no words left holds one empty string.
        kept = context.fresh(1, maximum(words, 1)) if node.stopwords else maximum(words, 1)
        return TensorType(string, (*leading, kept))

    def visit_StringSplit(self, node: StringSplit, context: Context) -> Results:
        dims = context.dims(node.x)
        most_parts = 0 if 0 in dims else context.fresh()
        return TensorType(string, (*dims, most_parts)), TensorType(int64, dims)
