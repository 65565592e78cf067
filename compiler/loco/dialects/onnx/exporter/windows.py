"""Writes convolutions, pools and resizing."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import loco
from loco import Declined, Dim, TensorType, float32, float64, int64, shapes
from loco.dialects.canonical.convolution import (
    AvgPool,
    Conv,
    ConvTranspose,
    Filtering,
    MaxPool,
    Pooling,
    Windowed,
)
from loco.dialects.canonical.resizing import Resize
from loco.dialects.onnx.exporter.emitter import Emitter, Input
from loco.dialects.onnx.exporter.registry import exports
from loco.shapes import Window

_END = int64.limits[1]
_AUTO_PAD = {"same": "SAME_UPPER", "same_lower": "SAME_LOWER"}
_INTERPOLATED_AXES = {
    "linear": {2: [{0, 1}], 3: [{0, 1, 2}], 4: [{2, 3}, {1, 2}], 5: [{2, 3, 4}]},
    "cubic": {2: [{0, 1}], 4: [{2, 3}]},
}
"""For each rank, the sets of axes along which onnxruntime interpolates."""


def _windows(node: Windowed, sizes: Sequence[Dim], emit: Emitter) -> list[Window]:
    dims = emit.analysis.tensor(node.input).known_dims
    if dims is None and node.is_same:
        raise Declined("the rank is unknown")
    return node.windows(sizes, dims and dims[2:])


def _steps(windows: Sequence[Window]) -> dict[str, Any]:
    dilations = [window.dilation for window in windows]
    strides = [window.stride for window in windows]
    return {"strides": strides, "dilations": dilations if max(dilations) > 1 else None}


def _amounts(windows: Sequence[Window]) -> list[int] | None:
    """The padding in ONNX's order, if it is numbers."""
    amounts = [window.before for window in windows] + [window.after for window in windows]
    numbers = [amount for amount in amounts if isinstance(amount, int)]
    return numbers if len(numbers) == len(amounts) else None


def _padding(node: Windowed, windows: Sequence[Window]) -> dict[str, Any] | None:
    """The attribute that pads, unless onnxruntime would refuse it or take it for something else."""
    if (amounts := _amounts(windows)) is not None:
        sizes = node.window * 2 if isinstance(node, Pooling) else [math.inf] * len(amounts)
        return {"pads": amounts} if all(map(operator.lt, amounts, sizes)) else None
    if all(w.dilation == 1 and (w.stride <= w.size) is True for w in windows):
        return {"auto_pad": _AUTO_PAD[str(node.pad)]}
    return None


def _padded(
    node: Windowed, windows: Sequence[Window], emit: Emitter, x: Input, filler: Input = None
) -> str:
    """`x`, which is like the node's input, with the padding made real."""
    axes = emit.integers(range(2, len(windows) + 2))
    if (amounts := _amounts(windows)) is not None:
        return (
            emit.add("Pad", x, emit.integers(amounts), filler, axes)
            if any(amounts)
            else emit.name(x)
        )
    sizes: Input
    if isinstance(node, Filtering):
        sizes = emit.add("Shape", node.filters, start=2)
    else:
        sizes = emit.integers(_numbers([window.size for window in windows]))
    zero, one, two = map(emit.integers, range(3))
    gaps = emit.integers([window.dilation for window in windows])
    reach = emit.add("Mul", emit.add("Sub", sizes, one), gaps)
    last = emit.add("Sub", emit.add("Shape", x, start=2), one)
    spare = emit.add("Mod", last, emit.integers([window.stride for window in windows]))
    needed = emit.add("Max", emit.add("Sub", reach, spare), zero)
    half = emit.add("Div", needed, two)
    halves = [half, emit.add("Sub", needed, half)][:: 1 if node.pad == "same" else -1]
    return emit.add("Pad", x, emit.add("Concat", *halves, axis=0), filler, axes)


def _numbers(dims: Sequence[Dim]) -> list[int]:
    numbers = [dim for dim in dims if isinstance(dim, int)]
    if len(numbers) != len(dims):
        raise Declined("the filters' sizes are not numbers")
    return numbers


def _biased(node: Filtering, emit: Emitter, y: str, rank: int) -> str:
    if node.bias is None:
        return y
    return emit.add("Add", y, emit.add("Unsqueeze", node.bias, emit.integers(range(1, rank + 1))))


@exports(Conv)
def _conv(node: Conv, emit: Emitter) -> str:
    windows = _windows(node, emit.dims(node.filters)[2:], emit)
    if emit.dtype(node.input) is float64 or emit.dtype(node.input).is_integer:
        return _conv_as_product(node, windows, emit)
    padding = _padding(node, windows)
    x = node.input if padding else _padded(node, windows, emit, node.input)
    options = _steps(windows) | (padding or {})
    return emit.add("Conv", x, node.filters, node.bias, group=node.groups, **options)


