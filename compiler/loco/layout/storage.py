"""Reading and writing boxes of a tensor that is stored in a blocked layout."""

import abc
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from loco.layout.chunking import Array
from loco.layout.copying import copy
from loco.layout.formulas import share_matrices
from loco.layout.layouts import Layout
from loco.layout.tiling import Part, Tiling

Views: TypeAlias = Iterator[tuple[Array, Array]]


class Storage(abc.ABC):
    """A stored array, addressed by plain indices. A box is a plain array and where it starts.

    Attributes:
        grains: For each plain axis, the length that boxes are best a multiple of.
            Where that is the whole axis, a box must span it.
        needs_scratch: Whether moving a box takes memory of the box's size.
    """

    grains: list[int]
    needs_scratch = False

    def __init__(self, stored: Array) -> None:
        self._stored = stored

    def clear_padding(self) -> None:
        """Zero at least every element that no box covers."""
        self._stored[...] = np.zeros((), self._stored.dtype)

    @abc.abstractmethod
    def write(self, box: Array, origin: Sequence[int]) -> None:
        """Store the box."""

    @abc.abstractmethod
    def read(self, box: Array, origin: Sequence[int]) -> None:
        """Fill the box."""


def storage_of(stored: Array, layout: Layout, plain: Sequence[int]) -> Storage:
    """The storage of a tensor that is not empty."""
    first, *more = layout.steps
    if more:
        return _TwoSteps(stored, first, more[0], plain)
    return _Groups(stored, layout, plain) if layout.groups > 1 else _Tiles(stored, first, plain)


class _Viewed(Storage):
    """Storage in which each box is a few strided views, so that data moves only once."""

    @abc.abstractmethod
    def views(self, box: Array, origin: Sequence[int]) -> Views:
        """Pairs of views, of the storage and of the box, that hold the same elements."""

    def write(self, box: Array, origin: Sequence[int]) -> None:
        for stored, plain in self.views(box, origin):
            copy(stored, plain)

    def read(self, box: Array, origin: Sequence[int]) -> None:
        for stored, plain in self.views(box, origin):
            copy(plain, stored)


class _Tiles(_Viewed):
    def __init__(self, stored: Array, tiling: Tiling, plain: Sequence[int]) -> None:
        super().__init__(stored)
        leading, sizes = tiling.split(plain)
        parts = tiling.parts
        extents: list[Any] = [*leading, *[tiling.extent(part, sizes) for part in parts]]
        split = stored.reshape(extents)  # splitting axes never copies
        strides = list(split.strides)
        digits = [[axis] for axis in range(len(leading))] + [[] for _ in tiling.axes]
        for position, part in enumerate(parts, len(leading)):
            own = digits[len(leading) + tiling.axes.index(part.axis)]
            if part.is_echo:
                strides[position - 1] += strides[position]
            else:
                own.insert(0 if part.size is None else len(own), position)
        order = list(itertools.chain(*digits))
        self._digits = as_strided(split, [extents[d] for d in order], [strides[d] for d in order])
        self._radices = [[extents[digit] for digit in own] for own in digits]
        self._missing = (0,) * (len(digits) - len(plain))
        self.grains = [math.prod(radices[1:]) for radices in self._radices[len(self._missing) :]]
        self._sizes: list[Any] = [*leading, *sizes.values()]

    def clear_padding(self) -> None:
        if self._digits.size < self._stored.size:  # the data lies on a diagonal
            return super().clear_padding()
        before = 0
        for size, radices in zip(self._sizes, self._radices, strict=True):
            if size < math.prod(radices):
                last_tiles = slice(size // math.prod(radices[1:]), None)
                self._digits[*[slice(None)] * before, last_tiles] = np.zeros((), self._stored.dtype)
            before += len(radices)
        return None

    def views(self, box: Array, origin: Sequence[int]) -> Views:
        box = box[(None,) * len(self._missing)]
        runs = map(_runs, (*self._missing, *origin), box.shape, self._radices)
        for combination in itertools.product(*runs):
            spans, indices = zip(*combination, strict=True)
            stored = self._digits[tuple(itertools.chain(*indices))]
            yield stored, box[spans].reshape(stored.shape)


def _runs(start: int, length: int, radices: list[int]) -> Iterator[tuple[slice, list[slice]]]:
    """Cut a range of indices into the fewest runs in which each digit has a range of its own."""
    weights = [math.prod(radices[level + 1 :]) for level in range(len(radices))]
    done = 0
    while done < length:
        index = []
        for radix, weight in zip(radices, weights, strict=True):
            digit, rest = divmod(start + done, weight)
            digit %= radix
            count = 0 if rest else min((length - done) // weight, radix - digit)
            index.append(slice(digit, digit + max(count, 1)))
            if count:
                break
        index += [slice(None)] * (len(radices) - len(index))
        yield slice(done, done + count * weight), index
        done += count * weight


class _Groups(_Viewed):
    def __init__(self, stored: Array, layout: Layout, plain: Sequence[int]) -> None:
        super().__init__(stored)
        [tiling] = layout.steps
        self._groups = layout.groups
        self._sharing, matrix = share_matrices(layout, plain)
        self._filters, self._channels = map(tiling.axes.index, "NC")
        count = -(-self._groups // self._sharing)
        dims: Any = (count, *matrix)
        self._matrices = _Tiles(stored, tiling, dims)
        self.grains = [n if axis in "NC" else 1 for axis, n in zip(tiling.axes, plain, strict=True)]

    def views(self, box: Array, origin: Sequence[int]) -> Views:
        axis = self._filters
        split = box.reshape(*box.shape[:axis], self._groups, -1, *box.shape[axis + 1 :])
        groups = np.moveaxis(split, axis, 0)
        for place in range(self._sharing):
            corner = list(origin)
            for diagonal in self._filters, self._channels:
                corner[diagonal] = place * groups.shape[1 + diagonal]
            yield from self._matrices.views(groups[place :: self._sharing], (0, *corner))


class _TwoSteps(Storage):
    needs_scratch = True

    def __init__(self, stored: Array, first: Tiling, second: Tiling, plain: Sequence[int]) -> None:
        super().__init__(stored)
        between: Any = first.shape(plain)
        self._first, self._second = first, _Tiles(stored, second, between)
        # A box stays a box after the first step only if it is cut along axes that step keeps whole.
        self._kept = {
            axis: first.dims.index((Part(letter, None),))
            for axis, letter in enumerate(first.axes)
            if (Part(letter, None),) in first.dims and first.tiles[letter] == 1
        }
        self.grains = [
            self._second.grains[self._kept[axis]] if axis in self._kept else size
            for axis, size in enumerate(plain)
        ]

    def write(self, box: Array, origin: Sequence[int]) -> None:
        scratch, corner = self._between(box, origin)
        _Tiles(scratch, self._first, box.shape).write(box, [0] * box.ndim)
        self._second.write(scratch, corner)

    def read(self, box: Array, origin: Sequence[int]) -> None:
        scratch, corner = self._between(box, origin)
        self._second.read(scratch, corner)
        _Tiles(scratch, self._first, box.shape).read(box, [0] * box.ndim)

    def _between(self, box: Array, origin: Sequence[int]) -> tuple[Array, list[int]]:
        dims: Any = self._first.shape(box.shape)
        starts = {dim: origin[axis] for axis, dim in self._kept.items()}
        return np.zeros(dims, box.dtype), [starts.get(dim, 0) for dim in range(len(dims))]
