"""Kernels that pick or make elements by position. Other data movement is plain numpy."""

import math
from typing import Any

import numpy as np

from loco.errors import Declined, ShapeError
from loco.kernels.elementwise import is_symbolic
from loco.types import Array


def concrete(array: Array) -> Array:
    """The array, if every element is a number."""
    if is_symbolic(array):
        raise Declined("an element is not a constant")
    return array


def take(data: Array, indices: Array, axis: int) -> Array:
    """Slices of `data` along `axis`. Negative indices count from the end."""
    size = data.shape[axis]
    if concrete(indices).size and not -size <= indices.min() <= indices.max() < size:
        worst = max(indices.min(), indices.max(), key=abs)
        raise ShapeError(f"index {worst} is out of range for size {size}")
    return np.asarray(np.take(data, indices, axis), dtype=data.dtype)


def strided(data: Array, slices: dict[int, slice]) -> Array:
    """A view of `data`, sliced along the given axes."""
    index: Any = (*[slices.get(axis, slice(None)) for axis in range(data.ndim)], ...)
    return np.asarray(data[index])


def arange(start: Array, step: Array, length: int) -> Array:
    """`length` elements from `start`, `step` apart."""
    symbolic = is_symbolic(start) or is_symbolic(step)
    if symbolic and None in (start.item(), step.item()):
        raise Declined("the start or the step is not known")
    if symbolic and not all(hasattr(x.item(), "__floordiv__") for x in (start, step)):
        raise Declined("a range of symbolic floats")
    positions = np.arange(length).astype(object if symbolic else start.dtype)
    return np.asarray(start.reshape(()) + positions * step.reshape(()))


def float_range_length(start: Any, stop: Any, step: Any) -> int:
    """The number of elements in a range of floats."""
    if step == 0:
        raise ShapeError("the step cannot be zero")
    length = (stop - start) / step
    if not math.isfinite(length):
        raise ShapeError(f"a range from {start} to {stop} has no end")
    return max(math.ceil(length), 0)
