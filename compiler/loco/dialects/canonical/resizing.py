"""Resampling along any axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypeAlias

import attrs

from loco import kernels, shapes
from loco.dialects.canonical.base import (
    ANY,
    CANONICAL,
    FLOAT,
    FamilyRule,
    dims_of,
    dtype_of,
    sizes_in,
)
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Op, Value, op
from loco.kernels.windows import scaled_length
from loco.symbolic import Dim, maximum
from loco.types import TensorType
from loco.types.dtypes import float32, float64, int64

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Var

Interpolation: TypeAlias = Literal["nearest", "linear", "cubic"]
Coordinates: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
]
"""Where in the input each cell of the result lies. The names and their meanings are ONNX's."""
Nearest: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "by_scale"]
"""Which cell is the nearest. "by_scale" is "ceil" on an axis that shrinks, and else "floor"."""

RADII = {"linear": 1, "cubic": 2}
"""How many cells on each side of a point take part in its value."""
_TIE = 1e-6
"""How close to the middle of two cells a point counts as a tie, as in onnxruntime."""


@op(CANONICAL)
class Resize(Op):
    """Resamples `axes`, one after the other. Positions are computed in float32.

    Attributes:
        sizes: The new length of each axis. By default `floor(length * scale)`.
        scales: A float32 vector of how far each axis is stretched. By default `size / length`.
        region: The starts and then the ends, as fractions, of the part to resample. Its corners
            are aligned whatever `coordinates` says, and what lies outside the input is `fill`.
        exclude_outside: Whether cells past an edge get no weight, or else repeat the edge.
        antialias: Whether the filter widens as an axis shrinks.
    """

    input: Value
    axes: tuple[int, ...]
    sizes: Value | None = None
    scales: Value | None = None
    region: Value | None = None
    mode: Interpolation = attrs.field(default="nearest", kw_only=True)
    coordinates: Coordinates = attrs.field(default="half_pixel", kw_only=True)
    nearest: Nearest = attrs.field(default="round_prefer_floor", kw_only=True)
    cubic_coefficient: float = attrs.field(default=-0.75, kw_only=True)
    exclude_outside: bool = attrs.field(default=False, kw_only=True)
    antialias: bool = attrs.field(default=False, kw_only=True)
    fill: float = attrs.field(default=0.0, kw_only=True)

    def expand(self, b: Builder) -> Var:
        source = b[self.input]
        x = source if self.mode == "nearest" else b.widened(source)
        outside = []
        for index, axis in enumerate(shapes.normalize_axes(self.axes, x.ndim)):
            length = x.shape[axis]
            size, scale = self._size_and_scale(b, index, length)
            points = self._points(b, index, length, size, scale)
            if self.mode == "nearest":
                x = b.take(x, cells_at(b, self._rounded(b, points, scale), length), axis=axis)
            else:
                x = self._interpolated(b, x, axis, points, scale)
            if self.region is not None:
                outside.append(_along(b, (points < 0) | (points > length - 1), axis, x))
        for mask in outside:
            x = b.where(mask, b.astype(self.fill, x.dtype), x)
        return x.astype(source.dtype)

    def _size_and_scale(self, b: Builder, index: int, length: Dim) -> tuple[Dim, Var]:
        if self.scales is None:
            assert self.sizes is not None
            size = b.sizes(b[self.sizes])[index]
            return size, b.astype(size, float32) / length
        scale = b[self.scales][index]
        if self.sizes is not None:
            return b.sizes(b[self.sizes])[index], scale
        formula = kernels.scaled_size(
            b.reasoner, length, b.reasoner.items(b[self.scales].value)[index]
        )
        return b.sizes((scale * length).astype(int64))[0] if formula is None else formula, scale

    def _points(self, b: Builder, index: int, length: Dim, size: Dim, scale: Var) -> Var:
        """The position in the input of each cell of the result."""
        cells, steps = b.arange(size, dtype=float32), maximum(size - 1, 1)
        if self.region is not None:
            region = b[self.region].astype(float32)
            start, end = region[index], region[index + len(self.axes)]
            spaced = start * (length - 1) + cells * (end - start) * (length - 1) / steps
            return b.where(size > 1, spaced, (start + end) * 0.5 * (length - 1))
        if self.coordinates == "align_corners":
            return cells * (length - 1) / steps
        if self.coordinates == "asymmetric":
            return cells / scale
        if self.coordinates == "half_pixel_symmetric":  # here onnxruntime sums in float64
            shift = (1 - size / (scale * length)) * length / 2
            return (shift + (cells.astype(float64) + 0.5) / scale - 0.5).astype(float32)
        centres = (cells + 0.5) / scale
        if self.coordinates == "pytorch_half_pixel":
            return b.where(size > 1, centres - 0.5, 0)
        return centres if self.coordinates == "tf_half_pixel_for_nn" else centres - 0.5

    def _rounded(self, b: Builder, points: Var, scale: Var) -> Var:
        if self.nearest == "by_scale":
            return b.where(scale < 1, b.ceil(points), b.floor(points))
        if self.nearest in ("floor", "ceil"):
            return b.floor(points) if self.nearest == "floor" else b.ceil(points)
        below = b.floor(points)
        past_half = points - below - 0.5
        goes_up = past_half > _TIE if self.nearest == "round_prefer_floor" else past_half >= -_TIE
        return below + goes_up.astype(float32)

    def _interpolated(self, b: Builder, x: Var, axis: int, points: Var, scale: Var) -> Var:
        length, radius = x.shape[axis], RADII[self.mode]
        if self.antialias:
            squeeze = b.minimum(scale, 1)
            reach = b.ceil(radius / squeeze).astype(int64)
            taps = b.floor(points) + b.arange(1 - reach, reach + 1, dtype=float32)[:, None]
            distances = (taps - points) * squeeze
        else:
            taps = b.floor(points) + b.asarray([[t + 1] for t in range(-radius, radius)], float32)
            distances = taps - points
        weights = tap_weights(b, distances, self.mode, self.cubic_coefficient)
        if self.exclude_outside:
            weights = b.where((taps >= 0) & (taps < length), weights, 0)
        if self.exclude_outside or self.antialias:
            weights /= b.sum(weights, axis=0)
        cells, weights = cells_at(b, taps, length), _along(b, weights.astype(x.dtype), axis, x)
        if self.antialias:
            return b.sum(b.take(x, cells, axis=axis) * weights, axis=axis)
        first, *others = (b.take(x, cells[t], axis=axis) * weights[t] for t in range(2 * radius))
        return sum(others, first)


