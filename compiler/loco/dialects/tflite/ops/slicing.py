"""Slices."""

from collections.abc import Sequence
from typing import Any

import loco
from loco import (
    Analysis,
    Builder,
    Context,
    Declined,
    Dim,
    Results,
    ShapeError,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import (
    TFLITE,
    TFLiteOp,
    Unary,
    assume_equal,
    result,
    size_or_rest,
)
from loco.ir.interfaces import SliceOp
from loco.symbolic import Reasoner, maximum, minimum, unequal


@op(TFLITE)
class Slice(TFLiteOp, SliceOp):
    """A `size` of -1 takes the rest of the axis."""

    x: Value
    begin: Value
    size: Value

    def expand(self, b: Builder) -> Var:
        b.results_of(self)  # for what the rule requires
        x, spans = b[self.x], []
        for dim, start, size in zip(
            x.shape, b.sizes(b[self.begin]), b.sizes(b[self.size]), strict=True
        ):
            stop = start + size - b.reasoner.simplify(minimum(size, 0)) * (dim - start + 1)
            spans.append(slice(start, None if stop == dim else stop))
        return x[tuple(spans)]


@op(TFLITE)
class StridedSlice(TFLiteOp, SliceOp):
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
        self,
        reasoner: Reasoner,
        dims: Sequence[Dim],
        begin: Sequence[Dim],
        end: Sequence[Dim],
        strides: Sequence[Dim],
    ) -> list[tuple[Dim, Any]]:
        """Each axis of `x` or new axis, in order: its size, and a slice, a position or None."""
        count = len(begin)
        if len(end) != count:
            raise ShapeError("begin and end differ in length")
        ellipses = _bits(self.ellipsis_mask, count)
        new_axes = _bits(self.new_axis_mask & ~self.ellipsis_mask, count)
        axes = len(dims) + len(new_axes)
        count = count if ellipses else min(count, axes)  # LiteRT ignores entries that have no axis
        spare = axes - count + len(ellipses)
        if len(strides) < count:
            raise Declined("LiteRT reads past the end of the strides")
        if len(ellipses) > 1 or spare < 0 or _bits(self.ellipsis_mask, axes + 1) != ellipses:
            raise Declined("the ellipsis has no one meaning")
        if not ellipses and _bits(self.new_axis_mask, axes) != new_axes:
            raise Declined("a new axis has no entry, or no place")
        if ellipses and not spare and ellipses != [count - 1]:
            raise Declined("LiteRT gives an ellipsis one axis where TensorFlow gives it none")
        if self.offset and (ellipses or new_axes or spare or _bits(self.end_mask, count)):
            raise Declined("an offset has no meaning on an axis that has no end")
        remaining = iter(dims)
        entries: list[tuple[Dim, Any]] = []
        for entry in range(count):
            if entry in ellipses:
                entries += [(next(remaining), slice(None)) for _ in range(spare)]
            elif entry in new_axes:
                entries.append((1, None))
            else:
                bounds = begin[entry], end[entry], strides[entry]
                entries.append((next(remaining), self._entry(reasoner, 1 << entry, *bounds)))
        return entries + [(size, slice(None)) for size in remaining]

    def _entry(
        self, reasoner: Reasoner, bit: int, begin: Dim, end: Dim, stride: Dim
    ) -> Dim | slice:
        start = None if self.begin_mask & bit else begin
        if self.shrink_axis_mask & bit:
            reasoner.require(unequal(stride, 0), "the step cannot be zero")
            return 0 if start is None else start
        return slice(start, None if self.end_mask & bit else end, stride)

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        begin, end, strides = (
            b.sizes(b[vector]) for vector in (self.begin, self.end, self.strides)
        )
        shrunk = _bits(self.shrink_axis_mask, len(strides))
        if any(b.proves(strides[entry] < 0) for entry in shrunk):
            raise Declined("LiteRT writes nothing for a single position with a negative stride")
        entries = self.subscript(b.reasoner, x.shape, begin, end, strides)
        return x[tuple([self._in_numpy(b, size, entry) for size, entry in entries])]

    def _in_numpy(self, b: Builder, size: Dim, entry: Any) -> Any:
        if entry is None or (isinstance(entry, slice) and not self.offset):
            return entry
        if not isinstance(entry, slice):
            position = maximum(shapes.from_end_if_negative(b.reasoner, entry, size), 0)
            if b.proves(position >= size):
                raise Declined("LiteRT writes nothing for a position past the end")
            return position
        if not isinstance(entry.step, int):
            raise Declined("a slice by offsets needs constant strides")
        start = (0 if entry.step > 0 else -1) if entry.start is None else entry.start
        start = shapes.from_end_if_negative(b.reasoner, start, size)
        stop = start + entry.stop
        if any(map(b.proves, (start < 0, start > size - (entry.step < 0), stop < 0, stop > size))):
            raise Declined("LiteRT reads past the edge")
        return slice(start, stop, entry.step)

    def is_plain(self, analysis: Analysis) -> bool:
        return super().is_plain(analysis) and not (self.offset or self.shrink_axis_mask)

    def keeps_order(self, analysis: Analysis) -> bool:
        return bool((analysis.constant(self.strides) > 0).all())


