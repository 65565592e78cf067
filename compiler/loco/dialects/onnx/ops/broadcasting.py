"""Ops that combine the elements of several tensors."""

import functools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from loco import (
    Array,
    Context,
    Declined,
    Dim,
    DType,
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
from loco.dialects.onnx.ops.base import ONNX, OnnxOp, OnnxRule
from loco.symbolic import Expr


@op(ONNX, family=True)
class Broadcasting(OnnxOp):
    """The operands share a dtype, and broadcast to the result."""

    kernel: ClassVar[kernels.Elementwise | None] = None

    def compute(self, run: Evaluation) -> Array:
        if self.kernel is None:
            raise Declined(f"{type(self).__name__} has no kernel")
        arrays = [run[operand] for operand in self.operands]
        return functools.reduce(functools.partial(self.kernel, run.reasoner), arrays)


@op(ONNX, family=True)
class Binary(Broadcasting):
    a: Value
    b: Value


@op(ONNX, family=True)
class Comparison(Binary):
    """The result is bool."""


@op(ONNX, family=True)
class Variadic(Broadcasting):
    inputs: Sequence[Value]


@op(ONNX)
class Add(Binary):
    kernel = kernels.add


@op(ONNX)
class Sub(Binary):
    kernel = kernels.subtract


@op(ONNX)
class Mul(Binary):
    kernel = kernels.multiply


@op(ONNX)
class Div(Binary):
    kernel = kernels.divide


@op(ONNX)
class Pow(Binary):
    kernel = kernels.power

    def compute(self, run: Evaluation) -> Array:
        base, exponent = run[self.a], run[self.b]
        if run.dtype().is_integer and not any(map(kernels.is_symbolic, (base, exponent))):
            check_exact_in_doubles(
                np.power(base.astype(float), exponent.astype(float)), run.dtype()
            )
        return kernels.power(run.reasoner, base, exponent)


@op(ONNX)
class And(Comparison):
    kernel = kernels.logical_and


@op(ONNX)
class Or(Comparison):
    kernel = kernels.logical_or


@op(ONNX)
class Xor(Comparison):
    kernel = kernels.logical_xor


@op(ONNX)
class Equal(Comparison):
    kernel = kernels.equal


@op(ONNX)
class Greater(Comparison):
    kernel = kernels.greater


@op(ONNX)
class GreaterOrEqual(Comparison):
    kernel = kernels.greater_equal


@op(ONNX)
class Less(Comparison):
    kernel = kernels.less


@op(ONNX)
class LessOrEqual(Comparison):
    kernel = kernels.less_equal


@op(ONNX)
class Max(Variadic):
    kernel = kernels.maximum


@op(ONNX)
class Min(Variadic):
    kernel = kernels.minimum


@op(ONNX)
class Sum(Variadic):
    kernel = kernels.add


@op(ONNX)
class Mean(Variadic):
    pass


@op(ONNX)
class BitShift(Binary):
    passes_through = "direction"


@op(ONNX)
class BitwiseAnd(Binary):
    pass


@op(ONNX)
class BitwiseOr(Binary):
    pass


@op(ONNX)
class BitwiseXor(Binary):
    pass


@op(ONNX)
class StringConcat(Binary):
    pass


@op(ONNX)
class GeGLU(Binary):
    passes_through = "approximate"


@op(ONNX)
class SwiGLU(Binary):
    passes_through = "alpha"


@op(ONNX)
class Mod(Binary):
    fmod: int = 0

    def compute(self, run: Evaluation) -> Array:
        kernel = kernels.truncating_mod if self.fmod else kernels.floor_mod
        return kernel(run.reasoner, run[self.a], run[self.b])


@op(ONNX)
class Where(OnnxOp):
    condition: Value
    x: Value
    y: Value

    def compute(self, run: Evaluation) -> Array:
        return kernels.select(run[self.condition], run[self.x], run[self.y])


def check_exact_in_doubles(magnitudes: Array, dtype: DType) -> None:
    """Decline integers that onnxruntime would round or saturate, as it works in doubles."""
    if not (np.abs(magnitudes) <= min(dtype.limits[1], 2**53 - 1)).all():
        raise Declined("runtimes differ on integers this large")


def broadcast_dims(context: Context, operands: Sequence[Value]) -> shapes.Dims | None:
    """The shape to which the operands broadcast, if all their ranks are known."""
    known = [dims for x in operands if (dims := context.tensor(x).known_dims) is not None]
    return shapes.broadcast(context, *known) if len(known) == len(operands) else None


def _shifted_span(
    context: Context, operand: Value, offset: Value, sign: int
) -> tuple[Dim, Dim] | None:
    span = context.span(operand)
    if span is None or set(context.tensor(offset).known_dims or ()) - {1}:
        return None
    [amount] = context.items(offset) if context.tensor(offset).static_dims is not None else [None]
    if not isinstance(amount, int | Expr):
        return None
    return span[0] + sign * amount, span[1] + sign * amount


class BroadcastingRules(OnnxRule):
    def visit_Broadcasting(self, node: Broadcasting, context: Context) -> TensorType:
        if not node.operands:
            raise ShapeError("there must be at least one input")
        return TensorType(context.dtype(*node.operands), broadcast_dims(context, node.operands))

    def visit_Comparison(self, node: Comparison, context: Context) -> Results:
        return self.visit_Broadcasting(node, context).with_dtype(bool_)

    def visit_Add(self, node: Add, context: Context) -> Results:
        span = _shifted_span(context, node.a, node.b, 1) or _shifted_span(
            context, node.b, node.a, 1
        )
        result = self.visit_Broadcasting(node, context)
        return result if span is None else result.with_items(None, span)

    def visit_Sub(self, node: Sub, context: Context) -> Results:
        span = _shifted_span(context, node.a, node.b, -1)
        return self.visit_Broadcasting(node, context).with_items(None, span)

    def visit_Pow(self, node: Pow, context: Context) -> Results:
        return TensorType(context.dtype(node.a), broadcast_dims(context, node.operands))

    def visit_Where(self, node: Where, context: Context) -> Results:
        if context.dtype(node.condition) not in (None, bool_):
            raise ShapeError(f"the condition must be bool, not {context.dtype(node.condition)}")
        return TensorType(context.dtype(node.x, node.y), broadcast_dims(context, node.operands))
