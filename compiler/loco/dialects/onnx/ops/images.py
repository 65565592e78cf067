"""Ops that resample or rearrange images."""

import math
from collections.abc import Sequence

import numpy as np

from loco import (
    Context,
    Dim,
    Results,
    ShapeError,
    TensorType,
    Value,
    kernels,
    op,
    shapes,
    uint8,
)
from loco.dialects.onnx.ops.base import ONNX, Floats, Ints, OnnxOp, OnnxRule, choice
from loco.dialects.onnx.ops.joining import with_sizes
from loco.types import Item


@op(ONNX)
class Resize(OnnxOp):
    """In opset 10 the second input, here `roi`, holds the scales."""

    passes_through = "antialias cubic_coeff_a exclude_outside extrapolation_value mode nearest_mode"
    x: Value
    roi: Value | None = None
    scales: Value | None = None
    sizes: Value | None = None
    axes: Ints | None = None
    coordinate_transformation_mode: str = "half_pixel"
    keep_aspect_ratio_policy: str = "stretch"
    opset: int = 19


@op(ONNX)
class Upsample(OnnxOp):
    passes_through = "mode"
    x: Value
    scales: Value | None = None
    scales_attribute: Floats | None = None


@op(ONNX)
class DepthToSpace(OnnxOp):
    passes_through = "mode"
    x: Value
    blocksize: int


@op(ONNX)
class SpaceToDepth(OnnxOp):
    passes_through = "mode"
    x: Value
    blocksize: int


@op(ONNX)
class GridSample(OnnxOp):
    passes_through = "align_corners mode padding_mode"
    x: Value
    grid: Value


@op(ONNX)
class AffineGrid(OnnxOp):
    passes_through = "align_corners"
    theta: Value
    size: Value


@op(ONNX)
class RoiAlign(OnnxOp):
    passes_through = "coordinate_transformation_mode mode sampling_ratio spatial_scale"
    x: Value
    rois: Value
    batch_indices: Value
    output_height: int = 1
    output_width: int = 1


@op(ONNX)
class MaxRoiPool(OnnxOp):
    passes_through = "spatial_scale"
    x: Value
    rois: Value
    pooled_shape: Ints


@op(ONNX)
class ImageDecoder(OnnxOp):
    encoded_stream: Value
    pixel_format: str = "RGB"


def _has_elements(context: Context, operand: Value | None) -> bool:
    return operand is not None and 0 not in (context.tensor(operand).known_dims or ())


def _scaled(
    context: Context, x: Value, axes: Ints | None, scales: Sequence[Item] | None
) -> TensorType:
    dims = context.dims(x, rank=None if axes or scales is None else len(scales))
    chosen = shapes.normalize_axes(axes or range(len(dims)), len(dims))
    scales = [None] * len(chosen) if scales is None else scales
    if len(scales) != len(chosen):
        raise ShapeError(f"{len(chosen)} axes need as many scales, not {len(scales)}")
    sizes = []
    for axis, scale in zip(chosen, scales, strict=True):
        if isinstance(scale, float) and scale <= 0:
            raise ShapeError(f"a scale must be positive, not {scale}")
        size = kernels.scaled_size(context, dims[axis], scale)
        sizes.append(context.fresh() if size is None else size)
    return context.tensor(x).with_dims(with_sizes(context, dims, chosen, sizes))


def _items_if_counted(context: Context, operand: Value) -> Sequence[Item] | None:
    return None if context.tensor(operand).static_dims is None else context.items(operand)


def _keeping_aspect(
    context: Context, old: Sequence[Dim], new: Sequence[Dim], policy: str
) -> Sequence[Dim]:
    if not all(isinstance(size, int) and size for size in (*old, *new)):
        return context.fresh_dims(len(new))
    before, after = np.array(old, np.float32), np.array(new, np.float32)
    scale = (np.min if policy == "not_larger" else np.max)(after / before)
    return [math.floor(float(size) + 0.5) for size in scale * before]