def _conv_as_product(node: Conv, windows: Sequence[Window], emit: Emitter) -> str:
    """ONNX convolves no integers and onnxruntime no float64, but both multiply their matrices."""
    dtype, rank = emit.dtype(node.input), len(windows)
    wide = dtype if (dtype.bits or 0) >= 32 else int64
    count, depth, *sizes = _numbers(emit.dims(node.filters))
    x = _padded(node, windows, emit, emit.cast(node.input, wide))
    axes, strides = emit.integers(range(2, rank + 2)), emit.integers([w.stride for w in windows])
    taps = []
    for tap in itertools.product(*map(range, sizes)):
        starts = np.multiply(tap, [window.dilation for window in windows])
        ends = starts + 1 - _numbers([window.extent for window in windows])
        taps.append(emit.add("Slice", x, starts, np.where(ends, ends, _END), axes, strides))
    batch, counts = emit.add("Shape", x, end=1), emit.add("Shape", taps[0], start=2)

    def reshaped(source: str, *parts: Input) -> str:
        return emit.add("Reshape", source, emit.add("Concat", *parts, axis=0), allowzero=1)

    reach, groups = depth * len(taps), node.groups
    patches, area = emit.add("Concat", *taps, axis=2), emit.add("ReduceProd", counts)
    columns = reshaped(patches, batch, emit.integers([groups, reach]), area)
    rows = reshaped(emit.cast(node.filters, wide), emit.integers([groups, count // groups, reach]))
    y = reshaped(emit.add("MatMul", rows, columns), batch, emit.integers([count]), counts)
    return _biased(node, emit, y if wide is dtype else emit.cast(y, dtype), rank)


@exports(ConvTranspose)
def _conv_transpose(node: ConvTranspose, emit: Emitter) -> str:
    windows = node.windows(emit.dims(node.filters)[2:])
    rank, options = len(windows), _steps(windows) | {"group": node.groups}
    extras = shapes.per_axis(node.output_padding, rank, "output_padding")
    if all(n < w.stride for n, w in zip(extras, windows, strict=True)):
        options |= {"pads": _amounts(windows), "output_padding": extras if any(extras) else None}
        return emit.add("ConvTranspose", node.input, node.filters, node.bias, **options)
    growth = np.subtract([0] * rank + list(extras), _amounts(windows) or 0)
    axes = emit.integers(range(2, rank + 2))
    y = emit.add(
        "Pad", emit.add("ConvTranspose", node.input, node.filters, **options), growth, None, axes
    )
    return _biased(node, emit, y, rank)


def _pooled(
    node: Pooling, emit: Emitter, op_type: str, x: Input, filler: Input = None, **options: Any
) -> str:
    windows = _windows(node, node.window, emit)
    is_ceil, padding = node.rounding == "ceil" and not node.is_same, _padding(node, windows)
    options |= _steps(windows) | (padding or {}) | {"kernel_shape": node.window}
    if padding is None:
        x = _padded(node, windows, emit, x, filler)
    y = emit.add(op_type, x, ceil_mode=1 if is_ceil else None, **options)
    if padding is None and is_ceil:  # no window starts in what was the end padding
        starts = _numbers([window.before + window.stride - 1 for window in windows])
        reach = emit.add("Add", emit.add("Shape", node.input, start=2), emit.integers(starts))
        counts = emit.add("Div", reach, emit.integers([window.stride for window in windows]))
        axes = emit.integers(range(2, len(windows) + 2))
        y = emit.add("Slice", y, emit.integers([0] * len(windows)), counts, axes)
    return y


@exports(MaxPool)
def _max_pool(node: MaxPool, emit: Emitter) -> str:
    dtype = emit.dtype(node.input)
    real = dtype if dtype.is_float or dtype.bits == 8 else float64
    least = emit.scalar(-math.inf if real.is_float else real.limits[0], real)
    y = _pooled(node, emit, "MaxPool", emit.cast(node.input, real), least)
    return y if real is dtype else emit.cast(y, dtype)


@exports(AvgPool)
def _avg_pool(node: AvgPool, emit: Emitter) -> str:
    windows, dtype = _windows(node, node.window, emit), emit.dtype(node.input)
    if emit.opset < 19 and any(window.dilation > 1 for window in windows):
        raise Declined("a dilated average needs opset 19")
    y = _pooled(node, emit, "AveragePool", node.input, count_include_pad=int(node.count_padding))
    if node.count_padding or _padding(node, windows):
        return y
    # The padding was made real, so divide by the share of each window that is not padding.
    ones = emit.add("Expand", emit.scalar(1, dtype), emit.add("Shape", node.input))
    share = _pooled(node, emit, "AveragePool", ones)
    return emit.add(
        "Div", y, emit.add("Max", share, emit.scalar(1 / math.prod(node.window), dtype))
    )


def _is_onnx_resize(node: Resize) -> bool:
    x = loco.type_of(node.input)
    if not isinstance(x, TensorType) or x.dtype is None or node.region is not None:
        return False
    if node.sizes is not None and node.scales is not None:
        return False
    if node.nearest == "by_scale" or node.coordinates in (
        "tf_half_pixel_for_nn",
        "half_pixel_symmetric",
    ):
        return False
    if node.mode == "nearest":
        return x.dtype.name in ("float32", "int32", "int8", "uint8")
    axes = set(shapes.normalize_axes(node.axes, x.rank))
    is_known = any(axes <= known for known in _INTERPOLATED_AXES[node.mode].get(x.rank, ()))
    is_edge_known = node.mode == "cubic" or node.antialias or not node.exclude_outside
    return x.dtype is float32 and is_known and is_edge_known


@exports(Resize, since=18, when=_is_onnx_resize)
def _resize(node: Resize, emit: Emitter) -> str:
    options: dict[str, Any] = {"nearest_mode": node.nearest}
    if node.mode != "nearest":
        options = {"antialias": int(node.antialias), "exclude_outside": int(node.exclude_outside)}
    if node.mode == "cubic":
        options["cubic_coeff_a"] = float(node.cubic_coefficient)
    sizes = None if node.sizes is None else emit.cast(node.sizes, int64)
    return emit.add(
        "Resize",
        *(node.input, None, node.scales, sizes),
        axes=shapes.normalize_axes(node.axes, len(emit.dims(node.input))),
        mode=node.mode,
        coordinate_transformation_mode=node.coordinates,
        **options,
    )
