"""Sliding windows: convolution and pooling, one axis at a time."""

import operator
from collections.abc import Sequence
from typing import Literal, TypeAlias

import attrs

from loco.errors import ShapeError
from loco.symbolic import Dim, Expr, Reasoner, ceil_div, indicator, maximum, minimum
from loco.symbolic.expr import Max

Rounding: TypeAlias = Literal["floor", "ceil", "truncate"]
"""Which windows count that overhang the padded axis.

With "floor" none does, and one window must fit. With "ceil" a last one does, if it starts before
the end padding. With "truncate" only a first one does, if it overhangs by less than a stride.
"""


def per_axis(value: int | Sequence[int], count: int, what: str) -> tuple[int, ...]:
    """One value for each of `count` axes, from a single integer or a sequence."""
    values = tuple(value) if hasattr(value, "__iter__") else (operator.index(value),) * count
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
        for name in ("size", "stride", "dilation"):
            if isinstance(value := getattr(self, name), int) and value < 1:
                raise ShapeError(f"a window's {name} must be positive, not {value}")

    @property
    def extent(self) -> Dim:
        """The stretch of input that one placement covers."""
        return (self.size - 1) * self.dilation + 1

    def padded(self, before: Dim, after: Dim) -> "Window":
        """The same window with other padding."""
        return Window(self.size, self.stride, self.dilation, before, after)

    def slack(self, size: Dim) -> Dim:
        """By how much the padded axis is longer than the window."""
        return size + self.before + self.after - self.extent

    def count(self, reasoner: Reasoner, size: Dim, *, ceil: bool = False, least: int = 1) -> Dim:
        """The number of placements along an axis of `size`.

        Args:
            ceil: Also count a last window that overhangs, if it starts before the end padding.
            least: The fewest placements that a valid run may have.
        """
        overhang = self.stride - 1 if ceil else 0
        shift = self.before + self.after - self.extent + overhang + self.stride
        cache, key = reasoner.facts.cache, (Window, size, shift, self.stride, least)
        if not ceil and key in cache:  # a network has many windows that differ only in their size
            known: Dim = cache[key]
            return known
        count = (size + shift) // self.stride
        if ceil:
            count = minimum(count, ceil_div(size + self.before, self.stride))
        fits = count >= least if ceil else size >= least * self.stride - shift
        if not reasoner.proves(fits):
            padded = size + self.before + self.after
            reasoner.require(fits, f"a window of {self.extent} does not fit in {padded}")
        elif not ceil:
            cache[key] = count
        return count

    def rounded_count(self, reasoner: Reasoner, size: Dim, rounding: Rounding) -> Dim:
        """The number of placements. Only with "floor" must there be one."""
        if rounding == "floor":
            return self.count(reasoner, size)
        if rounding == "ceil" or self.stride == 1:
            return self.count(reasoner, size, ceil=rounding == "ceil", least=0)
        spare, stride = self.slack(size), self.stride
        if reasoner.assume(spare >= 0):
            return spare // stride + 1
        fault = f"a window of {self.extent} does not fit in {spare + self.extent}"
        reasoner.require(spare > -2 * stride, fault)
        counts = reasoner.plainest(spare > -stride)
        least = 1 if reasoner.assume(counts) else indicator(counts)
        return maximum(*[self.slack(part) // stride + 1 for part in _candidates(size)], least)

    def same_count(self, size: Dim) -> Dim:
        """The number of placements under SAME padding."""
        return ceil_div(size, self.stride)

    def same_padding(self, size: Dim) -> tuple[Dim, Dim]:
        """The padding that SAME needs, the smaller half first."""
        needed = maximum((self.same_count(size) - 1) * self.stride + self.extent - size, 0)
        return needed // 2, needed - needed // 2

    def transposed(self, reasoner: Reasoner, size: Dim, extra: Dim = 0) -> Dim:
        """The size that a transposed convolution gives; here the padding crops."""
        reasoner.require(size >= 1, "a transposed convolution needs input")
        return self.spread(reasoner, size, extra)

    def spread(self, reasoner: Reasoner, size: Dim, extra: Dim = 0, *, least: int = 1) -> Dim:
        """Like `transposed`, for an axis that may be empty."""
        result = (size - 1) * self.stride + self.extent + extra - self.before - self.after
        reasoner.require(result >= least, "the padding leaves no output")
        return result


def unpadded(
    sizes: Sequence[Dim], stride: int | Sequence[int], dilation: int | Sequence[int]
) -> list[Window]:
    """A window for each size, from strides and dilations that may be given once for all."""
    strides = per_axis(stride, len(sizes), "stride")
    return list(map(Window, sizes, strides, per_axis(dilation, len(sizes), "dilation")))


def _candidates(size: Dim) -> tuple[Dim, ...]:
    """The sizes that `size` is the largest of, so that a chain of pools nests nothing."""
    factors = next(iter(size.terms)) if isinstance(size, Expr) else ()
    if factors and isinstance(factors[0], Max) and size == maximum(*factors[0].args):
        return tuple(factors[0].args)
    return (size,)
