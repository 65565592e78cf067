"""Element-wise arithmetic on two tensors, or on a tensor and a number."""

import math
from functools import partial

import loco
from loco import Builder, Declined, ShapeError, Var
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.complex_numbers import by_parts, magnitude, product, quotient
from loco.dialects.torch.promotion import (
    converted,
    is_number,
    promote_types,
    promoted,
    result_type,
    widely,
)


def overloads(names: str, kinds: str = "Tensor Scalar") -> list[str]:
    """Each of some overloads of each of some ops."""
    return [f"{name}.{kind}" for name in names.split() for kind in kinds.split()]


def _terms(b: Builder, input: Operand, other: Operand, alpha: Operand) -> tuple[Var, Var]:
    first, second = promoted(b, input, other)
    if is_number(alpha, 1):
        return first, second
    if isinstance(alpha, float) and first.dtype.kind not in ("float", "complex"):
        raise ShapeError(f"alpha must be an integer for {first.dtype}")
    return first, product(b, second, converted(b, alpha, first.dtype))


@torch_op(*overloads("add"))
def add(b: Builder, input: Operand, other: Operand, alpha: Operand = 1) -> Var:
    return by_parts(b, b.add, *_terms(b, input, other, alpha))


@torch_op(*overloads("sub subtract"))
def sub(b: Builder, input: Operand, other: Operand, alpha: Operand = 1) -> Var:
    return by_parts(b, b.subtract, *_terms(b, input, other, alpha))


@torch_op(*overloads("rsub"))
def rsub(b: Builder, input: Operand, other: Operand, alpha: Operand = 1) -> Var:
    return sub(b, other, input, alpha)


@torch_op(*overloads("mul multiply"))
def mul(b: Builder, input: Operand, other: Operand) -> Var:
    if isinstance(input, Var) and isinstance(other, Var) and input.dtype is other.dtype:
        return product(b, *promoted(b, input, other))
    return widely(b, partial(product, b), input, other)  # a factor need not fit a narrow float


@torch_op(*overloads("div divide", "Tensor Scalar Tensor_mode Scalar_mode"))
def div(b: Builder, input: Operand, other: Operand, rounding_mode: str | None = None) -> Var:
    if rounding_mode is None:
        return true_divide(b, input, other)
    if rounding_mode == "floor":
        return floor_divide(b, input, other)
    if rounding_mode != "trunc":
        raise ShapeError(f"there is no rounding mode {rounding_mode!r}")
    return b.trunc(b.truncating_divide(*promoted(b, input, other)))


@torch_op(*overloads("true_divide"))
def true_divide(b: Builder, input: Operand, other: Operand) -> Var:
    if isinstance(input, Var) and isinstance(other, Var) and input.dtype is other.dtype:
        return quotient(b, *promoted(b, input, other, to_float=True))
    return widely(b, partial(quotient, b), input, other, to_float=True)


@torch_op("floor_divide", "floor_divide.Scalar", "floor_divide.Tensor")
def floor_divide(b: Builder, input: Operand, other: Operand) -> Var:
    return b.floor_divide(*promoted(b, input, other))


@torch_op(*overloads("remainder", "Tensor Scalar Scalar_Tensor"))
def remainder(b: Builder, input: Operand, other: Operand) -> Var:
    return b.remainder(*promoted(b, input, other))


@torch_op(*overloads("fmod"))
def fmod(b: Builder, input: Operand, other: Operand) -> Var:
    return b.fmod(*promoted(b, input, other))


@torch_op(*overloads("pow", "Tensor_Tensor Tensor_Scalar Scalar Tensor"))
def pow_(b: Builder, input: Operand, exponent: Operand) -> Var:
    base, power = promoted(b, input, exponent)
    if base.dtype is loco.bool_:
        return base | ~power
    if base.dtype.kind == "complex" and not is_number(exponent, 2):
        raise Declined("complex numbers can only be squared")
    if base.dtype.is_integer and isinstance(exponent, int) and exponent < 0:
        raise ShapeError("an integer has no negative power")
    if is_number(exponent, 2):
        return product(b, base, base)
    if is_number(exponent, 0.5) or is_number(exponent, -0.5):  # these differ from pow at -inf
        return b.sqrt(base) if is_number(exponent, 0.5) else b.rsqrt(base)
    if base.dtype.kind == "int" and not isinstance(exponent, int):  # a reciprocal truncates
        return b.where((power < 0) & (abs(base) != 1), 0, b.pow(base, abs(power)))
    return b.pow(base, power)


