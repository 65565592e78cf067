"""Kernels that pick or make elements by position. Other data movement is plain numpy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from loco.errors import Declined, ShapeError
from loco.kernels import floats
from loco.kernels.elementwise import is_symbolic
from loco.symbolic import Dim, Expr, Reasoner, maximum
from loco.types import Array, DType, Item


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
    if symbolic and not all(isinstance(x.item(), int | Expr) for x in (start, step)):
        raise Declined("the start and the step are not both known integers")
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


def length_of_float_range(
    reasoner: Reasoner, dtype: DType, start: Item, stop: Item, step: Item
) -> Dim:
    """The number of elements in a range of floats that may have been computed from sizes."""
    if isinstance(start, float) and isinstance(stop, float) and isinstance(step, float):
        # The difference is rounded to the range's dtype, or to float32 for a narrower one.
        rounded = np.float64 if dtype.bits == 64 else np.float32
        return float_range_length(0.0, float(rounded(stop) - rounded(start)), step)
    steps = floats.divide(floats.add(stop, start, -1), step)
    length = floats.to_integer(reasoner, steps, "ceil")
    return reasoner.fresh() if length is None else maximum(length, 0)


def array_of_dims(dims: Sequence[Dim], dtype: DType) -> Array:
    """Sizes as a vector: numeric if all are numbers that the dtype holds, otherwise symbolic."""
    is_numeric = all(isinstance(dim, int) and dim <= dtype.limits[1] for dim in dims)
    return np.array(dims, dtype.numpy if is_numeric else object)
