"""torch's type promotion, which is not numpy's."""

import functools
from collections.abc import Callable

import numpy as np

import loco
from loco import Builder, DType, Expr, ShapeError, Var
from loco.dialects.torch.arguments import Number, Operand

_LEVELS = {"bool": 0, "uint": 1, "int": 1, "float": 2, "complex": 3}
_DEFAULTS = (loco.bool_, loco.int64, loco.float32, loco.complex64)
_NUMBERS = {bool: 0, int: 1, float: 2, complex: 3}


@functools.cache
def promote_types(first: DType, second: DType) -> DType:
    """The dtype for two tensors of the same standing."""
    low, high = sorted((first, second), key=lambda dtype: _LEVELS[dtype.kind])
    if low is high or _LEVELS[low.kind] < min(_LEVELS[high.kind], 2):
        return high
    if high.kind == "complex":
        return loco.complex128 if low in (loco.float64, loco.complex128) else high
    if min(low.bits or 0, high.bits or 0) < 16 and high.is_float:
        raise ShapeError(f"{first} and {second} have no common dtype")
    if high.is_float:
        return loco.float32 if low.bits == high.bits else max(low, high, key=lambda t: t.bits or 0)
    return DType.of(np.promote_types(low.numpy, high.numpy))


def result_type(*operands: Operand | None) -> DType:
    """Tensors with axes decide, unless one without, or a number, is of a higher kind."""
    groups: list[list[DType]] = [[], [], []]
    for x in operands:
        if isinstance(x, Number):
            groups[2].append(_DEFAULTS[_LEVELS[x.dtype.kind]])
        elif isinstance(x, Var):
            groups[x.tensor.known_dims == ()].append(x.dtype)
        elif x is not None:
            groups[2].append(_DEFAULTS[1 if isinstance(x, Expr) else _NUMBERS[type(x)]])
    result, *weaker = [functools.reduce(promote_types, group) for group in groups if group]
    for dtype in weaker:
        if _LEVELS[dtype.kind] > _LEVELS[result.kind]:
            is_widened = result.is_float and dtype.kind == "complex"
            result = promote_types(result, loco.complex64) if is_widened else dtype
    return result


def floating(dtype: DType) -> DType:
    """The dtype of the sine, say, of a tensor."""
    return dtype if _LEVELS[dtype.kind] >= 2 else loco.float32


def converted(b: Builder, x: Operand, dtype: DType) -> Var:
    """A tensor or a number in a dtype. A number is cast as a tensor is, so it may wrap."""
    if isinstance(x, Var) and x.dtype is not dtype and "complex" in (x.dtype.kind, dtype.kind):
        return _converted_by_parts(b, x, dtype)
    if isinstance(x, Var | Expr):
        return b.astype(x, dtype)
    with np.errstate(all="ignore"):
        return b.asarray(np.asarray(x).astype(dtype.numpy))


def _converted_by_parts(b: Builder, x: Var, dtype: DType) -> Var:
    if dtype.kind == "complex":
        part = loco.float32 if dtype is loco.complex64 else loco.float64
        real = b.real(x).astype(part)
        return b.from_parts(real, b.imag(x).astype(part) if x.dtype.kind == "complex" else 0)
    return b.logical_or(b.real(x), b.imag(x)) if dtype is loco.bool_ else b.real(x).astype(dtype)


def promoted(b: Builder, *operands: Operand, to_float: bool = False) -> list[Var]:
    """The operands in their common dtype."""
    dtype = result_type(*operands)
    return [converted(b, x, floating(dtype) if to_float else dtype) for x in operands]


def widely(
    b: Builder, formula: Callable[..., Var], *operands: Operand, to_float: bool = False
) -> Var:
    """A formula of the promoted operands. Narrow floats work in float32, and are rounded once."""
    dtype = floating(result_type(*operands)) if to_float else result_type(*operands)
    wide = loco.float32 if dtype.is_float and (dtype.bits or 0) < 32 else dtype
    return formula(*[converted(b, x, wide) for x in operands]).astype(dtype)


def is_number(x: Operand | None, number: float) -> bool:
    """Whether an argument is that number in every run."""
    return isinstance(x, int | float) and x == number