def tap_weights(b: Builder, distances: Var, mode: str, cubic_coefficient: float = -0.75) -> Var:
    """The weight of a cell at each distance from a point: a triangle, or Keys' cubic."""
    d, a = abs(distances), cubic_coefficient
    if mode == "linear":
        return b.maximum(1 - d, 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return b.where(d <= 1, near, b.where(d < 2, far, 0))


def cells_at(b: Builder, positions: Var, length: Dim) -> Var:
    """Whole positions as indices, with the edge for each that is past it."""
    return b.clip(positions.astype(int64), 0, length - 1)


def _along(b: Builder, values: Var, axis: int, like: Var) -> Var:
    """Values whose last axis broadcasts along `axis` of another tensor."""
    return b.expand_dims(values, range(values.ndim, values.ndim + like.ndim - axis - 1))


class ResizeRules(FamilyRule):
    def visit_Resize(self, node: Resize, context: Context) -> Results:
        dtype = dtype_of(context, ANY if node.mode == "nearest" else FLOAT, node.input)
        dims = list(dims_of(context, node.input))
        axes = shapes.normalize_axes(node.axes, len(dims))
        for operand, count in ((node.scales, len(axes)), (node.region, 2 * len(axes))):
            if operand is not None:
                context.unify(context.dims(operand, 1)[0], count, f"{operand.label} and the axes")
        if node.scales is not None and context.dtype(node.scales) not in (None, float32):
            raise ShapeError(f"the scales must be float32, not {context.dtype(node.scales)}")
        if node.sizes is not None:
            sizes = shapes.non_negative(context, sizes_in(context, node.sizes, len(axes)))
        elif node.scales is not None:
            is_counted = context.tensor(node.scales).static_dims is not None
            scales = context.items(node.scales) if is_counted else [None] * len(axes)
            pairs = zip(axes, scales, strict=True)
            sizes = tuple(scaled_length(context, dims[axis], scale) for axis, scale in pairs)
        else:
            raise ShapeError("either sizes or scales must be given")
        for axis, size in zip(axes, sizes, strict=True):
            dims[axis] = size
        return TensorType(dtype, dims)
