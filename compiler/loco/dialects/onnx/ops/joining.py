"""Ops that join, cut, pad and repeat."""

import itertools
import math
from collections.abc import Callable, Sequence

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
    int64,
    op,
    shapes,
)
from loco.dialects.canonical import joining as canonical
from loco.dialects.canonical.builder import Builder, Expanded, Var
from loco.dialects.onnx.ops.base import (
    ONNX,
    Ints,
    OnnxNode,
    OnnxOp,
    OnnxRule,
    choice,
    integers_if_known,
)
from loco.inference import Analysis
from loco.ir.interfaces import BroadcastOp, ConcatOp, PadOp, SliceOp
from loco.symbolic import all_of, any_of, ceil_div, equal, maximum, minimum, symbols_of, total


@op(ONNX)
class Concat(OnnxOp, ConcatOp):
    inputs: Sequence[Value]
    axis: int

    def compute(self, run: Evaluation) -> Array:
        parts, shape = [run[x] for x in self.inputs], run.shape()
        parts = [part for part in parts if part.size]
        if not parts and 0 in shape:
            return np.zeros(shape, run.dtype().numpy)
        if sum(part.size for part in parts) != math.prod(shape):
            raise Declined("an empty operand leaves a part of the result undefined")
        return np.concatenate(parts, self.axis)

    def expand(self, b: Builder) -> Var:
        return joined(b, [b[x] for x in self.inputs], self.axis)


@op(ONNX)
class Split(OnnxNode, SliceOp):
    x: Value
    split: Value | None = None
    axis: int = 0
    num_outputs: int | None = None
    split_attribute: Ints | None = None

    def expand(self, b: Builder) -> Expanded:
        x, given = b[self.x], b[self.split]
        if given is not None and given.tensor.known_dims != (0,):
            return b.call_all(canonical.Split, x, self.outputs, self.axis, given)
        if not self.split_attribute and self.num_outputs is None:
            return b.split(x, self.outputs, axis=self.axis)
        [size] = b.sizes(b.shape_of(x)[self.axis])
        sizes = self.split_attribute or _equal_pieces(self, b.reasoner, size)
        return b.split(x, sizes, axis=self.axis)

    def compute(self, run: Evaluation) -> list[Array]:
        sizes = [run.shape(index)[self.axis] for index in range(self.outputs - 1)]
        return np.split(run[self.x], list(itertools.accumulate(sizes)), self.axis)


@op(ONNX)
class Pad(OnnxOp, PadOp):
    x: Value
    pads: Value | None = None
    constant_value: Value | None = None
    axes: Value | None = None
    mode: str = "constant"
    pads_attribute: Ints | None = None
    value: float | None = None

    def amounts(self, analysis: Analysis) -> Sequence[int]:
        return (
            self.pads_attribute or () if self.pads is None else list(analysis.constant(self.pads))
        )

    def expand(self, b: Builder) -> Var:
        x, axes = b[self.x], b[self.axes]
        mode = choice(self.mode, ("constant", "reflect", "edge", "wrap"), "mode")
        pads = b.asarray(self.pads_attribute or (), int64) if self.pads is None else b[self.pads]
        known = None if axes is None else integers_if_known(b.reasoner, axes.value)
        if pads.tensor.static_dims is not None and (axes is None or known is not None):
            sizes = b.sizes(pads)
            rank = len(sizes) // 2 if axes is None else x.ndim
            ends = [b.asarray(end, int64) for end in _per_axis(sizes, known, rank)]
        else:
            ends = list(b.unstack(b.reshape(pads, (2, -1))))
            if axes is not None:
                ends = [b.put(b.zeros_like(b.shape_of(x)), axes, end) for end in ends]
        filler = None
        if mode == "constant" and self.constant_value is not None:
            filler = b.reshape(b[self.constant_value], ())
        elif mode == "constant" and self.value:
            filler = b.asarray(self.value, x.dtype)
        return b.call(canonical.Pad, x, *ends, filler, mode)


