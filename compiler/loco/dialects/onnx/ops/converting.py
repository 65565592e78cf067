"""ONNX's casts in terms of the canonical one, which rounds to nearest and does not saturate."""

import math

from loco import Builder, Declined, DType, Var, float32, float64, int8
from loco.dialects.onnx.ops.base import choice

_POWERS_OF_TWO = DType.by_name["float8_e8m0fnu"]


def converted(b: Builder, x: Var, dtype: DType, saturate: bool, round_mode: str) -> Var:
    """`x` in a dtype. `saturate` bears on floats of 8 bits, and `round_mode` on float8_e8m0fnu."""
    if x.dtype.bits is None or dtype.bits is None:
        raise Declined("the canonical dialect neither parses nor prints numbers")
    if _is_narrow(x.dtype):  # there is no arithmetic on these, nor a cast from one to another
        x = x.astype(float32 if x.dtype.is_float else int8)
    if not _is_narrow(dtype):
        return b.astype(x, dtype, checked=False)
    if dtype is _POWERS_OF_TWO:
        return _power_of_two(b, x.astype(float64), saturate, round_mode).astype(dtype)
    x = b.widened(x)
    if dtype.is_integer and x.dtype.is_float:
        x = _small_integer(b, x, dtype)
    if saturate and dtype.is_float and dtype.bits == 8:
        largest = float(b.finfo(dtype).max)
        x = b.clip(x if x.dtype.is_float else x.astype(float32), -largest, largest)
    return x.astype(dtype)


def _is_narrow(dtype: DType) -> bool:
    return (dtype.bits or 0) < (16 if dtype.is_float else 8)


def _small_integer(b: Builder, x: Var, dtype: DType) -> Var:
    """Halves round away from zero, as in onnxruntime.

    The spec leaves what is out of range undefined. It gives 0, as ONNX's own tests expect.
    """
    (low, high), whole = dtype.limits, b.floor(abs(x))
    nearest = b.sign(x) * b.where(abs(x) - whole >= 0.5, whole + 1, whole)
    return b.where((nearest >= low) & (nearest <= high), nearest, 0)


def _power_of_two(b: Builder, x: Var, saturate: bool, round_mode: str) -> Var:
    limits = b.finfo(_POWERS_OF_TWO)
    least, largest = float(limits.smallest_normal), float(limits.max)
    inside = b.clip(abs(x), least, largest)
    near = 2.0 ** b.round(b.log2(inside))  # the logarithm is inexact, so compare afterwards
    below = b.where(near > inside, near / 2, near)
    if choice(round_mode, ("up", "down", "nearest"), "round_mode") == "down":
        power = below
    else:
        goes_up = inside > below if round_mode == "up" else inside >= below * 1.5
        power = b.where(goes_up, below * 2, below)
    return power if saturate else b.where(inside == abs(x), power, math.nan)
