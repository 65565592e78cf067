"""Ops that read or write elements by position."""

from collections.abc import Callable, Sequence

from loco import (
    Array,
    Context,
    Dim,
    Evaluation,
    Results,
    ShapeError,
    Value,
    equal,
    int64,
    kernels,
    op,
    shapes,
)
from loco.dialects.canonical import indexing as canonical
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxOp, OnnxRule, choice, integers_if_known
from loco.dialects.onnx.ops.reshaping import formulas_in
from loco.inference import Analysis
from loco.ir.interfaces import SliceOp
from loco.symbolic import Reasoner, all_of, maximum, product

_ENDLESS = 2**62  # no axis is this long
_INT32_MAX, _INT64_MAX = 2**31 - 1, 2**63 - 1
_COMBINES: dict[str, canonical.Combine] = {
    "none": "replace",
    "add": "add",
    "mul": "mul",
    "max": "max",
    "min": "min",
}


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

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        starts, ends = (
            _vector(b, self.starts, self.starts_attribute),
            _vector(b, self.ends, self.ends_attribute),
        )
        axes = (
            self.axes_attribute
            if self.axes is None
            else integers_if_known(b.reasoner, b[self.axes].value)
        )
        steps = () if self.steps is None else integers_if_known(b.reasoner, b[self.steps].value)
        is_counted = starts.tensor.static_dims is not None and ends.tensor.static_dims is not None
        if (
            not is_counted
            or steps is None
            or (axes is None and self.axes is not None)
            or (min(steps, default=1) < 0 and formulas_in(ends) is None)
        ):
            return self._by_positions(b, starts, ends, axes)
        first, last = b.sizes(starts), b.sizes(ends)
        if x.tensor.known_dims is None:
            ways = zip(
                axes or range(len(first)), first, last, steps or [1] * len(first), strict=False
            )
            for axis, start, end, step in ways:
                [size] = b.sizes(b.shape_of(x)[axis])
                cut = _python_slice(b.reasoner, size, start, end, step)
                x = b.slice_along(x, axis, cut.start, cut.stop, cut.step)
            return x
        cuts = _as_in_python(b.reasoner, x.shape, first, last, axes, steps or None)
        return x[tuple(cuts.get(axis, slice(None)) for axis in range(x.ndim))]

    def _by_positions(self, b: Builder, starts: Var, ends: Var, axes: Ints | None) -> Var:
        """For operands that only a run can tell, it takes a range of positions on each axis."""
        x, dims = b[self.x], b.shape_of(b[self.x])
        named = (
            b.arange(starts.size) if self.axes is None and not axes else _vector(b, self.axes, axes)
        )
        steps = b.ones_like(starts) if self.steps is None else b[self.steps]
        start, end, step = (
            b.put(b.full(x.ndim, default, dtype=int64), named, given.astype(int64))
            for default, given in ((0, starts), (_INT64_MAX, ends), (1, steps))
        )
        lowest = b.clip(step, -1, 0)
        is_open = (end == _INT32_MAX) | (end == _INT64_MAX)
        end = b.clip(b.where(end < 0, end + dims, end), lowest, dims + lowest)
        end = b.where(is_open & (step < 0), -1, end)
        start = b.clip(b.where(start < 0, start + dims, start), 0, dims + lowest)
        for axis in shapes.normalize_axes(axes or range(x.ndim), x.ndim):
            x = b.take(x, b.arange(start[axis], end[axis], step[axis]), axis=axis)
        return x

    def compute(self, run: Evaluation) -> Array:
        x = run[self.x]
        starts = (self.starts_attribute or ()) if self.starts is None else run.ints(self.starts)
        ends = (self.ends_attribute or ()) if self.ends is None else run.ints(self.ends)
        axes = self.axes_attribute if self.axes is None else run.ints(self.axes)
        steps = None if self.steps is None else run.ints(self.steps)
        return kernels.strided(x, _as_in_python(run.reasoner, x.shape, starts, ends, axes, steps))


@op(ONNX)
class Gather(OnnxOp):
    x: Value
    indices: Value
    axis: int = 0

    def compute(self, run: Evaluation) -> Array:
        return kernels.take(run[self.x], run[self.indices], self.axis)

    def expand(self, b: Builder) -> Var:
        return b.take(b[self.x], b[self.indices], axis=self.axis)