def _bits(mask: int, count: int) -> list[int]:
    return [bit for bit in range(count) if mask >> bit & 1]


@op(TFLITE)
class DynamicUpdateSlice(Unary):
    update: Value
    start_indices: Value

    def expand(self, b: Builder) -> Var:
        b.results_of(self)  # for what the rule requires
        x, update, starts = b[self.x], b[self.update], b[self.start_indices]
        if not x.ndim:
            return update
        ranges = [
            b.arange(size) + b.clip(starts[axis], 0, dim - size)
            for axis, (dim, size) in enumerate(zip(x.shape, update.shape, strict=True))
        ]
        partial = [axis for axis in range(x.ndim) if update.shape[axis] != x.shape[axis]]
        if len(partial) == 1:  # as in a cache of keys and values
            return b.put(x, ranges[partial[0]], update, axis=partial[0])
        return b.scatter_nd(x, b.stack(b.meshgrid(*ranges, indexing="ij"), axis=-1), update)


class SlicingRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Slice(self, node: Slice, context: Context) -> Results:
        starts, lengths = context.values(node.begin), context.values(node.size)
        context.unify(len(starts), len(lengths), "the lengths of begin and size")
        may_delegate = _suits_delegate(context, node.x, starts + lengths)
        dims = []
        for dim, start, size in zip(
            context.dims(node.x, len(starts)), starts, lengths, strict=True
        ):
            length = size_or_rest(context, size, dim - start)
            if may_delegate and context.proves(start >= 0):
                # The built-in kernel refuses to pass the edge, but the delegate stops there.
                end = start if size == -1 else start + size
                if not context.assume_at_most(end - dim, 0):
                    length = shapes.slice_length(context, dim, start, None if size == -1 else end)
            else:
                for inside in (start >= 0, length >= 0, start + length <= dim):
                    if not context.proves(inside):
                        reason = f"{length} elements from {start} do not lie in {dim}"
                        context.require(inside, reason)
            dims.append(length)
        return result(node, context, dims)

    def visit_StridedSlice(self, node: StridedSlice, context: Context) -> Results:
        begin, end, strides = map(context.values, (node.begin, node.end, node.strides))
        entries = node.subscript(context, context.dims(node.x), begin, end, strides)
        may_delegate = (
            _suits_delegate(context, node.x, begin + end)
            and not (node.ellipsis_mask or node.new_axis_mask or node.shrink_axis_mask)
            and all(stride == 1 for stride in strides)
        )
        dims: list[Dim] = []
        for size, entry in entries:
            if entry is None or entry == slice(None):
                dims.append(size)
            elif isinstance(entry, slice):
                length = _offset_length if node.offset else _length
                dims.append(length(context, size, entry, may_delegate))
        return result(node, context, dims)

    def visit_DynamicUpdateSlice(self, node: DynamicUpdateSlice, context: Context) -> Results:
        dims = context.dims(node.x)
        for dim, size in zip(dims, context.dims(node.update, len(dims)), strict=True):
            context.require(size <= dim, f"an update of {size} does not fit in {dim}")
        return result(node, context, dims)


def _suits_delegate(context: Context, x: Value, bounds: Sequence[Dim]) -> bool:
    """Whether the default delegate may take a slice. It has its own idea of some bounds."""
    dtype = context.dtype(x)
    is_served = dtype is None or dtype.is_float or dtype in (loco.int8, loco.uint8)
    return is_served and all(isinstance(bound, int) for bound in bounds)


def _length(context: Context, size: Dim, span: slice, may_delegate: bool) -> Dim:
    if may_delegate and span.stop == 0:  # the delegate goes on to the end of the axis
        return context.fresh(0, shapes.slice_length(context, size, span.start, None))
    return shapes.slice_length(context, size, span.start, span.stop, span.step)


def _offset_length(context: Context, size: Dim, span: slice, may_delegate: bool) -> Dim:
    length = shapes.range_length(context, 0, span.stop, span.step)
    if not may_delegate:
        return length
    if span.start is not None:  # the delegate stops at the edge, and the built-in kernel does not
        clamped = shapes.slice_length(context, size, span.start, span.start + span.stop or None)
        if assume_equal(context, length, clamped):
            return length
    return context.fresh()
