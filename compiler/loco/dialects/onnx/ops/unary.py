"""Ops that map each element of one tensor."""

from typing import ClassVar

import numpy as np

from loco import (
    Array,
    Context,
    Declined,
    Evaluation,
    Results,
    ShapeError,
    TensorType,
    Value,
    bool_,
    kernels,
    op,
    shapes,
)
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.broadcasting import broadcast_dims
from loco.inference import Analysis
from loco.ir.interfaces import CastOp, IdentityOp


@op(ONNX, family=True)
class Unary(OnnxOp):
    """The result has the type of `x`."""

    kernel: ClassVar[kernels.Elementwise | None] = None
    x: Value

    def compute(self, run: Evaluation) -> Array:
        if self.kernel is None:
            raise Declined(f"{type(self).__name__} has no kernel")
        return self.kernel(run.reasoner, run[self.x])


@op(ONNX, family=True)
class Predicate(Unary):
    """The result is bool."""


@op(ONNX)
class Abs(Unary):
    kernel = kernels.absolute


@op(ONNX)
class Ceil(Unary):
    kernel = kernels.ceil


@op(ONNX)
class Floor(Unary):
    kernel = kernels.floor


@op(ONNX)
class Neg(Unary):
    kernel = kernels.negative


@op(ONNX)
class Not(Unary):
    kernel = kernels.logical_not


@op(ONNX)
class Relu(Unary):
    kernel = kernels.relu


@op(ONNX)
class Sign(Unary):
    kernel = kernels.sign


@op(ONNX)
class Round(Unary):
    kernel = kernels.Elementwise(np.rint)


@op(ONNX)
class Sqrt(Unary):
    kernel = kernels.sqrt


@op(ONNX)
class Reciprocal(Unary):
    kernel = kernels.Elementwise(np.reciprocal)


@op(ONNX)
class Acos(Unary):
    pass


@op(ONNX)
class Acosh(Unary):
    pass


@op(ONNX)
class Asin(Unary):
    pass


@op(ONNX)
class Asinh(Unary):
    pass


@op(ONNX)
class Atan(Unary):
    pass


@op(ONNX)
class Atanh(Unary):
    pass


@op(ONNX)
class BitwiseNot(Unary):
    pass


@op(ONNX)
class Celu(Unary):
    passes_through = "alpha"


@op(ONNX)
class Cos(Unary):
    pass


@op(ONNX)
class Cosh(Unary):
    pass


@op(ONNX)
class Elu(Unary):
    passes_through = "alpha"


@op(ONNX)
class Erf(Unary):
    pass


@op(ONNX)
class Exp(Unary):
    pass


@op(ONNX)
class Expm1(Unary):
    pass


@op(ONNX)
class HardSigmoid(Unary):
    passes_through = "alpha beta"


@op(ONNX)
class HardSwish(Unary):
    pass


@op(ONNX)
class LeakyRelu(Unary):
    passes_through = "alpha"


@op(ONNX)
class Log(Unary):
    pass


@op(ONNX)
class Log1p(Unary):
    pass


@op(ONNX)
class Mish(Unary):
    pass


@op(ONNX)
class Selu(Unary):
    passes_through = "alpha gamma"


@op(ONNX)
class Shrink(Unary):
    passes_through = "bias lambd"


@op(ONNX)
class Sigmoid(Unary):
    pass


@op(ONNX)
class Sin(Unary):
    pass


@op(ONNX)
class Sinh(Unary):
    pass


@op(ONNX)
class Softplus(Unary):
    pass


@op(ONNX)
class Softsign(Unary):
    pass


@op(ONNX)
class Swish(Unary):
    passes_through = "alpha"


@op(ONNX)
class Tan(Unary):
    pass


@op(ONNX)
class Tanh(Unary):
    pass


@op(ONNX)
class ThresholdedRelu(Unary):
    passes_through = "alpha"


