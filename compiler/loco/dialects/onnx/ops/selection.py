"""Ops that select elements by their values, so that sizes may depend on data."""

import numpy as np

from loco import Context, Dim, Results, ShapeError, TensorType, Value, int64, op, shapes, string
from loco.dialects.canonical.builder import Builder, Expanded, Var
from loco.dialects.canonical.searching import count_nonzero, filled_span, same_elements
from loco.dialects.canonical.selection import selected_boxes, unique_types
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.generators import ConstantOfShape
from loco.symbolic import maximum, minimum, product, total

_MAX_STRETCHES = 8  # of true elements in a constant mask, for a formula in the axis's size


@op(ONNX)
class NonZero(OnnxOp):
    x: Value

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        return b.argwhere(x[None] if x.tensor.known_dims == () else x).T


@op(ONNX)
class Compress(OnnxOp):
    x: Value
    condition: Value
    axis: int | None = None

    def expand(self, b: Builder) -> Var:
        x, mask = b[self.x], b.reshape(b[self.condition], (-1,))
        x = b.reshape(x, (-1,)) if self.axis is None else x
        axis = shapes.normalize_axis(self.axis or 0, x.ndim)
        if not b.proves(mask.size <= x.shape[axis]):
            mask = mask[: x.shape[axis]]
        return b.take(x, b.nonzero(mask)[0], axis=axis)


@op(ONNX)
class Unique(OnnxNode):
    x: Value
    axis: int | None = None
    sorted: int = 1

    def expand(self, b: Builder) -> Expanded:
        x = b.reshape(b[self.x], (-1,)) if self.axis is None else b[self.x]
        return b.unique_all(x, axis=self.axis or 0, sorted=self.sorted == 1)


@op(ONNX)
class TopK(OnnxNode):
    x: Value
    k: Value | None = None
    axis: int = -1
    k_attribute: int | None = None
    largest: int = 1
    sorted: int = 1

    def expand(self, b: Builder) -> Expanded:
        k = self.k_attribute if self.k is None else b.reshape(b[self.k], ())
        if k is None:
            raise ShapeError("k is missing")
        return b.top_k(b[self.x], k, axis=self.axis, largest=self.largest == 1)


@op(ONNX)
class NonMaxSuppression(OnnxOp):
    boxes: Value
    scores: Value
    max_output_boxes_per_class: Value | None = None
    iou_threshold: Value | None = None
    score_threshold: Value | None = None
    center_point_box: int = 0

    def expand(self, b: Builder) -> Var:
        boxes = b[self.boxes]
        if self.center_point_box:
            centres, reach = boxes[..., :2], boxes[..., 2:] / 2
            boxes = b.concat([centres - reach, centres + reach], axis=-1)
        count = _first(b, b[self.max_output_boxes_per_class])
        overlap, floor = _first(b, b[self.iou_threshold]), _first(b, b[self.score_threshold])
        return b.non_max_suppression(
            boxes,
            b[self.scores],
            0 if count is None else count,
            0 if overlap is None else overlap,
            floor,
        )


@op(ONNX)
class StringNormalizer(OnnxOp):
    passes_through = "locale is_case_sensitive case_change_action"
    x: Value
    stopwords: tuple[str, ...] = ()


@op(ONNX)
class StringSplit(OnnxNode):
    passes_through = "delimiter maxsplit"
    x: Value


def _first(b: Builder, x: Var | None) -> Var | None:
    """onnxruntime reads the first element, if there is one."""
    return None if x is None or 0 in (x.tensor.known_dims or ()) else b.reshape(x, (-1,))[0]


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


class SelectionRules(OnnxRule):
    def visit_NonZero(self, node: NonZero, context: Context) -> Results:
        dims = context.tensor(node.x).known_dims
        if not dims:  # for a scalar the spec has no rows, and onnxruntime has one
            return TensorType(int64, context.fresh_dims(2))
        source = same_elements(context, node.x)
        if isinstance(source, ConstantOfShape):  # how torch exported arange before opset 11
            count = product(dims) if source.value is not None and source.value.array.any() else 0
        else:
            count = count_nonzero(context, node.x)
        return TensorType(int64, (len(dims), count), span=filled_span(dims, count))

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
        return unique_types(context, node.x, node.axis)

    def visit_NonMaxSuppression(self, node: NonMaxSuppression, context: Context) -> Results:
        cap = node.max_output_boxes_per_class
        limit: Dim | None = 0
        if cap is not None:
            limit = (
                None if context.tensor(cap).static_dims is None else (*context.values(cap), 0)[0]
            )
        return selected_boxes(context, node.boxes, node.scores, limit)

    def visit_StringNormalizer(self, node: StringNormalizer, context: Context) -> Results:
        *leading, words = context.dims(node.x) or (1,)
        # An output with no words left holds one empty string.
        kept = context.fresh(1, maximum(words, 1)) if node.stopwords else maximum(words, 1)
        return TensorType(string, (*leading, kept))

    def visit_StringSplit(self, node: StringSplit, context: Context) -> Results:
        dims = context.dims(node.x)
        most_parts = 0 if 0 in dims else context.fresh()
        return TensorType(string, (*dims, most_parts)), TensorType(int64, dims)