@op(ONNX)
class GatherElements(OnnxOp):
    x: Value
    indices: Value
    axis: int = 0

    def expand(self, b: Builder) -> Var:
        return b.call(canonical.TakeAlongAxis, b[self.x], b[self.indices], self.axis)


@op(ONNX)
class GatherND(OnnxOp):
    x: Value
    indices: Value
    batch_dims: int = 0

    def expand(self, b: Builder) -> Var:
        x, indices, count = b[self.x], b[self.indices], self.batch_dims
        if x.tensor.known_dims == ():
            return b.broadcast_to(x, b.results_of(self)[0].dims)
        if not count or (
            count < indices.ndim
            and b.proves(all_of(map(equal, x.shape[:count], indices.shape[:count])))
        ):
            return b.gather_nd(x, indices, batch_dims=count)
        # onnxruntime shares the tuples out among the batches, and does not compare batch dims.
        batches, (*outer, depth) = product(x.shape[:count]), indices.shape
        picked = b.gather_nd(
            b.reshape(x, (batches, *x.shape[count:])),
            b.reshape(indices, (batches, product(outer) // maximum(batches, 1), depth)),
            batch_dims=1,
        )
        return b.reshape(picked, (*outer, *picked.shape[2:]))


@op(ONNX)
class ScatterElements(OnnxOp):
    x: Value
    indices: Value
    updates: Value
    axis: int = 0
    reduction: str = "none"

    def expand(self, b: Builder) -> Var:
        def scatter(x: Var, updates: Var, combine: canonical.Combine) -> Var:
            return b.call(canonical.PutAlongAxis, x, b[self.indices], updates, self.axis, combine)

        return _reduced(b, scatter, b[self.x], b[self.updates], self.reduction)


@op(ONNX)
class Scatter(ScatterElements):
    pass


@op(ONNX)
class ScatterND(OnnxOp):
    x: Value
    indices: Value
    updates: Value
    reduction: str = "none"

    def expand(self, b: Builder) -> Var:
        def scatter(x: Var, updates: Var, combine: canonical.Combine) -> Var:
            return b.scatter_nd(x, b[self.indices], updates, combine=combine)

        return _reduced(b, scatter, b[self.x], b[self.updates], self.reduction)


@op(ONNX)
class TensorScatter(OnnxOp):
    cache: Value
    update: Value
    write_indices: Value | None = None
    axis: int = -2
    mode: str = "linear"

    def expand(self, b: Builder) -> Var:
        cache, update = b[self.cache], b[self.update]
        axis = shapes.normalize_axis(self.axis, cache.ndim)
        places = _along(b, b.arange(update.shape[axis]), axis, cache.ndim)
        if self.write_indices is not None:
            places = places + _along(b, b[self.write_indices], 0, cache.ndim)
        if choice(self.mode, ("linear", "circular"), "mode") == "circular":
            places = places % maximum(cache.shape[axis], 1)
        return b.put_along_axis(cache, b.broadcast_to(places, update.shape), update, axis=axis)


@op(ONNX)
class Trilu(OnnxOp):
    x: Value
    k: Value | None = None
    upper: int = 1

    def expand(self, b: Builder) -> Var:
        k = 0 if self.k is None else b.reshape(b[self.k], ())
        return (b.triu if self.upper else b.tril)(b[self.x], k=k)


@op(ONNX)
class ReverseSequence(OnnxOp):
    x: Value
    sequence_lens: Value
    batch_axis: int = 1
    time_axis: int = 0

    def expand(self, b: Builder) -> Var:
        x, lengths = b[self.x], b[self.sequence_lens]
        batch, time = shapes.normalize_axes((self.batch_axis, self.time_axis), x.ndim)
        b.reasoner.unify(x.shape[batch], b.reasoner.dims(lengths.value, rank=1)[0], "batch sizes")
        lengths = _along(b, b.reshape(lengths, (x.shape[batch],)), batch, x.ndim)
        steps = _along(b, b.arange(x.shape[time]), time, x.ndim)
        return b.take_along_axis(x, b.where(steps < lengths, lengths - 1 - steps, steps), axis=time)


def _vector(b: Builder, operand: Value | None, attribute: Ints | None) -> Var:
    """What Slice takes as an input or, before opset 10, as an attribute."""
    if operand is None and attribute is None:
        raise ShapeError("the starts or the ends are missing")
    return b.asarray(attribute, int64) if operand is None else b[operand]


def _along(b: Builder, vector: Var, axis: int, rank: int) -> Var:
    """A vector that lies along one axis of a tensor."""
    return b.expand_dims(vector, [other for other in range(rank) if other != axis])


def _reduced(
    b: Builder,
    scatter: Callable[[Var, Var, canonical.Combine], Var],
    x: Var,
    updates: Var,
    reduction: str,
) -> Var:
    if choice(reduction, (*_COMBINES, "mean"), "reduction") != "mean":
        return scatter(x, updates, _COMBINES[reduction])
    wide = int64 if x.dtype.is_integer and x.dtype.bits != 64 else b.widened(x).dtype
    total = scatter(x.astype(wide), updates.astype(wide), "add")
    counts = scatter(b.ones_like(x, dtype=int64), b.ones_like(updates, dtype=int64), "add")
    divide = b.floor_divide if x.dtype.is_integer else b.divide
    return divide(total, counts.astype(total.dtype)).astype(x.dtype)


def _as_in_python(
    reasoner: Reasoner,
    dims: Sequence[Dim],
    starts: Sequence[Dim],
    ends: Sequence[Dim],
    axes: Sequence[int] | None,
    steps: Sequence[Dim] | None,
) -> dict[int, slice]:
    """For each axis that Slice cuts, the Python slice that takes the same elements."""
    steps = (1,) * len(starts) if steps is None else steps
    axes = shapes.normalize_axes(axes or range(len(starts)), len(dims))
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise ShapeError("starts, ends, axes and steps must be equally long")
    return {
        axis: _python_slice(reasoner, dims[axis], start, end, step)
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
    }


def _python_slice(reasoner: Reasoner, size: Dim, start: Dim, end: Dim, step: Dim) -> slice:
    first: Dim | None = start
    stop: Dim | None = end
    is_backward = reasoner.proves(step < 0)
    if end in (_INT32_MAX, _INT64_MAX):  # onnxruntime reads these as "to the end" either way
        stop = None
    elif isinstance(end, int) and abs(end) >= _ENDLESS:
        if (end > 0) == is_backward:
            return slice(0, 0, 1)
        stop = None
    if isinstance(start, int) and abs(start) >= _ENDLESS:
        if (start > 0) == is_backward:
            first = None
        elif start > 0:
            return slice(0, 0, 1)
        else:
            first = 0
    elif is_backward and not reasoner.proves(start >= -1):
        # Unlike Python, ONNX moves a start that lies before the axis onto its first element.
        first = maximum(shapes.from_end_if_negative(reasoner, start, size), 0)
    return slice(first, stop, step)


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
        steps = None if node.steps is None else context.values(node.steps)
        for axis, part in _as_in_python(context, x.dims, starts, ends, axes, steps).items():
            dims[axis] = shapes.slice_length(context, dims[axis], part.start, part.stop, part.step)
        return x.with_dims(dims)

    def visit_Gather(self, node: Gather, context: Context) -> Results:
        x, indices = context.tensor(node.x), canonical.indices_in(context, node.indices)
        return x.with_dims(shapes.take(context, x.dims, indices, node.axis))

    def visit_GatherND(self, node: GatherND, context: Context) -> Results:
        x = context.tensor(node.x)
        indices = context.dims(node.indices)
        if not 0 <= node.batch_dims <= x.rank:
            raise ShapeError(f"{node.batch_dims} batch dims do not fit rank {x.rank}")
        # onnxruntime shares the tuples out among the batches, and does not compare batch dims.
        result = _picked(context, x.dims[node.batch_dims :], indices)
        canonical.check_tuples(context, node.indices, x.dims[node.batch_dims :], result)
        return x.with_dims(result)

    def visit_TensorScatter(self, node: TensorScatter, context: Context) -> Results:
        cache = context.tensor(node.cache)
        update = context.dims(node.update, rank=cache.rank)
        size = cache.dims[shapes.normalize_axis(node.axis, cache.rank)]
        shapes.same(
            context, cache.dims, shapes.with_dim(update, node.axis, size), "cache and update"
        )
        context.require(update[node.axis] <= size, "the update is longer than the cache")
        return cache