@torch_op(*overloads("float_power", "Tensor_Tensor Tensor_Scalar Scalar Tensor"))
def float_power(b: Builder, input: Operand, exponent: Operand) -> Var:
    dtype = promote_types(result_type(input, exponent), loco.float64)
    return pow_(b, converted(b, input, dtype), converted(b, exponent, dtype))


@torch_op("maximum", "max.other")
def maximum(b: Builder, input: Var, other: Operand) -> Var:
    return b.maximum(*promoted(b, input, other))


@torch_op("minimum", "min.other")
def minimum(b: Builder, input: Var, other: Operand) -> Var:
    return b.minimum(*promoted(b, input, other))


@torch_op("fmax")
def fmax(b: Builder, input: Var, other: Var) -> Var:
    x, y = promoted(b, input, other)
    return b.where((x > y) | b.isnan(y), x, y)


@torch_op("fmin")
def fmin(b: Builder, input: Var, other: Var) -> Var:
    x, y = promoted(b, input, other)
    return b.where((x < y) | b.isnan(y), x, y)


@torch_op("clamp", "clamp.Tensor", "clip", "clip.Tensor")
def clamp(b: Builder, input: Var, min: Operand | None = None, max: Operand | None = None) -> Var:
    if min is None and max is None:
        raise ShapeError("there must be a min or a max")
    dtype = result_type(input, min, max)
    limits = [None if limit is None else converted(b, limit, dtype) for limit in (min, max)]
    return b.clip(input.astype(dtype), *limits)


@torch_op("clamp_min", "clamp_min.Tensor")
def clamp_min(b: Builder, input: Var, min: Operand) -> Var:
    return clamp(b, input, min=min)


@torch_op("clamp_max", "clamp_max.Tensor")
def clamp_max(b: Builder, input: Var, max: Operand) -> Var:
    return clamp(b, input, max=max)


@torch_op("atan2", "arctan2")
def atan2(b: Builder, input: Var, other: Var) -> Var:
    return b.atan2(*promoted(b, input, other, to_float=True))


@torch_op("hypot")
def hypot(b: Builder, input: Var, other: Var) -> Var:
    return widely(b, b.hypot, input, other, to_float=True)


@torch_op("logaddexp")
def logaddexp(b: Builder, input: Var, other: Var) -> Var:
    return widely(b, b.logaddexp, input, other, to_float=True)


@torch_op("logaddexp2")
def logaddexp2(b: Builder, input: Var, other: Var) -> Var:
    ln2 = math.log(2)
    return widely(b, lambda x, y: b.logaddexp(x * ln2, y * ln2) / ln2, input, other, to_float=True)


@torch_op(*overloads("copysign"))
def copysign(b: Builder, input: Var, other: Operand) -> Var:
    return b.copysign(*promoted(b, input, other, to_float=True))


@torch_op(
    *overloads("xlogy", "Tensor Scalar_Self Scalar_Other"),
    *overloads("special_xlogy", "default self_scalar other_scalar"),
)
def xlogy(b: Builder, input: Operand, other: Operand) -> Var:
    def formula(x: Var, y: Var) -> Var:
        return b.where((x == 0) & ~b.isnan(y), 0, x * b.log(y))

    return widely(b, formula, input, other, to_float=True)


@torch_op("heaviside")
def heaviside(b: Builder, input: Var, values: Var) -> Var:
    x = input.astype(loco.uint8) if input.dtype is loco.bool_ else input
    return b.where(x == 0, values, (x > 0).astype(input.dtype))


@torch_op(*overloads("lerp"))
def lerp(b: Builder, input: Var, end: Var, weight: Operand) -> Var:
    def formula(x: Var, y: Var, w: Var) -> Var:
        gap = y - x  # from the nearer end, so that both ends are exact
        return b.where(magnitude(b, w) < 0.5, x + w * gap, y - gap * (1 - w))

    return widely(b, formula, input, end, weight)


@torch_op("addcmul")
def addcmul(b: Builder, input: Var, tensor1: Var, tensor2: Var, value: Operand = 1) -> Var:
    def formula(x: Var, y: Var, z: Var) -> Var:
        return x + (y if is_number(value, 1) else y * converted(b, value, x.dtype)) * z

    return widely(b, formula, input, tensor1, tensor2)


@torch_op("addcdiv")
def addcdiv(b: Builder, input: Var, tensor1: Var, tensor2: Var, value: Operand = 1) -> Var:
    def formula(x: Var, y: Var, z: Var) -> Var:
        return x + y * converted(b, value, x.dtype) / z

    return widely(b, formula, input, tensor1, tensor2, to_float=True)
