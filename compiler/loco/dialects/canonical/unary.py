"""Ops that map each element on its own."""

from typing import ClassVar

from loco import kernels, shapes
from loco.dialects.canonical.base import (
    BOOL,
    CANONICAL,
    FLOAT,
    NUMBER,
    REAL,
    FamilyRule,
    Kinds,
    dtype_of,
    unblocked,
)
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.ir.interfaces import CastOp, ElementwiseOp
from loco.types import Array, DType


@op(CANONICAL, family=True)
class Unary(Op, ElementwiseOp):
    """Maps each element, and keeps the dtype, domain and layout."""

    kernel: ClassVar[kernels.Elementwise]
    kinds: ClassVar[Kinds] = FLOAT
    """The kinds of dtype that it takes."""
    keeps_zero: ClassVar[bool] = False
    """Whether 0 maps to 0, so that the padding of a blocked layout stays as it must be."""

    input: Value

    def compute(self, run: Evaluation) -> Array:
        return self.kernel(run.reasoner, run[self.input])


@op(CANONICAL)
class ReLU(Unary):
    """`max(x, 0)`."""

    kernel = kernels.relu
    kinds = REAL
    keeps_zero = True


@op(CANONICAL)
class ReLU6(Unary):
    """`min(max(x, 0), 6)`."""

    kernel = kernels.relu6
    kinds = REAL
    keeps_zero = True


@op(CANONICAL)
class Tanh(Unary):
    """The hyperbolic tangent."""

    kernel = kernels.tanh
    keeps_zero = True


@op(CANONICAL)
class Sigmoid(Unary):
    """`1 / (1 + exp(-x))`."""

    kernel = kernels.sigmoid


@op(CANONICAL)
class EltwiseSqrt(Unary):
    """The square root."""

    kernel = kernels.sqrt
    keeps_zero = True


@op(CANONICAL)
class EltwiseRsqrt(Unary):
    """`1 / sqrt(x)`."""

    kernel = kernels.rsqrt


@op(CANONICAL)
class EltwiseExp(Unary):
    """`e ** x`."""

    kernel = kernels.exp


@op(CANONICAL)
class EltwiseLog(Unary):
    """The natural logarithm."""

    kernel = kernels.log


@op(CANONICAL)
class EltwiseErf(Unary):
    """The error function."""

    kernel = kernels.erf
    keeps_zero = True


@op(CANONICAL)
class EltwiseSin(Unary):
    """The sine."""

    kernel = kernels.sin
    keeps_zero = True


@op(CANONICAL)
class EltwiseCos(Unary):
    """The cosine."""

    kernel = kernels.cos


@op(CANONICAL)
class EltwiseNeg(Unary):
    """`-x`."""

    kernel = kernels.negative
    kinds = NUMBER
    keeps_zero = True


@op(CANONICAL)
class EltwiseAbs(Unary):
    """The absolute value."""

    kernel = kernels.absolute
    kinds = REAL
    keeps_zero = True


@op(CANONICAL)
class EltwiseFloor(Unary):
    """Rounds down."""

    kernel = kernels.floor
    keeps_zero = True


@op(CANONICAL)
class EltwiseCeil(Unary):
    """Rounds up."""

    kernel = kernels.ceil
    keeps_zero = True


@op(CANONICAL)
class Sign(Unary):
    """-1, 0 or 1."""

    kernel = kernels.sign
    kinds = REAL
    keeps_zero = True


@op(CANONICAL)
class Round(Unary):
    """Rounds to the nearest integer, and halves to the even one."""

    kernel = kernels.round_half_even
    keeps_zero = True


@op(CANONICAL)
class Expm1(Unary):
    """`exp(x) - 1`, exact near 0."""

    kernel = kernels.expm1
    keeps_zero = True


@op(CANONICAL)
class Log1p(Unary):
    """`log(1 + x)`, exact near 0."""

    kernel = kernels.log1p
    keeps_zero = True


@op(CANONICAL)
class Tan(Unary):
    """The tangent."""

    kernel = kernels.tan
    keeps_zero = True


@op(CANONICAL)
class Asin(Unary):
    """The inverse sine."""

    kernel = kernels.asin
    keeps_zero = True


@op(CANONICAL)
class Acos(Unary):
    """The inverse cosine."""

    kernel = kernels.acos


@op(CANONICAL)
class Atan(Unary):
    """The inverse tangent."""

    kernel = kernels.atan
    keeps_zero = True


@op(CANONICAL)
class Sinh(Unary):
    """The hyperbolic sine."""

    kernel = kernels.sinh
    keeps_zero = True


@op(CANONICAL)
class Cosh(Unary):
    """The hyperbolic cosine."""

    kernel = kernels.cosh


@op(CANONICAL)
class Asinh(Unary):
    """The inverse hyperbolic sine."""

    kernel = kernels.asinh
    keeps_zero = True


@op(CANONICAL)
class Acosh(Unary):
    """The inverse hyperbolic cosine."""

    kernel = kernels.acosh


@op(CANONICAL)
class Atanh(Unary):
    """The inverse hyperbolic tangent."""

    kernel = kernels.atanh
    keeps_zero = True


@op(CANONICAL)
class LogicalNot(Unary):
    """`not x`."""

    kernel = kernels.logical_not
    kinds = BOOL


@op(CANONICAL)
class Cast(Op, CastOp, ElementwiseOp):
    """Converts between bool and real dtypes as C does: floats truncate and integers wrap.

    A float that an integer dtype cannot hold is an error or, unless `checked`, gives any number.
    """

    input: Value
    dtype: DType
    checked: bool = True

    def compute(self, run: Evaluation) -> Array:
        array = run[self.input]
        if not self.checked and array.dtype.kind == "f":
            return array.astype(self.dtype.numpy)
        return kernels.cast(run.reasoner, array, self.dtype)


@op(CANONICAL)
class Bitcast(Op, ElementwiseOp):
    """The same bits, read as another dtype of the same width."""

    input: Value
    dtype: DType

    def compute(self, run: Evaluation) -> Array:
        return kernels.concrete(run[self.input]).view(self.dtype.numpy)


class UnaryRules(FamilyRule):
    def visit_Unary(self, node: Unary, context: Context) -> Results:
        dtype_of(context, node.kinds, node.input)
        return context.tensor(node.input) if node.keeps_zero else unblocked(context, node.input)

    def visit_Cast(self, node: Cast, context: Context) -> Results:
        dtype_of(context, (*BOOL, *REAL), node.input)
        if node.dtype.kind not in (*BOOL, *NUMBER):
            raise ShapeError(f"there is no cast to {node.dtype}")
        result = unblocked(context, node.input).with_dtype(node.dtype)  # blocks follow the dtype
        is_index = node.dtype.name in ("int32", "int64")
        span = shapes.span_of(context.type_with_items(node.input)) if is_index else None
        return result.with_items(None, span)

    def visit_Bitcast(self, node: Bitcast, context: Context) -> Results:
        source = unblocked(context, node.input)
        if source.dtype and (source.dtype.bits != node.dtype.bits or node.dtype.bits is None):
            raise ShapeError(f"{source.dtype} and {node.dtype} differ in width")
        return source.with_dtype(node.dtype)
