"""Ops that rearrange, pad or repeat elements."""

import enum

import numpy as np

import loco
from loco import (
    Array,
    Context,
    DType,
    Evaluation,
    Results,
    Value,
    kernels,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import (
    TFLITE,
    TFLiteOp,
    Unary,
    View,
    axis_in,
    check_count,
    result,
    sizes,
    unscaled,
)
from loco.symbolic import equal, maximum


@op(TFLITE)
class Reshape(View):
    """The target is `shape` if that is a vector of int32, and otherwise `new_shape`."""

    shape: Value | None = None
    new_shape: tuple[int, ...] = ()


@op(TFLITE)
class Squeeze(View):
    """With no `squeeze_dims`, every axis of size 1 goes."""

    squeeze_dims: tuple[int, ...] = ()


@op(TFLITE)
class ExpandDims(View):
    axis: Value


@op(TFLITE)
class Bitcast(TFLiteOp):
    x: Value
    dtype: DType


@op(TFLITE)
class Transpose(TFLiteOp):
    x: Value
    perm: Value

    def compute_plain(self, run: Evaluation) -> Array:
        return run[self.x].transpose(run.ints(self.perm))


@op(TFLITE)
class ReverseV2(Unary):
    axes: Value

    def compute_plain(self, run: Evaluation) -> Array:
        x = run[self.x]
        return np.flip(x, shapes.normalize_axes(run.ints(self.axes), x.ndim))


@op(TFLITE)
class ReverseSequence(Unary):
    seq_lengths: Value
    seq_dim: int = 0
    batch_dim: int = 0


@op(TFLITE)
class BroadcastTo(TFLiteOp):
    x: Value
    shape: Value

    def compute_plain(self, run: Evaluation) -> Array:
        return np.broadcast_to(run[self.x], run.shape())


@op(TFLITE)
class Tile(TFLiteOp):
    x: Value
    multiples: Value

    def compute_plain(self, run: Evaluation) -> Array:
        return np.tile(run[self.x], run.ints(self.multiples))


@op(TFLITE)
class Dilate(TFLiteOp):
    x: Value
    dilations: Value
    padding_value: Value


@op(TFLITE, family=True)
class Padded(TFLiteOp):
    """`paddings` has a row for each axis, with the amounts before and after it."""

    x: Value
    paddings: Value


@op(TFLITE)
class Pad(Padded):
    constant_value: Value | None = None

    def compute_plain(self, run: Evaluation) -> Array:
        x = unscaled(run, self.x)
        fill = np.zeros((), x.dtype) if self.constant_value is None else run[self.constant_value]
        return kernels.pad(x, run.ints(self.paddings)[::2], run.shape(), fill)


@op(TFLITE)
class PadV2(Pad):
    pass


class MirrorMode(enum.Enum):
    """Whether the mirror image leaves out the edge (REFLECT) or repeats it."""

    REFLECT = 0
    SYMMETRIC = 1


@op(TFLITE)
class MirrorPad(Padded):
    mode: MirrorMode = MirrorMode.REFLECT


class ReshapingRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Reshape(self, node: Reshape, context: Context) -> Results:
        # Early converters wrote [0] for a scalar.
        target: shapes.Dims = () if node.new_shape == (0,) else node.new_shape
        if node.shape is not None:
            shape = context.tensor(node.shape)
            if shape.rank == 1 and shape.dtype is loco.int32:
                target = context.values(node.shape)
        dims = shapes.reshape(context, context.tensor(node.x).known_dims, target)
        return context.rearranged(node.x, dims)

    def visit_Squeeze(self, node: Squeeze, context: Context) -> Results:
        dims = shapes.squeeze(context, context.dims(node.x), node.squeeze_dims or None)
        return context.rearranged(node.x, dims)

    def visit_ExpandDims(self, node: ExpandDims, context: Context) -> Results:
        dims = context.dims(node.x)
        axis = axis_in(context, node.axis, len(dims) + 1)
        return context.rearranged(node.x, shapes.unsqueeze(dims, [axis]))

    def visit_Bitcast(self, node: Bitcast, context: Context) -> Results:
        dims, source = context.dims(node.x), context.dtype(node.x)
        if source is None or source.bits is None or node.dtype.bits is None:
            return result(node, context, None)
        if source.bits > node.dtype.bits:
            dims = (*dims, source.bits // node.dtype.bits)
        elif source.bits < node.dtype.bits:
            parts = [node.dtype.bits // source.bits]
            shapes.same(context, dims[-1:], parts, "the last axis and the parts of an element")
            dims = dims[:-1]
        return result(node, context, dims)

    def visit_Transpose(self, node: Transpose, context: Context) -> Results:
        perm = context.ints(node.perm)
        return context.rearranged(node.x, shapes.transpose(context.dims(node.x, len(perm)), perm))

    def visit_BroadcastTo(self, node: BroadcastTo, context: Context) -> Results:
        dims = context.tensor(node.x).known_dims or ()
        return result(node, context, shapes.broadcast_to(context, dims, sizes(context, node.shape)))

    def visit_Tile(self, node: Tile, context: Context) -> Results:
        repeats = context.values(node.multiples)
        dims = context.dims(node.x, len(repeats))
        return result(node, context, shapes.tile(context, dims, repeats))

    def visit_Dilate(self, node: Dilate, context: Context) -> Results:
        dims = context.dims(node.x)
        pairs = zip(dims, sizes(context, node.dilations, len(dims)), strict=True)
        spread = [context.simplify(maximum((dim - 1) * step + 1, 0)) for dim, step in pairs]
        return result(node, context, spread)

    def visit_Pad(self, node: Pad, context: Context) -> Results:
        check_count(context, node.constant_value, 1, "a scalar")
        return result(node, context, shapes.pad(context, *_margins(node, context)))

    def visit_MirrorPad(self, node: MirrorPad, context: Context) -> Results:
        dims, before, after = _margins(node, context)
        for dim, amount in zip(dims * 2, before + after, strict=False):
            fits = equal(amount, 0) | (amount <= dim - int(node.mode is MirrorMode.REFLECT))
            context.require(fits, f"an axis of {dim} cannot mirror {amount} elements")
        return result(node, context, shapes.pad(context, dims, before, after))


def _margins(node: Padded, context: Context) -> list[shapes.Dims]:
    """The dims of `x`, and the amounts before and after each."""
    amounts = sizes(context, node.paddings)
    return [context.dims(node.x, len(amounts) // 2), amounts[::2], amounts[1::2]]
