"""Resizing and block moves. Images are batch first and channels last."""

from collections.abc import Sequence
from typing import Any

import loco
from loco import Builder, Context, Declined, Dim, Results, ShapeError, Value, Var, op, shapes
from loco.dialects.tflite.ops.base import (
    TFLITE,
    TFLiteOp,
    dims_of_rank_from,
    is_misread,
    result,
    sizes,
)
from loco.symbolic import equal, maximum


@op(TFLITE, family=True)
class Resize(TFLiteOp):
    """Resampling to the height and width in `size`."""

    x: Value
    size: Value
    align_corners: bool = False
    half_pixel_centers: bool = False

    @property
    def coordinates(self) -> str:
        """Where the cells of the result lie, as the canonical Resize names it."""
        if self.align_corners:
            return "align_corners"
        return "half_pixel" if self.half_pixel_centers else "asymmetric"


@op(TFLITE)
class ResizeBilinear(Resize):
    def expand(self, b: Builder) -> Var:
        x, lengths = self.real(b, self.x), b.sizes(b[self.size])
        options: dict[str, Any] = {
            "axes": (1, 2),
            "mode": "linear",
            "coordinates": self.coordinates,
        }
        if x.dtype.is_float:
            return self.finish(b, b.resize(x, lengths, **options))
        return b.round(b.resize(x.astype(loco.float32), lengths, **options)).astype(x.dtype)


@op(TFLITE)
class ResizeNearestNeighbor(Resize):
    def expand(self, b: Builder) -> Var:
        x, lengths = b[self.x], b.sizes(b[self.size])
        pairs = [*zip(x.shape[1:3], lengths, strict=True)]
        # LiteRT multiplies by the inverse of the scale, which rounds ties unlike a division by it.
        is_exact = all(
            any(b.proves(equal(new, old * k)) for k in (1, 2, 4, 8)) for old, new in pairs
        )
        if is_exact and not self.align_corners:
            return b.resize(x, lengths, axes=(1, 2), coordinates="asymmetric", nearest="floor")
        for axis, (old, new) in enumerate(pairs, 1):
            x = b.take(x, self._cells(b, old, new), axis=axis)
        return x

    def _cells(self, b: Builder, old: Dim, new: Dim) -> Var:
        step = b.astype(old, loco.float32) / new
        if self.align_corners:
            step = b.where(new > 1, b.astype(old - 1, loco.float32) / maximum(new - 1, 1), step)
        points = (b.arange(new, dtype=loco.float32) + 0.5 * self.half_pixel_centers) * step
        return b.minimum((points + 0.5 * self.align_corners).astype(loco.int64), old - 1)


@op(TFLITE)
class SpaceToDepth(TFLiteOp):
    x: Value
    block_size: int

    def expand(self, b: Builder) -> Var:
        return b.space_to_depth(b[self.x], self.block_size, channel_axis=-1)


@op(TFLITE)
class DepthToSpace(TFLiteOp):
    x: Value
    block_size: int

    def expand(self, b: Builder) -> Var:
        return b.depth_to_space(b[self.x], self.block_size, channel_axis=-1)


@op(TFLITE)
class SpaceToBatchND(TFLiteOp):
    x: Value
    block_shape: Value
    paddings: Value

    def expand(self, b: Builder) -> Var:
        x = self.real(b, self.x)
        blocks, margins = _blocks_and_margins(b, x, self.block_shape, self.paddings)
        x, spatial = b.pad(x, margins), range(1, x.ndim - 1)
        _, *lengths, depth = dims = shapes.fold_blocks(b.reasoner, x.shape, spatial, blocks, 0)
        factors = [size for pair in zip(lengths, blocks, strict=True) for size in pair]
        split = x.reshape(x.shape[0], *factors, depth)
        moved = b.moveaxis(split, [2 * axis for axis in spatial], range(len(blocks)))
        return self.finish(b, moved.reshape(dims))


@op(TFLITE)
class BatchToSpaceND(TFLiteOp):
    x: Value
    block_shape: Value
    crops: Value

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        blocks, margins = _blocks_and_margins(b, x, self.block_shape, self.crops)
        spatial = range(1, x.ndim - 1)
        dims = shapes.unfold_blocks(b.reasoner, x.shape, spatial, blocks, 0)
        split = x.reshape(*blocks, dims[0], *x.shape[1:])
        whole = b.moveaxis(split, range(len(blocks)), [2 * axis for axis in spatial]).reshape(dims)
        return b.pad(whole, [(-before, -after) for before, after in margins])


class ImageRules(loco.ShapeInferenceRule, dialect=TFLITE):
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


def _margins(amounts: Sequence[Dim], rank: int) -> list[shapes.Dims]:
    """What to add before and after every axis, from pairs for the spatial ones."""
    if len(amounts) != 2 * (rank - 2):
        raise ShapeError(f"{len(amounts)} margins do not fit {rank - 2} spatial axes")
    return [(0, *amounts[side::2], 0) for side in (0, 1)]


def _blocks_and_margins(
    b: Builder, x: Var, blocks: Value, amounts: Value
) -> tuple[shapes.Dims, list[tuple[Dim, Dim]]]:
    if is_misread(b.reasoner, b[blocks].value, b[amounts].value):
        raise Declined("LiteRT reads the bytes of the block shape and the margins as int32")
    return b.sizes(b[blocks]), [*zip(*_margins(b.sizes(b[amounts]), x.ndim), strict=True)]
