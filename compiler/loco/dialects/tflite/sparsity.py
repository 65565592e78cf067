"""Sparse constants, which are stored as a tree with a level for each axis and each block axis."""

from typing import NamedTuple

import numpy as np

from loco import Array, Declined


class Level(NamedTuple):
    """Each node above has `size` children, or else those `indices` that `segments` mark off."""

    size: int
    segments: Array | None = None
    indices: Array | None = None


class Sparsity(NamedTuple):
    """How the stored elements of a constant are placed.

    Attributes:
        order: The axis of each level. One past the rank is an axis of the blocks.
        block_axes: For each axis of the blocks, the tensor's axis that it is cut from.
    """

    order: tuple[int, ...]
    block_axes: tuple[int, ...]
    levels: tuple[Level, ...]

    def densify(self, stored: Array, shape: tuple[int, ...]) -> Array:
        """The whole tensor, with zeros where nothing is stored."""
        dense, axes = np.zeros(shape, stored.dtype), (*range(len(shape)), *self.block_axes)
        try:
            places = self._places(axes, len(shape), dense.size)
            dense[tuple(places)] = stored[: places.shape[1]]
        except (ValueError, IndexError):
            raise Declined("the sparse constant's indices do not fit it") from None
        return dense

    def _places(self, axes: tuple[int, ...], rank: int, most: int) -> Array:
        places = np.zeros((rank, 1), np.int64)
        for entry, level in zip(self.order, self.levels, strict=True):
            parents = places.shape[1]
            if level.segments is None or level.indices is None:
                counts = np.full(parents, level.size)
            else:
                counts = np.diff(level.segments[: parents + 1].astype(np.int64))
            if (total := counts.sum()) > most:
                raise ValueError(total)
            places = np.repeat(places, counts, axis=1)
            own = np.arange(total) % max(level.size, 1) if level.indices is None else level.indices
            places[axes[entry]] = places[axes[entry]] * level.size + own[:total]
        return places
