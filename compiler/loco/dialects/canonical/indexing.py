"""Ops that read or write elements by position."""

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
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.symbolic import Dim, Expr
from loco.types import Array, TensorType


@op(CANONICAL)
class Slice(Op):
    """Python's `x[start:stop:step]` on each of `axes`.

    `start` and `stop` are integer vectors with one element for each axis. Leave one out, or give
    an element the extreme of its dtype, for an open end.
    """

    input: Value
    axes: int | tuple[int, ...]
    start: Value | None = None
    stop: Value | None = None
    step: int | tuple[int, ...] = 1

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
    dims, indices = dims_of(context, node.input), dims_of(context, node.indices)
    size = dims[shapes.normalize_axis(node.axis, len(dims))]
    if context.tensor(node.indices).is_small:
        for index in dict.fromkeys(context.items(node.indices)):
            if isinstance(index, int | Expr):
                shapes.check_index(context, index, size)
    return shapes.gather(context, dims, indices, node.axis)
