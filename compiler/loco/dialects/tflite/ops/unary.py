"""Ops that keep the shape of their operand."""

from typing import ClassVar

import numpy as np

import loco
from loco import Array, Context, DType, Evaluation, Results, Value, kernels, op
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Activation,
    Unary,
    result,
    unscaled,
)


@op(TFLITE, family=True)
class Pointwise(Unary):
    """A function of one element, which inference follows through sizes."""

    kernel: ClassVar[kernels.Elementwise]

    def compute_plain(self, run: Evaluation) -> Array:
        return self.kernel(run.reasoner, unscaled(run, self.x))


@op(TFLITE, family=True)
class Converting(Unary):
    """An op for which the model chooses the result's dtype."""

    dtype: DType | None = None


@op(TFLITE)
class Abs(Pointwise):
    kernel = kernels.absolute


@op(TFLITE)
class Ceil(Pointwise):
    kernel = kernels.ceil


@op(TFLITE)
class Floor(Pointwise):
    kernel = kernels.floor


@op(TFLITE)
class LogicalNot(Pointwise):
    kernel = kernels.logical_not


@op(TFLITE)
class Neg(Pointwise):
    kernel = kernels.negative


@op(TFLITE)
class Relu(Pointwise):
    kernel = kernels.relu


@op(TFLITE)
class Sign(Pointwise):
    kernel = kernels.sign


@op(TFLITE)
class Cos(Unary):
    pass


@op(TFLITE)
class Densify(Unary):
    pass


@op(TFLITE)
class Elu(Unary):
    pass


@op(TFLITE)
class Exp(Unary):
    pass


@op(TFLITE)
class HardSwish(Unary):
    pass


@op(TFLITE)
class Log(Unary):
    pass


@op(TFLITE)
class Logistic(Unary):
    pass


@op(TFLITE)
class LogSoftmax(Unary):
    pass


@op(TFLITE)
class Relu0To1(Unary):
    pass


@op(TFLITE)
class Relu6(Unary):
    pass


@op(TFLITE)
class ReluN1To1(Unary):
    pass


@op(TFLITE)
class Round(Unary):
    pass


@op(TFLITE)
class Rsqrt(Unary):
    pass


@op(TFLITE)
class Sin(Unary):
    pass


@op(TFLITE)
class Sqrt(Unary):
    pass


@op(TFLITE)
class Tanh(Unary):
    pass


@op(TFLITE)
class ComplexAbs(Converting):
    pass


@op(TFLITE)
class Dequantize(Converting):
    pass


@op(TFLITE)
class Imag(Converting):
    pass


@op(TFLITE)
class Quantize(Converting):
    pass


@op(TFLITE)
class Real(Converting):
    pass


@op(TFLITE)
class Cast(Converting):
    def compute_plain(self, run: Evaluation) -> Array:
        return kernels.cast(run.reasoner, run[self.x], run.dtype())


@op(TFLITE)
class Softmax(Converting):
    beta: float = 1.0


@op(TFLITE)
class Square(Unary):
    def compute_plain(self, run: Evaluation) -> Array:
        return kernels.multiply(run.reasoner, *[unscaled(run, self.x)] * 2)


@op(TFLITE)
class ZerosLike(Unary):
    def compute_plain(self, run: Evaluation) -> Array:
        return np.zeros(run.shape(), run.dtype().numpy)


@op(TFLITE)
class Bucketize(Unary):
    dtype: ClassVar[DType] = loco.int32
    boundaries: tuple[float, ...] = ()


@op(TFLITE)
class Cumsum(Unary):
    axis: Value
    exclusive: bool = False
    reverse: bool = False
    stored_dtype: DType | None = None


@op(TFLITE)
class FakeQuant(Unary):
    min: float = 0.0
    max: float = 0.0
    num_bits: int = 8
    narrow_range: bool = False


@op(TFLITE)
class Gelu(Unary):
    approximate: bool = False


@op(TFLITE)
class L2Normalization(Unary):
    fused_activation_function: Activation = Activation.NONE


@op(TFLITE)
class LeakyRelu(Unary):
    alpha: float = 0.0


@op(TFLITE)
class LocalResponseNormalization(Unary):
    radius: int = 0
    bias: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0


class UnaryRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Unary(self, node: Unary, context: Context) -> Results:
        return result(node, context, context.dims(node.x))

    def visit_Dequantize(self, node: Dequantize, context: Context) -> Results:
        # The built-in kernel always gives float32. The default delegate honours a stored float16.
        dtype = None if node.dtype is loco.float16 else loco.float32
        return loco.TensorType(dtype, context.tensor(node.x).known_dims)
