"""Copying between strided views, faster than numpy's assignment does it.

numpy pays for each row that it starts, moves strided elements one at a time, and walks the whole
target in order however that jumps about in the source.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# These were chosen with tools/benchmark_layouts.py. They affect nothing but speed.
_SMALL = 4096  # items, below which planning costs more than it saves
_WIDEST_BYTES = 256  # of a row that moves as one element
_SHORT_ROW = 14
_LONG_ROW = 64
_BLOCK_BYTES = 1 << 19
_WRITE_BIAS = 16  # how much longer a block's written runs are than those that it reads


def as_bits(array: Array) -> Array:
    """A view whose elements are only bits, which every part of numpy can move unchanged."""
    return array.view(_bits(array.itemsize))


def _bits(size: int) -> str:
    return f"<u{size}" if size in (1, 2, 4, 8) else f"V{size}"


def boxes(shape: Sequence[int], grains: Sequence[int], items: int) -> Iterator[tuple[slice, ...]]:
    """Cut a shape into boxes of about `items` elements, leading axes first, in whole grains."""
    sizes = list(shape)
    for axis, grain in enumerate(grains):
        fitting = items * sizes[axis] // math.prod(sizes)
        sizes[axis] = min(sizes[axis], max(fitting // grain, 1) * grain)
    return _cut(shape, sizes)


def _cut(shape: Sequence[int], sizes: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    spans = [
        [slice(start, min(start + size, end)) for start in range(0, end, size)]
        for size, end in zip(sizes, shape, strict=True)
    ]
    return itertools.product(*spans)


def copy(target: Array, source: Array) -> None:
    """Assign one view to another of the same shape. Their elements come from `as_bits`."""
    if target.size < _SMALL:
        target[...] = source
        return
    target, source = _merged(target, source)
    size, row = target.itemsize, target.shape[-1]
    if target.ndim > 1 and target.strides[-1] == size:
        if source.strides[-1] == size:
            if row * size <= _WIDEST_BYTES:
                target, source = (view.view(_bits(row * size))[..., 0] for view in (target, source))
        elif size in (1, 2, 4) and size in source.strides:
            axis = source.strides.index(size)
            joins = axis < target.ndim - 2 and target.strides[-2] == row * size
            if row * (target.shape[-2] if joins else 1) >= _LONG_ROW:
                _copy_by_words(target, source, axis)
                return
    block = _block(target, source)
    if target.itemsize <= 4 and target.ndim > 1 and 1.5 * block[-1] <= min(block[-2], _SHORT_ROW):
        block[-1] = 1  # a column at a time, which makes the longer axis numpy's inner loop
    for index in _cut(target.shape, block):
        target[index] = source[index]


def _copy_by_words(target: Array, source: Array, axis: int) -> None:
    """Transpose narrow elements, which lie side by side along `axis` of the source.

    Whole words of them are transposed instead. A narrowing cast, which numpy does with vector
    instructions, then takes the first element of each word; starting it later takes the others.
    """
    size, length = target.itemsize, target.shape[axis]
    lanes = max(lanes for lanes in (2, 4, 8) if lanes <= min(length, 8 // size))
    count, rest = divmod(length, lanes)
    target, source = np.moveaxis(target, axis, -1), np.moveaxis(source, axis, -1)
    if rest:
        copy(target[..., -rest:], source[..., -rest:])
        target, source = target[..., :-rest], source[..., :-rest]
    words = np.moveaxis(source.view(_bits(lanes * size)), -1, axis)
    planes = np.moveaxis(target.reshape(*target.shape[:-1], count, lanes), (-1, -2), (0, axis + 1))
    block = _block(planes[0], words)
    scratch = np.empty(math.prod(block) + 1, words.dtype)  # the last casts read past the block
    for index in _cut(words.shape, block):
        part = planes[:, *index]
        moved: Array = np.ndarray(part.shape[1:], words.dtype, scratch)
        moved[...] = words[index]
        part[...] = np.ndarray(part.shape, words.dtype, scratch, strides=(size, *moved.strides))


def _merged(target: Array, source: Array) -> tuple[Array, Array]:
    """Both views with the fewest axes, in the order of the target's memory."""
    target, source = target.squeeze(), source.squeeze()
    order = _fastest_first(target)[::-1]
    target, source = target.transpose(order), source.transpose(order)
    shape = [target.shape[0]]
    for axis, size in enumerate(target.shape[1:], 1):
        if all(view.strides[axis - 1] == view.strides[axis] * size for view in (target, source)):
            shape[-1] *= size
        else:
            shape.append(size)
    return target.reshape(shape), source.reshape(shape)


def _fastest_first(view: Array) -> list[int]:
    return sorted(range(view.ndim), key=lambda axis: abs(view.strides[axis]))


def _block(target: Array, source: Array) -> list[int]:
    """The shape of a block that fits in the cache, and has long runs in memory on both sides."""
    shape, block = target.shape, [1] * target.ndim
    if source.nbytes <= _BLOCK_BYTES:
        return list(shape)

    def run(order: list[int]) -> tuple[int, int]:
        """The length of the block's runs, and the axis that would lengthen them."""
        length = 1
        for axis in order:
            length *= block[axis]
            if block[axis] < shape[axis]:
                break
        return length, axis

    orders = _fastest_first(target), _fastest_first(source)
    while math.prod(block) * source.itemsize < _BLOCK_BYTES:
        (written, writing_axis), (read, reading_axis) = map(run, orders)
        axis = writing_axis if written <= _WRITE_BIAS * read else reading_axis
        block[axis] = min(2 * block[axis], shape[axis])
    return [math.ceil(n / round(n / size)) for n, size in zip(shape, block, strict=True)]
