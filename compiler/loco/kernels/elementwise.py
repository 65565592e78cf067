"""Elementwise kernels. Each takes numeric arrays, or object arrays that hold symbolic items."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from loco import symbolic
from loco.errors import Declined
from loco.kernels import floats
from loco.symbolic import Claim, Dim, Expr, Reasoner, indicator
from loco.types import Array, DType, FloatSize, Item


@attrs.frozen
class Elementwise:
    """One operation, for numbers and for symbolic items. Call it with a reasoner and arrays.

    Attributes:
        numeric: The numpy function.
        on_dims: The same for one set of symbolic integers, with the reasoner first.
        on_floats: The same for floats that were computed from sizes.
    """

    numeric: Callable[..., Any]
    on_dims: Callable[..., Item] | None = None
    on_floats: Callable[..., Item] | None = None

    def __call__(self, reasoner: Reasoner, *arrays: Array) -> Array:
        if not any(map(is_symbolic, arrays)):
            return np.asarray(self.numeric(*arrays))
        return map_items(functools.partial(self._item, reasoner), *arrays)

    def reduce(self, reasoner: Reasoner, array: Array, axes: tuple[int, ...]) -> Array:
        """Fold the operation over `axes`, which stay with size 1. It must be a numpy ufunc."""
        fold: Any = self.numeric
        if is_symbolic(array) and not array.size:
            raise Declined("an empty symbolic array has no dtype to reduce in")
        if not is_symbolic(array):
            if array.size == 0 and fold.identity is None and 0 in [array.shape[a] for a in axes]:
                raise Declined("an empty axis has no extreme")
            return np.asarray(fold.reduce(array, axes, dtype=array.dtype, keepdims=True))
        fold = np.frompyfunc(functools.partial(self._item, reasoner), 2, 1)
        for axis in axes:
            array = fold.reduce(array, axis, keepdims=True)
        return array

    def accumulate(self, reasoner: Reasoner, array: Array, axis: int) -> Array:
        """The running results of the operation along an axis. It must be a numpy ufunc."""
        fold: Any = self.numeric
        if is_symbolic(array):
            fold = np.frompyfunc(functools.partial(self._item, reasoner), 2, 1)
        return np.asarray(fold.accumulate(array, axis, dtype=array.dtype))

    def _item(self, reasoner: Reasoner, *items: Any) -> Item:
        if None in items:
            return None
        function = self.on_dims if all(isinstance(x, int | Expr) for x in items) else self.on_floats
        return function and function(reasoner, *[int(x) if type(x) is bool else x for x in items])


def is_symbolic(array: Array) -> bool:
    """Whether an array holds items rather than numbers or strings."""
    return array.dtype.kind == "O" and not (array.size and isinstance(array.flat[0], str | bytes))


def map_items(function: Callable[..., Item], *arrays: Array) -> Array:
    """Apply a function to each set of items, with broadcasting."""
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


def _plain(function: Callable[..., Item]) -> Callable[..., Item]:
    return lambda _, *items: function(*items)


def _decided(reasoner: Reasoner, claim: Claim) -> Dim:
    return indicator(reasoner.facts.reduce(claim))


def _comparison(numeric: Callable[..., Any], claim: Callable[[Any, Any], Claim]) -> Elementwise:
    def on_floats(reasoner: Reasoner, first: Item, second: Item) -> Item:
        difference = floats.difference(reasoner, first, second)
        return None if difference is None else _decided(reasoner, claim(difference, 0))

    return Elementwise(numeric, lambda reasoner, a, b: _decided(reasoner, claim(a, b)), on_floats)


def _extremum(numeric: Callable[..., Any], pick: Callable[[Dim, Dim], Dim]) -> Elementwise:
    return Elementwise(numeric, _plain(pick), lambda _, a, b: floats.extremum(a, b, pick))


def _integer_division(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    def checked(first: Array, second: Array) -> Any:
        if second.dtype.kind in "iu" and first.size and not second.all():
            raise Declined("an integer is divided by zero")
        return function(first, second)

    return checked


def _numeric_divide(first: Array, second: Array) -> Any:
    if first.dtype.kind not in "iu":
        return first / second
    return (first - np.fmod(first, second)) // second


def _floor_divide(reasoner: Reasoner, first: Dim, second: Dim) -> Dim | None:
    if second == 0:
        return None
    if isinstance(second, Expr):
        reasoner.require(symbolic.unequal(second, 0), "a divisor cannot be zero")
    return first // second


def _truncating_divide(reasoner: Reasoner, first: Dim, second: Dim) -> Dim | None:
    if not reasoner.proves(second >= 0):
        if not reasoner.proves(second <= 0):
            return None
        first, second = -first, -second
    if reasoner.proves(first > -second) and reasoner.proves(first >= 0):
        return _floor_divide(reasoner, first, second)
    above = _floor_divide(reasoner, symbolic.maximum(first, 0), second)
    return None if above is None else above - symbolic.maximum(-first, 0) // second


def _remainder(divide: Callable[[Reasoner, Dim, Dim], "Dim | None"]) -> Callable[..., Item]:
    def remainder(reasoner: Reasoner, first: Dim, second: Dim) -> Item:
        quotient = divide(reasoner, first, second)
        return None if quotient is None else first - second * quotient

    return remainder


def _power(_: Reasoner, base: Dim, exponent: Any) -> Item:
    is_small = isinstance(exponent, int | float) and exponent in range(9)
    return symbolic.product([base] * int(exponent)) if is_small else None


def _float_power(reasoner: Reasoner, base: Item, exponent: Item) -> Item:
    if isinstance(base, int | Expr):
        return _power(reasoner, base, exponent)
    return base if exponent == 1 else floats.multiply(base, base) if exponent == 2 else None


def _numeric_power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind in "iu" and exponent.dtype.kind in "iu" and (exponent < 0).any():
        raise Declined("an integer has a negative exponent")
    return np.asarray(np.power(base, exponent)).astype(base.dtype, copy=False)


add = Elementwise(np.add, _plain(operator.add), _plain(floats.add))
subtract = Elementwise(np.subtract, _plain(operator.sub), lambda _, a, b: floats.add(a, b, -1))
multiply = Elementwise(np.multiply, _plain(operator.mul), _plain(floats.multiply))
divide = Elementwise(_integer_division(_numeric_divide), _truncating_divide, _plain(floats.divide))
"""True division for floats. Integers truncate towards zero, as in C."""
floor_divide = Elementwise(_integer_division(np.floor_divide), _floor_divide)
floor_mod = Elementwise(_integer_division(np.mod), _remainder(_floor_divide))
truncating_mod = Elementwise(_integer_division(np.fmod), _remainder(_truncating_divide))
power = Elementwise(_numeric_power, _power, _float_power)
minimum = _extremum(np.minimum, symbolic.minimum)
maximum = _extremum(np.maximum, symbolic.maximum)
negative = Elementwise(np.negative, _plain(operator.neg), lambda _, a: floats.multiply(a, -1))
absolute = Elementwise(
    np.abs,
    lambda _, a: symbolic.maximum(a, -a),
    lambda _, a: floats.extremum(a, floats.multiply(a, -1), symbolic.maximum),
)
sign = Elementwise(np.sign, lambda _, a: symbolic.minimum(symbolic.maximum(a, -1), 1))
relu = Elementwise(lambda x: np.maximum(x, x.dtype.type(0)), lambda _, a: symbolic.maximum(a, 0))
floor = Elementwise(np.floor, lambda _, a: a, lambda r, a: floats.rounded(r, a, "floor"))
ceil = Elementwise(np.ceil, lambda _, a: a, lambda r, a: floats.rounded(r, a, "ceil"))
equal = _comparison(np.equal, symbolic.equal)
not_equal = _comparison(np.not_equal, symbolic.unequal)
less = _comparison(np.less, operator.lt)
less_equal = _comparison(np.less_equal, operator.le)
greater = _comparison(np.greater, operator.gt)
greater_equal = _comparison(np.greater_equal, operator.ge)
logical_and = Elementwise(np.logical_and, _plain(symbolic.minimum))
logical_or = Elementwise(np.logical_or, _plain(symbolic.maximum))
logical_xor = _comparison(np.logical_xor, symbolic.unequal)
bitwise_and = Elementwise(np.bitwise_and)
bitwise_or = Elementwise(np.bitwise_or)
bitwise_xor = Elementwise(np.bitwise_xor)
left_shift = Elementwise(np.left_shift)
right_shift = Elementwise(np.right_shift)
logical_not = Elementwise(np.logical_not, lambda _, a: 1 - a)


def select(condition: Array, if_true: Array, if_false: Array) -> Array:
    """`np.where`, with a condition that may be symbolic."""
    if not is_symbolic(condition):
        return np.where(condition, if_true, if_false)

    def item(flag: Any, first: Any, second: Any) -> Any:
        if isinstance(flag, int) or first == second:
            return first if flag == 1 else second
        is_formula = all(isinstance(x, int | Expr) for x in (flag, first, second))
        return symbolic.select(flag, first, second) if is_formula else None

    return map_items(item, condition, if_true, if_false)


def cast(reasoner: Reasoner, array: Array, dtype: DType) -> Array:
    """Convert as C does: floats truncate and integers wrap."""
    if not is_symbolic(array):
        if dtype.is_integer and array.dtype.kind == "f" and array.size:
            low, high = dtype.limits
            if not low - 1 < float(array.min()) <= float(array.max()) < high + 1:
                raise Declined("a float is outside the range of the integer dtype")
        return array.astype(dtype.numpy, copy=False)
    return map_items(lambda item: _cast_item(reasoner, item, dtype), array)


def _cast_item(reasoner: Reasoner, item: Item, dtype: DType) -> Item:
    if isinstance(item, int | float):
        converted: Item = cast(reasoner, np.array(item), dtype).item()
        return converted
    if isinstance(item, FloatSize):
        if dtype.is_float:
            return _recast(item, dtype)
        item = floats.to_integer(reasoner, item, "trunc") if dtype.is_integer else None
    if item is None:
        return None
    if dtype.is_float:
        return floats.from_integer(item, dtype)
    if not dtype.is_integer:
        return _decided(reasoner, symbolic.unequal(item, 0)) if dtype.kind == "bool" else None
    low, high = dtype.limits
    is_wide = high >= 2**31 - 1  # inference sees to overflow there, which may take an assumption
    is_above = (is_wide and low < 0) or reasoner.proves(item >= low)
    return item if is_above and (is_wide or reasoner.proves(item <= high)) else None


def _recast(item: FloatSize, dtype: DType) -> Item:
    target = floats.from_integer(item.numerator, dtype)
    if not isinstance(target, FloatSize):
        return None
    if target.bits == item.bits:
        return item
    if item.roundings is not None:
        return None
    # What came before must still have fitted the old significand.
    scale = 2 ** max(target.bits - item.bits, 0)
    peaks = (*[peak * scale for peak in item.peaks], item.numerator)
    return attrs.evolve(item, bits=target.bits, peaks=peaks)