@op(ONNX)
class Tile(OnnxOp, BroadcastOp):
    x: Value
    repeats: Value

    def expand(self, b: Builder) -> Var:
        return b.tile(b[self.x], b[self.repeats])


@op(ONNX)
class CenterCropPad(OnnxOp):
    x: Value
    shape: Value
    axes: Ints | None = None

    def expand(self, b: Builder) -> Var:
        x, sizes = b[self.x], b.sizes(b[self.shape])
        if len(sizes) == 1:  # the op's function body broadcasts it
            sizes *= len(self.axes or x.shape)
        widths = []
        for old, new in zip(
            x.shape, with_sizes(b.reasoner, x.shape, self.axes, sizes), strict=True
        ):
            before = maximum(new - old, 0) // 2 - maximum(old - new, 0) // 2
            widths.append((before, new - old - before))
        return b.pad(x, widths)


def joined(b: Builder, parts: Sequence[Var], axis: int) -> Var:
    """A concatenation that, like onnxruntime's, passes over what is surely empty."""
    filled = [part for part in parts if 0 not in (part.tensor.known_dims or ())]
    if len(filled) == len(parts):
        return b.concat(parts, axis=axis)
    dims = concatenated(b.reasoner, [part.tensor for part in parts], axis)
    if dims is not None and 0 in dims:
        return b.zeros(dims, dtype=parts[0].dtype)
    result = b.concat(filled, axis=axis)
    if dims is None or not b.proves(all_of(map(equal, dims, result.shape))):
        raise Declined("the shape depends on which operands are empty")
    return result


def concatenated(context: Context, tensors: Sequence[TensorType], axis: int) -> shapes.Dims | None:
    """The dims of a concatenation in which some ranks may be unknown."""
    known = [tensor.dims for tensor in tensors if tensor.known_dims is not None]
    if len(known) < len(tensors):
        matched = [dims for dims in known if 0 not in dims]
        return shapes.concat(context, [*matched, None], axis) if matched else None
    if not any(0 in dims for dims in known):
        return shapes.concat(context, known, axis)
    result = _beside_empty(context, known, axis, shapes.concat)
    if result is None:
        return None
    axis = shapes.normalize_axis(axis, len(result))
    sizes = [dims[shapes.normalize_axis(axis, len(dims))] for dims in known]
    return shapes.with_dim(result, axis, total(sizes))


def stacked(context: Context, known: Sequence[shapes.Dims], axis: int) -> shapes.Dims | None:
    """Like `concatenated`, along a new axis."""
    result = _beside_empty(context, known, axis, shapes.stack)
    return result and shapes.with_dim(result, axis, len(known))


def _beside_empty(
    context: Context,
    known: Sequence[shapes.Dims],
    axis: int,
    join: Callable[[Context, Sequence[shapes.Dims], int], shapes.Dims],
) -> shapes.Dims | None:
    """The dims of a join, apart from its own axis, if some operands may be surely empty.

    onnxruntime compares no empty operand. If all are empty, the first gives the dims.
    """
    first, matched = known[0], [dims for dims in known if 0 not in dims]
    result = join(context, matched or [first], axis)
    if not matched or 0 not in first:
        return result
    has_elements = any_of([all_of([dim >= 1 for dim in dims]) for dims in matched])
    if len(first) != len(matched[0]):
        return result if context.assume(has_elements) else None
    fallback = join(context, [first], axis)
    axis = shapes.normalize_axis(axis, len(result))
    differing = [a for a, dim in enumerate(result) if a != axis and dim != fallback[a]]
    if not differing or context.assume(has_elements):
        return result
    return tuple(context.fresh() if a in differing else dim for a, dim in enumerate(result))


def _equal_pieces(node: Split, context: Context, size: Dim) -> list[Dim]:
    if node.num_outputs is None:
        return [shapes.divide_evenly(context, size, node.outputs)] * node.outputs
    if node.num_outputs != node.outputs:
        raise ShapeError(f"num_outputs is {node.num_outputs}, but there are {node.outputs}")
    piece = context.simplify(ceil_div(size, node.outputs))
    return [*[piece] * (node.outputs - 1), size - piece * (node.outputs - 1)]


