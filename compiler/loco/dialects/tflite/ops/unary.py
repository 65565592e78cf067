"""Ops that keep the shape of their operand."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

import loco
from loco import Array, Builder, Context, Declined, DType, Evaluation, Results, Value, Var, op
from loco.dialects.tflite.ops.base import TFLITE, Activation, Unary, axis_in, reinterpreted, result
from loco.ir.interfaces import CastOp, ElementwiseOp


@op(TFLITE, family=True)
class Pointwise(Unary, ElementwiseOp):
    """A function of one real number."""

    function: ClassVar[Callable[[Builder, Var], Var]]

    def expand(self, b: Builder) -> Var:
        return self.finish(b, type(self).function(b, self.real(b, self.x)))


@op(TFLITE, family=True)
class Converting(Unary):
    """An op for which the model chooses the result's dtype."""

    dtype: DType | None = None


@op(TFLITE)
class Abs(Pointwise):
    function = Builder.abs


@op(TFLITE)
class Ceil(Pointwise):
    function = Builder.ceil


@op(TFLITE)
class Floor(Pointwise):
    function = Builder.floor


@op(TFLITE)
class LogicalNot(Pointwise):
    function = Builder.logical_not


@op(TFLITE)
class Neg(Pointwise):
    function = Builder.negative


@op(TFLITE)
class Relu(Pointwise):
    function = Builder.relu


@op(TFLITE)
class Sign(Pointwise):
    function = Builder.sign


@op(TFLITE)
class Cos(Pointwise):
    function = Builder.cos


@op(TFLITE)
class Densify(Unary):
    def expand(self, b: Builder) -> Var:
        return b[self.x]


@op(TFLITE)
class Elu(Pointwise):
    function = Builder.elu


@op(TFLITE)
class Exp(Pointwise):
    function = Builder.exp


@op(TFLITE)
class HardSwish(Pointwise):
    function = Builder.hard_swish


@op(TFLITE)
class Log(Pointwise):
    function = Builder.log


@op(TFLITE)
class Logistic(Pointwise):
    function = Builder.sigmoid


@op(TFLITE)
class LogSoftmax(Unary):
    def expand(self, b: Builder) -> Var:
        return self.finish(b, b.log_softmax(self.real(b, self.x)))


@op(TFLITE)
class Relu0To1(Unary, ElementwiseOp):
    def expand(self, b: Builder) -> Var:
        return self.finish(b, b.clip(self.real(b, self.x), 0, 1))


@op(TFLITE)
class Relu6(Unary, ElementwiseOp):
    def expand(self, b: Builder) -> Var:
        return self.finish(b, b.clip(self.real(b, self.x), 0, 6))


@op(TFLITE)
class ReluN1To1(Unary, ElementwiseOp):
    def expand(self, b: Builder) -> Var:
        return self.finish(b, b.clip(self.real(b, self.x), -1, 1))


@op(TFLITE)
class Round(Pointwise):
    function = Builder.round


@op(TFLITE)
class Rsqrt(Pointwise):
    function = Builder.rsqrt


@op(TFLITE)
class Sin(Pointwise):
    function = Builder.sin


@op(TFLITE)
class Sqrt(Pointwise):
    function = Builder.sqrt


@op(TFLITE)
class Tanh(Pointwise):
    function = Builder.tanh


@op(TFLITE)
class ComplexAbs(Converting, ElementwiseOp):
    def expand(self, b: Builder) -> Var:
        return b.hypot(*_parts(b, self.x))


@op(TFLITE)
class Dequantize(Converting):
    reads_exactly = True

    def expand(self, b: Builder) -> Var:
        x = self.real(b, self.x)
        if not x.dtype.is_float:
            raise Declined(f"the {x.dtype} operand has no scale")
        if self.dtype is loco.float16:
            raise Declined("LiteRT's kernel and its delegate give different dtypes")
        return x.astype(loco.float32)


@op(TFLITE)
class Imag(Converting, ElementwiseOp):
    def expand(self, b: Builder) -> Var:
        return _parts(b, self.x)[1]


@op(TFLITE)
class Quantize(Converting):
    def expand(self, b: Builder) -> Var:
        x, scaling = b[self.x], self.scaling(self.x)
        return self.finish(b, scaling.dequantize(b, x) if scaling and x.dtype.is_integer else x)


@op(TFLITE)
class Real(Converting, ElementwiseOp):
    def expand(self, b: Builder) -> Var:
        return _parts(b, self.x)[0]


