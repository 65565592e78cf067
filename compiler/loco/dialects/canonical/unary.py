"""Ops that map each element on its own."""

from typing import ClassVar

from loco import kernels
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
from loco.types import Array, DType


@op(CANONICAL, family=True)
class Unary(Op):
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
class LogicalNot(Unary):
    """`not x`."""

    kernel = kernels.logical_not
    kinds = BOOL


@op(CANONICAL)
class Cast(Op):
    """Converts between bool and real dtypes as C does: floats truncate and integers wrap."""

    input: Value
    dtype: DType

    def compute(self, run: Evaluation) -> Array:
        return kernels.cast(run.reasoner, run[self.input], self.dtype)


class UnaryRules(FamilyRule):
    def visit_Unary(self, node: Unary, context: Context) -> Results:
        dtype_of(context, node.kinds, node.input)
        return context.tensor(node.input) if node.keeps_zero else unblocked(context, node.input)

    def visit_Cast(self, node: Cast, context: Context) -> Results:
        dtype_of(context, (*BOOL, *REAL), node.input)
        if node.dtype.kind not in (*BOOL, *NUMBER):
            raise ShapeError(f"there is no cast to {node.dtype}")
        return unblocked(context, node.input).with_dtype(node.dtype)  # block sizes follow the dtype
