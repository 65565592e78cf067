"""The ops that Circle adds to TFLite's."""

import enum
from typing import ClassVar

import loco
from loco import Context, Dim, DType, Results, Value, op, shapes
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


@op(TFLITE)
class RmsNorm(Unary):
    gamma: Value
    beta: Value | None = None
    epsilon: float = 0.0


class RopeMode(enum.Enum):
    """Which elements rotate together: the two halves (GPT_NEOX), or neighbours."""

    GPT_NEOX = 0
    GPT_J = 1


@op(TFLITE)
class RoPE(Unary):
    sin_table: Value
    cos_table: Value
    mode: RopeMode = RopeMode.GPT_NEOX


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
