"""Ops that combine the elements of several tensors."""

import functools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from loco import (
    Array,
    Context,
    Declined,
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
from loco.ir.interfaces import CommutativeOp, ElementwiseOp


@op(ONNX, family=True)
class Broadcasting(OnnxOp, ElementwiseOp):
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
class Variadic(Broadcasting, CommutativeOp):
    inputs: Sequence[Value]


@op(ONNX)
class Add(Binary, CommutativeOp):
    kernel = kernels.add
    neutral = 0


@op(ONNX)
class Sub(Binary):
    kernel = kernels.subtract
    neutral = 0


@op(ONNX)
class Mul(Binary, CommutativeOp):
    kernel = kernels.multiply
    neutral = 1


@op(ONNX)
class Div(Binary):
    kernel = kernels.divide
    neutral = 1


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
class And(Comparison, CommutativeOp):
    kernel = kernels.logical_and


@op(ONNX)
class Or(Comparison, CommutativeOp):
    kernel = kernels.logical_or


@op(ONNX)
class Xor(Comparison, CommutativeOp):
    kernel = kernels.logical_xor


@op(ONNX)
class Equal(Comparison, CommutativeOp):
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
    neutral = 0


@op(ONNX)
class Mean(Variadic):
    pass


@op(ONNX)
class BitShift(Binary):
    passes_through = "direction"


@op(ONNX)
class BitwiseAnd(Binary, CommutativeOp):
    pass


@op(ONNX)
class BitwiseOr(Binary, CommutativeOp):
    pass


@op(ONNX)
class BitwiseXor(Binary, CommutativeOp):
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
class Where(OnnxOp, ElementwiseOp):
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


class BroadcastingRules(OnnxRule):
    def visit_Broadcasting(self, node: Broadcasting, context: Context) -> TensorType:
        if not node.operands:
            raise ShapeError("there must be at least one input")
        return TensorType(context.dtype(*node.operands), broadcast_dims(context, node.operands))

    def visit_Comparison(self, node: Comparison, context: Context) -> Results:
        return self.visit_Broadcasting(node, context).with_dtype(bool_)

    def visit_Add(self, node: Add, context: Context) -> Results:
        span = shapes.span_of_sum(*map(context.type_with_items, node.operands))
        return self.visit_Broadcasting(node, context).with_items(None, span)

    def visit_Sub(self, node: Sub, context: Context) -> Results:
        span = shapes.span_of_difference(*map(context.type_with_items, node.operands))
        return self.visit_Broadcasting(node, context).with_items(None, span)

    def visit_Pow(self, node: Pow, context: Context) -> Results:
        return TensorType(context.dtype(node.a), broadcast_dims(context, node.operands))

    def visit_Where(self, node: Where, context: Context) -> Results:
        if context.dtype(node.condition) not in (None, bool_):
            raise ShapeError(f"the condition must be bool, not {context.dtype(node.condition)}")
        return TensorType(context.dtype(node.x, node.y), broadcast_dims(context, node.operands))
