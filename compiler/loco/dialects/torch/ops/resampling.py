"""Resizing images, and sampling them at the points of a grid."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import loco
from loco import Builder, Declined, Dim, ShapeError, Var, equal
from loco.dialects.torch.base import torch_op
from loco.symbolic import maximum

Scale: TypeAlias = float | Var | None
_EXACT_NUMERATOR = 2**10
"""Up to this numerator, a size times a float64 is never rounded."""


def _scaled(b: Builder, length: Dim, scale: float | Var) -> Dim:
    if not isinstance(scale, Var):
        if isinstance(length, int):
            return int(length * scale)
        numerator, denominator = scale.as_integer_ratio()
        if numerator <= _EXACT_NUMERATOR:
            return length * numerator // denominator
    return b.sizes((b.astype(length, loco.float64) * scale).astype(loco.int64))[0]


def _is_implied(length: Dim, size: Dim, scale: Scale) -> bool:
    """Whether the scale says no more than the sizes."""
    if scale is None or isinstance(scale, Var):
        return scale is None
    numerator, denominator = scale.as_integer_ratio()
    return scale <= 0 or (
        numerator <= _EXACT_NUMERATOR and length * numerator == size * denominator
    )


def _nearest(
    b: Builder, x: Var, sizes: Sequence[Dim], scales: Sequence[Scale], is_exact: bool
) -> Var:
    axes = list(zip(x.shape[2:], sizes, scales, strict=True))
    if all(_is_implied(*axis) and _is_doubled(*axis[:2]) for axis in axes):
        return b.resize(x, sizes, coordinates="asymmetric", nearest="floor")
    # torch multiplies by a rounded step where Resize divides, which may pick another cell.
    for axis, (length, size, scale) in enumerate(axes, 2):
        if scale is None or (not isinstance(scale, Var) and scale <= 0):
            step = b.astype(length, loco.float32) / size
        else:
            step = b.astype(1 / scale, loco.float32)
        cells = b.arange(size, dtype=loco.float32)
        points = (cells + 0.5 if is_exact else cells) * step
        x = b.take(x, b.minimum(points.astype(loco.int64), length - 1), axis=axis)
    return x


def _is_doubled(length: Dim, size: Dim) -> bool:
    return any(size == length * 2**times for times in range(6))


def _interpolated(
    b: Builder,
    x: Var,
    sizes: Sequence[Dim],
    scales: Sequence[Scale],
    align_corners: bool,
    mode: str,
    antialias: bool,
) -> Var:
    if not x.dtype.is_float:
        raise Declined("torch interpolates integers in a fixed point that depends on the processor")
    options: dict[str, Any] = {"mode": mode}
    if antialias:
        options |= {"antialias": True, "exclude_outside": True, "cubic_coefficient": -0.5}
    elif align_corners:
        return b.resize(x, sizes, coordinates="align_corners", **options)
    axes = list(zip(x.shape[2:], sizes, scales, strict=True))
    if not align_corners and all(_is_implied(*axis) for axis in axes):
        return b.resize(x, sizes, **options)
    factors = []
    for length, size, scale in axes:
        if align_corners:  # with antialiasing, that sets only the scale
            step = b.astype(length - 1, loco.float32) / maximum(size - 1, 1)
            factor = 1 / b.where(size > 1, step, 0)
        elif scale is None or _is_implied(length, size, scale):
            factor = b.astype(size, loco.float32) / length
        else:
            factor = b.astype(scale, loco.float32)
        copies_equal_axes = antialias or mode == "linear"
        factors.append(b.where(equal(size, length), 1, factor) if copies_equal_axes else factor)
    return b.resize(x, sizes, scales=b.stack(factors), **options)


def _define(target: str, rank: int, mode: str) -> None:
    def upsample(
        b: Builder,
        input: Var,
        output_size: Sequence[Dim] | None,
        align_corners: bool = False,
        scale_factors: Sequence[float | Var] | None = None,
        scales: Any = None,
        scales_d: Any = None,
        scales_h: Any = None,
        scales_w: Any = None,
    ) -> Var:
        lengths = b.reasoner.dims(input.value, rank + 2)[2:]
        given = output_size if scale_factors is None else scale_factors
        if given is None or len(given) != rank or None not in (output_size, scale_factors):
            raise ShapeError(f"either output_size or scale_factors must have {rank} values")
        each = scale_factors or ([scales] if rank == 1 else [scales_d, scales_h, scales_w][-rank:])
        sizes = output_size or [_scaled(b, *pair) for pair in zip(lengths, each, strict=True)]
        for length in (*lengths, *sizes):
            b.require(length >= 1, "an image cannot be resized from or to nothing")
        if mode == "nearest":
            return _nearest(b, input, sizes, each, "exact" in target)
        return _interpolated(b, input, sizes, each, align_corners, mode, target.endswith("_aa"))

    upsample.__name__ = target.lstrip("_")
    torch_op(target, f"{target}.vec")(upsample)


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    _define(f"upsample_nearest{_rank}d", _rank, "nearest")
    _define(f"_upsample_nearest_exact{_rank}d", _rank, "nearest")
    _define(f"upsample_{_linear}{_rank}d", _rank, "linear")
_define("upsample_bicubic2d", 2, "cubic")
_define("_upsample_bilinear2d_aa", 2, "linear")
_define("_upsample_bicubic2d_aa", 2, "cubic")


@torch_op("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(
    b: Builder,
    input: Var,
    grid: Var,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
) -> Var:
    if not {interpolation_mode, padding_mode} <= {0, 1, 2}:
        raise ShapeError("interpolation_mode and padding_mode must be 0, 1 or 2")
    mode = ("linear", "nearest", "cubic")[interpolation_mode]
    outside: Any = ("zeros", "border", "reflection")[padding_mode]
    if input.ndim not in ((4,) if mode == "cubic" else (4, 5)):
        raise ShapeError(f"an input of rank {input.ndim} has no {mode} samples")
    for length in input.shape[2:]:
        b.require(length >= 1, "an empty image cannot be sampled")
    if (mode, outside) == ("nearest", "reflection"):  # a tie is rounded after it is reflected
        grid = b.widened(grid)
        grid, outside = b.where(abs(grid) > 1, 1 - abs((grid + 1) % 4 - 2), grid), "border"
    return b.grid_sample(input, grid, mode=mode, outside=outside, align_corners=align_corners)


@torch_op("affine_grid_generator")
def affine_grid(b: Builder, theta: Var, size: Sequence[Dim], align_corners: bool) -> Var:
    if len(size) not in (4, 5):
        raise ShapeError(f"size must have 4 or 5 values, not {len(size)}")
    b.reasoner.unify(b.reasoner.dims(theta.value, 3)[0], size[0], "batch sizes")
    return b.affine_grid(theta, size[2:], align_corners=align_corners)
