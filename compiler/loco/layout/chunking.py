"""Cutting arrays into pieces that fit in a cache or in scratch memory."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Index: TypeAlias = tuple[slice, ...]

_LEAST_ROW = 256  # elements of a block, because numpy pays for each row that it starts


def cut(shape: Sequence[int], sizes: Sequence[int]) -> list[Index]:
    """The pieces of so many elements along each axis that cover a shape."""
    spans = [
        [slice(start, min(start + size, end)) for start in range(0, end, size)]
        for size, end in zip(sizes, shape, strict=True)
    ]
    return list(itertools.product(*spans))


def boxes(shape: Sequence[int], grains: Sequence[int], items: int) -> list[Index]:
    """Cut a shape into boxes of about `items` elements, leading axes first, in whole grains."""
    sizes = list(shape)
    for axis, grain in enumerate(grains):
        fitting = items * sizes[axis] // math.prod(sizes)
        sizes[axis] = min(sizes[axis], max(fitting // grain, 1) * grain)
    return cut(shape, sizes)


def fastest_first(view: Array) -> list[int]:
    """The axes, from the shortest stride to the longest."""
    return sorted(range(view.ndim), key=lambda axis: abs(view.strides[axis]))


def block_shape(target: Array, source: Array, nbytes: int) -> list[int]:
    """The shape of a block of about `nbytes` that has long runs in memory on both sides."""
    shape = target.shape
    if source.nbytes <= nbytes:
        return list(shape)
    block = [*[1] * (len(shape) - 1), min(shape[-1], _LEAST_ROW)]

    def run(order: list[int]) -> tuple[int, int]:
        """The length of the block's runs, and the axis that would lengthen them."""
        length = 1
        for axis in order:
            length *= block[axis]
            if block[axis] < shape[axis]:
                break
        return length, axis

    # A read that was not prefetched stalls a copy of narrow elements, so those favour long reads.
    written_per_read = 4 if source.itemsize > 8 else 1 / 64
    orders = fastest_first(target), fastest_first(source)
    while math.prod(block) * source.itemsize < 0.75 * nbytes:
        (written, writing_axis), (read, reading_axis) = map(run, orders)
        axis = writing_axis if written <= written_per_read * read else reading_axis
        block[axis] = min(2 * block[axis], shape[axis])
    return [math.ceil(n / round(n / size)) for n, size in zip(shape, block, strict=True)]
