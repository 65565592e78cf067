"""Mathematical functions of each element."""

import math
from collections.abc import Callable

import loco
from loco import Builder, Declined, Var
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.complex_numbers import by_parts, magnitude, polar
from loco.dialects.torch.promotion import converted, floating, widely

_Formula = Callable[[Builder, Var], Var]


def unary(targets: str, formula: _Formula) -> None:
    """Define an op of one tensor, which is named after the first of its targets."""

    def apply(b: Builder, input: Var) -> Var:
        return formula(b, input)

    apply.__name__ = targets.split()[0]
    torch_op(*targets.split())(apply)


def _real(x: Var) -> Var:
    if x.dtype.kind == "complex":
        raise Declined("it is not defined here for complex numbers")
    return x.astype(floating(x.dtype))


def _direct(targets: str) -> None:
    """The builder has it under the same name. Integers give floats."""
    name = targets.split()[0]
    unary(targets, lambda b, x: getattr(b, name)(_real(x)))


def _composed(targets: str, formula: _Formula) -> None:
    unary(targets, lambda b, x: widely(b, lambda wide: formula(b, wide), _real(x)))


def _test(targets: str, formula: _Formula, of_integers: bool = False) -> None:
    def apply(b: Builder, x: Var) -> Var:
        if x.dtype.kind == "complex":  # both parts must be finite, but one NaN is enough
            return (b.all if of_integers else b.any)(formula(b, b.as_real(x)), axis=-1)
        is_exact = floating(x.dtype) is not x.dtype
        return b.full_like(x, of_integers, dtype=loco.bool_) if is_exact else formula(b, x)

    unary(targets, apply)


for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _direct(_name)
    _direct(f"a{_name} arc{_name}")
for _name in ("sqrt", "rsqrt", "log", "reciprocal"):
    _direct(_name)
for _name in ("expm1", "log1p", "erf"):
    _direct(f"{_name} special_{_name}")
_direct("sigmoid special_expit")

_composed("log2", Builder.log2)
_composed("log10", Builder.log10)
_composed("exp2 special_exp2", lambda b, x: 2**x)
_composed("erfc special_erfc", lambda b, x: 1 - b.erf(x))
_composed("special_ndtr", lambda b, x: (1 + b.erf(x * math.sqrt(0.5))) * 0.5)
_composed("sinc special_sinc", lambda b, x: b.where(x == 0, 1, b.sin(t := x * math.pi) / t))
_composed("deg2rad", lambda b, x: x * (math.pi / 180))
_composed("rad2deg", lambda b, x: x * (180 / math.pi))

unary("neg negative", lambda b, x: by_parts(b, b.negative, x))
unary("positive", Builder.positive)
unary("floor", Builder.floor)
unary("ceil", Builder.ceil)
unary("trunc fix", Builder.trunc)
unary("frac", lambda b, x: x - b.trunc(x))
unary("square", lambda b, x: b.square(x.astype(loco.int64) if x.dtype is loco.bool_ else x))
unary("signbit", Builder.signbit)

_test("isnan", Builder.isnan)
_test("isinf", Builder.isinf)
_test("isfinite", Builder.isfinite, of_integers=True)
_test("isposinf", lambda b, x: x == math.inf)
_test("isneginf", lambda b, x: x == -math.inf)


@torch_op("exp")
def exp(b: Builder, input: Var) -> Var:
    if input.dtype.kind == "complex":
        return polar(b, b.exp(b.real(input)), b.imag(input))
    return b.exp(input.astype(floating(input.dtype)))


@torch_op("abs", "absolute")
def abs_(b: Builder, input: Var) -> Var:
    return magnitude(b, input)


@torch_op("sign", "sgn")
def sign(b: Builder, input: Var) -> Var:
    if input.dtype.kind == "complex":
        length = magnitude(b, input)[..., None]
        return b.as_complex(b.where(length == 0, 0, b.as_real(input) / length))
    if input.dtype.is_float:
        return b.where(b.isnan(input), 0, b.sign(input))
    return input if input.dtype is loco.bool_ else b.sign(input)


@torch_op("round", "round.decimals", "special_round")
def round_(b: Builder, input: Var, decimals: int = 0) -> Var:
    if not decimals:
        return b.round(input)
    scale = 10.0 ** abs(decimals)
    if decimals > 0:
        return widely(b, lambda x: b.round(x * scale) / scale, input)
    return widely(b, lambda x: b.round(x / scale) * scale, input)


@torch_op("logit", "special_logit")
def logit(b: Builder, input: Var, eps: float | None = None) -> Var:
    def formula(x: Var) -> Var:
        if eps is not None and eps >= 0:
            x = b.where(x < eps, eps, b.minimum(x, 1 - eps))
        return b.log(x / (1 - x))

    return widely(b, formula, input, to_float=True)


@torch_op("nan_to_num")
def nan_to_num(
    b: Builder,
    input: Var,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Var:
    if floating(input.dtype) is not input.dtype:
        return input
    if input.dtype.kind == "complex":
        return by_parts(b, lambda pairs: nan_to_num(b, pairs, nan, posinf, neginf), input)
    result, greatest = input, float(b.finfo(input.dtype).max)
    for found, given, default in (
        (b.isnan(input), nan, 0.0),
        (input == math.inf, posinf, greatest),
        (input == -math.inf, neginf, -greatest),
    ):
        stand_in = converted(b, default if given is None else given, input.dtype)
        result = b.where(found, stand_in, result)
    return result
