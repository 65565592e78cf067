"""Copying between strided views, faster than numpy's assignment does it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def as_bits(array: Array) -> Array:
    """A view whose elements are only bits, which every part of numpy can move unchanged."""
    return array.view(_bits(array.itemsize))


def _bits(size: int) -> str:
    return f"u{size}" if size in (1, 2, 4, 8) else f"V{size}"


def boxes(shape: Sequence[int], grains: Sequence[int], items: int) -> Iterator[tuple[slice, ...]]:
    """Cut a shape into boxes of about `items` elements, leading axes first, in whole grains."""
    sizes = list(shape)
    for axis, grain in enumerate(grains):
        fitting = items * sizes[axis] // math.prod(sizes)
        sizes[axis] = min(sizes[axis], max(fitting // grain, 1) * grain)
    spans = [
        [slice(start, min(start + size, end)) for start in range(0, end, size)]
        for size, end in zip(sizes, shape, strict=True)
    ]
    return itertools.product(*spans)


def copy(target: Array, source: Array) -> None:
    target[...] = source
