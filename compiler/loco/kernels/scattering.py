"""Writing elements by position."""

from collections.abc import Sequence

import numpy as np

from loco.kernels.indexing import strided, take
from loco.types import Array


def pad(data: Array, before: Sequence[int], shape: Sequence[int], filler: Array) -> Array:
    """`data` at the offsets `before`, in an array of `shape` that is otherwise `filler`."""
    padded = np.full(shape, filler.reshape(()), np.result_type(data, filler))
    inner = [slice(start, start + size) for start, size in zip(before, data.shape, strict=True)]
    strided(padded, dict(enumerate(inner)))[...] = data
    return padded


def put(data: Array, indices: Array, updates: Array, axis: int) -> Array:
    """A copy of `data` with `updates` where `take` would read. Of equal indices the last wins."""
    axis %= data.ndim
    positions = take(np.arange(data.shape[axis]), indices, 0).ravel()
    # numpy does not promise an order for repeated indices, so only the last of each is written.
    unique, from_end = np.unique(positions[::-1], return_index=True)
    slices = updates.reshape(*data.shape[:axis], len(positions), *data.shape[axis + 1 :])
    result = data.astype(np.result_type(data, updates))
    np.moveaxis(result, axis, 0)[unique] = np.moveaxis(slices, axis, 0)[::-1][from_end]
    return result
