"""Ops that read or write elements by position."""

from typing import Literal, TypeAlias

import numpy as np

from loco import kernels, shapes
from loco.dialects.canonical.base import (
    CANONICAL,
    INTEGER,
    FamilyRule,
    as_tuple,
    dims_of,
    dtype_of,
    in_domain,
    sizes_in,
)
from loco.dialects.canonical.joining import Stack
from loco.inference import Analysis, Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.ir.interfaces import ConcatOp, SliceOp
from loco.symbolic import Dim, any_of, equal
from loco.types import Array, TensorType

Combine: TypeAlias = Literal["replace", "add", "mul", "max", "min"]
"""What is done with an update and the element in its place. Of two replacements the last wins."""


@op(CANONICAL)
class Slice(Op, SliceOp):
    """Python's `x[start:stop:step]` on each of `axes`.

    `start` and `stop` are integer vectors with one element for each axis. Leave one out, or give
    an element the extreme of its dtype, for an open end.
    """

    input: Value
    axes: int | tuple[int, ...]
    start: Value | None = None
    stop: Value | None = None
    step: int | tuple[int, ...] = 1

    def keeps_order(self, analysis: Analysis) -> bool:
        return all(step > 0 for step in as_tuple(self.step))

    def compute(self, run: Evaluation) -> Array:
        data, axes = run[self.input], as_tuple(self.axes)
        starts, stops = (
            [None] * len(axes) if end is None else run.ints(end) for end in (self.start, self.stop)
        )
        slices = map(slice, starts, stops, shapes.per_axis(self.step, len(axes), "step"))
        positions = shapes.normalize_axes(axes, data.ndim)
        return kernels.strided(data, dict(zip(positions, slices, strict=True)))


@op(CANONICAL)
class Gather(Op):
    """numpy's `take`: the slices at `indices` along `axis`. Negative ones count from the end."""

    input: Value
    indices: Value
    axis: int = 0

    def compute(self, run: Evaluation) -> Array:
        return kernels.take(run[self.input], run[self.indices], self.axis)


@op(CANONICAL)
class Scatter(Op):
    """A copy of `input` with `updates` where `Gather` would read. The last equal index wins."""

    input: Value
    indices: Value
    updates: Value
    axis: int = 0

    def compute(self, run: Evaluation) -> Array:
        return kernels.put(run[self.input], run[self.indices], run[self.updates], self.axis)


@op(CANONICAL)
class TakeAlongAxis(Op):
    """One element for each of `indices`, which gives its place on `axis`; the others are its own.

    On those other axes the indices may be shorter than the input.
    """

    input: Value
    indices: Value
    axis: int = -1

    def compute(self, run: Evaluation) -> Array:
        data = run[self.input]
        return np.asarray(
            data[kernels.element_coordinates(data.shape, run[self.indices], self.axis)]
        )


@op(CANONICAL)
class PutAlongAxis(Op):
    """A copy of `input` with `updates` where `TakeAlongAxis` would read."""

    input: Value
    indices: Value
    updates: Value
    axis: int = -1
    combine: Combine = "replace"

    def compute(self, run: Evaluation) -> Array:
        data = run[self.input]
        coordinates = kernels.element_coordinates(data.shape, run[self.indices], self.axis)
        return kernels.scatter(data, coordinates, run[self.updates], self.combine)


@op(CANONICAL)
class GatherND(Op):
    """The slices at tuples of indices, which lie along the last axis of `indices`.

    The first `batch_dims` axes of the input and of the indices pair up.
    """

    input: Value
    indices: Value
    batch_dims: int = 0

    def compute(self, run: Evaluation) -> Array:
        data, indices = run[self.input], run[self.indices]
        picked = data[kernels.tuple_coordinates(data.shape, indices, self.batch_dims)]
        return np.broadcast_to(np.asarray(picked, data.dtype), run.shape())


@op(CANONICAL)
class ScatterND(Op):
    """A copy of `input` with `updates` where `GatherND` would read."""

    input: Value
    indices: Value
    updates: Value
    combine: Combine = "replace"

    def compute(self, run: Evaluation) -> Array:
        data = run[self.input]
        coordinates = kernels.tuple_coordinates(data.shape, run[self.indices])
        return kernels.scatter(data, coordinates, run[self.updates], self.combine)