def _per_axis(pads: Sequence[Dim], axes: Ints | None, rank: int) -> tuple[list[Dim], list[Dim]]:
    """What Pad adds before each axis, and after each."""
    named = range(rank) if axes is None else axes
    if len(pads) != 2 * len(named):
        raise ShapeError(f"{len(named)} axes need {2 * len(named)} pads, not {len(pads)}")
    before: list[Dim] = [0] * rank
    after = before.copy()
    for index, given in enumerate(named):  # of an axis that is named twice, the last counts
        axis = shapes.normalize_axis(given, rank)
        before[axis], after[axis] = pads[index], pads[index + len(named)]
    return before, after


def _check_reflections(context: Context, *columns: Sequence[Dim]) -> None:
    """onnxruntime mirrors only once, and looks only if there is something to fill."""
    is_empty = any_of(equal(size, 0) for size in columns[-1])
    for size, before, after, _ in zip(*columns, strict=True):
        kept = size + minimum(before, 0) + minimum(after, 0)
        if any(symbol.serial is not None for symbol in symbols_of(kept)):
            continue  # it would say nothing about the inputs, and be slow to reason with
        for amount in (before, after):
            if amount != 0 and not context.proves(fits := (amount < kept) | (amount <= 0)):
                context.require(fits | is_empty, f"{kept} elements cannot be mirrored by {amount}")


class JoiningRules(OnnxRule):
    def visit_Concat(self, node: Concat, context: Context) -> Results:
        dims = concatenated(context, [context.tensor(x) for x in node.inputs], node.axis)
        return TensorType(context.dtype(*node.inputs), dims)

    def visit_Split(self, node: Split, context: Context) -> Results:
        x = context.tensor(node.x)
        sizes: Sequence[Dim] | None = node.split_attribute
        if node.split is not None:
            is_counted = context.tensor(node.split).static_dims is not None
            sizes = context.values(node.split) if is_counted else context.fresh_dims(node.outputs)
        if not sizes:
            sizes = _equal_pieces(node, context, x.dims[shapes.normalize_axis(node.axis, x.rank)])
        if len(sizes) != node.outputs:
            raise ShapeError(f"there are {len(sizes)} sizes for {node.outputs} outputs")
        return [x.with_dims(dims) for dims in shapes.split(context, x.dims, node.axis, sizes)]

    def visit_Pad(self, node: Pad, context: Context) -> Results:
        x = context.tensor(node.x)
        axes = integers_if_known(context, node.axes)
        is_counted = node.pads is None or context.tensor(node.pads).static_dims is not None
        if not is_counted or (axes is None and node.axes is not None):
            return x.with_dims(context.fresh_dims(x.rank))
        pads = (node.pads_attribute or ()) if node.pads is None else context.values(node.pads)
        before, after = _per_axis(pads, axes, x.rank)
        padded = shapes.pad(context, x.dims, before, after)
        if node.mode == "reflect":
            _check_reflections(context, x.dims, before, after, padded)
        return x.with_dims(padded)

    def visit_Tile(self, node: Tile, context: Context) -> Results:
        if context.tensor(node.repeats).static_dims is None:
            return context.rearranged(node.x, context.fresh_dims(len(context.dims(node.x))))
        repeats = context.values(node.repeats)
        dims = context.dims(node.x, rank=len(repeats))
        return context.rearranged(node.x, shapes.tile(context, dims, repeats))


def with_sizes(
    context: Context, dims: shapes.Dims, axes: Ints | None, sizes: Sequence[Dim]
) -> shapes.Dims:
    """The dims with new sizes on `axes`, or on all axes."""
    axes = shapes.normalize_axes(axes or range(len(dims)), len(dims))
    if len(axes) != len(sizes):
        raise ShapeError(f"{len(axes)} axes need as many sizes, not {len(sizes)}")
    new = dict(zip(axes, shapes.non_negative(context, sizes), strict=True))
    return tuple(new.get(axis, dim) for axis, dim in enumerate(dims))
