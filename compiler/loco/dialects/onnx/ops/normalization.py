"""Normalisations."""

from loco import Context, FormatError, Results, TensorType, Value, float64, op, shapes
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.unary import Unary


@op(ONNX)
class BatchNormalization(OnnxNode):
    x: Value
    scale: Value
    bias: Value
    mean: Value
    var: Value
    epsilon: float = 1e-5
    momentum: float = 0.9
    spatial: int = 1
    training_mode: int = 0


@op(ONNX)
class InstanceNormalization(OnnxOp):
    x: Value
    scale: Value
    bias: Value
    epsilon: float = 1e-5


@op(ONNX)
class GroupNormalization(OnnxOp):
    passes_through = "epsilon stash_type"
    x: Value
    scale: Value
    bias: Value
    num_groups: int


@op(ONNX)
class LayerNormalization(OnnxNode):
    x: Value
    scale: Value
    bias: Value | None = None
    axis: int = -1
    epsilon: float = 1e-5
    stash_type: int = 1
    opset: int = 17


@op(ONNX)
class SimplifiedLayerNormalization(LayerNormalization):
    """onnxruntime's name for RMS normalisation, which it puts in the default domain."""


@op(ONNX)
class RMSNormalization(OnnxOp):
    passes_through = "epsilon stash_type"
    x: Value
    scale: Value
    axis: int = -1


@op(ONNX)
class LRN(Unary):
    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    bias: float = 1.0


@op(ONNX)
class MeanVarianceNormalization(Unary):
    passes_through = "across_channels axes epsilon normalize_variance"


def _check_per_channel(context: Context, x: TensorType, *operands: Value) -> None:
    channels = x.dims[1] if x.rank > 1 else 1
    for operand in operands:
        context.unify(
            channels, context.dims(operand, rank=1)[0], f"the channels and {operand.label}"
        )


def _check_scales(context: Context, x: TensorType, *operands: Value | None) -> None:
    for operand in filter(None, operands):
        if (dims := context.tensor(operand).known_dims) is not None:
            shapes.broadcast_to(context, dims, x.dims)


def _runs_as_function(node: LayerNormalization, context: Context) -> bool:
    """Whether onnxruntime's own op may lack a kernel. Its body flattens the data and the scale."""
    if node.opset >= 17 or isinstance(node, SimplifiedLayerNormalization):
        return False
    dtype = context.dtype(node.x)
    return (
        dtype in (None, float64) or dtype is not context.dtype(node.scale) or node.stash_type != 1
    )


class NormalizationRules(OnnxRule):
    def visit_BatchNormalization(self, node: BatchNormalization, context: Context) -> Results:
        x = context.tensor(node.x)
        if node.spatial and x.known_dims is not None:
            _check_per_channel(context, x, *node.operands[1:])
        return [x, *[context.tensor(node.mean)] * 4]

    def visit_InstanceNormalization(self, node: InstanceNormalization, context: Context) -> Results:
        x = context.tensor(node.x)
        _check_per_channel(context, x, node.scale, node.bias)
        return x

    def visit_GroupNormalization(self, node: GroupNormalization, context: Context) -> Results:
        x = context.tensor(node.x)
        channels = x.dims[shapes.normalize_axis(1, x.rank)]
        shapes.divide_evenly(context, channels, node.num_groups, "the channel count")
        return x

    def visit_LayerNormalization(self, node: LayerNormalization, context: Context) -> Results:
        x, statistics = context.tensor(node.x), None
        if node.opset < 17 or isinstance(node, SimplifiedLayerNormalization):
            x = x.with_dtype(context.dtype(node.scale))  # these are onnxruntime's own ops
        if _runs_as_function(node, context):
            # The body reshapes the result back, and there a 0 copies the flattened dim.
            if len(x.known_dims or ()) > 2 and not context.assume(x.dims[1] >= 1):
                x = x.with_dims(shapes.with_dim(x.dims, 1, context.fresh()))
        elif x.known_dims is not None:
            _check_scales(context, x, node.scale, node.bias)
            axes = range(shapes.normalize_axis(node.axis, x.rank), x.rank)
            statistics = shapes.reduce(x.dims, axes, keep_dims=True)
        try:
            stash = from_onnx(node.stash_type)
        except FormatError:  # it matters only if the statistics are asked for
            stash = None
        return [x, *[TensorType(stash, statistics)] * 2]

    def visit_RMSNormalization(self, node: RMSNormalization, context: Context) -> Results:
        x = context.tensor(node.x)
        shapes.normalize_axis(node.axis, x.rank)
        _check_scales(context, x, node.scale)
        return x.with_dtype(context.dtype(node.scale))
