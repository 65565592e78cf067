"""Ops that map each element of one tensor."""

import math
from typing import ClassVar

from loco import (
    Array,
    Builder,
    Context,
    Declined,
    Evaluation,
    Results,
    TensorType,
    Value,
    Var,
    bool_,
    kernels,
    op,
    shapes,
)
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.converting import converted
from loco.inference import Analysis
from loco.ir.interfaces import CastOp, ElementwiseOp, IdentityOp


@op(ONNX, family=True)
class Unary(OnnxOp):
    """The result has the type of `x`."""

    x: Value


@op(ONNX, family=True)
class Map(Unary, ElementwiseOp):
    """Applies one of the builder's functions to each element."""

    function: ClassVar[str]

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        return b.astype(getattr(b, self.function)(x), x.dtype)


@op(ONNX, family=True)
class SizeMap(Map):
    """Sizes often flow through it, so it has a kernel as well."""

    kernel: ClassVar[kernels.Elementwise]

    def compute(self, run: Evaluation) -> Array:
        return self.kernel(run.reasoner, run[self.x])


@op(ONNX, family=True)
class Predicate(Unary, ElementwiseOp):
    """The result is bool."""


@op(ONNX)
class Abs(SizeMap):
    function, kernel = "abs", kernels.absolute


@op(ONNX)
class Ceil(SizeMap):
    function, kernel = "ceil", kernels.ceil


@op(ONNX)
class Floor(SizeMap):
    function, kernel = "floor", kernels.floor


@op(ONNX)
class Neg(SizeMap):
    function, kernel = "negative", kernels.negative


@op(ONNX)
class Not(SizeMap):
    function, kernel = "logical_not", kernels.logical_not


@op(ONNX)
class Sqrt(SizeMap):
    function, kernel = "sqrt", kernels.sqrt


@op(ONNX)
class Relu(Map):
    function = "relu"


@op(ONNX)
class Sign(Map):
    function = "sign"


@op(ONNX)
class Round(Map):
    function = "round"


@op(ONNX)
class Reciprocal(Map):
    function = "reciprocal"


@op(ONNX)
class Acos(Map):
    function = "acos"


@op(ONNX)
class Acosh(Map):
    function = "acosh"


@op(ONNX)
class Asin(Map):
    function = "asin"


@op(ONNX)
class Asinh(Map):
    function = "asinh"


@op(ONNX)
class Atan(Map):
    function = "atan"


@op(ONNX)
class Atanh(Map):
    function = "atanh"


@op(ONNX)
class Cos(Map):
    function = "cos"


@op(ONNX)
class Cosh(Map):
    function = "cosh"


@op(ONNX)
class Erf(Map):
    function = "erf"


@op(ONNX)
class Exp(Map):
    function = "exp"


@op(ONNX)
class Expm1(Map):
    function = "expm1"


@op(ONNX)
class Log(Map):
    function = "log"


@op(ONNX)
class Log1p(Map):
    function = "log1p"


@op(ONNX)
class Sigmoid(Map):
    function = "sigmoid"


@op(ONNX)
class Sin(Map):
    function = "sin"


@op(ONNX)
class Sinh(Map):
    function = "sinh"


@op(ONNX)
class Tan(Map):
    function = "tan"


@op(ONNX)
class Tanh(Map):
    function = "tanh"


@op(ONNX)
class BitwiseNot(Map):
    function = "bitwise_invert"


@op(ONNX)
class IsInf(Predicate):
    detect_negative: int = 1
    detect_positive: int = 1

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        if self.detect_negative and self.detect_positive:
            return b.isinf(x)
        if self.detect_negative or self.detect_positive:
            return b.widened(x) == (math.inf if self.detect_positive else -math.inf)
        return b.zeros_like(x, dtype=bool_)


@op(ONNX)
class IsNaN(Predicate):
    def expand(self, b: Builder) -> Var:
        return b.isnan(b.widened(b[self.x]))


@op(ONNX)
class RegexFullMatch(Predicate):
    passes_through = "pattern"


@op(ONNX)
class Identity(OnnxOp, IdentityOp):
    x: Value

    def compute(self, run: Evaluation) -> Array:
        return run[self.x]

    def expand(self, b: Builder) -> Var:
        return b[self.x]


@op(ONNX, family=True)
class Conversion(OnnxOp, CastOp):
    x: Value

    def compute(self, run: Evaluation) -> Array:
        for dtype in (run.tensor(self.x).dtype, run.dtype()):
            # Strings and narrow types have rules of their own for parsing and saturating.
            if dtype is None or (dtype.bits or 0) < (16 if dtype.is_float else 8):
                raise Declined(f"no kernel casts {dtype}")
        return kernels.cast(run.reasoner, run[self.x], run.dtype())

    def is_plain(self, analysis: Analysis) -> bool:
        """A cast to a narrow float saturates infinities, even from the same dtype."""
        dtype = analysis.tensor(self).dtype
        return dtype is not None and not (dtype.is_float and (dtype.bits or 0) < 16)


@op(ONNX)
class Cast(Conversion, ElementwiseOp):
    to: int
    saturate: int = 1
    round_mode: str = "up"

    def expand(self, b: Builder) -> Var:
        return converted(b, b[self.x], from_onnx(self.to), bool(self.saturate), self.round_mode)


@op(ONNX)
class CastLike(Conversion):
    target: Value
    saturate: int = 1
    round_mode: str = "up"

    def expand(self, b: Builder) -> Var:
        return converted(b, b[self.x], b[self.target].dtype, bool(self.saturate), self.round_mode)


@op(ONNX)
class BitCast(OnnxOp, ElementwiseOp):
    x: Value
    to: int

    def expand(self, b: Builder) -> Var:
        return b.bitcast(b[self.x], from_onnx(self.to))


class UnaryRules(OnnxRule):
    def visit_Unary(self, node: Unary, context: Context) -> Results:
        return context.tensor(node.x)

    def visit_Predicate(self, node: Predicate, context: Context) -> Results:
        return context.tensor(node.x).with_dtype(bool_)

    def visit_Identity(self, node: Identity, context: Context) -> Results:
        return context.type_with_items(node.x)

    def visit_Cast(self, node: Cast, context: Context) -> Results:
        dtype = from_onnx(node.to)
        span = (
            shapes.span_of(context.type_with_items(node.x))
            if dtype.name in ("int32", "int64")
            else None
        )
        return TensorType(dtype, context.tensor(node.x).known_dims, span=span)

    def visit_CastLike(self, node: CastLike, context: Context) -> Results:
        return context.tensor(node.x).with_dtype(context.dtype(node.target))
