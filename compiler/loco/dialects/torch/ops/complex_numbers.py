"""Complex numbers. Arithmetic works on their parts, so that it can be written without them."""

import math
from collections.abc import Callable

from loco import Builder, ShapeError, Var
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.promotion import floating


def by_parts(b: Builder, function: Callable[..., Var], *operands: Var) -> Var:
    """A function that treats both parts alike, of real or complex operands of one dtype."""
    if operands[0].dtype.kind != "complex":
        return function(*operands)
    return b.as_complex(function(*map(b.as_real, operands)))


def magnitude(b: Builder, x: Var) -> Var:
    """`abs(x)`, for real or complex elements."""
    return b.hypot(b.real(x), b.imag(x)) if x.dtype.kind == "complex" else abs(x)


def product(b: Builder, x: Var, y: Var) -> Var:
    """`x * y`, for real or complex operands of one dtype."""
    if x.dtype.kind != "complex":
        return x * y
    p, q, r, s = b.real(x), b.imag(x), b.real(y), b.imag(y)
    return b.from_parts(p * r - q * s, p * s + q * r)


def quotient(b: Builder, x: Var, y: Var) -> Var:
    """`x / y`, for real or complex operands of one dtype."""
    if x.dtype.kind != "complex":
        return x / y
    length = magnitude(b, y)[..., None]  # its square might overflow
    direction = b.conj(b.as_complex(b.as_real(y) / length))
    turned = b.as_real(product(b, x, direction))
    return b.as_complex(b.where(length == 0, b.as_real(x), turned) / length)


@torch_op("view_as_real", "view_as_real_copy")
def view_as_real(b: Builder, input: Var) -> Var:
    return b.as_real(input)


@torch_op("view_as_complex", "view_as_complex_copy")
def view_as_complex(b: Builder, input: Var) -> Var:
    return b.as_complex(input)


@torch_op("real")
def real(b: Builder, input: Var) -> Var:
    return b.real(input)


@torch_op("imag")
def imag(b: Builder, input: Var) -> Var:
    return b.as_real(input)[..., 1]


@torch_op("conj", "_conj", "conj_physical", "_conj_physical")
def conj(b: Builder, input: Var) -> Var:
    return b.conj(input)


@torch_op("complex")
def complex_(b: Builder, real: Var, imag: Var) -> Var:
    if real.dtype is not imag.dtype:
        raise ShapeError(f"one part is {real.dtype}, and the other {imag.dtype}")
    return b.from_parts(real, imag)


@torch_op("polar")
def polar(b: Builder, abs: Var, angle: Var) -> Var:
    return b.from_parts(abs * b.cos(angle), abs * b.sin(angle))


@torch_op("angle")
def angle(b: Builder, input: Var) -> Var:
    if input.dtype.kind == "complex":
        return b.atan2(b.imag(input), b.real(input))
    x = input.astype(floating(input.dtype))
    return b.where(b.isnan(x), x, (x < 0).astype(x.dtype) * math.pi)
