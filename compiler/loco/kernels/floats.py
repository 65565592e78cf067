"""Float arithmetic on sizes, kept symbolic only where it equals what the hardware computes."""

import operator
from collections.abc import Callable
from fractions import Fraction
from math import floor, isfinite, lcm

import attrs
import numpy as np

from loco.symbolic import Dim, Reasoner, ceil_div, maximum
from loco.types import DType, FloatSize, Item

_SIGNIFICAND_BITS = {"float32": 24, "float64": 53}
_MAX_DENOMINATOR = 4096
_QUOTIENT = ("floor", "ceil")  # the roundings that survive a division


def from_integer(size: Dim, dtype: DType) -> Item:
    """`size` converted to a float."""
    bits = _SIGNIFICAND_BITS.get(dtype.name)
    return None if bits is None else FloatSize(size, 1, bits, (size,))


def _exact(item: Item, like: Item) -> FloatSize | None:
    """The item as an exact fraction, with the precision of `like` if it has none itself."""
    if isinstance(item, FloatSize):
        return item if item.roundings is None else None
    if isinstance(item, int | float) and isfinite(item):
        numerator, denominator = item.as_integer_ratio()
        return FloatSize(
            numerator, denominator, like.bits if isinstance(like, FloatSize) else 24, ()
        )
    return None


def _result(numerator: Dim, denominator: int, a: FloatSize, b: FloatSize) -> FloatSize:
    return FloatSize(numerator, denominator, a.bits, (*a.peaks, *b.peaks, numerator))


def _combined(
    a: FloatSize | None, b: FloatSize | None, combine: Callable[[Dim, Dim], Dim]
) -> FloatSize | None:
    """Apply a function to the numerators, over a common denominator."""
    if a is None or b is None or max(a.denominator, b.denominator) > _MAX_DENOMINATOR:
        return None
    common = lcm(a.denominator, b.denominator)
    scaled = a.numerator * (common // a.denominator), b.numerator * (common // b.denominator)
    return _result(combine(*scaled), common, a, b)


def add(first: Item, second: Item, sign: int = 1) -> Item:
    """`first + sign*second`."""
    is_quotient = isinstance(first, FloatSize) and first.roundings == _QUOTIENT
    a = first if isinstance(first, FloatSize) and is_quotient else _exact(first, second)
    total = _combined(a, _exact(second, first), lambda x, y: x + sign * y)
    if a is None or total is None or not is_quotient:
        return total
    # As in floor(n/3 + 1). A whole sum has exact parts; with room to spare, no other turns whole.
    peaks = (*total.peaks, a.numerator * (total.denominator // a.denominator))
    return attrs.evolve(total, peaks=tuple(4 * peak for peak in peaks), roundings=_QUOTIENT)


def extremum(first: Item, second: Item, pick: Callable[[Dim, Dim], Dim]) -> Item:
    """The least or greatest of two floats, as `pick` chooses."""
    return _combined(_exact(first, second), _exact(second, first), pick)


def difference(reasoner: Reasoner, first: Item, second: Item) -> Dim | None:
    """An integer with the sign of `first - second`, or None if no formula is safe."""
    exact = _combined(_exact(first, second), _exact(second, first), operator.sub)
    return exact.numerator if exact is not None and _fits(reasoner, exact) else None


def _fits(reasoner: Reasoner, value: FloatSize) -> bool:
    # The largest peak comes last, and assuming it first makes the others follow.
    ends = (end for peak in reversed(value.peaks) for end in (peak, -peak))
    return all(reasoner.assume_at_most(end, 2**value.bits) for end in ends)


def multiply(first: Item, second: Item) -> Item:
    """`first * second`."""
    a, b = _exact(first, second), _exact(second, first)
    if a is None or b is None:
        return None
    if a.denominator > b.denominator:
        a, b = b, a
    if b.denominator <= _MAX_DENOMINATOR:
        return _result(a.numerator * b.numerator, a.denominator * b.denominator, a, b)
    if not isinstance(b.numerator, int) or b.numerator <= 0:
        return None
    # The factor stands for a short fraction such as 1/3. If it is not below that fraction by
    # enough to survive rounding, the product never lands under a whole number it should reach.
    stored = Fraction(b.numerator, b.denominator)
    meant = stored.limit_denominator(_MAX_DENOMINATOR)
    if not meant or not -0.5 < (stored / meant - 1) * 2**a.bits <= 1:
        return None
    numerator = a.numerator * meant.numerator
    peaks = (*a.peaks, *b.peaks, 4 * numerator)
    return FloatSize(numerator, a.denominator * meant.denominator, a.bits, peaks, ("floor",))


def divide(first: Item, second: Item) -> Item:
    """`first / second`, for a constant positive divisor."""
    a, b = _exact(first, second), _exact(second, first)
    if a is None or b is None or not isinstance(b.numerator, int) or b.numerator <= 0:
        return None
    if b.denominator > _MAX_DENOMINATOR:
        return None
    numerator, denominator = a.numerator * b.denominator, a.denominator * b.numerator
    if b.numerator.bit_count() == 1:
        return _result(numerator, denominator, a, b)
    # A correctly rounded quotient of small integers is whole only if the true quotient is.
    return attrs.evolve(_result(numerator, denominator, a, b), roundings=_QUOTIENT)


def to_integer(reasoner: Reasoner, item: Item, rounding: str) -> Dim | None:
    """The item rounded by "floor", "ceil" or "trunc", or None if no formula is safe."""
    value = item if isinstance(item, FloatSize) else _exact(item, None)
    if value is None:
        return None
    numerator, denominator = value.numerator, value.denominator
    is_positive = reasoner.proves(numerator >= 0)
    if rounding == "trunc" and is_positive:
        rounding = "floor"
    if value.roundings == ("floor",) and not (rounding == "floor" and is_positive):
        return None
    if not _fits(reasoner, value):
        return None
    if rounding == "trunc":
        return maximum(numerator, 0) // denominator - maximum(-numerator, 0) // denominator
    return numerator // denominator if rounding == "floor" else ceil_div(numerator, denominator)


def rounded(reasoner: Reasoner, item: Item, rounding: str) -> Item:
    """Like `to_integer`, but the result is still a float."""
    whole = to_integer(reasoner, item, rounding)
    if isinstance(item, FloatSize) and whole is not None:
        return FloatSize(whole, 1, item.bits, ())
    return float(whole) if isinstance(whole, int) else None


def scaled_size(reasoner: Reasoner, size: Dim, scale: Item) -> Dim | None:
    """`floor(size * scale)` as float32 computes it, or None if no formula is safe."""
    if isinstance(size, int) and isinstance(scale, float):
        product = float(np.float32(size) * np.float32(scale))
        return floor(product) if isfinite(product) else None
    return to_integer(reasoner, multiply(FloatSize(size, 1, 24, (size,)), scale), "floor")
