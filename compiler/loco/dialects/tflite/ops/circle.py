"""The ops that Circle adds to TFLite's."""

import enum
from typing import ClassVar

import loco
from loco import Builder, Context, Dim, DType, Results, Value, Var, op, shapes
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Activation,
    Fused,
    TFLiteOp,
    Unary,
    check_count,
    result,
)
from loco.symbolic import total


@op(TFLITE)
class InstanceNorm(Unary):
    gamma: Value
    beta: Value
    epsilon: float = 0.0
    fused_activation_function: Activation = Activation.NONE

    def expand(self, b: Builder) -> Var:
        x = self.real(b, self.x)
        channels = 1 if x.ndim == 3 else -1  # only images have them last
        gamma, beta = (self.real(b, weights) for weights in (self.gamma, self.beta))
        gamma, beta = (
            b.broadcast_to(b.reshape(v, (v.size,)), [x.shape[channels]]) for v in (gamma, beta)
        )
        y = b.group_norm(b.moveaxis(x, channels, 1), gamma, beta, groups=None, epsilon=self.epsilon)
        return self.finish(b, b.moveaxis(y, 1, channels))


@op(TFLITE)
class RmsNorm(Unary):
    gamma: Value
    beta: Value | None = None
    epsilon: float = 0.0

    def expand(self, b: Builder) -> Var:
        y = b.rms_norm(self.real(b, self.x), self.real(b, self.gamma), epsilon=self.epsilon)
        return self.finish(b, y if self.beta is None else y + self.real(b, self.beta))


class RopeMode(enum.Enum):
    """Which elements rotate together: the two halves (GPT_NEOX), or neighbours."""

    GPT_NEOX = 0
    GPT_J = 1


@op(TFLITE)
class RoPE(Unary):
    sin_table: Value
    cos_table: Value
    mode: RopeMode = RopeMode.GPT_NEOX

    def expand(self, b: Builder) -> Var:
        x, sin, cos = (self.real(b, operand) for operand in self.operands)
        if self.mode is RopeMode.GPT_NEOX:
            first, second = b.split(x, 2, axis=-1)
            turned = b.concat([-second, first], axis=-1)
        else:
            turned = b.reshape(b.stack([-x[..., 1::2], x[..., ::2]], axis=-1), x.shape)
        return self.finish(b, x * cos + turned * sin)


@op(TFLITE)
class BCQFullyConnected(Fused):
    """A binary-coded matrix times `x`, which is [in, batch].

    Each row of `clusters` gives a number of bits, and how many of the matrix's rows have that many.
    """

    x: Value
    scales: Value
    binary: Value
    bias: Value | None
    clusters: Value
    weights_hidden_size: int = 0


@op(TFLITE)
class BCQGather(TFLiteOp):
    """A gather from a binary-coded matrix that has `input_hidden_size` columns."""

    dtype: ClassVar[DType] = loco.float32
    scales: Value
    binary: Value
    indices: Value
    clusters: Value
    input_hidden_size: int = 0
    axis: int = 0


class CircleRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_BCQFullyConnected(self, node: BCQFullyConnected, context: Context) -> Results:
        units = _coded_rows(context, node.clusters)
        check_count(context, node.bias, units, "the number of units")
        return result(node, context, [units, context.dims(node.x, 2)[1]])

    def visit_BCQGather(self, node: BCQGather, context: Context) -> Results:
        matrix = _coded_rows(context, node.clusters), node.input_hidden_size
        dims = shapes.gather(context, matrix, context.dims(node.indices), node.axis)
        return result(node, context, dims)


def _coded_rows(context: Context, clusters: Value) -> Dim:
    return total(context.values(clusters)[1::2])