class IndexingRules(FamilyRule):
    def visit_Slice(self, node: Slice, context: Context) -> Results:
        dims = list(dims_of(context, node.input))
        axes = shapes.normalize_axes(as_tuple(node.axes), len(dims))
        steps = shapes.per_axis(node.step, len(axes), "step")
        starts = _ends(context, node.start, [step < 0 for step in steps])
        stops = _ends(context, node.stop, [step > 0 for step in steps])
        for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
            dims[axis] = shapes.slice_length(context, dims[axis], start, stop, step)
        source = context.tensor(node.input)
        return TensorType(source.dtype, dims, layout=source.layout)

    def visit_Gather(self, node: Gather, context: Context) -> Results:
        return TensorType(context.dtype(node.input), _gathered(context, node))

    def visit_Scatter(self, node: Scatter, context: Context) -> Results:
        context.dtype(node.input, node.updates)
        types = [in_domain(context, operand) for operand in node.operands]
        if all(type_.known_dims is not None for type_ in types):
            what = "the indexed slices and the updates"
            shapes.same(context, _gathered(context, node), context.dims(node.updates), what)
        return types[0]

    def visit_TakeAlongAxis(self, node: TakeAlongAxis, context: Context) -> Results:
        return TensorType(context.dtype(node.input), _picked(context, node))

    def visit_PutAlongAxis(self, node: PutAlongAxis, context: Context) -> Results:
        context.dtype(node.input, node.updates)
        if all(in_domain(context, x).known_dims is not None for x in (node.indices, node.updates)):
            shapes.same(
                context, _picked(context, node), context.dims(node.updates), "indices and updates"
            )
        return in_domain(context, node.input)

    def visit_GatherND(self, node: GatherND, context: Context) -> Results:
        dtype_of(context, INTEGER, node.indices)
        dims, indices = dims_of(context, node.input), dims_of(context, node.indices)
        result = shapes.gather_nd(context, dims, indices, node.batch_dims)
        check_tuples(context, node.indices, dims[node.batch_dims :], result)
        return TensorType(context.dtype(node.input), result)

    def visit_ScatterND(self, node: ScatterND, context: Context) -> Results:
        context.dtype(node.input, node.updates)
        dtype_of(context, INTEGER, node.indices)
        dims, indices, updates = (in_domain(context, x).known_dims for x in node.operands)
        if dims is not None and indices and updates is not None and isinstance(indices[-1], int):
            shapes.same(
                context, shapes.gather_nd(context, dims, indices), updates, "slices and updates"
            )
        return in_domain(context, node.input)


def _ends(context: Context, operand: Value | None, are_upper: list[bool]) -> list[Dim | None]:
    """The starts or the stops of a slice, with None for each that is open."""
    if operand is None:
        return [None] * len(are_upper)
    ends, dtype = sizes_in(context, operand, len(are_upper)), context.dtype(operand)
    if dtype is None or dtype.kind != "int" or (dtype.bits or 0) < 32:
        return list(ends)  # a size may well pass the limits of a narrower dtype
    pairs = zip(ends, are_upper, strict=True)
    return [None if end == dtype.limits[is_upper] else end for end, is_upper in pairs]


def _gathered(context: Context, node: Gather | Scatter) -> shapes.Dims:
    dtype_of(context, INTEGER, node.indices)
    in_domain(context, node.indices)
    indices = indices_in(context, node.indices)
    return shapes.take(context, dims_of(context, node.input), indices, node.axis)


def _picked(context: Context, node: TakeAlongAxis | PutAlongAxis) -> shapes.Dims:
    dtype_of(context, INTEGER, node.indices)
    dims = in_domain(context, node.input).known_dims
    if dims is None:
        return dims_of(context, node.indices)
    picks, axis = context.dims(node.indices, len(dims)), shapes.normalize_axis(node.axis, len(dims))
    for other, (pick, size) in enumerate(zip(picks, dims, strict=True)):
        if other != axis and not context.proves(pick <= size):
            fits = any_of([pick <= size, *[equal(dim, 0) for dim in picks]])
            context.require_of(fits, pick, size, f"the indices outgrow the data on axis {other}")
    shapes.check_indices(context, indices_in(context, node.indices), dims[axis])
    return picks


def check_tuples(context: Context, indices: Value, dims: shapes.Dims, result: shapes.Dims) -> None:
    """Require tuples of indices that were joined from ranges to lie within `dims`."""
    node, (*outer, depth) = context.producer(indices), context.dims(indices)
    axis = getattr(node, "axis", None) if isinstance(node, ConcatOp | Stack) else None
    if depth != 1 and (axis not in (-1, len(outer)) or len(node.operands) != depth):
        return
    parts = [indices_in(context, part) for part in ([indices] if depth == 1 else node.operands)]
    if isinstance(node, Stack) or all((part.known_dims or ())[-1:] == (1,) for part in parts):
        for part, size in zip(parts, dims, strict=False):
            if part.span is not None:  # nothing is read for an empty result
                shapes.check_indices(context, TensorType(part.dtype, result, span=part.span), size)


def indices_in(context: Context, operand: Value) -> TensorType:
    """The type of a tensor of indices, with all that is known of its elements."""
    type_ = context.type_with_items(operand)
    return type_ if isinstance(type_, TensorType) else context.tensor(operand)
