"""Offsets for buffers of known sizes, and which buffer then lies on which."""

from collections.abc import Iterator, Sequence

import numpy as np

from loco.profiling.liveness import Lifetime
from loco.types import Array

_MAX_PLACINGS = 6000  # over all the tries on one graph


class Intervals:
    """Buffers as arrays: their bytes, and their first and last steps."""

    def __init__(self, buffers: Sequence[Lifetime], sizes: Sequence[int]) -> None:
        self.sizes = np.array(sizes, np.int64 if sum(sizes) < 2**62 else object)
        self.firsts = np.array([buffer.first for buffer in buffers], np.int64)
        self.lasts = np.array([buffer.last for buffer in buffers], np.int64)
        steps = np.zeros(self.lasts.max(initial=0) + 2, self.sizes.dtype)
        np.add.at(steps, self.firsts, self.sizes)
        np.subtract.at(steps, self.lasts + 1, self.sizes)
        self.live = np.cumsum(steps)
        self.peak = int(self.live.max())

    def placed(self) -> tuple[int, Array]:
        """The least arena that any of several orders of placing gives, and its offsets."""
        best: tuple[int, Array] | None = None
        for tries, order in enumerate(self._orders(), 1):
            offsets = self._first_fit(order)
            top = int((offsets + self.sizes).max(initial=0))
            best = (top, offsets) if best is None or top < best[0] else best
            if best[0] <= self.peak or tries * len(order) > _MAX_PLACINGS:
                break
        assert best is not None
        return best

    def _orders(self) -> Iterator[Array]:
        sizes, spans = self.sizes.astype(float), self.lasts - self.firsts + 1
        yield np.lexsort((self.firsts, -spans, -sizes))
        pairs = zip(self.firsts.tolist(), self.lasts.tolist(), strict=True)
        crowding = np.array([self.live[first : last + 1].max() for first, last in pairs], float)
        yield np.lexsort((-sizes, -spans, -crowding))
        yield np.lexsort((-sizes, -crowding))
        yield np.lexsort((self.firsts, -sizes * spans))
        yield np.lexsort((-sizes, -spans))
        yield np.lexsort((-sizes, self.firsts))
        yield np.lexsort((-sizes, -self.lasts))

    def _first_fit(self, order: Array) -> Array:
        """Put each buffer into the lowest gap among those that are alive with it."""
        firsts, lasts, sizes = self.firsts[order], self.lasts[order], self.sizes[order]
        starts, ends = np.zeros_like(sizes), np.zeros_like(sizes)
        for index, (first, last, size) in enumerate(
            zip(firsts.tolist(), lasts.tolist(), sizes.tolist(), strict=True)
        ):
            [others] = ((firsts[:index] <= last) & (lasts[:index] >= first)).nonzero()
            offset = 0
            for start, end in sorted(
                zip(starts[others].tolist(), ends[others].tolist(), strict=True)
            ):
                if start - offset >= size:
                    break
                offset = max(offset, end)
            starts[index], ends[index] = offset, offset + size
        return starts[np.argsort(order)]

    def stacking(self, offsets: Array) -> Iterator[tuple[int, list[int]]]:
        """Each buffer from the bottom up, with those that it rests on directly.

        Every other buffer that is alive with it and lies lower is beneath one of those.
        """
        order = np.argsort(offsets, kind="stable")
        firsts, lasts, numbers = self.firsts[order], self.lasts[order], order.tolist()
        beneath: list[int] = []  # as sets of bits
        for index, number in enumerate(numbers):
            overlaps = (firsts[:index] <= lasts[index]) & (lasts[:index] >= firsts[index])
            left = int.from_bytes(np.packbits(overlaps, bitorder="little").tobytes(), "little")
            supports, covered = [], 1 << index
            while left:
                supports.append(highest := left.bit_length() - 1)
                covered |= beneath[highest]
                left &= ~covered
            beneath.append(covered)
            yield number, [numbers[support] for support in supports]
