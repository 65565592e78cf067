"""Convolution and pooling on arrays of shape (count, depth, *lengths).

`counts` is the number of placements along each length, as `Window.count` gives it.
"""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from loco.errors import ShapeError
from loco.kernels.floats import scaled_size
from loco.kernels.indexing import concrete, strided
from loco.kernels.maths import widened
from loco.kernels.reductions import extremes
from loco.shapes import Window
from loco.symbolic import Dim, Reasoner
from loco.types import Array, Item

_MAX_PATCH_ELEMENTS = 1 << 22
_MAX_UNROLLED_TAPS = 16


def convolve(
    image: Array, filters: Array, windows: Sequence[Window], counts: Sequence[int]
) -> Array:
    """Cross-correlate with filters of shape (groups, filters a group, depth a group, *sizes)."""
    image, filters = widened(concrete(image)), widened(concrete(filters))
    groups, share = filters.shape[:2]
    reach = math.prod(filters.shape[2:])
    if image.dtype.kind in "iu" and _magnitude(image) * _magnitude(filters) * reach < 2**53:
        # Only floats have a fast matrix product, and these sums are exact in them.
        exact = convolve(image.astype(float), filters.astype(float), windows, counts)
        return exact.astype(np.int64).astype(image.dtype)
    weights = filters.reshape(groups, share, reach)
    patches = _patches(image, windows, counts, 0)
    batch, rows, row = len(image), counts[0], math.prod(counts[1:])
    result = np.empty((batch, groups, share, rows * row), image.dtype)
    # Patches overlap, so they are copied out a band at a time to bound the memory.
    band = max(_MAX_PATCH_ELEMENTS // max(batch * groups * reach * row, 1), 1)
    leading = (slice(None),) * (2 + len(windows))
    for top in range(0, rows, band):
        target = result[..., top * row : (top + band) * row]
        columns = patches[(*leading, slice(top, top + band))]
        np.matmul(weights, columns.reshape(batch, groups, reach, target.shape[-1]), out=target)
    return result.reshape(batch, groups * share, *counts)


def convolve_transposed(
    image: Array, filters: Array, windows: Sequence[Window], lengths: Sequence[int]
) -> Array:
    """Spread each cell, and crop to `lengths`.

    The filters have the shape (groups, depth a group, filters a group, *sizes).
    """
    image, filters = widened(concrete(image)), widened(concrete(filters))
    batch, _, *counts = image.shape
    groups, depth, share = filters.shape[:3]
    cells = image.reshape(batch, groups, depth, math.prod(counts))
    full, inner = _frame(windows, counts, lengths)
    result = np.zeros((batch, groups * share, *full), image.dtype)
    patches = _windows_on(result, windows, counts)
    for tap in itertools.product(*map(range, filters.shape[3:])):
        index: Any = (slice(None), slice(None), *tap)
        spread = np.ascontiguousarray(filters[(slice(None), *index)].mT) @ cells
        patches[index] += spread.reshape(batch, groups * share, *counts)
    return strided(result, inner)


def max_pool(image: Array, windows: Sequence[Window], counts: Sequence[int]) -> Array:
    """The greatest cell of each window."""
    image = widened(concrete(image))
    return _pool(np.maximum, image, windows, counts, extremes(image)[0])


def average_pool(
    image: Array, windows: Sequence[Window], counts: Sequence[int], *, count_padding: bool
) -> Array:
    """The mean of each window. What overhangs even the padding never counts."""
    image = widened(concrete(image))
    divisors = []
    for window, length, count in zip(windows, image.shape[2:], counts, strict=True):
        before, after, size = _static(window.before, window.after, window.size)
        taps = np.add.outer(np.arange(count) * window.stride, np.arange(size) * window.dilation)
        low, high = (0, before + length + after) if count_padding else (before, before + length)
        divisors.append(np.count_nonzero((low <= taps) & (taps < high), axis=1))
    divisor = np.maximum(functools.reduce(np.multiply.outer, divisors), 1).astype(image.dtype)
    return np.asarray(_pool(np.add, image, windows, counts, 0) / divisor)


def scaled_length(reasoner: Reasoner, length: Dim, scale: Item) -> Dim:
    """The length that resizing by a scale gives an axis, as a formula if one is safe."""
    if isinstance(scale, float) and scale <= 0:
        raise ShapeError(f"a scale must be positive, not {scale}")
    size = scaled_size(reasoner, length, scale)
    return reasoner.fresh() if size is None else size


def _pool(
    combine: np.ufunc, image: Array, windows: Sequence[Window], counts: Sequence[int], filler: Any
) -> Array:
    """Pool one axis at a time, which takes `h + w` steps a cell instead of `h * w`."""
    for axis, (window, count) in enumerate(zip(windows, counts, strict=True)):
        only = [window if other == axis else Window(1) for other in range(len(windows))]
        lengths = [count if other == axis else n for other, n in enumerate(image.shape[2:])]
        patches = _patches(image, only, lengths, filler)
        taps = patches.reshape(*image.shape[:2], *_static(window.size), *lengths)
        if taps.shape[2] > _MAX_UNROLLED_TAPS:
            image = combine.reduce(taps, 2)
        else:  # numpy reduces a short axis far more slowly than it combines whole arrays
            image = functools.reduce(combine, np.moveaxis(taps, 2, 0))
    return image


def _patches(image: Array, windows: Sequence[Window], counts: Sequence[int], filler: Any) -> Array:
    """Like `_windows_on`, over the image with its padding."""
    full, inner = _frame(windows, counts, image.shape[2:])
    if tuple(full) != image.shape[2:]:
        padded = np.full((*image.shape[:2], *full), filler, image.dtype)
        strided(padded, inner)[...] = image
        image = padded
    return _windows_on(image, windows, counts)


def _windows_on(image: Array, windows: Sequence[Window], counts: Sequence[int]) -> Array:
    """A view of shape (count, depth, *sizes, *counts). The image must fill its `_frame`."""
    axes = list(zip(windows, image.strides[2:], strict=True))
    strides = [step * w.dilation for w, step in axes] + [step * w.stride for w, step in axes]
    shape = (*image.shape[:2], *_static(*[window.size for window in windows]), *counts)
    return as_strided(image, shape, (*image.strides[:2], *strides))


def _frame(
    windows: Sequence[Window], counts: Sequence[int], lengths: Sequence[int]
) -> tuple[list[int], dict[int, slice]]:
    """Padded lengths that cover every placement, and where the unpadded image lies in them."""
    full, inner = [], {}
    for axis, (window, count, length) in enumerate(zip(windows, counts, lengths, strict=True), 2):
        before, covered = _static(window.before, (count - 1) * window.stride + window.extent)
        full.append(max(covered, before + length))
        inner[axis] = slice(before, before + length)
    return full, inner


def _magnitude(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def _static(*dims: Any) -> list[int]:
    return [operator.index(dim) for dim in dims]
