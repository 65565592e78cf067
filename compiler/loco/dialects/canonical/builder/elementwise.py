"""Functions of each element, under the names of the array API standard."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from loco.dialects.canonical import broadcasting, unary
from loco.dialects.canonical.builder.creation import CreationFunctions
from loco.dialects.canonical.builder.var import Operand, Var
from loco.ir import Op, Value
from loco.types import DType
from loco.types.dtypes import bool_, float16

_Unary = Callable[[CreationFunctions, Operand], Var]
_Binary = Callable[[CreationFunctions, Operand, Operand], Var]


def _is_exact(x: Var) -> bool:
    dtype = x.tensor.dtype
    return dtype is not None and (dtype.is_integer or dtype is bool_)


def _floating(x: Var) -> Var:
    """Integers as the narrowest floats that hold them, as in numpy."""
    return x.astype(DType.of(np.promote_types(x.dtype.numpy, float16.numpy))) if _is_exact(x) else x


def _unary(op: Callable[[Value], Op], prepare: Callable[[Var], Var] = lambda x: x) -> _Unary:
    def apply(self: CreationFunctions, x: Operand) -> Var:
        return self.call(op, prepare(self.asarray(x)))

    apply.__doc__ = op.__doc__
    return apply


def _rounding(op: Callable[[Value], Op]) -> _Unary:
    def apply(self: CreationFunctions, x: Operand) -> Var:
        value = self.asarray(x)
        return value if _is_exact(value) else self.call(op, value)

    apply.__doc__ = op.__doc__
    return apply


def _binary(
    op: Callable[[Value, Value], Op], on_bools: Callable[[Value, Value], Op] | None = None
) -> _Binary:
    def apply(self: CreationFunctions, x1: Operand, x2: Operand) -> Var:
        first, second = self.promote(x1, x2)
        return self.call(
            on_bools if on_bools and first.tensor.dtype is bool_ else op, first, second
        )

    apply.__doc__ = op.__doc__
    return apply


def _logical(op: Callable[[Value, Value], Op]) -> _Binary:
    def apply(self: CreationFunctions, x1: Operand, x2: Operand) -> Var:
        return self.call(op, self.astype(x1, bool_), self.astype(x2, bool_))

    apply.__doc__ = op.__doc__
    return apply


class ElementwiseFunctions(CreationFunctions):
    """Operands broadcast, and are promoted to one dtype as in numpy."""

    negative = _unary(unary.EltwiseNeg)
    sign = _unary(unary.Sign)
    logical_not = _unary(unary.LogicalNot, lambda x: x.astype(bool_))
    floor = _rounding(unary.EltwiseFloor)
    ceil = _rounding(unary.EltwiseCeil)
    round = _rounding(unary.Round)
    relu = _unary(unary.ReLU)
    sqrt = _unary(unary.EltwiseSqrt, _floating)
    rsqrt = _unary(unary.EltwiseRsqrt, _floating)
    exp = _unary(unary.EltwiseExp, _floating)
    expm1 = _unary(unary.Expm1, _floating)
    log = _unary(unary.EltwiseLog, _floating)
    log1p = _unary(unary.Log1p, _floating)
    erf = _unary(unary.EltwiseErf, _floating)
    sin = _unary(unary.EltwiseSin, _floating)
    cos = _unary(unary.EltwiseCos, _floating)
    tan = _unary(unary.Tan, _floating)
    asin = _unary(unary.Asin, _floating)
    acos = _unary(unary.Acos, _floating)
    atan = _unary(unary.Atan, _floating)
    sinh = _unary(unary.Sinh, _floating)
    cosh = _unary(unary.Cosh, _floating)
    tanh = _unary(unary.Tanh, _floating)
    asinh = _unary(unary.Asinh, _floating)
    acosh = _unary(unary.Acosh, _floating)
    atanh = _unary(unary.Atanh, _floating)
    sigmoid = _unary(unary.Sigmoid, _floating)

    add = _binary(broadcasting.EltwiseAdd, broadcasting.LogicalOr)
    multiply = _binary(broadcasting.EltwiseMul, broadcasting.LogicalAnd)
    maximum = _binary(broadcasting.EltwiseMax, broadcasting.LogicalOr)
    minimum = _binary(broadcasting.EltwiseMin, broadcasting.LogicalAnd)
    truncating_divide = _binary(broadcasting.EltwiseDiv)
    subtract = _binary(broadcasting.EltwiseSub)
    floor_divide = _binary(broadcasting.EltwiseFloorDiv)
    remainder = _binary(broadcasting.EltwiseFloorMod)
    fmod = _binary(broadcasting.Fmod)
    pow = _binary(broadcasting.EltwisePow)
    equal = _binary(broadcasting.Equal)
    not_equal = _binary(broadcasting.NotEqual)
    less = _binary(broadcasting.Less)
    less_equal = _binary(broadcasting.LessEqual)
    greater = _binary(broadcasting.Greater)
    greater_equal = _binary(broadcasting.GreaterEqual)
    bitwise_left_shift = _binary(broadcasting.BitwiseLeftShift)
    bitwise_right_shift = _binary(broadcasting.BitwiseRightShift)
    bitwise_and = _binary(broadcasting.BitwiseAnd, broadcasting.LogicalAnd)
    bitwise_or = _binary(broadcasting.BitwiseOr, broadcasting.LogicalOr)
    bitwise_xor = _binary(broadcasting.BitwiseXor, broadcasting.NotEqual)
    logical_and = _logical(broadcasting.LogicalAnd)
    logical_or = _logical(broadcasting.LogicalOr)
    logical_xor = _logical(broadcasting.NotEqual)

    def abs(self, x: Operand) -> Var:
        """The magnitude of each element."""
        x = self.asarray(x)
        return x if x.tensor.dtype is bool_ else self.call(unary.EltwiseAbs, x)

    def divide(self, x1: Operand, x2: Operand) -> Var:
        """True division. Integers give float64."""
        first, second = self.promote(x1, x2)
        if _is_exact(first):
            first, second = first.astype(np.float64), second.astype(np.float64)
        return self.truncating_divide(first, second)

    def atan2(self, x1: Operand, x2: Operand) -> Var:
        """The angle of the point (x2, x1)."""
        return self.call(broadcasting.Atan2, *map(_floating, self.promote(x1, x2)))

    def bitwise_invert(self, x: Var) -> Var:
        """Each bit flipped."""
        if x.dtype is bool_:
            return self.logical_not(x)
        return self.bitwise_xor(x, -1 if x.dtype.kind == "int" else x.dtype.limits[1])

    def where(self, condition: Operand, x1: Operand, x2: Operand) -> Var:
        """`x1` where the condition holds, and `x2` elsewhere."""
        return self.call(broadcasting.Select, self.astype(condition, bool_), *self.promote(x1, x2))

    def clip(self, x: Var, min: Operand | None = None, max: Operand | None = None) -> Var:
        """Each element, moved between the limits that are given."""
        x = x if min is None else self.maximum(x, min)
        return x if max is None else self.minimum(x, max)

    def positive(self, x: Var) -> Var:
        """The value itself."""
        return x

    def square(self, x: Var) -> Var:
        """`x * x`."""
        return x * x

    def reciprocal(self, x: Var) -> Var:
        """`1 / x`."""
        return 1 / x

    def trunc(self, x: Var) -> Var:
        """Rounds towards zero."""
        return x if _is_exact(x) else self.where(x < 0, self.ceil(x), self.floor(x))

    def log2(self, x: Var) -> Var:
        """The logarithm to base 2."""
        return self.log(x) / math.log(2)

    def log10(self, x: Var) -> Var:
        """The logarithm to base 10."""
        return self.log(x) / math.log(10)

    def logaddexp(self, x1: Operand, x2: Operand) -> Var:
        """`log(exp(x1) + exp(x2))`, without overflow."""
        first, second = map(_floating, self.promote(x1, x2))
        gap = self.where(first == second, 0, self.abs(first - second))  # also of equal infinities
        return self.maximum(first, second) + self.log1p(self.exp(-gap))

    def hypot(self, x1: Operand, x2: Operand) -> Var:
        """`sqrt(x1**2 + x2**2)`, without overflow."""
        first, second = (self.abs(_floating(x)) for x in self.promote(x1, x2))
        large, small = self.maximum(first, second), self.minimum(first, second)
        ratio = self.where(large == small, 1, small / large)
        return large * self.sqrt(1 + ratio * ratio)

    def signbit(self, x: Var) -> Var:
        """Whether the sign is negative, as that of -0.0 is."""
        return x < 0 if _is_exact(x) else self.bitcast(x, f"int{x.dtype.bits}") < 0

    def copysign(self, x1: Operand, x2: Operand) -> Var:
        """The magnitude of `x1` with the sign of `x2`."""
        first, second = map(_floating, self.promote(x1, x2))
        return self.where(self.signbit(second), -self.abs(first), self.abs(first))

    def isnan(self, x: Var) -> Var:
        """Whether each element is not a number."""
        return self.not_equal(x, x)

    def isinf(self, x: Var) -> Var:
        """Whether each element is an infinity."""
        return self.abs(self.widened(_floating(x))) == math.inf

    def isfinite(self, x: Var) -> Var:
        """Whether each element is neither an infinity nor NaN."""
        return self.abs(self.widened(_floating(x))) < math.inf

    def finfo(self, dtype: Any) -> Any:
        """The limits of a float dtype."""
        return importlib.import_module("ml_dtypes").finfo(self.result_type(dtype).numpy)

    def iinfo(self, dtype: Any) -> Any:
        """The limits of an integer dtype."""
        return importlib.import_module("ml_dtypes").iinfo(self.result_type(dtype).numpy)
