"""Ops that rearrange, pad or repeat elements."""

import enum
from collections import Counter
from collections.abc import Sequence

import numpy as np

import loco
from loco import (
    Array,
    Context,
    Declined,
    Dim,
    DType,
    Evaluation,
    Results,
    ShapeError,
    TensorType,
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
    is_misread,
    result,
    sizes,
    unscaled,
)
from loco.symbolic import any_of, equal, maximum, minimum, product


@op(TFLITE)
class Reshape(View):
    """The target is `shape` if that is a vector of int32, and otherwise `new_shape`."""

    shape: Value | None = None
    new_shape: tuple[int, ...] = ()
    stored_dtype: DType | None = None


@op(TFLITE)
class Squeeze(View):
    """With no `squeeze_dims`, every axis of size 1 goes."""

    squeeze_dims: tuple[int, ...] = ()
    stored_dtype: DType | None = None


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
        x, perm = run[self.x], run.ints(self.perm)
        if len({axis % x.ndim for axis in perm}) < x.ndim:
            raise Declined("an axis is named twice")
        return x.transpose(perm)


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
        dims = context.tensor(node.x).known_dims
        # Early converters wrote [0] for a scalar.
        target: shapes.Dims = () if node.new_shape == (0,) else node.new_shape
        if node.shape is not None and (shape := context.tensor(node.shape)).dtype is loco.int32:
            if shape.rank == 1:
                target = context.values(node.shape)
            elif shape.rank and set(shape.dims[:-1]) == {1}:
                # The default delegate takes this for a vector, and the built-in kernel does not.
                other = context.values(node.shape)
                if other != target:
                    is_ranked = len(other) == len(target)
                    return _viewed(
                        node, context, context.fresh_dims(len(target)) if is_ranked else None
                    )
        return _viewed(node, context, _reshape(context, dims, target))

    def visit_Squeeze(self, node: Squeeze, context: Context) -> Results:
        dims = shapes.squeeze(context, context.dims(node.x), node.squeeze_dims or None)
        return _viewed(node, context, dims)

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
        if is_misread(context, node.perm):
            return result(node, context, context.fresh_dims(len(context.dims(node.x))))
        perm = context.ints(node.perm)
        dims = context.dims(node.x, len(perm))
        axes = [shapes.normalize_axis(axis, len(dims)) for axis in perm]
        moved = [dims[axis] for axis in axes]
        if len(set(axes)) < len(axes):  # LiteRT lets an axis repeat
            return result(node, context, moved)
        return context.rearranged(node.x, moved)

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


def _viewed(node: Reshape | Squeeze, context: Context, dims: shapes.Dims | None) -> TensorType:
    return result(node, context, dims) if node.stored_dtype else context.rearranged(node.x, dims)


def _reshape(context: Context, dims: shapes.Dims | None, target: shapes.Dims) -> shapes.Dims:
    """`shapes.reshape`, with the meanings that LiteRT gives to a 0 in the target."""
    if target.count(0) == 1 and all(isinstance(dim, int) and dim >= 0 for dim in target):
        # The default delegate solves for a lone 0. The built-in kernel takes only an empty tensor,
        # for which the solution is 0 too.
        target = shapes.with_dim(target, target.index(0), -1)
    given = [dim for dim in target if dim != -1]
    if target.count(-1) != 1 or all(context.proves(dim >= 1) for dim in given):
        return shapes.reshape(context, dims, target)
    shapes.non_negative(context, given)
    rest = context.fresh() if dims is None else _rest_beside_empty(context, dims, given)
    return shapes.with_dim(target, target.index(-1), rest)


def _rest_beside_empty(context: Context, dims: shapes.Dims, given: Sequence[Dim]) -> Dim:
    """The size of -1 where a given size may be 0: LiteRT then leaves out all the empty axes."""
    left = [*(Counter(dims) - Counter(given)).elements()]
    right = [*(Counter(given) - Counter(dims)).elements()]

    def filled(sizes: Sequence[Dim]) -> Dim:
        return product([context.simplify(maximum(size, 1)) for size in sizes])

    if 0 in right and all(context.proves(dim >= 1) for dim in dims):
        raise ShapeError(f"{product(dims)} elements cannot be made empty")
    divides = equal(product(left) % filled(right), 0)
    context.require(
        any_of([divides, *[equal(dim, 0) for dim in given]]),
        f"{product(dims)} elements do not fill rows of {product(given)}",
    )
    is_plain = all(context.proves(dim >= 1) for dim in left + right)
    if is_plain or all(context.assume(dim >= 1) for dim in given):
        return product(left) // product(right)
    # If only the input is empty, the -1 has to make the result so.
    is_kept = maximum(minimum(*left, 1), 1 - minimum(*given, 1))
    return context.simplify(filled(left) // filled(right) * is_kept)


def _margins(node: Padded, context: Context) -> list[shapes.Dims]:
    """The dims of `x`, and the amounts before and after each."""
    amounts = sizes(context, node.paddings)
    return [context.dims(node.x, len(amounts) // 2), amounts[::2], amounts[1::2]]
