"""Convolution, pooling, resizing and block moves. Images are batch first and channels last."""

import enum
from collections.abc import Sequence

import loco
from loco import Context, Dim, DType, Results, Value, op, shapes
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Fused,
    TFLiteOp,
    check_count,
    dims_of_rank_from,
    result,
    sizes,
)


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
    def visit_Conv2D(self, node: Conv2D, context: Context) -> Results:
        batch, *space, channels = context.dims(node.x, 4)
        filters, *window, per_group = context.dims(node.filter, 4)
        groups = shapes.divide_evenly(context, channels, per_group, "the channel count")
        shapes.divide_evenly(context, filters, groups, "the filter count")
        check_count(context, node.bias, filters, "the filter count")
        return result(node, context, [batch, *_slide(node, context, space, window), filters])

    def visit_DepthwiseConv2D(self, node: DepthwiseConv2D, context: Context) -> Results:
        batch, *space, channels = context.dims(node.x, 4)
        one, *window, filters = context.dims(node.filter, 4)
        context.unify(one, 1, "a depthwise filter starts with a 1, but the sizes")
        shapes.divide_evenly(context, filters, channels, "the filter count")
        check_count(context, node.bias, filters, "the filter count")
        return result(node, context, [batch, *_slide(node, context, space, window), filters])

    def visit_Conv3D(self, node: Conv3D, context: Context) -> Results:
        batch, *space, channels = context.dims(node.x, 5)
        *window, taken, filters = context.dims(node.filter, 5)
        context.unify(channels, taken, "the channels of input and filter")
        check_count(context, node.bias, filters, "the filter count")
        return result(node, context, [batch, *_slide(node, context, space, window), filters])

    def visit_TransposeConv(self, node: TransposeConv, context: Context) -> Results:
        filters, _, _, taken = context.dims(node.filter, 4)
        batch, _, _, channels = context.dims(node.x, 4)
        dims = sizes(context, node.output_shape, 4)
        context.unify(channels, taken, "the channels of input and filter")
        context.unify(batch, dims[0], "the batches of input and output")
        check_count(context, node.bias, filters, "the filter count")
        return result(node, context, dims)

    def visit_Conv3DTranspose(self, node: Conv3DTranspose, context: Context) -> Results:
        *window, filters, taken = context.dims(node.filter, 5)
        dims = sizes(context, node.output_shape, 5)
        source = (dims[0], *_slide(node, context, dims[1:-1], window), taken)
        shapes.same(context, context.dims(node.x, 5), source, "the input and the output's windows")
        check_count(context, node.bias, filters, "the filter count")
        return result(node, context, dims)

    def visit_Pool2D(self, node: Pool2D, context: Context) -> Results:
        batch, *space, channels = context.dims(node.x, 4)
        window = node.filter_height, node.filter_width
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
        dims, blocks = dims_of_rank_from(context, node.x, 3), context.values(node.block_shape)
        padded = shapes.pad(context, dims, *_margins(context, node.paddings, len(dims), 1))
        axes = range(1, len(dims) - 1)
        return result(node, context, shapes.fold_blocks(context, padded, axes, blocks, 0))

    def visit_BatchToSpaceND(self, node: BatchToSpaceND, context: Context) -> Results:
        dims, blocks = dims_of_rank_from(context, node.x, 3), context.values(node.block_shape)
        whole = shapes.unfold_blocks(context, dims, range(1, len(dims) - 1), blocks, 0)
        cropped = shapes.pad(context, whole, *_margins(context, node.crops, len(dims), -1))
        return result(node, context, cropped)


def _slide(
    node: Sliding, context: Context, space: Sequence[Dim], window: Sequence[Dim]
) -> list[Dim]:
    """The number of placements along each spatial axis."""
    counts = []
    for axis, size, extent in zip("dhw"[-len(space) :], space, window, strict=True):
        dilation = getattr(node, f"dilation_{axis}_factor", 1)
        along = shapes.Window(extent, getattr(node, f"stride_{axis}"), dilation)
        is_same = node.padding is Padding.SAME
        counts.append(along.same_count(size) if is_same else along.count(context, size))
    return counts


def _margins(context: Context, operand: Value, rank: int, sign: int) -> list[shapes.Dims]:
    """What to add before and after every axis, from pairs for the spatial ones."""
    amounts = [sign * amount for amount in sizes(context, operand, 2 * (rank - 2))]
    return [(0, *amounts[side::2], 0) for side in (0, 1)]
