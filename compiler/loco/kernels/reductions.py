"""The reductions that are more than a fold. Reduced axes stay, with size 1."""

import math
from typing import Any

import numpy as np

from loco.kernels.elementwise import Elementwise, add, divide, is_symbolic, maximum, minimum
from loco.symbolic import Reasoner
from loco.types import Array, DType


def extremes(array: Array) -> tuple[Any, Any]:
    """The least and the greatest value of an array's dtype."""
    dtype = DType.of(array.dtype)
    return (-np.inf, np.inf) if dtype.is_float else dtype.limits


def reduce_max(reasoner: Reasoner, array: Array, axes: tuple[int, ...]) -> Array:
    """The greatest element, which for an empty axis is the least of the dtype."""
    return _extreme(reasoner, array, axes, maximum)


def reduce_min(reasoner: Reasoner, array: Array, axes: tuple[int, ...]) -> Array:
    """The least element, which for an empty axis is the greatest of the dtype."""
    return _extreme(reasoner, array, axes, minimum)


def _extreme(reasoner: Reasoner, array: Array, axes: tuple[int, ...], pick: Elementwise) -> Array:
    if array.size:
        return pick.reduce(reasoner, array, axes)
    shape = [1 if axis in axes else size for axis, size in enumerate(array.shape)]
    return np.full(shape, extremes(array)[pick is minimum], array.dtype)


def reduce_mean(reasoner: Reasoner, array: Array, axes: tuple[int, ...]) -> Array:
    """The mean. That of integers truncates towards zero."""
    if array.dtype.kind in "iu":
        array = array.astype(f"{array.dtype.kind}8")  # the sum may not fit where the mean does
    count = math.prod(array.shape[axis] for axis in axes)
    divisor = np.array(count, None if is_symbolic(array) else array.dtype)
    return divide(reasoner, add.reduce(reasoner, array, axes), divisor)