@op(ONNX)
class Gelu(Unary):
    passes_through = "approximate"


@op(ONNX)
class IsInf(Predicate):
    passes_through = "detect_negative detect_positive"


@op(ONNX)
class IsNaN(Predicate):
    pass


@op(ONNX)
class RegexFullMatch(Predicate):
    passes_through = "pattern"


@op(ONNX)
class Identity(OnnxOp, IdentityOp):
    x: Value

    def compute(self, run: Evaluation) -> Array:
        return run[self.x]


def _holds(array: Array, test: np.ufunc) -> bool:
    """Whether a known float in the array passes the test."""
    if array.dtype.kind == "O":
        array = np.array([item for item in array.flat if isinstance(item, float)])
    return bool(test(array).any())


@op(ONNX)
class Clip(OnnxOp):
    x: Value
    min: Value | None = None
    max: Value | None = None
    min_attribute: float | None = None
    max_attribute: float | None = None

    def compute(self, run: Evaluation) -> Array:
        if self.min_attribute is not None or self.max_attribute is not None:
            raise Declined("the limits are attributes")
        result = run[self.x]
        limits = [run[limit] for limit in (self.min, self.max) if limit is not None]
        if any(_holds(limit, np.isnan) for limit in limits):
            raise Declined("runtimes differ on a limit that is not a number")
        if len(limits) < 2 and _holds(result, np.isinf):
            raise Declined("a missing limit is the largest finite number, or none at all")
        for limit, kernel in ((self.min, kernels.maximum), (self.max, kernels.minimum)):
            if limit is not None:
                result = kernel(run.reasoner, result, run[limit].reshape(()))
        return result


@op(ONNX, family=True)
class Conversion(OnnxOp, CastOp):
    passes_through = "saturate round_mode"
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
class Cast(Conversion):
    to: int


@op(ONNX)
class CastLike(Conversion):
    target: Value


@op(ONNX)
class BitCast(OnnxOp):
    x: Value
    to: int


@op(ONNX)
class Dropout(OnnxNode, IdentityOp):
    passes_through = "ratio seed"
    is_random = True
    x: Value
    ratio: Value | None = None
    training_mode: Value | None = None
    opset: int = 22

    def is_plain(self, analysis: Analysis) -> bool:
        return self.training_mode is None or not analysis.constant(self.training_mode).any()


@op(ONNX)
class PRelu(OnnxOp):
    x: Value
    slope: Value


class UnaryRules(OnnxRule):
    def visit_Unary(self, node: Unary, context: Context) -> Results:
        return context.tensor(node.x)

    def visit_Predicate(self, node: Predicate, context: Context) -> Results:
        return context.tensor(node.x).with_dtype(bool_)

    def visit_Identity(self, node: Identity, context: Context) -> Results:
        return context.type_with_items(node.x)

    def visit_Clip(self, node: Clip, context: Context) -> Results:
        for limit in filter(None, (node.min, node.max)):
            for dim in context.tensor(limit).known_dims or ():
                context.unify(dim, 1, "a limit must be a scalar, but the sizes")
        return context.tensor(node.x).with_dtype(context.dtype(node.x, node.min, node.max))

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

    def visit_BitCast(self, node: BitCast, context: Context) -> Results:
        x, dtype = context.tensor(node.x), from_onnx(node.to)
        if x.dtype and x.dtype.bits != dtype.bits:
            raise ShapeError(f"{x.dtype} and {dtype} have different widths")
        return x.with_dtype(dtype)

    def visit_Dropout(self, node: Dropout, context: Context) -> Results:
        x = context.tensor(node.x)
        return x, x.with_dtype(bool_) if node.opset >= 10 else x

    def visit_PRelu(self, node: PRelu, context: Context) -> Results:
        # The spec lets only the slope grow, and onnxruntime broadcasts both ways.
        return TensorType(context.dtype(node.x, node.slope), broadcast_dims(context, node.operands))
