"""The StableHLO ops for which LiteRT has kernels, and its own `REDUCE_WINDOW`."""

import enum
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import loco
from loco import (
    Builder,
    Context,
    Declined,
    Dim,
    Graph,
    Results,
    ShapeError,
    TensorType,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.tflite.ops import binary
from loco.dialects.tflite.ops.base import TFLITE, TFLiteOp, Unary, result, scalar
from loco.dialects.tflite.ops.reshaping import dilated
from loco.ir.interfaces import CommutativeOp, ElementwiseOp
from loco.symbolic import Reasoner, maximum, minimum

Ints = tuple[int, ...]


@op(TFLITE, family=True)
class StablehloBinary(Unary, ElementwiseOp):
    """A function of the stored elements of two tensors of one shape."""

    function: ClassVar[Callable[[Builder, Var, Var], Var]]
    y: Value

    def expand(self, b: Builder) -> Var:
        shapes.same(b.reasoner, b[self.x].shape, b[self.y].shape)
        return type(self).function(b, b[self.x], b[self.y])


@op(TFLITE)
class StablehloAdd(StablehloBinary, CommutativeOp):
    function = Builder.add


@op(TFLITE)
class StablehloMultiply(StablehloBinary, CommutativeOp):
    function = Builder.multiply


@op(TFLITE)
class StablehloMaximum(StablehloBinary, CommutativeOp):
    function = Builder.maximum


@op(TFLITE)
class StablehloMinimum(StablehloBinary, CommutativeOp):
    function = Builder.minimum


@op(TFLITE)
class StablehloAnd(StablehloBinary, CommutativeOp):
    function = Builder.bitwise_and


@op(TFLITE)
class StablehloShiftLeft(StablehloBinary):
    function = Builder.bitwise_left_shift


@op(TFLITE)
class StablehloPad(TFLiteOp):
    """Pads between the elements and then around them. A negative amount crops."""

    x: Value
    padding_value: Value
    edge_padding_low: Ints = ()
    edge_padding_high: Ints = ()
    interior_padding: Ints = ()

    def expand(self, b: Builder) -> Var:
        steps = tuple([gap + 1 for gap in self.interior_padding])
        edges = self.edge_padding_low, self.edge_padding_high
        return _spread(b, b[self.x], steps, *edges, scalar(b, self.padding_value))


@op(TFLITE)
class StablehloGather(TFLiteOp):
    """A slice at each vector of `start_indices`, moved inside `x` if need be."""

    x: Value
    start_indices: Value
    offset_dims: Ints = ()
    collapsed_slice_dims: Ints = ()
    start_index_map: Ints = ()
    index_vector_dim: int = 0
    slice_sizes: Ints = ()
    indices_are_sorted: bool = False

    def expand(self, b: Builder) -> Var:
        x, sizes = b[self.x], self.slice_sizes
        b.reasoner.unify(len(sizes), x.ndim, "the numbers of slice sizes and of axes")
        starts = _starts(
            b, b[self.start_indices], self.index_vector_dim, self.start_index_map, x.ndim
        )
        limits = [dim - size for dim, size in zip(x.shape, sizes, strict=True)]
        slices = b.gather_nd(x, _windows(b, b.clip(starts, 0, b.asarray(limits)), sizes))
        batch = starts.ndim - 1
        slices = b.squeeze(slices, [batch + axis for axis in self.collapsed_slice_dims])
        b.reasoner.unify(len(self.offset_dims), slices.ndim - batch, "the numbers of offset axes")
        return b.moveaxis(slices, range(batch, slices.ndim), self.offset_dims)


@op(TFLITE)
class StablehloScatter(Unary):
    """Combines a window of `updates` into `x` at each vector of indices, as far as it is inside."""

    scatter_indices: Value
    updates: Value
    update_computation_subgraph: Graph
    update_window_dims: Ints = ()
    inserted_window_dims: Ints = ()
    scatter_dims_to_operand_dims: Ints = ()
    index_vector_dim: int = 0
    indices_are_sorted: bool = False
    unique_indices: bool = False

    def expand(self, b: Builder) -> Var:
        x, indices, own = b[self.x], b[self.scatter_indices], self.update_window_dims
        starts = _starts(
            b, indices, self.index_vector_dim, self.scatter_dims_to_operand_dims, x.ndim
        )
        updates = b.moveaxis(b[self.updates], own, range(-len(own), 0))
        batch = starts.ndim - 1
        updates = b.expand_dims(updates, [batch + axis for axis in self.inserted_window_dims])
        b.reasoner.unify(updates.ndim - batch, x.ndim, "the ranks of a window and of the operand")
        places, ends = _windows(b, starts, updates.shape[batch:]), b.shape_of(x)
        # What falls outside goes to a border, which is then cut off.
        places = b.where((places < 0) | (places > ends), ends, places)
        function = _function_of(self.update_computation_subgraph)
        combine = "replace" if function is None else _COMBINE[function]
        bordered = b.scatter_nd(b.pad(x, [(0, 1)] * x.ndim), places, updates, combine=combine)
        return bordered[(slice(-1),) * x.ndim]


class ReduceFunction(enum.Enum):
    """How the elements of a window are combined."""

    UNSUPPORTED = 0
    ADD = 1
    MUL = 2
    MINIMUM = 3
    MAXIMUM = 4
    ALL = 5
    ANY = 6

    def fold(self, b: Builder, x: Var, axis: int) -> Var:
        """Combine the elements along an axis."""
        if self is ReduceFunction.UNSUPPORTED:
            raise Declined("the op names no function")
        kind = _COMBINE[self]
        if kind in ("add", "mul") and x.dtype is not loco.bool_:
            return (b.sum if kind == "add" else b.prod)(x, axis=axis, dtype=x.dtype)
        return (b.max if kind in ("add", "max") else b.min)(x, axis=axis)


@op(TFLITE)
class ReduceWindow(TFLiteOp):
    """Folds each window, starting from `init_value`."""

    x: Value
    init_value: Value
    window_shape: Value
    window_strides: Value
    window_dilations: Value
    reduce_function: ReduceFunction = ReduceFunction.UNSUPPORTED

    def expand(self, b: Builder) -> Var:
        window = [b.sizes(b[vector]) for vector in self.operands[2:]]
        return _folded(b, b[self.x], scalar(b, self.init_value), self.reduce_function, *window)


@op(TFLITE)
class StablehloReduceWindow(TFLiteOp):
    """`ReduceWindow`, after spreading and padding `x` with `init_value`."""

    x: Value
    init_value: Value
    body_subgraph: Graph
    window_dimensions: Ints = ()
    window_strides: Ints = ()
    base_dilations: Ints = ()
    window_dilations: Ints = ()
    padding: Ints = ()

    def spreading(self) -> tuple[Ints, Ints, Ints]:
        """For each axis: the step between elements, and the padding before and after."""
        ones, padding = (1,) * len(self.window_dimensions), self.padding
        padding = padding or (0, 0) * len(ones)
        return self.base_dilations or ones, padding[::2], padding[1::2]

    def window(self) -> tuple[Ints, Ints, Ints]:
        """For each axis: the window's size, stride and dilation."""
        ones = (1,) * len(self.window_dimensions)
        return self.window_dimensions, self.window_strides or ones, self.window_dilations or ones

    def expand(self, b: Builder) -> Var:
        start = scalar(b, self.init_value)
        function = _function_of(self.body_subgraph) or ReduceFunction.UNSUPPORTED
        x = _spread(b, b[self.x], *self.spreading(), start)
        return _folded(b, x, start, function, *self.window())


class StablehloRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_StablehloScatter(self, node: StablehloScatter, context: Context) -> Results:
        _infer_function(context, node.update_computation_subgraph, node.x)
        return result(node, context, context.dims(node.x))

    def visit_StablehloReduceWindow(self, node: StablehloReduceWindow, context: Context) -> Results:
        _infer_function(context, node.body_subgraph, node.x)
        axes = _per_axis(context.dims(node.x), *node.spreading())
        dims = [maximum((dim - 1) * step + 1, 0) + low + high for dim, step, low, high in axes]
        return result(node, context, [_count(context, *a) for a in _per_axis(dims, *node.window())])


_COMBINE: dict[ReduceFunction, Literal["add", "mul", "min", "max"]] = {
    ReduceFunction.ADD: "add",
    ReduceFunction.MUL: "mul",
    ReduceFunction.MINIMUM: "min",
    ReduceFunction.MAXIMUM: "max",
    ReduceFunction.ALL: "min",
    ReduceFunction.ANY: "max",
}
_OPS: dict[ReduceFunction, tuple[type, ...]] = {
    ReduceFunction.ADD: (StablehloAdd, binary.Add),
    ReduceFunction.MUL: (StablehloMultiply, binary.Mul),
    ReduceFunction.MINIMUM: (StablehloMinimum, binary.Minimum),
    ReduceFunction.MAXIMUM: (StablehloMaximum, binary.Maximum),
    ReduceFunction.ALL: (binary.LogicalAnd,),
    ReduceFunction.ANY: (binary.LogicalOr,),
}


def _function_of(region: Graph) -> ReduceFunction | None:
    """LiteRT does not run such a region, but looks at which operator it has, if any."""
    nodes = [node for node in region if node.operands and not isinstance(node, loco.Push)]
    for function, classes in _OPS.items():
        if len(nodes) == 1 and isinstance(nodes[0], classes):
            return function
    if nodes:
        raise Declined("LiteRT does not know the function that combines elements")
    return None


def _infer_function(context: Context, region: Graph, x: Value) -> None:
    context.call(region, [TensorType(context.dtype(x), ())] * len(region.inputs))


def _per_axis(*lists: Sequence[Dim]) -> list[tuple[Dim, ...]]:
    if len({len(each) for each in lists}) > 1:
        raise ShapeError(f"each list of sizes must have an entry for each of {len(lists[0])} axes")
    return list(zip(*lists, strict=True))


def _spread(b: Builder, x: Var, steps: Ints, low: Ints, high: Ints, filler: Var) -> Var:
    """Crop last, since one end's padding may be what the other end loses."""
    edges = [(before, after) for _, before, after in _per_axis(x.shape, low, high)]
    x = dilated(b, x, steps, filler)
    x = b.pad(x, [(maximum(a, 0), maximum(z, 0)) for a, z in edges], constant_values=filler)
    return b.pad(x, [(minimum(a, 0), minimum(z, 0)) for a, z in edges])


def _count(reasoner: Reasoner, dim: Dim, size: Dim, stride: Dim, dilation: Dim) -> Dim:
    """How many windows fit."""
    reasoner.require(stride >= 1, f"{stride} is not a stride")
    return reasoner.simplify(maximum((dim - (size - 1) * dilation - 1) // stride + 1, 0))


def _folded(
    b: Builder, x: Var, start: Var, function: ReduceFunction, *window: Sequence[Dim]
) -> Var:
    for axis, (dim, size, stride, dilation) in enumerate(_per_axis(x.shape, *window)):
        if (size, stride) != (1, 1):
            firsts = b.arange(_count(b.reasoner, dim, size, stride, dilation)) * stride
            places = firsts[:, None] + b.arange(size) * dilation
            x = function.fold(b, b.take(x, places, axis=axis), axis + 1)
    return function.fold(b, b.stack(b.broadcast_arrays(start, x)), 0)


def _starts(b: Builder, indices: Var, vector_axis: int, axes: Ints, rank: int) -> Var:
    """Vectors of indices along a last axis, with a 0 for each axis that they do not name."""
    indices = indices[..., None] if vector_axis == indices.ndim else indices
    vectors = b.moveaxis(indices.astype(loco.int64), vector_axis, -1)
    b.reasoner.unify(vectors.shape[-1], len(axes), "the numbers of indices and of their axes")
    zeros = b.zeros((*vectors.shape[:-1], rank), dtype=loco.int64)
    return b.put(zeros, b.asarray(axes, loco.int64), vectors, axis=-1)


def _windows(b: Builder, starts: Var, sizes: Sequence[Dim]) -> Var:
    """The coordinates of each element of a window at each start."""
    offsets = b.stack(b.meshgrid(*map(b.arange, sizes), indexing="ij"), axis=-1)
    return b.expand_dims(starts, range(-len(sizes) - 1, -1)) + offsets
