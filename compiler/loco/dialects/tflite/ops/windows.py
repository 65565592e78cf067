"""Convolution, pooling, resizing and block moves. Images are batch first and channels last."""

import enum
from collections.abc import Sequence

import loco
from loco import Context, Dim, DType, Results, ShapeError, Value, op, shapes
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Fused,
    TFLiteOp,
    assume_equal,
    check_count,
    dims_of_rank_from,
    is_misread,
    leading_dims,
    result,
    sizes,
)
from loco.symbolic import maximum


class Padding(enum.Enum):
    """SAME pads so that only the stride shrinks an axis. VALID does not pad."""

    SAME = 0
    VALID = 1


@op(TFLITE, family=True, kw_only=True)
class Sliding(Fused):
    """An op that slides a window over its input."""

    padding: Padding = Padding.SAME
    stride_h: int = 1
    stride_w: int = 1


@op(TFLITE, family=True, kw_only=True)
class Dilated(Sliding):
    """A sliding op whose window may have gaps."""

    dilation_h_factor: int = 1
    dilation_w_factor: int = 1


@op(TFLITE, family=True, kw_only=True)
class Volumetric(Dilated):
    """A sliding op over depth, height and width."""

    stride_d: int = 1
    dilation_d_factor: int = 1


@op(TFLITE)
class Conv2D(Dilated):
    """The filter is [out, height, width, in / groups]."""

    x: Value
    filter: Value
    bias: Value | None = None
    quantized_bias_type: DType | None = None


@op(TFLITE)
class DepthwiseConv2D(Dilated):
    """The filter is [1, height, width, out]. Runtimes ignore `depth_multiplier`."""

    x: Value
    filter: Value
    bias: Value | None = None
    depth_multiplier: int = 0


@op(TFLITE)
class Conv3D(Volumetric):
    """The filter is [depth, height, width, in, out]."""

    x: Value
    filter: Value
    bias: Value | None = None


@op(TFLITE)
class TransposeConv(Sliding):
    """The filter is [out, height, width, in]."""

    output_shape: Value
    filter: Value
    x: Value
    bias: Value | None = None
    quantized_bias_type: DType | None = None


@op(TFLITE)
class Conv3DTranspose(Volumetric):
    """The filter is [depth, height, width, out, in]."""

    output_shape: Value
    filter: Value
    x: Value
    bias: Value | None = None


@op(TFLITE, family=True)
class Pool2D(Sliding):
    """A fold over each placement of a window."""

    x: Value
    filter_height: int = 1
    filter_width: int = 1


@op(TFLITE)
class AveragePool2D(Pool2D):
    pass


@op(TFLITE)
class L2Pool2D(Pool2D):
    pass


@op(TFLITE)
class MaxPool2D(Pool2D):
    pass


@op(TFLITE, family=True)
class Resize(TFLiteOp):
    """Resampling to the height and width in `size`."""

    x: Value
    size: Value
    align_corners: bool = False
    half_pixel_centers: bool = False


@op(TFLITE)
class ResizeBilinear(Resize):
    pass


@op(TFLITE)
class ResizeNearestNeighbor(Resize):
    pass


@op(TFLITE)
class SpaceToDepth(TFLiteOp):
    x: Value
    block_size: int


@op(TFLITE)
class DepthToSpace(TFLiteOp):
    x: Value
    block_size: int


@op(TFLITE)
class SpaceToBatchND(TFLiteOp):
    x: Value
    block_shape: Value
    paddings: Value


@op(TFLITE)
class BatchToSpaceND(TFLiteOp):
    x: Value
    block_shape: Value
    crops: Value


