"""Copying between strided views, faster than numpy's assignment does it.

numpy pays for each row that it starts, moves strided elements one at a time, and walks the whole
target in order however that jumps about in the source. So a copy goes a block at a time, in
elements that are as wide as the strides allow.
"""

import numpy as np

from loco.layout.chunking import Array, Index, block_shape, cut, fastest_first
from loco.layout.threads import share_out

# These were chosen by timing transfers. They affect nothing but speed.
_SMALL = 4096  # items, below which planning costs more than it saves
_WIDEST_BYTES = 256  # of a row that moves as one element
_SHORT_ROW = 14
_LONG_ROW = 64
_CACHE_BYTES = 1 << 20  # for a block; one that passes through scratch memory gets half
_LINE_BYTES = 64
_PREFETCHED_RUNS = 32  # from so many runs that are read at once, the prefetcher loses track
_CLASHING_BYTES = 2048  # addresses that are multiples of this apart evict one another


def as_bits(array: Array) -> Array:
    """A view whose elements are only bits, which every part of numpy can move unchanged."""
    return array.view(_bits(array.itemsize))


def _bits(size: int) -> str:
    return f"<u{size}" if size in (1, 2, 4, 8) else f"V{size}"


def copy(target: Array, source: Array) -> None:
    """Assign one view to another of the same shape. Their elements come from `as_bits`."""
    if target.size < _SMALL:
        target[...] = source
        return
    target, source = _widened(*_merged(target, source))
    if (axis := _axis_of_words(target, source)) is None:
        _copy_by_elements(target, source)
    else:
        _copy_by_words(target, source, axis)


def _merged(target: Array, source: Array) -> tuple[Array, Array]:
    """Both views with the fewest axes, in the order of the target's memory."""
    target, source = target.squeeze(), source.squeeze()
    order = fastest_first(target)[::-1]
    target, source = target.transpose(order), source.transpose(order)
    shape = [target.shape[0]]
    for axis, size in enumerate(target.shape[1:], 1):
        if all(view.strides[axis - 1] == view.strides[axis] * size for view in (target, source)):
            shape[-1] *= size
        else:
            shape.append(size)
    return target.reshape(shape), source.reshape(shape)


def _widened(target: Array, source: Array) -> tuple[Array, Array]:
    """Both views with each row as one element, if rows are short and contiguous in both."""
    row_bytes = target.shape[-1] * target.itemsize
    is_contiguous = target.strides[-1] == source.strides[-1] == target.itemsize
    if target.ndim > 1 and is_contiguous and row_bytes <= _WIDEST_BYTES:
        return target.view(_bits(row_bytes))[..., 0], source.view(_bits(row_bytes))[..., 0]
    return target, source


def _axis_of_words(target: Array, source: Array) -> int | None:
    """The axis along which the source's elements make words, if it pays to move those."""
    size, row = target.itemsize, target.shape[-1]
    if size not in (1, 2, 4) or target.strides[-1] != size or size not in source.strides[:-1]:
        return None
    axis = source.strides.index(size)
    if axis < target.ndim - 2 and target.strides[-2] == row * size:
        row *= target.shape[-2]  # numpy joins the two
    # Of three elements, as in a pixel, too many would be left over.
    return axis if row >= _LONG_ROW and source.shape[axis] != 3 else None


def _copy_by_elements(target: Array, source: Array) -> None:
    is_staged = _misses_cache(source)
    block = block_shape(target, source, _CACHE_BYTES // 2 if is_staged else _CACHE_BYTES)
    if target.itemsize <= 4 and target.ndim > 1 and 1.5 * block[-1] <= min(block[-2], _SHORT_ROW):
        block[-1] = 1  # a column at a time, which makes the longer axis numpy's inner loop

    def move(index: Index) -> None:
        target[index] = _staged(source[index]) if is_staged else source[index]

    share_out(move, cut(target.shape, block), target.nbytes)


def _copy_by_words(target: Array, source: Array, axis: int) -> None:
    """Transpose narrow elements, which lie side by side along `axis` of the source.

    Whole words of them are transposed instead. A narrowing cast, which numpy does with vector
    instructions, then takes the first element of each word; starting it later takes the others.
    """
    size, length = target.itemsize, target.shape[axis]
    lanes = max(lanes for lanes in (2, 4, 8) if lanes <= min(length, 8 // size))
    count, rest = divmod(length, lanes)
    in_words = slice(count * lanes)
    words = source.swapaxes(axis, -1)[..., in_words].view(_bits(lanes * size)).swapaxes(axis, -1)
    split = (*words.shape[: axis + 1], lanes, *words.shape[axis + 1 :])
    planes = np.moveaxis(target[*[slice(None)] * axis, in_words].reshape(split), axis + 1, 0)
    is_staged = _misses_cache(words)
    block = block_shape(planes[0], words, _CACHE_BYTES // 2)

    def move(index: Index) -> None:
        part = planes[:, *index]
        scratch = np.empty(part.size // lanes + 1, words.dtype)  # casts read past the last word
        moved: Array = np.ndarray(part.shape[1:], words.dtype, scratch)
        moved[...] = _staged(words[index]) if is_staged else words[index]
        part[...] = np.ndarray(part.shape, words.dtype, scratch, strides=(size, *moved.strides))
        if rest and index[axis].stop == count:  # while their neighbours are in the cache
            tail = (*index[:axis], slice(-rest, None), *index[axis + 1 :])
            target[tail] = source[tail]

    share_out(move, cut(words.shape, block), target.nbytes)


def _misses_cache(source: Array) -> bool:
    """Whether each row of narrow elements reads from more places than the cache keeps up with."""
    row, step = source.shape[-1], abs(source.strides[-1])
    if source.itemsize > 8 or source.nbytes <= _CACHE_BYTES or step < 4 * _LINE_BYTES:
        return False
    clashes = row > _SHORT_ROW and source.itemsize <= 4 and step % _CLASHING_BYTES == 0
    return (clashes or row >= _PREFETCHED_RUNS) and fastest_first(source)[0] < source.ndim - 1


def _staged(block: Array) -> Array:
    """A copy that is made in the order of the block's memory, and spaced so as not to clash."""
    strides, extent = [0] * block.ndim, block.itemsize
    for axis in fastest_first(block):
        if axis == block.ndim - 1 and extent % (2 * _LINE_BYTES) == 0:
            extent += _LINE_BYTES
        strides[axis] = extent
        extent *= block.shape[axis]
    staged: Array = np.ndarray(block.shape, block.dtype, np.empty(extent, np.uint8), 0, strides)
    staged[...] = block
    return staged
