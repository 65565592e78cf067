"""Slices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import loco
from loco import (
    Array,
    Context,
    Declined,
    Dim,
    Evaluation,
    Results,
    ShapeError,
    Value,
    kernels,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import TFLITE, TFLiteOp, Unary, result, size_or_rest
from loco.symbolic import Reasoner


@op(TFLITE)
class Slice(TFLiteOp):
    """A `size` of -1 takes the rest of the axis."""

    x: Value
    begin: Value
    size: Value

    def compute_plain(self, run: Evaluation) -> Array:
        spans = enumerate(zip(run.ints(self.begin), run.shape(), strict=True))
        return kernels.strided(run[self.x], {a: slice(at, at + size) for a, (at, size) in spans})


@op(TFLITE)
class StridedSlice(TFLiteOp):
    """numpy's basic indexing. Bit `i` of each mask is about entry `i` of the three vectors.

    With `offset`, each end is a distance from its begin, and is not clamped.
    """

    x: Value
    begin: Value
    end: Value
    strides: Value
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    offset: bool = False

    def subscript(
        self, reasoner: Reasoner, dims: Sequence[Dim], *vectors: Sequence[Dim]
    ) -> list[tuple[Dim, Any]]:
        """Each axis of `x` or new axis, in order: its size, and a slice, a position or None."""
        if len({*map(len, vectors)}) > 1:
            raise ShapeError("begin, end and strides differ in length")
        count = len(vectors[0])
        ellipses = _bits(self.ellipsis_mask, count)
        new_axes = _bits(self.new_axis_mask & ~self.ellipsis_mask, count)
        spare = len(dims) - (count - len(ellipses) - len(new_axes))
        if len(ellipses) > 1 or spare < 0:
            raise ShapeError(f"{count} entries with these masks do not fit rank {len(dims)}")
        if ellipses and not spare and ellipses != [count - 1]:
            raise Declined("LiteRT gives an ellipsis one axis where TensorFlow gives it none")
        if self.offset and (ellipses or spare or _bits(self.end_mask, count)):
            raise Declined("an offset has no meaning on an axis that has no end")
        remaining = iter(dims)
        entries: list[tuple[Dim, Any]] = []
        for entry, bounds in enumerate(zip(*vectors, strict=True)):
            if entry in ellipses:
                entries += [(next(remaining), slice(None)) for _ in range(spare)]
            elif entry in new_axes:
                entries.append((1, None))
            else:
                size = next(remaining)
                entries.append((size, self._entry(reasoner, 1 << entry, *bounds)))
        return entries + [(size, slice(None)) for size in remaining]

    def _entry(
        self, reasoner: Reasoner, bit: int, begin: Dim, end: Dim, stride: Dim
    ) -> Dim | slice:
        start = None if self.begin_mask & bit else begin
        if self.shrink_axis_mask & bit:
            reasoner.require(stride >= 1, "a single position needs a positive stride")
            return 0 if start is None else start
        return slice(start, None if self.end_mask & bit else end, stride)

    def compute_plain(self, run: Evaluation) -> Array:
        if self.offset:
            raise Declined("a slice by offsets has no kernel")
        x, vectors = run[self.x], map(run.ints, (self.begin, self.end, self.strides))
        index = [entry for _, entry in self.subscript(run.reasoner, x.shape, *vectors)]
        return np.asarray(x[(*index, ...)])


def _bits(mask: int, count: int) -> list[int]:
    return [bit for bit in range(count) if mask >> bit & 1]


@op(TFLITE)
class DynamicUpdateSlice(Unary):
    update: Value
    start_indices: Value


class SlicingRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Slice(self, node: Slice, context: Context) -> Results:
        starts, lengths = context.values(node.begin), context.values(node.size)
        context.unify(len(starts), len(lengths), "the lengths of begin and size")
        dims = []
        for dim, start, size in zip(
            context.dims(node.x, len(starts)), starts, lengths, strict=True
        ):
            length = size_or_rest(context, size, dim - start)
            for inside in (start >= 0, length >= 0, start + length <= dim):
                if not context.proves(inside):
                    context.require(inside, f"{length} elements from {start} do not lie in {dim}")
            dims.append(length)
        return result(node, context, dims)

    def visit_StridedSlice(self, node: StridedSlice, context: Context) -> Results:
        vectors = map(context.values, (node.begin, node.end, node.strides))
        dims: list[Dim] = []
        for size, entry in node.subscript(context, context.dims(node.x), *vectors):
            if entry is None or entry == slice(None):
                dims.append(size)
            elif isinstance(entry, slice) and node.offset:
                dims.append(shapes.range_length(context, 0, entry.stop, entry.step))
            elif isinstance(entry, slice):
                dims.append(shapes.slice_length(context, size, entry.start, entry.stop, entry.step))
            else:
                shapes.check_index(context, entry, size)
        return result(node, context, dims)

    def visit_DynamicUpdateSlice(self, node: DynamicUpdateSlice, context: Context) -> Results:
        dims = context.dims(node.x)
        for dim, size in zip(dims, context.dims(node.update, len(dims)), strict=True):
            context.require(size <= dim, f"an update of {size} does not fit in {dim}")
        return result(node, context, dims)
