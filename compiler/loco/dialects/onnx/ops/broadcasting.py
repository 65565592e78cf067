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
    float64,
    int64,
    kernels,
    op,
    shapes,
)
from loco.dialects.canonical import broadcasting as canonical
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.onnx.ops.base import ONNX, OnnxOp, OnnxRule, choice
from loco.ir.interfaces import CommutativeOp, ElementwiseOp


@op(ONNX, family=True)
class Broadcasting(OnnxOp, ElementwiseOp):
    """The operands share a dtype, and broadcast to the result."""

    combines_by: ClassVar[type[canonical.Binary] | None] = None
    """The canonical op that folds the operands, if that is all there is to it."""

    def expand(self, b: Builder) -> Var:
        combine = functools.partial(b.call, self.combiner())
        return functools.reduce(combine, [b[operand] for operand in self.operands])

    def compute(self, run: Evaluation) -> Array:
        combine = functools.partial(self.combiner().kernel, run.reasoner)
        return functools.reduce(combine, [run[operand] for operand in self.operands])

    def combiner(self) -> type[canonical.Binary]:
        """The canonical op that folds the operands. It declines if there is none."""
        if self.combines_by is None:
            raise Declined(f"{type(self).__name__} is no single canonical op")
        return self.combines_by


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
    combines_by = canonical.EltwiseAdd
    neutral = 0


@op(ONNX)
class Sub(Binary):
    combines_by = canonical.EltwiseSub
    neutral = 0


@op(ONNX)
class Mul(Binary, CommutativeOp):
    combines_by = canonical.EltwiseMul
    neutral = 1


@op(ONNX)
class Div(Binary):
    combines_by = canonical.EltwiseDiv
    neutral = 1


@op(ONNX)
class Pow(Binary):
    def expand(self, b: Builder) -> Var:
        base, exponent = b[self.a], b[self.b]
        if base.tensor.dtype is exponent.tensor.dtype:
            return b.pow(base, exponent)
        if base.dtype.is_integer:
            working = int64 if exponent.dtype.is_integer else float64
        else:
            working = float64 if exponent.dtype is float64 else b.widened(base).dtype
        return b.pow(base.astype(working), exponent.astype(working)).astype(base.dtype)

    def compute(self, run: Evaluation) -> Array:
        self.check_exact(run[self.a], run[self.b])
        return kernels.power(run.reasoner, run[self.a], run[self.b])

    @staticmethod
    def check_exact(base: Array, exponent: Array) -> None:
        """Decline integer powers that onnxruntime would round or saturate."""
        if base.dtype.kind in "iu" and not kernels.is_symbolic(exponent):
            with np.errstate(all="ignore"):
                magnitudes = np.power(base.astype(float), exponent.astype(float))
            check_exact_in_doubles(magnitudes, DType.of(base.dtype))


@op(ONNX)
class And(Comparison, CommutativeOp):
    combines_by = canonical.LogicalAnd
    neutral = 1


@op(ONNX)
class Or(Comparison, CommutativeOp):
    combines_by = canonical.LogicalOr
    neutral = 0


@op(ONNX)
class Xor(Comparison, CommutativeOp):
    combines_by = canonical.NotEqual
    neutral = 0


@op(ONNX)
class Equal(Comparison, CommutativeOp):
    combines_by = canonical.Equal


@op(ONNX)
class Greater(Comparison):
    combines_by = canonical.Greater


@op(ONNX)
class GreaterOrEqual(Comparison):
    combines_by = canonical.GreaterEqual


@op(ONNX)
class Less(Comparison):
    combines_by = canonical.Less


@op(ONNX)
class LessOrEqual(Comparison):
    combines_by = canonical.LessEqual


@op(ONNX)
class Max(Variadic):
    combines_by = canonical.EltwiseMax


@op(ONNX)
class Min(Variadic):
    combines_by = canonical.EltwiseMin


@op(ONNX)
class Sum(Variadic):
    combines_by = canonical.EltwiseAdd
    neutral = 0


@op(ONNX)
class Mean(Variadic):
    def expand(self, b: Builder) -> Var:
        total = functools.reduce(b.add, [b.widened(b[x]) for x in self.inputs])
        return (total / len(self.inputs)).astype(b[self.inputs[0]].dtype)


@op(ONNX)
class BitShift(Binary):
    direction: str = ""

    def combiner(self) -> type[canonical.Binary]:
        is_left = choice(self.direction, ("LEFT", "RIGHT"), "direction") == "LEFT"
        return canonical.BitwiseLeftShift if is_left else canonical.BitwiseRightShift


@op(ONNX)
class BitwiseAnd(Binary, CommutativeOp):
    combines_by = canonical.BitwiseAnd


@op(ONNX)
class BitwiseOr(Binary, CommutativeOp):
    combines_by = canonical.BitwiseOr


@op(ONNX)
class BitwiseXor(Binary, CommutativeOp):
    combines_by = canonical.BitwiseXor


@op(ONNX)
class StringConcat(Binary):
    pass


@op(ONNX)
class GeGLU(Binary):
    approximate: str = "none"

    def expand(self, b: Builder) -> Var:
        is_tanh = choice(self.approximate, ("none", "tanh"), "approximate") == "tanh"
        gate = b.gelu(b.widened(b[self.a]), approximate=is_tanh)
        return (gate * b.widened(b[self.b])).astype(b[self.a].dtype)


@op(ONNX)
class SwiGLU(Binary):
    alpha: float = 1.0

    def expand(self, b: Builder) -> Var:
        gate = b.silu(b.widened(b[self.a]), alpha=self.alpha)
        return (gate * b.widened(b[self.b])).astype(b[self.a].dtype)


@op(ONNX)
class Mod(Binary):
    fmod: int = 0

    def combiner(self) -> type[canonical.Binary]:
        return canonical.Fmod if self.fmod else canonical.EltwiseFloorMod


@op(ONNX)
class Where(OnnxOp, ElementwiseOp):
    condition: Value
    x: Value
    y: Value

    def expand(self, b: Builder) -> Var:
        return b.call(canonical.Select, b[self.condition], b[self.x], b[self.y])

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

    def visit_Mul(self, node: Mul, context: Context) -> Results:
        span = shapes.span_of_product(context, *map(context.type_with_items, node.operands))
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