class ImageRules(OnnxRule):
    def visit_Resize(self, node: Resize, context: Context) -> Results:
        x = context.tensor(node.x)
        scales = node.roi if node.opset < 11 else node.scales
        if node.sizes is None or not _has_elements(context, node.sizes):
            if scales is None or not _has_elements(context, scales):
                raise ShapeError("either scales or sizes must be given")
            # The spec scales the region of interest, and runtimes scale the whole input.
            is_disputed = node.coordinate_transformation_mode == "tf_crop_and_resize"
            items = None if is_disputed else _items_if_counted(context, scales)
            return _scaled(context, node.x, node.axes, items)
        if context.tensor(node.sizes).static_dims is None:
            return _scaled(context, node.x, node.axes, None)
        sizes: Sequence[Dim] = context.values(node.sizes)
        dims = context.dims(node.x, rank=None if node.axes else len(sizes))
        result = with_sizes(context, dims, node.axes, sizes)
        policies = ("stretch", "not_larger", "not_smaller")
        if choice(node.keep_aspect_ratio_policy, policies, "keep_aspect_ratio_policy") != "stretch":
            old = [dims[axis] for axis in node.axes or range(len(dims))]
            if min(node.axes or [0]) < 0:  # onnxruntime leaves such an axis as it is
                sizes = context.fresh_dims(len(sizes))
            sizes = _keeping_aspect(context, old, sizes, node.keep_aspect_ratio_policy)
            result = with_sizes(context, dims, node.axes, sizes)
        return x.with_dims(result)

    def visit_Upsample(self, node: Upsample, context: Context) -> Results:
        scales = (
            node.scales_attribute
            if node.scales is None
            else _items_if_counted(context, node.scales)
        )
        return _scaled(context, node.x, None, scales)

    def visit_DepthToSpace(self, node: DepthToSpace, context: Context) -> Results:
        dims, blocks = context.dims(node.x, rank=4), [node.blocksize] * 2
        return context.rearranged(node.x, shapes.unfold_blocks(context, dims, (2, 3), blocks, 1))

    def visit_SpaceToDepth(self, node: SpaceToDepth, context: Context) -> Results:
        dims, blocks = context.dims(node.x, rank=4), [node.blocksize] * 2
        return context.rearranged(node.x, shapes.fold_blocks(context, dims, (2, 3), blocks, 1))

    def visit_GridSample(self, node: GridSample, context: Context) -> Results:
        x = context.tensor(node.x)
        if x.rank < 3:
            raise ShapeError(f"the input must have rank 3 or more, not {x.rank}")
        batch, *sizes, coordinates = context.dims(node.grid, rank=x.rank)
        context.unify(coordinates, x.rank - 2, "the numbers of coordinates and of spatial axes")
        return x.with_dims((context.unify(x.dims[0], batch, "batch sizes"), x.dims[1], *sizes))

    def visit_AffineGrid(self, node: AffineGrid, context: Context) -> Results:
        size = context.values(node.size)
        if len(size) not in (4, 5):
            raise ShapeError(f"size must have 4 or 5 elements, not {len(size)}")
        dims = shapes.non_negative(context, (size[0], *size[2:]))  # the channels play no part
        return context.tensor(node.theta).with_dims((*dims, len(size) - 2))

    def visit_RoiAlign(self, node: RoiAlign, context: Context) -> Results:
        count, _ = context.dims(node.rois, rank=2)
        count = context.unify(
            count, context.dims(node.batch_indices, rank=1)[0], "the counts of regions"
        )
        channels = context.dims(node.x, rank=4)[1]
        return context.tensor(node.x).with_dims(
            (count, channels, node.output_height, node.output_width)
        )

    def visit_MaxRoiPool(self, node: MaxRoiPool, context: Context) -> Results:
        count, channels = context.dims(node.rois, rank=2)[0], context.dims(node.x, rank=4)[1]
        return context.tensor(node.x).with_dims((count, channels, *node.pooled_shape))

    def visit_ImageDecoder(self, node: ImageDecoder, context: Context) -> Results:
        is_gray = (
            choice(node.pixel_format, ("RGB", "BGR", "Grayscale"), "pixel_format") == "Grayscale"
        )
        return TensorType(uint8, (*context.fresh_dims(2), 1 if is_gray else 3))
