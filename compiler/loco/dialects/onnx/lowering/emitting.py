"""Small pieces of canonical graph that several lowerings need."""

from collections.abc import Sequence

from loco import Declined, DType, Tensor, Value, float32, float64, int64
from loco.dialects import canonical
from loco.rewrite import Rewriter


def dtype_of(rewriter: Rewriter, value: Value) -> DType:
    """The value's dtype. Declines if it is unknown."""
    dtype = rewriter.tensor(value).dtype
    if dtype is None:
        raise Declined("the dtype is not known")
    return dtype


def converted(rewriter: Rewriter, value: Value, dtype: DType) -> Value:
    """The value in `dtype`."""
    is_already = dtype_of(rewriter, value) is dtype
    return value if is_already else rewriter.add(canonical.Cast(value, dtype))


def widened(rewriter: Rewriter, value: Value) -> Value:
    """A float in 32 bits or more, for statistics that would overflow a narrower one."""
    return converted(rewriter, value, float64 if dtype_of(rewriter, value) is float64 else float32)


def scalar(rewriter: Rewriter, number: float, like: Value) -> Value:
    """A constant of the float dtype of `like`."""
    dtype = dtype_of(rewriter, like)
    if not dtype.is_float:
        raise Declined(f"{dtype} cannot hold a float attribute")
    return rewriter.add(canonical.ConstGen(Tensor(number, dtype)))


def scaled(rewriter: Rewriter, value: Value, factor: float) -> Value:
    """`value * factor`."""
    if factor == 1:
        return value
    return rewriter.add(canonical.EltwiseMul(value, scalar(rewriter, factor, value)))


def shifted(rewriter: Rewriter, value: Value, amount: float) -> Value:
    """`value + amount`."""
    return rewriter.add(canonical.EltwiseAdd(value, scalar(rewriter, amount, value)))


def vector(rewriter: Rewriter, numbers: Sequence[int]) -> Value:
    """A constant vector of int64."""
    return rewriter.add(canonical.ConstGen(Tensor(numbers, int64)))


def some_dims(rewriter: Rewriter, value: Value, start: int, stop: int | None) -> Value:
    """`value.shape[start:stop]`."""
    shape = rewriter.add(canonical.Shape(value))
    if start == 0 and stop is None:
        return shape
    end = None if stop is None else vector(rewriter, [stop])
    return rewriter.add(canonical.Slice(shape, 0, vector(rewriter, [start]), end))


def integers(
    rewriter: Rewriter, operand: Value | None, attribute: tuple[int, ...] | None = None
) -> tuple[int, ...]:
    """Constant integers that an op takes as an input or, in older opsets, as an attribute."""
    if operand is None:
        return attribute or ()
    return tuple(rewriter.constant(operand).ravel().tolist())
