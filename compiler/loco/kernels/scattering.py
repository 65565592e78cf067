"""Writing elements by position."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from loco.kernels.indexing import concrete, strided, take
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


_COMBINERS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def scatter(data: Array, coordinates: Sequence[Array], updates: Array, combine: str) -> Array:
    """A copy of `data` with `updates` at some coordinates on its first axes."""
    leading, rest = data.shape[: len(coordinates)], data.shape[len(coordinates) :]
    flat = np.ravel_multi_index(tuple(coordinates), leading) if coordinates else np.intp(0)
    positions = np.broadcast_to(flat, updates.shape[: updates.ndim - len(rest)]).ravel()
    rows, values = data.reshape(math.prod(leading), *rest), updates.reshape(len(positions), *rest)
    if combine == "replace":
        return put(rows, positions, values, 0).reshape(data.shape)
    result = concrete(rows).copy()
    _COMBINERS[combine].at(result, positions, concrete(values))
    return result.reshape(data.shape)


def element_coordinates(shape: Sequence[int], indices: Array, axis: int) -> Any:
    """Those of the element that each index picks along an axis. Its others are its own."""
    coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
    coordinates[axis] = take(np.arange(shape[axis]), indices, 0)
    return tuple(coordinates)


def tuple_coordinates(shape: Sequence[int], indices: Array, batch_dims: int = 0) -> Any:
    """Those that tuples along the last axis of `indices` give, after its own batch coordinates."""
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    sizes = enumerate(shape[batch_dims:][: indices.shape[-1]])
    return (*batch, *[take(np.arange(size), indices[..., axis], 0) for axis, size in sizes])
