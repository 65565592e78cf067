"""Ops that read or write elements by position."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loco import (
    Array,
    Context,
    Declined,
    Dim,
    Evaluation,
    Results,
    ShapeError,
    TensorType,
    Value,
    equal,
    kernels,
    op,
    shapes,
)
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxOp, OnnxRule, integers_if_known
from loco.inference import Analysis
from loco.ir.interfaces import SliceOp
from loco.symbolic import any_of, maximum

_ENDLESS = 2**62  # no axis is this long
_INT32_MAX, _INT64_MAX = 2**31 - 1, 2**63 - 1


@op(ONNX)
class Slice(OnnxOp, SliceOp):
    x: Value
    starts: Value | None = None
    ends: Value | None = None
    axes: Value | None = None
    steps: Value | None = None
    starts_attribute: Ints | None = None
    ends_attribute: Ints | None = None
    axes_attribute: Ints | None = None

    def keeps_order(self, analysis: Analysis) -> bool:
        return self.steps is None or bool((analysis.constant(self.steps) > 0).all())

    def compute(self, run: Evaluation) -> Array:
        x, lengths = run[self.x], run.shape()
        starts = (self.starts_attribute or ()) if self.starts is None else run.ints(self.starts)
        axes = self.axes_attribute if self.axes is None else run.ints(self.axes)
        steps = [1] * len(starts) if self.steps is None else run.ints(self.steps)
        slices = {}
        for axis, start, step in zip(axes or range(len(starts)), starts, steps, strict=True):
            size = x.shape[axis]
            first = min(max(start + size if start < 0 else start, 0), size - (step < 0))
            stop = first + lengths[axis] * step
            slices[axis % x.ndim] = slice(first, None if stop < 0 else stop, step)
        return kernels.strided(x, slices)


@op(ONNX)
class Gather(OnnxOp):
    x: Value
    indices: Value
    axis: int = 0

    def compute(self, run: Evaluation) -> Array:
        return kernels.take(run[self.x], run[self.indices], self.axis)


@op(ONNX)
class GatherElements(OnnxOp):
    x: Value
    indices: Value
    axis: int = 0

    def compute(self, run: Evaluation) -> Array:
        x = run[self.x]
        return np.asarray(x[_element_positions(x, run[self.indices], self.axis)])


@op(ONNX)
class GatherND(OnnxOp):
    x: Value
    indices: Value
    batch_dims: int = 0


@op(ONNX)
class ScatterElements(OnnxOp):
    x: Value
    indices: Value
    updates: Value
    axis: int = 0
    reduction: str = "none"

    def compute(self, run: Evaluation) -> Array:
        x = run[self.x]
        positions = _element_positions(x, run[self.indices], self.axis)
        return _scattered(x, positions, run[self.updates], self.reduction)


@op(ONNX)
class Scatter(ScatterElements):
    pass


@op(ONNX)
class ScatterND(OnnxOp):
    x: Value
    indices: Value
    updates: Value
    reduction: str = "none"

    def compute(self, run: Evaluation) -> Array:
        x, indices = run[self.x], kernels.concrete(run[self.indices])
        axes = range(indices.shape[-1])
        positions = [kernels.take(np.arange(x.shape[a]), indices[..., a], 0) for a in axes]
        return _scattered(x, tuple(positions), run[self.updates], self.reduction)


@op(ONNX)
class TensorScatter(OnnxOp):
    passes_through = "mode"
    cache: Value
    update: Value
    write_indices: Value | None = None
    axis: int = -2


@op(ONNX)
class Trilu(OnnxOp):
    passes_through = "upper"
    x: Value
    k: Value | None = None


@op(ONNX)
class ReverseSequence(OnnxOp):
    x: Value
    sequence_lens: Value
    batch_axis: int = 1
    time_axis: int = 0


def _element_positions(x: Array, indices: Array, axis: int) -> Any:
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[axis] = kernels.take(np.arange(x.shape[axis]), indices, 0)
    return tuple(positions)


def _scattered(x: Array, positions: Any, updates: Array, reduction: str) -> Array:
    if reduction != "none" or not positions:
        raise Declined("only plain scatters have a kernel")
    result = x.astype(np.result_type(x, updates))
    result[positions] = updates
    return result


def _slice_length(context: Context, size: Dim, start: Dim, end: Dim, step: Dim) -> Dim:
    first: Dim | None = start
    stop: Dim | None = end
    is_backward = context.proves(step < 0)
    if end in (_INT32_MAX, _INT64_MAX):  # onnxruntime reads these as "to the end" either way
        stop = None
    elif isinstance(end, int) and abs(end) >= _ENDLESS:
        if (end > 0) == is_backward:
            return 0
        stop = None
    if isinstance(start, int) and abs(start) >= _ENDLESS:
        if (start > 0) == is_backward:
            first = None
        elif start > 0:
            return 0
        else:
            first = 0
    elif is_backward and not context.proves(start >= -1):
        # Unlike Python, ONNX moves a start that lies before the axis onto its first element.
        first = maximum(shapes.from_end_if_negative(context, start, size), 0)
    return shapes.slice_length(context, size, first, stop, step)


def _check_indices(context: Context, indices: Value, size: Dim) -> None:
    type_ = context.type_with_items(indices)
    if isinstance(type_, TensorType):
        shapes.check_indices(context, type_, size)


def _paired_dims(context: Context, x: Value, indices: Value, axis: int) -> shapes.Dims:
    """The dims of indices that each pick one element of `x`."""
    dims = context.tensor(x).known_dims
    if dims is None:
        return context.dims(indices)
    picks, axis = context.dims(indices, rank=len(dims)), shapes.normalize_axis(axis, len(dims))
    for other, (pick, size) in enumerate(zip(picks, dims, strict=True)):
        if other != axis and not context.proves(pick <= size):
            fits = any_of([pick <= size, *[equal(dim, 0) for dim in picks]])
            context.require_of(fits, pick, size, f"the indices outgrow the data on axis {other}")
    _check_indices(context, indices, dims[axis])
    return picks


def _picked(context: Context, dims: shapes.Dims, indices: shapes.Dims) -> shapes.Dims:
    """The dims of the slices that tuples of indices name. An empty tuple names all of a scalar."""
    return (
        indices[:-1]
        if indices[-1:] == (0,) and not dims
        else shapes.gather_nd(context, dims, indices)
    )


class IndexingRules(OnnxRule):
    def visit_Slice(self, node: Slice, context: Context) -> Results:
        x = context.tensor(node.x)
        dims = list(x.dims)
        axes = node.axes_attribute if node.axes is None else integers_if_known(context, node.axes)
        uncounted = any(context.tensor(v).static_dims is None for v in node.operands[1:])
        if uncounted or (node.axes is not None and axes is None):
            cut = shapes.normalize_axes(range(x.rank) if axes is None else axes, x.rank)
            return x.with_dims(context.fresh(0, d) if a in cut else d for a, d in enumerate(dims))
        starts: Sequence[Dim] | None = node.starts_attribute
        ends: Sequence[Dim] | None = node.ends_attribute
        if node.starts is not None and node.ends is not None:
            starts, ends = context.values(node.starts), context.values(node.ends)
        if starts is None or ends is None:
            raise ShapeError("the starts or the ends are missing")
        steps = (1,) * len(starts) if node.steps is None else context.values(node.steps)
        axes = shapes.normalize_axes(axes or range(len(starts)), x.rank)
        if not len(starts) == len(ends) == len(axes) == len(steps):
            raise ShapeError("starts, ends, axes and steps must be equally long")
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
            dims[axis] = _slice_length(context, dims[axis], start, end, step)
        return x.with_dims(dims)

    def visit_Gather(self, node: Gather, context: Context) -> Results:
        x = context.tensor(node.x)
        dims = shapes.gather(context, x.dims, context.dims(node.indices), node.axis)
        _check_indices(context, node.indices, x.dims[node.axis])
        return x.with_dims(dims)

    def visit_GatherElements(self, node: GatherElements, context: Context) -> Results:
        return context.tensor(node.x).with_dims(
            _paired_dims(context, node.x, node.indices, node.axis)
        )

    def visit_GatherND(self, node: GatherND, context: Context) -> Results:
        x = context.tensor(node.x)
        indices = context.dims(node.indices)
        if not 0 <= node.batch_dims <= x.rank:
            raise ShapeError(f"{node.batch_dims} batch dims do not fit rank {x.rank}")
        # onnxruntime shares the tuples out among the batches, and does not compare batch dims.
        return x.with_dims(_picked(context, x.dims[node.batch_dims :], indices))

    def visit_ScatterElements(self, node: ScatterElements, context: Context) -> Results:
        context.dtype(node.x, node.updates)
        updates = context.tensor(node.updates).known_dims
        if updates is not None and context.tensor(node.indices).known_dims is not None:
            picks = _paired_dims(context, node.x, node.indices, node.axis)
            shapes.same(context, picks, updates, "indices and updates")
        return context.tensor(node.x)

    def visit_ScatterND(self, node: ScatterND, context: Context) -> Results:
        context.dtype(node.x, node.updates)
        x, indices, updates = (context.tensor(v).known_dims for v in node.operands)
        if x is not None and indices and updates is not None and isinstance(indices[-1], int):
            shapes.same(
                context, shapes.gather_nd(context, x, indices), updates, "slices and updates"
            )
        return context.tensor(node.x)

    def visit_TensorScatter(self, node: TensorScatter, context: Context) -> Results:
        cache = context.tensor(node.cache)
        update = context.dims(node.update, rank=cache.rank)
        size = cache.dims[shapes.normalize_axis(node.axis, cache.rank)]
        shapes.same(
            context, cache.dims, shapes.with_dim(update, node.axis, size), "cache and update"
        )
        context.require(update[node.axis] <= size, "the update is longer than the cache")
        return cache

    def visit_Trilu(self, node: Trilu, context: Context) -> Results:
        x = context.tensor(node.x)
        if x.rank < 2:
            raise ShapeError(f"the input must have rank 2 or more, not {x.rank}")
        return x

    def visit_ReverseSequence(self, node: ReverseSequence, context: Context) -> Results:
        x = context.tensor(node.x)
        batch, _ = shapes.normalize_axes((node.batch_axis, node.time_axis), x.rank)
        context.unify(x.dims[batch], context.dims(node.sequence_lens, rank=1)[0], "batch sizes")
        return x
