"""Sliding windows: convolution and pooling, one axis at a time."""

import operator
from collections.abc import Iterable, Sequence

import attrs

from loco.errors import ShapeError
from loco.symbolic import Dim, Reasoner, ceil_div, maximum, minimum


def per_axis(value: int | Sequence[int], count: int, what: str) -> tuple[int, ...]:
    """One value for each of `count` axes, from a single integer or a sequence."""
    values = tuple(value) if isinstance(value, Iterable) else (operator.index(value),) * count
    if len(values) != count:
        raise ShapeError(f"{what} needs {count} values, not {len(values)}")
    return values


@attrs.frozen
class Window:
    """A window along one axis, with the padding around that axis."""

    size: Dim
    stride: int = 1
    dilation: int = 1
    before: Dim = 0
    after: Dim = 0

    def __attrs_post_init__(self) -> None:
        for name, value in (
            ("size", self.size),
            ("stride", self.stride),
            ("dilation", self.dilation),
        ):
            if isinstance(value, int) and value < 1:
                raise ShapeError(f"a window's {name} must be positive, not {value}")

    @property
    def extent(self) -> Dim:
        """The stretch of input that one placement covers."""
        return (self.size - 1) * self.dilation + 1

    def count(self, reasoner: Reasoner, size: Dim, *, ceil: bool = False, least: int = 1) -> Dim:
        """The number of placements along an axis of `size`.

        Args:
            ceil: Also count a last window that overhangs, if it starts before the end padding.
            least: The fewest placements that a valid run may have.
        """
        overhang = self.stride - 1 if ceil else 0
        shift = self.before + self.after - self.extent + overhang + self.stride
        count = (size + shift) // self.stride
        if ceil:
            count = minimum(count, ceil_div(size + self.before, self.stride))
        fits = count >= least if ceil else size >= least * self.stride - shift
        if not reasoner.proves(fits):
            padded = size + self.before + self.after
            reasoner.require(fits, f"a window of {self.extent} does not fit in {padded}")
        return count

    def same_count(self, size: Dim) -> Dim:
        """The number of placements under SAME padding."""
        return ceil_div(size, self.stride)

    def same_padding(self, size: Dim) -> tuple[Dim, Dim]:
        """The padding that SAME needs, the smaller half first."""
        needed = maximum((self.same_count(size) - 1) * self.stride + self.extent - size, 0)
        return needed // 2, needed - needed // 2

    def transposed(self, reasoner: Reasoner, size: Dim, extra: Dim = 0) -> Dim:
        """The size that a transposed convolution gives; here the padding crops."""
        result = (size - 1) * self.stride + self.extent + extra - self.before - self.after
        reasoner.require(size >= 1, "a transposed convolution needs input")
        reasoner.require(result >= 1, "the padding leaves no output")
        return result
