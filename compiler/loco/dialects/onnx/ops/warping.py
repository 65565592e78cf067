"""Ops that sample an image at points or in regions that an operand gives."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, cast

from loco import Context, Declined, Dim, Results, ShapeError, Value, int64, op, shapes
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxOp, OnnxRule, choice

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Var
    from loco.dialects.canonical.builder.taps import Outside, Taps

_MODES = ("nearest", "linear", "cubic", "bilinear", "bicubic")


@op(ONNX)
class GridSample(OnnxOp):
    """The default `mode` is "linear", which before opset 20 is spelt "bilinear"."""

    x: Value
    grid: Value
    align_corners: int = 0
    mode: str | None = None
    padding_mode: str = "zeros"

    def expand(self, b: Builder) -> Var:
        padding = choice(self.padding_mode, ("zeros", "border", "reflection"), "padding_mode")
        return b.grid_sample(
            b[self.x],
            b[self.grid],
            mode=choice(self.mode or "linear", _MODES, "mode").removeprefix("bi"),
            outside=cast("Outside", padding),
            align_corners=bool(self.align_corners),
        )


@op(ONNX)
class AffineGrid(OnnxOp):
    theta: Value
    size: Value
    align_corners: int = 0

    def expand(self, b: Builder) -> Var:
        batch, _, *lengths = b.sizes(b[self.size])
        # onnxruntime puts a lone aligned cell at the end.
        grid = b.affine_grid(b[self.theta], lengths, align_corners=bool(self.align_corners), lone=1)
        return grid.reshape(batch, *grid.shape[1:])


@op(ONNX)
class RoiAlign(OnnxOp):
    """The coordinates are "half_pixel" by default, and before opset 16 "output_half_pixel"."""

    x: Value
    rois: Value
    batch_indices: Value
    output_height: int = 1
    output_width: int = 1
    coordinate_transformation_mode: str | None = None
    mode: str = "avg"
    sampling_ratio: int = 0
    spatial_scale: float = 1.0
    opset: int | None = None

    def expand(self, b: Builder) -> Var:
        x = b.widened(b[self.x])
        # The samples have the axes (region, bin down, bin across, sample down, sample across).
        corners = b.expand_dims(b[self.rois].astype(x.dtype) * self.spatial_scale, range(2, 6))
        (rows, down, is_row), (columns, across, is_column) = (
            self._samples(b, corners, axis, x.shape[2 + axis]) for axis in (0, 1)
        )
        batch = b.expand_dims(b[self.batch_indices].astype(int64), range(1, 5))
        terms = b.weighted_pixels(x, batch, [rows, columns])
        is_sample = (is_row & is_column)[..., None]
        if choice(self.mode, ("avg", "max"), "mode") == "avg":
            sums = b.sum(b.where(is_sample, functools.reduce(b.add, terms), 0), axis=(3, 4))
            y = sums / b.maximum(down * across, 1)[..., 0]
        else:  # of the weighted corners, not of their sum
            peaks = b.max(
                b.where(is_sample, functools.reduce(b.maximum, terms), -b.inf), axis=(3, 4)
            )
            y = b.where(b.any(is_sample, axis=(3, 4)), peaks, 0)
        return b.moveaxis(y, -1, 1).astype(b[self.x].dtype)

    def _samples(self, b: Builder, corners: Var, axis: int, length: Dim) -> tuple[Taps, Var, Var]:
        """Along one axis: the taps, how many samples a region's bins have, and which those are."""
        start, end = corners[:, 1 - axis], corners[:, 3 - axis]
        mode = self.coordinate_transformation_mode
        if mode is None and self.opset is None:
            raise Declined("the coordinates depend on the opset, which the node does not state")
        if mode in (None, "half_pixel") and (self.opset or 16) >= 16:
            start, span = start - 0.5, (end - 0.5) - (start - 0.5)
        else:
            span = b.maximum(end - start, 1)
        bins = (self.output_height, self.output_width)[axis]
        step = span / bins
        if self.sampling_ratio > 0:
            count = b.full_like(step, self.sampling_ratio)
            samples = b.arange(self.sampling_ratio, dtype=step.dtype)
        else:
            count = b.maximum(b.ceil(step), 0)
            samples = b.arange(b.maximum(b.max(count), 1))
        samples = _on_axis(b, samples, 3 + axis)
        first = start + _on_axis(b, b.arange(bins, dtype=step.dtype), 1 + axis) * step
        points = first + (samples + 0.5) * step / b.maximum(count, 1)
        is_near = (points >= -1) & (points <= length)
        taps = b.taps_around(b.clip(points, 0, length - 1), length, "linear", "border")
        return [(cell, b.where(is_near, w, 0)) for cell, w in taps], count, samples < count


@op(ONNX)
class MaxRoiPool(OnnxOp):
    x: Value
    rois: Value
    pooled_shape: Ints
    spatial_scale: float = 1.0

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        # The cells have the axes (region, bin down, bin across, cell down, cell across).
        rois = b.expand_dims(b.widened(b[self.rois]), range(2, 6))
        scaled = rois[:, 1:] * self.spatial_scale
        corners = b.sign(scaled) * b.floor(abs(scaled) + 0.5)
        (rows, has_rows), (columns, has_columns) = (
            self._cells(b, corners, axis, x.shape[2 + axis]) for axis in (0, 1)
        )
        peaks = b.max(b.pixel_reader(x)(rois[:, 0].astype(int64), rows, columns), axis=(3, 4))
        return b.moveaxis(b.where((has_rows & has_columns)[..., 0], peaks, 0), -1, 1)

    def _cells(self, b: Builder, corners: Var, axis: int, length: Dim) -> tuple[Var, Var]:
        """Along one axis: each bin's cells, the last one repeated, and whether it has any."""
        start, count = corners[:, 1 - axis], self.pooled_shape[axis]
        step = b.maximum(corners[:, 3 - axis] - start + 1, 1) / count
        bins = _on_axis(b, b.arange(count, dtype=step.dtype), 1 + axis)
        low, high = (
            b.clip((edge + start).astype(int64), 0, length)
            for edge in (b.floor(bins * step), b.ceil((bins + 1) * step))
        )
        cells = low + _on_axis(b, b.arange(b.maximum(b.max(high - low), 1)), 3 + axis)
        return b.maximum(b.minimum(cells, high - 1), 0), high > low


def _on_axis(b: Builder, vector: Var, axis: int) -> Var:
    """A vector that broadcasts along one of the five axes of a region's samples."""
    return b.expand_dims(vector, [other for other in range(5) if other != axis])


class WarpingRules(OnnxRule):
    """These serve inputs of unknown rank, which the expansions do not."""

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
