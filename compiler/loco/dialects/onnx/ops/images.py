"""Ops that resample or rearrange images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from loco import (
    Builder,
    Context,
    Declined,
    Dim,
    Results,
    ShapeError,
    TensorType,
    Value,
    Var,
    float32,
    int64,
    op,
    shapes,
    uint8,
)
from loco.dialects.onnx.ops.base import ONNX, Floats, Ints, OnnxOp, choice
from loco.dialects.onnx.ops.joining import with_sizes
from loco.dialects.onnx.ops.patches import PatchRules
from loco.dialects.onnx.ops.warping import WarpingRules
from loco.kernels.windows import scaled_length
from loco.shapes import Dims
from loco.symbolic import equal
from loco.types import Item


@op(ONNX)
class Resize(OnnxOp):
    """In opset 10 the second input, here `roi`, holds the scales."""

    x: Value
    roi: Value | None = None
    scales: Value | None = None
    sizes: Value | None = None
    axes: Ints | None = None
    coordinate_transformation_mode: str = "half_pixel"
    keep_aspect_ratio_policy: str = "stretch"
    opset: int = 19
    antialias: int = 0
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0
    extrapolation_value: float = 0.0
    mode: str = "nearest"
    nearest_mode: str = "round_prefer_floor"

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        if self.opset < 11:
            return _upsampled(b, x, b[self.roi], self.mode)
        axes = shapes.normalize_axes(self.axes or range(x.ndim), x.ndim)
        options: dict[str, Any] = {"mode": self.mode}
        if self.mode == "nearest":
            options["nearest"] = self.nearest_mode
        else:
            options["antialias"] = bool(self.antialias)
        if self.mode == "cubic" or self.antialias:
            options["exclude_outside"] = bool(self.exclude_outside)
            options["cubic_coefficient"] = self.cubic_coeff_a
        if self.coordinate_transformation_mode != "tf_crop_and_resize":
            options["coordinates"] = self.coordinate_transformation_mode
        elif self.roi is None:
            raise ShapeError("tf_crop_and_resize needs a region")
        else:
            options |= {"region": b[self.roi], "fill": self.extrapolation_value}
        return _resized(b, x, axes, *self._targets(b, [x.shape[axis] for axis in axes]), options)

    def _targets(self, b: Builder, lengths: Sequence[Dim]) -> tuple[Dims | None, Var | None]:
        """The new sizes, the scales, or both."""
        if self.sizes is None or not _has_elements(b.reasoner, b[self.sizes].value):
            return None, b[self.scales]
        if self.keep_aspect_ratio_policy == "stretch":
            return b.sizes(b[self.sizes]), None
        if min(self.axes or [0]) < 0:
            raise Declined("onnxruntime does not resize a negative axis that keeps its aspect")
        old = b.asarray(list(lengths), float32)
        pick = b.min if self.keep_aspect_ratio_policy == "not_larger" else b.max
        scale = pick(b[self.sizes].astype(float32) / old)
        return b.sizes((scale * old + 0.5).astype(int64)), b.broadcast_to(scale, old.shape)


@op(ONNX)
class Upsample(OnnxOp):
    x: Value
    scales: Value | None = None
    scales_attribute: Floats | None = None
    mode: str = "nearest"

    def expand(self, b: Builder) -> Var:
        listed = self.scales_attribute
        scales = b[self.scales] if listed is None else b.asarray(listed, float32)
        return _upsampled(b, b[self.x], scales, self.mode)


@op(ONNX)
class DepthToSpace(OnnxOp):
    x: Value
    blocksize: int
    mode: str = "DCR"

    def expand(self, b: Builder) -> Var:
        return b.depth_to_space(b[self.x], self.blocksize, blocks_first=_is_dcr(self.mode))


@op(ONNX)
class SpaceToDepth(OnnxOp):
    x: Value
    blocksize: int
    mode: str = "DCR"

    def expand(self, b: Builder) -> Var:
        return b.space_to_depth(b[self.x], self.blocksize, blocks_first=_is_dcr(self.mode))


@op(ONNX)
class ImageDecoder(OnnxOp):
    encoded_stream: Value
    pixel_format: str = "RGB"


def _is_dcr(mode: str) -> bool:
    return choice(mode, ("DCR", "CRD"), "mode") == "DCR"


def _upsampled(b: Builder, x: Var, scales: Var | None, mode: str) -> Var:
    """What Upsample does, and Resize in opset 10."""
    known = [None] if scales is None else b.reasoner.items(scales.value)
    grows = all(isinstance(scale, float) and scale >= 1 for scale in known)
    nearest = "floor" if grows else "by_scale"
    options = {"mode": mode, "coordinates": "asymmetric", "nearest": nearest}
    return _resized(b, x, range(x.ndim), None, scales, options)


def _resized(
    b: Builder,
    x: Var,
    axes: Sequence[int],
    sizes: Dims | None,
    scales: Var | None,
    options: dict[str, Any],
) -> Var:
    """Resize only the axes that may change, since ONNX lists the batch and the channels too."""
    if sizes is not None:
        pairs = zip(axes, sizes, strict=False)
        stays = [scales is None and b.proves(equal(x.shape[axis], n)) for axis, n in pairs]
    elif scales is not None:
        stays = [scale == 1 for scale in b.reasoner.items(scales.value)]
    else:
        raise ShapeError("either scales or sizes must be given")
    if "region" not in options and any(stays):
        moved = [index for index, is_kept in enumerate(stays) if not is_kept]
        if not moved:
            return x
        axes = [axes[index] for index in moved]
        sizes = None if sizes is None else tuple(sizes[index] for index in moved)
        scales = None if scales is None else _picked(b, scales, moved)
    if options["mode"] == "nearest" or x.dtype.is_float:
        return b.resize(x, sizes, scales=scales, axes=axes, **options)
    y = b.resize(x.astype(float32), sizes, scales=scales, axes=axes, **options)
    if options["mode"] == "cubic" or options.get("antialias"):
        y = b.clip(b.round(y), *x.dtype.limits)
    return y.astype(x.dtype)


def _picked(b: Builder, vector: Var, positions: list[int]) -> Var:
    """Some elements, which stay a constant if the vector is one."""
    known = b.reasoner.constant(vector.value)
    return b.take(vector, positions, axis=0) if known is None else b.asarray(known[positions])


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
    sizes = [
        scaled_length(context, dims[axis], scale)
        for axis, scale in zip(chosen, scales, strict=True)
    ]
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


class ImageRules(PatchRules, WarpingRules):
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

    def visit_ImageDecoder(self, node: ImageDecoder, context: Context) -> Results:
        is_gray = (
            choice(node.pixel_format, ("RGB", "BGR", "Grayscale"), "pixel_format") == "Grayscale"
        )
        return TensorType(uint8, (*context.fresh_dims(2), 1 if is_gray else 3))
