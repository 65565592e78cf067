"""Ops that keep some elements and drop others, so that sizes depend on data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from loco import kernels, shapes
from loco.dialects.canonical.base import (
    CANONICAL,
    FLOAT,
    INTEGER,
    FamilyRule,
    check_scalar,
    dtype_of,
)
from loco.inference import Context, Results
from loco.ir import Evaluation, Node, Op, Value, op
from loco.kernels.boxes import unsuppressed
from loco.symbolic import Dim, maximum, minimum, product
from loco.types import Array, TensorType
from loco.types.dtypes import int64

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Expanded, Var


@op(CANONICAL, results=4)
class Unique(Node):
    """The distinct slices along `axis`, in ascending order or else in that of their appearance.

    The other results say where each first appears, which of them each slice of `input` is, and how
    often each appears. No NaN equals another.
    """

    input: Value
    axis: int = 0
    sorted: bool = True

    def expand(self, b: Builder) -> Expanded:
        x = b[self.input]
        size, *others = (slices := b.moveaxis(x, self.axis, 0)).shape
        rows = b.reshape(slices, (size, product(others)))
        order, positions = _lexical_order(b, rows), b.arange(size)
        previous = b.take(order, b.maximum(positions - 1, 0), axis=0)
        is_new = b.any(rows[order] != rows[previous], axis=1) | (positions == 0)
        first = order[b.nonzero(is_new)[0]]
        inverse = b.put(positions, order, b.cumulative_sum(is_new) - 1)
        if not self.sorted:
            by_appearance = b.argsort(first)
            first, inverse = first[by_appearance], b.argsort(by_appearance)[inverse]
        counts = b.put_along_axis(b.zeros_like(first), inverse, 1, combine="add")
        return b.take(x, first, axis=self.axis), first, inverse, counts


def _lexical_order(b: Builder, rows: Var) -> Var:
    if rows.shape[1] == 1:
        return b.argsort(rows[:, 0])

    def by_column(order: Var, column: Var) -> tuple[Var, None]:
        return order[b.argsort(column[order])], None

    order: Var = b.scan(by_column, b.arange(rows.shape[0]), b.flip(rows.T, axis=0))[0]
    return order


@op(CANONICAL)
class NonMaxSuppression(Op):
    """For each image and class, takes boxes by falling score, less those that overlap one taken.

    Each row of the result holds the positions of an image, a class and a box.

    Attributes:
        boxes: [images, boxes, 4], each the two coordinates of a corner and then of its opposite.
        scores: [images, classes, boxes].
        max_count: The most boxes to take for one image and class.
        iou_threshold: The greatest intersection over union that is no overlap.
        score_threshold: What a score must exceed.
    """

    boxes: Value
    scores: Value
    max_count: Value
    iou_threshold: Value
    score_threshold: Value | None = None

    def compute(self, run: Evaluation) -> Array:
        boxes, scores, count, overlap, *floor = (
            kernels.widened(kernels.concrete(run[operand])) for operand in self.operands
        )
        rows = [
            (image, kind, box)
            for image, kind in np.ndindex(scores.shape[:2])
            for box in unsuppressed(boxes[image], scores[image, kind], int(count), overlap, *floor)
        ]
        return np.array(rows, np.int64).reshape(len(rows), 3)


def unique_types(context: Context, value: Value, axis: int | None) -> list[TensorType]:
    """The types of the results of `Unique`, or with None of that of the flattened tensor."""
    x, data = context.tensor(value), context.constant(value)
    if axis is None:
        size = context.fresh() if x.known_dims is None else product(x.dims)
    else:
        size = x.dims[shapes.normalize_axis(axis, x.rank)]
    if data is not None and x.dtype and x.dtype.is_float:
        data = data.astype(np.float64)  # numpy cannot sort every narrow float
    # Runtimes disagree on whether two NaNs are the same.
    if data is not None and data.size and data.dtype.kind in "biuf" and (data == data).all():
        count: Dim = np.unique(data, axis=axis).shape[axis or 0]
    else:
        count = context.fresh(int(context.proves(size >= 1)), size)
    dims = (count,) if axis is None else shapes.with_dim(x.dims, axis, count)
    return [x.with_dims(dims), *[TensorType(int64, [n]) for n in (count, size, count)]]


def selected_boxes(context: Context, boxes: Value, scores: Value, limit: Dim | None) -> TensorType:
    """The type of the result of `NonMaxSuppression`, with its `max_count` if that is known."""
    images, count, corners = context.dims(boxes, rank=3)
    dims = context.dims(scores, rank=3)
    shapes.same(context, (images, dims[1], count), dims, "boxes and scores")
    context.unify(corners, 4, "a box has 4 numbers, but the sizes")
    per_class = count if limit is None else minimum(count, maximum(limit, 0))
    return TensorType(int64, (context.fresh(0, images * dims[1] * per_class), 3))


class SelectionRules(FamilyRule):
    def visit_Unique(self, node: Unique, context: Context) -> Results:
        return unique_types(context, node.input, node.axis)

    def visit_NonMaxSuppression(self, node: NonMaxSuppression, context: Context) -> Results:
        dtype_of(context, FLOAT, node.boxes, node.iou_threshold)
        dtype_of(context, FLOAT, node.scores, node.score_threshold)
        dtype_of(context, INTEGER, node.max_count)
        for operand in node.operands[2:]:
            check_scalar(context, operand)
        return selected_boxes(context, node.boxes, node.scores, context.value(node.max_count))

    def declined(self, node: Node, context: Context) -> Results:
        if isinstance(node, Unique):
            return [TensorType(context.dtype(node.input), None), *[TensorType(int64, None)] * 3]
        return super().declined(node, context)