class WindowRules(loco.ShapeInferenceRule, dialect=TFLITE):
    """The default delegate does not check the bias of a 2-D convolution, so neither do these."""

    def visit_Conv2D(self, node: Conv2D, context: Context) -> Results:
        batch, *space, channels = context.dims(node.x, 4)
        filters, *window, per_group = context.dims(node.filter, 4)
        groups = shapes.divide_evenly(context, channels, per_group, "the channel count")
        shapes.divide_evenly(context, filters, groups, "the filter count")
        return result(node, context, [batch, *_slide(node, context, space, window), filters])

    def visit_DepthwiseConv2D(self, node: DepthwiseConv2D, context: Context) -> Results:
        batch, *space, channels = context.dims(node.x, 4)
        _, *window, filters = context.dims(node.filter, 4)
        shapes.divide_evenly(context, filters, channels, "the filter count")
        return result(node, context, [batch, *_slide(node, context, space, window), filters])

    def visit_Conv3D(self, node: Conv3D, context: Context) -> Results:
        batch, *space, channels = context.dims(node.x, 5)
        *window, taken, filters = context.dims(node.filter, 5)
        context.unify(channels, taken, "the channels of input and filter")
        check_count(context, node.bias, filters, "the filter count")
        return result(node, context, [batch, *_slide(node, context, space, window), filters])

    def visit_TransposeConv(self, node: TransposeConv, context: Context) -> Results:
        _, *window, taken = context.dims(node.filter, 4)
        batch, *space, channels = context.dims(node.x, 4)
        context.unify(channels, taken, "the channels of input and filter")
        wanted = context.values(node.output_shape)
        if len(wanted) != 4:
            raise ShapeError(f"{node.output_shape.label} must have 4 elements, not {len(wanted)}")
        *spread, depth = shapes.non_negative(context, wanted[1:])
        if not all(isinstance(size, int) for size in wanted):
            batch = context.unify(batch, wanted[0], "the batches of input and output")
            return result(node, context, [batch, *spread, depth])
        # The default delegate takes a constant shape, and goes by the input where the two disagree.
        for axis, (size, along) in enumerate(zip(space, _windows(node, window), strict=True)):
            is_same = node.padding is Padding.SAME
            source = along.same_count(spread[axis]) if is_same else _count(along, spread[axis])
            if not assume_equal(context, size, source):
                spread[axis] = context.fresh()
        return result(node, context, [batch, *spread, depth])

    def visit_Conv3DTranspose(self, node: Conv3DTranspose, context: Context) -> Results:
        *window, filters, taken = context.dims(node.filter, 5)
        dims = sizes(context, node.output_shape, 5)
        source = (dims[0], *_slide(node, context, dims[1:-1], window), taken)
        shapes.same(context, context.dims(node.x, 5), source, "the input and the output's windows")
        check_count(context, node.bias, filters, "the filter count")
        return result(node, context, dims)

    def visit_Pool2D(self, node: Pool2D, context: Context) -> Results:
        batch, *space, channels = leading_dims(context, node.x, 4)
        window = node.filter_height, node.filter_width
        if min(window) < 1:  # LiteRT runs this, though it has no meaning
            return result(node, context, [batch, *context.fresh_dims(2), channels])
        return result(node, context, [batch, *_slide(node, context, space, window), channels])

    def visit_Resize(self, node: Resize, context: Context) -> Results:
        batch, _, _, channels = context.dims(node.x, 4)
        return result(node, context, [batch, *sizes(context, node.size, 2), channels])

    def visit_SpaceToDepth(self, node: SpaceToDepth, context: Context) -> Results:
        dims, blocks = context.dims(node.x, 4), [node.block_size] * 2
        return result(node, context, shapes.fold_blocks(context, dims, (1, 2), blocks, 3))

    def visit_DepthToSpace(self, node: DepthToSpace, context: Context) -> Results:
        dims, blocks = context.dims(node.x, 4), [node.block_size] * 2
        return result(node, context, shapes.unfold_blocks(context, dims, (1, 2), blocks, 3))

    def visit_SpaceToBatchND(self, node: SpaceToBatchND, context: Context) -> Results:
        dims = dims_of_rank_from(context, node.x, 3)
        if is_misread(context, node.block_shape, node.paddings):
            return result(node, context, [*context.fresh_dims(len(dims) - 1), dims[-1]])
        blocks = context.values(node.block_shape)
        padded = shapes.pad(context, dims, *_margins(context.values(node.paddings), len(dims)))
        axes = range(1, len(dims) - 1)
        return result(node, context, shapes.fold_blocks(context, padded, axes, blocks, 0))

    def visit_BatchToSpaceND(self, node: BatchToSpaceND, context: Context) -> Results:
        dims = dims_of_rank_from(context, node.x, 3)
        if is_misread(context, node.block_shape, node.crops):
            return result(node, context, [*context.fresh_dims(len(dims) - 1), dims[-1]])
        blocks = context.values(node.block_shape)
        whole = shapes.unfold_blocks(context, dims, range(1, len(dims) - 1), blocks, 0)
        margins = _margins([-crop for crop in sizes(context, node.crops)], len(dims))
        return result(node, context, shapes.pad(context, whole, *margins))


def _windows(node: Sliding, window: Sequence[Dim]) -> list[shapes.Window]:
    return [
        shapes.Window(
            size, getattr(node, f"stride_{axis}"), getattr(node, f"dilation_{axis}_factor", 1)
        )
        for axis, size in zip("dhw"[-len(window) :], window, strict=True)
    ]


def _count(window: shapes.Window, size: Dim) -> Dim:
    """The number of placements under VALID padding, if the window fits."""
    return (size - window.extent) // window.stride + 1


def _slide(
    node: Sliding, context: Context, space: Sequence[Dim], window: Sequence[Dim]
) -> list[Dim]:
    """The number of placements along each spatial axis. A window need not fit its axis."""
    pairs = [*zip(_windows(node, window), space, strict=True)]
    if node.padding is Padding.SAME:
        return [along.same_count(size) for along, size in pairs]
    counts = [_count(along, size) for along, size in pairs]
    if isinstance(node, Pool2D):
        # The built-in kernels empty that axis, or both, where the default delegate leaves a 1.
        if all(context.assume_at_most(along.extent - size, 0) for along, size in pairs):
            return counts
        return [context.fresh(0, maximum(count, 1)) for count in counts]
    for along, size in pairs:
        # LiteRT rounds the count towards zero, and fails only if it is still negative.
        fits = size > along.extent - 2 * along.stride
        context.require(fits, f"a window of {along.extent} does not fit in {size}")
    return [
        count if context.assume_at_most(-count, 0) else context.simplify(maximum(count, 0))
        for count in counts
    ]


def _margins(amounts: Sequence[Dim], rank: int) -> list[shapes.Dims]:
    """What to add before and after every axis, from pairs for the spatial ones."""
    if len(amounts) != 2 * (rank - 2):
        raise ShapeError(f"{len(amounts)} margins do not fit {rank - 2} spatial axes")
    return [(0, *amounts[side::2], 0) for side in (0, 1)]