@op(TFLITE)
class Cast(Converting, CastOp, ElementwiseOp):
    reads_exactly = True

    def expand(self, b: Builder) -> Var:
        x, dtype = b[self.x], self.result_dtype(b)
        if x.dtype.kind == "complex" and dtype.kind != "complex":
            x = _parts(b, self.x)[0]
        return b.astype(x, dtype, checked=False)


@op(TFLITE)
class Softmax(Converting):
    beta: float = 1.0

    def expand(self, b: Builder) -> Var:
        x = self.real(b, self.x)
        return self.finish(b, b.softmax(x if self.beta == 1 else x * self.beta))


@op(TFLITE)
class Square(Pointwise):
    function = Builder.square


@op(TFLITE)
class ZerosLike(Unary):
    def compute(self, run: Evaluation) -> Array:
        return np.zeros(run.shape(), run.dtype().numpy)  # whatever is known of `x`

    def expand(self, b: Builder) -> Var:
        return b.zeros_like(b[self.x])


@op(TFLITE)
class Bucketize(Unary, ElementwiseOp):
    dtype: ClassVar[DType] = loco.int32
    boundaries: tuple[float, ...] = ()

    def expand(self, b: Builder) -> Var:
        is_below = b[self.x][..., None] < np.array(self.boundaries, np.float32)
        return b.sum(~is_below, axis=-1, dtype=self.dtype)


@op(TFLITE)
class Cumsum(Unary):
    axis: Value
    exclusive: bool = False
    reverse: bool = False
    stored_dtype: DType | None = None

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        axis = axis_in(b.reasoner, self.axis, x.ndim)
        x = b.flip(x, axis=axis) if self.reverse else x
        sums = b.cumulative_sum(
            x, axis=axis, dtype=self.result_dtype(b), include_initial=self.exclusive
        )
        sums = b.slice_along(sums, axis, None, -1) if self.exclusive else sums
        return b.flip(sums, axis=axis) if self.reverse else sums


@op(TFLITE)
class FakeQuant(Unary, ElementwiseOp):
    min: float = 0.0
    max: float = 0.0
    num_bits: int = 8
    narrow_range: bool = False

    def expand(self, b: Builder) -> Var:
        least, greatest = int(self.narrow_range), 2**self.num_bits - 1
        if self.max <= self.min or greatest <= least:
            raise Declined("the range has no steps")
        step = (np.float32(self.max) - np.float32(self.min)) / np.float32(greatest - least)
        # The range moves so that zero is one of its steps.
        zero = np.floor(np.clip(least - np.float32(self.min) / step, least, greatest) + 0.5)
        low, high = (least - zero) * step, (greatest - zero) * step
        steps = b.floor((b.clip(b[self.x], low, high) - low) * (1 / step) + 0.5)
        return b.add(steps * step, low)


@op(TFLITE)
class Gelu(Unary, ElementwiseOp):
    approximate: bool = False

    def expand(self, b: Builder) -> Var:
        return self.finish(b, b.gelu(self.real(b, self.x), approximate=self.approximate))


@op(TFLITE)
class L2Normalization(Unary):
    fused_activation_function: Activation = Activation.NONE

    def expand(self, b: Builder) -> Var:
        x = self.real(b, self.x)
        return self.finish(b, x / b.maximum(b.sqrt(b.sum(x * x, axis=-1, keepdims=True)), 1e-6))


@op(TFLITE)
class LeakyRelu(Unary, ElementwiseOp):
    alpha: float = 0.0

    def expand(self, b: Builder) -> Var:
        return self.finish(b, b.leaky_relu(self.real(b, self.x), self.alpha))


@op(TFLITE)
class LocalResponseNormalization(Unary):
    radius: int = 0
    bias: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0

    def expand(self, b: Builder) -> Var:
        size = 2 * self.radius + 1  # `alpha` weighs the sum of the squares, not their mean
        return b.local_response_norm(
            b[self.x], size, alpha=self.alpha * size, beta=self.beta, bias=self.bias, axis=-1
        )


class UnaryRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Unary(self, node: Unary, context: Context) -> Results:
        return result(node, context, context.dims(node.x))

    def visit_Dequantize(self, node: Dequantize, context: Context) -> Results:
        # The built-in kernel always gives float32. The default delegate honours a stored float16.
        dtype = None if node.dtype is loco.float16 else loco.float32
        return loco.TensorType(dtype, context.tensor(node.x).known_dims)


def _parts(b: Builder, operand: Value) -> tuple[Var, ...]:
    """The real and the imaginary part."""
    if b[operand].dtype is not loco.complex64:
        raise Declined(f"only complex64 is taken apart, not {b[operand].dtype}")
    return b.unstack(reinterpreted(b, b[operand], loco.float32), axis=-1)
